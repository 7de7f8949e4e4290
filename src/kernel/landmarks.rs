//! The Nyström method: coordinates in the subspace of a kernel's feature space that some rows, the *landmarks*, span.
//!
//! If LLᵀ is the kernel matrix of the landmarks and k(x) holds a row's kernel values with them, the row's coordinates
//! are L⁻¹k(x). The dot product of two rows' coordinates is the kernel between their projections (Williams and Seeger,
//! 2001).

use std::borrow::Cow;

use std::sync::Arc;

use ndarray::{Array2, s};

use super::{
    Kernel,
    function::{Function, Kind},
    points::Points,
    space::Space,
    tile::Tile,
};
use crate::{
    classifier::linear_model::LinearModel,
    error::{Error, Result},
    formula::{Formula, Value},
    linalg::{
        Matrix,
        features::{AsFeatures, Features},
        need::MemoryEstimate,
        used_columns::{UsedColumns, WithoutEmptyColumns},
    },
    numeric::{
        aligned::Aligned,
        simd::{Real, dispatch},
        vector::dot,
        whitening::{Whitening, whiten},
    },
    progress::Monitor,
    tiles::{
        packed::{Layout, Packed},
        strip::{BATCH, Strip, strip_width},
    },
    util::{memory::require_memory, parallel::InParallel},
};

/// A landmark is dropped as redundant if less than this fraction of its squared length lies outside the span of the
/// others.
const MIN_INDEPENDENCE: f64 = 1e-10;
/// From this many landmarks on, the product with L⁻¹ takes most of the time, so for RBF it is computed in `f32` if that
/// is accurate enough.
const MIN_SINGLE_LANDMARKS: usize = 256;
/// The maximum ε‖L⁻¹‖ for using `f32`. That product is several times the error of a row's coordinates, whose length is
/// at most 1.
const MAX_SINGLE_ERROR: f64 = 1e-3;
/// In `f32`, smaller factors than this are set to 0, because they would cause slow subnormal products.
const MIN_SINGLE_FACTOR: f64 = 1e-15;

#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct Landmarks {
    /// The kernel, with an automatic γ replaced by its value.
    pub kernel: Kernel,
    /// The landmarks' features. It has no rows for a precomputed kernel.
    rows: Arc<Matrix>,
    /// For a precomputed kernel, the input column of each landmark.
    columns: Vec<usize>,
    /// L⁻¹, the inverse of the Cholesky factor of the landmarks' kernel matrix.
    inverse_factor: Array2<f64>,
}

/// One thread's buffers, reused for one strip of rows after another.
struct Scratch<T> {
    tile: Tile<f64>,
    /// The kernel values of the strip's rows, as if they were features.
    values: Strip<T>,
    /// A line for each landmark of a batch: first its kernel values, and then its coordinates.
    lines: Aligned<T>,
}

#[inline(always)]
fn rounded<T: Real>(value: f64) -> T {
    T::of(if T::SINGLE && value.abs() < MIN_SINGLE_FACTOR { 0.0 } else { value })
}

impl Landmarks {
    /// Builds landmarks from those `chosen` rows of `x` that are linearly independent in the kernel's feature space.
    pub(crate) fn new(kernel: &Kernel, x: &Features<'_>, weights: &[f64], chosen: &[usize]) -> Result<Self> {
        let kernel = kernel.resolve(&WithoutEmptyColumns::of(x).features(), x.ncols(), weights)?;
        let is_precomputed = kernel.kind == Kind::Precomputed;
        if is_precomputed && x.storage_dim().0 != x.ncols() {
            let (rows, columns) = x.storage_dim();
            return Err(Error::malformed(format!(
                "a kernel matrix must be square, but this is {rows} × {columns}; give K between all training rows"
            )));
        }
        let landmarks = |rows: &[usize], inverse_factor| Self {
            kernel: kernel.clone(),
            rows: x.select(if is_precomputed { &[] } else { rows }).to_matrix().into(),
            columns: if is_precomputed {
                rows.iter().map(|&row| x.storage_row(row)).collect()
            } else {
                Vec::new()
            },
            inverse_factor,
        };
        let mut matrix = Array2::zeros((chosen.len(), chosen.len()));
        landmarks(chosen, Array2::eye(chosen.len())).write::<f64>(&x.select(chosen), &mut matrix, None)?;
        let Whitening { order, inverse_factor } = whiten(matrix, MIN_INDEPENDENCE, &|| x.poll())?;
        Ok(landmarks(&Vec::from_iter(order.into_iter().map(|at| chosen[at])), inverse_factor))
    }

    pub(crate) fn len(&self) -> usize {
        self.inverse_factor.nrows()
    }

    /// The number of columns of the input.
    pub(crate) fn width(&self) -> usize {
        self.rows.ncols()
    }

    #[cfg(feature = "serde")]
    pub(crate) fn is_valid(&self) -> bool {
        let counts = if self.kernel.kind == Kind::Precomputed { (0, self.len()) } else { (self.len(), 0) };
        self.kernel.validate().is_ok()
            && self.width() > 0
            && (self.rows.nrows(), self.columns.len()) == counts
            && self.rows.as_features().validate().is_ok()
            && self.columns.iter().all(|&column| column < self.width())
            && self.inverse_factor.is_square()
            && crate::util::saved::all_finite(&self.inverse_factor)
    }

