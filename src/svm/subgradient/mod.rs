//! Subgradient descent on (1/m) Σ hinge + penalty, for linear and for kernel models.

mod iterate;
pub(super) mod kernel;
pub(super) mod linear;
mod passes;
pub(crate) mod stream;

use crate::error::{Result, require, require_positive};

/// The default bound on the relative duality gap.
pub(super) const TOLERANCE: f64 = 1e-2;

/// The settings of the subgradient solver.
///
/// An iteration is a pass over the rows, and `with_max_iterations` on the model caps them; the
/// default cap is 10 million steps or 200 million rows read, and between 20 and 10,000 passes. How often each row fell
/// inside the margin gives a point of the dual, so the report's optimality measure is a proven,
/// though often generous, bound on the relative distance from the optimum.
///
/// ```
/// use maxmargin::{Regularization, datasets, prelude::*, svm::{Solver, Subgradient}};
///
/// let (x, y) = datasets::moons(200, 0.3, 0);
/// let report = LinearSvc::new()
///     .with_regularization(Regularization::mean_lambda(0.01))
///     .with_solver(Solver::Subgradient(Subgradient::stochastic().with_batch_size(8).with_seed(1)))
///     .fit(&x, &y)?;
/// assert!(report.optimality().is_some_and(|gap| gap <= 0.01));
/// # Ok::<(), maxmargin::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Subgradient {
    batch_size: Option<usize>,
    schedule: Schedule,
    averaging: Option<bool>,
    seed: u64,
    total_weight: Option<f64>,
}

impl Default for Subgradient {
    fn default() -> Self {
        Self::stochastic()
    }
}

impl Subgradient {
    /// A step for each row, in an order that is shuffled for each pass. This is the default.
    pub fn stochastic() -> Self {
        Self {
            batch_size: Some(1),
            schedule: Schedule::automatic(),
            averaging: None,
            seed: 0,
            total_weight: None,
        }
    }

    /// One step for each pass, along the subgradient of all rows.
    pub fn full_batch() -> Self {
        Self { batch_size: None, ..Self::stochastic() }
    }

    /// Sets the rows of a mini-batch.
    #[must_use]
    pub fn with_batch_size(self, rows: usize) -> Self {
        Self { batch_size: Some(rows), ..self }
    }

    /// Sets the length of the steps.
    #[must_use]
    pub fn with_schedule(self, schedule: Schedule) -> Self {
        Self { schedule, ..self }
    }

    /// Sets whether the model is an average of the iterates, with more weight on later ones. By
    /// default it is, except under an L1 penalty, whose zeros an average would fill in.
    #[must_use]
    pub fn with_averaging(self, averaging: bool) -> Self {
        Self { averaging: Some(averaging), ..self }
    }

    /// Sets the seed of the shuffles. The default is 0.
    #[must_use]
    pub fn with_seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// States the number of rows in a stream, or their total weight, so that `partial_fit` can take
    /// the strength as C or as `sum_lambda`.
    #[must_use]
    pub fn with_total_weight(self, total_weight: f64) -> Self {
        Self { total_weight: Some(total_weight), ..self }
    }

    /// The rows of a batch, or `None` for all.
    pub fn batch_size(&self) -> Option<usize> {
        self.batch_size
    }

    /// The schedule.
    pub fn schedule(&self) -> &Schedule {
        &self.schedule
    }

    /// Whether iterates are averaged, if that was set.
    pub fn averaging(&self) -> Option<bool> {
        self.averaging
    }

    /// The seed.
    pub fn seed(&self) -> u64 {
        self.seed
    }

    /// The total weight of a stream, if it was stated.
    pub fn total_weight(&self) -> Option<f64> {
        self.total_weight
    }

    fn validate(&self) -> Result<()> {
        require(self.batch_size != Some(0), "the batch size", 0, "at least 1")?;
        self.total_weight.map_or(Ok(()), |total| require_positive("the total weight", total))?;
        let Some((step, power)) = self.schedule.0 else { return Ok(()) };
        require_positive("the step size", step)?;
        crate::error::require_fraction("the power of the decay", power)
    }
}

/// The length of step t = 1, 2, … on the objective (1/m) Σ hinge + λ‖w‖².
#[derive(Clone, Debug, Default, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Schedule(Option<(f64, f64)>);

impl Schedule {
    /// 1/(2λt + R² √(1 + t/d)/4), for d columns and a mean ‖x‖² of R². It starts as long as the data
    /// allows, and ends as the 1/(2λt) that is best for a strongly convex objective. This is the
    /// default.
    pub fn automatic() -> Self {
        Self(None)
    }

    /// Always `step`.
    pub fn constant(step: f64) -> Self {
        Self::decaying(step, 0.0)
    }

    /// `step`/t^`power`, with a power from 0 to 1. Pegasos is `decaying(1/(2λ), 1)`.
    pub fn decaying(step: f64, power: f64) -> Self {
        Self(Some((step, power)))
    }
}
