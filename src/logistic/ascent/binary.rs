//! The dual variables for two classes. A row's is the probability p of its wrong class, which is kept with its log-odds t.

use super::duals::{Duals, squares};
use crate::{
    logistic::loss::LogLoss,
    numeric::simd::{dispatch, prefetch},
    optimize::{Design, READ_AHEAD},
};

/// The log-odds that stands for the first p, which is 0.
const FIRST_LOG_ODDS: f64 = -30.0;
/// A Newton step on the log-odds that is shorter than this is the last of a visit. It leaves less error than the next visits
/// to other rows will cause.
const SHORT_STEP: f64 = 0.3;
/// A Newton step on the log-odds that is longer than this is replaced by bisection, because it may overshoot.
const LONG_STEP: f64 = 2.0;
/// The limit on steps in one visit. Bisection narrows any reasonable bracket in fewer.
const MAX_STEPS: usize = 40;

#[derive(Clone, Copy)]
struct Dual {
    log_odds: f64,
    probability: f64,
    /// The row's cost, with the sign of its class.
    signed_cost: f64,
    /// How much the row's margin grows for each unit of p.
    curvature: f64,
}

pub(super) struct Binary<'a> {
    design: &'a Design<'a>,
    theta: Vec<f64>,
    duals: Vec<Dual>,
    rho: f64,
    imbalance: f64,
}

impl<'a> Binary<'a> {
    pub(super) fn new(design: &'a Design<'a>, loss: &LogLoss, rho: f64) -> Self {
        let dual = |(square, (&target, &cost)): (f64, (&usize, &f64))| Dual {
            log_odds: FIRST_LOG_ODDS,
            probability: 0.0,
            signed_cost: if target == 1 { cost } else { -cost },
            curvature: cost * (square + rho),
        };
        let duals = squares(design).into_iter().zip(loss.targets.iter().zip(&loss.costs)).map(dual).collect();
        Self { design, theta: vec![0.0; design.size()], duals, rho, imbalance: 0.0 }
    }
}

impl Dual {
    /// Solves t + `margin` + curvature · (p − the old p) = 0 by Newton's method, safeguarded by a bracket.
    #[inline(always)]
    fn maximise(&mut self, margin: f64) {
        let Self { log_odds: mut t, probability: old, curvature, .. } = *self;
        let (mut low, mut high, mut p) = (t.min(-margin), t.max(-margin), old);
        for _ in 0..MAX_STEPS {
            let residual = t + margin + curvature * (p - old);
            if residual > 0.0 {
                high = t;
            } else {
                low = t;
            }
            let step = -residual / (1.0 + curvature * p * (1.0 - p));
            let is_trusted =
                step.abs() < SHORT_STEP || (step.abs() < LONG_STEP && (low..=high).contains(&(t + step)));
            t = if is_trusted { t + step } else { low.midpoint(high) };
            p = 1.0 / (1.0 + (-t).exp());
            if step.abs() < SHORT_STEP {
                break;
            }
        }
        (self.log_odds, self.probability) = (t, p);
    }
}

impl Duals for Binary<'_> {
    fn visit(&mut self, rows: &[usize], gaps: &mut [f64]) {
        let Self { design, theta, duals, rho, imbalance } = self;
        let (intercept, weights) = (theta[0], &mut theta[1..]);
        let mut reader = design.reader();
        dispatch!(|simd| for (at, &index) in rows.iter().enumerate() {
            if let Some(&soon) = rows.get(at + READ_AHEAD) {
                reader.prefetch(soon);
                prefetch(&duals[soon..][..1]);
            }
            let (row, dual) = (reader.row(index), &mut duals[index]);
            let margin =
                dual.signed_cost.signum() * (row.dot_with(simd, weights) + intercept + *rho * *imbalance);
            let old = dual.probability;
            gaps[at] = dual.signed_cost.abs() * old * (1.0 - old) * (dual.log_odds + margin).powi(2) / 2.0;
            dual.maximise(margin);
            let change = dual.signed_cost * (dual.probability - old);
            row.add_to(simd, change, weights);
            *imbalance += change;
        });
    }

    fn end_sweep(&mut self) -> f64 {
        self.theta[0] += self.rho * self.imbalance;
        self.rho * self.imbalance * self.imbalance
    }

    fn loss(&self) -> f64 {
        self.duals.iter().map(|dual| dual.signed_cost.abs() * dual.log_odds.exp().ln_1p()).sum()
    }

    fn theta(&self) -> Vec<f64> {
        self.theta.clone()
    }

    fn derivatives(&self) -> Vec<f64> {
        self.duals.iter().map(|dual| -dual.signed_cost * dual.probability).collect()
    }
}
