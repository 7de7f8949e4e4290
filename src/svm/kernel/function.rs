//! A kernel as solvers see it: a function, and the rows that it is evaluated on.

use std::borrow::Cow;

use super::{Kind, shared::Shared};
use crate::{
    Error, Features, Result,
    linalg::{
        packed::{Layout, Packed},
        simd::Real,
        strip::{NARROW, STRIP_VECTORS, strip_width},
        vector::largest,
    },
};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Function {
    pub kind: Kind,
    pub gamma: f64,
    pub coef0: f64,
}

impl Function {
    /// RBF sees only differences. For the linear kernel a shift moves only the intercept.
    pub(crate) fn layout(&self, x: &Features<'_>) -> Layout {
        match self.kind {
            Kind::Precomputed | Kind::Custom(_) => Layout { shift: Vec::new(), sparse: false },
            _ => Layout::of(x, matches!(self.kind, Kind::Rbf | Kind::Linear)),
        }
    }

    /// A bound on |K| between rows whose squared norms are at most `square`.
    fn bound(&self, square: f64) -> f64 {
        match self.kind {
            Kind::Polynomial(degree) => (self.gamma * square + self.coef0.abs()).powi(degree as i32),
            Kind::Rbf | Kind::Sigmoid if square.is_finite() => 1.0,
            _ => square,
        }
    }

    /// How many times ε the rounding error of K is, relative to its bound, for such rows.
    fn amplification(&self, square: f64) -> f64 {
        match self.kind {
            Kind::Rbf | Kind::Sigmoid => 1.0 + 2.0 * self.gamma * square,
            _ => 1.0,
        }
    }
}

/// Rows, with all that is needed to evaluate the kernel on them.
#[derive(Clone)]
pub(crate) struct Space<'a> {
    pub function: &'a Function,
    pub layout: &'a Layout,
    pub x: Features<'a>,
    /// For a precomputed kernel, the column that belongs to each row.
    pub columns: Vec<usize>,
    pub shared: Option<Shared>,
}

impl<'a> Space<'a> {
    pub(crate) fn len(&self) -> usize {
        self.x.nrows()
    }

    pub(crate) fn select(&self, rows: &[usize]) -> Self {
        let columns = rows.iter().filter_map(|&row| self.columns.get(row).copied()).collect();
        Self {
            x: self.x.select(rows),
            columns,
            shared: self.shared.as_ref().map(|shared| shared.select(rows)),
            ..*self
        }
    }

    pub(crate) fn points<T: Real>(&self) -> Points<'a, T> {
        match self.function.kind {
            Kind::Precomputed | Kind::Custom(_) => {
                Points::Plain { x: self.x.clone(), columns: self.columns.clone() }
            }
            _ => Points::packed(self.function, Cow::Owned(Packed::new(&self.x, self.layout))),
        }
    }
}

/// Rows in the form that tiles read.
#[derive(Clone, Debug)]
pub(crate) enum Points<'a, T: Real> {
    Packed {
        rows: Cow<'a, Packed<T>>,
        /// Whether distances to these rows must come from differences, as norms would cancel.
        by_differences: bool,
    },
    Plain {
        x: Features<'a>,
        columns: Vec<usize>,
    },
}

/// The γ‖x‖² past which ‖a‖² + ‖b‖² − 2a·b loses too many digits, in either precision.
const CANCELLATION_LIMIT: f64 = 1e4;

impl<'a, T: Real> Points<'a, T> {
    pub(crate) fn packed(function: &Function, rows: Cow<'a, Packed<T>>) -> Self {
        let exponent = function.gamma * largest(rows.squares.iter().copied());
        Self::Packed { rows, by_differences: function.kind == Kind::Rbf && exponent > CANCELLATION_LIMIT }
    }

    /// Roughly, the cycles that one kernel value takes.
    pub(crate) fn cost(&self, function: &Function) -> f64 {
        match (self, &function.kind) {
            (Self::Packed { rows, by_differences: true }, _) if rows.is_sparse() => 4.0 * rows.product_cost(),
            (Self::Packed { rows, .. }, _) => (rows.product_cost() + 16.0) * size_of::<T>() as f64 / 56.0,
            (Self::Plain { x, .. }, Kind::Custom(_)) => 20.0 + x.ncols() as f64,
            (Self::Plain { .. }, _) => 5.0,
        }
    }

    /// Roughly, the cycles that it takes to load one row into a strip.
    pub(crate) fn load_cost(&self) -> f64 {
        match self {
            Self::Packed { rows, .. } if rows.is_sparse() && rows.width > NARROW => {
                25.0 * rows.product_cost()
            }
            Self::Packed { rows, .. } => rows.product_cost() * if rows.is_sparse() { 5.0 } else { 2.0 },
            Self::Plain { .. } => 0.0,
        }
    }

    /// The lanes that are computed when this many rows lie across them.
    pub(crate) fn lanes_for(&self, count: usize) -> usize {
        let (width, pair) = (strip_width::<T>(), 2 * strip_width::<T>() / STRIP_VECTORS);
        let sparse = matches!(self, Self::Packed { rows, .. } if rows.is_sparse());
        count.next_multiple_of(if sparse && count % width > pair { width } else { pair })
    }

    /// The size of each row's kernel values and of their rounding errors.
    pub(crate) fn magnitudes(&self, function: &Function) -> Result<Magnitudes> {
        let (bounds, amplifications, squares): (Vec<f64>, Vec<f64>, &[f64]) = match self {
            Self::Packed { rows, by_differences } => {
                let amplification =
                    |&square| if *by_differences { 1.0 } else { function.amplification(square) };
                let bounds = rows.squares.iter().map(|&square| function.bound(square));
                (bounds.collect(), rows.squares.iter().map(amplification).collect(), &rows.squares)
            }
            Self::Plain { x, columns } => {
                let diagonal = |row: usize| match &function.kind {
                    Kind::Custom(closure) => {
                        let dense = x.select(&[row]).to_dense().into_raw_vec_and_offset().0;
                        closure.0(&dense, &dense)
                    }
                    _ => x.get(row, columns[row]),
                };
                ((0..x.nrows()).map(|row| diagonal(row).abs()).collect(), vec![1.0; x.nrows()], &[])
            }
        };
        // Sums of kernel values, and their squares, need room too.
        if !bounds.iter().all(|bound| *bound < 1e290) {
            return Err(Error::Overflow { what: "the kernel" });
        }
        let moderate = |value: f64| (1e-8..1e8).contains(&value);
        let (square, count) = (largest(squares.iter().copied()), bounds.len() as f64);
        let suits_single = matches!(self, Self::Packed { by_differences: false, .. })
            && [square, function.gamma, largest(bounds.iter().copied())].into_iter().all(moderate)
            && amplifications.iter().sum::<f64>() < 200.0 * count
            // Where all values are near 1, the curvature between two rows is lost.
            && (function.kind == Kind::Linear || function.gamma * squares.iter().sum::<f64>() > 1e-3 * count);
        Ok(Magnitudes { roots: bounds.into_iter().map(f64::sqrt).collect(), amplifications, suits_single })
    }
}

pub(crate) struct Magnitudes {
    /// |K(i, j)| is at most `roots[i] * roots[j]`.
    pub roots: Vec<f64>,
    pub amplifications: Vec<f64>,
    /// Whether `f32` has the range and the digits to be worth trying.
    pub suits_single: bool,
}
