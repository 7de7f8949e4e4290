//! The leading eigenvectors of a covariance matrix, by the cheapest of three methods.

use ndarray::{Array2, ArrayView1, Axis, concatenate, s};
use rand::RngExt;

use crate::{
    error::Result,
    linalg::{features::Features, moments::Moments, need::MemoryEstimate},
    numeric::{
        eigen::eigenvectors,
        gemm::{mirrored, product},
    },
    optimize::{Design, OffsetLimit},
    progress::Monitor,
    util::{memory::require_memory, random::generator},
};

/// The eigenvectors of an n × n matrix take as long as this many times n³ multiplications in a matrix product.
const EIGEN_CUBE: f64 = 10.0;
/// An exact method is always used if it takes at most this many multiplications, which is a few milliseconds.
const CHEAP_PRODUCTS: f64 = 1e8;
/// A multiplication with a thin or sparse matrix takes as long as this many in a square matrix product.
const THIN_FACTOR: f64 = 3.0;
/// The Krylov blocks have this many more vectors than there are components, so that the last ones converge too.
const OVERSAMPLING: usize = 6;
/// The iteration ends once a block adds less than this fraction to the variance of the average component.
const CONVERGED_GAIN: f64 = 1e-11;
/// The number of blocks after which [`ROUGH_GAIN`] is enough. They achieve more than scikit-learn's seven power iterations.
const USUAL_BLOCKS: usize = 5;
/// A gain this small after [`USUAL_BLOCKS`] means nearly equal variances, among which the choice hardly matters.
const ROUGH_GAIN: f64 = 3e-3;
/// A variance below this fraction of the largest has lost half its digits, as it does beside a timestamp. It is computed again,
/// with the larger components projected out.
const MIN_ACCURATE_FRACTION: f64 = 1e-8;
/// Even then, a variance below this fraction of the largest is rounding error.
const MIN_VARIANCE_FRACTION: f64 = 1e-28;
/// So is one below this fraction of the variance of the columns that the component combines.
const MIN_UNCANCELLED_FRACTION: f64 = 1e-14;
/// The limit on blocks, which bounds the memory.
const MAX_BLOCKS: usize = 20;
/// A new vector is dropped if less than this fraction of its squared length is outside the basis.
const MIN_INDEPENDENCE: f64 = 1e-22;
/// The vectors of a block are independent only down to this fraction of the largest squared singular value.
const MIN_BLOCK_INDEPENDENCE: f64 = 1e-14;

/// The variances, the largest first, and their directions as rows.
type Axes = (Vec<f64>, Array2<f64>);

/// The first `count` principal axes of `x`, or fewer if its rows span fewer. `moments` are those of its columns.
pub(super) fn principal(x: &Features<'_>, weights: &[f64], moments: &Moments, count: usize) -> Result<Axes> {
    let total: f64 = weights.iter().sum();
    let fractions = Vec::from_iter(weights.iter().map(|weight| weight / total));
    let (mut variances, mut axes) = (Vec::new(), Array2::zeros((0, x.ncols())));
    while variances.len() < count {
        let (found, directions) = next_axes(x, &fractions, &moments.means, count - variances.len(), &axes)?;
        let accurate = accurate(&found).len().min(count - variances.len());
        for (&variance, axis) in found.iter().zip(directions.outer_iter()).take(accurate) {
            let of_columns: f64 =
                axis.iter().zip(&moments.variances).map(|(loading, own)| loading * loading * own).sum();
            let noise = MIN_VARIANCE_FRACTION * variances.first().unwrap_or(&0.0);
            if variance <= noise.max(MIN_UNCANCELLED_FRACTION * of_columns) {
                return Ok((variances, axes));
            }
            variances.push(variance);
            axes.push_row(axis).expect("the widths are equal");
        }
        if accurate == 0 {
            break;
        }
    }
    Ok((variances, axes))
}

