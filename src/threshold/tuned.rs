//! A threshold that is chosen on held-out rows.

use ndarray::Array2;

use super::{criterion::Criterion, fixed::least_score};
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
    resampling::{cross_fit::CrossFit, folds::Folds, held_out::watched_values},
    util::memory::require_memory,
};

/// The rows from which is seen how a model's scores give its probabilities, and how nearly they must do so.
const PROBED_ROWS: usize = 32;
const LINK_ROUNDING: f64 = 1e-9;
/// The 8-byte numbers for each held-out row while the curve is made.
const CURVE_NUMBERS_PER_ROW: usize = 24;

/// A two-class model whose threshold is tuned on its scores for held-out folds. The model itself is fitted on all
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
    #[cfg_attr(feature = "serde", serde(with = "crate::util::saved::any_float"))]
    threshold: f64,
    positive_is_first: bool,
    /// The probability of the positive class at the threshold, if the model has one.
    #[cfg_attr(feature = "serde", serde(default))]
    probability: Option<f64>,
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
    /// halfway between two held-out scores. It is no probability: see [`Self::probability_threshold`].
    ///
    /// # Errors
    /// No fit.
    pub fn threshold(&self) -> Result<f64> {
        Ok(self.fitted()?.threshold)
    }

    /// The threshold as a probability: the positive class is predicted where its probability is at or above this.
    ///
    /// # Errors
    /// No fit, or a model whose scores do not give its probabilities.
    pub fn probability_threshold(&self) -> Result<f64> {
        let unknown = || {
            let hint = "put `Calibrated` around a model without probabilities, and fit again";
            Error::unsupported("this threshold is known only as a score", hint)
        };
        self.fitted()?.probability.ok_or_else(unknown)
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

/// The probability that goes with a `score`. The rows `x` show whether the model's scores are log-odds, or the difference of the two
/// probabilities, as those of `Knn` are.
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
            |scores, held_out| watched_values(held_out.x, 2, held_out.monitor, scores),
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

    fn fit_plan(&self, internal: Internal) -> FitPlan {
        self.model.fit_plan(internal).on_other_samples()
    }

    fn describe(&self) -> Description {
        let positive = self.positive.clone().or_else(|| Some(Positive::new(self.classes().ok()?.last()?)));
        let of = positive.map(|positive| format!(" of {}", positive.name())).unwrap_or_default();
        self.model.describe().wrapped_in("TunedThreshold").with_option(format!("for {}{of}", self.criterion))
    }

    crate::classifier::forward::forward!([model]: supports_probabilities, is_pairwise, accepts_missing, support_rows_in);
}

impl<C: formula::Model> formula::Model for TunedThreshold<C> {
    fn write(&self, formula: &mut Formula, x: Value) -> Result<Outputs> {
        let Fitted { threshold, positive_is_first, .. } = *self.fitted()?;
        let outputs = self.model.write(formula, x)?.require_classes(2)?;
        Ok(Outputs { rule: Rule::Threshold(least_score(threshold, positive_is_first)), ..outputs })
    }
}

saved!(TunedThreshold<C> { model: C, criterion: Criterion, folds: Folds, positive: Option<Positive>, fitted: Option<Fitted> });
