//! The public interface of the kernel SVM.

use std::fmt;

use ndarray::{Array1, Array2, ArrayView2};

use super::{
    Solver, geometry,
    training::{DEFAULT_CACHE_MEGABYTES, DEFAULT_TOLERANCE, Options, train},
};
use crate::{
    classifier::{
        Classifier,
        coupling::{Precision, couple},
        description::Description,
        fit_plan::{FitPlan, Internal},
        samples::Samples,
        scores::Scores,
        settings::{Settings, common_settings},
    },
    error::{Error, Result},
    formula::{self, Arithmetic, Formula, Outputs, Value},
    kernel::{
        Kernel,
        fitted::{machine::Machine, model::Model},
        function::Kind,
    },
    labels::classes::{Classes, Label},
    linalg::{
        Matrix,
        as_vector::AsVector,
        features::{AsFeatures, Features},
        hash::fingerprint,
    },
    report::FitReport,
};

/// A support vector classifier with any kernel, trained by SMO, like scikit-learn's `SVC` and `NuSVC`.
///
/// It minimises ½‖w‖² + C · Σ weight · max(0, 1 − y f(x)) with an unpenalised intercept. C = ∞ gives the hard margin.
/// More than two classes are handled one-vs-one, with one [`Machine`] for each pair, and a tied vote goes to the class
/// with the larger sum of scores.
///
/// The optimality measure is LIBSVM's: the largest violation of the KKT conditions by a pair of rows, in units of the
/// margin. A bound on its rounding error is added to it.
///
/// With a linear kernel and columns in very different units, such as a timestamp, SMO converges slowly and the dual
/// coefficients have too few digits to reproduce w. The solver of [`LinearSvc`](super::LinearSvc) then finishes the
/// fit, the model stores w itself, and the optimality measure is the relative duality gap.
///
/// ```
/// use maxmargin::{datasets, metrics::accuracy, prelude::*};
///
/// let (x, y) = datasets::moons(300, 0.1, 0);
/// let mut svc = Svc::new().with_c(10.0).with_kernel(Kernel::rbf().with_gamma(2.0));
/// assert!(svc.fit(&x, &y)?.converged());
/// assert!(accuracy(&y, svc.predict(&x)?)? > 0.99);
/// println!("{svc}");
/// # Ok::<(), maxmargin::Error>(())
/// ```
#[doc(alias = "SVC", alias = "NuSVC", alias = "ksvm", alias = "libsvm")]
#[derive(Clone, Debug)]
pub struct Svc<L> {
    pub(crate) settings: Settings<L>,
    pub(crate) options: Options,
    pub(crate) fitted: Option<Fitted<L>>,
}

#[derive(Clone, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(bound(deserialize = "L: Label + serde::Deserialize<'de>")))]
pub(crate) struct Fitted<L> {
    pub classes: Classes<L>,
    pub model: Model,
    pub report: Option<FitReport>,
}

impl<L> Fitted<L> {
    fn refuse_serial_column(&self, x: &Features<'_>) -> Result<()> {
        let is_imported = !self.classes.file_order.is_empty();
        if is_imported { self.model.refuse_serial_column(x) } else { Ok(()) }
    }
}

impl<L> Default for Svc<L> {
    fn default() -> Self {
        let options = Options {
            kernel: Kernel::default(),
            solver: Solver::Auto,
            nu: None,
            cache_megabytes: DEFAULT_CACHE_MEGABYTES,
        };
        Self { settings: Settings::default(), options, fitted: None }
    }
}

impl<L: Label> Svc<L> {
    /// Creates an unfitted model with an RBF kernel with automatic γ, C = 1, a tolerance of 1e-3 and a kernel cache of
    /// up to 512 MB.
    pub fn new() -> Self {
        Self::default()
    }

    common_settings!(nu);

    /// Sets the kernel. The default is RBF with automatic γ.
    #[must_use]
    pub fn with_kernel(self, kernel: Kernel) -> Self {
        self.changed(|svc| svc.options.kernel = kernel)
    }

    /// Sets the solver: [`Solver::Auto`], which is SMO and the default, or [`Solver::Subgradient`].
    #[must_use]
    pub fn with_solver(self, solver: Solver) -> Self {
        self.changed(|svc| svc.options.solver = solver)
    }

    /// The solver that `fit` uses.
    pub fn solver(&self) -> &Solver {
        &self.options.solver
    }

