//! Weighted Gram matrices Xᵀ·diag(weights)·X of a design, in their upper triangles.

use std::ops::Range;

use faer::traits::RealField;

use super::{
    columns::Columns,
    design::{Design, READ_AHEAD},
};
use crate::{
    classifier::pairs::class_pairs,
    error::{Error, Result},
    numeric::{
        gemm::{gram_band, mirrored, upper_gram, upper_row_products},
        partial_sums::{added, part_count, reduce_parts},
        simd::{Real, dispatch},
        vector::sparse_add,
    },
    progress::Work,
    util::{
        memory::require_memory,
        parallel::{InParallel, for_each_row},
    },
};

/// The maximum number of parameters for which a dense Hessian is formed. It then takes 512 MB, and the partial sums
/// and the factorisation a few times that.
const MAX_HESSIAN_SIZE: usize = 8000;
/// From this number of parameters on, threads divide the bands of one dense matrix among them, instead of each
/// summing its own matrix.
const BANDED_SIZE: usize = 200;
/// The number of rows of the Gram matrix in a band, which is one parallel task.
const BAND: usize = 96;
/// The number of dense rows in one matrix product, when each thread sums its own matrix. They stay in the L2 cache,
/// and `f32` loses few digits over this many.
const BLOCK_ROWS: usize = 256;
/// The number of dense rows in one matrix product, when threads work on bands. It too is limited by the L2 cache and
/// by the precision of `f32`.
const BANDED_BLOCK_ROWS: usize = 512;
/// The number of rows that one parallel task multiplies by the roots of their weights.
const TASK_ROWS: usize = 32;
/// For dividing work among threads: the number of products of dense values that take as long as reading one value.
const DENSE_PRODUCTS_PER_READ: usize = 32;
/// For dividing work among threads: the number of products of sparse values that take as long as reading one value.
const SPARSE_PRODUCTS_PER_READ: usize = 2;
/// The overhead of allocating and adding one partial matrix, in values read for each entry. It limits the number of
/// parts.
const READS_PER_ENTRY: usize = 8;
/// The maximum number of entries in all partial matrices together, which take 256 MB. Two parts are always allowed.
const MAX_PART_ENTRIES: usize = 1 << 25;
/// In `f32`, rows with at most this weight are skipped, because they would give subnormal products, which are slow.
const MIN_SINGLE_WEIGHT: f64 = 1e-24;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Precision {
    /// Products in `f32` within a block of dense rows. That is enough to choose a direction.
    Single,
    Double,
}

fn negligible<T: Real>() -> f64 {
    if T::SINGLE { MIN_SINGLE_WEIGHT } else { 0.0 }
}

/// Returns [`Error::TooLarge`] if `size` parameters are too many for a dense Hessian.
pub(crate) fn check_hessian_size(size: usize) -> Result<()> {
    if size > MAX_HESSIAN_SIZE {
        let hint = "use `Solver::Auto`, which needs no such matrix".into();
        return Err(Error::TooLarge {
            what: "parameters for Newton's dense Hessian",
            limit: MAX_HESSIAN_SIZE,
            cure: hint,
        });
    }
    Ok(())
}

/// Each row's weight in the Gram matrix, and its loss derivative for Xᵀ·derivatives. `derivatives` may be empty.
#[derive(Clone, Copy)]
struct Terms<'a> {
    weight: &'a (dyn Fn(usize) -> f64 + Sync),
    derivatives: &'a [f64],
}

impl Terms<'_> {
    #[inline(always)]
    fn derivative(&self, row: usize) -> f64 {
        self.derivatives.get(row).copied().unwrap_or(0.0)
    }
}

