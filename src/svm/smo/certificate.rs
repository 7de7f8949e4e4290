//! The proof that β solves the exact problem, although it was found with rounded kernel values.
//!
//! Each row has its own bound on the error of its gradient. If the row could violate the tolerance within that bound,
//! its gradient is recomputed in `f64` from β and the data. The reported KKT gap is the largest that the error bounds
//! allow.
//!
//! A gradient is p − Σⱼ βⱼ K(i, j), and has two sources of error:
//!
//! 1. The kernel values. Each has the same bits whenever it is used, so only the net change Δβ since the row was last
//!    exact counts, and not the path. [`Magnitudes`] bounds the root mean square error of each value. Different values
//!    round independently, so the error of their sum is that bound times the 2-norm of Δβ. One part, the rounding of
//!    the row's own norm, is common to the whole row and scales the sum itself.
//! 2. The additions, which are in `f64`. No partial sum exceeds the 1-norm of all the steps that β has taken, times the
//!    bound on the kernel. A recomputed row has none of this error.
//!
//! A local kernel skips negligible values. The bound on those, times the same 1-norm, is added in full. For the linear
//! kernel, the `drift` of Σβ counts too.
//!
//! The error bound is [`SAFETY`] times the total. Only duplicate rows would have correlated rounding errors, and those
//! are merged first. As a check on this argument, some rows are always recomputed. If any row turns out to have
//! exceeded its error bound, nothing that was computed in `f32` is trusted.

use super::{
    drift::{drift, rebalance},
    program::{GROUPS, Solution},
    state::{Extremes, State},
};
use crate::{
    error::Result,
    kernel::{exact::exact_sums, magnitudes::Magnitudes, space::Space},
    numeric::{
        simd::Real,
        vector::{evenly_spaced, largest},
    },
    report::StopReason,
};

/// The ratio of an error bound to the root mean square of the error. A sum of independent, bounded errors exceeds ten
/// times its root mean square with a probability below 1e-7 (Hoeffding), and in practice never.
pub(super) const SAFETY: f64 = 10.0;
/// The number of support vectors that are always recomputed after work in `f32`, as a check on the error bounds.
const SENTINELS: usize = 32;
/// Σβ is reset to 0 if its drift could use up more than this fraction of the tolerance.
const DRIFT_FRACTION: f64 = 0.05;

/// The accumulated length and number of the steps that β has taken since it was last examined. The starting point
/// counts as steps from 0.
#[derive(Clone, Copy, Default)]
pub(super) struct PathLength {
    /// Σ |step| · √K(x, x), where x is the row that moved.
    length: f64,
    steps: usize,
}

impl PathLength {
    pub(super) fn add(&mut self, steps: impl Iterator<Item = (usize, f64)>, sqrt_diagonal: &[f64]) {
        for (row, step) in steps {
            self.length += step.abs() * sqrt_diagonal[row];
            self.steps += 1;
        }
    }

