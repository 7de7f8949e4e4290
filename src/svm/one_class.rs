//! The one-class SVM, for novelty detection: it finds rows that differ from the training rows.

use std::{fmt, ops::ControlFlow};

use ndarray::{Array1, ArrayView1, Axis};

use super::{
    forms::Binary,
    smo::Limits,
    training::{DEFAULT_CACHE_MEGABYTES, DEFAULT_TOLERANCE, check_nu_range, machine},
};
use crate::{
    classifier::{samples::Samples, settings::fitted_state},
    error::{Error, Result, require, require_near_optimum, require_positive},
    kernel::{
        Kernel,
        fitted::{gather::in_space, machine::Machine, model::Model},
    },
    linalg::{
        Matrix,
        as_vector::AsVector,
        features::{AsFeatures, Features},
    },
    progress::{Callback, Monitor, Progress},
    report::FitReport,
    util::{parallel::in_pool, print::number},
};

/// The one-class SVM for novelty detection (Schölkopf et al., 2001), like scikit-learn's `OneClassSVM`. It learns a
/// region that contains most of the training rows, and reports rows outside it as novel.
///
/// With f(x) = Σ βⱼ K(xⱼ, x) − ρ, it minimises ½‖w‖² + Σ weight · max(0, −f(x)) − ν · ρ · Σ weight, which is LIBSVM's
/// scaling. At most a fraction ν of the total weight lies outside, and at least that fraction is on support vectors. ρ
/// is lowered by up to the tolerance, so that rows on the boundary count as inside.
///
/// It takes no labels, so it is not a [`Classifier`](crate::Classifier). It uses the solver and the convergence check
/// of [`Svc`](super::Svc), and the optimality measure is the largest violation of the KKT conditions by a pair of rows.
/// If the weights or the distances in the kernel's feature space are below 1, or the distances are above 100, the
/// measure is relative to them.
///
/// The boundary separates the rows from the origin of the feature space. With an RBF kernel such a boundary always
/// exists. With a linear or polynomial kernel there is none for centred rows, and all scores are then about 0.
///
/// ```
/// use maxmargin::{datasets, ndarray::array, svm::OneClassSvm};
///
/// let (x, _) = datasets::blobs(300, &[[0.0, 0.0]], 1.0, 0);
/// let mut svm = OneClassSvm::new().with_nu(0.1);
/// assert!(svm.fit(&x)?.converged());
/// assert_eq!(svm.predict(&array![[0.3, -0.2], [5.0, 4.0]])?, array![1, -1]);
/// # Ok::<(), maxmargin::Error>(())
/// ```
#[doc(alias = "OneClassSVM", alias = "one-classification", alias = "novelty_detection")]
#[derive(Clone, Debug)]
pub struct OneClassSvm {
    settings: Settings,
    fitted: Option<Fitted>,
}

#[derive(Clone, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
struct Settings {
    kernel: Kernel,
    nu: f64,
    tolerance: f64,
    max_iterations: Option<usize>,
    cache_megabytes: usize,
    #[cfg_attr(feature = "serde", serde(skip))]
    progress: Callback,
}

#[derive(Clone, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
struct Fitted {
    /// The fitted model, which has exactly one machine.
    model: Model,
    report: Option<FitReport>,
}

impl Default for OneClassSvm {
    fn default() -> Self {
        let settings = Settings {
            kernel: Kernel::default(),
            nu: 0.5,
            tolerance: DEFAULT_TOLERANCE,
            max_iterations: None,
            cache_megabytes: DEFAULT_CACHE_MEGABYTES,
            progress: Callback::default(),
        };
        Self { settings, fitted: None }
    }
}

impl OneClassSvm {
    /// Creates an unfitted model with an RBF kernel with automatic γ, ν = 0.5, a tolerance of 1e-3 and a kernel cache
    /// of up to 512 MB.
    pub fn new() -> Self {
        Self::default()
    }

