//! A copy of the checkout in which rules can be taken out, and which shares its build folder.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::rules::{Cut, replace_once};
use crate::workspace;

/// These are copied. All else is a link, so cargo finds it already built.
const CRATES: [&str; 2] = ["crates/store", "worker"];

pub struct Mutant {
    root: PathBuf,
}

impl Mutant {
    pub fn new() -> Result<Self> {
        // Always the same place, so that the compiler can reuse its work on the last copy.
        let root = workspace::target_dir().join("without-rule");
        if root.exists() {
            fs::remove_dir_all(&root)?;
        }
        let mutant = Self { root };
        mutant.mirror(Path::new(""))?;
        for name in CRATES {
            // Cargo tells builds apart by version, not by folder. With the same, it would take
            // what is built here for the real thing.
            let manifest = mutant.root.join(name).join("Cargo.toml");
            let text = fs::read_to_string(&manifest)?;
            let text = replace_once(&text, "\nversion.workspace = true", "\nversion = \"0.0.0\"")?;
            fs::write(manifest, text)?;
        }
        // Nor may the real program be replaced by one that lacks a rule.
        fs::remove_file(mutant.root.join("worker/src/main.rs"))?;
        Ok(mutant)
    }

    /// Runs `work` on the copy's root, with `cut` made for as long.
    pub fn with(&self, cut: &Cut, work: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
        let file = self.root.join(cut.file);
        let whole = fs::read_to_string(&file).with_context(|| cut.file)?;
        fs::write(&file, cut.make(&whole)?)?;
        let outcome = work(&self.root);
        fs::write(&file, whole)?;
        outcome
    }

    fn mirror(&self, path: &Path) -> Result<()> {
        let (from, to) = (workspace::root().join(path), self.root.join(path));
        let is_related = |name: &&str| path.starts_with(name) || Path::new(name).starts_with(path);
        if !CRATES.iter().any(is_related) && path != "Cargo.lock" {
            symlink(from, to)?;
        } else if from.is_dir() {
            fs::create_dir_all(to)?;
            for entry in fs::read_dir(from)? {
                self.mirror(&path.join(entry?.file_name()))?;
            }
        } else {
            // Written anew, so that cargo sees it as newer than any earlier build.
            fs::write(to, fs::read(from)?)?;
        }
        Ok(())
    }
}

impl Drop for Mutant {
    fn drop(&mut self) {
        // The next run removes whatever is left.
        let _ = fs::remove_dir_all(&self.root);
    }
}
