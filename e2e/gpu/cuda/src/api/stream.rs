//! Streams and events. A query always finds the work done, and so counts as waiting for it.

use crate::{
    abi::{Error, Handle, Out, Result, export},
    driver::with_context,
    limits::{GREATEST_PRIORITY, LEAST_PRIORITY},
    timeline::Timeline,
};

const STREAM_NON_BLOCKING: u32 = 1;
const EVENT_BLOCKING_SYNC: u32 = 1;
const EVENT_DISABLE_TIMING: u32 = 2;

fn with_timeline<T>(call: impl FnOnce(&mut Timeline) -> Result<T>) -> Result<T> {
    with_context(|context| call(&mut context.timeline))
}

fn check_flags(flags: u32, known: u32) -> Result<()> {
    match flags & !known {
        0 => Ok(()),
        unknown => Err(Error::InvalidValue.because(format!("unknown flags {unknown:#x}"))),
    }
}

/// A priority out of range is clamped, as by the real driver.
fn create_stream(stream: Out<Handle>, flags: u32, priority: i32) -> Result<()> {
    check_flags(flags, STREAM_NON_BLOCKING)?;
    let priority = priority.clamp(GREATEST_PRIORITY, LEAST_PRIORITY);
    with_timeline(|timeline| stream.set(timeline.create_stream(flags == 0, priority)))
}

export! {
    fn cuCtxGetStreamPriorityRange(least: Out<i32>, greatest: Out<i32>) {
        with_context(|_| {
            least.offer(LEAST_PRIORITY);
            greatest.offer(GREATEST_PRIORITY);
            Ok(())
        })
    }

    fn cuStreamCreate(stream: Out<Handle>, flags: u32) {
        create_stream(stream, flags, LEAST_PRIORITY)
    }

    fn cuStreamCreateWithPriority(stream: Out<Handle>, flags: u32, priority: i32) {
        create_stream(stream, flags, priority)
    }

    fn cuStreamGetPriority(stream: Handle, priority: Out<i32>) {
        with_timeline(|timeline| priority.set(timeline.priority(stream)?))
    }

    fn cuStreamDestroy_v2(stream: Handle) {
        with_timeline(|timeline| timeline.destroy_stream(stream))
    }

    fn cuStreamSynchronize(stream: Handle) {
        with_context(|context| {
            context.journal.note("wait spinning");
            context.wait(|timeline| timeline.wait_for_stream(stream))
        })
    }

    fn cuStreamQuery(stream: Handle) {
        with_context(|context| context.wait(|timeline| timeline.wait_for_stream(stream)))
    }

    fn cuStreamWaitEvent(stream: Handle, event: Handle, flags: u32) {
        check_flags(flags, 0)?;
        with_timeline(|timeline| timeline.make_stream_wait(stream, event))
    }

    fn cuEventCreate(event: Out<Handle>, flags: u32) {
        check_flags(flags, EVENT_BLOCKING_SYNC | EVENT_DISABLE_TIMING)?;
        let (timed, sleeps) = (flags & EVENT_DISABLE_TIMING == 0, flags & EVENT_BLOCKING_SYNC != 0);
        with_timeline(|timeline| event.set(timeline.create_event(timed, sleeps)))
    }

    fn cuEventDestroy_v2(event: Handle) {
        with_timeline(|timeline| timeline.destroy_event(event))
    }

    fn cuEventRecord(event: Handle, stream: Handle) {
        with_timeline(|timeline| timeline.record(event, stream))
    }

    fn cuEventSynchronize(event: Handle) {
        with_context(|context| {
            let sleeps = context.timeline.waiter_sleeps(event)?;
            context.journal.note(if sleeps { "wait asleep" } else { "wait spinning" });
            context.wait(|timeline| timeline.wait_for_event(event))
        })
    }

    fn cuEventQuery(event: Handle) {
        with_context(|context| context.wait(|timeline| timeline.wait_for_event(event)))
    }

    fn cuEventElapsedTime(milliseconds: Out<f32>, start: Handle, end: Handle) {
        with_timeline(|timeline| milliseconds.set(timeline.elapsed_ms(start, end)?))
    }
}
