//! One process's end of every operation.

use std::{collections::HashMap, sync::Arc};

use futures::future::BoxFuture;
use prometheus::Registry;

use crate::{
    Inbox, Transport,
    metrics::Metrics,
    post::{Courier, Mailboxes},
};

/// Starts a task.
pub type Spawner = Arc<dyn Fn(BoxFuture<'static, ()>) + Send + Sync>;

/// One process's end of every group and operation. Clones are the same end.
#[derive(Clone)]
pub struct Communicator(pub(crate) Arc<Parts>);

pub(crate) struct Parts {
    pub mailboxes: Mailboxes,
    pub courier: Courier,
    pub metrics: Metrics,
    pub spawner: Spawner,
}

/// What a [`Communicator`] holds. All is 0 when it is at rest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Held {
    /// Operations that run, or that others have begun.
    pub operations: usize,
    /// Bytes that came for operations which have yet to begin here.
    pub early_bytes: usize,
    /// Bytes that were sent, and whose receipts nobody waits for.
    pub unconfirmed_bytes: usize,
    /// Bytes on their way between others.
    pub relayed_bytes: usize,
}

impl Communicator {
    /// One that sends through `transport`, in tasks of the Tokio runtime that it is used on.
    pub fn new(transport: Arc<dyn Transport>) -> Self {
        let spawner = |task| {
            // An operation may be dropped with its runtime, and then has nobody left to tell.
            if let Ok(runtime) = tokio::runtime::Handle::try_current() {
                runtime.spawn(task);
            }
        };
        Self::with_spawner(transport, Arc::new(spawner))
    }

    /// One whose tasks `spawner` starts, as a simulation needs.
    pub fn with_spawner(transport: Arc<dyn Transport>, spawner: Spawner) -> Self {
        Self(Arc::new(Parts {
            mailboxes: Mailboxes::default(),
            courier: Courier::new(transport),
            metrics: Metrics::default(),
            spawner,
        }))
    }

    /// Exports its metrics from now on, with `labels`. Only the first call counts.
    pub fn export(
        &self,
        registry: &Registry,
        labels: &HashMap<String, String>,
    ) -> prometheus::Result<()> {
        self.0.metrics.export(registry, labels)
    }

    /// Where the transport must deliver this process's frames.
    pub fn inbox(&self) -> Inbox {
        Inbox::new(&self.0)
    }

    /// Fails the operations of every epoch before `epoch`, and drops their messages from now on.
    pub fn retire_before(&self, epoch: u64) {
        self.0.mailboxes.retire_before(epoch);
    }

    /// Drops what others have sent, or will send, for operations of `epoch` that have not begun here.
    /// Otherwise it would be kept until their deadlines.
    pub fn abandon(&self, epoch: u64) {
        self.0.mailboxes.abandon(epoch);
    }

    /// Waits until all that was sent has arrived, or been given up. An operation returns once it
    /// has its own result, so call this before the process ends.
    pub async fn flush(&self) {
        self.0.courier.flush().await;
    }

    /// What it holds now.
    pub fn held(&self) -> Held {
        let (operations, early_bytes) = self.0.mailboxes.held();
        let courier = &self.0.courier;
        Held {
            operations,
            early_bytes,
            unconfirmed_bytes: courier.unconfirmed.used_bytes() + courier.notices.used_bytes(),
            relayed_bytes: courier.relayed.used_bytes(),
        }
    }
}
