//! Everything that the program does, as one list.

use sheaf_kernels::{
    conformance,
    cuda::{Gpu, Target},
};

use crate::{
    Size, aggregation, attention, benchmarks, dense, edges, graphs, lists, load, priority,
    report::Outcome, selection,
};

/// Runs a step. An error is a failure.
type Run = Box<dyn Fn(&Gpu) -> anyhow::Result<Outcome>>;

/// A test or a benchmark.
pub struct Step {
    pub name: String,
    pub target: Target,
    pub run: Run,
}

/// Collects the steps for one build of the kernels.
pub struct Steps {
    pub size: Size,
    target: Target,
    list: Vec<Step>,
}

impl Steps {
    pub fn add(&mut self, name: &str, run: impl Fn(&Gpu) -> anyhow::Result<Outcome> + 'static) {
        self.list.push(Step {
            name: format!("{} {name}", self.target),
            target: self.target,
            run: Box::new(run),
        });
    }

    /// Adds a step that passes unless it fails.
    pub fn test(&mut self, name: &str, test: impl Fn(&Gpu) -> anyhow::Result<()> + 'static) {
        self.add(name, move |gpu| test(gpu).map(|()| Outcome::Passed));
    }
}

/// The tests of every build up to `newest`, and then the benchmarks of that one.
pub fn all(size: Size, newest: Target) -> Vec<Step> {
    let mut steps = Steps {
        size,
        target: newest,
        list: Vec::new(),
    };
    let runs = |target: &Target| target.capability() <= newest.capability();
    for target in Target::ALL.into_iter().filter(runs) {
        steps.target = target;
        edges::add(&mut steps);
        lists::add_edges(&mut steps);
        graphs::add_edges(&mut steps);
        attention::add_edges(&mut steps);
        dense::add_edges(&mut steps);
        aggregation::add_edges(&mut steps);
        add_conformance(&mut steps);
        selection::add(&mut steps);
    }
    load::add(&mut steps);
    lists::add_load(&mut steps);
    graphs::add_load(&mut steps);
    attention::add_load(&mut steps);
    dense::add_load(&mut steps);
    aggregation::add_load(&mut steps);
    benchmarks::add(&mut steps);
    lists::add_benchmarks(&mut steps);
    graphs::add_benchmarks(&mut steps);
    attention::add_benchmarks(&mut steps);
    dense::add_benchmarks(&mut steps);
    aggregation::add_benchmarks(&mut steps);
    priority::add_benchmarks(&mut steps);
    steps.list
}

/// The cases that every device must pass.
fn add_conformance(steps: &mut Steps) {
    let size = steps
        .size
        .pick(conformance::Size::SMALL, conformance::Size::LARGE);
    for case in conformance::cases(size) {
        let name = format!(
            "conformance {} {:?} case {}",
            case.metric, case.data, case.seed
        );
        steps.test(&name, move |gpu| {
            case.check(gpu).map(drop).map_err(anyhow::Error::msg)
        });
    }
}
