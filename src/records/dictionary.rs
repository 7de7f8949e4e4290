//! Distinct strings in one buffer, numbered in the order in which they were first seen.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

#[derive(Clone, Debug, Default)]
pub(crate) struct Dictionary {
    text: String,
    /// The offset in `text` at which each string ends.
    ends: Vec<usize>,
    indices: HashTable<u32>,
    hasher: RandomState,
}

/// The peak memory for each string of a dictionary that is growing, in 8-byte numbers, without its text.
pub(crate) const NUMBERS_PER_ENTRY: usize = 5;

#[inline]
fn entry<'a>(text: &'a str, ends: &[usize], index: usize) -> &'a str {
    &text[index.checked_sub(1).map_or(0, |before| ends[before])..ends[index]]
}

impl Dictionary {
    /// A dictionary of the `distinct` strings, each with its index in that list.
    pub(crate) fn of(distinct: &[String]) -> Self {
        let mut dictionary = Self::default();
        for text in distinct {
            dictionary.insert(text);
        }
        dictionary
    }

    pub(crate) fn len(&self) -> usize {
        self.ends.len()
    }

    /// The peak memory of building a dictionary of this size, in 8-byte numbers.
    pub(crate) fn memory(&self) -> usize {
        NUMBERS_PER_ENTRY * self.len() + self.text.len() / 4
    }

    #[inline]
    pub(crate) fn get(&self, index: usize) -> &str {
        entry(&self.text, &self.ends, index)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &str> {
        (0..self.len()).map(|index| self.get(index))
    }

    #[inline]
    pub(crate) fn find(&self, text: &str) -> Option<usize> {
        let is_equal = |&index: &u32| {
            let start = (index as usize).checked_sub(1).map_or(0, |before| self.ends[before]);
            let own = &self.text.as_bytes()[start..self.ends[index as usize]];
            // Most cells are too short to repay a call of `memcmp`.
            own.len() == text.len()
                && own.iter().zip(text.as_bytes()).fold(0, |bits, (a, b)| bits | (a ^ b)) == 0
        };
        let found = self.indices.find(self.hasher.hash_one(text), is_equal);
        found.map(|&index| index as usize)
    }

    /// The index of `new`, which is added if it is not yet there.
    #[inline]
    pub(crate) fn insert(&mut self, new: &str) -> usize {
        self.find(new).unwrap_or_else(|| self.add(new))
    }

    fn add(&mut self, new: &str) -> usize {
        let index = self.len();
        let Self { text, ends, indices, hasher } = self;
        text.push_str(new);
        ends.push(text.len());
        let hash = |&index: &u32| hasher.hash_one(entry(text, ends, index as usize));
        indices.insert_unique(hasher.hash_one(new), index as u32, hash);
        index
    }

    /// Frees the hash table and any spare capacity. Afterwards only `get` and `iter` may be used.
    pub(crate) fn freeze(&mut self) {
        self.indices = HashTable::new();
        self.text.shrink_to_fit();
        self.ends.shrink_to_fit();
    }
}
