//! Accurate sums Σⱼ βⱼ K(xⱼ, x) for the certificate. They use `f64` values and Kahan summation, so that the additions
//! contribute no error of their own however much the terms cancel.

use super::{function::Kind, points::Points, space::Space, tile::Tile};
use crate::{
    error::Result,
    linalg::features::Features,
    numeric::{
        aligned::Aligned,
        double_double::DoubleDouble,
        simd::{Simd, dispatch, vectors, vectors_mut},
        vector::dot,
    },
    progress::Work,
    tiles::strip::{BATCH, STRIP_VECTORS, strip_width},
    util::parallel::InParallel,
};

/// The number of stored values of the support vectors that are packed at a time, so that they stay in the last-level
/// cache.
const SLICE_VALUES: usize = 1 << 20;

pub(crate) struct ExactSums {
    pub values: Vec<f64>,
    /// For the linear kernel, ‖w‖. Each sum then has the error of one dot product with w, and not of one for each β.
    pub weight_norm: Option<f64>,
}

/// Computes Σⱼ βⱼ K(xⱼ, x) for each of the given `rows` of `space`.
pub(crate) fn exact_sums(space: &Space<'_>, beta: &[f64], rows: &[usize]) -> Result<ExactSums> {
    let support: Vec<usize> = (0..beta.len()).filter(|&row| beta[row] != 0.0).collect();
    if space.function.kind != Kind::Linear {
        return Ok(ExactSums { values: by_kernel_values(space, beta, &support, rows)?, weight_norm: None });
    }
    let weights = linear_weights(&space.x, &space.layout.shift, support.iter().map(|&row| (row, beta[row])));
    let mut reader = space.x.reader();
    let product = |&row: &usize| {
        let mut sum = DoubleDouble::default();
        space
            .layout
            .for_each_shifted(reader.row(row), |column, value| sum.add_product(weights[column], value));
        sum.value()
    };
    Ok(ExactSums {
        values: rows.iter().map(product).collect(),
        weight_norm: Some(dot(&weights, &weights).sqrt()),
    })
}

/// Computes w = Σ β(x − `shift`) over the `(row, β)` pairs in `terms`, accurate to the last digit.
pub(crate) fn linear_weights(
    x: &Features<'_>,
    shift: &[(u32, f64)],
    terms: impl Iterator<Item = (usize, f64)>,
) -> Vec<f64> {
    let mut weights = vec![DoubleDouble::default(); x.ncols()];
    let mut total = DoubleDouble::default();
    let mut reader = x.reader();
    let terms = Vec::from_iter(terms);
    // Only code that is dispatched has fused multiply-add as an instruction.
    dispatch!(|_simd| for &(row, beta) in &terms {
        let row = reader.row(row);
        if row.columns.is_none() {
            weights.iter_mut().zip(row.values).for_each(|(weight, &value)| weight.add_product(beta, value));
        } else {
            row.for_each(|column, value| weights[column].add_product(beta, value));
        }
        total.add_product(beta, 1.0);
    });
    shift.iter().for_each(|&(column, amount)| weights[column as usize].add_multiple(-amount, total));
    weights.into_iter().map(DoubleDouble::value).collect()
}

fn by_kernel_values(space: &Space<'_>, beta: &[f64], support: &[usize], rows: &[usize]) -> Result<Vec<f64>> {
    let width = strip_width::<f64>();
    let slice_rows = (SLICE_VALUES / (space.x.stored() / space.len() + 1)).max(BATCH);
    // For each strip of rows, a line of sums and then a line of their Kahan compensation terms.
    let mut totals = Aligned::zeros(2 * rows.len().next_multiple_of(width));
    for support in support.chunks(slice_rows) {
        let points = space.select(support).points();
        let all: Vec<usize> = (0..support.len()).collect();
        let factors: Vec<f64> = support.iter().map(|&row| beta[row]).collect();
        let strips = rows.chunks(width).zip(totals.chunks_mut(2 * width));
        strips.in_parallel().try_for_each_init(Tile::new, |tile, (rows, totals)| {
            let near = space.local.map(|local| local.within_cutoff::<f64>(space.function, support, rows));
            add_strip(tile, &space.select(rows), (&points, &factors), near.as_ref().unwrap_or(&all), totals)
        })?;
    }
    Ok(totals.chunks(width).step_by(2).flatten().take(rows.len()).copied().collect())
}

fn add_strip(
    tile: &mut Tile<f64>,
    targets: &Space<'_>,
    (points, factors): (&Points<'_, f64>, &[f64]),
    sources: &[usize],
    totals: &mut [f64],
) -> Result<()> {
    if sources.is_empty() {
        return Ok(());
    }
    targets.monitor.count(Work::KernelValues, targets.len() * sources.len());
    let loaded = targets.points();
    tile.load(targets.function, &loaded, &Vec::from_iter(0..targets.len()), false);
    for sources in sources.chunks(BATCH) {
        targets.monitor.poll()?;
        let lines = tile.evaluate(targets.function, &loaded, points, sources);
        dispatch!(|simd| add_compensated(simd, totals, lines, sources.iter().map(|&at| factors[at])));
    }
    Ok(())
}

#[inline(always)]
fn add_compensated<S: Simd>(simd: S, totals: &mut [f64], lines: &[f64], factors: impl Iterator<Item = f64>) {
    let totals = vectors_mut(simd, totals).as_chunks_mut::<STRIP_VECTORS>().0;
    let mut sums = totals[0];
    let mut compensations = totals[1];
    for (line, factor) in vectors(simd, lines).as_chunks::<STRIP_VECTORS>().0.iter().zip(factors) {
        let factor = simd.splat_f64s(factor);
        for k in 0..STRIP_VECTORS {
            let term = simd.sub_f64s(simd.mul_f64s(factor, line[k]), compensations[k]);
            let sum = simd.add_f64s(sums[k], term);
            compensations[k] = simd.sub_f64s(simd.sub_f64s(sum, sums[k]), term);
            sums[k] = sum;
        }
    }
    totals[0] = sums;
    totals[1] = compensations;
}
