//! Making a collection that appears whole or not at all. `catalog/unfinished.rs` has the rules.

use std::sync::Arc;

use futures::FutureExt;
use sheaf_core::{ErrorKind, Result, Schema, VectorSpec};
use sheaf_proto::v1::{DropCollection, operation::Kind};

use super::RENEWAL;
use crate::{
    Worker,
    catalog::unfinished::{handle, publication},
    view::View,
};

/// Tries at a publication whose outcome stays unknown, or that finds the log busy.
const MAX_TRIES: usize = 8;

/// A job's claim to a new collection. Unless that has been published, it goes with this.
pub(crate) struct Unfinished {
    worker: Arc<Worker>,
    name: String,
    job: String,
    is_published: bool,
}

impl Unfinished {
    /// Creates the collection `name`, which only the [`handle`] of `job` reaches.
    pub async fn create(
        worker: &Arc<Worker>,
        (name, job): (&str, &str),
        spec: VectorSpec,
        schema: Schema,
    ) -> Result<Self> {
        worker.serving().await?.catalog.needs_format(3)?;
        worker.clear_leftover(name).await;
        // It exists first, since a creation that is given up on may still be committed.
        let claim = Self {
            worker: worker.clone(),
            name: name.into(),
            job: job.into(),
            is_published: false,
        };
        worker
            .log_creation(&handle(name, job), spec, schema)
            .boxed()
            .await?;
        Ok(claim)
    }

    /// Lets clients see it.
    pub async fn publish(mut self) -> Result<()> {
        let (worker, handle) = (self.worker.clone(), handle(&self.name, &self.job));
        let stamp = worker.serving().await?.catalog.collection(&handle)?.stamp;
        for tries in 1.. {
            let Err(error) = worker.change_schema(&handle, publication()).boxed().await else {
                break;
            };
            // An earlier try may have been committed after all.
            worker.catch_up().await?;
            let catalog = worker.view().catalog;
            match catalog.collection(&self.name) {
                Ok(listed) if listed.stamp == stamp => break,
                _ if tries == MAX_TRIES || catalog.collection(&handle).is_err() => {
                    return Err(error);
                }
                _ => worker.clock.sleep(RENEWAL).await,
            }
        }
        self.is_published = true;
        Ok(())
    }
}

impl Drop for Unfinished {
    fn drop(&mut self) {
        if !self.is_published {
            let (worker, handle) = (self.worker.clone(), handle(&self.name, &self.job));
            (self.worker).spawn(async move { worker.discard(handle).await });
        }
    }
}

impl Worker {
    /// Has the primary drop what jobs have left that could not do so themselves.
    pub(crate) async fn sweep_unfinished(self: Arc<Self>) {
        loop {
            let is_due =
                |view: &View| self.is_keeper(view) && view.catalog.unfinished().next().is_some();
            self.view.when(is_due).await;
            self.clock.sleep(RENEWAL).await;
            let catalog = self.view().catalog;
            for name in Vec::from_iter(catalog.unfinished().map(|it| it.0)) {
                self.clear_leftover(name).await;
            }
        }
    }

    /// Frees `name`, if it is held for a job that has ended.
    pub(super) async fn clear_leftover(self: &Arc<Self>, name: &str) {
        let catalog = self.view().catalog;
        if let Some(job) = catalog.writer_of_name(name)
            && self.job_has_ended(job).boxed().await
        {
            self.discard(handle(name, job)).await;
        }
    }

    /// A failure leaves it to the next sweep.
    async fn discard(self: &Arc<Self>, name: String) {
        let drop = Kind::DropCollection(DropCollection { name: name.clone() });
        match self.write(drop).boxed().await {
            // After a rollback, a user may have taken it for an ordinary one.
            Ok(_) => tracing::warn!("dropped {name} with its points: its job did not finish it"),
            Err(error) if error.kind == ErrorKind::NotFound => {}
            Err(error) => tracing::warn!("cannot drop {name} yet: {error}"),
        }
    }
}
