//! The public [`Perceptron`] type: its settings, fitting and prediction.

use std::{fmt, ops::ControlFlow};

use ndarray::{Array2, ArrayView1, ArrayView2};

use super::{
    passes::{Options, Trained},
    training,
};
use crate::{
    classifier::{
        Classifier,
        description::Description,
        fit_plan::{FitPlan, Internal},
        linear_model::LinearModel,
        samples::Samples,
        scores::Scores,
        settings::{fitted_accessors, fitted_state},
    },
    error::{Error, Result, require},
    formula::{self, Formula, Outputs, Value},
    kernel::{Kernel, fitted::model::Model, function::Kind},
    labels::classes::{Classes, Label},
    linalg::features::Features,
    progress::{Callback, Progress},
    report::FitReport,
    util::parallel::in_pool,
};

/// The default maximum number of passes, which is scikit-learn's.
const MAX_PASSES: usize = 1000;

/// The perceptron: plain, averaged, or with a kernel. See the [module documentation](super) for the mathematics.
///
/// A fit has converged when a pass makes no mistake and the returned model classifies every training row correctly.
/// That never happens if the classes overlap: in that case use [averaging](Self::with_averaging) and a few dozen
/// passes. The averaged weights lag behind the current ones, so an averaged fit may need many more passes to converge.
///
/// More than two classes are handled one-vs-rest, or one-vs-one with a kernel. One iteration is one pass over the rows.
///
/// ```
/// use maxmargin::{ndarray::array, perceptron::Perceptron, prelude::*};
///
/// let (x, xor) = (array![[0.0, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]], [0, 1, 1, 0]);
/// assert!(!Perceptron::new().fit(&x, xor)?.converged());
/// let mut model = Perceptron::new().with_kernel(Kernel::polynomial(2));
/// assert!(model.fit(&x, xor)?.converged());
/// assert_eq!(model.mistakes()?.last(), Some(&0));
/// # Ok::<(), maxmargin::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Perceptron<L> {
    settings: Settings,
    fitted: Option<Fitted<L>>,
}

#[derive(Clone, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
struct Settings {
    options: Options,
    kernel: Option<Kernel>,
    #[cfg_attr(feature = "serde", serde(skip))]
    progress: Callback,
}

#[derive(Clone, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(bound(deserialize = "L: Label + serde::Deserialize<'de>")))]
struct Fitted<L> {
    classes: Classes<L>,
    boundary: Boundary,
    mistakes: Vec<usize>,
    report: Option<FitReport>,
}

#[derive(Clone, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
enum Boundary {
    Linear(LinearModel),
    Kernel(Box<Model>),
}

impl<L> Default for Perceptron<L> {
    fn default() -> Self {
        let options = Options {
            averaging: false,
            intercept: true,
            shuffling: true,
            seed: 0,
            max_iterations: MAX_PASSES,
        };
        Self { settings: Settings { options, kernel: None, progress: Callback::default() }, fitted: None }
    }
}

impl<L: Label> Perceptron<L> {
    /// Creates an unfitted plain perceptron with an intercept, which makes up to 1,000 shuffled passes.
    pub fn new() -> Self {
        Self::default()
    }

    fitted_state!(Fitted<L>);

    /// Sets whether the model uses the mean of the weights over all visits to a row (the averaged perceptron) instead
    /// of the last weights. The default is `false`.
    #[doc(alias = "average")]
    #[must_use]
    pub fn with_averaging(self, averaging: bool) -> Self {
        self.changed(|model| model.settings.options.averaging = averaging)
    }

    /// Sets a kernel, which makes this a kernel perceptron. By default there is none, and the model is linear.
    #[must_use]
    pub fn with_kernel(self, kernel: Kernel) -> Self {
        self.changed(|model| model.settings.kernel = Some(kernel))
    }

    /// Sets whether an intercept is fitted. The default is `true`.
    #[doc(alias = "fit_intercept")]
    #[must_use]
    pub fn with_intercept(self, intercept: bool) -> Self {
        self.changed(|model| model.settings.options.intercept = intercept)
    }

