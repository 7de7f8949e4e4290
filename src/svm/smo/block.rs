//! Second-order SMO on the block of the working set.
//!
//! A step makes two passes in vectors: one applies the last step to the residuals and finds the row
//! that most wants to rise, and one finds the partner with which the objective falls furthest.

use std::ops::Range;

use rayon::prelude::*;

use super::{
    cache::Cache,
    parking::Parking,
    problem::{State, Violation, masks},
};
use crate::linalg::{
    aligned::Aligned,
    simd::{PADDING, Real, Simd, dispatch, lanes, vectors, vectors_mut},
    vector::gather,
};
use crate::{
    Result,
    svm::kernel::{
        gram::{Gram, READ_COST},
        terms::Terms,
    },
};

pub(super) struct Block<T> {
    /// The row in each place. A group is padded to whole vectors by repeating its last row.
    rows: Vec<usize>,
    /// The places that are not padding, for each group.
    groups: Vec<Range<usize>>,
    /// The kernel between all places. Lines are padded, or they would all compete for the same cache sets.
    kernel: Aligned<T>,
    /// Whether `kernel` is left from a round with the same rows.
    filled: bool,
    beta: Vec<f64>,
    bounds: Vec<(f64, f64)>,
    /// Residuals less their group's level, which keeps small gaps exact in `f32`.
    residuals: Aligned<T>,
    /// The two masks of [`State::masks`].
    masks: [Aligned<T>; 2],
    diagonal: Aligned<T>,
}

/// A step that raises β in place `up` and lowers it in place `down`.
#[derive(Clone, Copy, Default)]
struct Step {
    up: usize,
    down: usize,
    length: f64,
}

impl<T: Real> Block<T> {
    pub(super) fn new() -> Self {
        let [kernel, residuals, rising, falling, diagonal] = std::array::from_fn(|_| Aligned::default());
        let (rows, groups, beta, bounds) = Default::default();
        Self {
            rows,
            groups,
            kernel,
            filled: false,
            beta,
            bounds,
            residuals,
            masks: [rising, falling],
            diagonal,
        }
    }

    /// Takes all but the kernel from `state`. The residuals are multiplied by `boldness`, which is
    /// over-relaxation within the constraints: below 2, the block's optimum still lowers the objective.
    pub(super) fn load(&mut self, state: &State<'_>, set: &[usize], violation: &Violation, boldness: f64) {
        let problem = state.problem;
        let last = std::mem::take(&mut self.rows);
        self.groups.clear();
        for group in set.chunk_by(|&a, &b| problem.group(a) == problem.group(b)) {
            self.groups.push(self.rows.len()..self.rows.len() + group.len());
            self.rows.extend_from_slice(group);
            self.rows.resize(self.rows.len().next_multiple_of(PADDING), group[group.len() - 1]);
        }
        self.filled = self.rows == last;
        let size = self.rows.len();
        self.kernel.reuse(size * (size + PADDING));
        self.beta = self.rows.iter().map(|&row| state.beta[row]).collect();
        self.bounds = self.beta.iter().map(|&beta| (beta, beta)).collect();
        for place in self.groups.iter().flat_map(Range::clone) {
            self.bounds[place] = problem.bounds(self.rows[place]);
        }
        [&mut self.residuals, &mut self.diagonal]
            .into_iter()
            .chain(&mut self.masks)
            .for_each(|v| v.reuse(size));
        let levels = violation.groups.map(|group| group.level());
        for place in 0..size {
            let row = self.rows[place];
            self.residuals[place] = T::of(boldness * (state.residuals[row] - levels[problem.group(row)]));
            self.set(place, self.beta[place]);
        }
    }

    #[inline(always)]
    fn set(&mut self, place: usize, beta: f64) {
        self.beta[place] = beta;
        let [rising, falling] = masks(beta, self.bounds[place]);
        (self.masks[0][place], self.masks[1][place]) = (T::of(rising.into()), T::of(falling.into()));
    }

