//! Merges scalers into the weights that follow them, so that fewer nodes run.

use crate::formula::{Arithmetic, Condition, Node, Operation};

/// The maximum Σ |weight · offset| for which offsets are folded into an intercept. That sum cancels in every score, so
/// the limit keeps the error near 1e-11. Without it, columns such as timestamps would lose most of their digits.
const MAX_CANCELLATION: f64 = 1e5;
/// The index of the node that validates the input.
const INPUT_CHECK: usize = 1;

/// Folds as many preceding nodes as possible into the weights of each linear node, and connects it to their input.
pub(super) fn into_weights(nodes: &mut [Node]) {
    for at in 0..nodes.len() {
        let (earlier, [Node { operation, inputs, .. }, ..]) = nodes.split_at_mut(at) else { continue };
        let Operation::Linear { weights, intercepts } = operation else { continue };
        while try_fold_node(&earlier[inputs[0].node], inputs[0].node, weights, intercepts) {
            inputs[0] = earlier[inputs[0].node].inputs[0];
        }
    }
}

/// Tries to fold the node `before`, whose index is `at`, into the `weights` and `intercepts` of the linear node that
/// reads it. Returns whether it did. If not, both are unchanged.
fn try_fold_node(before: &Node, at: usize, weights: &mut Vec<f64>, intercepts: &mut [f64]) -> bool {
    match &before.operation {
        // The check can be skipped: a non-finite value makes the result non-finite, even with a weight of 0.
        Operation::Require(Condition::Finite) => at == INPUT_CHECK,
        Operation::Each(Arithmetic::Add, offsets) => {
            let terms =
                |output: usize| weights[output * offsets.len()..].iter().zip(offsets).map(|(w, o)| w * o);
            let is_safe = |output| terms(output).map(f64::abs).sum::<f64>() <= MAX_CANCELLATION;
            let are_safe = (0..intercepts.len()).all(is_safe);
            if are_safe {
                for (output, intercept) in intercepts.iter_mut().enumerate() {
                    *intercept += terms(output).sum::<f64>();
                }
            }
            are_safe
        }
        Operation::Each(arithmetic @ (Arithmetic::Multiply | Arithmetic::Divide), numbers) => {
            let scale = |(&weight, &number): (&f64, &f64)| {
                let scaled =
                    if *arithmetic == Arithmetic::Divide { weight / number } else { weight * number };
                (weight == 0.0 || scaled.is_normal()).then_some(scaled)
            };
            let scaled = weights.iter().zip(numbers.iter().cycle()).map(scale).collect::<Option<_>>();
            let Some(scaled) = scaled else { return false };
            *weights = scaled;
            true
        }
        _ => false,
    }
}
