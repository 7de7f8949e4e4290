//! The rows that may still be among the neighbours of one query.

/// A total weight that falls short of k by less than this fraction counts as k, as the difference is rounding error.
pub(super) const WEIGHT_ROUNDING: f64 = 1e-9;
/// Squared distances that differ by less than this fraction count as tied, so that rounding, such as a scaler's, does
/// not break a tie.
const TIE_ROUNDING: f64 = 1e-9;
/// The minimum number of candidates that are added between two prunings, since each pruning reads the whole list. A longer
/// list is pruned when it has grown by half.
const MIN_GROWTH: usize = 8;

/// One of the training rows that are nearest to a query.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Neighbor {
    pub(super) row: usize,
    pub(super) distance: f64,
    pub(super) weight: f64,
}

impl Neighbor {
    /// The index of this neighbour's row in the training input.
    pub fn row(&self) -> usize {
        self.row
    }

    /// The distance from this neighbour to the query.
    pub fn distance(&self) -> f64 {
        self.distance
    }

    /// How many of the k neighbours this row counts as: its sample weight or, for the last neighbour, as much of that
    /// weight as is needed to reach k.
    pub fn weight(&self) -> f64 {
        self.weight
    }
}

/// How rows that tie at the k-th distance are handled.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Ties {
    /// Tied rows are taken in training order until there are k neighbours.
    Earliest,
    /// All tied rows are neighbours, and divide the weight that remains of k.
    Split,
    /// Ties are split, but the neighbours may come in any order and with rough distances, which uniform votes ignore.
    SplitUnmeasured,
}

/// The rows that tie with the k-th neighbour, and how much each of them counts.
pub(super) struct Tie {
    /// The smallest squared distance that counts as tied.
    start: f64,
    /// The fraction of its weight with which each tied row counts.
    fraction: f64,
}

impl Tie {
    /// The largest squared distance that ties with `square`.
    pub(super) fn end(square: f64) -> f64 {
        square * (1.0 + TIE_ROUNDING)
    }

    /// Resolves the tie for a `k`-th neighbour at the squared distance `square`. `rows` yields the squared distance and
    /// the weight of every row up to [`Self::end`].
    pub(super) fn new(square: f64, k: f64, rows: impl Iterator<Item = (f64, f64)>) -> Self {
        let start = square * (1.0 - TIE_ROUNDING);
        let [mut nearer, mut tied] = [0.0; 2];
        for (square, weight) in rows {
            if square < start {
                nearer += weight;
            } else {
                tied += weight;
            }
        }
        Self { start, fraction: ((k - nearer) / tied).min(1.0) }
    }

    /// How many of the k neighbours a row with the squared distance `square` and this `weight` counts as.
    pub(super) fn weight(&self, square: f64, weight: f64) -> f64 {
        if square < self.start { weight } else { self.fraction * weight }
    }
}

/// A training row, with bounds on its squared distance from the query. They are equal once the exact value is known.
#[derive(Clone, Copy)]
pub(super) struct Candidate {
    pub row: usize,
    pub lower: f64,
    pub upper: f64,
}

/// The candidate neighbours of one query.
pub(super) struct Shortlist<'a> {
    weights: &'a [f64],
    /// The number of neighbours: the total weight to collect.
    k: f64,
    ties: Ties,
    candidates: Vec<Candidate>,
    /// The number of candidates at which the list is next pruned.
    prune_at: usize,
    /// An upper bound on the squared distance of any neighbour.
    pub limit: f64,
}

impl<'a> Shortlist<'a> {
    pub(super) fn new(weights: &'a [f64], count: usize, ties: Ties) -> Self {
        Self {
            weights,
            k: count as f64,
            ties,
            candidates: Vec::new(),
            prune_at: count + MIN_GROWTH,
            limit: f64::INFINITY,
        }
    }

    /// Adds `candidate`, unless it is certainly too distant. `square` computes a row's exact squared distance, and is
    /// called only if the bounds leave too many rows undecided.
    #[inline]
    pub(super) fn offer(&mut self, candidate: Candidate, square: &mut impl FnMut(usize) -> f64) {
        if candidate.lower > self.limit {
            return;
        }
        self.candidates.push(candidate);
        if self.candidates.len() >= self.prune_at {
            let needed = self.prune();
            let may_drop_more = || {
                self.ties == Ties::Earliest
                    || self.candidates.iter().any(|candidate| candidate.lower < candidate.upper)
            };
            if self.candidates.len() > 2 * needed + MIN_GROWTH && may_drop_more() {
                self.prune_exactly(square);
            }
            self.prune_at = self.candidates.len() + MIN_GROWTH.max(self.candidates.len() / 2);
        }
    }