    /// Writes the coordinates of each row of `x` at the start of its row of `out`.
    pub(crate) fn write_coordinates(&self, x: &Features<'_>, out: &mut Array2<f64>) -> Result<()> {
        let factor = self.inverse_factor.as_slice().expect("the factor is row-major");
        let is_large_rbf = self.kernel.kind == Kind::Rbf && self.len() >= MIN_SINGLE_LANDMARKS;
        require_memory("the factor of the landmarks", factor.len() / 2)?;
        if is_large_rbf && f64::from(f32::EPSILON) * dot(factor, factor).sqrt() <= MAX_SINGLE_ERROR {
            self.write::<f32>(x, out, Some(&Vec::from_iter(factor.iter().map(|&value| rounded(value)))))
        } else if self.len() > 0 {
            self.write(x, out, Some(factor))
        } else {
            Ok(())
        }
    }

    /// Adds the coordinates of `x` to `formula`, padded with zeros to `outputs` values.
    pub(crate) fn write_formula(&self, formula: &mut Formula, x: Value, outputs: usize) -> Result<Value> {
        let values = self.kernel.write(formula, x, &self.rows, &self.columns)?;
        let mut padded = LinearModel::zeros(outputs, self.len())?;
        padded.coefficients.slice_mut(s![..self.len(), ..]).assign(&self.inverse_factor);
        formula.linear(values, &padded)
    }

    /// Writes `inverse_factor` times each row's kernel values to `out`, or the kernel values themselves if it is
    /// `None`.
    fn write<T: Real>(
        &self,
        x: &Features<'_>,
        out: &mut Array2<f64>,
        inverse_factor: Option<&[T]>,
    ) -> Result<()> {
        let own = self.rows.as_features();
        MemoryEstimate::per_row(2)
            .copies(x.is_sparse().into())
            .plus(6 * own.stored() + 8 * x.ncols().min(own.stored()))
            .require("the kernel values", x)?;
        let (function, monitor) =
            (self.kernel.function(), Monitor::new(&Default::default(), 1, x.monitor.clone()));
        let both = [self.rows.as_features(), x.clone()];
        let used = UsedColumns::of(&both[0]).filter(|_| function.kind.is_formula());
        let reduced = used.map(|used| both.each_ref().map(|rows| used.compact_with_rest(rows)));
        let [landmarks, x] =
            reduced.as_ref().map_or(both, |reduced| reduced.each_ref().map(AsFeatures::as_features));
        let (layout, points) = self.points(&function, landmarks);
        let space = Space::new(&function, &layout, x, &monitor);

        let (width, stride) = (strip_width::<f64>(), out.ncols());
        let strips = out.as_slice_mut().expect("the output is row-major").chunks_mut(width * stride);
        let scratch = || Scratch {
            tile: Tile::new(),
            values: Strip::new(),
            lines: Aligned::zeros(BATCH * strip_width::<T>()),
        };
        strips.enumerate().in_parallel().try_for_each_init(scratch, |scratch, (strip, out)| {
            monitor.poll()?;
            let targets = space.select(&Vec::from_iter((strip * width..).take(out.len() / stride)));
            self.write_strip(scratch, &targets, &points, out, inverse_factor);
            let is_finite =
                dispatch!(|_simd| out.iter().fold(true, |is_finite, value| is_finite & value.is_finite()));
            if is_finite { Ok(()) } else { Err(Error::Overflow { what: "the kernel" }) }
        })
    }

    fn points<'a>(&self, function: &Function, x: Features<'a>) -> (Layout, Points<'a, f64>) {
        if !function.kind.is_formula() {
            return (function.layout(&x), Points::Plain { x, columns: self.columns.clone() });
        }
        // A shift of the rows changes every kernel but RBF.
        let layout = Layout::of(&x, function.kind == Kind::Rbf);
        let points = Points::packed(function, Cow::Owned(Packed::new(&x, &layout)));
        (layout, points)
    }

    fn write_strip<T: Real>(
        &self,
        Scratch { tile, values, lines }: &mut Scratch<T>,
        targets: &Space<'_>,
        points: &Points<'_, f64>,
        out: &mut [f64],
        inverse_factor: Option<&[T]>,
    ) {
        let (width, stride) = (strip_width::<T>(), out.len() / targets.len());
        let loaded = targets.points();
        let rows: Vec<usize> = (0..targets.len()).collect();
        tile.load(targets.function, &loaded, &rows, false);
        values.prepare(&rows, self.len());
        // L⁻¹ is lower triangular, so a coordinate depends on no later landmark than its own.
        for batch in Vec::from_iter(0..self.len()).chunks(BATCH) {
            let exact = tile.evaluate(targets.function, &loaded, points, batch).chunks(strip_width::<f64>());
            dispatch!(|_simd| for (line, exact) in lines.chunks_mut(width).zip(exact) {
                line.iter_mut().zip(exact).for_each(|(value, &exact)| *value = rounded(exact));
            });
            if let Some(inverse_factor) = inverse_factor {
                values.set_columns(batch[0], &lines[..batch.len() * width], self.len());
                values.lower_products(inverse_factor, self.len(), batch, lines);
            }
            for (lane, out) in out.chunks_mut(stride).enumerate() {
                let out = out[batch[0]..][..batch.len()].iter_mut();
                out.zip(lines.chunks_exact(width)).for_each(|(out, line)| *out = line[lane].wide());
            }
        }
    }
}
