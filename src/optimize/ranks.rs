//! A design whose rows are on disk, or spread over ranks.
//!
//! Every rank runs the whole solver on its own rows, and keeps their scores and slopes. Two rules keep the ranks in step:
//!
//! - A sum over rows goes through [`Design::total`]. The design's own products do that themselves.
//! - Unlike processors round vector instructions differently. So whatever is computed with those from θ, and steers a branch,
//!   goes through [`Design::agree`], which takes the first rank's value. So does θ itself.
//!
//! Both must be called from the caller's thread, in the same order on every rank. Neither fails: after a fault they cancel the
//! monitor, and the solver ends at its next poll.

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

/// A product with a vector, which takes the rows of all ranks.
type Product<'a> = &'a mut dyn FnMut(&[f64], &mut Vec<f64>) -> Result<()>;

/// Some rows of every rank, of which each now has a copy.
pub(crate) struct Pool {
    x: Matrix,
    /// For each row, the numbers that came with it.
    pub notes: Array2<f64>,
    /// Where this rank's rows start.
    pub first_own: usize,
}

impl<'a> Design<'a> {
    /// The design of `x`, which is the features of `rows` or some of their columns. No column is shifted yet.
    pub(crate) fn of_rows(
        rows: &TrainingRows<'a>,
        x: Features<'a>,
        intercept: bool,
        monitor: &'a Monitor,
    ) -> Self {
        let mut design = Self::with_shift(x, intercept, Vec::new(), monitor);
        design.share =
            RankInfo { communicator: rows.communicator, has_rows: rows.has_rows(), ..design.share };
        design.counted()
    }

    /// Shifts the columns that lie too far from 0, if there is an intercept to make up for that. All ranks shift alike.
    pub(crate) fn without_offsets(mut self, limit: OffsetLimit) -> Self {
        if !self.has_intercept() {
            return self;
        }
        if self.share.communicator.is_alone() {
            self.layout.shift = offsets(&self.x, limit);
            return self;
        }
        let wanted = (offsets::SAMPLE_ROWS as f64 * self.own_share()).ceil() as usize;
        let sample = self.pool(&Vec::from_iter(evenly_spaced(self.rows(), wanted)), |_| []);
        // It is empty only if the fit is ending.
        if sample.x.nrows() > 0 {
            self.layout.shift = offsets(&sample.x.as_features(), limit);
        }
        self
    }

    /// Adds up the rows and the values of all ranks.
    pub(super) fn counted(mut self) -> Self {
        let mut counts = [self.rows() as f64, self.stored as f64];
        self.total(&mut counts);
        self.share.all_rows = counts[0].max(1.0);
        self.share.all_stored = counts[1];
        self
    }

    pub(crate) fn all_rows(&self) -> f64 {
        self.share.all_rows
    }

    /// The stored values of a row, on the mean, and 1 for the row itself.
    pub(crate) fn entries_per_row(&self) -> f64 {
        1.0 + self.share.all_stored / self.all_rows()
    }

    /// Otherwise this rank's one row is a stand-in, which counts in no sum.
    pub(crate) fn has_rows(&self) -> bool {
        self.share.has_rows
    }

    /// This rank's share of the rows.
    pub(super) fn own_share(&self) -> f64 {
        self.rows() as f64 / self.all_rows()
    }

    pub(crate) fn rank_count(&self) -> usize {
        self.share.communicator.rank_count()
    }

    pub(crate) fn is_alone(&self) -> bool {
        self.share.communicator.is_alone()
    }

    /// On this rank. It must not steer which sums are taken.
    pub(super) fn is_spooled(&self) -> bool {
        self.x.is_spooled()
    }

    /// Whether all rows are in this process's memory.
    pub(crate) fn is_whole(&self) -> bool {
        self.is_alone() && !self.is_spooled()
    }

