//! What cross-validation measures on each held-out fold.

use std::{fmt, sync::Arc};

use ndarray::{Array2, ArrayView1, ArrayView2};

use crate::{
    classifier::scores::Scores,
    error::{Error, Result},
    metrics::{self, Average, ConfusionMatrix, Counts, Truth},
};

/// What a model says about the rows of one held-out fold. Classes are indices into its sorted classes.
#[derive(Clone, Debug)]
pub struct Predictions {
    pub(super) class_indices: Vec<usize>,
    pub(super) weights: Vec<f64>,
    pub(super) scores: Scores,
    pub(super) probabilities: Option<Array2<f64>>,
}

impl Predictions {
    /// The true classes with their weights, as any of the [`metrics`] takes them.
    pub fn truth(&self) -> Truth<'_, usize> {
        Truth::new(&self.class_indices).with_weights(&self.weights)
    }

    /// The true class of each row.
    pub fn class_indices(&self) -> &[usize] {
        &self.class_indices
    }

    /// The weight of each row.
    pub fn weights(&self) -> &[f64] {
        &self.weights
    }

    /// The scores, which also give the predicted classes.
    pub fn scores(&self) -> &Scores {
        &self.scores
    }

    /// The probabilities.
    ///
    /// # Errors
    /// Unless the metric was made [`with_needs_probabilities`](Metric::with_needs_probabilities).
    pub fn probabilities(&self) -> Result<ArrayView2<'_, f64>> {
        let missing = || {
            Error::unsupported(
                "the metric did not ask for probabilities",
                "use `Metric::with_needs_probabilities`",
            )
        };
        self.probabilities.as_ref().map(|probabilities| probabilities.view()).ok_or_else(missing)
    }

    /// The confusion matrix of the true and the predicted classes.
    ///
    /// # Errors
    /// As [`ConfusionMatrix::new`].
    pub fn confusion_matrix(&self) -> Result<ConfusionMatrix<usize>> {
        ConfusionMatrix::new(self.truth(), self.scores.predicted_indices())
    }

    /// A measure of ranking for the second of two classes, or its mean over many, each against the rest.
    fn against_rest(&self, measure: fn(Truth<'_, bool>, ArrayView1<'_, f64>) -> Result<f64>) -> Result<f64> {
        let (scores, classes) = (
            self.scores.clone().into_matrix(),
            crate::classifier::decomposition::against_rest(self.scores.class_count()),
        );
        let of_class = |class: usize| {
            let is_class: Vec<bool> = self.class_indices.iter().map(|&own| own == class).collect();
            measure(Truth::new(&is_class).with_weights(&self.weights), scores.column(class)).map_err(
                |error| match error {
                    Error::OneClass { .. } => {
                        Error::undefined("a ranking", "a class has no held-out row; use stratified folds")
                    }
                    other => other,
                },
            )
        };
        Ok(classes.clone().map(of_class).sum::<Result<f64>>()? / classes.len() as f64)
    }
}

type Measure = dyn Fn(&Predictions) -> Result<f64> + Send + Sync;

/// A measure of held-out predictions. With two classes the second is positive, and with more, F1,
/// AUC and average precision are plain means over the classes.
///
/// ```
/// use maxmargin::model_selection::Metric;
///
/// let cost = Metric::custom("cost", |fold| {
///     let counts = fold.confusion_matrix()?.binary()?;
///     Ok((20.0 * counts.false_negatives() + counts.false_positives()) / counts.total())
/// });
/// assert!(!cost.with_higher_is_better(false).higher_is_better());
/// ```
#[derive(Clone)]
pub struct Metric {
    name: String,
    higher_is_better: bool,
    needs_probabilities: bool,
    measure: Arc<Measure>,
}

impl Metric {
    /// A measure of your own, for which higher is better.
    pub fn custom(
        name: impl Into<String>,
        measure: impl Fn(&Predictions) -> Result<f64> + Send + Sync + 'static,
    ) -> Self {
        Self {
            name: name.into(),
            higher_is_better: true,
            needs_probabilities: false,
            measure: Arc::new(measure),
        }
    }

    /// The share of rows that are predicted rightly. This is the default.
    pub fn accuracy() -> Self {
        Self::custom("accuracy", |fold| Ok(fold.confusion_matrix()?.accuracy()))
    }

    /// The mean recall of the classes.
    pub fn balanced_accuracy() -> Self {
        Self::custom("balanced accuracy", |fold| Ok(fold.confusion_matrix()?.balanced_accuracy()))
    }

    /// The F1 score.
    pub fn f1() -> Self {
        Self::custom("F1", |fold| match fold.confusion_matrix()? {
            matrix if fold.scores.class_count() > 2 => matrix.average(Average::Macro, Counts::f1),
            matrix if matrix.classes().contains(&1) => matrix.of_class(&1)?.f1(),
            _ => Counts::default().f1(),
        })
    }

    /// Matthews' correlation coefficient.
    pub fn mcc() -> Self {
        Self::custom("MCC", |fold| fold.confusion_matrix()?.mcc())
    }

    /// The area under the ROC curve.
    pub fn roc_auc() -> Self {
        Self::custom("AUC", |fold| fold.against_rest(|truth, scores| metrics::roc_auc(truth, scores)))
    }

    /// Average precision.
    pub fn average_precision() -> Self {
        Self::custom("average precision", |fold| {
            fold.against_rest(|truth, scores| metrics::average_precision(truth, scores))
        })
    }

    /// The log loss, for which lower is better. It needs a model with probabilities.
    pub fn log_loss() -> Self {
        let classes = |fold: &Predictions| (0..fold.scores.class_count()).collect::<Vec<_>>();
        let measure = move |fold: &Predictions| {
            metrics::multiclass_log_loss(fold.truth(), &fold.probabilities()?, classes(fold))
        };
        Self::custom("log loss", measure).with_higher_is_better(false).with_needs_probabilities(true)
    }

    /// Sets whether higher values are better.
    #[must_use]
    pub fn with_higher_is_better(self, higher_is_better: bool) -> Self {
        Self { higher_is_better, ..self }
    }

    /// Sets whether the measure reads [`Predictions::probabilities`].
    #[must_use]
    pub fn with_needs_probabilities(self, needs_probabilities: bool) -> Self {
        Self { needs_probabilities, ..self }
    }

    /// The name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether higher values are better.
    pub fn higher_is_better(&self) -> bool {
        self.higher_is_better
    }

    /// Whether the measure reads probabilities.
    pub fn needs_probabilities(&self) -> bool {
        self.needs_probabilities
    }

    pub(super) fn measure(&self, predictions: &Predictions) -> Result<f64> {
        let value = (self.measure)(predictions)?;
        if value.is_nan() {
            Err(Error::undefined("the metric", format!("{:?} returned NaN", self.name)))
        } else {
            Ok(value)
        }
    }
}

impl Default for Metric {
    fn default() -> Self {
        Self::accuracy()
    }
}

impl fmt::Debug for Metric {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Metric").field("name", &self.name).finish_non_exhaustive()
    }
}
