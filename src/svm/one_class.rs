//! The one-class SVM, which finds rows that are unlike those it was trained on.

use std::{fmt, ops::ControlFlow};

use ndarray::{Array1, ArrayView1, Axis};

use super::{
    forms::Binary,
    smo::Limits,
    training::{DEFAULT_CACHE_MEGABYTES, DEFAULT_TOLERANCE, check_nu_range, machine},
};
use crate::{
    classifier::{samples::Samples, settings::fit_keeping},
    error::{Error, Result, require, require_near_optimum, require_positive},
    kernel::{
        Kernel,
        fitted::{gather::in_space, machine::Machine, model::Model},
    },
    linalg::{
        as_vector::AsVector,
        features::{AsFeatures, Features},
    },
    progress::{Callback, Monitor, Progress},
    report::FitReport,
    util::{parallel::in_pool, print::number},
};

/// Learns a region that holds most of the training rows, to find novel rows outside it (Schölkopf et al., 2001).
///
/// With f(x) = Σ βⱼ K(xⱼ, x) − ρ, it minimises ½‖w‖² + Σ weight · max(0, −f(x)) − ν · ρ · Σ weight. That is LIBSVM's
/// scale. At most a share ν of the weight lies outside, and at least that share is on support vectors. ρ is lowered by up to the
/// tolerance, so that the rows on the boundary count as inside.
///
/// It has no labels, and so is no [`Classifier`](crate::Classifier). The solver and its certificate are those of
/// [`Svc`](super::Svc), and the optimality measure is the largest violation of the KKT conditions by a pair of rows. Where the
/// weights or the distances in the kernel's space are below 1, or the distances are above 100, it is relative to those.
///
/// The boundary parts the rows from the origin of the kernel's space. RBF always has one. A linear or polynomial kernel has none for
/// centred rows, and its scores are then all about 0.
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
    /// It has one machine.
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
    /// An RBF kernel with automatic γ, ν = 0.5, a tolerance of 1e-3 and a cache of up to 512 MB.
    pub fn new() -> Self {
        Self::default()
    }

    /// One that is ready to predict.
    #[cfg(feature = "io")]
    pub(crate) fn from_model(model: Model) -> Self {
        let unfitted = Self::new().with_kernel(model.kernel.clone());
        Self { fitted: Some(Fitted { model, report: None }), ..unfitted }
    }

    fit_keeping!(Fitted);

    /// Sets the kernel.
    #[must_use]
    pub fn with_kernel(self, kernel: Kernel) -> Self {
        self.changed(|svm| svm.settings.kernel = kernel)
    }

    /// Sets ν, the most of the training weight that may lie outside: above 0, and at most 1.
    #[must_use]
    pub fn with_nu(self, nu: f64) -> Self {
        self.changed(|svm| svm.settings.nu = nu)
    }

    /// Sets the largest KKT violation that counts as converged.
    #[must_use]
    pub fn with_tolerance(self, tolerance: f64) -> Self {
        self.changed(|svm| svm.settings.tolerance = tolerance)
    }

    /// Caps the iterations, in place of the solver's own cap.
    #[must_use]
    pub fn with_max_iterations(self, max_iterations: usize) -> Self {
        self.changed(|svm| svm.settings.max_iterations = Some(max_iterations))
    }

    /// Caps the memory for kernel values. Only what the solver fills is taken.
    #[must_use]
    pub fn with_cache_megabytes(self, megabytes: usize) -> Self {
        self.changed(|svm| svm.settings.cache_megabytes = megabytes)
    }

    /// Sets a callback that watches the fit, and cancels it by returning `Break`.
    #[must_use]
    pub fn with_progress(
        self,
        callback: impl Fn(&Progress) -> ControlFlow<()> + Send + Sync + 'static,
    ) -> Self {
        self.changed(|svm| svm.settings.progress = Callback::new(callback))
    }

    /// The kernel as it was set.
    pub fn kernel(&self) -> &Kernel {
        &self.settings.kernel
    }

    /// ν.
    pub fn nu(&self) -> f64 {
        self.settings.nu
    }

    /// The largest KKT violation that counts as converged.
    pub fn tolerance(&self) -> f64 {
        self.settings.tolerance
    }

    /// The cap on iterations, if one was set.
    pub fn max_iterations(&self) -> Option<usize> {
        self.settings.max_iterations
    }

    /// The cap on the memory for kernel values.
    pub fn cache_megabytes(&self) -> usize {
        self.settings.cache_megabytes
    }

    /// Learns from the rows of `x`. A failed fit changes nothing.
    ///
    /// # Errors
    /// No rows, a feature that is not finite, or a setting out of range.
    pub fn fit(&mut self, x: impl AsFeatures) -> Result<FitReport> {
        self.learn(x.as_features(), None)
    }

    /// [`Self::fit`], where a weight of k counts as k copies of the row.
    ///
    /// # Errors
    /// As that, or a weight that is negative or not finite.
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
        let monitor = Monitor::new(progress, 1, None);
        let limits =
            Limits { tolerance, max_iterations, cache_bytes: cache_megabytes.saturating_mul(1 << 20) };
        let (model, reports) = in_pool(|| {
            in_space(&rows, kernel, false, &monitor, |space| {
                let pair = (0, 1);
                let binary = Binary {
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
        Ok(report.warned("OneClassSvm"))
    }

    pub(crate) fn model(&self) -> Result<&Model> {
        Ok(&self.fitted()?.model)
    }

    fn machine(&self) -> Result<&Machine> {
        self.model()?.machines.first().ok_or(Error::NotFitted)
    }

    /// f(x), which is positive inside the region. The lower it is, the more novel is the row.
    ///
    /// # Errors
    /// No fit, another width than at `fit`, or a feature that is not finite.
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

    /// 1 for a row inside the region and −1 for a novel one, as in LIBSVM and scikit-learn.
    ///
    /// # Errors
    /// As [`Self::decision_function`].
    pub fn predict(&self, x: impl AsFeatures) -> Result<Array1<i32>> {
        Ok(self.decision_function(x)?.mapv(|score| if score > 0.0 { 1 } else { -1 }))
    }

    /// The number of columns that the model takes.
    ///
    /// # Errors
    /// No fit.
    pub fn feature_count(&self) -> Result<usize> {
        Ok(self.model()?.width)
    }

    /// The kernel of the fit, with a number in place of an automatic γ.
    ///
    /// # Errors
    /// No fit.
    pub fn fitted_kernel(&self) -> Result<&Kernel> {
        Ok(&self.model()?.kernel)
    }

    /// The rows of the training input that are support vectors, ascending.
    ///
    /// # Errors
    /// No fit.
    pub fn support_indices(&self) -> Result<&[usize]> {
        Ok(self.machine()?.support_indices())
    }

    /// β for each support vector. They sum to ν · Σ weight.
    ///
    /// # Errors
    /// No fit.
    pub fn dual_coefficients(&self) -> Result<&[f64]> {
        Ok(self.machine()?.dual_coefficients())
    }

    /// −ρ.
    ///
    /// # Errors
    /// No fit.
    pub fn intercept(&self) -> Result<f64> {
        Ok(self.machine()?.intercept())
    }

    /// How the last fit ended.
    pub fn report(&self) -> Option<&FitReport> {
        self.fitted.as_ref()?.report.as_ref()
    }
}

/// The settings on one line and then, if there is a fit, its support vectors and how it ended.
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
