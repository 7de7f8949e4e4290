//! The two representations of a perceptron: one weight per column (primal), or one per row under a kernel (dual).

use crate::{
    error::Result,
    kernel::{exact::exact_sums, matrix::KernelMatrix, space::Space, terms::Terms},
    linalg::{RowReader, features::Features},
    numeric::{
        aligned::Aligned,
        simd::{PADDING, dispatch},
        vector::{add_scaled, dot},
    },
};

/// The representation of a perceptron's weights.
///
/// Rows are visited in blocks. In all methods, `row` is an index into the training rows, and `position` is that row's
/// index in the current block. Scores do not include the intercept.
pub(super) trait Basis {
    /// The number of weights.
    fn size(&self) -> usize;
    /// Prepares to visit the next block, which consists of `rows`.
    fn begin_block(&mut self, rows: &[usize]) -> Result<()>;
    fn score(&mut self, position: usize, row: usize, weights: &[f64]) -> f64;
    /// The norm of each row in feature space, or an upper bound on it. A unit step on one row changes the score of
    /// another by at most the product of their norms.
    fn norms(&self) -> &[f64];
    /// The amount that a unit step on `row` adds to its own score: ‖x‖², or K(x, x) with a kernel.
    fn squared_norm(&mut self, position: usize, row: usize) -> f64;
    /// Adds `factor` times `row` to `weights`.
    fn add(&mut self, row: usize, factor: f64, weights: &mut [f64]);
    /// Records that `step` times `row` was added to the current weights, so that cached scores can be updated.
    fn record_step(&mut self, _position: usize, _row: usize, _step: f64) {}
    /// Recomputes the score of every row from `weights` and the data, without using cached scores.
    fn recompute_scores(&mut self, weights: &[f64]) -> Result<Vec<f64>>;
}

/// The primal representation, with one weight per column.
pub(super) struct Columns<'a> {
    x: &'a Features<'a>,
    reader: RowReader<'a>,
    norms: Vec<f64>,
}

impl<'a> Columns<'a> {
    pub(super) fn new(x: &'a Features<'a>) -> Self {
        let mut columns = Self { x, reader: x.reader(), norms: Vec::new() };
        columns.norms = (0..x.nrows()).map(|row| columns.squared_norm(0, row).sqrt()).collect();
        columns
    }
}

impl Basis for Columns<'_> {
    fn size(&self) -> usize {
        self.x.ncols()
    }

    fn begin_block(&mut self, rows: &[usize]) -> Result<()> {
        rows.iter().for_each(|&row| self.x.prefetch(row));
        Ok(())
    }

    fn score(&mut self, _: usize, row: usize, weights: &[f64]) -> f64 {
        self.reader.row(row).dot(weights)
    }

    fn norms(&self) -> &[f64] {
        &self.norms
    }

    fn squared_norm(&mut self, _: usize, row: usize) -> f64 {
        let values = self.reader.row(row).values();
        dot(values, values)
    }

    fn add(&mut self, row: usize, factor: f64, weights: &mut [f64]) {
        dispatch!(|simd| self.reader.row(row).add_to(simd, factor, weights));
    }

    fn recompute_scores(&mut self, weights: &[f64]) -> Result<Vec<f64>> {
        Ok((0..self.x.nrows()).map(|row| self.reader.row(row).dot(weights)).collect())
    }
}

/// The dual representation, with one weight per row. It caches the score of every row: those in the current block are
/// updated after each step, and the others between blocks.
pub(super) struct KernelRows<'a> {
    space: &'a Space<'a>,
    matrix: KernelMatrix<'a, f64>,
    norms: Vec<f64>,
    all: Vec<usize>,
    scores: Vec<f64>,
    /// The steps that have not yet been applied to `scores`, each with its row.
    steps: Vec<(usize, f64)>,
    block_scores: Vec<f64>,
    /// The kernel matrix of the current block's rows. Each of its rows is padded for SIMD.
    block: Aligned<f64>,
}

impl<'a> KernelRows<'a> {
    pub(super) fn new(space: &'a Space<'a>) -> Result<Self> {
        let (matrix, magnitudes) = space.matrix()?;
        Ok(Self {
            space,
            matrix,
            norms: magnitudes.sqrt_diagonal,
            all: (0..space.len()).collect(),
            scores: vec![0.0; space.len()],
            steps: Vec::new(),
            block_scores: Vec::new(),
            block: Aligned::default(),
        })
    }

    fn stride(&self) -> usize {
        self.block_scores.len().next_multiple_of(PADDING)
    }
}

impl Basis for KernelRows<'_> {
    fn size(&self) -> usize {
        self.all.len()
    }

    fn begin_block(&mut self, rows: &[usize]) -> Result<()> {
        if !self.steps.is_empty() {
            let changes = self.matrix.sum(&self.all, Terms::computed(self.steps.drain(..)))?;
            add_scaled(&mut self.scores, 1.0, &changes);
        }
        self.block_scores = rows.iter().map(|&row| self.scores[row]).collect();
        let stride = self.stride();
        self.block.reuse(rows.len() * stride);
        self.matrix.rows(rows, rows.to_vec(), self.block.chunks_mut(stride).collect())
    }

    fn score(&mut self, position: usize, _: usize, _: &[f64]) -> f64 {
        self.block_scores[position]
    }

    fn norms(&self) -> &[f64] {
        &self.norms
    }

    fn squared_norm(&mut self, position: usize, _: usize) -> f64 {
        self.block[position * self.stride() + position]
    }

    fn add(&mut self, row: usize, factor: f64, weights: &mut [f64]) {
        weights[row] += factor;
    }

    fn record_step(&mut self, position: usize, row: usize, step: f64) {
        let line = &self.block[position * self.stride()..];
        add_scaled(&mut self.block_scores, step, line);
        self.steps.push((row, step));
    }

    fn recompute_scores(&mut self, weights: &[f64]) -> Result<Vec<f64>> {
        Ok(exact_sums(self.space, weights, &self.all)?.values)
    }
}
