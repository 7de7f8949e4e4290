//! The metrics that cross-validation computes on each held-out fold.

use std::{fmt, sync::Arc};

use ndarray::{Array2, ArrayView1};

use super::predictions::Predictions;
use crate::{
    classifier::pairs::against_rest,
    error::{Error, Result, require_positive},
    labels::{classes::Label, positive::Positive},
    metrics::{self, Average, ConfusionMatrix, Counts, Truth},
};

/// `rate` for the positive class, or its macro average if there are more than two classes and none is named.
fn rate(fold: &Predictions, rate: fn(&Counts) -> Result<f64>) -> Result<f64> {
    if fold.positive().is_ok() {
        rate(&fold.counts()?)
    } else {
        require_every_class(fold, "a mean over the classes")?;
        fold.confusion_matrix()?.average(Average::Macro, rate)
    }
}

/// Fails if a class has no held-out row. A mean over only the classes that a fold happens to have would favour a model
/// that never predicts the rare ones.
fn require_every_class(fold: &Predictions, metric: &'static str) -> Result<()> {
    let mut is_present = vec![false; if fold.positive.is_some() { 2 } else { fold.scores().class_count() }];
    for &class in fold.class_indices() {
        is_present[fold.positive.map_or(class, |positive| usize::from(class == positive))] = true;
    }
    if is_present.contains(&false) { Err(class_is_absent(metric)) } else { Ok(()) }
}

fn class_is_absent(metric: &'static str) -> Error {
    let reason = "a class has no held-out row; use stratified folds (`Folds::stratified` or `stratified_grouped`), or take the metric of all `out_of_fold_scores` together";
    Error::undefined(metric, reason)
}

/// The fold's confusion matrix. If a positive class is named, all other classes are merged into one.
fn merged_confusion_matrix(fold: &Predictions) -> Result<ConfusionMatrix<usize>> {
    let Some(positive) = fold.positive else { return fold.confusion_matrix() };
    let merged = |classes| Vec::from_iter(indicators(classes, positive).into_iter().map(usize::from));
    let predicted = fold.scores().predicted_indices();
    ConfusionMatrix::new(
        Truth::new(&merged(fold.class_indices())).with_weights(fold.weights()),
        merged(&predicted),
    )
}

/// Whether each of `classes` is the `positive` class.
fn indicators(classes: &[usize], positive: usize) -> Vec<bool> {
    classes.iter().map(|&class| class == positive).collect()
}

fn log_loss(fold: &Predictions) -> Result<f64> {
    let probabilities = fold.probabilities()?;
    let Some(positive) = fold.positive else {
        return metrics::multiclass_log_loss(
            fold.truth(),
            &probabilities,
            Vec::from_iter(0..probabilities.ncols()),
        );
    };
    // Sum the other classes' probabilities, because 1 − p would round very small ones to 0.
    let mut merged = Array2::zeros((probabilities.nrows(), 2));
    for ((row, class), probability) in probabilities.indexed_iter() {
        let sum: &mut f64 = &mut merged[[row, usize::from(class == positive)]];
        *sum = (*sum + probability).min(1.0);
    }
    let truth = indicators(fold.class_indices(), positive);
    metrics::multiclass_log_loss(Truth::new(&truth).with_weights(fold.weights()), &merged, [false, true])
}

/// A ranking metric such as the AUC for the positive class, or its one-vs-rest macro average if there are more than two
/// classes and none is named.
fn ranking(
    fold: &Predictions,
    measure: fn(Truth<'_, bool>, ArrayView1<'_, f64>) -> Result<f64>,
) -> Result<f64> {
    let scores = fold.rankings();
    let classes = fold.positive().map_or(against_rest(scores.ncols()), |class| class..class + 1);
    let of_class = |class: usize| {
        let is_class = indicators(fold.class_indices(), class);
        measure(Truth::new(&is_class).with_weights(fold.weights()), scores.column(class)).map_err(|error| {
            match error {
                Error::OneClass { .. } => class_is_absent("a ranking"),
                other => other,
            }
        })
    };
    Ok(classes.clone().map(of_class).sum::<Result<f64>>()? / classes.len() as f64)
}

/// The fold's MCC. It is 0, not undefined, if only the predictions are constant, since they then carry no information
/// about the true labels.
fn mcc(fold: &Predictions) -> Result<f64> {
    let has_classes = fold.class_indices().iter().any(|class| *class != fold.class_indices()[0]);
    let value = if fold.positive.is_some() { fold.counts()?.mcc() } else { fold.confusion_matrix()?.mcc() };
    match value {
        Err(Error::Undefined { .. })
            if has_classes && !fold.counts().is_ok_and(|counts| counts.positives() == 0.0) =>
        {
            Ok(0.0)
        }
        value => value,
    }
}

