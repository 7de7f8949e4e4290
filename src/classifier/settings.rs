//! The settings that the SVMs and logistic regression share, under one name each.

use std::{borrow::Cow, fmt};

use super::{
    description::{Description, symbol},
    fit_plan::{FitKey, PathPosition},
    samples::Samples,
};
use crate::{
    error::{Error, Result, require, require_positive},
    labels::classes::{Classes, Label},
    progress::Callback,
    shard::{Shard, communicator::Communicator},
};

/// The strength of the penalty, in any of the usual spellings.
///
/// A model with a penalty minimises (1 − r)/2 · ‖w‖² + r · ‖w‖₁ + C · Σ weight · loss, where r is the L1
/// ratio. The other spellings are converted to C. A text that minimises C′ · Σ loss + ‖w‖² means
/// C = C′/2.
///
/// ```
/// use maxmargin::Regularization;
///
/// assert_eq!(Regularization::sum_lambda(0.25).to_c(100.0), 2.0);
/// assert_eq!(Regularization::mean_lambda(0.25).to_c(100.0), 0.02);
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Regularization(pub(crate) Strength);

#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub(crate) enum Strength {
    C(#[cfg_attr(feature = "serde", serde(with = "crate::util::saved::any_float"))] f64),
    SumLambda(f64),
    MeanLambda(f64),
}

impl Regularization {
    /// C, as in LIBSVM and scikit-learn. Infinity means no penalty, or the hard margin.
    pub fn c(c: f64) -> Self {
        Self(Strength::C(c))
    }

    /// λ in Σ loss + λ‖w‖², that is C = 1/(2λ). With an L1 ratio r, λ multiplies
    /// (1 − r)‖w‖² + r‖w‖₁.
    pub fn sum_lambda(lambda: f64) -> Self {
        Self(Strength::SumLambda(lambda))
    }

    /// λ in (1/m) Σ loss + λ‖w‖², where m is the total weight of all rows: C = 1/(2mλ).
    pub fn mean_lambda(lambda: f64) -> Self {
        Self(Strength::MeanLambda(lambda))
    }

    /// The C that this means, without an L1 share, for rows of the given total weight.
    pub fn to_c(self, total_weight: f64) -> f64 {
        match self.0 {
            Strength::C(c) => c,
            Strength::SumLambda(lambda) => 0.5 / lambda.abs(),
            Strength::MeanLambda(lambda) => 0.5 / (lambda.abs() * total_weight),
        }
    }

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

/// A factor for each class, by which the weights of its rows are multiplied.
///
/// ```
/// use maxmargin::{ClassWeights, prelude::*};
///
/// let costly_misses = Svc::new().with_class_weights(ClassWeights::given([("fraud", 20.0)]));
/// let even = Svc::<&str>::new().with_class_weights(ClassWeights::balanced());
/// ```
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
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
        Self::given([])
    }
}

impl<L> ClassWeights<L> {
    /// Factors for the named classes, and 1 for the others. A factor of 0 takes the class out of the fit, as a weight of 0 for each of its
    /// rows does. A stream or a shard needs positive ones.
    pub fn given(factors: impl IntoIterator<Item = (L, f64)>) -> Self {
        Self(Factors::Given(factors.into_iter().collect()))
    }

    /// Gives every class the same total weight, and keeps the overall total.
    pub fn balanced() -> Self {
        Self(Factors::Balanced)
    }

    pub(crate) fn is_balanced(&self) -> bool {
        matches!(self.0, Factors::Balanced)
    }

    /// The given factors without their classes, or `None` for balanced ones.
    fn factor_list(&self) -> Option<Vec<f64>> {
        let Factors::Given(given) = &self.0 else { return None };
        Some(given.iter().map(|&(_, factor)| factor).collect())
    }
}

impl<L: Label> ClassWeights<L> {
    fn option(&self) -> Option<String> {
        let Factors::Given(given) = &self.0 else { return Some("balanced classes".into()) };
        let factors: Vec<_> = given
            .iter()
            .map(|(label, factor)| format!("{label:?} × {}", crate::util::print::number(*factor)))
            .collect();
        (!factors.is_empty()).then(|| factors.join(", "))
    }

    /// The samples without the classes whose factor is 0.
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

    /// Whether some rows count more than others because of their class.
    pub(crate) fn reweigh(&self) -> bool {
        let Factors::Given(given) = &self.0 else { return true };
        given.iter().any(|&(_, factor)| factor != 0.0 && factor != 1.0)
    }

