//! Threads whose work comes after queries.
//!
//! Every long loop calls [`give_way`] a few times in each tenth of a millisecond. On most threads that
//! does nothing. What it does on the others is up to whoever marked them, who also has the clock.

use std::cell::Cell;

thread_local! {
    static GIVE_WAY: Cell<Option<fn()>> = const { Cell::new(None) };
}

/// Marks this thread for good. `give_way` returns when its work may go on.
pub fn enter(give_way: fn()) {
    GIVE_WAY.set(Some(give_way));
    #[cfg(target_os = "linux")]
    ask_for_long_slices();
}

/// From Linux 6.12 on, a thread that wakes takes the core at once from one with longer time slices.
/// That covers what cannot give way, such as page faults, and changes nobody's share of the time.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
fn ask_for_long_slices() {
    const SLICE_NANOS: u64 = 20_000_000;
    let size = size_of::<libc::sched_attr>() as u32;
    // SAFETY: the attributes are plain numbers, and the system reads and writes no more than `size`
    // bytes of them. A refusal leaves the thread as it was.
    unsafe {
        let mut attributes: libc::sched_attr = std::mem::zeroed();
        if libc::syscall(libc::SYS_sched_getattr, 0, &raw mut attributes, size, 0) == 0 {
            attributes.sched_runtime = SLICE_NANOS;
            libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0);
        }
    }
}

/// Whether this thread is marked.
pub fn is_current() -> bool {
    GIVE_WAY.get().is_some()
}

/// [`give_way`] at one `step` in 256, for loops whose steps take nanoseconds.
#[inline]
pub fn give_way_at(step: usize) {
    if step.is_multiple_of(256) {
        give_way();
    }
}

/// Lets queries go first, if this thread is marked. Hold no lock that they need across it.
#[inline]
pub fn give_way() {
    if let Some(give_way) = GIVE_WAY.get() {
        give_way();
    }
}
