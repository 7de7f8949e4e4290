//! The MPI implementation of [`AllReduce`].

use std::{
    fmt,
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    thread::{self, ThreadId},
    time::Duration,
};

use mpi::{
    Threading,
    collective::SystemOperation,
    environment::{self, Universe},
    topology::SimpleCommunicator,
    traits::{Communicator, CommunicatorCollectives},
};

use super::communicator::{AllReduce, leave, panic_message};
use crate::error::{Error, Result};

/// The maximum number of values in one message, because MPI counts them in 32 bits and each message needs a copy.
const MESSAGE_VALUES: usize = 1 << 22;
/// How long a rank waits before it exits, after another has failed outside [`World::run`]. `mpirun` kills all ranks when
/// the first exits with an error, and the only rank that knows the cause must have printed it by then.
const TIME_TO_PRINT: Duration = Duration::from_secs(2);

/// The MPI world communicator: all processes that `mpirun` started, or only this one if it was started without
/// `mpirun`.
///
/// ```no_run
/// use maxmargin::{datasets, prelude::*, shard::{AllReduce, Chunk, Loader, World}};
///
/// World::new()?.run(|world| {
///     let (x, y) = datasets::moons(1000, 0.2, world.rank() as u64);
///     let shard = Loader::new().with_ranks(world).hold(&mut Chunk::new(&x, &y))?;
///     LogisticRegression::new().fit_shard(&shard)
/// })?;
/// # Ok::<(), maxmargin::Error>(())
/// ```
///
/// Dropping a `World` waits until every rank has dropped its own. Meanwhile each collective call on the other ranks
/// fails, so an error or a panic on one rank ends them all. With [`run`](Self::run), they also receive its message.
#[doc(alias = "MPI_COMM_WORLD")]
pub struct World {
    /// Dropping it finalises MPI.
    universe: Option<Universe>,
    thread: ThreadId,
    rank: usize,
    rank_count: usize,
    has_left: bool,
}

impl World {
    /// Initialises MPI, which is finalised when the `World` is dropped. If the program has already initialised MPI, it
    /// does neither. The `World` can be used only on the calling thread.
    ///
    /// # Errors
    /// [`Error::Unsupported`] if MPI has been finalised, or if its threading level is below `MPI_THREAD_FUNNELED`.
    pub fn new() -> Result<Self> {
        if environment::is_finalized() {
            return Err(Error::unsupported(
                "MPI has been finalised",
                "keep one `World` for the whole program",
            ));
        }
        let universe = mpi::initialize_with_threading(Threading::Funneled).map(|(universe, _)| universe);
        if environment::threading_support() < Threading::Funneled {
            let hint = "initialise it with `Threading::Funneled` or more";
            return Err(Error::unsupported("MPI allows this process only one thread", hint));
        }
        let all = SimpleCommunicator::world();
        Ok(Self {
            universe,
            thread: thread::current().id(),
            rank: all.rank() as usize,
            rank_count: all.size() as usize,
            has_left: false,
        })
    }

    /// Runs `program` on this rank, and then waits for the other ranks to finish.
    ///
    /// # Errors
    /// The error that `program` returns on this rank. If it succeeds here but fails or panics on another rank,
    /// [`Error::Rank`] with that rank's message.
    pub fn run<T, E>(mut self, program: impl FnOnce(&Self) -> Result<T, E>) -> Result<T, E>
    where
        E: From<Error> + fmt::Display,
    {
        let outcome = catch_unwind(AssertUnwindSafe(|| program(&self)));
        let reason = match &outcome {
            Ok(Ok(_)) => String::new(),
            Ok(Err(error)) => error.to_string(),
            Err(panic) => panic_message(panic.as_ref()),
        };
        let of_others = self.leave(&reason);
        drop(self);
        let value = outcome.unwrap_or_else(|panic| resume_unwind(panic))?;
        of_others.map_or(Ok(value), |error| Err(error.into()))
    }

    fn leave(&mut self, reason: &str) -> Option<Error> {
        let has_left = std::mem::replace(&mut self.has_left, true);
        if has_left || self.rank_count == 1 || environment::is_finalized() {
            None
        } else {
            leave(self, reason)
        }
    }
}

impl Drop for World {
    fn drop(&mut self) {
        let failure = self.leave(if thread::panicking() { "it panicked; see its own output" } else { "" });
        drop(self.universe.take());
        if matches!(failure, Some(Error::Rank { rank, .. }) if rank != self.rank) {
            thread::sleep(TIME_TO_PRINT);
        }
    }
}

impl AllReduce for World {
    fn rank(&self) -> usize {
        self.rank
    }

    fn rank_count(&self) -> usize {
        self.rank_count
    }

    fn sum(&self, values: &mut [f64]) -> Result<()> {
        if thread::current().id() != self.thread {
            return Err(Error::unsupported(
                "MPI can be called from only one thread",
                "use the `World` on the thread that created it",
            ));
        }
        for values in values.chunks_mut(MESSAGE_VALUES) {
            let own = values.to_vec();
            SimpleCommunicator::world().all_reduce_into(&own[..], values, SystemOperation::sum());
        }
        Ok(())
    }
}

impl fmt::Debug for World {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "World (rank {} of {})", self.rank, self.rank_count)
    }
}
