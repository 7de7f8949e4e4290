//! What the sweeps share: random choices, and a run over many seeds.

use std::{
    ops::Range,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use rand::{RngExt, rngs::Xoshiro256PlusPlus, seq::IndexedRandom};

use crate::common::{generator, normal, on_threads};

#[derive(Clone)]
pub struct Dice(pub Xoshiro256PlusPlus);

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self(generator(seed))
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices.choose(&mut self.0).unwrap().clone()
    }

    pub fn bernoulli(&mut self, probability: f64) -> bool {
        self.0.random_bool(probability)
    }

    pub fn below(&mut self, end: usize) -> usize {
        self.0.random_range(0..end)
    }

    /// Ten to a power in this range.
    pub fn power(&mut self, from: f64, to: f64) -> f64 {
        10f64.powf(self.0.random_range(from..to))
    }

    pub fn normal(&mut self) -> f64 {
        normal(&mut self.0)
    }
}

/// The outcome of each seed. The seeds are the `quick` ones, unless the environment has a range such as `SWEEP=0..20000`.
pub fn for_each_seed<T: Send>(quick: Range<u64>, run: impl Fn(u64) -> T + Sync) -> Vec<T> {
    let seeds = std::env::var("SWEEP").map_or(quick, |range| {
        let (first, end) = range.split_once("..").expect("a range such as 0..20000");
        first.parse().unwrap()..end.parse().unwrap()
    });
    let next = AtomicU64::new(seeds.start);
    // Each thread has a pool of its own, so that no fit waits behind another's.
    let work = || {
        let own = std::iter::from_fn(|| Some(next.fetch_add(1, Relaxed)).filter(|seed| *seed < seeds.end));
        on_threads(1, || own.map(&run).collect::<Vec<_>>())
    };
    std::thread::scope(|scope| {
        let threads: Vec<_> = (0..rayon::current_num_threads()).map(|_| scope.spawn(work)).collect();
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    })
}
