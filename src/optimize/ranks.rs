//! Support for a [`Design`] whose rows are on disk, or distributed over ranks.
//!
//! Every rank runs the whole solver on its own rows, and keeps their scores and derivatives. Two rules keep the ranks
//! synchronised:
//!
//! - Every sum over rows goes through [`Design::total`], an all-reduce. The design's own products call it themselves.
//! - Different processors round vector instructions differently. So any value that is computed from θ with such
//!   instructions, and decides a branch, goes through [`Design::agree`], which broadcasts the first rank's value. So
//!   does θ itself.
//!
//! Both must be called from the caller's thread, in the same order on every rank. Neither returns an error: after a
//! failure they cancel the monitor, and the solver stops at its next poll.

use ndarray::Array2;

use super::{
    design::{Design, RankInfo},
    offsets::{self, OffsetLimit, offsets},
};
use crate::{
    classifier::training_rows::TrainingRows,
    error::Result,
    linalg::{
        CsrMatrix, Matrix,
        features::{AsFeatures, Features},
    },
    numeric::vector::evenly_spaced,
    progress::Monitor,
    shard::communicator::{ALONE, Communicator},
};

/// A matrix-vector product that involves the rows of all ranks. It writes its result to the second argument.
type Product<'a> = &'a mut dyn FnMut(&[f64], &mut Vec<f64>) -> Result<()>;

/// Selected rows of all ranks, gathered so that every rank has a copy.
pub(crate) struct Pool {
    x: Matrix,
    /// For each row, the extra numbers that were sent with it.
    pub row_data: Array2<f64>,
    /// The index of the first row that came from this rank.
    pub first_own: usize,
}

impl<'a> Design<'a> {
    /// Creates the design for `x`, which is the features of `rows` or a subset of their columns. No column is shifted
    /// yet.
    pub(crate) fn of_rows(
        rows: &TrainingRows<'a>,
        x: Features<'a>,
        intercept: bool,
        monitor: &'a Monitor,
    ) -> Self {
        let mut design = Self::with_shift(x, intercept, Vec::new(), monitor);
        design.rank_info =
            RankInfo { communicator: rows.communicator, has_rows: rows.has_rows(), ..design.rank_info };
        design.counted()
    }

    /// Centres the columns whose offset from 0 exceeds `limit`, if there is an intercept to absorb the shift. All
    /// ranks use the same shift.
    pub(crate) fn without_offsets(mut self, limit: OffsetLimit) -> Self {
        if !self.has_intercept() {
            return self;
        }
        if self.rank_info.communicator.is_alone() {
            self.layout.shift = offsets(&self.x, limit);
            return self;
        }
        let sample_size = (offsets::SAMPLE_ROWS as f64 * self.own_fraction()).ceil() as usize;
        let sample = self.pool(&Vec::from_iter(evenly_spaced(self.rows(), sample_size)), |_| []);
        // The sample is empty only if the fit is being cancelled.
        if sample.x.nrows() > 0 {
            self.layout.shift = offsets(&sample.x.as_features(), limit);
        }
        self
    }

    /// Updates the numbers of rows and of stored values over all ranks.
    pub(super) fn counted(mut self) -> Self {
        let mut counts = [self.rows() as f64, self.stored as f64];
        self.total(&mut counts);
        self.rank_info.all_rows = counts[0].max(1.0);
        self.rank_info.all_stored = counts[1];
        self
    }

    pub(crate) fn all_rows(&self) -> f64 {
        self.rank_info.all_rows
    }

    /// The mean number of stored values in a row, plus 1 for the row itself.
    pub(crate) fn entries_per_row(&self) -> f64 {
        1.0 + self.rank_info.all_stored / self.all_rows()
    }

    /// Whether this rank has any training rows. If not, its design has one placeholder row, which no sum includes.
    pub(crate) fn has_rows(&self) -> bool {
        self.rank_info.has_rows
    }

    /// The fraction of all rows that this rank has.
    pub(super) fn own_fraction(&self) -> f64 {
        self.rows() as f64 / self.all_rows()
    }

    pub(crate) fn rank_count(&self) -> usize {
        self.rank_info.communicator.rank_count()
    }

    pub(crate) fn is_alone(&self) -> bool {
        self.rank_info.communicator.is_alone()
    }

    /// Whether this rank's rows are on disk. Ranks may differ in this, so it must not decide which collective
    /// operations are called.
    pub(super) fn is_spooled(&self) -> bool {
        self.x.is_spooled()
    }

    /// Whether all rows are in this process's memory.
    pub(crate) fn is_in_memory(&self) -> bool {
        self.is_alone() && !self.is_spooled()
    }

