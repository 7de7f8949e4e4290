//! The [`Classifier`] trait, and what goes into and comes out of it.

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

use std::fmt::Debug;

use dyn_clone::DynClone;
use ndarray::{Array1, Array2};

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

/// A model that learns to tell classes apart. `L` is the type of the labels.
///
/// Call [`fit`](Self::fit), then [`predict`](Self::predict) or
/// [`decision_function`](Self::decision_function). Every classifier keeps this contract:
///
/// - Classes are sorted. With two, the second is positive.
/// - `fit` starts afresh, a failed `fit` changes nothing, and a setter clears the fit.
/// - A weight of k counts as k copies of the row, and rows of weight 0 are dropped first.
/// - A column that was constant in training changes no score, whatever values it has later.
/// - A fit that stops by itself far from the optimum is [`Error::NotConverged`]. One that is near it, or that ends at an iteration
///   limit of yours, is kept: see [`FitReport::converged`].
/// - On one CPU, the same input gives the same bits on any number of threads.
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
/// To write your own, implement the three required methods. The others convert and validate the
/// input before they call these.
pub trait Classifier<L: Label>: DynClone + Debug + Send + Sync {
    /// Fits validated samples. On an error the model must stay as it was.
    ///
    /// # Errors
    /// A setting out of range, or a problem with no solution.
    fn fit_samples(&mut self, samples: &Samples<'_, L>) -> Result<FitReport>;

    /// Scores finite features. An implementation checks their width.
    ///
    /// # Errors
    /// No fit, or another width than at `fit`.
    fn score_features(&self, x: &Features<'_>) -> Result<Scores>;

    /// The sorted classes of the last fit.
    ///
    /// # Errors
    /// No fit.
    fn classes(&self) -> Result<&[L]>;

    /// The index of each row's predicted class. A model may have a quicker way than through its scores, but must give the same classes.
    #[doc(hidden)]
    fn predict_features(&self, x: &Features<'_>, _: Internal) -> Result<Vec<usize>> {
        let classes = self.classes()?.len();
        predict_in_blocks(x, classes, &|x| {
            Ok(self.score_features(x)?.checked(x.nrows(), classes)?.predicted_indices())
        })
    }

    /// The probability of each class for finite features: the hook behind
    /// [`predict_proba`](Self::predict_proba).
    ///
    /// # Errors
    /// As [`Self::score_features`], or [`Error::NoProbabilities`].
    fn probabilities_of_features(&self, x: &Features<'_>) -> Result<Array2<f64>> {
        let _ = x;
        Err(Error::NoProbabilities)
    }

    /// Whether [`predict_proba`](Self::predict_proba) works once the model is fitted.
    fn supports_probabilities(&self) -> bool {
        false
    }

    /// The score of each pair of classes (0, 1), (0, 2), …, (1, 2), …, for the second of the two. The default is the difference of their scores.
    #[doc(hidden)]
    fn pair_scores_of_features(&self, x: &Features<'_>, _: Internal) -> Result<Array2<f64>> {
        let (scores, classes) = (self.score_features(x)?, self.classes()?.len());
        require_memory(
            "a score for each row and pair of classes",
            x.nrows().saturating_mul(classes * classes / 2 + 2),
        )?;
        Ok(scores.into_pair_scores())
    }

    /// Whether the features may have NaN for a missing value. Otherwise no method above ever sees one.
    fn accepts_missing(&self) -> bool {
        false
    }

    /// Whether the input is a kernel matrix, so that a fold must select its columns as well.
    fn is_pairwise(&self) -> bool {
        false
    }

    /// For a fitted SVM, also inside wrappers: the rows of `x` that are its support vectors. The list is empty if `x` is not its training input.
    #[doc(hidden)]
    fn support_rows_in(&self, x: &Features<'_>, _: Internal) -> Option<&[usize]> {
        let _ = x;
        None
    }

    /// What a search may share between this model and other candidates.
    #[doc(hidden)]
    fn fit_plan(&self, _: Internal) -> FitPlan {
        FitPlan::default()
    }

    /// Fits as `fit_samples` does, where the candidate `earlier` has been fitted on the same samples. A pipeline takes over the steps that it shares.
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

    /// Learns from rows that are on disk, or spread over ranks. `LogisticRegression` and `LinearSvc` can, with an L2 penalty
    /// and a finite C, and so can a pipeline of those. See [`shard`](crate::shard).
    ///
    /// # Errors
    /// As [`fit`](Self::fit), a model or setting that needs all rows in memory, or a failure on any rank.
    fn fit_shard(&mut self, shard: &Shard<'_, L>) -> Result<FitReport> {
        let _ = shard;
        let what = format!("{} needs all its rows in memory", self.describe().name());
        Err(Error::unsupported(what, "use `fit`, or use `LogisticRegression` or `LinearSvc` on a shard"))
    }

    /// How the last fit ended, if the model keeps that.
    fn report(&self) -> Option<&FitReport> {
        None
    }

    /// The model's name and main settings, for the table of a search. The default is the type's name.
    fn describe(&self) -> Description {
        Description::of_type::<Self>()
    }

    /// Learns from a row of `x` for each label in `y`.
    ///
    /// # Errors
    /// Bad input (see [`Samples::new`]), a setting out of range, or a problem with no solution.
    fn fit(&mut self, x: impl AsFeatures, y: impl AsVector<Elem = L>) -> Result<FitReport>
    where
        Self: Sized,
    {
        self.fit_samples(&Samples::checked(x.as_features(), y.as_vector(), None, self.accepts_missing())?)
    }

    /// [`fit`](Self::fit), with a weight for each row.
    ///
    /// # Errors
    /// As [`Self::fit`], or a weight that is negative or not finite.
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
        self.fit_samples(&Samples::checked(x.as_features(), y.as_vector(), weights, self.accepts_missing())?)
    }

    /// The scores from which [`predict`](Self::predict) chooses.
    ///
    /// # Errors
    /// No fit, another width than at `fit`, or a feature that is not finite.
    fn decision_function(&self, x: impl AsFeatures) -> Result<Scores>
    where
        Self: Sized,
    {
        let x = x.as_features();
        let classes = self.classes()?.len();
        x.validate_for(self.accepts_missing())?;
        self.score_features(&x)?.checked(x.nrows(), classes)
    }

    /// The predicted label of each row.
    ///
    /// # Errors
    /// As [`Self::decision_function`].
    fn predict(&self, x: impl AsFeatures) -> Result<Array1<L>>
    where
        Self: Sized,
    {
        let classes = self.classes()?;
        let x = x.as_features();
        x.validate_for(self.accepts_missing())?;
        let indices = self.predict_features(&x, Internal)?;
        require_length("predicted classes", indices.len(), x.nrows())?;
        require_memory("the labels", indices.len() * size_of::<L>().div_ceil(2))?;
        let unknown =
            |class| Error::invalid_parameter("a predicted class", class, format!("below {}", classes.len()));
        indices.into_iter().map(|class| classes.get(class).cloned().ok_or_else(|| unknown(class))).collect()
    }

    /// The probability of each class, with a column for each of [`classes`](Self::classes).
    ///
    /// # Errors
    /// As [`decision_function`](Self::decision_function), or [`Error::NoProbabilities`].
    fn predict_proba(&self, x: impl AsFeatures) -> Result<Array2<f64>>
    where
        Self: Sized,
    {
        let x = x.as_features();
        x.validate_for(self.accepts_missing())?;
        self.probabilities_of_features(&x)
    }

    /// Scores that are higher the more a row looks like `class`: what a curve or a metric needs with that class as
    /// the [positive](crate::metrics::Truth::with_positive) one. For many classes, a model with probabilities gives the
    /// log-odds, as the scores of a softmax hold only up to a constant in each row.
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
    /// As [`decision_function`](Self::decision_function), or a label that is not a class.
    fn scores_for(&self, x: impl AsFeatures, class: &L) -> Result<Array1<f64>>
    where
        Self: Sized,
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

    /// The column of [`predict_proba`](Self::predict_proba) for one class.
    ///
    /// # Errors
    /// As that, or a label that is not a class.
    fn probabilities_for(&self, x: impl AsFeatures, class: &L) -> Result<Array1<f64>>
    where
        Self: Sized,
    {
        let column = index_among(self.classes()?, class)?;
        Ok(self.predict_proba(x)?.column(column).to_owned())
    }
}

/// Whether a fitted two-class model has a threshold of its own, as `Thresholded` has. It scores the first row of `x` to see.
pub(crate) fn has_threshold<L: Label>(model: &impl Classifier<L>, x: &Features<'_>) -> Result<bool> {
    if model.classes()?.len() != 2 {
        return Ok(false);
    }
    // The smallest threshold only settles ties.
    Ok(model
        .score_features(&x.select(&[0]))?
        .threshold()
        .is_some_and(|threshold| threshold.abs() > f64::MIN_POSITIVE))
}

/// Refuses such a model inside a `wrapper` that makes its own decisions, and so would drop that threshold.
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
