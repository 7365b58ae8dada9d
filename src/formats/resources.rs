//! The resources of a tool, as a manifest asks for them and a policy overrides them.

use std::time::Duration;

use bytesize::{ByteSize, GIB, MIB, TIB};
use serde::Deserialize;

use super::yaml::{Fault, Period};
use crate::model::Resources;

const MONTH: Duration = Duration::from_secs(30 * 24 * 3600);

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ResourceRequest {
    pub cpus: Option<f64>,
    pub memory: Option<ByteSize>,
    pub gpu: Option<GpuNeed>,
    pub vram: Option<ByteSize>,
    pub timeout: Option<Period>,
    pub disk: Option<ByteSize>,
    pub processes: Option<u64>,
    pub shm: Option<ByteSize>,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GpuNeed {
    None,
    Optional,
    Required,
}

impl ResourceRequest {
    /// This request, with what it leaves out taken from `other`.
    pub fn or(self, other: Self) -> Self {
        Self {
            cpus: self.cpus.or(other.cpus),
            memory: self.memory.or(other.memory),
            gpu: self.gpu.or(other.gpu),
            vram: self.vram.or(other.vram),
            timeout: self.timeout.or(other.timeout),
            disk: self.disk.or(other.disk),
            processes: self.processes.or(other.processes),
            shm: self.shm.or(other.shm),
        }
    }

    /// Fills in the defaults. A tool can do with fewer CPUs than it asks for, so it gets at
    /// most the host's. `best_vram` is that of the largest card that the job could have.
    pub fn resolve(self, host_millicpus: u64, best_vram: Option<u64>) -> Resources {
        let memory = self.memory.map_or(GIB, |size| size.0);
        let vram = self.vram.map_or(0, |size| size.0);
        let gpu = match self.gpu {
            None | Some(GpuNeed::None) => false,
            Some(GpuNeed::Optional) => best_vram >= Some(vram),
            Some(GpuNeed::Required) => true,
        };
        Resources {
            millicpus: host_millicpus.min((self.cpus.unwrap_or(1.0) * 1000.0) as u64),
            memory,
            gpu,
            vram: if gpu { vram } else { 0 },
            timeout: self.timeout.map_or(Duration::from_secs(600), |period| period.0),
            disk: self.disk.map_or(10 * GIB, |size| size.0),
            processes: self.processes.unwrap_or(512),
            // Shared memory counts against the cap, and can't be freed by killing the tool.
            shm: self.shm.map_or(64 * MIB, |size| size.0).min(memory / 2),
        }
    }

    /// Zero means "no limit" to an engine, so every value has a floor.
    pub fn check(&self, at: &[&str]) -> Result<(), Fault> {
        let sized = |size: Option<ByteSize>, least| {
            size.is_none_or(|size| (least..=1024 * TIB).contains(&size.0))
        };
        let rules = [
            ("cpus", self.cpus.is_none_or(|cpus| cpus >= 0.1), "a number from 0.1"),
            ("memory", sized(self.memory, 16 * MIB), "a size from 16MiB, such as 4GiB"),
            ("vram", sized(self.vram, MIB), "a size from 1MiB, such as 20GiB"),
            ("disk", sized(self.disk, MIB), "a size from 1MiB, such as 10GiB"),
            ("shm", sized(self.shm, MIB), "a size from 1MiB, such as 1GiB"),
            (
                "processes",
                self.processes.is_none_or(|count| (16..=1 << 22).contains(&count)),
                "a number from 16 to 4194304",
            ),
            ("timeout", self.timeout.is_none_or(|period| period.0 <= MONTH), "at most 30d"),
        ];
        match rules.into_iter().find(|(_, holds, _)| !holds) {
            Some((key, _, expected)) => {
                Err(Fault::new(&[at, &[key]].concat(), format!("expected {expected}")))
            }
            None => Ok(()),
        }
    }
}
