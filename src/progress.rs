//! Progress reports and cancellation for a fit.

use std::{
    fmt,
    ops::ControlFlow,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use crate::{
    error::{Error, Result},
    util::sync::lock,
};

/// The state of a running fit, as passed to a progress callback.
///
/// The callback may be called from several threads at once. During a long iteration it is called again with the same
/// values, so that it can cancel the fit.
///
/// ```
/// use std::ops::ControlFlow;
/// use maxmargin::{Error, datasets, prelude::*};
///
/// let (x, y) = datasets::moons(200, 0.2, 0);
/// let mut model = Svc::new().with_progress(|progress| {
///     if progress.iterations() > 0 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
/// });
/// assert!(matches!(model.fit(&x, &y), Err(Error::Cancelled)));
/// ```
#[derive(Clone, Debug)]
pub struct Progress {
    fraction: f64,
    iterations: usize,
    optimality: Option<f64>,
}

impl Progress {
    /// An estimate of the fraction of the work that is done, from 0 to 1. It never decreases.
    pub fn fraction(&self) -> f64 {
        self.fraction
    }

    /// The number of iterations so far, in the problem that is reporting. (A multiclass fit may solve several
    /// problems.) For a grid search it is the number of fits so far. A learning curve restarts that count for each
    /// training size.
    pub fn iterations(&self) -> usize {
        self.iterations
    }

    /// The current value of the measure that the solver compares with its tolerance, in the problem that is reporting.
    /// It is `None` if there is no such measure.
    pub fn optimality(&self) -> Option<f64> {
        self.optimality
    }
}

type CallbackFn = dyn Fn(&Progress) -> ControlFlow<()> + Send + Sync;

#[derive(Clone, Default)]
pub(crate) struct Callback(Option<Arc<CallbackFn>>);

impl Callback {
    pub(crate) fn new(function: impl Fn(&Progress) -> ControlFlow<()> + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(function)))
    }
}

impl fmt::Debug for Callback {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.0.is_some() { "Some(..)" } else { "None" })
    }
}

/// The number of steps into which the progress of one problem is divided, so that it can be summed in an atomic
/// integer.
const STEPS: usize = 1000;
/// The maximum fraction that is estimated for a problem that is still running, so that only a finished one counts as
/// done.
const NEARLY_DONE: f64 = 0.99;
/// If the callback has not been called for this long, the next poll calls it, so that it can cancel the fit promptly.
const MAX_CALLBACK_INTERVAL: Duration = Duration::from_millis(200);

/// The kinds of work that tests count, to notice a solver that has become slower.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Work {
    /// Kernel values that were computed, and not read from a cache.
    KernelValues,
    /// Rows that a linear solver read, for any product but those below.
    RowsRead,
    /// Products of a Hessian with a vector.
    HessianProducts,
    /// Gram matrices XᵀDX.
    GramMatrices,
    /// Minimisations along one coordinate of a quadratic model.
    CoordinateSteps,
}

/// Sums the progress of the problems that make up one fit, and stops them all on a cancellation.
#[derive(Debug, Default)]
pub(crate) struct Monitor {
    callback: Callback,
    problems: usize,
    /// The monitor of the search that this fit is part of, which may cancel it too.
    outer: Option<Arc<Monitor>>,
    steps_done: AtomicUsize,
    cancelled: AtomicBool,
    /// The time and argument of the last call of the callback. Without a callback, the clock is never read.
    last_call: Mutex<Option<(Instant, Progress)>>,
    work: [AtomicUsize; Work::CoordinateSteps as usize + 1],
}

/// Pairs `progress` with the current time. Returns `None` on WebAssembly, which may have no clock, so a callback there
/// is not called during a long iteration.
fn timed(progress: Progress) -> Option<(Instant, Progress)> {
    (!cfg!(target_family = "wasm")).then(|| (Instant::now(), progress))
}

impl Monitor {
    pub(crate) fn new(callback: &Callback, problems: usize, outer: Option<Arc<Monitor>>) -> Self {
        let start = |_| timed(Progress { fraction: 0.0, iterations: 0, optimality: None });
        let last_call = Mutex::new(callback.0.as_ref().and_then(start));
        Self { callback: callback.clone(), problems, outer, last_call, ..Self::default() }
    }

