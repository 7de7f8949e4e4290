//! The Fisher information of an unpenalised model, on which all inference is based.
//!
//! With more than two classes the first is the reference, and the parameters are each other class's differences from it
//! (contrasts). They are ordered like θ, feature by feature, and the constant is left out if there is no intercept.
//!
//! The information is AᵀA, where each row of A is a row of features times the square root of its curvature. It is
//! stored as an inverse square root W, with WᵀAᵀAW = I, so that its inverse is WWᵀ. Forming AᵀA loses half the
//! significant digits, and nearly collinear columns, such as a cubic in the calendar year, lose the rest. So for such
//! columns the rows are multiplied by W, and W is corrected by a second factorisation of the result (CholeskyQR2:
//! Fukaya, Nakatsukasa, Yanagisawa and Yamamoto, 2014).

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

/// If the earlier columns leave at least this fraction of every column unexplained, the first factorisation is accurate
/// to ten digits and the second is skipped.
const SAFE_INDEPENDENCE: f64 = 1e-6;
/// A column is collinear if the earlier columns leave less than this fraction of it unexplained. R's `glm` uses a
/// similar threshold.
const MIN_INDEPENDENCE: f64 = 1e-20;
/// The number of rows that are multiplied by W at a time, which bounds the size of the temporary matrices.
const BLOCK_ROWS: usize = 256;

/// The factored Fisher information at one point.
pub(super) struct Information<'a> {
    design: &'a Design<'a>,
    /// The number of classes other than the reference.
    contrasts: usize,
    /// The upper triangular W for which WWᵀ is the inverse of the information.
    root: Array2<f64>,
}

impl<'a> Information<'a> {
    /// Factors the information, given the `curvatures` of a [`Point`](crate::optimize::Point). It fails with
    /// [`Error::Collinear`] if the information is singular.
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
        let mut unexplained: Vec<f64> = factor.independence().collect();
        let mut information =
            Self { design, contrasts, root: factor.inverse_root(&|| design.monitor.poll())? };
        if unexplained.iter().any(|&fraction| fraction < SAFE_INDEPENDENCE) {
            let product = information.sum(|rows| {
                let whitened = information.whitened_rows(rows, curvatures);
                whitened.t().dot(&whitened)
            })?;
            let correction = Cholesky::new(&Vec::from_iter(product.iter().copied()), kept.len(), &poll)?;
            let corrections = correction.independence().zip(product.diag());
            unexplained
                .iter_mut()
                .zip(corrections)
                .for_each(|(fraction, (own, size))| *fraction *= own * size);
            information.root = information.root.dot(&correction.inverse_root(&|| design.monitor.poll())?);
        }
        match unexplained.iter().position(|&fraction| fraction < MIN_INDEPENDENCE) {
            Some(at) => Err(Error::Collinear { column: (kept[at] / outputs).saturating_sub(1) }),
            None => Ok(information),
        }
    }

    pub(super) fn parameters(&self) -> usize {
        self.root.nrows()
    }

    /// Sums `term(rows)` over blocks of rows. Each term is a parameters × parameters matrix.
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

    /// Builds `count` vectors in parameter space for each of the `rows`, and multiplies them by W. In vector `which`,
    /// the parameters of each contrast hold the row's features times `factor(row, which, contrast)`.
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

    /// The part of AW that belongs to these `rows`.
    ///
    /// The softmax curvature diag(q) − qqᵀ/Σq is split into one row of A per class, because it equals the sum of qⱼ(eⱼ
    /// − p)(eⱼ − p)ᵀ over the classes j, where p = q/Σq.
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

    /// Multiplies `values` by the inverse of the information, for two classes. `values` and the result are laid out
    /// like θ.
    pub(super) fn solve(&self, values: &[f64]) -> Vec<f64> {
        let absent = values.len() - self.parameters();
        let solution = self.root.dot(&self.root.t().dot(&ArrayView1::from(&values[absent..])));
        std::iter::repeat_n(0.0, absent).chain(solution).collect()
    }

    /// The inverse of the information, for the coefficients as they are reported: class by class, each with its
    /// intercept first.
    pub(super) fn covariance(&self) -> Array2<f64> {
        let root = self.reported_root();
        root.dot(&root.t())
    }

    /// The Huber–White sandwich covariance, class by class, each with its intercept first.
    ///
    /// Without `clusters`, a row of weight w counts as w independent rows that divide its loss `derivatives` equally.
    /// With `clusters`, the gradients are summed within each cluster, and the sums count as independent.
    pub(super) fn sandwich(
        &self,
        derivatives: &[f64],
        weights: &[f64],
        clusters: Option<&[usize]>,
    ) -> Result<Array2<f64>> {
        let outputs = derivatives.len() / weights.len();
        let derivative =
            |row: usize, contrast: usize| derivatives[(row + 1) * outputs - self.contrasts + contrast];
        let meat = match clusters {
            None => self.sum(|rows| {
                let scores = self
                    .whitened(rows, 1, |row, _, contrast| derivative(row, contrast) / weights[row].sqrt());
                scores.t().dot(&scores)
            })?,
            Some(clusters) => {
                let count = clusters.iter().max().map_or(0, |last| last + 1);
                let mut sums = crate::util::memory::zeros(
                    "the clusters",
                    count,
                    self.parameters(),
                    "use fewer clusters",
                )?;
                for (block, clusters) in clusters.chunks(BLOCK_ROWS).enumerate() {
                    let first = block * BLOCK_ROWS;
                    let scores = self.whitened(first..first + clusters.len(), 1, |row, _, contrast| {
                        derivative(row, contrast)
                    });
                    clusters
                        .iter()
                        .zip(scores.outer_iter())
                        .for_each(|(&cluster, scores)| sums.row_mut(cluster).scaled_add(1.0, &scores));
                }
                sums.t().dot(&sums)
            }
        };
        let root = self.reported_root();
        Ok(root.dot(&meat).dot(&root.t()))
    }

    /// W, transformed to have one row for each coefficient as it is reported: for the unshifted columns, class by
    /// class.
    fn reported_root(&self) -> Array2<f64> {
        let mut root = self.root.clone();
        // Undo the change to the intercepts that comes from shifting the columns.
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

/// The number of classes other than the reference, for a model with `outputs` rows of coefficients.
pub(super) fn contrasts(outputs: usize) -> usize {
    (outputs - 1).max(1)
}
