//! Decides whether some direction raises a margin and lowers none, by non-negative least squares.
//!
//! Let each row of A give one margin as a function of θ, and let r = Aᵀ(1 + λ) be as short as possible over λ ≥ 0. At that minimum
//! Ar ≥ 0, so an r other than 0 is such a direction. And any direction d with Ad ≥ 0 and entries in [−1, 1] raises the margins by
//! at most (1 + λ)ᵀAd = r·d ≤ ‖r‖₁ in all, so a short r proves that there is none.
//!
//! Columns are scaled to a typical size of 1, and then rows to a 1-norm of 1, so that neither units nor outliers matter.

use super::margins::{Margin, Margins};
use crate::{
    error::Result,
    numeric::{
        nnls::Nnls,
        vector::{dot, largest},
    },
    optimize::Loss,
    util::{memory::require_memory, sorting::sort_by_number},
};

/// The passes over the rows after which the question counts as undecided. A few are usually enough.
const MAX_ROUNDS: usize = 200;
/// The falling margins that a round considers, beyond one for each parameter.
const EXTRA_CANDIDATES: usize = 50;
/// A scaled margin falls if it changes by less than this times the direction's largest entry. Rounding stays well above it.
const FALL: f64 = -1e-12;
/// The classes overlap if no direction can raise a scaled margin by this much.
const MIN_RISE: f64 = 1e-4;

/// The margins with their columns and rows scaled: the matrix A.
struct ScaledMargins<'a> {
    margins: &'a Margins<'a>,
    column_factors: Vec<f64>,
    row_factors: Vec<f64>,
}

/// Whether the classes are separated, completely or not. `None` if rounding leaves that undecided.
pub(super) fn has_separating_direction(margins: &Margins<'_>) -> Result<Option<bool>> {
    let scaled = ScaledMargins::new(margins);
    let sum = scaled.sum_of_rows();
    let max_candidates = sum.len() + EXTRA_CANDIDATES;
    // The candidates, the active rows, Q and R.
    require_memory("the check for separation", 4 * max_candidates * sum.len())?;
    let mut solver = Nnls::new(sum);
    for _ in 0..MAX_ROUNDS {
        if is_short(&solver.summed_residual()) {
            return Ok(Some(false));
        }
        let residual = solver.projected_residual();
        let direction = scaled.unscaled(&residual);
        let mut falling = scaled.changes_below(&direction, fall_threshold(&residual));
        if falling.is_empty() {
            return Ok(margins.is_separating(&direction).then_some(true));
        }
        sort_by_number(&mut falling, |margin| margin.size);
        let mut candidates =
            Vec::from_iter(falling.iter().take(max_candidates).map(|margin| scaled.row(margin)));
        while let Some(index) = steepest_fall(&candidates, &solver.projected_residual()) {
            margins.design.monitor.poll()?;
            solver.add(candidates.swap_remove(index));
        }
    }
    Ok(None)
}

fn is_short(residual: &[f64]) -> bool {
    residual.iter().map(|value| value.abs()).sum::<f64>() <= MIN_RISE
}

fn fall_threshold(residual: &[f64]) -> f64 {
    FALL * largest(residual.iter().map(|value| value.abs()))
}

/// The index of the row of A that falls most along `residual`, unless none falls or the residual is short enough already.
fn steepest_fall(rows: &[Vec<f64>], residual: &[f64]) -> Option<usize> {
    let (index, change) =
        rows.iter().map(|row| dot(row, residual)).enumerate().min_by(|a, b| a.1.total_cmp(&b.1))?;
    (change < fall_threshold(residual) && !is_short(residual)).then_some(index)
}

impl<'a> ScaledMargins<'a> {
    fn new(margins: &'a Margins<'a>) -> Self {
        let inverse = |size: &f64| if *size > 0.0 { size.recip() } else { 0.0 };
        let column_factors: Vec<f64> = margins.typical_sizes().iter().map(inverse).collect();
        let row_factors = margins.design.score_magnitudes(&column_factors).iter().map(inverse).collect();
        Self { margins, column_factors, row_factors }
    }

    /// The outputs that a margin depends on, with their signs.
    fn signed_outputs(&self, &Margin { row, other, .. }: &Margin) -> Vec<(usize, f64)> {
        match self.margins.loss.outputs() {
            1 => vec![(0, 1.0 - 2.0 * other as f64)],
            _ => vec![(self.margins.loss.targets[row], 1.0), (other, -1.0)],
        }
    }

    /// Multiplies each entry of a vector that is shaped as θ by its column's factor.
    fn unscaled(&self, vector: &[f64]) -> Vec<f64> {
        let outputs = self.margins.loss.outputs();
        vector.iter().enumerate().map(|(at, value)| value * self.column_factors[at / outputs]).collect()
    }

    /// Aᵀ1.
    fn sum_of_rows(&self) -> Vec<f64> {
        let outputs = self.margins.loss.outputs();
        let mut factors = vec![0.0; self.margins.design.rows() * outputs];
        for margin in self.margins.of(&factors.clone()) {
            for (output, sign) in self.signed_outputs(&margin) {
                factors[margin.row * outputs + output] += sign * self.row_factors[margin.row];
            }
        }
        self.unscaled(&self.margins.design.transposed(&factors))
    }

    /// The margins whose scaled change along `direction` is below `threshold`, each with that change as its size.
    fn changes_below(&self, direction: &[f64], threshold: f64) -> Vec<Margin> {
        let scaled = |margin: Margin| Margin { size: margin.size * self.row_factors[margin.row], ..margin };
        let scores = self.margins.design.scores(direction);
        self.margins.of(&scores).map(scaled).filter(|margin| margin.size < threshold).collect()
    }

    /// The row of A for one margin.
    fn row(&self, margin: &Margin) -> Vec<f64> {
        let (design, outputs) = (self.margins.design, self.margins.loss.outputs());
        let signed_outputs = self.signed_outputs(margin);
        let mut row = vec![0.0; self.column_factors.len() * outputs];
        let mut reader = design.reader();
        let features = reader.row(margin.row).iter().map(|(column, value)| (column + 1, value));
        for (column, value) in [(0, design.constant)].into_iter().chain(features) {
            for (output, sign) in &signed_outputs {
                row[column * outputs + output] =
                    sign * value * self.column_factors[column] * self.row_factors[margin.row];
            }
        }
        row
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        linalg::features::AsFeatures,
        logistic::loss::LogLoss,
        optimize::{Design, OffsetLimit},
        progress::Monitor,
    };

    #[test]
    fn overlap_is_told_from_separation_however_far_a_row_lies() {
        for (targets, rises) in [
            ([0, 0, 1, 1, 1, 1], true),
            ([0, 0, 1, 0, 1, 1], false),
            ([0, 0, 1, 1, 1, 0], false),
            ([0, 1, 0, 2, 1, 2], true),
            ([0, 1, 2, 0, 2, 1], false),
        ] {
            for last in [3.0, 1e10] {
                let x = ndarray::array![[-1.0], [0.0], [0.0], [1.0], [2.0], [last]];
                let classes = 1 + targets.iter().max().unwrap();
                let loss =
                    LogLoss { classes, targets: targets.into(), costs: vec![1.0; 6], offsets: Vec::new() };
                let monitor = Monitor::default();
                let design = Design::new(x.as_features(), true, OffsetLimit::ROUNDING, &monitor);
                let found = has_separating_direction(&Margins::new(&design, &loss));
                assert_eq!(found.unwrap(), Some(rises), "{targets:?}, {last}");
            }
        }
    }
}
