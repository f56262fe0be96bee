//! A small disk that only one test's processes see, and that goes with them.

use std::{
    env,
    ffi::OsString,
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;
use tokio::process::Command;

use crate::program::Process;

/// A tmpfs in a mount namespace of its own.
pub struct SmallDisk {
    keeper: Process,
    outside: PathBuf,
    bytes: u64,
    folder: TempDir,
}

impl SmallDisk {
    pub async fn new(mebibytes: u64) -> Result<Self> {
        let (folder, bytes) = (TempDir::new()?, mebibytes << 20);
        let keep = format!(r#"mount -t tmpfs -o size={bytes} tmpfs "$0"; echo; exec sleep 3600"#);
        let mut unshare = Command::new("unshare");
        unshare
            .args(["--map-root-user", "--mount", "sh", "-ec", &keep])
            .arg(folder.path());
        let mut keeper = Process::start(unshare).context("cannot start util-linux's unshare")?;
        let mounted = keeper.line().await;
        mounted.context("cannot mount a tmpfs, which needs user namespaces")?;
        let outside = format!("/proc/{}/root{}", keeper.id()?, folder.path().display());
        Ok(Self {
            keeper,
            outside: outside.into(),
            bytes,
            folder,
        })
    }

    /// Where it is for a program that [`SmallDisk::wrapper`] runs.
    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Where it is for the test.
    pub fn outside(&self) -> &Path {
        &self.outside
    }

    pub fn wrapper(&self) -> Result<Vec<OsString>> {
        // The programs under test get no PATH.
        let folders = env::var_os("PATH").unwrap_or_default();
        let mut places = env::split_paths(&folders).map(|folder| folder.join("nsenter"));
        let nsenter = places.find(|place| place.exists()).context("no nsenter")?;
        let target = format!("--target={}", self.keeper.id()?);
        let flags = [&target, "--user", "--mount", "--preserve-credentials"];
        Ok([nsenter.into()]
            .into_iter()
            .chain(flags.map(OsString::from))
            .collect())
    }

    /// Takes some room, as another program might.
    pub fn take(&self, bytes: usize) -> Result<()> {
        Ok(fs::write(self.outside.join("filler"), vec![1; bytes])?)
    }

    /// Takes every free byte.
    pub fn fill(&self) -> Result<()> {
        let mut filler = File::create(self.outside.join("filler"))?;
        let copied = io::copy(&mut io::repeat(1).take(self.bytes + 1), &mut filler);
        ensure!(copied.is_err_and(|error| error.kind() == io::ErrorKind::StorageFull));
        Ok(())
    }

    /// Gives those bytes back.
    pub fn clear(&self) -> Result<()> {
        Ok(fs::remove_file(self.outside.join("filler"))?)
    }
}
