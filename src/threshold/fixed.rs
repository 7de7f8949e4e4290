//! Predicting with a threshold of your choice.

use ndarray::{Array2, array};

use crate::{
    classifier::{
        Classifier,
        description::Description,
        fit_plan::Internal,
        refuse_threshold,
        samples::Samples,
        scores::{Rule, Scores, log_odds},
    },
    error::{Error, Result, require, require_fraction, require_length},
    formula::{self, Formula, Operation, Outputs, Value},
    labels::classes::Label,
    linalg::features::Features,
    report::FitReport,
};

/// Subtracted from the log-odds of a probability threshold, so that a probability that equals the threshold except for
/// rounding still reaches it. For example, one vote in five must reach 0.2.
const LOG_ODDS_ROUNDING: f64 = 1e-12;

/// A two-class model that predicts its second class where the score is at or above a fixed threshold.
///
/// Scores and probabilities are those of the wrapped model, which stays fitted if it already is. `fit` returns an error
/// if the wrapped model has a threshold of its own.
///
/// ```
/// use maxmargin::{datasets, metrics::RocCurve, prelude::*, threshold::Thresholded};
///
/// let ((x, y), mut svc) = (datasets::moons(200, 0.3, 0), Svc::new());
/// svc.fit(&x, &y)?;
/// let curve = RocCurve::new(&y, svc.decision_function(&x)?.into_binary()?)?;
/// let cautious = Thresholded::new(svc, curve.best_tpr(0.0)?.threshold());
/// assert!(cautious.predict(&x)?.iter().zip(&y).all(|(predicted, truth)| predicted <= truth));
/// # Ok::<(), maxmargin::Error>(())
/// ```
#[doc(alias = "FixedThresholdClassifier")]
#[derive(Clone, Debug)]
pub struct Thresholded<C> {
    model: C,
    threshold: f64,
    positive_is_first: bool,
    /// Whether the threshold is a probability, and not a score.
    is_probability: bool,
}

impl<C> Thresholded<C> {
    /// Wraps `model` to predict its second class where the score is at or above `threshold`. For a threshold on the
    /// probability, use [`Self::at_probability`].
    pub fn new(model: C, threshold: f64) -> Self {
        Self { model, threshold, positive_is_first: false, is_probability: false }
    }

    /// Wraps a `model` that has probabilities, to predict its second class where that class's probability is at or
    /// above `probability`. The scores are then the log-odds.
    ///
    /// ```
    /// use maxmargin::{ndarray::array, prelude::*, threshold::Thresholded};
    ///
    /// let model = LogisticRegression::from_coefficients(["no", "yes"], array![[1.0]], array![0.0])?;
    /// // The probabilities of "yes" are 0.12 and 0.27.
    /// assert_eq!(Thresholded::at_probability(model, 0.2).predict(&array![[-2.0], [-1.0]])?, array!["no", "yes"]);
    /// # Ok::<(), maxmargin::Error>(())
    /// ```
    pub fn at_probability(model: C, probability: f64) -> Self {
        Self { is_probability: true, ..Self::new(model, probability) }
    }

    /// Wraps a `model` that has probabilities, to predict its *first* class where that class's probability is at or
    /// above `probability`.
    pub fn for_first_class_at_probability(model: C, probability: f64) -> Self {
        Self { positive_is_first: true, ..Self::at_probability(model, probability) }
    }

    /// Wraps `model` for a threshold that was chosen with the *first* class as the positive one, and
    /// so on negated scores. It predicts that class where −score is at or above `threshold`.
    pub fn for_first_class(model: C, threshold: f64) -> Self {
        Self { positive_is_first: true, ..Self::new(model, threshold) }
    }

    /// The threshold as it was passed to the constructor: a score or a probability.
    pub fn threshold(&self) -> f64 {
        self.threshold
    }

    /// The wrapped model.
    #[doc(alias = "estimator")]
    pub fn model(&self) -> &C {
        &self.model
    }

    /// Consumes the wrapper and returns the wrapped model, without the threshold.
    pub fn into_model(self) -> C {
        self.model
    }

    pub(crate) fn converted<D>(self) -> Thresholded<D>
    where
        C: Into<D>,
    {
        Thresholded {
            model: self.model.into(),
            threshold: self.threshold,
            positive_is_first: self.positive_is_first,
            is_probability: self.is_probability,
        }
    }

