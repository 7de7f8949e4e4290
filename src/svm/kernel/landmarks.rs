//! Coordinates in the part of a kernel's space that some rows, the *landmarks*, span.
//!
//! If LLᵀ is the kernel matrix of the landmarks and k(x) has a row's values with them, its coordinates are L⁻¹k(x). The
//! product of two rows' coordinates is the kernel between their projections (Williams and Seeger, 2001).

use std::borrow::Cow;

use ndarray::Array2;
use rayon::prelude::*;

use super::{
    Kernel,
    function::{Function, Kind},
    points::Points,
    space::Space,
    tile::{BATCH, Tile},
};
use crate::{
    classifier::progress::Monitor,
    error::{Error, Result},
    linalg::{
        Matrix,
        aligned::Aligned,
        features::{AsFeatures, Features},
        packed::{Layout, Packed},
        strip::{Strip, strip_width},
        used::{Narrowed, UsedColumns},
        whitening::{Whitening, whiten},
    },
};

/// A landmark adds nothing if the others leave less than this share of its squared length.
const LEAST_INDEPENDENCE: f64 = 1e-10;

#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct Landmarks {
    /// With a number for γ.
    pub kernel: Kernel,
    /// Empty for a precomputed kernel.
    rows: Matrix,
    /// For a precomputed kernel, the column of each.
    columns: Vec<usize>,
    /// L⁻¹.
    inverse_factor: Array2<f64>,
}

/// What a thread needs for one strip of rows after another.
struct Scratch {
    tile: Tile<f64>,
    /// The kernel values of the strip's rows, as if they were features.
    values: Strip<f64>,
    coordinates: Aligned<f64>,
}

impl Landmarks {
    /// Keeps those of the `chosen` rows of `x` that are independent.
    pub(crate) fn new(kernel: &Kernel, x: &Features<'_>, weights: &[f64], chosen: &[usize]) -> Result<Self> {
        let kernel = kernel.resolve(&Narrowed::of(x).features(), x.ncols(), weights)?;
        let is_precomputed = kernel.kind == Kind::Precomputed;
        if is_precomputed && x.storage_dim().0 != x.ncols() {
            let (rows, columns) = x.storage_dim();
            return Err(Error::malformed(format!(
                "a kernel matrix must be square, but this is {rows} × {columns}; give K between all training rows"
            )));
        }
        let landmarks = |rows: &[usize], inverse_factor| Self {
            kernel: kernel.clone(),
            rows: x.select(if is_precomputed { &[] } else { rows }).to_matrix(),
            columns: rows.iter().filter(|_| is_precomputed).map(|&row| x.storage_row(row)).collect(),
            inverse_factor,
        };
        let mut matrix = Array2::zeros((chosen.len(), chosen.len()));
        landmarks(chosen, Array2::eye(chosen.len())).write(&x.select(chosen), &mut matrix, false)?;
        let Whitening { order, inverse_factor } = whiten(matrix, LEAST_INDEPENDENCE);
        Ok(landmarks(&Vec::from_iter(order.into_iter().map(|at| chosen[at])), inverse_factor))
    }

    pub(crate) fn len(&self) -> usize {
        self.inverse_factor.nrows()
    }

    /// The columns of the input.
    pub(crate) fn width(&self) -> usize {
        self.rows.ncols()
    }

    #[cfg(feature = "serde")]
    pub(crate) fn is_sound(&self) -> bool {
        let counts = if self.kernel.kind == Kind::Precomputed { (0, self.len()) } else { (self.len(), 0) };
        self.kernel.validate().is_ok()
            && self.width() > 0
            && (self.rows.nrows(), self.columns.len()) == counts
            && self.rows.as_features().validate().is_ok()
            && self.columns.iter().all(|&column| column < self.width())
            && self.inverse_factor.is_square()
            && crate::saved::all_finite(&self.inverse_factor)
    }

    /// Writes the coordinates of each row of `x` at the start of its row of `out`.
    pub(crate) fn write_coordinates(&self, x: &Features<'_>, out: &mut Array2<f64>) -> Result<()> {
        if self.len() == 0 { Ok(()) } else { self.write(x, out, true) }
    }

    /// Unless it `whitens`, it writes the kernel values themselves.
    fn write(&self, x: &Features<'_>, out: &mut Array2<f64>, whitens: bool) -> Result<()> {
        let function = self.kernel.function();
        let both = [self.rows.as_features(), x.clone()];
        let used = UsedColumns::of(&both[0]).filter(|_| function.kind.is_formula());
        let narrow = used.map(|used| both.each_ref().map(|rows| used.narrow_with_rest(rows)));
        let [landmarks, x] =
            narrow.as_ref().map_or(both, |narrow| narrow.each_ref().map(AsFeatures::as_features));
        let (layout, points) = self.points(&function, landmarks);
        let monitor = Monitor::default();
        let space = Space::new(&function, &layout, x, &monitor);

        let (width, stride) = (strip_width::<f64>(), out.ncols());
        let strips = out.as_slice_mut().expect("the output is row-major").par_chunks_mut(width * stride);
        let scratch = || Scratch {
            tile: Tile::new(),
            values: Strip::new(),
            coordinates: Aligned::zeros(BATCH * width),
        };
        strips.enumerate().try_for_each_init(scratch, |scratch, (strip, out)| {
            let targets = space.select(&Vec::from_iter((strip * width..).take(out.len() / stride)));
            self.write_strip(scratch, &targets, &points, out, whitens);
            let is_finite = out.iter().fold(true, |is_finite, value| is_finite & value.is_finite());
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

    fn write_strip(
        &self,
        Scratch { tile, values, coordinates }: &mut Scratch,
        targets: &Space<'_>,
        points: &Points<'_, f64>,
        out: &mut [f64],
        whitens: bool,
    ) {
        let inverse_factor = self.inverse_factor.as_slice().expect("the factor is row-major");
        let (width, stride) = (tile.width, out.len() / targets.len());
        let loaded = targets.points();
        let rows: Vec<usize> = (0..targets.len()).collect();
        tile.load(targets.function, &loaded, &rows);
        values.prepare(&rows, self.len());
        // A coordinate needs no later landmark than its own.
        for batch in Vec::from_iter(0..self.len()).chunks(BATCH) {
            let mut lines = &*tile.evaluate(targets.function, &loaded, points, batch);
            if whitens {
                values.set_columns(batch[0], lines, self.len());
                values.lower_products(inverse_factor, self.len(), batch, coordinates);
                lines = coordinates;
            }
            for (lane, out) in out.chunks_mut(stride).enumerate() {
                let out = out[batch[0]..][..batch.len()].iter_mut();
                out.zip(lines.chunks_exact(width)).for_each(|(out, line)| *out = line[lane]);
            }
        }
    }
}
