//! Permutation importance (Breiman, 2001).

use std::fmt;

use ndarray::{Array2, ArrayView2};
use rand::seq::SliceRandom;

use super::table::{Cells, Table, column_count, column_names, given_names, refuse_kernel_matrix};
use crate::{
    classifier::{Classifier, admits, samples::Samples},
    error::{Error, Result, require},
    labels::classes::{Classes, Label},
    linalg::{
        as_vector::AsVector,
        features::{AsFeatures, Features},
    },
    model_selection::{Metric, Predictions},
    resampling::held_out::HeldOut,
    util::{memory::require_memory, print, random::generator, sorting::sort_by_number},
};

/// The default number of shuffles of each column, as in scikit-learn.
const DEFAULT_REPEATS: usize = 5;
/// The maximum number of shuffles. With far fewer, their noise is already below that of the sample.
const MAX_REPEATS: usize = 10_000;

/// Measures how much worse a fitted model's metric gets when the values of one column are shuffled among the rows.
///
/// It works for any model or pipeline, by the columns of its input. Give it rows that the model was not trained on, or it
/// also credits columns that the model has merely memorised. It takes one prediction of all rows for each column and repeat.
///
/// ```
/// use maxmargin::{datasets, inspection::PermutationImportance, model_selection::train_test_split, prelude::*};
///
/// let (x, y) = datasets::iris();
/// let (split, mut model) = (train_test_split(&x, &y, 0.4, 0)?, LogisticRegression::new());
/// model.fit(&split.x_train, &split.y_train)?;
/// let importances = PermutationImportance::new().evaluate(&model, &split.x_test, &split.y_test)?;
/// assert_eq!(importances.ranking()[0], 2); // the length of the petals
/// # Ok::<(), maxmargin::Error>(())
/// ```
#[doc(alias = "permutation_importance")]
#[derive(Clone, Debug)]
pub struct PermutationImportance {
    metric: Metric,
    repeats: usize,
    seed: u64,
}

impl Default for PermutationImportance {
    fn default() -> Self {
        Self { metric: Metric::accuracy(), repeats: DEFAULT_REPEATS, seed: 0 }
    }
}

impl PermutationImportance {
    /// Measures the fall in accuracy, over five shuffles of each column.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the metric. An importance is positive if shuffling makes the metric worse, also where lower is better.
    #[doc(alias = "scoring")]
    #[must_use]
    pub fn with_metric(self, metric: Metric) -> Self {
        Self { metric, ..self }
    }

    /// Sets the number of shuffles of each column, from 1 to 10,000. The default is 5.
    #[doc(alias = "n_repeats")]
    #[must_use]
    pub fn with_repeats(self, repeats: usize) -> Self {
        Self { repeats, ..self }
    }

    /// Sets the seed of the shuffles. The default is 0.
    #[doc(alias = "random_state")]
    #[must_use]
    pub fn with_seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// The metric whose worsening is measured.
    pub fn metric(&self) -> &Metric {
        &self.metric
    }

    /// The number of shuffles of each column.
    pub fn repeats(&self) -> usize {
        self.repeats
    }

    /// The seed of the shuffles.
    pub fn seed(&self) -> u64 {
        self.seed
    }

