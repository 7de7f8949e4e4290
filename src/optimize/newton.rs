//! Newton's method, for a smooth loss with a ridge penalty (Nocedal and Wright, Numerical Optimization, 7.1).
//!
//! The direction comes from a Cholesky factor of the Hessian if that costs only a few passes over the rows, and
//! otherwise from conjugate gradients. Those start with a diagonal preconditioner. A new factor replaces the
//! preconditioner when their work since the last one reaches its cost, or later if each step is still cheap.
//!
//! The suboptimality is estimated by half the squared Newton decrement, gᵀH⁻¹g/2 (Boyd and Vandenberghe, 9.5.1). That
//! is not a bound: one outlier can have a huge curvature that hides all other rows, and that decays as θ moves. So
//! the estimate only decides when to check the certificate.

use super::{
    compact::{Compact, renumbered::Scratch},
    design::Design,
    gram::Precision,
    kept_hessian::KeptHessian,
    line::{Accuracy, Line},
    point::{Objective, Point, centre},
    preconditioner::{Preconditioner, Source, whole_factor},
    run::{InnerTolerance, Method, Step},
};
use crate::{
    error::{Error, Result},
    numeric::{
        cholesky::Cholesky,
        conjugate_gradients::{self, Solved, Status},
        parallel_vector::dot,
    },
    progress::Work,
};

/// The Hessian is factored at every step if that costs at most this many passes, because conjugate gradients would
/// need as many.
const CHEAP_FACTOR_PASSES: f64 = 5.0;
/// A fit is often a step or two from its end when a factor falls due. So the factor is put off if this many steps, with
/// as many iterations of conjugate gradients as the last, would cost less.
const PAYBACK_STEPS: f64 = 2.0;
/// A factor is put off only until conjugate gradients have spent this many times its cost.
const MAX_WAIT: f64 = 4.0;
/// On dense rows, the first factor is that of a sample with this many rows for each parameter. Conjugate gradients then gain
/// a digit in about three iterations.
const SAMPLE_ROWS_PER_PARAMETER: f64 = 4.0;
/// Each sample is this many times as large as the last, since another is needed only if the last has not served well.
const SAMPLE_GROWTH: f64 = 3.0;
/// A sample is used only if it has at most this fraction of the rows with curvature. All rows give an exact step.
const MAX_SAMPLE_FRACTION: f64 = 0.4;
/// The passes that a diagonal preconditioner costs.
const DIAGONAL_PASSES: f64 = 2.0;
/// A diagonal preconditioner is kept for the next step if conjugate gradients needed at most this many iterations with it.
/// A new one could not save what it costs.
const FEW_ITERATIONS: usize = 3;
/// The maximum number of entries in the factors of all outputs that [`NewtonSystem::Auto`] computes. They take 256
/// MB.
const MAX_FACTOR_ENTRIES: usize = 1 << 25;
/// After this many failed certificates, the method falls back to factoring the whole Hessian, if that is small
/// enough.
const FAILURES_FOR_WHOLE: u32 = 3;
/// The maximum number of entries in a Hessian that is factored whole as a fallback. They take 64 MB.
const MAX_WHOLE_ENTRIES: usize = 1 << 23;
/// The number of Newton steps after which [`NewtonSystem::Conjugate`] counts as too slow, and may use factors too.
const STEPS_WITHOUT_FACTOR: usize = 50;
/// The number of steps after which the Hessian is formed in `f64`, because `f32` may be what slows the fit.
const SINGLE_STEPS: usize = 100;
/// A problem counts as ill-conditioned after this many steps shorter than [`SHORT_LENGTH`]. Each such step has run
/// into a row with a huge curvature, after which an inexact direction only backs away from that row. So the system is
/// then solved exactly: by a factor if that is affordable, and otherwise by conjugate gradients at their tightest
/// tolerance.
const SHORT_STEPS: usize = 2;
/// A step counts as short if the line search cuts it to less than this fraction of the Newton step.
const SHORT_LENGTH: f64 = 0.01;
/// A step that is cut to less than this fraction of the Newton step is not the last.
const MIN_LAST_LENGTH: f64 = 0.5;
/// An ill-conditioned problem is factored at every step if that costs at most this many passes.
const ILL_CONDITIONED_FACTOR_PASSES: f64 = 300.0;

