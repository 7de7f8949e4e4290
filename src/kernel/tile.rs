//! Kernel values for one strip of targets and a batch of sources, small enough to stay in the L1 cache while the caller
//! uses them.

use std::f64::consts::LOG2_E;

use super::{
    function::{Function, Kind},
    points::Points,
};
use crate::{
    numeric::{
        aligned::Aligned,
        math::{exp2, tanh},
        simd::{Real, Simd, dispatch, vectors, vectors_mut},
    },
    tiles::strip::{BATCH, STRIP_VECTORS, Strip, strip_width},
};

pub(super) struct Tile<T> {
    /// The maximum number of targets, which is the length of a line of values.
    pub width: usize,
    strip: Strip<T>,
    targets: Vec<usize>,
    /// For RBF, each target's term of the exponent.
    exponents: Aligned<T>,
    /// For a custom kernel, the dense targets and then one dense source.
    dense: Vec<f64>,
    values: Aligned<T>,
}

impl<T: Real> Tile<T> {
    pub(super) fn new() -> Self {
        let width = strip_width::<T>();
        let exponents = Aligned::zeros(width);
        let values = Aligned::zeros(BATCH * width);
        Self { width, strip: Strip::new(), targets: Vec::new(), exponents, dense: Vec::new(), values }
    }

    /// Loads the `targets` of `points`. `is_square` says that the sources will be rows of `points` too.
    pub(super) fn load(
        &mut self,
        function: &Function,
        points: &Points<'_, T>,
        targets: &[usize],
        is_square: bool,
    ) {
        self.targets.clear();
        self.targets.extend_from_slice(targets);
        match points {
            Points::Packed { rows, by_differences } => {
                if is_square && !by_differences {
                    self.strip.load_among(rows, targets);
                } else {
                    self.strip.load(rows, targets);
                }
                // Lanes past the last target repeat it, which keeps their values finite.
                let lanes = targets.iter().chain(targets.last().into_iter().cycle());
                for (exponent, &target) in self.exponents.iter_mut().zip(lanes) {
                    *exponent = T::of(-LOG2_E * function.gamma * rows.squares[target]);
                }
            }
            Points::Plain { x, .. } if function.kind != Kind::Precomputed => {
                self.dense.clear();
                self.dense.resize((targets.len() + 1) * x.ncols(), 0.0);
                let mut reader = x.reader();
                for (out, &target) in self.dense.chunks_mut(x.ncols()).zip(targets) {
                    reader.row(target).for_each(|column, value| out[column] = value);
                }
            }
            Points::Plain { .. } => {}
        }
    }

    /// Computes a line of [`Self::width`] kernel values for each of `sources`, against the loaded targets. Values past
    /// the last target are meaningless.
    pub(super) fn evaluate(
        &mut self,
        function: &Function,
        loaded: &Points<'_, T>,
        points: &Points<'_, T>,
        sources: &[usize],
    ) -> &mut [T] {
        let length = sources.len() * self.width;
        match (loaded, points) {
            (Points::Packed { rows: loaded, .. }, Points::Packed { rows, by_differences }) => {
                if *by_differences {
                    self.strip.distances(loaded, rows, sources, &mut self.values);
                } else {
                    self.strip.products(rows, sources, &mut self.values);
                }
                let squares = (!by_differences).then_some(&rows.squares[..]);
                dispatch!(|simd| self.finish(simd, function, squares, sources));
            }
            // The matrix of the training rows is symmetric, and its rows are faster to read than its columns.
            (Points::Plain { columns: own, .. }, Points::Plain { x, .. })
                if !own.is_empty() && x.nrows() > 0 =>
            {
                let columns = Vec::from_iter(self.targets.iter().map(|&target| own[target]));
                x.gather(sources.iter().copied(), &columns, &mut self.values, self.width);
            }
            (Points::Plain { x: loaded, .. }, Points::Plain { x, columns }) => {
                let mut reader = x.reader();
                for (line, &source) in self.values.chunks_mut(self.width).zip(sources) {
                    if let Kind::Custom(closure) = &function.kind {
                        let (targets, dense) = self.dense.split_at_mut(self.targets.len() * x.ncols());
                        dense.fill(0.0);
                        reader.row(source).for_each(|column, value| dense[column] = value);
                        for (out, target) in line.iter_mut().zip(targets.chunks(x.ncols())) {
                            *out = T::of(closure.0(target, dense));
                        }
                    } else {
                        for (out, &target) in line.iter_mut().zip(&self.targets) {
                            *out = T::of(loaded.get(target, columns[source]));
                        }
                    }
                }
            }
            _ => unreachable!("one kernel prepares both sides"),
        }
        &mut self.values[..length]
    }

    /// Turns the tile's dot products into kernel values. If `squares` is `None`, the tile holds squared distances
    /// instead.
    #[inline(always)]
    fn finish<S: Simd>(&mut self, simd: S, function: &Function, squares: Option<&[f64]>, sources: &[usize]) {
        let filled = self.strip.filled_vectors(simd).min(STRIP_VECTORS);
        let lines = vectors_mut(simd, &mut self.values).as_chunks_mut::<STRIP_VECTORS>().0;
        let gamma = T::splat(simd, T::of(function.gamma));
        let coef0 = T::splat(simd, T::of(function.coef0));
        let rate = -LOG2_E * function.gamma;
        for (line, &source) in lines.iter_mut().zip(sources) {
            match (&function.kind, squares) {
                (Kind::Rbf, Some(squares)) => {
                    let own = T::splat(simd, T::of(rate * squares[source]));
                    let factor = T::splat(simd, T::of(-2.0 * rate));
                    for (value, &other) in line[..filled].iter_mut().zip(vectors(simd, &self.exponents)) {
                        *value = exp2::<T, S>(simd, T::vfma(simd, *value, factor, T::vadd(simd, own, other)));
                    }
                }
                (Kind::Rbf, None) => {
                    for value in &mut line[..filled] {
                        *value = exp2::<T, S>(simd, T::vmul(simd, *value, T::splat(simd, T::of(rate))));
                    }
                }
                (Kind::Sigmoid, _) => {
                    for value in &mut line[..filled] {
                        *value = tanh::<T, S>(simd, T::vfma(simd, *value, gamma, coef0));
                    }
                }
                (&Kind::Polynomial(degree), _) => {
                    for value in &mut line[..filled] {
                        let base = T::vfma(simd, *value, gamma, coef0);
                        // Square and multiply, from the degree's highest bit down.
                        *value = base;
                        for bit in (0..degree.ilog2()).rev() {
                            *value = T::vmul(simd, *value, *value);
                            if degree >> bit & 1 == 1 {
                                *value = T::vmul(simd, *value, base);
                            }
                        }
                    }
                }
                _ => {}
            }
        }
    }
}