    /// Sets whether each pass visits the rows in a new random order. The default is `true`. Without shuffling, rows are
    /// visited in input order.
    ///
    /// The random order depends on the seed and on the values in the rows, not on the order of the input. However, the
    /// input order can change the last bit of a preceding scaler's output, and with it the random order.
    #[doc(alias = "shuffle")]
    #[must_use]
    pub fn with_shuffling(self, shuffling: bool) -> Self {
        self.changed(|model| model.settings.options.shuffling = shuffling)
    }

    /// Sets the random seed for shuffling. The default is 0.
    #[doc(alias = "random_state")]
    #[must_use]
    pub fn with_seed(self, seed: u64) -> Self {
        self.changed(|model| model.settings.options.seed = seed)
    }

    /// Sets the maximum number of passes over the rows for each two-class problem. The default is 1,000.
    #[doc(alias("max_iter", "epochs"))]
    #[must_use]
    pub fn with_max_iterations(self, max_iterations: usize) -> Self {
        self.changed(|model| model.settings.options.max_iterations = max_iterations)
    }

    /// Sets a `callback` that receives the progress of a fit, and can cancel it by returning `Break`.
    #[must_use]
    pub fn with_progress(
        self,
        callback: impl Fn(&Progress) -> ControlFlow<()> + Send + Sync + 'static,
    ) -> Self {
        self.changed(|model| model.settings.progress = Callback::new(callback))
    }

    /// Whether the weights are averaged.
    pub fn averaging(&self) -> bool {
        self.settings.options.averaging
    }

    /// The kernel, if one was set.
    pub fn kernel(&self) -> Option<&Kernel> {
        self.settings.kernel.as_ref()
    }

    /// Whether an intercept is fitted.
    pub fn has_intercept(&self) -> bool {
        self.settings.options.intercept
    }

    /// Whether the rows are shuffled.
    pub fn shuffling(&self) -> bool {
        self.settings.options.shuffling
    }

    /// The random seed for shuffling.
    pub fn seed(&self) -> u64 {
        self.settings.options.seed
    }

    /// The maximum number of passes over the rows for each two-class problem.
    pub fn max_iterations(&self) -> usize {
        self.settings.options.max_iterations
    }

    /// The number of mistakes in each pass, summed over all two-class problems.
    ///
    /// # Errors
    /// [`Error::NotFitted`] before `fit`.
    pub fn mistakes(&self) -> Result<&[usize]> {
        Ok(&self.fitted()?.mistakes)
    }

    /// The coefficients w: one row for two classes, and otherwise one row per class.
    ///
    /// # Errors
    /// [`Error::NotFitted`] before `fit`, and [`Error::Unsupported`] if the model has a kernel.
    #[doc(alias = "coef_")]
    pub fn coefficients(&self) -> Result<ArrayView2<'_, f64>> {
        match &self.fitted()?.boundary {
            Boundary::Linear(model) => Ok(model.coefficients.view()),
            Boundary::Kernel(_) => Err(Error::unsupported(
                "a perceptron with a kernel has no coefficients",
                "fit it without one",
            )),
        }
    }

    /// The intercept b of each two-class problem.
    ///
    /// # Errors
    /// [`Error::NotFitted`] before `fit`.
    #[doc(alias = "intercept_")]
    pub fn intercepts(&self) -> Result<ArrayView1<'_, f64>> {
        Ok(match &self.fitted()?.boundary {
            Boundary::Linear(model) => model.intercepts.view(),
            Boundary::Kernel(model) => model.intercepts().view(),
        })
    }
}

fn mistakes_by_pass(outcomes: &[Trained]) -> Vec<usize> {
    let passes = outcomes.iter().map(|outcome| outcome.mistakes.len()).max().unwrap_or(0);
    let in_pass = |pass| {
        outcomes
            .iter()
            .filter_map(|outcome| outcome.mistakes.get(pass).copied())
            .fold(0, usize::saturating_add)
    };
    (0..passes).map(in_pass).collect()
}

