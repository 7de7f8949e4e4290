//! A model's predictions for rows with known classes.

use ndarray::{Array1, Array2, ArrayView2};

use crate::{
    classifier::{
        Classifier,
        fit_plan::Internal,
        samples::Rows,
        scores::{Scores, log_odds},
    },
    error::{Error, Result, require_length},
    labels::classes::Label,
    linalg::features::Features,
    metrics::{ConfusionMatrix, Counts, Truth},
    resampling::held_out::{HeldOut, cancellable_scores, cancellable_values},
    util::memory::require_scores,
};

/// A model's predictions for the rows of one held-out fold, with their true classes. Classes are given as indices into
/// the model's sorted classes.
#[derive(Clone, Debug)]
pub struct Predictions {
    class_indices: Vec<usize>,
    weights: Vec<f64>,
    scores: Scores,
    probabilities: Option<Array2<f64>>,
    /// The class that the metric names as positive, if any.
    pub(super) positive: Option<usize>,
}

impl Predictions {
    /// Predicts the `held_out` rows. With more than two classes, the probabilities of a model that has them are always
    /// computed, because a single column of its scores may not rank the rows.
    pub(crate) fn new<L: Label>(
        model: &impl Classifier<L>,
        all: &Rows<'_>,
        held_out: HeldOut<'_>,
        needs_probabilities: bool,
    ) -> Result<Self> {
        let HeldOut { rows, x, monitor } = held_out;
        let classes = all.class_count;
        let takes_probabilities = (needs_probabilities || classes > 2) && model.supports_probabilities();
        let probabilities =
            || cancellable_values(x, classes, monitor, |x| model.probabilities_of_features(x));
        Ok(Self {
            class_indices: rows.iter().map(|&row| all.targets[row]).collect(),
            weights: rows.iter().map(|&row| all.weights[row]).collect(),
            scores: cancellable_scores(model, x, classes, monitor)?,
            probabilities: takes_probabilities.then(probabilities).transpose()?,
            positive: None,
        })
    }

    /// The predictions for `x`, whose rows stand for `all`, with a score of 1 for the predicted class and 0 for the others. Some
    /// models find their classes much faster than their scores.
    pub(crate) fn of_classes<L: Label>(
        model: &impl Classifier<L>,
        all: &Rows<'_>,
        x: &Features<'_>,
    ) -> Result<Self> {
        let predicted = model.predict_features(x, Internal)?;
        require_length("predicted classes", predicted.len(), all.len())?;
        require_scores(all.len(), all.class_count)?;
        let scores = Array2::from_shape_fn((all.len(), all.class_count), |(row, class)| {
            f64::from(predicted[row] == class)
        });
        Ok(Self {
            class_indices: all.targets.clone(),
            weights: all.weights.clone(),
            scores: Scores::per_class(scores),
            probabilities: None,
            positive: None,
        })
    }

    pub(super) fn for_class(&self, positive: usize) -> Self {
        Self { positive: Some(positive), ..self.clone() }
    }

    /// The true classes with their weights, in the form that the functions in [`metrics`](crate::metrics) accept. If
    /// the metric names a positive class, the result names it too, to match [`Self::positive_scores`].
    pub fn truth(&self) -> Truth<'_, usize> {
        let truth = Truth::new(&self.class_indices).with_weights(&self.weights);
        if let Some(positive) = self.positive { truth.with_positive(positive) } else { truth }
    }

    /// The index of each held-out row's true class.
    pub fn class_indices(&self) -> &[usize] {
        &self.class_indices
    }

    /// The sample weight of each held-out row.
    pub fn weights(&self) -> &[f64] {
        &self.weights
    }

    /// The model's scores for the held-out rows, from which the predicted classes also follow.
    pub fn scores(&self) -> &Scores {
        &self.scores
    }

    /// The index of the positive class: the one that the metric names, or else the second of two.
    ///
    /// # Errors
    /// [`Error::NotBinary`] if there are more than two classes and none is named.
    pub fn positive(&self) -> Result<usize> {
        let classes = self.scores.class_count();
        let hint = "name the positive one with `Metric::with_positive`";
        self.positive.or((classes == 2).then_some(1)).ok_or(Error::NotBinary { classes, cure: hint.into() })
    }

    /// Scores that are higher for the positive class, as [`Classifier::scores_for`] gives them.
    ///
    /// # Errors
    /// [`Error::NotBinary`] if there are more than two classes and none is named as positive.
    pub fn positive_scores(&self) -> Result<Array1<f64>> {
        Ok(self.rankings().column(self.positive()?).to_owned())
    }

    /// A column for each class, with scores that are higher for that class.
    pub(super) fn rankings(&self) -> Array2<f64> {
        match &self.probabilities {
            Some(probabilities) if probabilities.ncols() > 2 => log_odds(probabilities),
            _ => self.scores.clone().into_matrix(),
        }
    }

    /// The predicted probabilities, with a row for each held-out row and a column for each class.
    ///
    /// # Errors
    /// [`Error::Unsupported`] if the model has no probabilities or, for two classes, if the metric did not request them
    /// by [`with_needs_probabilities`](super::Metric::with_needs_probabilities).
    pub fn probabilities(&self) -> Result<ArrayView2<'_, f64>> {
        let missing = || {
            Error::unsupported(
                "these predictions have no probabilities",
                "use a model that has some, and in a metric also `Metric::with_needs_probabilities`",
            )
        };
        self.probabilities.as_ref().map(|probabilities| probabilities.view()).ok_or_else(missing)
    }

    /// The confusion matrix of the true and the predicted classes.
    ///
    /// # Errors
    /// [`Error::Empty`] if there are no held-out rows. Every fold of a cross-validation has at least one.
    pub fn confusion_matrix(&self) -> Result<ConfusionMatrix<usize>> {
        ConfusionMatrix::with_any_positive(&self.truth(), self.scores.predicted_indices())
    }

    /// TP, FP, FN and TN for the positive class, even if no row has that class.
    ///
    /// # Errors
    /// [`Error::NotBinary`] if there are more than two classes and none is named as positive.
    pub fn counts(&self) -> Result<Counts> {
        let truth = self.truth().with_positive(self.positive()?);
        ConfusionMatrix::with_any_positive(&truth, self.scores.predicted_indices())?.binary()
    }
}
