//! The Cholesky factor of the Hessian, and cheaper approximations of it that serve as preconditioners.

use super::{
    compact::Compact,
    design::Design,
    gram::Precision,
    kept_hessian::KeptHessian,
    point::{Objective, Point, centre},
    sample::Sample,
};
use crate::{
    error::{Error, Result},
    numeric::{cholesky::Cholesky, cycles, parallel_vector::chunk_of_rows, vector::dot},
    util::parallel::InParallel,
};

/// If earlier columns explain all but this fraction of a column, an `f32` Hessian cannot resolve it, and `f64` is
/// used.
const SINGLE_INDEPENDENCE: f64 = 2e-6;
/// If earlier columns explain all but this fraction of a column, even `f64` cannot resolve it, because the
/// factorisation's own damping begins to matter.
const DOUBLE_INDEPENDENCE: f64 = 1e-12;
/// A centred sum of squares is at least this fraction of the uncentred one, because anything smaller may be rounding
/// error.
pub(super) const MIN_CENTRED_FRACTION: f64 = 1e-12;
/// A curvature at or below this gets an inverse of 0, because its true inverse would overflow or nearly so.
const MIN_CURVATURE: f64 = 1e-300;
/// To save time, a class's block of the Hessian omits rows whose curvature is below this fraction of the mean.
const NEGLIGIBLE_ROW_FRACTION: f64 = 1e-3;

/// The rows from which a Hessian with one output is formed.
pub(super) enum Source<'a> {
    All,
    /// Those whose curvature has changed since this Hessian, which is replaced by the new one.
    Kept(&'a mut Option<KeptHessian>),
    /// About this many, drawn by their curvature. The result is only a preconditioner.
    Sample(f64),
}

pub(super) enum Preconditioner {
    /// The Hessian's diagonal once each column is centred, which is what standardising would give.
    Diagonal { inverses: Vec<f64>, means: Vec<f64> },
    /// The factors of the Hessian's diagonal blocks, one for each output.
    Blocks(Vec<Cholesky>),
    /// The factor of the whole Hessian.
    Whole(Cholesky),
}

/// Adds the ridge and the intercept's damping to the diagonal of a Hessian, and factors it.
fn factor(
    objective: &Objective<'_>,
    mut hessian: Vec<f64>,
    outputs: usize,
    damping: f64,
) -> Result<Cholesky> {
    let design = objective.design;
    let size = design.size() * outputs;
    hessian[0] += design.constant * damping;
    (outputs..size).for_each(|at| hessian[at * (size + 1)] += objective.penalty.ridge);
    Cholesky::new(&hessian, size, &|| design.monitor.poll())
}

/// Returns the Cholesky factor of the whole Hessian in `f64`, and Xᵀ·derivatives. `damping` is added to the
/// intercept's curvature.
pub(super) fn whole_factor(
    objective: &Objective<'_>,
    point: &Point,
    damping: f64,
) -> Result<(Cholesky, Vec<f64>)> {
    let design = objective.design;
    let k = objective.outputs();
    let (hessian, sums) = match k {
        1 => design.gram(|row| point.curvatures[row], &point.derivatives, Precision::Double)?,
        _ => (design.softmax_hessian(&point.curvatures)?, design.transposed(&point.derivatives)),
    };
    let size = sums.len();
    let underflows = |at: usize| hessian[at * (size + 1)] < f64::MIN_POSITIVE && sums[at] != 0.0;
    if objective.penalty.ridge == 0.0 && (k..size).any(underflows) {
        return Err(Error::Overflow { what: "the inverse of the Hessian" });
    }
    Ok((factor(objective, hessian, k, damping)?, sums))
}

