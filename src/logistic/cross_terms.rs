//! Supplements a stream's diagonal Hessian with its full rows for the intercept and a few large-scale columns.
//!
//! A column that drifts, such as a timestamp, is nearly constant within a chunk. With a diagonal Hessian its
//! coefficient would stay where the first chunks left it, and the other coefficients would compensate in each later
//! chunk. So the Hessian of each output is approximated as UᵀU + D, where UᵀU is the low-rank part that those few
//! columns explain, and D is the diagonal of the remainder.

use ndarray::{Array2, ArrayView1, ArrayViewMut1, Axis, s};

use crate::{
    classifier::stream_history::MAX_LARGE_COLUMNS,
    error::Result,
    numeric::{cholesky::Cholesky, vector::add_scaled},
    optimize::Design,
};

#[derive(Clone, Debug, Default)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub(super) struct CrossTerms {
    /// For the intercept and each large-scale column: its row index in θ, and its row of the Hessian, laid out like θ.
    rows: Vec<(usize, Vec<f64>)>,
}

/// The factor U of the Hessian approximation UᵀU + D, for each output.
pub(super) struct LowRankFactors(Vec<Array2<f64>>);

impl CrossTerms {
    /// Adds the Hessian rows of a chunk, given the `curvatures` of each of its rows for each output. Any of the `large`
    /// columns that are not yet tracked are added, up to a limit.
    pub(super) fn add(&mut self, large: &[(u32, f64)], design: &Design<'_>, curvatures: &[f64]) {
        let outputs = curvatures.len() / design.rows();
        let indices_to_track = large.iter().flat_map(|&(column, _)| [0, column as usize + 1]);
        for index in indices_to_track {
            if self.rows.len() <= MAX_LARGE_COLUMNS && self.rows.iter().all(|row| row.0 != index) {
                // The new column's cross terms in the earlier chunks are taken as 0, on both sides of the diagonal.
                self.rows.iter_mut().for_each(|row| row.1[index * outputs..][..outputs].fill(0.0));
                self.rows.push((index, vec![0.0; design.size() * outputs]));
            }
        }
        let mut reader = design.reader();
        for (index, entries) in &mut self.rows {
            let mut factors = curvatures.to_vec();
            for (row, factors) in factors.chunks_mut(outputs).enumerate() {
                let value =
                    index.checked_sub(1).map_or(design.constant, |column| reader.row(row).get(column));
                factors.iter_mut().for_each(|factor| *factor *= value);
            }
            add_scaled(entries, 1.0, &design.transposed(&factors));
        }
    }

    /// Computes the factor U for each output from the stored rows and the Hessian's `diagonal`.
    pub(super) fn low_rank_factors(&self, diagonal: &[f64], outputs: usize) -> Result<LowRankFactors> {
        let indices: Vec<usize> = self.rows.iter().map(|row| row.0).collect();
        let of_output = |output: usize| {
            let entry = |(row, index): (usize, usize)| {
                let entries = if indices[row] == index { diagonal } else { &self.rows[row].1 };
                entries[index * outputs + output]
            };
            let rows = Array2::from_shape_fn((indices.len(), diagonal.len() / outputs), entry);
            let block = Vec::from_iter(rows.select(Axis(1), &indices).iter().copied());
            Ok(Cholesky::new(&block, indices.len(), &|| Ok(()))?.inverse_root(&|| Ok(()))?.t().dot(&rows))
        };
        let count = if indices.is_empty() { 0 } else { outputs };
        (0..count).map(of_output).collect::<Result<_>>().map(LowRankFactors)
    }

    /// Whether cross terms loaded from a file match a model with this number of `outputs` and `width` columns.
    #[cfg(feature = "serde")]
    pub(super) fn is_valid(&self, outputs: usize, width: usize) -> bool {
        self.rows.len() <= MAX_LARGE_COLUMNS + 1
            && self
                .rows
                .iter()
                .all(|(index, entries)| *index <= width && entries.len() == (width + 1) * outputs)
    }
}

impl LowRankFactors {
    /// Replaces `product`, which is the Hessian's `diagonal` times `v`, by (UᵀU + D)v. All three are laid out like θ.
    pub(super) fn complete(&self, diagonal: &[f64], v: &[f64], product: &mut [f64]) {
        let outputs = self.0.len();
        for (output, factor) in self.0.iter().enumerate() {
            let own = s![output..;outputs];
            let [diagonal, v] = [diagonal, v].map(|values| ArrayView1::from(values).slice_move(own));
            let rest = (&diagonal - factor.pow2().sum_axis(Axis(0))).mapv_into(|entry| entry.max(0.0));
            ArrayViewMut1::from(&mut *product)
                .slice_mut(own)
                .assign(&(factor.t().dot(&factor.dot(&v)) + rest * v));
        }
    }
}
