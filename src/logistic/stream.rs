//! Logistic regression on chunks of a stream, by a running Laplace approximation (Spiegelhalter and Lauritzen, 1990).
//!
//! The loss of the earlier chunks is replaced by its quadratic approximation at the last θ. Each call uses Newton's
//! method to minimise the sum of that approximation, the new chunk's loss and the L2 (ridge) penalty. It then adds the
//! chunk's Hessian to the approximation. The loss is not multiplied by C here, so the ridge is 1/C, which may change as
//! rows arrive.

use super::{
    Solver,
    cross_terms::{CrossTerms, LowRankFactors},
    loss::LogLoss,
    training::Options,
};
use crate::{
    classifier::{linear_model::LinearModel, samples::Samples, settings::Resolved, stream_history::History},
    error::{Error, Result},
    labels::{classes::Label, weights::unit_weight},
    numeric::{
        cholesky::Cholesky,
        conjugate_gradients,
        vector::{add_scaled, dot},
    },
    optimize::{Design, Objective, OffsetLimit, Penalty, Point},
    progress::Monitor,
    report::{FitReport, StopReason},
    util::memory::require_memory,
};

/// The maximum number of parameters for which the full Hessian is kept (2 MB). Larger models keep only its diagonal.
const MAX_FULL_HESSIAN_PARAMETERS: usize = 500;
/// The L2 penalty on the intercepts, which keeps them finite if a chunk has only one class. It is about a twentieth of
/// the curvature of one row.
const INTERCEPT_RIDGE: f64 = 0.01;
/// Newton's method stops when a step is expected to lower the objective by less than this fraction of the chunk's total
/// weight. The error of the Laplace approximation is far larger.
const MIN_GAIN: f64 = 1e-8;
/// The maximum number of Newton steps per chunk, which bounds the time of one call.
const MAX_NEWTON_STEPS: usize = 50;
/// The maximum number of times that the line search halves a step. If none is accepted, the chunk's fit ends.
const MAX_HALVINGS: usize = 40;
/// The line search accepts a step that achieves this fraction of its predicted decrease (Armijo's rule).
const SUFFICIENT_DECREASE: f64 = 0.01;
/// Conjugate gradients stop when this fraction of the squared residual remains, as an inexact Newton step is enough.
const RESIDUAL_FRACTION: f64 = 0.01;
/// The maximum number of conjugate gradient iterations per Newton step, which bounds the cost of a step.
const MAX_CG_ITERATIONS: usize = 100;

/// The state that `partial_fit` carries from one chunk to the next.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct Stream {
    /// The offsets that are subtracted from columns. They are chosen on the first chunk, and all chunks must use them.
    shift: Vec<(u32, f64)>,
    theta: Vec<f64>,
    /// The gradient at θ of the loss of all chunks so far.
    gradient: Vec<f64>,
    /// The Hessian of the loss of all chunks so far: the full matrix, or only its diagonal for a large model.
    hessian: Vec<f64>,
    /// The Hessian's rows for the intercept and the large-scale columns, which supplement a diagonal `hessian`.
    #[cfg_attr(feature = "serde", serde(default))]
    cross_terms: CrossTerms,
    weight: f64,
    chunks: usize,
    #[cfg_attr(feature = "serde", serde(default))]
    history: History,
}

fn hessian_length(parameters: usize) -> usize {
    if parameters <= MAX_FULL_HESSIAN_PARAMETERS { parameters * parameters } else { parameters }
}

fn check(settings: &Resolved, options: &Options) -> Result<()> {
    let (what, hint) = if settings.c.is_infinite() {
        ("a stream needs a penalty, as its first chunks may be separable", "set a finite C")
    } else if options.l1_ratio != 0.0 {
        ("`partial_fit` has no L1 penalty", "set the L1 ratio to 0, or use `fit`")
    } else if options.solver != Solver::Auto || options.step_size.is_some() || options.warm_start.is_some() {
        (
            "`partial_fit` has a solver and a start of its own",
            "use `Solver::Auto`, with no step size or warm start",
        )
    } else {
        return Ok(());
    };
    Err(Error::unsupported(what, hint))
}

impl Stream {
    #[cfg(feature = "serde")]
    pub(crate) fn is_valid(&self, model: &LinearModel) -> bool {
        let (outputs, width) = model.coefficients.dim();
        let parameters = outputs * (width + 1);
        [self.theta.len(), self.gradient.len(), self.hessian.len()]
            == [parameters, parameters, hessian_length(parameters)]
            && crate::util::saved::all_finite(
                self.theta.iter().chain(&self.gradient).chain(&self.hessian).chain([&self.weight]),
            )
            && self.history.is_valid(width)
            && self.cross_terms.is_valid(outputs, width)
            && self.shift.is_sorted_by(|a, b| a.0 < b.0)
            && self.shift.iter().all(|shift| (shift.0 as usize) < width)
    }

