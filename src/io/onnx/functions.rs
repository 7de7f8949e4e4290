//! Functions of scores and probabilities in ONNX. Each follows its namesake in `classifier` or `linalg` step by step.

use std::f64::consts::LN_2;

use super::{
    graph::Tensor,
    proto::{DOUBLE, INT64},
};
use crate::{classifier::scores::VANISHED, formula::Function, numeric::math::exponent_limit};

pub(super) fn map<'g>(x: Tensor<'g>, function: &Function) -> Tensor<'g> {
    match *function {
        Function::Tanh => x.map("Tanh"),
        Function::Power(degree) => x.with("Pow", f64::from(degree)),
        Function::Ln => x.map("Log"),
        Function::LogSigmoid => log_sigmoid(x),
        Function::Logit => (x / (1.0 - x)).map("Log"),
        Function::Above(cutoff) => x.with("Greater", cutoff).cast(DOUBLE),
        Function::IsMissing => x.is_nan().cast(DOUBLE),
        Function::Damp => {
            let size = x.map("Abs");
            size.with("Greater", 1.0).choose(x.map("Sign") * (1.0 + size.map("Log")), x)
        }
        Function::Squeeze => x / (3.0 * (x.map("Abs") + 1.0)),
        Function::Limit(limit) => x.with("Max", -limit).with("Min", limit),
        Function::Interpolate(ref knots) => interpolated(x, knots),
    }
}

/// exp(−γd), which never falls below the least value that the crate's own kernel gives.
pub(super) fn rbf(squared_distances: Tensor<'_>, gamma: f64) -> Tensor<'_> {
    (squared_distances * -gamma).with("Max", -LN_2 * exponent_limit::<f64>()).map("Exp")
}

/// ONNX has no such operator. The rounding error of 1 + x cancels in this quotient (Goldberg, 1991).
fn ln_1p(x: Tensor<'_>) -> Tensor<'_> {
    let sum = 1.0 + x;
    sum.with("Equal", 1.0).choose(x, sum.map("Log") * (x / (sum - 1.0)))
}

pub(super) fn log_sigmoid(x: Tensor<'_>) -> Tensor<'_> {
    x.with("Min", 0.0) - ln_1p(x.map("Abs").map("Neg").map("Exp"))
}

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

pub(super) fn log_odds(p: Tensor<'_>) -> Tensor<'_> {
    let is_most = p.with("Greater", 0.5);
    let others = is_most.choose(is_most.choose(0.0, p).across("ReduceSum"), 1.0 - p);
    let [own, others] = [p, others].map(|p| p.with("Max", f64::MIN_POSITIVE).map("Log"));
    own - others
}

pub(super) fn log_of_second<'g>([other, own]: [Tensor<'g>; 2], score: Tensor<'g>) -> Tensor<'g> {
    let usual = own.with("Greater", 0.5).choose(ln_1p(other.map("Neg")), own.map("Log"));
    let not_sure = own.with("Less", VANISHED).choose(score.with("Min", VANISHED.ln()), usual);
    other.with("Less", VANISHED).choose(-VANISHED / (1.0 + score.map("Abs")), not_sure)
}
