//! An amount of CPUs, memory and cards.

use std::sync::Arc;

use crate::model::{Card, Demand};

/// The host's, those in use, or those of one job.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Pool {
    pub millicpus: u64,
    pub memory: u64,
    pub gpus: Vec<Arc<Card>>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Shortage {
    Gpu,
    Memory,
    Cpus,
}

impl Pool {
    pub fn of(demand: Demand, gpu: Option<Arc<Card>>) -> Self {
        Self { millicpus: demand.millicpus, memory: demand.memory, gpus: gpu.into_iter().collect() }
    }

    pub fn lacks(&self, demand: Demand) -> Option<Shortage> {
        if demand.gpu && self.card_for(demand).is_none() {
            Some(Shortage::Gpu)
        } else if demand.memory > self.memory {
            Some(Shortage::Memory)
        } else {
            (demand.millicpus > self.millicpus).then_some(Shortage::Cpus)
        }
    }

    pub fn add(&mut self, other: &Self) {
        self.millicpus += other.millicpus;
        self.memory += other.memory;
        self.gpus.extend(other.gpus.iter().cloned());
    }

    pub fn subtract(&mut self, other: &Self) {
        self.millicpus = self.millicpus.saturating_sub(other.millicpus);
        self.memory = self.memory.saturating_sub(other.memory);
        self.gpus.retain(|gpu| !other.gpus.contains(gpu));
    }

    pub(super) fn share_for(&self, demand: Demand) -> Self {
        Self::of(demand, self.card_for(demand).cloned())
    }

    /// The smallest that will do, so that large cards stay free for the jobs that need them.
    pub(super) fn card_for(&self, demand: Demand) -> Option<&Arc<Card>> {
        let fitting = self.gpus.iter().filter(|card| demand.gpu && card.memory >= demand.vram);
        fitting.min_by_key(|card| (card.memory, card.index))
    }
}
