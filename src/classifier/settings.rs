//! The settings that the SVMs and logistic regression have in common.

use std::{borrow::Cow, fmt};

use super::{
    description::{Description, symbol},
    fit_plan::{FitKey, PathPosition},
    samples::Samples,
};
use crate::{
    error::{Error, Result, require, require_positive},
    labels::classes::{Classes, IntoLabel, Label},
    progress::Callback,
    shard::{Shard, communicator::Communicator},
};

/// The strength of the penalty, given as C or as one of two forms of λ.
///
/// A model with a penalty minimises (1 − r)/2 · ‖w‖² + r · ‖w‖₁ + C · Σ weight · loss, where r is the L1
/// ratio. Both forms of λ are converted to C. If a textbook minimises C′ · Σ loss + ‖w‖², then C = C′/2.
///
/// ```
/// use maxmargin::Regularization;
///
/// assert_eq!(Regularization::sum_lambda(0.25).to_c(100.0), 2.0);
/// assert_eq!(Regularization::mean_lambda(0.25).to_c(100.0), 0.02);
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[doc(alias("alpha", "lambda", "penalty", "Regularisation"))]
pub struct Regularization(pub(crate) Strength);

#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub(crate) enum Strength {
    C(#[cfg_attr(feature = "serde", serde(with = "crate::util::saved::any_float"))] f64),
    SumLambda(f64),
    MeanLambda(f64),
}

impl Regularization {
    /// The inverse strength C, as in LIBSVM and scikit-learn. Infinity means no penalty for logistic regression, and a
    /// hard margin for an SVM.
    pub fn c(c: f64) -> Self {
        Self(Strength::C(c))
    }

    /// The strength λ in Σ loss + λ‖w‖², so that C = 1/(2λ). With an L1 ratio r, λ multiplies (1 − r)‖w‖² + r‖w‖₁.
    pub fn sum_lambda(lambda: f64) -> Self {
        Self(Strength::SumLambda(lambda))
    }

    /// The strength λ in (1/m) Σ loss + λ‖w‖², where m is the total weight of all rows, so that C = 1/(2mλ).
    pub fn mean_lambda(lambda: f64) -> Self {
        Self(Strength::MeanLambda(lambda))
    }

    /// The equivalent C for a pure L2 penalty. `total_weight` is the sum of the sample weights, and matters only for
    /// [`mean_lambda`](Self::mean_lambda).
    pub fn to_c(self, total_weight: f64) -> f64 {
        match self.0 {
            Strength::C(c) => c,
            Strength::SumLambda(lambda) => 0.5 / lambda.abs(),
            Strength::MeanLambda(lambda) => 0.5 / (lambda.abs() * total_weight),
        }
    }

    /// The name and value under which this strength appears in a [`Description`].
    pub(crate) fn parameter(self) -> (&'static str, f64) {
        match self.0 {
            Strength::C(c) => ("c", c),
            Strength::SumLambda(lambda) => ("sum_lambda", lambda),
            Strength::MeanLambda(lambda) => ("mean_lambda", lambda),
        }
    }

    fn validate(self) -> Result<()> {
        match self.0 {
            Strength::C(c) => {
                require(c > 0.0, "C", c, "positive, or infinite for no penalty or a hard margin")
            }
            Strength::SumLambda(lambda) | Strength::MeanLambda(lambda) => {
                require(lambda >= 0.0 && lambda.is_finite(), "lambda", lambda, "finite and not negative")
            }
        }
    }
}

impl fmt::Display for Regularization {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (key, value) = self.parameter();
        write!(f, "{} = {}", symbol(key), crate::util::print::number(value))
    }
}

/// A factor for each class, by which the sample weights of its rows are multiplied. It is scikit-learn's
/// `class_weight`.
///
/// ```
/// use maxmargin::{ClassWeights, prelude::*};
///
/// let costly_misses = Svc::<String>::new().with_class_weights(ClassWeights::given([("fraud", 20.0)]));
/// let even = Svc::<&str>::new().with_class_weights(ClassWeights::balanced());
/// ```
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[doc(alias("class_weight", "class.weights"))]
pub struct ClassWeights<L>(Factors<L>);

#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
enum Factors<L> {
    Given(Vec<(L, f64)>),
    Balanced,
}

impl<L> Default for ClassWeights<L> {
    /// A factor of 1 for every class.
    fn default() -> Self {
        Self(Factors::Given(Vec::new()))
    }
}