    /// Fits the chunk `samples`, continuing from the `earlier` state if there is one. Returns the new state, the model
    /// and the report.
    pub(super) fn learn<L: Label>(
        earlier: Option<&Self>,
        samples: &Samples<'_, L>,
        settings: Resolved,
        options: &Options,
    ) -> Result<(Self, LinearModel, FitReport)> {
        check(&settings, options)?;
        let rows = &samples.rows;
        let k = LinearModel::outputs(rows.class_count);
        let width = earlier.map_or(rows.x.ncols(), |stream| stream.theta.len() / k - 1);
        rows.x.check_width(width)?;
        let mut model = LinearModel::zeros(k, width)?;
        let monitor = Monitor::new(&settings.progress, 1, None);
        Design::require_memory_for(&rows.x, k)?;
        let design = match earlier {
            Some(stream) => {
                Design::with_shift(rows.x.clone(), options.intercept, stream.shift.clone(), &monitor)
            }
            None => Design::new(rows.x.clone(), options.intercept, OffsetLimit::ROUNDING, &monitor),
        };
        // The Hessian of the earlier chunks, and its copies, need memory too.
        require_memory(
            "a stream",
            design.working_memory(k) + 6 * (design.size() * k).min(MAX_FULL_HESSIAN_PARAMETERS).pow(2),
        )?;
        let first = earlier.is_none().then(|| Self::empty(&design, k));
        let past = earlier.or(first.as_ref()).expect("there is one or the other");

        let history = past.history.after(samples, &past.shift)?;
        let weight = past.weight + settings.weights.iter().sum::<f64>();
        let loss = LogLoss {
            classes: rows.class_count,
            targets: rows.targets.clone(),
            costs: settings.weights,
            offsets: Vec::new(),
        };
        let chunk = Objective { design: &design, loss: &loss, penalty: Penalty::NONE };
        let mut ridges = vec![settings.regularization.to_c(weight).recip(); past.theta.len()];
        ridges[..k].fill(INTERCEPT_RIDGE * unit_weight(&loss.costs));
        let update = Update {
            past,
            low_rank_factors: past.cross_terms.low_rank_factors(&past.hessian, k)?,
            chunk,
            ridges,
        };
        let point = monitor.watch(|_| update.minimise(MIN_GAIN * (weight - past.weight)))?;

        model.fill(0..k, &design.unshifted(&point.theta), 0..width)?;
        model.absorb(&history.constants, options.intercept);
        let mut cross_terms = past.cross_terms.clone();
        if !past.has_full_hessian() {
            cross_terms.add(&history.large_columns().0, &design, &point.diagonal_curvatures(k));
        }
        let stream = Self {
            cross_terms,
            history,
            shift: past.shift.clone(),
            gradient: update.loss_gradient(&point),
            hessian: update.loss_hessian(&point)?,
            theta: point.theta,
            weight,
            chunks: past.chunks.saturating_add(1),
        };
        let report = FitReport::new(StopReason::IterationLimit, stream.chunks);
        Ok((stream, model, report))
    }

    fn empty(design: &Design<'_>, outputs: usize) -> Self {
        let parameters = design.size() * outputs;
        Self {
            shift: design.shift().to_vec(),
            theta: vec![0.0; parameters],
            gradient: vec![0.0; parameters],
            hessian: vec![0.0; hessian_length(parameters)],
            cross_terms: CrossTerms::default(),
            weight: 0.0,
            chunks: 0,
            history: History::default(),
        }
    }

    fn has_full_hessian(&self) -> bool {
        self.hessian.len() > self.theta.len()
    }

    fn hessian_times(&self, low_rank_factors: &LowRankFactors, v: &[f64]) -> Vec<f64> {
        if self.has_full_hessian() {
            return self.hessian.chunks(v.len()).map(|row| dot(row, v)).collect();
        }
        let mut product: Vec<f64> = self.hessian.iter().zip(v).map(|(entry, v)| entry * v).collect();
        low_rank_factors.complete(&self.hessian, v, &mut product);
        product
    }

    fn step_to(&self, theta: &[f64]) -> Vec<f64> {
        theta.iter().zip(&self.theta).map(|(new, old)| new - old).collect()
    }
}

/// The optimisation problem for one chunk: its loss, the approximate loss of the `past` chunks, and the penalty.
struct Update<'a> {
    past: &'a Stream,
    low_rank_factors: LowRankFactors,
    chunk: Objective<'a>,
    /// The strength of the L2 penalty on each parameter.
    ridges: Vec<f64>,
}