    /// Runs `solve` on one of the fit's problems, with a [`Watcher`] for its progress, and then reports the problem as
    /// done.
    pub(crate) fn watch<T>(&self, solve: impl FnOnce(&mut Watcher<'_>) -> Result<T>) -> Result<T> {
        let mut watcher = Watcher {
            monitor: self,
            steps: 0,
            first: None,
            is_auxiliary: false,
            earlier_iterations: 0,
            iterations: 0,
            optimality: None,
        };
        let solution = solve(&mut watcher)?;
        watcher.report(1.0, watcher.iterations, watcher.optimality).map(|()| solution)
    }

    /// Whether this fit or an enclosing search has a callback, which could cancel it.
    pub(crate) fn has_callback(&self) -> bool {
        self.callback.0.is_some() || self.outer.as_ref().is_some_and(|outer| outer.has_callback())
    }

    /// Ends the fit at its next poll.
    pub(crate) fn cancel(&self) {
        self.cancelled.store(true, Relaxed);
    }

    /// Whether this monitor has been cancelled. Unlike [`Self::poll`], it does not call the callback or check an
    /// enclosing search.
    pub(crate) fn is_cancelled(&self) -> bool {
        self.cancelled.load(Relaxed)
    }

    /// Returns [`Error::Cancelled`] if the fit is cancelled, after calling the callback if it is due. Every long loop
    /// must call this, from any thread.
    pub(crate) fn poll(&self) -> Result<()> {
        if self.callback.0.is_some() {
            let last_call = lock(&self.last_call).clone();
            if let Some((_, progress)) = last_call.filter(|(time, _)| time.elapsed() >= MAX_CALLBACK_INTERVAL)
            {
                self.call(progress.iterations, progress.optimality);
            }
        }
        if self.cancelled.load(Relaxed) {
            return Err(Error::Cancelled);
        }
        self.outer.as_ref().map_or(Ok(()), |outer| outer.poll())
    }

    fn call(&self, iterations: usize, optimality: Option<f64>) {
        let Some(callback) = &self.callback.0 else { return };
        // A rank may solve a few more problems than the expected number.
        let fraction = (self.steps_done.load(Relaxed) as f64 / (STEPS * self.problems) as f64).min(1.0);
        let progress = Progress { fraction, iterations, optimality };
        *lock(&self.last_call) = timed(progress.clone());
        if !self.cancelled.load(Relaxed) && callback(&progress).is_break() {
            self.cancelled.store(true, Relaxed);
        }
        // Measure the interval from the return of the callback, which may be slow.
        *lock(&self.last_call) = timed(progress);
    }

    /// Adds `amount` to the counter for this kind of `work`. It does nothing outside the crate's unit tests.
    #[inline]
    pub(crate) fn count(&self, work: Work, amount: usize) {
        if cfg!(test) {
            self.work[work as usize].fetch_add(amount, Relaxed);
            if let Some(outer) = &self.outer {
                outer.count(work, amount);
            }
        }
    }

    #[cfg(test)]
    pub(crate) fn counted(&self, work: Work) -> usize {
        self.work[work as usize].load(Relaxed)
    }
}

/// Reports the progress of one problem to the [`Monitor`].
pub(crate) struct Watcher<'a> {
    monitor: &'a Monitor,
    steps: usize,
    /// The first optimality measure, from which progress is measured.
    first: Option<f64>,
    /// Whether the solver is working on an auxiliary problem, whose progress is not reported.
    is_auxiliary: bool,
    /// The iterations of solvers that worked on this problem before the current one.
    earlier_iterations: usize,
    iterations: usize,
    optimality: Option<f64>,
}

impl Watcher<'_> {
    /// Reports how far `optimality` has come towards `tolerance`, on a logarithmic scale.
    pub(crate) fn approach(&mut self, iterations: usize, optimality: f64, tolerance: f64) -> Result<()> {
        if self.is_auxiliary {
            return self.monitor.poll();
        }
        let iterations = self.earlier_iterations + iterations;
        if !optimality.is_finite() {
            return self.report(0.0, iterations, None);
        }
        let first = *self.first.get_or_insert(optimality);
        let fraction = (first / optimality).ln() / (first / tolerance).ln();
        self.report(fraction.clamp(0.0, NEARLY_DONE), iterations, Some(optimality))
    }

    pub(crate) fn poll(&self) -> Result<()> {
        self.monitor.poll()
    }

    /// Runs `solve` on an auxiliary problem, which can be cancelled but reports no progress.
    pub(crate) fn aside<T>(&mut self, solve: impl FnOnce(&mut Self) -> T) -> T {
        let before = std::mem::replace(&mut self.is_auxiliary, true);
        let result = solve(self);
        self.is_auxiliary = before;
        result
    }

    /// Runs `solve`, which takes over from another solver. That solver's `iterations` are added to the reported count.
    pub(crate) fn after<T>(&mut self, iterations: usize, solve: impl FnOnce(&mut Self) -> T) -> T {
        self.earlier_iterations += iterations;
        let result = solve(self);
        self.earlier_iterations -= iterations;
        result
    }

    /// Reports that `fraction` of this problem is done, calls the callback, and fails if the fit is cancelled.
    pub(crate) fn report(&mut self, fraction: f64, iterations: usize, optimality: Option<f64>) -> Result<()> {
        let gained = ((fraction * STEPS as f64) as usize).saturating_sub(self.steps);
        self.steps += gained;
        self.iterations = iterations;
        self.optimality = optimality;
        self.monitor.steps_done.fetch_add(gained, Relaxed);
        self.monitor.call(iterations, optimality);
        self.monitor.poll()
    }
}
