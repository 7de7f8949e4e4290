//! Watching and cancelling a fit.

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

/// What a progress callback is told. It may be called from several threads at once, and during a
/// long step it hears the same again, so that it can cancel.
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
    /// An estimate of the share of the work that is done, from 0 to 1. It never falls.
    pub fn fraction(&self) -> f64 {
        self.fraction
    }

    /// The iterations so far in the problem that reports; for a search, the fits so far. A learning curve counts those
    /// afresh for each share.
    pub fn iterations(&self) -> usize {
        self.iterations
    }

    /// The optimality measure of the problem that reports, if it has one.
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

/// The steps into which the progress of one problem is divided.
const STEPS: usize = 1000;
/// The most of a problem that counts as done before it ends.
const NEARLY_DONE: f64 = 0.99;
/// A callback that has heard nothing for this long is called, so that it can cancel.
const LONGEST_SILENCE: Duration = Duration::from_millis(200);

/// The kinds of work that tests count, to notice a solver that has become slower.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Work {
    /// Kernel values that were computed, and not read from a store.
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

/// Adds up the progress of the problems of one fit, and stops them all on a cancellation.
#[derive(Debug, Default)]
pub(crate) struct Monitor {
    callback: Callback,
    problems: usize,
    /// The monitor of the search that this fit is part of, which may cancel it too.
    outer: Option<Arc<Monitor>>,
    steps_done: AtomicUsize,
    cancelled: AtomicBool,
    /// When the callback was last called, and with what. Without a callback, no clock is read.
    last_call: Mutex<Option<(Instant, Progress)>>,
    work: [AtomicUsize; Work::CoordinateSteps as usize + 1],
}

/// With the time, except on WebAssembly, which may have no clock. A callback there hears nothing during a long step.
fn timed(progress: Progress) -> Option<(Instant, Progress)> {
    (!cfg!(target_family = "wasm")).then(|| (Instant::now(), progress))
}

impl Monitor {
    pub(crate) fn new(callback: &Callback, problems: usize, outer: Option<Arc<Monitor>>) -> Self {
        let start = |_| timed(Progress { fraction: 0.0, iterations: 0, optimality: None });
        let last_call = Mutex::new(callback.0.as_ref().and_then(start));
        Self { callback: callback.clone(), problems, outer, last_call, ..Self::default() }
    }

    /// Runs one of the problems.
    pub(crate) fn watch<T>(&self, solve: impl FnOnce(&mut Watcher<'_>) -> Result<T>) -> Result<T> {
        let mut watcher = Watcher {
            monitor: self,
            steps: 0,
            first: None,
            aside: false,
            earlier_iterations: 0,
            iterations: 0,
            optimality: None,
        };
        let solution = solve(&mut watcher)?;
        watcher.tell(1.0, watcher.iterations, watcher.optimality).map(|()| solution)
    }

    /// Whether anything can cancel the fit.
    pub(crate) fn is_watched(&self) -> bool {
        self.callback.0.is_some() || self.outer.as_ref().is_some_and(|outer| outer.is_watched())
    }

    /// Ends the fit at its next poll.
    pub(crate) fn cancel(&self) {
        self.cancelled.store(true, Relaxed);
    }

    /// Whether a poll may have failed. Unlike one, this calls no callback.
    pub(crate) fn is_cancelled(&self) -> bool {
        self.cancelled.load(Relaxed)
    }

    /// Fails if the fit is cancelled. Any loop that can run for long calls this, from any thread.
    pub(crate) fn poll(&self) -> Result<()> {
        if self.callback.0.is_some() {
            let last_call = lock(&self.last_call).clone();
            if let Some((_, progress)) = last_call.filter(|(time, _)| time.elapsed() >= LONGEST_SILENCE) {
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
        // A rank may get a few more problems than its share.
        let fraction = (self.steps_done.load(Relaxed) as f64 / (STEPS * self.problems) as f64).min(1.0);
        let progress = Progress { fraction, iterations, optimality };
        *lock(&self.last_call) = timed(progress.clone());
        if !self.cancelled.load(Relaxed) && callback(&progress).is_break() {
            self.cancelled.store(true, Relaxed);
        }
        // The silence starts when a slow callback returns.
        *lock(&self.last_call) = timed(progress);
    }

    /// Counts work, in the crate's own tests.
    #[inline]
    pub(crate) fn count(&self, work: Work, amount: usize) {
        if cfg!(test) {
            self.work[work as usize].fetch_add(amount, Relaxed);
            self.outer.iter().for_each(|outer| outer.count(work, amount));
        }
    }

    #[cfg(test)]
    pub(crate) fn counted(&self, work: Work) -> usize {
        self.work[work as usize].load(Relaxed)
    }
}

/// One problem's line to the [`Monitor`].
pub(crate) struct Watcher<'a> {
    monitor: &'a Monitor,
    steps: usize,
    /// The first optimality measure, from which progress is reckoned.
    first: Option<f64>,
    /// Whether the work in hand is a helper problem, whose progress says nothing.
    aside: bool,
    /// Those of a solver that had the problem before the one in hand.
    earlier_iterations: usize,
    iterations: usize,
    optimality: Option<f64>,
}

impl Watcher<'_> {
    /// Reports how far `optimality` has come towards `tolerance`, on a logarithmic scale.
    pub(crate) fn approach(&mut self, iterations: usize, optimality: f64, tolerance: f64) -> Result<()> {
        if self.aside {
            return self.monitor.poll();
        }
        let iterations = self.earlier_iterations + iterations;
        if !optimality.is_finite() {
            return self.tell(0.0, iterations, None);
        }
        let first = *self.first.get_or_insert(optimality);
        let fraction = (first / optimality).ln() / (first / tolerance).ln();
        self.tell(fraction.clamp(0.0, NEARLY_DONE), iterations, Some(optimality))
    }

    pub(crate) fn poll(&self) -> Result<()> {
        self.monitor.poll()
    }

    /// Runs a helper problem, which can be cancelled but reports no progress.
    pub(crate) fn aside<T>(&mut self, solve: impl FnOnce(&mut Self) -> T) -> T {
        let before = std::mem::replace(&mut self.aside, true);
        let result = solve(self);
        self.aside = before;
        result
    }

    /// Runs a solver that takes over from another, whose `iterations` still count.
    pub(crate) fn after<T>(&mut self, iterations: usize, solve: impl FnOnce(&mut Self) -> T) -> T {
        self.earlier_iterations += iterations;
        let result = solve(self);
        self.earlier_iterations -= iterations;
        result
    }

    pub(crate) fn tell(&mut self, fraction: f64, iterations: usize, optimality: Option<f64>) -> Result<()> {
        let gained = ((fraction * STEPS as f64) as usize).saturating_sub(self.steps);
        self.steps += gained;
        self.iterations = iterations;
        self.optimality = optimality;
        self.monitor.steps_done.fetch_add(gained, Relaxed);
        self.monitor.call(iterations, optimality);
        self.monitor.poll()
    }
}
