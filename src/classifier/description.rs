//! A model's settings in brief, for tables and plots.

use std::fmt;

use super::family::{Kinship, Setting};
use crate::text::number;

/// The name of a model and its main numeric settings. A search prints it and plots by it.
///
/// ```
/// use maxmargin::{Description, prelude::*};
///
/// assert_eq!(Description::new("Nearest").with_parameter("k", 3.0).to_string(), "Nearest, k = 3");
/// assert_eq!(Svc::<u8>::new().with_c(8.0).describe().parameter("c"), Some(8.0));
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Description {
    name: String,
    parameters: Vec<(String, f64)>,
    /// A search fits the models of a family one after the other, each starting from the last.
    pub(crate) kinship: Option<Kinship>,
}

impl Description {
    /// A description without parameters.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), parameters: Vec::new(), kinship: None }
    }

    /// Adds a parameter.
    #[must_use]
    pub fn with_parameter(mut self, name: impl Into<String>, value: f64) -> Self {
        self.parameters.push((name.into(), value));
        self
    }

    /// The name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The parameters, in the order in which they were added.
    pub fn parameters(&self) -> impl Iterator<Item = (&str, f64)> {
        self.parameters.iter().map(|(name, value)| (name.as_str(), *value))
    }

    /// One parameter. Those of this crate are named as where they are set: `c`, `sum_lambda`,
    /// `mean_lambda`, `nu`, `error_budget`, `gamma`, `degree`, `coef0`, `l1_ratio`, `max_iterations`
    /// and `threshold`.
    pub fn parameter(&self, name: &str) -> Option<f64> {
        self.parameters().find(|parameter| parameter.0 == name).map(|parameter| parameter.1)
    }

    /// The name of a type, without its path and its parameters.
    pub(crate) fn of_type<T: ?Sized>() -> Self {
        let path = std::any::type_name::<T>().split('<').next().unwrap_or_default();
        Self::new(path.rsplit("::").next().unwrap_or_default())
    }

    pub(crate) fn with_some(self, name: &str, value: Option<f64>) -> Self {
        value.into_iter().fold(self, |description, value| description.with_parameter(name, value))
    }

    /// The description of a wrapper that passes its samples on as they are.
    pub(crate) fn wrapped_in(self, wrapper: &str) -> Self {
        Self { name: format!("{wrapper} {}", self.name), ..self }
    }

    /// The description of a model that gets the output of a `step`.
    pub(crate) fn after(mut self, step: Self) -> Self {
        let prefix = format!("{step} →");
        let setting = Setting::Step(step.name, step.parameters);
        self.kinship = self.kinship.map(|kin| Kinship { family: kin.family.with([setting]), ..kin });
        self.wrapped_in(&prefix)
    }

    /// The description of a wrapper that fits on samples of its own making.
    pub(crate) fn within(self, wrapper: &str) -> Self {
        Self { kinship: None, ..self.wrapped_in(wrapper) }
    }
}

impl fmt::Display for Description {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        self.parameters().try_for_each(|(name, value)| write!(f, ", {} = {}", symbol(name), number(value)))
    }
}

/// How a parameter is printed.
pub(crate) fn symbol(name: &str) -> &str {
    match name {
        "c" => "C",
        "sum_lambda" => "λ",
        "mean_lambda" => "mean λ",
        "nu" => "ν",
        "gamma" => "γ",
        "l1_ratio" => "L1 ratio",
        "error_budget" => "error budget",
        "max_iterations" => "iterations",
        other => other,
    }
}
