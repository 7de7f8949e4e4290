//! Rows in the form that tiles read, and what their kernel values cost.

use std::borrow::Cow;

use super::function::{Function, Kind};
use crate::{
    linalg::features::Features,
    numeric::{cycles, simd::Real, vector::largest},
    tiles::{
        packed::{CANCELLATION_LIMIT, Packed},
        strip::{MAX_FIXED_SLOTS, computed_lanes},
    },
};

#[derive(Clone, Debug)]
pub(crate) enum Points<'a, T: Real> {
    Packed {
        rows: Cow<'a, Packed<T>>,
        /// Whether distances to these rows must be computed from differences, because ‖a‖² + ‖b‖² − 2a·b would cancel.
        by_differences: bool,
    },
    Plain {
        x: Features<'a>,
        /// For a precomputed kernel, the column that belongs to each row.
        columns: Vec<usize>,
    },
}

impl<'a, T: Real> Points<'a, T> {
    pub(crate) fn packed(function: &Function, rows: Cow<'a, Packed<T>>) -> Self {
        let exponent = function.gamma * largest(rows.squares.iter().copied());
        Self::Packed { rows, by_differences: function.kind == Kind::Rbf && exponent > CANCELLATION_LIMIT }
    }

    /// The estimated CPU cycles to compute one kernel value.
    pub(crate) fn value_cycles(&self, function: &Function) -> f64 {
        match (self, &function.kind) {
            (Self::Packed { rows, by_differences: true }, _)
                if rows.is_sparse() && rows.width > MAX_FIXED_SLOTS =>
            {
                cycles::MERGED_COLUMN * rows.product_columns()
            }
            (Self::Packed { rows, by_differences }, _) => {
                let columns = if *by_differences { rows.width as f64 } else { rows.product_columns() };
                cycles::TILE_BYTE * (columns + cycles::TILE_FINISH_COLUMNS) * size_of::<T>() as f64
            }
            (Self::Plain { x, .. }, Kind::Custom(_)) => cycles::CUSTOM_CALL + x.ncols() as f64,
            (Self::Plain { .. }, _) => cycles::PRECOMPUTED_VALUE,
        }
    }

    /// The estimated CPU cycles to load one row into a strip.
    pub(super) fn load_cycles(&self) -> f64 {
        let Self::Packed { rows, .. } = self else { return 0.0 };
        let column = match rows.is_sparse() {
            true if rows.width > MAX_FIXED_SLOTS => cycles::LOAD_WIDE_SPARSE,
            true => cycles::LOAD_SPARSE,
            false => cycles::LOAD_DENSE,
        };
        column * rows.product_columns()
    }

    /// The number of SIMD lanes left idle by `count` rows, in which more rows can be computed at no cost.
    pub(crate) fn spare_lanes(&self, count: usize) -> usize {
        computed_lanes::<T>(count, matches!(self, Self::Packed { rows, .. } if rows.is_sparse())) - count
    }
}