    /// Wraps an imported `model`, ready to predict. It has no fit report.
    #[cfg(feature = "io")]
    pub(crate) fn from_model(model: Model) -> Self {
        let unfitted = Self::new().with_kernel(model.kernel.clone());
        Self { fitted: Some(Fitted { model, report: None }), ..unfitted }
    }

    fitted_state!(Fitted);

    /// Sets the kernel. The default is RBF with automatic γ.
    #[must_use]
    pub fn with_kernel(self, kernel: Kernel) -> Self {
        self.changed(|svm| svm.settings.kernel = kernel)
    }

    /// Sets ν, the maximum fraction of the training weight that may lie outside the region. It must be above 0 and at
    /// most 1. The default is 0.5.
    #[must_use]
    pub fn with_nu(self, nu: f64) -> Self {
        self.changed(|svm| svm.settings.nu = nu)
    }

    /// Sets the largest KKT violation that counts as converged. The default is 1e-3.
    #[doc(alias = "tol")]
    #[must_use]
    pub fn with_tolerance(self, tolerance: f64) -> Self {
        self.changed(|svm| svm.settings.tolerance = tolerance)
    }

    /// Sets the maximum number of iterations, replacing the solver's own limit.
    #[doc(alias = "max_iter")]
    #[must_use]
    pub fn with_max_iterations(self, max_iterations: usize) -> Self {
        self.changed(|svm| svm.settings.max_iterations = Some(max_iterations))
    }

    /// Sets the maximum size of the kernel cache, in megabytes. The default is 512. Only the part that the solver fills
    /// uses memory.
    #[doc(alias = "cache_size", alias = "cachesize")]
    #[must_use]
    pub fn with_cache_megabytes(self, megabytes: usize) -> Self {
        self.changed(|svm| svm.settings.cache_megabytes = megabytes)
    }

    /// Sets a callback that receives the progress of the fit, and can cancel it by returning `Break`.
    #[doc(alias = "verbose")]
    #[must_use]
    pub fn with_progress(
        self,
        callback: impl Fn(&Progress) -> ControlFlow<()> + Send + Sync + 'static,
    ) -> Self {
        self.changed(|svm| svm.settings.progress = Callback::new(callback))
    }

    /// The kernel as it was set. [`Self::fitted_kernel`] has the value of an automatic γ.
    pub fn kernel(&self) -> &Kernel {
        &self.settings.kernel
    }

    /// The setting ν: the maximum fraction of the training weight that may lie outside the region.
    pub fn nu(&self) -> f64 {
        self.settings.nu
    }

    /// The largest KKT violation that counts as converged.
    pub fn tolerance(&self) -> f64 {
        self.settings.tolerance
    }

    /// The maximum number of iterations, if one was set.
    pub fn max_iterations(&self) -> Option<usize> {
        self.settings.max_iterations
    }

    /// The maximum size of the kernel cache, in megabytes.
    pub fn cache_megabytes(&self) -> usize {
        self.settings.cache_megabytes
    }

    /// Fits the model to the rows of `x`. A failed fit leaves the model unchanged.
    ///
    /// # Errors
    /// - [`Error::Empty`] if `x` has no rows or no columns.
    /// - [`Error::NonFiniteFeature`] if a feature is NaN or infinite.
    /// - [`Error::InvalidParameter`] if a setting is out of range.
    /// - [`Error::MalformedMatrix`] if a precomputed kernel matrix is not square or not symmetric.
    /// - [`Error::NotConverged`] if the solver stops far from the optimum and no iteration limit was set.
    /// - [`Error::Overflow`] if the kernel overflows, and [`Error::OutOfMemory`] if the system refuses the memory.
    /// - [`Error::Cancelled`] if the progress callback cancels the fit.
    pub fn fit(&mut self, x: impl AsFeatures) -> Result<FitReport> {
        self.learn(x.as_features(), None)
    }

