//! What a run leaves behind: its trace, its tally of events, and the first broken promise.

use std::{
    cell::RefCell,
    fmt::{self, Write},
    hash::{DefaultHasher, Hash, Hasher},
    sync::Once,
    time::Duration,
};

use tracing::{Level, field::Field};
use tracing_subscriber::{Layer, filter::filter_fn, layer::Context, prelude::*};

use crate::{
    executor,
    tally::{Event, Tally},
};

/// What becomes of the trace. Writing it out is a good part of a run's cost.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Trace {
    #[default]
    Off,
    Hashed,
    Printed,
}

/// A broken promise.
pub struct Violation {
    pub at: Duration,
    pub checker: &'static str,
    pub message: String,
}

#[derive(Default)]
pub struct Record {
    trace: Trace,
    hasher: DefaultHasher,
    pub tally: Tally,
    pub violation: Option<Violation>,
    /// Errors and warnings that workers logged, and that no checker has read yet.
    complaints: Vec<String>,
}

impl Record {
    pub fn hash(&self) -> u64 {
        self.hasher.finish()
    }
}

thread_local! {
    static RECORD: RefCell<Record> = RefCell::default();
}

pub fn begin(trace: Trace) {
    static LISTEN: Once = Once::new();
    LISTEN.call_once(|| {
        // Spans would cost time at every poll, and the executor knows whose task it runs.
        let wanted = filter_fn(|what| what.is_event() && *what.level() <= Level::INFO);
        (tracing_subscriber::registry().with(wanted).with(WorkerLogs)).init();
    });
    RECORD.set(Record {
        trace,
        ..Record::default()
    });
}

pub fn end() -> Record {
    RECORD.take()
}

/// Adds a line to the trace. Its arguments are evaluated only if there is one, so they must
/// neither roll the dice nor change anything.
macro_rules! note {
    ($($text:tt)*) => {
        if $crate::trace::is_on() {
            $crate::trace::write(format_args!($($text)*));
        }
    };
}
pub(crate) use note;

pub fn is_on() -> bool {
    RECORD.with_borrow(|record| record.trace != Trace::Off)
}

pub fn write(text: fmt::Arguments) {
    let (seconds, who) = (executor::now().as_secs_f64(), executor::running());
    let line = format!("{seconds:8.3} {who:<6} {text}");
    RECORD.with_borrow_mut(|record| match record.trace {
        Trace::Printed => println!("{line}"),
        _ => line.hash(&mut record.hasher),
    });
}

pub fn count(event: Event) {
    RECORD.with_borrow_mut(|record| record.tally.add(event, 1));
}

/// Ends the run, if `verdict` is an error.
pub fn judge(checker: &'static str, verdict: Result<(), String>) {
    let Err(message) = verdict else { return };
    note!("VIOLATION of {checker}: {message}");
    let violation = Violation {
        at: executor::now(),
        checker,
        message,
    };
    RECORD.with_borrow_mut(|record| {
        record.violation.get_or_insert(violation);
    });
}

pub fn is_violated() -> bool {
    RECORD.with_borrow(|record| record.violation.is_some())
}

pub fn take_complaints() -> Vec<String> {
    RECORD.with_borrow_mut(|record| std::mem::take(&mut record.complaints))
}

/// Puts what workers log into the record of the thread that they run on.
struct WorkerLogs;

impl<S: tracing::Subscriber> Layer<S> for WorkerLogs {
    fn on_event(&self, event: &tracing::Event<'_>, _: Context<'_, S>) {
        let (level, mut text) = (*event.metadata().level(), String::new());
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| {
            match field.name() {
                "message" => write!(text, " {value:?}"),
                name => write!(text, " {name}={value:?}"),
            }
            .unwrap();
        });
        note!("{level}{text}");
        if level <= Level::WARN {
            let complaint = format!("{} logged:{text}", executor::running());
            RECORD.with_borrow_mut(|record| record.complaints.push(complaint));
        }
    }
}

/// Stands for `bytes` in a trace.
pub fn digest(bytes: &[u8]) -> u32 {
    let mut hasher = DefaultHasher::new();
    hasher.write(bytes);
    hasher.finish() as u32
}
