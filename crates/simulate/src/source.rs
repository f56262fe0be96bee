//! Where the requests of each repeat come from.

use std::{borrow::Cow, path::Path};

use anyhow::{Result, ensure};
use sheaf_balance::{
    Delay, Request,
    workloads::{self, Workload},
};

use crate::{
    Args,
    describe::counted,
    parallel::tell,
    trace::{self, Recording},
};

const DEFAULT_REQUESTS: usize = 2_000;

enum Requests {
    Drawn(&'static Workload, usize),
    Listed(Vec<Request>),
}

/// A workload or a file, and how often to run it.
pub struct Source {
    pub name: String,
    pub repeats: u64,
    seed: u64,
    requests: Requests,
    recording: Option<Recording>,
}

impl Source {
    pub fn open(args: &Args) -> Result<Self> {
        match &args.trace {
            Some(path) => Self::file(args, path),
            None => Ok(Self {
                name: args.workload.name.into(),
                repeats: args.repeats,
                seed: args.seed,
                requests: Requests::Drawn(args.workload, args.requests.unwrap_or(DEFAULT_REQUESTS)),
                recording: None,
            }),
        }
    }

    fn file(args: &Args, path: &Path) -> Result<Self> {
        let name = trace::name(path);
        ensure!(
            path.exists() || Workload::named(&name).is_none(),
            "there is no file {name}: for the synthetic requests, use --workload {name}"
        );
        let trace = trace::read(path, args.requests)?;
        if let Some((count, line)) = trace.skipped {
            tell(&format!(
                "note: {name}: left out what has no output: {count} in all, the first on line {line}"
            ));
        }
        if args
            .requests
            .is_some_and(|asked| asked > trace.requests.len())
        {
            tell(&format!(
                "note: {name} has only {} requests",
                trace.requests.len()
            ));
        }
        Ok(Self {
            name,
            repeats: args.repeats,
            seed: args.seed,
            requests: Requests::Listed(trace.requests),
            recording: trace.recording,
        })
    }

    pub fn count(&self) -> usize {
        match &self.requests {
            Requests::Drawn(_, count) => *count,
            Requests::Listed(requests) => requests.len(),
        }
    }

    pub fn seed(&self, repeat: u64) -> u64 {
        self.seed.wrapping_add(repeat)
    }

    pub fn is_recording(&self) -> bool {
        self.recording.is_some()
    }

    /// The arrivals of a recording, from its first. They are the same in every repeat.
    pub fn arrival_seconds(&self, speedup: f64) -> Option<Vec<f64>> {
        let recorded = &self.recording.as_ref()?.arrival_seconds;
        let first = recorded.first()?;
        Some(Vec::from_iter(
            recorded.iter().map(|seconds| (seconds - first) / speedup),
        ))
    }

    /// How long the live system took to answer.
    pub fn recorded_latency(&self) -> Option<Delay> {
        Delay::of(self.recording.as_ref()?.latency_seconds.clone())
    }

    /// A file's first run is in the file's order.
    pub fn trace(&self, repeat: u64) -> Cow<'_, [Request]> {
        match &self.requests {
            Requests::Drawn(workload, count) => workload.trace(*count, self.seed(repeat)).into(),
            Requests::Listed(requests) if repeat == 0 => requests.into(),
            Requests::Listed(requests) => {
                let mut requests = requests.clone();
                workloads::shuffle(&mut requests, self.seed(repeat));
                requests.into()
            }
        }
    }

    /// Requests to tune on, and others to report on.
    pub fn hold_out(mut self, args: &Args) -> Result<[Self; 2]> {
        let other = match (&args.held_out, &mut self.requests) {
            (Some(path), _) => Self::file(args, path)?,
            (None, Requests::Drawn(workload, count)) => Self {
                name: self.name.clone(),
                seed: self.seed.wrapping_add(self.repeats),
                requests: Requests::Drawn(workload, *count),
                recording: None,
                ..self
            },
            (None, Requests::Listed(requests)) => {
                ensure!(
                    requests.len() > 1,
                    "one request cannot be split in two: give --held-out"
                );
                let half = requests.len() / 2;
                let other = Self {
                    name: format!("{}, second half", self.name),
                    requests: Requests::Listed(requests.split_off(half)),
                    recording: self.recording.as_mut().map(|times| times.split_off(half)),
                    ..self
                };
                self.name += ", first half";
                other
            }
        };
        ensure!(
            self.is_recording() == other.is_recording(),
            "--held-out must be a worker's recording if --trace is one, and not otherwise"
        );
        ensure!(
            self.trace(0) != other.trace(0)
                || self.arrival_seconds(1.0) != other.arrival_seconds(1.0),
            "the held-out requests are the same as those to tune on"
        );
        Ok([self, other])
    }

    /// Such as "2000 requests of reference, seed 42".
    pub fn describe(&self) -> String {
        let repeats = match self.repeats {
            1 => String::new(),
            repeats => format!(", {repeats} runs"),
        };
        let count = if self.is_recording() {
            counted(self.count(), "batch", "batches")
        } else {
            counted(self.count(), "request", "requests")
        };
        format!("{count} of {}, seed {}{repeats}", self.name, self.seed)
    }
}
