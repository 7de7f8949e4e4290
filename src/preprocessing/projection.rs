//! Linear discriminant analysis as a step.

use super::{Transformer, output::require_names};
use crate::{
    classifier::{
        description::Description,
        fit_plan::{Internal, StepPlan},
    },
    discriminant::Lda,
    error::{Error, Result},
    linalg::{Matrix, features::Features},
};

/// Supervised dimensionality reduction: projects the rows onto the [discriminants](Lda::discriminants).
impl Transformer for Lda<usize> {
    fn fit_features(&mut self, _: &Features<'_>, _: &[f64]) -> Result<()> {
        Err(Error::unsupported("`Lda` needs the classes", "put it in a `Pipeline`, or use `fit_labelled`"))
    }

    fn fit_with_classes(&mut self, x: &Features<'_>, class_indices: &[usize], weights: &[f64]) -> Result<()> {
        self.fit_weighted(x, class_indices, weights).map(drop)
    }

    fn transform_features(&self, x: &Features<'_>) -> Result<Matrix> {
        self.project(x)
    }

    fn output_names(&self, input_names: &[String]) -> Result<Vec<String>> {
        let (count, width) = self.discriminants()?.dim();
        require_names(input_names, Some(width))?;
        Ok((0..count).map(|at| format!("discriminant {at}")).collect())
    }

    fn fit_plan(&self, _: Internal) -> StepPlan {
        StepPlan::low_memory(self.settings())
    }

    fn describe(&self) -> Description {
        Self::describe(self)
    }
}
