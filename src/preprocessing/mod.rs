//! Preprocessing steps, which prepare features for a classifier. A *step* is what scikit-learn calls a transformer.
//!
//! A [`TableEncoder`], or another step on [`Records`](crate::Records), turns a raw table into numbers. The other steps
//! take numbers: a missing value is NaN, a category is an integer code, and a text is a row of counts.
//! Every transformation that is learnt from the features is a step, so that a [`Pipeline`] can refit it on the training
//! rows of each cross-validation fold.

mod columns;
mod combined;
mod imputer;
mod kept_outputs;
mod logarithm;
mod novelty;
mod nystroem;
mod one_hot;
mod output;
mod pca;
mod pipeline;
mod polynomial;
mod projection;
mod quantile_scaler;
mod records;
mod relevance;
mod scalers;
mod selector;
mod splines;
mod summaries;
mod tf_idf;

use std::fmt::Debug;

use dyn_clone::DynClone;

pub use self::{
    columns::Columns,
    combined::{Beside, Interactions, Then},
    imputer::Imputer,
    logarithm::Logarithm,
    nystroem::Nystroem,
    one_hot::OneHotEncoder,
    pca::Pca,
    pipeline::Pipeline,
    polynomial::PolynomialFeatures,
    quantile_scaler::QuantileScaler,
    records::{
        columns::{CategoryColumns, NumberColumns},
        table_encoder::TableEncoder,
    },
    scalers::{MaxAbsScaler, MinMaxScaler, StandardScaler, UnitRows},
    selector::FeatureSelector,
    splines::Splines,
    tf_idf::TfIdf,
};
use crate::{
    classifier::{
        description::Description,
        fit_plan::{Internal, StepPlan},
        samples::{Samples, weighted_rows},
    },
    error::{Error, Result},
    labels::classes::Label,
    linalg::{
        Matrix,
        as_vector::AsVector,
        features::{AsFeatures, Features},
    },
    shard::Shard,
};

