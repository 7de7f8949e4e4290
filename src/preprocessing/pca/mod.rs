//! Principal component analysis.

mod axes;

use ndarray::{Array1, Array2, ArrayView1, ArrayView2};

use super::{
    Transformer,
    output::{require_names, require_width},
};
use crate::{
    classifier::{
        description::Description,
        fit_plan::{Internal, StepPlan},
        linear_model::LinearModel,
    },
    error::{Error, Result, require, require_length},
    formula::{Arithmetic, Formula, Step, Value},
    linalg::{
        Matrix,
        features::{AsFeatures, Features},
        moments::Moments,
        need::MemoryEstimate,
    },
    numeric::{
        simd::dispatch,
        vector::{dot, dot_with},
    },
    util::{
        memory::{require_memory, step_output},
        parallel::for_each_row,
    },
};

/// Loadings whose sizes differ by less than this fraction count as equal when the sign of a component is chosen.
const SIGN_ROUNDING: f64 = 1e-6;
/// The number of rows that one parallel task transforms.
const TASK_ROWS: usize = 128;

/// Principal component analysis: projects the centred rows onto the directions in which they vary most. Scale the columns
/// first if their units differ.
///
/// Sparse input is centred without being made dense. The largest loading of each component is positive, as in scikit-learn.
/// If the rows span fewer dimensions than there are components, the remaining outputs are 0.
///
/// The components are exact if that is cheap. For a few components of a large matrix they come from a block Krylov method,
/// which is about as accurate as scikit-learn's randomised one, and gives the same result on every run.
///
/// ```
/// use maxmargin::{datasets, prelude::*, preprocessing::Pca};
///
/// let mut pca = Pca::new(2);
/// assert_eq!(pca.fit_transform(&datasets::iris().0)?.ncols(), 2);
/// assert!((pca.explained_variance_ratios()?[0] - 0.9246).abs() < 1e-4);
/// # Ok::<(), maxmargin::Error>(())
/// ```
#[doc(alias("PCA", "prcomp", "TruncatedSVD"))]
#[derive(Clone, Debug, PartialEq)]
pub struct Pca {
    components: usize,
    fitted: Option<Fitted>,
}

#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
struct Fitted {
    means: Vec<f64>,
    /// A row for each component, in standard layout.
    loadings: Array2<f64>,
    /// The fraction of the total variance that each component has.
    ratios: Array1<f64>,
}

impl Pca {
    /// Creates an unfitted step that keeps this number of `components`, from 1 to the number of columns.
    pub fn new(components: usize) -> Self {
        Self { components, fitted: None }
    }

    /// The number of components.
    #[doc(alias = "n_components")]
    pub fn components(&self) -> usize {
        self.components
    }

    fn fitted(&self) -> Result<&Fitted> {
        self.fitted.as_ref().ok_or(Error::NotFitted)
    }

    /// The direction of each component, as a row of unit length.
    ///
    /// # Errors
    /// [`Error::NotFitted`] before a fit.
    #[doc(alias("components_", "rotation"))]
    pub fn loadings(&self) -> Result<ArrayView2<'_, f64>> {
        Ok(self.fitted()?.loadings.view())
    }

    /// The fraction of the training rows' total variance that each component has, the largest first.
    ///
    /// # Errors
    /// [`Error::NotFitted`] before a fit.
    #[doc(alias = "explained_variance_ratio_")]
    pub fn explained_variance_ratios(&self) -> Result<ArrayView1<'_, f64>> {
        Ok(self.fitted()?.ratios.view())
    }
}

