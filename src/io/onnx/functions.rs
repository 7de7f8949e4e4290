//! Functions of scores and probabilities in ONNX. Each follows its namesake in `classifier` or `linalg` step by step.

use std::f64::consts::LN_2;

use super::{
    graph::Tensor,
    operations::sums,
    proto::{BOOL, DOUBLE, INT64},
};
use crate::{
    classifier::{
        coupling::{LEAST_PROBABILITY, Precision},
        decomposition::{class_pairs, pair_index},
        scores::VANISHED,
    },
    formula::{Function, Sum},
    linalg::math::exponent_limit,
};

pub(super) fn map<'g>(x: Tensor<'g>, function: &Function) -> Tensor<'g> {
    match *function {
        Function::Tanh => x.map("Tanh"),
        Function::Power(degree) => x.with("Pow", f64::from(degree)),
        Function::Ln => x.map("Log"),
        Function::LogSigmoid => log_sigmoid(x),
        Function::Logit => (x / (1.0 - x)).map("Log"),
        Function::Above(cutoff) => x.with("Greater", cutoff).cast(DOUBLE),
        Function::IsMissing => x.map("IsNaN").cast(DOUBLE),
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

fn log_sigmoid(x: Tensor<'_>) -> Tensor<'_> {
    x.with("Min", 0.0) - ln_1p(x.map("Abs").map("Neg").map("Exp"))
}

fn interpolated<'g>(x: Tensor<'g>, knots: &[(f64, f64)]) -> Tensor<'g> {
    let graph = x.graph;
    let places = graph.row(&Vec::from_iter(knots.iter().map(|knot| knot.0)));
    let are_below = x.reshaped("Unsqueeze", 2).with("Greater", places);
    let line = are_below.cast(INT64).across("ReduceSum").reshaped("Squeeze", 2);
    let line_after = |below: usize| {
        let ((left, low), (right, high)) =
            (knots[below.saturating_sub(1)], knots[below.min(knots.len() - 1)]);
        if left < right { [left, low, right - left, high - low] } else { [left, low, 1.0, 0.0] }
    };
    let lines = Vec::from_iter((0..=knots.len()).map(line_after));
    let table =
        |at: usize| graph.row(&Vec::from_iter(lines.iter().map(|line| line[at]))).with("Gather", line);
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

/// The sweeps go on while any row needs them, but a row that has met the tolerance stays as it is.
pub(super) fn couple<'g>(log_odds: Tensor<'g>, order: &[usize], precision: Precision) -> Tensor<'g> {
    let (graph, classes) = (log_odds.graph, order.len());
    let probability = |log_odds| {
        log_sigmoid(log_odds).map("Exp").with("Max", LEAST_PROBABILITY).with("Min", 1.0 - LEAST_PROBABILITY)
    };
    if classes == 2 {
        return probability(log_odds * graph.row(&[-1.0, 1.0]));
    }
    let (q, diagonal) = coupling_matrix(probability(log_odds), classes);
    let sweep = |before: Tensor<'g>| {
        let mut p = before;
        let mut product = (q * p.reshaped("Unsqueeze", 1)).across("ReduceSum").reshaped("Squeeze", 2);
        let mut value = (p * product).across("ReduceSum");
        let is_met = (product - value)
            .map("Abs")
            .across("ReduceMax")
            .with("Less", precision.tolerance / classes as f64);
        for &class in order {
            let (curvature, own) = (diagonal.columns(&[class]), product.columns(&[class]));
            let step = (value - own) / curvature;
            let total = 1.0 + step;
            p = (p + step * graph.row(&Vec::from_iter((0..classes).map(|other| f64::from(other == class)))))
                / total;
            value = (value + step * (step * curvature + 2.0 * own)) / (total * total);
            product = (product + step * q.gather([class], &[])) / total;
        }
        (is_met.choose(before, p), is_met.map("Not").count().cast(BOOL))
    };
    let even = diagonal * 0.0 + 1.0 / classes as f64;
    graph.repeat(precision.sweeps.max(classes), (even, classes), sweep).with("Max", f64::MIN_POSITIVE)
}

/// Q for each row, and its diagonal.
fn coupling_matrix(of_second: Tensor<'_>, classes: usize) -> (Tensor<'_>, Tensor<'_>) {
    let (graph, pairs) = (of_second.graph, class_pairs(classes).count());
    let of_first = 1.0 - of_second;
    let pair = |a: usize, b: usize| pair_index((a.min(b), a.max(b)), classes);
    // A class adds up the squared probabilities of its rivals.
    let of_rivals = |class: usize| {
        let rivals = (0..classes).filter(|&rival| rival != class);
        Sum::of(rivals.map(|rival| (pair(class, rival) + if rival > class { 0 } else { pairs }, 1.0)))
    };
    let squares = graph.join(&[of_second * of_second, of_first * of_first]);
    let diagonal = sums(squares, 2 * pairs, &Vec::from_iter((0..classes).map(of_rivals)));
    let entries = graph.join(&[diagonal, of_first.map("Neg") * of_second]);
    let place = |(a, b): (usize, usize)| if a == b { a } else { classes + pair(a, b) };
    let places = (0..classes * classes).map(|at| place((at / classes, at % classes)));
    (entries.gather(places, &[classes, classes]), diagonal)
}
