//! Newton's method, for a smooth loss with a ridge (Nocedal and Wright, Numerical Optimization, 7.1).
//!
//! The direction comes from a Cholesky factor of the Hessian where that costs only a few passes over
//! the rows, and else from conjugate gradients. Those start with a diagonal preconditioner, and buy
//! a factor whenever they have spent a good part of its price.
//!
//! The excess is estimated by half the squared Newton decrement, gᵀH⁻¹g/2 (Boyd and Vandenberghe,
//! 9.5.1). That is no bound: one far row has a huge curvature that hides all others, and fades as the
//! fit moves. So it only tells when to ask the certificate.

use super::{
    compact::{Compact, renumbered::Scratch},
    design::Design,
    gram::Precision,
    line::{Accuracy, Line},
    point::{Objective, Point, centre},
    preconditioner::{Preconditioner, whole_factor},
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

/// A factor that costs at most this many passes is made at every step, as conjugate gradients would
/// need as many.
const CHEAP_FACTOR: f64 = 5.0;
/// Conjugate gradients buy a new factor once they have spent this share of its price.
const SPENT_FRACTION: f64 = 0.5;
/// The passes that they spend before their first product, on the gradient and the preconditioner.
const SETUP_PASSES: f64 = 2.0;
/// Factors that together have more entries than this are never made unasked. They take 256 MB.
const MAX_FACTOR_ENTRIES: usize = 1 << 25;
/// After this many failed certificates, the whole Hessian is factored if it has at most so many entries.
const FAILURES_FOR_WHOLE: u32 = 3;
const MAX_WHOLE_ENTRIES: usize = 1 << 23;
/// Conjugate gradients alone get this many steps, and then the help of factors.
const UNAIDED_STEPS: usize = 50;
/// A fit that needs more steps than this may be held back by its `f32` Hessian.
const SINGLE_STEPS: usize = 100;
/// A problem is *stiff* once so many steps have been cut to less than this length. Each such step has run into a row with a
/// huge curvature, after which a rough direction only backs away from that row. So the system is then solved exactly: by a
/// factor if that costs at most so many passes, and else by conjugate gradients with the most care.
const SHORT_STEPS: usize = 2;
const SHORT_LENGTH: f64 = 0.01;
const STIFF_FACTOR: f64 = 300.0;

/// Far from the minimum, the squared residual need only fall to this share: a forcing term of 0.3.
const ROUGH_FRACTION: f64 = 0.09;
/// For a decrement that is to be believed, the residual and the gain that is still expected must fall to
/// about this share. Without a ridge, nothing else limits how flat a hidden direction can be.
const SETTLED_FRACTION: f64 = 0.1;
const SETTLED_FRACTION_WITHOUT_RIDGE: f64 = 0.01;
/// Without a penalty, the certificate needs a residual that is all rounding: this share of its terms.
const NOISE_FRACTION: f64 = 8.0 * f64::EPSILON;
/// The fewest iterations that conjugate gradients may take, however cheap a factor is.
const MIN_ITERATIONS: usize = 10;
/// The most: these, and twice the parameters up to a limit. Rounding delays them beyond the parameters.
const BASE_ITERATIONS: usize = 50;
const MAX_COUNTED_PARAMETERS: usize = 1000;
/// A decrement below this share of the tolerance is worth a certificate even if the system was not solved,
/// as further steps like it would gain nothing.
const SPENT_DECREMENT: f64 = 1e-3;
/// A relative fall of the objective that is more than rounding.
const REAL_FALL: f64 = 1e-14;

/// How the system H·step = −g is solved.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum NewtonSystem {
    /// By whatever is cheapest.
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
    compact: Option<Compact>,
    scratch: Scratch,
    /// Passes over the rows since the last factor.
    spent: f64,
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
    /// Whether the system was solved as well as was asked.
    pub solved: bool,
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
            compact: None,
            scratch: Scratch::default(),
            spent: 0.0,
            steps: 0,
            short_steps: 0,
            cheap_factor: CHEAP_FACTOR,
            intercept_damping: 0.0,
        }
    }

    /// Makes a factor at every step if it costs at most this many passes.
    pub(crate) fn with_cheap_factor(self, passes: f64) -> Self {
        Self { cheap_factor: passes, ..self }
    }

    /// For a loss that may have no curvature at all, which would leave the intercept's step infinite.
    pub(crate) fn damp_intercept(&mut self, curvature: f64) {
        self.intercept_damping = curvature;
    }

    /// The factor of the whole Hessian in `f64`, and the gradient.
    pub(crate) fn exact(objective: &Objective<'_>, point: &Point) -> Result<(Cholesky, Vec<f64>)> {
        let (factor, sums) = whole_factor(objective, point, 0.0)?;
        Ok((factor, objective.with_ridge(sums, &point.theta)))
    }

    pub(crate) fn direction(
        &mut self,
        objective: &Objective<'_>,
        point: &Point,
        aim: InnerTolerance,
    ) -> Result<Direction> {
        self.escalate(point, aim);
        let price = self.factor_price(objective, point);
        let (preconditioner, sums) = self.next_preconditioner(objective, point, price, aim)?;
        // Only a fresh factor that spans all outputs comes with the sums.
        let is_hessian = sums.is_some();
        let sums = sums.unwrap_or_else(|| objective.design.transposed(&point.derivatives));
        let mut downhill = objective.with_ridge(sums, &point.theta);
        downhill.iter_mut().for_each(|value| *value = -*value);
        centre(objective.outputs(), &mut downhill);

        // Without a ridge, a direction that a factor has lost is truly flat, and there is nothing to refine.
        let has_ridge = objective.penalty.ridge > 0.0;
        let is_lossy = is_hessian && has_ridge && preconditioner.has_lost_a_column(objective.design);
        let mut direction = if is_lossy {
            let aim = aim.tightest();
            self.by_conjugate_gradients(objective, point, &preconditioner, downhill, f64::INFINITY, aim)?
        } else if is_hessian && !(has_ridge && aim.is_high_accuracy()) {
            let mut step = vec![0.0; downhill.len()];
            preconditioner.apply(objective.outputs(), &downhill, &mut step);
            Direction { decrement: dot(&downhill, &step), step, solved: true }
        } else {
            let aim = if self.is_stiff() { aim.tightest() } else { aim };
            // After a fresh factor, this is iterative refinement.
            self.by_conjugate_gradients(objective, point, &preconditioner, downhill, price, aim)?
        };
        self.preconditioner = Some(preconditioner);
        direction.agree(objective.design);
        if direction.decrement.is_finite() {
            Ok(direction)
        } else {
            Err(Error::Overflow { what: "the Newton step" })
        }
    }

    fn is_stiff(&self) -> bool {
        self.short_steps >= SHORT_STEPS
    }

    /// Gives up short cuts that have not led to the minimum.
    fn escalate(&mut self, point: &Point, aim: InnerTolerance) {
        self.steps += 1;
        if aim.is_high_accuracy() || self.steps > SINGLE_STEPS || self.is_stiff() {
            self.precision = Precision::Double;
        }
        if self.is_stiff() {
            self.cheap_factor = STIFF_FACTOR;
        }
        let is_struggling = aim.failures >= FAILURES_FOR_WHOLE;
        if is_struggling && point.theta.len().saturating_pow(2) <= MAX_WHOLE_ENTRIES {
            self.system = NewtonSystem::Direct;
        } else if self.system == NewtonSystem::Conjugate && (is_struggling || self.steps > UNAIDED_STEPS) {
            self.system = NewtonSystem::Auto;
        }
    }

    /// What a factor for each output costs, in products with the Hessian.
    fn factor_price(&self, objective: &Objective<'_>, point: &Point) -> f64 {
        let design = objective.design;
        let entries = design.size().saturating_pow(2).saturating_mul(objective.outputs());
        if self.system != NewtonSystem::Auto || entries > MAX_FACTOR_ENTRIES {
            return f64::INFINITY;
        }
        let curved = point.curvatures.iter().filter(|&&curvature| curvature > 0.0).count();
        let share = design.total_of(curved as f64) / (design.all_rows() * objective.outputs() as f64);
        // A product for k outputs reads each row once, and takes about √k passes.
        (objective.outputs() as f64).sqrt() * design.factor_cycles(share) / design.pass_cycles()
    }

    /// The preconditioner for this step. If it is the Hessian's own factor, Xᵀ·slopes comes with it.
    fn next_preconditioner(
        &mut self,
        objective: &Objective<'_>,
        point: &Point,
        price: f64,
        aim: InnerTolerance,
    ) -> Result<(Preconditioner, Option<Vec<f64>>)> {
        let last = self.preconditioner.take();
        let damping = self.intercept_damping;
        if self.system == NewtonSystem::Direct {
            drop(last);
            let (factor, sums) = whole_factor(objective, point, damping)?;
            return Ok((Preconditioner::Whole(factor), Some(sums)));
        }
        if price <= self.cheap_factor || self.spent >= SPENT_FRACTION * price {
            drop(last);
            self.spent = 0.0;
            return Preconditioner::blocks(objective, point, damping, &mut self.precision);
        }
        if let Some(blocks @ Preconditioner::Blocks(_)) = last {
            return Ok((blocks, None));
        }
        drop(last);
        let compact = suitable_compact(&mut self.compact, objective, point, aim);
        Ok((Preconditioner::diagonal(objective, point, damping, compact)?, None))
    }

    fn by_conjugate_gradients(
        &mut self,
        objective: &Objective<'_>,
        point: &Point,
        preconditioner: &Preconditioner,
        downhill: Vec<f64>,
        price: f64,
        aim: InnerTolerance,
    ) -> Result<Direction> {
        let Objective { design, penalty, .. } = objective;
        let compact = suitable_compact(&mut self.compact, objective, point, aim);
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
        let needs_noise = penalty.ridge == 0.0 && aim.proves;
        let magnitudes =
            if needs_noise { design.transposed_magnitudes(&point.derivatives) } else { Vec::new() };
        let good_enough = |status: Status<'_>| is_good_enough(&status, penalty.ridge, &magnitudes, aim);
        // They take no more iterations than a new factor would cost.
        let most = BASE_ITERATIONS + 2 * downhill.len().min(MAX_COUNTED_PARAMETERS);
        let cap = (price as usize).clamp(MIN_ITERATIONS, most);
        let solved = design.led(downhill.len(), &mut multiply, |multiply| {
            conjugate_gradients::solve(downhill.clone(), multiply, precondition, good_enough, cap)
        })?;
        // The other ranks get the direction from the first.
        let Solved { solution, iterations, reached } =
            solved.unwrap_or_else(|| Solved { solution: downhill.clone(), iterations: 0, reached: false });
        self.spent += SETUP_PASSES + design.agreed(iterations as f64);
        Ok(Direction { decrement: dot(&downhill, &solution), step: solution, solved: reached })
    }
}

