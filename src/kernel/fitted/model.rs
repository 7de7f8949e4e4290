//! A fitted kernel model without its labels, and how it scores rows.

use std::sync::{Arc, OnceLock};

use ndarray::{Array1, Array2};

use super::{
    machine::Machine,
    scorer::{self, Fill, Scorer},
};
use crate::{
    classifier::{
        linear_model::LinearModel,
        pairs::VoteCount,
        scores::{Scores, finite_scores, predict_in_blocks},
    },
    error::{Error, Result},
    formula::{Arithmetic, Formula, Sum, Value},
    kernel::{Kernel, function::Kind, points::Points},
    linalg::{
        Matrix,
        constant::ConstantColumns,
        features::{AsFeatures, Features},
        need::MemoryEstimate,
    },
    tiles::packed::Layout,
    util::{memory::require_memory, sync::get_or_make},
};

/// The minimum number of rows for predicting in `f32` first. Fewer rows fill no more SIMD lanes in `f32` than in `f64`.
const MIN_SCREENED_ROWS: usize = 32;
/// The approximate number of values per column that scoring holds for the rows in progress, for the memory check.
const STRIP_ROWS: usize = 64;

#[derive(Clone, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct Model {
    /// The kernel, with an automatic γ replaced by its value.
    pub kernel: Kernel,
    pub width: usize,
    /// The support vectors of all machines, without repeats. It has no rows for a precomputed kernel.
    pub support: Arc<Matrix>,
    pub support_indices: Vec<usize>,
    pub support_classes: Vec<usize>,
    /// For a precomputed kernel, the column of each support vector.
    pub support_columns: Vec<usize>,
    pub machines: Vec<Machine>,
    /// From a LIBSVM file with probabilities: the slope and the intercept of each machine's log-odds.
    #[cfg_attr(feature = "serde", serde(default))]
    pub sigmoids: Vec<(f64, f64)>,
    /// The columns that were constant in training.
    #[cfg_attr(feature = "serde", serde(default))]
    pub constants: ConstantColumns,
    #[cfg_attr(feature = "serde", serde(skip))]
    pub scorer: Lazy,
}

/// Values that are derived from the model on first use.
#[derive(Clone, Debug, Default)]
pub(crate) struct Lazy {
    scorer: OnceLock<Scorer>,
    weights: OnceLock<Array2<f64>>,
    intercepts: OnceLock<Array1<f64>>,
}

impl Model {
    pub(crate) fn support_vectors(&self) -> Result<&Matrix> {
        if self.kernel.kind == Kind::Precomputed {
            return Err(Error::unsupported(
                "a precomputed kernel keeps no support vectors",
                "use `support_indices`",
            ));
        }
        Ok(&self.support)
    }

    /// Whether a model loaded from a file is consistent, so that scoring and every accessor are safe to call.
    #[cfg(feature = "serde")]
    pub(crate) fn is_valid(&self, classes: usize) -> bool {
        use crate::{classifier::pairs::class_pairs, util::saved::all_finite};
        let count = self.support_classes.len();
        let precomputed = self.kernel.kind == Kind::Precomputed;
        let support = self.support.as_features();
        let machine_is_valid = |m: &Machine| {
            [m.coefficients.len(), m.support_indices.len()] == [m.positions.len(); 2]
                && m.positions.is_sorted_by(|a, b| a < b)
                && m.positions.iter().all(|&position| position < count)
                && all_finite(m.coefficients.iter().chain([&m.intercept]))
                && (m.weights.is_none() || self.kernel.kind == Kind::Linear)
                && m.weights
                    .iter()
                    .flatten()
                    .all(|&(column, weight)| (column as usize) < self.width && weight.is_finite())
        };
        self.kernel.validate().is_ok()
            && self.width > 0
            && self.constants.is_valid()
            && (support.nrows(), support.ncols()) == (if precomputed { 0 } else { count }, self.width)
            && support.validate().is_ok()
            && (self.support_indices.len(), self.support_columns.len())
                == (count, if precomputed { count } else { 0 })
            && self.support_columns.iter().all(|&column| column < self.width)
            && self.support_classes.iter().all(|&class| class < classes)
            && self.machines.iter().map(Machine::classes).eq(class_pairs(classes))
            && self.machines.iter().all(machine_is_valid)
            && [0, self.machines.len()].contains(&self.sigmoids.len())
            && all_finite(self.sigmoids.iter().flat_map(|(slope, intercept)| [slope, intercept]))
    }

