//! One two-class machine of a fitted kernel model.

use crate::error::{Error, Result};

/// The boundary between two classes: f(x) = Σ yᵢαᵢ K(xᵢ, x) + b.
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
    /// Where each support vector is among those of the whole model.
    pub(crate) positions: Vec<usize>,
    pub(crate) coefficients: Vec<f64>,
    pub(crate) intercept: f64,
    /// ‖w‖², which a perceptron and a model from LIBSVM's file do not know.
    pub(crate) squared_norm: Option<f64>,
    /// For a linear kernel, the column and value of each entry of w, if the coefficients have too few digits to give it.
    #[cfg_attr(feature = "serde", serde(default))]
    pub(crate) weights: Option<Vec<(u32, f64)>>,
}

impl Machine {
    /// From the β of some `rows`, which become its positions. The support indices are left to be filled in.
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
        })
    }

    /// The position and the coefficient of each support vector.
    pub(crate) fn terms(&self) -> impl Iterator<Item = (usize, f64)> + Clone {
        self.positions.iter().copied().zip(self.coefficients.iter().copied())
    }

    /// The indices of the two classes, ascending. The second is positive.
    pub fn classes(&self) -> (usize, usize) {
        self.classes
    }

    /// The rows of the training input that are support vectors, ascending.
    pub fn support_indices(&self) -> &[usize] {
        &self.support_indices
    }

    /// yᵢαᵢ for each support vector.
    pub fn dual_coefficients(&self) -> &[f64] {
        &self.coefficients
    }

    /// b.
    pub fn intercept(&self) -> f64 {
        self.intercept
    }

    /// The width 2/‖w‖ of the margin, in the kernel's space. LIBSVM's files do not hold it.
    pub fn margin(&self) -> Option<f64> {
        Some(2.0 / self.squared_norm?.max(0.0).sqrt())
    }

    /// Σα − ½‖w‖², which no feasible objective is below.
    pub fn dual_objective(&self) -> Option<f64> {
        Some(self.coefficients.iter().map(|beta| beta.abs()).sum::<f64>() - self.squared_norm? / 2.0)
    }
}
