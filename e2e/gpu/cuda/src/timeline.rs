//! Streams and events: which work is known to come before which.
//!
//! Each stream has a vector clock, which events carry to other streams. Work stays pending until
//! the host has waited for it, and new work must not touch what unordered pending work touches,
//! unless both only read.

use std::{collections::HashMap, time::Instant};

use sim_ptx::Footprint;

use crate::{
    abi::{Error, Handle, Result, new_handle},
    limits::LEAST_PRIORITY,
};

/// The legacy default stream, which a null handle names too.
pub(crate) const DEFAULT_STREAM: Handle = 1;

/// For each stream, how much of its work comes before.
#[derive(Clone, Default)]
struct Clock(HashMap<Handle, u64>);

impl Clock {
    fn covers(&self, work: &Pending) -> bool {
        self.0
            .get(&work.stream)
            .is_some_and(|&tick| tick >= work.tick)
    }

    fn join(&mut self, other: &Self) {
        for (&stream, &tick) in &other.0 {
            let known = self.0.entry(stream).or_default();
            *known = tick.max(*known);
        }
    }
}

struct Stream {
    clock: Clock,
    /// Whether it and the default stream wait for each other.
    blocking: bool,
    /// It changes no order here, since work is done when it is submitted.
    priority: i32,
}

struct Event {
    clock: Clock,
    timed: bool,
    /// Whether a thread that waits for it sleeps.
    sleeps: bool,
    recorded: Option<Instant>,
}

pub(crate) struct Pending {
    pub footprint: Footprint,
    pub what: String,
    stream: Handle,
    tick: u64,
}

pub(crate) struct Timeline {
    streams: HashMap<Handle, Stream>,
    events: HashMap<Handle, Event>,
    pending: Vec<Pending>,
    ticks: u64,
}

impl Timeline {
    pub fn new() -> Self {
        let default = Stream {
            clock: Clock::default(),
            blocking: true,
            priority: LEAST_PRIORITY,
        };
        Self {
            streams: HashMap::from([(DEFAULT_STREAM, default)]),
            events: HashMap::new(),
            pending: Vec::new(),
            ticks: 0,
        }
    }

    pub fn pending(&self) -> &[Pending] {
        &self.pending
    }

    pub fn create_stream(&mut self, blocking: bool, priority: i32) -> Handle {
        let stream = Stream {
            clock: Clock::default(),
            blocking,
            priority,
        };
        let handle = new_handle();
        self.streams.insert(handle, stream);
        handle
    }

    pub fn priority(&self, stream: Handle) -> Result<i32> {
        let stream = self.streams.get(&stream.max(DEFAULT_STREAM));
        Ok(stream.ok_or(Error::InvalidHandle)?.priority)
    }

    /// Its work stays pending: destroying a stream does not wait for it.
    pub fn destroy_stream(&mut self, stream: Handle) -> Result<()> {
        let removed = (stream != DEFAULT_STREAM).then(|| self.streams.remove(&stream));
        removed.flatten().map(drop).ok_or(Error::InvalidHandle)
    }

    pub fn check_stream(&mut self, stream: Handle) -> Result<()> {
        self.clock(stream).map(drop)
    }

    /// Adds work to a stream, or describes the pending work with which it races.
    pub fn submit(
        &mut self,
        stream: Handle,
        what: &str,
        footprints: &[Footprint],
    ) -> Result<Option<String>> {
        let stream = stream.max(DEFAULT_STREAM);
        self.ticks += 1;
        let tick = self.ticks;
        let clock = self.clock(stream)?;
        clock.0.insert(stream, tick);
        let clock = clock.clone();
        let what = format!("{what} on stream {stream:#x}");
        for new in footprints {
            let mut unordered = self.pending.iter().filter(|work| !clock.covers(work));
            if let Some(work) = unordered.find(|work| conflict(new, &work.footprint)) {
                let (new, old) = (describe(new), describe(&work.footprint));
                return Ok(Some(format!(
                    "{what} {new}\n  while {} still {old}",
                    work.what
                )));
            }
        }
        for footprint in footprints.iter().cloned() {
            // A later repeat stands for the earlier, so a loop that never waits stays bounded.
            self.pending
                .retain(|work| work.stream != stream || work.footprint != footprint);
            self.pending.push(Pending {
                footprint,
                what: what.clone(),
                stream,
                tick,
            });
        }
        Ok(None)
    }

