//! Sums Σⱼ βⱼ K(xⱼ, x) in `f64`: a model's scores, and the check on a solver's rounding.

use ndarray::Array2;
use rayon::prelude::*;

use super::{
    function::{Points, Space},
    tile::{BATCH, Tile},
};
use crate::linalg::{aligned::Aligned, simd::dispatch, strip::strip_width, vector::add_all};

/// One sum: the ascending positions of its points, and their coefficients.
pub(crate) type Sum<'a> = (&'a [usize], &'a [f64]);

/// A row for each of `targets` and a column for each sum. Each kernel value is computed once.
pub(crate) fn expand(targets: &Space<'_>, points: &Points<'_, f64>, sums: &[Sum<'_>]) -> Array2<f64> {
    let (width, function) = (strip_width::<f64>(), targets.function);
    let count = sums.iter().filter_map(|sum| sum.0.last()).max().map_or(0, |last| last + 1);
    let indices: Vec<usize> = (0..count.max(width)).collect();
    let mut values = vec![0.0; targets.len() * sums.len()];
    let strips = values.par_chunks_mut(width * sums.len()).enumerate().with_min_len(1 + 64 / (count + 1));
    strips.for_each_init(Tile::new, |tile, (strip, out)| {
        let rows: Vec<usize> = (strip * width..).take(out.len() / sums.len()).collect();
        let loaded = targets.select(&rows).points();
        tile.load(function, &loaded, &indices[..rows.len()]);
        let (mut totals, mut cursors) = (Aligned::zeros(sums.len() * width), vec![0; sums.len()]);
        for sources in indices[..count].chunks(BATCH) {
            let (lines, first) = (tile.evaluate(function, &loaded, points, sources), sources[0]);
            dispatch!(|simd| for ((sum, total), done) in
                sums.iter().zip(totals.chunks_mut(width)).zip(&mut cursors)
            {
                let positions = &sum.0[*done..];
                let within = positions.iter().take_while(|&&at| at < first + BATCH).count();
                let terms = sum.1[*done..].iter().zip(&positions[..within]);
                add_all(simd, total, terms.map(|(&factor, at)| (factor, &lines[(at - first) * width..])));
                *done += within;
            });
        }
        for (lane, out) in out.chunks_mut(sums.len()).enumerate() {
            out.iter_mut().enumerate().for_each(|(sum, out)| *out = totals[sum * width + lane]);
        }
    });
    Array2::from_shape_vec((targets.len(), sums.len()), values).expect("the length is rows × sums")
}

/// Σⱼ βⱼ K(xⱼ, x) for some rows of `space`, with only a slice of the support packed at a time.
pub(crate) fn expand_within(space: &Space<'_>, beta: &[f64], rows: &[usize]) -> Vec<f64> {
    let support: Vec<usize> = (0..beta.len()).filter(|&row| beta[row] != 0.0).collect();
    let (targets, mut totals) = (space.select(rows), vec![0.0; rows.len()]);
    let slice = ((1 << 20) * space.len() / (space.x.stored() + 1)).max(BATCH);
    for support in support.chunks(slice) {
        let (positions, factors): (Vec<_>, Vec<_>) = support.iter().map(|&row| beta[row]).enumerate().unzip();
        let sums = expand(&targets, &space.select(support).points(), &[(&positions, &factors)]);
        totals.iter_mut().zip(sums).for_each(|(total, sum)| *total += sum);
    }
    totals
}