    /// Fits the model to the rows of `x` with sample `weights`. A weight of k counts as k copies of the row. A failed
    /// fit leaves the model unchanged.
    ///
    /// # Errors
    /// - [`Error::LengthMismatch`] unless there is one weight for each row.
    /// - [`Error::InvalidWeight`] if a weight is negative or not finite.
    /// - [`Error::Empty`] if `x` has no columns, or no rows of positive weight.
    /// - [`Error::NonFiniteFeature`] if a feature is NaN or infinite.
    /// - [`Error::InvalidParameter`] if a setting is out of range.
    /// - [`Error::MalformedMatrix`] if a precomputed kernel matrix is not square or not symmetric.
    /// - [`Error::NotConverged`] if the solver stops far from the optimum and no iteration limit was set.
    /// - [`Error::Overflow`] if the kernel overflows, and [`Error::OutOfMemory`] if the system refuses the memory.
    /// - [`Error::Cancelled`] if the progress callback cancels the fit.
    #[doc(alias = "sample_weight")]
    pub fn fit_weighted(
        &mut self,
        x: impl AsFeatures,
        weights: impl AsVector<Elem = f64>,
    ) -> Result<FitReport> {
        self.learn(x.as_features(), Some(weights.as_vector()))
    }

    fn learn(&mut self, x: Features<'_>, weights: Option<ArrayView1<'_, f64>>) -> Result<FitReport> {
        let Settings { ref kernel, nu, tolerance, max_iterations, cache_megabytes, ref progress } =
            self.settings;
        check_nu_range(nu)?;
        require_positive("the tolerance", tolerance)?;
        require(max_iterations != Some(0), "the iteration limit", 0, "at least 1")?;
        let one_label = Array1::from_elem(x.nrows(), true);
        let rows = Samples::of_any_classes(x, one_label.view(), weights, false)?.rows;
        let monitor = Monitor::new(progress, 1, rows.x.monitor.clone());
        let limits =
            Limits { tolerance, max_iterations, cache_bytes: cache_megabytes.saturating_mul(1 << 20) };
        let (model, reports) = in_pool(|| {
            in_space(&rows, kernel, false, &monitor, |space| {
                let pair = (0, 1);
                let binary = Binary {
                    may_have_copies: true,
                    space: space.clone(),
                    signs: rows.signs(0),
                    weights: rows.weights.clone(),
                    cache: &rows.cache,
                    pair,
                };
                let dual = monitor.watch(|watcher| binary.one_class(nu, limits, watcher))?;
                require_near_optimum(&dual.report, Some(dual.duality_gap), max_iterations)?;
                Ok(vec![machine(pair, &Vec::from_iter(0..rows.len()), dual)?])
            })
        })?;
        let report = FitReport::combine(reports);
        self.fitted = Some(Fitted { model, report: Some(report.clone()) });
        Ok(report.warn_if_unconverged("OneClassSvm"))
    }

    pub(crate) fn model(&self) -> Result<&Model> {
        Ok(&self.fitted()?.model)
    }

    fn machine(&self) -> Result<&Machine> {
        self.model()?.machines.first().ok_or(Error::NotFitted)
    }

    /// The score f(x) of each row of `x`. It is positive inside the region, and the lower it is, the more novel the
    /// row.
    ///
    /// # Errors
    /// - [`Error::NotFitted`] if the model is not fitted.
    /// - [`Error::WidthMismatch`] if `x` has another number of columns than at `fit`.
    /// - [`Error::NonFiniteFeature`] if a feature is NaN or infinite.
    /// - [`Error::Overflow`] if a score overflows, and [`Error::OutOfMemory`] if the system refuses the memory.
    /// - [`Error::Unsupported`] if a precomputed model from a LIBSVM file is given serial numbers in column 0.
    pub fn decision_function(&self, x: impl AsFeatures) -> Result<Array1<f64>> {
        let model = self.model()?;
        let x = x.as_features();
        x.validate()?;
        let is_imported = self.report().is_none();
        if is_imported {
            model.refuse_serial_column(&x)?;
        }
        Ok(model.pairwise_scores(&x)?.remove_axis(Axis(1)))
    }

