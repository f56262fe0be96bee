//! Finding the driver and its cards, and putting its errors into words.

use std::sync::{Arc, OnceLock};

use cudarc::driver::{
    DriverError, result,
    sys::{self, CUdevice_attribute as Attribute},
};
use sheaf_core::{Error, ErrorKind, Result};

/// Every function of the driver that this crate calls. cudarc panics on one that is missing, so
/// all are looked up first.
const SYMBOLS: [&str; 32] = [
    "cuCtxGetStreamPriorityRange",
    "cuCtxSetCurrent",
    "cuDeviceGet",
    "cuDeviceGetAttribute",
    "cuDeviceGetCount",
    "cuDeviceGetName",
    "cuDeviceGetUuid_v2",
    "cuDevicePrimaryCtxRelease_v2",
    "cuDevicePrimaryCtxRetain",
    "cuDriverGetVersion",
    "cuEventCreate",
    "cuEventDestroy_v2",
    "cuEventRecord",
    "cuEventSynchronize",
    "cuGetErrorString",
    "cuInit",
    "cuLaunchKernel",
    "cuMemAlloc_v2",
    "cuMemFreeHost",
    "cuMemFree_v2",
    "cuMemGetInfo_v2",
    "cuMemHostAlloc",
    "cuMemcpyDtoHAsync_v2",
    "cuMemcpyHtoDAsync_v2",
    "cuMemsetD8Async",
    "cuModuleGetFunction",
    "cuModuleLoadDataEx",
    "cuModuleUnload",
    "cuOccupancyMaxActiveBlocksPerMultiprocessor",
    "cuStreamCreateWithPriority",
    "cuStreamDestroy_v2",
    "cuStreamSynchronize",
];

/// CUDA 12.0, as the driver writes versions. An older driver cannot read the kernels' PTX.
const OLDEST_DRIVER: i32 = 12_000;

/// Errors after which the driver refuses all work until the process ends: uncorrectable memory and
/// link errors (214, 220, 226), a kernel's faults (700 to 721), a client that MPS has ended (810),
/// and a lost card (911, 999). They are numbers because some are newer than the bindings.
const FATAL: [u32; 17] = [
    214, 220, 226, 700, 702, 709, 710, 714, 715, 716, 717, 718, 719, 721, 810, 911, 999,
];

static FAULT: OnceLock<Error> = OnceLock::new();

/// The first fatal error. NVIDIA declares the whole process unsound after one, not just the card.
pub fn fault() -> Option<Error> {
    FAULT.get().cloned()
}

/// Gives a driver's error a kind, and says what was being done.
pub trait Doing<T> {
    fn doing(self, what: impl std::fmt::Display) -> Result<T>;
}

impl<T> Doing<T> for Result<T, DriverError> {
    fn doing(self, what: impl std::fmt::Display) -> Result<T> {
        self.map_err(|error| {
            let kind = match error.0 {
                sys::CUresult::CUDA_ERROR_OUT_OF_MEMORY => ErrorKind::Full,
                _ => ErrorKind::Internal,
            };
            let words = error.error_string().unwrap_or(c"unknown error");
            let (words, code) = (words.to_string_lossy(), error.0 as u32);
            let error = Error::new(kind, format!("{what}: {words} (CUDA error {code})"));
            if FATAL.contains(&code) {
                FAULT.get_or_init(|| error.clone());
            }
            error
        })
    }
}

fn load_library() -> Result<()> {
    // SAFETY: loading NVIDIA's driver runs only its own initialisers.
    if !unsafe { sys::is_culib_present() } {
        return Err(Error::unavailable(
            "there is no NVIDIA driver: libcuda.so.1 cannot be loaded",
        ));
    }
    // SAFETY: the library is there, and the symbols are looked up but not called.
    let missing = |name: &&str| unsafe { sys::culib().get::<fn()>(name.as_bytes()).is_err() };
    if let Some(name) = SYMBOLS.into_iter().find(missing) {
        return Err(Error::unavailable(format!(
            "the NVIDIA driver lacks {name}: it must support CUDA 12.0"
        )));
    }
    let mut version = 0;
    // SAFETY: it writes one integer.
    let status = unsafe { sys::cuDriverGetVersion(&mut version) };
    status.result().doing("reading the driver's version")?;
    if version < OLDEST_DRIVER {
        let (major, minor) = (version / 1000, version % 1000 / 10);
        return Err(Error::unavailable(format!(
            "the NVIDIA driver supports CUDA {major}.{minor}, and the kernels need 12.0"
        )));
    }
    Ok(())
}

