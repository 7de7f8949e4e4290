//! What a model says about some rows whose classes are known.

use ndarray::{Array1, Array2, ArrayView2};

use crate::{
    classifier::{
        Classifier,
        samples::Rows,
        scores::{Scores, log_odds},
    },
    error::{Error, Result},
    labels::classes::Label,
    metrics::{ConfusionMatrix, Counts, Truth},
    resampling::held_out::{HeldOut, watched_scores, watched_values},
};

/// What a model says about the rows of one held-out fold. Classes are indices into its sorted classes.
#[derive(Clone, Debug)]
pub struct Predictions {
    class_indices: Vec<usize>,
    weights: Vec<f64>,
    scores: Scores,
    probabilities: Option<Array2<f64>>,
    /// The class that the metric has named.
    pub(super) positive: Option<usize>,
}

impl Predictions {
    /// With many classes a model's probabilities are always taken, as its scores may rank nothing.
    pub(super) fn new<L: Label>(
        model: &impl Classifier<L>,
        all: &Rows<'_>,
        held_out: HeldOut<'_>,
        wants_probabilities: bool,
    ) -> Result<Self> {
        let HeldOut { rows, x, monitor } = held_out;
        let classes = all.class_count;
        let takes_probabilities = (wants_probabilities || classes > 2) && model.supports_probabilities();
        let probabilities = || watched_values(x, classes, monitor, |x| model.probabilities_of_features(x));
        Ok(Self {
            class_indices: rows.iter().map(|&row| all.targets[row]).collect(),
            weights: rows.iter().map(|&row| all.weights[row]).collect(),
            scores: watched_scores(model, x, classes, monitor)?,
            probabilities: takes_probabilities.then(probabilities).transpose()?,
            positive: None,
        })
    }

    pub(super) fn for_class(&self, positive: usize) -> Self {
        Self { positive: Some(positive), ..self.clone() }
    }

    /// The true classes with their weights, as any of the [`metrics`](crate::metrics) takes them. If the metric names a
    /// positive class, so does this, and [`Self::positive_scores`] go with it.
    pub fn truth(&self) -> Truth<'_, usize> {
        let truth = Truth::new(&self.class_indices).with_weights(&self.weights);
        self.positive.into_iter().fold(truth, Truth::with_positive)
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

    /// The positive class: the one that the metric names, or else the second of two.
    ///
    /// # Errors
    /// If there are more classes, and none is named.
    pub fn positive(&self) -> Result<usize> {
        let classes = self.scores.class_count();
        let hint = "name the positive one with `Metric::with_positive`";
        self.positive.or((classes == 2).then_some(1)).ok_or(Error::NotBinary { classes, cure: hint.into() })
    }

    /// Scores that are higher for the positive class, as [`Classifier::scores_for`] gives them.
    ///
    /// # Errors
    /// As [`Self::positive`].
    pub fn positive_scores(&self) -> Result<Array1<f64>> {
        Ok(self.rankings().column(self.positive()?).to_owned())
    }

    /// The same for every class.
    pub(super) fn rankings(&self) -> Array2<f64> {
        match &self.probabilities {
            Some(probabilities) if probabilities.ncols() > 2 => log_odds(probabilities),
            _ => self.scores.clone().into_matrix(),
        }
    }

    /// The probabilities.
    ///
    /// # Errors
    /// A model without probabilities or, for two classes, a metric that was not made
    /// [`with_needs_probabilities`](super::Metric::with_needs_probabilities).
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
    /// As [`ConfusionMatrix::new`].
    pub fn confusion_matrix(&self) -> Result<ConfusionMatrix<usize>> {
        ConfusionMatrix::with_any_positive(&self.truth(), self.scores.predicted_indices())
    }

    /// TP, FP, FN and TN for the positive class, also where no row has it.
    ///
    /// # Errors
    /// As [`Self::positive`].
    pub fn counts(&self) -> Result<Counts> {
        let truth = self.truth().with_positive(self.positive()?);
        ConfusionMatrix::with_any_positive(&truth, self.scores.predicted_indices())?.binary()
    }
}
