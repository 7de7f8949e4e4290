//! The kernel SVM as users see it.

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

/// A support vector classifier with any kernel, trained by SMO.
///
/// It minimises ½‖w‖² + C · Σ weight · max(0, 1 − y f(x)) with a free intercept. C = ∞ asks for the
/// hard margin. Many classes are handled one-vs-one, and a tied vote goes to the class with the
/// larger summed scores.
///
/// The optimality measure is LIBSVM's, the largest violation of the KKT conditions by a pair of rows in
/// units of the margin, and then the most that rounding can have hidden of it.
///
/// With a linear kernel and columns in very different units, such as a timestamp, SMO converges slowly and the dual coefficients
/// have too few digits to give w. The solver of [`LinearSvc`](super::LinearSvc) then finishes the fit, the model keeps w itself, and the
/// optimality measure is the relative duality gap.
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
    /// An RBF kernel with automatic γ, C = 1, a tolerance of 1e-3 and a cache of up to 512 MB.
    pub fn new() -> Self {
        Self::default()
    }

    common_settings!(nu);

    /// Sets the kernel.
    #[must_use]
    pub fn with_kernel(self, kernel: Kernel) -> Self {
        self.changed(|svc| svc.options.kernel = kernel)
    }

    /// Sets the solver: `Auto`, which is SMO, or `Subgradient`.
    #[must_use]
    pub fn with_solver(self, solver: Solver) -> Self {
        self.changed(|svc| svc.options.solver = solver)
    }

    /// The solver.
    pub fn solver(&self) -> &Solver {
        &self.options.solver
    }

    /// Makes this a ν-SVC, until C is set again. In each pair of classes, at most a share ν of the
    /// weight lies inside the margin, and at least that share is on support vectors.
    #[must_use]
    pub fn with_nu(self, nu: f64) -> Self {
        self.changed(|svc| svc.options.nu = Some(nu))
    }

    /// Caps the memory for kernel values. Only what the solver fills is taken.
    #[must_use]
    pub fn with_cache_megabytes(self, megabytes: usize) -> Self {
        self.changed(|svc| svc.options.cache_megabytes = megabytes)
    }

    /// The kernel as it was set.
    pub fn kernel(&self) -> &Kernel {
        &self.options.kernel
    }

    /// ν, if this is a ν-SVC.
    pub fn nu(&self) -> Option<f64> {
        self.options.nu
    }

    /// The cap on the memory for kernel values.
    pub fn cache_megabytes(&self) -> usize {
        self.options.cache_megabytes
    }

    /// The largest KKT violation that counts as converged. The default is 1e-3. For the subgradient
    /// solver it is the relative duality gap, and 1e-2 by default.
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

    /// The kernel of the fit, with a number in place of an automatic γ.
    ///
    /// # Errors
    /// No fit.
    pub fn fitted_kernel(&self) -> Result<&Kernel> {
        Ok(&self.model()?.kernel)
    }

    /// One machine for each pair of classes, in the order (0, 1), (0, 2), …, (1, 2), ….
    ///
    /// # Errors
    /// No fit.
    pub fn machines(&self) -> Result<&[Machine]> {
        Ok(&self.model()?.machines)
    }

    /// The support vectors of all machines, each once.
    ///
    /// # Errors
    /// No fit, or a precomputed kernel, which never sees them.
    pub fn support_vectors(&self) -> Result<&Matrix> {
        let model = self.model()?;
        if model.kernel.kind == Kind::Precomputed {
            return Err(Error::unsupported(
                "a precomputed kernel keeps no support vectors",
                "use `support_indices`",
            ));
        }
        Ok(&model.support)
    }

    /// The row of the training input for each support vector, ascending.
    ///
    /// # Errors
    /// No fit.
    pub fn support_indices(&self) -> Result<&[usize]> {
        Ok(&self.model()?.support_indices)
    }

    /// The number of support vectors in each class.
    ///
    /// # Errors
    /// No fit.
    pub fn support_counts(&self) -> Result<Vec<usize>> {
        let mut counts = vec![0; self.classes()?.len()];
        self.model()?.support_classes.iter().for_each(|&class| counts[class] += 1);
        Ok(counts)
    }

    /// w, with a row for each machine.
    ///
    /// # Errors
    /// No fit, a kernel that is not linear, or more coefficients than can be held.
    pub fn coefficients(&self) -> Result<ArrayView2<'_, f64>> {
        let none = || Error::unsupported("only a linear kernel has coefficients", "read `machines` instead");
        Ok(self.model()?.weights().ok_or_else(none)??.view())
    }

    /// b for each machine.
    ///
    /// # Errors
    /// No fit.
    pub fn intercepts(&self) -> Result<ndarray::ArrayView1<'_, f64>> {
        Ok(self.model()?.intercepts().view())
    }

    /// The width 2/‖w‖ of each machine's margin.
    ///
    /// # Errors
    /// No fit, or a model from LIBSVM's file.
    pub fn margins(&self) -> Result<Array1<f64>> {
        let unknown = || {
            Error::unsupported(
                "a model from LIBSVM's file does not know its margins",
                "use `pairwise_scores`",
            )
        };
        self.machines()?.iter().map(|machine| machine.margin().ok_or_else(unknown)).collect()
    }

    /// f(x), with a column for each machine.
    ///
    /// # Errors
    /// As [`decision_function`](Classifier::decision_function).
    pub fn pairwise_scores(&self, x: impl AsFeatures) -> Result<Array2<f64>> {
        self.fitted()?;
        let x = x.as_features();
        x.validate()?;
        self.pair_scores_of_features(&x, Internal)
    }

    /// The signed distance f(x)/‖w‖ to each machine's boundary, in the kernel's space.
    ///
    /// # Errors
    /// As [`decision_function`](Classifier::decision_function), or a model without a margin.
    pub fn distances(&self, x: impl AsFeatures) -> Result<Array2<f64>> {
        geometry::distances(self.pairwise_scores(x)?, &self.margins()?)
    }

    /// The slack max(0, 1 − y f(x)) of each row for each machine, and 0 where the row's class is
    /// not one of the machine's two.
    ///
    /// # Errors
    /// As [`decision_function`](Classifier::decision_function), or labels that do not fit the rows or the classes.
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
        Ok(report.warned("Svc"))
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

    /// Only a model from `svm-train -b 1` has any. As there, the most probable class need not win the vote.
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

/// The settings on one line and then, if there is a fit, its support vectors and how it ended.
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
