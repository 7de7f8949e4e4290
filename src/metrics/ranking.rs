//! Rows in order of score: what every curve and every weighted AUC is read from.

use rayon::prelude::*;

use super::{Counts, OperatingPoint, truth::Scored};

/// Rows by falling score. Ties are ordered by weight, so that row order cannot change a sum.
pub(super) struct Ranking(Vec<Scored>);

/// The rows that share one score.
pub(super) struct Level {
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

    pub(super) fn levels(&self) -> impl Iterator<Item = Level> {
        self.0.chunk_by(|a, b| a.score == b.score).map(|rows| {
            let sum = |sign: f64| rows.iter().fold(0.0, |sum, row| sum + (sign * row.signed_weight).max(0.0));
            Level { score: rows[0].score, positives: sum(1.0), negatives: sum(-1.0) }
        })
    }

    /// The weights of all positive and of all negative rows.
    pub(super) fn totals(&self) -> (f64, f64) {
        self.levels().fold((0.0, 0.0), |(positives, negatives), level| {
            (positives + level.positives, negatives + level.negatives)
        })
    }

    /// The share of pairs that are ranked rightly, with `tie` for a tied pair.
    pub(super) fn auc(&self, tie: f64) -> f64 {
        let ((positives, negatives), mut above, mut sum) = (self.totals(), 0.0, 0.0);
        for level in self.levels() {
            sum += level.negatives * ((above + tie * level.positives) / positives);
            above += level.positives;
        }
        sum / negatives
    }

    /// The point at which nothing is positive, and then one for each score.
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
        for level in self.levels() {
            counts.true_positives += level.positives;
            counts.false_positives += level.negatives;
            counts.false_negatives = positives - counts.true_positives;
            counts.true_negatives = negatives - counts.false_positives;
            points.push(OperatingPoint { threshold: level.score, counts, ..points[0] });
        }
        points
    }
}
