//! What a perceptron's weights stand for: columns, or rows under a kernel.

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

/// Rows are visited in blocks. `position` is that of a `row` in its block. No score includes the intercept.
pub(super) trait Basis {
    /// The number of weights.
    fn size(&self) -> usize;
    /// Starts the next block.
    fn begin(&mut self, rows: &[usize]) -> Result<()>;
    fn score(&mut self, position: usize, row: usize, weights: &[f64]) -> f64;
    /// For each row, its length or a bound on that. No row adds more to another's score than the product of theirs.
    fn roots(&self) -> &[f64];
    /// What a step of 1 adds to the row's own score.
    fn square(&mut self, position: usize, row: usize) -> f64;
    /// Adds `factor` times the row to some weights.
    fn add(&mut self, row: usize, factor: f64, weights: &mut [f64]);
    /// Takes note of a `step` of the weights that give the scores.
    fn follow(&mut self, _place: usize, _row: usize, _step: f64) {}
    /// The score of every row, from these weights and the data alone.
    fn fresh_scores(&mut self, weights: &[f64]) -> Result<Vec<f64>>;
}

pub(super) struct Columns<'a> {
    x: &'a Features<'a>,
    reader: RowReader<'a>,
    roots: Vec<f64>,
}

impl<'a> Columns<'a> {
    pub(super) fn new(x: &'a Features<'a>) -> Self {
        let mut columns = Self { x, reader: x.reader(), roots: Vec::new() };
        columns.roots = (0..x.nrows()).map(|row| columns.square(0, row).sqrt()).collect();
        columns
    }
}

impl Basis for Columns<'_> {
    fn size(&self) -> usize {
        self.x.ncols()
    }

    fn begin(&mut self, rows: &[usize]) -> Result<()> {
        rows.iter().for_each(|&row| self.x.prefetch(row));
        Ok(())
    }

    fn score(&mut self, _: usize, row: usize, weights: &[f64]) -> f64 {
        self.reader.row(row).dot(weights)
    }

    fn roots(&self) -> &[f64] {
        &self.roots
    }

    fn square(&mut self, _: usize, row: usize) -> f64 {
        let values = self.reader.row(row).values();
        dot(values, values)
    }

    fn add(&mut self, row: usize, factor: f64, weights: &mut [f64]) {
        dispatch!(|simd| self.reader.row(row).add_to(simd, factor, weights));
    }

    fn fresh_scores(&mut self, weights: &[f64]) -> Result<Vec<f64>> {
        Ok((0..self.x.nrows()).map(|row| self.reader.row(row).dot(weights)).collect())
    }
}

/// Keeps the score of every row. Those of a block follow each step, and the others catch up between blocks.
pub(super) struct KernelRows<'a> {
    space: &'a Space<'a>,
    matrix: KernelMatrix<'a, f64>,
    roots: Vec<f64>,
    all: Vec<usize>,
    scores: Vec<f64>,
    /// The steps that `scores` do not have yet.
    steps: Vec<(usize, f64)>,
    block_scores: Vec<f64>,
    /// The kernel among the rows of the block, in padded lines.
    block: Aligned<f64>,
}

impl<'a> KernelRows<'a> {
    pub(super) fn new(space: &'a Space<'a>) -> Result<Self> {
        let (matrix, magnitudes) = space.matrix()?;
        Ok(Self {
            space,
            matrix,
            roots: magnitudes.roots,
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

    fn begin(&mut self, rows: &[usize]) -> Result<()> {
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

    fn roots(&self) -> &[f64] {
        &self.roots
    }

    fn square(&mut self, position: usize, _: usize) -> f64 {
        self.block[position * self.stride() + position]
    }

    fn add(&mut self, row: usize, factor: f64, weights: &mut [f64]) {
        weights[row] += factor;
    }

    fn follow(&mut self, position: usize, row: usize, step: f64) {
        let line = &self.block[position * self.stride()..];
        add_scaled(&mut self.block_scores, step, line);
        self.steps.push((row, step));
    }

    fn fresh_scores(&mut self, weights: &[f64]) -> Result<Vec<f64>> {
        Ok(exact_sums(self.space, weights, &self.all)?.values)
    }
}
