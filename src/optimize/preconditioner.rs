//! Stand-ins for the Hessian that are cheap to invert.

use rayon::prelude::*;

use super::{Objective, Point, gram::Precision};
use crate::{Error, Result, linalg::cholesky::Cholesky};

/// A column that earlier ones explain to within this share is lost in `f32`.
const SINGLE_INDEPENDENCE: f64 = 2e-6;

pub(super) enum Preconditioner {
    /// The Hessian's diagonal once each column is centred, which is what standardising would give.
    Diagonal { inverses: Vec<f64>, means: Vec<f64> },
    /// The Hessian within each output.
    Blocks(Vec<Cholesky>),
}

/// Adds the ridge to the diagonal of a Hessian whose first `free` parameters are intercepts.
pub(super) fn add_ridge(hessian: &mut [f64], size: usize, free: usize, ridge: f64) {
    (free..size).for_each(|at| hessian[at * (size + 1)] += ridge);
}

impl Preconditioner {
    pub(super) fn diagonal(objective: &Objective<'_>, point: &Point, flat: f64) -> Result<Self> {
        let (k, design, ridge) = (objective.outputs(), objective.design, objective.penalty.ridge);
        let weights = point.diagonal_curvatures(k);
        let (mut means, mut inverses) = (design.transposed(&weights), design.diagonal(&weights));
        if !inverses.iter().all(|value| value.is_finite()) {
            return Err(Error::Overflow { what: "the Hessian" });
        }
        let invert = |value: f64| if value > 1e-300 { value.recip() } else { 0.0 };
        // The ridge evens out the weak columns of sparse data, and a full diagonal would undo that.
        let share = if ridge > 0.0 && design.is_sparse() { 0.03 } else { 1.0 };
        let (totals, squares) = inverses.split_at_mut(k);
        totals.iter_mut().for_each(|total| *total = design.constant * invert(*total + flat));
        for (squares, sums) in squares.chunks_mut(k).zip(means[k..].chunks_mut(k)) {
            for ((square, sum), inverse_total) in squares.iter_mut().zip(sums).zip(&*totals) {
                let mean = *sum * inverse_total;
                let spread = (*square - *sum * mean).max(1e-12 * *square);
                (*square, *sum) = (invert(ridge + share * spread), mean);
            }
        }
        Ok(Self::Diagonal { inverses, means })
    }

    /// Also returns Xᵀ·slopes if there is one output. `precision` is raised if it proves too low.
    pub(super) fn blocks(
        objective: &Objective<'_>,
        point: &Point,
        flat: f64,
        precision: &mut Precision,
    ) -> Result<(Self, Vec<f64>)> {
        let (k, design) = (objective.outputs(), objective.design);
        let (size, spread) = (design.width() + 1, (k > 1).then(|| point.diagonal_curvatures(k)));
        let weights = spread.as_ref().unwrap_or(&point.curvatures);
        // A preconditioner can do without the rows that add next to nothing to a class.
        let least = if k > 1 { 1e-3 * weights.iter().sum::<f64>() / weights.len() as f64 } else { 0.0 };
        let block = |output: usize, precision| {
            let weight =
                |row: usize| Some(weights[row * k + output]).filter(|&weight| weight > least).unwrap_or(0.0);
            let (mut gram, sums) = design.gram(weight, if k == 1 { &point.slopes } else { &[] }, precision);
            gram[0] += design.constant * (flat + least);
            add_ridge(&mut gram, size, 1, objective.penalty.ridge);
            Ok((Cholesky::new(&gram, size)?, sums))
        };
        let all = |precision| {
            (0..k).into_par_iter().map(|output| block(output, precision)).collect::<Result<Vec<_>>>()
        };
        let mut blocks = all(*precision);
        let sound = |(factor, _): &(Cholesky, _)| {
            factor
                .independence()
                .skip(usize::from(design.constant == 0.0))
                .all(|share| share > SINGLE_INDEPENDENCE)
        };
        if *precision == Precision::Single
            && !design.is_sparse()
            && !blocks.as_ref().is_ok_and(|blocks| blocks.iter().all(sound))
        {
            *precision = Precision::Double;
            blocks = all(*precision);
        }
        let (factors, mut sums): (Vec<_>, Vec<_>) = blocks?.into_iter().unzip();
        Ok((Self::Blocks(factors), sums.swap_remove(0)))
    }

    /// out = M⁻¹·values, for `k` outputs.
    pub(super) fn apply(&self, k: usize, values: &[f64], out: &mut [f64]) {
        match self {
            Self::Diagonal { inverses, means } if k == 1 => {
                let terms = values.iter().zip(means).zip(inverses);
                out.iter_mut()
                    .zip(terms)
                    .for_each(|(out, ((value, mean), inverse))| *out = (value - mean * values[0]) * inverse);
                out[0] = values[0] * inverses[0] - crate::linalg::vector::dot(&means[1..], &out[1..]);
            }
            Self::Diagonal { inverses, means } => {
                let (intercepts, weights) = out.split_at_mut(k);
                (0..k).for_each(|output| intercepts[output] = values[output] * inverses[output]);
                let rows = values.chunks(k).zip(means.chunks(k)).zip(inverses.chunks(k)).skip(1);
                for (out, ((own, means), inverses)) in weights.chunks_mut(k).zip(rows) {
                    for output in 0..k {
                        out[output] = (own[output] - means[output] * values[output]) * inverses[output];
                        intercepts[output] -= means[output] * out[output];
                    }
                }
            }
            Self::Blocks(factors) => {
                let solve = |(output, factor): (usize, &Cholesky)| {
                    let mut column: Vec<f64> = values.iter().skip(output).step_by(k).copied().collect();
                    factor.solve(&mut column);
                    column
                };
                for (output, column) in
                    factors.par_iter().enumerate().map(solve).collect::<Vec<_>>().into_iter().enumerate()
                {
                    out.iter_mut().skip(output).step_by(k).zip(column).for_each(|(out, value)| *out = value);
                }
            }
        }
        centre(k, out);
    }
}

/// Adding one amount to all classes changes no softmax, so each row of θ is kept summing to 0.
pub(crate) fn centre(outputs: usize, theta: &mut [f64]) {
    if outputs > 1 {
        for row in theta.chunks_mut(outputs) {
            let mean = row.iter().sum::<f64>() / outputs as f64;
            row.iter_mut().for_each(|value| *value -= mean);
        }
    }
}
