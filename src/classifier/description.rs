//! A short description of a model's settings, for tables and plots.

use std::fmt;

use crate::util::print::number;

/// The name of a model and its main settings. A grid search prints it, and its plots use the numeric parameters as
/// axes.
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
    /// The parameters that are at their defaults, and so are not printed.
    defaults: Vec<(String, f64)>,
    options: Vec<String>,
    /// The preprocessing steps before a model, or within a combined step. `name` includes their text too.
    steps: Vec<Self>,
    pub(crate) is_complete: bool,
}

impl Description {
    /// A description with this `name`, and no parameters.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            parameters: Vec::new(),
            defaults: Vec::new(),
            options: Vec::new(),
            steps: Vec::new(),
            is_complete: false,
        }
    }

    /// Adds a numeric parameter, which prints as `name = value`.
    #[must_use]
    pub fn with_parameter(mut self, name: impl Into<String>, value: f64) -> Self {
        self.parameters.push((name.into(), value));
        self
    }

    /// Adds a setting that is not a number, such as `no intercept`.
    #[must_use]
    pub fn with_option(mut self, option: impl Into<String>) -> Self {
        self.options.push(option.into());
        self
    }

    /// Marks the description of a [preprocessing step](crate::preprocessing::Transformer::describe) as complete: any
    /// two steps with this description give the same fit on the same rows. A grid search then fits the step once per
    /// fold, instead of once per fold and candidate.
    ///
    /// This sharing applies to the first 25 folds. It does not apply inside a `Box`, or inside a wrapper that runs fits
    /// of its own.
    #[must_use]
    pub fn complete(self) -> Self {
        Self { is_complete: true, ..self }
    }

    /// The name of the model, including any wrappers and preprocessing steps.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The parameters that are printed, in the order in which they were added.
    pub fn parameters(&self) -> impl Iterator<Item = (&str, f64)> {
        self.parameters.iter().map(|(name, value)| (name.as_str(), *value))
    }

    /// The value of the parameter `name`. If the model has no such parameter, its preprocessing steps are searched. A
    /// parameter at its default is found too, although it is not printed.
    ///
    /// This crate's parameters are named after their setters: `c`, `sum_lambda`, `mean_lambda`, `nu`, `error_budget`,
    /// `gamma`, `degree`, `coef0`, `l1_ratio`, `max_iterations`, `shrinkage`, `smoothing`, `neighbors`, `threshold` and
    /// so on.
    pub fn parameter(&self, name: &str) -> Option<f64> {
        let own = self
            .parameters
            .iter()
            .chain(&self.defaults)
            .find(|parameter| parameter.0 == name)
            .map(|parameter| parameter.1);
        own.or_else(|| self.steps.iter().find_map(|step| step.parameter(name)))
    }

    /// The names of the model's parameters, and then those of its steps.
    pub(crate) fn parameter_names(&self) -> Vec<&str> {
        self.parameters
            .iter()
            .chain(&self.defaults)
            .map(|(name, _)| name.as_str())
            .chain(self.steps.iter().flat_map(Self::parameter_names))
            .collect()
    }

    /// Whether the model, or one of its steps, has this parameter at its default.
    #[cfg(feature = "plot")]
    pub(crate) fn is_at_default(&self, name: &str) -> bool {
        self.defaults.iter().any(|parameter| parameter.0 == name)
            || self.steps.iter().any(|step| step.is_at_default(name))
    }

    pub(crate) fn with_option_if(self, is_set: bool, option: impl Into<String>) -> Self {
        if is_set { self.with_option(option) } else { self }
    }

    /// The description of a step that combines other `steps`.
    pub(crate) fn of_steps(name: String, steps: Vec<Self>) -> Self {
        Self { steps, ..Self::new(name) }
    }

    /// A description with the name of the type `T`, without its module path and generic arguments.
    pub(crate) fn of_type<T: ?Sized>() -> Self {
        let path = std::any::type_name::<T>().split('<').next().unwrap_or_default();
        Self::new(path.rsplit("::").next().unwrap_or_default())
    }

    /// Adds a parameter that is printed only if it is not at its `default`.
    pub(crate) fn with_default(mut self, name: &str, value: f64, default: f64) -> Self {
        if value != default {
            return self.with_parameter(name, value);
        }
        self.defaults.push((name.into(), value));
        self
    }

    /// Adds the parameters and the options of `part`, a step that this one is built from.
    pub(crate) fn with_settings_of(mut self, part: Self) -> Self {
        self.parameters.extend(part.parameters);
        self.defaults.extend(part.defaults);
        self.options.extend(part.options);
        self
    }

    /// Adds a parameter if `value` is `Some`.
    pub(crate) fn with_some(self, name: &str, value: Option<f64>) -> Self {
        if let Some(value) = value { self.with_parameter(name, value) } else { self }
    }

    /// The description of a wrapper around this model.
    pub(crate) fn wrapped_in(self, wrapper: &str) -> Self {
        Self { name: format!("{wrapper} {}", self.name), ..self }
    }

    /// The description of a model that gets the output of a `step`.
    pub(crate) fn after(mut self, step: Self) -> Self {
        let prefix = format!("{step} →");
        self.steps.insert(0, step);
        self.wrapped_in(&prefix)
    }
}

impl fmt::Display for Description {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        self.parameters()
            .try_for_each(|(name, value)| write!(f, ", {} = {}", symbol(name), number(value)))?;
        self.options.iter().try_for_each(|option| write!(f, ", {option}"))
    }
}

/// Implements `Display` for a model by printing its description.
macro_rules! display_description {
    ($name:ident) => {
        /// Prints the model's name and settings.
        impl<L: Label> std::fmt::Display for $name<L> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.describe().fmt(f)
            }
        }
    };
}
pub(crate) use display_description;

/// The printed form of the parameter `name`, such as γ for `gamma`.
pub(crate) fn symbol(name: &str) -> &str {
    match name {
        "c" => "C",
        "sum_lambda" => "λ",
        "mean_lambda" => "mean λ",
        "nu" => "ν",
        "neighbors" => "k",
        "gamma" => "γ",
        "l1_ratio" => "L1 ratio",
        "error_budget" => "error budget",
        "max_iterations" => "iterations",
        other => other,
    }
}