    /// Rejects `x` if it seems to start with LIBSVM's column of serial numbers, which a precomputed kernel would
    /// mistake for kernel values.
    pub(crate) fn refuse_serial_column(&self, x: &Features<'_>) -> Result<()> {
        let is_precomputed = self.kernel.kind == Kind::Precomputed;
        let counts_rows = || (0..x.nrows()).all(|row| x.get(row, 0) == (row + 1) as f64);
        // A kernel matrix between the training rows is symmetric.
        let is_symmetric =
            || x.nrows() == x.ncols() && (0..x.nrows()).all(|row| x.get(row, 0) == x.get(0, row));
        if is_precomputed && x.nrows() > 1 && x.ncols() > 1 && counts_rows() && !is_symmetric() {
            let hint = "read the file `with_serial_column(true)`, and load the model with one column fewer";
            return Err(Error::unsupported(
                "column 0 holds the serial numbers of the rows, and no kernel values",
                hint,
            ));
        }
        Ok(())
    }

    /// Makes scores ignore the columns that are constant in the training rows `x`, whatever values they have later.
    /// That suits a classifier, but not novelty detection.
    pub(crate) fn ignoring_constants(self, x: &Features<'_>) -> Self {
        let constants = match self.kernel.kind {
            Kind::Precomputed => ConstantColumns::default(),
            Kind::Rbf | Kind::Custom(_) => ConstantColumns::of(x),
            Kind::Linear | Kind::Polynomial(_) | Kind::Sigmoid => ConstantColumns::nonzero(x),
        };
        Self { constants, ..self }
    }

    /// The weight vector w of each machine, or `None` unless the kernel is linear.
    pub(crate) fn weights(&self) -> Option<Result<&Array2<f64>>> {
        let make = || {
            self.require_working_copy()
                .and_then(|()| scorer::weights(&self.support.as_features(), &self.machines))
        };
        (self.kernel.kind == Kind::Linear).then(|| get_or_make(&self.scorer.weights, make))
    }

    pub(crate) fn intercepts(&self) -> &Array1<f64> {
        self.scorer.intercepts.get_or_init(|| self.machines.iter().map(|machine| machine.intercept).collect())
    }

    /// Checks the width of `x`, and returns the scorer, which is built on first use.
    fn scorer(&self, x: &Features<'_>) -> Result<&Scorer> {
        x.check_width(self.width)?;
        let make = || {
            self.require_working_copy()?;
            Scorer::new(&self.kernel.function(), &self.support.as_features(), &self.machines)
        };
        get_or_make(&self.scorer.scorer, make)
    }

    /// Checks the memory for the support vectors and their coefficients in the layouts that scoring reads.
    fn require_working_copy(&self) -> Result<()> {
        let terms: usize = self.machines.iter().map(|machine| machine.positions.len() + 8).sum();
        MemoryEstimate::per_row(16)
            .per_column(8)
            .copies(4)
            .plus(6 * terms + Layout::working_memory(&self.support.as_features()))
            .require("the support vectors", &self.support.as_features())
    }

    fn score(&self, x: &Features<'_>, columns: usize, fill: Fill<'_>) -> Result<Array2<f64>> {
        let plain = || Points::Plain { x: self.support.as_features(), columns: self.support_columns.clone() };
        let restored = self.constants.restore(x)?;
        let (x, scorer) = (&restored.features(), self.scorer(x)?);
        MemoryEstimate::per_row(3 * columns.max(2) + 8)
            .per_column(STRIP_ROWS)
            .copies(x.is_sparse().into())
            .require("the scores", x)?;
        finite_scores(scorer.score((&self.kernel.function(), &self.machines), plain, x, columns, fill))
    }