impl Preconditioner {
    /// Builds the diagonal preconditioner at `point`. `compact`, if given, is a copy of the design that is faster to
    /// read.
    pub(super) fn diagonal(
        objective: &Objective<'_>,
        point: &Point,
        damping: f64,
        compact: Option<&Compact>,
    ) -> Result<Self> {
        let design = objective.design;
        let k = objective.outputs();
        let ridge = objective.penalty.ridge;
        let weights = point.diagonal_curvatures(k);
        // These start as sums and as sums of squares, and are converted in place.
        let [mut means, mut inverses] = match compact {
            Some(compact) => {
                let mut both = compact.sums_and_squares(&weights);
                both.iter_mut().for_each(|sums| design.total(sums));
                both
            }
            None => [design.transposed(&weights), design.diagonal(&weights)],
        };
        if !inverses.iter().all(|value| value.is_finite()) {
            return Err(Error::Overflow { what: "the Hessian" });
        }
        let invert = |value: f64| if value > MIN_CURVATURE { value.recip() } else { 0.0 };

        let (totals, squares) = inverses.split_at_mut(k);
        totals.iter_mut().for_each(|total| *total = design.constant * invert(*total + damping));
        let chunk = chunk_of_rows(k);
        squares.chunks_mut(chunk).zip(means[k..].chunks_mut(chunk)).in_parallel().for_each(
            |(squares, sums)| {
                for ((square, sum), inverse_total) in squares.iter_mut().zip(sums).zip(totals.iter().cycle())
                {
                    let mean = *sum * inverse_total;
                    let centred = (*square - *sum * mean).max(MIN_CENTRED_FRACTION * *square);
                    *square = invert(ridge + centred);
                    *sum = mean;
                }
            },
        );
        Ok(Self::Diagonal { inverses, means })
    }

    /// Builds the block-diagonal preconditioner at `point`, from the rows that `source` names. If that is the whole
    /// Hessian, Xᵀ·derivatives is returned too. `precision` is raised if it proves too low.
    pub(super) fn blocks(
        objective: &Objective<'_>,
        point: &Point,
        damping: f64,
        mut source: Source<'_>,
        precision: &mut Precision,
    ) -> Result<(Self, Option<Vec<f64>>)> {
        let design = objective.design;
        let mut blocks = block_factors(objective, point, damping, &mut source, *precision);
        let keeps_all_columns = |(factor, _): &(Cholesky, _)| {
            let mut fractions = factor.independence().skip(usize::from(!design.has_intercept()));
            fractions.all(|fraction| fraction > SINGLE_INDEPENDENCE)
        };
        let was_single = *precision == Precision::Single && !design.is_sparse();
        let is_precise = || blocks.as_ref().is_ok_and(|blocks| blocks.iter().all(keeps_all_columns));
        if was_single && !design.agreed_that(is_precise()) {
            *precision = Precision::Double;
            if let Source::Kept(kept) = &mut source {
                **kept = None;
            }
            blocks = block_factors(objective, point, damping, &mut source, *precision);
        }
        let (factors, mut sums): (Vec<_>, Vec<_>) = blocks?.into_iter().unzip();
        let sums = sums.pop().flatten();
        Ok((Self::Blocks(factors), sums))
    }

    /// Whether the factor is numerically singular: some feature's pivot is nearly all rounding error. A row that is
    /// an outlier in several columns causes that.
    pub(super) fn is_numerically_singular(&self, design: &Design<'_>) -> bool {
        let factor = match self {
            Self::Blocks(factors) => &factors[0],
            Self::Whole(factor) => factor,
            Self::Diagonal { .. } => return false,
        };
        // Skip the intercepts, which come first. They may be absent, or determined only up to a common shift.
        let fractions: Vec<f64> = factor.independence().collect();
        design.agreed_that(
            fractions[fractions.len() / design.size()..]
                .iter()
                .any(|&fraction| fraction < DOUBLE_INDEPENDENCE),
        )
    }

    /// The estimated CPU cycles of [`Self::apply`], if it is a factor. For sparse rows, that can be many passes.
    pub(super) fn cycles(&self) -> f64 {
        let factors = match self {
            Self::Diagonal { .. } => &[],
            Self::Blocks(factors) => &factors[..],
            Self::Whole(factor) => std::slice::from_ref(factor),
        };
        factors.iter().map(|factor| cycles::SOLVE_ENTRY * (factor.size() as f64).powi(2)).sum()
    }

    /// out = M⁻¹·values, for `k` outputs.
    pub(super) fn apply(&self, k: usize, values: &[f64], out: &mut [f64]) {
        match self {
            Self::Diagonal { inverses, means } => apply_diagonal(k, inverses, means, values, out),
            Self::Blocks(factors) => apply_blocks(factors, values, out),
            Self::Whole(factor) => {
                out.copy_from_slice(values);
                factor.solve(out);
            }
        }
        centre(k, out);
    }
}

/// A factor, and Xᵀ·derivatives if it is that of the whole Hessian.
type Block = (Cholesky, Option<Vec<f64>>);