    /// Fills in the kernel, taking a line from the cache where that is cheaper than computing it.
    pub(super) fn fill(&mut self, gram: &Gram<'_, T>, cache: &Cache<T>, parking: &Parking) {
        if self.filled {
            return;
        }
        let size = self.rows.len();
        let gathers = gram.cost > 1.0 + READ_COST * (parking.active.len() as f64 / size as f64).min(16.0);
        let (mut sources, mut lines, mut stored) = (Vec::new(), Vec::new(), Vec::new());
        for (&row, line) in self.rows.iter().zip(self.kernel.chunks_mut(size + PADDING)) {
            if let Some(values) = cache.get(row).filter(|_| gathers) {
                stored.push((values, line));
            } else {
                sources.push(row);
                lines.push(line);
            }
        }
        let places: Vec<usize> = self.rows.iter().map(|&row| parking.places[row]).collect();
        stored.into_par_iter().with_min_len(32).for_each(|(values, line)| gather(line, values, &places));
        gram.rows(&self.rows, sources, lines);
    }

    fn places(&self) -> impl Iterator<Item = usize> {
        self.groups.iter().flat_map(Range::clone)
    }

    /// The rows, each with its β.
    pub(super) fn solution(&self) -> impl Iterator<Item = (usize, f64)> {
        self.places().map(|place| (self.rows[place], self.beta[place]))
    }

    /// Updates the residuals of the block's own rows for the new β, from the kernel that it holds.
    pub(super) fn update(&self, gram: &Gram<'_, T>, state: &mut State<'_>) -> Result<()> {
        let stride = self.rows.len() + PADDING;
        let change = |place: usize| {
            (T::of(self.beta[place] - state.beta[self.rows[place]]), &self.kernel[place * stride..])
        };
        let stored = self.places().map(change).filter(|term| term.0 != T::ZERO).collect();
        let sums = gram.sum(&self.rows, Terms { stored, ..Terms::computed([]) });
        state.subtract(self.places().map(|place| (self.rows[place], sums[place])))
    }

    /// Steps until the block's gap is at most `goal`, and returns the number of steps.
    pub(super) fn solve(&mut self, goal: f64, max_steps: usize) -> usize {
        let size = self.rows.len();
        (0..size).for_each(|place| self.diagonal[place] = self.kernel[place * (size + PADDING + 1)]);
        dispatch!(|simd| self.solve_with(simd, goal, max_steps))
    }

    #[inline(always)]
    fn solve_with<S: Simd>(&mut self, simd: S, goal: f64, max_steps: usize) -> usize {
        let mut step = Step::default();
        for steps in 0..max_steps {
            let (mut best, mut best_gain) = (None, 0.0);
            for group in 0..self.groups.len() {
                let places = self.groups[group].start..self.groups[group].end.next_multiple_of(PADDING);
                let (up, highest) = self.apply_and_find_highest(simd, places.clone(), step);
                if highest.wide().is_finite() {
                    let (down, gain, gap) = self.find_partner(simd, places, up, highest);
                    if gap > goal && gain > best_gain {
                        (best, best_gain) = (Some((up, down)), gain);
                    }
                }
            }
            let Some((up, down)) = best else { return steps };
            step = self.take_step(up, down);
        }
        max_steps
    }

    #[inline(always)]
    fn line<S: Simd>(
        simd: S,
        kernel: &[T],
        size: usize,
        place: usize,
        places: Range<usize>,
    ) -> &[T::Vector<S>] {
        vectors(simd, &kernel[place * (size + PADDING)..][places])
    }

    #[inline(always)]
    fn apply_and_find_highest<S: Simd>(&mut self, simd: S, places: Range<usize>, step: Step) -> (usize, T) {
        let size = self.rows.len();
        let up = Self::line(simd, &self.kernel, size, step.up, places.clone());
        let down = Self::line(simd, &self.kernel, size, step.down, places.clone());
        let rising = vectors(simd, &self.masks[0][places.clone()]);
        let (length, mut search) = (T::splat(simd, T::of(step.length)), Search::<T, S>::new(simd));
        let residuals = vectors_mut(simd, &mut self.residuals[places.clone()]);
        for ((residual, &mask), (&up, &down)) in residuals.iter_mut().zip(rising).zip(up.iter().zip(down)) {
            *residual = T::vfma(simd, length, T::vsub(simd, down, up), *residual);
            search.offer(simd, T::vadd(simd, *residual, mask));
        }
        let (at, highest) = search.best(simd);
        (places.start + at, highest)
    }

