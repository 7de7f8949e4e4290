//! A log-barrier method, for problems that are too ill-conditioned for the other methods (Boyd and Vandenberghe,
//! Convex Optimization, 11.3).
//!
//! An outlier such as the code 999,999,999 gives one direction 10¹⁸ times the curvature of the rest, and coordinate
//! descent then makes no progress. Here the kinks of the L1 penalty and of the hinge are smoothed by barriers of
//! weight μ, which are invariant to the scale of the features. Each Newton system is solved by a factor that keeps
//! twice the digits of a Cholesky factor. μ is reduced along with the duality gap.
//!
//! A barrier leaves no weight at exactly 0. So at the end, weights whose removal costs almost nothing are fixed at 0,
//! and a few more steps follow.

use ndarray::{Array2, ArrayView1, s};

use super::{
    certificate::{Certificate, Gap},
    design::Design,
    point::apply_curvature,
    run::Goal,
};
use crate::{
    error::{Error, Result},
    numeric::{
        cholesky::Cholesky,
        gemm::product,
        vector::{add_scaled, dot},
    },
    progress::Watcher,
    report::FitReport,
};

/// The maximum number of parameters for which this method is used, since a step costs the number of rows times their
/// square.
const MAX_PARAMETERS: usize = 2000;
/// The maximum number of parameters for which this method goes first, on an L1 problem with outliers. With more, its
/// steps are so expensive that it is only a fallback.
const MAX_PARAMETERS_TO_GO_FIRST: usize = 300;
/// A row is an outlier if its ‖x‖² is over this many times the lower quartile. Coordinate descent copes with smaller
/// ones.
const OUTLIER_FACTOR: f64 = 1e10;
/// The limit on Newton steps. Fits that converge need only a fraction of it.
const MAX_STEPS: usize = 600;
/// Once a point is near the central path, μ is reduced to the value that gives this fraction of the current duality
/// gap.
const GAP_FRACTION: f64 = 0.1;
/// The steps continue until the gap is this fraction of the tolerance, which leaves the rest for setting weights to
/// 0.
const INNER_FRACTION: f64 = 0.01;
/// The method has stalled after this many steps that have not halved the gap. An outlier's curvature can take that
/// many to decay.
const MAX_STEPS_WITHOUT_PROGRESS: usize = 80;
/// The limit on the steps that restore the gap after weights were set to 0. If they fail, the earlier θ is kept.
const MAX_FINAL_STEPS: usize = 30;
/// A weight is set to 0 if its penalty, and its estimated effect on the loss, are each at most this many times μ.
const NEGLIGIBLE: f64 = 300.0;
/// If earlier parameters explain all but this fraction of some parameter's curvature, the Cholesky factor is too
/// inaccurate, and is corrected from the rows.
const SAFE_INDEPENDENCE: f64 = 1e-9;
/// The number of rows that are multiplied at a time in correcting the factor, which limits the size of the buffer.
const BLOCK_ROWS: usize = 256;
/// A line search ends once the slope is within this fraction of its first magnitude.
const FLATNESS: f64 = 0.05;
/// The limit on trials in a line search, in case the slope never becomes flat.
const MAX_TRIALS: usize = 100;
/// The factor between the lengths of successive trials, until the minimum is bracketed.
const EXPANSION: f64 = 4.0;

/// A function `(μ, scores, derivatives, curvatures)` that writes the derivatives and curvatures of a loss that is
/// smoothed by barriers of weight μ.
pub(crate) type Smoothing<'a> = &'a dyn Fn(f64, &[f64], &mut [f64], &mut [f64]);

pub(crate) struct Barrier<'a> {
    /// The certificate, which also supplies the rows, the exact loss and the penalty.
    pub certificate: Certificate<'a>,
    pub outputs: usize,
    pub smoothing: Smoothing<'a>,
    /// The number of barriers in the loss of each row. Each adds μ to the duality gap.
    pub barriers_per_row: usize,
}

/// θ and μ, and which parameters are held at 0.
struct State {
    theta: Vec<f64>,
    mu: f64,
    is_held: Vec<bool>,
}