fn only_block(
    objective: &Objective<'_>,
    point: &Point,
    damping: f64,
    source: &mut Source<'_>,
    precision: Precision,
) -> Result<Block> {
    let design = objective.design;
    let (gram, sums) = match source {
        Source::All => {
            let (gram, sums) = design.gram(|row| point.curvatures[row], &point.derivatives, precision)?;
            (gram, Some(sums))
        }
        Source::Kept(kept) => {
            let (hessian, sums) = KeptHessian::at(objective, point, kept.take(), precision)?;
            (kept.insert(hessian).matrix.clone(), Some(sums))
        }
        Source::Sample(count) => {
            let rate = *count / point.curvatures.iter().sum::<f64>();
            let sample =
                Sample::with_probabilities(point.curvatures.iter().map(|curvature| rate * curvature));
            let mut weights = vec![0.0; design.rows()];
            sample
                .rows
                .iter()
                .zip(sample.weighted(&point.curvatures))
                .for_each(|(&row, weight)| weights[row] = weight);
            (design.gram(|row| weights[row], &[], precision)?.0, None)
        }
    };
    Ok((factor(objective, gram, 1, damping)?, sums))
}

fn block_factors(
    objective: &Objective<'_>,
    point: &Point,
    damping: f64,
    source: &mut Source<'_>,
    precision: Precision,
) -> Result<Vec<Block>> {
    let design = objective.design;
    let k = objective.outputs();
    if k == 1 {
        return Ok(vec![only_block(objective, point, damping, source, precision)?]);
    }
    let weights = point.diagonal_curvatures(k);
    let min_weight =
        NEGLIGIBLE_ROW_FRACTION * design.total_of(weights.iter().sum()) / (design.all_rows() * k as f64);
    let block = |output: usize| {
        let weight = |row: usize| {
            let weight = weights[row * k + output];
            if weight > min_weight { weight } else { 0.0 }
        };
        let (gram, _) = design.gram(weight, &[], precision)?;
        // A class may have no row left, and its intercept no curvature.
        Ok((factor(objective, gram, 1, damping + min_weight)?, None))
    };
    if design.is_alone() { (0..k).in_parallel().try_map(block) } else { (0..k).map(block).collect() }
}

/// Applies the diagonal preconditioner to `values`, for each of `k` outputs: centres, scales, and undoes the
/// centring.
fn apply_diagonal(k: usize, inverses: &[f64], means: &[f64], values: &[f64], out: &mut [f64]) {
    let chunk = chunk_of_rows(k);
    // Scales a chunk of the weights, and returns what must be subtracted from the intercepts for them.
    let scale = |(task, out): (usize, &mut [f64])| {
        let [own, means, inverses] =
            [values, means, inverses].map(|all| &all[k + task * chunk..][..out.len()]);
        if k == 1 {
            (0..out.len()).for_each(|at| out[at] = (own[at] - means[at] * values[0]) * inverses[at]);
            return vec![dot(means, out)];
        }
        let mut taken = vec![0.0; k];
        for (out, ((own, means), inverses)) in
            out.chunks_mut(k).zip(own.chunks(k).zip(means.chunks(k)).zip(inverses.chunks(k)))
        {
            for output in 0..k {
                out[output] = (own[output] - means[output] * values[output]) * inverses[output];
                taken[output] += means[output] * out[output];
            }
        }
        taken
    };
    let (intercepts, weights) = out.split_at_mut(k);
    let taken = weights.chunks_mut(chunk).enumerate().in_parallel().map(scale);
    for (output, intercept) in intercepts.iter_mut().enumerate() {
        *intercept = values[output] * inverses[output] - taken.iter().map(|taken| taken[output]).sum::<f64>();
    }
}

fn apply_blocks(factors: &[Cholesky], values: &[f64], out: &mut [f64]) {
    let k = factors.len();
    let solve = |(output, factor): (usize, &Cholesky)| {
        let mut column: Vec<f64> = values.iter().skip(output).step_by(k).copied().collect();
        factor.solve(&mut column);
        column
    };
    let columns = factors.iter().enumerate().in_parallel().map(solve);
    for (output, column) in columns.into_iter().enumerate() {
        out.iter_mut().skip(output).step_by(k).zip(column).for_each(|(out, value)| *out = value);
    }
}
