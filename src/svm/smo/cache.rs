//! Kernel rows over the active rows only, so that parking makes room for more of them.
//!
//! The first touch of a small page costs several times as much as computing the values on it, so
//! the rows live in one mapping that asks for huge pages. Only what is written takes up memory.

use std::marker::PhantomData;

use memmap2::{MmapMut, MmapOptions};
use rayon::prelude::*;

use crate::{
    linalg::simd::{PADDING, Real},
    svm::kernel::gram::Terms,
};

const ABSENT: u32 = u32::MAX;

pub(super) struct Cache<T> {
    budget_bytes: usize,
    memory: Option<MmapMut>,
    /// The padded length of a row.
    stride: usize,
    /// The slot of each row of the problem.
    slots: Vec<u32>,
    /// The row in each slot, and the round in which it was last used.
    owners: Vec<(usize, usize)>,
    round: usize,
    values: PhantomData<T>,
}

impl<T: Real> Cache<T> {
    pub(super) fn new(rows: usize, budget_bytes: usize) -> Self {
        let stride = rows.next_multiple_of(PADDING);
        let budget_bytes =
            budget_bytes.min(rows.saturating_mul(stride).saturating_mul(size_of::<T>())) / 64 * 64;
        let slots = vec![ABSENT; rows];
        Self { budget_bytes, memory: None, stride, slots, owners: Vec::new(), round: 0, values: PhantomData }
    }

    /// The number of rows that fit.
    pub(super) fn capacity(&self) -> usize {
        self.budget_bytes / (self.stride * size_of::<T>()).max(1)
    }

    pub(super) fn len(&self) -> usize {
        self.owners.len()
    }

    pub(super) fn contains(&self, row: usize) -> bool {
        self.slots[row] != ABSENT
    }

    pub(super) fn get(&self, row: usize) -> Option<&[T]> {
        let slot = Some(self.slots[row]).filter(|&slot| slot != ABSENT)? as usize;
        Some(&bytemuck::cast_slice(self.memory.as_deref()?)[slot * self.stride..][..self.stride])
    }

    /// Maps the memory, halving the budget for as long as the system refuses it.
    fn map(&mut self) {
        while self.memory.is_none() && self.capacity() > 0 {
            self.memory = MmapOptions::new().len(self.budget_bytes).no_reserve_swap().map_anon().ok();
            match &self.memory {
                #[cfg(target_os = "linux")]
                Some(memory) if memory.len() > 8 << 20 => drop(memory.advise(memmap2::Advice::HugePage)),
                Some(_) => {}
                None => self.budget_bytes = self.budget_bytes / 128 * 64,
            }
        }
    }

    /// Sorts `(row, factor)` pairs into rows to read and rows to compute. Those of the latter that
    /// are `wanted` get a slot, which the caller must fill, if one is unused in this round.
    pub(super) fn terms(&mut self, moves: &[(usize, f64)], wanted: impl Fn(usize) -> bool) -> Terms<'_, T> {
        self.round += 1;
        let (hits, misses): (Vec<_>, Vec<_>) = moves.iter().partition(|(row, _)| self.contains(*row));
        hits.iter().for_each(|&(row, _)| self.owners[self.slots[row] as usize].1 = self.round);
        let (mut misses, unwanted): (Vec<_>, Vec<_>) = misses.into_iter().partition(|&(row, _)| wanted(row));
        if !misses.is_empty() {
            self.map();
        }
        let slots = self.free_slots(misses.len());
        for (&slot, &(row, _)) in slots.iter().zip(&misses) {
            (self.slots[row], self.owners[slot]) = (slot as u32, (row, self.round));
        }
        misses.extend(unwanted);

        let mut terms = Terms::computed(misses);
        let values: &mut [T] = self.memory.as_deref_mut().map_or(&mut [], bytemuck::cast_slice_mut);
        let mut rows: Vec<_> = values.chunks_exact_mut(self.stride.max(1)).take(self.owners.len()).collect();
        terms.keep = slots.iter().map(|&slot| std::mem::take(&mut rows[slot])).collect();
        let stored = |&(row, factor): &(usize, f64)| {
            (T::of(factor), &*std::mem::take(&mut rows[self.slots[row] as usize]))
        };
        terms.stored = hits.iter().map(stored).collect();
        terms
    }

    /// Up to `count` slots: new ones, and then those that have gone unused the longest.
    fn free_slots(&mut self, count: usize) -> Vec<usize> {
        let used = self.owners.len();
        let mut slots: Vec<usize> = (used..self.capacity()).take(count).collect();
        if slots.len() < count {
            let mut old: Vec<usize> = (0..used).filter(|&slot| self.owners[slot].1 < self.round).collect();
            old.sort_by_key(|&slot| self.owners[slot].1);
            old.truncate(count - slots.len());
            old.iter().for_each(|&slot| self.slots[self.owners[slot].0] = ABSENT);
            slots.extend(old);
        }
        self.owners.resize((used + count).min(self.capacity()), (0, 0));
        slots
    }

    /// Keeps the given ascending places of each row, and only the rows that are still `active`.
    pub(super) fn compact(&mut self, places: &[usize], active: &[usize]) {
        let (old, new) = (self.stride, places.len().next_multiple_of(PADDING));
        self.stride = new;
        let Some(memory) = &mut self.memory else { return };
        let values: &mut [T] = bytemuck::cast_slice_mut(memory);
        let stays: Vec<bool> = self.owners.iter().map(|(row, _)| active.binary_search(row).is_ok()).collect();
        values.par_chunks_exact_mut(old).zip(&stays).filter(|(_, stays)| **stays).for_each(|(row, _)| {
            let (groups, rest) = places.as_chunks::<PADDING>();
            for (at, group) in groups.iter().enumerate() {
                let values = group.map(|from| row[from]);
                row[at * PADDING..][..PADDING].copy_from_slice(&values);
            }
            (groups.len() * PADDING..).zip(rest).for_each(|(to, &from)| row[to] = row[from]);
        });
        for (slot, owner) in std::mem::take(&mut self.owners).into_iter().enumerate() {
            self.slots[owner.0] = if stays[slot] { self.owners.len() as u32 } else { ABSENT };
            if stays[slot] {
                values.copy_within(slot * old..slot * old + new, self.owners.len() * new);
                self.owners.push(owner);
            }
        }
    }

    /// Forgets every row, and prepares for rows of this length.
    pub(super) fn clear(&mut self, length: usize) {
        self.owners.drain(..).for_each(|(row, _)| self.slots[row] = ABSENT);
        self.stride = length.next_multiple_of(PADDING);
    }
}
