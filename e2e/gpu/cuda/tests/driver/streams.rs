//! Missing synchronisation: between streams, and between a stream and the host.

use std::{os::unix::process::ExitStatusExt, process::Command, ptr, slice, sync::Arc};

use cudarc::driver::{
    CudaContext, CudaStream, result,
    sys::{self, CUresult::*},
};

use crate::harness::*;

/// Reverses on one stream, calls `between`, and reverses the result on another.
fn relay(
    context: &Arc<CudaContext>,
    between: impl Fn(&CudaStream, &CudaStream),
) -> Result<Vec<u32>> {
    // SAFETY: this stops cudarc from adding the very events that these tests leave out.
    unsafe { context.disable_event_tracking() };
    let kernel = load(context, REVERSE)?;
    let (first, second) = (context.new_stream()?, context.new_stream()?);
    let reversed = launch(&first, &kernel, ONE_BLOCK, &first.clone_htod(&ascending())?)?;
    between(&first, &second);
    second.clone_dtoh(&launch(&second, &kernel, ONE_BLOCK, &reversed)?)
}

#[test]
fn a_missing_synchronisation_between_streams_is_caught() {
    let reports = [
        "missing synchronisation: kernel `reverse` on stream",
        "still writes",
    ];
    on_a_card(&reports, |context| {
        let by_event = relay(context, |first, second| second.join(first).unwrap());
        assert_eq!(by_event.unwrap(), ascending());
        let by_host = relay(context, |first, _| first.synchronize().unwrap());
        assert_eq!(by_host.unwrap(), ascending());
        let wrong_stream = relay(context, |_, second| second.synchronize().unwrap());
        assert_eq!(code(wrong_stream), CUDA_ERROR_LAUNCH_FAILED);
    });
}

#[test]
fn an_event_covers_only_the_work_before_it() {
    on_a_card(&["a copy to the host", "while a memset"], |context| {
        // SAFETY: this stops cudarc from adding the very event that the test leaves out.
        unsafe { context.disable_event_tracking() };
        let (first, second) = (context.new_stream().unwrap(), context.new_stream().unwrap());
        let mut words = first.clone_htod(&ascending()).unwrap();
        let event = first.record_event(None).unwrap();
        first.memset_zeros(&mut words.slice_mut(32..)).unwrap();
        second.wait(&event).unwrap();
        assert_eq!(
            second.clone_dtoh(&words.slice(..32)).unwrap(),
            ascending()[..32]
        );
        assert_eq!(code(second.clone_dtoh(&words)), CUDA_ERROR_LAUNCH_FAILED);
    });
}

#[test]
fn a_stream_keeps_its_priority_within_the_range() {
    on_a_card(&[], |context| {
        context.bind_to_thread().unwrap();
        let (mut least, mut greatest, mut stream, mut found) = (1, 1, ptr::null_mut(), 1);
        // SAFETY: each call writes to variables of the right type, or is told to skip one.
        unsafe {
            let range = |least, greatest| sys::cuCtxGetStreamPriorityRange(least, greatest);
            assert_eq!(range(&raw mut least, ptr::null_mut()), CUDA_SUCCESS);
            assert_eq!(range(ptr::null_mut(), &raw mut greatest), CUDA_SUCCESS);
            assert_eq!((least, greatest), (0, -5));
            for (asked, given) in [(-2, -2), (-9, greatest), (7, least)] {
                let created = sys::cuStreamCreateWithPriority(&mut stream, 1, asked);
                let read = sys::cuStreamGetPriority(stream, &mut found);
                assert_eq!((created, read, found), (CUDA_SUCCESS, CUDA_SUCCESS, given));
            }
            result::stream::destroy(stream).unwrap();
            let read = sys::cuStreamGetPriority(stream, &mut found);
            assert_eq!(read, CUDA_ERROR_INVALID_HANDLE);
        }
    });
}