    /// Makes this a ν-SVC, until C is set again. In each pair of classes, at most a fraction `nu` of the weight lies
    /// inside the margin, and at least that fraction is on support vectors.
    #[doc(alias = "NuSVC", alias = "nu-classification")]
    #[must_use]
    pub fn with_nu(self, nu: f64) -> Self {
        self.changed(|svc| svc.options.nu = Some(nu))
    }

    /// Sets the maximum size of the kernel cache, in megabytes. The default is 512. Only the part that the solver fills
    /// uses memory.
    #[doc(alias = "cache_size", alias = "cachesize")]
    #[must_use]
    pub fn with_cache_megabytes(self, megabytes: usize) -> Self {
        self.changed(|svc| svc.options.cache_megabytes = megabytes)
    }

    /// The kernel as it was set. [`Self::fitted_kernel`] has the value of an automatic γ.
    pub fn kernel(&self) -> &Kernel {
        &self.options.kernel
    }

    /// The setting ν if this is a ν-SVC, and otherwise `None`.
    pub fn nu(&self) -> Option<f64> {
        self.options.nu
    }

    /// The maximum size of the kernel cache, in megabytes.
    pub fn cache_megabytes(&self) -> usize {
        self.options.cache_megabytes
    }

    /// The largest KKT violation that counts as converged, 1e-3 by default. For the subgradient solver, the tolerance
    /// applies to the relative duality gap, and is 1e-2 by default.
    pub fn tolerance(&self) -> f64 {
        self.settings.tolerance.unwrap_or(if *self.solver() == Solver::Auto {
            DEFAULT_TOLERANCE
        } else {
            super::subgradient::TOLERANCE
        })
    }

    fn model(&self) -> Result<&Model> {
        Ok(&self.fitted()?.model)
    }

    /// The kernel that the fit used, with an automatic γ replaced by its value.
    ///
    /// # Errors
    /// [`Error::NotFitted`] if the model is not fitted.
    pub fn fitted_kernel(&self) -> Result<&Kernel> {
        Ok(&self.model()?.kernel)
    }

    /// The two-class machines, one for each pair of classes, in the order (0, 1), (0, 2), …, (1, 2), ….
    ///
    /// # Errors
    /// [`Error::NotFitted`] if the model is not fitted.
    pub fn machines(&self) -> Result<&[Machine]> {
        Ok(&self.model()?.machines)
    }

    /// The support vectors of all machines, one in each row, without repeats.
    ///
    /// # Errors
    /// [`Error::NotFitted`] if the model is not fitted, and [`Error::Unsupported`] for a precomputed kernel, whose
    /// input has no feature vectors.
    #[doc(alias = "support_vectors_", alias = "SV")]
    pub fn support_vectors(&self) -> Result<&Matrix> {
        self.model()?.support_vectors()
    }

    /// The index of each support vector among the training rows, in ascending order.
    ///
    /// # Errors
    /// [`Error::NotFitted`] if the model is not fitted.
    #[doc(alias = "support_")]
    pub fn support_indices(&self) -> Result<&[usize]> {
        Ok(&self.model()?.support_indices)
    }

    /// The number of support vectors in each class.
    ///
    /// # Errors
    /// [`Error::NotFitted`] if the model is not fitted.
    #[doc(alias = "n_support_", alias = "nSV")]
    pub fn support_counts(&self) -> Result<Vec<usize>> {
        let mut counts = vec![0; self.classes()?.len()];
        self.model()?.support_classes.iter().for_each(|&class| counts[class] += 1);
        Ok(counts)
    }

