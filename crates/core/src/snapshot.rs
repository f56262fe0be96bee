//! Snapshots, as users see them.

use crate::{Error, Result};

const MAX_NAME_BYTES: usize = 128;

/// All collections of an index, as they were at one moment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Snapshot {
    /// Its name, which no other snapshot of the index has.
    pub name: String,
    /// When it was taken, in seconds since 1970.
    pub created_seconds: u64,
    /// What a restore copies. Snapshots share these bytes with each other and with the index.
    pub bytes: u64,
    /// Where to restore it from.
    pub url: String,
}

impl Snapshot {
    /// Checks a name, which must be safe in a key, a path and a URL.
    pub fn check_name(name: &str) -> Result<()> {
        // Their keys could not be told from those of an index that lay in the folder of snapshots.
        if ["segments", "loads"].contains(&name) {
            return Err(Error::invalid(format!(
                "a snapshot cannot be named `{name}`"
            )));
        }
        let allowed = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c);
        let starts_well = name.starts_with(|c: char| c.is_ascii_alphanumeric());
        if starts_well && name.len() <= MAX_NAME_BYTES && name.chars().all(allowed) {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "a snapshot's name has 1 to {MAX_NAME_BYTES} letters, digits, '-', '.' and '_', \
             and starts with a letter or a digit"
        )))
    }
}
