//! The Fisher information of an unpenalised model, from which all inference follows.
//!
//! With many classes the first is the *reference*: the parameters are each other class's differences from it. They are
//! ordered as θ is, feature by feature, and the constant is left out if there is no intercept.
//!
//! The information is AᵀA, for rows of A that are features times roots of curvatures. It is kept as a *root* W with
//! WᵀAᵀAW = I, so that its inverse is WWᵀ. Forming AᵀA loses half the digits, and a cubic in the calendar year loses the
//! rest. So where columns nearly depend on one another, the rows are multiplied by W and the root is corrected from what
//! comes out (CholeskyQR2: Fukaya, Nakatsukasa, Yanagisawa and Yamamoto, 2014).

use std::ops::Range;

use ndarray::{Array1, Array2, ArrayView1, Axis, s};

use crate::{
    error::{Error, Result},
    numeric::{
        cholesky::Cholesky,
        partial_sums::{part_count, reduce_parts},
    },
    optimize::Design,
};

/// If earlier columns leave at least this share of each unexplained, the first root has ten digits.
const SAFE_INDEPENDENCE: f64 = 1e-6;
/// A column that they explain to within this share depends on them. R's `glm` draws the line near here.
const MIN_INDEPENDENCE: f64 = 1e-20;
/// The rows that are multiplied at a time.
const BLOCK_ROWS: usize = 256;

pub(super) struct Information<'a> {
    design: &'a Design<'a>,
    /// The classes but the reference.
    contrasts: usize,
    /// Upper triangular.
    root: Array2<f64>,
}

impl<'a> Information<'a> {
    /// `curvatures` are a [`Point`](crate::optimize::Point)'s. It fails with [`Error::Collinear`] if there is no inverse.
    pub(super) fn new(design: &'a Design<'a>, curvatures: &[f64]) -> Result<Self> {
        let outputs = curvatures.len() / design.rows();
        let contrasts = contrasts(outputs);
        let is_kept =
            |&at: &usize| (at >= outputs || design.has_intercept()) && at % outputs >= outputs - contrasts;
        let all = design.size() * outputs;
        let kept: Vec<usize> = (0..all).filter(is_kept).collect();
        let hessian = design.hessian(curvatures)?;
        let matrix: Vec<f64> = kept
            .iter()
            .flat_map(|&row| kept.iter().map(move |&column| row * all + column))
            .map(|at| hessian[at])
            .collect();

        let poll = || design.monitor.poll();
        let factor = Cholesky::new(&matrix, kept.len(), &poll)?;
        let mut shares: Vec<f64> = factor.independence().collect();
        let mut information =
            Self { design, contrasts, root: factor.inverse_root(&|| design.monitor.poll())? };
        if shares.iter().any(|&share| share < SAFE_INDEPENDENCE) {
            let product = information.sum(|rows| {
                let whitened = information.whitened_rows(rows, curvatures);
                whitened.t().dot(&whitened)
            })?;
            let correction = Cholesky::new(&Vec::from_iter(product.iter().copied()), kept.len(), &poll)?;
            let corrections = correction.independence().zip(product.diag());
            shares.iter_mut().zip(corrections).for_each(|(share, (own, size))| *share *= own * size);
            information.root = information.root.dot(&correction.inverse_root(&|| design.monitor.poll())?);
        }
        match shares.iter().position(|&share| share < MIN_INDEPENDENCE) {
            Some(at) => Err(Error::Collinear { column: (kept[at] / outputs).saturating_sub(1) }),
            None => Ok(information),
        }
    }

    pub(super) fn parameters(&self) -> usize {
        self.root.nrows()
    }

    /// Σ `term(rows)` over blocks of the rows, for terms that are square in the parameters.
    fn sum(&self, term: impl Fn(Range<usize>) -> Array2<f64> + Sync) -> Result<Array2<f64>> {
        let size = self.parameters();
        let part = |rows: Range<usize>| {
            let block = |first: usize| {
                self.design.monitor.poll().map(|()| term(first..rows.end.min(first + BLOCK_ROWS)))
            };
            rows.clone()
                .step_by(BLOCK_ROWS)
                .try_fold(Array2::zeros((size, size)), |sum, first| Ok(sum + block(first)?))
        };
        let parts = part_count(self.design.rows() * size, size * size);
        reduce_parts(0..self.design.rows(), parts, &part, &|a: Result<_>, b| Ok(a? + b?))
    }

    /// For each row, `count` rows in the space of the parameters, times W. Each is the row's features, times
    /// `factor(row, which, contrast)` for the parameters of that contrast.
    fn whitened(
        &self,
        rows: Range<usize>,
        count: usize,
        factor: impl Fn(usize, usize, usize) -> f64,
    ) -> Array2<f64> {
        let first_feature = usize::from(self.design.has_intercept());
        let mut block = Array2::zeros((rows.len() * count, self.parameters()));
        let mut reader = self.design.reader();
        for (index, mut lines) in rows.zip(block.axis_chunks_iter_mut(Axis(0), count)) {
            let row = reader.row(index);
            for (which, contrast) in ndarray::indices((count, self.contrasts)) {
                let factor = factor(index, which, contrast);
                let mut line = lines.slice_mut(s![which, contrast..;self.contrasts]);
                line[0] = factor * self.design.constant;
                row.for_each(|column, value| line[first_feature + column] = factor * value);
            }
        }
        block.dot(&self.root)
    }