    /// The best partner of `up`, twice the gain of an unbounded step with it, and the group's gap.
    #[inline(always)]
    fn find_partner<S: Simd>(
        &self,
        simd: S,
        places: Range<usize>,
        up: usize,
        highest: T,
    ) -> (usize, f64, f64) {
        let line = Self::line(simd, &self.kernel, self.rows.len(), up, places.clone());
        let residuals = vectors(simd, &self.residuals[places.clone()]);
        let falling = vectors(simd, &self.masks[1][places.clone()]);
        let diagonal = vectors(simd, &self.diagonal[places.clone()]);
        let (zero, minus_two) = (T::splat(simd, T::ZERO), T::splat(simd, T::of(-2.0)));
        let (highest, own) = (T::splat(simd, highest), T::splat(simd, self.diagonal[up]));
        let floor = T::splat(simd, T::of(self.least_curvature(up)));
        let (mut search, mut widest) = (Search::<T, S>::new(simd), zero);
        for ((&residual, &mask), (&other, &between)) in
            residuals.iter().zip(falling).zip(diagonal.iter().zip(line))
        {
            let gap = T::vmax(simd, T::vsub(simd, highest, T::vadd(simd, residual, mask)), zero);
            let curvature = T::vfma(simd, minus_two, between, T::vadd(simd, own, other));
            widest = T::vmax(simd, widest, gap);
            search.offer(simd, T::vdiv(simd, T::vmul(simd, gap, gap), T::vmax(simd, curvature, floor)));
        }
        let (at, gain) = search.best(simd);
        (places.start + at, gain.wide(), T::largest(simd, widest).wide())
    }

    /// What stands in for a curvature that is negative or lost in rounding.
    #[inline(always)]
    fn least_curvature(&self, place: usize) -> f64 {
        T::EPSILON * self.diagonal[place].wide().abs() + if T::SINGLE { 1e-25 } else { 1e-280 }
    }

    #[inline(always)]
    fn take_step(&mut self, up: usize, down: usize) -> Step {
        let between = self.kernel[up * (self.rows.len() + PADDING) + down].wide();
        let curvature = self.diagonal[up].wide() + self.diagonal[down].wide() - 2.0 * between;
        let gap = self.residuals[up].wide() - self.residuals[down].wide();
        let (top, bottom) = (self.bounds[up].1, self.bounds[down].0);
        let (room_up, room_down) = (top - self.beta[up], self.beta[down] - bottom);
        let length = (gap / curvature.max(self.least_curvature(up))).min(room_up).min(room_down);
        // A β that only rounding keeps from its bound would pass for a free support vector.
        let reach = length * (1.0 + 1e-13);
        self.set(up, if reach >= room_up { top } else { self.beta[up] + length });
        self.set(down, if reach >= room_down { bottom } else { self.beta[down] - length });
        Step { up, down, length }
    }
}

/// The running maximum of a sequence of vectors, and where it is.
struct Search<T: Real, S: Simd> {
    values: T::Vector<S>,
    places: T::Vector<S>,
    next: T::Vector<S>,
}

impl<T: Real, S: Simd> Search<T, S> {
    #[inline(always)]
    fn new(simd: S) -> Self {
        let counting: [T; PADDING] = std::array::from_fn(|lane| T::of(lane as f64));
        let first = vectors(simd, &counting)[0];
        Self { values: T::splat(simd, T::of(f64::NEG_INFINITY)), places: first, next: first }
    }

    #[inline(always)]
    fn offer(&mut self, simd: S, values: T::Vector<S>) {
        self.places = T::if_greater(simd, [values, self.values], self.next, self.places);
        self.values = T::vmax(simd, values, self.values);
        self.next = T::vadd(simd, self.next, T::splat(simd, T::of(lanes::<T, S>(simd) as f64)));
    }

    #[inline(always)]
    fn best(&self, simd: S) -> (usize, T) {
        let value = T::largest(simd, self.values);
        let places =
            T::if_greater(simd, [T::splat(simd, value), self.values], T::splat(simd, T::ZERO), self.places);
        (T::largest(simd, places).wide() as u32 as usize, value)
    }
}