impl<L> ClassWeights<L> {
    /// Uses the given `(label, factor)` pairs, and a factor of 1 for every other class. A factor of 0 removes the class
    /// from the fit, as a weight of 0 for each of its rows does. `partial_fit` and `fit_shard` need positive factors.
    pub fn given(factors: impl IntoIterator<Item = (impl IntoLabel<L>, f64)>) -> Self {
        Self(Factors::Given(
            factors.into_iter().map(|(label, factor)| (label.into_label(), factor)).collect(),
        ))
    }

    /// Gives every class the same total weight, and leaves the sum of all weights unchanged. It is scikit-learn's
    /// `class_weight="balanced"`.
    pub fn balanced() -> Self {
        Self(Factors::Balanced)
    }

    /// The pairs of a label and its factor, or `None` for balanced weights.
    pub fn given_factors(&self) -> Option<&[(L, f64)]> {
        if let Factors::Given(given) = &self.0 { Some(given) } else { None }
    }

    pub(crate) fn is_balanced(&self) -> bool {
        matches!(self.0, Factors::Balanced)
    }

    /// The given factors without their labels, or `None` for balanced weights.
    fn factor_list(&self) -> Option<Vec<f64>> {
        Some(self.given_factors()?.iter().map(|&(_, factor)| factor).collect())
    }
}

impl<L: Label> ClassWeights<L> {
    /// The text for these weights in a [`Description`], or `None` for the default.
    fn option(&self) -> Option<String> {
        let Factors::Given(given) = &self.0 else { return Some("balanced classes".into()) };
        let factors: Vec<_> = given
            .iter()
            .map(|(label, factor)| {
                format!("weight of class {label:?} = {}", crate::util::print::number(*factor))
            })
            .collect();
        (!factors.is_empty()).then(|| factors.join(", "))
    }

    /// `samples` without the rows of the classes whose factor is 0.
    pub(crate) fn kept<'a, 'b>(&self, samples: &'b Samples<'a, L>) -> Result<Cow<'b, Samples<'a, L>>> {
        let Factors::Given(given) = &self.0 else { return Ok(Cow::Borrowed(samples)) };
        let excluded: Vec<&L> = given.iter().filter(|given| given.1 == 0.0).map(|given| &given.0).collect();
        if excluded.is_empty() {
            return Ok(Cow::Borrowed(samples));
        }
        for label in excluded.iter().filter(|label| !samples.classes.dropped.contains(label)) {
            samples.classes.find(label, "remove it from the class weights")?;
        }
        samples.of_classes(|class| !excluded.contains(&class)).map(Cow::Owned)
    }

    /// Whether the weights are balanced, or some factor is neither 0 nor 1.
    pub(crate) fn is_nonuniform(&self) -> bool {
        let Factors::Given(given) = &self.0 else { return true };
        given.iter().any(|&(_, factor)| factor != 0.0 && factor != 1.0)
    }

    /// The factor of each class. `totals` has the sum of the sample weights of each class.
    pub(crate) fn factors(&self, classes: &Classes<L>, totals: &[f64]) -> Result<Vec<f64>> {
        let Factors::Given(given) = &self.0 else {
            let mean_total = totals.iter().sum::<f64>() / totals.len() as f64;
            return Ok(totals.iter().map(|total| mean_total / total).collect());
        };
        let mut factors = vec![1.0; classes.len()];
        for (label, factor) in given {
            require(
                *factor >= 0.0 && factor.is_finite(),
                "a class weight",
                factor,
                "finite and not negative",
            )?;
            if !classes.dropped.contains(label) {
                require(
                    *factor > 0.0,
                    "a class weight",
                    0,
                    "positive for a stream or a shard; leave out that class's rows instead",
                )?;
                factors[classes.find(label, "remove it from the class weights")?] = *factor;
            }
        }
        Ok(factors)
    }
}

#[derive(Clone, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct Settings<L> {
    pub regularization: Regularization,
    pub tolerance: Option<f64>,
    pub max_iterations: Option<usize>,
    pub class_weights: ClassWeights<L>,
    #[cfg_attr(feature = "serde", serde(skip))]
    pub progress: Callback,
}

impl<L> Default for Settings<L> {
    fn default() -> Self {
        Self {
            regularization: Regularization::c(1.0),
            tolerance: None,
            max_iterations: None,
            class_weights: ClassWeights::default(),
            progress: Callback::default(),
        }
    }
}

/// [`Settings`] that have been validated and applied to a training set.
#[derive(Clone)]
pub(crate) struct Resolved {
    /// Sample weights times class weights.
    pub weights: Vec<f64>,
    pub regularization: Regularization,
    pub c: f64,
    pub tolerance: f64,
    pub max_iterations: Option<usize>,
    pub progress: Callback,
}

impl<L: Label> Settings<L> {
    /// Adds the strength of the penalty to a description.
    pub(crate) fn describe(&self, description: Description) -> Description {
        let (name, value) = self.regularization.parameter();
        description.with_parameter(name, value)
    }

