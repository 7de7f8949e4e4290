//! The score of a linear model as a sum over the columns of its input.

use std::{borrow::Borrow, collections::HashMap, fmt::Debug};

use ndarray::{Array1, Array2, ArrayView1, ArrayView2};

use super::table::{column_names, given_names};
use crate::{
    any::{AnyModel, AnyStep},
    classifier::Classifier,
    error::{Error, Result, require_length},
    labels::classes::{Label, index_among},
    linalg::{
        Matrix,
        features::{AsFeatures, Features},
        moments::Moments,
    },
    preprocessing::Transformer,
    util::{
        memory::{require_memory, step_output},
        print,
    },
};

/// Splits each row's score into a baseline and one contribution for each column, for a linear model or a pipeline that ends in
/// one.
///
/// A feature contributes its weight times its difference from its mean in the *background* rows, which are usually the
/// training rows. These are the SHAP values of a linear model. Features that come from one column, such as the levels of a
/// category or the words of a text, are added up under that column's name. A feature of several columns, such as an
/// interaction or a principal component, has an entry of its own.
///
/// The model may be a `LogisticRegression`, `LinearSvc`, `Lda`, linear `Perceptron` or two-class linear `Svc`. Inside a search,
/// a calibration, a threshold or prediction sets, it is that model's own score that is explained.
///
/// ```
/// use maxmargin::{datasets, inspection::Contributions, prelude::*};
///
/// let (x, y) = datasets::moons(100, 0.2, 0);
/// let mut model = Pipeline::new(StandardScaler::new(), LogisticRegression::new());
/// model.fit(&x, &y)?;
/// let explanation = Contributions::new(&model, &x)?.with_feature_names(["across", "up"])?.explain(&x, &1)?;
/// let sum = explanation.baseline() + explanation.values().row(0).sum();
/// assert!((sum - model.scores_for(&x, &1)?[0]).abs() < 1e-9);
/// # Ok::<(), maxmargin::Error>(())
/// ```
#[doc(alias("SHAP", "LinearExplainer"))]
#[derive(Clone, Debug)]
pub struct Contributions<L> {
    steps: Vec<AnyStep>,
    model: AnyModel<L>,
    /// The mean of each of the model's features in the background rows.
    means: Vec<f64>,
    /// The mean score of each class in the background rows.
    baselines: Array1<f64>,
    names: Vec<String>,
    takes_records: bool,
}

impl<L: Label> Contributions<L> {
    /// Prepares to explain the fitted `model`, relative to the rows of `background`.
    ///
    /// # Errors
    /// [`Error::Unsupported`] if the model is not linear, [`Error::Empty`] if `background` has no rows, and the errors of
    /// [`predict`](Classifier::predict).
    pub fn new(model: &(impl Clone + Into<AnyModel<L>>), background: impl AsFeatures) -> Result<Self> {
        let (mut model, mut steps) = (model.clone().into(), Vec::new());
        model.classes()?;
        let model = loop {
            model = match model {
                AnyModel::Pipeline(pipeline) => {
                    let (step, model) = pipeline.into_parts();
                    steps.push(step);
                    model
                }
                AnyModel::GridSearch(search) => search.into_best()?,
                AnyModel::Calibrated(wrapper) => wrapper.into_model(),
                AnyModel::Thresholded(wrapper) => wrapper.into_model(),
                AnyModel::TunedThreshold(wrapper) => wrapper.into_model(),
                AnyModel::Conformal(wrapper) => wrapper.into_model(),
                innermost => break innermost,
            }
        };
        coefficients(&model)?;
        let background = background.as_features();
        if background.nrows() == 0 {
            return Err(Error::empty("background rows"));
        }
        let output = transformed(&steps, &background)?;
        let x = output.as_ref().map_or(background.clone(), Matrix::as_features);
        let baselines =
            model.decision_function(&x)?.into_matrix().sum_axis(ndarray::Axis(0)) / x.nrows() as f64;
        require_memory("the means of the columns", 16 * x.ncols() + x.nrows())?;
        let means = Moments::of(&x, &vec![1.0; x.nrows()]).means;
        let (names, takes_records) = (column_names(&background), background.is_records());
        Ok(Self { steps, model, means, baselines, names, takes_records })
    }

    /// Sets the names of the input columns. Records have theirs already.
    ///
    /// # Errors
    /// [`Error::LengthMismatch`] unless there is one name for each column, and [`Error::Unsupported`] for records.
    pub fn with_feature_names(self, names: impl IntoIterator<Item = impl ToString>) -> Result<Self> {
        if self.takes_records {
            return Err(Error::unsupported(
                "records have their own column names",
                "leave out `with_feature_names`",
            ));
        }
        Ok(Self { names: given_names(names, self.names.len())?, ..self })
    }

    /// The contributions to the score of `class`, for each row of `x`. For a logistic regression of two classes, they are in
    /// log-odds.
    ///
    /// # Errors
    /// [`Error::UnknownClass`] if `class` is not one of the model's, and the errors of [`predict`](Classifier::predict).
    pub fn explain<Q: PartialEq + Debug + ?Sized>(&self, x: impl AsFeatures, class: &Q) -> Result<Explanation>
    where
        L: Borrow<Q>,
    {
        let classes = self.model.classes()?;
        let class = index_among(classes, class)?;
        let all = coefficients(&self.model)?;
        let weights =
            if classes.len() == 2 { &all.row(0) * [-1.0, 1.0][class] } else { all.row(class).to_owned() };
        let x = x.as_features();
        let output = transformed(&self.steps, &x)?;
        let x = output.as_ref().map_or(x.clone(), Matrix::as_features);
        x.validate()?;
        x.check_width(weights.len())?;
        let (names, groups) = self.groups()?;
        require_length("names of features", groups.len(), weights.len())?;
        let values = summed(&x, weights.view(), &self.means, &groups, names.len())?;
        let class_name = print::unquoted(&format!("{:?}", classes[class]));
        Ok(Explanation { names, class_name, baseline: self.baselines[class], values })
    }

