//! Whatever happens to its job, a new collection is whole or absent.

use super::*;
use crate::snapshots::{restored, source};

impl Cluster {
    /// A job of which some points have been committed, while those of worker 1 take long.
    async fn half_written(&self, coordinator: usize) -> String {
        self.delay_store(1, SECOND / 2, Duration::ZERO);
        let id = self.launch_over(coordinator, "gat", &fixture_edges()).await;
        while self.objects("loads/").await.len() < 2 {
            let job = self.via(coordinator).job(&id).await.unwrap();
            assert_eq!(job.state, JobState::Running, "{job:?}");
            sleep(SECOND / 1_000).await;
        }
        sleep(SECOND / 100).await;
        self.assert_unseen().await;
        id
    }

    async fn assert_unseen(&self) {
        let (index, absent) = (self.via(self.any()), Some(ErrorKind::NotFound));
        assert_eq!(index.collections().await.unwrap(), [DOCS, OLD]);
        assert_eq!(index.collection(NEW).await.err().map(|it| it.kind), absent);
        assert_eq!(index.count(NEW).await.err().map(|it| it.kind), absent);
    }

    /// The collections that are in the log, seen or not.
    async fn stored_names(&self) -> Vec<String> {
        self.worker(self.any()).tidy().await.unwrap();
        let catalog = self.store().last_checkpoint().await.unwrap().state.catalog;
        let listed = catalog.unwrap().collections.into_iter();
        listed.map(|listed| listed.name).collect()
    }

    async fn assert_nothing_is_left(&self) {
        sleep(40 * SECOND).await;
        assert_eq!(self.stored_names().await, [DOCS, OLD]);
        self.assert_no_job_holds_anything();
    }

