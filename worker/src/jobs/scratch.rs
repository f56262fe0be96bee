//! A job's file in the cache. It has no name, so its space returns however the job or the process
//! ends.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::FileExt,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use bytes::Bytes;
use prometheus::IntGauge;
use sheaf_core::{Error, ErrorKind, Result, memory::ByteSize};
use sheaf_store::blocking;

use crate::Worker;

pub(super) struct Scratch {
    file: File,
    bytes: AtomicU64,
    /// The bytes of all such files.
    account: IntGauge,
}

impl Scratch {
    pub fn new(worker: &Worker) -> Result<Arc<Self>> {
        let folder = &worker.config.cache_dir;
        let file = fs::create_dir_all(folder).and_then(|()| tempfile::tempfile_in(folder));
        Ok(Arc::new(Self {
            file: file.map_err(failed)?,
            bytes: AtomicU64::new(0),
            account: worker.jobs.metrics.file_bytes.clone(),
        }))
    }

    pub fn bytes(&self) -> u64 {
        self.bytes.load(Relaxed)
    }

    /// Writes `data` at `offset`, which is at most the file's length, if the cache has room.
    pub async fn write(self: &Arc<Self>, worker: &Worker, offset: u64, data: Bytes) -> Result<()> {
        let end = offset + data.len() as u64;
        let (needed, free) = (end.saturating_sub(self.bytes()), worker.room().disk_bytes);
        if let Some(free) = free.filter(|&free| free < needed) {
            let (needed, free) = (ByteSize(needed), ByteSize(free));
            let message = format!("the job needs {needed} more of the cache, and {free} is free");
            return Err(Error::new(ErrorKind::Full, message));
        }
        let scratch = self.clone();
        blocking(move || {
            scratch.file.write_all_at(&data, offset).map_err(failed)?;
            let before = scratch.bytes.fetch_max(end, Relaxed);
            scratch.account.add(end.saturating_sub(before) as i64);
            Ok(())
        })
        .await
    }

    /// Up to `most_bytes` from `offset` on.
    pub async fn read(self: &Arc<Self>, offset: u64, most_bytes: u64) -> Result<Bytes> {
        let scratch = self.clone();
        blocking(move || {
            let mut data = vec![0; scratch.bytes().saturating_sub(offset).min(most_bytes) as usize];
            (scratch.file.read_exact_at(&mut data, offset)).map_err(failed)?;
            Ok(data.into())
        })
        .await
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        self.account.sub(self.bytes() as i64);
    }
}

fn failed(error: io::Error) -> Error {
    let kind = match error.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => ErrorKind::Full,
        _ => ErrorKind::Internal,
    };
    Error::new(kind, format!("cannot use a file in the cache: {error}"))
}
