//! The crate's one source of randomness: a named, portable generator, always seeded.

use rand::{SeedableRng, rngs::Xoshiro256PlusPlus};

pub(crate) type Generator = Xoshiro256PlusPlus;

pub(crate) fn generator(seed: u64) -> Generator {
    Generator::seed_from_u64(seed)
}
