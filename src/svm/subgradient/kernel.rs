//! Subgradient descent on f = Σ βⱼ K(xⱼ, ·) + b, where a step for row j adds to βⱼ alone.

use super::{
    Subgradient,
    iterate::Iterate,
    passes::{Basis, Passes},
};
use crate::{
    classifier::settings::Resolved,
    error::{Error, Result},
    kernel::{matrix::KernelMatrix, terms::Terms},
    numeric::{
        aligned::Aligned,
        simd::{PADDING, Simd},
        vector::{add_rows, dot},
    },
    optimize::{Gap, Penalty, balance_signs},
    progress::Watcher,
    svm::{dual::Dual, forms::Binary, hinge::Loss, linear::problem::Solution},
};

/// The number of columns that the automatic schedule assumes, since a kernel's feature space has no such number.
const DIMENSIONS: f64 = 10.0;
/// The relative error that is put down to rounding. If the dual bound exceeds the objective by more, or ‖w‖² is
/// negative by more than this fraction of the total cost, the kernel is not positive definite.
const ROUNDING_TOLERANCE: f64 = 1e-6;

/// The scores of a block of rows, and the kernel matrix among those rows, which updates the scores after each step.
struct Expansion<'a> {
    matrix: &'a KernelMatrix<'a, f64>,
    products: Vec<f64>,
    block: Aligned<f64>,
}

/// Σⱼ βⱼ K(xⱼ, xᵢ) for each i in `rows`.
fn sums(matrix: &KernelMatrix<'_, f64>, rows: &[usize], beta: &[f64]) -> Result<Vec<f64>> {
    matrix.sum(rows, Terms::computed(beta.iter().copied().enumerate().filter(|term| term.1 != 0.0)))
}

impl Basis for Expansion<'_> {
    fn prepare(&mut self, rows: &[usize], iterate: &Iterate, stepping: bool) -> Result<()> {
        let stride = rows.len().next_multiple_of(PADDING);
        self.products = sums(self.matrix, rows, &iterate.values)?;
        self.block.reuse(if stepping { rows.len() * stride } else { 0 });
        if stepping {
            self.matrix.rows(rows, rows.to_vec(), self.block.chunks_mut(stride).collect())?;
        }
        Ok(())
    }

    #[inline(always)]
    fn product<S: Simd>(&mut self, _: S, position: usize, _: usize, _: &mut Iterate) -> f64 {
        self.products[position]
    }

    #[inline(always)]
    fn add<S: Simd>(&mut self, simd: S, position: usize, row: usize, amount: f64, iterate: &mut Iterate) {
        iterate.targets(amount).into_iter().for_each(|(factor, target)| target[row] += factor);
        if let Some(line) = self.block.chunks(self.products.len().next_multiple_of(PADDING)).nth(position) {
            add_rows(simd, &mut self.products, [amount], [line]);
        }
    }
}

/// Returns the duality gap between `theta` and a feasible dual point near `alpha`, and the ‖w‖² of `theta`. The
/// kernel values are computed afresh.
fn certify(
    matrix: &KernelMatrix<'_, f64>,
    signs: &[f64],
    costs: &[f64],
    theta: &[f64],
    alpha: &[f64],
) -> Result<(Gap, f64)> {
    let all: Vec<usize> = (0..signs.len()).collect();
    let scores = sums(matrix, &all, &theta[1..])?;
    let squared_norm = dot(&theta[1..], &scores);
    let loss: f64 =
        all.iter().map(|&row| costs[row] * Loss::Hinge.value(signs[row] * (scores[row] + theta[0]))).sum();
    let mut beta: Vec<f64> = alpha.iter().zip(signs).map(|(alpha, sign)| alpha * sign).collect();
    balance_signs(&mut beta);
    let bound = dot(&beta, signs) - dot(&beta, &sums(matrix, &all, &beta)?) / 2.0;
    Ok((Gap { objective: squared_norm / 2.0 + loss, bound }, squared_norm))
}

/// Fits the two-class kernel SVM `binary` by subgradient descent from 0.
pub(in crate::svm) fn fit(
    binary: &Binary<'_>,
    config: &Subgradient,
    settings: &Resolved,
    watcher: &mut Watcher<'_>,
) -> Result<Dual> {
    let (matrix, magnitudes) = binary.space.matrix::<f64>()?;
    let signs = &binary.signs[..];
    let costs: Vec<f64> = binary.weights.iter().map(|weight| settings.c * weight).collect();
    let total_cost: f64 = costs.iter().sum();
    let square = dot(&magnitudes.sqrt_diagonal, &magnitudes.sqrt_diagonal) / signs.len() as f64;
    let passes = Passes {
        config,
        signs,
        costs: &costs,
        mean_cost: total_cost / signs.len() as f64,
        penalty: Penalty { ridge: 1.0 / total_cost, lasso: 0.0 },
        square: if square > 0.0 { square } else { 1.0 },
        columns: DIMENSIONS,
        constant: 1.0,
        monitor: binary.space.monitor,
    };
    let mut squared_norm = 0.0;
    let evaluate_gap = |theta: &[f64], alpha: &[f64]| {
        let gap;
        (gap, squared_norm) = certify(&matrix, signs, &costs, theta, alpha)?;
        if squared_norm < -ROUNDING_TOLERANCE * total_cost
            || gap.objective < gap.bound * (1.0 - ROUNDING_TOLERANCE)
        {
            let what = "the kernel is not positive definite, so the objective has no minimum";
            return Err(Error::unsupported(what, "use `Solver::Auto`"));
        }
        Ok(gap)
    };
    let mut basis = Expansion { matrix: &matrix, products: Vec::new(), block: Aligned::default() };
    let Solution { mut theta, report, .. } =
        passes.run(&mut basis, Iterate::new(signs.len(), false), settings, watcher, evaluate_gap)?;
    let duality_gap = report.optimality().unwrap_or(1.0);
    Ok(Dual {
        intercept: theta.remove(0),
        beta: theta,
        squared_norm,
        c: settings.c,
        duality_gap,
        weights: None,
        report,
    })
}
