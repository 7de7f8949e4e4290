//! The Nyström approximation: explicit features that let a linear model approximate a kernel method.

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
    linalg::{
        Matrix, constant::ConstantColumns, features::Features, hash::sorted_hashes, need::MemoryEstimate,
    },
    util::{memory::step_output, random::generator, sorting::sort_by_number},
};

/// The maximum number of components. A fit with this many takes 2.4 GB and about a minute.
const MAX_COMPONENTS: usize = 10_000;

/// Features whose dot products approximate a kernel, so that a linear model on them approximates a kernel SVM. The
/// counterpart of scikit-learn's `Nystroem`.
///
/// The fit samples `components` distinct training rows as *landmarks*, with probabilities proportional to their
/// weights. A row's features are its coordinates in the subspace of the kernel's feature space that the landmarks span
/// (Williams and Seeger, 2001). Transforming a row costs on the order of components² operations, and no work is needed
/// for pairs of rows. The output is dense, and is limited to 2³⁰ values.
///
/// The sample depends on the seed and on the exact bits of the rows' values. It does not depend on the order of the
/// rows, but a preceding scaler may round differently for a different order, and so change the sample.
///
/// The output has `components` columns, or fewer if training has fewer distinct rows. If k landmarks are linearly
/// dependent on the others, the last k columns are 0. With an RBF kernel and 256 or more components, the final matrix
/// product is computed in `f32` if that changes a row by less than 1e-3. The change is usually far smaller.
///
/// Only a positive semi-definite kernel has such a feature map. With the sigmoid kernel, the output is still a set of
/// nonlinear features that a model can use, but their dot products do not approximate the kernel, and they should be
/// scaled.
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
#[doc(alias("Nystrom", "kernel_approximation"))]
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
    /// Creates an unfitted step that approximates `kernel` with `components` features, from 1 to 10,000.
    #[doc(alias = "n_components")]
    pub fn new(kernel: Kernel, components: usize) -> Self {
        Self { kernel, components, seed: 0, fitted: None }
    }

    /// Sets the random seed for sampling the landmarks. The default is 0.
    #[doc(alias = "random_state")]
    #[must_use]
    pub fn with_seed(self, seed: u64) -> Self {
        Self { seed, fitted: None, ..self }
    }

    /// The kernel. After a fit, an automatic γ is replaced by the value that the fit chose.
    pub fn kernel(&self) -> &Kernel {
        self.fitted.as_ref().map_or(&self.kernel, |fitted| &fitted.landmarks.kernel)
    }

    /// The requested number of components. The output has fewer columns if training has fewer distinct rows.
    pub fn components(&self) -> usize {
        self.components
    }

    /// The random seed for sampling the landmarks.
    pub fn seed(&self) -> u64 {
        self.seed
    }

    fn fitted(&self) -> Result<&Fitted> {
        self.fitted.as_ref().ok_or(Error::NotFitted)
    }

    /// Samples the landmarks without replacement, and returns their row indices (Efraimidis and Spirakis, 2006).
    ///
    /// Each distinct row gets an exponential random time whose rate is its total weight, and the rows with the smallest
    /// times are taken. The time is seeded by a hash of the row's values, so it depends neither on the order of the
    /// rows nor on whether they are stored dense or sparse.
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
        MemoryEstimate::per_row(12)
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

    /// Also records the columns that are constant in training. The classifier that follows learns nothing about them,
    /// so new values in them must not change the output.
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
        landmarks
            .write_coordinates(&constants.restore(x)?.features().with_monitor(&x.monitor), &mut output)?;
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
