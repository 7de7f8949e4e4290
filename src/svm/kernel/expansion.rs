//! Sums Σⱼ βⱼ K(xⱼ, x) in `f64`: a model's scores.
//!
//! The machines of a model share their support vectors, so each kernel value is computed once and then
//! used by every sum that has it.

use ndarray::Array2;
use rayon::prelude::*;

use super::{
    points::Points,
    space::Space,
    tile::{BATCH, Tile},
};
use crate::linalg::{
    aligned::Aligned,
    simd::dispatch,
    strip::{add_lines, strip_width},
};

/// With more sums than this, their running totals would not stay in the cache, and most would have no term
/// in a batch. All kernel values of a strip are then kept, and each sum is taken in one go.
const MAX_RUNNING_SUMS: usize = 400;
/// A task has at least one strip, and about this many sources for all its strips.
const TASK_SOURCES: usize = 64;

/// One sum: the ascending positions of its points, and their coefficients.
pub(crate) type Sum<'a> = (&'a [usize], &'a [f64]);

/// What a thread needs to take the sums for one strip of targets after another.
pub(crate) struct Expansion<'a> {
    points: &'a Points<'a, f64>,
    sums: &'a [Sum<'a>],
    /// 0, 1, 2, …: the points that any sum has, and at least a strip of them.
    indices: &'a [usize],
    count: usize,
    tile: Tile<f64>,
    /// A line for each sum, or for each point.
    lines: Aligned<f64>,
    targets: Space<'a>,
}

impl Expansion<'_> {
    /// The targets of this strip.
    pub(crate) fn rows(&self) -> usize {
        self.targets.len()
    }

    /// Calls `visit` for each sum in turn, with its value for each target.
    pub(crate) fn for_each(&mut self, mut visit: impl FnMut(usize, &mut [f64])) {
        let loaded = self.targets.points();
        self.tile.load(self.targets.function, &loaded, &self.indices[..self.rows()]);
        if self.sums.len() <= MAX_RUNNING_SUMS {
            self.by_batches(&loaded, &mut visit);
        } else {
            self.by_sums(&loaded, &mut visit);
        }
    }

    fn by_batches(&mut self, loaded: &Points<'_, f64>, visit: &mut dyn FnMut(usize, &mut [f64])) {
        let width = self.tile.width;
        self.lines.reuse(self.sums.len() * width);
        self.lines.fill(0.0);
        let mut terms_done = vec![0; self.sums.len()];
        for sources in self.indices[..self.count].chunks(BATCH) {
            let first = sources[0];
            let values = self.tile.evaluate(self.targets.function, loaded, self.points, sources);
            let totals = self.lines.chunks_mut(width).zip(&mut terms_done);
            dispatch!(|simd| for ((positions, factors), (total, done)) in self.sums.iter().zip(totals) {
                let positions = &positions[*done..];
                let within = positions.iter().take_while(|&&at| at < first + BATCH).count();
                if within > 0 {
                    let terms = positions[..within].iter().zip(&factors[*done..]);
                    add_lines(simd, total, values, terms.map(|(at, &factor)| (at - first, factor)));
                    *done += within;
                }
            });
        }
        let rows = self.rows();
        self.lines.chunks_mut(width).enumerate().for_each(|(sum, total)| visit(sum, &mut total[..rows]));
    }

    fn by_sums(&mut self, loaded: &Points<'_, f64>, visit: &mut dyn FnMut(usize, &mut [f64])) {
        let width = self.tile.width;
        self.lines.reuse(self.count * width);
        for (sources, lines) in
            self.indices[..self.count].chunks(BATCH).zip(self.lines.chunks_mut(BATCH * width))
        {
            lines.copy_from_slice(self.tile.evaluate(self.targets.function, loaded, self.points, sources));
        }
        let mut total = Aligned::zeros(width);
        for (sum, (positions, factors)) in self.sums.iter().enumerate() {
            total.fill(0.0);
            let terms = positions.iter().copied().zip(factors.iter().copied());
            dispatch!(|simd| add_lines(simd, &mut total, &self.lines, terms));
            visit(sum, &mut total[..self.rows()]);
        }
    }
}

/// A row of `columns` values for each of `targets`. `fill` writes those of one strip.
pub(crate) fn expand(
    targets: &Space<'_>,
    points: &Points<'_, f64>,
    sums: &[Sum<'_>],
    columns: usize,
    fill: &(dyn Fn(&mut Expansion<'_>, &mut [f64]) + Sync),
) -> Array2<f64> {
    let width = strip_width::<f64>();
    let count = sums.iter().filter_map(|sum| sum.0.last()).max().map_or(0, |last| last + 1);
    let indices: Vec<usize> = (0..count.max(width)).collect();
    let new_expansion = || Expansion {
        points,
        sums,
        indices: &indices,
        count,
        tile: Tile::new(),
        lines: Aligned::default(),
        targets: targets.select(&[]),
    };
    let mut values = vec![0.0; targets.len() * columns];
    let strips =
        values.par_chunks_mut(width * columns).enumerate().with_min_len(1 + TASK_SOURCES / (count + 1));
    strips.for_each_init(new_expansion, |expansion, (strip, out)| {
        let rows: Vec<usize> = (strip * width..).take(out.len() / columns).collect();
        expansion.targets = targets.select(&rows);
        fill(expansion, out);
    });
    Array2::from_shape_vec((targets.len(), columns), values).expect("the length is rows × columns")
}
