//! What the nodes of a formula can do.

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
    /// The input as it is, or an error.
    Require(Condition),
    /// With a number for each column.
    Each(Arithmetic, Vec<f64>),
    Map(Function),
    /// Replaces NaN by the column's number.
    Fill(Vec<f64>),
    /// The weights of one output stand together.
    Linear {
        weights: Vec<f64>,
        intercepts: Vec<f64>,
    },
    /// Linear too, where each output reads few columns.
    Sums(Vec<Sum>),
    Select(Selection),
    Join,
    /// Of two inputs, column by column.
    Product,
    /// A column for each point.
    Compare(Arc<Points>),
    /// With the levels of each column.
    OneHot(Vec<Levels>),
    /// Divides by the length, unless that is 0.
    UnitLength,
    Softmax,
    /// Of probabilities that sum to 1.
    LogOdds,
    /// The logarithm of the second of two probabilities. The second input is their score.
    LogOfSecond,
    /// From the log-odds of each pair of classes to probabilities, with the classes taken in this order.
    Couple(Vec<usize>, Precision),
    Routine(Arc<dyn Routine>),
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Condition {
    Finite,
    NotInfinite,
    NotNegative,
}

impl Condition {
    /// What the input of a model must meet.
    pub(crate) fn of_input(accepts_missing: bool) -> Self {
        if accepts_missing { Self::NotInfinite } else { Self::Finite }
    }

    #[inline]
    pub(crate) fn holds(self, value: f64) -> bool {
        match self {
            Self::Finite => value.is_finite(),
            Self::NotInfinite => !value.is_infinite(),
            Self::NotNegative => value >= 0.0,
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
    /// The number that changes nothing.
    pub(super) fn neutral(self) -> f64 {
        f64::from(self != Self::Add)
    }
}

/// Of one number v.
#[derive(Clone)]
pub(crate) enum Function {
    Tanh,
    Power(u32),
    Ln,
    LogSigmoid,
    /// ln(v / (1 − v)).
    Logit,
    /// 1 if v is above the cutoff, and else 0.
    Above(f64),
    /// 1 if v is NaN, and else 0.
    IsMissing,
    /// ±(1 + ln |v|) if |v| > 1, and else v.
    Damp,
    /// v / (3 (|v| + 1)), which is too small to outweigh a vote.
    Squeeze,
    /// Keeps |v| at most this.
    Limit(f64),
    /// Straight between these points, which ascend, and flat outside them.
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
    /// If so, a sparse row stays sparse.
    pub ascend: bool,
}

/// Which output each code of a column sets to 1, if any. Outputs count from the column's first.
#[derive(Clone)]
pub(crate) struct Levels {
    pub outputs: usize,
    /// By ascending code.
    pub known: Vec<(f64, Option<usize>)>,
    /// For NaN: `Some(None)` sets no output, and with `None` it is an unseen code.
    pub missing: Option<Option<usize>>,
    /// For an unseen code: `Some(None)` sets no output, and with `None` it is an error.
    pub unseen: Option<Option<usize>>,
}

impl Levels {
    /// The output that `code` sets, if any. An error names the `row` and the `column`.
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

/// Work that no other operation can express, and so no other runtime can do.
pub(crate) trait Routine: Send + Sync {
    /// What it is, for an error.
    #[cfg(feature = "onnx")]
    fn name(&self) -> &'static str;

    /// Makes all the room that [`run`](Self::run) needs.
    fn reserve(&self, work: &mut Work);

    /// Fills `out`.
    fn run(&self, row: Row<'_>, work: &mut Work, out: &mut [f64]);
}

/// Room that operations share. Its lists are empty when one starts.
#[derive(Debug, Default)]
pub(crate) struct Work {
    pub values: Vec<f64>,
    pub entries: Vec<(usize, f64)>,
    /// The least comes out first.
    pub queue: BinaryHeap<Reverse<(u64, usize)>>,
    /// True for every other row. A loop that then runs backward starts on what the last row has left in the cache.
    pub goes_backward: bool,
}

impl Work {
    pub(crate) fn clear(&mut self) {
        self.values.clear();
        self.entries.clear();
        self.queue.clear();
    }
}
