//! A log-barrier method, for problems that are too ill-conditioned for the others (Boyd and Vandenberghe, Convex Optimization, 11.3).
//!
//! An outlier such as the code 999,999,999 gives one direction 10¹⁸ times the curvature of the rest, and coordinate descent cannot move along
//! such a valley. Here the kinks of the L1 penalty and of the hinge are smoothed by barriers of weight μ, which look the same in any units, and
//! each Newton system is solved by a factor that keeps twice the digits of a Cholesky factor. μ follows the duality gap down.
//!
//! A barrier leaves no weight at exactly 0. So those that cost nothing to remove are then held there, and a few more steps follow.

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

/// The most parameters for which the method finishes a fit that another could not, and for which it goes first where rows are outliers.
/// A step costs the rows times their square.
const MAX_PARAMETERS: usize = 2000;
const MAX_PARAMETERS_TO_GO_FIRST: usize = 300;
/// A row is an outlier if its ‖x‖² is so many times a usual one. Coordinate descent copes with less.
const OUTLIER_FACTOR: f64 = 1e10;
/// Fits that converge need a fraction of these steps.
const MAX_STEPS: usize = 600;
/// Once a point is centred, μ falls to the value that gives this fraction of the gap.
const GAP_FRACTION: f64 = 0.1;
/// The steps go on to this fraction of the tolerance, which leaves the rest for setting weights to 0.
const INNER_FRACTION: f64 = 0.01;
/// The method has stalled after so many steps that have not halved the gap. An outlier's curvature can take that many to fade.
const MAX_FRUITLESS_STEPS: usize = 80;
/// The most steps after weights were set to 0.
const MAX_FINAL_STEPS: usize = 30;
/// A weight is set to 0 if its penalty, and what the loss gains from it, are at most so many μ.
const NEGLIGIBLE: f64 = 300.0;
/// If earlier parameters leave less than this fraction of one's curvature, the factor is corrected from the rows.
const SAFE_INDEPENDENCE: f64 = 1e-9;
/// The rows that are multiplied at a time.
const BLOCK_ROWS: usize = 256;
/// A line search ends once this fraction of the first slope is left, or after so many trials.
const FLATNESS: f64 = 0.05;
const MAX_TRIALS: usize = 100;
/// The factor between trials until the minimum is bracketed.
const EXPANSION: f64 = 4.0;

/// Writes the slopes and the curvatures of a loss, smoothed for this μ, at some scores.
pub(crate) type Smoothing<'a> = &'a dyn Fn(f64, &[f64], &mut [f64], &mut [f64]);

pub(crate) struct Barrier<'a> {
    /// It has the rows, the exact loss and the penalty.
    pub certificate: Certificate<'a>,
    pub outputs: usize,
    pub smoothing: Smoothing<'a>,
    /// The barriers in the loss of each row. Each adds μ to the duality gap.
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
    /// The slopes that the step predicts, which make a good dual point.
    derivatives: Vec<f64>,
    /// The diagonal of the inverse Hessian.
    variances: Vec<f64>,
}

impl Barrier<'_> {
    /// Solves by this method where outliers would defeat `usual`, and otherwise only if that fails. `usual` gives θ and its report.
    pub(crate) fn or_else(
        &self,
        tolerance: f64,
        max_iterations: Option<usize>,
        watcher: &mut Watcher<'_>,
        usual: impl FnOnce(Option<usize>, &mut Watcher<'_>) -> Result<(Vec<f64>, FitReport)>,
    ) -> Result<(Vec<f64>, FitReport)> {
        let Certificate { design, penalty, .. } = self.certificate;
        let parameters = design.size().saturating_mul(self.outputs);
        if parameters > MAX_PARAMETERS || !design.is_whole() || self.barrier_count() == 0.0 {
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
            && steps < progress.0 + MAX_FRUITLESS_STEPS
            && !best.is_within(INNER_FRACTION * goal.tolerance)
        {
            let step = self.step(&mut state)?;
            steps += 1;
            let gap = self.certificate.judge(&state.theta, &self.certificate.dual_point(step.derivatives))?;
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
                let gap = Gap { bound: best.bound, ..self.certificate.judge(&state.theta, &no_derivatives)? };
                if gap.is_within(allowed) {
                    (best, best_theta) = (gap, state.theta);
                    break;
                }
            }
        }
        Ok((best_theta, best.report(goal.tolerance, steps, goal.shortfall(steps))))
    }

    /// Sets the weights to 0 that only the barrier keeps from there. Returns whether there are any.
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

    /// The slope and the curvature of the smoothed penalty of one weight: the minimum over t of lasso · t − μ ln(t² − w²), and the ridge.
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
            // One amount added to all intercepts changes no softmax. Any curvature for one of them settles that.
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

    /// W for which WWᵀ is the inverse of the Hessian, with zeros for the parameters that are held.
    ///
    /// The Hessian is AᵀA for rows A, and forming it loses half of their digits. So where it is ill-conditioned, W is corrected by a factor of
    /// (AW)ᵀAW (CholeskyQR2: Fukaya, Nakatsukasa, Yanagisawa and Yamamoto, 2014).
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

    /// The lines of A for some rows. A softmax's curvature diag(q) − qqᵀ/Σq is the sum of qⱼ(eⱼ − p)(eⱼ − p)ᵀ over the classes, for p = q/Σq.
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

/// Runs `first`, and then `second` unless that has converged or used up the iterations. The smaller duality gap wins.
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

/// The length at which the rising `slope` of a convex function is about 0, if it starts at −`decrement`.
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
