//! The router of a running index, on rings whose times the test makes up.

use std::time::Duration;

use sheaf_balance::live::*;

const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// Two rings of two workers, and one client that waits for each answer.
struct Index {
    router: Router<u64>,
    rings: Vec<Ring>,
    slowness: [u32; 4],
    overhead: [Duration; 4],
    backlog: [u32; 4],
    now: Duration,
    probes: u32,
}

impl Index {
    fn new(rule: Rule) -> Self {
        let ring = |replica: u32| Ring {
            replica,
            workers: vec![2 * u64::from(replica), 2 * u64::from(replica) + 1],
        };
        let (rings, mut routing) = (vec![ring(0), ring(1)], Routing::default());
        routing.rule = rule;
        let mut router = Router::new(routing);
        router.meet(&rings, Duration::ZERO);
        Self {
            router,
            rings,
            slowness: [1; 4],
            overhead: [Duration::ZERO; 4],
            backlog: [0; 4],
            now: Duration::ZERO,
            probes: 0,
        }
    }

    /// A kind is its cost in milliseconds.
    fn send(&mut self, replica: u32, kind: u64) -> Duration {
        let workers = self.rings[replica as usize].workers.clone();
        let seen = Vec::from_iter(workers.iter().map(|&id| Seen {
            time: ms(kind) * self.slowness[id as usize],
            overhead: self.overhead[id as usize],
            backlog: self.backlog[id as usize],
        }));
        let time = seen.iter().map(|it| it.time + it.overhead).max().unwrap();
        let flight = self.router.launch(workers, kind, self.now);
        self.router.land(flight, &seen, self.now + time);
        time
    }

    /// How many of `count` batches of each of `kinds` each ring answers.
    fn ask(&mut self, count: usize, kinds: &[u64]) -> [usize; 2] {
        let mut answered = [0; 2];
        for &kind in kinds.repeat(count).iter() {
            let replica = self.router.route(&self.rings, &kind, self.now)[0];
            let time = self.send(replica, kind);
            if let Some(stale) = self.router.probe(&self.rings, &kind, self.now) {
                self.send(stale, kind);
                self.probes += 1;
            }
            self.now += time;
            answered[replica as usize] += 1;
        }
        answered
    }
}

#[test]
fn one_slow_worker_turns_batches_from_its_ring_until_a_probe_finds_it_well() {
    let mut index = Index::new(Rule::Soonest);
    assert_eq!(index.ask(100, &[1, 30]), [200, 0]);
    index.slowness[1] = 4;
    assert!(index.ask(10, &[1, 30])[0] <= 3);
    assert_eq!(index.ask(500, &[1, 30]), [0, 1_000]);
    // A kind that was never seen goes by what the others have shown.
    assert_eq!(index.ask(1, &[7]), [0, 1]);
    index.slowness[1] = 1;
    index.ask(200, &[1, 30]);
    assert_eq!(index.ask(100, &[1, 30]), [200, 0]);
}

#[test]
fn a_hiccup_moves_nothing_and_probes_take_a_fiftieth_of_a_ring_between_all_askers() {
    let mut index = Index::new(Rule::Soonest);
    index.ask(100, &[10]);
    index.slowness[0] = 20;
    index.ask(1, &[10]);
    index.slowness[0] = 1;
    assert_eq!(index.ask(10_000, &[10]), [10_000, 0]);
    assert!((45..=51).contains(&index.probes), "{}", index.probes);
}

#[test]
fn a_stall_of_seconds_moves_nothing_and_one_that_lasts_is_soon_forgiven() {
    let mut index = Index::new(Rule::Soonest);
    index.ask(100, &[1]);
    index.slowness[0] = 2_000;
    index.ask(1, &[1]);
    index.slowness[0] = 1;
    assert_eq!(index.ask(100, &[1]), [100, 0]);

    index.slowness[0] = 2_000;
    index.ask(60_000, &[1]);
    index.slowness[0] = 1;
    index.ask(10_000, &[1]);
    assert_eq!(index.ask(100, &[1]), [100, 0]);
}

