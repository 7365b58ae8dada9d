use proptest::{prelude::*, test_runner::RngSeed};

use super::*;

fn host() -> Pool {
    let gpus = ["GPU-a", "GPU-b"].map(|id| id.parse().unwrap());
    Pool { millicpus: 8, memory: 16, gpus: gpus.into() }
}

fn ticket(number: i64, millicpus: u64, memory: u64, gpu: bool) -> Ticket {
    Ticket {
        job: JobId::random(),
        number,
        owner: format!("user{}", number % 3).parse().unwrap(),
        priority: Priority::Normal,
        demand: Demand { millicpus, memory, gpu },
    }
}

fn started(tickets: Vec<Ticket>, mut free: Pool) -> Vec<i64> {
    let mut queues = Queues::default();
    tickets.into_iter().for_each(|ticket| queues.push(ticket));
    let next = || {
        let (ticket, share) = queues.next(&free)?;
        free.subtract(&share);
        Some(ticket.number)
    };
    std::iter::from_fn(next).collect()
}

#[test]
fn a_higher_priority_goes_first_and_then_the_oldest() {
    let urgent = Ticket { priority: Priority::High, ..ticket(3, 1, 1, false) };
    let tickets = vec![ticket(2, 1, 1, false), urgent, ticket(1, 2, 1, false)];
    assert_eq!(started(tickets, host()), [3, 1, 2]);
}

#[test]
fn small_jobs_do_not_take_what_a_large_one_waits_for() {
    let tickets = vec![ticket(1, 1, 10, false), ticket(2, 1, 10, false), ticket(3, 1, 1, false)];
    assert_eq!(started(tickets, host()), [1]);
}

#[test]
fn waiting_for_a_card_holds_up_no_cpu_job() {
    let tickets = vec![ticket(1, 8, 16, true), ticket(2, 1, 1, false)];
    assert_eq!(started(tickets, Pool { gpus: Vec::new(), ..host() }), [2]);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn every_job_runs_and_nothing_is_overcommitted(
        jobs in prop::collection::vec((1..=8u64, 1..=16u64, any::<bool>(), any::<usize>()), 1..40),
    ) {
        let mut queues = Queues::default();
        for (number, &(cpus, memory, gpu, _)) in (0..).zip(&jobs) {
            queues.push(ticket(number, cpus, memory, gpu));
        }
        let mut running: Vec<Pool> = Vec::new();
        for (.., luck) in jobs {
            loop {
                let mut free = host();
                running.iter().for_each(|share| free.subtract(share));
                let Some((ticket, share)) = queues.next(&free) else { break };
                prop_assert_eq!(share.gpus.len(), usize::from(ticket.demand.gpu));
                running.push(share);
            }
            let mut used = Pool::default();
            running.iter().for_each(|share| used.add(share));
            prop_assert!(used.millicpus <= 8 && used.memory <= 16);
            prop_assert!(used.gpus.len() < 2 || used.gpus.len() == 2 && used.gpus[0] != used.gpus[1]);
            prop_assert!(!running.is_empty());
            running.swap_remove(luck % running.len());
        }
        prop_assert_eq!(queues.waiting(), 0);
    }
}
