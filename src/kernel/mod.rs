//! The public [`Kernel`] type. The submodules compute kernel values for any model or pipeline step that needs them.

pub(crate) mod cutoff;
pub(crate) mod exact;
mod expansion;
pub(crate) mod fitted;
mod formula;
pub(crate) mod function;
mod gamma;
pub(crate) mod landmarks;
pub(crate) mod magnitudes;
pub(crate) mod matrix;
pub(crate) mod points;
mod portion;
pub(crate) mod shared;
pub(crate) mod space;
pub(crate) mod terms;
mod tile;

use std::{fmt, sync::Arc};

use self::function::{Closure, Function, Kind};
use crate::{
    classifier::{description::Description, fit_plan::FitKey},
    error::{Result, require, require_positive},
    linalg::features::Features,
    util::print::number,
};

/// The kernel function K(a, b), the similarity of two rows, on which an [`Svc`](crate::svm::Svc) is built.
///
/// An automatic γ is 1/(number of columns × variance of all entries), like scikit-learn's `gamma="scale"`, with the
/// rows weighted by their sample weights. If outliers or the columns' offsets make that over 1,000 times too small for
/// the distances between typical rows, an RBF kernel uses 1/(sum of the columns' variances, without their outliers)
/// instead.
///
/// ```
/// use maxmargin::svm::Kernel;
///
/// let kernel = Kernel::polynomial(3).with_gamma(0.5).with_coef0(0.0);
/// assert_eq!(kernel.to_string(), "polynomial (degree 3, γ = 0.5, coef0 = 0)");
/// ```
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Kernel {
    pub(crate) kind: Kind,
    gamma: Option<f64>,
    coef0: f64,
}

impl Kernel {
    fn of(kind: Kind) -> Self {
        Self { kind, gamma: None, coef0: 0.0 }
    }

    /// The linear kernel a·b.
    #[doc(alias = "linear_kernel", alias = "vanilladot")]
    pub fn linear() -> Self {
        Self::of(Kind::Linear)
    }

    /// The radial basis function (Gaussian) kernel exp(−γ‖a − b‖²), with automatic γ. This is the default kernel.
    #[doc(alias = "rbf_kernel", alias = "gaussian", alias = "radial", alias = "rbfdot")]
    pub fn rbf() -> Self {
        Self::of(Kind::Rbf)
    }

    /// The polynomial kernel (γ a·b + coef0)^`degree`, with γ = 1 and coef0 = 1.
    #[doc(alias = "poly", alias = "polynomial_kernel", alias = "polydot")]
    pub fn polynomial(degree: u32) -> Self {
        Self::of(Kind::Polynomial(degree)).with_gamma(1.0).with_coef0(1.0)
    }

    /// The sigmoid kernel tanh(γ a·b + coef0), with automatic γ and coef0 = 0. It is not positive definite, so a fit
    /// that converges has found a stationary point, which need not be the global optimum.
    #[doc(alias = "sigmoid_kernel", alias = "tanhdot")]
    pub fn sigmoid() -> Self {
        Self::of(Kind::Sigmoid)
    }

    /// A precomputed kernel: the input holds kernel values instead of features. `fit` takes the square, symmetric Gram
    /// matrix of the training rows, and prediction takes a matrix with a column for each training row.
    #[doc(alias = "gram")]
    pub fn precomputed() -> Self {
        Self::of(Kind::Precomputed)
    }

    /// A kernel given by your own `function` of two dense rows, which must be symmetric and positive semi-definite. A
    /// model with such a kernel cannot be saved.
    ///
    /// ```
    /// use maxmargin::{datasets, prelude::*};
    ///
    /// let laplace = Kernel::custom(|a, b| (-a.iter().zip(b).map(|(a, b)| (a - b).abs()).sum::<f64>()).exp());
    /// let (x, y) = datasets::circles(100, 0.05, 0);
    /// assert!(Svc::new().with_kernel(laplace).fit(&x, &y)?.converged());
    /// # Ok::<(), maxmargin::Error>(())
    /// ```
    #[doc(alias = "callable")]
    pub fn custom(function: impl Fn(&[f64], &[f64]) -> f64 + Send + Sync + 'static) -> Self {
        Self::of(Kind::Custom(Closure(Arc::new(function))))
    }