    /// The rounding error of the additions for a row whose √K(x, x) is `root`, and whose |p| + |gradient| is `size`. At
    /// worst, partial sums grow steadily to half the accumulated length, because the steps of each sign balance.
    fn error(self, root: f64, size: f64) -> f64 {
        f64::ROUNDING * (root * self.length / 2.0 + size) * (self.steps as f64 / 3.0 + 1.0).sqrt()
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Verdict {
    Proven,
    /// The gradient has been corrected, and the solver should continue.
    NotYet,
    /// A gradient from `f32` had a larger error than its bound.
    Invalid,
}

/// Kβ as it was computed, and the error bound of each entry.
#[derive(Clone)]
pub(super) struct Known {
    pub sums: Vec<f64>,
    pub errors: Vec<f64>,
}

pub(super) struct Certificate<'a> {
    space: &'a Space<'a>,
    magnitudes: &'a Magnitudes,
    /// The relative rounding error of the precision in which the solver computes kernel values.
    rounding: f64,
    /// Whether any sum has come from `f32`.
    has_single: bool,
    /// The bound on what the solver's sums skip, per unit of |β|.
    skipped: f64,
    tolerance: f64,
    error_bounds: Vec<f64>,
    /// β when the error bounds were last updated.
    beta: Vec<f64>,
    /// Kβ when the error bounds were last updated.
    sums: Vec<f64>,
    is_valid: bool,
    /// Whether the solver has reached its iteration limit before converging, so that violating rows are not worth
    /// recomputing.
    is_cut_short: bool,
}

impl<'a> Certificate<'a> {
    /// Creates the certificate for a solver that starts from `state`. `known` has the sums Kβ and their error bounds,
    /// if an earlier run computed them.
    pub(super) fn new<T: Real>(
        space: &'a Space<'a>,
        magnitudes: &'a Magnitudes,
        state: &State<'_>,
        known: Option<&Known>,
        tolerance: f64,
    ) -> Self {
        let zeros = || vec![0.0; state.len()];
        let beta = if known.is_some() { state.beta.clone() } else { zeros() };
        let Known { sums, errors: error_bounds } =
            known.cloned().unwrap_or_else(|| Known { sums: zeros(), errors: zeros() });
        Self {
            space,
            magnitudes,
            rounding: T::ROUNDING,
            has_single: T::SINGLE || known.is_some(),
            skipped: space.skipped::<T>(),
            tolerance,
            error_bounds,
            beta,
            sums,
            is_valid: true,
            is_cut_short: false,
        }
    }

    /// Updates the error bounds, corrects the gradient wherever its error matters, and tells whether the tolerance is
    /// met. No row may be shrunk.
    pub(super) fn examine(
        &mut self,
        state: &mut State<'_>,
        path: PathLength,
        is_cut_short: bool,
    ) -> Result<Verdict> {
        self.is_cut_short = is_cut_short;
        self.add_errors(state, path);
        let sqrt_diagonal = &self.magnitudes.sqrt_diagonal;
        let limit = self.tolerance * state.program.unit_for(state.levels());
        let has_drifted = drift(self.space, state, sqrt_diagonal) * largest(sqrt_diagonal.iter().copied())
            > DRIFT_FRACTION * limit.abs();
        if has_drifted {
            rebalance(state, sqrt_diagonal);
            self.add_errors(state, PathLength::default());
            self.recompute(state, &Vec::from_iter(0..state.len()))?;
        }
        let mut is_exact = vec![has_drifted; state.len()];
        let mut suspects = self.suspects(state, &is_exact);
        if self.has_single {
            let support: Vec<usize> = state.support().map(|(row, _)| row).collect();
            suspects.extend(evenly_spaced(support.len(), SENTINELS).map(|at| support[at]));
            suspects.sort_unstable();
            suspects.dedup();
        }
        // Corrections move the levels, after which other rows may need to be recomputed.
        while !suspects.is_empty() && self.is_valid {
            self.recompute(state, &suspects)?;
            suspects.iter().for_each(|&row| is_exact[row] = true);
            suspects = self.suspects(state, &is_exact);
        }
        self.sums = (0..state.len()).map(|row| state.sum(row)).collect();
        Ok(match self.is_valid {
            false => Verdict::Invalid,
            true if self.is_proven(state) => Verdict::Proven,
            true => Verdict::NotYet,
        })
    }

    /// Builds the solution. This is the only place where SMO reports [`StopReason::Converged`]. Call [`Self::examine`]
    /// first.
    pub(super) fn into_solution(self, state: &State<'_>, is_out_of_steps: bool) -> Solution {
        let stop = if self.is_proven(state) {
            StopReason::Converged
        } else if is_out_of_steps {
            StopReason::IterationLimit
        } else {
            StopReason::Stalled
        };
        let levels = state.levels();
        Solution {
            beta: state.beta.clone(),
            levels,
            unit: state.program.unit_for(levels),
            squared_norm: state.squared_norm(),
            gap: self.widest_gap(state),
            iterations: state.iterations,
            stop,
            sums: self.sums,
            errors: self.error_bounds,
        }
    }

    /// The sums and their error bounds, for a solver that continues in `f64`. Call [`Self::examine`] first.
    pub(super) fn into_known(self) -> Known {
        Known { sums: self.sums, errors: self.error_bounds }
    }