/// Pinned words and words on the card, which live until the process ends.
fn raw_buffers(stream: &Arc<CudaStream>) -> (&'static mut [u32], u64) {
    // SAFETY: the slice covers the new allocation, which is zeroed first and never freed.
    let pinned = unsafe {
        let start = result::malloc_host(4 * WORDS, 0).unwrap().cast::<u32>();
        start.write_bytes(0, WORDS);
        slice::from_raw_parts_mut(start, WORDS)
    };
    (pinned, stream.clone_htod(&ascending()).unwrap().leak())
}

#[test]
fn the_host_may_not_read_what_a_pending_copy_writes() {
    on_a_card(
        &["the host uses pinned memory", "while a copy to the host"],
        |context| {
            let stream = context.new_stream().unwrap();
            let (pinned, card) = raw_buffers(&stream);
            // SAFETY: both buffers have room, and the simulated GPU has finished when it returns.
            let download =
                |to: &mut [u32]| unsafe { result::memcpy_dtoh_async(to, card, stream.cu_stream()) };

            download(&mut pinned[..32]).unwrap();
            pinned[32] = 7;
            stream.synchronize().unwrap();
            assert_eq!(pinned[30..33], [30, 31, 7]);

            download(pinned).unwrap();
            std::hint::black_box(pinned[5]);
            assert_eq!(code(stream.synchronize()), CUDA_ERROR_LAUNCH_FAILED);
        },
    );
}

#[test]
fn the_host_may_not_write_what_a_pending_copy_reads() {
    on_a_card(
        &["the host writes pinned memory", "while a copy to the card"],
        |context| {
            let stream = context.new_stream().unwrap();
            let (pinned, card) = raw_buffers(&stream);
            // SAFETY: both buffers have room, and the simulated GPU has finished when it returns.
            let upload =
                |from: &[u32]| unsafe { result::memcpy_htod_async(card, from, stream.cu_stream()) };

            let mut pageable = ascending();
            upload(&pageable).unwrap();
            pageable.fill(0);
            upload(pinned).unwrap();
            assert_eq!(pinned[5], 0);
            stream.synchronize().unwrap();
            pinned[5] = 1;

            upload(pinned).unwrap();
            pinned[5] = 2;
            assert_eq!(code(stream.synchronize()), CUDA_ERROR_LAUNCH_FAILED);
        },
    );
}

#[test]
fn a_copy_out_of_bounds_is_refused_and_one_of_unwritten_memory_is_caught() {
    on_a_card(
        &["256 bytes at 4 of the allocation", "uninitialised read"],
        |context| {
            let stream = context.default_stream();
            let (pinned, card) = raw_buffers(&stream);
            // SAFETY: the simulated GPU checks the card's side of the copy.
            let overrun = unsafe { result::memcpy_dtoh_sync(pinned, card + 4) };
            assert_eq!(code(overrun), CUDA_ERROR_INVALID_VALUE);
            // SAFETY: as above.
            let unwritten = unsafe { stream.alloc::<u32>(1) }.unwrap();
            assert_eq!(
                code(stream.clone_dtoh(&unwritten)),
                CUDA_ERROR_LAUNCH_FAILED
            );
        },
    );
}

#[test]
fn watching_pinned_memory_hides_no_real_crash() {
    const NAME: &str = "streams::watching_pinned_memory_hides_no_real_crash";
    const CRASH: &str = "SIM_GPU_TEST_CRASH";
    on_a_card(&[], |context| {
        if std::env::var_os(CRASH).is_some() {
            raw_buffers(&context.default_stream());
            // SAFETY: none; this process exists to crash, and leaves no core file.
            unsafe {
                libc::setrlimit(
                    libc::RLIMIT_CORE,
                    &libc::rlimit {
                        rlim_cur: 0,
                        rlim_max: 0,
                    },
                );
                std::ptr::dangling_mut::<u64>().write_volatile(1);
            }
        }
        let mut crasher = Command::new(std::env::current_exe().unwrap());
        let output = crasher
            .args([NAME, "--exact"])
            .env(CRASH, "1")
            .output()
            .unwrap();
        assert_eq!(output.status.signal(), Some(libc::SIGSEGV));
    });
}
