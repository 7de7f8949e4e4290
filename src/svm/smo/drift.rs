//! The effect of rounding errors in the constraint Σβ = 0, for the linear kernel.
//!
//! The rows are centred on the columns' medians, which changes nothing if Σβ is 0. Otherwise w moves by Σβ times the
//! shift, and the fitted model uses a different shift from the solver. An outlier magnifies that difference.

use super::state::State;
use crate::{
    kernel::{function::Kind, space::Space},
    numeric::{double_double::DoubleDouble, vector::median},
};

fn imbalance(state: &State<'_>) -> f64 {
    let mut sum = DoubleDouble::default();
    state.support().for_each(|(_, beta)| sum.add_product(beta, 1.0));
    sum.value()
}

/// A bound on how far w can move when the shift changes. Multiplied by a row's √K(x, x), it bounds the change of that
/// row's gradient.
pub(super) fn drift(space: &Space<'_>, state: &State<'_>, sqrt_diagonal: &[f64]) -> f64 {
    if space.function.kind != Kind::Linear || !state.program.is_balanced {
        return 0.0;
    }
    // The medians of all rows, and those of the support vectors, are within about this distance of the solver's shift.
    let of_support = state.support().map(|(row, _)| sqrt_diagonal[row]).collect();
    let [all, support] = [sqrt_diagonal.to_vec(), of_support]
        .map(|mut sqrt_diagonal| median(&mut sqrt_diagonal).unwrap_or(0.0));
    imbalance(state).abs() * all.max(support)
}

/// Restores Σβ = 0 by changing the free row that moves w least. The gradient is stale afterwards.
pub(super) fn rebalance(state: &mut State<'_>, sqrt_diagonal: &[f64]) {
    let imbalance = imbalance(state);
    let stays_free = |&(row, beta): &(usize, f64)| {
        let (low, high) = state.program.bounds[row];
        state.is_free(row) && low < beta - imbalance && beta - imbalance < high
    };
    if let Some((row, beta)) =
        state.support().filter(stays_free).min_by(|a, b| sqrt_diagonal[a.0].total_cmp(&sqrt_diagonal[b.0]))
    {
        state.set(row, beta - imbalance);
    }
}