    /// The weight vectors w of a linear kernel, with a row for each pair of classes and a column for each feature.
    ///
    /// # Errors
    /// - [`Error::NotFitted`] if the model is not fitted.
    /// - [`Error::Unsupported`] if the kernel is not linear.
    /// - [`Error::TooLarge`] or [`Error::OutOfMemory`] if there are too many coefficients to store.
    #[doc(alias = "coef_", alias = "coef")]
    pub fn coefficients(&self) -> Result<ArrayView2<'_, f64>> {
        let none = || Error::unsupported("only a linear kernel has coefficients", "read `machines` instead");
        Ok(self.model()?.weights().ok_or_else(none)??.view())
    }

    /// The intercept b of the machine for each pair of classes.
    ///
    /// # Errors
    /// [`Error::NotFitted`] if the model is not fitted.
    #[doc(alias = "intercept_", alias = "rho")]
    pub fn intercepts(&self) -> Result<ndarray::ArrayView1<'_, f64>> {
        Ok(self.model()?.intercepts().view())
    }

    /// The width 2/‖w‖ of the margin for each pair of classes.
    ///
    /// # Errors
    /// [`Error::NotFitted`] if the model is not fitted, and [`Error::Unsupported`] if it was read from a LIBSVM file,
    /// which does not store ‖w‖.
    pub fn margins(&self) -> Result<Array1<f64>> {
        let unknown = || {
            Error::unsupported(
                "a model from LIBSVM's file does not know its margins",
                "use `pairwise_scores`",
            )
        };
        self.machines()?.iter().map(|machine| machine.margin().ok_or_else(unknown)).collect()
    }

    /// The one-vs-one scores f(x), with a row for each row of `x` and a column for each pair of classes, in the order
    /// of [`Self::machines`].
    ///
    /// # Errors
    /// - [`Error::NotFitted`] if the model is not fitted.
    /// - [`Error::WidthMismatch`] if `x` has another number of columns than at `fit`.
    /// - [`Error::NonFiniteFeature`] if a feature is NaN or infinite.
    /// - [`Error::Overflow`] if a score overflows, and [`Error::OutOfMemory`] if the system refuses the memory.
    /// - [`Error::Unsupported`] if a precomputed model from a LIBSVM file is given serial numbers in column 0.
    #[doc(alias = "decision_function_shape", alias = "ovo", alias = "decision.values")]
    pub fn pairwise_scores(&self, x: impl AsFeatures) -> Result<Array2<f64>> {
        self.fitted()?;
        let x = x.as_features();
        x.validate()?;
        self.pair_scores_of_features(&x, Internal)
    }

    /// The signed distance f(x)/‖w‖ from each row of `x` to each machine's boundary, in the kernel's feature space.
    ///
    /// # Errors
    /// - [`Error::NotFitted`] if the model is not fitted.
    /// - [`Error::WidthMismatch`] if `x` has another number of columns than at `fit`.
    /// - [`Error::NonFiniteFeature`] if a feature is NaN or infinite.
    /// - [`Error::Overflow`] if a score overflows, and [`Error::OutOfMemory`] if the system refuses the memory.
    /// - [`Error::Unsupported`] if a precomputed model from a LIBSVM file is given serial numbers in column 0.
    /// - [`Error::Unsupported`] also for any model from a LIBSVM file, which does not store ‖w‖.
    /// - [`Error::Undefined`] if a machine's w is 0, so that it has no boundary.
    pub fn distances(&self, x: impl AsFeatures) -> Result<Array2<f64>> {
        geometry::distances(self.pairwise_scores(x)?, &self.margins()?)
    }

    /// The slack max(0, 1 − y f(x)) of each row of `x`, given its label in `y`, with a column for each machine. It is 0
    /// where the row's class is not one of the machine's two.
    ///
    /// # Errors
    /// - [`Error::NotFitted`] if the model is not fitted.
    /// - [`Error::WidthMismatch`] if `x` has another number of columns than at `fit`.
    /// - [`Error::NonFiniteFeature`] if a feature is NaN or infinite.
    /// - [`Error::Overflow`] if a score overflows, and [`Error::OutOfMemory`] if the system refuses the memory.
    /// - [`Error::Unsupported`] if a precomputed model from a LIBSVM file is given serial numbers in column 0.
    /// - [`Error::LengthMismatch`] unless `y` has one label for each row.
    /// - [`Error::UnknownClass`] if a label is not among the fitted classes.
    pub fn slacks(&self, x: impl AsFeatures, y: impl AsVector<Elem = L>) -> Result<Array2<f64>> {
        let machines = self.machines()?;
        geometry::slacks(
            self.pairwise_scores(x)?,
            y.as_vector(),
            &self.fitted()?.classes,
            |class, machine| {
                let (first, second) = machines[machine].classes;
                (class == first || class == second).then_some(class == second)
            },
        )
    }
}

impl<L: Label> Classifier<L> for Svc<L> {
    fn fit_samples(&mut self, samples: &Samples<'_, L>) -> Result<FitReport> {
        let samples = &*self.settings.class_weights.kept(samples)?;
        let settings = self.settings.resolve(samples, self.tolerance())?;
        let name = |error, pair| samples.classes.pair_context(error, pair);
        let (model, report) = train(&samples.rows, &settings, &self.options, &name)?;
        self.fitted = Some(Fitted { classes: samples.classes.clone(), model, report: Some(report.clone()) });
        Ok(report.warn_if_unconverged("Svc"))
    }

    fn score_features(&self, x: &Features<'_>) -> Result<Scores> {
        let fitted = self.fitted()?;
        fitted.refuse_serial_column(x)?;
        fitted.model.class_scores(x, fitted.classes.len(), &fitted.classes.file_order)
    }

