//! Probabilities for any classifier.

mod curve;
mod method;

use ndarray::Array2;

use self::curve::Curve;
pub use self::method::Method;
use crate::{
    classifier::{
        Classifier,
        classes::Label,
        decomposition::against_rest,
        description::Description,
        folds::Folds,
        held_out::held_out_scores,
        report::FitReport,
        samples::Samples,
        scores::{Scores, log_probabilities, log_sigmoid},
    },
    error::{Error, Result},
    linalg::features::Features,
};

/// Gives a model probabilities, learnt from its scores on held-out folds. The model is then fitted
/// on all rows. With many classes each is calibrated against the rest, and the results normalised.
///
/// It predicts its own most probable class. Its scores are the log-odds for two classes, and
/// logarithms of the probabilities, up to a constant in each row, for more.
///
/// ```
/// use maxmargin::{datasets, prelude::*};
///
/// let (x, y) = datasets::iris();
/// let mut model = Calibrated::new(Svc::new());
/// model.fit(&x, &y)?;
/// assert!(model.predict_proba(&x)?[[0, 0]] > 0.9);
/// # Ok::<(), maxmargin::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Calibrated<C> {
    model: C,
    method: Method,
    folds: Folds,
    fitted: Option<Fitted>,
}

#[derive(Clone, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
struct Fitted {
    /// One for two classes, or else one for each class.
    curves: Vec<Curve>,
    report: FitReport,
}

impl<C> Calibrated<C> {
    /// Platt's sigmoid, on five stratified folds.
    pub fn new(model: C) -> Self {
        Self { model, method: Method::default(), folds: Folds::default(), fitted: None }
    }

    /// Sets the method.
    #[must_use]
    pub fn with_method(self, method: Method) -> Self {
        Self { method, fitted: None, ..self }
    }

    /// Sets the folds.
    #[must_use]
    pub fn with_folds(self, folds: Folds) -> Self {
        Self { folds, fitted: None, ..self }
    }

    /// The method.
    pub fn method(&self) -> Method {
        self.method
    }

    /// The folds.
    pub fn folds(&self) -> &Folds {
        &self.folds
    }

    /// The model inside.
    pub fn model(&self) -> &C {
        &self.model
    }

    /// Unwraps the model.
    pub fn into_model(self) -> C {
        self.model
    }

    fn fitted(&self) -> Result<&Fitted> {
        self.fitted.as_ref().ok_or(Error::NotFitted)
    }
}

impl<L: Label, C: Classifier<L> + Clone> Classifier<L> for Calibrated<C> {
    fn fit_samples(&mut self, samples: &Samples<'_, L>) -> Result<FitReport> {
        let (scores, folds, _) = held_out_scores(&self.model, samples, &self.folds.divide(samples)?)?;
        let curve = |class| {
            Curve::fit(self.method, scores.column(class), &samples.rows.signs(class), samples.weights())
        };
        let curves = against_rest(samples.classes().len()).map(curve).collect::<Result<_>>()?;
        let mut report = self.model.fit_samples(samples)?;
        if report.converged() {
            report = report.with_stop_reason(folds.stop_reason());
        }
        self.fitted = Some(Fitted { curves, report: report.clone() });
        Ok(report)
    }

    fn score_features(&self, x: &Features<'_>) -> Result<Scores> {
        let curves = &self.fitted()?.curves;
        let mut scores = self.model.score_features(x)?.checked(x.nrows(), curves.len().max(2))?.into_matrix();
        if let [curve] = &curves[..] {
            return Ok(Scores::binary(scores.column(1).mapv(|score| curve.log_odds(score))));
        }
        scores
            .indexed_iter_mut()
            .for_each(|((_, class), score)| *score = log_sigmoid(curves[class].log_odds(*score)));
        Ok(Scores::per_class(scores))
    }

    fn classes(&self) -> Result<&[L]> {
        self.fitted().and_then(|_| self.model.classes())
    }

    fn probabilities_of_features(&self, x: &Features<'_>) -> Result<Array2<f64>> {
        Ok(log_probabilities(self.score_features(x)?).mapv_into(f64::exp))
    }

    fn supports_probabilities(&self) -> bool {
        true
    }

    fn report(&self) -> Option<&FitReport> {
        Some(&self.fitted.as_ref()?.report)
    }

    fn describe(&self) -> Description {
        self.model.describe().within("Calibrated")
    }

    crate::classifier::forward!(model: is_pairwise);
}

saved!(Calibrated<C> { model: C, method: Method, folds: Folds, fitted: Option<Fitted> }, |calibrated| {
    calibrated.fitted.as_ref().is_none_or(|fitted| !matches!(fitted.curves.len(), 0 | 2) && fitted.curves.iter().all(Curve::is_sound))
});
