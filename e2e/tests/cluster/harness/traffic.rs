//! Requests that go on while a test disturbs the cluster.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use sheaf_e2e::wait;

use super::DEADLINE;

/// Leaves the processors to the cluster.
const PACE: Duration = Duration::from_millis(50);

/// Makes requests 0, 1, 2... in turn, from before `disturbance` until after it, and counts them.
/// It fails if any of them does.
pub async fn during<F: Future<Output = Result<()>> + Send>(
    request: impl Fn(u64) -> F + Send + 'static,
    disturbance: impl Future<Output = Result<()>>,
) -> Result<u64> {
    let (done, stop) = (
        Arc::new(AtomicU64::new(0)),
        Arc::new(AtomicBool::new(false)),
    );
    // A task of its own, since kubectl blocks this one. It ends with the test's runtime.
    let task = tokio::spawn({
        let (done, stop) = (done.clone(), stop.clone());
        async move {
            let mut pace = tokio::time::interval(PACE);
            while !stop.load(Relaxed) {
                pace.tick().await;
                let number = done.load(Relaxed);
                let outcome = request(number).await;
                outcome.with_context(|| format!("request {number} failed"))?;
                done.fetch_add(1, Relaxed);
            }
            anyhow::Ok(())
        }
    });
    let a_few_more = async || {
        let goal = done.load(Relaxed) + 3;
        wait::until("requests to be answered", DEADLINE, async || {
            ensure!(
                done.load(Relaxed) >= goal || task.is_finished(),
                "one hangs"
            );
            Ok(())
        })
        .await
    };
    a_few_more().await?;
    disturbance.await?;
    a_few_more().await?;
    stop.store(true, Relaxed);
    task.await??;
    Ok(done.load(Relaxed))
}
