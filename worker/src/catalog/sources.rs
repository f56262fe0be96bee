//! What the log says of bulk loads, and of the files that workers load.
//!
//! A run takes its source's files in the order of their names, so the log needs no list of them:
//! only a cursor, and the few files up to it that are not done. Rows are committed together with
//! their place in the file, which must follow the last, so no run writes a row twice.

use std::sync::Arc;

use sheaf_core::{Error, Result};
use sheaf_proto::v1::{
    BeginRun, FailFile, FileProgress, Load, OpenFile, SourceChange, SourceRun, TakeFile, WantedRun,
    source_change::Step,
};

use super::{Catalog, Seat, conflict};

/// Loads that may be committed while another is being uploaded, before that must start again.
const MAX_OPEN_LOADS: usize = 256;
/// Files that are loaded at once, one to a worker.
const MAX_LOADERS: usize = 32;
/// No further file is taken while this many are bad.
pub(crate) const MAX_BAD_FILES: usize = 64;

pub(crate) fn is_bad(open: &OpenFile) -> bool {
    !open.fault.is_empty()
}

pub(crate) fn name_of(open: &OpenFile) -> &str {
    open.file.as_ref().map_or("", |file| &file.name)
}

/// Whether `run` may take the file after its cursor.
pub(crate) fn takes_more(run: &SourceRun) -> bool {
    let bad = run.open.iter().filter(|open| is_bad(open)).count();
    !run.exhausted && bad < MAX_BAD_FILES && run.open.len() - bad < MAX_LOADERS
}

pub(crate) fn is_finished(run: &SourceRun) -> bool {
    run.exhausted && run.open.is_empty()
}

impl Catalog {
    /// The number for a load that is uploaded now.
    pub fn next_load(&self) -> u64 {
        self.last_load + self.sources.open_loads.len() as u64 + 1
    }

    /// Admits a load, unless garbage collection may take its segment before the entry is passed.
    ///
    /// A collector deletes the numbers up to the boundary's `last_load`, and the keys in its
    /// `open_loads`. Neither is admitted here, and a key leaves the list only as `last_load`
    /// reaches its number.
    pub(super) fn admit_load(&mut self, load: &Load) -> Result<()> {
        let key = load.segment.as_ref().map(|segment| segment.key.clone());
        let key = key.unwrap_or_default();
        if load.number <= self.last_load || self.sources.open_loads.contains(&key) {
            return Err(conflict("another load came first".into()));
        }
        if self.format() < 3 && load.progress.is_none() {
            self.last_load = load.number;
            return Ok(());
        }
        self.needs_format(3)?;
        if load.number > self.next_load() {
            return Err(conflict("the load follows entries that are unknown".into()));
        }
        if let Some(progress) = &load.progress {
            self.check_target(&load.collection)?;
            self.advance(progress)?;
        }
        let open_loads = &mut Arc::make_mut(&mut self.sources).open_loads;
        open_loads.push(key);
        if open_loads.len() > MAX_OPEN_LOADS {
            open_loads.remove(0);
            self.last_load += 1;
        }
        if load.progress.is_some() {
            self.close_loads_if_idle();
        }
        Ok(())
    }

    pub(super) fn change_source(&mut self, change: &SourceChange) -> Result<()> {
        self.needs_format(3)?;
        let who = change.incarnation;
        if self.seat(who).is_none() {
            return Err(conflict("it is not a member".into()));
        }
        match change.step.as_ref() {
            Some(&Step::Want(digest)) => {
                self.want(who, digest);
                return Ok(());
            }
            Some(Step::Begin(begin)) => self.begin(begin)?,
            Some(Step::Take(take)) => self.take(who, take)?,
            Some(Step::Fail(fail)) => self.fail(who, fail)?,
            Some(Step::End(progress)) => self.advance(progress)?,
            Some(&Step::Exhaust(number)) => {
                if self.run(number)?.exhausted {
                    return Err(overtaken());
                }
                self.run_mut().exhausted = true;
            }
            None => return Err(Error::internal("a source's step is of an unknown kind")),
        }
        self.close_loads_if_idle();
        Ok(())
    }

    /// A member that has not said that it wants the run of `digest`. Workers of two settings meet
    /// only during a rollout, and each would otherwise start its own run over the other's.
    pub fn dissenter(&self, digest: u64) -> Option<&Seat> {
        let mut seats = self.seats.iter();
        seats.find(|seat| !self.wants(seat.member.incarnation, digest))
    }

    pub fn wants(&self, incarnation: u64, digest: u64) -> bool {
        (self.sources.wanted).contains(&WantedRun {
            incarnation,
            digest,
        })
    }

    /// Refuses a collection other than the one that the run began on.
    pub fn check_target(&self, collection: &str) -> Result<()> {
        let stamp = self.logged(collection).ok().map(|listed| listed.stamp);
        match &self.sources.run {
            Some(run) if stamp == Some(run.collection) => Ok(()),
            _ => Err(conflict(format!("`{collection}` has been dropped"))),
        }
    }

