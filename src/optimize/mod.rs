//! The solvers that the linear models share. They minimise penalty + Σ cost · loss(x·W + b) over the rows of a
//! [`Design`].
//!
//! The parameters θ are a row-major matrix with a column for each output. Its first row holds the intercepts, and
//! each other row the weights of one feature. A row's *derivatives* and *curvatures* are the first and second
//! derivatives of its loss with respect to its scores. The *suboptimality* of θ is how far its objective is above the
//! minimum.
//!
//! A [`Method`] improves a [`Point`] by one step, a [`Run`] repeats such steps, and only a [`Certificate`] can
//! declare convergence. The same code runs on each of several ranks, provided that it follows the rules in [`ranks`].

mod barrier;
mod certificate;
mod columns;
mod compact;
mod descent;
mod design;
mod gram;
mod kept_hessian;
mod line;
mod newton;
mod offsets;
mod penalty;
mod point;
mod preconditioner;
mod projection;
mod proximal;
mod ranks;
mod run;
mod sample;
mod span;
mod sums;

pub(crate) use self::{
    barrier::Barrier,
    certificate::{Certificate, DualPoint, ExactLoss, Gap, Total, balance_signs, balance_signs_on_ranks},
    descent::{Descent, FixedStep},
    design::{Design, READ_AHEAD, Reader},
    gram::check_hessian_size,
    newton::{Newton, NewtonSystem},
    offsets::OffsetLimit,
    penalty::{Penalty, soft_threshold},
    point::{Loss, Objective, Point},
    projection::Projection,
    proximal::Proximal,
    run::{Ending, Goal, InnerTolerance, Method, Run},
    sample::Sample,
    span::RowSpan,
};