    fn is_proven(&self, state: &State<'_>) -> bool {
        debug_assert!(self.beta == state.beta, "β has moved since it was examined");
        self.is_valid && self.widest_gap(state) <= self.tolerance * state.program.unit_for(state.levels())
    }

    fn widest_gap(&self, state: &State<'_>) -> f64 {
        let mut groups = [Extremes::NONE; GROUPS];
        let drift = drift(self.space, state, &self.magnitudes.sqrt_diagonal);
        for (row, error_bound) in self.error_bounds.iter().enumerate() {
            let error_bound = error_bound + drift * self.magnitudes.sqrt_diagonal[row];
            let [rising, falling] = state.masked_gradients(row);
            if error_bound.is_nan() || state.gradient[row].is_nan() {
                return f64::INFINITY;
            }
            groups[state.program.group(row)].include(row, [rising + error_bound, falling - error_bound]);
        }
        groups.map(Extremes::gap).into_iter().fold(0.0, f64::max)
    }

    /// The 2-norm of the `(row, change)` pairs in `changes`, with each change multiplied by its row's √K(x, x).
    fn norm(&self, changes: impl Iterator<Item = (usize, f64)>) -> f64 {
        changes.map(|(row, change)| (change * self.magnitudes.sqrt_diagonal[row]).powi(2)).sum::<f64>().sqrt()
    }

    /// The error bound of the gradient of `row`, after a change of β whose weighted 2-norm is `norm` and which changed
    /// the row's entry of Kβ by `sum`.
    fn error_bound(
        &self,
        state: &State<'_>,
        row: usize,
        rounding: f64,
        [norm, sum]: [f64; 2],
        path: PathLength,
    ) -> f64 {
        let root = self.magnitudes.sqrt_diagonal[row];
        let of_values = rounding * self.magnitudes.roundings[row] * (root * norm).hypot(sum);
        SAFETY * (of_values + path.error(root, state.program.linear[row].abs() + state.gradient[row].abs()))
    }

    /// Adds to each error bound the error that the solver's steps may have caused since the last update.
    fn add_errors(&mut self, state: &State<'_>, path: PathLength) {
        let norm = self.norm(state.beta.iter().zip(&self.beta).map(|(new, old)| new - old).enumerate());
        for row in 0..state.len() {
            let change = [norm, state.sum(row) - self.sums[row]];
            self.error_bounds[row] +=
                self.error_bound(state, row, self.rounding, change, path) + self.skipped * path.length;
        }
        self.beta.clone_from(&state.beta);
    }

    /// The rows to recompute: those that could violate the tolerance, or could cause as large an error in the
    /// objective.
    fn suspects(&self, state: &State<'_>, is_exact: &[bool]) -> Vec<usize> {
        let violation = state.violation(0..state.len());
        let levels = violation.levels();
        let limit = self.tolerance * violation.unit;
        // The objective is about Σ|β| in this unit, and the errors of the support vectors add independently.
        let mass: f64 = state.support().map(|(_, beta)| beta.abs()).sum();
        let objective_limit = limit * mass / (state.support().count() as f64).sqrt();
        let is_suspect = |&row: &usize| {
            let error_bound = self.error_bounds[row];
            let may_violate =
                !self.is_cut_short && state.violation_of(row, levels) + error_bound > limit / 2.0;
            !is_exact[row] && (may_violate || state.beta[row].abs() * error_bound > objective_limit)
        };
        let suspects: Vec<usize> = (0..state.len()).filter(is_suspect).collect();
        // A row with a very large error shifts the levels, which makes all others look suspect until it is corrected.
        let least_accurate: Vec<usize> =
            suspects.iter().copied().filter(|&row| self.error_bounds[row] > limit).collect();
        if least_accurate.is_empty() { suspects } else { least_accurate }
    }

