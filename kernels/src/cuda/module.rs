//! The kernels: their PTX, which the driver compiles for the card, and the shapes they work in.

use std::{
    ffi::{CStr, CString},
    fmt,
    marker::PhantomData,
    ptr,
    sync::Arc,
};

use cudarc::driver::{
    result,
    sys::{
        self,
        CUjit_option::{CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES},
    },
};
use sheaf_core::{Error, Metric, Result};

use super::{
    arguments::{Encode, Scan, Select},
    attention::Attend,
    dense::Multiply,
    driver::{Context, Doing},
    edges::Aggregate,
    graph::arguments::{CHANGES_PER_BLOCK, MAX_WALK_THREADS, Relink, Walks},
    lists::arguments::Wave,
    stream::Priority,
};
use crate::lists::Code;

/// The most queries that one block of a scan takes. Every other width divides it.
pub const WIDEST_GROUP: usize = 128;

/// The vectors that one block of `encode` takes.
pub const VECTORS_PER_BLOCK: usize = 4;

/// The tasks that one block of a scan of lists takes.
pub const TASKS_PER_BLOCK: usize = 4;

/// The tile of `cuda/dots.cuh`: queries by keys, or rows by outputs.
pub const DOTS_LEFT: usize = 64;
pub const DOTS_RIGHT: usize = 128;

/// The most blocks down a grid, on every card.
const MAX_GRID_DOWN: usize = 65_535;

/// The turns of its loop after which a block of a scan in the background ends.
const BACKGROUND_TURNS: usize = 4;

/// A build of the kernels. A card runs every build up to its own compute capability.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    /// For Turing, such as the T4.
    Compute75,
    /// For Ampere and later: asynchronous copies, and tensor-core steps that are twice as deep.
    Compute80,
}

impl Target {
    /// Every build, oldest first.
    pub const ALL: [Self; 2] = [Self::Compute75, Self::Compute80];

    /// The compute capability that it needs: major and minor.
    pub fn capability(self) -> (u32, u32) {
        match self {
            Self::Compute75 => (7, 5),
            Self::Compute80 => (8, 0),
        }
    }

    fn ptx(self) -> &'static str {
        match self {
            Self::Compute75 => include_str!("../../cuda/generated/compute_75.ptx"),
            Self::Compute80 => include_str!("../../cuda/generated/compute_80.ptx"),
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (major, minor) = self.capability();
        write!(f, "compute_{major}{minor}")
    }
}

/// A kernel whose one argument is an `A`.
pub struct Kernel<A> {
    pub name: &'static CStr,
    pub raw: sys::CUfunction,
    pub threads: u32,
    argument: PhantomData<A>,
}

/// A scan kernel, and how it cuts up its work.
pub struct Scanner {
    pub kernel: Kernel<Scan>,
    /// Rows in a tile.
    pub tile_rows: usize,
    /// Tiles that a block works on at once.
    block_tiles: usize,
    /// Queries that a block keeps.
    block_queries: usize,
    /// Blocks that the whole card runs at once.
    resident_blocks: usize,
}

impl Scanner {
    /// Blocks across, one for each group of queries, and down. There are no more than run at
    /// once: each loops over tiles, which keeps its loads in flight from one to the next.
    ///
    /// Such blocks hold the card until the scan ends. So background work has many short ones
    /// instead, between which a query's can start.
    pub fn grid(&self, queries: usize, tiles: usize) -> (usize, usize) {
        let across = queries.div_ceil(self.block_queries);
        let room = (self.resident_blocks / across).max(1);
        let turns = tiles.div_ceil(self.block_tiles);
        let down = match Priority::current() {
            Priority::Query => room,
            Priority::Background => room.max(turns.div_ceil(BACKGROUND_TURNS)),
        };
        (across, turns.min(down).min(MAX_GRID_DOWN))
    }
}

/// Every kernel, loaded on a card.
pub struct Module {
    pub encode: Kernel<Encode>,
    pub select_threshold: Kernel<Select>,
    pub select_shortlist: Kernel<Select>,
    pub list_select: Kernel<Wave>,
    pub graph_walk: Kernel<Walks>,
    pub graph_relink: Kernel<Relink>,
    pub attention_spans: Kernel<Attend>,
    pub attention_merge: Kernel<Attend>,
    pub dense_product: Kernel<Multiply>,
    pub edges_sum: Kernel<Aggregate>,
    pub edges_max: Kernel<Aggregate>,
    pub edges_softmax: Kernel<Aggregate>,
    list_nibbles: Kernel<Wave>,
    list_bytes: Kernel<Wave>,
    list_halves: Kernel<Wave>,
    list_floats: Kernel<Wave>,
    stream: Scanner,
    tile_32: Scanner,
    tile_64: Scanner,
    tile_128: Scanner,
    l1_stream: Scanner,
    l1_tile: Scanner,
    _image: Image,
}

// SAFETY: any number of threads may launch a module's kernels at once.
unsafe impl Send for Module {}
// SAFETY: as above.
unsafe impl Sync for Module {}

