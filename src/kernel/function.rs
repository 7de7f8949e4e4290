//! A kernel as the solvers use it: a function whose parameters, including γ, are all known.

use std::{fmt, sync::Arc};

use crate::{classifier::fit_plan::FitKey, linalg::features::Features, tiles::packed::Layout};

#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub(crate) enum Kind {
    Linear,
    Polynomial(u32),
    Rbf,
    Sigmoid,
    Precomputed,
    #[cfg_attr(feature = "serde", serde(skip_deserializing, serialize_with = "refuse_closure"))]
    Custom(Closure),
}

impl Kind {
    pub(crate) fn name(&self) -> &'static str {
        match self {
            Self::Linear => "linear",
            Self::Polynomial(_) => "polynomial",
            Self::Rbf => "RBF",
            Self::Sigmoid => "sigmoid",
            Self::Precomputed => "precomputed",
            Self::Custom(_) => "custom",
        }
    }

    /// Whether the kernel is a built-in formula of dot products or distances, for which the rows are packed.
    pub(crate) fn is_formula(&self) -> bool {
        !matches!(self, Self::Precomputed | Self::Custom(_))
    }

    /// The key under which a search shares warm starts along a regularisation path. It is `None` unless the kernel is
    /// known to be positive semi-definite. Other kernels may have several optima, and the result would depend on the
    /// starting point.
    pub(super) fn path_key(&self, gamma: Option<f64>, coef0: f64) -> Option<FitKey> {
        let is_definite =
            matches!(self, Self::Linear | Self::Rbf) || (matches!(self, Self::Polynomial(_)) && coef0 >= 0.0);
        is_definite.then(|| FitKey::of((self.clone(), gamma, coef0)))
    }
}

#[cfg(feature = "serde")]
fn refuse_closure<S: serde::Serializer>(_: &Closure, _: S) -> Result<S::Ok, S::Error> {
    Err(serde::ser::Error::custom(
        "a custom kernel is code, not data; use `Kernel::precomputed` for a model that can be saved",
    ))
}

type Similarity = dyn Fn(&[f64], &[f64]) -> f64 + Send + Sync;

#[derive(Clone)]
pub(crate) struct Closure(pub(super) Arc<Similarity>);

impl fmt::Debug for Closure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:p}", Arc::as_ptr(&self.0))
    }
}

impl PartialEq for Closure {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Function {
    pub kind: Kind,
    pub gamma: f64,
    pub coef0: f64,
}

impl Function {
    /// Chooses how to pack the rows of `x`. They are centred for RBF, which depends only on differences, and for the
    /// linear kernel, where a shift changes only the intercept.
    pub(crate) fn layout(&self, x: &Features<'_>) -> Layout {
        if self.kind.is_formula() {
            Layout::of(x, matches!(self.kind, Kind::Rbf | Kind::Linear))
        } else {
            Layout { shift: Vec::new(), sparse: false }
        }
    }

    pub(crate) fn path_key(&self) -> Option<FitKey> {
        self.kind.path_key(Some(self.gamma), self.coef0)
    }
}
