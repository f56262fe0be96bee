//! Keeps a second `sheaf` on this machine away from an index.
//!
//! The store refuses a second owner, but to it a restart and a twin look alike. Twins would lose
//! no write, but each would keep replacing the other's workers.

use std::{
    fs::{self, File},
    io,
    os::fd::OwnedFd,
    path::Path,
};

use anyhow::{Context, Result, bail};
use sheaf_store::{Access, Location};

/// Held until it is dropped or the process ends, however it ends.
pub struct Lock {
    _held: OwnedFd,
}

impl Lock {
    pub fn take(location: &Location, access: &Access) -> Result<Self> {
        let held = match location {
            Location::Folder(folder) => {
                fs::create_dir_all(folder).and_then(|()| lock_file(&folder.join("lock")))
            }
            Location::Bucket(bucket) => {
                let hash = crc32fast::hash(bucket.address(access).as_bytes());
                lock_name(&format!("sheaf-{hash:08x}.lock"))
            }
        };
        use io::ErrorKind::{AddrInUse, WouldBlock};
        if held
            .as_ref()
            .is_err_and(|error| matches!(error.kind(), WouldBlock | AddrInUse))
        {
            bail!("another `sheaf serve`, or a restore, is using {location}");
        }
        let _held = held.with_context(|| format!("cannot lock {location}"))?;
        Ok(Self { _held })
    }
}

fn lock_file(path: &Path) -> io::Result<OwnedFd> {
    let file = File::options().create(true).append(true).open(path)?;
    file.try_lock()?;
    Ok(file.into())
}

/// An abstract socket's name is one for all users and every TMPDIR, and leaves nothing behind.
#[cfg(target_os = "linux")]
fn lock_name(name: &str) -> io::Result<OwnedFd> {
    use std::os::{
        linux::net::SocketAddrExt,
        unix::net::{SocketAddr, UnixDatagram},
    };
    Ok(UnixDatagram::bind_addr(&SocketAddr::from_abstract_name(name)?)?.into())
}

#[cfg(not(target_os = "linux"))]
fn lock_name(name: &str) -> io::Result<OwnedFd> {
    lock_file(&std::env::temp_dir().join(name))
}
