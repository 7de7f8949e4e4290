//! The proof that β solves the exact problem, though it was found with rounded kernel values.
//!
//! Every row answers for itself. It has an *allowance*, a bound on the error of its own gradient. If the
//! row could break the tolerance within that, its gradient is recomputed in `f64` from β and the data. The
//! gap that is reported is the widest that all allowances leave possible.
//!
//! A gradient is p − Σⱼ βⱼ K(i, j), and errs in two ways:
//!
//! 1. By its kernel values. Each has the same bits whenever it is used, so only the net change Δβ since the
//!    row was last exact counts, and not the path. [`Magnitudes`] bounds the error of each value in the root
//!    mean square. Different values round independently, so their sum errs by the 2-norm of Δβ times that.
//!    One part is common to the whole row, the rounding of its own norm, and that scales the sum itself.
//! 2. By the additions, which are in `f64`. None of their partial sums exceeds the 1-norm of all the steps
//!    that β has taken, times the bound on the kernel. A recomputed row has none of this error.
//!
//! A narrow kernel skips values, each of them negligible. That bound times the same 1-norm is added in full.
//! For the linear kernel the `drift` of Σβ counts too.
//!
//! The allowance is [`SAFETY`] times the total. Only equal rows would round alike, and those are merged
//! first. As a check on this argument, some rows are always recomputed, and if any row is found to have
//! exceeded its allowance, nothing that was computed in `f32` is believed.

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

/// An allowance over the root mean square of the error that it bounds. A sum of independent, bounded errors
/// exceeds ten times that with a chance of less than 1e-7 (Hoeffding), and in practice of none.
pub(super) const SAFETY: f64 = 10.0;
/// The support vectors that are recomputed in any case.
const SENTINELS: usize = 32;
/// Σβ is brought back to 0 if its drift could use up this share of the tolerance.
const DRIFT_FRACTION: f64 = 0.05;

/// The steps that β has taken since it was last examined, its start included.
#[derive(Clone, Copy, Default)]
pub(super) struct Travel {
    /// Σ |step| · root.
    length: f64,
    steps: usize,
}

impl Travel {
    pub(super) fn add(&mut self, steps: impl Iterator<Item = (usize, f64)>, roots: &[f64]) {
        for (row, step) in steps {
            self.length += step.abs() * roots[row];
            self.steps += 1;
        }
    }

    /// The error of the additions for a row with this root, and a p and a gradient of this size. Partial sums
    /// grow steadily at worst, and to half the length, as the steps of each sign balance.
    fn error(self, root: f64, size: f64) -> f64 {
        f64::ROUNDING * (root * self.length / 2.0 + size) * (self.steps as f64 / 3.0 + 1.0).sqrt()
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Verdict {
    Proven,
    /// The gradient has been corrected, and the solver should go on.
    NotYet,
    /// An `f32` gradient was further off than its allowance.
    Invalid,
}

/// Kβ as it was computed, and the allowance of each entry.
#[derive(Clone)]
pub(super) struct Known {
    pub sums: Vec<f64>,
    pub errors: Vec<f64>,
}

pub(super) struct Certificate<'a> {
    space: &'a Space<'a>,
    magnitudes: &'a Magnitudes,
    /// That of the solver's kernel values.
    rounding: f64,
    /// Whether any sum has come from `f32`.
    has_single: bool,
    /// What its sums may skip, for each unit of |β|.
    skipped: f64,
    tolerance: f64,
    error_bounds: Vec<f64>,
    /// β and Kβ as they were when the allowances were last brought up to date.
    beta: Vec<f64>,
    sums: Vec<f64>,
    is_valid: bool,
    /// Whether the solver is far from done and cannot go on, so that no violator is worth recomputing.
    is_cut_short: bool,
}

impl<'a> Certificate<'a> {
    /// For a solver that starts from `state`, and that may know its sums and their allowances.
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