    /// Makes an exchange, unless the fit is ending. A rank that has been cancelled may have left one out already.
    fn exchange<T>(&self, exchange: impl FnOnce(&Communicator<'_>) -> T) -> T {
        let communicator = if self.monitor.is_cancelled() { &ALONE } else { self.share.communicator };
        let result = exchange(communicator);
        if communicator.has_stopped() || self.x.check_reads().is_err() {
            self.monitor.cancel();
        }
        result
    }

    /// Turns sums over this rank's rows into sums over all.
    pub(crate) fn total(&self, sums: &mut [f64]) {
        if !self.share.has_rows {
            sums.fill(0.0);
        }
        self.exchange(|communicator| communicator.sum(sums));
    }

    pub(crate) fn total_of(&self, sum: f64) -> f64 {
        let mut sums = [sum];
        self.total(&mut sums);
        sums[0]
    }

    /// Turns a minimum over this rank's rows into that over all.
    pub(crate) fn least(&self, own: f64) -> f64 {
        let own = if self.share.has_rows { own } else { f64::INFINITY };
        self.exchange(|communicator| communicator.gather_one(own)).into_iter().fold(f64::INFINITY, f64::min)
    }

    /// Takes the first rank's values.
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

    /// Runs an iteration on the first rank alone, and returns its result there. The others only take part in each `product` that it
    /// asks for, with a vector of this `length`.
    pub(super) fn led<T>(
        &self,
        length: usize,
        product: Product<'_>,
        iterate: impl FnOnce(Product<'_>) -> Result<T>,
    ) -> Result<Option<T>> {
        if self.is_alone() {
            return iterate(product).map(Some);
        }
        let mut vector = vec![0.0; length];
        if self.share.communicator.rank() > 0 {
            let mut result = vec![0.0; length];
            while self.agreed_that(false) {
                self.agree(&mut vector);
                product(&vector, &mut result)?;
            }
            return Ok(None);
        }
        let result = iterate(&mut |wanted, result| {
            self.agreed_that(true);
            vector.copy_from_slice(wanted);
            self.agree(&mut vector);
            product(wanted, result)
        })?;
        self.agreed_that(false);
        Ok(Some(result))
    }

    /// A copy in memory of some of this rank's rows, for [`Self::with_features`].
    pub(crate) fn copy_rows(&self, rows: &[usize]) -> Matrix {
        self.x.select(rows).to_matrix()
    }

    /// Gives every rank a copy of some ascending `rows` of each, with a `note` for each row.
    pub(crate) fn pool<const N: usize>(&self, rows: &[usize], note: impl Fn(usize) -> [f64; N]) -> Pool {
        // Each row travels as its notes, the number of its entries, and then the column and value of each.
        let mut packed = Vec::new();
        let mut reader = self.x.reader();
        for &row in rows.iter().filter(|_| self.share.has_rows) {
            let entries = reader.row(row);
            packed.extend(note(row));
            packed.push(entries.values().iter().filter(|&&value| value != 0.0).count() as f64);
            let stored = entries.iter().filter(|entry| entry.1 != 0.0);
            packed.extend(stored.flat_map(|(column, value)| [column as f64, value]));
        }
        let (own, all) = self.exchange(|communicator| (communicator.rank(), communicator.gather(&packed)));

        let mut x = CsrMatrix::with_capacity(self.x.ncols(), 0);
        let mut notes = Vec::new();
        let mut first_own = 0;
        for (rank, packed) in all.iter().enumerate() {
            if rank == own {
                first_own = x.nrows();
            }
            let mut rest = &packed[..];
            while let Some((own_notes, [count, after @ ..])) = rest.split_at_checked(N) {
                let entries;
                (entries, rest) = after.split_at(2 * *count as usize);
                notes.extend(own_notes);
                x.push_row(entries.chunks(2).map(|entry| (entry[0] as usize, entry[1])));
            }
        }
        let notes = Array2::from_shape_vec((x.nrows(), N), notes).expect("each row has its notes");
        Pool { x: if self.is_sparse() { x.into() } else { x.to_dense().into() }, notes, first_own }
    }

    /// The design of the pooled rows, which needs no other rank.
    pub(crate) fn of_pool(&self, pool: &'a Pool) -> Self {
        let x: Features<'a> = pool.x.as_features();
        Self::with_shift(x, self.has_intercept(), self.shift().to_vec(), self.monitor)
    }
}
