//! Progress on standard error: a bar on a terminal, and a line now and then anywhere else.

use std::{
    io::{self, Write},
    time::{Duration, Instant},
};

use indicatif::{HumanCount, ProgressBar, ProgressFinish, ProgressStyle};

const LINE_INTERVAL: Duration = Duration::from_secs(5);

pub struct Progress {
    bar: ProgressBar,
    verb: String,
    thing: &'static str,
    started: Instant,
    last_line: Instant,
}

/// "1 point", "2,000 points".
pub fn counted(count: u64, thing: &str) -> String {
    let plural = if count == 1 { "" } else { "s" };
    format!("{} {thing}{plural}", HumanCount(count))
}

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).expect("the template is valid")
}

impl Progress {
    pub fn new() -> Self {
        // Until something is counted, there is no bar to show.
        let bar = ProgressBar::no_length().with_style(style(""));
        Self {
            bar: bar.with_finish(ProgressFinish::AndClear),
            verb: String::new(),
            thing: "",
            started: Instant::now(),
            last_line: Instant::now(),
        }
    }

    /// Starts to count points, of which there are `total` if that is known.
    pub fn start(&mut self, verb: &str, total: Option<u64>) {
        self.start_counting(verb, "point", total);
    }

    /// The same for any `thing`.
    pub fn start_counting(&mut self, verb: &str, thing: &'static str, total: Option<u64>) {
        (self.verb, self.thing, self.started) = (verb.into(), thing, Instant::now());
        self.bar.reset();
        let template = match total {
            Some(total) => {
                self.bar.set_length(total);
                "{msg} {wide_bar} {eta} left"
            }
            None => {
                self.bar.unset_length();
                "{spinner} {wide_msg}"
            }
        };
        self.bar.set_style(style(template));
        self.bar.set_message(self.verb.clone());
    }

    pub fn add(&mut self, points: u64) {
        self.bar.inc(points);
        let (verb, done) = (&self.verb, self.bar.position());
        let rate = HumanCount((done as f64 / self.started.elapsed().as_secs_f64()) as u64);
        let points = match self.bar.length() {
            Some(total) => format!("{} of {}", HumanCount(done), counted(total, self.thing)),
            None => counted(done, self.thing),
        };
        let line = format!("{verb} {points}, {rate} a second");
        if !self.bar.is_hidden() {
            self.bar.set_message(line);
        } else if self.last_line.elapsed() >= LINE_INTERVAL {
            self.last_line = Instant::now();
            self.tell(line);
        }
    }

    /// Writes a line above the bar.
    pub fn tell(&self, line: String) {
        self.teller()(line);
    }

    /// [`Progress::tell`] for other threads.
    pub fn teller(&self) -> impl Fn(String) + Send + Sync + use<> {
        let bar = self.bar.clone();
        // That nobody reads this is no reason to stop.
        move |line| drop(bar.suspend(|| writeln!(io::stderr(), "{line}")))
    }

    /// Takes the bar off the screen.
    pub fn clear(&self) {
        self.bar.finish_and_clear();
    }
}