    pub fn create_event(&mut self, timed: bool, sleeps: bool) -> Handle {
        let (handle, clock) = (new_handle(), Clock::default());
        self.events.insert(
            handle,
            Event {
                clock,
                timed,
                sleeps,
                recorded: None,
            },
        );
        handle
    }

    pub fn waiter_sleeps(&self, event: Handle) -> Result<bool> {
        Ok(self.event(event)?.sleeps)
    }

    pub fn destroy_event(&mut self, event: Handle) -> Result<()> {
        self.events
            .remove(&event)
            .map(drop)
            .ok_or(Error::InvalidHandle)
    }

    pub fn record(&mut self, event: Handle, stream: Handle) -> Result<()> {
        let clock = self.clock(stream)?.clone();
        let event = self.events.get_mut(&event).ok_or(Error::InvalidHandle)?;
        (event.clock, event.recorded) = (clock, Some(Instant::now()));
        Ok(())
    }

    pub fn make_stream_wait(&mut self, stream: Handle, event: Handle) -> Result<()> {
        let clock = self.event(event)?.clock.clone();
        self.clock(stream)?.join(&clock);
        Ok(())
    }

    /// The time that the interpreter took, which says nothing of a real card's.
    pub fn elapsed_ms(&self, start: Handle, end: Handle) -> Result<f32> {
        let instant = |handle| {
            let event = self.event(handle)?;
            if self.pending.iter().any(|work| event.clock.covers(work)) {
                return Err(Error::NotReady);
            }
            event
                .recorded
                .filter(|_| event.timed)
                .ok_or(Error::InvalidHandle)
        };
        Ok(instant(end)?.duration_since(instant(start)?).as_secs_f32() * 1e3)
    }

    pub fn wait_for_stream(&mut self, stream: Handle) -> Result<()> {
        let clock = self.clock(stream)?.clone();
        self.pending.retain(|work| !clock.covers(work));
        Ok(())
    }

    pub fn wait_for_event(&mut self, event: Handle) -> Result<()> {
        let clock = self.event(event)?.clock.clone();
        self.pending.retain(|work| !clock.covers(work));
        Ok(())
    }

    pub fn wait_for_all(&mut self) -> Result<()> {
        self.pending.clear();
        Ok(())
    }

    fn event(&self, event: Handle) -> Result<&Event> {
        self.events.get(&event).ok_or(Error::InvalidHandle)
    }

    /// What the next work on a stream comes after.
    fn clock(&mut self, stream: Handle) -> Result<&mut Clock> {
        let handle = stream.max(DEFAULT_STREAM);
        let unknown =
            || Error::InvalidHandle.because(format!("this context has no stream {handle:#x}"));
        let mut stream = self.streams.remove(&handle).ok_or_else(unknown)?;
        for (&other_handle, other) in &self.streams {
            if stream.blocking && other.blocking && [handle, other_handle].contains(&DEFAULT_STREAM)
            {
                stream.clock.join(&other.clock);
            }
        }
        Ok(&mut self.streams.entry(handle).or_insert(stream).clock)
    }
}

fn conflict(a: &Footprint, b: &Footprint) -> bool {
    let overlap = a.addresses.start.max(b.addresses.start) < a.addresses.end.min(b.addresses.end);
    overlap && (a.written || b.written)
}

pub(crate) fn describe(footprint: &Footprint) -> String {
    let verb = if footprint.written { "writes" } else { "reads" };
    format!("{verb} {:#x?}", footprint.addresses)
}
