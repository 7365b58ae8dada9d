//! NVIDIA cards, through NVML. A host without the driver has none.

use nvml_wrapper::{Nvml, error::NvmlError};

use crate::model::GpuId;

#[derive(Debug, Clone)]
pub struct Card {
    pub index: u32,
    pub id: GpuId,
    pub name: String,
    pub memory: u64,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Load {
    pub memory_used: Option<u64>,
    pub busy_percent: Option<u32>,
}

pub struct Gpus {
    nvml: Option<Nvml>,
    pub cards: Vec<Card>,
    /// Why there are no cards, or fewer than the driver counts.
    pub problem: Option<String>,
}

impl Gpus {
    pub fn discover() -> Self {
        let mut gpus = Self { nvml: None, cards: Vec::new(), problem: None };
        match Nvml::init().and_then(|nvml| Ok((nvml.device_count()?, nvml))) {
            Ok((count, nvml)) => {
                for index in 0..count {
                    match describe(&nvml, index) {
                        Ok(card) => gpus.cards.push(card),
                        Err(error) => {
                            gpus.problem = Some(format!("GPU {index} doesn't answer: {error}."))
                        }
                    }
                }
                gpus.nvml = Some(nvml);
            }
            Err(NvmlError::LibloadingError(_)) => {
                gpus.problem = Some("No NVIDIA driver is installed.".into());
            }
            Err(error) => {
                gpus.problem = Some(format!("The NVIDIA driver doesn't answer: {error}."))
            }
        }
        gpus
    }

    pub fn load(&self, card: &Card) -> Load {
        let device = self.nvml.as_ref().and_then(|nvml| nvml.device_by_uuid(card.id.as_str()).ok());
        device.map_or_else(Load::default, |device| Load {
            memory_used: device.memory_info().ok().map(|memory| memory.used),
            busy_percent: device.utilization_rates().ok().map(|rates| rates.gpu),
        })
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