type Measure = dyn Fn(&Predictions) -> Result<f64> + Send + Sync;

/// A metric for cross-validation and searches, computed from the predictions on a held-out fold.
///
/// Unless a class is [named](Self::with_positive), the second of two classes is positive. With more classes, F1,
/// precision, recall, AUC and average precision are macro averages, which are undefined on a fold that lacks a class.
/// The metric's name in the results includes the positive class.
///
/// ```
/// use maxmargin::model_selection::Metric;
///
/// let cost = Metric::custom("cost", |fold| {
///     let counts = fold.counts()?;
///     Ok((20.0 * counts.false_negatives() + counts.false_positives()) / counts.total())
/// });
/// assert!(!cost.with_higher_is_better(false).higher_is_better());
/// ```
#[doc(alias("scoring", "scorer"))]
#[derive(Clone)]
pub struct Metric {
    name: String,
    higher_is_better: bool,
    needs_probabilities: bool,
    positive: Option<Positive>,
    /// Whether the value depends on which of two classes is positive.
    needs_positive: bool,
    /// Whether the metric reads only the predicted classes, and no scores.
    pub(crate) reads_only_classes: bool,
    measure: Arc<Measure>,
}

impl Metric {
    /// A metric that `measure` computes from each fold's predictions. Higher is better, unless changed with
    /// [`Self::with_higher_is_better`].
    #[doc(alias = "make_scorer")]
    pub fn custom(
        name: impl Into<String>,
        measure: impl Fn(&Predictions) -> Result<f64> + Send + Sync + 'static,
    ) -> Self {
        Self {
            name: name.into(),
            higher_is_better: true,
            needs_probabilities: false,
            positive: None,
            needs_positive: false,
            reads_only_classes: false,
            measure: Arc::new(measure),
        }
    }

    fn of_positive(
        name: &str,
        measure: impl Fn(&Predictions) -> Result<f64> + Send + Sync + 'static,
    ) -> Self {
        Self { needs_positive: true, ..Self::custom(name, measure) }
    }

    fn of_classes(self) -> Self {
        Self { reads_only_classes: true, ..self }
    }

    /// The accuracy: the fraction of rows that are predicted correctly. This is the default metric.
    pub fn accuracy() -> Self {
        Self::custom("accuracy", |fold| Ok(merged_confusion_matrix(fold)?.accuracy())).of_classes()
    }

    /// The balanced accuracy: the mean recall of the classes. It is undefined on a fold that lacks a class.
    pub fn balanced_accuracy() -> Self {
        Self::custom("balanced accuracy", |fold| {
            require_every_class(fold, "balanced accuracy")?;
            Ok(merged_confusion_matrix(fold)?.balanced_accuracy())
        })
        .of_classes()
    }

    /// The F1 score: the harmonic mean of precision and recall.
    #[doc(alias = "f1_macro")]
    pub fn f1() -> Self {
        Self::of_positive("F1", |fold| rate(fold, Counts::f1)).of_classes()
    }

    /// The precision, TP/(TP + FP). It is undefined on a fold where no row is predicted positive.
    #[doc(alias = "precision_macro")]
    pub fn precision() -> Self {
        Self::of_positive("precision", |fold| rate(fold, Counts::precision)).of_classes()
    }

    /// The recall, TP/(TP + FN).
    #[doc(alias = "recall_macro")]
    pub fn recall() -> Self {
        Self::of_positive("recall", |fold| rate(fold, Counts::recall)).of_classes()
    }

    /// The mean cost per row, where each false negative costs `miss` and each false positive costs `false_alarm`. Lower
    /// is better.
    pub fn cost(miss: f64, false_alarm: f64) -> Self {
        let measure = move |fold: &Predictions| {
            require_positive("the cost of a miss", miss)?;
            require_positive("the cost of a false alarm", false_alarm)?;
            let counts = fold.counts()?;
            Ok((miss * counts.false_negatives() + false_alarm * counts.false_positives()) / counts.total())
        };
        Self::of_positive("cost", measure).of_classes().with_higher_is_better(false)
    }

    /// Matthews' correlation coefficient. It is 0 on a fold where all predictions are the same.
    #[doc(alias = "matthews_corrcoef")]
    pub fn mcc() -> Self {
        Self::custom("MCC", mcc).of_classes()
    }

    /// The area under the ROC curve. With more than two classes, the rows are ranked by the model's probabilities if it
    /// has them, and otherwise by its scores.
    #[doc(alias = "roc_auc_ovr")]
    pub fn roc_auc() -> Self {
        Self::custom("AUC", |fold| ranking(fold, |truth, scores| metrics::roc_auc(truth, scores)))
    }

