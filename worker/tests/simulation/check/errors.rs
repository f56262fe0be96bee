//! Whether a failure had a cause.

use sheaf_core::{Error, ErrorKind};

use super::{
    demand,
    reads::{Window, span},
};
use crate::{model::Collection, tally::Event, trace::count};

/// Words with which a worker says that the store has lost or changed an object.
const DAMAGE: [&str; 4] = ["damaged", "truncated", "checksum", " is missing"];

/// What a request took for granted.
pub struct Premise<'a> {
    pub collection: &'a str,
    /// That it has these dimensions, if it names any.
    pub dimensions: Option<usize>,
    /// That it does not exist, instead.
    pub creates: bool,
}

/// What the faults of a run explain.
#[derive(Clone, Copy, Default)]
pub struct Excuses {
    pub outage: bool,
    pub damage: bool,
    pub full: bool,
}

/// A refusal that speaks of the data must be true of a state that the request may have seen.
pub fn refusal(
    error: &Error,
    premise: &Premise,
    window: Window,
    excuses: Excuses,
) -> Result<(), String> {
    let ever = |test: &dyn Fn(Option<&Collection>) -> bool| {
        let mut states = window.iter();
        states.any(|state| test(state.collections.get(premise.collection).map(|it| &**it)))
    };
    let differs = |it: &Collection| premise.dimensions.is_some_and(|own| own != it.dimensions);
    let explained = match error.kind {
        ErrorKind::NotFound => !premise.creates && ever(&|it| it.is_none()),
        ErrorKind::Conflict => premise.creates && ever(&|it| it.is_some()),
        ErrorKind::Invalid => ever(&|it| it.is_some_and(differs)),
        _ => return failure(error, excuses),
    };
    let (kind, span) = (error.kind, span(window));
    demand!(explained, "{kind:?} was not true {span}: {error}");
    Ok(())
}

/// Any other failure needs a fault that the product does not promise to hide.
pub fn failure(error: &Error, excuses: Excuses) -> Result<(), String> {
    let excused = match error.kind {
        ErrorKind::Unavailable | ErrorKind::OutcomeUnknown | ErrorKind::Busy => excuses.outage,
        ErrorKind::Internal => excuses.damage,
        ErrorKind::Full => excuses.full,
        _ => false,
    };
    demand!(excused, "nothing explains {:?}: {error}", error.kind);
    complaint(&error.message, excuses)
}

/// Garbage collection must never pass for damage, in a log line, a report or an error.
pub fn complaint(text: &str, excuses: Excuses) -> Result<(), String> {
    if text.contains("sim://") && DAMAGE.iter().any(|words| text.contains(words)) {
        demand!(excuses.damage, "no object was damaged, but: {text}");
        count(Event::DamageReported);
    }
    Ok(())
}