    /// Returns the neighbours, nearest first. Their `distance` fields hold squared distances, which `square` computes
    /// exactly for a row.
    pub(super) fn finish(mut self, square: &mut impl FnMut(usize) -> f64) -> Vec<Neighbor> {
        let needed = self.prune();
        if self.ties == Ties::SplitUnmeasured && needed == self.candidates.len() && self.has_unit_weights() {
            // Exactly k rows remain, so they are the neighbours, whatever their exact distances.
            let neighbor =
                |&Candidate { row, upper, .. }: &Candidate| Neighbor { row, distance: upper, weight: 1.0 };
            return self.candidates.iter().map(neighbor).collect();
        }
        let needed = self.prune_exactly(square);
        if self.ties != Ties::Earliest {
            let rows = self.candidates.iter().map(|candidate| (candidate.upper, self.weights[candidate.row]));
            let tie = Tie::new(self.candidates[needed - 1].upper, self.k, rows);
            let neighbor = |&Candidate { row, upper, .. }: &Candidate| Neighbor {
                row,
                distance: upper,
                weight: tie.weight(upper, self.weights[row]),
            };
            return self.candidates.iter().map(neighbor).collect();
        }
        let mut left = self.k;
        let neighbor = |&Candidate { row, upper, .. }: &Candidate| {
            let weight = self.weights[row].min(left);
            left -= weight;
            Neighbor { row, distance: upper, weight }
        };
        self.candidates.iter().map(neighbor).collect()
    }

    fn has_unit_weights(&self) -> bool {
        self.candidates
            .iter()
            .all(|candidate| self.weights[candidate.row] == 1.0 && candidate.upper.is_finite())
    }

    /// Drops the candidates that are certainly too distant, and returns the number of rows that are needed to reach a
    /// weight of k.
    fn prune(&mut self) -> usize {
        let count = self.k as usize;
        if self.candidates.len() >= count {
            let (nearer, last, _) =
                self.candidates.select_nth_unstable_by_key(count - 1, |candidate| candidate.upper.to_bits());
            if nearer.iter().chain([&*last]).all(|candidate| self.weights[candidate.row] == 1.0) {
                self.limit = Tie::end(last.upper);
                self.candidates.retain(|candidate| candidate.lower <= self.limit);
                return count;
            }
        }
        self.sort_and_prune()
    }

    /// Does what [`Self::prune`] does, for any weights, and leaves the candidates in order.
    fn sort_and_prune(&mut self) -> usize {
        self.candidates.sort_unstable_by_key(|candidate| (candidate.upper.to_bits(), candidate.row));
        let mut total = 0.0;
        let completes = |candidate: &Candidate| {
            total += self.weights[candidate.row];
            total >= self.k * (1.0 - WEIGHT_ROUNDING)
        };
        let Some(last) = self.candidates.iter().position(completes) else { return self.candidates.len() };
        self.limit = Tie::end(self.candidates[last].upper);
        self.candidates.retain(|candidate| candidate.lower <= self.limit);
        last + 1
    }

    /// A row below this squared distance is nearer than all that tie with the k-th, so a uniform vote does not need its
    /// exact distance. It is −∞ if every distance is needed.
    fn surely_inside(&mut self) -> f64 {
        let count = self.k as usize;
        if self.ties != Ties::SplitUnmeasured || self.candidates.len() < count || !self.has_unit_weights() {
            return f64::NEG_INFINITY;
        }
        let last = self.candidates.select_nth_unstable_by(count - 1, |a, b| a.lower.total_cmp(&b.lower)).1;
        last.lower * (1.0 - TIE_ROUNDING)
    }

    /// Computes the exact squared distances that are needed with `square`, and keeps only the nearest rows. Returns the number of rows
    /// that are needed to reach a weight of k.
    fn prune_exactly(&mut self, square: &mut impl FnMut(usize) -> f64) -> usize {
        let surely_inside = self.surely_inside();
        let is_undecided = |candidate: &&mut Candidate| {
            candidate.lower < candidate.upper && candidate.upper >= surely_inside
        };
        for candidate in self.candidates.iter_mut().filter(is_undecided) {
            candidate.upper = square(candidate.row);
            candidate.lower = candidate.upper;
        }
        let needed = self.sort_and_prune();
        if self.ties == Ties::Earliest {
            self.candidates.truncate(needed);
        }
        needed
    }
}
