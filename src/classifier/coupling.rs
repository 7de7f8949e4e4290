//! Pairwise coupling: class probabilities from a probability for each pair of classes (Wu, Lin and Weng, JMLR 2004,
//! method 2).
//!
//! With rᵢⱼ the probability of class i given that it is i or j, it minimises Σ (rⱼᵢpᵢ − rᵢⱼpⱼ)² over the p that
//! sum to 1. That is pᵀQp, and at its minimum every entry of Qp equals pᵀQp. Their algorithm 2 enforces this for one
//! entry at a time.

use ndarray::{Array2, ArrayView1, ArrayViewMut1, ArrayViewMut2};

use super::{pairs::class_pairs, scores::log_sigmoid};
use crate::util::parallel::for_each_row;

/// Pairwise probabilities are clipped to this distance from 0 and 1, as in LIBSVM, which keeps Q from degenerating.
pub(crate) const MIN_PROBABILITY: f64 = 1e-7;
/// The minimum number of rows per parallel task. It is small, because a row takes a microsecond or more.
const TASK_ROWS: usize = 16;

/// The stopping rule of the coupling iteration.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Precision {
    /// The iteration stops when every entry of Qp is within this tolerance, divided by the number of classes, of pᵀQp.
    pub tolerance: f64,
    /// The maximum number of sweeps over the classes. The number of classes is used instead if it is larger.
    pub sweeps: usize,
}

impl Precision {
    /// The rule for this crate's own models, which iterates almost to rounding error.
    pub(crate) const FULL: Self = Self { tolerance: 1e-12, sweeps: 1000 };
    /// LIBSVM's stopping rule, so that models from LIBSVM give the same probabilities as they do there.
    pub(crate) const LIBSVM: Self = Self { tolerance: 0.005, sweeps: 100 };
}

/// The class probabilities of each row. `log_odds` has a column for each of [`class_pairs`], with the log-odds of the
/// pair's second class. Each sweep updates the classes in `order`.
pub(crate) fn couple(log_odds: &Array2<f64>, order: &[usize], precision: Precision) -> Array2<f64> {
    let mut probabilities = Array2::zeros((log_odds.nrows(), order.len()));
    let rows = probabilities.as_slice_mut().expect("a new array is contiguous");
    for_each_row(rows, order.len(), TASK_ROWS, Vec::new, |buffer, row, out| {
        couple_row(log_odds.row(row), order, precision, buffer, out)
    });
    probabilities
}

/// The length of the buffer that [`couple_row`] uses for Q and Qp.
pub(crate) fn coupling_buffer_len(classes: usize) -> usize {
    classes * classes + classes
}

/// Writes the class probabilities of one row to `out`. `log_odds` has a value for each of [`class_pairs`], each sweep
/// updates the classes in `order`, and `buffer` is scratch memory.
pub(crate) fn couple_row(
    log_odds: ArrayView1<'_, f64>,
    order: &[usize],
    precision: Precision,
    buffer: &mut Vec<f64>,
    out: &mut [f64],
) {
    let classes = order.len();
    let probability = |log_odds| log_sigmoid(log_odds).exp().clamp(MIN_PROBABILITY, 1.0 - MIN_PROBABILITY);
    if classes == 2 {
        return out.copy_from_slice(&[-log_odds[0], log_odds[0]].map(probability));
    }
    buffer.clear();
    buffer.resize(coupling_buffer_len(classes), 0.0);
    let (product, q) = buffer.split_at_mut(classes);
    let mut product = ArrayViewMut1::from(product);
    let mut q = ArrayViewMut2::from_shape((classes, classes), q).expect("the buffer is classes × classes");
    for ((first, second), &log_odds) in class_pairs(classes).zip(log_odds) {
        let of_second = probability(log_odds);
        let of_first = 1.0 - of_second;
        q[[first, first]] += of_second * of_second;
        q[[second, second]] += of_first * of_first;
        q[[first, second]] = -of_first * of_second;
        q[[second, first]] = -of_first * of_second;
    }
    let mut p = ArrayViewMut1::from(out);
    p.fill(1.0 / classes as f64);
    for _ in 0..precision.sweeps.max(classes) {
        product.iter_mut().zip(q.rows()).for_each(|(entry, row)| *entry = row.dot(&p));
        let mut value = p.dot(&product);
        if product.iter().all(|entry: &f64| (entry - value).abs() < precision.tolerance / classes as f64) {
            break;
        }
        for &class in order {
            let step = (value - product[class]) / q[[class, class]];
            p[class] += step;
            value += step * (step * q[[class, class]] + 2.0 * product[class]);
            product.scaled_add(step, &q.row(class));
            // Renormalise p to a sum of 1.
            let total = 1.0 + step;
            p /= total;
            product /= total;
            value /= total * total;
        }
    }
    p.mapv_inplace(|p| p.max(f64::MIN_POSITIVE));
}

#[cfg(test)]
mod tests {
    use ndarray::array;

    use super::*;

    #[test]
    fn pairs_that_agree_give_their_probabilities_back() {
        let p = array![0.1f64, 0.6, 0.05, 0.25];
        let log_odds =
            Array2::from_shape_vec((1, 6), class_pairs(4).map(|(a, b)| (p[b] / p[a]).ln()).collect());
        let coupled = couple(&log_odds.unwrap(), &[2, 0, 1, 3], Precision::FULL);
        approx::assert_abs_diff_eq!(coupled.row(0), p, epsilon = 1e-10);
    }
}
