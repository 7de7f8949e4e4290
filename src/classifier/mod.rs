//! The [`Classifier`] trait, its input and output types, and the settings that the models share.

pub(crate) mod coupling;
pub(crate) mod description;
pub(crate) mod fit_plan;
pub(crate) mod forward;
pub(crate) mod linear_model;
pub(crate) mod pairs;
pub(crate) mod priors;
pub(crate) mod samples;
pub(crate) mod scores;
pub(crate) mod search_cache;
pub(crate) mod settings;
pub(crate) mod stream_history;
pub(crate) mod training_rows;

use std::{borrow::Borrow, fmt::Debug};

use dyn_clone::DynClone;
use ndarray::{Array1, Array2, ArrayView1};

use self::scores::log_odds;
use self::{
    description::Description,
    samples::Samples,
    scores::{Scores, predict_in_blocks},
};
use crate::{
    classifier::{
        fit_plan::{FitPlan, Internal},
        forward::forward,
    },
    error::{Error, Result, require_length},
    labels::classes::{Label, index_among},
    linalg::{
        as_vector::AsVector,
        features::{AsFeatures, Features},
    },
    report::FitReport,
    shard::Shard,
    util::memory::require_memory,
};

/// A classification model, the counterpart of a scikit-learn estimator. `L` is the type of the labels.
///
/// Call [`fit`](Self::fit), then [`predict`](Self::predict) or
/// [`decision_function`](Self::decision_function). Every classifier keeps this contract:
///
/// - Classes are sorted. With two classes, the second is the positive one.
/// - `fit` discards any earlier fit, a failed `fit` leaves the model unchanged, and a setter clears the fit.
/// - A sample weight of k counts as k copies of the row, and rows of weight 0 are dropped first.
/// - A column that was constant in training changes no score, whatever values it has later.
/// - If the solver gives up far from the optimum, `fit` returns [`Error::NotConverged`]. If it stops near the optimum,
///   or at an iteration limit that you set, the fit is kept: see [`FitReport::converged`].
/// - On a given CPU, the same input gives bit-identical results on any number of threads.
///
/// ```
/// use maxmargin::{ndarray::array, prelude::*};
///
/// let mut model: Box<dyn Classifier<&str>> = Box::new(Svc::new());
/// model.fit(&array![[0.0], [1.0], [4.0], [5.0]], ["low", "low", "high", "high"])?;
/// assert_eq!(model.predict(&array![[0.5], [4.5]])?, array!["low", "high"]);
/// # Ok::<(), maxmargin::Error>(())
/// ```
///
/// To write your own classifier, implement [`fit_samples`](Self::fit_samples), [`score_features`](Self::score_features)
/// and [`classes`](Self::classes). The provided methods convert and validate the input before they call these.
#[doc(alias("Estimator", "BaseEstimator", "ClassifierMixin"))]
pub trait Classifier<L: Label>: DynClone + Debug + Send + Sync {
    /// Fits the model to `samples`, which are already validated. Implement this method, and call [`fit`](Self::fit). On
    /// an error the model must be left unchanged.
    ///
    /// # Errors
    /// [`Error::InvalidParameter`] if a setting is out of range. If no solution is found, an error such as
    /// [`Error::NotConverged`], [`Error::NotSeparable`] or [`Error::Separation`].
    fn fit_samples(&mut self, samples: &Samples<'_, L>) -> Result<FitReport>;

    /// Computes the scores of the rows of `x`, whose values are already validated. Implement this method, and call
    /// [`decision_function`](Self::decision_function). An implementation must check the number of columns, with
    /// [`Features::check_width`].
    ///
    /// # Errors
    /// [`Error::NotFitted`] before `fit`, and [`Error::WidthMismatch`] if `x` has a different number of columns than
    /// the training data.
    fn score_features(&self, x: &Features<'_>) -> Result<Scores>;

    /// The class labels of the last fit, in ascending order.
    ///
    /// # Errors
    /// [`Error::NotFitted`] before `fit`.
    #[doc(alias("classes_", "levels"))]
    fn classes(&self) -> Result<&[L]>;

    /// The index of the predicted class for each row of `x`. A model may override this with a faster method, which must
    /// give the same classes as its scores do.
    #[doc(hidden)]
    fn predict_features(&self, x: &Features<'_>, _: Internal) -> Result<Vec<usize>> {
        let classes = self.classes()?.len();
        predict_in_blocks(x, classes, &|x| {
            Ok(self.score_features(x)?.checked(x.nrows(), classes)?.predicted_indices())
        })
    }

    /// Computes the probability of each class for the rows of `x`, whose values are already validated. Implement this
    /// method, and call [`predict_proba`](Self::predict_proba).
    ///
    /// # Errors
    /// [`Error::NoProbabilities`] if the model has no probabilities, which is the default. Otherwise
    /// [`Error::NotFitted`] before `fit`, and [`Error::WidthMismatch`] if `x` has a different number of columns than
    /// the training data.
    fn probabilities_of_features(&self, x: &Features<'_>) -> Result<Array2<f64>> {
        let _ = x;
        Err(Error::NoProbabilities)
    }

    /// Whether [`predict_proba`](Self::predict_proba) works once the model is fitted.
    fn supports_probabilities(&self) -> bool {
        false
    }

    /// One-vs-one scores for the rows of `x`, with a column for each pair of classes (0, 1), (0, 2), …, (1, 2), …. A
    /// positive score favours the second class of the pair. The default is the difference of the two class scores.
    #[doc(hidden)]
    fn pair_scores_of_features(&self, x: &Features<'_>, _: Internal) -> Result<Array2<f64>> {
        let (scores, classes) = (self.score_features(x)?, self.classes()?.len());
        require_memory(
            "a score for each row and pair of classes",
            x.nrows().saturating_mul(classes * classes / 2 + 2),
        )?;
        Ok(scores.into_pair_scores())
    }

    /// Whether the features may contain NaN for a missing value. If this is `false` (the default), `fit` and the
    /// prediction methods reject NaN before the model's own code runs.
    #[doc(alias = "allow_nan")]
    fn accepts_missing(&self) -> bool {
        false
    }

    /// Whether the input may be [`Records`](crate::Records) or documents instead of numbers. If this is `false` (the
    /// default), `fit` and the prediction methods reject them before the model's own code runs.
    fn accepts_records(&self) -> bool {
        false
    }

    /// Whether the input is a precomputed kernel matrix, so that cross-validation must select its columns as well as
    /// its rows.
    #[doc(alias = "pairwise")]
    fn is_pairwise(&self) -> bool {
        false
    }

    /// The indices of the rows of `x` that are support vectors, if this is a fitted SVM or a wrapper around one. The
    /// list is empty if `x` is not the training data.
    #[doc(hidden)]
    fn support_rows_in(&self, x: &Features<'_>, _: Internal) -> Option<&[usize]> {
        let _ = x;
        None
    }

    /// Describes which work a grid search may share between this model and other candidates.
    #[doc(hidden)]
    fn fit_plan(&self, _: Internal) -> FitPlan {
        FitPlan::default()
    }

    /// Fits the model to `samples`, and may reuse work from `earlier`, a candidate that is already fitted to the same
    /// samples. A pipeline reuses the fitted steps that the two have in common.
    #[doc(hidden)]
    fn fit_samples_after(
        &mut self,
        samples: &Samples<'_, L>,
        earlier: &Self,
        _: Internal,
    ) -> Result<FitReport>
    where
        Self: Sized,
    {
        let _ = earlier;
        self.fit_samples(samples)
    }

    /// Fits the model to a `shard`: rows that are on disk (out of core), or distributed over several processes (ranks).
    /// `LogisticRegression` and `LinearSvc` support this with an L2 penalty and a finite C, and so does a pipeline that
    /// ends in one of them. See [`shard`](crate::shard).
    ///
    /// # Errors
    /// - [`Error::Unsupported`] if the model or one of its settings needs all rows in memory, or if the settings differ
    ///   between ranks.
    /// - [`Error::OneClass`] if the shard has only one class.
    /// - [`Error::InvalidParameter`] if a setting is out of range.
    /// - [`Error::NotConverged`] if the solver gives up far from the optimum.
    /// - [`Error::Cancelled`] if the progress callback cancels the fit.
    /// - [`Error::Io`] if the shard's temporary file cannot be read.
    /// - [`Error::Rank`] if the fit fails on some ranks only, or with different errors.
    fn fit_shard(&mut self, shard: &Shard<'_, L>) -> Result<FitReport> {
        let _ = shard;
        let what = format!("{} needs all its rows in memory", self.describe().name());
        Err(Error::unsupported(what, "use `fit`, or use `LogisticRegression` or `LinearSvc` on a shard"))
    }

    /// The report of the last fit, or `None` if the model is not fitted or keeps no report.
    fn report(&self) -> Option<&FitReport> {
        None
    }

    /// The model's name and main settings, as printed in the results of a grid search. The default is the type's name.
    #[doc(alias = "get_params")]
    fn describe(&self) -> Description {
        Description::of_type::<Self>()
    }

    /// Fits the model to the features `x` and the labels `y`, with one label for each row of `x`.
    ///
    /// # Errors
    /// For invalid input:
    ///
    /// - [`Error::Empty`] if `x` has no rows or no columns.
    /// - [`Error::LengthMismatch`] if `y` does not have one label for each row.
    /// - [`Error::NonFiniteFeature`] if a feature is infinite, or is NaN and the model does not
    ///   [accept missing values](Self::accepts_missing).
    /// - [`Error::InvalidLabel`] if a label is NaN, and [`Error::OneClass`] if all labels are equal.
    /// - [`Error::TooLarge`] past a size limit, such as 10,000 classes, and [`Error::OutOfMemory`] if the memory cannot
    ///   be allocated.
    ///
    /// From the model:
    ///
    /// - [`Error::InvalidParameter`] if a setting is out of range, and [`Error::Unsupported`] if settings conflict.
    /// - [`Error::NotConverged`], [`Error::NotSeparable`] or [`Error::Separation`] if no solution is found.
    /// - [`Error::Cancelled`] if the progress callback cancels the fit.
    #[doc(alias = "train")]
    fn fit(&mut self, x: impl AsFeatures, y: impl AsVector<Elem = L>) -> Result<FitReport>
    where
        Self: Sized,
    {
        self.fit_samples(&samples_for(self, x.as_features(), y.as_vector(), None)?)
    }

    /// Fits the model to the features `x` and the labels `y`, with a sample weight for each row. A weight of k counts
    /// as k copies of the row, and rows of weight 0 are dropped.
    ///
    /// # Errors
    /// - [`Error::InvalidWeight`] if a weight is negative or not finite.
    /// - [`Error::LengthMismatch`] if there is not one label and one weight for each row.
    /// - [`Error::Empty`] if every weight is 0, and [`Error::InvalidParameter`] if the sum of the weights overflows.
    /// - Any other error of [`fit`](Self::fit), such as [`Error::NonFiniteFeature`] or [`Error::NotConverged`].
    #[doc(alias = "sample_weight")]
    fn fit_weighted(
        &mut self,
        x: impl AsFeatures,
        y: impl AsVector<Elem = L>,
        weights: impl AsVector<Elem = f64>,
    ) -> Result<FitReport>
    where
        Self: Sized,
    {
        let weights = Some(weights.as_vector());
        self.fit_samples(&samples_for(self, x.as_features(), y.as_vector(), weights)?)
    }

    /// The decision scores of the rows of `x`, from which [`predict`](Self::predict) chooses the class. There is one
    /// score per row for two classes, and otherwise one per row and class.
    ///
    /// # Errors
    /// - [`Error::NotFitted`] before `fit`.
    /// - [`Error::WidthMismatch`] if `x` has a different number of columns than the training data.
    /// - [`Error::NonFiniteFeature`] if a feature is infinite, or is NaN and the model does not accept missing values.
    #[doc(alias = "decision.values")]
    fn decision_function(&self, x: impl AsFeatures) -> Result<Scores>
    where
        Self: Sized,
    {
        let x = x.as_features();
        let classes = self.classes()?.len();
        x.validate_for(admits(self, &x)?)?;
        self.score_features(&x)?.checked(x.nrows(), classes)
    }

    /// The predicted label of each row of `x`.
    ///
    /// # Errors
    /// - [`Error::NotFitted`] before `fit`.
    /// - [`Error::WidthMismatch`] if `x` has a different number of columns than the training data.
    /// - [`Error::NonFiniteFeature`] if a feature is infinite, or is NaN and the model does not accept missing values.
    fn predict(&self, x: impl AsFeatures) -> Result<Array1<L>>
    where
        Self: Sized,
    {
        let classes = self.classes()?;
        let x = x.as_features();
        x.validate_for(admits(self, &x)?)?;
        let indices = self.predict_features(&x, Internal)?;
        require_length("predicted classes", indices.len(), x.nrows())?;
        require_memory("the labels", indices.len() * size_of::<L>().div_ceil(2))?;
        let unknown =
            |class| Error::invalid_parameter("a predicted class", class, format!("below {}", classes.len()));
        indices.into_iter().map(|class| classes.get(class).cloned().ok_or_else(|| unknown(class))).collect()
    }

    /// The class probabilities of each row of `x`, with a column for each of [`classes`](Self::classes).
    ///
    /// # Errors
    /// - [`Error::NoProbabilities`] if the model gives only scores.
    /// - [`Error::NotFitted`] before `fit`.
    /// - [`Error::WidthMismatch`] if `x` has a different number of columns than the training data.
    /// - [`Error::NonFiniteFeature`] if a feature is infinite, or is NaN and the model does not accept missing values.
    fn predict_proba(&self, x: impl AsFeatures) -> Result<Array2<f64>>
    where
        Self: Sized,
    {
        let x = x.as_features();
        x.validate_for(admits(self, &x)?)?;
        self.probabilities_of_features(&x)
    }

    /// A score for each row of `x`, which is higher the more likely the row is to belong to `class`. Use it for a curve
    /// or a metric that has `class` as its [positive class](crate::metrics::Truth::with_positive).
    ///
    /// With more than two classes, a model with probabilities returns the log-odds of `class`. Its raw softmax scores
    /// are defined only up to a constant in each row, so they cannot be compared between rows.
    ///
    /// ```
    /// use maxmargin::{datasets, metrics::{Truth, roc_auc}, prelude::*};
    ///
    /// let ((x, y), mut model) = (datasets::iris(), LogisticRegression::new());
    /// model.fit(&x, &y)?;
    /// assert!(roc_auc(Truth::new(&y).with_positive("versicolor"), model.scores_for(&x, &"versicolor")?)? > 0.99);
    /// # Ok::<(), maxmargin::Error>(())
    /// ```
    ///
    /// # Errors
    /// - [`Error::UnknownClass`] if `class` is not one of the model's classes.
    /// - [`Error::NotFitted`] before `fit`.
    /// - [`Error::WidthMismatch`] or [`Error::NonFiniteFeature`] if `x` has the wrong number of columns or an invalid
    ///   value.
    fn scores_for<Q: PartialEq + Debug + ?Sized>(&self, x: impl AsFeatures, class: &Q) -> Result<Array1<f64>>
    where
        Self: Sized,
        L: Borrow<Q>,
    {
        let classes = self.classes()?;
        let column = index_among(classes, class)?;
        let uses_probabilities = classes.len() > 2 && self.supports_probabilities();
        let all = if uses_probabilities {
            log_odds(&self.predict_proba(x)?)
        } else {
            self.decision_function(x)?.into_matrix()
        };
        Ok(all.column(column).to_owned())
    }

    /// The probability of `class` for each row of `x`: one column of [`predict_proba`](Self::predict_proba).
    ///
    /// # Errors
    /// - [`Error::UnknownClass`] if `class` is not one of the model's classes.
    /// - [`Error::NoProbabilities`] if the model gives only scores.
    /// - [`Error::NotFitted`] before `fit`.
    /// - [`Error::WidthMismatch`] or [`Error::NonFiniteFeature`] if `x` has the wrong number of columns or an invalid
    ///   value.
    fn probabilities_for<Q: PartialEq + Debug + ?Sized>(
        &self,
        x: impl AsFeatures,
        class: &Q,
    ) -> Result<Array1<f64>>
    where
        Self: Sized,
        L: Borrow<Q>,
    {
        let column = index_among(self.classes()?, class)?;
        Ok(self.predict_proba(x)?.column(column).to_owned())
    }
}

/// Checks that `model` takes the kind of features in `x`, and returns whether they may have missing values.
pub(crate) fn admits<L: Label>(model: &impl Classifier<L>, x: &Features<'_>) -> Result<bool> {
    x.admitted(model.accepts_missing(), model.accepts_records(), &|| model.describe().name().into())
}

/// Validates the features `x`, the labels `y` and the sample `weights` as training input for `model`.
pub(crate) fn samples_for<'a, L: Label>(
    model: &impl Classifier<L>,
    x: Features<'a>,
    y: ArrayView1<'_, L>,
    weights: Option<ArrayView1<'_, f64>>,
) -> Result<Samples<'a, L>> {
    let accepts_missing = admits(model, &x)?;
    Samples::checked(x, y, weights, accepts_missing)
}

