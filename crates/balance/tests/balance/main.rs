//! The policies, the simulator and the exact solver.

mod engine;
mod exact;
mod live;
mod policies;
mod reference;
mod replay;

use sheaf_balance::{
    Horizon, Model, Policy, Report, Request, Worker,
    policies::{Kind, Settings},
    simulate,
    workloads::Workload,
};

fn horizon(steps: usize) -> Horizon {
    Horizon {
        steps,
        ..Settings::DEFAULT.horizon
    }
}

fn policy(name: &str, steps: usize) -> Box<dyn Policy> {
    (Kind::named(name).unwrap().new)(Settings {
        horizon: horizon(steps),
        ..Settings::DEFAULT
    })
}

fn run(model: &Model, trace: &[Request], name: &str, horizon: usize) -> Report {
    simulate(model, trace, &mut *policy(name, horizon), 1, &mut |_| ()).unwrap()
}

fn reference(count: usize, seed: u64) -> Vec<Request> {
    Workload::named("reference").unwrap().trace(count, seed)
}

fn requests(pairs: &[(u64, u64)]) -> Vec<Request> {
    pairs
        .iter()
        .map(|&(size, steps)| Request { size, steps })
        .collect()
}

fn worker(speed: f64, free: usize, running: &[Request]) -> Worker {
    let load = running.iter().map(|request| request.size).sum();
    Worker {
        speed,
        load,
        free,
        running: running.into(),
    }
}