/// What one Newton step found.
struct NewtonStep {
    /// The square of the Newton decrement.
    decrement: f64,
    /// The loss derivatives that the step predicts, which make a good dual point.
    derivatives: Vec<f64>,
    /// The diagonal of the inverse Hessian.
    variances: Vec<f64>,
}

impl Barrier<'_> {
    /// Solves the problem with the solver `usual`, and falls back to the barrier method if that does not converge.
    /// For a small L1 problem with outliers, the order is reversed. Only `usual` runs if the problem is too large, is
    /// not all in memory, or needs no barrier. `usual` takes an iteration limit, and returns θ and its report.
    pub(crate) fn or_else(
        &self,
        tolerance: f64,
        max_iterations: Option<usize>,
        watcher: &mut Watcher<'_>,
        usual: impl FnOnce(Option<usize>, &mut Watcher<'_>) -> Result<(Vec<f64>, FitReport)>,
    ) -> Result<(Vec<f64>, FitReport)> {
        let Certificate { design, penalty, .. } = self.certificate;
        let parameters = design.size().saturating_mul(self.outputs);
        if parameters > MAX_PARAMETERS || !design.is_in_memory() || self.barrier_count() == 0.0 {
            return usual(max_iterations, watcher);
        }
        let solve = |limit: Option<usize>, watcher: &mut Watcher<'_>| {
            self.solve(Goal::new(tolerance, limit.unwrap_or(MAX_STEPS).min(MAX_STEPS)), watcher)
        };
        if penalty.lasso > 0.0
            && parameters <= MAX_PARAMETERS_TO_GO_FIRST
            && design.has_outliers(OUTLIER_FACTOR)
        {
            better_of(solve, usual, max_iterations, watcher)
        } else {
            better_of(usual, solve, max_iterations, watcher)
        }
    }

    fn design(&self) -> &Design<'_> {
        self.certificate.design
    }

    fn barrier_count(&self) -> f64 {
        let weights =
            if self.certificate.penalty.lasso > 0.0 { self.design().width() * self.outputs } else { 0 };
        (weights + self.barriers_per_row * self.design().rows()) as f64
    }

    fn solve(&self, goal: Goal, watcher: &mut Watcher<'_>) -> Result<(Vec<f64>, FitReport)> {
        let theta = vec![0.0; self.design().size() * self.outputs];
        let mut best =
            Gap { objective: self.certificate.loss.total(&self.design().scores(&theta)), bound: 0.0 };
        let mut best_theta = theta.clone();
        let mut state =
            State { is_held: vec![false; theta.len()], theta, mu: best.objective / self.barrier_count() };
        let mut variances = Vec::new();
        let mut steps = 0;
        // The step at which the gap last halved, and that gap.
        let mut progress = (0, 1.0);
        while steps < goal.max_iterations
            && steps < progress.0 + MAX_STEPS_WITHOUT_PROGRESS
            && !best.is_within(INNER_FRACTION * goal.tolerance)
        {
            let step = self.step(&mut state)?;
            steps += 1;
            let gap =
                self.certificate.evaluate(&state.theta, &self.certificate.dual_point(step.derivatives))?;
            best.bound = best.bound.max(gap.bound);
            if gap.objective < best.objective {
                best.objective = gap.objective;
                best_theta.clone_from(&state.theta);
            }
            if best.relative() < progress.1 / 2.0 {
                progress = (steps, best.relative());
            }
            if step.decrement <= state.mu {
                state.mu =
                    state.mu.min(GAP_FRACTION * (gap.objective - best.bound).abs() / self.barrier_count());
            }
            variances = step.variances;
            watcher.approach(steps, best.relative(), goal.tolerance)?;
        }

        if self.hold_zeros(&mut state, &variances) {
            let no_derivatives = self.certificate.dual_point(vec![0.0; self.design().rows() * self.outputs]);
            let allowed = goal.tolerance.max(2.0 * best.relative());
            for _ in 0..MAX_FINAL_STEPS.min(goal.max_iterations - steps) {
                self.step(&mut state)?;
                steps += 1;
                let gap =
                    Gap { bound: best.bound, ..self.certificate.evaluate(&state.theta, &no_derivatives)? };
                if gap.is_within(allowed) {
                    (best, best_theta) = (gap, state.theta);
                    break;
                }
            }
        }
        Ok((best_theta, best.report(goal.tolerance, steps, goal.stop_reason(steps))))
    }

    /// Fixes at 0 the weights that only the barrier keeps away from 0. Returns whether there are any.
    fn hold_zeros(&self, state: &mut State, variances: &[f64]) -> bool {
        let lasso = self.certificate.penalty.lasso;
        let limit = NEGLIGIBLE * state.mu;
        for (at, variance) in variances.iter().enumerate().skip(self.outputs) {
            let weight = state.theta[at];
            if lasso > 0.0 && lasso * weight.abs() <= limit && weight * weight <= limit * variance {
                state.theta[at] = 0.0;
                state.is_held[at] = true;
            }
        }
        state.is_held.contains(&true)
    }

    /// The first and second derivatives of the smoothed penalty of one `weight`. That penalty is the ridge term, plus
    /// the minimum over t of lasso · t − μ ln(t² − w²).
    fn penalty_derivatives(&self, weight: f64, mu: f64) -> [f64; 2] {
        let super::Penalty { ridge, lasso } = self.certificate.penalty;
        let root = mu.hypot(lasso * weight);
        let factor = lasso * lasso / (mu + root);
        [(ridge + factor) * weight, ridge + factor * mu / root]
    }

    fn step(&self, state: &mut State) -> Result<NewtonStep> {
        let design = self.design();
        let k = self.outputs;
        let scores = design.scores(&state.theta);
        let [mut derivatives, mut curvatures] = [(); 2].map(|()| vec![0.0; scores.len()]);
        (self.smoothing)(state.mu, &scores, &mut derivatives, &mut curvatures);
        let mut gradient = design.transposed(&derivatives);
        let mut diagonal = vec![0.0; gradient.len()];
        for at in k..gradient.len() {
            let [slope, curvature] = self.penalty_derivatives(state.theta[at], state.mu);
            gradient[at] += slope;
            diagonal[at] = curvature;
        }
        if k > 1 {
            // Adding the same amount to all intercepts does not change a softmax. Any curvature for one of them
            // removes that singularity.
            diagonal[0] = design.constant * curvatures.iter().sum::<f64>();
        }
        let root = self.inverse_root(&curvatures, &diagonal, &state.is_held)?;
        let whitened = root.t().dot(&ArrayView1::from(&gradient));
        let direction = (-root.dot(&whitened)).to_vec();
        let decrement = whitened.dot(&whitened);

        let along = design.scores(&direction);
        let mut predicted = along.clone();
        apply_curvature(k, &curvatures, &mut predicted);
        add_scaled(&mut predicted, 1.0, &derivatives);
        let slope_at = |length: f64| {
            let mut moved = scores.clone();
            add_scaled(&mut moved, length, &along);
            (self.smoothing)(state.mu, &moved, &mut derivatives, &mut curvatures);
            let of_weight = |at: usize| {
                self.penalty_derivatives(state.theta[at] + length * direction[at], state.mu)[0]
                    * direction[at]
            };
            dot(&derivatives, &along) + (k..direction.len()).map(of_weight).sum::<f64>()
        };
        let length = line_minimum(slope_at, decrement);
        add_scaled(&mut state.theta, length, &direction);
        Ok(NewtonStep {
            decrement,
            derivatives: predicted,
            variances: root.outer_iter().map(|row| row.dot(&row)).collect(),
        })
    }

    /// Returns a matrix W for which WWᵀ is the inverse Hessian, with zeros for the parameters that are held at 0.
    ///
    /// The Hessian is AᵀA for a matrix A of weighted rows, and forming it loses half of their digits. So where it is
    /// ill-conditioned, W is corrected by a Cholesky factor of (AW)ᵀAW (CholeskyQR2: Fukaya, Nakatsukasa, Yanagisawa
    /// and Yamamoto, 2014).
    fn inverse_root(&self, curvatures: &[f64], diagonal: &[f64], is_held: &[bool]) -> Result<Array2<f64>> {
        let design = self.design();
        let size = diagonal.len();
        let poll = || design.monitor.poll();
        let mut hessian = design.hessian(curvatures)?;
        for (at, entry) in hessian.iter_mut().step_by(size + 1).enumerate() {
            *entry = if is_held[at] { 0.0 } else { *entry + diagonal[at] };
        }
        let factor = Cholesky::new(&hessian, size, &poll)?;
        let root = factor.inverse_root(&poll)?;
        if factor.independence().all(|fraction| fraction == 0.0 || fraction > SAFE_INDEPENDENCE) {
            return Ok(root);
        }
        let of_penalty =
            Array2::from_shape_fn((size, size), |(row, column)| diagonal[row].sqrt() * root[[row, column]]);
        let mut gram = product(of_penalty.t(), of_penalty.view());
        for first in (0..design.rows()).step_by(BLOCK_ROWS) {
            poll()?;
            let rows = self.root_rows(first..design.rows().min(first + BLOCK_ROWS), curvatures);
            let whitened = product(rows.view(), root.view());
            gram += &product(whitened.t(), whitened.view());
        }
        let correction = Cholesky::new(&Vec::from_iter(gram), size, &poll)?;
        Ok(product(root.view(), correction.inverse_root(&poll)?.view()))
    }

    /// The rows of A, where AᵀA is the loss's Hessian, that come from the given `rows` of the design. A softmax's
    /// curvature diag(q) − qqᵀ/Σq is the sum of qⱼ(eⱼ − p)(eⱼ − p)ᵀ over the classes, for p = q/Σq.
    fn root_rows(&self, rows: std::ops::Range<usize>, curvatures: &[f64]) -> Array2<f64> {
        let design = self.design();
        let k = self.outputs;
        let mut lines = Array2::zeros((rows.len() * k, design.size() * k));
        let mut reader = design.reader();
        for (index, row) in rows.enumerate() {
            let q = &curvatures[row * k..][..k];
            let total: f64 = q.iter().sum();
            let features = reader.row(row);
            for (class, output) in ndarray::indices((k, k)) {
                let centred = if k == 1 { 1.0 } else { f64::from(class == output) - q[output] / total };
                let factor = q[class].sqrt() * centred;
                let mut line = lines.slice_mut(s![index * k + class, output..;k]);
                line[0] = factor * design.constant;
                features.for_each(|column, value| line[column + 1] = factor * value);
            }
        }
        lines
    }
}