    /// The place among the open files of the one whose next rows `progress` tells.
    pub fn check_progress(&self, progress: &FileProgress) -> Result<usize> {
        let follows = |open: &OpenFile| {
            open.file == progress.file
                && open.rows == progress.first_row
                && progress.first_row <= progress.end_row
                && match is_bad(open) {
                    // Whoever finds a bad file deleted may pass it over.
                    true => progress.last && progress.first_row == progress.end_row,
                    false => open.holder == progress.incarnation,
                }
        };
        let mut open = self.run(progress.run)?.open.iter();
        open.position(follows).ok_or_else(overtaken)
    }

    fn want(&mut self, incarnation: u64, digest: u64) {
        let mut wanted = self.sources.wanted.clone();
        wanted.retain(|it| it.incarnation != incarnation && self.seat(it.incarnation).is_some());
        wanted.push(WantedRun {
            incarnation,
            digest,
        });
        Arc::make_mut(&mut self.sources).wanted = wanted;
    }

    fn begin(&mut self, begin: &BeginRun) -> Result<()> {
        let before = self.sources.run.as_ref();
        if before.is_some_and(|run| run.digest == begin.digest)
            || self.dissenter(begin.digest).is_some()
        {
            return Err(overtaken());
        }
        let run = SourceRun {
            number: before.map_or(0, |run| run.number) + 1,
            digest: begin.digest,
            collection: self.logged(&begin.collection)?.stamp,
            files: begin.files,
            bytes: begin.bytes,
            ..SourceRun::default()
        };
        let sources = Arc::make_mut(&mut self.sources);
        (sources.run, sources.wanted) = (Some(run), Vec::new());
        Ok(())
    }

    fn take(&mut self, who: u64, take: &TakeFile) -> Result<()> {
        let (run, file) = (self.run(take.run)?, take.file.clone().unwrap_or_default());
        let at = run.open.iter().position(|open| name_of(open) == file.name);
        let mut taken = OpenFile {
            file: Some(file.clone()),
            holder: who,
            ..OpenFile::default()
        };
        let Some(at) = at else {
            let is_next = run.cursor == take.cursor && run.cursor.as_ref() < Some(&file.name);
            if !is_next || !takes_more(run) {
                return Err(overtaken());
            }
            let run = self.run_mut();
            run.cursor = Some(file.name);
            run.open.push(taken);
            return Ok(());
        };
        let open = &run.open[at];
        let is_same = open.file == taken.file;
        let is_free = match is_bad(open) {
            true => open.missing || !is_same,
            false => open.holder == who || self.seat(open.holder).is_none(),
        };
        if !is_free {
            return Err(overtaken());
        }
        taken.rows = if is_same { open.rows } else { 0 };
        let read_again = open.rows - taken.rows;
        let run = self.run_mut();
        run.done_rows -= read_again;
        run.open[at] = taken;
        Ok(())
    }

    fn fail(&mut self, who: u64, fail: &FailFile) -> Result<()> {
        let is_held = |open: &OpenFile| name_of(open) == fail.name && open.holder == who;
        let at = self.run(fail.run)?.open.iter().position(is_held);
        let at = at.ok_or_else(overtaken)?;
        let open = &mut self.run_mut().open[at];
        (open.fault, open.missing) = (fail.fault.clone(), fail.missing);
        Ok(())
    }

    fn advance(&mut self, progress: &FileProgress) -> Result<()> {
        let at = self.check_progress(progress)?;
        let run = self.run_mut();
        run.done_rows += progress.end_row - progress.first_row;
        run.open[at].rows = progress.end_row;
        if progress.last {
            let open = run.open.remove(at);
            if !is_bad(&open) {
                run.done_files += 1;
                run.done_bytes += open.file.map_or(0, |file| file.bytes);
            }
        }
        Ok(())
    }

    /// Once no file is being loaded, and none will be, what crashed workers uploaded is garbage.
    fn close_loads_if_idle(&mut self) {
        let is_idle = |run: &SourceRun| !takes_more(run) && run.open.iter().all(is_bad);
        if self.sources.run.as_ref().is_some_and(is_idle) {
            self.last_load = self.next_load();
            Arc::make_mut(&mut self.sources).open_loads.clear();
        }
    }

    fn run(&self, number: u64) -> Result<&SourceRun> {
        let run = self.sources.run.as_ref();
        run.filter(|run| run.number == number).ok_or_else(overtaken)
    }

    fn run_mut(&mut self) -> &mut SourceRun {
        Arc::make_mut(&mut self.sources).run.get_or_insert_default()
    }
}

fn overtaken() -> Error {
    conflict("another worker has moved the load on".into())
}
