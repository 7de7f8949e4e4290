//! An enum of all the built-in preprocessing steps.

use super::{expected_width, kinds};
use crate::{
    classifier::{
        description::Description,
        fit_plan::{Internal, StepPlan},
    },
    discriminant::Lda,
    error::{Error, Result},
    formula::{Formula, Step, Value},
    labels::classes::Label,
    linalg::{Matrix, features::Features},
    preprocessing::{
        Beside, CategoryColumns, Columns, FeatureSelector, Imputer, Interactions, Logarithm, MaxAbsScaler,
        MinMaxScaler, NumberColumns, Nystroem, OneHotEncoder, Pca, PolynomialFeatures, QuantileScaler,
        Splines, StandardScaler, TableEncoder, TfIdf, Then, Transformer, UnitRows,
    },
    records::schema::CsvSchema,
    shard::Shard,
    text::{CountVectorizer, HashingVectorizer},
};

kinds! {
    /// Any of the crate's preprocessing steps, as one type that can be saved. Each step converts into it with `From`.
    /// [`AnyModel`](super::AnyModel) is its counterpart for classifiers.
    ///
    /// ```
    /// use maxmargin::{AnyStep, prelude::*, preprocessing::Imputer};
    ///
    /// let steps: [AnyStep; 2] = [StandardScaler::new().into(), Imputer::mean().then(StandardScaler::new()).into()];
    /// assert_eq!(steps.map(|step| step.kind()), ["StandardScaler", "Then"]);
    /// ```
    AnyStep, each_step, "a step",
    plain {
        StandardScaler(StandardScaler),
        MinMaxScaler(MinMaxScaler),
        MaxAbsScaler(MaxAbsScaler),
        UnitRows(UnitRows),
        Imputer(Imputer),
        OneHotEncoder(OneHotEncoder),
        PolynomialFeatures(PolynomialFeatures),
        FeatureSelector(FeatureSelector),
        TfIdf(TfIdf),
        Nystroem(Nystroem),
        Logarithm(Logarithm),
        Pca(Pca),
        QuantileScaler(QuantileScaler),
        Splines(Splines),
        Lda(Lda<usize>),
        TableEncoder(TableEncoder),
        NumberColumns(NumberColumns),
        CategoryColumns(CategoryColumns),
        CountVectorizer(CountVectorizer),
        HashingVectorizer(HashingVectorizer),
        CsvSchema(CsvSchema),
    }
    wrappers {
        Columns(Columns<AnyStep>),
        Then(Then<AnyStep, AnyStep>),
        Beside(Beside<AnyStep, AnyStep>),
        Interactions(Interactions<AnyStep, AnyStep>),
    }
}

impl<S: Into<AnyStep>> From<Columns<S>> for AnyStep {
    fn from(step: Columns<S>) -> Self {
        Self::Columns(Box::new(step.converted()))
    }
}

impl<A: Into<AnyStep>, B: Into<AnyStep>> From<Then<A, B>> for AnyStep {
    fn from(steps: Then<A, B>) -> Self {
        Self::Then(Box::new(steps.converted()))
    }
}

impl<A: Into<AnyStep>, B: Into<AnyStep>> From<Beside<A, B>> for AnyStep {
    fn from(steps: Beside<A, B>) -> Self {
        Self::Beside(Box::new(steps.converted()))
    }
}

impl<A: Into<AnyStep>, B: Into<AnyStep>> From<Interactions<A, B>> for AnyStep {
    fn from(steps: Interactions<A, B>) -> Self {
        Self::Interactions(Box::new(steps.converted()))
    }
}

/// The input width that a fitted step requires.
#[derive(Clone, Copy)]
pub(super) enum Width {
    /// The input must have exactly this many columns.
    Fixed(usize),
    /// The input may have any width, and the output is wider by this factor.
    Free(usize),
}

impl AnyStep {
    pub(super) fn width(&self) -> Result<Width> {
        use Width::{Fixed, Free};
        Ok(match self {
            _ if self.accepts_records() => Fixed(0),
            Self::UnitRows(_) => Free(1),
            Self::Then(steps) => match (steps.first().width()?, steps.second().width()?) {
                (Fixed(width), _) => Fixed(width),
                (Free(times), Fixed(width)) => Fixed(width / times),
                (Free(first), Free(second)) => Free(first.saturating_mul(second)),
            },
            Self::Beside(steps) => match (steps.first().width()?, steps.second().width()?) {
                (Fixed(width), _) | (_, Fixed(width)) => Fixed(width),
                (Free(first), Free(second)) => Free(first.saturating_add(second)),
            },
            Self::Interactions(steps) => match (steps.first().width()?, steps.second().width()?) {
                (Fixed(width), _) | (_, Fixed(width)) => Fixed(width),
                (Free(_), Free(_)) => {
                    let what = "the number of columns of interactions between two `UnitRows` is unknown";
                    return Err(Error::unsupported(what, "choose their columns with `Columns`"));
                }
            },
            _ => Fixed(expected_width(|x| self.transform_features(x))?),
        })
    }
}

impl Transformer for AnyStep {
    fn fit_features(&mut self, x: &Features<'_>, weights: &[f64]) -> Result<()> {
        each_step!(self, step => step.fit_features(x, weights))
    }
    fn fit_with_classes(&mut self, x: &Features<'_>, class_indices: &[usize], weights: &[f64]) -> Result<()> {
        each_step!(self, step => step.fit_with_classes(x, class_indices, weights))
    }
    fn fit_shard<L: Label>(&mut self, shard: &Shard<'_, L>) -> Result<()> {
        each_step!(self, step => step.fit_shard(shard))
    }
    fn transform_features(&self, x: &Features<'_>) -> Result<Matrix> {
        each_step!(self, step => step.transform_features(x))
    }
    fn accepts_missing(&self) -> bool {
        each_step!(self, step => step.accepts_missing())
    }
    fn accepts_records(&self) -> bool {
        each_step!(self, step => step.accepts_records())
    }
    fn fit_and_transform(
        &mut self,
        x: &Features<'_>,
        classes: Option<&[usize]>,
        weights: &[f64],
        _: Internal,
    ) -> Result<Matrix> {
        each_step!(self, step => step.fit_and_transform(x, classes, weights, Internal))
    }
    fn output_names(&self, input_names: &[String]) -> Result<Vec<String>> {
        each_step!(self, step => step.output_names(input_names))
    }
    fn fit_plan(&self, internal: Internal) -> StepPlan {
        each_step!(self, step => Transformer::fit_plan(&**step, internal))
    }

    fn describe(&self) -> Description {
        each_step!(self, step => Transformer::describe(&**step))
    }
}

impl Step for AnyStep {
    fn write_step(&self, formula: &mut Formula, x: Value) -> Result<Value> {
        let x = formula.validate_for(x, self.accepts_missing());
        each_step!(self, step => step.write_step(formula, x))
    }
}
