//! A queue of work for the card, which runs in order and behind the host.

use std::{ptr, sync::Arc};

use bytemuck::Pod;
use cudarc::driver::{result, sys};
use sheaf_core::Result;

use super::{
    driver::{Context, Doing},
    memory::Address,
    module::Kernel,
};

/// The size of a block, for a kernel that takes several.
#[derive(Clone, Copy)]
pub struct Block {
    /// At most the kernel's.
    pub threads: u32,
    /// Shared memory beyond the kernel's arrays of a fixed size.
    pub shared_bytes: u32,
}

/// Whose work a stream carries. Whenever a block ends, the card starts a query's in its place if one
/// waits. It stops no block that is running, and copies take no notice.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Priority {
    Query,
    Background,
}

impl Priority {
    /// That of the calling thread.
    pub fn current() -> Self {
        match crate::background::is_current() {
            true => Self::Background,
            false => Self::Query,
        }
    }

    /// The driver's number for it, in the bound context.
    fn number(self) -> Result<i32> {
        let (mut least, mut greatest) = (0, 0);
        // SAFETY: it writes two integers.
        let status = unsafe { sys::cuCtxGetStreamPriorityRange(&mut least, &mut greatest) };
        status.result().doing("reading the priorities of streams")?;
        Ok(match self {
            Self::Query => greatest,
            Self::Background => least,
        })
    }
}

/// A CUDA stream. Its context must be bound to the thread that calls it.
///
/// The unsafe methods return before their work is done. Whatever memory they are given must be
/// large enough for that work, and must stay alive, and untouched by the host, until
/// [`Stream::wait`] returns.
pub struct Stream {
    context: Arc<Context>,
    raw: sys::CUstream,
    priority: Priority,
    alarm: Alarm,
}

// SAFETY: a stream belongs to a context, not to a thread.
unsafe impl Send for Stream {}

impl Stream {
    pub fn new(context: &Arc<Context>, priority: Priority) -> Result<Self> {
        context.bind()?;
        let alarm = Alarm::new(context)?;
        let (mut raw, flags) = (ptr::null_mut(), sys::CUstream_flags::CU_STREAM_NON_BLOCKING);
        let number = priority.number()?;
        // SAFETY: it writes one handle.
        let status = unsafe { sys::cuStreamCreateWithPriority(&mut raw, flags as u32, number) };
        status.result().doing("creating a stream")?;
        let context = context.clone();
        Ok(Self {
            context,
            raw,
            priority,
            alarm,
        })
    }

    /// Waits for all that was queued. This is where a kernel's fault shows. Only a query spins.
    pub fn wait(&self) -> Result<()> {
        if self.priority == Priority::Background {
            return self.wait_asleep();
        }
        // SAFETY: the stream lives as long as `self`.
        unsafe { result::stream::synchronize(self.raw) }.doing("waiting for the GPU")
    }

    /// As [`Stream::wait`], but it never spins. This frees the core, and so wakes a little later.
    pub fn wait_asleep(&self) -> Result<()> {
        let event = self.alarm.raw;
        // SAFETY: the stream and the event live as long as `self`.
        let waited = unsafe {
            result::event::record(event, self.raw).and_then(|()| result::event::synchronize(event))
        };
        waited.doing("waiting for the GPU")
    }

    pub unsafe fn upload<T: Pod>(&self, to: Address, from: &[T]) -> Result<()> {
        // SAFETY: the caller vouches for the memory.
        unsafe { result::memcpy_htod_async(to, from, self.raw) }.doing("copying to the GPU")
    }

    pub unsafe fn download<T: Pod>(&self, to: &mut [T], from: Address) -> Result<()> {
        // SAFETY: the caller vouches for the memory.
        unsafe { result::memcpy_dtoh_async(to, from, self.raw) }.doing("copying from the GPU")
    }

    pub unsafe fn clear(&self, start: Address, bytes: usize) -> Result<()> {
        // SAFETY: the caller vouches for the memory.
        unsafe { result::memset_d8_async(start, 0, bytes, self.raw) }.doing("clearing GPU memory")
    }

    /// Runs `kernel` on a grid of so many blocks across and down.
    pub unsafe fn launch<A: Pod>(
        &self,
        kernel: &Kernel<A>,
        grid: (usize, usize),
        argument: A,
    ) -> Result<()> {
        let block = Block {
            threads: kernel.threads,
            shared_bytes: 0,
        };
        // SAFETY: the caller vouches for the memory.
        unsafe { self.launch_as(kernel, grid, block, argument) }
    }

    /// As [`Stream::launch`], with blocks of another size.
    pub unsafe fn launch_as<A: Pod>(
        &self,
        kernel: &Kernel<A>,
        (across, down): (usize, usize),
        block: Block,
        mut argument: A,
    ) -> Result<()> {
        let grid = (across as u32, down as u32, 1);
        let (block, shared_bytes) = ((block.threads, 1, 1), block.shared_bytes);
        let arguments = &mut [(&raw mut argument).cast()];
        // SAFETY: the kernel takes one `A`, which the driver copies before it returns. The caller
        // vouches for the memory that it names.
        unsafe { result::launch_kernel(kernel.raw, grid, block, shared_bytes, self.raw, arguments) }
            .doing(format_args!("launching {:?}", kernel.name))
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        // SAFETY: the stream is ours.
        let destroy = || unsafe { result::stream::destroy(self.raw) };
        self.context.free(destroy);
    }
}

/// An event whose waiter sleeps.
struct Alarm {
    context: Arc<Context>,
    raw: sys::CUevent,
}

impl Alarm {
    fn new(context: &Arc<Context>) -> Result<Self> {
        let raw = result::event::create(sys::CUevent_flags::CU_EVENT_BLOCKING_SYNC);
        Ok(Self {
            raw: raw.doing("creating an event")?,
            context: context.clone(),
        })
    }
}

impl Drop for Alarm {
    fn drop(&mut self) {
        // SAFETY: the event is ours.
        let destroy = || unsafe { result::event::destroy(self.raw) };
        self.context.free(destroy);
    }
}
