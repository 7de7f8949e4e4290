//! The dual of a two-class problem: the bound that it gives, and coordinate ascent on it.
//!
//! With v = Σ αᵢyᵢxᵢ, any α in its box with Σ αᵢyᵢ = 0 bounds the objective from below by
//! Σ worth(αᵢ) − penalty*(v). Coordinate ascent (Hsieh et al., 2008) cannot keep that sum at 0, so
//! the sum enters through an augmented Lagrangian, whose multiplier is the intercept.

use rand::seq::SliceRandom;

use super::{Design, Goal, Penalty, soft_threshold};
use crate::{
    FitReport, Result, StopReason,
    classifier::progress::Watcher,
    linalg::{
        simd::{dispatch, prefetch},
        vector::{dot, dot_with, largest},
    },
    random::{Generator, generator},
};

/// The weight on (Σ αᵢyᵢ)², as a share of the mean ‖x‖².
const BALANCE: f64 = 0.03;
/// A row is announced this many steps before it is read.
const READ_AHEAD: usize = 4;

/// A loss of the margin, from the dual's side.
pub(crate) trait DualLoss: Sync {
    fn loss(&self, margin: f64) -> f64;
    /// What α adds to the dual, for a row of this cost.
    fn worth(&self, alpha: f64, cost: f64) -> f64;
    /// The best α, if the row's margin grows by `curvature` for each unit that α does.
    fn best(&self, alpha: f64, cost: f64, margin: f64, curvature: f64) -> f64;
}

/// penalty + Σ cost · loss(sign · score).
#[derive(Clone, Copy)]
pub(crate) struct TwoClass<'a> {
    pub design: &'a Design<'a>,
    pub signs: &'a [f64],
    pub costs: &'a [f64],
    pub penalty: Penalty,
}

/// θ, with the dual variables that vouch for it.
pub(crate) struct Certified {
    pub theta: Vec<f64>,
    pub alpha: Vec<f64>,
    pub report: FitReport,
}

/// (primal − dual)/primal, which is 0 and not less once rounding takes over.
pub(crate) fn relative_gap(primal: f64, dual: f64) -> f64 {
    if primal <= dual { 0.0 } else { 1.0 - dual / primal }
}

/// The report of a solver that stops on the duality gap.
pub(crate) fn gap_report(
    primal: f64,
    gap: f64,
    tolerance: f64,
    iterations: usize,
    otherwise: StopReason,
) -> FitReport {
    let stop = if gap <= tolerance { StopReason::Converged } else { otherwise };
    FitReport::new(stop, iterations).with_objective(primal).with_optimality(gap)
}

/// Scales down the α of the heavier class, so that Σ αᵢyᵢ = 0.
pub(crate) fn balance(alpha: &mut [f64], signs: &[f64]) {
    let (total, excess) = (alpha.iter().sum::<f64>(), dot(alpha, signs));
    if excess != 0.0 {
        let factor = ((total - excess.abs()) / (total + excess.abs())).max(0.0);
        alpha
            .iter_mut()
            .zip(signs)
            .for_each(|(alpha, sign)| *alpha *= if sign * excess > 0.0 { factor } else { 1.0 });
    }
}

impl TwoClass<'_> {
    pub(crate) fn scores(&self, theta: &[f64]) -> Vec<f64> {
        let mut scores = vec![0.0; self.signs.len()];
        self.design.multiply(theta, &mut scores);
        scores
    }

    pub(crate) fn total_loss(&self, loss: &impl DualLoss, scores: &[f64]) -> f64 {
        scores
            .iter()
            .zip(self.signs)
            .zip(self.costs)
            .map(|((score, sign), cost)| cost * loss.loss(sign * score))
            .sum()
    }

    pub(crate) fn primal(&self, loss: &impl DualLoss, theta: &[f64], scores: &[f64]) -> f64 {
        self.penalty.value(&theta[1..]) + self.total_loss(loss, scores)
    }

    /// A feasible α near the given one, and its v.
    pub(crate) fn feasible(&self, alpha: &[f64]) -> (Vec<f64>, Vec<f64>) {
        let mut alpha = alpha.to_vec();
        if self.design.constant != 0.0 {
            balance(&mut alpha, self.signs);
        }
        let signed: Vec<f64> = alpha.iter().zip(self.signs).map(|(alpha, sign)| alpha * sign).collect();
        (alpha, self.design.transposed(&signed).split_off(1))
    }

    /// A number that the objective is never below.
    pub(crate) fn lower_bound(&self, loss: &impl DualLoss, alpha: &[f64]) -> f64 {
        let ((alpha, v), Penalty { ridge, lasso }) = (self.feasible(alpha), self.penalty);
        let (scale, conjugate) = if ridge > 0.0 {
            (1.0, v.iter().map(|&v| soft_threshold(v, lasso).powi(2)).sum::<f64>() / (2.0 * ridge))
        } else {
            // The lasso's conjugate is 0 inside a box, and infinite outside it.
            ((lasso / largest(v.iter().map(|v| v.abs()))).min(1.0), 0.0)
        };
        (alpha.iter().zip(self.costs).map(|(alpha, &cost)| loss.worth(scale * alpha, cost)).sum::<f64>()
            - conjugate)
            .max(0.0)
    }

    /// Improves a rough α by some sweeps over the given rows, for a ridge of 1 and no lasso.
    pub(crate) fn polish(
        &self,
        loss: &impl DualLoss,
        alpha: &[f64],
        intercept: f64,
        mut rows: Vec<usize>,
        sweeps: usize,
    ) -> Vec<f64> {
        let signed: Vec<f64> = alpha.iter().zip(self.signs).map(|(alpha, sign)| alpha * sign).collect();
        let mut theta = self.design.transposed(&signed);
        let imbalance = std::mem::replace(&mut theta[0], intercept);
        let mut ascent = Ascent { imbalance, ..Ascent::new(*self, theta, alpha.to_vec()) };
        (0..sweeps).for_each(|_| _ = ascent.sweep(loss, &mut rows));
        ascent.alpha
    }

    /// Coordinate ascent, for a ridge of 1 and no lasso. An iteration is a sweep over the rows.
    pub(crate) fn ascend(
        &self,
        loss: &impl DualLoss,
        goal: Goal,
        watcher: &mut Watcher<'_>,
    ) -> Result<Certified> {
        let rows = self.signs.len();
        let mut ascent = Ascent::new(*self, vec![0.0; self.design.width() + 1], vec![0.0; rows]);
        let (mut active, mut sweeps, mut trigger): (Vec<usize>, _, _) =
            ((0..rows).collect(), 0, 2.0 * goal.tolerance);
        loop {
            let estimate = ascent.sweep(loss, &mut active);
            sweeps += 1;
            watcher.approach(sweeps, estimate, goal.tolerance)?;
            if estimate > trigger && sweeps < goal.max_iterations && sweeps % 100 != 0 {
                continue;
            }
            let scores = self.scores(&ascent.theta);
            let primal = self.primal(loss, &ascent.theta, &scores);
            if !(primal.is_finite() && ascent.balance.is_finite()) {
                return Err(crate::Error::Overflow { what: "the objective" });
            }
            let gap = relative_gap(primal, self.lower_bound(loss, &ascent.alpha));
            if gap <= goal.tolerance || sweeps >= goal.max_iterations {
                let report = gap_report(primal, gap, goal.tolerance, sweeps, StopReason::IterationLimit);
                return Ok(Certified { theta: ascent.theta, alpha: ascent.alpha, report });
            }
            if sweeps % 100 == 0 && sweeps <= 500 {
                // Where the weight is too small, the multiplier swings to and fro.
                ascent.balance *= 2.0;
            }
            trigger = (trigger * 0.8).max(goal.tolerance / 4.0);
            let wanted = |&row: &usize| {
                let (alpha, margin) = (ascent.alpha[row], self.signs[row] * scores[row]);
                (margin - 1.0).abs() <= ascent.clearance
                    || loss.best(alpha, self.costs[row], margin, 1.0 / self.costs[row]) != alpha
            };
            active = (0..rows).filter(wanted).collect();
        }
    }
}