impl Transformer for Pca {
    fn fit_features(&mut self, x: &Features<'_>, weights: &[f64]) -> Result<()> {
        let expected = format!("from 1 to the {} columns", x.ncols());
        require(
            (1..=x.ncols()).contains(&self.components),
            "the number of components",
            self.components,
            &expected,
        )?;
        require_length("weights", weights.len(), x.nrows())?;
        MemoryEstimate::per_row(2).plus(16 * x.ncols()).require("the components", x)?;
        let copy = x.contiguous_copy();
        let x = &copy.as_ref().map_or(x.clone(), |copy| copy.as_features().with_monitor(&x.monitor));
        let moments = Moments::of(x, weights);
        let total: f64 = moments.variances.iter().sum();
        if !total.is_finite() {
            return Err(Error::Overflow { what: "the variance" });
        }
        let (variances, axes) = axes::principal(x, weights, &moments, self.components)?;
        let mut loadings = step_output(self.components, x.ncols(), "use fewer components")?;
        let mut ratios = Array1::zeros(self.components);
        for (component, variance) in variances.iter().enumerate().filter(|_| total > 0.0) {
            let axis = axes.row(component);
            let largest = axis.fold(0.0f64, |largest, loading| largest.max(loading.abs()));
            let sign = axis
                .iter()
                .find(|loading| loading.abs() >= (1.0 - SIGN_ROUNDING) * largest)
                .map_or(1.0, |loading| loading.signum());
            for (column, loading) in
                axis.iter().enumerate().filter(|&(column, _)| !moments.is_constant(column))
            {
                loadings[[component, column]] = sign * loading;
            }
            ratios[component] = variance / total;
        }
        self.fitted = Some(Fitted { means: moments.means, loadings, ratios });
        Ok(())
    }

    fn transform_features(&self, x: &Features<'_>) -> Result<Matrix> {
        require_width(x, self.fitted.as_ref().map(|fitted| fitted.means.len()))?;
        let Fitted { means, loadings, .. } = self.fitted()?;
        let axes = || loadings.as_slice().expect("the layout is standard").chunks(means.len());
        let of_means = Vec::from_iter(axes().map(|axis| dot(axis, means)));
        let mut output = step_output(x.nrows(), self.components, "use fewer components")?;
        let values = output.as_slice_mut().expect("a new array is contiguous");
        for_each_row(
            values,
            self.components,
            TASK_ROWS,
            || (x.reader(), Vec::new()),
            |(reader, centred), row, out| {
                let row = reader.row(row);
                if row.columns.is_some() {
                    return out
                        .iter_mut()
                        .zip(axes().zip(&of_means))
                        .for_each(|(out, (axis, mean))| *out = row.dot(axis) - mean);
                }
                centred.resize(means.len(), 0.0);
                dispatch!(|simd| {
                    centred
                        .iter_mut()
                        .zip(row.values.iter().zip(means))
                        .for_each(|(out, (value, mean))| *out = value - mean);
                    for (out, axis) in out.iter_mut().zip(axes()) {
                        *out = dot_with(simd, centred, axis);
                    }
                });
            },
        );
        Ok(output.into())
    }

    fn output_names(&self, input_names: &[String]) -> Result<Vec<String>> {
        require_names(input_names, self.fitted.as_ref().map(|fitted| fitted.means.len()))?;
        Ok((0..self.components).map(|component| format!("component {component}")).collect())
    }

    fn fit_plan(&self, _: Internal) -> StepPlan {
        StepPlan::of(("Pca", self.components))
    }

    fn describe(&self) -> Description {
        Description::new("Pca").with_parameter("components", self.components as f64)
    }
}

impl Step for Pca {
    fn write_step(&self, formula: &mut Formula, x: Value) -> Result<Value> {
        let Fitted { means, loadings, .. } = self.fitted()?;
        let centred = formula.each(x, Arithmetic::Add, means.iter().map(|mean| -mean))?;
        require_memory("the formula of a model", 2 * loadings.len())?;
        formula.linear(centred, &LinearModel::new(loadings.clone(), Array1::zeros(self.components)))
    }
}

saved!(Pca { components: usize, fitted: Option<Fitted> }, |pca| {
    pca.fitted.iter().all(|Fitted { means, loadings, ratios }| {
        loadings.dim() == (pca.components, means.len())
            && !loadings.is_empty()
            && ratios.len() == pca.components
            && crate::util::saved::all_finite(loadings.iter().chain(means))
    })
});
