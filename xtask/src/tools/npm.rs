//! Programs from npm, on conda-forge's Node.js.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use super::{cached, conda};
use crate::process::Run;

/// Installs `package` into the tool folder `name`. Returns the folders of its programs and of `node`.
pub fn package(name: &str, package: &str) -> Result<Vec<PathBuf>> {
    let node = conda::environment("node", &["nodejs=22"])?;
    let folder = cached(name, package, |folder| {
        Command::new(node.join("node"))
            .arg(node.join("npm"))
            .args(["install", "--ignore-scripts", "--no-audit", "--no-fund"])
            .args(["--loglevel=error", package, "--prefix"])
            .arg(folder)
            .run()
    })?;
    Ok(vec![folder.join("node_modules/.bin"), node])
}
