//! Watching and cancelling a fit.

use std::{
    fmt,
    ops::ControlFlow,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
};

use crate::{Error, Result};

/// What a progress callback is told. It may be called from several threads at once.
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

    /// The iterations so far in the problem that reports; for a search, the fits so far.
    pub fn iterations(&self) -> usize {
        self.iterations
    }

    /// The optimality measure of the problem that reports, if it has one.
    pub fn optimality(&self) -> Option<f64> {
        self.optimality
    }
}

type Function = dyn Fn(&Progress) -> ControlFlow<()> + Send + Sync;

#[derive(Clone, Default)]
pub(crate) struct Callback(Option<Arc<Function>>);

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

/// Adds up the progress of the problems of one fit, and stops them all on a cancellation.
pub(crate) struct Monitor {
    callback: Callback,
    problems: usize,
    steps_done: AtomicUsize,
    cancelled: AtomicBool,
}

impl Monitor {
    pub(crate) fn new(callback: &Callback, problems: usize) -> Self {
        Self { callback: callback.clone(), problems, steps_done: 0.into(), cancelled: false.into() }
    }

    #[cfg(test)]
    pub(crate) fn silent() -> Self {
        Self::new(&Callback::default(), 1)
    }

    /// Runs one of the problems.
    pub(crate) fn watch<T>(&self, solve: impl FnOnce(&mut Watcher<'_>) -> Result<T>) -> Result<T> {
        let mut watcher =
            Watcher { monitor: self, steps: 0, first: None, aside: false, iterations: 0, optimality: None };
        let solution = solve(&mut watcher)?;
        watcher.tell(1.0, watcher.iterations, watcher.optimality).map(|()| solution)
    }
}

/// One problem's line to the [`Monitor`].
pub(crate) struct Watcher<'a> {
    monitor: &'a Monitor,
    steps: usize,
    first: Option<f64>,
    /// Whether the work in hand is a helper problem, whose progress says nothing.
    aside: bool,
    iterations: usize,
    optimality: Option<f64>,
}

impl Watcher<'_> {
    /// Reports how far `optimality` has come towards `tolerance`, on a logarithmic scale.
    pub(crate) fn approach(&mut self, iterations: usize, optimality: f64, tolerance: f64) -> Result<()> {
        if self.aside {
            return self.poll();
        }
        if !optimality.is_finite() {
            return self.tell(0.0, iterations, None);
        }
        let first = *self.first.get_or_insert(optimality);
        let fraction = (first / optimality).ln() / (first / tolerance).ln();
        self.tell(fraction.clamp(0.0, 0.99), iterations, Some(optimality))
    }

    /// Gives the callback a chance to cancel.
    pub(crate) fn poll(&mut self) -> Result<()> {
        self.tell(0.0, self.iterations, self.optimality)
    }

    /// Runs a helper problem, which can be cancelled but reports no progress.
    pub(crate) fn aside<T>(&mut self, solve: impl FnOnce(&mut Self) -> T) -> T {
        let before = std::mem::replace(&mut self.aside, true);
        let result = solve(self);
        self.aside = before;
        result
    }

    pub(crate) fn tell(&mut self, fraction: f64, iterations: usize, optimality: Option<f64>) -> Result<()> {
        let monitor = self.monitor;
        let Some(callback) = &monitor.callback.0 else { return Ok(()) };
        let gained = ((fraction * STEPS as f64) as usize).saturating_sub(self.steps);
        (self.steps, self.iterations, self.optimality) = (self.steps + gained, iterations, optimality);
        let done = monitor.steps_done.fetch_add(gained, Relaxed) + gained;
        let progress =
            Progress { fraction: done as f64 / (STEPS * monitor.problems) as f64, iterations, optimality };
        if monitor.cancelled.load(Relaxed) || callback(&progress).is_break() {
            monitor.cancelled.store(true, Relaxed);
            return Err(Error::Cancelled);
        }
        Ok(())
    }
}
