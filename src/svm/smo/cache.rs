//! The LRU cache of kernel rows. Its columns are in the order of [`Shrinking`](super::shrinking::Shrinking), with the
//! active rows first.

use std::marker::PhantomData;

use crate::{
    kernel::terms::Terms,
    numeric::{
        simd::{PADDING, Real},
        vector::gather,
    },
    util::{
        pages::{HUGE_PAGE, Pages},
        parallel::InParallel,
        sorting::sort_by_number,
    },
};

/// The bytes per row that must remain available for the solver's other allocations once the cache is mapped.
const SPARE_BYTES_PER_ROW: usize = 200;
const ABSENT: u32 = u32::MAX;

#[derive(Clone, Copy, Default)]
struct Slot {
    row: usize,
    /// The round in which the slot was last used.
    used: usize,
    /// The number of columns that the slot holds.
    length: usize,
}

/// The `(row, factor)` terms of a sum, divided by how the cache serves them.
#[derive(Default)]
struct Plan {
    /// Rows whose values are in the cache.
    hits: Vec<(usize, f64)>,
    /// Rows whose values are to be computed and stored in a slot.
    fills: Vec<(usize, f64)>,
    /// Rows whose values are computed and then discarded.
    misses: Vec<(usize, f64)>,
}

pub(super) struct Cache<T> {
    budget_bytes: usize,
    memory: Option<Pages>,
    /// The number of active rows.
    length: usize,
    /// The number of values that a slot can hold.
    stride: usize,
    /// The slot of each row of the problem, or [`ABSENT`].
    positions: Vec<u32>,
    slots: Vec<Slot>,
    /// The bytes that have been written to.
    touched: usize,
    round: usize,
    values: PhantomData<T>,
}

/// The slot size for rows of `length` values. It is padded so that whole SIMD vectors can be read from any column.
fn stride(length: usize) -> usize {
    length.next_multiple_of(PADDING) + PADDING
}

impl<T: Real> Cache<T> {
    pub(super) fn new(rows: usize, active: usize, budget_bytes: usize) -> Self {
        Self {
            budget_bytes: budget_bytes.min(rows.saturating_mul(stride(rows) * size_of::<T>())),
            memory: None,
            length: active,
            stride: stride(active),
            positions: vec![ABSENT; rows],
            slots: Vec::new(),
            touched: 0,
            round: 0,
            values: PhantomData,
        }
    }

    /// The number of columns in use, which is the number of active rows.
    pub(super) fn columns(&self) -> usize {
        self.length
    }

    /// The number of kernel rows that fit in the budget.
    pub(super) fn capacity(&self) -> usize {
        self.budget_bytes / (self.stride * size_of::<T>())
    }

    pub(super) fn len(&self) -> usize {
        self.slots.len()
    }

    /// Whether `rows` more rows can be cached without writing to new memory pages.
    pub(super) fn has_touched(&self, rows: usize) -> bool {
        (self.len() + rows).min(self.capacity()) * self.stride * size_of::<T>() <= self.touched
    }

    fn held(&self, row: usize) -> usize {
        self.slots.get(self.positions[row] as usize).map_or(0, |slot| slot.length)
    }

    pub(super) fn contains(&self, row: usize) -> bool {
        self.held(row) >= self.length
    }

    pub(super) fn get(&self, row: usize) -> Option<&[T]> {
        let values = self.memory.as_ref().filter(|_| self.contains(row))?.values();
        Some(&values[self.positions[row] as usize * self.stride..][..self.length])
    }

    /// Maps the cache's memory, halving the budget for as long as the system refuses it. Under a memory limit, the same
    /// amount again must remain for the rest of the fit, plus [`SPARE_BYTES_PER_ROW`] for each row.
    fn map(&mut self) {
        while self.memory.is_none() && self.capacity() > 0 {
            let spare =
                Pages::new(self.budget_bytes.saturating_add(SPARE_BYTES_PER_ROW * self.positions.len()));
            self.memory = spare.as_ref().and_then(|_| Pages::new(self.budget_bytes));
            if self.memory.is_none() {
                self.budget_bytes /= 2;
            }
        }
    }