    /// The factor of each class, given its total sample weight.
    pub(crate) fn factors(&self, classes: &Classes<L>, totals: &[f64]) -> Result<Vec<f64>> {
        let Factors::Given(given) = &self.0 else {
            let share = totals.iter().sum::<f64>() / totals.len() as f64;
            return Ok(totals.iter().map(|total| share / total).collect());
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

/// [`Settings`] that have been checked and applied to some samples.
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

    /// Where the model lies on the regularisation path of the models that have these settings and the `key` of its own options.
    pub(crate) fn path_position(&self, key: Option<FitKey>) -> Option<PathPosition> {
        let c = self.regularization.to_c(1.0);
        // A fit that is cut short depends on where it started.
        if !c.is_finite() || self.max_iterations.is_some() {
            return None;
        }
        let shared = (self.regularization.parameter().0, self.tolerance, self.class_weights.factor_list());
        Some(PathPosition { key: key?.and(FitKey::of(shared)), c })
    }

    /// Adds the other settings that are not as by default, and the model's `solver` unless that is `None`.
    pub(crate) fn describe_rest(&self, description: Description, solver: Option<String>) -> Description {
        let tolerance =
            self.tolerance.map(|tolerance| format!("tolerance {}", crate::util::print::number(tolerance)));
        let options = [self.class_weights.option(), tolerance, solver];
        let description =
            description.with_some("max_iterations", self.max_iterations.map(|limit| limit as f64));
        options.into_iter().flatten().fold(description, Description::with_option)
    }

    pub(crate) fn resolve(&self, samples: &Samples<'_, L>, tolerance: f64) -> Result<Resolved> {
        let rows = &samples.rows;
        self.resolve_for(&samples.classes, &rows.class_totals(), tolerance, |factors| {
            rows.weights.iter().zip(&rows.targets).map(|(weight, &class)| weight * factors[class]).collect()
        })
    }

    /// For a part of a stream.
    pub(crate) fn resolve_chunk(&self, chunk: &Samples<'_, L>, tolerance: f64) -> Result<Resolved> {
        if self.class_weights.is_balanced() {
            return Err(Error::unsupported(
                "one chunk cannot tell how to balance the classes",
                "use `ClassWeights::given`",
            ));
        }
        self.resolve(chunk, tolerance)
    }

    /// The ranks must agree on these settings, and on the model's own `options`.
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
            shard.part.map_all_labels_and_weights(|class, weight| weight * factors[class])
        })
    }

    /// `weights` gives each row's weight times the factor of its class.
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
    /// Each weight times `factor`. On a shard these replace the weights, which no solver there reads, to save 8 bytes a row.
    pub(crate) fn costs(&mut self, factor: f64, is_shard: bool) -> Vec<f64> {
        let mut costs = if is_shard { std::mem::take(&mut self.weights) } else { self.weights.clone() };
        costs.iter_mut().for_each(|weight| *weight *= factor);
        costs
    }
}

/// The private methods of a model whose field `fitted` may hold a fit of this type.
macro_rules! fit_keeping {
    ($fitted:ty) => {
        /// Applies a setter, and so clears the fit.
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
pub(crate) use fit_keeping;

/// The setters and getters of a model with the fields `settings` and `fitted`. `rival` is an option
/// that takes the place of C: whichever is set last holds.
macro_rules! common_settings {
    ($($rival:ident)?) => {
        $crate::classifier::settings::fit_keeping!(Fitted<L>);

        /// Sets C, the weight of the loss against the penalty. The default is 1.
        #[must_use]
        pub fn with_c(self, c: f64) -> Self {
            self.with_regularization($crate::classifier::settings::Regularization::c(c))
        }

        /// Sets the strength of the penalty in any spelling.
        #[must_use]
        pub fn with_regularization(self, regularization: $crate::classifier::settings::Regularization) -> Self {
            self.changed(|model| {
                model.settings.regularization = regularization;
                $(model.options.$rival = Default::default();)?
            })
        }

        /// Sets how near to the optimum a fit must come. See [`Self::tolerance`].
        #[must_use]
        pub fn with_tolerance(self, tolerance: f64) -> Self {
            self.changed(|model| model.settings.tolerance = Some(tolerance))
        }

        /// Caps the iterations of each problem, in place of the solver's own cap.
        #[must_use]
        pub fn with_max_iterations(self, max_iterations: usize) -> Self {
            self.changed(|model| model.settings.max_iterations = Some(max_iterations))
        }

        /// Sets a factor for the weights of each class.
        #[must_use]
        pub fn with_class_weights(self, class_weights: $crate::classifier::settings::ClassWeights<L>) -> Self {
            self.changed(|model| model.settings.class_weights = class_weights)
        }

        /// Sets a callback that watches the fit, and cancels it by returning `Break`.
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

        /// The cap on iterations, if one was set.
        pub fn max_iterations(&self) -> Option<usize> {
            self.settings.max_iterations
        }

        /// The class weights.
        pub fn class_weights(&self) -> &$crate::classifier::settings::ClassWeights<L> {
            &self.settings.class_weights
        }
    };
}
pub(crate) use common_settings;

/// The methods of [`Classifier`](super::Classifier) that only read such a model's fit.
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