/// Far from the minimum, the squared residual need only fall to this fraction of its first value: a forcing term of
/// about 0.15.
const ROUGH_FRACTION: f64 = 0.02;
/// The decrement is trusted once the relative residual, and the relative gain still expected from conjugate
/// gradients, have fallen to about this fraction.
const SETTLED_FRACTION: f64 = 0.1;
/// The stricter fraction for trusting the decrement without a ridge, where nothing limits how flat an undiscovered
/// direction can be.
const SETTLED_FRACTION_WITHOUT_RIDGE: f64 = 0.01;
/// Without a penalty, the certificate needs a residual that is only rounding error: at most this fraction of the
/// summed magnitudes of the gradient's terms.
const NOISE_FRACTION: f64 = 8.0 * f64::EPSILON;
/// The minimum limit on iterations of conjugate gradients, however cheap a factor is.
const MIN_ITERATIONS: usize = 10;
/// Conjugate gradients take at most this many iterations plus twice the number of parameters. With rounding, they can
/// need more iterations than there are parameters.
const BASE_ITERATIONS: usize = 50;
/// The maximum number of parameters that count towards the iteration limit of conjugate gradients, which bounds the
/// cost of a step.
const MAX_COUNTED_PARAMETERS: usize = 1000;
/// A squared decrement below this fraction of the tolerance triggers a certificate even if the system was not solved,
/// because more such steps would gain nothing.
const NEGLIGIBLE_DECREMENT: f64 = 1e-3;
/// The minimum relative decrease of the objective that counts as more than rounding error.
const MIN_REAL_DECREASE: f64 = 1e-14;

/// How the system H·step = −g is solved.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum NewtonSystem {
    /// By a Cholesky factor or by conjugate gradients, whichever is cheaper.
    Auto,
    /// By a factor of the whole Hessian in `f64`, at every step.
    Direct,
    /// By conjugate gradients alone, unless those fail.
    Conjugate,
}

pub(crate) struct Newton {
    system: NewtonSystem,
    precision: Precision,
    preconditioner: Option<Preconditioner>,
    /// The last Hessian, if the last step used it.
    kept: Option<KeptHessian>,
    /// The rows for each parameter in the next sample.
    sample_ratio: f64,
    compact: Option<Compact>,
    scratch: Scratch,
    /// The passes over the rows that conjugate gradients have used since the last factorisation.
    spent: f64,
    /// The iterations of the last run of conjugate gradients.
    iterations: usize,
    steps: usize,
    short_steps: usize,
    cheap_factor: f64,
    /// Curvature that is added for the intercept.
    intercept_damping: f64,
}

/// A Newton direction.
pub(crate) struct Direction {
    pub step: Vec<f64>,
    /// −g·step: the square of the Newton decrement.
    pub decrement: f64,
    /// Whether the system was solved to the inner tolerance.
    pub solved: bool,
}

/// The next factorisation.
#[derive(Clone, Copy)]
struct FactorPlan {
    /// Its cost, in Hessian-vector products.
    cost: f64,
    /// The number of rows, if it uses only a sample.
    sample: Option<f64>,
}

impl Direction {
    fn agree(&mut self, design: &Design<'_>) {
        design.agree(&mut self.step);
        let mut rest = [self.decrement, self.solved.into()];
        design.agree(&mut rest);
        self.decrement = rest[0];
        self.solved = rest[1] > 0.0;
    }
}

