//! The perceptron as users see it.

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
        settings::{fit_keeping, fitted_accessors},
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

/// scikit-learn's cap on passes.
const MAX_PASSES: usize = 1000;

/// The perceptron: plain, averaged, or with a kernel. See the [module](super) for the mathematics.
///
/// A fit has converged once a pass has made no mistake, and the model that it returns has every training row on its own side.
/// Where the classes overlap that never happens: use [averaging](Self::with_averaging), and a few dozen passes. A mean
/// follows the last weights slowly, so it may need many more passes than those to converge.
///
/// Many classes are handled one-vs-rest, and with a kernel one-vs-one. An iteration is a pass.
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
    /// The plain perceptron with an intercept, for up to 1,000 shuffled passes.
    pub fn new() -> Self {
        Self::default()
    }

    fit_keeping!(Fitted<L>);

    /// Sets whether the model is the mean of the weights over all visits, in place of the last ones.
    #[must_use]
    pub fn with_averaging(self, averaging: bool) -> Self {
        self.changed(|model| model.settings.options.averaging = averaging)
    }

    /// Sets a kernel.
    #[must_use]
    pub fn with_kernel(self, kernel: Kernel) -> Self {
        self.changed(|model| model.settings.kernel = Some(kernel))
    }

    /// Sets whether there is an intercept, as there is by default.
    #[must_use]
    pub fn with_intercept(self, intercept: bool) -> Self {
        self.changed(|model| model.settings.options.intercept = intercept)
    }

    /// Sets whether each pass takes the rows in a new random order, as it does by default. That order depends on the seed and on
    /// the rows' values, and not on where they stand, though a scaler's last bit may. Without shuffling, it is the order of the input.
    #[must_use]
    pub fn with_shuffling(self, shuffling: bool) -> Self {
        self.changed(|model| model.settings.options.shuffling = shuffling)
    }

    /// Sets the seed of the shuffling. The default is 0.
    #[must_use]
    pub fn with_seed(self, seed: u64) -> Self {
        self.changed(|model| model.settings.options.seed = seed)
    }

    /// Caps the passes of each two-class problem.
    #[must_use]
    pub fn with_max_iterations(self, max_iterations: usize) -> Self {
        self.changed(|model| model.settings.options.max_iterations = max_iterations)
    }

    /// Sets a callback that watches the fit, and cancels it by returning `Break`.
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

    /// The seed.
    pub fn seed(&self) -> u64 {
        self.settings.options.seed
    }

    /// The cap on passes.
    pub fn max_iterations(&self) -> usize {
        self.settings.options.max_iterations
    }

    /// The mistakes in each pass, over all two-class problems.
    ///
    /// # Errors
    /// No fit.
    pub fn mistakes(&self) -> Result<&[usize]> {
        Ok(&self.fitted()?.mistakes)
    }

    /// w: one row for two classes, or else a row for each class.
    ///
    /// # Errors
    /// No fit, or a kernel.
    pub fn coefficients(&self) -> Result<ArrayView2<'_, f64>> {
        match &self.fitted()?.boundary {
            Boundary::Linear(model) => Ok(model.coefficients.view()),
            Boundary::Kernel(_) => Err(Error::unsupported(
                "a perceptron with a kernel has no coefficients",
                "fit it without one",
            )),
        }
    }

    /// b for each two-class problem.
    ///
    /// # Errors
    /// No fit.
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
        Ok(report.warned("Perceptron"))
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

/// The settings on one line and then, if there is a fit, its mistakes and how it ended.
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
        self.report().map_or(Ok(()), |report| write!(f, "\n{report}"))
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
