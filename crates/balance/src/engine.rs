//! The simulator.

use crate::{
    Model, Policy, Report, Request, Round, Step, Worker,
    metrics::{Totals, gauge, p99},
    random::Random,
    replay::Arrivals,
    round::peak,
};

/// The pool is topped up to this many requests for each worker.
const POOL_PER_WORKER: usize = 4;

/// Why a run has no report.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// There is nothing to measure.
    #[error("the trace has no requests")]
    Empty,
    /// A request could never finish.
    #[error("request {0} of the trace lasts no steps")]
    NoSteps(usize),
    /// The run could never end.
    #[error("requests wait, but none runs and the policy placed none")]
    Stalled,
}

/// Runs `trace` to its end, and shows `watch` every step. `seed` draws the noise on lengths.
pub fn simulate(
    model: &Model,
    trace: &[Request],
    policy: &mut dyn Policy,
    seed: u64,
    watch: &mut dyn FnMut(&Step),
) -> Result<Report, Error> {
    Run::new(model, trace, None, seed)?.finish(policy, watch)
}

/// What the simulator knows of a request, and a policy does not.
#[derive(Clone, Copy)]
struct Truth {
    steps: u64,
    /// The step after which it entered the pool, and later the one after which it was placed.
    since_step: u64,
    arrival_seconds: f64,
    start_seconds: f64,
}

impl Truth {
    /// The step in which it finishes, once it is placed.
    fn last_step(&self) -> u64 {
        self.since_step + self.steps
    }
}

pub(crate) struct Run<'a, 'b> {
    model: &'a Model,
    unseen: std::slice::Iter<'a, Request>,
    /// Without them, every request is there from time 0.
    arrivals: Option<&'a mut Arrivals<'b>>,
    random: Random,
    workers: Vec<Worker>,
    /// In the order of each worker's `running`.
    running: Vec<Vec<Truth>>,
    active: usize,
    pool: Vec<Request>,
    /// In the order of `pool`.
    waiting: Vec<Truth>,
    totals: Totals,
    waits: Vec<u64>,
    /// The sum over finished requests of the time since their arrival.
    latency_seconds: f64,
    /// The sum over finished requests of their mean step.
    step_seconds: f64,
}

impl<'a, 'b> Run<'a, 'b> {
    pub fn new(
        model: &'a Model,
        trace: &'a [Request],
        arrivals: Option<&'a mut Arrivals<'b>>,
        seed: u64,
    ) -> Result<Self, Error> {
        if trace.is_empty() {
            return Err(Error::Empty);
        }
        if let Some(at) = trace.iter().position(|request| request.steps == 0) {
            return Err(Error::NoSteps(at + 1));
        }
        let idle = |&speed| Worker::idle(speed, model.slots);
        Ok(Self {
            model,
            unseen: trace.iter(),
            arrivals,
            random: Random::apart(seed, 2),
            workers: model.speeds.iter().map(idle).collect(),
            running: vec![Vec::new(); model.speeds.len()],
            active: 0,
            pool: Vec::new(),
            waiting: Vec::new(),
            totals: Totals::default(),
            waits: Vec::with_capacity(trace.len()),
            latency_seconds: 0.0,
            step_seconds: 0.0,
        })
    }

    pub fn finish(
        mut self,
        policy: &mut dyn Policy,
        watch: &mut dyn FnMut(&Step),
    ) -> Result<Report, Error> {
        let count = self.unseen.len();
        let mut window = Totals::default();
        loop {
            // Where everything is placed before the first step, the window is that step.
            if self.admit(policy) > 0 || window.steps == 0 {
                window = self.totals;
            }
            if self.active > 0 {
                self.step(watch);
            } else if !self.await_arrival() {
                break;
            }
        }
        if self.waits.len() < count {
            return Err(Error::Stalled);
        }
        self.waits.sort_unstable();
        let is_replay = self.arrivals.is_some();
        Ok(Report {
            window: window.window(self.model, is_replay),
            whole: self.totals.window(self.model, is_replay),
            makespan_seconds: self.totals.seconds,
            latency_seconds: self.latency_seconds / count as f64,
            step_seconds: self.step_seconds / count as f64,
            worst_wait_steps: self.waits[count - 1],
            p99_wait_steps: p99(&self.waits),
        })
    }

    /// Moves the clock to the next arrival, if one lies ahead.
    fn await_arrival(&mut self) -> bool {
        if let Some(arrivals) = &mut self.arrivals
            && let Some(&next_seconds) = arrivals.unseen_seconds.first()
            && next_seconds > self.totals.seconds
        {
            arrivals.idle_seconds += next_seconds - self.totals.seconds;
            self.totals.idle_until(next_seconds, self.model);
            return true;
        }
        false
    }

