//! What a linear model remembers about the chunks of a stream, beside its own state.

use super::{classes::Label, samples::Samples};
use crate::{
    error::{Error, Result},
    linalg::{constant::ConstantColumns, features::Features, packed::Layout},
    sorting::sort_by_number,
};

/// A stream counts as sorted by class if a late class has this fraction of all rows since its first chunk, and a shuffled stream
/// would have such an order with a lower probability than the second number.
const TAKEOVER_FRACTION: f64 = 0.75;
const SORTED_PROBABILITY: f64 = 1e-9;
/// At most so many columns count as large-scale, and each must have this many times the mean square of all smaller ones together, or of 1.
pub(crate) const MAX_LARGE_COLUMNS: usize = 16;
const LARGE_FACTOR: f64 = 30.0;

#[derive(Clone, Debug, Default)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct History {
    rows: f64,
    /// For each class: the rows before the first chunk that had it, and its own rows.
    classes: Vec<[f64; 2]>,
    /// The sum of the squares of each column, after the stream's shift.
    squares: Vec<f64>,
    /// Only those whose value is not 0.
    pub constants: ConstantColumns,
}

impl History {
    /// Takes in one more chunk, whose columns the stream shifts by `shift`.
    ///
    /// A model that learns from chunks forgets a class that stops coming, so a stream that is sorted by class is an error.
    pub(crate) fn after<L: Label>(&self, chunk: &Samples<'_, L>, shift: &[(u32, f64)]) -> Result<Self> {
        let x = chunk.features();
        let mut next = self.clone();
        next.classes.resize(chunk.classes().len(), [0.0; 2]);
        for &class in chunk.class_indices() {
            let [before, own] = &mut next.classes[class];
            if *own == 0.0 {
                *before = self.rows;
            }
            *own += 1.0;
        }
        next.rows += x.nrows() as f64;
        if let Some(class) = (0..next.classes.len()).find(|&class| next.has_taken_over(class)) {
            let [before, own] = next.classes[class];
            let what = format!(
                "the stream is sorted by class: its first {before} rows have no {:?}, and {own} of the {} since then do",
                chunk.classes()[class],
                next.rows - before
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

    /// Whether a class that came late has made up most of the rows since, and more than chance explains.
    fn has_taken_over(&self, class: usize) -> bool {
        let [before, own] = self.classes[class];
        let since = self.rows - before;
        // The logarithm of n!/(n − own)!. The ratio of two is the probability that all of the class's rows are among the last ones.
        let arrangements = |rows: f64| libm::lgamma(rows + 1.0) - libm::lgamma(rows - own + 1.0);
        own >= TAKEOVER_FRACTION * since
            && arrangements(since) - arrangements(self.rows) < SORTED_PROBABILITY.ln()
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

    /// The few columns that dwarf all others, as a timestamp does, each with the divisor that makes it as large as those others together.
    /// They ascend. With them comes the mean ‖x‖² after that division.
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
                    .map(|&column| (column as u32, (mean(column) / size).sqrt()))
                    .collect();
                sort_by_number(&mut divisors, |divisor| divisor.0.into());
                return (divisors, rest + size * (large.len() - index) as f64);
            }
            rest += mean(column);
        }
        (Vec::new(), rest)
    }

    /// Whether a history from a file suits a model of this width.
    #[cfg(feature = "serde")]
    pub(crate) fn is_valid(&self, width: usize) -> bool {
        [0, width].contains(&self.squares.len())
            && self.constants.is_valid()
            && self.constants.width() <= width
    }
}
