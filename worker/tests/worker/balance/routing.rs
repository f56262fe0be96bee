//! The choice of a ring, and hedges. The clock stands still but for the network's delays.

use std::time::Duration;

use sheaf_core::PointId;
use sheaf_worker::{Routing, Rule};
use tokio::time::Instant;

use crate::{cluster::*, network::Link};

/// Worker 0 asks rings of workers 1 and 2, and of 3 and 4, each of which a read takes 10 ms to reach.
async fn two_rings(rule: Rule, hedge_percent: u8) -> Cluster {
    let mut cluster = Cluster::new();
    cluster.settings.routing = Routing {
        rule,
        hedge_percent,
    };
    let cluster = cluster.with_an_outsider(&[&[1, 2], &[3, 4]]).await;
    cluster.via(0).upsert(DOCS, points(0..30, 0)).await.unwrap();
    (1..=4).for_each(|number| cluster.set_link(number, Link::SlowReads(10)));
    cluster
}

/// The milliseconds of each of `count` queries, which all get the right answer.
async fn ask(cluster: &Cluster, count: usize) -> Vec<u128> {
    let mut times = Vec::new();
    for _ in 0..count {
        let mut query = near([0.0, 0.0, 1.0, 0.0], 2);
        query.include = Default::default();
        let start = Instant::now();
        let answer = cluster.via(0).query(DOCS, vec![query]).await.unwrap();
        let found: Vec<PointId> = answer[0].iter().map(|hit| hit.point.id).collect();
        assert_eq!(found, ids([0, 15]));
        times.push(start.elapsed().as_millis());
    }
    times
}

fn slow(times: &[u128]) -> usize {
    times.iter().filter(|&&millis| millis >= 40).count()
}

#[tokio::test(start_paused = true)]
async fn batches_leave_a_ring_with_one_slow_worker_and_return_once_a_probe_finds_it_well() {
    let cluster = two_rings(Rule::Soonest, 0).await;
    ask(&cluster, 50).await;
    assert_eq!(cluster.counts("scans"), [0, 50, 50, 0, 0]);

    cluster.set_link(2, Link::SlowReads(40));
    assert!(slow(&ask(&cluster, 10).await) <= 3);
    assert_eq!(slow(&ask(&cluster, 1_000).await), 0);
    assert!(cluster.counts("probes")[0] >= 1);
    // Other reads follow.
    let start = Instant::now();
    cluster.via(0).count(DOCS).await.unwrap();
    assert!(start.elapsed() < Duration::from_millis(40));

    cluster.set_link(2, Link::SlowReads(10));
    ask(&cluster, 1_000).await;
    let before = cluster.counts("scans")[1];
    ask(&cluster, 100).await;
    assert_eq!(cluster.counts("scans")[1] - before, 100);
    assert_eq!(cluster.counts("hedges")[0], 0);
}

#[tokio::test(start_paused = true)]
async fn round_robin_takes_turns_and_local_stays_at_home_however_slow_that_is() {
    for (rule, scans) in [
        (Rule::RoundRobin, [0, 20, 20, 20, 20]),
        (Rule::Local, [0, 40, 40, 0, 0]),
    ] {
        let cluster = two_rings(rule, 0).await;
        cluster.set_link(2, Link::SlowReads(40));
        assert_eq!(slow(&ask(&cluster, 40).await), scans[1] as usize);
        assert_eq!(cluster.counts("scans"), scans);
    }
}

#[tokio::test(start_paused = true)]
async fn a_straggler_is_hedged_until_the_budget_is_spent() {
    let cluster = two_rings(Rule::Local, 5).await;
    ask(&cluster, 60).await;
    assert_eq!(cluster.counts("hedges")[0], 0);
    cluster.set_link(1, Link::SlowReads(900));
    let times = ask(&cluster, 5).await;
    let hedged = Vec::from_iter(times.iter().map(|&millis| millis < 900));
    assert_eq!(hedged, [true, true, true, false, false], "{times:?}");
    assert!(times[0] < 40, "{times:?}");
    assert_eq!(
        (cluster.counts("hedges")[0], cluster.counts("hedges_won")[0]),
        (3, 3)
    );
}

#[tokio::test(start_paused = true)]
async fn a_hedge_that_fails_or_loses_costs_the_query_nothing() {
    for link in [Link::Refused, Link::SlowReads(5_000)] {
        let cluster = two_rings(Rule::Local, 100).await;
        ask(&cluster, 10).await;
        cluster.set_link(1, Link::SlowReads(100));
        cluster.set_link(3, link);
        let times = ask(&cluster, 1).await;
        assert!((100..110).contains(&times[0]), "{times:?}");
        assert_eq!(
            (cluster.counts("hedges")[0], cluster.counts("hedges_won")[0]),
            (1, 0)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_ring_that_falls_silent_holds_up_no_query_for_long() {
    let cluster = two_rings(Rule::Soonest, 5).await;
    ask(&cluster, 200).await;
    cluster.set_link(2, Link::Silent);
    let times = ask(&cluster, 300).await;
    assert!(times.iter().all(|&millis| millis < 100), "{times:?}");
    assert!(cluster.counts("hedges")[0] <= 3);
}
