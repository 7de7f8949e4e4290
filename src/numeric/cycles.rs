//! What the basic operations cost, in CPU cycles on one core.
//!
//! The solvers choose between methods by these figures, and never by a clock, so that the same input
//! takes the same path on every run. They steer speed alone: a wrong one cannot make a wrong answer,
//! and one that is off by a factor of two costs little.
//!
//! They were fitted on an AMD Zen 3 with AVX2. To measure one again, run a case of `cargo bench` that
//! leans on it under `RAYON_NUM_THREADS=1 perf record -e cycles`. Divide the cycles of the function
//! that is named beside the figure by the number of values that it handled.

/// Below this, waking another thread costs more than it saves.
pub(crate) const TASK: f64 = 40_000.0;

// A product of the rows with a vector: `Design::multiply`.

/// For each dense value. Memory sets this pace.
pub(crate) const PASS_DENSE_VALUE: f64 = 2.0;
/// For each sparse value, which also needs its column and a random access.
pub(crate) const PASS_SPARSE_VALUE: f64 = 4.0;
/// For each row, with its loss.
pub(crate) const PASS_ROW: f64 = 20.0;

// A Hessian and its factor: `Design::gram` and `Cholesky::new`.

/// For each dense row and each entry of the matrix.
pub(crate) const GRAM_DENSE_ENTRY: f64 = 1.0 / 22.0;
/// For each pair of values in a sparse row.
pub(crate) const GRAM_SPARSE_PAIR: f64 = 1.5;
/// Times the cube of the size.
pub(crate) const CHOLESKY_CUBE: f64 = 1.0 / 12.0;
/// For each entry, to allocate, add up and scale the matrix.
pub(crate) const CHOLESKY_ENTRY: f64 = 20.0;

// A kernel value: `Tile::evaluate`.

/// For each byte of the two rows' common width.
pub(crate) const TILE_BYTE: f64 = 1.0 / 56.0;
/// The exponential or power that follows the product costs as much as this many more columns.
pub(crate) const TILE_FINISH_COLUMNS: f64 = 16.0;
/// A sparse value costs as much as this many dense columns.
pub(crate) const TILE_SPARSE_COLUMNS: f64 = 1.5;
/// For each such column, where a sparse distance comes from merging two rows.
pub(crate) const MERGED_COLUMN: f64 = 4.0;
/// To call a custom kernel, which is taken to need one more cycle for each column.
pub(crate) const CUSTOM_CALL: f64 = 20.0;
/// To look up a value of a precomputed kernel.
pub(crate) const PRECOMPUTED_VALUE: f64 = 5.0;

// Laying a row across the lanes, for each of its columns: `Strip::load`.

pub(crate) const LOAD_DENSE: f64 = 2.0;
pub(crate) const LOAD_SPARSE: f64 = 5.0;
/// Where the columns are too many to have a slot each.
pub(crate) const LOAD_WIDE_SPARSE: f64 = 25.0;

// A stored kernel value: `Portion::add_stored`, `add_computed` and `add_gathered`.

/// To read it in order.
pub(crate) const READ: f64 = 0.6;
/// To pick it out of a longer row.
pub(crate) const GATHER: f64 = 1.5;
/// To write it to memory that was used before.
pub(crate) const WRITE_USED: f64 = 1.5;
/// To write it to memory that the system must first clear.
pub(crate) const WRITE_NEW: f64 = 4.0;
/// A kernel value that takes longer than this to compute is *dear*, and always worth keeping.
pub(crate) const DEAR: f64 = 8.0;

// SMO's own work: `Block::solve` and `Path::advance`.

/// For each byte of a line of the block, in one pair step.
pub(crate) const PAIR_STEP_BYTE: f64 = 0.35;
/// For each entry of the factor, to hold one more row at its bound.
pub(crate) const FACTOR_UPDATE_ENTRY: f64 = 0.5;
