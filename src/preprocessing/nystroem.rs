//! A kernel as features, for a linear model.

use rand::RngExt;

use super::{
    Transformer,
    output::{require_names, require_width},
};
use crate::{
    classifier::{
        description::Description,
        fit_plan::{Internal, StepPlan},
    },
    error::{Error, Result, require, require_length},
    formula::{Formula, Step, Value},
    kernel::{Kernel, landmarks::Landmarks},
    linalg::{Matrix, constant::ConstantColumns, features::Features, hash::sorted_hashes, need::Need},
    util::{memory::step_output, random::generator, sorting::sort_by_number},
};

/// The fit then takes 2.4 GB and about a minute.
const MAX_COMPONENTS: usize = 10_000;

/// Features whose products approximate a kernel, so that a linear model on them approximates a kernel SVM.
///
/// The fit draws so many distinct rows as *landmarks*, each with a chance that goes with its weight. A row's features
/// are its coordinates in the part of the kernel's space that those span (Williams and Seeger, 2001). That costs
/// components² for each row, and nothing for each pair of rows. The output is dense, and of at most 2³⁰ values.
/// The draw depends on the seed and on the rows' values to their last bit, which a scaler may round otherwise for another order of rows.
///
/// There are fewer columns only if there are fewer distinct rows. If some landmarks add nothing to the others, so many
/// of the last columns are 0. With an RBF kernel and 256 or more components, the last product is taken in `f32` where that
/// moves a row by less than 1e-3, and mostly by far less.
///
/// Only a positive semi-definite kernel has such features. For the sigmoid they are still nonlinear features that a model can
/// use, but their products are not the kernel, and they should be scaled.
///
/// ```
/// use maxmargin::{datasets, metrics::accuracy, prelude::*, preprocessing::Nystroem};
///
/// let (x, y) = datasets::circles(500, 0.05, 0);
/// let mut model = Pipeline::new(Nystroem::new(Kernel::rbf(), 50), LinearSvc::new());
/// model.fit(&x, &y)?;
/// assert!(accuracy(&y, model.predict(&x)?)? > 0.95);
/// # Ok::<(), maxmargin::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Nystroem {
    kernel: Kernel,
    components: usize,
    seed: u64,
    fitted: Option<Fitted>,
}

#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
struct Fitted {
    landmarks: Landmarks,
    outputs: usize,
    /// The columns that were constant in training.
    #[cfg_attr(feature = "serde", serde(default))]
    constants: ConstantColumns,
}

impl Nystroem {
    /// For 1 to 10,000 components.
    pub fn new(kernel: Kernel, components: usize) -> Self {
        Self { kernel, components, seed: 0, fitted: None }
    }

    /// Sets the seed by which the landmarks are drawn. The default is 0.
    #[must_use]
    pub fn with_seed(self, seed: u64) -> Self {
        Self { seed, fitted: None, ..self }
    }

    /// The kernel. After a fit, an automatic γ is the number that was chosen.
    pub fn kernel(&self) -> &Kernel {
        self.fitted.as_ref().map_or(&self.kernel, |fitted| &fitted.landmarks.kernel)
    }

    /// The number of components that was asked for.
    pub fn components(&self) -> usize {
        self.components
    }

    /// The seed.
    pub fn seed(&self) -> u64 {
        self.seed
    }

    fn fitted(&self) -> Result<&Fitted> {
        self.fitted.as_ref().ok_or(Error::NotFitted)
    }

    /// Each distinct row waits for an exponential time at the rate of its weight, and the first are taken (Efraimidis and
    /// Spirakis, 2006). The time comes from the row's values, so neither the order nor the storage of the rows matters.
    fn draw(&self, x: &Features<'_>, weights: &[f64]) -> Vec<usize> {
        let hashes = sorted_hashes(x, &|_| 0);
        let salt: u64 = generator(self.seed).random();
        let time = |copies: &[(u64, usize)]| {
            let (hash, row) = copies[0];
            let weight: f64 = copies.iter().map(|&(_, row)| weights[row]).sum();
            (-(1.0 - generator(hash ^ salt).random::<f64>()).ln() / weight, row)
        };
        let mut times: Vec<(f64, usize)> = hashes.chunk_by(|a, b| a.0 == b.0).map(time).collect();
        sort_by_number(&mut times, |time| time.0);
        times.into_iter().take(self.components).map(|(_, row)| row).collect()
    }
}

impl Transformer for Nystroem {
    fn fit_features(&mut self, x: &Features<'_>, weights: &[f64]) -> Result<()> {
        require_length("weights", weights.len(), x.nrows())?;
        let expected = format!("from 1 to {MAX_COMPONENTS}");
        require(
            (1..=MAX_COMPONENTS).contains(&self.components),
            "the number of components",
            self.components,
            &expected,
        )?;
        let count = self.components.min(x.nrows());
        let landmarks = x.stored() / x.nrows() * count;
        Need::per_row(12)
            .per_column(8)
            .copies(x.is_sparse().into())
            .plus(4 * count * count + 6 * landmarks)
            .require("the landmarks", x)?;
        let chosen = self.draw(x, weights);
        self.fitted = Some(Fitted {
            landmarks: Landmarks::new(&self.kernel, x, weights, &chosen)?,
            outputs: chosen.len(),
            constants: ConstantColumns::default(),
        });
        Ok(())
    }

    /// Before a classifier, later values in a column that was constant in training must change no output.
    fn fit_with_classes(&mut self, x: &Features<'_>, _: &[usize], weights: &[f64]) -> Result<()> {
        self.fit_features(x, weights)?;
        if let Some(fitted) = &mut self.fitted {
            fitted.constants = ConstantColumns::of(x);
        }
        Ok(())
    }

    fn transform_features(&self, x: &Features<'_>) -> Result<Matrix> {
        let Fitted { landmarks, outputs, constants } = self.fitted()?;
        require_width(x, Some(landmarks.width()))?;
        let mut output = step_output(x.nrows(), *outputs, "use fewer components, or fewer rows at a time")?;
        landmarks.write_coordinates(&constants.restore(x)?.features().watched_by(&x.monitor), &mut output)?;
        Ok(output.into())
    }

    fn output_names(&self, input_names: &[String]) -> Result<Vec<String>> {
        let Fitted { landmarks, outputs, .. } = self.fitted()?;
        require_names(input_names, Some(landmarks.width()))?;
        Ok((0..*outputs).map(|at| format!("component {at}")).collect())
    }

    fn fit_plan(&self, _: Internal) -> StepPlan {
        let Self { kernel, components, seed, fitted: _ } = self;
        StepPlan::of(("Nystroem", kernel.clone(), *components, *seed))
    }

    fn describe(&self) -> Description {
        let description = Description::new("Nystroem")
            .with_option(self.kernel.name())
            .with_parameter("components", self.components as f64)
            .with_option_if(self.seed != 0, format!("seed {}", self.seed));
        self.kernel.describe(description)
    }
}

impl Step for Nystroem {
    fn write_step(&self, formula: &mut Formula, x: Value) -> Result<Value> {
        let Fitted { landmarks, outputs, constants } = self.fitted()?;
        let x = formula.restore(x, constants)?;
        landmarks.write_formula(formula, x, *outputs)
    }
}

saved!(Nystroem { kernel: Kernel, components: usize, seed: u64, fitted: Option<Fitted> }, |step| {
    step.fitted.as_ref().is_none_or(|Fitted { landmarks, outputs, constants }| {
        landmarks.is_valid() && constants.is_valid() && (landmarks.len().max(1)..=MAX_COMPONENTS).contains(outputs)
    })
});
