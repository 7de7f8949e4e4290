//! Kernel rows that the fits of a search compute once, between folds and values of C.
//!
//! A value's bits do not depend on which fit computes it, so results do not depend on timing.

use std::{
    borrow::Cow,
    sync::{Arc, OnceLock},
};

use super::{
    Kernel, Kind,
    function::{Function, Points},
    gram::Gram,
};
use crate::{classifier::samples::Rows, linalg::packed::Packed};

/// Roughly, the cycles that it takes to pick one value out of a shared row.
pub(super) const GATHER_COST: f64 = 1.5;

/// The `f32` kernel matrix of some rows, filled in a row at a time.
pub(crate) struct Table {
    function: Function,
    packed: Packed<f32>,
    rows: Vec<OnceLock<Vec<f32>>>,
}

/// A table, and the place in it of each row of a problem.
#[derive(Clone)]
pub(crate) struct Shared {
    table: Arc<Table>,
    pub(super) places: Vec<usize>,
}

impl Shared {
    /// The table that a search has for these rows, if it fits and reading it beats computing.
    /// `kernel` is as it was set, and `function` as it was resolved for these rows.
    pub(crate) fn find(rows: &Rows<'_>, kernel: &Kernel, function: &Function) -> Option<Self> {
        if !matches!(kernel.kind, Kind::Rbf | Kind::Polynomial(_) | Kind::Sigmoid) {
            return None;
        }
        // An automatic γ differs from fold to fold.
        let common = rows.memo.common.iter().filter(|_| kernel.gamma.is_some());
        let common = common.map(|(store, x, places)| (store, x, places.to_vec()));
        let own = rows.memo.own.iter().map(|store| (store, &rows.x, (0..rows.len()).collect()));
        let (store, x, places) = common
            .chain(own)
            .find(|(store, x, _)| 4 * x.nrows() * (x.nrows() + x.ncols().min(x.stored())) <= store.bytes)?;
        let table = store.get_or_make(|| {
            let packed = Packed::new(x, &function.layout(x));
            let points = Points::packed(function, Cow::Borrowed(&packed));
            let worthwhile = points.cost(function) > 2.5 * GATHER_COST
                && points.magnitudes(function).is_ok_and(|m| m.suits_single);
            worthwhile.then(|| {
                Arc::new(Table { function: function.clone(), packed, rows: vec![OnceLock::new(); x.nrows()] })
            })
        })?;
        let table = Option::clone(&table).filter(|table| table.function == *function)?;
        Some(Self { table, places })
    }

    pub(super) fn select(&self, rows: &[usize]) -> Self {
        Self { table: self.table.clone(), places: rows.iter().map(|&row| self.places[row]).collect() }
    }

    /// The table's rows for `sources`, which are computed if no fit has needed them yet.
    pub(super) fn rows(&self, sources: &[usize]) -> Vec<&[f32]> {
        let Table { function, packed, rows } = &*self.table;
        let places = sources.iter().map(|&source| self.places[source]);
        let missing: Vec<usize> = places.clone().filter(|&place| rows[place].get().is_none()).collect();
        if !missing.is_empty() {
            let mut fresh = vec![vec![0.0; rows.len()]; missing.len()];
            Gram::new(function, Points::packed(function, Cow::Borrowed(packed))).rows(
                &(0..rows.len()).collect::<Vec<_>>(),
                missing.clone(),
                fresh.iter_mut().map(Vec::as_mut_slice).collect(),
            );
            missing.iter().zip(fresh).for_each(|(&place, row)| _ = rows[place].set(row));
        }
        places.filter_map(|place| Some(rows[place].get()?.as_slice())).collect()
    }
}
