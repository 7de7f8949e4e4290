//! Tile products: a *strip* of a few dozen *target* rows, laid across the SIMD lanes, against any number of *source*
//! rows, whose entries are broadcast. The results for one source form a *line*, with one value per lane.
//!
//! A strip is transposed when it is loaded, which costs about as much as reading it, so there is no second copy of the
//! data. Lanes are never combined, so a row's result does not depend on the other rows in its strip.

use super::packed::{Packed, Values};
use crate::{
    linalg::CsrMatrix,
    numeric::{
        aligned::Aligned,
        simd::{PADDING, Real, Simd, dispatch, lanes, vectors, vectors_mut, widen},
    },
};

/// The number of SIMD vectors across a strip. They are the accumulators of the sparse tile.
pub(crate) const STRIP_VECTORS: usize = 8;
/// The number of sources in a dense tile, whose sums, two SIMD vectors each, stay in registers.
const TILE_SOURCES: usize = 6;
/// The number of sources processed at a time: a whole number of dense tiles, whose lines fit in the L1 cache.
pub(crate) const BATCH: usize = 48;
/// The number of columns that the dense tile sums at a time. Longer sums lose digits.
const RUN: usize = 128;

/// With up to this many sparse columns, each column has a permanent slot in the strip. With more, slots are assigned at
/// each load, to the columns in use.
pub(crate) const MAX_FIXED_SLOTS: usize = 512;

/// The maximum number of targets in a strip.
pub(crate) fn strip_width<T: Real>() -> usize {
    dispatch!(|simd| STRIP_VECTORS * lanes::<T, _>(simd))
}

/// The number of lanes in a *panel* of two SIMD vectors, which is the minimum that is ever computed.
pub(crate) fn panel_width<T: Real>() -> usize {
    2 * strip_width::<T>() / STRIP_VECTORS
}

/// The lanes that are computed for `count` targets. The sparse tile takes one panel or a whole strip.
pub(crate) fn computed_lanes<T: Real>(count: usize, sparse: bool) -> usize {
    let takes_whole_strip = sparse && count % strip_width::<T>() > panel_width::<T>();
    count.next_multiple_of(if takes_whole_strip { strip_width::<T>() } else { panel_width::<T>() })
}

/// The error of a dot product of `terms` terms, in roundings of ‖a‖‖b‖. It is largest for nearly equal rows, whose
/// partial sums grow steadily to that size.
pub(crate) fn product_roundings(terms: usize, sparse: bool) -> f64 {
    let runs = if sparse { 1 } else { ((terms + RUN / 2) / RUN).max(1) } as f64;
    let within_runs = terms as f64 / (3.0 * runs * runs);
    let between_runs = runs / 3.0;
    // Both rows were rounded when they were packed.
    let inputs = 2.0;
    (within_runs + between_runs + inputs).sqrt()
}

/// The maximum number of additions that one term goes through, in a dot product of `terms` terms.
pub(crate) fn longest_sum(terms: usize, sparse: bool) -> usize {
    if sparse { terms } else { terms.min(RUN + RUN / 2) + terms / RUN }
}

/// `totals` += Σ factor · line, over the `(line, factor)` pairs in `terms`. Unlike [`add_lines`], it first sums the
/// terms in precision `T`, so there must be only a few.
#[inline(always)]
pub(crate) fn add_few_lines<T: Real, S: Simd>(
    simd: S,
    totals: &mut [f64],
    lines: &[T],
    terms: impl Iterator<Item = (usize, f64)> + Clone,
) {
    if !T::SINGLE {
        return add_lines(simd, totals, lines, terms);
    }
    let lines = vectors(simd, lines).as_chunks::<STRIP_VECTORS>().0;
    let mut sums = [T::splat(simd, T::ZERO); STRIP_VECTORS];
    for (line, factor) in terms {
        let factor = T::splat(simd, T::of(factor));
        for (sum, &value) in sums.iter_mut().zip(&lines[line]) {
            *sum = T::vfma(simd, factor, value, *sum);
        }
    }
    add_lines::<T, S>(simd, totals, bytemuck::cast_slice(&sums), [(0, 1.0)].into_iter());
}

