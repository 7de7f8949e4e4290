//! Functions of scores and probabilities, as ONNX nodes. Each follows the same steps as its counterpart in `classifier`
//! or `numeric`.

use std::f64::consts::LN_2;

use super::{
    graph::Tensor,
    proto::{DOUBLE, INT64},
};
use crate::{classifier::scores::NEGLIGIBLE_PROBABILITY, formula::Function, numeric::math::exponent_limit};

/// Applies `function` to each element of `x`.
pub(super) fn map<'g>(x: Tensor<'g>, function: &Function) -> Tensor<'g> {
    match *function {
        Function::Tanh => x.map("Tanh"),
        Function::Power(degree) => x.with("Pow", f64::from(degree)),
        Function::Ln => x.map("Log"),
        Function::Ln1p => ln_1p(x),
        Function::LogSigmoid => log_sigmoid(x),
        Function::Logit => (x / (1.0 - x)).map("Log"),
        Function::Above(cutoff) => x.with("Greater", cutoff).cast(DOUBLE),
        Function::IsMissing => x.is_nan().cast(DOUBLE),
        Function::SublinearLog => {
            let size = x.map("Abs");
            size.with("Greater", 1.0).choose(x.map("Sign") * (1.0 + size.map("Log")), x)
        }
        Function::TieBreak => x / (3.0 * (x.map("Abs") + 1.0)),
        Function::Limit(limit) => x.with("Max", -limit).with("Min", limit),
        Function::Interpolate(ref knots) => interpolated(x, knots),
    }
}

/// exp(−γd) for the squared distances d, clamped below at the same minimum as the crate's own RBF kernel.
pub(super) fn rbf(squared_distances: Tensor<'_>, gamma: f64) -> Tensor<'_> {
    (squared_distances * -gamma).with("Max", -LN_2 * exponent_limit::<f64>()).map("Exp")
}

/// ln(1 + x), for which ONNX has no operator. The rounding error of 1 + x cancels in the quotient (Goldberg, 1991).
fn ln_1p(x: Tensor<'_>) -> Tensor<'_> {
    let sum = 1.0 + x;
    sum.with("Equal", 1.0).choose(x, sum.map("Log") * (x / (sum - 1.0)))
}

pub(super) fn log_sigmoid(x: Tensor<'_>) -> Tensor<'_> {
    x.with("Min", 0.0) - ln_1p(x.map("Abs").map("Neg").map("Exp"))
}

/// Piecewise-linear interpolation of `x` between the ascending `knots`. It is constant outside them.
fn interpolated<'g>(x: Tensor<'g>, knots: &[(f64, f64)]) -> Tensor<'g> {
    let graph = x.graph;
    let positions = graph.row(Vec::from_iter(knots.iter().map(|knot| knot.0)));
    let are_below = x.reshaped("Unsqueeze", 2).with("Greater", positions);
    let line = are_below.cast(INT64).sum_over_third_axis();
    let line_after = |below: usize| {
        let ((left, low), (right, high)) =
            (knots[below.saturating_sub(1)], knots[below.min(knots.len() - 1)]);
        if left < right { [left, low, right - left, high - low] } else { [left, low, 1.0, 0.0] }
    };
    let lines = Vec::from_iter((0..=knots.len()).map(line_after));
    let table = |at: usize| graph.row(Vec::from_iter(lines.iter().map(|line| line[at]))).with("Gather", line);
    let [left, low, run, rise] = [0, 1, 2, 3].map(table);
    low + rise * ((x - left) / run)
}

/// The log-odds of each class against the rest, from the class probabilities `p`.
pub(super) fn log_odds(p: Tensor<'_>) -> Tensor<'_> {
    let is_majority = p.with("Greater", 0.5);
    let others = is_majority.choose(is_majority.choose(0.0, p).across("ReduceSum"), 1.0 - p);
    let [own, others] = [p, others].map(|p| p.with("Max", f64::MIN_POSITIVE).map("Log"));
    own - others
}

/// The log-probability of the second of two classes. Near 1 it is computed from the `other` class's probability, which
/// has more precision. If either probability is negligible, `score` preserves the ranking.
pub(super) fn log_of_second<'g>([other, own]: [Tensor<'g>; 2], score: Tensor<'g>) -> Tensor<'g> {
    let usual = own.with("Greater", 0.5).choose(ln_1p(other.map("Neg")), own.map("Log"));
    let if_not_certain = own
        .with("Less", NEGLIGIBLE_PROBABILITY)
        .choose(score.with("Min", NEGLIGIBLE_PROBABILITY.ln()), usual);
    other
        .with("Less", NEGLIGIBLE_PROBABILITY)
        .choose(-NEGLIGIBLE_PROBABILITY / (1.0 + score.map("Abs")), if_not_certain)
}
