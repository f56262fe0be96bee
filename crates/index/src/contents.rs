//! Where a table's bytes lie: in a mapped file, or in RAM while the disk takes no more.

use std::{
    io::{self, Write},
    path::Path,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use sheaf_core::Result;

use crate::mapped::Mapped;

/// The most RAM that all collections together take in place of the disk. It is room for the writes
/// that were already accepted when the disk filled up.
const MAX_UNSAVED_BYTES: u64 = 256 << 20;

/// RAM is the process's, so its account is too.
static UNSAVED_BYTES: AtomicU64 = AtomicU64::new(0);

/// Where new contents may go.
#[derive(Clone, Copy, Debug)]
pub enum Place<'a> {
    /// In this folder.
    Disk(&'a Path),
    /// In this folder, or else in RAM.
    DiskOrRam(&'a Path),
}

/// Immutable bytes, aligned for `f32`.
pub enum Contents {
    Saved(Mapped),
    Unsaved(Ram),
}

impl Contents {
    /// Keeps the `bytes` bytes, not 0, that `fill` writes. An error is always the disk's.
    pub fn write(
        place: Place<'_>,
        bytes: usize,
        fill: impl Fn(&mut dyn Write) -> io::Result<()>,
    ) -> Result<Self> {
        let (Place::Disk(folder) | Place::DiskOrRam(folder)) = place;
        match (Mapped::write(folder, |file| fill(file)), place) {
            (Ok(file), _) => Ok(Self::Saved(file)),
            (Err(error), Place::Disk(_)) => Err(error),
            (Err(error), Place::DiskOrRam(_)) => {
                Ram::write(bytes, fill).map(Self::Unsaved).ok_or(error)
            }
        }
    }

    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Saved(file) => file.bytes(),
            Self::Unsaved(ram) => &bytemuck::cast_slice(&ram.words)[..ram.bytes],
        }
    }
}

/// Bytes that count against [`MAX_UNSAVED_BYTES`] until they are dropped.
pub struct Ram {
    words: Vec<u32>,
    bytes: usize,
}

impl Ram {
    fn write(bytes: usize, fill: impl Fn(&mut dyn Write) -> io::Result<()>) -> Option<Self> {
        let within = |held: u64| Some(held + bytes as u64).filter(|&sum| sum <= MAX_UNSAVED_BYTES);
        UNSAVED_BYTES.fetch_update(Relaxed, Relaxed, within).ok()?;
        let words = vec![0; bytes.div_ceil(size_of::<u32>())];
        let mut ram = Self { words, bytes };
        fill(&mut bytemuck::cast_slice_mut::<_, u8>(&mut ram.words)).ok()?;
        Some(ram)
    }
}

impl Drop for Ram {
    fn drop(&mut self) {
        UNSAVED_BYTES.fetch_sub(self.bytes as u64, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ram_stands_in_for_the_disk_up_to_a_bound_and_is_given_back() {
        let not_a_folder = tempfile::NamedTempFile::new().unwrap();
        let place = Place::DiskOrRam(not_a_folder.path());
        let write = |bytes| Contents::write(place, bytes, |out| out.write_all(b"x"));
        let most = write(MAX_UNSAVED_BYTES as usize - 1).unwrap();
        assert_eq!(write(1).unwrap().bytes(), b"x");
        let refusal = write(2).err().unwrap();
        assert!(refusal.message.contains("cannot write to the cache"));
        drop(most);
        assert!(write(2).is_ok());
    }
}