impl Update<'_> {
    /// Returns `sums` plus the product of the L2 penalty's Hessian and `v`.
    fn with_ridge(&self, mut sums: Vec<f64>, v: &[f64]) -> Vec<f64> {
        sums.iter_mut().zip(v).enumerate().for_each(|(at, (sum, v))| *sum += self.ridges[at] * v);
        sums
    }

    fn value(&self, point: &Point) -> f64 {
        let step = self.past.step_to(&point.theta);
        let past = dot(&self.past.gradient, &step)
            + dot(&self.past.hessian_times(&self.low_rank_factors, &step), &step) / 2.0;
        let ridge: f64 =
            point.theta.iter().enumerate().map(|(at, value)| self.ridges[at] * value * value).sum();
        point.loss + past + ridge / 2.0
    }

    /// The gradient at `point` of the loss of the past chunks and this one, without the penalty.
    fn loss_gradient(&self, point: &Point) -> Vec<f64> {
        let mut gradient = self.chunk.gradient(point);
        add_scaled(&mut gradient, 1.0, &self.past.gradient);
        add_scaled(
            &mut gradient,
            1.0,
            &self.past.hessian_times(&self.low_rank_factors, &self.past.step_to(&point.theta)),
        );
        gradient
    }

    /// The Hessian at `point` of the loss of the past chunks and this one, without the penalty. It is the full matrix
    /// or only the diagonal, whichever the stream keeps.
    fn loss_hessian(&self, point: &Point) -> Result<Vec<f64>> {
        let design = self.chunk.design;
        let mut hessian = if self.past.has_full_hessian() {
            let size = point.theta.len();
            let upper = design.hessian(&point.curvatures)?;
            (0..size * size).map(|at| upper[at.min(at % size * size + at / size)]).collect()
        } else {
            design.diagonal(&point.diagonal_curvatures(self.chunk.outputs()))
        };
        add_scaled(&mut hessian, 1.0, &self.past.hessian);
        if hessian.iter().all(|entry| entry.is_finite()) {
            Ok(hessian)
        } else {
            Err(Error::Overflow { what: "the Hessian" })
        }
    }

    /// Solves for the Newton direction at `point`, given the negative gradient there.
    fn direction(&self, point: &Point, mut negative_gradient: Vec<f64>) -> Result<Vec<f64>> {
        let design = self.chunk.design;
        let size = negative_gradient.len();
        let mut hessian = self.loss_hessian(point)?;
        let stride = if self.past.has_full_hessian() { size + 1 } else { 1 };
        hessian.iter_mut().step_by(stride).enumerate().for_each(|(at, entry)| *entry += self.ridges[at]);
        if self.past.has_full_hessian() {
            Cholesky::new(&hessian, size, &|| design.monitor.poll())?.solve(&mut negative_gradient);
            return Ok(negative_gradient);
        }
        let multiply = |v: &[f64], product: &mut Vec<f64>| {
            *product = self.with_ridge(design.hessian_product(&point.curvatures, v), v);
            add_scaled(product, 1.0, &self.past.hessian_times(&self.low_rank_factors, v));
            design.monitor.poll()
        };
        let precondition =
            |values: &[f64], out: &mut [f64]| (0..size).for_each(|at| out[at] = values[at] / hessian[at]);
        let is_done = |status: conjugate_gradients::Status<'_>| status.fraction_left <= RESIDUAL_FRACTION;
        Ok(conjugate_gradients::solve(negative_gradient, multiply, precondition, is_done, MAX_CG_ITERATIONS)?
            .solution)
    }

    /// Runs Newton's method from the last θ, until a step is expected to lower the objective by at most `min_gain`.
    fn minimise(&self, min_gain: f64) -> Result<Point> {
        let mut point = self.chunk.point(self.past.theta.clone());
        for _ in 0..MAX_NEWTON_STEPS {
            let gradient = self.with_ridge(self.loss_gradient(&point), &point.theta);
            let direction =
                self.direction(&point, gradient.iter().map(|derivative| -derivative).collect())?;
            let decrement = -dot(&gradient, &direction);
            let before = self.value(&point);
            let try_length = |halvings: usize| {
                let length = 0.5f64.powi(halvings as i32);
                let mut theta = point.theta.clone();
                add_scaled(&mut theta, length, &direction);
                let next = self.chunk.point(theta);
                (self.value(&next) <= before - SUFFICIENT_DECREASE * length * decrement).then_some(next)
            };
            let Some(next) = (0..MAX_HALVINGS).find_map(try_length) else { break };
            point = next;
            if decrement / 2.0 <= min_gain {
                break;
            }
        }
        Ok(point)
    }
}
