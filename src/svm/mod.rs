//! Support vector machines.
//!
//! [`Svc`] takes any [`Kernel`], and suits up to a few hundred thousand rows, or more with an RBF kernel whose γ is
//! large. [`LinearSvc`] has no kernel, and suits any number of rows. [`OneClassSvm`] is for novelty detection.

mod copies;
mod dual;
mod forms;
mod geometry;
mod hinge;
pub(crate) mod linear;
mod one_class;
mod primal;
mod smo;
mod solver;
mod subgradient;
pub(crate) mod svc;
mod training;

pub use hinge::Loss;
pub use linear::svc::LinearSvc;
pub use one_class::OneClassSvm;
pub use solver::Solver;
pub use subgradient::{Schedule, Subgradient};
pub use svc::Svc;

pub use crate::kernel::{Kernel, fitted::machine::Machine};

#[cfg(test)]
mod tests {
    use ndarray::Array2;

    use super::*;
    use crate::{classifier::Classifier, datasets::digits, numeric::simd::on_every_isa};

    #[test]
    fn every_instruction_set_gives_the_same_model() {
        let (pixels, digits) = digits();
        let y: Vec<bool> = digits.iter().take(403).map(|&digit| digit > 4).collect();
        for (floor, kernel) in
            [(0.0, Kernel::rbf()), (12.0, Kernel::rbf()), (0.0, Kernel::polynomial(3).with_gamma(0.1))]
        {
            // A high floor leaves few enough pixels for the sparse tile.
            let x = Array2::from_shape_fn((y.len(), 61), |at| {
                if pixels[at] > floor { pixels[at] / 16.0 } else { 0.0 }
            });
            let [best, others @ ..] = on_every_isa(|| {
                let mut svc = Svc::new().with_kernel(kernel.clone()).with_tolerance(1e-8);
                assert!(svc.fit(&x, &y).unwrap().converged());
                svc.pairwise_scores(&x).unwrap()
            });
            for other in others {
                approx::assert_abs_diff_eq!(best, other, epsilon = 1e-6);
            }
        }
    }
}