/// The leading ones of `variances` that are accurate.
fn accurate(variances: &[f64]) -> &[f64] {
    let limit = variances.first().map_or(0.0, |largest| MIN_ACCURATE_FRACTION * largest.max(0.0));
    &variances[..variances.partition_point(|&variance| variance > limit)]
}

/// The `count` axes that follow the `known` ones. `fractions` are the rows' weights, with a sum of 1.
fn next_axes(
    x: &Features<'_>,
    fractions: &[f64],
    means: &[f64],
    count: usize,
    known: &Array2<f64>,
) -> Result<Axes> {
    let (rows, width, stored) = (x.nrows() as f64, x.ncols() as f64, x.stored() as f64);
    let of_columns = stored * stored / rows / 2.0 + EIGEN_CUBE * width.powi(3);
    let of_rows = if x.is_sparse() { f64::INFINITY } else { stored * rows + EIGEN_CUBE * rows.powi(3) };
    let vectors = (USUAL_BLOCKS * (count + OVERSAMPLING)) as f64;
    let of_krylov = 2.0 * THIN_FACTOR * stored * vectors
        + 3.0 * width * vectors.powi(2)
        + 2.0 * EIGEN_CUBE * vectors.powi(3);
    let is_exact = known.is_empty() && of_columns.min(of_rows) <= of_krylov.max(CHEAP_PRODUCTS);
    if is_exact && of_rows < of_columns {
        return from_row_products(x, fractions, means, count);
    }
    Design::require_memory_for(x, 1)?;
    let monitor = Monitor::new(&Default::default(), 1, x.monitor.clone());
    let design = Design::new(x.clone(), true, OffsetLimit::ROUNDING, &monitor);
    if is_exact {
        from_covariance(&design, fractions)
    } else {
        by_krylov(&design, fractions, means, count, known)
    }
}

fn from_covariance(design: &Design<'_>, fractions: &[f64]) -> Result<Axes> {
    require_memory("the covariance", 8 * design.size().saturating_pow(2))?;
    // The first row of these products holds the means of the shifted columns.
    let products = mirrored(design.hessian(fractions)?, design.size());
    let entry =
        |(i, j): (usize, usize)| products[[i + 1, j + 1]] - products[[0, i + 1]] * products[[0, j + 1]];
    eigenvectors(Array2::from_shape_fn((design.width(), design.width()), entry))
}

/// For few rows: the products of the centred rows have the same eigenvalues as the covariance.
fn from_row_products(x: &Features<'_>, fractions: &[f64], means: &[f64], count: usize) -> Result<Axes> {
    MemoryEstimate::per_row(8 * x.nrows()).per_column(2 * count).copies(1).require("the components", x)?;
    let mut centred = x.map_dense(|row| row.iter_mut().zip(means).for_each(|(value, mean)| *value -= mean));
    centred.outer_iter_mut().zip(fractions).for_each(|(mut row, fraction)| row *= fraction.sqrt());
    x.poll()?;
    let (mut variances, combinations) = eigenvectors(product(centred.view(), centred.t()))?;
    variances.truncate(count);
    let mut axes = product(combinations.slice(s![..variances.len(), ..]), centred.view());
    axes.outer_iter_mut().zip(&variances).for_each(|(mut axis, variance)| axis /= variance.sqrt());
    Ok((variances, axes))
}

