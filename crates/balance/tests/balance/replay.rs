//! Requests that arrive over time.

use sheaf_balance::{
    Error, Model, Policy, ReplayError, Report, Request, Round, Timing, policies, replay,
};

use crate::{policy, reference, requests, run};

/// A unit of load takes a second, and power is linear in it.
fn model(workers: usize, slots: usize) -> Model {
    Model {
        step_seconds: 0.0,
        load_seconds: 1.0,
        power_exponent: 1.0,
        ..Model::new(workers, slots)
    }
}

fn play(model: &Model, trace: &[Request], arrivals: &[f64], name: &str) -> (Report, Timing) {
    replay(
        model,
        trace,
        arrivals,
        &mut *policy(name, 0),
        1,
        &mut |_| (),
    )
    .unwrap()
}

#[test]
fn a_replay_with_a_gap_matches_the_arithmetic() {
    let trace = requests(&[(4, 1), (2, 1), (1, 1), (5, 1)]);
    let (report, timing) = play(&model(2, 1), &trace, &[0.0, 0.0, 3.0, 15.0], "jsq");
    // Loads of 4 and 2 run until 4 s. The third request waits for that barrier, and runs until
    // 5 s. Nothing runs until 15 s, and then the last one until 20 s.
    assert_eq!((report.makespan_seconds, timing.idle_seconds), (20.0, 10.0));
    let (wait, latency) = (timing.wait, timing.latency);
    assert_eq!((wait.mean_seconds, wait.worst_seconds), (0.25, 1.0));
    assert_eq!((latency.mean_seconds, latency.p99_seconds), (3.75, 5.0));
    assert_eq!(report.latency_seconds, 3.75);
    let whole = report.whole;
    assert_eq!((whole.steps, whole.imbalance), (3, (2.0 + 1.0 + 5.0) / 3.0));
    // Of 40 worker-seconds, 12 are busy and 14 hold a request.
    assert_eq!((whole.idle_rate, whole.utilisation), (0.7, 0.35));
    assert_eq!(whole.energy_joules, 12.0 * 400.0 + 28.0 * 100.0);
    assert_eq!((whole.power_watts, whole.throughput), (380.0, 0.2));
    assert_eq!(report.window.energy_joules, 7.0 * 400.0 + 23.0 * 100.0);
}

/// Requests of one step, which keep one worker busy for about 80% of the time.
fn traffic(count: usize) -> (Vec<Request>, Vec<f64>) {
    let mut clock = 0.0;
    let arrive = |Request { size, steps }| {
        clock += 50.0 * steps as f64;
        (Request { size, steps: 1 }, clock)
    };
    reference(count, 3).into_iter().map(arrive).unzip()
}

#[test]
fn one_slot_is_a_plain_queue() {
    let (trace, arrivals) = traffic(1_000);
    let (mut free_at, mut latencies) = (0.0, Vec::new());
    for (request, &arrival) in trace.iter().zip(&arrivals) {
        free_at = arrival.max(free_at) + request.size as f64;
        latencies.push(free_at - arrival);
    }
    latencies.sort_by(f64::total_cmp);
    let (report, Timing { latency, .. }) = play(&model(1, 1), &trace, &arrivals, "fcfs");
    assert_eq!(report.makespan_seconds, free_at);
    assert_eq!(
        [
            latency.mean_seconds,
            latency.p99_seconds,
            latency.worst_seconds
        ],
        [
            latencies.iter().sum::<f64>() / 1e3,
            latencies[989],
            latencies[999]
        ]
    );
}

#[test]
fn no_policy_starts_a_request_before_it_arrives() {
    let (trace, mut arrivals) = traffic(500);
    arrivals.iter_mut().for_each(|seconds| *seconds /= 2.0);
    for kind in policies::ALL {
        let (mut finished, mut load, mut seconds) = (0, 0, 0.0);
        let mut policy = policy(kind.name, 0);
        let replayed = replay(
            &model(3, 2),
            &trace,
            &arrivals,
            &mut *policy,
            1,
            &mut |step| {
                finished += step.completed;
                assert!(arrivals[finished - 1] <= step.end_seconds - step.seconds);
                load += step.workers.iter().map(|worker| worker.load).sum::<u64>();
                seconds += step.seconds;
            },
        );
        let (report, timing) = replayed.unwrap();
        assert_eq!(finished, 500);
        assert_eq!(load, trace.iter().map(|request| request.size).sum());
        assert!(timing.idle_seconds > 0.0);
        assert_eq!(seconds + timing.idle_seconds, report.makespan_seconds);
    }
}

#[test]
fn requests_that_are_all_there_at_once_run_as_without_arrivals() {
    let (model, trace) = (Model::new(4, 4), reference(300, 1));
    for kind in policies::ALL {
        let times = |report: Report| (report.makespan_seconds, report.latency_seconds);
        assert_eq!(
            times(play(&model, &trace, &[0.0; 300], kind.name).0),
            times(run(&model, &trace, kind.name, 0))
        );
    }
}

#[test]
fn a_replay_that_could_not_end_or_goes_back_in_time_is_an_error() {
    struct Never;
    impl Policy for Never {
        fn place(&mut self, _: &mut Round) {}
    }
    let error = |count, arrivals: &[f64]| {
        let trace = reference(count, 1);
        replay(&model(1, 1), &trace, arrivals, &mut Never, 1, &mut |_| ()).unwrap_err()
    };
    assert_eq!(error(0, &[]), Error::Empty.into());
    assert_eq!(error(2, &[1.0, 2.0]), Error::Stalled.into());
    assert_eq!(
        error(6, &[1.0, 2.0, 3.0, 4.0, 5.0, 6.0]),
        Error::Stalled.into()
    );
    assert!(matches!(error(2, &[0.0]), ReplayError::Count { .. }));
    for second in [0.5, f64::NAN, f64::INFINITY] {
        assert_eq!(error(2, &[1.0, second]), ReplayError::Order(2));
    }
    assert_eq!(error(1, &[-1.0]), ReplayError::Order(1));
}