    fn predict_features(&self, x: &Features<'_>, _: Internal) -> Result<Vec<usize>> {
        let fitted = self.fitted()?;
        fitted.refuse_serial_column(x)?;
        fitted.model.predict(x, fitted.classes.len(), &fitted.classes.file_order)
    }

    fn pair_scores_of_features(&self, x: &Features<'_>, _: Internal) -> Result<Array2<f64>> {
        self.fitted()?.refuse_serial_column(x)?;
        self.model()?.pairwise_scores(x)
    }

    /// Only a model imported from `svm-train -b 1` has probabilities. As in LIBSVM, the most probable class need not be
    /// the one that wins the vote.
    fn probabilities_of_features(&self, x: &Features<'_>) -> Result<Array2<f64>> {
        let fitted =
            self.fitted.as_ref().filter(|_| self.supports_probabilities()).ok_or(Error::NoProbabilities)?;
        let mut log_odds = self.pair_scores_of_features(x, Internal)?;
        for (mut scores, (slope, intercept)) in log_odds.columns_mut().into_iter().zip(&fitted.model.sigmoids)
        {
            scores.mapv_inplace(|score| slope * score + intercept);
        }
        Ok(couple(&log_odds, &fitted.classes.file_order, Precision::LIBSVM))
    }

    fn supports_probabilities(&self) -> bool {
        self.model().is_ok_and(|model| !model.sigmoids.is_empty())
    }

    fn support_rows_in(&self, x: &Features<'_>, _: Internal) -> Option<&[usize]> {
        let Model { support, support_indices, .. } = self.model().ok()?;
        let is_training_input = x
            .select_rows(support_indices)
            .is_ok_and(|rows| fingerprint(&rows) == fingerprint(&support.as_features()));
        Some(if is_training_input { support_indices } else { &[] })
    }

    fn is_pairwise(&self) -> bool {
        self.options.kernel.kind == Kind::Precomputed
    }

    fn fit_plan(&self, _: Internal) -> FitPlan {
        let key = self.options.path_key().filter(|_| self.nu().is_none());
        FitPlan { path: self.settings.path_position(key), ..FitPlan::default() }
    }

    fn describe(&self) -> Description {
        let kernel = self.kernel();
        let description = match (Description::new(format!("Svc ({})", kernel.name())), self.nu()) {
            (description, Some(nu)) => description.with_parameter("nu", nu),
            (description, None) => self.settings.describe(description),
        };
        kernel.describe(self.settings.describe_rest(description, self.solver().option()))
    }

    crate::classifier::settings::fitted_accessors!();
}

/// Prints the settings on one line and then, if the model is fitted, the numbers of support vectors and the fit report.
impl<L: Label> fmt::Display for Svc<L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Svc: kernel {}, ", self.fitted_kernel().unwrap_or(self.kernel()))?;
        match self.nu() {
            Some(nu) => write!(f, "ν = {}", crate::util::print::number(nu))?,
            None => write!(f, "{}", self.regularization())?,
        }
        if let (Ok(classes), Ok(counts)) = (self.classes(), self.support_counts()) {
            let each: Vec<_> =
                classes.iter().zip(&counts).map(|(class, count)| format!("{class:?}: {count}")).collect();
            write!(f, "\n{} support vectors ({})", counts.iter().sum::<usize>(), each.join(", "))?;
        }
        self.report().map_or(Ok(()), |report| write!(f, "\n{report}"))
    }
}

impl<L: Label> formula::Model for Svc<L> {
    fn write(&self, formula: &mut Formula, x: Value) -> Result<Outputs> {
        let Fitted { classes, model, .. } = self.fitted()?;
        let pairs = model.write_pairs(formula, x)?;
        let mut outputs = formula.votes(pairs, classes.len(), &classes.file_order)?;
        if self.supports_probabilities() {
            let scaled =
                formula.each(pairs, Arithmetic::Multiply, model.sigmoids.iter().map(|sigmoid| sigmoid.0))?;
            let log_odds =
                formula.each(scaled, Arithmetic::Add, model.sigmoids.iter().map(|sigmoid| sigmoid.1))?;
            outputs.probabilities =
                Some(formula.couple(log_odds, classes.file_order.clone(), Precision::LIBSVM));
        }
        Ok(outputs)
    }
}

saved!(Svc<L: Label> { settings: Settings<L>, options: Options, fitted: Option<Fitted<L>> }, |svc| {
    svc.fitted.iter().all(|Fitted { classes, model, .. }| {
        model.is_valid(classes.len()) && (model.sigmoids.is_empty() || !classes.file_order.is_empty())
    })
});
