//! The cost of basic operations, in CPU cycles on one core.
//!
//! The solvers choose between methods by these figures, and never by a clock, so that the same input takes the same
//! path on every run. The figures affect only speed: a wrong one cannot cause a wrong answer, and one that is off by a
//! factor of two costs little.
//!
//! They were fitted on an AMD Zen 3 with AVX2. To measure one again, run a case of `cargo bench` that is dominated by
//! it under `RAYON_NUM_THREADS=1 perf record -e cycles`. Divide the cycles of the function that is named above the
//! figure by the number of values that it handled.

/// The minimum cycles of work for a parallel task. Below this, waking another thread costs more than it saves.
pub(crate) const TASK: f64 = 40_000.0;

// A product of the rows with a vector: `Design::multiply`.

/// Cycles for each dense value in a matrix-vector product, which is limited by memory bandwidth.
pub(crate) const PASS_DENSE_VALUE: f64 = 2.0;
/// Cycles for each sparse value in a matrix-vector product, which also needs its column index and a random access.
pub(crate) const PASS_SPARSE_VALUE: f64 = 4.0;
/// Cycles for each row in a pass over the data, including the evaluation of its loss.
pub(crate) const PASS_ROW: f64 = 20.0;

/// Cycles for each row that coordinate ascent visits, beyond those of a pass: the shuffle, a random access and the step.
pub(crate) const ASCENT_ROW: f64 = 60.0;

// A Hessian and its factor: `Design::gram` and `Cholesky::new`.

/// Cycles to add one dense row to one entry of a Gram matrix.
pub(crate) const GRAM_DENSE_ENTRY: f64 = 1.0 / 22.0;
/// Cycles to add one pair of values in a sparse row to a Gram matrix.
pub(crate) const GRAM_SPARSE_PAIR: f64 = 1.5;
/// The Cholesky factorisation of an n × n matrix takes this many cycles times n³.
pub(crate) const CHOLESKY_CUBE: f64 = 1.0 / 12.0;
/// Cycles for each entry to allocate, sum and scale a matrix before it is factorised.
pub(crate) const CHOLESKY_ENTRY: f64 = 20.0;

/// Cycles for each entry of a matrix to solve a system with its factor, which reads one triangle twice.
pub(crate) const SOLVE_ENTRY: f64 = 1.0;

// A kernel value: `Tile::evaluate`.

/// Cycles of one kernel value for each byte of the two rows' common width.
pub(crate) const TILE_BYTE: f64 = 1.0 / 56.0;
/// The exponential or power that follows a kernel's dot product costs as much as this many more columns.
pub(crate) const TILE_FINISH_COLUMNS: f64 = 16.0;
/// A sparse value in a kernel's dot product costs as much as this many dense columns.
pub(crate) const TILE_SPARSE_COLUMNS: f64 = 1.5;
/// Cycles for each equivalent dense column, when a sparse distance is computed by merging two rows.
pub(crate) const MERGED_COLUMN: f64 = 4.0;
/// Cycles to call a custom kernel. It is assumed to need one more cycle for each column.
pub(crate) const CUSTOM_CALL: f64 = 20.0;
/// Cycles to look up a value of a precomputed kernel.
pub(crate) const PRECOMPUTED_VALUE: f64 = 5.0;

// Loading a row into the SIMD layout for kernel values: `Strip::load`.

/// Cycles for each column to load a dense row into a strip.
pub(crate) const LOAD_DENSE: f64 = 2.0;
/// Cycles for each column to load a sparse row into a strip.
pub(crate) const LOAD_SPARSE: f64 = 5.0;
/// Cycles for each column to load a sparse row into a strip, when there are too many columns to give each a slot.
pub(crate) const LOAD_WIDE_SPARSE: f64 = 25.0;

// A stored kernel value: `Portion::add_stored`, `add_computed` and `add_gathered`.

/// Cycles to read a cached kernel value sequentially.
pub(crate) const READ: f64 = 0.6;
/// Cycles to gather a cached kernel value from a longer row.
pub(crate) const GATHER: f64 = 1.5;
/// Cycles to write a kernel value to memory that has been used before.
pub(crate) const WRITE_USED: f64 = 1.5;
/// Cycles to write a kernel value to fresh memory, which the operating system must first clear.
pub(crate) const WRITE_NEW: f64 = 4.0;
/// A kernel value that takes more cycles than this to compute counts as expensive, and is always worth caching.
pub(crate) const EXPENSIVE_KERNEL_VALUE: f64 = 8.0;

// SMO's own work: `Block::solve` and `Path::advance`.

/// Cycles of one SMO pair update, for each byte in a row of the working set's kernel block.
pub(crate) const PAIR_STEP_BYTE: f64 = 0.35;
/// Cycles for each entry of a Cholesky factor to update it when one more variable is fixed at its bound.
pub(crate) const FACTOR_UPDATE_ENTRY: f64 = 0.5;
