//! The quadratic program behind every kernel SVM, solved by two-level SMO.
//!
//! Maximise pᵀβ − ½ βᵀKβ, with each βᵢ in a box and the sum of β fixed in each group of rows. The gradient is p − Kβ.
//! At the optimum, no row whose β may increase has a larger gradient than a row of its group whose β may decrease. The
//! largest such difference is the *KKT gap*, which the tolerance bounds (Bottou and Lin, 2007). A row is *free* if its
//! β is strictly inside the box. At the optimum the free rows of a group share one gradient, the group's *level*, which
//! is the multiplier of its equality constraint.
//!
//! Each of the `rounds` chooses a `working_set` of a few hundred rows, solves their `block` by second-order SMO (Fan,
//! Chen and Lin, JMLR 2005), and `updates` the gradient for the β that moved. Where that converges slowly, an
//! `exact_step` moves all free rows at once. Kernel values are `f32` where that is accurate enough, and only the
//! `certificate` decides that the exact problem is solved.
//!
//! With a local kernel (RBF with a large γ), a working set has thousands of rows, and is solved in `neighbourhoods`.

mod block;
mod cache;
mod certificate;
mod clusters;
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

/// Problems with up to this many rows are solved in `f64` alone, because `f32` saves too little to be worth checking.
pub(super) const SMALL_ROWS: usize = 300;
/// The number of failed certificates after which the solver gives up on the current precision.
const MAX_FAILURES: usize = 6;

/// Whether to skip distant rows, given that `near_fraction` of the pairs remain. Skipping disables the kernel cache.
/// Prefer it, unless the remaining values are expensive and the cache would hold all rows that are needed.
pub(super) fn prefers_skipping(space: &Space<'_>, near_fraction: f64, limits: Limits) -> bool {
    let value_cycles = space.select(&[0, space.len() / 2]).points::<f32>().value_cycles(space.function);
    value_cycles * near_fraction <= cycles::WRITE_NEW
        || !updates::all_fit::<f32>(space.len(), limits.cache_bytes)
}

/// Solves `program` from the feasible β in `start`. The sums and error bounds of `start` may be empty.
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
    // An attempt that starts from sums computed in `f32` may give up too. The next attempt then computes its own.
    loop {
        if let Outcome::Final(solution) = solve_in::<f64>(space, &mut state, known.take(), limits, watcher)? {
            return Ok(solution);
        }
    }
}

enum Outcome {
    Final(Solution),
    /// `f32` does not suit the problem, or can make no more progress. The sums are included if they can be trusted.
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
    if T::SINGLE && known.is_none() {
        clusters::start(space, &matrix, state, limits)?;
    }
    let mut certificate = Certificate::new::<T>(space, &magnitudes, state, known.as_ref(), limits.tolerance);
    let mut rounds = Rounds::new(space, &matrix, &magnitudes, state, known.map(|known| known.sums), limits)?;
    let mut failures = 0;
    loop {
        let ending = rounds.run(state, failures, watcher)?;
        let path = rounds.take_path_length(state);
        let verdict = certificate.examine(state, path, ending == Ending::OutOfSteps)?;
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