/// Runs `first`, and then `second` unless `first` has converged or used all of `max_iterations`. Returns the result
/// with the smaller duality gap.
fn better_of(
    first: impl FnOnce(Option<usize>, &mut Watcher<'_>) -> Result<(Vec<f64>, FitReport)>,
    second: impl FnOnce(Option<usize>, &mut Watcher<'_>) -> Result<(Vec<f64>, FitReport)>,
    max_iterations: Option<usize>,
    watcher: &mut Watcher<'_>,
) -> Result<(Vec<f64>, FitReport)> {
    let (theta, report) = first(max_iterations, watcher)?;
    let spent = report.iterations();
    if report.converged() || max_iterations.is_some_and(|limit| spent >= limit) {
        return Ok((theta, report));
    }
    let (other_theta, other) =
        match watcher.after(spent, |watcher| second(max_iterations.map(|limit| limit - spent), watcher)) {
            Err(Error::Overflow { .. }) => return Ok((theta, report)),
            found => found?,
        };
    Ok(if other.optimality() < report.optimality() {
        (other_theta, other.after(spent))
    } else {
        (theta, report.after(other.iterations()))
    })
}

/// Finds a step length at which the `slope` of a convex function is about 0, given that it is −`decrement` at length
/// 0.
fn line_minimum(mut slope: impl FnMut(f64) -> f64, decrement: f64) -> f64 {
    let [mut low, mut high] = [0.0, f64::INFINITY];
    let mut length = 1.0;
    for _ in 0..MAX_TRIALS {
        let found = slope(length);
        if found.abs() <= FLATNESS * decrement {
            return length;
        } else if found < 0.0 {
            low = length;
        } else {
            high = length;
        }
        length = if high.is_infinite() {
            EXPANSION * low
        } else if low == 0.0 {
            high / EXPANSION
        } else {
            low.midpoint(high)
        };
    }
    if high.is_finite() { low } else { 0.0 }
}
