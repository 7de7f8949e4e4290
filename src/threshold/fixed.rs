//! Predicting with a threshold of your choice.

use ndarray::Array2;

use crate::{
    classifier::{Classifier, classes::Label, description::Description, samples::Samples, scores::Scores},
    error::{Error, Result, require},
    formula::{self, Formula, Outputs, Rule, Value},
    linalg::features::Features,
    report::FitReport,
};

/// A two-class model that predicts its second class where the score is at or above a threshold.
/// Scores and probabilities are those of the model inside, which keeps any fit that it has.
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
#[derive(Clone, Debug)]
pub struct Thresholded<C> {
    model: C,
    threshold: f64,
    positive_is_first: bool,
}

impl<C> Thresholded<C> {
    /// Wraps `model`. The threshold is a score, not a probability: for logistic regression and
    /// `Calibrated`, the probability p has the score ln(p/(1 − p)).
    pub fn new(model: C, threshold: f64) -> Self {
        Self { model, threshold, positive_is_first: false }
    }

    /// Wraps `model` for a threshold that was chosen with the *first* class as the positive one, and
    /// so on negated scores. It predicts that class where −score is at or above `threshold`.
    pub fn for_first_class(model: C, threshold: f64) -> Self {
        Self { model, threshold, positive_is_first: true }
    }

    /// The threshold, as it was given.
    pub fn threshold(&self) -> f64 {
        self.threshold
    }

    /// The model inside.
    pub fn model(&self) -> &C {
        &self.model
    }

    /// Unwraps the model.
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
        }
    }

    fn check(&self, classes: usize) -> Result<()> {
        require(!self.threshold.is_nan(), "the threshold", self.threshold, "a number")?;
        if classes == 2 {
            Ok(())
        } else {
            Err(Error::NotBinary { classes, cure: "use the model without a threshold".into() })
        }
    }
}

/// The least score that picks the second class. `threshold` is on the scores of the positive class.
pub(super) fn least_score(threshold: f64, positive_is_first: bool) -> f64 {
    if positive_is_first { (-threshold).next_up() } else { threshold }
}

impl<L: Label, C: Classifier<L> + Clone> Classifier<L> for Thresholded<C> {
    fn fit_samples(&mut self, samples: &Samples<'_, L>) -> Result<FitReport> {
        self.check(samples.classes().len())?;
        self.model.fit_samples(samples)
    }

    fn fit_samples_after(&mut self, samples: &Samples<'_, L>, earlier: &Self) -> Result<FitReport> {
        self.check(samples.classes().len())?;
        self.model.fit_samples_after(samples, &earlier.model)
    }

    fn score_features(&self, x: &Features<'_>) -> Result<Scores> {
        self.check(self.model.classes()?.len())?;
        self.model.score_features(x)?.with_threshold(least_score(self.threshold, self.positive_is_first))
    }

    fn probabilities_of_features(&self, x: &Features<'_>) -> Result<Array2<f64>> {
        self.model.probabilities_of_features(x)
    }

    fn describe(&self) -> Description {
        self.model
            .describe()
            .wrapped_in("Thresholded")
            .with_parameter("threshold", self.threshold)
            .with_option_if(self.positive_is_first, "for the first class")
    }

    crate::classifier::forward!(model: classes, supports_probabilities, is_pairwise, accepts_missing, support_rows, has_support_rows_in, report);
}

impl<C: formula::Model> formula::Model for Thresholded<C> {
    fn write(&self, formula: &mut Formula, x: Value) -> Result<Outputs> {
        let outputs = self.model.write(formula, x)?;
        self.check(outputs.class_count())?;
        Ok(Outputs { rule: Rule::Threshold(least_score(self.threshold, self.positive_is_first)), ..outputs })
    }
}

saved!(Thresholded<C> { model: C, #[serde(with = "crate::saved::any_float")] threshold: f64, positive_is_first: bool });
