//! What the compact copies for one output and for many share.

use crate::{linalg::CsrMatrix, numeric::aligned::Aligned, optimize::design::Design};

/// Buffers that one product leaves for the next. New memory of this size costs as much as the product.
pub(crate) type Scratch = Vec<Aligned<f32>>;

/// The rows, each with the constant first. Their columns are renumbered to *places*, the most frequent first.
pub(super) struct Renumbered {
    pub(super) rows: CsrMatrix<f32>,
    /// The row of θ for each place.
    pub(super) origins: Vec<usize>,
    /// The place of each row of θ, or [`EMPTY`].
    pub(super) positions: Vec<u32>,
}

/// The place of a column without values.
const EMPTY: u32 = u32::MAX;

impl Renumbered {
    /// The rows name each place times `spacing`.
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
