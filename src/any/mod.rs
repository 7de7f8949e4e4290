//! Models and steps whose type is known only at run time, and low-latency scoring of single rows.

mod model;
mod predictor;
#[cfg(feature = "serde")]
mod saving;
mod step;

use ndarray::Array2;

pub use self::{model::AnyModel, predictor::Predictor, step::AnyStep};
use crate::{
    error::{Error, Result},
    linalg::features::{AsFeatures, Features},
};

/// The number of input columns of a fitted model or step. It calls `apply` on a matrix with no columns, and reads the
/// expected width from the error. The result is 0 if `apply` succeeds.
fn expected_width<T>(apply: impl FnOnce(&Features<'_>) -> Result<T>) -> Result<usize> {
    match apply(&Array2::<f64>::zeros((0, 0)).as_features()) {
        Err(Error::WidthMismatch { expected, .. }) => Ok(expected),
        other => other.map(|_| 0),
    }
}

/// Declares the enum `$name`, with a boxed variant for each listed type.
///
/// It also defines the macro `$each!(value, inner => body)`, which runs `body` on the contents of any variant, and
/// implements `From` for the `plain` types. The enum is serialised exactly as its contents are. `$what` names it in
/// deserialisation errors.
macro_rules! kinds {
    (
        $(#[$docs:meta])* $name:ident $(<$label:ident>)?, $each:ident, $what:literal,
        plain { $($plain:ident($plain_type:ty),)* }
        wrappers { $($wrapper:ident($wrapper_type:ty),)* }
        $(saved_as_another_kind { $other:ident($other_type:ty) })?
    ) => {
        $(#[$docs])*
        #[derive(Clone, Debug)]
        #[non_exhaustive]
        #[allow(missing_docs, reason = "each variant is named after the type that it holds")]
        pub enum $name $(<$label>)? {
            $($plain(Box<$plain_type>),)*
            $($wrapper(Box<$wrapper_type>),)*
            $($other(Box<$other_type>),)?
        }

        macro_rules! $each {
            ($value:expr, $inner:ident => $body:expr) => {
                match $value {
                    $($name::$plain($inner) => $body,)*
                    $($name::$wrapper($inner) => $body,)*
                    $($name::$other($inner) => $body,)?
                }
            };
        }

        impl $(<$label>)? $name $(<$label>)? {
            /// The name of the variant.
            pub fn kind(&self) -> &'static str {
                match self {
                    $(Self::$plain(_) => stringify!($plain),)*
                    $(Self::$wrapper(_) => stringify!($wrapper),)*
                    $(Self::$other(_) => stringify!($other),)?
                }
            }
        }

        $crate::any::kinds!(@from [$($label)?] $name $($plain($plain_type))*);

        #[cfg(feature = "serde")]
        $crate::any::saving::loads!($name $(<$label>)?, $what: $($plain)* $($wrapper)*);

        #[cfg(feature = "serde")]
        impl<$($label: serde::Serialize)?> serde::Serialize for $name $(<$label>)? {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
                $each!(self, inner => inner.serialize(serializer))
            }
        }
    };
    (@from $label:tt $name:ident $($plain:ident($plain_type:ty))*) => {
        $($crate::any::kinds!(@one $label $name $plain $plain_type);)*
    };
    (@one [$($label:ident)?] $name:ident $plain:ident $plain_type:ty) => {
        impl $(<$label>)? From<$plain_type> for $name $(<$label>)? {
            fn from(inner: $plain_type) -> Self {
                Self::$plain(Box::new(inner))
            }
        }
    };
}
use kinds;