    /// Corrects the gradient wherever its error matters. No row may be shrunk.
    pub(super) fn examine(
        &mut self,
        state: &mut State<'_>,
        travel: Travel,
        is_cut_short: bool,
    ) -> Result<Verdict> {
        self.is_cut_short = is_cut_short;
        self.add_errors(state, travel);
        let roots = &self.magnitudes.roots;
        let limit = self.tolerance * state.program.unit_for(state.levels());
        let has_drifted =
            drift(self.space, state, roots) * largest(roots.iter().copied()) > DRIFT_FRACTION * limit.abs();
        if has_drifted {
            rebalance(state, roots);
            self.add_errors(state, Travel::default());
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
        // Corrections move the levels, which can bring other rows under suspicion.
        while !suspects.is_empty() && self.is_valid {
            self.recompute(state, &suspects)?;
            suspects.iter().for_each(|&row| is_exact[row] = true);
            suspects = self.suspects(state, &is_exact);
        }
        self.sums = (0..state.len()).map(|row| state.sum(row)).collect();
        Ok(match self.is_valid {
            false => Verdict::Invalid,
            true if self.proves(state) => Verdict::Proven,
            true => Verdict::NotYet,
        })
    }

    /// The one place where SMO's solution becomes [`StopReason::Converged`]. It follows [`Self::examine`].
    pub(super) fn into_solution(self, state: &State<'_>, is_out_of_steps: bool) -> Solution {
        let stop = if self.proves(state) {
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

    /// For a solver in `f64` that goes on from here. It follows [`Self::examine`].
    pub(super) fn into_known(self) -> Known {
        Known { sums: self.sums, errors: self.error_bounds }
    }

    fn proves(&self, state: &State<'_>) -> bool {
        debug_assert!(self.beta == state.beta, "β has moved since it was examined");
        self.is_valid && self.widest_gap(state) <= self.tolerance * state.program.unit_for(state.levels())
    }

    fn widest_gap(&self, state: &State<'_>) -> f64 {
        let mut groups = [Extremes::NONE; GROUPS];
        let drift = drift(self.space, state, &self.magnitudes.roots);
        for (row, error_bound) in self.error_bounds.iter().enumerate() {
            let error_bound = error_bound + drift * self.magnitudes.roots[row];
            let [rising, falling] = state.offers(row);
            if error_bound.is_nan() || state.gradient[row].is_nan() {
                return f64::INFINITY;
            }
            groups[state.program.group(row)].include(row, [rising + error_bound, falling - error_bound]);
        }
        groups.map(Extremes::gap).into_iter().fold(0.0, f64::max)
    }

    /// The 2-norm of a change of β, with each entry times its row's root.
    fn norm(&self, changes: impl Iterator<Item = (usize, f64)>) -> f64 {
        changes.map(|(row, change)| (change * self.magnitudes.roots[row]).powi(2)).sum::<f64>().sqrt()
    }

    /// The allowance for a change of β with this `norm`, which changed the row's sum by `sum`.
    fn error_bound(
        &self,
        state: &State<'_>,
        row: usize,
        rounding: f64,
        [norm, sum]: [f64; 2],
        travel: Travel,
    ) -> f64 {
        let root = self.magnitudes.roots[row];
        let of_values = rounding * self.magnitudes.roundings[row] * (root * norm).hypot(sum);
        SAFETY * (of_values + travel.error(root, state.program.linear[row].abs() + state.gradient[row].abs()))
    }

    /// Adds what the solver's steps since the last time may have cost.
    fn add_errors(&mut self, state: &State<'_>, travel: Travel) {
        let norm = self.norm(state.beta.iter().zip(&self.beta).map(|(new, old)| new - old).enumerate());
        for row in 0..state.len() {
            let change = [norm, state.sum(row) - self.sums[row]];
            self.error_bounds[row] +=
                self.error_bound(state, row, self.rounding, change, travel) + self.skipped * travel.length;
        }
        self.beta.clone_from(&state.beta);
    }

    /// The rows that could break the tolerance, or could put the objective off by as much.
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
        // A very rough row shifts the levels, which makes all others look suspect until it is corrected.
        let roughest: Vec<usize> =
            suspects.iter().copied().filter(|&row| self.error_bounds[row] > limit).collect();
        if roughest.is_empty() { suspects } else { roughest }
    }

    fn recompute(&mut self, state: &mut State<'_>, rows: &[usize]) -> Result<()> {
        let exact = exact_sums(self.space, &state.beta, rows)?;
        let norm = exact.weight_norm.unwrap_or_else(|| self.norm(state.support()));
        let skipped = self.space.skipped::<f64>() * state.support().map(|(_, beta)| beta.abs()).sum::<f64>();
        for (&row, sum) in rows.iter().zip(exact.values) {
            let error_bound =
                self.error_bound(state, row, f64::ROUNDING, [norm, sum], Travel::default()) + skipped;
            let is_explained = (sum - state.sum(row)).abs() <= self.error_bounds[row] + error_bound;
            // In `f64` there is nothing better to turn to, and the new value stands.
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
    /// Rows from here on lie close together, far from the others, and have a large β.
    const FAR: usize = 390;

    /// Examines a β whose rows are all free. p is made so that each has a gradient of 0: exactly if `is_optimal`,
    /// and else only as `f32` computes it. `spoil` is then added to every gradient. Also counts the rows that
    /// were recomputed.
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
        let verdict = certificate.examine(&mut state, Travel::default(), false).unwrap();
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
    fn an_error_beyond_the_allowances_is_noticed() {
        let (verdict, solution, _) = examine(true, 0.01);
        assert_eq!((verdict, solution.stop), (Verdict::Invalid, StopReason::Stalled));
    }
}