impl Newton {
    pub(crate) fn new(system: NewtonSystem) -> Self {
        Self {
            system,
            precision: Precision::Single,
            preconditioner: None,
            kept: None,
            sample_ratio: SAMPLE_ROWS_PER_PARAMETER,
            compact: None,
            scratch: Scratch::default(),
            spent: 0.0,
            iterations: 0,
            steps: 0,
            short_steps: 0,
            cheap_factor: CHEAP_FACTOR_PASSES,
            intercept_damping: 0.0,
        }
    }

    /// Factors the Hessian at every step if that costs at most this many `passes` over the rows.
    pub(crate) fn with_cheap_factor(self, passes: f64) -> Self {
        Self { cheap_factor: passes, ..self }
    }

    /// Adds `curvature` to the intercept's entry of the Hessian. A loss with no curvature at all would otherwise give
    /// the intercept an infinite step.
    pub(crate) fn damp_intercept(&mut self, curvature: f64) {
        self.intercept_damping = curvature;
    }

    /// Returns the Cholesky factor of the whole Hessian at `point`, in `f64`, and the gradient.
    pub(crate) fn exact(objective: &Objective<'_>, point: &Point) -> Result<(Cholesky, Vec<f64>)> {
        let (factor, sums) = whole_factor(objective, point, 0.0)?;
        Ok((factor, objective.with_ridge(sums, &point.theta)))
    }

    pub(crate) fn direction(
        &mut self,
        objective: &Objective<'_>,
        point: &Point,
        inner_tolerance: InnerTolerance,
    ) -> Result<Direction> {
        self.escalate(point, inner_tolerance);
        let plan = self.plan_factor(objective, point, inner_tolerance);
        let cost = plan.cost;
        let (preconditioner, sums) = self.next_preconditioner(objective, point, plan, inner_tolerance)?;
        // Only a fresh factor that spans all outputs comes with the sums.
        let is_hessian = sums.is_some();
        let sums = sums.unwrap_or_else(|| objective.design.transposed(&point.derivatives));
        let mut negative_gradient = objective.with_ridge(sums, &point.theta);
        negative_gradient.iter_mut().for_each(|value| *value = -*value);
        centre(objective.outputs(), &mut negative_gradient);

        // Without a ridge, a direction in which the factor is numerically singular is truly flat, so there is nothing
        // to refine.
        let has_ridge = objective.penalty.ridge > 0.0;
        let is_singular = is_hessian && has_ridge && preconditioner.is_numerically_singular(objective.design);
        let mut direction = if is_singular {
            self.kept = None;
            let inner_tolerance = inner_tolerance.tightest();
            self.by_conjugate_gradients(
                objective,
                point,
                &preconditioner,
                negative_gradient,
                f64::INFINITY,
                inner_tolerance,
            )?
        } else if is_hessian && !(has_ridge && inner_tolerance.is_high_accuracy()) {
            let mut step = vec![0.0; negative_gradient.len()];
            preconditioner.apply(objective.outputs(), &negative_gradient, &mut step);
            Direction { decrement: dot(&negative_gradient, &step), step, solved: true }
        } else {
            let inner_tolerance =
                if self.is_ill_conditioned() { inner_tolerance.tightest() } else { inner_tolerance };
            // After a fresh factor, this is iterative refinement.
            self.by_conjugate_gradients(
                objective,
                point,
                &preconditioner,
                negative_gradient,
                cost,
                inner_tolerance,
            )?
        };
        self.preconditioner = Some(preconditioner);
        direction.agree(objective.design);
        if direction.decrement.is_finite() {
            Ok(direction)
        } else {
            Err(Error::Overflow { what: "the Newton step" })
        }
    }

    fn is_ill_conditioned(&self) -> bool {
        self.short_steps >= SHORT_STEPS
    }

