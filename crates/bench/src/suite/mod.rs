//! The benchmarks on made-up vectors, which `sheaf bench` prints and `sheaf bench serve` answers with.
//!
//! What is [asked](Ask) becomes a [`Plan`] of cases, which is refused unless the [`Machine`] has the
//! room and the time for it. Each case is then built, checked, warmed up and timed.

mod ask;
mod machine;
mod measured;
mod need;
mod network;
mod plots;
mod report;
mod room;
mod search;
mod timing;
mod truth;
mod vectors;
mod witness;

use std::io::{self, IsTerminal, Write};

use anyhow::{Context, Result, bail};
use sheaf_core::ErrorKind;
use sheaf_service::CancellationToken;

use self::ask::{Plan, Work};
pub use self::{
    ask::{Ask, Kind},
    machine::{Machine, Setup},
    measured::Measured,
    need::TooMuch,
    report::Form,
    room::Room,
    timing::Watch,
    witness::{Served, Witness},
};

/// The arguments of `sheaf bench quick`, `distance`, `hnsw`, `gnn`, `quantization`, `cuda` and `full`.
#[derive(Debug, clap::Args)]
pub struct Suite {
    #[command(flatten)]
    ask: Ask,
    #[command(flatten)]
    setup: Setup,
    /// The form of the report
    #[arg(short, long, value_enum, default_value_t = Form::Text)]
    output: Form,
}

impl Suite {
    /// A run that fails still reports the results that it finished.
    pub(crate) fn run(self, kind: Kind, out: &mut dyn Write) -> Result<()> {
        let (machine, mut results) = (Machine::open(self.setup)?, Vec::new());
        let ended = machine.run(kind, &self.ask, CancellationToken::new(), &mut |it| {
            if io::stderr().is_terminal() {
                eprintln!("measured {}, {} to a call", it.label(), it.batch_size);
            }
            results.push(it);
        });
        if !results.is_empty() {
            match out.write_all(self.output.print(&machine.about, &results)?.as_bytes()) {
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {}
                written => written.context("cannot write the report")?,
            }
        }
        ended
    }
}

/// What the cases of one run share.
struct Run<'a> {
    machine: &'a Machine,
    plan: Plan,
    watch: Watch,
}

impl Machine {
    /// Runs a benchmark until it ends or `stop` is cancelled, and gives each result to `keep`.
    pub fn run(
        &self,
        kind: Kind,
        ask: &Ask,
        stop: CancellationToken,
        keep: &mut dyn FnMut(Measured),
    ) -> Result<()> {
        let plan = ask.plan(kind, self)?;
        match need::check(&plan, self, &Room::of(self)?) {
            Err(error) if error.kind == ErrorKind::Full => bail!(TooMuch(error.message)),
            checked => checked?,
        }
        let run = Run {
            machine: self,
            plan,
            watch: Watch::start(self.setup.time_limit, stop),
        };
        run.plan.cases.iter().try_for_each(|case| {
            let device = self.device(case.on_gpu);
            let ended = match case.work {
                Work::Search(metric, codes) => search::measure(&run, device, metric, codes, keep),
                Work::Network(layer) => {
                    network::measure(&run, device.as_ref(), layer).map(&mut *keep)
                }
            };
            ended.with_context(|| case.work.name())
        })
    }
}
