//! The `f32` rows with renumbered columns that both compact copies use, for one output and for several.

use crate::{linalg::CsrMatrix, numeric::aligned::Aligned, optimize::design::Design};

/// Buffers that are reused from one product to the next, because allocating them costs as much as the product.
pub(crate) type Scratch = Vec<Aligned<f32>>;

/// The rows in `f32`, each starting with the constant. The columns are renumbered so that the most frequent come
/// first.
pub(super) struct Renumbered {
    pub(super) rows: CsrMatrix<f32>,
    /// For each new column index, the matching row of θ.
    pub(super) origins: Vec<usize>,
    /// For each row of θ, its new column index, or [`EMPTY`].
    pub(super) positions: Vec<u32>,
}

/// The new index of a column that has no stored values.
const EMPTY: u32 = u32::MAX;

impl Renumbered {
    /// Copies `design`, whose columns have `counts` stored values. Each new column index is stored multiplied by
    /// `spacing`.
    pub(super) fn new(design: &Design<'_>, counts: &[usize], spacing: usize) -> Self {
        let mut origins: Vec<usize> = (0..counts.len()).filter(|&at| counts[at] > 0).collect();
        // The order of magnitude of the count is enough, and keeps neighbours together.
        origins.sort_by_key(|&at| counts[at].leading_zeros());
        let mut positions = vec![EMPTY; design.size()];
        origins.iter().zip(0..).for_each(|(&at, position)| positions[at] = position);
        let mut rows = CsrMatrix::with_capacity(origins.len() * spacing, counts.iter().sum());
        let mut reader = design.reader();
        for row in 0..design.rows() {
            rows.push(positions[0] as usize * spacing, design.constant as f32);
            reader
                .row(row)
                .for_each(|column, value| rows.push(positions[column + 1] as usize * spacing, value as f32));
            rows.end_row();
        }
        Self { rows, origins, positions }
    }
}
