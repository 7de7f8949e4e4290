//! Estimates of the memory that an operation on a feature matrix needs.

use super::features::Features;
use crate::{error::Result, util::memory::require_memory};

/// The memory that an operation on a feature matrix needs, in 8-byte numbers.
#[derive(Clone, Copy, Default)]
pub(crate) struct MemoryEstimate {
    per_row: usize,
    per_column: usize,
    copies: usize,
    fixed: usize,
}

impl MemoryEstimate {
    /// A need of `per_row` numbers for each row.
    pub(crate) fn per_row(per_row: usize) -> Self {
        Self { per_row, ..Self::default() }
    }

    /// Sets the numbers needed for each column that can have a value. Sparse rows may leave most columns empty.
    pub(crate) fn per_column(self, per_column: usize) -> Self {
        Self { per_column, ..self }
    }

    /// Sets the number of copies of the features that are needed. A copy of sparse features is sparse.
    pub(crate) fn copies(self, copies: usize) -> Self {
        Self { copies, ..self }
    }

    /// Sets the numbers needed regardless of the size of the features.
    pub(crate) fn plus(self, fixed: usize) -> Self {
        Self { fixed, ..self }
    }

    /// Checks that this much memory can be allocated for the features `x`. `what` names its use in the error.
    pub(crate) fn require(self, what: &'static str, x: &Features<'_>) -> Result<()> {
        let stored = x.stored();
        let copy = if x.is_sparse() { stored + stored / 2 + x.nrows() } else { stored };
        let terms =
            [(self.per_row, x.nrows()), (self.per_column, x.ncols().min(stored)), (self.copies, copy)];
        require_memory(
            what,
            terms.iter().fold(self.fixed, |sum, term| sum.saturating_add(term.0.saturating_mul(term.1))),
        )
    }
}

/// Checks the memory for a step's output that is as large as its input.
pub(crate) fn require_copy(x: &Features<'_>) -> Result<()> {
    MemoryEstimate::per_row(1).per_column(1).copies(1).require("a copy of the rows", x)
}
