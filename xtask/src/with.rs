//! `cargo xtask with`: runs one command as the tests would see the machine.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;

use anyhow::{Context, Result};

use crate::tools::{self, Tool};

/// Runs a command with the tests' tools on its PATH, installing them first.
#[derive(clap::Args)]
pub struct Args {
    /// The program, such as `cargo`, `pytest` or `promtool`, and its arguments.
    #[arg(required = true, trailing_var_arg = true, allow_hyphen_values = true)]
    command: Vec<OsString>,
}

pub fn run(args: &Args) -> Result<()> {
    let (program, arguments) = args.command.split_first().context("name a program")?;
    let error = tools::command(&Tool::for_tests(false), program)?
        .args(arguments)
        .exec();
    Err(error).with_context(|| format!("cannot start {}", program.display()))
}
