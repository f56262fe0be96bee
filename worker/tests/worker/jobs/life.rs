//! How jobs start and end, and that they leave nothing behind.

use futures::future::join_all;

use super::*;
use crate::network::Link;

const NEAR: Near = Near::Nearest(3);

/// Three workers with rows, and a fourth with no shard.
async fn loaded(cluster: Cluster) -> Cluster {
    let mut cluster = cluster.with_workers(3).await;
    cluster.start(3).joined().await.unwrap();
    cluster.via(0).upsert(DOCS, points(0..90, 0)).await.unwrap();
    sleep(10 * SECOND).await;
    cluster
}

/// A job in the middle of its work. It gets no further until the test awaits something.
async fn running(cluster: &Cluster, coordinator: usize) -> String {
    let job = cluster.via(coordinator).start_job(DOCS, exact(NEAR)).await;
    while cluster.metric(1, "sheaf_worker_reserved_bytes") < 1e5 {
        tokio::task::yield_now().await;
    }
    assert_eq!(cluster.metric(1, "sheaf_worker_jobs_running"), 1.0);
    job.unwrap().id
}

#[track_caller]
fn assert_refused<T>(outcome: Result<T>, kind: ErrorKind, causes: &[&str]) {
    let error = outcome.err().expect("it succeeds");
    let names = causes.iter().all(|cause| error.message.contains(cause));
    assert!(error.kind == kind && names, "{error:?}");
}

#[tokio::test(start_paused = true)]
async fn any_worker_lists_and_cancels_a_job_and_its_members_let_go() {
    let cluster = loaded(Cluster::new()).await;
    let id = &running(&cluster, 3).await;
    let cancelled = cluster.via(2).cancel_job(id).await.unwrap();
    assert_eq!(cancelled.state, JobState::Cancelled);
    assert_eq!(cancelled.workers, ["w0", "w1", "w2"]);
    cluster.assert_no_job_holds_anything();
    assert_eq!(cluster.via(1).jobs().await, Ok(vec![cancelled]));
    let outcomes = cluster.labels(3, "sheaf_worker_jobs_total", "outcome");
    assert_eq!(outcomes, ["cancelled"]);

    let index = cluster.via(0);
    assert_refused(
        index.job_edges(id, None).await,
        ErrorKind::Conflict,
        &["cancelled"],
    );
    let upload = index.upload_input(id, "edges", 0, "x".into()).await;
    assert_refused(upload, ErrorKind::Conflict, &["cancelled"]);
    index.delete_job(id).await.unwrap();
    for id in [id, "", "w0", "w0-zzzzzzzzzzzzzzzz"] {
        assert_refused(
            index.job(id).await,
            ErrorKind::NotFound,
            &["there is no job"],
        );
    }
    assert_eq!(cluster.graph(DOCS, exact(NEAR)).await.len(), 270);
}

#[tokio::test(start_paused = true)]
async fn a_cancellation_does_not_overtake_the_enlisting() {
    let cluster = loaded(Cluster::new()).await;
    let index = cluster.via(0);
    cluster.set_link(1, Link::LateJobs);
    let cancel = async {
        sleep(SECOND / 2).await;
        cluster.set_link(1, Link::Up);
        index.cancel_job(&index.jobs().await.unwrap()[0].id).await
    };
    let (_, cancelled) = tokio::join!(index.start_job(DOCS, exact(NEAR)), cancel);
    assert_eq!(cancelled.unwrap().state, JobState::Cancelled);
    sleep(2 * SECOND).await;
    cluster.assert_no_job_holds_anything();
}

#[tokio::test(start_paused = true)]
async fn a_member_that_dies_or_leaves_is_named() {
    for dies in [true, false] {
        let mut cluster = loaded(Cluster::new()).await;
        let id = running(&cluster, 3).await;
        match dies {
            true => cluster.kill(1),
            false => cluster.worker(1).leave().await,
        }
        let job = cluster.ended(0, &id).await;
        assert_eq!(job.state, JobState::Failed);
        assert!(job.error.as_ref().unwrap().contains("worker w1"), "{job:?}");
        cluster.assert_no_job_holds_anything();
    }
}

#[tokio::test(start_paused = true)]
async fn members_let_go_by_themselves_when_the_coordinator_dies() {
    for coordinator in [0, 3] {
        let mut cluster = loaded(Cluster::new()).await;
        let id = running(&cluster, coordinator).await;
        cluster.kill(coordinator);
        sleep(SECOND).await;
        assert_eq!(cluster.metric(1, "sheaf_worker_jobs_held"), 1.0);
        let (index, name) = (cluster.via(2), &format!("worker w{coordinator}"));
        assert_refused(index.job(&id).await, ErrorKind::Unavailable, &[name]);
        assert_refused(index.job(&id).await, ErrorKind::NotFound, &[name, "lost"]);
        sleep(30 * SECOND).await;
        cluster.assert_no_job_holds_anything();
    }
}

