//! Logistic regression on chunks of a stream, by a running Laplace approximation (Spiegelhalter and Lauritzen, 1990).
//!
//! The loss of the earlier chunks is replaced by its quadratic model at the last θ. Each call minimises that, the new chunk's loss and
//! the ridge by Newton's method, and then adds the chunk's own Hessian to the model. The loss is not multiplied by C here, so the
//! ridge is 1/C, which may change as rows arrive.

use super::{
    Solver,
    cross_terms::{CrossTerms, Explained},
    loss::LogLoss,
    training::Options,
};
use crate::{
    classifier::{linear_model::LinearModel, samples::Samples, settings::Resolved, stream_history::History},
    error::{Error, Result},
    labels::{classes::Label, weights::one_row},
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

/// Up to this many parameters the whole Hessian is kept, in 2 MB. Beyond, only its diagonal is.
const MAX_WHOLE_PARAMETERS: usize = 500;
/// The intercepts get this ridge, about that of a twentieth of a row, so that a chunk of one class leaves them finite.
const INTERCEPT_RIDGE: f64 = 0.01;
/// A chunk is done once a step is expected to gain less than this share of its weight. The approximation loses far more.
const MIN_GAIN: f64 = 1e-8;
const MAX_STEPS: usize = 50;
/// A step is halved at most so often, until it achieves this share of its predicted fall (Armijo's rule).
const MAX_HALVINGS: usize = 40;
const SUFFICIENT_FALL: f64 = 0.01;
/// Conjugate gradients leave this share of the squared residual, and take at most so many iterations.
const RESIDUAL_FRACTION: f64 = 0.01;
const MAX_ITERATIONS: usize = 100;

/// What is carried from one chunk to the next.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct Stream {
    /// The shift of the first chunk, which all must share.
    shift: Vec<(u32, f64)>,
    theta: Vec<f64>,
    /// Of the loss so far, at θ: the gradient, and the Hessian or its diagonal.
    gradient: Vec<f64>,
    hessian: Vec<f64>,
    /// What a diagonal lacks for the intercept and the large-scale columns.
    #[cfg_attr(feature = "serde", serde(default))]
    cross_terms: CrossTerms,
    weight: f64,
    chunks: usize,
    #[cfg_attr(feature = "serde", serde(default))]
    history: History,
}

fn hessian_length(parameters: usize) -> usize {
    if parameters <= MAX_WHOLE_PARAMETERS { parameters * parameters } else { parameters }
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
        // The curvature of the earlier chunks is kept too, and copied.
        require_memory(
            "a stream",
            design.working_numbers(k) + 6 * (design.size() * k).min(MAX_WHOLE_PARAMETERS).pow(2),
        )?;
        let first = earlier.is_none().then(|| Self::empty(&design, k));
        let past = earlier.or(first.as_ref()).expect("there is one or the other");

        let history = past.history.after(samples, &past.shift)?;
        let weight = past.weight + settings.weights.iter().sum::<f64>();
        let loss =
            LogLoss { classes: rows.class_count, targets: rows.targets.clone(), costs: settings.weights };
        let chunk = Objective { design: &design, loss: &loss, penalty: Penalty::NONE };
        let mut ridges = vec![settings.regularization.to_c(weight).recip(); past.theta.len()];
        ridges[..k].fill(INTERCEPT_RIDGE * one_row(&loss.costs));
        let update = Update { past, explained: past.cross_terms.explained(&past.hessian, k)?, chunk, ridges };
        let point = monitor.watch(|_| update.minimise(MIN_GAIN * (weight - past.weight)))?;

        model.fill(0..k, &design.unshifted(&point.theta), 0..width)?;
        model.absorb(&history.constants, options.intercept);
        let mut cross_terms = past.cross_terms.clone();
        if !past.is_whole() {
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

    fn is_whole(&self) -> bool {
        self.hessian.len() > self.theta.len()
    }

    fn hessian_times(&self, explained: &Explained, v: &[f64]) -> Vec<f64> {
        if self.is_whole() {
            return self.hessian.chunks(v.len()).map(|row| dot(row, v)).collect();
        }
        let mut product: Vec<f64> = self.hessian.iter().zip(v).map(|(entry, v)| entry * v).collect();
        explained.complete(&self.hessian, v, &mut product);
        product
    }

    fn step_to(&self, theta: &[f64]) -> Vec<f64> {
        theta.iter().zip(&self.theta).map(|(new, old)| new - old).collect()
    }
}

/// The problem of one chunk.
struct Update<'a> {
    past: &'a Stream,
    explained: Explained,
    chunk: Objective<'a>,
    /// For each parameter.
    ridges: Vec<f64>,
}

