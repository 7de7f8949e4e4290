//! Merges scalers into the weights that follow them, so that fewer nodes run.

use crate::formula::{Arithmetic, Condition, Node, Operation};

/// An offset is folded into an intercept only while Σ |weight · offset| is below this. That sum cancels in every score, so
/// this keeps the error near 1e-11, where timestamps would lose most digits.
const MAX_CANCELLATION: f64 = 1e5;
/// The node that checks the input.
const INPUT_CHECK: usize = 1;

/// Each linear node reads past as many nodes as it can take in.
pub(super) fn into_weights(nodes: &mut [Node]) {
    for at in 0..nodes.len() {
        let (earlier, [Node { operation, inputs, .. }, ..]) = nodes.split_at_mut(at) else { continue };
        let Operation::Linear { weights, intercepts } = operation else { continue };
        while take_in(&earlier[inputs[0].node], inputs[0].node, weights, intercepts) {
            inputs[0] = earlier[inputs[0].node].inputs[0];
        }
    }
}

/// Whether the weights now do the work of `before` too.
fn take_in(before: &Node, at: usize, weights: &mut Vec<f64>, intercepts: &mut [f64]) -> bool {
    match &before.operation {
        // A value that is not finite makes the result so, even with a weight of 0.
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
        Operation::Each(arithmetic, numbers) => {
            let scale = |(&weight, &number): (&f64, &f64)| {
                let scaled =
                    if *arithmetic == Arithmetic::Divide { weight / number } else { weight * number };
                (weight == 0.0 || scaled.is_normal()).then_some(scaled)
            };
            let scaled = weights.iter().zip(numbers.iter().cycle()).map(scale).collect::<Option<_>>();
            scaled.map(|scaled| *weights = scaled).is_some()
        }
        _ => false,
    }
}