/// `totals` += Σ factor · line in `f64`, over the `(line, factor)` terms. All are a strip wide.
#[inline(always)]
pub(crate) fn add_lines<T: Real, S: Simd>(
    simd: S,
    totals: &mut [f64],
    lines: &[T],
    terms: impl Iterator<Item = (usize, f64)> + Clone,
) {
    let width = STRIP_VECTORS * lanes::<T, S>(simd);
    let step = lanes::<f64, S>(simd);
    // A line of `f32` takes two sets of registers.
    for (set, totals) in vectors_mut(simd, totals).as_chunks_mut::<STRIP_VECTORS>().0.iter_mut().enumerate() {
        let mut sums = *totals;
        for (line, factor) in terms.clone() {
            let values = &lines[line * width + set * STRIP_VECTORS * step..][..STRIP_VECTORS * step];
            let factor = simd.splat_f64s(factor);
            for k in 0..STRIP_VECTORS {
                sums[k] = simd.mul_add_e_f64s(factor, widen(simd, &values[k * step..]), sums[k]);
            }
        }
        *totals = sums;
    }
}

pub(crate) struct Strip<T> {
    /// The targets' values. If dense, they are in panels two vectors wide, column after column. If sparse, there is a
    /// full-width line for each slot.
    values: Aligned<T>,
    /// The slot of each column that some sparse target has. The others share slot 0, all zeros.
    slots: Vec<u32>,
    used_columns: Vec<u32>,
    /// The indices in `values` that the last sparse load wrote. Erasing these is faster than clearing everything.
    written: Vec<usize>,
    targets: Vec<usize>,
    /// For indicators, a line of 0s and 1s for each slot, which replaces `values`.
    bytes: Vec<u8>,
    has_bytes: bool,
}

impl<T: Real> Strip<T> {
    pub(crate) fn new() -> Self {
        Self {
            values: Aligned::default(),
            slots: Vec::new(),
            used_columns: Vec::new(),
            written: Vec::new(),
            targets: Vec::new(),
            bytes: Vec::new(),
            has_bytes: false,
        }
    }

    pub(crate) fn load(&mut self, x: &Packed<T>, targets: &[usize]) {
        self.targets.clear();
        self.targets.extend_from_slice(targets);
        match &x.values {
            Values::Dense(values) => {
                dispatch!(|simd| self.load_dense(2 * lanes::<T, _>(simd), values, x.width))
            }
            Values::Sparse(matrix) => self.load_sparse(matrix, false),
        }
    }

    /// Loads `targets` for products with other rows of the same `x`. Indicators then take one byte each.
    pub(crate) fn load_among(&mut self, x: &Packed<T>, targets: &[usize]) {
        match &x.values {
            Values::Sparse(matrix) if x.are_indicators => {
                targets.clone_into(&mut self.targets);
                self.load_sparse(matrix, true);
            }
            _ => self.load(x, targets),
        }
    }

    /// Allocates the buffer for dense `targets` with `width` columns, whose values then come from
    /// [`Self::set_columns`].
    pub(crate) fn prepare(&mut self, targets: &[usize], width: usize) {
        targets.clone_into(&mut self.targets);
        self.values.reuse(strip_width::<T>() * width);
    }

    /// Sets the targets' columns from `first` on, one from each full-width line in `lines`. `width` is the total number
    /// of columns.
    pub(crate) fn set_columns(&mut self, first: usize, lines: &[T], width: usize) {
        dispatch!(|simd| {
            let panels = vectors_mut(simd, &mut self.values).as_chunks_mut::<2>().0;
            for (column, line) in (first..).zip(vectors(simd, lines).as_chunks::<STRIP_VECTORS>().0) {
                for (panel, &pair) in line.as_chunks::<2>().0.iter().enumerate() {
                    panels[panel * width + column] = pair;
                }
            }
        });
    }