    fn recompute(&mut self, state: &mut State<'_>, rows: &[usize]) -> Result<()> {
        let exact = exact_sums(self.space, &state.beta, rows)?;
        let norm = exact.weight_norm.unwrap_or_else(|| self.norm(state.support()));
        let skipped = self.space.skipped::<f64>() * state.support().map(|(_, beta)| beta.abs()).sum::<f64>();
        for (&row, sum) in rows.iter().zip(exact.values) {
            let error_bound =
                self.error_bound(state, row, f64::ROUNDING, [norm, sum], PathLength::default()) + skipped;
            let is_explained = (sum - state.sum(row)).abs() <= self.error_bounds[row] + error_bound;
            // In `f64` there is no higher precision to fall back on, so the new value is accepted.
            self.is_valid &= is_explained || !self.has_single;
            state.gradient[row] = state.program.linear[row] - sum;
            self.error_bounds[row] = error_bound;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use ndarray::Array2;
    use rand::RngExt;

    use super::*;
    use crate::{
        kernel::{
            function::{Function, Kind},
            terms::Terms,
        },
        linalg::features::AsFeatures,
        progress::{Monitor, Work},
        svm::smo::program::{Program, Unit},
        util::random::generator,
    };

    const ROWS: usize = 400;
    const TOLERANCE: f64 = 1e-3;
    /// Rows from this index on lie close together, far from the others, and have a large β.
    const FAR: usize = 390;

    /// Examines a β whose rows are all free. p is chosen so that every gradient is 0: exactly if `is_optimal`, and
    /// otherwise only as `f32` computes it. `spoil` is then added to every gradient. Also returns the number of rows
    /// that were recomputed.
    fn examine(is_optimal: bool, spoil: f64) -> (Verdict, Solution, usize) {
        let mut random = generator(0);
        let x = Array2::from_shape_fn((ROWS, 10), |(row, _)| {
            if row < FAR { random.random_range(-1.0..1.0) } else { 25.0 + random.random_range(-0.01..0.01) }
        });
        let beta: Vec<f64> =
            (0..ROWS).map(|row| if row < FAR { 0.1 } else { 5.0 } * (1.0 - (row % 2 * 2) as f64)).collect();
        let function = Function { kind: Kind::Rbf, gamma: 0.1, coef0: 0.0 };
        let layout = function.layout(&x.as_features());
        let monitor = Monitor::default();
        let space = Space::new(&function, &layout, x.as_features(), &monitor);
        let all: Vec<usize> = (0..ROWS).collect();
        let (matrix, magnitudes) = space.matrix::<f32>().unwrap();
        let rounded = matrix.sum(&all, Terms::computed(beta.iter().copied().enumerate())).unwrap();
        let linear =
            if is_optimal { exact_sums(&space, &beta, &all).unwrap().values } else { rounded.clone() };
        let bounds = vec![(-9.0, 9.0); ROWS];
        let program = Program {
            linear,
            bounds,
            groups: vec![0; ROWS],
            unit: Unit::Fixed(1.0),
            is_balanced: true,
            min_squared_norm: None,
        };

        let mut state = State::new(&program, beta);
        let mut certificate = Certificate::new::<f32>(&space, &magnitudes, &state, None, TOLERANCE);
        state.gradient = program.linear.iter().zip(rounded).map(|(p, sum)| p - sum + spoil).collect();
        let before = monitor.counted(Work::KernelValues);
        let verdict = certificate.examine(&mut state, PathLength::default(), false).unwrap();
        let recomputed = (monitor.counted(Work::KernelValues) - before) / ROWS;
        (verdict, certificate.into_solution(&state, false), recomputed)
    }

    #[test]
    fn the_exact_optimum_passes_with_few_rows_recomputed() {
        let (verdict, solution, recomputed) = examine(true, 0.0);
        assert_eq!((verdict, solution.stop), (Verdict::Proven, StopReason::Converged));
        assert!(
            solution.gap <= TOLERANCE && recomputed <= SENTINELS + ROWS - FAR,
            "{}, {recomputed}",
            solution.gap
        );
    }

    #[test]
    fn the_optimum_of_the_rounded_problem_does_not() {
        let (verdict, solution, _) = examine(false, 0.0);
        assert_eq!((verdict, solution.stop), (Verdict::NotYet, StopReason::Stalled));
        assert!(solution.gap > TOLERANCE);
    }

    #[test]
    fn an_error_beyond_the_bounds_is_noticed() {
        let (verdict, solution, _) = examine(true, 0.01);
        assert_eq!((verdict, solution.stop), (Verdict::Invalid, StopReason::Stalled));
    }
}