struct Ascent<'a> {
    problem: TwoClass<'a>,
    /// The multiplier, and then v.
    theta: Vec<f64>,
    alpha: Vec<f64>,
    /// ‖x‖² of each row, or NaN until it is first read.
    squares: Vec<f64>,
    balance: f64,
    /// Σ αᵢyᵢ.
    imbalance: f64,
    /// The largest violation of the last sweep.
    clearance: f64,
    random: Generator,
}

impl<'a> Ascent<'a> {
    fn new(problem: TwoClass<'a>, theta: Vec<f64>, alpha: Vec<f64>) -> Self {
        let mean_square = problem.design.mean_square();
        let balance = problem.design.constant * if mean_square > 0.0 { BALANCE * mean_square } else { 1.0 };
        let squares = vec![f64::NAN; alpha.len()];
        Self {
            problem,
            theta,
            alpha,
            squares,
            balance,
            imbalance: 0.0,
            clearance: f64::INFINITY,
            random: generator(0),
        }
    }

    /// Visits the active rows in random order, and drops those that stay at a bound by more than
    /// any row violated last time. Returns an estimate of the relative gap, from the rows' own gaps
    /// as they were met, which shows when the exact gap is worth its two passes.
    fn sweep(&mut self, loss: &impl DualLoss, active: &mut Vec<usize>) -> f64 {
        let TwoClass { design, signs, costs, penalty } = self.problem;
        active.shuffle(&mut self.random);
        let (mut reader, mut kept, mut worst, mut losses, mut gaps) = (design.reader(), 0, 0.0f64, 0.0, 0.0);
        let (intercept, weights) = self.theta.split_at_mut(1);
        dispatch!(|simd| for at in 0..active.len() {
            if let Some(&soon) = active.get(at + READ_AHEAD) {
                reader.prefetch(soon);
                for values in [signs, costs, &self.alpha, &self.squares] {
                    prefetch(&values[soon..=soon]);
                }
            }
            let index = active[at];
            let (row, sign, cost, old) = (reader.row(index), signs[index], costs[index], self.alpha[index]);
            if self.squares[index].is_nan() {
                self.squares[index] = dot_with(simd, row.values, row.values);
            }
            let margin = sign * (row.dot_with(simd, weights) + intercept[0] + self.balance * self.imbalance);
            let curvature = (self.squares[index] + self.balance).max(f64::MIN_POSITIVE);
            let (new, own) = (loss.best(old, cost, margin, curvature), cost * loss.loss(margin));
            (losses, gaps) = (losses + own, gaps + own - loss.worth(old, cost) + old * margin);
            if new != old {
                row.add_to(simd, sign * (new - old), weights);
                self.alpha[index] = new;
                self.imbalance += design.constant * sign * (new - old);
                worst = worst.max(curvature * (new - old).abs());
            }
            active[kept] = index;
            kept += usize::from(new != old || (margin - 1.0).abs() <= self.clearance);
        });
        active.truncate(kept);
        // The multiplier's step moves every margin, and will do so again while the sum is not 0.
        self.clearance = worst + 10.0 * (self.balance * self.imbalance).abs();
        self.theta[0] += self.balance * self.imbalance;
        gaps / (losses + penalty.value(&self.theta[1..]))
    }
}
