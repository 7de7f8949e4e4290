//! A [`CsvSchema`] as a step, which is already fitted.

use crate::{
    classifier::{
        description::Description,
        fit_plan::{Internal, StepPlan},
    },
    error::Result,
    formula::{Formula, RecordInput, Step, Value},
    linalg::{Matrix, features::Features},
    preprocessing::Transformer,
    records::schema::CsvSchema,
};

/// Implements the flags of a step that takes records, which can always have missing values.
macro_rules! takes_records {
    () => {
        fn accepts_records(&self) -> bool {
            true
        }

        fn accepts_missing(&self) -> bool {
            true
        }
    };
}
pub(super) use takes_records;

/// A schema learns nothing in a fit, which only checks that the records have its columns.
impl Transformer for CsvSchema {
    fn fit_features(&mut self, x: &Features<'_>, _: &[f64]) -> Result<()> {
        let names = Vec::from_iter(self.feature_columns().map(|column| column.0.as_str()));
        x.records()?.0.find_all(&names).map(drop)
    }

    fn transform_features(&self, x: &Features<'_>) -> Result<Matrix> {
        let (records, rows) = x.records()?;
        self.encode(records, rows).map(Matrix::from)
    }

    takes_records!();

    fn output_names(&self, _: &[String]) -> Result<Vec<String>> {
        Ok(self.feature_names())
    }

    fn fit_plan(&self, _: Internal) -> StepPlan {
        StepPlan::of(self.clone())
    }

    fn describe(&self) -> Description {
        Description::new("CsvSchema")
    }
}

impl Step for CsvSchema {
    fn write_step(&self, formula: &mut Formula, _: Value) -> Result<Value> {
        formula.record_input(RecordInput::Columns(self.clone()))
    }
}