    /// The model's position on its regularisation path, or `None` if it must not be warm-started. The path consists of
    /// the models that differ only in C. `key` identifies the model's other options.
    pub(crate) fn path_position(&self, key: Option<FitKey>) -> Option<PathPosition> {
        let c = self.regularization.to_c(1.0);
        // A fit that stops at an iteration limit depends on its starting point.
        if !c.is_finite() || self.max_iterations.is_some() {
            return None;
        }
        let shared = (self.regularization.parameter().0, self.tolerance, self.class_weights.factor_list());
        Some(PathPosition { key: key?.and(FitKey::of(shared)), c })
    }

    /// Adds to `description` the settings other than the penalty that differ from their defaults, and `solver` if
    /// given.
    pub(crate) fn describe_rest(&self, description: Description, solver: Option<String>) -> Description {
        let tolerance =
            self.tolerance.map(|tolerance| format!("tolerance {}", crate::util::print::number(tolerance)));
        let options = [self.class_weights.option(), tolerance, solver];
        let description =
            description.with_some("max_iterations", self.max_iterations.map(|limit| limit as f64));
        options.into_iter().flatten().fold(description, Description::with_option)
    }

    /// Validates the settings, and applies them to `samples`.
    pub(crate) fn resolve(&self, samples: &Samples<'_, L>, tolerance: f64) -> Result<Resolved> {
        let rows = &samples.rows;
        self.resolve_for(&samples.classes, &rows.class_totals(), tolerance, |factors| {
            rows.weights.iter().zip(&rows.targets).map(|(weight, &class)| weight * factors[class]).collect()
        })
    }

    /// Validates the settings, and applies them to one `chunk` of a stream. Balanced class weights are an error.
    pub(crate) fn resolve_chunk(&self, chunk: &Samples<'_, L>, tolerance: f64) -> Result<Resolved> {
        if self.class_weights.is_balanced() {
            return Err(Error::unsupported(
                "one chunk is not enough to balance the classes",
                "use `ClassWeights::given`",
            ));
        }
        self.resolve(chunk, tolerance)
    }

    /// Validates the settings, and applies them to a `shard`. It is an error if these settings or the model's own
    /// `options` differ between ranks.
    pub(crate) fn resolve_on_shard(
        &self,
        shard: &Shard<'_, L>,
        communicator: &Communicator<'_>,
        tolerance: f64,
        options: &impl fmt::Debug,
    ) -> Result<Resolved> {
        let Self { regularization, max_iterations, class_weights, .. } = self;
        let all = format!("{:?}", (regularization, tolerance, max_iterations, class_weights, options));
        communicator.require_same("the settings of the model", &all)?;
        shard.classes.require_two_or_more()?;
        self.resolve_for(&shard.classes, &shard.totals, tolerance, |factors| {
            shard.local.map_all_labels_and_weights(|class, weight| weight * factors[class])
        })
    }

    /// Validates the settings, and computes C. `totals` has the total sample weight of each class. `weights` takes the
    /// factor of each class, and returns each row's sample weight times the factor of its class.
    fn resolve_for(
        &self,
        classes: &Classes<L>,
        totals: &[f64],
        tolerance: f64,
        weights: impl FnOnce(&[f64]) -> Vec<f64>,
    ) -> Result<Resolved> {
        self.regularization.validate()?;
        require_positive("the tolerance", tolerance)?;
        require(self.max_iterations != Some(0), "the iteration limit", 0, "at least 1")?;
        let factors = self.class_weights.factors(classes, totals)?;
        let total = totals.iter().zip(&factors).map(|(total, factor)| total * factor).sum();
        let c = self.regularization.to_c(total);
        let product = if c.is_finite() { c * total } else { total };
        require(product.is_normal(), "C times the total weight", product, "within the range of f64")?;
        let Self { regularization, max_iterations, .. } = *self;
        Ok(Resolved {
            weights: weights(&factors),
            regularization,
            c,
            tolerance,
            max_iterations,
            progress: self.progress.clone(),
        })
    }
}

impl Resolved {
    /// Each row's weight times `factor`. On a shard the weights are moved into the result, which saves 8 bytes per row.
    /// No solver reads them there.
    pub(crate) fn costs(&mut self, factor: f64, is_shard: bool) -> Vec<f64> {
        let mut costs = if is_shard { std::mem::take(&mut self.weights) } else { self.weights.clone() };
        costs.iter_mut().for_each(|weight| *weight *= factor);
        costs
    }
}

