//! How ranks add their sums, and how they end together.
//!
//! Every rank runs the same code, and so makes the same exchanges in the same order. Each exchange starts
//! with a *header* of a fixed length. A rank that has failed sends one with a flag, in place of whatever
//! the others are about to exchange, so it need not know what that is. They all then stop.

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

/// The link between the processes, or *ranks*, that fit one model together.
///
/// With the feature `mpi`, `World` is one. Any other means of adding up arrays will do as well.
/// It is called only from the thread that called the crate.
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
pub trait AllReduce: Sync {
    /// The number of this rank, from 0.
    fn rank(&self) -> usize;

    /// How many ranks there are.
    fn rank_count(&self) -> usize;

    /// Waits for all ranks to call this with equally many values, and replaces each by its sum over the ranks. All must
    /// get the same bits.
    ///
    /// # Errors
    /// If the link is broken. It must then fail on every rank.
    fn sum(&self, values: &mut [f64]) -> Result<()>;
}

/// The places in a header: the ranks that have failed, a tag for the exchange and its square, and then so few values
/// that they need no message of their own.
const FAILURES: usize = 0;
const TAG: usize = 1;
const TAG_SQUARE: usize = 2;
const FIRST_VALUE: usize = 3;
const HEADER: usize = 8;
/// Tags are below this prime, so that sums of their squares are exact.
const TAGS: usize = 65_521;
/// The start of the complaint of a rank that will take part in no more jobs.
const LEAVING: &str = "\0";

#[derive(Clone, Copy)]
enum Purpose {
    Sum,
    /// Of what is to follow. No other numbers may be taken for those, as room is made by them.
    Lengths,
    Broadcast,
    End,
}

/// Why there are no more exchanges.
enum Stop {
    /// A header has said that some rank failed.
    Told,
    /// The link failed, or the ranks were not making the same exchange.
    Broken(Error),
}

/// The ranks of one job. Once it has stopped, exchanges do nothing, and the job's result does not count.
pub(crate) struct Communicator<'a> {
    /// `None` for a single rank.
    link: Option<&'a dyn AllReduce>,
    stop: Mutex<Option<Stop>>,
}

pub(crate) static ALONE: Communicator<'static> = Communicator { link: None, stop: Mutex::new(None) };

