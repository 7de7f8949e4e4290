//! Support vector machines.
//!
//! [`Svc`] takes any [`Kernel`], and suits up to a few hundred thousand rows.

mod forms;
mod geometry;
pub(crate) mod kernel;
mod machine;
pub(crate) mod model;
mod smo;
pub(crate) mod svc;
mod training;

pub use kernel::Kernel;
pub use machine::Machine;
pub use svc::Svc;
