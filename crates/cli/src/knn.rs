//! `sheaf knn`.

use std::{path::PathBuf, time::Instant};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::json;
use sheaf_client::{Client, Collection, Method};
use sheaf_core::{Edge, Metric, check_recall, job::Job, limits::MAX_K};
use sheaf_formats::{edges::EdgeWriter, json::Id};

use crate::{
    Output, job,
    progress::{Progress, counted},
    transfer::{self, Remote},
};

/// No UUID is less, and every integer is.
const FIRST_UUID: &str = "00000000-0000-0000-0000-000000000000";

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    remote: Remote,
    /// The file of edges to write: .parquet or .npy. [default: list them on standard output]
    file: Option<PathBuf>,
    /// Neighbours of each point.
    #[arg(short, long, default_value_t = 10, value_name = "N")]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=MAX_K as i64))]
    k: u16,
    /// Lists near-duplicates instead: each pair, once, whose score is at least this under Cosine and
    /// Dot, or whose distance is at most this under Euclid and Manhattan.
    #[arg(long, conflicts_with = "k", allow_negative_numbers = true)]
    #[arg(value_name = "SCORE", value_parser = finite)]
    threshold: Option<f32>,
    /// The share of the neighbours to find, through the collection's index. [default: all, exactly]
    #[arg(long, value_parser = recall)]
    recall: Option<f32>,
    /// A .npy file for the score of each edge, which a .npy file of edges has no room for.
    #[arg(long, value_name = "FILE", requires = "file")]
    scores: Option<PathBuf>,
    /// How to report. Without a file, JSON takes one line for each edge.
    #[arg(short, long, value_enum, default_value_t)]
    output: Output,
}

#[derive(Deserialize)]
struct Summary {
    points: u64,
    edges: u64,
    metric: Metric,
    has_uuids: bool,
}

#[derive(Serialize)]
struct Line {
    source: Id,
    target: Id,
    score: f32,
}

fn finite(text: &str) -> Result<f32> {
    let number: f32 = text.parse()?;
    ensure!(number.is_finite(), "expected a finite number");
    Ok(number)
}

pub fn recall(text: &str) -> Result<f32> {
    let recall = text.parse()?;
    Ok(check_recall(recall).map(|()| recall)?)
}

pub fn run(args: &Args) -> Result<()> {
    let (started, progress) = (Instant::now(), Progress::new());
    let (job, summary) = transfer::block_on(args.find(&progress))?;
    let seconds = started.elapsed().as_secs_f64();
    let file = args.file.as_ref().map(|file| file.display().to_string());
    let report = match args.output {
        Output::Text => {
            let found = counted(summary.edges, args.threshold.map_or("edge", |_| "pair"));
            let (points, name) = (counted(summary.points, "point"), &args.remote.name);
            let written = file.map(|file| format!(", and wrote them to {file},"));
            let written = written.unwrap_or_default();
            format!("Found {found} among {points} of {name}{written} in {seconds:.1} s.")
        }
        Output::Json => json!({
            "collection": args.remote.name,
            "file": file,
            "points": summary.points,
            "edges": summary.edges,
            "metric": summary.metric,
            "workers": job.workers,
            "jobSeconds": job.seconds,
            "seconds": seconds,
        })
        .to_string(),
    };
    if args.file.is_none() {
        progress.tell(report);
        return Ok(());
    }
    transfer::print(&report).map(drop)
}

impl Args {
    async fn find(&self, progress: &Progress) -> Result<(Job, Summary)> {
        let collection = self.remote.collection(progress)?;
        collection.describe().await?;
        if self.file.is_some() {
            // A file that cannot be written is better known before the job than after it.
            self.writer(has_uuids(&collection).await?)?;
        }
        let k = self.threshold.is_none().then_some(self.k);
        let body = json!({"k": k, "threshold": self.threshold, "recall": self.recall});
        let Collection { client, name } = &collection;
        let finish = async |job: &Job| {
            let summary = serde_json::from_value(job.summary.clone().unwrap_or_default())?;
            self.fetch(client, job, &summary).await?;
            Ok((job.clone(), summary))
        };
        job::run(client, name, "knn", &body, Vec::new(), finish).await
    }

    fn writer(&self, has_uuids: bool) -> Result<Option<EdgeWriter>> {
        let Some(file) = &self.file else {
            return Ok(None);
        };
        let writer = EdgeWriter::create(file, has_uuids)?;
        Ok(Some(match &self.scores {
            Some(scores) => writer.with_scores(scores)?,
            None => writer,
        }))
    }

    async fn fetch(&self, client: &Client, job: &Job, summary: &Summary) -> Result<()> {
        let (mut writer, mut after, mut count) = (self.writer(summary.has_uuids)?, None, 0);
        let mut bar = Progress::new();
        match (&writer, self.output) {
            (Some(_), _) => bar.start_counting("Wrote", "edge", Some(summary.edges)),
            (None, Output::Text) => drop(transfer::print("source\ttarget\tscore")?),
            (None, Output::Json) => {}
        }
        loop {
            let page = client.job_edges(&job.id, after).await;
            let page = page.with_context(|| format!("cannot fetch the edges of job {}", job.id))?;
            count += page.edges.len() as u64;
            if let Some(writer) = &mut writer {
                writer.write(&page.edges)?;
                bar.add(page.edges.len() as u64);
            } else if !self.list(&page.edges)? {
                return Ok(());
            }
            after = page.next;
            if after.is_none() {
                break;
            }
        }
        let found = summary.edges;
        ensure!(
            count == found,
            "the job found {found} edges, and gave {count}"
        );
        writer.map(EdgeWriter::finish).transpose()?;
        Ok(())
    }

    /// Prints edges, and tells whether anyone still reads.
    fn list(&self, edges: &[Edge]) -> Result<bool> {
        let line = |edge: &Edge| match self.output {
            Output::Text => Ok(format!("{}\t{}\t{}", edge.source, edge.target, edge.score)),
            Output::Json => serde_json::to_string(&Line {
                source: Id(edge.source),
                target: Id(edge.target),
                score: edge.score,
            }),
        };
        let lines: Vec<String> = edges.iter().map(line).collect::<Result<_, _>>()?;
        Ok(lines.is_empty() || transfer::print(&lines.join("\n"))?)
    }
}

async fn has_uuids(collection: &Collection) -> Result<bool> {
    let body = json!({"offset": FIRST_UUID, "limit": 1, "with_payload": false});
    let request = (collection.request(Method::POST, &["points", "scroll"])).json(&body);
    let page: serde_json::Value = collection.client.call(&request).await?;
    Ok(page["points"].get(0).is_some())
}
