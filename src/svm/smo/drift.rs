//! What rounding leaves of Σβ = 0, for the linear kernel.
//!
//! Its rows are shifted to their medians, which changes nothing if Σβ is 0. Otherwise w moves by Σβ times the shift, and
//! the model that the user gets has another shift than the solver. A far row magnifies that difference.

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

/// How far w can move with the shift. Times a row's root, that bounds the change of its gradient.
pub(super) fn drift(space: &Space<'_>, state: &State<'_>, roots: &[f64]) -> f64 {
    if space.function.kind != Kind::Linear || !state.program.is_balanced {
        return 0.0;
    }
    // The medians of all rows, and of the support vectors, are about this near to the solver's.
    let of_support = state.support().map(|(row, _)| roots[row]).collect();
    let [all, support] = [roots.to_vec(), of_support].map(|mut roots| median(&mut roots).unwrap_or(0.0));
    imbalance(state).abs() * all.max(support)
}

/// Takes the imbalance off the free row that moves w least. The gradient is then stale.
pub(super) fn rebalance(state: &mut State<'_>, roots: &[f64]) {
    let imbalance = imbalance(state);
    let has_room = |&(row, beta): &(usize, f64)| {
        let (low, high) = state.program.bounds[row];
        state.is_free(row) && low < beta - imbalance && beta - imbalance < high
    };
    if let Some((row, beta)) =
        state.support().filter(has_room).min_by(|a, b| roots[a.0].total_cmp(&roots[b.0]))
    {
        state.set(row, beta - imbalance);
    }
}
