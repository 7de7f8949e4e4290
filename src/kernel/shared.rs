//! Kernel rows that a search computes once, and shares between folds and values of C.
//!
//! A value's bits do not depend on which fit computes it, so results do not depend on timing.

use std::{
    borrow::Cow,
    sync::{Arc, OnceLock},
};

use super::{
    function::{Function, Kind},
    magnitudes::Magnitudes,
    matrix::{KernelMatrix, Table},
    points::Points,
};
use crate::{
    classifier::{
        samples::Rows,
        search_cache::{KernelTable, TableStore},
    },
    error::Result,
    linalg::{features::Features, used_columns::WithoutEmptyColumns},
    numeric::cycles,
    progress::Monitor,
    tiles::packed::Packed,
};

/// A table is used only if computing a value costs over this many times as much as gathering it from a cached row. A
/// table is far larger than the CPU cache, so its own gathers are slower. It pays from about 170 dense columns.
const MIN_GAIN: f64 = 9.0;

/// A search's table of kernel rows, and the position in it of each row of one problem.
#[derive(Clone)]
pub(crate) struct Shared<'a> {
    table: Arc<KernelTable>,
    positions: Vec<usize>,
    function: &'a Function,
    monitor: &'a Monitor,
}

impl<'a> Shared<'a> {
    /// Finds the search's table for `rows`, if it fits in memory and reading it is faster than computing. An automatic
    /// γ differs from fold to fold, so all folds share one table only if γ `is_given`.
    pub(crate) fn find(
        rows: &Rows<'_>,
        function: &'a Function,
        is_given: bool,
        monitor: &'a Monitor,
    ) -> Option<Self> {
        // The linear kernel's values depend on each fold's own shift.
        let key = function.path_key().filter(|_| function.kind != Kind::Linear)?;
        let cache = &rows.cache;
        let common = cache.common_table.iter().filter(|_| is_given);
        let common = common.map(|common| (&common.store, &common.x, common.positions.to_vec()));
        let own = cache.path_table.iter().map(|store| (store, &rows.x, (0..rows.len()).collect()));
        let (store, x, positions) = common.chain(own).find(|(store, x, _)| fits(store, x))?;
        let table = store.get_or_make(&cache.key(key), || empty_table(function, x))?;
        Some(Self { table, positions, function, monitor })
    }

    pub(super) fn select(&self, rows: &[usize]) -> Self {
        let positions = rows.iter().map(|&row| self.positions[row]).collect();
        Self { table: self.table.clone(), positions, ..*self }
    }

    fn points(&self) -> Points<'_, f32> {
        Points::packed(self.function, Cow::Borrowed(&self.table.packed))
    }

    /// The magnitudes of the table's values, which were computed with the table's own shift.
    pub(super) fn magnitudes(&self) -> Result<Magnitudes> {
        let all = Magnitudes::of(&self.points(), self.function)?;
        let pick = |values: &[f64]| self.positions.iter().map(|&position| values[position]).collect();
        Ok(Magnitudes { sqrt_diagonal: pick(&all.sqrt_diagonal), roundings: pick(&all.roundings), ..all })
    }
}

/// Whether the memory budget of `store` covers the kernel matrix of `x` and its packed rows.
fn fits(store: &TableStore, x: &Features<'_>) -> bool {
    let values = x.nrows().saturating_mul(x.nrows()).saturating_add(2 * x.stored());
    values <= store.bytes / size_of::<f32>()
}

fn empty_table(function: &Function, x: &Features<'_>) -> Option<KernelTable> {
    let non_empty = WithoutEmptyColumns::of(x);
    let x = non_empty.features();
    let packed = Packed::new(&x, &function.layout(&x));
    let points = Points::packed(function, Cow::Borrowed(&packed));
    let pays = points.value_cycles(function) > MIN_GAIN * cycles::GATHER;
    let suits = pays && Magnitudes::of(&points, function).is_ok_and(|magnitudes| magnitudes.suits_single);
    suits.then(|| KernelTable { packed, rows: vec![OnceLock::new(); x.nrows()] })
}

impl Table for Shared<'_> {
    fn positions(&self) -> &[usize] {
        &self.positions
    }

    /// The table's rows for `sources`. Those that no fit has needed yet are computed first.
    fn rows(&self, sources: &[usize]) -> Result<Vec<&[f32]>> {
        let rows = &self.table.rows;
        let positions = sources.iter().map(|&source| self.positions[source]);
        let missing: Vec<usize> =
            positions.clone().filter(|&position| rows[position].get().is_none()).collect();
        if !missing.is_empty() {
            let all: Vec<usize> = (0..rows.len()).collect();
            let mut fresh = vec![vec![0.0; rows.len()]; missing.len()];
            let lines = fresh.iter_mut().map(Vec::as_mut_slice).collect();
            KernelMatrix::new(self.function, self.points(), self.monitor).rows(
                &all,
                missing.clone(),
                lines,
            )?;
            // Another fit may have stored the row first, with the same bits.
            missing.iter().zip(fresh).for_each(|(&position, row)| _ = rows[position].set(row));
        }
        Ok(positions
            .map(|position| rows[position].get().expect("the row was just filled").as_slice())
            .collect())
    }
}