/// A preprocessing step: it is fitted on training features, and then transforms any features, row by row.
///
/// To write your own, implement [`fit_features`](Self::fit_features) and
/// [`transform_features`](Self::transform_features). To search over steps of different types, put each in a
/// `Box<dyn Transformer>`. A step from outside this crate cannot be an [`AnyStep`](crate::AnyStep), so a model that has
/// one cannot be loaded as an [`AnyModel`](crate::AnyModel), and gets no [`Predictor`](crate::Predictor), no ONNX export and no
/// [`Contributions`](crate::inspection::Contributions). It can be saved only if the step implements serde's traits.
///
/// ```
/// use maxmargin::{Features, Result, linalg::Matrix, ndarray::array, preprocessing::Transformer};
///
/// #[derive(Clone, Debug)]
/// struct CubeRoot;
///
/// impl Transformer for CubeRoot {
///     fn fit_features(&mut self, _: &Features<'_>, _: &[f64]) -> Result<()> {
///         Ok(())
///     }
///     fn transform_features(&self, x: &Features<'_>) -> Result<Matrix> {
///         Ok(x.to_dense().mapv(f64::cbrt).into())
///     }
/// }
///
/// assert_eq!(CubeRoot.fit_transform(&array![[8.0]])?.into_dense(), array![[2.0]]);
/// # Ok::<(), maxmargin::Error>(())
/// ```
#[doc(alias("TransformerMixin", "FunctionTransformer"))]
pub trait Transformer: DynClone + Debug + Send + Sync {
    /// Fits the step on features `x` that have already been validated, with a positive weight for each row. Implement
    /// this method, but call [`fit`](Self::fit), which does the validation.
    ///
    /// The features are finite, except that a step which [accepts missing values](Self::accepts_missing) may get NaN.
    ///
    /// # Errors
    /// These depend on the step. The built-in steps return:
    /// - [`Error::InvalidParameter`] if a setting is out of range.
    /// - [`Error::NeedsDense`] if the step shifts its columns and `x` is sparse.
    /// - [`Error::Unsupported`] if the step cannot use these features, or needs class labels.
    /// - [`Error::LengthMismatch`] if the step uses `weights` and there is not one for each row.
    /// - [`Error::Overflow`] if a computed value, such as the score of a column, overflows.
    /// - [`Error::TooLarge`] or [`Error::OutOfMemory`] if the fit would exceed a size limit or the available memory.
    fn fit_features(&mut self, x: &Features<'_>, weights: &[f64]) -> Result<()>;

    /// Transforms features `x` that have already been validated. Implement this method, but call
    /// [`transform`](Self::transform), which does the validation.
    ///
    /// The features are finite, except that a step which [accepts missing values](Self::accepts_missing) may get NaN.
    ///
    /// # Errors
    /// [`Error::NotFitted`] before a fit, and [`Error::WidthMismatch`] if `x` has a different number of columns than in
    /// the fit. [`transform`](Self::transform) lists the errors of particular steps.
    fn transform_features(&self, x: &Features<'_>) -> Result<Matrix>;

    /// Fits the step on validated features `x`, with the class index and a positive weight for each row. A [`Pipeline`]
    /// fits its step through this method.
    ///
    /// The default ignores `class_indices` and calls [`fit_features`](Self::fit_features). A supervised step overrides
    /// it.
    ///
    /// # Errors
    /// [`Error::InvalidParameter`] if a setting is out of range, or another error of
    /// [`fit_features`](Self::fit_features) if the step cannot use these features.
    fn fit_with_classes(&mut self, x: &Features<'_>, class_indices: &[usize], weights: &[f64]) -> Result<()> {
        let _ = class_indices;
        self.fit_features(x, weights)
    }

    /// Whether the step accepts NaN as a missing value. The default is `false`: input with a NaN is then rejected
    /// before it reaches `fit_features`, `fit_with_classes` or `transform_features`.
    #[doc(alias = "allow_nan")]
    fn accepts_missing(&self) -> bool {
        false
    }

    /// Whether the step takes [`Records`](crate::Records) or documents, which it reads with [`Features::strings`] and
    /// [`Features::numbers`]. The default is `false`: they are then rejected before they reach the step. A step on
    /// records must be the first of its chain.
    fn accepts_records(&self) -> bool {
        false
    }

    /// Fits the step on validated features `x`, with their `classes` if there are any, and returns its output for `x`.
    /// A step that is made of other steps overrides this, so that none of them transforms `x` twice. After an error
    /// the step may be partly fitted, so callers fit a copy.
    #[doc(hidden)]
    fn fit_and_transform(
        &mut self,
        x: &Features<'_>,
        classes: Option<&[usize]>,
        weights: &[f64],
        _: Internal,
    ) -> Result<Matrix> {
        match classes {
            Some(classes) => self.fit_with_classes(x, classes, weights),
            None => self.fit_features(x, weights),
        }?;
        x.poll()?;
        self.transform_features(x)
    }

    /// The names of the output columns, given `input_names`, the names of the input columns. The default returns
    /// `input_names` unchanged, so a step that adds, drops or reorders columns must override it.
    ///
    /// # Errors
    /// The default never fails. A built-in step that changes the columns returns [`Error::NotFitted`] before a fit, and
    /// [`Error::LengthMismatch`] unless there is one name for each input column.
    #[doc(alias = "get_feature_names_out")]
    fn output_names(&self, input_names: &[String]) -> Result<Vec<String>> {
        Ok(input_names.to_vec())
    }

    /// The step's name and main settings, as shown in the results table of a search. The default is the name of the
    /// type.
    ///
    /// If the description is [complete](Description::complete), a search fits the step once for each fold, and shares
    /// that fit between candidates.
    fn describe(&self) -> Description {
        Description::of_type::<Self>()
    }

    /// Identifies the step's settings, so that a search can tell which candidates may share one fit of it.
    #[doc(hidden)]
    fn fit_plan(&self, _: Internal) -> StepPlan {
        let description = self.describe();
        StepPlan { is_complete: description.is_complete, ..StepPlan::of(description) }
    }

    /// Fits the step on the rows of `x`, each with a weight of 1.
    ///
    /// # Errors
    /// - [`Error::Empty`] if `x` has no rows or no columns.
    /// - [`Error::NonFiniteFeature`] if a feature is infinite, or is NaN and the step does not accept missing values.
    /// - [`Error::InvalidParameter`] if a setting is out of range.
    /// - [`Error::NeedsDense`] if the step shifts its columns and `x` is sparse.
    /// - [`Error::Unsupported`] if the step cannot use these features, or needs class labels (use
    ///   [`fit_labelled`](Self::fit_labelled)).
    /// - [`Error::Overflow`] if a computed value, such as the score of a column, overflows.
    /// - [`Error::TooLarge`] or [`Error::OutOfMemory`] if the fit would exceed a size limit or the available memory.
    #[doc(alias = "prep")]
    fn fit(&mut self, x: impl AsFeatures) -> Result<()>
    where
        Self: Sized,
    {
        let x = x.as_features();
        let accepts_missing = admits(self, &x)?;
        let (x, _, weights) = weighted_rows(x, None, accepts_missing)?;
        self.fit_features(&x, &weights)
    }

    /// Fits the step on the rows of `x`, with a sample weight for each row. Rows of weight 0 are ignored.
    ///
    /// # Errors
    /// - [`Error::LengthMismatch`] unless there is one weight for each row.
    /// - [`Error::InvalidWeight`] if a weight is negative or not finite.
    /// - [`Error::Empty`] if `x` has no columns, or no row of positive weight.
    /// - Any other error of [`fit`](Self::fit), such as [`Error::NonFiniteFeature`] for an infinite feature.
    #[doc(alias = "sample_weight")]
    fn fit_weighted(&mut self, x: impl AsFeatures, weights: impl AsVector<Elem = f64>) -> Result<()>
    where
        Self: Sized,
    {
        let x = x.as_features();
        let accepts_missing = admits(self, &x)?;
        let (x, _, weights) = weighted_rows(x, Some(weights.as_vector()), accepts_missing)?;
        self.fit_features(&x, &weights)
    }

    /// Fits the step on the rows of `x` and their labels `y`, like scikit-learn's `fit(X, y)`. Supervised steps, such
    /// as a [`FeatureSelector`] that uses the F test, need the labels.
    ///
    /// # Errors
    /// - [`Error::LengthMismatch`] unless there is one label for each row.
    /// - [`Error::InvalidLabel`] if a label is NaN.
    /// - [`Error::OneClass`] if all labels are equal.
    /// - Any error of [`fit`](Self::fit), such as [`Error::Empty`] if `x` has no rows or no columns.
    fn fit_labelled(&mut self, x: impl AsFeatures, y: impl AsVector<Elem: Label>) -> Result<()>
    where
        Self: Sized,
    {
        let x = x.as_features();
        let accepts_missing = admits(self, &x)?;
        let samples = Samples::checked(x, y.as_vector(), None, accepts_missing)?;
        self.fit_with_classes(samples.features(), samples.class_indices(), samples.weights())
    }

    /// Fits the step on a [`Shard`], whose rows are on disk or distributed over ranks.
    ///
    /// The scalers support this, with one pass over the rows each. They also do when chained by [`then`](Self::then) or
    /// held in an [`AnyStep`](crate::AnyStep), but not inside [`Columns`], [`Beside`] or a `Box<dyn Transformer>`.
    ///
    /// # Errors
    /// - [`Error::Unsupported`] if the step needs all its rows in memory, as it does by default, or if its settings
    ///   differ between ranks.
    /// - [`Error::InvalidParameter`] if a setting is out of range.
    /// - [`Error::NeedsDense`] if the step shifts its columns and the rows are sparse.
    /// - [`Error::Io`] if the rows cannot be read from disk.
    /// - [`Error::OutOfMemory`] if the statistics of the columns do not fit in memory.
    /// - [`Error::Rank`], on every rank, if the fit fails on only some ranks or for different reasons.
    fn fit_shard<L: Label>(&mut self, shard: &Shard<'_, L>) -> Result<()>
    where
        Self: Sized,
    {
        let _ = shard;
        let what = format!("{} needs all its rows in memory", self.describe().name());
        Err(Error::unsupported(what, "fit it on a sample of them, and then use `transform_shard`"))
    }

    /// Transforms the rows of `shard` into a new shard, which is stored on disk if `shard` is. Every fitted step
    /// supports this.
    ///
    /// # Errors
    /// - [`Error::NotFitted`], [`Error::WidthMismatch`] or another error of [`transform`](Self::transform).
    /// - [`Error::NonFiniteFeature`] if the step's output is not finite.
    /// - [`Error::Io`] if reading or writing fails, for instance because the disk is full.
    /// - [`Error::Rank`], on every rank, if it fails on only some ranks or for different reasons.
    fn transform_shard<'a, L: Label>(&self, shard: &Shard<'a, L>) -> Result<Shard<'a, L>>
    where
        Self: Sized,
    {
        shard.mapped(|x| output::transformed(self, x, false))
    }

    /// Transforms the rows of `x` with the fitted step.
    ///
    /// # Errors
    /// - [`Error::NotFitted`] before a fit.
    /// - [`Error::WidthMismatch`] if `x` has a different number of columns than in the fit.
    /// - [`Error::NonFiniteFeature`] if a feature is infinite, or is NaN and the step does not accept missing values.
    /// - [`Error::NeedsDense`] if the step shifts its columns and `x` is sparse.
    /// - [`Error::Unsupported`] if a [`OneHotEncoder`] gets a value that is not a whole number, or an unseen level that
    ///   it is set to reject.
    /// - [`Error::Overflow`] if a product in [`PolynomialFeatures`] overflows.
    /// - [`Error::TooLarge`] or [`Error::OutOfMemory`] if the output would exceed a size limit or the available memory.
    #[doc(alias = "bake")]
    fn transform(&self, x: impl AsFeatures) -> Result<Matrix>
    where
        Self: Sized,
    {
        let x = x.as_features();
        x.validate_for(admits(self, &x)?)?;
        self.transform_features(&x)
    }

    /// Fits the step on `x`, and returns the transformed `x`.
    ///
    /// # Errors
    /// Any error of [`fit`](Self::fit) or [`transform`](Self::transform), such as [`Error::Empty`] if `x` has no rows,
    /// or [`Error::NonFiniteFeature`] if a feature is infinite.
    fn fit_transform(&mut self, x: impl AsFeatures) -> Result<Matrix>
    where
        Self: Sized,
    {
        self.fit(&x)?;
        self.transform(x)
    }

    /// Chains two steps: this step runs first, and `next` runs on its output.
    fn then<S: Transformer>(self, next: S) -> Then<Self, S>
    where
        Self: Sized,
    {
        Then::new(self, next)
    }

    /// Combines this step with `other`: both get the same input, and their output columns are concatenated.
    #[doc(alias = "make_union")]
    fn beside<S: Transformer>(self, other: S) -> Beside<Self, S>
    where
        Self: Sized,
    {
        Beside::new(self, other)
    }

    /// The interactions of this step with `other`: both get the same input, and each output column of one is multiplied by
    /// each of the other.
    fn times<S: Transformer>(self, other: S) -> Interactions<Self, S>
    where
        Self: Sized,
    {
        Interactions::new(self, other)
    }
}

/// Checks that `step` takes the kind of features in `x`, and returns whether they may have missing values.
fn admits(step: &impl Transformer, x: &Features<'_>) -> Result<bool> {
    x.admitted(step.accepts_missing(), step.accepts_records(), &|| step.describe().name().into())
}

dyn_clone::clone_trait_object!(Transformer);

impl Transformer for Box<dyn Transformer + '_> {
    fn fit_features(&mut self, x: &Features<'_>, weights: &[f64]) -> Result<()> {
        (**self).fit_features(x, weights)
    }
    fn transform_features(&self, x: &Features<'_>) -> Result<Matrix> {
        (**self).transform_features(x)
    }
    fn fit_with_classes(&mut self, x: &Features<'_>, class_indices: &[usize], weights: &[f64]) -> Result<()> {
        (**self).fit_with_classes(x, class_indices, weights)
    }
    fn accepts_missing(&self) -> bool {
        (**self).accepts_missing()
    }
    fn accepts_records(&self) -> bool {
        (**self).accepts_records()
    }
    fn fit_and_transform(
        &mut self,
        x: &Features<'_>,
        classes: Option<&[usize]>,
        weights: &[f64],
        _: Internal,
    ) -> Result<Matrix> {
        (**self).fit_and_transform(x, classes, weights, Internal)
    }
    fn output_names(&self, input_names: &[String]) -> Result<Vec<String>> {
        (**self).output_names(input_names)
    }
    fn fit_plan(&self, internal: Internal) -> StepPlan {
        (**self).fit_plan(internal)
    }

    fn describe(&self) -> Description {
        (**self).describe()
    }
}
