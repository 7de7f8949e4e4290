//! The text vectorisers as steps.

use std::sync::Arc;

use super::schema::takes_records;
use crate::{
    classifier::{
        description::Description,
        fit_plan::{Internal, StepPlan},
    },
    error::{Result, require_length},
    formula::{Formula, RecordInput, Step, Value},
    linalg::{Matrix, features::Features},
    preprocessing::Transformer,
    text::{CountVectorizer, HashingVectorizer},
    util::memory::require_memory,
};

/// The memory for the name of one column, in 8-byte numbers.
const NUMBERS_PER_NAME: usize = 8;

/// As a step, the vectoriser takes documents or a [column](CountVectorizer::with_column) of [`Records`](crate::Records).
/// A sample weight counts as that many documents. The output names are the terms.
impl Transformer for CountVectorizer {
    fn fit_features(&mut self, x: &Features<'_>, weights: &[f64]) -> Result<()> {
        require_length("weights", weights.len(), x.nrows())?;
        self.fit_with_weights(&x.strings(self.column())?, weights)
    }

    fn transform_features(&self, x: &Features<'_>) -> Result<Matrix> {
        self.terms()?;
        Self::transform(self, &x.strings(self.column())?).map(Matrix::from)
    }

    takes_records!();

    fn output_names(&self, _: &[String]) -> Result<Vec<String>> {
        require_memory("the names of the columns", NUMBERS_PER_NAME * self.terms()?.len())?;
        Ok(self.terms()?.to_vec())
    }

    fn fit_plan(&self, _: Internal) -> StepPlan {
        StepPlan::of(self.settings())
    }

    fn describe(&self) -> Description {
        self.description()
    }
}

/// As a step, the vectoriser takes documents or a [column](HashingVectorizer::with_column) of
/// [`Records`](crate::Records). The output names are `hash 0`, `hash 1` and so on.
impl Transformer for HashingVectorizer {
    fn fit_features(&mut self, x: &Features<'_>, _: &[f64]) -> Result<()> {
        self.transform_features(&x.select(&[])).map(drop)
    }

    fn transform_features(&self, x: &Features<'_>) -> Result<Matrix> {
        Self::transform(self, &x.strings(self.column())?).map(Matrix::from)
    }

    takes_records!();

    fn output_names(&self, _: &[String]) -> Result<Vec<String>> {
        require_memory("the names of the columns", NUMBERS_PER_NAME.saturating_mul(self.width()))?;
        Ok((0..self.width()).map(|column| format!("hash {column}")).collect())
    }

    fn fit_plan(&self, _: Internal) -> StepPlan {
        StepPlan::of(self.clone())
    }

    fn describe(&self) -> Description {
        self.description()
    }
}

impl Step for CountVectorizer {
    fn write_step(&self, formula: &mut Formula, _: Value) -> Result<Value> {
        formula.record_input(RecordInput::Text(Arc::new(self.clone())))
    }
}

impl Step for HashingVectorizer {
    fn write_step(&self, formula: &mut Formula, _: Value) -> Result<Value> {
        formula.record_input(RecordInput::Text(Arc::new(self.clone())))
    }
}