#[tokio::test(start_paused = true)]
async fn a_result_is_kept_for_its_time_and_a_lost_part_of_it_is_named() {
    let mut cluster = loaded(Cluster::new()).await;
    let id = running(&cluster, 3).await;
    let edges = cluster.edges_of(&id).await;
    // It outlasts the members' lease, a cancellation that comes too late, and its collection.
    assert_eq!(
        cluster.via(0).cancel_job(&id).await.unwrap().state,
        JobState::Done
    );
    cluster.via(0).drop_collection(DOCS).await.unwrap();
    sleep(100 * SECOND).await;
    assert_eq!(cluster.edges_of(&id).await, edges);
    cluster.restart(1).await;
    let lost = cluster.via(0).job_edges(&id, None).await;
    assert_refused(lost, ErrorKind::Unavailable, &["worker w1"]);
}

#[tokio::test(start_paused = true)]
async fn ended_jobs_are_few_and_expire() {
    let cluster = Cluster::new().with_workers(1).await;
    let (index, mut ids) = (cluster.via(0), Vec::new());
    index.upsert(DOCS, points(0..9, 0)).await.unwrap();
    for _ in 0..MAX_KEPT_JOBS + 2 {
        let job = index.start_job(DOCS, exact(NEAR)).await.unwrap();
        ids.push(cluster.ended(0, &job.id).await.id);
    }
    sleep(SECOND).await;
    let kept = index.jobs().await.unwrap().into_iter().map(|job| job.id);
    assert_eq!(Vec::from_iter(kept), ids[2..]);
    assert!(cluster.metric(0, "sheaf_worker_job_file_bytes") > 0.0);
    tokio::time::advance(JOB_RETENTION).await;
    sleep(10 * SECOND).await;
    assert_eq!(index.jobs().await, Ok(Vec::new()));
    cluster.assert_no_job_holds_anything();
}

#[tokio::test(start_paused = true)]
async fn a_job_beyond_the_limit_is_refused_and_the_others_run_side_by_side() {
    let cluster = loaded(Cluster::new()).await;
    cluster.set_link(1, Link::LateJobs);
    let index = cluster.via(0);
    let asked = (0..=MAX_RUNNING_JOBS).map(|_| index.start_job(DOCS, exact(NEAR)));
    let (started, mut refused): (Vec<_>, Vec<_>) =
        join_all(asked).await.into_iter().partition(Result::is_ok);
    assert_eq!(started.len(), MAX_RUNNING_JOBS);
    assert_refused(refused.remove(0), ErrorKind::Busy, &["worker w", "limit"]);
    cluster.set_link(1, Link::Up);
    for job in started {
        assert_eq!(cluster.edges_of(&job.unwrap().id).await.len(), 270);
    }
}

#[tokio::test(start_paused = true)]
async fn a_job_that_cannot_start_says_why_and_leaves_no_trace() {
    let mut cluster = Cluster::new();
    cluster.memory_bytes = 4 << 20;
    let cluster = loaded(cluster).await;
    let start = async |name, near| cluster.via(0).start_job(name, exact(near)).await;
    let large = start(DOCS, Near::Nearest(1_000)).await;
    assert_refused(large, ErrorKind::Full, &["worker w", "needs", "is free"]);
    assert_refused(start("none", NEAR).await, ErrorKind::NotFound, &["none"]);
    assert_refused(
        start(DOCS, Near::Nearest(0)).await,
        ErrorKind::Invalid,
        &["k is"],
    );
    cluster.set_link(2, Link::LacksJobs);
    let causes = ["worker w2", "older release"];
    assert_refused(start(DOCS, NEAR).await, ErrorKind::Unavailable, &causes);
    assert_eq!(cluster.via(1).jobs().await, Ok(Vec::new()));
    cluster.assert_no_job_holds_anything();
}

#[tokio::test(start_paused = true)]
async fn a_result_that_outgrows_the_cache_fails_its_job() {
    let mut cluster = Cluster::new();
    cluster.settings.cache_limit_bytes = Some(32 << 10);
    let cluster = loaded(cluster).await;
    let job = cluster
        .via(0)
        .start_job(DOCS, exact(Near::Nearest(89)))
        .await;
    let error = cluster.ended(1, &job.unwrap().id).await.error.unwrap();
    assert!(
        error.starts_with("worker w") && error.contains("of the cache"),
        "{error}"
    );
    cluster.assert_no_job_holds_anything();
}