    /// Runs the collective operation `exchange`, and cancels the fit after a failure. Once the fit is cancelled it
    /// runs on this rank alone, because a cancelled rank may already have skipped an operation.
    fn exchange<T>(&self, exchange: impl FnOnce(&Communicator<'_>) -> T) -> T {
        let communicator = if self.monitor.is_cancelled() { &ALONE } else { self.rank_info.communicator };
        let result = exchange(communicator);
        if communicator.has_stopped() || self.x.check_reads().is_err() {
            self.monitor.cancel();
        }
        result
    }

    /// Replaces `sums` over this rank's rows by the sums over all ranks.
    pub(crate) fn total(&self, sums: &mut [f64]) {
        if !self.rank_info.has_rows {
            sums.fill(0.0);
        }
        self.exchange(|communicator| communicator.sum(sums));
    }

    pub(crate) fn total_of(&self, sum: f64) -> f64 {
        let mut sums = [sum];
        self.total(&mut sums);
        sums[0]
    }

    /// The minimum over all ranks, given the minimum `own` over this rank's rows.
    pub(crate) fn minimum(&self, own: f64) -> f64 {
        let own = if self.rank_info.has_rows { own } else { f64::INFINITY };
        self.exchange(|communicator| communicator.gather_one(own)).into_iter().fold(f64::INFINITY, f64::min)
    }

    /// Replaces `values` by those of the first rank.
    pub(crate) fn agree(&self, values: &mut [f64]) {
        self.exchange(|communicator| communicator.broadcast(0, values));
    }

    pub(crate) fn agreed(&self, value: f64) -> f64 {
        let mut values = [value];
        self.agree(&mut values);
        values[0]
    }

    pub(crate) fn agreed_that(&self, holds: bool) -> bool {
        self.agreed(holds.into()) > 0.0
    }

    /// Runs the iterative solver `iterate` on the first rank only, and returns its result there. The other ranks take
    /// part in each `product` that it computes, on vectors of the given `length`, and return `None`.
    pub(super) fn run_on_first_rank<T>(
        &self,
        length: usize,
        product: Product<'_>,
        iterate: impl FnOnce(Product<'_>) -> Result<T>,
    ) -> Result<Option<T>> {
        if self.is_alone() {
            return iterate(product).map(Some);
        }
        let mut vector = vec![0.0; length];
        if self.rank_info.communicator.rank() > 0 {
            let mut result = vec![0.0; length];
            while self.agreed_that(false) {
                self.agree(&mut vector);
                product(&vector, &mut result)?;
            }
            return Ok(None);
        }
        let result = iterate(&mut |input, result| {
            self.agreed_that(true);
            vector.copy_from_slice(input);
            self.agree(&mut vector);
            product(input, result)
        })?;
        self.agreed_that(false);
        Ok(Some(result))
    }

    /// Copies the given `rows` of this rank into memory, for [`Self::with_features`].
    pub(crate) fn copy_rows(&self, rows: &[usize]) -> Matrix {
        self.x.select(rows).to_matrix()
    }

    /// Gathers the given ascending `rows` of each rank on every rank. `data_of` gives `N` extra numbers to send with
    /// each row.
    pub(crate) fn pool<const N: usize>(&self, rows: &[usize], data_of: impl Fn(usize) -> [f64; N]) -> Pool {
        // Each row is packed as its extra numbers, the number of its entries, and then the column and value of each
        // entry.
        let mut packed = Vec::new();
        let mut reader = self.x.reader();
        if self.rank_info.has_rows {
            for &row in rows {
                let entries = reader.row(row);
                packed.extend(data_of(row));
                packed.push(entries.values().iter().filter(|&&value| value != 0.0).count() as f64);
                let stored = entries.iter().filter(|entry| entry.1 != 0.0);
                packed.extend(stored.flat_map(|(column, value)| [column as f64, value]));
            }
        }
        let (own, all) = self.exchange(|communicator| (communicator.rank(), communicator.gather(&packed)));

        let mut x = CsrMatrix::with_capacity(self.x.ncols(), 0);
        let mut row_data = Vec::new();
        let mut first_own = 0;
        for (rank, packed) in all.iter().enumerate() {
            if rank == own {
                first_own = x.nrows();
            }
            let mut rest = &packed[..];
            while let Some((own_data, [count, after @ ..])) = rest.split_at_checked(N) {
                let entries;
                (entries, rest) = after.split_at(2 * *count as usize);
                row_data.extend(own_data);
                x.push_row(entries.chunks(2).map(|entry| (entry[0] as usize, entry[1])));
            }
        }
        let row_data =
            Array2::from_shape_vec((x.nrows(), N), row_data).expect("each row has N extra numbers");
        Pool { x: if self.is_sparse() { x.into() } else { x.to_dense().into() }, row_data, first_own }
    }

    /// The design of the rows in `pool`. Its operations involve no other rank.
    pub(crate) fn of_pool(&self, pool: &'a Pool) -> Self {
        let x: Features<'a> = pool.x.as_features();
        Self::with_shift(x, self.has_intercept(), self.shift().to_vec(), self.monitor)
    }
}
