//! How the neighbours of a row vote on its class.

use super::shortlist::Neighbor;
use crate::numeric::vector::largest;

/// A class whose votes are within this fraction of the most ties with the winner, so that rounding breaks no tie.
const VOTE_ROUNDING: f64 = 1e-13;

/// How the vote of each neighbour is weighted in a [`Knn`](super::Knn).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub enum Weighting {
    /// A vote does not depend on the neighbour's distance.
    #[default]
    Uniform,
    /// A vote is proportional to 1/distance. If some neighbours are at a distance of 0, only they vote.
    Distance,
}

impl Weighting {
    /// Writes each class's fraction of the votes to `fractions`. For votes by distance, `neighbors` must come nearest first. `targets` has
    /// the class of each training row.
    pub(super) fn vote(
        self,
        neighbors: impl Iterator<Item = Neighbor>,
        targets: &[usize],
        fractions: &mut [f64],
    ) {
        fractions.fill(0.0);
        let mut nearest = f64::INFINITY;
        for Neighbor { row, distance, weight } in neighbors {
            nearest = nearest.min(distance);
            let is_discounted = self == Self::Distance && distance > nearest;
            fractions[targets[row]] += if is_discounted { weight * nearest / distance } else { weight };
        }
        let most = largest(fractions.iter().copied());
        fractions
            .iter_mut()
            .filter(|votes| **votes > most * (1.0 - VOTE_ROUNDING))
            .for_each(|votes| *votes = most);
        let total: f64 = fractions.iter().sum();
        fractions.iter_mut().for_each(|fraction| *fraction /= total);
    }
}
