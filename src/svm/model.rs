//! A fitted kernel SVM without its labels, and how it scores rows.

use std::sync::OnceLock;

use ndarray::{Array1, Array2};

use super::{
    kernel::{Kernel, function::Kind, points::Points},
    machine::Machine,
    scorer::{self, Fill, Scorer},
};
use crate::{
    classifier::{
        decomposition::Tally,
        scores::{Scores, finite_scores},
    },
    error::Result,
    linalg::{
        Matrix,
        features::{AsFeatures, Features},
        memory::require_room,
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
    /// From a LIBSVM file with probabilities: the slope and the intercept of each machine's log-odds.
    #[cfg_attr(feature = "serde", serde(default))]
    pub sigmoids: Vec<(f64, f64)>,
    #[cfg_attr(feature = "serde", serde(skip))]
    pub scorer: Lazy,
}

/// What is derived from the rest on first use.
#[derive(Clone, Debug, Default)]
pub(crate) struct Lazy {
    scorer: OnceLock<Scorer>,
    weights: OnceLock<Array2<f64>>,
    intercepts: OnceLock<Array1<f64>>,
}

/// Unlike `get_or_init`, it holds no lock while `make` runs. A thread that waits for the pool in there can be
/// handed another call for the same cell.
fn get_or_make<T>(cell: &OnceLock<T>, make: impl FnOnce() -> Result<T>) -> Result<&T> {
    match cell.get() {
        Some(value) => Ok(value),
        None => make().map(|value| cell.get_or_init(|| value)),
    }
}

impl Model {
    /// Whether a model from a file can score rows, and answer every question about itself.
    #[cfg(feature = "serde")]
    pub(crate) fn is_sound(&self, classes: usize) -> bool {
        use crate::{classifier::decomposition::class_pairs, saved::all_finite};
        let count = self.support_classes.len();
        let precomputed = self.kernel.kind == Kind::Precomputed;
        let support = self.support.as_features();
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
            && [0, self.machines.len()].contains(&self.sigmoids.len())
            && all_finite(self.sigmoids.iter().flat_map(|(slope, intercept)| [slope, intercept]))
    }

    /// w for each machine, if the kernel is linear.
    pub(crate) fn weights(&self) -> Option<Result<&Array2<f64>>> {
        let make = || scorer::weights(&self.support.as_features(), &self.machines);
        (self.kernel.kind == Kind::Linear).then(|| get_or_make(&self.scorer.weights, make))
    }

    pub(crate) fn intercepts(&self) -> &Array1<f64> {
        self.scorer.intercepts.get_or_init(|| self.machines.iter().map(|machine| machine.intercept).collect())
    }

    fn score(&self, x: &Features<'_>, columns: usize, fill: Fill<'_>) -> Result<Array2<f64>> {
        x.check_width(self.width)?;
        let function = self.kernel.function();
        let support = self.support.as_features();
        let scorer = get_or_make(&self.scorer.scorer, || Scorer::new(&function, &support, &self.machines))?;
        let plain = || Points::Plain { x: support, columns: self.support_columns.clone() };
        finite_scores(scorer.score((&function, &self.machines), plain, x, columns, fill))
    }

    /// A column for each machine.
    pub(crate) fn pairwise_scores(&self, x: &Features<'_>) -> Result<Array2<f64>> {
        let count = self.machines.len();
        require_room("a score for each row and pair of classes", x.nrows().saturating_mul(count))?;
        self.score(x, count, &|block, out| {
            block.for_each(&mut |machine, scores| {
                out[machine..].iter_mut().step_by(count).zip(scores).for_each(|(out, score)| *out = *score);
            });
        })
    }

    /// The machines' votes. Only a few rows at a time have a score for each pair.
    pub(crate) fn class_scores(
        &self,
        x: &Features<'_>,
        classes: usize,
        file_order: &[usize],
    ) -> Result<Scores> {
        let votes = |block: &mut dyn scorer::Block, out: &mut [f64]| {
            let mut tally = Tally::new(block.rows(), classes, file_order);
            block.for_each(&mut |machine, scores| tally.add(self.machines[machine].classes, scores));
            tally.write(out);
        };
        let values = if classes == 2 { self.pairwise_scores(x) } else { self.score(x, classes, &votes) }?;
        Ok(Scores::from_columns(values).with_file_order(file_order))
    }
}