    /// The average precision. With more than two classes, the rows are ranked by the model's probabilities if it has
    /// them, and otherwise by its scores.
    pub fn average_precision() -> Self {
        Self::of_positive("average precision", |fold| {
            ranking(fold, |truth, scores| metrics::average_precision(truth, scores))
        })
    }

    /// The log loss, for which lower is better. It needs a model with probabilities.
    #[doc(alias = "neg_log_loss")]
    pub fn log_loss() -> Self {
        Self::custom("log loss", log_loss).with_higher_is_better(false).with_needs_probabilities(true)
    }

    /// The Brier score, for which lower is better: the mean squared error of the probability of the positive class. With more
    /// than two classes and none named, it is the sum of that over all classes. It needs a model with probabilities.
    #[doc(alias = "neg_brier_score")]
    pub fn brier() -> Self {
        let measure = |fold: &Predictions| {
            let probabilities = fold.probabilities()?;
            let of_class = |class: usize| {
                let is_class = indicators(fold.class_indices(), class);
                metrics::brier_score(
                    Truth::new(&is_class).with_weights(fold.weights()).with_positive(true),
                    probabilities.column(class),
                )
            };
            fold.positive().map_or(0..probabilities.ncols(), |class| class..class + 1).map(of_class).sum()
        };
        Self::custom("Brier score", measure).with_higher_is_better(false).with_needs_probabilities(true)
    }

    /// The fraction of rows whose true class is among the `k` with the highest scores.
    #[doc(alias = "top_k_accuracy")]
    pub fn top_k(k: usize) -> Self {
        Self::custom(format!("top-{k} accuracy"), move |fold| {
            let scores = fold.scores().clone().into_matrix();
            metrics::top_k_accuracy(fold.truth(), &scores, Vec::from_iter(0..scores.ncols()), k)
        })
    }

    /// Names the positive class. All others are then negative.
    ///
    /// ```
    /// use maxmargin::{datasets, model_selection::{CrossValidation, Metric}, prelude::*};
    ///
    /// let (x, y) = datasets::iris();
    /// let validation = CrossValidation::new().with_metric(Metric::recall().with_positive("setosa"));
    /// assert_eq!(validation.evaluate(&Svc::new(), &x, &y)?.mean(), Some(1.0));
    /// # Ok::<(), maxmargin::Error>(())
    /// ```
    #[doc(alias = "pos_label")]
    #[must_use]
    pub fn with_positive(mut self, label: impl Label) -> Self {
        let suffix = |positive: &Positive| format!(" of {}", positive.name());
        let positive = Positive::new(&label);
        self.name.truncate(self.name.len() - self.positive.as_ref().map_or(0, |old| suffix(old).len()));
        self.name += &suffix(&positive);
        Self { positive: Some(positive), ..self }
    }

    /// Sets whether higher values of the metric are better.
    #[doc(alias = "greater_is_better")]
    #[must_use]
    pub fn with_higher_is_better(self, higher_is_better: bool) -> Self {
        Self { higher_is_better, ..self }
    }

    /// Sets whether the metric uses [`Predictions::probabilities`], which must then be computed for each fold.
    #[doc(alias("needs_proba", "response_method"))]
    #[must_use]
    pub fn with_needs_probabilities(self, needs_probabilities: bool) -> Self {
        Self { needs_probabilities, ..self }
    }

    /// The name of the metric, including the positive class if one is named.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether higher values of the metric are better.
    pub fn higher_is_better(&self) -> bool {
        self.higher_is_better
    }

    /// Whether the metric needs a model with probabilities.
    pub fn needs_probabilities(&self) -> bool {
        self.needs_probabilities
    }

    /// The name of the metric, including the default positive class if the metric depends on it.
    pub(crate) fn name_among(&self, classes: &[impl Label]) -> String {
        match classes {
            [_, second] if self.needs_positive && self.positive.is_none() => {
                format!("{} of {second:?}", self.name)
            }
            _ => self.name.clone(),
        }
    }

    /// The index of the class that is named as positive, if one is.
    pub(crate) fn positive_among(&self, classes: &[impl Label]) -> Result<Option<usize>> {
        self.positive.as_ref().map(|positive| positive.find(classes)).transpose()
    }

    pub(crate) fn measure(&self, predictions: &Predictions, positive: Option<usize>) -> Result<f64> {
        let value = match positive {
            Some(class) => (self.measure)(&predictions.for_class(class)),
            None => (self.measure)(predictions),
        }?;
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
