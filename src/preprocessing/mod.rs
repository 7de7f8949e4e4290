//! Steps that prepare features for a classifier.

mod pipeline;
mod scalers;

use std::fmt::Debug;

pub use pipeline::Pipeline;
pub use scalers::{MaxAbsScaler, MinMaxScaler, StandardScaler, UnitRows};

use crate::{
    AsFeatures, AsVector, Features, Label, Result, Samples, classifier::samples::weighted_rows,
    linalg::Matrix,
};

/// A step that learns from training features and then maps any features, row by row.
///
/// To write your own, implement the two required methods.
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
pub trait Transformer: Clone + Debug + Send + Sync {
    /// Learns from finite features with a positive weight for each row.
    fn fit_features(&mut self, x: &Features<'_>, weights: &[f64]) -> Result<()>;

    /// Maps finite features.
    fn transform_features(&self, x: &Features<'_>) -> Result<Matrix>;

    /// What a pipeline calls. A step that needs the labels overrides it.
    fn fit_samples<L: Label>(&mut self, samples: &Samples<'_, L>) -> Result<()> {
        self.fit_features(samples.features(), samples.weights())
    }

    /// Learns from `x`.
    ///
    /// # Errors
    /// No rows, or a feature that is not finite.
    fn fit(&mut self, x: impl AsFeatures) -> Result<()> {
        let (x, _, weights) = weighted_rows(x.as_features(), None)?;
        self.fit_features(&x, &weights)
    }

    /// [`fit`](Self::fit), with a weight for each row.
    fn fit_weighted(&mut self, x: impl AsFeatures, weights: impl AsVector<Elem = f64>) -> Result<()> {
        let (x, _, weights) = weighted_rows(x.as_features(), Some(weights.as_vector()))?;
        self.fit_features(&x, &weights)
    }

    /// Maps `x`.
    ///
    /// # Errors
    /// No fit, another width than at `fit`, or a feature that is not finite.
    fn transform(&self, x: impl AsFeatures) -> Result<Matrix> {
        let x = x.as_features();
        x.validate()?;
        self.transform_features(&x)
    }

    /// Learns from `x` and maps it.
    fn fit_transform(&mut self, x: impl AsFeatures) -> Result<Matrix> {
        self.fit(&x)?;
        self.transform(x)
    }
}
