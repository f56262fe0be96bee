//! Running a job on a server: its uploads, its progress, and its end however the command ends.

use std::{
    fs::File,
    io::Read,
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow, bail};
use serde::Serialize;
use sheaf_client::Client;
use sheaf_core::job::{Job, JobState};
use sheaf_formats::edges::EdgeReader;

use crate::progress::Progress;

/// Of an input, in one request.
const PIECE_BYTES: u64 = 8 << 20;
/// The pause between two looks at a job is a fiftieth of its age, within these bounds.
const PAUSES: (Duration, Duration) = (Duration::from_millis(5), Duration::from_millis(500));
/// How long the command's end waits for the server. A job that is left behind expires.
const PARTING_WAIT: Duration = Duration::from_secs(5);

/// An input of a job, by its name.
pub enum Upload<'a> {
    /// A file's bytes as they are.
    File(&'a str, &'a Path),
    /// The edges in a file of any format.
    Edges(&'a str, &'a Path),
}

/// Runs a job of `kind` to its end, and gives what `finish` then makes of it. The job is deleted
/// afterwards, which also cancels it if the command is interrupted.
pub async fn run<T>(
    client: &Client,
    collection: &str,
    kind: &str,
    body: &impl Serialize,
    uploads: Vec<Upload<'_>>,
    finish: impl AsyncFnOnce(&Job) -> Result<T>,
) -> Result<T> {
    let signal = sheaf_service::shutdown_on_signal()?;
    // A server drops a job whose client has left before it had the id.
    let asked = signal.run_until_cancelled(client.start_job(collection, kind, body));
    let job = asked.await.context("interrupted")??;
    let id = job.id.clone();
    let work = async {
        let mut job = job;
        for upload in uploads {
            upload.send(client, &id).await?;
        }
        if job.state == JobState::Waiting {
            job = client.run_job(&id).await?;
        }
        finish(&watch(client, job).await?).await
    };
    let outcome = signal.run_until_cancelled(work).await;
    let deleted = tokio::time::timeout(PARTING_WAIT, client.delete_job(&id)).await;
    outcome.unwrap_or_else(|| match deleted {
        Ok(Ok(())) => Err(anyhow!("interrupted: job {id} is cancelled")),
        _ => Err(anyhow!("interrupted, and job {id} could not be cancelled")),
    })
}

impl Upload<'_> {
    async fn send(&self, client: &Client, id: &str) -> Result<()> {
        let (Self::File(input, path) | Self::Edges(input, path)) = *self;
        let mut offset = 0;
        let mut send = async |piece: Vec<u8>| {
            let start = offset;
            offset += piece.len() as u64;
            let sent = client.upload_input(id, input, start, piece).await;
            sent.with_context(|| format!("cannot upload {}", path.display()))
        };
        if let Self::Edges(..) = self {
            let mut piece = Vec::new();
            for edges in EdgeReader::open(path)? {
                edges?.iter().for_each(|edge| edge.pack(&mut piece));
                if piece.len() as u64 >= PIECE_BYTES {
                    send(std::mem::take(&mut piece)).await?;
                }
            }
            return send(piece).await;
        }
        let unreadable = || format!("cannot read {}", path.display());
        let file = File::open(path).with_context(unreadable)?;
        loop {
            let mut piece = Vec::new();
            let read = (&file).take(PIECE_BYTES).read_to_end(&mut piece);
            let is_last = (read.with_context(unreadable)? as u64) < PIECE_BYTES;
            send(piece).await?;
            if is_last {
                return Ok(());
            }
        }
    }
}

/// Shows a job's progress until it is done.
async fn watch(client: &Client, mut job: Job) -> Result<Job> {
    let (started, mut bar) = (Instant::now(), Progress::new());
    let (mut stage, mut shown) = (String::new(), 0);
    while !job.state.has_ended() {
        let progress = &job.progress;
        if progress.stage != stage {
            (stage, shown) = (progress.stage.clone(), 0);
            bar.start(&format!("{stage}:"), Some(progress.total));
        }
        if !stage.is_empty() {
            bar.add(progress.done.saturating_sub(shown));
            shown = shown.max(progress.done);
        }
        tokio::time::sleep((started.elapsed() / 50).clamp(PAUSES.0, PAUSES.1)).await;
        let seen = client.job(&job.id).await;
        job = seen.with_context(|| format!("cannot follow job {}", job.id))?;
    }
    match (job.state, &job.error) {
        (JobState::Done, _) => Ok(job),
        (_, Some(error)) => bail!("job {} has failed: {error}", job.id),
        _ => bail!("job {} has been cancelled", job.id),
    }
}