    /// Predicts 1 for each row of `x` inside the region and −1 for each novel row, as in LIBSVM and scikit-learn.
    ///
    /// # Errors
    /// - [`Error::NotFitted`] if the model is not fitted.
    /// - [`Error::WidthMismatch`] if `x` has another number of columns than at `fit`.
    /// - [`Error::NonFiniteFeature`] if a feature is NaN or infinite.
    /// - [`Error::Overflow`] if a score overflows, and [`Error::OutOfMemory`] if the system refuses the memory.
    /// - [`Error::Unsupported`] if a precomputed model from a LIBSVM file is given serial numbers in column 0.
    pub fn predict(&self, x: impl AsFeatures) -> Result<Array1<i32>> {
        Ok(self.decision_function(x)?.mapv(|score| if score > 0.0 { 1 } else { -1 }))
    }

    /// The number of columns that the model was fitted on.
    ///
    /// # Errors
    /// [`Error::NotFitted`] if the model is not fitted.
    #[doc(alias = "n_features_in_")]
    pub fn feature_count(&self) -> Result<usize> {
        Ok(self.model()?.width)
    }

    /// The kernel that the fit used, with an automatic γ replaced by its value.
    ///
    /// # Errors
    /// [`Error::NotFitted`] if the model is not fitted.
    pub fn fitted_kernel(&self) -> Result<&Kernel> {
        Ok(&self.model()?.kernel)
    }

    /// The indices of the training rows that are support vectors, in ascending order.
    ///
    /// # Errors
    /// [`Error::NotFitted`] if the model is not fitted.
    #[doc(alias = "support_")]
    pub fn support_indices(&self) -> Result<&[usize]> {
        Ok(self.machine()?.support_indices())
    }

    /// The coefficient β of each support vector. They sum to ν · Σ weight.
    ///
    /// # Errors
    /// [`Error::NotFitted`] if the model is not fitted.
    #[doc(alias = "dual_coef_", alias = "coefs")]
    pub fn dual_coefficients(&self) -> Result<&[f64]> {
        Ok(self.machine()?.dual_coefficients())
    }

    /// The intercept −ρ of the decision function.
    ///
    /// # Errors
    /// [`Error::NotFitted`] if the model is not fitted.
    #[doc(alias = "intercept_", alias = "offset_", alias = "rho")]
    pub fn intercept(&self) -> Result<f64> {
        Ok(self.machine()?.intercept())
    }

    /// The support vectors, one in each row. A precomputed kernel keeps none.
    ///
    /// # Errors
    /// [`Error::NotFitted`] before `fit`, and [`Error::Unsupported`] for a precomputed kernel.
    #[doc(alias = "support_vectors_")]
    pub fn support_vectors(&self) -> Result<&Matrix> {
        self.fitted()?.model.support_vectors()
    }

    /// The report of the last fit, or `None` if the model is not fitted or was read from a LIBSVM file.
    pub fn report(&self) -> Option<&FitReport> {
        self.fitted.as_ref()?.report.as_ref()
    }
}

/// Prints the settings on one line and then, if the model is fitted, the number of support vectors and the fit report.
impl fmt::Display for OneClassSvm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "OneClassSvm: kernel {}, ν = {}",
            self.fitted_kernel().unwrap_or(self.kernel()),
            number(self.nu())
        )?;
        if let Ok(support) = self.support_indices() {
            write!(f, "\n{} support vectors", support.len())?;
        }
        self.report().map_or(Ok(()), |report| write!(f, "\n{report}"))
    }
}

saved!(OneClassSvm { settings: Settings, fitted: Option<Fitted> }, |svm| {
    svm.fitted.iter().all(|fitted| fitted.model.is_valid(2))
});
