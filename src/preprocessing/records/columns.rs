//! Steps that take the numeric or the categorical columns of records.

use super::{
    kinds::{Kind, codes, kind_of},
    schema::takes_records,
};
use crate::{
    classifier::{
        description::Description,
        fit_plan::{Internal, StepPlan},
    },
    error::{Error, Result},
    formula::{Formula, Step, Value},
    linalg::{
        Matrix,
        features::{AsFeatures, Features},
    },
    preprocessing::{OneHotEncoder, Transformer},
    records::{
        frame::{Records, for_all_columns},
        schema::CsvSchema,
    },
};

fn owned(names: impl IntoIterator<Item = impl Into<String>>) -> Option<Vec<String>> {
    Some(names.into_iter().map(Into::into).collect())
}

/// The index and the kind of each of the columns with these `names`, which are taken to be of the kind `named`. Without
/// names, those of all columns.
fn chosen(records: &Records, names: Option<&[String]>, named: Kind) -> Result<Vec<(usize, Kind)>> {
    let Some(names) = names else {
        return for_all_columns(
            (0..records.names().len()).map(|index| Ok((index, kind_of(records, index)?))),
        );
    };
    let indices = records.find_all(&Vec::from_iter(names.iter().map(String::as_str)))?;
    Ok(indices.into_iter().map(|index| (index, named.clone())).collect())
}

fn description(step: &str, names: Option<&[String]>) -> Description {
    Description::new(step).with_option_if(names.is_some(), format!("{:?}", names.unwrap_or_default()))
}

/// A step that takes columns of [`Records`] as numbers. The output is dense, with NaN for a missing value, so an
/// [`Imputer`](crate::preprocessing::Imputer) usually follows it.
///
/// ```
/// use maxmargin::{Records, ndarray::array, prelude::*, preprocessing::{CategoryColumns, Imputer, NumberColumns}};
///
/// let records = Records::new().with_strings("age", ["41", "", "31"])?.with_strings("town", ["Ayr", "Bath", "Ayr"])?;
/// let mut step = NumberColumns::all().then(Imputer::mean()).beside(CategoryColumns::new(["town"]));
/// assert_eq!(step.fit_transform(&records)?.into_dense().row(1), array![36.0, 0.0, 1.0]);
/// # Ok::<(), maxmargin::Error>(())
/// ```
#[doc(alias("make_column_selector", "select_dtypes"))]
#[derive(Clone, Debug, PartialEq)]
pub struct NumberColumns {
    names: Option<Vec<String>>,
    fitted: Option<CsvSchema>,
}

impl NumberColumns {
    /// Takes the columns with these `names`, in this order.
    pub fn new(names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { names: owned(names), fitted: None }
    }

    /// Takes every column that a [`TableEncoder`](crate::preprocessing::TableEncoder) finds to hold numbers or ISO 8601
    /// dates. A column whose type is unclear is an error: name the columns with [`new`](Self::new) then.
    pub fn all() -> Self {
        Self { names: None, fitted: None }
    }

    /// A fitted step for those of the `columns` of `records` that hold numbers or dates.
    pub(super) fn of_kinds(records: &Records, columns: &[(usize, Kind)]) -> Self {
        let encoded =
            |(index, kind): &(usize, Kind)| Some((records.names()[*index].clone(), kind.numeric_encoding()?));
        Self {
            names: None,
            fitted: Some(CsvSchema::of_records(records, columns.iter().filter_map(encoded).collect())),
        }
    }

    pub(super) fn fitted(&self) -> Result<&CsvSchema> {
        self.fitted.as_ref().ok_or(Error::NotFitted)
    }
}

impl Transformer for NumberColumns {
    fn fit_features(&mut self, x: &Features<'_>, _: &[f64]) -> Result<()> {
        let (records, _) = x.records()?;
        self.fitted = Self::of_kinds(records, &chosen(records, self.names.as_deref(), Kind::Numbers)?).fitted;
        Ok(())
    }

    fn transform_features(&self, x: &Features<'_>) -> Result<Matrix> {
        self.fitted()?.transform_features(x)
    }

    takes_records!();

    fn output_names(&self, _: &[String]) -> Result<Vec<String>> {
        Ok(self.fitted()?.feature_names())
    }

    fn fit_plan(&self, _: Internal) -> StepPlan {
        StepPlan::of(("NumberColumns", self.names.clone()))
    }

    fn describe(&self) -> Description {
        description("NumberColumns", self.names.as_deref())
    }
}

impl Step for NumberColumns {
    fn write_step(&self, formula: &mut Formula, x: Value) -> Result<Value> {
        self.fitted()?.write_step(formula, x)
    }
}

saved!(NumberColumns { names: Option<Vec<String>>, fitted: Option<CsvSchema> });

