use std::time::Duration;

use proptest::{prelude::*, test_runner::RngSeed};

use super::*;
use crate::model::Card;

const CPUS: u64 = 8;
const MEMORY: u64 = 16;
const LARGE: u64 = 80;

fn gpu(name: &str) -> GpuId {
    format!("GPU-{name}").parse().unwrap()
}

fn capacity() -> Pool {
    let card =
        |index, name: &str, memory| Card { index, id: gpu(name), name: name.into(), memory }.into();
    Pool {
        millicpus: CPUS,
        memory: MEMORY,
        gpus: vec![card(0, "a", LARGE), card(1, "b", LARGE / 2)],
    }
}

/// User 0 may have only the first card, and user 1 only one job at a time.
fn allowance(user: &User) -> Allowance {
    let any = Allowance { max_running: None, gpus: vec![gpu("a"), gpu("b")] };
    match user.as_str() {
        "user0" => Allowance { gpus: vec![gpu("a")], ..any },
        "user1" => Allowance { max_running: Some(1), ..any },
        _ => any,
    }
}

/// CPUs, memory, and the VRAM of a job that needs a card.
type Shape = (u64, u64, Option<u64>);

/// A host, run as the dispatcher runs it.
#[derive(Default)]
struct Host {
    queues: Queues,
    shares: Shares,
    running: Vec<(Ticket, Pool)>,
    submitted: i64,
}

impl Host {
    fn submit(&mut self, user: usize, priority: Priority, (millicpus, memory, vram): Shape) -> i64 {
        self.submitted += 1;
        let (owner, demand) = (
            format!("user{user}").parse().unwrap(),
            Demand { millicpus, memory, gpu: vram.is_some(), vram: vram.unwrap_or(0) },
        );
        self.queues.push(Ticket {
            parent: None,
            job: JobId::random(),
            number: self.submitted,
            owner,
            priority,
            demand,
        });
        self.submitted
    }

    fn free(&self) -> Pool {
        let mut free = capacity();
        self.running.iter().for_each(|(_, share)| free.subtract(share));
        free
    }

    /// Returns the numbers of the jobs that it starts.
    fn admit(&mut self) -> Vec<i64> {
        let next = || {
            let (ticket, share) =
                self.queues.next(&capacity(), &self.free(), &self.shares, allowance)?;
            self.shares.start(&ticket.owner, ticket.demand);
            self.running.push((ticket.clone(), share));
            Some(ticket.number)
        };
        std::iter::from_fn(next).collect()
    }

    /// An hour passes, and one job ends.
    fn finish(&mut self, which: usize) {
        self.shares.advance(Duration::from_secs(3600));
        if !self.running.is_empty() {
            let (ticket, _) = self.running.remove(which % self.running.len());
            self.shares.end(&ticket.owner, ticket.demand);
            self.queues.ended(&ticket.job);
        }
    }

    fn check(&self) {
        let mut used = Pool::default();
        for (ticket, share) in &self.running {
            let allowance = allowance(&ticket.owner);
            assert_eq!(allowance.part_of(share), *share, "a card outside its owner's set");
            assert_eq!(share.gpus.len(), usize::from(ticket.demand.gpu));
            assert!(share.gpus.iter().all(|card| card.memory >= ticket.demand.vram));
            assert!(share.gpus.iter().all(|gpu| !used.gpus.contains(gpu)), "a card is shared");
            assert!(
                allowance.max_running.is_none_or(|most| self.shares.running(&ticket.owner) <= most)
            );
            used.add(share);
        }
        assert!(used.millicpus <= CPUS && used.memory <= MEMORY);

        // What would fit waits only while some job that could be started holds CPUs or memory.
        let obstacle = |ticket: &Ticket| {
            allowance(&ticket.owner).obstacle(
                self.shares.running(&ticket.owner),
                ticket.demand,
                &self.free(),
            )
        };
        let obstacles: Vec<_> = self.queues.tickets.values().map(obstacle).collect();
        let holds = |obstacle: &Option<Obstacle>| {
            matches!(obstacle, Some(Obstacle::Short(Shortage::Cpus | Shortage::Memory)))
        };
        assert!(!obstacles.contains(&None) || obstacles.iter().any(holds), "something idles");
    }
}