    /// Counts a step, and switches to more accurate and more expensive linear algebra if the fit is slow or
    /// certificates have failed.
    fn escalate(&mut self, point: &Point, inner_tolerance: InnerTolerance) {
        self.steps += 1;
        if inner_tolerance.is_high_accuracy() || self.steps > SINGLE_STEPS || self.is_ill_conditioned() {
            self.precision = Precision::Double;
        }
        if self.is_ill_conditioned() {
            self.cheap_factor = ILL_CONDITIONED_FACTOR_PASSES;
        }
        let has_failed_often = inner_tolerance.failures >= FAILURES_FOR_WHOLE;
        if has_failed_often && point.theta.len().saturating_pow(2) <= MAX_WHOLE_ENTRIES {
            self.system = NewtonSystem::Direct;
        } else if self.system == NewtonSystem::Conjugate
            && (has_failed_often || self.steps > STEPS_WITHOUT_FACTOR)
        {
            self.system = NewtonSystem::Auto;
        }
    }

    /// Plans to factor one Hessian block for each output. The cost is infinite unless the system is
    /// [`NewtonSystem::Auto`] and the factors are small enough.
    fn plan_factor(
        &self,
        objective: &Objective<'_>,
        point: &Point,
        inner_tolerance: InnerTolerance,
    ) -> FactorPlan {
        let (design, k) = (objective.design, objective.outputs());
        let entries = design.size().saturating_pow(2).saturating_mul(k);
        if self.system != NewtonSystem::Auto || entries > MAX_FACTOR_ENTRIES {
            return FactorPlan { cost: f64::INFINITY, sample: None };
        }
        let curved = point.curvatures.iter().filter(|&&curvature| curvature > 0.0).count();
        let curved = design.total_of(curved as f64) / k as f64;
        // A product for k outputs reads each row once, and takes about √k passes.
        let cost_of = |rows: f64| {
            (k as f64).sqrt() * design.factor_cycles(rows / design.all_rows()) / design.pass_cycles()
        };
        let rows = self.sample_ratio * design.size() as f64;
        let may_sample = k == 1
            && !design.is_sparse()
            && design.is_in_memory()
            && self.may_approximate(objective, inner_tolerance);
        if may_sample && cost_of(curved) > self.cheap_factor && rows <= MAX_SAMPLE_FRACTION * curved {
            FactorPlan { cost: cost_of(rows), sample: Some(rows) }
        } else {
            FactorPlan { cost: cost_of(curved), sample: None }
        }
    }

    /// Whether the fit is going well enough for a Hessian that is not exact.
    fn may_approximate(&self, objective: &Objective<'_>, inner_tolerance: InnerTolerance) -> bool {
        objective.penalty.ridge > 0.0
            && !inner_tolerance.is_high_accuracy()
            && !self.is_ill_conditioned()
            && self.steps <= SINGLE_STEPS
    }

    /// The preconditioner for this step, given the plan for a factor. If it is the factor of the current Hessian
    /// itself, Xᵀ·derivatives is returned too.
    fn next_preconditioner(
        &mut self,
        objective: &Objective<'_>,
        point: &Point,
        FactorPlan { cost, sample }: FactorPlan,
        inner_tolerance: InnerTolerance,
    ) -> Result<(Preconditioner, Option<Vec<f64>>)> {
        let last = self.preconditioner.take();
        let kept = self.kept.take();
        let damping = self.intercept_damping;
        if self.system == NewtonSystem::Direct {
            drop(last);
            let (factor, sums) = whole_factor(objective, point, damping)?;
            return Ok((Preconditioner::Whole(factor), Some(sums)));
        }
        // The blocks of a softmax are only a preconditioner, so older ones may serve as well.
        let has_blocks = objective.outputs() > 1
            && matches!(last, Some(Preconditioner::Blocks(_)))
            && !self.is_ill_conditioned();
        let would_pay = PAYBACK_STEPS * self.iterations as f64 >= cost;
        let is_due = self.spent >= cost * if would_pay { 1.0 } else { MAX_WAIT };
        if (cost <= self.cheap_factor && !has_blocks && sample.is_none()) || is_due {
            drop(last);
            self.spent = 0.0;
            let source = if let Some(rows) = sample {
                self.sample_ratio *= SAMPLE_GROWTH;
                Source::Sample(rows)
            } else if self.may_approximate(objective, inner_tolerance) && KeptHessian::pays(objective) {
                self.kept = kept;
                Source::Kept(&mut self.kept)
            } else {
                Source::All
            };
            return Preconditioner::blocks(objective, point, damping, source, &mut self.precision);
        }
        let has_served =
            self.iterations <= FEW_ITERATIONS && self.short_steps == 0 && !inner_tolerance.is_high_accuracy();
        match last {
            Some(blocks @ Preconditioner::Blocks(_)) => return Ok((blocks, None)),
            Some(diagonal @ Preconditioner::Diagonal { .. }) if has_served => return Ok((diagonal, None)),
            other => drop(other),
        }
        self.spent += DIAGONAL_PASSES;
        let compact = suitable_compact(&mut self.compact, objective, point, inner_tolerance);
        Ok((Preconditioner::diagonal(objective, point, damping, compact)?, None))
    }

