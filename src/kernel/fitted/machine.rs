//! One two-class machine of a fitted kernel model.

use crate::error::{Error, Result};

/// One two-class decision function of a fitted kernel model: f(x) = Σ yᵢαᵢ K(xᵢ, x) + b.
///
/// ```
/// use maxmargin::{ndarray::array, prelude::*};
///
/// let mut svc = Svc::new().with_kernel(Kernel::linear()).with_c(10.0);
/// svc.fit(&array![[0.0], [2.0], [5.0]], [0, 1, 1])?;
/// let machine = &svc.machines()?[0];
/// assert_eq!(machine.support_indices(), [0, 1]);
/// assert_eq!(machine.dual_coefficients(), [-0.5, 0.5]);
/// assert_eq!((machine.intercept(), machine.margin()), (-1.0, Some(2.0)));
/// # Ok::<(), maxmargin::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Machine {
    pub(crate) classes: (usize, usize),
    pub(crate) support_indices: Vec<usize>,
    /// The position of each support vector among those of the whole model.
    pub(crate) positions: Vec<usize>,
    pub(crate) coefficients: Vec<f64>,
    pub(crate) intercept: f64,
    /// ‖w‖². It is `None` for a perceptron and for a model from a LIBSVM file.
    pub(crate) squared_norm: Option<f64>,
    /// For a linear kernel, the `(column, value)` entries of w, if the coefficients have too few digits to reproduce w.
    #[cfg_attr(feature = "serde", serde(default))]
    pub(crate) weights: Option<Vec<(u32, f64)>>,
    #[cfg_attr(feature = "serde", serde(default))]
    pub(crate) iterations: Option<usize>,
}

impl Machine {
    /// Builds a machine from the `beta` of the given `rows`. The rows with a non-zero β become its positions. The
    /// caller must fill in the support indices.
    pub(crate) fn of_rows(
        classes: (usize, usize),
        rows: &[usize],
        beta: Vec<f64>,
        intercept: f64,
        squared_norm: Option<f64>,
    ) -> Result<Self> {
        if !beta.iter().chain([&intercept]).chain(&squared_norm).all(|value| value.is_finite()) {
            return Err(Error::Overflow { what: "the solution" });
        }
        let (positions, coefficients) =
            rows.iter().copied().zip(beta).filter(|&(_, beta)| beta != 0.0).unzip();
        Ok(Self {
            classes,
            support_indices: Vec::new(),
            positions,
            coefficients,
            intercept,
            squared_norm,
            weights: None,
            iterations: None,
        })
    }

    /// The position and the coefficient of each support vector.
    pub(crate) fn terms(&self) -> impl Iterator<Item = (usize, f64)> + Clone {
        self.positions.iter().copied().zip(self.coefficients.iter().copied())
    }

    /// The indices of the machine's two classes, in ascending order. A positive score favours the second.
    pub fn classes(&self) -> (usize, usize) {
        self.classes
    }

    /// The indices of the training rows that are this machine's support vectors, in ascending order.
    #[doc(alias = "support_")]
    pub fn support_indices(&self) -> &[usize] {
        &self.support_indices
    }

    /// The dual coefficient yᵢαᵢ of each support vector, in the order of [`Self::support_indices`].
    #[doc(alias = "dual_coef_", alias = "coefs")]
    pub fn dual_coefficients(&self) -> &[f64] {
        &self.coefficients
    }

    /// The intercept b of the decision function.
    #[doc(alias = "intercept_", alias = "rho")]
    pub fn intercept(&self) -> f64 {
        self.intercept
    }

    /// The number of iterations that the SVM's solver took for this pair, unless the model came from a file without it.
    #[doc(alias = "n_iter_")]
    pub fn iterations(&self) -> Option<usize> {
        self.iterations
    }

    /// The width 2/‖w‖ of the margin, in the kernel's feature space. It is `None` for a perceptron, and for a model
    /// from a LIBSVM file, which does not store ‖w‖.
    pub fn margin(&self) -> Option<f64> {
        Some(2.0 / self.squared_norm?.max(0.0).sqrt())
    }

    /// The dual objective Σα − ½‖w‖², a lower bound on the primal objective. It is `None` for a perceptron, and for a
    /// model from a LIBSVM file, which does not store ‖w‖.
    pub fn dual_objective(&self) -> Option<f64> {
        Some(self.coefficients.iter().map(|beta| beta.abs()).sum::<f64>() - self.squared_norm? / 2.0)
    }
}