/// Whether a fitted `model` has two classes and a decision threshold other than 0, as `Thresholded` sets. It scores the
/// first row of `x` to find out.
pub(crate) fn has_threshold<L: Label>(model: &impl Classifier<L>, x: &Features<'_>) -> Result<bool> {
    if model.classes()?.len() != 2 {
        return Ok(false);
    }
    // A threshold this close to 0 only breaks ties, so it does not count.
    Ok(model
        .score_features(&x.select(&[0]))?
        .threshold()
        .is_some_and(|threshold| threshold.abs() > f64::MIN_POSITIVE))
}

/// Returns an error if `model` has its own decision threshold. For a `wrapper` that makes its own decisions, and so
/// would ignore that threshold.
pub(crate) fn refuse_threshold<L: Label>(
    wrapper: &str,
    model: &impl Classifier<L>,
    x: &Features<'_>,
) -> Result<()> {
    if has_threshold(model, x)? {
        let what = format!("`{wrapper}` would drop the threshold of the model inside it");
        return Err(Error::unsupported(what, "use one threshold, and make it the outermost wrapper"));
    }
    Ok(())
}

dyn_clone::clone_trait_object!(<L> Classifier<L> where L: Label);

macro_rules! in_box {
    ($boxed:expr, $inner:ident => $call:expr) => {{
        let $inner = &**$boxed;
        $call
    }};
}

impl<L: Label> Classifier<L> for Box<dyn Classifier<L> + '_> {
    fn fit_samples(&mut self, samples: &Samples<'_, L>) -> Result<FitReport> {
        (**self).fit_samples(samples)
    }

    fn fit_shard(&mut self, shard: &Shard<'_, L>) -> Result<FitReport> {
        (**self).fit_shard(shard)
    }

    forward!((in_box): all_but_fitting);
}