    fn check(&self, classes: usize) -> Result<()> {
        require(!self.threshold.is_nan(), "the threshold", self.threshold, "a number")?;
        if self.is_probability {
            require_fraction("the probability", self.threshold)?;
        }
        if classes == 2 {
            Ok(())
        } else {
            Err(Error::NotBinary { classes, cure: "use the model without a threshold".into() })
        }
    }
}

impl<C> Thresholded<C> {
    /// The minimum score at which the second class is predicted.
    fn min_score(&self) -> f64 {
        let mut threshold = self.threshold;
        if self.is_probability {
            threshold = log_odds(&array![[1.0 - threshold, threshold]])[[0, 1]] - LOG_ODDS_ROUNDING;
        }
        min_second_class_score(threshold, self.positive_is_first)
    }

    /// Fits a copy of the model with `fit`, and keeps it unless it has a threshold of its own.
    fn fit_by<L: Label>(
        &mut self,
        samples: &Samples<'_, L>,
        fit: impl FnOnce(&mut C) -> Result<FitReport>,
    ) -> Result<FitReport>
    where
        C: Classifier<L> + Clone,
    {
        self.check(samples.classes().len())?;
        let mut model = self.model.clone();
        let report = fit(&mut model)?;
        if self.is_probability && !model.supports_probabilities() {
            return Err(Error::NoProbabilities);
        }
        refuse_threshold("Thresholded", &model, samples.features())?;
        self.model = model;
        Ok(report)
    }
}

/// The minimum score at which the second class is predicted. `threshold` applies to the scores of the positive class.
pub(super) fn min_second_class_score(threshold: f64, positive_is_first: bool) -> f64 {
    if positive_is_first { (-threshold).next_up() } else { threshold }
}

impl<L: Label, C: Classifier<L> + Clone> Classifier<L> for Thresholded<C> {
    fn fit_samples(&mut self, samples: &Samples<'_, L>) -> Result<FitReport> {
        self.fit_by(samples, |model| model.fit_samples(samples))
    }

    fn fit_samples_after(
        &mut self,
        samples: &Samples<'_, L>,
        earlier: &Self,
        _: Internal,
    ) -> Result<FitReport> {
        self.fit_by(samples, |model| model.fit_samples_after(samples, &earlier.model, Internal))
    }

    fn score_features(&self, x: &Features<'_>) -> Result<Scores> {
        self.check(self.model.classes()?.len())?;
        let scores = if self.is_probability {
            let probabilities = self.model.probabilities_of_features(x)?;
            require_length("columns of probabilities", probabilities.ncols(), 2)?;
            Scores::binary(log_odds(&probabilities).column(1).to_owned())
        } else {
            self.model.score_features(x)?
        };
        scores.with_threshold(self.min_score())
    }

    fn probabilities_of_features(&self, x: &Features<'_>) -> Result<Array2<f64>> {
        self.model.probabilities_of_features(x)
    }

    fn describe(&self) -> Description {
        let unit = if self.is_probability { "probability" } else { "score" };
        let positive = usize::from(!self.positive_is_first);
        let class = match self.model.classes().ok().and_then(|classes| classes.get(positive)) {
            Some(class) => format!("{class:?}"),
            None => ["the first class", "the second class"][positive].into(),
        };
        let description = self.model.describe().wrapped_in("Thresholded");
        description
            .with_parameter("threshold", self.threshold)
            .with_option(format!("on the {unit} of {class}"))
    }

    crate::classifier::forward::forward!([model]: classes, supports_probabilities, is_pairwise, accepts_missing, accepts_records, support_rows_in, fit_plan, report);
}

impl<C: formula::Model> formula::Model for Thresholded<C> {
    fn write(&self, formula: &mut Formula, x: Value) -> Result<Outputs> {
        let mut outputs = self.model.write(formula, x)?;
        self.check(outputs.class_count())?;
        if self.is_probability {
            let both =
                formula.push(Operation::LogOdds, &[outputs.probabilities.ok_or(Error::NoProbabilities)?], 2);
            outputs.scores = formula.select(both, [1]);
        }
        Ok(Outputs { rule: Rule::Threshold(self.min_score()), ..outputs })
    }
}

saved!(Thresholded<C> { model: C, #[serde(with = "crate::util::saved::any_float")] threshold: f64, positive_is_first: bool, #[serde(default)] is_probability: bool });
