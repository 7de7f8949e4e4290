//! Ranks that are threads of one process, so that no test needs MPI.

use std::{
    sync::{
        Condvar, Mutex,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    thread::{self, ThreadId},
    time::Duration,
};

use maxmargin::{Result, shard::AllReduce};

/// A rank that waits this long has hung.
const PATIENCE: Duration = Duration::from_secs(120);

#[derive(Default)]
struct Round {
    number: usize,
    given: Vec<(usize, Vec<f64>)>,
    last_sums: Vec<f64>,
}

pub struct Rank<'a> {
    pub number: usize,
    count: usize,
    round: &'a (Mutex<Round>, Condvar),
    thread: ThreadId,
    pub values_sent: AtomicUsize,
}

impl AllReduce for Rank<'_> {
    fn rank(&self) -> usize {
        self.number
    }

    fn rank_count(&self) -> usize {
        self.count
    }

    fn sum(&self, values: &mut [f64]) -> Result<()> {
        assert_eq!(thread::current().id(), self.thread, "MPI would not allow this thread");
        self.values_sent.fetch_add(values.len(), Relaxed);
        let (round, ended) = self.round;
        let mut round = round.lock().unwrap();
        let number = round.number;
        round.given.push((self.number, values.to_vec()));
        if round.given.len() == self.count {
            let mut given = std::mem::take(&mut round.given);
            given.sort_by_key(|given| given.0);
            assert!(given.iter().all(|given| given.1.len() == values.len()), "the lengths differ");
            round.last_sums =
                (0..values.len()).map(|at| given.iter().map(|given| given.1[at]).sum()).collect();
            round.number += 1;
            ended.notify_all();
        }
        let (round, waited) =
            ended.wait_timeout_while(round, PATIENCE, |round| round.number == number).unwrap();
        assert!(!waited.timed_out(), "rank {} hangs", self.number);
        values.copy_from_slice(&round.last_sums);
        Ok(())
    }
}

/// What each rank returns, or its panic.
pub fn try_on_ranks<T: Send>(count: usize, work: impl Fn(&Rank<'_>) -> T + Sync) -> Vec<thread::Result<T>> {
    let round = &Default::default();
    let run =
        |number| work(&Rank { number, count, round, thread: thread::current().id(), values_sent: 0.into() });
    thread::scope(|scope| {
        let threads: Vec<_> = (0..count).map(|number| scope.spawn(move || run(number))).collect();
        threads.into_iter().map(|thread| thread.join()).collect()
    })
}

pub fn on_ranks<T: Send>(count: usize, work: impl Fn(&Rank<'_>) -> T + Sync) -> Vec<T> {
    try_on_ranks(count, work).into_iter().map(Result::unwrap).collect()
}

/// Asserts that all ranks fail with one message, which has these words.
#[track_caller]
pub fn assert_all_fail<T>(results: Vec<Result<T>>, words: &str) {
    let messages: Vec<String> =
        results.into_iter().map(|result| result.err().expect(words).to_string()).collect();
    assert!(messages.iter().all(|message| *message == messages[0]), "{messages:?}");
    assert!(messages[0].contains(words), "{:?} lacks {words:?}", messages[0]);
}