/// Starts the driver and counts its cards. No other call may come before this has succeeded.
pub fn device_count() -> Result<usize> {
    static LIBRARY: OnceLock<Result<()>> = OnceLock::new();

    LIBRARY.get_or_init(load_library).clone()?;
    result::init().doing("starting the NVIDIA driver")?;
    let count = result::device::get_count().doing("counting GPUs")?;
    Ok(count as usize)
}

/// What a card says of itself.
#[derive(PartialEq, Eq)]
pub struct Properties {
    device: sys::CUdevice,
    pub name: String,
    pub uuid: String,
    pub capability: (u32, u32),
    pub multiprocessors: usize,
}

impl Properties {
    pub fn of(ordinal: usize) -> Result<Self> {
        let count = device_count()?;
        if ordinal >= count {
            return Err(Error::invalid(format!("this process sees {count} GPUs")));
        }
        Self::read(ordinal as i32).doing("reading its properties")
    }

    fn read(ordinal: i32) -> Result<Self, DriverError> {
        let device = result::device::get(ordinal)?;
        // SAFETY: the driver gave `device`.
        let attribute = |which| unsafe { result::device::get_attribute(device, which) };
        let major = attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
        let minor = attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
        let multiprocessors = attribute(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?;

        let mut uuid = sys::CUuuid { bytes: [0; 16] };
        // SAFETY: it writes one UUID. Only version 2 tells the slices of a MIG card apart.
        unsafe { sys::cuDeviceGetUuid_v2(&mut uuid, device) }.result()?;
        let hex = format!("{:032x}", u128::from_be_bytes(bytemuck::cast(uuid.bytes)));
        let groups = [0..8, 8..12, 12..16, 16..20, 20..32].map(|digits| &hex[digits]);
        Ok(Self {
            device,
            name: result::device::get_name(device)?,
            uuid: format!("GPU-{}", groups.join("-")),
            capability: (major as u32, minor as u32),
            multiprocessors: multiprocessors as usize,
        })
    }
}

/// A card's primary context. Whatever lives in it keeps it alive.
pub struct Context {
    device: sys::CUdevice,
    raw: sys::CUcontext,
}

// SAFETY: any number of threads may use a context at once.
unsafe impl Send for Context {}
// SAFETY: as above.
unsafe impl Sync for Context {}

impl Context {
    pub fn retain(&Properties { device, .. }: &Properties) -> Result<Arc<Self>> {
        // SAFETY: the driver gave `device`.
        let raw = unsafe { result::primary_ctx::retain(device) }.doing("creating a context")?;
        Ok(Arc::new(Self { device, raw }))
    }

    /// Makes this the context of the calling thread's next calls.
    pub fn bind(&self) -> Result<()> {
        // SAFETY: the context lives as long as `self`.
        unsafe { result::ctx::set_current(self.raw) }.doing("choosing the GPU")
    }

    /// Frees something that lives in the context. That fails only once the card has, which
    /// [`fault`] then reports.
    pub fn free(&self, free: impl FnOnce() -> Result<(), DriverError>) {
        if self.bind().is_ok() {
            let _ = free().doing("freeing something on the GPU");
        }
    }

    pub fn free_bytes(&self) -> Result<u64> {
        self.bind()?;
        let (free, _total) = result::mem_get_info().doing("reading the GPU's free memory")?;
        Ok(free as u64)
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: this undoes `retain`, and nothing that lived in the context is left.
        let _ = unsafe { result::primary_ctx::release(self.device) };
    }
}
