//! A value that tasks can wait on.
//!
//! Tokio's `watch` wakes its waiters in a random order, which no seed controls.

use parking_lot::{RwLock, RwLockReadGuard};
use tokio::sync::Notify;

#[derive(Default)]
pub(crate) struct Watch<T> {
    value: RwLock<T>,
    changed: Notify,
}

impl<T: Clone> Watch<T> {
    pub fn borrow(&self) -> RwLockReadGuard<'_, T> {
        self.value.read()
    }

    pub fn modify(&self, change: impl FnOnce(&mut T)) {
        change(&mut self.value.write());
        self.changed.notify_waiters();
    }

    /// The first value, from now on, that is seen to pass `test`.
    pub async fn when(&self, test: impl Fn(&T) -> bool) -> T {
        loop {
            // Made before the test, so that it hears of a change just after.
            let changed = self.changed.notified();
            let value = self.borrow().clone();
            if test(&value) {
                return value;
            }
            drop(value);
            changed.await;
        }
    }
}