    fn by_conjugate_gradients(
        &mut self,
        objective: &Objective<'_>,
        point: &Point,
        preconditioner: &Preconditioner,
        negative_gradient: Vec<f64>,
        cost: f64,
        inner_tolerance: InnerTolerance,
    ) -> Result<Direction> {
        let Objective { design, penalty, .. } = objective;
        let compact = suitable_compact(&mut self.compact, objective, point, inner_tolerance);
        let mut multiply = |v: &[f64], product: &mut Vec<f64>| {
            design.monitor.poll()?;
            design.monitor.count(Work::HessianProducts, 1);
            match compact {
                Some(compact) => {
                    compact.hessian_product(&point.curvatures, v, &mut self.scratch, product);
                    design.total(product);
                }
                None => *product = design.hessian_product(&point.curvatures, v),
            }
            *product = objective.with_ridge(std::mem::take(product), v);
            product[0] += design.constant * self.intercept_damping * v[0];
            Ok(())
        };
        let precondition =
            |values: &[f64], out: &mut [f64]| preconditioner.apply(objective.outputs(), values, out);
        let needs_noise = penalty.ridge == 0.0 && inner_tolerance.supplies_dual;
        let magnitudes =
            if needs_noise { design.transposed_magnitudes(&point.derivatives) } else { Vec::new() };
        let good_enough =
            |status: Status<'_>| is_good_enough(&status, penalty.ridge, &magnitudes, inner_tolerance);
        // Conjugate gradients take no more iterations than a new factor would cost.
        let max_iterations = BASE_ITERATIONS + 2 * negative_gradient.len().min(MAX_COUNTED_PARAMETERS);
        let passes =
            1.0 + preconditioner.cycles() / ((objective.outputs() as f64).sqrt() * design.pass_cycles());
        let cap = ((cost / passes) as usize).clamp(MIN_ITERATIONS, max_iterations);
        let solved = design.run_on_first_rank(negative_gradient.len(), &mut multiply, |multiply| {
            conjugate_gradients::solve(negative_gradient.clone(), multiply, precondition, good_enough, cap)
        })?;
        // The other ranks get the direction from the first.
        let Solved { solution, iterations, reached } = solved.unwrap_or_else(|| Solved {
            solution: negative_gradient.clone(),
            iterations: 0,
            reached: false,
        });
        self.iterations = design.agreed(iterations as f64) as usize;
        self.spent += passes * (self.iterations + 1) as f64 - 1.0;
        Ok(Direction { decrement: dot(&negative_gradient, &solution), step: solution, solved: reached })
    }
}