    /// Advances the clock, and measures the step: as it ran in a replay, or else as it ends.
    fn step(&mut self, watch: &mut dyn FnMut(&Step)) {
        let seconds = self.model.step_seconds + self.model.load_seconds * peak(&self.workers);
        let (number, end_seconds) = (self.totals.steps + 1, self.totals.seconds + seconds);
        let (active, is_replay) = (self.active, self.arrivals.is_some());
        let completed = if is_replay {
            let truths = self.running.iter().flatten();
            truths.filter(|truth| truth.last_step() == number).count()
        } else {
            self.advance(number, end_seconds);
            active - self.active
        };
        let (imbalance, idle_rate, watts) = gauge(self.model, &self.workers);
        let step = Step {
            number,
            end_seconds,
            seconds,
            active,
            completed,
            imbalance,
            idle_rate,
            watts,
            workers: &self.workers,
        };
        self.totals.add(&step);
        watch(&step);
        if is_replay {
            self.advance(number, end_seconds);
        }
    }

    /// Grows each request, and retires those that step `number` finishes.
    fn advance(&mut self, number: u64, end_seconds: f64) {
        for (worker, truths) in self.workers.iter_mut().zip(&mut self.running) {
            worker.load += truths.len() as u64;
            for (request, truth) in worker.running.iter_mut().zip(truths.iter()) {
                request.size += 1;
                request.steps -= 1;
                // One that outlives its estimate is expected to last as long again.
                if request.steps == 0 {
                    request.steps = number - truth.since_step;
                }
            }
            for at in (0..truths.len()).rev() {
                if truths[at].last_step() == number {
                    let truth = truths.swap_remove(at);
                    worker.load -= worker.running.swap_remove(at).size;
                    worker.free += 1;
                    self.active -= 1;
                    let latency_seconds = end_seconds - truth.arrival_seconds;
                    self.latency_seconds += latency_seconds;
                    self.step_seconds += (end_seconds - truth.start_seconds) / truth.steps as f64;
                    if let Some(arrivals) = &mut self.arrivals {
                        arrivals.latency_seconds.push(latency_seconds);
                    }
                }
            }
        }
    }

    /// Tops the pool up and lets the policy place from it. Returns how many it placed.
    fn admit(&mut self, policy: &mut dyn Policy) -> usize {
        let now = self.totals.steps;
        let room = POOL_PER_WORKER * self.workers.len() - self.pool.len();
        let arrived =
            (self.arrivals.as_mut()).map(|arrivals| arrivals.take(self.totals.seconds, room));
        let entering = self
            .unseen
            .by_ref()
            .take(arrived.map_or(room, <[f64]>::len));
        for (at, &Request { size, steps }) in entering.enumerate() {
            let estimate = self.model.noise.estimate(steps, &mut self.random);
            self.pool.push(Request {
                size,
                steps: estimate,
            });
            self.waiting.push(Truth {
                steps,
                since_step: now,
                arrival_seconds: arrived.map_or(0.0, |seconds| seconds[at]),
                start_seconds: 0.0,
            });
        }
        // The overdue get a round of their own, with no more of them than there are slots. So
        // any policy keeps the age limit, and still chooses the workers.
        let overdue = self.model.age_limit.map_or(0, |limit| {
            (self.waiting).partition_point(|truth| now - truth.since_step >= limit)
        });
        let free = self.workers.len() * self.model.slots - self.active;
        self.offer(policy, overdue.min(free)) + self.offer(policy, self.pool.len())
    }

    /// Holds a round for the `oldest` requests of the pool.
    fn offer(&mut self, policy: &mut dyn Policy, oldest: usize) -> usize {
        let mut round = Round::new(&mut self.workers, &self.pool[..oldest]);
        if round.openings() == 0 {
            return 0;
        }
        policy.place(&mut round);
        let mut stays = vec![true; self.pool.len()];
        for placement in round.placements() {
            let truth = self.waiting[placement.request];
            self.waits.push(self.totals.steps - truth.since_step);
            if let Some(arrivals) = &mut self.arrivals {
                (arrivals.wait_seconds).push(self.totals.seconds - truth.arrival_seconds);
            }
            self.running[placement.worker].push(Truth {
                since_step: self.totals.steps,
                start_seconds: self.totals.seconds,
                ..truth
            });
            stays[placement.request] = false;
        }
        let placed = round.placements().len();
        self.active += placed;
        keep(&mut self.pool, &stays);
        keep(&mut self.waiting, &stays);
        placed
    }
}

fn keep<T>(items: &mut Vec<T>, stays: &[bool]) {
    let mut stays = stays.iter();
    items.retain(|_| stays.next() == Some(&true));
}