/// A step that one-hot encodes columns of [`Records`], with the categories of the training rows. The output columns are
/// named `column=category`.
///
/// By default the output is sparse, a missing value is a category of its own, and an unseen category is all zeros. A
/// later category also matches if it differs only in case.
///
/// ```
/// use maxmargin::{Records, prelude::*, preprocessing::{CategoryColumns, OneHotEncoder}};
///
/// let records = Records::new().with_strings("town", ["Bath", "Ayr", "Cork"])?;
/// let mut step = CategoryColumns::all().with_encoder(OneHotEncoder::new().with_reference_levels(true));
/// step.fit(&records)?;
/// assert_eq!(step.output_names(&[])?, ["town=Bath", "town=Cork"]);
/// # Ok::<(), maxmargin::Error>(())
/// ```
#[doc(alias("get_dummies", "factor"))]
#[derive(Clone, Debug, PartialEq)]
pub struct CategoryColumns {
    names: Option<Vec<String>>,
    encoder: OneHotEncoder,
    fitted: Option<CsvSchema>,
}

impl CategoryColumns {
    /// Encodes the columns with these `names`, whatever they hold.
    pub fn new(names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { names: owned(names), ..Self::all() }
    }

    /// Encodes every column that a [`TableEncoder`](crate::preprocessing::TableEncoder) finds to hold categories. A
    /// column whose type is unclear is an error: name the columns with [`new`](Self::new) then.
    pub fn all() -> Self {
        Self { names: None, encoder: OneHotEncoder::new(), fitted: None }
    }

    /// Sets the `encoder`, whose settings choose rare levels, reference levels and dense output.
    #[must_use]
    pub fn with_encoder(self, encoder: OneHotEncoder) -> Self {
        Self { encoder, fitted: None, ..self }
    }

    /// The category codes for those of the `columns` of `x` that hold categories.
    pub(super) fn learn_codes(x: &Features<'_>, columns: &[(usize, Kind)]) -> Result<CsvSchema> {
        let (records, rows) = x.records()?;
        let categorical = columns.iter().filter(|column| column.1 == Kind::Categories);
        let encoded =
            categorical.map(|&(index, _)| Ok((records.names()[index].clone(), codes(records, index, rows)?)));
        Ok(CsvSchema::of_records(records, for_all_columns(encoded)?))
    }

    /// Fits the encoder on the codes that `schema` gives for `x`.
    pub(super) fn fit_codes(&mut self, schema: CsvSchema, x: &Features<'_>, weights: &[f64]) -> Result<()> {
        self.encoder.fit_features(&schema.transform_features(x)?.as_features(), weights)?;
        self.fitted = Some(schema);
        Ok(())
    }

    pub(super) fn fitted(&self) -> Result<&CsvSchema> {
        self.fitted.as_ref().ok_or(Error::NotFitted)
    }
}

impl Transformer for CategoryColumns {
    fn fit_features(&mut self, x: &Features<'_>, weights: &[f64]) -> Result<()> {
        let columns = chosen(x.records()?.0, self.names.as_deref(), Kind::Categories)?;
        self.fit_codes(Self::learn_codes(x, &columns)?, x, weights)
    }

    fn transform_features(&self, x: &Features<'_>) -> Result<Matrix> {
        let (schema, (records, _)) = (self.fitted()?, x.records()?);
        let codes = schema.transform_features(x)?;
        if let Some((row, column)) = self.encoder.first_refused(&codes.as_features())? {
            let (row, index) = (x.storage_row(row), records.find_all(&[&schema.columns[column].0])?[0]);
            let cell = records.columns[index].cell(row);
            let hint =
                "correct it, or pool rare categories with `with_min_rows`, which unseen ones then join";
            return Err(records.error(row, index, format!("{cell:?} was not seen in training; {hint}")));
        }
        self.encoder.transform_features(&codes.as_features())
    }

    takes_records!();

    fn output_names(&self, _: &[String]) -> Result<Vec<String>> {
        let schema = self.fitted()?;
        self.encoder.clone().with_category_names(schema.categories()).output_names(&schema.feature_names())
    }

    fn fit_plan(&self, internal: Internal) -> StepPlan {
        StepPlan::of_parts(("CategoryColumns", self.names.clone()), [self.encoder.fit_plan(internal)])
    }

    fn describe(&self) -> Description {
        description("CategoryColumns", self.names.as_deref()).with_settings_of(self.encoder.describe())
    }
}

impl Step for CategoryColumns {
    fn write_step(&self, formula: &mut Formula, x: Value) -> Result<Value> {
        let codes = self.fitted()?.write_step(formula, x)?;
        self.encoder.write_step(formula, codes)
    }
}

saved!(CategoryColumns { names: Option<Vec<String>>, encoder: OneHotEncoder, fitted: Option<CsvSchema> }, |step| {
    step.fitted.iter().all(|schema| schema.code_columns().len() == schema.columns.len())
});