/// Runs `job` on every rank. If it fails on any, all return the same error.
pub(crate) fn together<T>(
    link: Option<&dyn AllReduce>,
    job: impl FnOnce(&Communicator<'_>) -> Result<T>,
) -> Result<T> {
    let Some(link) = link.filter(|link| link.rank_count() > 1) else { return job(&ALONE) };
    let communicator = Communicator::new(link);
    let outcome = catch_unwind(AssertUnwindSafe(|| job(&communicator)));
    let complaint = match &outcome {
        // Its error is only the echo of another's.
        _ if communicator.has_stopped() => String::new(),
        Ok(Ok(_)) => String::new(),
        Ok(Err(error)) => error.to_string(),
        Err(panic) => panic_message(panic.as_ref()),
    };
    communicator.exchange(Purpose::End, !complaint.is_empty(), &mut []);
    let stop = lock(&communicator.stop).take();
    let shared = match stop {
        None => None,
        Some(Stop::Broken(error)) => Some(error),
        Some(Stop::Told) => common_error(link, &complaint),
    };
    let own = outcome.unwrap_or_else(|panic| resume_unwind(panic));
    shared.map_or(own, Err)
}

/// The complaint of the first rank that has one; or `None` if all have the same, as each then keeps its own error.
fn common_error(link: &dyn AllReduce, own: &str) -> Option<Error> {
    let communicator = Communicator::new(link);
    let complaints = communicator.gather_texts(own);
    if let Some(Stop::Broken(error)) = lock(&communicator.stop).take() {
        return Some(error);
    }
    let (rank, reason) = complaints.iter().enumerate().find(|(_, complaint)| !complaint.is_empty())?;
    if complaints.iter().all(|complaint| complaint == reason) {
        None
    } else if *reason == Error::Cancelled.to_string() {
        Some(Error::Cancelled)
    } else if *reason == LEAVING {
        Some(Error::Rank { rank, reason: "its program has ended early; its own output says why".into() })
    } else {
        Some(Error::Rank { rank, reason: reason.trim_start_matches(LEAVING).into() })
    }
}

pub(crate) fn panic_message(panic: &(dyn Any + Send)) -> String {
    let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
    format!("it panicked: {}", text.unwrap_or("see its own output"))
}

/// Waits until every rank leaves, and meanwhile fails each job that the others start, with this `reason`. It is empty if none is known.
/// Returns the first reason that any rank has left with.
#[cfg(feature = "mpi")]
pub(crate) fn leave(link: &dyn AllReduce, reason: &str) -> Option<Error> {
    loop {
        Communicator::new(link).exchange(Purpose::End, true, &mut []);
        let communicator = Communicator::new(link);
        let complaints = communicator.gather_texts(&format!("{LEAVING}{reason}"));
        if let Some(Stop::Broken(error)) = lock(&communicator.stop).take() {
            return Some(error);
        }
        if let Some(reasons) =
            complaints.iter().map(|text| text.strip_prefix(LEAVING)).collect::<Option<Vec<_>>>()
        {
            let (rank, reason) = reasons.into_iter().enumerate().find(|(_, reason)| !reason.is_empty())?;
            return Some(Error::Rank { rank, reason: reason.into() });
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

    /// Ends a job whose team has stopped. [`together`] puts the real error in the place of this one.
    pub(crate) fn check(&self) -> Result<()> {
        if self.has_stopped() { Err(Error::Cancelled) } else { Ok(()) }
    }

    fn exchange(&self, purpose: Purpose, has_failed: bool, values: &mut [f64]) {
        let Some(link) = self.link.filter(|_| !self.has_stopped()) else { return };
        let stop = match try_exchange(link, purpose, has_failed, values) {
            Ok(true) => return,
            Ok(false) => Stop::Told,
            Err(error) => Stop::Broken(error),
        };
        *lock(&self.stop) = Some(stop);
    }

    pub(crate) fn sum(&self, values: &mut [f64]) {
        self.exchange(Purpose::Sum, false, values);
    }

    pub(crate) fn sum_of(&self, value: f64) -> f64 {
        let mut values = [value];
        self.sum(&mut values);
        values[0]
    }

    /// Gives all ranks the values of one.
    pub(crate) fn broadcast(&self, from: usize, values: &mut [f64]) {
        if self.rank() != from {
            // Adding −0 changes no number, not even −0.
            values.fill(-0.0);
        }
        self.exchange(Purpose::Broadcast, false, values);
    }

    /// The one value of each rank.
    pub(crate) fn gather_one(&self, value: f64) -> Vec<f64> {
        self.gather_one_for(Purpose::Sum, value)
    }

    fn gather_one_for(&self, purpose: Purpose, value: f64) -> Vec<f64> {
        let mut all = vec![0.0; self.rank_count()];
        all[self.rank()] = value;
        self.exchange(purpose, false, &mut all);
        all
    }

    /// The values of each rank, however many it has.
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

    /// Shows the values of each rank in turn to all, where those of all together might not fit.
    pub(crate) fn in_turn(&self, values: &[f64], mut visit: impl FnMut(&[f64])) {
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

    /// Checks that `what` is the same on every rank, going by a `text` that spells it out.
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

    /// For work that each rank does at its own pace. All call this now and then, and so hear of a failure, until it says
    /// that none is busy.
    pub(crate) fn is_any_busy(&self, is_busy: bool) -> Result<bool> {
        let busy = self.sum_of(f64::from(is_busy));
        self.check().map(|()| busy > 0.0)
    }
}

/// Returns whether all ranks are still at work.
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
