//! Pairwise coupling as ONNX nodes. It is unrolled to a fixed number of steps, because runtimes disagree about `Loop`.
//! `classifier/coupling.rs` has the mathematics.

use super::{functions::log_sigmoid, graph::Tensor};
use crate::{
    classifier::{
        coupling::{MIN_PROBABILITY, Precision},
        pairs::{class_pairs, pair_index},
    },
    formula::Sum,
};

/// The base number of sweeps that are unrolled for a model imported from LIBSVM. Of a million random and extreme rows,
/// none needed more than 4 sweeps with 3 classes, or more than 7 with 30.
const LIBSVM_SWEEPS: usize = 7;
/// One more sweep is unrolled for every this many classes, because more classes need more sweeps.
const CLASSES_PER_SWEEP: usize = 6;

/// The class probabilities of each row, from the `log_odds` of each pair of classes. LIBSVM's iteration visits the
/// classes in `order`.
pub(super) fn couple<'g>(log_odds: Tensor<'g>, order: &[usize], precision: Precision) -> Tensor<'g> {
    let (graph, classes) = (log_odds.graph, order.len());
    let probability = |log_odds| {
        log_sigmoid(log_odds).map("Exp").with("Max", MIN_PROBABILITY).with("Min", 1.0 - MIN_PROBABILITY)
    };
    if classes == 2 {
        return probability(log_odds * graph.row([-1.0, 1.0]));
    }
    let (q, diagonal) = coupling_matrix(probability(log_odds), classes);
    let p = if precision == Precision::FULL {
        exact_minimum(q, diagonal, classes)
    } else {
        let even = diagonal.with("Min", 0.0) + 1.0 / classes as f64;
        (0..LIBSVM_SWEEPS + classes / CLASSES_PER_SWEEP)
            .fold(even, |p, _| sweep(p, (q, diagonal), order, precision.tolerance))
    };
    p.with("Max", f64::MIN_POSITIVE)
}

/// The matrix Q of the coupling problem for each row, and its diagonal. `of_second` has the probability of the second
/// class of each pair.
fn coupling_matrix(of_second: Tensor<'_>, classes: usize) -> (Tensor<'_>, Tensor<'_>) {
    let (graph, pairs) = (of_second.graph, class_pairs(classes).count());
    let of_first = 1.0 - of_second;
    let pair = |a: usize, b: usize| pair_index((a.min(b), a.max(b)), classes);
    // A class's diagonal entry is the sum of the other classes' squared pairwise probabilities against it.
    let of_rivals = |class: usize| {
        let rivals = (0..classes).filter(|&rival| rival != class);
        Sum::of(rivals.map(|rival| (pair(class, rival) + if rival > class { 0 } else { pairs }, 1.0)))
    };
    let squares = graph.join(&[of_second * of_second, of_first * of_first]);
    let diagonal = squares.sums(2 * pairs, Vec::from_iter((0..classes).map(of_rivals)));
    let entries = graph.join(&[diagonal, of_first.map("Neg") * of_second]);
    let position = |(a, b): (usize, usize)| if a == b { a } else { classes + pair(a, b) };
    let positions = (0..classes * classes).map(|at| position((at / classes, at % classes)));
    (entries.gather(positions, &[classes, classes]), diagonal)
}

/// A vector of length `classes` that is 1 at `class`, and 0 elsewhere.
fn indicator(class: usize, classes: usize) -> Vec<f64> {
    (0..classes).map(|other| f64::from(other == class)).collect()
}

fn times<'g>(matrix: Tensor<'g>, p: Tensor<'g>) -> Tensor<'g> {
    (matrix * p.reshaped("Unsqueeze", 1)).sum_over_third_axis()
}

/// Minimises pᵀQp subject to Σp = 1, for each row.
///
/// At the minimum Qp is a multiple of the vector of ones, and so is (Q + 11ᵀ)p. That matrix is positive definite, so
/// Gauss–Jordan elimination needs no pivoting.
fn exact_minimum<'g>(q: Tensor<'g>, diagonal: Tensor<'g>, classes: usize) -> Tensor<'g> {
    let graph = q.graph;
    let (mut matrix, mut right) = (q + 1.0, diagonal.with("Min", 0.0) + 1.0);
    for class in 0..classes {
        let is_own = graph.row(indicator(class, classes));
        let column = (matrix * is_own).sum_over_third_axis();
        // This multiple of the pivot row is subtracted from each row. That leaves the pivot itself equal to 1.
        let multiples = (column - is_own) / column.columns(&[class]);
        right = right - multiples * right.columns(&[class]);
        matrix = matrix - multiples.reshaped("Unsqueeze", 2) * matrix.columns(&[class]);
    }
    let p = right / right.across("ReduceSum");
    // Elimination leaves a tiny probability with few correct digits, so recompute it from its own equation.
    let product = times(q, p);
    p.with("Less", 1.0 / (4 * classes) as f64)
        .choose(p + ((p * product).across("ReduceSum") - product) / diagonal, p)
}

/// One sweep of LIBSVM's iteration over the classes, starting from the probabilities `before`. Rows that already meet
/// `tolerance` are unchanged.
fn sweep<'g>(
    before: Tensor<'g>,
    (q, diagonal): (Tensor<'g>, Tensor<'g>),
    order: &[usize],
    tolerance: f64,
) -> Tensor<'g> {
    let (mut p, mut product) = (before, times(q, before));
    let mut value = (p * product).across("ReduceSum");
    let is_met =
        (product - value).map("Abs").across("ReduceMax").with("Less", tolerance / order.len() as f64);
    for &class in order {
        let (curvature, own) = (diagonal.columns(&[class]), product.columns(&[class]));
        let step = (value - own) / curvature;
        let total = 1.0 + step;
        p = (p + step * p.graph.row(indicator(class, order.len()))) / total;
        value = (value + step * (step * curvature + 2.0 * own)) / (total * total);
        product = (product + step * q.gather([class], &[])) / total;
    }
    is_met.choose(before, p)
}
