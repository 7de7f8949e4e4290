//! The rows that may still be among the neighbours of one query.

/// Weights that fall short of k by less than this share do so by rounding.
pub(super) const WEIGHT_ROUNDING: f64 = 1e-9;
/// Squared distances that differ by less than this fraction are equal but for rounding, such as a scaler's.
const TIE_ROUNDING: f64 = 1e-9;
/// A list is pruned once it has grown by this many rows, or by half of those that stayed.
const MIN_GROWTH: usize = 4;

/// One of the training rows that are nearest to a query.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Neighbor {
    pub(super) row: usize,
    pub(super) distance: f64,
    pub(super) weight: f64,
}

impl Neighbor {
    /// Its row in the training input.
    pub fn row(&self) -> usize {
        self.row
    }

    /// Its distance from the query.
    pub fn distance(&self) -> f64 {
        self.distance
    }

    /// How many of the k neighbours it is: its weight or, for the last, as much of that as was left.
    pub fn weight(&self) -> f64 {
        self.weight
    }
}

/// What becomes of the rows that tie at the k-th distance.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Ties {
    /// They are taken in the order of the training rows, until there are k neighbours.
    Earliest,
    /// All are neighbours, and share what is left of k.
    Share,
}

/// The rows that tie with the k-th neighbour, and how much each row counts.
pub(super) struct Tie {
    /// The smallest of their squared distances.
    start: f64,
    /// The fraction of its weight with which each of them counts.
    fraction: f64,
}

impl Tie {
    /// The largest squared distance that ties with `square`.
    pub(super) fn end(square: f64) -> f64 {
        square * (1.0 + TIE_ROUNDING)
    }

    /// For a k-th neighbour at this `square`. `rows` gives the square and the weight of all rows up to [`Self::end`].
    pub(super) fn new(square: f64, wanted: f64, rows: impl Iterator<Item = (f64, f64)>) -> Self {
        let start = square * (1.0 - TIE_ROUNDING);
        let [mut nearer, mut tied] = [0.0; 2];
        for (square, weight) in rows {
            if square < start {
                nearer += weight;
            } else {
                tied += weight;
            }
        }
        Self { start, fraction: ((wanted - nearer) / tied).min(1.0) }
    }

    /// How many of the k neighbours a row is.
    pub(super) fn weight(&self, square: f64, weight: f64) -> f64 {
        if square < self.start { weight } else { self.fraction * weight }
    }
}

/// A row whose square is between two bounds. They are equal once it is known.
#[derive(Clone, Copy)]
pub(super) struct Candidate {
    pub row: usize,
    pub least: f64,
    pub most: f64,
}

pub(super) struct Shortlist<'a> {
    weights: &'a [f64],
    /// k.
    wanted: f64,
    ties: Ties,
    candidates: Vec<Candidate>,
    /// The length at which the list is next pruned.
    room: usize,
    /// No neighbour has a larger square.
    pub limit: f64,
}

impl<'a> Shortlist<'a> {
    pub(super) fn new(weights: &'a [f64], count: usize, ties: Ties) -> Self {
        Self {
            weights,
            wanted: count as f64,
            ties,
            candidates: Vec::new(),
            room: count + MIN_GROWTH,
            limit: f64::INFINITY,
        }
    }

    /// `square` gives the exact one of a row. It is asked only if the bounds leave too many rows in doubt.
    #[inline]
    pub(super) fn offer(&mut self, candidate: Candidate, square: &mut impl FnMut(usize) -> f64) {
        if candidate.least > self.limit {
            return;
        }
        self.candidates.push(candidate);
        if self.candidates.len() >= self.room {
            let needed = self.prune();
            if self.candidates.len() > 2 * needed + MIN_GROWTH {
                self.settle(square);
            }
            self.room = self.candidates.len() + MIN_GROWTH.max(self.candidates.len() / 2);
        }
    }

    /// The neighbours, nearest first, with their squares in place of their distances.
    pub(super) fn finish(mut self, square: &mut impl FnMut(usize) -> f64) -> Vec<Neighbor> {
        self.prune();
        let needed = self.settle(square);
        if self.ties == Ties::Share {
            let rows = self.candidates.iter().map(|candidate| (candidate.most, self.weights[candidate.row]));
            let tie = Tie::new(self.candidates[needed - 1].most, self.wanted, rows);
            let neighbor = |&Candidate { row, most, .. }: &Candidate| Neighbor {
                row,
                distance: most,
                weight: tie.weight(most, self.weights[row]),
            };
            return self.candidates.iter().map(neighbor).collect();
        }
        let mut left = self.wanted;
        let neighbor = |&Candidate { row, most, .. }: &Candidate| {
            let weight = self.weights[row].min(left);
            left -= weight;
            Neighbor { row, distance: most, weight }
        };
        self.candidates.iter().map(neighbor).collect()
    }

    /// Drops the rows that are surely too far, and returns how many it takes to reach k.
    fn prune(&mut self) -> usize {
        self.candidates.sort_unstable_by_key(|candidate| (candidate.most.to_bits(), candidate.row));
        let mut total = 0.0;
        let completes = |candidate: &Candidate| {
            total += self.weights[candidate.row];
            total >= self.wanted * (1.0 - WEIGHT_ROUNDING)
        };
        let Some(last) = self.candidates.iter().position(completes) else { return self.candidates.len() };
        self.limit = Tie::end(self.candidates[last].most);
        self.candidates.retain(|candidate| candidate.least <= self.limit);
        last + 1
    }

    /// Keeps only the nearest rows, by their exact squares, and returns how many it takes to reach k.
    fn settle(&mut self, square: &mut impl FnMut(usize) -> f64) -> usize {
        for candidate in self.candidates.iter_mut().filter(|candidate| candidate.least < candidate.most) {
            candidate.most = square(candidate.row);
            candidate.least = candidate.most;
        }
        let needed = self.prune();
        if self.ties == Ties::Earliest {
            self.candidates.truncate(needed);
        }
        needed
    }
}
