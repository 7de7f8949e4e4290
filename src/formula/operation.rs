//! The operations that the nodes of a formula can perform.

use std::{cmp::Reverse, collections::BinaryHeap, sync::Arc};

use super::points::Points;
use crate::{
    classifier::coupling::Precision,
    error::{Error, Result},
    linalg::Row,
};

#[derive(Clone)]
pub(crate) enum Operation {
    Input,
    /// Passes the input through, or fails if a value does not meet the condition.
    Require(Condition),
    /// Combines each column with its own number.
    Each(Arithmetic, Vec<f64>),
    /// Applies the function to each value.
    Map(Function),
    /// Replaces NaN in each column by that column's number.
    Fill(Vec<f64>),
    /// An affine map. The weights are row-major, with a row for each output.
    Linear {
        weights: Vec<f64>,
        intercepts: Vec<f64>,
    },
    /// A sparse linear map, in which each output reads only a few columns.
    Sums(Vec<Sum>),
    Select(Selection),
    /// Concatenates the columns of the inputs.
    Join,
    /// The element-wise product of two inputs.
    Product,
    /// The dot product or the RBF kernel between the input and each point, with an output column for each point.
    Compare(Arc<Points>),
    /// One-hot encodes each column, by that column's table of levels.
    OneHot(Vec<Levels>),
    /// Divides the row by its Euclidean norm, unless that is 0.
    UnitLength,
    Softmax,
    /// Replaces each probability p by ln(p/(1 − p)). The probabilities must sum to 1.
    LogOdds,
    /// The logarithm of the second of two probabilities. The second input is the decision score, which orders the rows
    /// where a probability has underflowed.
    LogOfSecond,
    /// Pairwise coupling: turns the log-odds of each pair of classes into class probabilities. The list is the order in
    /// which the classes are taken.
    Couple(Vec<usize>, Precision),
    Routine(Arc<dyn Routine>),
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Condition {
    Finite,
    NotInfinite,
    NotNegative,
    AboveMinusOne,
}

impl Condition {
    /// The condition on a model's input: finite values, or also NaN if the model `accepts_missing` values.
    pub(crate) fn of_input(accepts_missing: bool) -> Self {
        if accepts_missing { Self::NotInfinite } else { Self::Finite }
    }

    #[inline]
    pub(crate) fn holds(self, value: f64) -> bool {
        match self {
            Self::Finite => value.is_finite(),
            Self::NotInfinite => !value.is_infinite(),
            Self::NotNegative => value >= 0.0,
            Self::AboveMinusOne => value > -1.0,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Arithmetic {
    Add,
    Multiply,
    Divide,
}

impl Arithmetic {
    /// The identity element: 0 for addition, and 1 for multiplication and division.
    pub(super) fn neutral(self) -> f64 {
        match self {
            Self::Add => 0.0,
            Self::Multiply | Self::Divide => 1.0,
        }
    }
}

/// A function that is applied to each value v of a row.
#[derive(Clone)]
pub(crate) enum Function {
    Tanh,
    Power(u32),
    Ln,
    /// ln(1 + v).
    Ln1p,
    LogSigmoid,
    /// ln(v / (1 − v)).
    Logit,
    /// 1 if v is above the cutoff, and else 0.
    Above(f64),
    /// 1 if v is NaN, and else 0.
    IsMissing,
    /// ±(1 + ln |v|) if |v| > 1, and else v.
    SublinearLog,
    /// v / (3 (|v| + 1)), which is too small to outweigh a vote.
    TieBreak,
    /// Clamps v to the range from −limit to limit.
    Limit(f64),
    /// Linear interpolation between these `(x, y)` knots, which are sorted by x. It is constant outside them.
    Interpolate(Vec<(f64, f64)>),
}

/// Σ factor · x\[column\], over distinct columns.
#[derive(Clone, Default)]
pub(crate) struct Sum {
    pub columns: Vec<u32>,
    pub factors: Vec<f64>,
}

impl Sum {
    pub(crate) fn of(terms: impl IntoIterator<Item = (usize, f64)>) -> Self {
        let (columns, factors) = terms.into_iter().map(|(column, factor)| (column as u32, factor)).unzip();
        Self { columns, factors }
    }
}

#[derive(Clone)]
pub(crate) struct Selection {
    pub columns: Vec<usize>,
    /// Whether `columns` is strictly ascending. If it is, a sparse row stays sparse.
    pub ascend: bool,
}

/// The one-hot table of one input column: the output that each code sets to 1, if any. Output indices are relative to
/// the column's first output.
#[derive(Clone)]
pub(crate) struct Levels {
    /// The number of output columns.
    pub outputs: usize,
    /// Each code seen in training with its output, sorted by code.
    pub known: Vec<(f64, Option<usize>)>,
    /// The output for NaN. `Some(None)` sets no output, and `None` treats NaN as an unseen code.
    pub missing: Option<Option<usize>>,
    /// The output for a code that was not seen in training. `Some(None)` sets no output, and `None` makes it an error.
    pub unseen: Option<Option<usize>>,
}

impl Levels {
    /// The output that `code` sets to 1, if any. `row` and `column` are used only in error messages.
    #[inline]
    pub(crate) fn output(&self, code: f64, row: usize, column: usize) -> Result<Option<usize>> {
        let known = if code.is_nan() {
            self.missing
        } else if code.fract() == 0.0 {
            let at = self.known.partition_point(|level| level.0 < code);
            self.known.get(at).filter(|level| level.0 == code).map(|level| level.1)
        } else {
            return Err(Error::no_code(column, code));
        };
        known.or(self.unseen).ok_or_else(|| Error::unseen_level(row, column, code))
    }
}

/// A custom operation that the other operations cannot express. A `Predictor` can run it, but it cannot be exported.
pub(crate) trait Routine: Send + Sync {
    /// The name of the routine, for the error that the ONNX export returns.
    #[cfg(feature = "onnx")]
    fn name(&self) -> &'static str;

    /// Reserves enough capacity in `work` that [`run`](Self::run) does not allocate.
    fn reserve(&self, work: &mut Work);

    /// Computes the output for `row` into `out`, with `work` as scratch space.
    fn run(&self, row: Row<'_>, work: &mut Work, out: &mut [f64]);
}

/// Scratch buffers that all operations share. They are empty when an operation starts.
#[derive(Debug, Default)]
pub(crate) struct Work {
    pub values: Vec<f64>,
    pub entries: Vec<(usize, f64)>,
    /// A min-heap: the smallest entry is popped first.
    pub queue: BinaryHeap<Reverse<(u64, usize)>>,
    /// Alternates from one scored row to the next. A loop that runs backward when this is set starts on the data that
    /// the previous row left in the CPU cache.
    pub goes_backward: bool,
}

impl Work {
    pub(crate) fn clear(&mut self) {
        self.values.clear();
        self.entries.clear();
        self.queue.clear();
    }
}
