//! Newton's method, for a smooth loss with a ridge.
//!
//! The direction comes from a Cholesky factor of the Hessian where that costs only a few passes over
//! the rows, and else from conjugate gradients. Those start with a diagonal preconditioner, and buy
//! a factor whenever they have spent a good part of its price. The excess of the objective is
//! estimated by half the squared Newton decrement, gᵀH⁻¹g/2, which no change of units affects.

pub(crate) use super::preconditioner::centre;
use super::{
    Method, Objective, Point, Step,
    compact::Compact,
    gram::Precision,
    preconditioner::{Preconditioner, add_ridge},
};
use crate::{
    Error, Result,
    classifier::progress::Watcher,
    linalg::{
        cholesky::Cholesky,
        conjugate::{self, Status},
        vector::dot,
    },
};

const CHEAP_FACTOR: f64 = 5.0;
/// Factors that together have more entries than this are never made unasked.
const MAX_FACTOR_ENTRIES: usize = 1 << 25;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Linear {
    Auto,
    /// The whole Hessian in `f64`, at every step.
    Direct,
    /// Conjugate gradients alone.
    Conjugate,
}

pub(crate) struct Newton {
    linear: Linear,
    precision: Precision,
    preconditioner: Option<Preconditioner>,
    compact: Option<Compact>,
    /// Passes over the rows since the last factor.
    spent: f64,
    /// Curvature lent to the intercept, for a loss that may have none.
    pub flat: f64,
    /// A factor that costs at most this many passes is made at every step.
    pub cheap: f64,
}

/// A Newton direction.
pub(crate) struct Direction {
    pub step: Vec<f64>,
    /// −g·step.
    pub decrement: f64,
    /// Whether the linear system was solved well enough to trust the decrement.
    pub trusted: bool,
}

impl Newton {
    pub(crate) fn new(linear: Linear) -> Self {
        Self {
            linear,
            precision: Precision::Single,
            preconditioner: None,
            compact: None,
            spent: 0.0,
            flat: 0.0,
            cheap: CHEAP_FACTOR,
        }
    }

    /// The factor of the whole Hessian in `f64`, and the gradient.
    pub(crate) fn exact(objective: &Objective<'_>, point: &Point, flat: f64) -> Result<(Cholesky, Vec<f64>)> {
        let (k, design, size) = (objective.outputs(), objective.design, point.theta.len());
        let (mut hessian, sums) = match k {
            1 => design.gram(|row| point.curvatures[row], &point.slopes, Precision::Double),
            _ => (design.softmax_hessian(&point.curvatures), design.transposed(&point.slopes)),
        };
        hessian[0] += design.constant * flat;
        add_ridge(&mut hessian, size, k, objective.penalty.ridge);
        if (k..size).any(|at| hessian[at * (size + 1)] < f64::MIN_POSITIVE && sums[at] != 0.0) {
            return Err(Error::Overflow { what: "the inverse of the Hessian" });
        }
        Ok((Cholesky::new(&hessian, size)?, objective.with_ridge(sums, &point.theta)))
    }

    /// What a factor for each output costs, in products with the Hessian.
    fn factor_price(objective: &Objective<'_>, point: &Point) -> f64 {
        let (k, design) = (objective.outputs(), objective.design);
        if (design.width() + 1).saturating_pow(2).saturating_mul(k) > MAX_FACTOR_ENTRIES {
            return f64::INFINITY;
        }
        let share = point.curvatures.iter().filter(|&&curvature| curvature > 0.0).count() as f64
            / point.curvatures.len() as f64;
        k as f64 * design.gram_cost(share) / (design.pass_cost() * (k as f64).sqrt())
    }

