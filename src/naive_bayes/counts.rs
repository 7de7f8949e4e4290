//! Per-class column sums, and the linear scores that multinomial and Bernoulli naive Bayes derive from them.

use ndarray::Array2;

use crate::{
    classifier::{
        linear_model::LinearModel,
        samples::{Rows, rows_by_class},
    },
    error::{Error, Result},
    formula::{Formula, Value},
    linalg::features::Features,
    numeric::{parallel_vector::chunk_of_rows, simd::dispatch, vector::add_all},
    optimize::Design,
    progress::Monitor,
    util::{
        memory::{require_memory, zero_coefficients},
        parallel::{InParallel, for_each_row},
    },
};

/// The number of rows that one parallel task scores, so that scheduling costs little per row.
const TASK_ROWS: usize = 128;

/// Sums weight · `map(value)` for each class and column, with one row per class. `map(0)` must be 0.
pub(super) fn class_sums(rows: &Rows<'_>, map: impl Fn(f64) -> f64 + Sync) -> Result<Array2<f64>> {
    let mut sums = zero_coefficients(rows.class_count, rows.x.ncols())?;
    let monitor = Monitor::default();
    let classes = sums.as_slice_mut().expect("the sums are row-major").chunks_mut(rows.x.ncols());
    let classes = classes
        .zip(rows_by_class(&rows.targets, rows.class_count))
        .filter(|(_, members)| !members.is_empty());
    classes.in_parallel().try_for_each(|(sums, members)| {
        let weights: Vec<f64> = members.iter().map(|&row| rows.weights[row]).collect();
        let design = Design::with_shift(rows.x.select(&members), false, Vec::new(), &monitor);
        sums.copy_from_slice(&design.transposed_map(&weights, &map)[1..]);
        if sums.iter().sum::<f64>().is_finite() { Ok(()) } else { Err(Error::Overflow { what: "a count" }) }
    })?;
    Ok(sums)
}

/// Linear class scores: the score of a class is its constant + Σ map(value) · factor.
#[derive(Clone, Debug)]
pub(super) struct Factors {
    /// One row per feature column, so that the factors of all classes for one value are contiguous in memory.
    by_column: Array2<f64>,
    constants: Vec<f64>,
}

impl Factors {
    /// Computes `factor(class, sum)` for each entry of `sums`. Most sums are 0 for text data, so the factor for a sum
    /// of 0 is computed only once per class.
    pub(super) fn new(
        sums: &Array2<f64>,
        constants: Vec<f64>,
        factor: impl Fn(usize, f64) -> f64 + Sync,
    ) -> Result<Self> {
        let classes = sums.nrows();
        let of_zero: Vec<f64> = (0..classes).map(|class| factor(class, 0.0)).collect();
        let mut by_column = zero_coefficients(sums.ncols(), classes)?;
        let chunk = chunk_of_rows(classes);
        let tasks = by_column.as_slice_mut().expect("the factors are row-major").chunks_mut(chunk);
        tasks.enumerate().in_parallel().for_each(|(task, out)| {
            for (class, sums) in sums.outer_iter().enumerate() {
                let sums = &sums.to_slice().expect("the sums are row-major")[task * chunk / classes..];
                for (out, &sum) in out.chunks_mut(classes).zip(sums) {
                    out[class] = if sum == 0.0 { of_zero[class] } else { factor(class, sum) };
                }
            }
        });
        Ok(Self { by_column, constants })
    }

    /// Appends the class scores to `formula`. The model's mapping of values must already have been applied to `x`.
    pub(super) fn write(&self, formula: &mut Formula, x: Value) -> Result<Value> {
        require_memory("the formula of a model", 2 * self.by_column.len())?;
        formula.linear(x, &LinearModel::new(self.by_column.t().to_owned(), self.constants.clone().into()))
    }

    /// Scores the rows of `x` after applying `map` to each value, with one column per class. `map(0)` must be 0.
    pub(super) fn scores(&self, x: &Features<'_>, map: impl Fn(f64) -> f64 + Sync) -> Array2<f64> {
        let classes = self.constants.len();
        let factors = self.by_column.as_slice().expect("the factors are row-major");
        let mut scores = Array2::zeros((x.nrows(), classes));
        let rows = scores.as_slice_mut().expect("the scores are row-major");
        for_each_row(
            rows,
            classes,
            TASK_ROWS,
            || x.reader(),
            |reader, row, out| {
                out.copy_from_slice(&self.constants);
                let terms = reader
                    .row(row)
                    .iter()
                    .map(|(column, value)| (map(value), &factors[column * classes..][..classes]));
                dispatch!(|simd| add_all(simd, out, terms.filter(|term| term.0 != 0.0)));
            },
        );
        scores
    }
}
