//! Rows sorted by score, from which every curve and every weighted AUC is computed.

use rayon::prelude::*;

use super::{Counts, OperatingPoint, truth::Scored};

/// Rows in descending order of score. Ties are ordered by weight, so that the input order cannot change a sum.
pub(super) struct Ranking(Vec<Scored>);

/// The total positive and negative weight of the rows that have the same score.
pub(super) struct TieGroup {
    pub score: f64,
    pub positives: f64,
    pub negatives: f64,
}

impl Ranking {
    pub(super) fn new(mut rows: Vec<Scored>) -> Self {
        rows.par_sort_unstable_by(|a, b| {
            b.score.total_cmp(&a.score).then(a.signed_weight.total_cmp(&b.signed_weight))
        });
        Self(rows)
    }

    pub(super) fn tie_groups(&self) -> impl Iterator<Item = TieGroup> {
        self.0.chunk_by(|a, b| a.score == b.score).map(|rows| {
            let sum = |sign: f64| rows.iter().fold(0.0, |sum, row| sum + (sign * row.signed_weight).max(0.0));
            TieGroup { score: rows[0].score, positives: sum(1.0), negatives: sum(-1.0) }
        })
    }

    /// The weights of all positive and of all negative rows.
    pub(super) fn totals(&self) -> (f64, f64) {
        self.tie_groups().fold((0.0, 0.0), |(positives, negatives), group| {
            (positives + group.positives, negatives + group.negatives)
        })
    }

    /// The weighted fraction of pairs that are ranked correctly, where a tied pair counts as `tie`.
    pub(super) fn auc(&self, tie: f64) -> f64 {
        let ((positives, negatives), mut above, mut sum) = (self.totals(), 0.0, 0.0);
        for group in self.tie_groups() {
            sum += group.negatives * ((above + tie * group.positives) / positives);
            above += group.positives;
        }
        sum / negatives
    }

    /// The point at which no row is predicted positive, followed by one point for each distinct score.
    pub(super) fn points(&self) -> Vec<OperatingPoint> {
        let (positives, negatives) = self.totals();
        let mut counts =
            Counts { false_negatives: positives, true_negatives: negatives, ..Counts::default() };
        let above_all = if self.0.first().is_some_and(|row| row.score == f64::INFINITY) {
            f64::NAN
        } else {
            f64::INFINITY
        };
        let mut points =
            vec![OperatingPoint { threshold: above_all, counts, totals: (positives, negatives) }];
        for group in self.tie_groups() {
            counts.true_positives += group.positives;
            counts.false_positives += group.negatives;
            counts.false_negatives = positives - counts.true_positives;
            counts.true_negatives = negatives - counts.false_positives;
            points.push(OperatingPoint { threshold: group.score, counts, ..points[0] });
        }
        points
    }
}
