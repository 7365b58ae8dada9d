//! NVIDIA cards, through NVML. A host without the driver has none.

use std::sync::Arc;

use nvml_wrapper::{
    Nvml,
    enum_wrappers::device::{EccCounter, MemoryError},
    enums::device::UsedGpuMemory,
    error::NvmlError,
};

use crate::model::Card;

#[derive(Debug, Clone, Copy, Default)]
pub struct Load {
    pub memory_used: Option<u64>,
    pub busy_percent: Option<u32>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Condition {
    Idle,
    /// Some process computes on it. One that only draws a desktop doesn't count.
    InUse,
    Failed(String),
}

#[derive(Default)]
pub struct Gpus {
    nvml: Option<Nvml>,
    pub cards: Vec<Arc<Card>>,
    has_driver: bool,
    /// Why there are no cards, or fewer than the driver counts.
    pub problem: Option<String>,
    /// A card on which processes hold no more than this is idle.
    pub tolerated_vram: u64,
}

impl Gpus {
    pub fn discover() -> Self {
        let mut gpus = Self { has_driver: true, ..Self::default() };
        match Nvml::init().and_then(|nvml| Ok((nvml.device_count()?, nvml))) {
            Ok((count, nvml)) => {
                for index in 0..count {
                    match describe(&nvml, index) {
                        Ok(card) => gpus.cards.push(card.into()),
                        Err(error) => {
                            gpus.problem = Some(format!("GPU {index} doesn't answer: {error}."))
                        }
                    }
                }
                gpus.nvml = Some(nvml);
            }
            Err(NvmlError::LibloadingError(_)) => {
                gpus.has_driver = false;
                gpus.problem = Some("No NVIDIA driver is installed.".into());
            }
            Err(error) => {
                gpus.problem = Some(format!("The NVIDIA driver doesn't answer: {error}."))
            }
        }
        gpus
    }

    /// The problem, unless it is only that this host has no driver.
    pub fn fault(&self) -> Option<&str> {
        self.problem.as_deref().filter(|_| self.has_driver)
    }

    /// The driver's version, and the newest CUDA that it runs.
    pub fn driver(&self) -> Option<(String, (u32, u32))> {
        let nvml = self.nvml.as_ref()?;
        let cuda = u32::try_from(nvml.sys_cuda_driver_version().ok()?).ok()?;
        Some((nvml.sys_driver_version().ok()?, (cuda / 1000, cuda % 1000 / 10)))
    }

    pub fn load(&self, card: &Card) -> Load {
        let device = self.nvml.as_ref().and_then(|nvml| nvml.device_by_uuid(card.id.as_str()).ok());
        device.map_or_else(Load::default, |device| Load {
            memory_used: device.memory_info().ok().map(|memory| memory.used),
            busy_percent: device.utilization_rates().ok().map(|rates| rates.gpu),
        })
    }

    /// Blocks, for seconds if the card has failed. `has_own` says that one process there is a
    /// preloaded tool. NVML's process ids are the host's, which the server may not be able to see.
    pub fn condition(&self, card: &Card, has_own: bool) -> Condition {
        let examined = self
            .nvml
            .as_ref()
            .map_or(Ok(Condition::Idle), |nvml| self.examine(nvml, card, has_own));
        examined.unwrap_or_else(|error| Condition::Failed(format!("the driver says: {error}")))
    }

    fn examine(&self, nvml: &Nvml, card: &Card, has_own: bool) -> Result<Condition, NvmlError> {
        let device = nvml.device_by_uuid(card.id.as_str())?;
        let errors = device.total_ecc_errors(MemoryError::Uncorrected, EccCounter::Volatile);
        if let errors @ 1.. = where_known(errors)? {
            return Ok(Condition::Failed(format!("it has had {errors} uncorrected memory errors")));
        }
        let processes = match where_known(device.running_compute_processes()) {
            // More started while they were being listed.
            Err(NvmlError::InsufficientSize(_)) => return Ok(Condition::InUse),
            processes => processes?,
        };
        let held = processes.iter().map(|process| match process.used_gpu_memory {
            UsedGpuMemory::Used(bytes) => bytes.max(1),
            UsedGpuMemory::Unavailable => card.memory,
        });
        let own = held.clone().max().filter(|_| has_own).unwrap_or(0);
        Ok(if held.sum::<u64>() - own > self.tolerated_vram {
            Condition::InUse
        } else {
            Condition::Idle
        })
    }
}

/// Desktop cards, virtual ones and old drivers keep only some of the counts.
fn where_known<T: Default>(answer: Result<T, NvmlError>) -> Result<T, NvmlError> {
    match answer {
        Err(
            NvmlError::NotSupported
            | NvmlError::NoPermission
            | NvmlError::FunctionNotFound
            | NvmlError::FailedToLoadSymbol(_),
        ) => Ok(T::default()),
        answer => answer,
    }
}

fn describe(nvml: &Nvml, index: u32) -> anyhow::Result<Card> {
    let device = nvml.device_by_index(index)?;
    Ok(Card {
        index,
        id: device.uuid()?.parse().map_err(anyhow::Error::msg)?,
        name: device.name()?,
        memory: device.memory_info()?.total,
    })
}
