//! How the neighbours of a row vote on its class.

use super::shortlist::Neighbor;

/// How much the vote of a neighbour counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub enum Weighting {
    /// As much as any other.
    #[default]
    Uniform,
    /// 1/distance. If some neighbours are at a distance of 0, they alone vote.
    Distance,
}

impl Weighting {
    /// Writes each class's share of the votes of `neighbors`, which come nearest first.
    pub(super) fn vote(
        self,
        neighbors: impl Iterator<Item = Neighbor>,
        targets: &[usize],
        shares: &mut [f64],
    ) {
        shares.fill(0.0);
        let mut nearest = f64::INFINITY;
        for Neighbor { row, distance, weight } in neighbors {
            nearest = nearest.min(distance);
            let fades = self == Self::Distance && distance > nearest;
            shares[targets[row]] += if fades { weight * nearest / distance } else { weight };
        }
        let total: f64 = shares.iter().sum();
        shares.iter_mut().for_each(|share| *share /= total);
    }
}
