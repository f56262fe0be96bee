//! Pods, nodes, agents and stores that fail.

use insta::assert_snapshot;
use serde_json::json;
use sheaf_operator::{
    Reason,
    observe::PodState,
    plan::{Action, plan},
};

use crate::world::{World, rows};

fn two_of_three_gpus() -> World {
    let spec = json!({ "device": "GPU", "placement": { "minWorkers": 2 } });
    World::serving(&[&[24], &[16], &[8]], spec)
}

#[test]
fn deleted_and_evicted_pods_return_under_the_same_layout() {
    let mut world = two_of_three_gpus();
    let layout = world.layout.clone();
    world.pods.clear();
    assert_eq!(world.settle(), Reason::Serving);
    world.pods[1].state = PodState::Ended("Failed: Evicted".into());
    assert_eq!(world.settle(), Reason::Serving);
    assert_eq!(world.layout, layout);
    assert_snapshot!(world.story());
}

#[test]
fn a_pod_that_ends_at_once_is_not_replaced_in_a_tight_loop() {
    let mut world = two_of_three_gpus();
    world.pods[0].state = PodState::Ended("Failed: UnexpectedAdmissionError".into());
    world.pods[0].age_seconds = 1;
    assert_eq!(plan(&world).actions, []);
    world.pods[0].age_seconds = 10;
    let actions = plan(&world).actions;
    assert!(matches!(actions[..], [Action::DeletePod { .. }]));
}

#[test]
fn a_worker_whose_node_is_gone_starts_on_another() {
    let mut world = two_of_three_gpus();
    world.nodes.remove(1);
    world.pods.remove(1);
    assert_eq!(world.settle(), Reason::Serving);
    assert_eq!(world.shares(), [("a", 194), ("c", 62)]);
}

#[test]
fn a_pinned_pod_that_stays_pending_gives_up_its_node() {
    let mut world = World::new(&[&[80], &[24]], json!({ "device": "GPU" }));
    world.crowded_node = Some("a");
    assert_eq!(world.settle(), Reason::Serving);
    assert!(world.status().avoided_nodes.is_empty());
    assert_snapshot!(world.story());
}

#[test]
fn with_no_other_node_a_refused_pod_waits_unpinned() {
    let mut world = World::new(&[&[80]], json!({ "device": "GPU" }));
    world.crowded_node = Some("a");
    assert_eq!(world.settle(), Reason::Unschedulable);
    assert_eq!(world.shares(), [("-", 0)]);
    world.crowded_node = None;
    assert_eq!(world.settle(), Reason::Serving);
}

#[test]
fn what_is_unknown_moves_nothing() {
    let mut world = two_of_three_gpus();
    world.agents_report = false;
    world.nodes.iter_mut().for_each(|n| n.telemetry = None);
    assert_eq!(world.settle(), Reason::Serving);
    world.card("a").free_bytes = None;
    world.settle();
    assert!(!world.story().contains("- "), "{}", world.story());
    assert!(world.story().contains("cannot read how much memory"));

    let uid = world.pods[1].uid.clone();
    world.reports.insert(uid, Err("no answer".into()));
    assert_eq!(plan(&world).actions, []);
}

#[test]
fn a_store_that_refuses_the_workers_stalls_the_index_until_it_relents() {
    let mut world = World::new(&[&[]], json!({}));
    world.store_fault = Some("the store answered 403");
    assert_eq!(world.settle(), Reason::WorkerFaulty);
    let conditions = world.status().conditions.iter();
    let conditions: Vec<_> = conditions.map(|c| (&*c.type_, &*c.status)).collect();
    let stalled = [
        ("Ready", "False"),
        ("Reconciling", "False"),
        ("Stalled", "True"),
        ("Available", "False"),
    ];
    assert_eq!(conditions, stalled);
    assert!(world.story().ends_with("0: the store answered 403\n"));
    world.store_fault = None;
    assert_eq!(world.settle(), Reason::Serving);
}

#[test]
fn a_container_that_cannot_run_is_named_and_a_new_image_mends_it() {
    let mut world = two_of_three_gpus();
    world.pods[1].state = PodState::Failing("ImagePullBackOff".into());
    assert_eq!(world.settle(), Reason::PodFailing);
    assert_eq!(
        world.story(),
        "PodFailing: docs-worker-1: ImagePullBackOff\n"
    );
    world.config.image = "sheaf:2".into();
    assert_eq!(world.settle(), Reason::Serving);
}

#[test]
fn a_lost_status_is_rebuilt_without_touching_a_pod() {
    let mut world = two_of_three_gpus();
    let workers = world.index.status.take().unwrap().workers;
    let plan = world.step();
    assert_eq!((plan.actions, plan.status.workers), (Vec::new(), workers));
}

#[test]
fn under_a_quota_a_refused_pod_goes_before_its_successor_comes() {
    let mut world = World::new(&[&[80], &[24]], json!({ "device": "GPU" }));
    (world.crowded_node, world.quota) = (Some("a"), 1);
    assert_eq!(world.settle(), Reason::Serving);
    assert_eq!(world.pods.len(), 1);
}

#[test]
fn a_holder_that_is_lost_while_its_successors_wait_for_a_node_returns() {
    for min_workers in [1, 2] {
        let spec = json!({ "device": "CPU", "placement": { "minWorkers": min_workers } });
        let mut world = World::serving(&[&[]], spec);
        let (layout, worker) = (world.layout.clone(), json!({ "gpuMemory": "24Gi" }));
        world.edit(json!({ "device": "GPU", "capacity": rows(100), "worker": worker }));
        for _ in 0..2 {
            world.pods.retain(|pod| pod.name != "docs-worker-0");
            assert_eq!(world.settle(), Reason::Unschedulable);
            let ready = world.status().workers.iter().filter(|worker| worker.ready);
            assert_eq!((ready.count(), &world.layout), (min_workers, &layout));
        }
        world.add_node(&[24; 5]);
        assert_eq!((world.settle(), world.pods.len()), (Reason::Serving, 5));
    }
}
