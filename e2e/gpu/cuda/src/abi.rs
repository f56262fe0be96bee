//! The driver's status codes, and how answers are handed back.

use std::{
    ffi::{CStr, c_char},
    fmt::Display,
    sync::atomic::{AtomicUsize, Ordering},
};

macro_rules! errors {
    ($($variant:ident = $code:literal, $name:literal, $text:literal;)*) => {
        /// `CUresult`, but for success.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum Error {
            $($variant = $code,)*
        }

        /// The name and the description of a status.
        pub(crate) fn describe(status: u32) -> Option<(&'static CStr, &'static CStr)> {
            match status {
                0 => Some((c"CUDA_SUCCESS", c"no error")),
                $($code => Some(($name, $text)),)*
                _ => None,
            }
        }
    };
}

errors! {
    InvalidValue = 1, c"CUDA_ERROR_INVALID_VALUE", c"invalid argument";
    OutOfMemory = 2, c"CUDA_ERROR_OUT_OF_MEMORY", c"out of memory";
    NotInitialized = 3, c"CUDA_ERROR_NOT_INITIALIZED", c"initialization error";
    NoDevice = 100, c"CUDA_ERROR_NO_DEVICE", c"no CUDA-capable device is detected";
    InvalidDevice = 101, c"CUDA_ERROR_INVALID_DEVICE", c"invalid device ordinal";
    InvalidContext = 201, c"CUDA_ERROR_INVALID_CONTEXT", c"invalid device context";
    InvalidPtx = 218, c"CUDA_ERROR_INVALID_PTX", c"a PTX JIT compilation failed";
    UnsupportedPtxVersion = 222, c"CUDA_ERROR_UNSUPPORTED_PTX_VERSION", c"the PTX is newer than the driver";
    JitDisabled = 223, c"CUDA_ERROR_JIT_COMPILATION_DISABLED", c"PTX JIT compilation was disabled";
    InvalidHandle = 400, c"CUDA_ERROR_INVALID_HANDLE", c"invalid resource handle";
    NotFound = 500, c"CUDA_ERROR_NOT_FOUND", c"named symbol not found";
    NotReady = 600, c"CUDA_ERROR_NOT_READY", c"device not ready";
    IllegalAddress = 700, c"CUDA_ERROR_ILLEGAL_ADDRESS", c"an illegal memory access was encountered";
    LaunchTimeout = 702, c"CUDA_ERROR_LAUNCH_TIMEOUT", c"the launch timed out and was terminated";
    ContextIsDestroyed = 709, c"CUDA_ERROR_CONTEXT_IS_DESTROYED", c"context is destroyed";
    MisalignedAddress = 716, c"CUDA_ERROR_MISALIGNED_ADDRESS", c"misaligned address";
    LaunchFailed = 719, c"CUDA_ERROR_LAUNCH_FAILED", c"unspecified launch failure";
    NotSupported = 801, c"CUDA_ERROR_NOT_SUPPORTED", c"operation not supported";
    Unknown = 999, c"CUDA_ERROR_UNKNOWN", c"unknown error";
}

pub(crate) type Result<T> = std::result::Result<T, Error>;

impl Error {
    /// Explains the error on stderr, since a status cannot.
    pub fn because(self, report: impl Display) -> Self {
        // One write, so that reports of several threads do not mix.
        let report = format!("simulated GPU: {report}\n");
        eprint!("{report}");
        self
    }
}

impl From<sim_cards::Error> for Error {
    fn from(error: sim_cards::Error) -> Self {
        Self::Unknown.because(error)
    }
}

/// A stream, an event, a module or a function.
pub(crate) type Handle = usize;

/// A handle that has never been given out, by any context. The lowest name built-in streams.
pub(crate) fn new_handle() -> Handle {
    static NEXT: AtomicUsize = AtomicUsize::new(16);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

/// Where a caller wants an answer. Only C callers make one, and they vouch for the pointer.
#[repr(transparent)]
pub(crate) struct Out<T>(*mut T);

impl<T> Out<T> {
    pub fn set(self, value: T) -> Result<()> {
        if self.0.is_null() {
            return Err(Error::InvalidValue);
        }
        // SAFETY: the caller of the exported function passed room for one `T`.
        unsafe { self.0.write(value) };
        Ok(())
    }

    /// For an answer that the caller may decline with a null pointer.
    pub fn offer(self, value: T) {
        let _ = self.set(value);
    }
}

/// A C string from a caller, who vouches for it.
#[repr(transparent)]
pub(crate) struct Text(*const c_char);

impl Text {
    pub fn get(&self) -> Result<&str> {
        if self.0.is_null() {
            return Err(Error::InvalidValue);
        }
        // SAFETY: the caller of the exported function passed a C string.
        let text = unsafe { CStr::from_ptr(self.0) };
        text.to_str()
            .map_err(|_| Error::InvalidValue.because("expected text"))
    }
}

/// Exports functions with the C ABI. Each body gives a `Result<()>`, which becomes the status.
macro_rules! export {
    ($(fn $name:ident($($argument:ident: $type:ty),* $(,)?) $body:block)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> u32 {
            let call = || -> $crate::abi::Result<()> { $body };
            call().map_or_else(|error| error as u32, |()| 0)
        }
    )*};
}
pub(crate) use export;