impl Design<'_> {
    /// Returns the Gram matrix Xᵀ·diag(`weight`)·X and Xᵀ·`derivatives`, from one pass where possible. If
    /// `derivatives` is empty, the second is all zeros.
    pub(super) fn gram(
        &self,
        weight: impl Fn(usize) -> f64 + Sync,
        derivatives: &[f64],
        precision: Precision,
    ) -> Result<(Vec<f64>, Vec<f64>)> {
        if self.copy_by_columns().is_none() || self.is_sparse() {
            self.monitor.count(Work::GramMatrices, 1);
            return self.gram_by_rows(&weight, derivatives, precision);
        }
        let weights = Vec::from_iter((0..self.rows()).map(weight));
        let matrix = self.gram_of(&Vec::from_iter(0..self.width()), &weights, precision)?;
        Ok((
            matrix,
            if derivatives.is_empty() { vec![0.0; self.size()] } else { self.transposed(derivatives) },
        ))
    }

    /// The Gram matrix under these row `weights`, for a design that holds some of a problem's rows or columns.
    pub(super) fn partial_gram(&self, weights: &[f64], precision: Precision) -> Result<Vec<f64>> {
        Ok(self.gram_by_rows(&|row| weights[row], &[], precision)?.0)
    }

    fn gram_by_rows(
        &self,
        weight: &(dyn Fn(usize) -> f64 + Sync),
        derivatives: &[f64],
        precision: Precision,
    ) -> Result<(Vec<f64>, Vec<f64>)> {
        let size = self.size();
        let terms = Terms { weight, derivatives };
        let parts = if size >= BANDED_SIZE && !self.is_sparse() { 1 } else { self.gram_parts() };
        require_memory("the Hessian", (parts + 1) * size * size + BLOCK_ROWS * size)?;
        if size >= BANDED_SIZE && !self.is_sparse() {
            let mut matrix = match precision {
                Precision::Single => self.banded::<f32>(terms)?,
                Precision::Double => self.banded::<f64>(terms)?,
            };
            self.total(&mut matrix);
            return Ok((
                matrix,
                if derivatives.is_empty() { vec![0.0; size] } else { self.transposed(derivatives) },
            ));
        }
        let part = |rows: Range<usize>| {
            let mut both = vec![0.0; size * (size + 1)];
            let (matrix, sums) = both.split_at_mut(size * size);
            match precision {
                _ if self.is_sparse() => self.add_sparse(rows, terms, matrix, sums),
                Precision::Single => self.add_dense::<f32>(rows, terms, matrix, sums),
                Precision::Double => self.add_dense::<f64>(rows, terms, matrix, sums),
            }
            .map(|()| both)
        };
        let mut matrix = reduce_parts(0..self.rows(), self.gram_parts(), &part, &|a, b| Ok(added(a?, b?)))?;
        self.total(&mut matrix);
        let sums = matrix.split_off(size * size);
        Ok((matrix, sums))
    }

    /// The Gram matrix of the constant and the given `features` under the row `weights`.
    pub(super) fn gram_of(
        &self,
        features: &[usize],
        weights: &[f64],
        precision: Precision,
    ) -> Result<Vec<f64>> {
        self.monitor.count(Work::GramMatrices, 1);
        let Some(columns) = self.copy_by_columns().filter(|_| !self.is_sparse()) else {
            return self.with_columns(features.to_vec()).partial_gram(weights, precision);
        };
        let size = features.len() + 1;
        let work = self.rows() * size * (1 + size / DENSE_PRODUCTS_PER_READ);
        let parts = part_count(work, READS_PER_ENTRY * size * size);
        require_memory("the Hessian", (parts + 1) * (2 * size + BLOCK_ROWS) * size)?;
        let part = |rows: Range<usize>| match precision {
            Precision::Single => self.column_products::<f32>(columns, features, rows, weights),
            Precision::Double => self.column_products::<f64>(columns, features, rows, weights),
        };
        reduce_parts(0..self.rows(), parts, &part, &|a, b| Ok(added(a?, b?)))
    }

    /// The Hessian of a softmax loss with these `curvatures`, on the constant and the given `features` of dense rows. The
    /// whole matrix is filled.
    ///
    /// A row adds xxᵀ times diag(q) − qqᵀ/Σq. So the blocks between classes are minus the products of the columns qx/√Σq,
    /// and the block of each class is the negative sum of those beside it, which involves no cancellation.
    pub(super) fn softmax_gram_of(
        &self,
        features: &[usize],
        curvatures: &[f64],
        precision: Precision,
    ) -> Result<Vec<f64>> {
        self.monitor.count(Work::GramMatrices, 1);
        let (columns, k) = (self.by_columns()?, curvatures.len() / self.rows());
        let size = (features.len() + 1) * k;
        let parts = part_count(
            self.rows() * size * (1 + size / DENSE_PRODUCTS_PER_READ),
            READS_PER_ENTRY * size * size,
        );
        require_memory("the Hessian", (parts + 1) * (2 * size + BLOCK_ROWS) * size)?;
        let part = |rows: Range<usize>| match precision {
            Precision::Single => self.class_products::<f32>(columns, features, rows, curvatures),
            Precision::Double => self.class_products::<f64>(columns, features, rows, curvatures),
        };
        let products: Result<_> = reduce_parts(0..self.rows(), parts, &part, &|a, b| Ok(added(a?, b?)));
        let mut matrix = mirrored(products?, size).into_raw_vec_and_offset().0;
        for (at, line) in matrix.chunks_mut(size).enumerate() {
            for classes in line.chunks_mut(k) {
                classes[at % k] = 0.0;
                let total: f64 = classes.iter().sum();
                classes.iter_mut().for_each(|value| *value = -*value);
                classes[at % k] = total;
            }
        }
        Ok(matrix)
    }

    fn class_products<T: Real + RealField>(
        &self,
        columns: &Columns,
        features: &[usize],
        rows: Range<usize>,
        curvatures: &[f64],
    ) -> Result<Vec<f64>> {
        let k = curvatures.len() / self.rows();
        let size = (features.len() + 1) * k;
        let (mut matrix, mut product) = (vec![0.0; size * size], vec![T::ZERO; size * size]);
        let (mut block, mut factors) = (vec![T::ZERO; BLOCK_ROWS * size], vec![0.0; BLOCK_ROWS * k]);
        for first in rows.clone().step_by(BLOCK_ROWS) {
            self.monitor.poll()?;
            let count = BLOCK_ROWS.min(rows.end - first);
            for (row, curvatures) in curvatures[first * k..].chunks(k).take(count).enumerate() {
                let scale = curvatures.iter().sum::<f64>().sqrt().recip();
                for (class, curvature) in curvatures.iter().enumerate() {
                    let factor = curvature * scale;
                    factors[class * count + row] =
                        if factor * factor > negligible::<T>() { factor } else { 0.0 };
                }
            }
            dispatch!(|_simd| for (at, out) in block[..count * size].chunks_exact_mut(count).enumerate() {
                let values = columns.column(if at < k { 0 } else { features[at / k - 1] + 1 }).values;
                for (out, (value, factor)) in
                    out.iter_mut().zip(values[first..].iter().zip(&factors[at % k * count..]))
                {
                    *out = T::of(value * factor);
                }
            });
            upper_row_products(&mut product, &block[..count * size], count, T::of(1.0));
            matrix.iter_mut().zip(&product).for_each(|(sum, value)| *sum += value.wide());
        }
        Ok(matrix)
    }

    fn column_products<T: Real + RealField>(
        &self,
        columns: &Columns,
        features: &[usize],
        rows: Range<usize>,
        weights: &[f64],
    ) -> Result<Vec<f64>> {
        let size = features.len() + 1;
        let (mut matrix, mut product) = (vec![0.0; size * size], vec![T::ZERO; size * size]);
        let mut block = vec![T::ZERO; rows.len().min(BLOCK_ROWS) * size];
        let mut next = rows.start;
        let (mut picked, mut roots) = ([0; BLOCK_ROWS], [0.0; BLOCK_ROWS]);
        loop {
            // Hinge losses have no curvature on most rows, which are left out.
            let mut count = 0;
            while next < rows.end && count < BLOCK_ROWS {
                picked[count] = next;
                count += usize::from(weights[next] > negligible::<T>());
                next += 1;
            }
            if count == 0 {
                return Ok(matrix);
            }
            self.monitor.poll()?;
            let (block, picked) = (&mut block[..count * size], &picked[..count]);
            let is_run = picked[count - 1] - picked[0] + 1 == count;
            dispatch!(|_simd| {
                roots.iter_mut().zip(picked).for_each(|(root, &row)| *root = weights[row]);
                roots[..count].iter_mut().for_each(|root| *root = root.sqrt());
                for (at, out) in block.chunks_exact_mut(count).enumerate() {
                    let values = columns.column(if at == 0 { 0 } else { features[at - 1] + 1 }).values;
                    if is_run {
                        for (out, (value, root)) in out.iter_mut().zip(values[picked[0]..].iter().zip(&roots))
                        {
                            *out = T::of(value * root);
                        }
                    } else {
                        for (out, (&row, root)) in out.iter_mut().zip(picked.iter().zip(&roots)) {
                            *out = T::of(values[row] * root);
                        }
                    }
                }
            });
            upper_row_products(&mut product, block, count, T::of(1.0));
            matrix.iter_mut().zip(&product).for_each(|(sum, value)| *sum += value.wide());
        }
    }

    /// The upper triangle of the loss's Hessian, in `f64`, for a [`Point`](super::Point)'s curvatures.
    pub(crate) fn hessian(&self, curvatures: &[f64]) -> Result<Vec<f64>> {
        if curvatures.len() > self.rows() {
            return self.softmax_hessian(curvatures);
        }
        Ok(self.gram(|row| curvatures[row], &[], Precision::Double)?.0)
    }

    fn gram_parts(&self) -> usize {
        let entries = self.size() * self.size();
        let per_read = if self.is_sparse() { SPARSE_PRODUCTS_PER_READ } else { DENSE_PRODUCTS_PER_READ };
        let stored = self.stored.min(self.rows().saturating_mul(self.width()));
        let work = stored.saturating_mul(1 + stored / self.rows() / per_read);
        let affordable = 1 << (MAX_PART_ENTRIES / entries).max(2).ilog2();
        part_count(work, READS_PER_ENTRY * entries).min(affordable)
    }

    fn add_sparse(
        &self,
        rows: Range<usize>,
        terms: Terms<'_>,
        matrix: &mut [f64],
        sums: &mut [f64],
    ) -> Result<()> {
        let size = self.size();
        let mut reader = self.reader();
        for index in rows {
            if index % BLOCK_ROWS == 0 {
                self.monitor.poll()?;
            }
            let weight = (terms.weight)(index);
            let derivative = terms.derivative(index);
            if weight == 0.0 && derivative == 0.0 {
                continue;
            }
            let row = reader.row(index);
            let columns = row.columns.unwrap_or_default();
            sums[0] += self.constant * derivative;
            sparse_add(columns, row.values, derivative, &mut sums[1..]);
            if weight > 0.0 {
                matrix[0] += self.constant * weight;
                for (at, (&column, &value)) in columns.iter().zip(row.values).enumerate() {
                    let position = column as usize + 1;
                    matrix[position] += self.constant * weight * value;
                    let line = &mut matrix[position * size + 1..][..size - 1];
                    sparse_add(&columns[at..], &row.values[at..], weight * value, line);
                }
            }
        }
        Ok(())
    }

    fn add_dense<T: Real + RealField>(
        &self,
        rows: Range<usize>,
        terms: Terms<'_>,
        matrix: &mut [f64],
        sums: &mut [f64],
    ) -> Result<()> {
        let size = self.size();
        let block_rows = rows.len().min(BLOCK_ROWS);
        let mut block = vec![T::ZERO; block_rows * size];
        let mut product = vec![T::ZERO; size * size];
        let mut held = 0;
        let mut reader = self.reader();
        dispatch!(|simd| {
            for index in rows.clone() {
                let weight = (terms.weight)(index);
                let derivative = terms.derivative(index);
                if weight > negligible::<T>() || derivative != 0.0 {
                    if self.x.is_subset() && index + READ_AHEAD < rows.end {
                        reader.prefetch(index + READ_AHEAD);
                    }
                    let row = reader.row(index);
                    if derivative != 0.0 {
                        sums[0] += self.constant * derivative;
                        row.add_to(simd, derivative, &mut sums[1..]);
                    }
                    if weight > negligible::<T>() {
                        self.write_scaled(row.values, weight, &mut block[held * size..][..size]);
                        held += 1;
                    }
                }
                if held == block_rows || (held > 0 && index + 1 == rows.end) {
                    self.monitor.poll()?;
                    upper_gram(&mut product, &block[..held * size], size, T::of(1.0));
                    matrix.iter_mut().zip(&product).for_each(|(sum, value)| *sum += value.wide());
                    held = 0;
                }
            }
            Ok(())
        })
    }

    /// Writes the constant and then the `values` to `out`, each times the square root of `weight`.
    #[inline(always)]
    fn write_scaled<T: Real>(&self, values: &[f64], weight: f64, out: &mut [T]) {
        let root = weight.sqrt();
        out[0] = T::of(root * self.constant);
        out[1..].iter_mut().zip(values).for_each(|(out, value)| *out = T::of(root * value));
    }

    fn banded<T: Real + RealField>(&self, Terms { weight, .. }: Terms<'_>) -> Result<Vec<f64>> {
        let size = self.size();
        let mut rest = (0..self.rows()).filter(|&row| weight(row) > negligible::<T>()).peekable();
        let mut matrix = vec![0.0; size * size];
        let mut block = vec![T::ZERO; self.rows().min(BANDED_BLOCK_ROWS) * size];
        while rest.peek().is_some() {
            let rows: Vec<usize> = rest.by_ref().take(BANDED_BLOCK_ROWS).collect();
            self.monitor.poll()?;
            let block = &mut block[..rows.len() * size];
            for_each_row(
                block,
                size,
                TASK_ROWS,
                || self.reader(),
                |reader, at, out| {
                    let row = rows[at];
                    dispatch!(|_simd| self.write_scaled(reader.row(row).values, weight(row), out))
                },
            );
            matrix.chunks_mut(BAND * size).enumerate().in_parallel().with_max_len(1).for_each(
                |(band, lines)| {
                    let first = band * BAND;
                    let mut product = vec![T::ZERO; lines.len() / size * (size - first)];
                    gram_band(&mut product, block, size, first, T::of(1.0));
                    for (line, product) in lines.chunks_mut(size).zip(product.chunks(size - first)) {
                        line[first..].iter_mut().zip(product).for_each(|(sum, value)| *sum += value.wide());
                    }
                },
            );
        }
        Ok(matrix)
    }

    /// The Hessian of a softmax loss over all of θ. See [`Loss`](super::Loss) for `curvatures`.
    pub(super) fn softmax_hessian(&self, curvatures: &[f64]) -> Result<Vec<f64>> {
        let k = curvatures.len() / self.rows();
        let side = self.size();
        let size = side * k;
        let totals: Vec<f64> = curvatures.chunks(k).map(|row| row.iter().sum()).collect();
        require_memory("the Hessian", size * size + 2 * side * side)?;
        let mut hessian = vec![0.0; size * size];
        for (a, b) in class_pairs(k) {
            // Each pair of classes adds its Gram matrix along the difference of their parameters.
            let weight = |row: usize| curvatures[row * k + a] / totals[row] * curvatures[row * k + b];
            let (gram, _) = self.gram(weight, &[], Precision::Double)?;
            for (i, j) in (0..side).flat_map(|i| (i..side).map(move |j| (i, j))) {
                for (first, second, sign) in [(a, a, 1.0), (b, b, 1.0), (a, b, -1.0), (b, a, -1.0)] {
                    hessian[(i * k + first) * size + j * k + second] += sign * gram[i * side + j];
                }
            }
        }
        Ok(hessian)
    }
}
