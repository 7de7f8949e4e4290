//! Subgradient descent for a linear model, which has a weight for each feature.

use super::{
    Subgradient,
    iterate::Iterate,
    passes::{Basis, Passes},
};
use crate::{
    classifier::settings::Resolved,
    error::Result,
    numeric::simd::Simd,
    optimize::{Penalty, Reader},
    progress::Watcher,
    svm::linear::problem::{Solution, TwoClass},
};

impl Basis for Reader<'_> {
    /// Prefetches the `rows`, so that their loads from memory overlap instead of each stalling a step.
    fn prepare(&mut self, rows: &[usize], _: &Iterate, stepping: bool) -> Result<()> {
        if stepping {
            rows.iter().for_each(|&row| self.prefetch(row));
        }
        Ok(())
    }

    #[inline(always)]
    fn product<S: Simd>(&mut self, simd: S, _: usize, row: usize, iterate: &mut Iterate) -> f64 {
        let row = self.row(row);
        if iterate.has_lasso() {
            row.for_each(|column, _| iterate.apply_lasso(column));
        }
        row.dot_with(simd, &iterate.values)
    }

    #[inline(always)]
    fn add<S: Simd>(&mut self, simd: S, _: usize, row: usize, amount: f64, iterate: &mut Iterate) {
        let row = self.row(row);
        for (factor, target) in iterate.targets(amount) {
            row.add_to(simd, factor, target);
        }
    }
}

/// Sets up the passes over the rows of `problem`. `total_cost` and `mean_cost` are the sum and the mean of the costs
/// of all rows, which for a stream are more than those of `problem`. `square` is the mean ‖x‖².
pub(super) fn passes<'a>(
    problem: TwoClass<'a>,
    config: &'a Subgradient,
    total_cost: f64,
    mean_cost: f64,
    square: f64,
) -> Passes<'a> {
    let TwoClass { design, signs, costs, penalty: Penalty { ridge, lasso }, .. } = problem;
    let penalty = Penalty { ridge: ridge / total_cost, lasso: lasso / total_cost };
    let square = if square > 0.0 { square } else { 1.0 };
    Passes {
        config,
        signs,
        costs,
        mean_cost,
        penalty,
        square,
        columns: design.width() as f64,
        constant: design.constant,
        monitor: design.monitor,
    }
}

/// Solves `problem` by subgradient descent from 0. The solution's α is 1 for a support vector and otherwise 0.
pub(in crate::svm) fn fit(
    problem: TwoClass<'_>,
    config: &Subgradient,
    settings: &Resolved,
    watcher: &mut Watcher<'_>,
) -> Result<Solution> {
    let design = problem.design;
    let total_cost: f64 = problem.costs.iter().sum();
    let passes = passes(problem, config, total_cost, total_cost / design.rows() as f64, design.mean_square());
    let iterate = Iterate::new(design.width(), problem.penalty.lasso > 0.0);
    let evaluate_gap = |theta: &[f64], alpha: &[f64]| problem.gap(theta, alpha);
    let found = passes.run(&mut design.reader(), iterate, settings, watcher, evaluate_gap)?;
    // A row that was inside the margin only early on is no support vector of the result.
    Ok(Solution { alpha: problem.support_marks(&found.theta, settings.tolerance), ..found })
}
