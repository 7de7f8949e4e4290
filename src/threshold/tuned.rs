//! A threshold that is chosen on held-out rows.

use ndarray::Array2;

use super::{criterion::Criterion, fixed::min_second_class_score};
use crate::{
    classifier::{
        Classifier,
        description::Description,
        fit_plan::{FitPlan, Internal},
        refuse_threshold,
        samples::Samples,
        scores::{Rule, Scores, log_sigmoid},
    },
    error::{Error, Result},
    formula::{self, Formula, Outputs, Value},
    labels::{classes::Label, positive::Positive},
    linalg::features::Features,
    metrics::{RocCurve, Truth},
    numeric::vector::evenly_spaced,
    report::FitReport,
    resampling::{cross_fit::CrossFit, folds::Folds, held_out::cancellable_values},
    util::memory::require_memory,
};

/// The maximum number of rows that are scored to detect the link function from a model's scores to its probabilities.
/// It keeps that check cheap.
const PROBED_ROWS: usize = 32;
/// A link function is accepted if it reproduces every probed probability within this tolerance, which allows for
/// rounding.
const LINK_ROUNDING: f64 = 1e-9;
/// The estimated memory for computing the ROC curve, in 8-byte numbers per held-out row.
const CURVE_NUMBERS_PER_ROW: usize = 24;

/// A two-class model whose decision threshold is tuned on its scores for held-out folds. The model itself is fitted on
/// all rows. Inside a cross-validation or a search, each fold tunes its own threshold.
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
#[doc(alias = "TunedThresholdClassifierCV")]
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
    #[cfg_attr(feature = "serde", serde(with = "crate::util::saved::any_float"))]
    threshold: f64,
    positive_is_first: bool,
    /// The probability of the positive class at the threshold, if the model has one.
    #[cfg_attr(feature = "serde", serde(default))]
    probability: Option<f64>,
    /// The true positive rate on the held-out rows.
    tpr: f64,
    /// The false positive rate on the held-out rows.
    fpr: f64,
    report: FitReport,
}

impl<C> TunedThreshold<C> {
    /// Wraps `model` to tune its threshold for `criterion`, by default on five stratified folds and with the second
    /// class as the positive one.
    pub fn new(model: C, criterion: Criterion) -> Self {
        Self { model, criterion, folds: Folds::default(), positive: None, fitted: None }
    }

    /// Sets the criterion by which the threshold is chosen.
    #[doc(alias = "scoring")]
    #[must_use]
    pub fn with_criterion(self, criterion: Criterion) -> Self {
        Self { criterion, fitted: None, ..self }
    }

    /// Sets the folds that give the held-out scores. The default is five stratified folds.
    #[doc(alias = "cv")]
    #[must_use]
    pub fn with_folds(self, folds: Folds) -> Self {
        Self { folds, fitted: None, ..self }
    }

    /// Names the positive class. The default is the second of the sorted classes.
    #[doc(alias = "pos_label")]
    #[must_use]
    pub fn with_positive(self, label: impl Label) -> Self {
        Self { positive: Some(Positive::new(&label)), fitted: None, ..self }
    }

    /// The criterion by which the threshold is chosen.
    pub fn criterion(&self) -> &Criterion {
        &self.criterion
    }

