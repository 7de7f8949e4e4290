//! Statistics that a linear model keeps about the chunks of a stream, in addition to its solver's state.

use super::samples::Samples;
use crate::{
    error::{Error, Result},
    labels::classes::Label,
    linalg::{constant::ConstantColumns, features::Features},
    tiles::packed::Layout,
    util::sorting::sort_by_number,
};

/// A stream counts as sorted by class only if one class makes up at least this fraction of the run of rows that it
/// spans.
const SORTED_DENSITY: f64 = 0.75;
/// A stream counts as sorted by class only if a shuffled stream would have such a run with less than this probability,
/// so that shuffled streams are almost never rejected.
const SORTED_PROBABILITY: f64 = 1e-9;
/// The maximum number of columns that count as large-scale. Only a few columns that dominate the rest get special
/// treatment.
pub(crate) const MAX_LARGE_COLUMNS: usize = 16;
/// A column is large-scale if its mean square exceeds, by this factor, both 1 and the sum of the mean squares of all
/// smaller columns.
const LARGE_FACTOR: f64 = 30.0;
/// A large-scale column is divided until its mean square is this fraction of the sum for the smaller columns (or of 1,
/// if that is larger). A column that drifts acts as a second intercept, and its coefficient would fluctuate with larger
/// steps.
const DIVIDED_FRACTION: f64 = 0.125;

#[derive(Clone, Debug, Default)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct History {
    rows: f64,
    /// For each class: its number of rows, their mean position in the stream, and their summed squared deviations from
    /// that mean.
    classes: Vec<[f64; 3]>,
    /// The sum of the squares of each column, after the stream's shift.
    squares: Vec<f64>,
    /// The columns that have had the same nonzero value in every row so far.
    pub constants: ConstantColumns,
}

impl History {
    /// The history after one more `chunk`. `shift` is the offset that the stream applies to each listed column.
    ///
    /// A model that learns from chunks forgets a class that no longer appears, so a stream that is sorted by class is
    /// an error.
    pub(crate) fn after<L: Label>(&self, chunk: &Samples<'_, L>, shift: &[(u32, f64)]) -> Result<Self> {
        let x = chunk.features();
        let mut next = self.clone();
        next.classes.resize(chunk.classes().len(), [0.0; 3]);
        for &class in chunk.class_indices() {
            let [count, mean, squares] = &mut next.classes[class];
            let step = next.rows - *mean;
            *count += 1.0;
            *mean += step / *count;
            *squares += step * (next.rows - *mean);
            next.rows += 1.0;
        }
        // The order within the first chunk does not matter.
        if let Some(class) =
            (0..next.classes.len()).find(|&class| self.rows > 0.0 && next.is_in_one_run(class))
        {
            let what = format!(
                "the stream is sorted by class: of its first {} rows, the {} of {:?} come together",
                next.rows,
                next.classes[class][0],
                chunk.classes()[class]
            );
            return Err(Error::unsupported(
                what,
                "shuffle it and start a new model, or use `fit_shard`, which takes any order",
            ));
        }
        next.add_squares(x, shift);
        let constants = ConstantColumns::nonzero(x);
        next.constants = if self.rows == 0.0 { constants } else { constants.shared_with(&self.constants) };
        Ok(next)
    }

    /// Whether `class` has at most half of the rows, and they are too close together for a shuffled stream. The length
    /// of their run is estimated from the variance of their positions, so that a stray row has little effect.
    fn is_in_one_run(&self, class: usize) -> bool {
        let [count, _, squares] = self.classes[class];
        let length = (12.0 * squares / count + 1.0).sqrt();
        // ln(n!/(n − count)!). The ratio of two such terms is the probability that all rows of the class lie in one
        // given run.
        let arrangements = |rows: f64| libm::lgamma(rows + 1.0) - libm::lgamma((rows - count).max(0.0) + 1.0);
        count <= self.rows / 2.0
            && count >= SORTED_DENSITY * length
            && arrangements(length) - arrangements(self.rows) + self.rows.ln() < SORTED_PROBABILITY.ln()
    }

    fn add_squares(&mut self, x: &Features<'_>, shift: &[(u32, f64)]) {
        self.squares.resize(x.ncols(), 0.0);
        let layout = Layout { shift: shift.to_vec(), sparse: x.is_sparse() };
        let mut reader = x.reader();
        for row in 0..x.nrows() {
            layout.for_each_shifted(reader.row(row), |column, value| {
                self.squares[column] = (self.squares[column] + value * value).min(f64::MAX)
            });
        }
    }

    /// Finds the few large-scale columns, which dominate all others as a timestamp does. Returns them in ascending
    /// order, each with a divisor that makes it no larger than the other columns together, and an upper bound on the
    /// mean ‖x‖² after that division.
    pub(crate) fn large_columns(&self) -> (Vec<(u32, f64)>, f64) {
        let mean = |column: usize| self.squares[column] / self.rows;
        let (mut large, small): (Vec<usize>, Vec<usize>) =
            (0..self.squares.len()).partition(|&column| mean(column) > LARGE_FACTOR);
        sort_by_number(&mut large, |&column| mean(column));
        let mut rest: f64 = small.into_iter().map(mean).sum();
        for (index, &column) in large.iter().enumerate() {
            let size = rest.max(1.0);
            if large.len() - index <= MAX_LARGE_COLUMNS && rest > 0.0 && mean(column) > LARGE_FACTOR * size {
                let mut divisors: Vec<_> = large[index..]
                    .iter()
                    .map(|&column| (column as u32, (mean(column) / (DIVIDED_FRACTION * size)).sqrt()))
                    .collect();
                sort_by_number(&mut divisors, |divisor| divisor.0.into());
                return (divisors, rest + size * (large.len() - index) as f64);
            }
            rest += mean(column);
        }
        (Vec::new(), rest)
    }

    /// Whether a history that was loaded from a file is consistent with a model of `width` columns.
    #[cfg(feature = "serde")]
    pub(crate) fn is_valid(&self, width: usize) -> bool {
        [0, width].contains(&self.squares.len())
            && self.constants.is_valid()
            && self.constants.width() <= width
    }
}
