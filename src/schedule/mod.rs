//! Who runs next. Pure: no clock, no I/O and no async, so tests drive the real code.
//!
//! Jobs wait in one queue for each owner, priority and demand, and only the heads are looked at.
//! They go by priority, then by whose recent use is least, then by age. Smaller jobs pass a head
//! that doesn't fit only so far as it could run beside them, so they never delay it.

mod pool;
mod shares;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap, HashSet};

use crate::model::{Demand, GpuId, JobId, Priority, Ticket, User};
pub use pool::{Pool, Shortage};
pub use shares::Shares;

/// A head gains a level of priority each time that it has been passed over this often. Counting
/// time would let a backlog of long jobs age its way ahead of a newcomer.
const PASSES_PER_LEVEL: u32 = 20;

/// What the policy allows one user at a time.
#[derive(Debug, Clone, Default)]
pub struct Allowance {
    pub max_running: Option<u32>,
    pub gpus: Vec<GpuId>,
}

impl Allowance {
    pub fn part_of(&self, pool: &Pool) -> Pool {
        let mut part = pool.clone();
        part.gpus.retain(|card| self.gpus.contains(&card.id));
        part
    }

    /// What keeps a job from starting in `pool`.
    pub fn obstacle(&self, running: u32, demand: Demand, pool: &Pool) -> Option<Obstacle> {
        match self.max_running {
            Some(most) if running >= most => Some(Obstacle::OwnJobs(most)),
            _ => self.part_of(pool).lacks(demand).map(Obstacle::Short),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Obstacle {
    /// Its owner runs this many, which is their limit.
    OwnJobs(u32),
    Short(Shortage),
}

/// Fair share decides as cards come free, so no place in one line can be promised.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Place {
    pub own_jobs_ahead: usize,
    pub other_users_waiting: usize,
}

type QueueKey = (User, Priority, Demand);

#[derive(Default)]
struct Queue {
    jobs: BTreeMap<i64, JobId>,
    /// How often another job was started on what its head could have had.
    passes: u32,
    /// How often a card that its head could have had went to another job, while its owner ran
    /// as many as they may.
    cards_missed: u32,
    /// The running jobs that filled a gap while its head was ahead of them.
    gap_fillers: Vec<(JobId, Demand)>,
}

impl Queue {
    /// Whether its head could run beside its gap fillers and one more.
    fn has_room(&self, head: Demand, filler: Demand, capacity: &Pool) -> bool {
        let mut beside = Pool::of(filler, None);
        self.gap_fillers.iter().for_each(|(_, demand)| beside.add(&Pool::of(*demand, None)));
        let mut left = capacity.clone();
        left.subtract(&beside);
        left.lacks(head).is_none()
    }
}

#[derive(Default)]
pub struct Queues {
    queues: BTreeMap<QueueKey, Queue>,
    tickets: HashMap<JobId, Ticket>,
}

fn key(ticket: &Ticket) -> QueueKey {
    (ticket.owner.clone(), ticket.priority, ticket.demand)
}

impl Queues {
    pub fn push(&mut self, ticket: Ticket) {
        let queue = self.queues.entry(key(&ticket)).or_default();
        queue.jobs.insert(ticket.number, ticket.job.clone());
        self.tickets.insert(ticket.job.clone(), ticket);
    }

    pub fn remove(&mut self, job: &JobId) -> Option<Ticket> {
        let ticket = self.tickets.remove(job)?;
        let key = key(&ticket);
        let queue = self.queues.get_mut(&key)?;
        if queue.jobs.keys().next() == Some(&ticket.number) {
            queue.passes = 0;
            queue.cards_missed = 0;
            queue.gap_fillers.clear();
        }
        queue.jobs.remove(&ticket.number);
        if queue.jobs.is_empty() {
            self.queues.remove(&key);
        }
        Some(ticket)
    }

    pub fn remove_those_of(&mut self, owners: impl Fn(&User) -> bool) -> Vec<Ticket> {
        let queues = self.queues.extract_if(.., |(owner, ..), _| owners(owner));
        let jobs = queues.flat_map(|(_, queue)| queue.jobs.into_values());
        jobs.filter_map(|job| self.tickets.remove(&job)).collect()
    }

    pub fn find(&self, job: &JobId) -> Option<(&Ticket, Place)> {
        let ticket = self.tickets.get(job)?;
        let users: HashSet<&User> = self.queues.keys().map(|(user, ..)| user).collect();
        let own_jobs_ahead = self.queues.get(&key(ticket))?.jobs.range(..ticket.number).count();
        Some((ticket, Place { own_jobs_ahead, other_users_waiting: users.len() - 1 }))
    }

    /// Tells the queues that a running job has ended.
    pub fn ended(&mut self, job: &JobId) {
        self.queues
            .values_mut()
            .for_each(|queue| queue.gap_fillers.retain(|(filler, _)| filler != job));
    }

    /// How many wait in this job's queue.
    pub fn count_like(&self, ticket: &Ticket) -> usize {
        self.queues.get(&key(ticket)).map_or(0, |queue| queue.jobs.len())
    }

    pub fn any_needs_gpu(&self) -> bool {
        self.queues.keys().any(|(.., demand)| demand.gpu)
    }

    pub fn waiting(&self) -> usize {
        self.tickets.len()
    }

    /// Takes the next job that may start, with its share of `free`.
    pub fn next(
        &mut self,
        capacity: &Pool,
        free: &Pool,
        shares: &Shares,
        mut allowance: impl FnMut(&User) -> Allowance,
    ) -> Option<(Ticket, Pool)> {
        let places_kept = self.places_kept(capacity, &mut allowance);
        let (mut heads, mut at_their_limit) = (Vec::new(), Vec::new());
        for ((user, priority, demand), queue) in &mut self.queues {
            let allowance = allowance(user);
            let gives_way = places_kept.contains(user) && queue.cards_missed < PASSES_PER_LEVEL;
            match allowance.obstacle(shares.running(user) + u32::from(gives_way), *demand, free) {
                // Its owner's jobs or a card may take hours, and the CPUs shouldn't idle until then.
                Some(Obstacle::Short(Shortage::Gpu)) => {}
                Some(Obstacle::OwnJobs(_)) => at_their_limit.push((allowance, *demand, queue)),
                _ => {
                    let level = *priority as u32 + queue.passes / PASSES_PER_LEVEL;
                    heads.push(Head {
                        level,
                        standing: shares.standing(user),
                        demand: *demand,
                        allowance,
                        queue,
                    });
                }
            }
        }
        heads.sort_by(|a, b| {
            let oldest = || a.queue.jobs.keys().next().cmp(&b.queue.jobs.keys().next());
            b.level.cmp(&a.level).then(a.standing.total_cmp(&b.standing)).then_with(oldest)
        });

        let mut unheld = free.clone();
        let (place, share) = heads.iter().enumerate().find_map(|(place, head)| {
            let own = head.allowance.part_of(&unheld);
            let share = own.share_for(head.demand);
            let has_room = |ahead: &Head| ahead.queue.has_room(ahead.demand, head.demand, capacity);
            if own.lacks(head.demand).is_none() && heads[..place].iter().all(has_room) {
                return Some((place, share));
            }
            unheld.gpus.retain(|gpu| !share.gpus.contains(gpu));
            None
        })?;
        let started = (heads[place].queue.jobs.values().next()?.clone(), heads[place].demand);
        heads[..place].iter_mut().for_each(|ahead| ahead.queue.gap_fillers.push(started.clone()));
        heads.into_iter().for_each(|head| head.queue.passes += 1);
        for (allowance, demand, queue) in at_their_limit {
            queue.cards_missed += u32::from(allowance.part_of(&share).card_for(demand).is_some());
        }
        Some((self.remove(&started.0)?, share))
    }

    /// The users whose other jobs must leave one of their `max_running` free. A job that needs a
    /// card and such a place could otherwise find each taken whenever the other is free.
    fn places_kept(
        &self,
        capacity: &Pool,
        mut allowance: impl FnMut(&User) -> Allowance,
    ) -> HashSet<User> {
        let starving = self.queues.iter().filter(|((user, _, demand), queue)| {
            queue.cards_missed >= PASSES_PER_LEVEL
                && allowance(user).part_of(capacity).card_for(*demand).is_some()
        });
        starving.map(|((user, ..), _)| user.clone()).collect()
    }
}

/// A queue whose first job could start, or waits only for CPUs or memory.
struct Head<'a> {
    level: u32,
    standing: f64,
    demand: Demand,
    allowance: Allowance,
    queue: &'a mut Queue,
}