    #[inline(always)]
    fn load_dense(&mut self, panel_width: usize, values: &[T], width: usize) {
        self.values.reuse(self.targets.len().next_multiple_of(panel_width) * width);
        let panels = self.values.chunks_exact_mut(panel_width * width);
        for (panel, targets) in panels.zip(self.targets.chunks(panel_width)) {
            let mut rows = [&values[..0]; 2 * PADDING];
            for (lane, row) in rows[..panel_width].iter_mut().enumerate() {
                // Lanes past the last target repeat it.
                *row = &values[targets[lane.min(targets.len() - 1)] * width..][..width];
            }
            for (column, line) in panel.chunks_exact_mut(panel_width).enumerate() {
                for lane in 0..panel_width {
                    line[lane] = rows[lane][column];
                }
            }
        }
    }

    fn load_sparse(&mut self, x: &CsrMatrix<T>, as_bytes: bool) {
        let width = strip_width::<T>();
        let values = &mut *self.values;
        let entries: usize = self.targets.iter().map(|&row| x.row(row).0.len()).sum();
        self.written.drain(..).for_each(|at| values[at] = T::ZERO);
        self.has_bytes = as_bytes;
        if self.slots.len() != x.ncols() {
            self.slots = if x.ncols() <= MAX_FIXED_SLOTS {
                (1..=x.ncols() as u32).collect()
            } else {
                vec![0; x.ncols()]
            };
        }
        let slots = &mut self.slots[..];
        if x.ncols() > MAX_FIXED_SLOTS {
            self.used_columns.drain(..).for_each(|column| slots[column as usize] = 0);
            self.used_columns.resize(entries + 1, 0);
            let mut used = 0;
            for &column in self.targets.iter().flat_map(|&row| x.row(row).0) {
                // Whether a column is new cannot be predicted, so this has no branch.
                let is_new = slots[column as usize] == 0;
                self.used_columns[used] = column;
                used += usize::from(is_new);
                slots[column as usize] += u32::from(is_new) * used as u32;
            }
            self.used_columns.truncate(used);
        }
        let length =
            (1 + if x.ncols() > MAX_FIXED_SLOTS { self.used_columns.len() } else { x.ncols() }) * width;
        if as_bytes {
            self.bytes.clear();
            self.bytes.resize(length, 0);
            let bytes = &mut self.bytes[..];
            for (lane, &row) in self.targets.iter().enumerate() {
                x.row(row)
                    .0
                    .iter()
                    .for_each(|&column| bytes[slots[column as usize] as usize * width + lane] = 1);
            }
            return;
        }
        self.values.reuse(length);
        let lines = &mut *self.values;
        self.written.resize(entries, 0);
        let mut written = self.written.iter_mut();
        for (lane, &row) in self.targets.iter().enumerate() {
            let (columns, values) = x.row(row);
            for ((&column, &value), at) in columns.iter().zip(values).zip(&mut written) {
                *at = slots[column as usize] as usize * width + lane;
                lines[*at] = value;
            }
        }
    }

    /// The number of SIMD vectors that one value for each row of this strip takes, rounded up to an even number.
    #[inline(always)]
    pub(crate) fn filled_vectors<S: Simd>(&self, simd: S) -> usize {
        self.targets.len().div_ceil(2 * lanes::<T, S>(simd)) * 2
    }

    /// For each of `sources`, writes a full-width line of its dot products with the targets. `out` must be long enough
    /// for whole tiles.
    pub(crate) fn products(&self, x: &Packed<T>, sources: &[usize], out: &mut [T]) {
        match &x.values {
            Values::Dense(values) => {
                dispatch!(|simd| self.dense::<_, false>(simd, values, x.width, sources, false, out))
            }
            Values::Sparse(x) if self.has_bytes => {
                dispatch!(|simd| self.common_columns(simd, x, sources, out))
            }
            Values::Sparse(x) => dispatch!(|simd| if self.filled_vectors(simd) <= 2 {
                self.sparse::<_, 2>(simd, x, sources, out);
            } else {
                self.sparse::<_, STRIP_VECTORS>(simd, x, sources, out);
            }),
        }
    }

