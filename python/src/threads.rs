//! Runs the crate's code without the GIL, on thread pools that are made anew after a `fork`, and stops it on Ctrl-C.

use std::{
    collections::BTreeMap,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicBool, Ordering::Relaxed},
        mpsc::{self, RecvTimeoutError},
    },
    time::Duration,
};

use maxmargin::Features;
use pyo3::{exceptions::PyRuntimeError, prelude::*};
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::error::exception;

/// How often the calling thread looks for a signal. It must take the GIL to do so.
const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);

/// The pools, by process id and number of threads. A forked child has none of its parent's threads, so it cannot use or drop
/// its parent's pools. The lock is taken only with the GIL, so it is never held during a `fork`.
static POOLS: Mutex<BTreeMap<(u32, usize), Arc<ThreadPool>>> = Mutex::new(BTreeMap::new());

fn pool(_: Python<'_>, threads: usize) -> PyResult<Arc<ThreadPool>> {
    let (mut pools, key) =
        (POOLS.lock().unwrap_or_else(PoisonError::into_inner), (std::process::id(), threads));
    if let Some(pool) = pools.get(&key) {
        return Ok(pool.clone());
    }
    let pool =
        ThreadPoolBuilder::new().num_threads(threads).thread_name(|at| format!("maxmargin-{at}")).build();
    let pool = pool
        .map_err(|error| PyRuntimeError::new_err(format!("cannot start threads: {error}; lower n_jobs")))?;
    Ok(pools.entry(key).or_insert(Arc::new(pool)).clone())
}

/// Set when a signal handler has raised an exception.
#[derive(Clone, Default)]
pub struct Interrupt(Arc<AtomicBool>);

impl Interrupt {
    pub fn is_set(&self) -> bool {
        self.0.load(Relaxed)
    }

    /// Makes a fit on `x` stop once this is set.
    pub fn watch<'a>(&self, x: Features<'a>) -> Features<'a> {
        let interrupt = self.clone();
        x.with_cancellation(move || interrupt.is_set())
    }
}

/// Runs `work` on a pool of this many `threads`. A panic becomes a `RuntimeError`.
pub fn run<T: Send>(
    py: Python<'_>,
    threads: usize,
    work: impl FnOnce(&Interrupt) -> maxmargin::Result<T> + Send,
) -> PyResult<T> {
    let (pool, interrupt) = (pool(py, threads)?, &Interrupt::default());
    let outcome = py.detach(|| {
        let (sender, receiver) = mpsc::channel();
        pool.in_place_scope(|scope| {
            scope.spawn(move |_| drop(sender.send(catch_unwind(AssertUnwindSafe(|| work(interrupt))))));
            loop {
                match receiver.recv_timeout(SIGNAL_INTERVAL) {
                    Ok(outcome) => return Ok(outcome),
                    Err(RecvTimeoutError::Disconnected) => {
                        return Err(PyRuntimeError::new_err("a thread has ended"));
                    }
                    Err(RecvTimeoutError::Timeout) => {
                        let signals = Python::try_attach(|py| py.check_signals()).unwrap_or(Ok(()));
                        signals.inspect_err(|_| interrupt.0.store(true, Relaxed))?;
                    }
                }
            }
        })
    })?;
    let of_panic = |panic: Box<dyn std::any::Any + Send>| {
        let message =
            panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        PyRuntimeError::new_err(format!("this is a bug in maxmargin: {}", message.unwrap_or("a panic")))
    };
    outcome.map_err(of_panic)?.map_err(exception)
}