/// Block Lanczos with full reorthogonalisation (Musco and Musco, 2015), from a fixed random start. It stays orthogonal to the
/// `known` axes.
fn by_krylov(
    design: &Design<'_>,
    fractions: &[f64],
    means: &[f64],
    count: usize,
    known: &Array2<f64>,
) -> Result<Axes> {
    let (width, size) = (design.width(), count + OVERSAMPLING);
    let mut shifted_means = means.to_vec();
    design.shift().iter().for_each(|&(column, offset)| shifted_means[column as usize] -= offset);
    let check_memory = |vectors: usize| {
        require_memory(
            "the components",
            (3 * vectors + 8 * size) * width + 2 * size * design.rows() + 8 * (vectors + size).pow(2),
        )
    };
    check_memory(0)?;
    let mut random = generator(0);
    let mut block = Array2::from_shape_simple_fn((size, width), || random.random_range(-1.0..1.0));
    let (mut basis, mut projected) = (Array2::zeros((0, width)), Array2::zeros((0, 0)));
    let (mut variances, mut combinations) = (Vec::new(), Array2::zeros((0, 0)));
    for blocks in 1..=MAX_BLOCKS {
        design.monitor.poll()?;
        check_memory(basis.nrows())?;
        let new = orthonormal(orthonormal(block, [known, &basis])?, [known, &basis])?;
        if new.is_empty() {
            break;
        }
        block = times_covariance(design, fractions, ArrayView1::from(&shifted_means), &new);
        project_out(&mut block, known);
        let old = basis.nrows();
        basis.append(Axis(0), new.view()).expect("the widths are equal");
        let products = product(block.view(), basis.t());
        let entry = |(i, j): (usize, usize)| {
            if i.max(j) < old { projected[[i, j]] } else { products[[i.max(j) - old, i.min(j)]] }
        };
        projected = Array2::from_shape_fn((basis.nrows(), basis.nrows()), entry);
        let before = std::mem::take(&mut variances);
        (variances, combinations) = eigenvectors(projected.clone())?;
        variances.truncate(count);
        let gains = accurate(&variances)
            .iter()
            .enumerate()
            .map(|(at, new)| 1.0 - before.get(at).unwrap_or(&0.0) / new);
        let limit = if blocks < USUAL_BLOCKS { CONVERGED_GAIN } else { ROUGH_GAIN };
        if gains.sum::<f64>() <= limit * accurate(&variances).len() as f64 {
            break;
        }
    }
    let axes = product(combinations.slice(s![..variances.len(), ..]), basis.view());
    Ok((variances, axes))
}

/// The product of each of the rows `vectors` with the covariance.
fn times_covariance(
    design: &Design<'_>,
    fractions: &[f64],
    means: ArrayView1<'_, f64>,
    vectors: &Array2<f64>,
) -> Array2<f64> {
    let count = vectors.nrows();
    let intercepts = -vectors.dot(&means).insert_axis(Axis(0));
    let mut scores = design.scores(&Vec::from_iter(concatenate![Axis(0), intercepts, vectors.t()]));
    scores
        .chunks_mut(count)
        .zip(fractions)
        .for_each(|(scores, fraction)| scores.iter_mut().for_each(|score| *score *= fraction));
    let sums = design.transposed(&scores);
    Array2::from_shape_fn(vectors.dim(), |(vector, column)| {
        sums[(column + 1) * count + vector] - means[column] * sums[vector]
    })
}

/// Removes from the rows of `block` what they have along the orthonormal rows of `basis`.
fn project_out(block: &mut Array2<f64>, basis: &Array2<f64>) {
    if !basis.is_empty() {
        *block -= &product(product(block.view(), basis.t()).view(), basis.view());
    }
}

/// Orthonormal rows that span what the rows of `block` have outside the orthonormal `bases`. Rounding errors vanish if this is
/// applied twice.
fn orthonormal(mut block: Array2<f64>, bases: [&Array2<f64>; 2]) -> Result<Array2<f64>> {
    if block.is_empty() {
        return Ok(block);
    }
    let square: f64 = block.iter().map(|value| value * value).sum();
    bases.into_iter().for_each(|basis| project_out(&mut block, basis));
    let (squares, mut combinations) = eigenvectors(product(block.view(), block.t()))?;
    let limit = (MIN_INDEPENDENCE * square).max(MIN_BLOCK_INDEPENDENCE * squares[0]);
    let kept = squares.partition_point(|&square| square > limit);
    combinations.outer_iter_mut().zip(&squares).for_each(|(mut row, square)| row /= square.sqrt());
    Ok(product(combinations.slice(s![..kept, ..]), block.view()))
}
