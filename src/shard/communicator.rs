//! Collective operations between ranks, and the propagation of one rank's failure to all.
//!
//! Every rank runs the same code, and so makes the same exchanges in the same order. Each exchange starts with a header
//! of fixed length. A rank that has failed sends a header with a failure flag, in place of whatever the others are
//! about to exchange, so it need not know what that is. All ranks then stop.

use std::{
    any::Any,
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    sync::Mutex,
};

use crate::{
    error::{Error, Result},
    linalg::hash::GOLDEN,
    util::sync::lock,
};

/// The communication between the processes, or *ranks*, that fit one model together: an all-reduce that sums arrays.
///
/// With the feature `mpi`, `World` implements it. Any other way of summing arrays across processes works too. Its
/// methods are called only from the thread that called into this crate.
///
/// ```
/// use maxmargin::{Result, shard::AllReduce};
///
/// struct Alone;
///
/// impl AllReduce for Alone {
///     fn rank(&self) -> usize { 0 }
///     fn rank_count(&self) -> usize { 1 }
///     fn sum(&self, _: &mut [f64]) -> Result<()> { Ok(()) }
/// }
/// ```
#[doc(alias = "MPI_Allreduce")]
pub trait AllReduce: Sync {
    /// The index of this rank, counting from 0.
    fn rank(&self) -> usize;

    /// The number of ranks.
    fn rank_count(&self) -> usize;

    /// Replaces each of `values` by its sum over all ranks. It blocks until every rank has called it with the same
    /// number of values. All ranks must get bit-identical results.
    ///
    /// # Errors
    /// If the communication fails, return any error, such as one from [`Error::other`]. The call must then fail on
    /// every rank.
    fn sum(&self, values: &mut [f64]) -> Result<()>;
}

/// The index in a header of the number of ranks that have failed.
const FAILURES: usize = 0;
/// The index of a tag that encodes the purpose and the length of the exchange.
const TAG: usize = 1;
/// The index of the square of the tag. The sums of the tags and of their squares show whether all ranks sent the same
/// tag.
const TAG_SQUARE: usize = 2;
/// The index of the first payload value. A payload that fits in the header needs no second message.
const FIRST_VALUE: usize = 3;
/// The length of a header.
const HEADER: usize = 8;
/// Tags are reduced modulo this prime, so that the sums of their squares are exact in `f64`.
const TAGS: usize = 65_521;
/// The prefix of the failure message of a rank that is exiting, and so will take part in no more jobs.
const LEAVING: &str = "\0";
/// The failure message of a rank that exits without one while others still start jobs.
const ENDED_EARLY: &str = "its program has ended early; its own output says why";

#[derive(Clone, Copy)]
enum Purpose {
    Sum,
    /// The lengths of the data that follows. They have their own tag, because memory is allocated from them and no
    /// other numbers may be mistaken for them.
    Lengths,
    Broadcast,
    End,
}

/// Why a communicator has stopped exchanging.
enum Stop {
    /// A header reported that some rank has failed.
    RankFailed,
    /// The link failed, or the ranks were not making the same exchange.
    Broken(Error),
}

/// The collective operations of one job. Once it has stopped, exchanges do nothing, and the job's result is discarded.
pub(crate) struct Communicator<'a> {
    /// The connection to the other ranks, or `None` for a single rank.
    link: Option<&'a dyn AllReduce>,
    stop: Mutex<Option<Stop>>,
}

/// The communicator of a single process, whose exchanges do nothing.
pub(crate) static ALONE: Communicator<'static> = Communicator { link: None, stop: Mutex::new(None) };