impl Update<'_> {
    /// Adds the ridge's Hessian times `v`.
    fn with_ridge(&self, mut sums: Vec<f64>, v: &[f64]) -> Vec<f64> {
        sums.iter_mut().zip(v).enumerate().for_each(|(at, (sum, v))| *sum += self.ridges[at] * v);
        sums
    }

    fn value(&self, point: &Point) -> f64 {
        let step = self.past.step_to(&point.theta);
        let past = dot(&self.past.gradient, &step)
            + dot(&self.past.hessian_times(&self.explained, &step), &step) / 2.0;
        let ridge: f64 =
            point.theta.iter().enumerate().map(|(at, value)| self.ridges[at] * value * value).sum();
        point.loss + past + ridge / 2.0
    }

    /// Of the past and the chunk, without the ridge.
    fn loss_gradient(&self, point: &Point) -> Vec<f64> {
        let mut gradient = self.chunk.gradient(point);
        add_scaled(&mut gradient, 1.0, &self.past.gradient);
        add_scaled(
            &mut gradient,
            1.0,
            &self.past.hessian_times(&self.explained, &self.past.step_to(&point.theta)),
        );
        gradient
    }

    /// The same for the Hessian, whole or its diagonal.
    fn loss_hessian(&self, point: &Point) -> Result<Vec<f64>> {
        let design = self.chunk.design;
        let mut hessian = if self.past.is_whole() {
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

    /// The Newton step for this negative gradient.
    fn direction(&self, point: &Point, mut downhill: Vec<f64>) -> Result<Vec<f64>> {
        let design = self.chunk.design;
        let size = downhill.len();
        let mut hessian = self.loss_hessian(point)?;
        let stride = if self.past.is_whole() { size + 1 } else { 1 };
        hessian.iter_mut().step_by(stride).enumerate().for_each(|(at, entry)| *entry += self.ridges[at]);
        if self.past.is_whole() {
            Cholesky::new(&hessian, size, &|| design.monitor.poll())?.solve(&mut downhill);
            return Ok(downhill);
        }
        let multiply = |v: &[f64], product: &mut Vec<f64>| {
            *product = self.with_ridge(design.hessian_product(&point.curvatures, v), v);
            add_scaled(product, 1.0, &self.past.hessian_times(&self.explained, v));
            design.monitor.poll()
        };
        let precondition =
            |values: &[f64], out: &mut [f64]| (0..size).for_each(|at| out[at] = values[at] / hessian[at]);
        let is_done = |status: conjugate_gradients::Status<'_>| status.fraction_left <= RESIDUAL_FRACTION;
        Ok(conjugate_gradients::solve(downhill, multiply, precondition, is_done, MAX_ITERATIONS)?.solution)
    }

    fn minimise(&self, least_gain: f64) -> Result<Point> {
        let mut point = self.chunk.point(self.past.theta.clone());
        for _ in 0..MAX_STEPS {
            let gradient = self.with_ridge(self.loss_gradient(&point), &point.theta);
            let direction = self.direction(&point, gradient.iter().map(|slope| -slope).collect())?;
            let decrement = -dot(&gradient, &direction);
            let before = self.value(&point);
            let try_length = |halvings: usize| {
                let length = 0.5f64.powi(halvings as i32);
                let mut theta = point.theta.clone();
                add_scaled(&mut theta, length, &direction);
                let next = self.chunk.point(theta);
                (self.value(&next) <= before - SUFFICIENT_FALL * length * decrement).then_some(next)
            };
            let Some(next) = (0..MAX_HALVINGS).find_map(try_length) else { break };
            point = next;
            if decrement / 2.0 <= least_gain {
                break;
            }
        }
        Ok(point)
    }
}