const SMALL: Shape = (1, 1, None);
const ON_GPU: Shape = (1, 1, Some(0));

#[test]
fn a_higher_priority_goes_first_and_then_the_oldest() {
    let mut host = Host::default();
    for (user, priority) in
        [(2, Priority::Low), (3, Priority::Normal), (4, Priority::Normal), (5, Priority::High)]
    {
        host.submit(user, priority, SMALL);
    }
    assert_eq!(host.admit(), [4, 2, 3, 1]);
}

#[test]
fn small_jobs_fill_a_gap_only_so_far_as_the_large_one_could_run_beside_them() {
    let mut host = Host::default();
    host.submit(2, Priority::High, (3, 1, None));
    let large = host.submit(3, Priority::High, (6, 1, None));
    for _ in 0..9 {
        host.submit(4, Priority::Normal, SMALL);
    }
    assert_eq!(host.admit(), [1, 3, 4]);
    host.finish(1);
    assert_eq!(host.admit(), [5]);
    host.finish(0);
    assert_eq!(host.admit(), [large]);
}

#[test]
fn waiting_for_a_card_holds_up_no_cpu_job() {
    let mut host = Host::default();
    for demand in [ON_GPU, ON_GPU, (CPUS, MEMORY, Some(0))] {
        host.submit(2, Priority::High, demand);
    }
    host.submit(3, Priority::Low, SMALL);
    assert_eq!(host.admit(), [1, 2, 4]);
}

#[test]
fn cards_that_are_free_together_go_to_different_users() {
    let mut host = Host::default();
    for user in [2, 2, 3] {
        host.submit(user, Priority::Normal, ON_GPU);
    }
    assert_eq!(host.admit(), [1, 3]);
}

#[test]
fn a_job_gets_the_smallest_card_with_enough_memory() {
    for (vram, expected) in [(0, "b"), (LARGE / 2, "b"), (LARGE / 2 + 1, "a")] {
        let mut host = Host::default();
        host.submit(2, Priority::Normal, (1, 1, Some(vram)));
        host.admit();
        assert_eq!(host.running[0].1.gpus[0].name, expected);
    }
}

fn job() -> impl Strategy<Value = (usize, Priority, Shape)> {
    let priority = prop::sample::select(vec![Priority::Low, Priority::Normal, Priority::High]);
    (0..4usize, priority, (1..=CPUS, 1..=MEMORY, prop::option::of(0..=LARGE)))
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_newcomer_behind_a_thousand_jobs_gets_the_next_free_gpu(hours in 0..100usize) {
        let mut host = Host::default();
        (0..1000).for_each(|_| { host.submit(2, Priority::Normal, ON_GPU); });
        host.admit();
        for hour in 0..hours {
            host.finish(hour);
            host.admit();
        }
        let newcomer = host.submit(3, Priority::Normal, ON_GPU);
        host.finish(0);
        prop_assert_eq!(host.admit(), [newcomer]);
    }

    #[test]
    fn every_job_runs_within_the_host_and_the_policy(jobs in prop::collection::vec((job(), any::<usize>()), 1..40)) {
        let mut host = Host::default();
        for &((user, priority, demand), luck) in &jobs {
            host.submit(user, priority, demand);
            if luck % 3 == 0 {
                host.finish(luck / 3);
            }
            host.admit();
            host.check();
        }
        for (_, luck) in jobs {
            host.finish(luck);
            host.admit();
            host.check();
        }
        prop_assert_eq!(host.queues.waiting(), 0);
    }

    #[test]
    fn no_stream_of_urgent_jobs_starves_another((user, _, demand) in job(), rivals in prop::collection::vec(job(), 1..5)) {
        let mut host = Host::default();
        let patient = host.submit(user, Priority::Low, demand);
        let started = (0..1000).any(|round| {
            let (user, _, demand) = rivals[round % rivals.len()];
            host.submit(user, Priority::High, demand);
            host.submit(user, Priority::High, demand);
            host.finish(0);
            host.admit().contains(&patient)
        });
        prop_assert!(started);
    }
}