/// Defines the private methods `changed` and `fitted` for a model whose field `fitted` is an `Option<$fitted>`.
macro_rules! fitted_state {
    ($fitted:ty) => {
        /// Applies `change` to the settings, and clears the fit.
        fn changed(mut self, change: impl FnOnce(&mut Self)) -> Self {
            change(&mut self);
            self.fitted = None;
            self
        }

        fn fitted(&self) -> $crate::error::Result<&$fitted> {
            self.fitted.as_ref().ok_or($crate::error::Error::NotFitted)
        }
    };
}
pub(crate) use fitted_state;

/// Defines the common setters and getters of a model with the fields `settings` and `fitted`. `$alternative` names an
/// option that replaces C: whichever of the two is set last applies.
macro_rules! common_settings {
    ($($alternative:ident)?) => {
        $crate::classifier::settings::fitted_state!(Fitted<L>);

        /// Sets C, the weight of the loss relative to the penalty. A smaller C regularises more. The default is 1.
        #[doc(alias("C", "cost"))]
        #[must_use]
        pub fn with_c(self, c: f64) -> Self {
            self.with_regularization($crate::classifier::settings::Regularization::c(c))
        }

        /// Sets the strength of the penalty, as C or as λ. The default is C = 1.
        #[doc(alias("alpha", "lambda"))]
        #[must_use]
        pub fn with_regularization(self, regularization: $crate::classifier::settings::Regularization) -> Self {
            self.changed(|model| {
                model.settings.regularization = regularization;
                $(model.options.$alternative = Default::default();)?
            })
        }

        /// Sets the stopping tolerance: how close to the optimum a fit must come. [`Self::tolerance`] says what it
        /// measures.
        #[doc(alias = "tol")]
        #[must_use]
        pub fn with_tolerance(self, tolerance: f64) -> Self {
            self.changed(|model| model.settings.tolerance = Some(tolerance))
        }

        /// Limits the solver's iterations, in place of its default limit. If the fit consists of several problems, such
        /// as one per class, the limit applies to each. With this setting, a fit that has not converged is kept instead
        /// of being an error.
        #[doc(alias("max_iter", "maxit"))]
        #[must_use]
        pub fn with_max_iterations(self, max_iterations: usize) -> Self {
            self.changed(|model| model.settings.max_iterations = Some(max_iterations))
        }

        /// Sets a factor for each class, by which the sample weights of its rows are multiplied. The default is 1.
        #[doc(alias("class_weight", "class.weights"))]
        #[must_use]
        pub fn with_class_weights(self, class_weights: $crate::classifier::settings::ClassWeights<L>) -> Self {
            self.changed(|model| model.settings.class_weights = class_weights)
        }

        /// Sets a `callback` that receives the progress of a fit. If it returns `Break`, the fit stops with
        /// [`Cancelled`](crate::Error::Cancelled).
        #[doc(alias("verbose", "callback"))]
        #[must_use]
        pub fn with_progress(
            self,
            callback: impl Fn(&$crate::progress::Progress) -> std::ops::ControlFlow<()> + Send + Sync + 'static,
        ) -> Self {
            self.changed(|model| {
                model.settings.progress = $crate::progress::Callback::new(callback)
            })
        }

        /// The strength of the penalty, as it was set.
        pub fn regularization(&self) -> $crate::classifier::settings::Regularization {
            self.settings.regularization
        }

        /// The iteration limit, if one was set with [`Self::with_max_iterations`].
        pub fn max_iterations(&self) -> Option<usize> {
            self.settings.max_iterations
        }

        /// The class weights, as set with [`Self::with_class_weights`].
        pub fn class_weights(&self) -> &$crate::classifier::settings::ClassWeights<L> {
            &self.settings.class_weights
        }
    };
}
pub(crate) use common_settings;

/// Implements `classes` and `report` of [`Classifier`](super::Classifier) for a model whose field `fitted` has both.
macro_rules! fitted_accessors {
    () => {
        fn classes(&self) -> $crate::error::Result<&[L]> {
            Ok(&self.fitted()?.classes)
        }

        fn report(&self) -> Option<&$crate::report::FitReport> {
            self.fitted.as_ref()?.report.as_ref()
        }
    };
}
pub(crate) use fitted_accessors;

#[cfg(test)]
mod tests {
    use super::*;
    use crate::numeric::vector::group_sums;

    #[test]
    fn balanced_factors_use_the_sample_weights() {
        let classes = Classes::of([0, 1].iter().enumerate()).unwrap();
        let totals = group_sums(&[0, 0, 1], &[3.0, 3.0, 2.0], 2);
        assert_eq!(ClassWeights::balanced().factors(&classes, &totals).unwrap(), [2.0 / 3.0, 2.0]);
    }
}