    /// The importance of each column of `x` to the fitted `model`, given the true labels `y`.
    ///
    /// # Errors
    /// - The errors of [`predict`](Classifier::predict), and those of the metric.
    /// - [`Error::LengthMismatch`] unless there is one label for each row, and
    ///   [`Error::UnknownClass`] if a label is not among the model's classes.
    /// - [`Error::InvalidParameter`] if the number of repeats is out of range.
    /// - [`Error::Unsupported`] for a precomputed kernel.
    pub fn evaluate<L: Label>(
        &self,
        model: &impl Classifier<L>,
        x: impl AsFeatures,
        y: impl AsVector<Elem = L>,
    ) -> Result<Importances> {
        require(
            (1..=MAX_REPEATS).contains(&self.repeats),
            "the number of repeats",
            self.repeats,
            &format!("from 1 to {MAX_REPEATS}"),
        )?;
        refuse_kernel_matrix(model)?;
        let (classes, x) = (model.classes()?, x.as_features());
        if self.metric.needs_probabilities() && !model.supports_probabilities() {
            return Err(Error::NoProbabilities);
        }
        let accepts_missing = admits(model, &x)?;
        let samples = Samples::of_any_classes(x, y.as_vector(), None, accepts_missing)?;
        let all = &samples.among(Classes::given(classes.to_vec())?, "give rows of the model's classes")?.rows;
        let (rows, positive) = (Vec::from_iter(0..all.len()), self.metric.positive_among(classes)?);
        let measure = |x: &Features<'_>| {
            let predictions = if self.metric.reads_only_classes {
                Predictions::of_classes(model, all, x)
            } else {
                Predictions::new(
                    model,
                    all,
                    HeldOut { rows: &rows, x, monitor: None },
                    self.metric.needs_probabilities(),
                )
            };
            self.metric.measure(&predictions?, positive)
        };
        self.of_columns(&all.x, &measure, self.metric.name_among(classes))
    }

    fn of_columns(
        &self,
        x: &Features<'_>,
        measure: &(dyn Fn(&Features<'_>) -> Result<f64> + Sync),
        metric_name: String,
    ) -> Result<Importances> {
        let (baseline, columns) = (measure(x)?, column_count(x));
        require_memory(
            "the shuffles",
            (x.nrows() + 4 * columns + 8).saturating_mul(self.repeats) + 16 * columns,
        )?;
        let mut random = generator(self.seed);
        let mut shuffles = vec![Vec::from_iter(0..x.nrows()); self.repeats];
        shuffles.iter_mut().for_each(|rows| rows.shuffle(&mut random));
        // Shuffling an empty column changes nothing, and sparse rows may have millions.
        let mut is_used = vec![!x.is_sparse(); columns];
        if x.is_sparse() {
            let mut reader = x.reader();
            (0..x.nrows()).for_each(|row| reader.row(row).for_each(|column, _| is_used[column] = true));
        }
        let used = Vec::from_iter((0..columns).filter(|&column| is_used[column]));
        let shuffled = Table::for_each(x, used.len() * self.repeats, &|table, at| {
            table.with_column(used[at / self.repeats], Cells::OfRows(&shuffles[at % self.repeats]), measure)
        })?;
        let mut values = Array2::zeros((columns, self.repeats));
        for (at, value) in shuffled.into_iter().enumerate() {
            values[[used[at / self.repeats], at % self.repeats]] =
                if self.metric.higher_is_better() { baseline - value } else { value - baseline };
        }
        let means = values.outer_iter().map(|values| values.sum() / self.repeats as f64).collect();
        let standard_deviations = values.outer_iter().map(|values| values.std(0.0)).collect();
        Ok(Importances { names: column_names(x), metric_name, baseline, values, means, standard_deviations })
    }
}

/// The [permutation importance](PermutationImportance) of each column. It prints as a ranked table, whose rows a precision
/// limits, as in `{importances:.10}`.
#[derive(Clone, Debug, PartialEq)]
pub struct Importances {
    names: Vec<String>,
    metric_name: String,
    baseline: f64,
    values: Array2<f64>,
    means: Vec<f64>,
    standard_deviations: Vec<f64>,
}

impl Importances {
    /// Sets the names of the columns. Records have theirs already.
    ///
    /// # Errors
    /// [`Error::LengthMismatch`] unless there is one name for each column.
    pub fn with_feature_names(self, names: impl IntoIterator<Item = impl ToString>) -> Result<Self> {
        Ok(Self { names: given_names(names, self.names.len())?, ..self })
    }

    /// The name of each column.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// For each column, by how much the metric gets worse on average when it is shuffled.
    #[doc(alias = "importances_mean")]
    pub fn means(&self) -> &[f64] {
        &self.means
    }

    /// For each column, the standard deviation of its importance over the shuffles.
    #[doc(alias = "importances_std")]
    pub fn standard_deviations(&self) -> &[f64] {
        &self.standard_deviations
    }

    /// The importance in each shuffle, with a row for each column of the input.
    pub fn values(&self) -> ArrayView2<'_, f64> {
        self.values.view()
    }

    /// The value of the metric without any shuffle.
    pub fn baseline(&self) -> f64 {
        self.baseline
    }

    /// The name of the metric.
    pub fn metric_name(&self) -> &str {
        &self.metric_name
    }

    /// The indices of the columns, from the most important to the least.
    pub fn ranking(&self) -> Vec<usize> {
        let mut order = Vec::from_iter(0..self.means.len());
        sort_by_number(&mut order, |&column| 0.0 - self.means[column]);
        order
    }
}

impl fmt::Display for Importances {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut rows = vec![vec!["column".into(), format!("{} gets worse by", self.metric_name)]];
        for column in self.ranking().into_iter().take(f.precision().unwrap_or(usize::MAX)) {
            rows.push(vec![
                self.names[column].clone(),
                format!("{:.4} ± {:.4}", self.means[column], self.standard_deviations[column]),
            ]);
        }
        print::table(f, 1, &rows)
    }
}