/// The `f32` copy of the rows, if it pays and is precise enough for this step. It is built on first use and kept in
/// `compact`.
fn suitable_compact<'a>(
    compact: &'a mut Option<Compact>,
    objective: &Objective<'_>,
    point: &Point,
    inner_tolerance: InnerTolerance,
) -> Option<&'a Compact> {
    let Objective { design, penalty, .. } = objective;
    if penalty.ridge == 0.0 || inner_tolerance.is_high_accuracy() || !Compact::pays(design) {
        return None;
    }
    if compact.is_none() {
        *compact = Compact::new(design, objective.outputs());
    }
    // Ranks may decide differently, because both paths call the same collective sums.
    compact.as_ref().filter(|compact| compact.suits(&point.curvatures, penalty.ridge * design.own_fraction()))
}

/// Whether conjugate gradients may stop at this `status`. `magnitudes` has the summed magnitudes of the terms of each
/// entry of the gradient.
fn is_good_enough(
    status: &Status<'_>,
    ridge: f64,
    magnitudes: &[f64],
    inner_tolerance: InnerTolerance,
) -> bool {
    if status.gain / 2.0 > inner_tolerance.suboptimality {
        // More steps will follow.
        return status.fraction_left <= ROUGH_FRACTION * inner_tolerance.tightening();
    }
    if ridge == 0.0 && inner_tolerance.supplies_dual {
        return status
            .residual
            .iter()
            .zip(magnitudes)
            .all(|(residual, size)| residual.abs() <= NOISE_FRACTION * size);
    }
    // A residual r adds ‖r‖²/(2 · ridge) to the duality gap, which bounds all that is still to be gained.
    let gap = dot(status.residual, status.residual) / (2.0 * ridge);
    if inner_tolerance.supplies_dual {
        return gap <= inner_tolerance.inexactness();
    }
    let fraction = if ridge > 0.0 { SETTLED_FRACTION } else { SETTLED_FRACTION_WITHOUT_RIDGE }
        * inner_tolerance.tightening();
    let is_settled =
        status.fraction_left <= fraction * fraction && status.expected_gain <= 2.0 * fraction * status.gain;
    is_settled
        || (inner_tolerance.suboptimality.is_finite()
            && status.gain / 2.0 + gap <= inner_tolerance.suboptimality * inner_tolerance.tightening())
}

impl Method for Newton {
    fn step(
        &mut self,
        objective: &Objective<'_>,
        point: &mut Point,
        inner_tolerance: InnerTolerance,
    ) -> Result<Step> {
        let Direction { step, decrement, solved } = self.direction(objective, point, inner_tolerance)?;
        let is_negligible = decrement <= NEGLIGIBLE_DECREMENT * inner_tolerance.suboptimality;
        let suboptimality = (solved || is_negligible).then_some(decrement / 2.0);
        let before = objective.value(point);
        let line = Line::new(objective, point, &step);
        let curvatures = self.kept.as_ref().map(|kept| &kept.curvatures[..]);
        let dual = inner_tolerance.needs_dual(suboptimality).then(|| line.predicted_derivatives(curvatures));
        let length = line.search(-decrement, Accuracy::of(inner_tolerance.is_high_accuracy()));
        self.short_steps += usize::from(length < SHORT_LENGTH && decrement > inner_tolerance.suboptimality);
        // A step that was cut short has met a curvature that its model lacks, so the dual point that it predicts is poor.
        let is_premature = inner_tolerance.supplies_dual
            && !inner_tolerance.is_high_accuracy()
            && !is_negligible
            && length < MIN_LAST_LENGTH;
        let suboptimality = suboptimality.filter(|_| !is_premature || length == 0.0);
        // Where the loss flattens out ahead, the actual decrease is larger than the predicted one.
        let decrease = before - objective.value(point);
        let real_decrease = if decrease > MIN_REAL_DECREASE * before { decrease } else { 0.0 };
        Ok(Step {
            suboptimality: suboptimality.map(|suboptimality| suboptimality.max(real_decrease)),
            dual,
            moved: length > 0.0,
        })
    }
}
