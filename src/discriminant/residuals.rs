//! Rows minus the mean of their class. Their products give the pooled covariance without a matrix for each class, and
//! where they are fewer than the columns, without any matrix of columns × columns.

use ndarray::{Array1, Array2, Axis, s};

use super::covariance::{Shrinkage, automatic_intensity};
use crate::{
    classifier::samples::{Rows, rows_by_class},
    error::{Error, Result},
    labels::weights::unit_weight,
    linalg::moments::Moments,
    numeric::{
        cholesky::Poll,
        gemm::{mirrored, upper_row_products},
    },
    util::memory::require_memory,
};

/// Appends each of the rows `members` to `out`, minus their mean and times the root of its weight. Returns that mean,
/// and the divisor that makes their covariance unbiased.
pub(super) fn append_residuals(
    rows: &Rows<'_>,
    members: &[usize],
    out: &mut Vec<f64>,
) -> Result<(Array1<f64>, f64)> {
    let x = rows.x.select(members);
    let weights = Vec::from_iter(members.iter().map(|&row| rows.weights[row]));
    let moments = Moments::of(&x, &weights);
    if !moments.variances.iter().all(|variance| variance.is_finite()) {
        return Err(Error::Overflow { what: "the covariance" });
    }
    // What a constant column leaves is rounding error.
    let factors = Vec::from_iter((0..x.ncols()).map(|column| f64::from(!moments.is_constant(column))));
    let (mut reader, mut buffer) = (x.reader(), Vec::new());
    for (row, weight) in weights.iter().enumerate() {
        let root = weight.sqrt();
        let terms = reader.row(row).dense(x.ncols(), &mut buffer).iter().zip(&moments.means).zip(&factors);
        out.extend(terms.map(|((value, mean), factor)| (value - mean) * root * factor));
    }
    Ok((moments.means.into(), weights.iter().sum::<f64>() - unit_weight(&weights)))
}

/// The dot products of the rows of `matrix` with each other.
pub(super) fn row_products(matrix: &Array2<f64>, poll: Poll<'_>) -> Result<Array2<f64>> {
    poll()?;
    let mut products = vec![0.0; matrix.nrows().pow(2)];
    upper_row_products(
        &mut products,
        matrix.as_slice().expect("the layout is standard"),
        matrix.ncols(),
        1.0,
    );
    Ok(mirrored(products, matrix.nrows()))
}

/// The pooled covariance as AᵀA + diag(`diagonal`), where A has a row for each training row.
pub(super) struct LowRank {
    pub factor: Array2<f64>,
    /// What shrinkage adds to the diagonal.
    pub diagonal: Array1<f64>,
    pub means: Array2<f64>,
    pub shrinkages: Vec<f64>,
}

impl LowRank {
    pub(super) fn new(rows: &Rows<'_>, shrinkage: Shrinkage) -> Result<Self> {
        let width = rows.x.ncols();
        require_memory(
            "the covariance",
            (2 * rows.len() + 8 * rows.class_count + 24).saturating_mul(width) + 8 * rows.len().pow(2),
        )?;
        let overall =
            (shrinkage == Shrinkage::Automatic).then(|| Moments::of(&rows.x, &rows.weights).variances);
        let classes = rows_by_class(&rows.targets, rows.class_count);
        let mut values = Vec::with_capacity(rows.len() * width);
        let mut means = Array2::zeros((rows.class_count, width));
        let mut divisor = 0.0;
        for (members, mut out) in classes.iter().zip(means.outer_iter_mut()) {
            let (mean, own_divisor) = append_residuals(rows, members, &mut values)?;
            out.assign(&mean);
            divisor += own_divisor;
        }
        let mut factor =
            Array2::from_shape_vec((rows.len(), width), values).expect("the length is rows × width");
        let (mut diagonal, mut shrinkages, mut first) = (Array1::zeros(width), Vec::new(), 0);
        for members in &classes {
            rows.poll()?;
            let mut own = factor.slice_mut(s![first..first + members.len(), ..]);
            first += members.len();
            let squares = own.fold_axis(Axis(0), 0.0, |sum, value| sum + value * value);
            let (intensity, target) = match &overall {
                None => (
                    shrinkage.intensity().unwrap_or(0.0),
                    Array1::from_elem(width, squares.sum() / width as f64),
                ),
                Some(overall) => {
                    let weights = Vec::from_iter(members.iter().map(|&row| rows.weights[row]));
                    let scales =
                        squares.mapv(|square| if square > 0.0 { square.sqrt().recip() } else { 0.0 });
                    // These products have the same sum of squares as the correlations of the columns.
                    let products = row_products(&(&own * &scales), &|| rows.poll())?;
                    let fourth_powers = products.diag().pow2() / Array1::from(weights.clone());
                    let fourth_moment = fourth_powers.sum() * weights.iter().sum::<f64>();
                    automatic_intensity(&squares, products.pow2().sum(), fourth_moment, &weights, overall)
                }
            };
            // With one row in each class, all values are 0, and so is the divisor.
            let scale = if divisor > 0.0 { divisor.recip() } else { 0.0 };
            own *= ((1.0 - intensity) * scale).sqrt();
            diagonal.scaled_add(intensity * scale, &target);
            shrinkages.push(intensity);
        }
        Ok(Self { factor, diagonal, means, shrinkages })
    }

    /// The pooled variance of each column.
    pub(super) fn variances(&self) -> Array1<f64> {
        let mut variances = self.diagonal.clone();
        for row in self.factor.outer_iter() {
            variances.zip_mut_with(&row, |sum, value| *sum += value * value);
        }
        variances
    }
}