#[test]
fn bursts_that_start_with_cold_caches_do_not_wear_the_estimates_away() {
    let mut index = Index::new(Rule::Soonest);
    for _ in 0..1_000 {
        index.now += ms(3_000);
        index.slowness = [2; 4];
        index.ask(1, &[1]);
        index.slowness = [1; 4];
        index.ask(30, &[1]);
    }
    let times = [[0, 1], [2, 3]].map(|ring| index.router.predict(&ring, &1).unwrap());
    assert!(
        times.iter().all(|it| (ms(1) / 2..ms(3)).contains(it)),
        "{times:?}"
    );
    index.slowness[0] = 4;
    index.ask(20, &[1]);
    assert_eq!(index.ask(100, &[1]), [0, 100]);
}

#[test]
fn outstanding_work_counts_whoever_asked_for_it() {
    let mut index = Index::new(Rule::Soonest);
    index.slowness = [1, 1, 3, 3];
    index.ask(10_000, &[10]);
    // The home ring takes batches until the slow one would finish sooner.
    let (mut chosen, mut flights) = (Vec::new(), Vec::new());
    for _ in 0..5 {
        let replica = index.router.route(&index.rings, &10, index.now)[0];
        let workers = index.rings[replica as usize].workers.clone();
        flights.push(index.router.launch(workers, 10, index.now));
        chosen.push(replica);
    }
    assert_eq!(chosen, [0, 0, 0, 1, 0]);
    for flight in flights {
        index.router.abandon(flight, ms(1), index.now);
    }
    assert_eq!(index.ask(10, &[10]), [10, 0]);

    index.backlog[0] = 6;
    index.ask(10, &[10]);
    assert_eq!(index.ask(10, &[10]), [0, 10]);
}

#[test]
fn a_distant_ring_that_is_quicker_gets_the_long_batches_and_not_the_short_ones() {
    let mut index = Index::new(Rule::Soonest);
    (index.slowness, index.overhead[2]) = ([3, 3, 1, 1], ms(10));
    index.ask(1_000, &[1, 30]);
    assert_eq!(
        (index.ask(10, &[1]), index.ask(10, &[30])),
        ([10, 0], [0, 10])
    );
}

#[test]
fn the_other_rules_heed_no_speed_and_send_no_probe() {
    for (rule, expected) in [(Rule::RoundRobin, [500, 500]), (Rule::Local, [1_000, 0])] {
        let mut index = Index::new(rule);
        index.slowness[0] = 4;
        assert_eq!((index.ask(1_000, &[10]), index.probes), (expected, 0));
        assert_eq!(rule.to_string().parse(), Ok(rule));
    }
}

#[test]
fn hedges_keep_to_their_share_and_few_can_be_saved_up() {
    let mut index = Index::new(Rule::Soonest);
    assert_eq!(index.router.patience(&[0, 1], &10), None);
    let hedged = |index: &mut Index| index.ask(1, &[10])[0] == 1 && index.router.may_hedge();
    assert_eq!((0..1_000).filter(|_| hedged(&mut index)).count(), 50);
    index.ask(10_000, &[10]);
    assert_eq!((0..99).filter(|_| index.router.may_hedge()).count(), 10);
    let patience = index.router.patience(&[0, 1], &10).unwrap();
    assert!(patience.abs_diff(ms(20)) < ms(1), "{patience:?}");
}

#[test]
fn a_ring_that_never_answers_counts_as_slow() {
    let mut index = Index::new(Rule::Soonest);
    index.ask(10, &[10]);
    for _ in 0..2 {
        let flight = index.router.launch(vec![0, 1], 10, index.now);
        index.now += ms(1_000);
        assert_eq!(index.router.route(&index.rings, &1, index.now)[0], 1);
        index.router.abandon(flight, ms(1_000), index.now);
    }
    assert_eq!(index.ask(10, &[10]), [0, 10]);
}

#[test]
fn background_work_stays_where_it_is_unless_another_device_is_clearly_less_busy() {
    let order = |figures: [f32; 3]| by_utilization("abc".chars().zip(figures));
    assert_eq!(order([0.5, 0.45, 0.42]), ['a', 'c', 'b']);
    assert_eq!(order([0.5, 0.3, 0.1]), ['c', 'b', 'a']);
    assert_eq!(order([0.0; 3]), ['a', 'b', 'c']);
}
