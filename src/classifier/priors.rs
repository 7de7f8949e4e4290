//! How likely each class is before any feature is seen.

use super::description::Description;
use crate::{
    error::{Result, require, require_length, require_positive},
    labels::classes::{Classes, Label},
    util::print::number,
};

/// The score of a class that is ruled out. Its probability is 0, and differences of scores stay finite.
pub(crate) const RULED_OUT: f64 = -1e300;

/// The logarithm of a prior, which is finite also for one of 0.
pub(crate) fn log_prior(prior: f64) -> f64 {
    prior.ln().max(RULED_OUT)
}

/// `None` stands for each class's share of the weight.
#[derive(Clone, Debug, Default)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct Priors(pub Option<Vec<f64>>);

impl Priors {
    /// The priors of the `classes` alone, if they were given also for labels whose rows all weigh 0.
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

    /// The share of each class, given its total weight.
    pub(crate) fn shares(&self, totals: &[f64]) -> Result<Vec<f64>> {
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
        let listed = |given: &Vec<f64>| Vec::from_iter(given.iter().map(|&prior| number(prior))).join(" : ");
        self.0
            .iter()
            .map(|given| format!("priors {}", listed(given)))
            .fold(description, Description::with_option)
    }
}

/// The setter and the getter of a model with the field `priors`.
macro_rules! prior_settings {
    () => {
        /// Sets how likely each class is beforehand, in the order of the sorted classes. The numbers are scaled to a
        /// sum of 1, and a 0 rules its class out. The default is each class's share of the weight.
        #[must_use]
        pub fn with_priors(self, priors: impl IntoIterator<Item = f64>) -> Self {
            self.changed(|model| model.priors.0 = Some(priors.into_iter().collect()))
        }

        /// The priors, if they were set.
        pub fn priors(&self) -> Option<&[f64]> {
            self.priors.0.as_deref()
        }
    };
}
pub(crate) use prior_settings;

/// The methods of [`Classifier`](super::Classifier) for a model whose scores are the logarithms of its probabilities, but for
/// a constant in each row.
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