    async fn assert_fails(&self, id: &str, cause: &str) {
        let job = self.ended(0, id).await;
        assert!(
            job.error.as_ref().is_some_and(|it| it.contains(cause)),
            "{job:?}"
        );
        self.assert_nothing_is_left().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_collection_that_is_being_written_holds_its_name_and_takes_nothing_from_clients() {
    let cluster = loaded(Cluster::new(), 3).await;
    let (job, index) = (cluster.half_written(3).await, cluster.via(2));
    let alias = AliasChange::Create {
        alias: "a".into(),
        collection: NEW.into(),
    };
    let (upsert, drop, alias, create) = tokio::join!(
        index.upsert(NEW, points(0..1, 0)),
        index.drop_collection(NEW),
        index.change_aliases(vec![alias]),
        index.create_collection(NEW, SPEC, Schema::default()),
    );
    for refused in [upsert.map(|_| ()), drop, alias] {
        assert_eq!(refused.unwrap_err().kind, ErrorKind::NotFound);
    }
    assert!(create.unwrap_err().message.contains(&job));

    cluster.ended(0, &job).await;
    let again = index
        .start_job(OLD, spec("gat", GraphSource::Uploaded))
        .await;
    assert_eq!(again.unwrap_err().kind, ErrorKind::Conflict);
    // It is published for good: no sweep takes it, and it comes back from the store.
    let mut cluster = cluster;
    for number in 0..3 {
        cluster.restart(number).await;
    }
    sleep(40 * SECOND).await;
    assert_close(&cluster.output(&job).await, &fixture::rows("gat"), "gat");
}

#[tokio::test(start_paused = true)]
async fn the_name_that_a_job_writes_by_reaches_nothing_from_a_client() {
    let cluster = loaded(Cluster::new(), 3).await;
    let (job, index) = (cluster.half_written(3).await, cluster.via(2));
    let name = &format!("{NEW}/unfinished/{job}");
    let alias = AliasChange::Create {
        alias: "a".into(),
        collection: name.clone(),
    };
    let publish = SchemaChange::Metadata(r#"{"sheaf.dev/unfinished":null}"#.into());
    let query = Query {
        lookup_from: Some(name.clone()),
        ..near([0.0; 4], 1)
    };
    let by = Grouping {
        key: "row".parse().unwrap(),
        size: 1,
    };
    let attention = Attention {
        values: Some(name.clone()),
        ..Attention::of(vec![vec![0.0; DIMENSIONS]])
    };
    for refusal in [
        index.collection(name).await.err(),
        index.count(name).await.err(),
        index.retrieve(name, ids(0..9), EVERYTHING).await.err(),
        index.query(DOCS, vec![query.clone()]).await.err(),
        index.query_groups(DOCS, query, by).await.err(),
        index.attend(OLD, attention).await.err(),
        index.start_job(name, exact(Near::Nearest(1))).await.err(),
        index.delete(name, ids(0..9)).await.err(),
        index.change_aliases(vec![alias]).await.err(),
        index.change_schema(name, publish).await.err(),
        index.drop_collection(name).await.err(),
    ] {
        let Error { kind, message, .. } = refusal.expect("it is reached");
        assert_eq!(kind, ErrorKind::NotFound);
        assert_eq!(message, format!("Collection `{name}` doesn't exist!"));
    }
    cluster.assert_unseen().await;
    assert_close(&cluster.output(&job).await, &fixture::rows("gat"), "gat");
}

#[tokio::test(start_paused = true)]
async fn a_worker_that_goes_back_a_release_during_the_layers_fails_the_job() {
    let cluster = loaded(Cluster::new(), 3).await;
    // The weights take a second to come, and the edges another.
    cluster.set_link(1, Link::LateJobs);
    let job = cluster.launch_over(1, "gcn", &fixture_edges()).await;
    sleep(3 * SECOND / 2).await;
    cluster.set_link(3, Link::LacksJobs);
    cluster.assert_fails(&job, "older release").await;
}

#[tokio::test(start_paused = true)]
async fn a_dead_worker_outside_the_ring_is_marked_out_before_the_job_writes() {
    let mut cluster = loaded(Cluster::new(), 3).await;
    cluster.kill(3);
    let job = cluster.launch_over(0, "gcn", &fixture_edges()).await;
    assert_close(&cluster.output(&job).await, &fixture::rows("gcn"), "gcn");
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_job_leaves_nothing_and_its_name_is_free_at_once() {
    let cluster = loaded(Cluster::new(), 3).await;
    let job = cluster.half_written(3).await;
    let cancelled = cluster.via(0).cancel_job(&job).await.unwrap();
    assert_eq!(cancelled.state, JobState::Cancelled);
    let job = cluster.launch_over(0, "sage", &fixture_edges()).await;
    assert_close(&cluster.output(&job).await, &fixture::rows("sage"), "sage");
    cluster.assert_nothing_is_left().await;
}

#[tokio::test(start_paused = true)]
async fn no_death_leaves_a_half_written_collection() {
    // The publisher and primary, a writer, a coordinator that does not compute, and everyone.
    for dead in [&[0][..], &[1], &[3], &[0, 1, 2, 3]] {
        let mut cluster = loaded(Cluster::new(), 3).await;
        cluster.half_written(3).await;
        dead.iter().for_each(|&number| cluster.kill(number));
        dead.iter().for_each(|&number| drop(cluster.start(number)));
        cluster.worker(3).joined().await.unwrap();
        for number in 0..3 {
            cluster.worker(number).ready(1).await.unwrap();
        }
        cluster.assert_unseen().await;
        cluster.assert_nothing_is_left().await;
    }
}

#[tokio::test(start_paused = true)]
async fn an_index_that_is_restored_from_the_middle_of_a_job_drops_its_collection() {
    let cluster = loaded(Cluster::new(), 3).await;
    cluster.half_written(3).await;
    let taken = cluster.via(0).create_snapshot(Some("s".into())).await;
    assert!(taken.unwrap().bytes > 0);
    assert_eq!(cluster.stored_names().await, [DOCS, NEW, OLD]);
    cluster.assert_unseen().await;
    let copy = restored(source(&cluster, "s"), 2).await;
    copy.assert_unseen().await;
    copy.assert_nothing_is_left().await;
}

#[tokio::test(start_paused = true)]
async fn a_job_that_cannot_be_done_names_the_cause_and_leaves_nothing() {
    let cluster = loaded(Cluster::new(), 3).await;
    let edge = |source, target| Edge {
        source: PointId::Integer(source),
        target: PointId::Integer(target),
        score: f32::NAN,
    };
    for (model, edge, cause) in [
        (
            "gcn",
            edge(1, 3),
            "from 1 to 3 has an end that is not in the collection: 3",
        ),
        ("gcn", edge(99, 1), "not in the collection: 99"),
        ("gcn_weighted", edge(1, 2), "has no score"),
    ] {
        let job = cluster.launch_over(0, model, &[edge]).await;
        cluster.assert_fails(&job, cause).await;
    }
    let job = cluster
        .launch(0, spec("gcn", GraphSource::Uploaded), "gat", &[])
        .await;
    cluster
        .assert_fails(&job, "has the shape [24, 6], not [9, 6]")
        .await;

    cluster.refuse_writes(1, Some(("loads/", "the bucket says no")));
    let job = cluster.launch_over(0, "gcn", &[]).await;
    cluster.assert_fails(&job, "cannot store `new`").await;
    cluster.refuse_writes(1, None);

    cluster.set_link(3, Link::LacksJobs);
    let job = cluster.launch_over(0, "gcn", &[]).await;
    cluster.assert_fails(&job, "older release").await;
}

/// Why a job does not start whose layers take about 35 MB over all the points.
async fn refusal_of_wide_layers(cluster: &Cluster) -> Option<ErrorKind> {
    let JobSpec::Gnn(mut wide) = spec("gcn", GraphSource::Uploaded) else {
        unreachable!()
    };
    wide.model["layers"][0]["out_channels"] = 60_000.into();
    let index = cluster.via(0);
    let id = index.start_job(OLD, JobSpec::Gnn(wide)).await.unwrap().id;
    for input in [WEIGHTS, EDGES] {
        index.upload_input(&id, input, 0, "".into()).await.unwrap();
    }
    let started = index.run_job(&id).await;
    index.delete_job(&id).await.unwrap();
    started.err().map(|it| it.kind)
}

#[tokio::test(start_paused = true)]
async fn a_worker_needs_room_for_its_own_share_of_the_layers() {
    for (small_shards, refusal) in [(1, None), (6, Some(ErrorKind::Full))] {
        let cluster = unequal(&[(12 - small_shards, 1 << 30), (small_shards, 8 << 20)]).await;
        assert_eq!(refusal_of_wide_layers(&cluster).await, refusal);
    }
}

#[tokio::test(start_paused = true)]
async fn layers_and_edges_that_pass_the_budget_are_refused() {
    let mut cluster = Cluster::new();
    cluster.memory_bytes = 4 << 20;
    let cluster = loaded(cluster, 1).await;
    assert_eq!(
        refusal_of_wide_layers(&cluster).await,
        Some(ErrorKind::Full)
    );

    let job = cluster
        .launch_over(0, "gcn", &fixture_edges().repeat(100))
        .await;
    cluster.assert_fails(&job, "no room for more than").await;
}
