//! A pipeline that ends in a one-class SVM, which is not a `Classifier` because it takes no labels.

use ndarray::Array1;

use super::{Pipeline, Transformer, output::transformed};
use crate::{error::Result, linalg::features::AsFeatures, report::FitReport, svm::OneClassSvm};

/// Novelty detection after preprocessing. The pipeline is saved and loaded as one model, with its own type.
///
/// ```
/// use maxmargin::{datasets, ndarray::array, prelude::*, svm::OneClassSvm};
///
/// let mut model = Pipeline::new(StandardScaler::new(), OneClassSvm::new().with_nu(0.1));
/// model.fit(&datasets::iris().0)?;
/// assert_eq!(model.predict(&array![[50.0, 3.0, 1.4, 0.2]])?[0], -1);
/// # Ok::<(), maxmargin::Error>(())
/// ```
impl<S: Transformer + Clone> Pipeline<S, OneClassSvm> {
    /// Fits the step on the rows of `x`, and the model on the step's output. A failed fit changes neither.
    ///
    /// # Errors
    /// Any error of [`Transformer::fit`] or [`OneClassSvm::fit`].
    pub fn fit(&mut self, x: impl AsFeatures) -> Result<FitReport> {
        let mut step = self.step().clone();
        step.fit(&x)?;
        let mut model = self.model().clone();
        let report = model.fit(transformed(&step, &x.as_features(), false)?)?;
        *self = Self::new(step, model);
        Ok(report)
    }

    /// The score of each row of `x`, which is positive for a row like the training rows and negative for an outlier.
    ///
    /// # Errors
    /// Any error of [`Transformer::transform`] or [`OneClassSvm::decision_function`].
    pub fn decision_function(&self, x: impl AsFeatures) -> Result<Array1<f64>> {
        self.model().decision_function(self.step().transform(x)?)
    }

    /// 1 for each row of `x` that is like the training rows, and −1 for an outlier.
    ///
    /// # Errors
    /// Any error of [`Transformer::transform`] or [`OneClassSvm::predict`].
    pub fn predict(&self, x: impl AsFeatures) -> Result<Array1<i32>> {
        self.model().predict(self.step().transform(x)?)
    }
}