    pub(crate) fn direction(
        &mut self,
        objective: &Objective<'_>,
        point: &Point,
        enough: f64,
        watcher: &mut Watcher<'_>,
    ) -> Result<Direction> {
        let k = objective.outputs();
        let solved = |gradient: Vec<f64>, solve: &dyn Fn(&[f64], &mut [f64])| {
            let (downhill, mut step) = (gradient.iter().map(|g| -g).collect::<Vec<_>>(), gradient);
            solve(&downhill, &mut step);
            Direction { decrement: dot(&downhill, &step), step, trusted: true }
        };
        let price =
            if self.linear == Linear::Auto { Self::factor_price(objective, point) } else { f64::INFINITY };
        if self.linear == Linear::Direct {
            let (factor, gradient) = Self::exact(objective, point, self.flat)?;
            return Ok(solved(gradient, &|values, out| {
                out.copy_from_slice(values);
                factor.solve(out);
                centre(k, out);
            }));
        }
        let preconditioner = match self.preconditioner.take() {
            _ if price <= self.cheap || self.spent >= 0.5 * price => {
                let (blocks, sums) =
                    Preconditioner::blocks(objective, point, self.flat, &mut self.precision)?;
                self.spent = 0.0;
                if k == 1 {
                    let blocks = self.preconditioner.insert(blocks);
                    return Ok(solved(objective.with_ridge(sums, &point.theta), &|values, out| {
                        blocks.apply(1, values, out)
                    }));
                }
                blocks
            }
            Some(blocks @ Preconditioner::Blocks(_)) => blocks,
            _ => Preconditioner::diagonal(objective, point, self.flat)?,
        };

        let mut downhill: Vec<f64> = objective.gradient(point).iter().map(|g| -g).collect();
        centre(k, &mut downhill);
        let Objective { design, penalty, .. } = objective;
        if self.compact.is_none() && design.is_sparse() && design.is_wide() && penalty.ridge > 0.0 {
            self.compact = Some(Compact::new(design, k));
        }
        let compact = self.compact.as_ref().filter(|compact| compact.suits(&point.curvatures, penalty.ridge));
        let multiply = |v: &[f64]| {
            watcher.poll()?;
            let product = match compact {
                Some(compact) => compact.hessian_product(&point.curvatures, v),
                None => design.hessian_product(&point.curvatures, v),
            };
            let mut product = objective.with_ridge(product, v);
            product[0] += self.flat * v[0];
            Ok(product)
        };
        let good_enough = |Status { gain, pace, residual, sizes: (now, first) }: Status<'_>| {
            if gain > 2.0 * enough {
                return now <= 0.09 * first;
            }
            // This step may be the last, so its decrement must be right. No curvature is below the
            // ridge, which bounds what is still to be gained. Failing that, the residual must be
            // small and, as it can hide flat directions, so must the recent gains.
            let share = if penalty.ridge > 0.0 { 0.1 } else { 0.01 };
            (enough.is_finite() && gain + now + dot(residual, residual) / penalty.ridge <= 2.0 * enough)
                || (now <= share * share * first && pace <= 2.0 * share * gain)
        };
        let cap = (price.max(10.0) as usize).min(50 + 2 * point.theta.len().min(1000));
        let result = conjugate::solve(
            downhill.clone(),
            multiply,
            |values, out| preconditioner.apply(k, values, out),
            good_enough,
            cap,
        )?;
        self.spent += 2.0 + result.iterations as f64;
        self.preconditioner = Some(preconditioner);
        Ok(Direction {
            decrement: dot(&downhill, &result.solution),
            step: result.solution,
            trusted: result.reached,
        })
    }
}

impl Method for Newton {
    fn step(
        &mut self,
        objective: &Objective<'_>,
        point: &mut Point,
        enough: f64,
        watcher: &mut Watcher<'_>,
    ) -> Result<Step> {
        let Direction { step, decrement, trusted } = self.direction(objective, point, enough, watcher)?;
        if !decrement.is_finite() {
            return Err(Error::Overflow { what: "the Newton step" });
        }
        let before = objective.value(point);
        let length = objective.search(point, &step, -decrement, 0.1);
        // Where the loss flattens out ahead, the fall that was had is larger than the one predicted.
        let fall = before - objective.value(point);
        let excess = (decrement / 2.0).max(if fall > 1e-14 * before { fall } else { 0.0 });
        Ok(Step {
            excess: trusted.then_some(excess),
            moved: length > 0.0 && (fall > 0.0 || decrement > 1e-15 * before),
        })
    }
}
