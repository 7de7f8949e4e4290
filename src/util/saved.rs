//! Serialisation helpers beyond serde's derives.
//!
//! The names of saved types, fields and variants are the model format, which `docs/files.md`
//! describes. To rename one, keep the old name with `#[serde(rename)]`; a new field needs a default.

/// Implements `Serialize` and `Deserialize` for a model or step. Its fields are saved under the name of its type, so
/// that one kind is never loaded as another. List every field. Loading fails if the optional check returns `false`, as in
/// `saved!(Step { width: usize }, |step| { step.width > 0 })`.
macro_rules! saved {
    ($name:ident $(<$($generic:ident $(: $bound:path)?),+>)? { $($(#[$with:meta])* $field:ident: $type:ty),* } $(, |$value:ident| $is_valid:block)?) => {
        #[cfg(feature = "serde")]
        const _: () = {
            use serde::{Deserialize, Deserializer, Serialize, Serializer};

            impl$(<$($generic: Serialize),+>)? Serialize for $name$(<$($generic),+>)? {
                fn serialize<Z: Serializer>(&self, serializer: Z) -> std::result::Result<Z::Ok, Z::Error> {
                    #[derive(Serialize)]
                    #[allow(dead_code, reason = "a field may be skipped")]
                    enum Saved<'a, $($($generic),+)?> {
                        $name { $($(#[$with])* $field: &'a $type,)* #[serde(skip)] lifetime: std::marker::PhantomData<&'a ()> },
                    }
                    Saved::$name { $($field: &self.$field,)* lifetime: std::marker::PhantomData }.serialize(serializer)
                }
            }

            impl<'de, $($($generic: Deserialize<'de> $(+ $bound)?),+)?> Deserialize<'de> for $name$(<$($generic),+>)? {
                fn deserialize<Z: Deserializer<'de>>(deserializer: Z) -> std::result::Result<Self, Z::Error> {
                    #[derive(Deserialize)]
                    enum Saved$(<$($generic $(: $bound)?),+>)? {
                        $name { $($(#[$with])* $field: $type),* },
                    }
                    let Saved::$name { $($field),* } = Saved::deserialize(deserializer)?;
                    let loaded = Self { $($field),* };
                    $(let $value = &loaded;
                    let is_valid = $is_valid;
                    if !is_valid {
                        return Err(serde::de::Error::custom(concat!("the parts of the ", stringify!($name), " do not fit together")));
                    })?
                    Ok(loaded)
                }
            }
        };
    };
}

#[cfg(feature = "serde")]
pub(crate) fn all_finite<'a>(values: impl IntoIterator<Item = &'a f64>) -> bool {
    values.into_iter().all(|value| value.is_finite())
}

/// Whether `positions` are strictly ascending, and all below `width`.
#[cfg(feature = "serde")]
pub(crate) fn ascend_below(positions: &[usize], width: usize) -> bool {
    positions.is_sorted_by(|a, b| a < b) && positions.last().is_none_or(|&last| last < width)
}

/// Serialises a float that may be infinite. Text formats such as JSON have no infinity, so they get a string.
#[cfg(feature = "serde")]
pub(crate) mod any_float {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub(crate) fn serialize<S: Serializer>(value: &f64, serializer: S) -> Result<S::Ok, S::Error> {
        if value.is_finite() || !serializer.is_human_readable() {
            value.serialize(serializer)
        } else {
            serializer.collect_str(value)
        }
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<f64, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged)]
        enum Written {
            Number(f64),
            Text(String),
        }
        if !deserializer.is_human_readable() {
            return f64::deserialize(deserializer);
        }
        match Written::deserialize(deserializer)? {
            Written::Number(value) => Ok(value),
            Written::Text(text) => text.parse().map_err(serde::de::Error::custom),
        }
    }
}
