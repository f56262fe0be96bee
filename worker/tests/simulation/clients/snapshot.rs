//! Taking, deleting and listing snapshots.

use std::sync::Arc;

use sheaf_core::{ErrorKind, Result};
use sheaf_worker::Worker;

use super::Client;
use crate::{
    check::{errors, snapshots::Known},
    dice,
    trace::{judge, note},
};

impl Client {
    pub async fn take_snapshot(&self) {
        let history = &self.world.history;
        let durable = history.lock().writes.durable();
        let name = history.lock().snapshots.begin(durable);
        note!("{} is asked to take {name}", self.via.pid);
        let sent = Some(name.clone());
        let request = async |worker: Arc<Worker>| worker.backend().create_snapshot(sent).await;
        match self.was_done(&name, self.ask(request).await) {
            Some(true) => {
                let step = history.lock().model.step();
                history.lock().snapshots.taken(&name, step);
            }
            Some(false) => history.lock().snapshots.set(&name, Known::Gone),
            None => {}
        }
    }

    pub async fn delete_snapshot(&self) {
        let history = &self.world.history;
        let Some(name) = dice::pick(&history.lock().snapshots.are(Known::There)) else {
            return;
        };
        note!("{} is asked to delete {name}", self.via.pid);
        history.lock().snapshots.set(&name, Known::Unsure);
        let sent = name.clone();
        let request = async move |it: Arc<Worker>| it.backend().delete_snapshot(&sent).await;
        let known = match self.was_done(&name, self.ask(request).await) {
            Some(true) => Known::Gone,
            Some(false) => Known::Kept,
            None => Known::Unsure,
        };
        history.lock().snapshots.set(&name, known);
    }

    pub async fn list_snapshots(&self) -> Result<Vec<String>, String> {
        let history = &self.world.history;
        let before = history.lock().snapshots.knowledge();
        let request = async |worker: Arc<Worker>| worker.backend().snapshots().await;
        let listed = self.ask(request).await.ok_or("snapshots are not listed")?;
        let listed = listed.map_err(|error| {
            judge("errors", errors::failure(&error, self.excuses(false)));
            error.message
        })?;
        let names = Vec::from_iter(listed.into_iter().map(|snapshot| snapshot.name));
        note!("{} lists {names:?}", self.via.pid);
        judge(
            "snapshots",
            history.lock().snapshots.listed(&names, &before),
        );
        Ok(names)
    }

    /// `None` if the client cannot know.
    fn was_done<T>(&self, name: &str, answer: Option<Result<T>>) -> Option<bool> {
        let answer = answer?.map(drop);
        note!("{} answers about {name}: {answer:?}", self.via.pid);
        let Err(error) = answer else {
            return Some(true);
        };
        let verdict = errors::failure(&error, self.excuses(true));
        judge(
            "errors",
            verdict.map_err(|why| format!("snapshot {name}: {why}")),
        );
        (error.kind != ErrorKind::OutcomeUnknown).then_some(false)
    }
}
