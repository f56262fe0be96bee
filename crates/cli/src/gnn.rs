//! `sheaf gnn`.

use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
    time::Instant,
};

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::{Value, json};
use sheaf_client::Collection;
use sheaf_core::{
    Metric,
    gnn::{EDGES, WEIGHTS},
    job::Job,
    limits::{MAX_K, MAX_MODEL_FILE_BYTES},
};
use sheaf_gnn::ModelFile;

use crate::{
    Output,
    job::{self, Upload},
    knn, load,
    progress::{Progress, counted},
    transfer::{self, Remote, collection_name},
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    remote: Remote,
    /// The model file: JSON that lists the layers, and names a safetensors file of weights.
    #[arg(long, value_name = "FILE")]
    model: PathBuf,
    /// The collection to make. It must not exist, and appears only once it is whole.
    #[arg(long, value_name = "NEW", value_parser = collection_name)]
    into: String,
    /// Its metric: Cosine, Dot, Euclid or Manhattan.
    #[arg(long, default_value_t, value_parser = load::metric)]
    metric: Metric,
    /// An edge leads to each point from so many of its nearest.
    #[arg(short, long, default_value_t = 10, value_name = "N")]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=MAX_K as i64))]
    k: u16,
    /// The share of those to find, through the collection's index. [default: all, exactly]
    #[arg(long, value_parser = knn::recall)]
    recall: Option<f32>,
    /// Your own edges instead, each from a source id to a target id: .parquet, .csv or .npy.
    #[arg(long, value_name = "FILE", conflicts_with_all = ["k", "recall"])]
    edges: Option<PathBuf>,
    /// How to report.
    #[arg(short, long, value_enum, default_value_t)]
    output: Output,
}

#[derive(Deserialize)]
struct Summary {
    points: u64,
    edges: u64,
    dimensions: usize,
    /// Of each stage.
    seconds: Value,
}

pub fn run(args: &Args) -> Result<()> {
    let started = Instant::now();
    let job = transfer::block_on(args.compute())?;
    let seconds = started.elapsed().as_secs_f64();
    let summary = Summary::deserialize(job.summary.unwrap_or_default())?;
    let report = match args.output {
        Output::Text => format!(
            "Ran the model over {} and {} of {}, and stored {} of each in {}, in {seconds:.1} s.",
            counted(summary.points, "point"),
            counted(summary.edges, "edge"),
            args.remote.name,
            counted(summary.dimensions as u64, "dimension"),
            args.into,
        ),
        Output::Json => json!({
            "collection": args.remote.name,
            "into": args.into,
            "points": summary.points,
            "edges": summary.edges,
            "dimensions": summary.dimensions,
            "metric": args.metric,
            "workers": job.workers,
            "stageSeconds": summary.seconds,
            "jobSeconds": job.seconds,
            "seconds": seconds,
        })
        .to_string(),
    };
    transfer::print(&report).map(drop)
}

impl Args {
    async fn compute(&self) -> Result<Job> {
        let unreadable = || format!("cannot read the model file {}", self.model.display());
        let model = read(&self.model).with_context(unreadable)?;
        let weights = self.model.with_file_name("").join(&model.weights);
        let mut uploads = vec![Upload::File(WEIGHTS, &weights)];
        let mut body = json!({"model": model.json, "into": self.into, "metric": self.metric});
        match &self.edges {
            Some(edges) => {
                uploads.push(Upload::Edges(EDGES, edges));
                body["edges"] = json!(true);
            }
            None => (body["k"], body["recall"]) = (json!(self.k), json!(self.recall)),
        }
        let Collection { client, name } = self.remote.collection(&Progress::new())?;
        let finish = async |job: &Job| Ok(job.clone());
        job::run(&client, &name, "gnn", &body, uploads, finish).await
    }
}

fn read(path: &Path) -> Result<ModelFile> {
    let (file, mut text) = (File::open(path)?, Vec::new());
    (file.take(MAX_MODEL_FILE_BYTES as u64 + 1)).read_to_end(&mut text)?;
    Ok(ModelFile::parse(&text)?)
}
