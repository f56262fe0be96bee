//! What NVML says of a machine's GPUs.

use nvml_wrapper::{Device, enum_wrappers::device::TemperatureSensor, error::NvmlError};
use sheaf_proto::v1::GpuReading;

use crate::Memory;

/// Why NVML gave no answer.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// There is no driver, or this container was not given it.
    #[error("cannot start NVML: {0}")]
    Start(NvmlError),
    /// NVML started, but does not say what GPUs there are.
    #[error("NVML cannot list the GPUs: {0}")]
    List(NvmlError),
    /// The GPU is absent or lost, or does not report its memory.
    #[error("NVML cannot read the memory of {uuid}: {cause}")]
    Memory {
        /// The GPU that was asked for.
        uuid: String,
        /// What NVML said.
        cause: NvmlError,
    },
}

/// What all users of a GPU make it do. A MIG slice reports neither figure, and small cards no power.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Activity {
    /// The share of time in which a kernel ran.
    pub utilization_percent: Option<u32>,
    /// What the board draws.
    pub power_milliwatts: Option<u32>,
}

/// NVIDIA's management library, loaded at run time. Its calls block.
pub struct Nvml(nvml_wrapper::Nvml);

impl Nvml {
    /// Loads `libnvidia-ml.so.1` and starts it.
    pub fn open() -> Result<Self, Error> {
        nvml_wrapper::Nvml::init().map(Self).map_err(Error::Start)
    }

    /// NVML's name for the GPU that CUDA calls `uuid`. That of a MIG slice starts with `MIG-`.
    pub fn identify(&self, uuid: &str) -> String {
        let as_slice = uuid.replacen("GPU-", "MIG-", 1);
        let found = (self.0.device_by_uuid(uuid)).or_else(|_| self.0.device_by_uuid(as_slice));
        (found.and_then(|gpu| gpu.uuid())).unwrap_or_else(|_| uuid.to_owned())
    }

    /// The memory of the GPU or MIG slice `uuid`, now.
    pub fn memory(&self, uuid: &str) -> Result<Memory, Error> {
        let gpu = self.0.device_by_uuid(uuid);
        gpu.and_then(|gpu| Memory::of(&gpu))
            .map_err(|cause| Error::Memory {
                uuid: uuid.to_owned(),
                cause,
            })
    }

    /// How busy the GPU `uuid` is, now.
    pub fn activity(&self, uuid: &str) -> Activity {
        let gpu = self.0.device_by_uuid(uuid).ok();
        let rates = gpu.as_ref().and_then(|gpu| gpu.utilization_rates().ok());
        Activity {
            utilization_percent: rates.map(|rates| rates.gpu),
            power_milliwatts: gpu.and_then(|gpu| gpu.power_usage().ok()),
        }
    }

    /// The driver's version; empty if unknown.
    pub(crate) fn driver_version(&self) -> String {
        self.0.sys_driver_version().unwrap_or_default()
    }

    /// N in `/dev/nvidiaN` of the GPU at `index`, which it need not equal.
    #[cfg(target_os = "linux")]
    pub(crate) fn minor_number(&self, index: usize) -> Option<u32> {
        let gpu = self.0.device_by_index(index as u32).ok()?;
        gpu.minor_number().ok()
    }

    #[cfg(not(target_os = "linux"))]
    pub(crate) fn minor_number(&self, _index: usize) -> Option<u32> {
        None
    }

    /// Reads each card, in NVML's order. One that does not even give its UUID is an `Err`.
    pub(crate) fn cards(&self) -> Result<Vec<Result<Card, NvmlError>>, Error> {
        let count = self.0.device_count().map_err(Error::List)?;
        Ok((0..count)
            .map(|index| read_card(&self.0.device_by_index(index)?))
            .collect())
    }
}

/// A card's UUID, and what pods can have of it: the card itself, or else its MIG slices.
type Card = (String, Vec<GpuReading>);

fn read_card(card: &Device) -> Result<Card, NvmlError> {
    let whole = read(card)?;
    let uuid = whole.uuid.clone();
    if !card.mig_mode().is_ok_and(|mode| mode.current != 0) {
        return Ok((uuid, vec![whole]));
    }
    let mut slices = Vec::new();
    for slot in 0..card.mig_device_count()? {
        let mut slice = match card.mig_device_by_index(slot) {
            // A slot may be empty, or hidden from this container.
            Err(NvmlError::NotFound | NvmlError::NoPermission) => continue,
            slice => read(&slice?)?,
        };
        slice.parent_uuid.clone_from(&uuid);
        slice.temperature_celsius = whole.temperature_celsius;
        if slice.fault.is_empty() {
            slice.fault.clone_from(&whole.fault);
        }
        slices.push(slice);
    }
    Ok((uuid, slices))
}

fn read(gpu: &Device) -> Result<GpuReading, NvmlError> {
    let mut fault = Fault::default();
    let memory = fault.sift(Memory::of(gpu));
    Ok(GpuReading {
        uuid: gpu.uuid()?,
        name: fault.sift(gpu.name()).unwrap_or_default(),
        total_bytes: memory.map(|memory| memory.total_bytes),
        free_bytes: memory.map(|memory| memory.free_bytes),
        unified_memory: memory.is_some_and(|memory| memory.unified),
        utilization_percent: fault.sift(gpu.utilization_rates()).map(|rates| rates.gpu),
        temperature_celsius: fault.sift(gpu.temperature(TemperatureSensor::Gpu)),
        power_milliwatts: fault.sift(gpu.power_usage()),
        fault: fault.0,
        ..GpuReading::default()
    })
}

/// The error as a fault, if it says that the hardware is to blame.
pub(crate) fn fault_of(error: &NvmlError) -> Option<String> {
    use NvmlError::{GpuLost, InsufficientPower, IrqIssue, ResetRequired};
    let hardware = matches!(
        error,
        GpuLost | InsufficientPower | IrqIssue | ResetRequired
    );
    hardware.then(|| error.to_string())
}

/// Why a GPU must not be used; empty while no reading has shown a reason.
#[derive(Default)]
struct Fault(String);

impl Fault {
    /// Any failure leaves the figure unknown, but only some say that the hardware is at fault.
    fn sift<T>(&mut self, reading: Result<T, NvmlError>) -> Option<T> {
        if let Some(fault) = reading.as_ref().err().and_then(fault_of) {
            self.0 = fault;
        }
        reading.ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_failure_of_the_hardware_is_a_fault() {
        let mut fault = Fault::default();
        assert_eq!(fault.sift::<u32>(Err(NvmlError::NotSupported)), None);
        assert_eq!(fault.sift::<u32>(Err(NvmlError::Unknown)), None);
        assert_eq!(fault.0, "");
        assert_eq!(fault.sift::<u32>(Err(NvmlError::ResetRequired)), None);
        assert_eq!(fault.sift(Ok(0)), Some(0));
        assert!(fault.0.contains("reset"), "{}", fault.0);
    }
}
