//! Computes the dot product or the RBF kernel between one row and many points.
//!
//! A *panel* is a block of points stored with one point in each SIMD lane. Each entry of the row is multiplied by all
//! points of a panel at once, and the row's zeros cost nothing.

use std::f64::consts::LOG2_E;

use crate::{
    error::Result,
    formula::{Measure, Points, Routine, Work},
    linalg::Row,
    numeric::{
        aligned::Aligned,
        math::exp2,
        simd::{Simd, dispatch},
        vector::{largest, sparse_add},
    },
    tiles::packed::Layout,
    util::memory::require_memory,
};

/// The number of points in a panel. Their sums fill four vectors on the widest instruction set.
const PANEL: usize = 32;
/// The number of vector accumulators that are kept in registers: enough to hide the latency of an addition.
const VECTORS: usize = 4;
/// The fraction of non-zero values below which the points are stored sparse. Adding the values one by one is then
/// faster than reading the zeros.
const SPARSE_DENSITY: f64 = 0.1;

pub(super) struct Panels {
    measure: Measure,
    layout: Layout,
    columns: Vec<usize>,
    /// The squared norm of each point, padded with zeros to the end of the last panel.
    squares: Vec<f64>,
    largest_square: f64,
    values: Values,
}

enum Values {
    /// All values, ordered by panel, then by column, then by point.
    Dense(Aligned<f64>),
    /// For each column, the points that are not 0 in it, and their values.
    Sparse(Vec<(Vec<u32>, Vec<f64>)>),
}

impl Panels {
    pub(super) fn new(points: &Points) -> Result<Self> {
        let rows = points.shifted()?;
        let (count, width) = rows.dim();
        let entries = (0..count).flat_map(|point| {
            let (columns, values) = rows.row(point);
            columns.iter().zip(values).map(move |(&column, &value)| (point, column as usize, value))
        });
        let values = if (rows.values().len() as f64) < SPARSE_DENSITY * count as f64 * width as f64 {
            // A list takes six words and grows by doubling, and an entry takes a word and a half.
            require_memory("a predictor", 12 * width + 3 * rows.values().len())?;
            let mut lists = vec![(Vec::new(), Vec::new()); width];
            entries.for_each(|(point, column, value)| lists[column].extend([(point as u32, value)]));
            Values::Sparse(lists)
        } else {
            require_memory("a predictor", count.next_multiple_of(PANEL) * width)?;
            let mut panels = Aligned::zeros(count.next_multiple_of(PANEL) * width);
            for (point, column, value) in entries {
                panels[(point / PANEL * width + column) * PANEL + point % PANEL] = value;
            }
            Values::Dense(panels)
        };
        let Points { measure, layout, columns, squares, .. } = points;
        let mut squares = squares.clone();
        squares.resize(count.next_multiple_of(PANEL), 0.0);
        Ok(Self {
            measure: *measure,
            layout: layout.clone(),
            columns: columns.clone(),
            largest_square: largest(squares.iter().copied()),
            squares,
            values,
        })
    }

    /// The position of the input `column` in `columns`, or `None` if every point is 0 in it.
    #[inline]
    fn position(&self, column: usize) -> Option<usize> {
        if self.columns.get(column) == Some(&column) {
            Some(column)
        } else {
            self.columns.binary_search(&column).ok()
        }
    }

    /// For an RBF kernel, turns the dot `products` of a row with the points of one panel into kernel values. `square`
    /// is ‖row‖².
    #[inline(always)]
    fn finish<S: Simd>(&self, simd: S, panel: usize, square: f64, products: &mut [f64; PANEL]) {
        let Measure::Rbf(gamma) = self.measure else { return };
        let squares = S::as_simd_f64s(&self.squares.as_chunks::<PANEL>().0[panel]).0;
        for (out, &own) in S::as_mut_simd_f64s(products).0.iter_mut().zip(squares) {
            let both = simd.add_f64s(simd.splat_f64s(square), own);
            let distance = simd.mul_add_e_f64s(simd.splat_f64s(-2.0), *out, both);
            let distance = simd.max_f64s(distance, simd.splat_f64s(0.0));
            *out = exp2::<f64, S>(simd, simd.mul_f64s(distance, simd.splat_f64s(-gamma * LOG2_E)));
        }
    }
}

/// Sets `out` to the dot products of a row, given by its `entries`, with the points of one `panel`.
#[inline(always)]
fn panel_products<S: Simd>(simd: S, panel: &[f64], entries: &[(usize, f64)], out: &mut [f64; PANEL]) {
    let lines = panel.as_chunks::<PANEL>().0;
    for (group, out) in S::as_mut_simd_f64s(out).0.as_chunks_mut::<VECTORS>().0.iter_mut().enumerate() {
        let mut sums = [simd.splat_f64s(0.0); VECTORS];
        for &(position, value) in entries {
            let points = &S::as_simd_f64s(&lines[position]).0.as_chunks::<VECTORS>().0[group];
            let value = simd.splat_f64s(value);
            for k in 0..VECTORS {
                sums[k] = simd.mul_add_e_f64s(value, points[k], sums[k]);
            }
        }
        *out = sums;
    }
}

impl Routine for Panels {
    #[cfg(feature = "onnx")]
    fn name(&self) -> &'static str {
        "panels"
    }

    fn reserve(&self, work: &mut Work) {
        work.entries.reserve(self.columns.len());
    }

    fn run(&self, row: Row<'_>, Work { entries, goes_backward, .. }: &mut Work, out: &mut [f64]) {
        let mut square = 0.0;
        self.layout.for_each_shifted(row, |column, value| {
            square += value * value;
            entries.extend(self.position(column).map(|position| (position, value)));
        });
        // No squared distance is above this, so if it is finite, all are.
        if self.measure != Measure::Product && !(2.0 * (square + self.largest_square)).is_finite() {
            return out.fill(f64::NAN);
        }
        if let Values::Sparse(lists) = &self.values {
            out.fill(0.0);
            entries.iter().for_each(|&(position, value)| {
                sparse_add(&lists[position].0, &lists[position].1, value, out)
            });
        }

        let length = PANEL * self.columns.len();
        let count = out.len().div_ceil(PANEL);
        let (whole, rest) = out.as_chunks_mut::<PANEL>();
        let mut last = [0.0; PANEL];
        last[..rest.len()].copy_from_slice(rest);
        // Each panel is finished immediately, because that work overlaps with loading the next panel.
        dispatch!(|simd| {
            for step in 0..count {
                let at = if *goes_backward { count - 1 - step } else { step };
                let out = whole.get_mut(at).unwrap_or(&mut last);
                if let Values::Dense(panels) = &self.values {
                    panel_products(simd, &panels[at * length..][..length], entries, out);
                }
                self.finish(simd, at, square, out);
            }
        });
        rest.copy_from_slice(&last[..rest.len()]);
    }
}
