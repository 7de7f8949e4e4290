//! A fitted kernel SVM without its labels, and how it scores rows.

use std::{borrow::Cow, sync::OnceLock};

use ndarray::{Array1, Array2};

use super::{
    Kernel, Machine,
    kernel::{
        Kind,
        expansion::expand,
        function::{Function, Points, Space},
    },
};
use crate::{
    AsFeatures, Features, Result,
    classifier::scores::finite_scores,
    linalg::{
        Matrix,
        packed::{Layout, Packed},
    },
};

#[derive(Clone, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct Model {
    /// With a number for γ.
    pub kernel: Kernel,
    pub width: usize,
    /// Each support vector once, whatever the machines it serves. Empty for a precomputed kernel.
    pub support: Matrix,
    pub support_indices: Vec<usize>,
    pub support_classes: Vec<usize>,
    /// For a precomputed kernel, the column of each support vector.
    pub support_columns: Vec<usize>,
    pub machines: Vec<Machine>,
    #[cfg_attr(feature = "serde", serde(skip))]
    pub scorer: Lazy,
}

/// What scoring needs, derived from the rest on first use.
#[derive(Clone, Debug, Default)]
pub(crate) struct Lazy(OnceLock<Scorer>, OnceLock<Array1<f64>>);

#[derive(Clone, Debug)]
enum Scorer {
    Weights(Array2<f64>),
    Packed { layout: Layout, rows: Packed<f64> },
    Plain,
}

impl Model {
    /// Whether a model from a file can score rows, and answer every question about itself.
    #[cfg(feature = "serde")]
    pub(crate) fn is_sound(&self, classes: usize) -> bool {
        use crate::{classifier::decomposition::class_pairs, saved::all_finite};
        let (count, precomputed, support) =
            (self.support_classes.len(), self.kernel.kind == Kind::Precomputed, self.support.as_features());
        let machine_is_sound = |m: &Machine| {
            [m.coefficients.len(), m.support_indices.len()] == [m.positions.len(); 2]
                && m.positions.is_sorted_by(|a, b| a < b)
                && m.positions.iter().all(|&position| position < count)
                && all_finite(m.coefficients.iter().chain([&m.intercept]))
        };
        self.kernel.validate().is_ok()
            && self.width > 0
            && (support.nrows(), support.ncols()) == (if precomputed { 0 } else { count }, self.width)
            && support.validate().is_ok()
            && (self.support_indices.len(), self.support_columns.len())
                == (count, if precomputed { count } else { 0 })
            && self.support_columns.iter().all(|&column| column < self.width)
            && self.support_classes.iter().all(|&class| class < classes)
            && self.machines.iter().map(Machine::classes).eq(class_pairs(classes))
            && self.machines.iter().all(machine_is_sound)
    }

    fn scorer(&self, function: &Function) -> &Scorer {
        // Packing runs on the pool, and a thread that waited for it inside `get_or_init` could be
        // handed another call of this very method.
        self.scorer.0.get().unwrap_or_else(|| {
            let (support, layout) =
                (self.support.as_features(), function.layout(&self.support.as_features()));
            let scorer = match function.kind {
                Kind::Precomputed | Kind::Custom(_) => Scorer::Plain,
                Kind::Linear => {
                    let mut weights = Array2::zeros((self.machines.len(), self.width));
                    for (machine, mut out) in self.machines.iter().zip(weights.outer_iter_mut()) {
                        out.assign(&linear_weights(
                            &support,
                            &layout,
                            &machine.positions,
                            &machine.coefficients,
                        ));
                    }
                    Scorer::Weights(weights)
                }
                _ => Scorer::Packed { rows: Packed::new(&support, &layout), layout },
            };
            self.scorer.0.get_or_init(|| scorer)
        })
    }

    /// w for each machine, if the kernel is linear.
    pub(crate) fn weights(&self) -> Option<&Array2<f64>> {
        if let Scorer::Weights(weights) = self.scorer(&self.kernel.function()) { Some(weights) } else { None }
    }

    /// A column for each machine.
    pub(crate) fn pairwise_scores(&self, x: &Features<'_>) -> Result<Array2<f64>> {
        x.check_width(self.width)?;
        let function = &self.kernel.function();
        let sums: Vec<_> = self.machines.iter().map(|m| (&m.positions[..], &m.coefficients[..])).collect();
        let expanded = |layout, points| {
            expand(
                &Space { function, layout, x: x.clone(), columns: Vec::new(), shared: None },
                &points,
                &sums,
            )
        };
        let scores = match self.scorer(function) {
            Scorer::Weights(weights) => x.times_transposed(weights),
            Scorer::Packed { layout, rows } => {
                expanded(layout, Points::packed(function, Cow::Borrowed(rows)))
            }
            Scorer::Plain => {
                let points =
                    Points::Plain { x: self.support.as_features(), columns: self.support_columns.clone() };
                expanded(&function.layout(x), points)
            }
        };
        finite_scores(scores + self.intercepts())
    }

    pub(crate) fn intercepts(&self) -> &Array1<f64> {
        self.scorer.1.get_or_init(|| self.machines.iter().map(|machine| machine.intercept).collect())
    }
}

/// w = Σ βᵢxᵢ, summed over shifted rows so that offsets do not cancel. The shift comes back times
/// Σβ, unless that is 0 but for rounding.
pub(super) fn linear_weights(x: &Features<'_>, layout: &Layout, rows: &[usize], beta: &[f64]) -> Array1<f64> {
    let (mut weights, mut reader) = (Array1::zeros(x.ncols()), x.reader());
    for (&row, beta) in rows.iter().zip(beta) {
        layout.for_each_shifted(reader.row(row), |column, value| weights[column] += beta * value);
    }
    let (sum, size) = beta.iter().fold((0.0, 0.0), |(sum, size), beta| (sum + beta, size + beta.abs()));
    if f64::abs(sum) > 1e-11 * size {
        layout.shift.iter().for_each(|&(column, by)| weights[column as usize] += sum * by);
    }
    weights
}
