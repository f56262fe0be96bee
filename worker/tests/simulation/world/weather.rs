//! The faults that are in force.

use std::time::Duration;

use crate::{
    check::errors::Excuses,
    executor::{Pid, now},
};

/// What a cut does to the calls that meet it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Harm {
    Refuses,
    /// They wait, and go through if it heals in time.
    Silences,
    LosesReplies,
    /// Pings and all other calls go through, so nobody is marked out.
    LosesPushes,
}

/// A one-way partition. `None` stands for every process.
#[derive(Debug)]
pub struct Cut {
    pub from: Option<Pid>,
    pub to: Option<Pid>,
    pub harm: Harm,
    pub until: Duration,
}

/// What an outage does to requests.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Fail,
    /// They wait for its end.
    Hang,
    /// They take effect at once, and their answers are old when they arrive.
    Dawdle,
}

/// A time without the store, for one process or for all.
#[derive(Debug)]
pub struct Outage {
    pub of: Option<Pid>,
    pub requests: Fate,
    pub until: Duration,
}

#[derive(Default)]
pub struct Weather {
    /// Whether the plan's rates apply.
    pub stormy: bool,
    pub cuts: Vec<Cut>,
    pub outages: Vec<Outage>,
    /// What the store has done so far that a worker may report.
    pub excuses: Excuses,
}

impl Weather {
    /// The harm on the way from one process to another, and how long it still lasts.
    pub fn cut(&self, from: Pid, to: Pid) -> Option<(Harm, Duration)> {
        let mut cuts = self.cuts.iter().rev();
        let cut =
            cuts.find(|cut| covers(cut.from, from) && covers(cut.to, to) && cut.until > now());
        cut.map(|cut| (cut.harm, cut.until - now()))
    }

    /// How long a process is still without the store, and what becomes of its requests.
    pub fn outage(&self, pid: Pid) -> Option<(Duration, Fate)> {
        let mut outages = self.outages.iter().rev();
        let outage = outages.find(|outage| covers(outage.of, pid) && outage.until > now());
        outage.map(|outage| (outage.until - now(), outage.requests))
    }

    /// Whether a process is cut off from any other, or from the store.
    pub fn troubles(&self, pid: Pid) -> bool {
        let cuts_off = |cut: &Cut| cut.to == Some(pid) && cut.until > now();
        self.cuts.iter().any(cuts_off) || self.outage(pid).is_some()
    }

    pub fn clear(&mut self) {
        self.stormy = false;
        self.cuts.clear();
        for outage in &mut self.outages {
            outage.until = outage.until.min(now());
        }
    }
}

fn covers(scope: Option<Pid>, pid: Pid) -> bool {
    scope.is_none_or(|only| only == pid)
}