    /// AW. A softmax's curvature diag(q) − qqᵀ/Σq is the sum of qⱼ(eⱼ − p)(eⱼ − p)ᵀ over the classes, for p = q/Σq.
    fn whitened_rows(&self, rows: Range<usize>, curvatures: &[f64]) -> Array2<f64> {
        let outputs = curvatures.len() / self.design.rows();
        self.whitened(rows, outputs, |row, class, contrast| match &curvatures[row * outputs..][..outputs] {
            [curvature] => curvature.sqrt(),
            q => {
                q[class].sqrt() * (f64::from(class == contrast + 1) - q[contrast + 1] / q.iter().sum::<f64>())
            }
        })
    }

    /// The diagonal of the hat matrix, for two classes.
    pub(super) fn leverages(&self, curvatures: &[f64]) -> Result<Vec<f64>> {
        let mut leverages = Vec::with_capacity(curvatures.len());
        for first in (0..curvatures.len()).step_by(BLOCK_ROWS) {
            self.design.monitor.poll()?;
            let block = self.whitened_rows(first..curvatures.len().min(first + BLOCK_ROWS), curvatures);
            leverages.extend(block.outer_iter().map(|row| row.dot(&row)));
        }
        Ok(leverages)
    }

    pub(super) fn log_determinant(&self) -> f64 {
        -2.0 * self.root.diag().iter().map(|entry| entry.ln()).sum::<f64>()
    }

    /// The inverse times `values`, for two classes. Both are shaped as θ.
    pub(super) fn solve(&self, values: &[f64]) -> Vec<f64> {
        let absent = values.len() - self.parameters();
        let solution = self.root.dot(&self.root.t().dot(&ArrayView1::from(&values[absent..])));
        std::iter::repeat_n(0.0, absent).chain(solution).collect()
    }

    /// The inverse, for the coefficients as the user gets them: class by class, each with its intercept first.
    pub(super) fn covariance(&self) -> Array2<f64> {
        let root = self.stated_root();
        root.dot(&root.t())
    }

    /// Huber and White's sandwich, in the same order. Each row stands for as many as its weight says, which share its `derivatives`; or, with
    /// `clusters`, their sums within each cluster count.
    pub(super) fn sandwich(
        &self,
        derivatives: &[f64],
        weights: &[f64],
        clusters: Option<&[usize]>,
    ) -> Result<Array2<f64>> {
        let outputs = derivatives.len() / weights.len();
        let slope =
            |row: usize, contrast: usize| derivatives[(row + 1) * outputs - self.contrasts + contrast];
        let meat = match clusters {
            None => self.sum(|rows| {
                let scores =
                    self.whitened(rows, 1, |row, _, contrast| slope(row, contrast) / weights[row].sqrt());
                scores.t().dot(&scores)
            })?,
            Some(clusters) => {
                let count = clusters.iter().max().map_or(0, |last| last + 1);
                let mut sums =
                    crate::util::memory::zeros("the clusters", count, self.parameters(), "use fewer")?;
                for (block, clusters) in clusters.chunks(BLOCK_ROWS).enumerate() {
                    let first = block * BLOCK_ROWS;
                    let scores = self
                        .whitened(first..first + clusters.len(), 1, |row, _, contrast| slope(row, contrast));
                    clusters
                        .iter()
                        .zip(scores.outer_iter())
                        .for_each(|(&cluster, scores)| sums.row_mut(cluster).scaled_add(1.0, &scores));
                }
                sums.t().dot(&sums)
            }
        };
        let root = self.stated_root();
        Ok(root.dot(&meat).dot(&root.t()))
    }

    /// W, with a row for each coefficient as the user gets it.
    fn stated_root(&self) -> Array2<f64> {
        let mut root = self.root.clone();
        // The design's shift has moved the intercepts.
        for &(column, by) in self.design.shift() {
            for contrast in 0..self.contrasts {
                let weight: Array1<f64> =
                    root.row((column as usize + 1) * self.contrasts + contrast).to_owned();
                root.row_mut(contrast).scaled_add(-by, &weight);
            }
        }
        let order =
            (0..self.contrasts).flat_map(|contrast| (contrast..self.parameters()).step_by(self.contrasts));
        root.select(Axis(0), &Vec::from_iter(order))
    }
}

/// The classes but the reference, for a model with so many rows of coefficients.
pub(super) fn contrasts(outputs: usize) -> usize {
    (outputs - 1).max(1)
}
