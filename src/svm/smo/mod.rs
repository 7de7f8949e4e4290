//! The one quadratic program behind every kernel SVM, solved by SMO in two levels.
//!
//! Minimise ½ βᵀKβ − pᵀβ, with each βᵢ in a box and the sum of β fixed. The *residual* is
//! r = p − Kβ. At the optimum no row that may rise has a larger residual than a row that may fall,
//! and the solver stops once the widest such *gap* is within the tolerance.
//!
//! Each round chooses a few hundred rows (`select`), solves their block by second-order SMO
//! (`block`; Fan, Chen and Lin, JMLR 2005), and updates the `residuals` for the β that moved.
//! Kernel values are `f32` where that can work, and `audit` checks the answer in `f64`.

mod audit;
mod block;
mod cache;
mod parking;
mod problem;
mod residuals;
mod rounds;
mod select;

pub(super) use self::problem::{Form, Problem, Solution};
use self::{audit::Audit, problem::State, rounds::Rounds};
use super::kernel::{
    expansion::expand_within,
    function::{Magnitudes, Points, Space},
    gram::Gram,
};
use crate::{Result, StopReason, classifier::progress::Watcher, linalg::simd::Real};

/// Up to this many rows, `f32` saves too little to be worth its audit.
const SMALL_ROWS: usize = 300;
/// Audits that may fail before a precision is given up.
const MAX_AUDITS: usize = 6;

#[derive(Clone, Copy)]
pub(super) struct Limits {
    pub tolerance: f64,
    pub max_iterations: Option<usize>,
    pub cache_bytes: usize,
}

/// A feasible β, and Kβ if an earlier solution has it.
pub(super) struct Start {
    pub beta: Vec<f64>,
    pub sums: Option<Vec<f64>>,
}

/// Known sums are used only in `f32`, where the audit checks them.
pub(super) fn solve(
    space: &Space<'_>,
    problem: &Problem,
    start: Start,
    limits: Limits,
    watcher: &mut Watcher<'_>,
) -> Result<Solution> {
    let mut state = State::new(problem, start.beta);
    let mut stop = StopReason::Stalled;
    if space.len() > SMALL_ROWS && !matches!(problem.form, Form::HardMargin { .. }) {
        let points = space.points::<f32>();
        let magnitudes = points.magnitudes(space.function)?;
        if magnitudes.suits_single {
            stop = solve_in(space, points, &magnitudes, &mut state, start.sums, limits, watcher)?;
        }
    }
    if stop == StopReason::Stalled {
        let points = space.points::<f64>();
        let magnitudes = points.magnitudes(space.function)?;
        stop = solve_in(space, points, &magnitudes, &mut state, None, limits, watcher)?;
    }
    Ok(state.into_solution(stop))
}

fn solve_in<'a, T: Real>(
    space: &'a Space<'a>,
    points: Points<'a, T>,
    magnitudes: &Magnitudes,
    state: &mut State<'_>,
    sums: Option<Vec<f64>>,
    limits: Limits,
    watcher: &mut Watcher<'_>,
) -> Result<StopReason> {
    let gram = Gram::new(space.function, points).with_shared(space.shared.as_ref());
    let exact_sums = |beta: &[f64], rows: &[usize]| expand_within(space, beta, rows);
    let mut rounds = Rounds::new(&gram, magnitudes, state, sums, limits);
    let mut audit = Audit::new(magnitudes);
    for _ in 0..MAX_AUDITS {
        let stop = rounds.run(state, watcher)?;
        // In `f64` the audit would compute the same values, and can find only the drift of long sums.
        let drift = 1e3 * rounds.noise() * (state.iterations as f64).sqrt();
        let certain = !T::SINGLE && drift < limits.tolerance * state.violation(0..space.len()).unit;
        if stop != StopReason::Converged || certain || audit.confirms(state, limits.tolerance, exact_sums) {
            return Ok(stop);
        }
    }
    Ok(StopReason::Stalled)
}
