//! Runs every task of every process, in an order that the seed decides.
//!
//! Tokio gives only its paused timer. Its own scheduler would not do: it cannot freeze a process,
//! and its `watch` channel wakes tasks in an order that no seed controls.

use std::{
    cell::RefCell,
    fmt,
    future::poll_fn,
    sync::Arc,
    task::{Context, Poll, Wake, Waker},
    time::Duration,
};

use futures::{FutureExt, future::LocalBoxFuture};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use crate::{dice, trace};

/// Polls at one instant, after which a task is taken to spin.
const MAX_POLLS_AT_ONCE: usize = 100_000;

/// A process, as the owner of tasks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Pid(usize);

/// Owns clients, faults and all that is on its way. It never stalls or dies.
pub const WORLD: Pid = Pid(0);

#[derive(Default)]
struct Executor {
    start: Option<Instant>,
    /// `None` once a task has ended, and while it is polled.
    tasks: Vec<Option<Task>>,
    owners: Vec<Owner>,
    running: Pid,
    woken: Arc<Mutex<Woken>>,
    /// The chance that a process's task is kept waiting, as a busy machine's would be.
    lag: f64,
}

struct Task {
    owner: Pid,
    future: LocalBoxFuture<'static, ()>,
    waker: Waker,
}

#[derive(Default)]
struct Owner {
    label: String,
    dead: bool,
    stalled_until: Duration,
}

#[derive(Default)]
struct Woken {
    /// Sorted, so that the order of waking has no effect.
    tasks: Vec<usize>,
    executor: Option<Waker>,
}

struct Alarm(usize, Arc<Mutex<Woken>>);

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        let mut woken = self.1.lock();
        if let Err(at) = woken.tasks.binary_search(&self.0) {
            woken.tasks.insert(at, self.0);
        }
        if let Some(executor) = woken.executor.take() {
            executor.wake();
        }
    }
}

thread_local! {
    static EXECUTOR: RefCell<Executor> = RefCell::default();
}

/// Runs until `main` ends or a promise is broken.
pub async fn run(main: impl Future<Output = ()> + 'static) {
    EXECUTOR.set(Executor {
        start: Some(Instant::now()),
        owners: vec![Owner::default()],
        ..Executor::default()
    });
    let (main, mut ended) = main.remote_handle();
    spawn(WORLD, main);
    let woken = EXECUTOR.with_borrow(|executor| executor.woken.clone());
    let (mut instant, mut polls) = (now(), 0);
    let turns = poll_fn(|context| {
        if instant != now() {
            (instant, polls) = (now(), 0);
        }
        while polls < MAX_POLLS_AT_ONCE {
            let mut woken = woken.lock();
            if trace::is_violated() {
                return Poll::Ready(());
            }
            if woken.tasks.is_empty() {
                woken.executor = Some(context.waker().clone());
                drop(woken);
                return ended.poll_unpin(context);
            }
            let at = dice::below(woken.tasks.len());
            let id = woken.tasks.remove(at);
            drop(woken);
            take_turn(id);
            polls += 1;
        }
        let spins = "tasks keep each other busy, and no time passes";
        trace::judge("progress", Err(spins.into()));
        Poll::Ready(())
    });
    tokio::task::coop::unconstrained(turns).await;
}

/// Drops every task. It needs the runtime, whose timers they hold.
pub fn clear() {
    let owners = EXECUTOR.with_borrow(|executor| executor.owners.len());
    (0..owners).map(Pid).for_each(kill);
}

fn take_turn(id: usize) {
    let Some(mut task) = EXECUTOR.with_borrow_mut(|executor| executor.tasks[id].take()) else {
        return;
    };
    let (stall, lag) = (stall_left(task.owner), EXECUTOR.with_borrow(|it| it.lag));
    let lags = task.owner != WORLD && dice::chance(lag);
    if lags || !stall.is_zero() {
        let (wait, waker) = (stall.max(dice::millis(1..=300)), task.waker.clone());
        spawn(WORLD, sleep(wait).map(|()| waker.wake()));
    } else {
        EXECUTOR.with_borrow_mut(|executor| executor.running = task.owner);
        let polled = task
            .future
            .poll_unpin(&mut Context::from_waker(&task.waker));
        EXECUTOR.with_borrow_mut(|executor| executor.running = WORLD);
        if polled.is_ready() || is_dead(task.owner) {
            return;
        }
    }
    EXECUTOR.with_borrow_mut(|executor| executor.tasks[id] = Some(task));
}

pub fn spawn(owner: Pid, future: impl Future<Output = ()> + 'static) {
    if is_dead(owner) {
        return;
    }
    EXECUTOR.with_borrow_mut(|executor| {
        let waker = Waker::from(Arc::new(Alarm(
            executor.tasks.len(),
            executor.woken.clone(),
        )));
        waker.wake_by_ref();
        executor.tasks.push(Some(Task {
            owner,
            future: Box::pin(future),
            waker,
        }));
    });
}

/// A new process, which the trace calls `name` and a number.
pub fn fork(name: &str) -> Pid {
    EXECUTOR.with_borrow_mut(|executor| {
        let pid = executor.owners.len();
        executor.owners.push(Owner {
            label: format!("{name}.{pid}"),
            ..Owner::default()
        });
        Pid(pid)
    })
}

/// No task of `pid` runs again.
pub fn kill(pid: Pid) {
    let doomed = EXECUTOR.with_borrow_mut(|executor| {
        executor.owners[pid.0].dead = true;
        let tasks = executor.tasks.iter_mut();
        Vec::from_iter(tasks.filter_map(|task| task.take_if(|task| task.owner == pid)))
    });
    // Their destructors may call on the executor.
    drop(doomed);
}

pub fn is_dead(pid: Pid) -> bool {
    EXECUTOR.with_borrow(|executor| executor.owners[pid.0].dead)
}

/// No task of `pid` runs for `span`. Its clock goes on, and what is sent to it waits.
pub fn stall(pid: Pid, span: Duration) {
    let until = now() + span.max(stall_left(pid));
    EXECUTOR.with_borrow_mut(|executor| executor.owners[pid.0].stalled_until = until);
}

pub fn stall_left(pid: Pid) -> Duration {
    match EXECUTOR.with_borrow(|executor| executor.owners[pid.0].stalled_until) {
        Duration::ZERO => Duration::ZERO,
        until => until.saturating_sub(now()),
    }
}

pub fn set_lag(chance: f64) {
    EXECUTOR.with_borrow_mut(|executor| executor.lag = chance);
}

/// The process whose task is being polled.
pub fn running() -> Pid {
    EXECUTOR.with_borrow(|executor| executor.running)
}

/// True time, since the run began.
pub fn now() -> Duration {
    let start = EXECUTOR.with_borrow(|executor| executor.start);
    start.map_or(Duration::ZERO, |start| start.elapsed())
}

impl fmt::Display for Pid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        EXECUTOR.with_borrow(|executor| f.pad(&executor.owners[self.0].label))
    }
}