    /// The folds that give the held-out scores.
    pub fn folds(&self) -> &Folds {
        &self.folds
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

    /// The tuned threshold: the positive class is predicted where [its score](Classifier::scores_for) is at or above
    /// this value. It lies halfway between two held-out scores, or is infinite if all held-out rows are on one side. It
    /// is a score: for a probability, see [`Self::probability_threshold`].
    ///
    /// # Errors
    /// [`Error::NotFitted`] before `fit`.
    #[doc(alias = "best_threshold_")]
    pub fn threshold(&self) -> Result<f64> {
        Ok(self.fitted()?.threshold)
    }

    /// The tuned threshold as a probability: the positive class is predicted where its probability is at or above this
    /// value.
    ///
    /// # Errors
    /// [`Error::NotFitted`] before `fit`, and [`Error::Unsupported`] if the model has no probabilities, or if they are
    /// not a known function of its scores.
    pub fn probability_threshold(&self) -> Result<f64> {
        let unknown = || {
            let hint = "put `Calibrated` around a model without probabilities, and fit again";
            Error::unsupported("this threshold is known only as a score", hint)
        };
        self.fitted()?.probability.ok_or_else(unknown)
    }

    /// The true positive rate at the tuned threshold on the held-out rows. It is slightly optimistic, because the
    /// threshold was chosen on the same rows.
    ///
    /// # Errors
    /// [`Error::NotFitted`] before `fit`.
    pub fn held_out_tpr(&self) -> Result<f64> {
        Ok(self.fitted()?.tpr)
    }

    /// The false positive rate at the tuned threshold on the held-out rows. It is slightly optimistic, because the
    /// threshold was chosen on the same rows.
    ///
    /// # Errors
    /// [`Error::NotFitted`] before `fit`.
    pub fn held_out_fpr(&self) -> Result<f64> {
        Ok(self.fitted()?.fpr)
    }
}

/// The midpoint between `threshold` and the next lower score on `curve`, or −∞ if there is none. Every threshold in
/// between gives the same point of the curve, and the midpoint is the safest for new rows.
fn halfway_down(curve: &RocCurve, threshold: f64) -> f64 {
    match curve.points().iter().map(|point| point.threshold()).find(|&next| next < threshold) {
        None => f64::NEG_INFINITY,
        Some(next) => Some(next.midpoint(threshold)).filter(|&middle| middle > next).unwrap_or(threshold),
    }
}

/// The probability that corresponds to `score`, if it can be determined. A sample of the rows `x` shows whether the
/// model's scores are log-odds or, as for `Knn`, the difference between the two probabilities.
fn probability_at<L: Label>(score: f64, model: &impl Classifier<L>, x: &Features<'_>) -> Result<Option<f64>> {
    if !model.supports_probabilities() {
        return Ok(None);
    }
    let x = x.select(&Vec::from_iter(evenly_spaced(x.nrows(), PROBED_ROWS)));
    let scores = model.score_features(&x)?.into_binary()?;
    let probabilities = model.probabilities_of_features(&x)?;
    let links: [fn(f64) -> f64; 2] =
        [|score| log_sigmoid(score).exp(), |score| score.midpoint(1.0).clamp(0.0, 1.0)];
    let holds = |link: &fn(f64) -> f64| {
        scores.iter().zip(probabilities.outer_iter()).all(|(&score, both)| {
            both.get(1).is_some_and(|second| (link(score) - second).abs() < LINK_ROUNDING)
        })
    };
    Ok(links.into_iter().find(holds).map(|link| link(score)))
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
        let mut fit = CrossFit::new(&self.model, samples, &self.folds)?;
        refuse_threshold("TunedThreshold", &fit.model, samples.features())?;
        let (rows, scores) = fit.held_out(
            &self.folds,
            |model, x| Ok(model.score_features(x)?.checked(x.nrows(), 2)?.into_matrix()),
            |scores, held_out| cancellable_values(held_out.x, 2, held_out.monitor, scores),
        )?;
        require_memory("the ROC curve", CURVE_NUMBERS_PER_ROW * rows.len())?;
        let truth = Truth::new(&rows.targets).with_weights(&rows.weights).with_positive(positive);
        let curve = RocCurve::new(truth, scores.column(positive))?;
        let point = self.criterion.choose(&curve)?;
        let threshold =
            if point.threshold().is_nan() { f64::INFINITY } else { halfway_down(&curve, point.threshold()) };

        let probability = probability_at(threshold, &fit.model, samples.features())?;
        let CrossFit { model, report, .. } = fit;
        self.model = model;
        let positive_is_first = positive == 0;
        self.fitted = Some(Fitted {
            threshold,
            positive_is_first,
            probability,
            tpr: point.tpr(),
            fpr: point.fpr(),
            report: report.clone(),
        });
        Ok(report)
    }

    fn score_features(&self, x: &Features<'_>) -> Result<Scores> {
        let Fitted { threshold, positive_is_first, .. } = *self.fitted()?;
        self.model.score_features(x)?.with_threshold(min_second_class_score(threshold, positive_is_first))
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

    fn fit_plan(&self, internal: Internal) -> FitPlan {
        self.model.fit_plan(internal).on_other_samples()
    }

    fn describe(&self) -> Description {
        let positive = self.positive.clone().or_else(|| Some(Positive::new(self.classes().ok()?.last()?)));
        let of = positive.map(|positive| format!(" of {}", positive.name())).unwrap_or_default();
        self.model.describe().wrapped_in("TunedThreshold").with_option(format!("for {}{of}", self.criterion))
    }

    crate::classifier::forward::forward!([model]: supports_probabilities, is_pairwise, accepts_missing, accepts_records, support_rows_in);
}

impl<C: formula::Model> formula::Model for TunedThreshold<C> {
    fn write(&self, formula: &mut Formula, x: Value) -> Result<Outputs> {
        let Fitted { threshold, positive_is_first, .. } = *self.fitted()?;
        let outputs = self.model.write(formula, x)?.require_classes(2)?;
        Ok(Outputs { rule: Rule::Threshold(min_second_class_score(threshold, positive_is_first)), ..outputs })
    }
}

saved!(TunedThreshold<C> { model: C, criterion: Criterion, folds: Folds, positive: Option<Positive>, fitted: Option<Fitted> });
