//! Snapshots: those that were acknowledged stay until they are deleted, and each is one prefix of
//! the log, with every write that was acknowledged before it.

use std::collections::BTreeMap;

use sheaf_core::PointId;

use super::{demand, reads::span};
use crate::{
    model::{Model, State, Step},
    point::WriteId,
};

/// All that a restored index holds: each collection's dimensions and points.
pub type Contents = BTreeMap<String, (usize, BTreeMap<PointId, WriteId>)>;

/// Whether a snapshot is there, as far as its clients know.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Known {
    There,
    /// Its deletion was refused.
    Kept,
    Unsure,
    Gone,
}

struct Asked {
    known: Known,
    first: Step,
    /// `None` unless its creation was acknowledged.
    last: Option<Step>,
}

#[derive(Default)]
pub struct Snapshots(BTreeMap<String, Asked>);

impl Snapshots {
    /// Names a new one, which must hold step `first`.
    pub fn begin(&mut self, first: Step) -> String {
        let name = format!("s{}", self.0.len());
        let (known, last) = (Known::Unsure, None);
        self.0.insert(name.clone(), Asked { known, first, last });
        name
    }

    pub fn taken(&mut self, name: &str, last: Step) {
        let asked = self.0.get_mut(name).unwrap();
        (asked.known, asked.last) = (Known::There, Some(last));
    }

    pub fn set(&mut self, name: &str, known: Known) {
        self.0.get_mut(name).unwrap().known = known;
    }

    pub fn are(&self, known: Known) -> Vec<String> {
        let all = self.0.iter().filter(|(_, asked)| asked.known == known);
        all.map(|(name, _)| name.clone()).collect()
    }

    pub fn was_asked_for(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    pub fn knowledge(&self) -> Vec<(String, Known)> {
        let all = self.0.iter();
        all.map(|(name, it)| (name.clone(), it.known)).collect()
    }

    /// Checks a list against what was known `before` it was asked for, and still is.
    pub fn listed(&self, listed: &[String], before: &[(String, Known)]) -> Result<(), String> {
        let settled = before
            .iter()
            .filter(|(name, known)| self.0[name].known == *known);
        for (name, known) in settled.filter(|(_, known)| *known != Known::Unsure) {
            demand!(
                listed.contains(name) == (*known != Known::Gone),
                "{name} is {known:?}, but the list is {listed:?}"
            );
        }
        Ok(())
    }

    pub fn restored(&self, model: &Model, name: &str, contents: &Contents) -> Result<(), String> {
        let asked = self.0.get(name);
        let last = asked.and_then(|asked| asked.last).unwrap_or(model.step());
        let window = &model.states[asked.map_or(0, |asked| asked.first)..=last];
        demand!(
            window.iter().any(|state| contents_of(state) == *contents),
            "{name} is no state of the index {}: {contents:?}",
            span(window)
        );
        Ok(())
    }
}

fn contents_of(state: &State) -> Contents {
    let collections = state.collections.iter();
    collections
        .map(|(name, it)| (name.clone(), (it.dimensions, it.points.clone())))
        .collect()
}
