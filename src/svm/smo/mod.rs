//! The one quadratic program behind every kernel SVM, solved by SMO in two levels.
//!
//! Maximise pᵀβ − ½ βᵀKβ, with each βᵢ in a box and the sum of β fixed in each group of rows. The gradient
//! is p − Kβ. At the optimum no row that may rise has a larger gradient than a row of its group that may
//! fall, and the widest such *gap* is what the tolerance bounds (Bottou and Lin, 2007).
//!
//! Each of the `rounds` chooses a `working_set` of a few hundred rows, solves their `block` by second-order
//! SMO (Fan, Chen and Lin, JMLR 2005), and `updates` the gradient for the β that moved. Where that creeps,
//! an `exact_step` moves all free rows at once. Kernel values are `f32` where that can work, and only the
//! `certificate` says that the exact problem is solved.
//!
//! With a narrow kernel, a working set has thousands of rows, and is solved in `neighbourhoods`.

mod block;
mod cache;
mod certificate;
mod drift;
mod exact_step;
mod neighbourhoods;
mod program;
mod rounds;
mod shrinking;
mod state;
mod updates;
mod working_set;

pub(super) use self::program::{Limits, Program, Solution, Unit};
use self::{
    certificate::{Certificate, Known, Verdict},
    rounds::{Ending, Rounds},
    state::State,
};
use crate::{
    classifier::search_cache::WarmStart,
    error::Result,
    kernel::space::Space,
    numeric::{cycles, simd::Real},
    progress::Watcher,
};

/// Up to this many rows, `f32` saves too little to be worth checking.
pub(super) const SMALL_ROWS: usize = 300;
/// The certificates that may fail before a precision is given up.
const MAX_FAILURES: usize = 6;

/// Sums that skip keep no rows. That loses only where values stay dear, and the cache would hold them.
pub(super) fn prefers_skipping(space: &Space<'_>, near_fraction: f64, limits: Limits) -> bool {
    let value_cycles = space.select(&[0, space.len() / 2]).points::<f32>().value_cycles(space.function);
    value_cycles * near_fraction <= cycles::WRITE_NEW
        || !updates::all_fit::<f32>(space.len(), limits.cache_bytes)
}

/// Solves from a feasible β. Its sums and their errors may be left empty.
pub(super) fn solve(
    space: &Space<'_>,
    program: &Program,
    start: WarmStart,
    limits: Limits,
    watcher: &mut Watcher<'_>,
) -> Result<Solution> {
    let WarmStart { solution: beta, sums, errors } = start;
    let mut state = State::new(program, beta);
    let mut known = (!sums.is_empty() && space.len() > SMALL_ROWS).then_some(Known { sums, errors });
    if space.len() > SMALL_ROWS {
        match solve_in::<f32>(space, &mut state, known, limits, watcher)? {
            Outcome::Final(solution) => return Ok(solution),
            Outcome::GivenUp(sums) => known = sums,
        }
    }
    // An attempt that starts from the sums of `f32` may give up too. The next then computes its own.
    loop {
        if let Outcome::Final(solution) = solve_in::<f64>(space, &mut state, known.take(), limits, watcher)? {
            return Ok(solution);
        }
    }
}

enum Outcome {
    Final(Solution),
    /// `f32` does not suit the problem, or has taken it as far as it can.
    GivenUp(Option<Known>),
}

fn solve_in<T: Real>(
    space: &Space<'_>,
    state: &mut State<'_>,
    known: Option<Known>,
    limits: Limits,
    watcher: &mut Watcher<'_>,
) -> Result<Outcome> {
    let (matrix, magnitudes) = space.matrix::<T>()?;
    if T::SINGLE && !magnitudes.suits_single {
        return Ok(Outcome::GivenUp(None));
    }
    let mut certificate = Certificate::new::<T>(space, &magnitudes, state, known.as_ref(), limits.tolerance);
    let mut rounds = Rounds::new(space, &matrix, &magnitudes, state, known.map(|known| known.sums), limits)?;
    let mut failures = 0;
    loop {
        let ending = rounds.run(state, failures, watcher)?;
        let travel = rounds.take_travel(state);
        let verdict = certificate.examine(state, travel, ending == Ending::OutOfSteps)?;
        failures += 1;
        let is_spent = failures == MAX_FAILURES || (T::SINGLE && ending == Ending::Stalled);
        let is_out_of_steps = ending == Ending::OutOfSteps;
        if verdict != Verdict::Proven && !is_out_of_steps {
            if verdict == Verdict::Invalid {
                return Ok(Outcome::GivenUp(None));
            } else if !is_spent {
                continue;
            } else if T::SINGLE {
                return Ok(Outcome::GivenUp(Some(certificate.into_known())));
            }
        }
        return Ok(Outcome::Final(certificate.into_solution(state, is_out_of_steps)));
    }
}