    /// The names of the entries, and the entry of each feature. Every built-in step starts the name of a feature with that of
    /// the one column that it comes from, and joins the factors of a product by ` × `.
    fn groups(&self) -> Result<(Vec<String>, Vec<usize>)> {
        require_memory("the names of the features", 32 * (self.names.len() + self.means.len()))?;
        // Tags stand in for the names of a matrix's columns, which might start with one another.
        let tags = Vec::from_iter((0..self.names.len()).map(|column| format!("\0{column}\0")));
        let inputs = if self.takes_records { &self.names } else { &tags };
        let columns: HashMap<&str, usize> = inputs.iter().map(String::as_str).zip(0..).collect();
        let column_of = |name: &str| {
            let ends = name.char_indices().filter(|&(_, letter)| " =:^".contains(letter)).map(|(at, _)| at);
            ends.chain([name.len()]).rev().find_map(|end| columns.get(&name[..end]).copied())
        };
        let features = self.steps.iter().try_fold(inputs.clone(), |names, step| step.output_names(&names))?;
        let (mut names, mut entries) = (Vec::new(), HashMap::new());
        let entry_of = |feature: &String| {
            let is_column = columns.contains_key(feature.as_str());
            let parts = if is_column { vec![feature.as_str()] } else { feature.split(" × ").collect() };
            // The sign can also be inside a category, as in `size=10 × 20`.
            let continues_category = |at: usize| {
                parts[..at].iter().any(|part| part.contains('='))
                    && !features.iter().any(|other| other == parts[at])
            };
            let factor = |at: usize| match column_of(parts[at]) {
                None if continues_category(at) => None,
                found => Some(found.ok_or_else(|| parts[at].to_string())),
            };
            let mut factors = Vec::from_iter((0..parts.len()).filter_map(factor));
            factors.dedup();
            *entries.entry(factors).or_insert_with_key(|factors| {
                let name = |factor: &Result<usize, String>| {
                    factor.as_ref().map_or_else(String::clone, |&column| self.names[column].clone())
                };
                names.push(Vec::from_iter(factors.iter().map(name)).join(" × "));
                names.len() - 1
            })
        };
        let groups = features.iter().map(entry_of).collect();
        Ok((names, groups))
    }
}

/// The output of all `steps` for `x`, or `None` if there are no steps.
fn transformed(steps: &[AnyStep], x: &Features<'_>) -> Result<Option<Matrix>> {
    let Some((first, others)) = steps.split_first() else { return Ok(None) };
    others.iter().try_fold(first.transform(x)?, |x, step| step.transform(&x)).map(Some)
}

/// The weights of a linear `model`: one row for two classes, and otherwise one for each class.
fn coefficients<L: Label>(model: &AnyModel<L>) -> Result<ArrayView2<'_, f64>> {
    let found = match model {
        AnyModel::LogisticRegression(model) => model.coefficients().ok(),
        AnyModel::LinearSvc(model) => model.coefficients().ok(),
        AnyModel::Lda(model) => model.coefficients().ok(),
        AnyModel::Perceptron(model) => model.coefficients().ok(),
        AnyModel::Svc(model) if model.classes()?.len() == 2 => model.coefficients().ok(),
        _ => None,
    };
    let what = || format!("the scores of this `{}` are not linear", model.kind());
    found.ok_or_else(|| Error::unsupported(what(), "use `PermutationImportance` or `PartialDependence`"))
}

/// For each row of `x`, the sum of weight · (value − mean) over the features in each of `count` groups.
fn summed(
    x: &Features<'_>,
    weights: ArrayView1<'_, f64>,
    means: &[f64],
    groups: &[usize],
    count: usize,
) -> Result<Array2<f64>> {
    let mut values = step_output(x.nrows(), count, "explain fewer rows at a time")?;
    let mut at_zero = Array1::<f64>::zeros(count);
    if x.is_sparse() {
        (0..means.len()).for_each(|feature| at_zero[groups[feature]] -= weights[feature] * means[feature]);
    }
    let mut reader = x.reader();
    for (row, mut out) in values.outer_iter_mut().enumerate() {
        out.assign(&at_zero);
        let centre = |feature: usize| if x.is_sparse() { 0.0 } else { means[feature] };
        reader
            .row(row)
            .for_each(|feature, value| out[groups[feature]] += weights[feature] * (value - centre(feature)));
    }
    Ok(values)
}

/// The [contributions](Contributions) of the columns to the score of one class, for some rows. The baseline plus a row's
/// contributions is its score.
#[derive(Clone, Debug, PartialEq)]
pub struct Explanation {
    names: Vec<String>,
    class_name: String,
    baseline: f64,
    values: Array2<f64>,
}

impl Explanation {
    /// The name of each column of [`Self::values`]. An input column that the model does not use has no entry.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// The label of the class whose score is explained, as text.
    pub fn class_name(&self) -> &str {
        &self.class_name
    }

    /// The mean score of the background rows.
    #[doc(alias = "expected_value")]
    pub fn baseline(&self) -> f64 {
        self.baseline
    }

    /// The contributions, with a row for each explained row and a column for each of [`Self::names`].
    #[doc(alias = "shap_values")]
    pub fn values(&self) -> ArrayView2<'_, f64> {
        self.values.view()
    }
}
