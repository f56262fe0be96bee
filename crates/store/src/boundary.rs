//! The boundary: the point in the log under which objects may have been deleted (rule 1).
//!
//! A deleted slot looks like the end of the log, and a writer that stalled may fill it again. So
//! whatever is read or written counts only if the boundary, read *afterwards*, lies below it.
//! Markers themselves are never deleted, and so need no such care.

use std::time::Duration;

use sheaf_core::{Error, ErrorKind, Result};
use sheaf_proto::v1::Boundary;

use crate::{Checkpoint, Store, envelope::Kind, patience::with_retries, series::key};

/// One object of the series. Number 0 stands for a log that is still whole.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Marker {
    pub number: u64,
    pub boundary: Boundary,
}

impl Store {
    /// The boundary's slot, as last seen.
    pub fn boundary_slot(&self) -> u64 {
        self.marker.lock().boundary.slot
    }

    /// The boundary now. It costs one request unless it has moved.
    pub(crate) async fn read_boundary(&self, patience: Duration) -> Result<Boundary> {
        loop {
            let known = *self.marker.lock();
            if !self.read_marker(known.number + 1, patience).await? {
                return Ok(known.boundary);
            }
        }
    }

    /// The same, where there is time to try again.
    pub(crate) async fn boundary(&self) -> Result<Boundary> {
        with_retries(|patience| self.read_boundary(patience)).await
    }

    /// Skips ahead to a marker that is known to exist, so that a start does not read them all.
    pub(crate) async fn skip_to_marker(&self, number: u64) -> Result<()> {
        let known = number <= self.marker.lock().number;
        if known || with_retries(|patience| self.read_marker(number, patience)).await? {
            return Ok(());
        }
        Err(self.missing(key(Kind::Boundary, number)))
    }

    async fn read_marker(&self, number: u64, patience: Duration) -> Result<bool> {
        let Some(record) = self.read_record(Kind::Boundary, number, patience).await? else {
            return Ok(false);
        };
        let boundary = self.decode(&key(Kind::Boundary, number), record)?;
        let mut known = self.marker.lock();
        if number > known.number {
            *known = Marker { number, boundary };
        }
        Ok(true)
    }

    /// Moves the boundary from `from` to `checkpoint`, unless another worker has moved it first.
    pub(crate) async fn advance_boundary(&self, from: Marker, to: &Checkpoint) -> Result<()> {
        let record = self.record_of(&Boundary {
            slot: to.slot(),
            checkpoint: to.number,
        });
        self.contend(Kind::Boundary, from.number + 1, &record)
            .await?;
        self.boundary().await.map(drop)
    }

    /// Tells damage from age. What `checkpoint` needs may be gone because it has been collected.
    pub(crate) async fn unless_collected(&self, checkpoint: u64, error: Error) -> Error {
        if error.kind != ErrorKind::Internal {
            return error;
        }
        match self.boundary().await {
            Ok(boundary) if boundary.checkpoint > checkpoint => self.overtaken(),
            Ok(_) => error,
            Err(error) => error,
        }
    }

    /// The error of a reader that must start again from the last checkpoint.
    pub fn overtaken(&self) -> Error {
        Error::unavailable(format!(
            "garbage collection at {} has overtaken this worker",
            self.location()
        ))
    }
}