    /// The predicted class index of each row of `x`, the same as from [`Self::class_scores`]. Where `f32` suits the
    /// model, only rows near a decision boundary are scored in `f64`.
    pub(crate) fn predict(
        &self,
        x: &Features<'_>,
        classes: usize,
        file_order: &[usize],
    ) -> Result<Vec<usize>> {
        let restored = self.constants.restore(x)?;
        let x = &restored.features();
        let exactly = |x: &Features<'_>| {
            predict_in_blocks(x, classes, &|x| {
                Ok(self.class_scores(x, classes, file_order)?.predicted_indices())
            })
        };
        let scorer = Some(self.scorer(x)?).filter(|_| x.nrows() >= MIN_SCREENED_ROWS);
        let support = self.support.as_features();
        MemoryEstimate::per_row(8)
            .per_column(STRIP_ROWS)
            .copies(x.is_sparse().into())
            .plus(2 * support.stored())
            .require("the labels", x)?;
        let decide =
            |scorer: &Scorer| scorer.decide((&self.kernel.function(), &self.machines), &support, x, classes);
        let Some(mut decided) = scorer.and_then(decide) else { return exactly(x) };
        let open: Vec<usize> = (0..decided.len()).filter(|&row| decided[row].is_none()).collect();
        open.iter().zip(exactly(&x.select(&open))?).for_each(|(&row, class)| decided[row] = Some(class));
        Ok(decided.into_iter().flatten().collect())
    }

    /// The score f(x) of each row of `x`, with a column for each machine.
    pub(crate) fn pairwise_scores(&self, x: &Features<'_>) -> Result<Array2<f64>> {
        let count = self.machines.len();
        require_memory("a score for each row and pair of classes", x.nrows().saturating_mul(count))?;
        self.score(x, count, &|block, out| {
            block.for_each(&mut |machine, scores| {
                out[machine..].iter_mut().step_by(count).zip(scores).for_each(|(out, score)| *out = *score);
            });
        })
    }

    /// Adds to `formula` the score of each machine for the input `x`.
    pub(crate) fn write_pairs(&self, formula: &mut Formula, x: Value) -> Result<Value> {
        let x = formula.restore(x, &self.constants)?;
        let support = self.support.as_features();
        if let Some(weights) =
            scorer::suits_weights(&support, &self.machines).then(|| self.weights()).flatten()
        {
            let weights = weights?;
            require_memory("the formula of a model", weights.len())?;
            return formula.linear(x, &LinearModel::new(weights.clone(), self.intercepts().clone()));
        }
        require_memory(
            "the formula of a model",
            self.machines.iter().map(|machine| 4 * machine.positions.len() + 8).sum(),
        )?;
        let values = self.kernel.write(formula, x, &self.support, &self.support_columns)?;
        if let [machine] = &self.machines[..] {
            let mut dense = LinearModel::zeros(1, values.width)?;
            machine.terms().for_each(|(position, beta)| dense.coefficients[[0, position]] = beta);
            dense.intercepts[0] = machine.intercept;
            return formula.linear(values, &dense);
        }
        let sums = formula.sums(values, self.machines.iter().map(|machine| Sum::of(machine.terms())));
        formula.each(sums, Arithmetic::Add, self.intercepts().iter().copied())
    }

    /// The class scores of `x`, from the machines' one-vs-one votes. Pairwise scores are held for only a few rows at a
    /// time.
    pub(crate) fn class_scores(
        &self,
        x: &Features<'_>,
        classes: usize,
        file_order: &[usize],
    ) -> Result<Scores> {
        let votes = |block: &mut dyn scorer::Block, out: &mut [f64]| {
            let mut tally = VoteCount::new(block.rows(), classes, file_order);
            block.for_each(&mut |machine, scores| tally.add(self.machines[machine].classes, scores));
            tally.write(out);
        };
        let values = if classes == 2 { self.pairwise_scores(x) } else { self.score(x, classes, &votes) }?;
        Ok(Scores::from_columns(values).with_file_order(file_order))
    }
}