    /// For each of the ascending rows `sources` of the `size` × `size` lower triangular matrix `lower`, writes a line
    /// of its dot products with the targets. It reads no column of the targets past the last source.
    pub(crate) fn lower_products(&self, lower: &[T], size: usize, sources: &[usize], out: &mut [T]) {
        dispatch!(|simd| self.dense::<_, false>(simd, lower, size, sources, true, out));
    }

    /// For each of `sources`, writes a line of its squared distances to the targets, which are rows of `loaded`. They
    /// are computed from differences, which is slower than from dot products but avoids cancellation.
    pub(crate) fn distances(&self, loaded: &Packed<T>, x: &Packed<T>, sources: &[usize], out: &mut [T]) {
        match (&loaded.values, &x.values) {
            (_, Values::Sparse(x)) if x.ncols() <= MAX_FIXED_SLOTS => {
                dispatch!(|simd| self.fixed_slot_distances(simd, x, sources, out))
            }
            (Values::Sparse(loaded), Values::Sparse(x)) => {
                for (line, &source) in out.chunks_exact_mut(strip_width::<T>()).zip(sources) {
                    for (out, &target) in line.iter_mut().zip(&self.targets) {
                        *out = sparse_distance(loaded.row(target), x.row(source));
                    }
                }
            }
            (_, Values::Dense(values)) => {
                dispatch!(|simd| self.dense::<_, true>(simd, values, x.width, sources, false, out))
            }
            _ => unreachable!("both sides are packed by one layout"),
        }
    }

    #[inline(always)]
    fn dense<S: Simd, const DISTANCE: bool>(
        &self,
        simd: S,
        x: &[T],
        width: usize,
        sources: &[usize],
        is_lower: bool,
        out: &mut [T],
    ) {
        let panels = vectors(simd, &self.values).as_chunks::<2>().0;
        let lines = vectors_mut(simd, out).as_chunks_mut::<STRIP_VECTORS>().0;
        let count = self.filled_vectors(simd).min(STRIP_VECTORS) / 2;
        for (sources, lines) in sources.chunks(TILE_SOURCES).zip(lines.as_chunks_mut::<TILE_SOURCES>().0) {
            let mut first = 0;
            let end = if is_lower { sources[sources.len() - 1] + 1 } else { width };
            while first < end {
                let length = if end - first < RUN + RUN / 2 { end - first } else { RUN };
                let mut rows = [&x[..0]; TILE_SOURCES];
                for (k, row) in rows.iter_mut().enumerate() {
                    *row = &x[sources[k.min(sources.len() - 1)] * width + first..][..length];
                }
                for at in 0..count {
                    let mut sums =
                        tile::<T, S, DISTANCE>(simd, rows, &panels[at * width + first..][..length]);
                    if first > 0 {
                        for (sums, line) in sums.iter_mut().zip(&*lines) {
                            *sums = [
                                T::vadd(simd, sums[0], line[2 * at]),
                                T::vadd(simd, sums[1], line[2 * at + 1]),
                            ];
                        }
                    }
                    for (line, sums) in lines.iter_mut().zip(sums) {
                        [line[2 * at], line[2 * at + 1]] = sums;
                    }
                }
                first += length;
            }
        }
    }

    /// Writes squared distances for sparse rows when every column has a slot, so that the rows can be treated as dense.
    #[inline(always)]
    fn fixed_slot_distances<S: Simd>(&self, simd: S, x: &CsrMatrix<T>, sources: &[usize], out: &mut [T]) {
        let strip = &vectors(simd, &self.values).as_chunks::<STRIP_VECTORS>().0[1..];
        let mut dense = [T::ZERO; MAX_FIXED_SLOTS];
        for (line, &source) in
            vectors_mut(simd, out).as_chunks_mut::<STRIP_VECTORS>().0.iter_mut().zip(sources)
        {
            let (columns, values) = x.row(source);
            columns.iter().zip(values).for_each(|(&column, &value)| dense[column as usize] = value);
            let mut sums = [T::splat(simd, T::ZERO); STRIP_VECTORS];
            for (targets, value) in strip.iter().zip(&mut dense) {
                let value = T::splat(simd, std::mem::replace(value, T::ZERO));
                for k in 0..STRIP_VECTORS {
                    let difference = T::vsub(simd, value, targets[k]);
                    sums[k] = T::vfma(simd, difference, difference, sums[k]);
                }
            }
            *line = sums;
        }
    }