/// The `f32` copy of wide, sparse data, if it is precise enough for this step. It is made when it is first needed.
fn suitable_compact<'a>(
    compact: &'a mut Option<Compact>,
    objective: &Objective<'_>,
    point: &Point,
    aim: InnerTolerance,
) -> Option<&'a Compact> {
    let Objective { design, penalty, .. } = objective;
    if !(design.is_sparse() && design.is_wide() && penalty.ridge > 0.0)
        || aim.is_high_accuracy()
        || design.is_spooled()
    {
        return None;
    }
    let compact = compact.get_or_insert_with(|| Compact::new(design, objective.outputs()));
    // Each rank may choose for itself, as either way ends in the same sums.
    compact.suits(&point.curvatures, penalty.ridge * design.own_share()).then_some(compact)
}

/// When conjugate gradients may stop. `magnitudes` are those of the gradient's terms.
fn is_good_enough(status: &Status<'_>, ridge: f64, magnitudes: &[f64], aim: InnerTolerance) -> bool {
    if status.gain / 2.0 > aim.suboptimality {
        // More steps will follow.
        return status.fraction_left <= ROUGH_FRACTION * aim.tightening();
    }
    if ridge == 0.0 && aim.proves {
        return status
            .residual
            .iter()
            .zip(magnitudes)
            .all(|(residual, size)| residual.abs() <= NOISE_FRACTION * size);
    }
    // A residual r adds ‖r‖²/(2 · ridge) to the duality gap, which bounds all that is still to be gained.
    let gap = dot(status.residual, status.residual) / (2.0 * ridge);
    if aim.proves {
        return gap <= aim.inexactness();
    }
    let share =
        if ridge > 0.0 { SETTLED_FRACTION } else { SETTLED_FRACTION_WITHOUT_RIDGE } * aim.tightening();
    let is_settled =
        status.fraction_left <= share * share && status.expected_gain <= 2.0 * share * status.gain;
    is_settled
        || (aim.suboptimality.is_finite() && status.gain / 2.0 + gap <= aim.suboptimality * aim.tightening())
}

impl Method for Newton {
    fn step(&mut self, objective: &Objective<'_>, point: &mut Point, aim: InnerTolerance) -> Result<Step> {
        let Direction { step, decrement, solved } = self.direction(objective, point, aim)?;
        let is_spent = decrement <= SPENT_DECREMENT * aim.suboptimality;
        let suboptimality = (solved || is_spent).then_some(decrement / 2.0);
        let before = objective.value(point);
        let line = Line::new(objective, point, &step);
        let dual = aim.wants_dual(suboptimality).then(|| line.predicted_derivatives());
        let length = line.search(-decrement, Accuracy::of(aim.is_high_accuracy()));
        self.short_steps += usize::from(length < SHORT_LENGTH && decrement > aim.suboptimality);
        // Where the loss flattens out ahead, the fall that was had is larger than the one predicted.
        let fall = before - objective.value(point);
        let real_fall = if fall > REAL_FALL * before { fall } else { 0.0 };
        Ok(Step {
            suboptimality: suboptimality.map(|suboptimality| suboptimality.max(real_fall)),
            dual,
            moved: length > 0.0,
        })
    }
}
