//! A threshold that is chosen on held-out rows.

use ndarray::Array2;

use super::{criterion::Criterion, fixed::least_score};
use crate::{
    classifier::{
        Classifier,
        classes::Label,
        description::Description,
        folds::Folds,
        held_out::{averaged, for_each_fold, watched_scores},
        positive::Positive,
        samples::Samples,
        scores::Scores,
    },
    error::{Error, Result},
    formula::{self, Formula, Outputs, Rule, Value},
    linalg::features::Features,
    metrics::{RocCurve, Truth},
    report::FitReport,
};

/// A two-class model whose threshold is tuned on its scores for held-out folds. The model is then fitted on all
/// rows. In a cross-validation or a search, each fold tunes its own.
///
/// ```
/// use maxmargin::{datasets, prelude::*, threshold::{Criterion, TunedThreshold}};
///
/// let (x, y) = datasets::breast_cancer();
/// let model = Pipeline::new(StandardScaler::new(), LogisticRegression::new());
/// let mut screening = TunedThreshold::new(model, Criterion::min_tpr(0.99)).with_positive("malignant");
/// screening.fit(&x, &y)?;
/// assert!(screening.threshold()? < 0.0);
/// # Ok::<(), maxmargin::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct TunedThreshold<C> {
    model: C,
    criterion: Criterion,
    folds: Folds,
    positive: Option<Positive>,
    fitted: Option<Fitted>,
}

#[derive(Clone, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
struct Fitted {
    #[cfg_attr(feature = "serde", serde(with = "crate::saved::any_float"))]
    threshold: f64,
    positive_is_first: bool,
    /// On the held-out rows.
    tpr: f64,
    fpr: f64,
    report: FitReport,
}

impl<C> TunedThreshold<C> {
    /// Tunes on five stratified folds, with the second class as the positive one.
    pub fn new(model: C, criterion: Criterion) -> Self {
        Self { model, criterion, folds: Folds::default(), positive: None, fitted: None }
    }

    /// Sets the criterion.
    #[must_use]
    pub fn with_criterion(self, criterion: Criterion) -> Self {
        Self { criterion, fitted: None, ..self }
    }

    /// Sets the folds.
    #[must_use]
    pub fn with_folds(self, folds: Folds) -> Self {
        Self { folds, fitted: None, ..self }
    }

    /// Names the positive class.
    #[must_use]
    pub fn with_positive(self, label: impl Label) -> Self {
        Self { positive: Some(Positive::new(&label)), fitted: None, ..self }
    }

    /// The criterion.
    pub fn criterion(&self) -> &Criterion {
        &self.criterion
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

    pub(crate) fn converted<D>(self) -> TunedThreshold<D>
    where
        C: Into<D>,
    {
        let Self { model, criterion, folds, positive, fitted } = self;
        TunedThreshold { model: model.into(), criterion, folds, positive, fitted }
    }

    fn fitted(&self) -> Result<&Fitted> {
        self.fitted.as_ref().ok_or(Error::NotFitted)
    }

    /// The positive class is predicted where [its score](Classifier::scores_for) is at or above this. It lies
    /// halfway between two held-out scores.
    ///
    /// # Errors
    /// No fit.
    pub fn threshold(&self) -> Result<f64> {
        Ok(self.fitted()?.threshold)
    }

    /// The true positive rate on the held-out rows. As the threshold was chosen on those, it is a little hopeful.
    ///
    /// # Errors
    /// No fit.
    pub fn held_out_tpr(&self) -> Result<f64> {
        Ok(self.fitted()?.tpr)
    }

    /// Their false positive rate.
    ///
    /// # Errors
    /// No fit.
    pub fn held_out_fpr(&self) -> Result<f64> {
        Ok(self.fitted()?.fpr)
    }
}

/// Any threshold down to the next score gives the same point. The middle is the safest for new rows.
fn halfway_down(curve: &RocCurve, threshold: f64) -> f64 {
    match curve.points().iter().map(|point| point.threshold()).find(|&next| next < threshold) {
        None => f64::NEG_INFINITY,
        Some(next) => Some(next.midpoint(threshold)).filter(|&middle| middle > next).unwrap_or(threshold),
    }
}

impl<L: Label, C: Classifier<L> + Clone> Classifier<L> for TunedThreshold<C> {
    fn fit_samples(&mut self, samples: &Samples<'_, L>) -> Result<FitReport> {
        let classes = samples.classes();
        if classes.len() != 2 {
            return Err(Error::NotBinary {
                classes: classes.len(),
                cure: "use the model without a threshold".into(),
            });
        }
        let positive = self.positive.as_ref().map_or(Ok(1), |positive| positive.find(classes))?;
        let folds = self.folds.divide(samples)?;
        let (scores, reports) = for_each_fold(&self.model, samples, &folds, |model, held_out| {
            Ok(watched_scores(&model, held_out.x, 2, held_out.monitor)?.into_matrix())
        })?;
        let (rows, scores) = averaged(&folds, &scores, samples.rows.len());
        let rows = samples.rows.select(&rows);
        let truth = Truth::new(&rows.targets).with_weights(&rows.weights).with_positive(positive);
        let curve = RocCurve::new(truth, scores.column(positive))?;
        let point = self.criterion.choose(&curve)?;
        let threshold =
            if point.threshold().is_nan() { f64::INFINITY } else { halfway_down(&curve, point.threshold()) };

        let report = self.model.fit_samples(samples)?.after_folds(reports);
        let positive_is_first = positive == 0;
        self.fitted = Some(Fitted {
            threshold,
            positive_is_first,
            tpr: point.tpr(),
            fpr: point.fpr(),
            report: report.clone(),
        });
        Ok(report)
    }

    fn score_features(&self, x: &Features<'_>) -> Result<Scores> {
        let Fitted { threshold, positive_is_first, .. } = *self.fitted()?;
        self.model.score_features(x)?.with_threshold(least_score(threshold, positive_is_first))
    }

    fn classes(&self) -> Result<&[L]> {
        self.fitted().and_then(|_| self.model.classes())
    }

    fn probabilities_of_features(&self, x: &Features<'_>) -> Result<Array2<f64>> {
        self.fitted().and_then(|_| self.model.probabilities_of_features(x))
    }

    fn report(&self) -> Option<&FitReport> {
        Some(&self.fitted.as_ref()?.report)
    }

    fn describe(&self) -> Description {
        let of =
            self.positive.as_ref().map(|positive| format!(" of {}", positive.name())).unwrap_or_default();
        self.model.describe().within("TunedThreshold").with_option(format!("for {}{of}", self.criterion))
    }

    crate::classifier::forward!(model: supports_probabilities, is_pairwise, accepts_missing, support_rows, has_support_rows_in);
}

impl<C: formula::Model> formula::Model for TunedThreshold<C> {
    fn write(&self, formula: &mut Formula, x: Value) -> Result<Outputs> {
        let Fitted { threshold, positive_is_first, .. } = *self.fitted()?;
        let outputs = self.model.write(formula, x)?.require_classes(2)?;
        Ok(Outputs { rule: Rule::Threshold(least_score(threshold, positive_is_first)), ..outputs })
    }
}

saved!(TunedThreshold<C> { model: C, criterion: Criterion, folds: Folds, positive: Option<Positive>, fitted: Option<Fitted> });
