//! Steps that prepare features for a classifier.
//!
//! Features are always numbers: a missing value is NaN, a category is a code, and a text is a row of counts. Whatever is
//! learnt from them is a step, so that a [`Pipeline`] learns it anew in each fold.

mod columns;
mod combined;
mod imputer;
mod nystroem;
mod one_hot;
mod output;
mod pipeline;
mod polynomial;
mod projection;
mod relevance;
mod scalers;
mod selector;
mod summaries;
mod tf_idf;

use std::fmt::Debug;

use dyn_clone::DynClone;

pub use self::{
    columns::Columns,
    combined::{Beside, Then},
    imputer::Imputer,
    nystroem::Nystroem,
    one_hot::OneHotEncoder,
    pipeline::Pipeline,
    polynomial::PolynomialFeatures,
    scalers::{MaxAbsScaler, MinMaxScaler, StandardScaler, UnitRows},
    selector::FeatureSelector,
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

/// A step that learns from training features and then maps any features, row by row.
///
/// To write your own, implement the two required methods. To search over steps of different types,
/// put each in a `Box<dyn Transformer>`.
///
/// ```
/// use maxmargin::{Features, Result, linalg::Matrix, ndarray::array, preprocessing::Transformer};
///
/// #[derive(Clone, Debug)]
/// struct Logarithm;
///
/// impl Transformer for Logarithm {
///     fn fit_features(&mut self, _: &Features<'_>, _: &[f64]) -> Result<()> {
///         Ok(())
///     }
///     fn transform_features(&self, x: &Features<'_>) -> Result<Matrix> {
///         Ok(x.to_dense().mapv(f64::ln_1p).into())
///     }
/// }
///
/// assert_eq!(Logarithm.fit_transform(&array![[0.0]])?.into_dense(), array![[0.0]]);
/// # Ok::<(), maxmargin::Error>(())
/// ```
pub trait Transformer: DynClone + Debug + Send + Sync {
    /// Learns from finite features with a positive weight for each row.
    ///
    /// # Errors
    /// A setting out of range, or features that the step cannot take.
    fn fit_features(&mut self, x: &Features<'_>, weights: &[f64]) -> Result<()>;

    /// Maps finite features.
    ///
    /// # Errors
    /// No fit, or another width than at `fit`.
    fn transform_features(&self, x: &Features<'_>) -> Result<Matrix>;

    /// What a pipeline calls, with the index of each row's class. A step that needs those overrides it.
    ///
    /// # Errors
    /// As [`Self::fit_features`].
    fn fit_with_classes(&mut self, x: &Features<'_>, class_indices: &[usize], weights: &[f64]) -> Result<()> {
        let _ = class_indices;
        self.fit_features(x, weights)
    }

    /// Whether the features may have NaN for a missing value. Otherwise no method above ever sees one.
    fn accepts_missing(&self) -> bool {
        false
    }

    /// The name of each column that comes out, given those of the columns that go in. The default passes them on, so a step that
    /// changes the columns overrides it.
    ///
    /// # Errors
    /// No fit, or not one name for each column.
    fn output_names(&self, input_names: &[String]) -> Result<Vec<String>> {
        Ok(input_names.to_vec())
    }

    /// The step's name and main settings, for the table of a search. The default is the type's name. A search fits the step only once
    /// for each fold if this is [complete](Description::complete).
    fn describe(&self) -> Description {
        Description::of_type::<Self>()
    }

    /// What a search may share between this step and those of other candidates.
    #[doc(hidden)]
    fn fit_plan(&self, _: Internal) -> StepPlan {
        let description = self.describe();
        StepPlan { is_complete: description.is_complete, ..StepPlan::of(description) }
    }

    /// Learns from `x`.
    ///
    /// # Errors
    /// No rows, or a feature that is not finite.
    fn fit(&mut self, x: impl AsFeatures) -> Result<()>
    where
        Self: Sized,
    {
        let (x, _, weights) = weighted_rows(x.as_features(), None, self.accepts_missing())?;
        self.fit_features(&x, &weights)
    }

    /// [`fit`](Self::fit), with a weight for each row.
    ///
    /// # Errors
    /// As [`Self::fit`], or a weight that is negative or not finite.
    fn fit_weighted(&mut self, x: impl AsFeatures, weights: impl AsVector<Elem = f64>) -> Result<()>
    where
        Self: Sized,
    {
        let (x, _, weights) =
            weighted_rows(x.as_features(), Some(weights.as_vector()), self.accepts_missing())?;
        self.fit_features(&x, &weights)
    }

    /// [`fit`](Self::fit), with a label for each row.
    ///
    /// # Errors
    /// As [`Samples::new`].
    fn fit_labelled(&mut self, x: impl AsFeatures, y: impl AsVector<Elem: Label>) -> Result<()>
    where
        Self: Sized,
    {
        let samples = Samples::checked(x.as_features(), y.as_vector(), None, self.accepts_missing())?;
        self.fit_with_classes(samples.features(), samples.class_indices(), samples.weights())
    }

    /// Learns from rows that are on disk, or spread over ranks. The scalers can, in one pass each, also when chained by
    /// [`then`](Self::then) or held in an [`AnyStep`](crate::AnyStep). Within `Columns`, `Beside` or a `Box<dyn Transformer>` they cannot.
    ///
    /// # Errors
    /// As [`Self::fit`], a step that needs all rows in memory, or a failure on any rank.
    fn fit_shard<L: Label>(&mut self, shard: &Shard<'_, L>) -> Result<()>
    where
        Self: Sized,
    {
        let _ = shard;
        let what = format!("{} needs all its rows in memory", self.describe().name());
        Err(Error::unsupported(what, "fit it on a sample of them, and then use `transform_shard`"))
    }

    /// Maps a shard into a new one, which is on disk if the old one is. Any fitted step can.
    ///
    /// # Errors
    /// As [`Self::transform`], a full disk, or a failure on any rank.
    fn transform_shard<'a, L: Label>(&self, shard: &Shard<'a, L>) -> Result<Shard<'a, L>>
    where
        Self: Sized,
    {
        shard.mapped(|x| output::transformed(self, x, false))
    }

    /// Maps `x`.
    ///
    /// # Errors
    /// No fit, another width than at `fit`, or a feature that is not finite.
    fn transform(&self, x: impl AsFeatures) -> Result<Matrix>
    where
        Self: Sized,
    {
        let x = x.as_features();
        x.validate_for(self.accepts_missing())?;
        self.transform_features(&x)
    }

    /// Learns from `x` and maps it.
    ///
    /// # Errors
    /// As [`Self::fit`].
    fn fit_transform(&mut self, x: impl AsFeatures) -> Result<Matrix>
    where
        Self: Sized,
    {
        self.fit(&x)?;
        self.transform(x)
    }

    /// This step, and then `next` on its output.
    fn then<S: Transformer>(self, next: S) -> Then<Self, S>
    where
        Self: Sized,
    {
        Then::new(self, next)
    }

    /// This step and `other` on the same input, with their outputs side by side.
    fn beside<S: Transformer>(self, other: S) -> Beside<Self, S>
    where
        Self: Sized,
    {
        Beside::new(self, other)
    }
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