    /// Writes the products of indicators, by counting in bytes. They are the same numbers that floating point gives.
    #[inline(always)]
    fn common_columns<S: Simd>(&self, simd: S, x: &CsrMatrix<T>, sources: &[usize], out: &mut [T]) {
        /// The bytes in a line, for the widest instruction set.
        const MAX_WIDTH: usize = STRIP_VECTORS * PADDING;
        let width = STRIP_VECTORS * lanes::<T, S>(simd);
        let (slots, bytes) = (&self.slots[..], &self.bytes[..]);
        for (line, &source) in out.chunks_exact_mut(width).zip(sources) {
            let mut counts = [0u8; MAX_WIDTH];
            for &column in x.row(source).0 {
                let targets = &bytes[slots[column as usize] as usize * width..][..width];
                for lane in 0..width {
                    counts[lane] = counts[lane].wrapping_add(targets[lane]);
                }
            }
            for lane in 0..width {
                line[lane] = T::of_byte(counts[lane]);
            }
        }
    }

    #[inline(always)]
    fn sparse<S: Simd, const N: usize>(&self, simd: S, x: &CsrMatrix<T>, sources: &[usize], out: &mut [T]) {
        let slots = &self.slots[..];
        let strip = vectors(simd, &self.values).as_chunks::<STRIP_VECTORS>().0;
        for (line, &source) in
            vectors_mut(simd, out).as_chunks_mut::<STRIP_VECTORS>().0.iter_mut().zip(sources)
        {
            let (columns, values) = x.row(source);
            let mut sums = [T::splat(simd, T::ZERO); N];
            for (&column, &value) in columns.iter().zip(values) {
                let value = T::splat(simd, value);
                let targets = &strip[slots[column as usize] as usize];
                for k in 0..N {
                    sums[k] = T::vfma(simd, value, targets[k], sums[k]);
                }
            }
            line[..N].copy_from_slice(&sums);
        }
    }
}

#[inline(always)]
fn tile<T: Real, S: Simd, const DISTANCE: bool>(
    simd: S,
    mut rows: [&[T]; TILE_SOURCES],
    panel: &[[T::Vector<S>; 2]],
) -> [[T::Vector<S>; 2]; TILE_SOURCES] {
    // When it can see that the lengths are equal, the compiler drops the bounds checks below.
    for row in &mut rows {
        *row = &row[..panel.len()];
    }
    let mut sums = [[T::splat(simd, T::ZERO); 2]; TILE_SOURCES];
    for column in 0..panel.len() {
        let targets = panel[column];
        for k in 0..TILE_SOURCES {
            let value = T::splat(simd, rows[k][column]);
            for half in 0..2 {
                sums[k][half] = if DISTANCE {
                    let difference = T::vsub(simd, value, targets[half]);
                    T::vfma(simd, difference, difference, sums[k][half])
                } else {
                    T::vfma(simd, value, targets[half], sums[k][half])
                };
            }
        }
    }
    sums
}

fn sparse_distance<T: Real>((a_columns, a): (&[u32], &[T]), (b_columns, b): (&[u32], &[T])) -> T {
    let [mut i, mut j] = [0; 2];
    let mut sum = T::ZERO;
    while i < a.len() && j < b.len() {
        let in_a = a_columns[i] <= b_columns[j];
        let in_b = b_columns[j] <= a_columns[i];
        let difference = if in_a { a[i] } else { T::ZERO } - if in_b { b[j] } else { T::ZERO };
        sum = sum + difference * difference;
        i += usize::from(in_a);
        j += usize::from(in_b);
    }
    a[i..].iter().chain(&b[j..]).fold(sum, |sum, &value| sum + value * value)
}