    /// Sets γ, for an RBF, polynomial or sigmoid kernel. It must be positive and finite.
    #[must_use]
    pub fn with_gamma(self, gamma: f64) -> Self {
        Self { gamma: Some(gamma), ..self }
    }

    /// Lets `fit` compute γ from the variance of the training data, like scikit-learn's `gamma="scale"`.
    #[doc(alias = "scale")]
    #[must_use]
    pub fn with_automatic_gamma(self) -> Self {
        Self { gamma: None, ..self }
    }

    /// Sets the constant term coef0 of a polynomial or sigmoid kernel.
    #[must_use]
    pub fn with_coef0(self, coef0: f64) -> Self {
        Self { coef0, ..self }
    }

    /// The kernel's γ, or `None` if γ is automatic or the kernel has none.
    pub fn gamma(&self) -> Option<f64> {
        self.gamma.filter(|_| self.has_gamma())
    }

    /// The constant term of a polynomial or sigmoid kernel, or `None` for other kernels.
    pub fn coef0(&self) -> Option<f64> {
        matches!(self.kind, Kind::Polynomial(_) | Kind::Sigmoid).then_some(self.coef0)
    }

    /// The degree of a polynomial kernel, or `None` for other kernels.
    pub fn degree(&self) -> Option<u32> {
        if let Kind::Polynomial(degree) = self.kind { Some(degree) } else { None }
    }

    pub(crate) fn name(&self) -> &'static str {
        self.kind.name()
    }

    /// Adds the kernel's parameters to `description`.
    pub(crate) fn describe(&self, description: Description) -> Description {
        description
            .with_some("gamma", self.gamma())
            .with_some("degree", self.degree().map(f64::from))
            .with_some("coef0", self.coef0())
    }

    pub(crate) fn path_key(&self) -> Option<FitKey> {
        self.kind.path_key(self.gamma, self.coef0)
    }

    fn has_gamma(&self) -> bool {
        matches!(self.kind, Kind::Polynomial(_) | Kind::Rbf | Kind::Sigmoid)
    }

    pub(crate) fn validate(&self) -> Result<()> {
        self.gamma.map_or(Ok(()), |gamma| require_positive("gamma", gamma))?;
        require(self.coef0.is_finite(), "coef0", self.coef0, "finite")?;
        let degree = self.degree().unwrap_or(1);
        require((1..=1000).contains(&degree), "the degree", degree, "between 1 and 1000")
    }

    /// Validates the kernel and returns it with an automatic γ replaced by its value. `x` has only the columns in use,
    /// and `width` is the number of columns including the empty ones.
    pub(crate) fn resolve(&self, x: &Features<'_>, width: usize, weights: &[f64]) -> Result<Self> {
        self.validate()?;
        if self.gamma.is_some() || !self.has_gamma() {
            return Ok(self.clone());
        }
        Ok(self.clone().with_gamma(gamma::automatic_gamma(&self.kind, x, width, weights)?))
    }

    /// The function that a resolved kernel computes.
    pub(crate) fn function(&self) -> Function {
        Function { kind: self.kind.clone(), gamma: self.gamma.unwrap_or(1.0), coef0: self.coef0 }
    }
}

impl Default for Kernel {
    fn default() -> Self {
        Self::rbf()
    }
}

impl fmt::Display for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let gamma = self.gamma.map_or("auto".into(), number);
        let coef0 = number(self.coef0);
        f.write_str(self.name())?;
        match self.kind {
            Kind::Polynomial(degree) => write!(f, " (degree {degree}, γ = {gamma}, coef0 = {coef0})"),
            Kind::Rbf => write!(f, " (γ = {gamma})"),
            Kind::Sigmoid => write!(f, " (γ = {gamma}, coef0 = {coef0})"),
            _ => Ok(()),
        }
    }
}
