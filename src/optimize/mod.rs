//! What the linear solvers share: penalty + Σ cost · loss(x·W + b) over the rows of a [`Design`].
//!
//! The parameters θ are a row-major matrix with a column for each output. Its first row holds the
//! intercepts, and the others the weights of one feature each. A row's *slopes* and *curvatures* are
//! the first and second derivatives of its loss by its scores. The *excess* of a θ is how far its
//! objective is above the minimum.
//!
//! A [`Method`] improves a [`Point`], a [`Run`] repeats that, and only a [`Certificate`] says that the
//! minimum is reached. The same code runs on each of several ranks, if it keeps the rules in [`ranks`].

mod barrier;
mod certificate;
mod compact;
mod descent;
mod design;
mod gram;
mod line;
mod newton;
mod offsets;
mod penalty;
mod point;
mod preconditioner;
mod proximal;
mod ranks;
mod run;
mod sums;

pub(crate) use self::{
    barrier::Barrier,
    certificate::{Certificate, DualPoint, ExactLoss, Gap, Total, balance_signs, balance_signs_on_ranks},
    descent::{Descent, FixedStep},
    design::{Design, Reader},
    gram::check_hessian_size,
    newton::{Newton, NewtonSystem},
    offsets::OffsetLimit,
    penalty::{Penalty, soft_threshold},
    point::{Loss, Objective, Point},
    proximal::Proximal,
    run::{Ending, Goal, InnerTolerance, Method, Run},
};