/// Runs `job` on every rank. If it fails on any, all return the same error.
pub(crate) fn run_on_all_ranks<T>(
    link: Option<&dyn AllReduce>,
    job: impl FnOnce(&Communicator<'_>) -> Result<T>,
) -> Result<T> {
    let Some(link) = link.filter(|link| link.rank_count() > 1) else { return job(&ALONE) };
    let communicator = Communicator::new(link);
    let outcome = catch_unwind(AssertUnwindSafe(|| job(&communicator)));
    let message = match &outcome {
        // This rank's error is only a consequence of another rank's failure.
        _ if communicator.has_stopped() => String::new(),
        Ok(Ok(_)) => String::new(),
        Ok(Err(error)) => error.to_string(),
        Err(panic) => panic_message(panic.as_ref()),
    };
    communicator.exchange(Purpose::End, !message.is_empty(), &mut []);
    let stop = lock(&communicator.stop).take();
    let shared = match stop {
        None => None,
        Some(Stop::Broken(error)) => Some(error),
        Some(Stop::RankFailed) => common_error(link, &message),
    };
    let own = outcome.unwrap_or_else(|panic| resume_unwind(panic));
    shared.map_or(own, Err)
}

/// Gathers every rank's failure message, of which `own` is this rank's, and returns an error with the first that is not
/// empty. Returns `None` if all are equal, so that each rank keeps its own error variant.
fn common_error(link: &dyn AllReduce, own: &str) -> Option<Error> {
    let communicator = Communicator::new(link);
    let messages = communicator.gather_texts(own);
    if let Some(Stop::Broken(error)) = lock(&communicator.stop).take() {
        return Some(error);
    }
    let (rank, reason) = messages.iter().enumerate().find(|(_, message)| !message.is_empty())?;
    if messages.iter().all(|message| message == reason) {
        None
    } else if *reason == Error::Cancelled.to_string() {
        Some(Error::Cancelled)
    } else if *reason == LEAVING {
        Some(Error::Rank { rank, reason: ENDED_EARLY.into() })
    } else {
        Some(Error::Rank { rank, reason: reason.trim_start_matches(LEAVING).into() })
    }
}

pub(crate) fn panic_message(panic: &(dyn Any + Send)) -> String {
    let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
    format!("it panicked: {}", text.unwrap_or("see its own output"))
}

/// Waits until every rank is exiting, and meanwhile fails each job that the other ranks start. `reason` is this rank's
/// failure message, or empty if it has none. Returns an error with the first nonempty reason of any rank.
#[cfg(feature = "mpi")]
pub(crate) fn leave(link: &dyn AllReduce, mut reason: &str) -> Option<Error> {
    loop {
        Communicator::new(link).exchange(Purpose::End, true, &mut []);
        let communicator = Communicator::new(link);
        let messages = communicator.gather_texts(&format!("{LEAVING}{reason}"));
        if let Some(Stop::Broken(error)) = lock(&communicator.stop).take() {
            return Some(error);
        }
        if let Some(reasons) =
            messages.iter().map(|text| text.strip_prefix(LEAVING)).collect::<Option<Vec<_>>>()
        {
            let (rank, reason) = reasons.into_iter().enumerate().find(|(_, reason)| !reason.is_empty())?;
            return Some(Error::Rank { rank, reason: reason.into() });
        }
        if reason.is_empty() {
            reason = ENDED_EARLY;
        }
    }
}

impl<'a> Communicator<'a> {
    fn new(link: &'a dyn AllReduce) -> Self {
        Self { link: Some(link), stop: Mutex::new(None) }
    }

    pub(crate) fn is_alone(&self) -> bool {
        self.link.is_none()
    }

    pub(crate) fn rank(&self) -> usize {
        self.link.map_or(0, AllReduce::rank)
    }

    pub(crate) fn rank_count(&self) -> usize {
        self.link.map_or(1, AllReduce::rank_count)
    }

    pub(crate) fn has_stopped(&self) -> bool {
        !self.is_alone() && lock(&self.stop).is_some()
    }

    /// Returns an error if the communicator has stopped, to end the job. [`run_on_all_ranks`] replaces it with the real error.
    pub(crate) fn check(&self) -> Result<()> {
        if self.has_stopped() { Err(Error::Cancelled) } else { Ok(()) }
    }

    fn exchange(&self, purpose: Purpose, has_failed: bool, values: &mut [f64]) {
        let Some(link) = self.link else { return };
        if self.has_stopped() {
            return;
        }
        let stop = match try_exchange(link, purpose, has_failed, values) {
            Ok(true) => return,
            Ok(false) => Stop::RankFailed,
            Err(error) => Stop::Broken(error),
        };
        *lock(&self.stop) = Some(stop);
    }

    /// Replaces each of `values` by its sum over all ranks.
    pub(crate) fn sum(&self, values: &mut [f64]) {
        self.exchange(Purpose::Sum, false, values);
    }

    pub(crate) fn sum_of(&self, value: f64) -> f64 {
        let mut values = [value];
        self.sum(&mut values);
        values[0]
    }

    /// Overwrites `values` on every rank with those of the rank `from`.
    pub(crate) fn broadcast(&self, from: usize, values: &mut [f64]) {
        if self.rank() != from {
            // Adding −0 changes no number, not even −0.
            values.fill(-0.0);
        }
        self.exchange(Purpose::Broadcast, false, values);
    }

    /// Gathers one `value` from each rank, in rank order.
    pub(crate) fn gather_one(&self, value: f64) -> Vec<f64> {
        self.gather_one_for(Purpose::Sum, value)
    }

    fn gather_one_for(&self, purpose: Purpose, value: f64) -> Vec<f64> {
        let mut all = vec![0.0; self.rank_count()];
        all[self.rank()] = value;
        self.exchange(purpose, false, &mut all);
        all
    }

    /// Gathers the `values` of each rank, in rank order. Their lengths may differ.
    pub(crate) fn gather(&self, values: &[f64]) -> Vec<Vec<f64>> {
        let lengths = self.gather_one_for(Purpose::Lengths, values.len() as f64);
        let mut all = vec![0.0; lengths.iter().sum::<f64>() as usize];
        let start = lengths[..self.rank()].iter().sum::<f64>() as usize;
        all[start..][..values.len()].copy_from_slice(values);
        self.sum(&mut all);
        let mut all = all.into_iter();
        lengths.iter().map(|&length| all.by_ref().take(length as usize).collect()).collect()
    }

    pub(crate) fn gather_texts(&self, text: &str) -> Vec<String> {
        let text_of = |bytes: Vec<f64>| {
            String::from_utf8_lossy(&Vec::from_iter(bytes.into_iter().map(|byte| byte as u8))).into_owned()
        };
        self.gather(&Vec::from_iter(text.bytes().map(f64::from))).into_iter().map(text_of).collect()
    }

    /// Calls `visit` on every rank with the `values` of each rank in turn. Use it where gathering them all at once
    /// might not fit in memory.
    pub(crate) fn for_each_rank(&self, values: &[f64], mut visit: impl FnMut(&[f64])) {
        if self.is_alone() {
            return visit(values);
        }
        for (rank, length) in
            self.gather_one_for(Purpose::Lengths, values.len() as f64).into_iter().enumerate()
        {
            let mut shown = if rank == self.rank() { values.to_vec() } else { vec![0.0; length as usize] };
            self.broadcast(rank, &mut shown);
            visit(&shown);
        }
    }

    /// Checks that `text` is the same on every rank, by comparing hashes. `what` names it in the error.
    pub(crate) fn require_same(&self, what: &str, text: &str) -> Result<()> {
        let mix = |hash: u64, byte: u8| (hash.rotate_left(29) ^ u64::from(byte)).wrapping_mul(GOLDEN);
        // An `f64` holds 53 bits.
        let hashes = self.gather_one((text.bytes().fold(0, mix) >> 11) as f64);
        self.check()?;
        match hashes.iter().position(|&hash| hash != hashes[0]) {
            Some(rank) => Err(Error::unsupported(
                format!("{what} differ between rank 0 and rank {rank}"),
                "give every rank the same",
            )),
            None => Ok(()),
        }
    }

    /// Whether any rank is still busy, for work that each rank does at its own pace. Every rank calls this periodically
    /// until it returns `false`, and so learns of a failure on another rank.
    pub(crate) fn is_any_busy(&self, is_busy: bool) -> Result<bool> {
        let busy = self.sum_of(f64::from(is_busy));
        self.check().map(|()| busy > 0.0)
    }
}

/// Sums `values` over all ranks, after exchanging a header. Returns `false` if some rank has failed.
fn try_exchange(
    link: &dyn AllReduce,
    purpose: Purpose,
    has_failed: bool,
    values: &mut [f64],
) -> Result<bool> {
    let tag = ((values.len() * (Purpose::End as usize + 1) + purpose as usize) % TAGS) as f64;
    let mut header = [0.0; HEADER];
    header[FAILURES] = f64::from(has_failed);
    header[TAG] = tag;
    header[TAG_SQUARE] = tag * tag;
    let is_short = FIRST_VALUE + values.len() <= HEADER;
    if is_short {
        header[FIRST_VALUE..][..values.len()].copy_from_slice(values);
    }
    link.sum(&mut header)?;

    if header[FAILURES] > 0.0 {
        return Ok(false);
    }
    // The tags are all equal if they have no variance.
    let count = link.rank_count() as f64;
    if header[TAG] != count * tag || header[TAG_SQUARE] != count * tag * tag {
        let hint = "make the same calls in the same order on every rank";
        return Err(Error::unsupported("the ranks are not doing the same job", hint));
    }
    if is_short {
        values.copy_from_slice(&header[FIRST_VALUE..][..values.len()]);
    } else {
        link.sum(values)?;
    }
    Ok(true)
}
