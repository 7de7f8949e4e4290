//! A label whose type is known only at run time.

use std::fmt;

/// A label whose type is known only at run time: a `bool`, a number of up to 64 bits, or a string.
///
/// A model that was saved with any of those label types can be loaded with `AnyLabel`. A model that was saved with
/// `AnyLabel` can be loaded with the underlying type.
///
/// ```
/// use maxmargin::AnyLabel;
///
/// assert_eq!(AnyLabel::from(7u8).as_i64(), Some(7));
/// assert_eq!(AnyLabel::from("spam").to_string(), "spam");
/// ```
#[derive(Clone, PartialEq, PartialOrd)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize), serde(transparent))]
pub struct AnyLabel(Plain);

#[derive(Clone, PartialEq, PartialOrd)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(untagged, expecting = "a label that is a bool, a number or a text"))]
enum Plain {
    Bool(bool),
    Integer(i64),
    /// Used only above the range of `i64`, so that the derived ordering is the numeric one.
    Large(u64),
    Float(f64),
    Text(String),
}

impl AnyLabel {
    /// The label, if it is a `bool`.
    pub fn as_bool(&self) -> Option<bool> {
        if let Plain::Bool(value) = self.0 { Some(value) } else { None }
    }

    /// The label, if it is an integer within the range of `i64`.
    pub fn as_i64(&self) -> Option<i64> {
        if let Plain::Integer(value) = self.0 { Some(value) } else { None }
    }

    /// The label, if it is an `f32` or an `f64`.
    pub fn as_f64(&self) -> Option<f64> {
        if let Plain::Float(value) = self.0 { Some(value) } else { None }
    }

    /// The label, if it is a string or a `char`.
    pub fn as_str(&self) -> Option<&str> {
        if let Plain::Text(text) = &self.0 { Some(text) } else { None }
    }
}

/// Implements formatting traits by forwarding to the underlying value.
macro_rules! print_plainly {
    ($($trait:ident),*) => {$(
        impl fmt::$trait for AnyLabel {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                match &self.0 {
                    Plain::Bool(value) => fmt::$trait::fmt(value, f),
                    Plain::Integer(value) => fmt::$trait::fmt(value, f),
                    Plain::Large(value) => fmt::$trait::fmt(value, f),
                    Plain::Float(value) => fmt::$trait::fmt(value, f),
                    Plain::Text(value) => fmt::$trait::fmt(value, f),
                }
            }
        }
    )*};
}
print_plainly!(Debug, Display);

macro_rules! from_plain {
    ($($($type:ty),+ => |$value:ident| $plain:expr;)*) => {$($(
        impl From<$type> for AnyLabel {
            fn from($value: $type) -> Self {
                Self($plain)
            }
        }
    )+)*};
}

from_plain! {
    bool => |value| Plain::Bool(value);
    i64 => |value| Plain::Integer(value);
    i8, i16, i32, u8, u16, u32 => |value| Plain::Integer(value.into());
    isize => |value| Plain::Integer(value as i64);
    u64 => |value| i64::try_from(value).map_or(Plain::Large(value), Plain::Integer);
    usize => |value| Self::from(value as u64).0;
    f64 => |value| Plain::Float(value);
    f32 => |value| Plain::Float(value.into());
    String => |value| Plain::Text(value);
    char, &str, &String => |value| Plain::Text(value.into());
}