    /// Divides the `(row, factor)` pairs in `steps` into rows to read and rows to compute, for the active columns from
    /// `first` on. `should_cache` tells which new rows to store. Slots count as filled from this call on, so the terms
    /// must be summed before the cache is read again.
    pub(super) fn terms(
        &mut self,
        steps: &[(usize, f64)],
        first: usize,
        should_cache: impl Fn(usize) -> bool,
    ) -> Terms<'_, T> {
        let Plan { hits, fills, misses } = self.plan(steps, first, should_cache);
        debug_assert!(
            self.slots.iter().enumerate().all(|(at, slot)| self.positions[slot.row] as usize == at)
        );
        let values = self.memory.as_mut().map_or(&mut [][..], Pages::values_mut);
        let mut slots: Vec<_> = values.chunks_exact_mut(self.stride).take(self.slots.len()).collect();
        let mut lend = |row: usize| &mut std::mem::take(&mut slots[self.positions[row] as usize])[first..];
        Terms {
            keep: fills.iter().map(|&(row, _)| lend(row)).collect(),
            stored: hits.iter().map(|&(row, factor)| (factor, &*lend(row))).collect(),
            ..Terms::computed(fills.into_iter().chain(misses))
        }
    }

    /// Decides how to serve each of `steps`. A row is stored if its slot already holds all columns before `first`, or
    /// if `should_cache` accepts it and some slot is unused in this round.
    fn plan(&mut self, steps: &[(usize, f64)], first: usize, should_cache: impl Fn(usize) -> bool) -> Plan {
        self.round += 1;
        let mut plan = Plan::default();
        let mut newcomers = Vec::new();
        for &step @ (row, _) in steps {
            match self.slots.get_mut(self.positions[row] as usize) {
                Some(slot) if slot.length >= first => {
                    if slot.length >= self.length {
                        plan.hits.push(step)
                    } else {
                        plan.fills.push(step)
                    }
                    slot.used = self.round;
                    slot.length = slot.length.max(self.length);
                }
                None if first == 0 && should_cache(row) => newcomers.push(step),
                _ => plan.misses.push(step),
            }
        }
        let free = self.free_slots(newcomers.len());
        for (&slot, &(row, _)) in free.iter().zip(&newcomers) {
            self.positions[row] = slot as u32;
            self.slots[slot] = Slot { row, used: self.round, length: self.length };
        }
        plan.misses.extend(newcomers.drain(free.len()..));
        plan.fills.extend(newcomers);
        plan
    }

    /// Frees up to `count` slots: first new ones, and then the least recently used.
    fn free_slots(&mut self, count: usize) -> Vec<usize> {
        if count > 0 {
            self.map();
        }
        let used = self.slots.len();
        let mut free: Vec<usize> = (used..self.capacity()).take(count).collect();
        if free.len() < count {
            let mut old: Vec<usize> = (0..used).filter(|&slot| self.slots[slot].used < self.round).collect();
            sort_by_number(&mut old, |&slot| self.slots[slot].used as f64);
            old.truncate(count - free.len());
            old.iter().for_each(|&slot| self.positions[self.slots[slot].row] = ABSENT);
            free.extend(old);
        }
        self.slots.resize((used + count).min(self.capacity()), Slot::default());
        self.touch(self.slots.len() * self.stride * size_of::<T>());
        free
    }

    /// Writes to each new page in the first `bytes`, one page per task. Otherwise threads that fault on the same new
    /// page would each clear one.
    fn touch(&mut self, bytes: usize) {
        let end = bytes.next_multiple_of(HUGE_PAGE);
        if end > self.touched
            && let Some(memory) = &mut self.memory
        {
            memory.values_mut::<u8>()[self.touched..end]
                .chunks_mut(HUGE_PAGE)
                .in_parallel()
                .for_each(|page| page[0] = 0);
            self.touched = end;
        }
    }

    /// Permutes the active columns into `order`, of which the first `active` stay active. Rows for which `stay` is true
    /// keep the other columns too, for when those are unshrunk. The other rows lose their values.
    pub(super) fn reorder(&mut self, order: &[usize], active: usize, stay: impl Fn(usize) -> bool) {
        for slot in self.slots.iter_mut().filter(|slot| slot.length < order.len() || !stay(slot.row)) {
            *slot = Slot { row: slot.row, ..Slot::default() };
        }
        let values: &mut [T] = self.memory.as_mut().map_or(&mut [], Pages::values_mut);
        let rows = values.chunks_exact_mut(self.stride).zip(&self.slots);
        rows.filter(|(_, slot)| slot.length > 0).in_parallel().for_each_init(Vec::new, |old, (row, _)| {
            row[..order.len()].clone_into(old);
            gather(row, old, order);
        });
        self.length = active;
    }

    /// Keeps only the given `columns` of the rows for which `stay` is true, so that more rows fit.
    pub(super) fn compact(&mut self, columns: &[usize], stay: impl Fn(usize) -> bool) {
        let old = self.stride;
        let new = stride(columns.len());
        // The old offset of each row that stays.
        let mut sources = Vec::new();
        for (at, slot) in std::mem::take(&mut self.slots).into_iter().enumerate() {
            self.positions[slot.row] = ABSENT;
            if slot.length >= self.length && stay(slot.row) {
                self.positions[slot.row] = sources.len() as u32;
                self.slots.push(Slot { length: columns.len(), ..slot });
                sources.push(at * old);
            }
        }
        self.stride = new;
        self.length = columns.len();
        let values: &mut [T] = self.memory.as_mut().map_or(&mut [], Pages::values_mut);
        let mut done = 0;
        while let Some(&start) = sources.get(done) {
            // Rows are moved in parallel, as many at a time as fit below the first of them.
            let end = (start / new).min(sources.len());
            if end > done {
                let (below, above) = values.split_at_mut(start);
                let rows = below[done * new..].chunks_exact_mut(new).zip(&sources[done..end]);
                rows.in_parallel()
                    .for_each(|(out, source)| gather(out, &above[source - start..][..old], columns));
            } else {
                let row = values[start..][..old].to_vec();
                gather(&mut values[done * new..], &row, columns);
            }
            done = end.max(done + 1);
        }
    }

    /// Extends the active columns to the first `active`. If the slots are too short for that, the cache is emptied.
    pub(super) fn lengthen(&mut self, active: usize) {
        self.length = active;
        if stride(active) > self.stride {
            self.slots.drain(..).for_each(|slot| self.positions[slot.row] = ABSENT);
            self.stride = stride(active);
        }
    }
}
