//! One seed's run: a storm, the recovery from it, the loss of every worker, and restores.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    time::Duration,
};

use sheaf_worker::Worker;
use tokio::time::sleep;

use crate::{
    check::{
        errors::{self, Excuses},
        workers,
    },
    clients::{self, Client},
    dice::{self, chance},
    executor::{self, WORLD, now},
    operator::eventually,
    plan::{Climate, Plan},
    restore,
    trace::{self, Record, Trace, judge, note},
    world::{Life, World},
};

const WATCH_PERIOD: Duration = Duration::from_secs(2);

/// Runs `seed` on this thread.
pub fn run(seed: u64, trace: Trace) -> Record {
    trace::begin(trace);
    dice::seed(seed);
    let cache = tempfile::tempdir().unwrap();
    let world = World::new(Plan::of(seed), cache.path().into());
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_time().start_paused(true).build().unwrap();
    let _inside = runtime.enter();
    let life = executor::run(live(world.clone()));
    if let Err(panic) = catch_unwind(AssertUnwindSafe(|| runtime.block_on(life))) {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or(panic.downcast_ref::<&str>().copied());
        judge("panics", Err(text.unwrap_or("a task panicked").into()));
    }
    world.destroy();
    executor::clear();
    trace::end()
}

async fn live(world: Arc<World>) {
    note!("{:#?}", world.plan);
    executor::spawn(WORLD, watch(world.clone()));
    // Some wild runs have their faults from the very first start.
    if world.plan.climate != Climate::Wild || chance(0.8) {
        world.start_missing(&world.names());
        world.move_gently().await;
        world.settle().await;
    }

    note!("THE STORM BEGINS");
    world.weather.lock().stormy = true;
    executor::set_lag(world.plan.rates.task_lags);
    clients::start(&world);
    match world.plan.climate {
        Climate::Wild => world.rage(now() + world.plan.storm).await,
        _ => world.maintain(now() + world.plan.storm).await,
    }

    note!("THE STORM ENDS");
    world.weather.lock().clear();
    executor::set_lag(0.0);
    let stalls = world
        .living()
        .into_iter()
        .map(|it| executor::stall_left(it.pid));
    sleep(stalls.max().unwrap_or_default()).await;
    recover(&world).await;
    verify(&world).await;

    note!("EVERY WORKER IS LOST");
    for process in world.living() {
        world.end(&process, Life::Vanished);
    }
    recover(&world).await;
    verify(&world).await;
    restore_snapshots(&world).await;
    judge_complaints(&world);
}

/// Without faults, every worker gets ready, and a write succeeds.
async fn recover(world: &Arc<World>) {
    for process in world.living() {
        if process.is(Life::Replaced) {
            world.end(&process, Life::Dead);
        }
    }
    eventually(async || {
        // A planned stop may still be on its way.
        world.start_missing(&world.names());
        if world.layout().is_none() {
            world.propose(world.next_layout()).await?;
        }
        world.is_settled()?;
        Client::of_ready(world)?.write_nothing().await
    })
    .await;
}

/// Every worker gives the model's answers, and holds just its own rows.
async fn verify(world: &Arc<World>) {
    sleep(sheaf_worker::OUTLAST_LEASE + world.plan.max_stale).await;
    eventually(async || {
        world.start_missing(&world.names());
        world.is_settled()?;
        for via in world.living() {
            workers::rows(&via, &world.history.lock().model)?;
            if !via.is_ready() {
                continue;
            }
            let world = world.clone();
            let client = Client { world, via };
            for name in collections(&client.world) {
                client.read_all(name).await?;
                client.count(name).await?;
            }
        }
        Ok(())
    })
    .await;
}

/// Snapshots restore after all that they share with the index has become its garbage.
async fn restore_snapshots(world: &Arc<World>) {
    eventually(async || {
        let client = Client::of_ready(world)?;
        if client.list_snapshots().await?.is_empty() {
            return Ok(());
        }
        for name in collections(world) {
            client.upsert(name, client.all_ids(), false).await?;
        }
        sleep(world.plan.upkeep.retention).await;
        let tidy = async |worker: Arc<Worker>| worker.tidy().await;
        let tidied = client.via.run(tidy, false).await;
        let tidied = tidied.map_err(|_| "the worker has ended")?;
        tidied.map_err(|why| format!("upkeep fails: {why}"))
    })
    .await;
    // The schedule would go on to delete snapshots under the restore.
    for process in world.living() {
        world.end(&process, Life::Vanished);
    }
    sleep(Duration::from_secs(1)).await;
    let mut names = world.history.lock().objects.snapshots();
    dice::shuffle(&mut names);
    for name in names.iter().take(2) {
        restore::compare(world, name).await;
    }
}

fn collections(world: &World) -> Vec<&'static str> {
    let history = world.history.lock();
    let exists = |name: &&str| history.model.now().collections.contains_key(*name);
    clients::COLLECTIONS.into_iter().filter(exists).collect()
}

/// Looks at every worker now and then, as monitoring would.
async fn watch(world: Arc<World>) {
    loop {
        sleep(WATCH_PERIOD).await;
        for process in world.living() {
            judge(
                "workers",
                workers::position(&process, &world.history.lock().model),
            );
            judge("workers", workers::report(&process, excuses(&world)));
        }
        judge_complaints(&world);
    }
}

fn judge_complaints(world: &World) {
    for complaint in trace::take_complaints() {
        judge("errors", errors::complaint(&complaint, excuses(world)));
    }
}

fn excuses(world: &World) -> Excuses {
    world.weather.lock().excuses
}
