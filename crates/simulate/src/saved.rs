//! A file that the command saves.

use std::{
    fs::{self, File},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};

/// It is opened before the runs, to find a wrong path early, and emptied only after them. So a
/// command that fails or is stopped leaves the last one's results.
pub struct Saved<'a> {
    path: &'a Path,
    file: File,
}

impl<'a> Saved<'a> {
    /// Opens or creates the file at `path`, unless it is one of the command's `others`.
    pub fn open(path: Option<&'a Path>, others: [&Option<PathBuf>; 2]) -> Result<Option<Self>> {
        let Some(path) = path else { return Ok(None) };
        let identity = |path: &Path| {
            let metadata = fs::metadata(path).ok().filter(fs::Metadata::is_file)?;
            Some((metadata.dev(), metadata.ino()))
        };
        let is_same = |other: &Path| identity(path).is_some_and(|own| identity(other) == Some(own));
        ensure!(
            !others.into_iter().flatten().any(|other| is_same(other)),
            "{} is named twice, and would be overwritten",
            path.display()
        );
        let file = (File::options()
            .write(true)
            .create(true)
            .truncate(false)
            .open(path))
        .with_context(|| format!("cannot create {}", path.display()))?;
        Ok(Some(Self { path, file }))
    }

    pub fn replace(self, write: impl FnOnce(File) -> Result<()>) -> Result<()> {
        let Self { path, file } = self;
        let replace = || {
            // A pipe or a terminal has no length.
            if file.metadata()?.is_file() {
                file.set_len(0)?;
            }
            write(file)
        };
        replace().with_context(|| format!("cannot write {}", path.display()))
    }
}
