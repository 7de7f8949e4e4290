//! Subgradient descent (SGD) on (1/m) Σ hinge + penalty over m rows, for linear and for kernel models.

mod iterate;
pub(super) mod kernel;
pub(super) mod linear;
mod passes;
pub(crate) mod stream;

use crate::error::{Result, require, require_positive};

/// The default tolerance on the relative duality gap. It is loose because subgradient descent converges slowly.
pub(super) const TOLERANCE: f64 = 1e-2;

/// The settings of the subgradient solver: stochastic gradient descent (SGD) on the hinge loss.
///
/// An iteration is one pass over the rows (an epoch), and `with_max_iterations` on the model limits their number. The
/// default limit is 10 million steps or 200 million rows read, whichever comes first, but at least 20 and at most
/// 10,000 passes.
///
/// How often each row fell inside the margin gives a point of the dual problem. So the report's optimality measure is
/// a duality gap: a proven, though often loose, bound on how far the objective is above its minimum, relative to the
/// objective.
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
#[doc(alias = "SGD", alias = "SGDClassifier", alias = "Pegasos")]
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
    /// Stochastic descent: one step for each row, in an order that is shuffled for each pass. This is the default.
    pub fn stochastic() -> Self {
        Self {
            batch_size: Some(1),
            schedule: Schedule::automatic(),
            averaging: None,
            seed: 0,
            total_weight: None,
        }
    }

    /// Full-batch descent: one step for each pass, along the subgradient over all rows.
    pub fn full_batch() -> Self {
        Self { batch_size: None, ..Self::stochastic() }
    }

    /// Sets the number of `rows` in a mini-batch, which must be at least 1. Each mini-batch gives one step.
    #[must_use]
    #[doc(alias = "minibatch")]
    pub fn with_batch_size(self, rows: usize) -> Self {
        Self { batch_size: Some(rows), ..self }
    }

    /// Sets the step size (learning rate) and its decay. The default is [`Schedule::automatic`].
    #[must_use]
    #[doc(alias = "learning_rate")]
    pub fn with_schedule(self, schedule: Schedule) -> Self {
        Self { schedule, ..self }
    }

    /// Sets whether the model is an average of the iterates, with more weight on later ones. Averaging is on by
    /// default, except with an L1 penalty, because an average would lose the exact zeros.
    #[must_use]
    #[doc(alias = "average", alias = "ASGD")]
    pub fn with_averaging(self, averaging: bool) -> Self {
        Self { averaging: Some(averaging), ..self }
    }

    /// Sets the seed for shuffling the rows. The default is 0.
    #[must_use]
    #[doc(alias = "random_state")]
    pub fn with_seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Sets the number of rows in a whole stream, or their total sample weight. `partial_fit` needs this if the
    /// regularisation is given as C or as `sum_lambda`.
    #[must_use]
    pub fn with_total_weight(self, total_weight: f64) -> Self {
        Self { total_weight: Some(total_weight), ..self }
    }

    /// The number of rows in a mini-batch, or `None` for full-batch descent.
    pub fn batch_size(&self) -> Option<usize> {
        self.batch_size
    }

    /// The schedule of step sizes (learning rates).
    pub fn schedule(&self) -> &Schedule {
        &self.schedule
    }

    /// Whether the iterates are averaged, or `None` for the default: averaged unless there is an L1 penalty.
    pub fn averaging(&self) -> Option<bool> {
        self.averaging
    }

    /// The seed for shuffling the rows.
    pub fn seed(&self) -> u64 {
        self.seed
    }

    /// The total sample weight of a stream, if [`with_total_weight`](Self::with_total_weight) has set it.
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

/// The step size (learning rate) of the subgradient solver at step t = 1, 2, …, for the objective (1/m) Σ hinge +
/// λ‖w‖² over m rows.
#[derive(Clone, Debug, Default, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[doc(alias = "learning_rate")]
pub struct Schedule(Option<(f64, f64)>);

impl Schedule {
    /// The default schedule, with the step size 1/(2λt + R² √(1 + t/d)/4) for d columns and a mean ‖x‖² of R². It
    /// starts as large as the scale of the data allows, and tends to 1/(2λt), which is best for a strongly convex
    /// objective.
    #[doc(alias = "optimal")]
    pub fn automatic() -> Self {
        Self(None)
    }

    /// A schedule whose step size is always `step`, which must be positive and finite.
    #[doc(alias = "eta0")]
    pub fn constant(step: f64) -> Self {
        Self::decaying(step, 0.0)
    }

    /// A schedule whose step size is `step`/t^`power` at step t. `step` must be positive and finite, and `power` from
    /// 0 to 1. Pegasos is `decaying(1/(2λ), 1)`.
    #[doc(alias = "invscaling", alias = "eta0", alias = "power_t")]
    pub fn decaying(step: f64, power: f64) -> Self {
        Self(Some((step, power)))
    }
}
