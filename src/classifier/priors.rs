//! The prior probabilities of the classes.

use super::description::Description;
use crate::{
    error::{Result, require, require_length, require_positive},
    labels::classes::{Classes, Label},
    util::print::number,
};

/// The score of an impossible class. It gives a probability of 0, but unlike −∞ it keeps differences of scores finite.
pub(crate) const IMPOSSIBLE_SCORE: f64 = -1e300;

/// The logarithm of `prior`, or [`IMPOSSIBLE_SCORE`] for a prior of 0.
pub(crate) fn log_prior(prior: f64) -> f64 {
    prior.ln().max(IMPOSSIBLE_SCORE)
}

/// The priors that the user set. `None` means each class's fraction of the total weight.
#[derive(Clone, Debug, Default)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct Priors(pub Option<Vec<f64>>);

impl Priors {
    /// The priors of `classes` only. This removes any priors that were given for labels whose rows all have weight 0.
    pub(crate) fn of_classes<L: Label>(&self, classes: &Classes<L>) -> Self {
        let Some(given) =
            self.0.as_ref().filter(|given| given.len() == classes.len() + classes.dropped.len())
        else {
            return self.clone();
        };
        let of_class =
            |(index, class)| given[index + classes.dropped.partition_point(|dropped| dropped < class)];
        Self(Some(classes.iter().enumerate().map(of_class).collect()))
    }

    /// The prior of each class, normalised to a sum of 1. `totals`, the total weight of each class, is used if no
    /// priors were set.
    pub(crate) fn probabilities(&self, totals: &[f64]) -> Result<Vec<f64>> {
        if let Some(given) = &self.0 {
            require_length("priors", given.len(), totals.len())?;
            given
                .iter()
                .try_for_each(|&prior| require(prior >= 0.0, "a prior", prior, "finite and not negative"))?;
        }
        let sizes = self.0.as_deref().unwrap_or(totals);
        let sum: f64 = sizes.iter().sum();
        require_positive("the sum of the priors", sum)?;
        Ok(sizes.iter().map(|size| size / sum).collect())
    }

    pub(crate) fn describe(&self, description: Description) -> Description {
        let Some(given) = &self.0 else { return description };
        let listed = Vec::from_iter(given.iter().map(|&prior| number(prior))).join(" : ");
        description.with_option(format!("priors {listed}"))
    }
}

/// Defines the setter and the getter of a model with the field `priors`.
macro_rules! prior_settings {
    () => {
        /// Sets the prior probability of each class, in the order of the sorted classes. The values are normalised to a
        /// sum of 1, and a class with a prior of 0 is never predicted. The default is each class's fraction of the
        /// total weight.
        #[doc(alias("prior", "class_prior"))]
        #[must_use]
        pub fn with_priors(self, priors: impl IntoIterator<Item = f64>) -> Self {
            self.changed(|model| model.priors.0 = Some(priors.into_iter().collect()))
        }

        /// The class priors as given to [`Self::with_priors`], or `None` if they were not set.
        pub fn priors(&self) -> Option<&[f64]> {
            self.priors.0.as_deref()
        }
    };
}
pub(crate) use prior_settings;

/// Implements the probability methods of [`Classifier`](super::Classifier) for a model whose scores are
/// log-probabilities, up to a constant in each row.
macro_rules! posterior_probabilities {
    () => {
        fn probabilities_of_features(&self, x: &Features<'_>) -> $crate::error::Result<ndarray::Array2<f64>> {
            Ok($crate::classifier::scores::log_probabilities(self.score_features(x)?).mapv_into(f64::exp))
        }

        fn supports_probabilities(&self) -> bool {
            true
        }
    };
}
pub(crate) use posterior_probabilities;
