//! The integration tests, as one program so that they link once.

mod common;
mod contract;
mod metrics;
#[cfg(feature = "plot")]
mod plots;
mod svc;
mod svc_properties;
#[cfg(feature = "io")]
mod svmlight;
