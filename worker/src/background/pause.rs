//! How a background thread lets reads go first, and still gets a fifth of the time.
//!
//! A low priority would be simpler. But a thread cannot raise its priority again, and under steady
//! queries, or beside a busy neighbour, a build would then stand still while the tail grew.
//!
//! The cores are the process's, so all its workers share this state.

use std::{
    cell::Cell,
    sync::{
        LazyLock,
        atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
    },
    thread,
    time::{Duration, Instant},
};

/// A thread works for this long between two looks at the reads.
const TURN: Duration = Duration::from_micros(40);
/// It waits at most so many times as long as it has worked,
const WAITS_TO_A_TURN: u32 = 4;
/// and saves up no more than this.
const MAX_WAIT: Duration = Duration::from_millis(200);
/// It sleeps in such steps. To be woken by a read would cost that read a call to the system.
const NAP: Duration = Duration::from_micros(200);
/// For so many seconds after a read, another is expected.
const EXPECTING_SECONDS: u64 = 5;

static START: LazyLock<Instant> = LazyLock::new(Instant::now);
static READS: AtomicUsize = AtomicUsize::new(0);
/// In seconds since [`START`].
static EXPECTING_UNTIL: AtomicU64 = AtomicU64::new(0);

thread_local! {
    static ACCOUNT: Cell<Account> = Cell::new(Account::new(Instant::now()));
}

/// A read that is using the cores or the device, until this is dropped.
pub(crate) struct Foreground(());

impl Foreground {
    pub fn begin() -> Self {
        READS.fetch_add(1, Relaxed);
        EXPECTING_UNTIL.store(START.elapsed().as_secs() + EXPECTING_SECONDS, Relaxed);
        Self(())
    }
}

impl Drop for Foreground {
    fn drop(&mut self) {
        READS.fetch_sub(1, Relaxed);
    }
}

/// How long one thread may still wait.
#[derive(Clone, Copy)]
struct Account {
    resumed_at: Instant,
    /// Negative after a wait that took longer than it was meant to.
    wait_seconds: f32,
}

impl Account {
    fn new(now: Instant) -> Self {
        Self {
            resumed_at: now,
            wait_seconds: MAX_WAIT.as_secs_f32(),
        }
    }

    /// Ends a turn at `now`, and calls `wait` with the time that it has for that, if any.
    fn settle(&mut self, now: Instant, wait: impl FnOnce(Duration) -> Instant) {
        let most = MAX_WAIT.as_secs_f32();
        let earned = ((now - self.resumed_at) * WAITS_TO_A_TURN).as_secs_f32();
        self.wait_seconds = most.min(self.wait_seconds + earned);
        self.resumed_at = Duration::try_from_secs_f32(self.wait_seconds).map_or(now, wait);
        self.wait_seconds = (-most).max(self.wait_seconds - (self.resumed_at - now).as_secs_f32());
    }
}

pub(super) fn give_way() {
    let (mut account, now) = (ACCOUNT.get(), Instant::now());
    if now - account.resumed_at < TURN {
        return;
    }
    account.settle(now, |most| {
        // A request is not known as a read until a thread has got the core to parse it.
        if (now - *START).as_secs() < EXPECTING_UNTIL.load(Relaxed) {
            thread::yield_now();
        }
        while READS.load(Relaxed) > 0 && now.elapsed() < most {
            thread::sleep(NAP);
        }
        Instant::now()
    });
    ACCOUNT.set(account);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn under_endless_reads_a_thread_works_a_fifth_of_the_time_however_long_its_naps_are() {
        for nap in [NAP, 100 * NAP] {
            let start = Instant::now();
            let (mut account, turns) = (Account::new(start), 100_000);
            for _ in 0..turns {
                let now = account.resumed_at + TURN;
                account.settle(now, |most| now + most + nap);
            }
            let share = (TURN * turns).div_duration_f64(account.resumed_at - start);
            assert!((0.19..0.21).contains(&share), "{share}");
        }
    }

    #[test]
    fn a_thread_waits_while_a_read_runs() {
        let (_read, start) = (Foreground::begin(), Instant::now());
        ACCOUNT.set(Account::new(start));
        thread::sleep(TURN);
        give_way();
        assert!(start.elapsed() >= MAX_WAIT);
    }
}