impl<L: Label> Classifier<L> for Perceptron<L> {
    fn fit_samples(&mut self, samples: &Samples<'_, L>) -> Result<FitReport> {
        let Settings { options, kernel, progress } = &self.settings;
        require(options.max_iterations > 0, "the iteration limit", 0, "at least 1")?;
        let rows = &samples.rows;
        let (boundary, outcomes) = in_pool(|| match kernel {
            Some(kernel) => training::with_kernel(rows, kernel, options, progress)
                .map(|(model, outcomes)| (Boundary::Kernel(model.into()), outcomes)),
            None => training::linear(rows, options, progress)
                .map(|(model, outcomes)| (Boundary::Linear(model), outcomes)),
        })?;
        let mistakes = mistakes_by_pass(&outcomes);
        let report = FitReport::combine(outcomes.into_iter().map(|outcome| outcome.report));
        self.fitted = Some(Fitted {
            classes: samples.classes.clone(),
            boundary,
            mistakes,
            report: Some(report.clone()),
        });
        Ok(report.warn_if_unconverged("Perceptron"))
    }

    fn score_features(&self, x: &Features<'_>) -> Result<Scores> {
        let Fitted { classes, boundary, .. } = self.fitted()?;
        match boundary {
            Boundary::Linear(model) => model.scores(x).map(Scores::from_columns),
            Boundary::Kernel(model) => model.class_scores(x, classes.len(), &[]),
        }
    }

    fn pair_scores_of_features(&self, x: &Features<'_>, _: Internal) -> Result<Array2<f64>> {
        match &self.fitted()?.boundary {
            Boundary::Linear(_) => Ok(self.score_features(x)?.into_pair_scores()),
            Boundary::Kernel(model) => model.pairwise_scores(x),
        }
    }

    fn is_pairwise(&self) -> bool {
        self.kernel().is_some_and(|kernel| kernel.kind == Kind::Precomputed)
    }

    fn fit_plan(&self, _: Internal) -> FitPlan {
        FitPlan::low_memory()
    }

    fn describe(&self) -> Description {
        let Options { averaging, intercept, shuffling, seed, max_iterations } = self.settings.options;
        let description = match self.kernel() {
            Some(kernel) => kernel.describe(Description::new(format!("Perceptron ({})", kernel.name()))),
            None => Description::new("Perceptron"),
        };
        description
            .with_default("max_iterations", max_iterations as f64, MAX_PASSES as f64)
            .with_option_if(averaging, "averaged")
            .with_option_if(!intercept, "no intercept")
            .with_option_if(!shuffling, "no shuffling")
            .with_option_if(seed != 0, format!("seed {seed}"))
    }

    fitted_accessors!();
}

/// Prints the settings on one line, followed by the number of mistakes and the fit report if the model is fitted.
impl<L: Label> fmt::Display for Perceptron<L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.describe())?;
        if let Ok(all @ [.., last]) = self.mistakes() {
            write!(
                f,
                "\n{} mistakes, {last} of them in the last pass",
                all.iter().copied().fold(0, usize::saturating_add)
            )?;
        }
        if let Some(report) = self.report() {
            write!(f, "\n{report}")?;
        }
        Ok(())
    }
}

impl<L: Label> formula::Model for Perceptron<L> {
    fn write(&self, formula: &mut Formula, x: Value) -> Result<Outputs> {
        let Fitted { classes, boundary, .. } = self.fitted()?;
        match boundary {
            Boundary::Linear(model) => Ok(Outputs::new(formula.linear(x, model)?, &[])),
            Boundary::Kernel(model) => {
                let pairs = model.write_pairs(formula, x)?;
                formula.votes(pairs, classes.len(), &[])
            }
        }
    }
}

saved!(Perceptron<L: Label> { settings: Settings, fitted: Option<Fitted<L>> }, |perceptron| {
    perceptron.fitted.iter().all(|Fitted { classes, boundary, .. }| match boundary {
        Boundary::Linear(model) => model.validate(classes.len()).is_ok(),
        Boundary::Kernel(model) => model.is_valid(classes.len()),
    })
});