impl Module {
    pub fn load(context: &Arc<Context>, target: Target, multiprocessors: usize) -> Result<Self> {
        let image = Image::load(context, target)?;
        let scanner = |name, tile_rows, block_tiles, block_queries| -> Result<Scanner> {
            let kernel = image.kernel(name, 128)?;
            // SAFETY: the kernel's module is loaded.
            let blocks = unsafe {
                let threads = kernel.threads as i32;
                result::occupancy::max_active_block_per_multiprocessor(kernel.raw, threads, 0)
            };
            let blocks = blocks.doing(format_args!("sizing {name:?}"))?;
            Ok(Scanner {
                kernel,
                tile_rows,
                block_tiles,
                block_queries,
                resident_blocks: blocks as usize * multiprocessors,
            })
        };
        let list_scanner = |name| image.kernel(name, 32 * TASKS_PER_BLOCK as u32);
        Ok(Self {
            encode: image.kernel(c"encode", 32 * VECTORS_PER_BLOCK as u32)?,
            select_threshold: image.kernel(c"select_threshold", 256)?,
            select_shortlist: image.kernel(c"select_shortlist", 256)?,
            list_select: image.kernel(c"list_select", 256)?,
            graph_walk: image.kernel(c"graph_walk", MAX_WALK_THREADS as u32)?,
            graph_relink: image.kernel(c"graph_relink", 32 * CHANGES_PER_BLOCK as u32)?,
            attention_spans: image.kernel(c"attention_spans", 256)?,
            attention_merge: image.kernel(c"attention_merge", 128)?,
            dense_product: image.kernel(c"dense_product", 256)?,
            edges_sum: image.kernel(c"edges_sum", 128)?,
            edges_max: image.kernel(c"edges_max", 128)?,
            edges_softmax: image.kernel(c"edges_softmax", 128)?,
            list_nibbles: list_scanner(c"list_nibbles")?,
            list_bytes: list_scanner(c"list_bytes")?,
            list_halves: list_scanner(c"list_halves")?,
            list_floats: list_scanner(c"list_floats")?,
            stream: scanner(c"scan_stream", 16, 4, 8)?,
            tile_32: scanner(c"scan_tile_32", 128, 1, 32)?,
            tile_64: scanner(c"scan_tile_64", 128, 1, 64)?,
            tile_128: scanner(c"scan_tile_128", 128, 1, WIDEST_GROUP)?,
            l1_stream: scanner(c"scan_l1_stream", 16, 4, 8)?,
            l1_tile: scanner(c"scan_l1_tile", 128, 1, 32)?,
            _image: image,
        })
    }

    /// The kernel that scans lists of `code`.
    pub fn list_scanner(&self, code: Code) -> &Kernel<Wave> {
        match code {
            Code::Nibbles => &self.list_nibbles,
            Code::Bytes => &self.list_bytes,
            Code::Halves => &self.list_halves,
            Code::Floats => &self.list_floats,
        }
    }

    /// The kernel for a batch: the widest that spends little on padding.
    pub fn scanner(&self, metric: Metric, queries: usize) -> &Scanner {
        match (metric, queries) {
            (Metric::Manhattan, ..=8) => &self.l1_stream,
            (Metric::Manhattan, _) => &self.l1_tile,
            (_, ..=8) => &self.stream,
            (_, 9..=32) => &self.tile_32,
            (_, 33..=64 | 129..=192) => &self.tile_64,
            _ => &self.tile_128,
        }
    }
}

/// The machine code of one build.
struct Image {
    context: Arc<Context>,
    raw: sys::CUmodule,
}

impl Image {
    fn load(context: &Arc<Context>, target: Target) -> Result<Self> {
        context.bind()?;
        let ptx = CString::new(target.ptx()).map_err(|_| Error::internal("damaged PTX"))?;
        let (mut raw, mut log) = (ptr::null_mut(), [0u8; 4096]);
        let mut options = [CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES];
        // A number is passed in the place of a pointer. The last byte of the log stays a NUL.
        let log_bytes = ptr::without_provenance_mut(log.len() - 1);
        let mut values = [log.as_mut_ptr().cast(), log_bytes];
        // SAFETY: the text ends in a NUL, each option has its value, and the log has that room.
        let status = unsafe {
            let (options, values) = (options.as_mut_ptr(), values.as_mut_ptr());
            sys::cuModuleLoadDataEx(&mut raw, ptx.as_ptr().cast(), 2, options, values)
        };
        let loaded = status
            .result()
            .doing(format_args!("loading the kernels for {target}"));
        if let Err(mut error) = loaded {
            let log = CStr::from_bytes_until_nul(&log).unwrap_or_default();
            for line in log.to_string_lossy().lines() {
                error.message.extend(["; ", line]);
            }
            return Err(error);
        }
        let context = context.clone();
        Ok(Self { context, raw })
    }

    fn kernel<A>(&self, name: &'static CStr, threads: u32) -> Result<Kernel<A>> {
        // SAFETY: the module is loaded.
        let raw = unsafe { result::module::get_function(self.raw, name.into()) };
        Ok(Kernel {
            raw: raw.doing(format_args!("finding {name:?}"))?,
            name,
            threads,
            argument: PhantomData,
        })
    }
}

impl Drop for Image {
    fn drop(&mut self) {
        // SAFETY: the module is ours, and none of its kernels is running.
        let unload = || unsafe { result::module::unload(self.raw) };
        self.context.free(unload);
    }
}
