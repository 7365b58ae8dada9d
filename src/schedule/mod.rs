//! Who runs next. Pure: no clock, no I/O and no async, so tests drive the real code.
//!
//! Jobs wait in one queue for each owner, priority and demand, and only the heads are looked at.
//! The first head that doesn't fit holds what it needs, so smaller jobs fill only the gaps that
//! it leaves and can't starve it.

#[cfg(test)]
mod tests;

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap},
};

use crate::model::{Demand, GpuId, JobId, Priority, Ticket, User};

/// CPUs, memory and cards: the host's, those in use, or those of one job.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Pool {
    pub millicpus: u64,
    pub memory: u64,
    pub gpus: Vec<GpuId>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Shortage {
    Gpu,
    Memory,
    Cpus,
}

impl Pool {
    pub fn of(demand: Demand, gpu: Option<GpuId>) -> Self {
        Self { millicpus: demand.millicpus, memory: demand.memory, gpus: gpu.into_iter().collect() }
    }

    pub fn lacks(&self, demand: Demand) -> Option<Shortage> {
        if demand.gpu && self.gpus.is_empty() {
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

    fn share_for(&self, demand: Demand) -> Self {
        Self::of(demand, self.gpus.first().filter(|_| demand.gpu).cloned())
    }
}

type QueueKey = (Reverse<Priority>, User, Demand);

#[derive(Default)]
pub struct Queues {
    queues: BTreeMap<QueueKey, BTreeMap<i64, JobId>>,
    tickets: HashMap<JobId, Ticket>,
}

fn key(ticket: &Ticket) -> QueueKey {
    (Reverse(ticket.priority), ticket.owner.clone(), ticket.demand)
}

impl Queues {
    pub fn push(&mut self, ticket: Ticket) {
        let queue = self.queues.entry(key(&ticket)).or_default();
        queue.insert(ticket.number, ticket.job.clone());
        self.tickets.insert(ticket.job.clone(), ticket);
    }

    pub fn remove(&mut self, job: &JobId) -> Option<Ticket> {
        let ticket = self.tickets.remove(job)?;
        let key = key(&ticket);
        let queue = self.queues.get_mut(&key)?;
        queue.remove(&ticket.number);
        if queue.is_empty() {
            self.queues.remove(&key);
        }
        Some(ticket)
    }

    pub fn get(&self, job: &JobId) -> Option<&Ticket> {
        self.tickets.get(job)
    }

    pub fn has_like(&self, ticket: &Ticket) -> bool {
        self.queues.contains_key(&key(ticket))
    }

    pub fn waiting(&self) -> usize {
        self.tickets.len()
    }

    /// Takes the next job that may start, with its share of `free`.
    pub fn next(&mut self, free: &Pool) -> Option<(Ticket, Pool)> {
        let heads = self.queues.values().filter_map(|queue| queue.values().next());
        let mut heads: Vec<&Ticket> = heads.map(|job| &self.tickets[job]).collect();
        heads.sort_by_key(|ticket| (Reverse(ticket.priority), ticket.number));

        let mut unheld = free.clone();
        for head in heads {
            let share = unheld.share_for(head.demand);
            match unheld.lacks(head.demand) {
                None => return Some((self.remove(&head.job.clone())?, share)),
                // A card may be hours away, and the CPUs shouldn't idle until then.
                Some(Shortage::Gpu) => {}
                Some(_) => unheld.subtract(&share),
            }
        }
        None
    }
}
