//! `sheaf load`.

mod args;
mod copy;
mod files;
mod inputs;
mod notes;
mod numbering;
mod repeats;
mod stored;
mod target;
mod upload;

use std::time::Instant;

use anyhow::Result;
use indicatif::HumanCount;
use serde::Serialize;

pub use self::args::{Args, metric};
use crate::{
    Output,
    progress::{Progress, counted},
    transfer,
};

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    collection: String,
    created: bool,
    /// The rows that were written, with those whose id repeats.
    points: u64,
    /// The rows that replaced an earlier row of the same input.
    repeated_ids: u64,
    /// The first id that the numbering left free, if it numbered a row.
    next_id: Option<u64>,
    files: Vec<files::Loaded>,
    skipped: Vec<inputs::Skipped>,
    seconds: f64,
}

pub fn run(args: &Args) -> Result<()> {
    let (started, mut progress) = (Instant::now(), Progress::new());
    let loaded = transfer::block_on(async {
        match &args.from {
            Some(url) => copy::copy(args, url, &mut progress).await,
            None => files::load(args, &mut progress).await,
        }
    });
    progress.clear();
    let report = Report {
        collection: args.remote.name.clone(),
        seconds: started.elapsed().as_secs_f64(),
        ..loaded?
    };
    transfer::print(&match args.output {
        Output::Text => report.text(),
        Output::Json => serde_json::to_string(&report)?,
    })
    .map(drop)
}

impl Report {
    fn text(&self) -> String {
        let (points, name) = (counted(self.points, "point"), &self.collection);
        let (seconds, rate) = (self.seconds, self.points as f64 / self.seconds);
        let rate = HumanCount(rate as u64);
        let mut text = format!("Loaded {points} into {name} in {seconds:.1} s, {rate} a second.");
        if let Some(next) = self.next_id {
            let first = self.files.iter().find_map(|file| file.first_id);
            let (first, last) = (first.unwrap_or_default(), next - 1);
            text += &format!("\nRows without ids are numbered {first} to {last}.");
        }
        text
    }
}
