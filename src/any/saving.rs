//! Deserialises a model or step whose type is not known in advance.
//!
//! Each is saved as an enum variant that is named after its type. The name is read here to choose the type, and is then
//! replayed to that type's own `Deserialize`.

use std::marker::PhantomData;

use serde::{
    Deserialize,
    de::{DeserializeSeed, EnumAccess, IntoDeserializer, VariantAccess, value},
};

/// An enum variant whose name, `kind`, has already been read, and whose `fields` have not.
struct Replay<'a, V> {
    kind: &'a str,
    fields: V,
}

impl<'de, V: VariantAccess<'de>> EnumAccess<'de> for Replay<'_, V> {
    type Error = V::Error;
    type Variant = V;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, V), V::Error> {
        Ok((seed.deserialize(self.kind.into_deserializer())?, self.fields))
    }
}

/// Deserialises a `T` from the `fields` of the variant named `kind`. It is never inlined, because each level of nesting
/// would then use the stack space of all types together.
#[inline(never)]
pub(super) fn load<'de, T: Deserialize<'de>, V: VariantAccess<'de>>(
    kind: &str,
    fields: V,
) -> Result<Box<T>, V::Error> {
    Box::deserialize(value::EnumAccessDeserializer::new(Replay { kind, fields }))
}

/// The name of a saved variant. Serde formats deliver it as an identifier, not as a string.
#[derive(Deserialize)]
#[serde(field_identifier)]
pub(super) enum Kind {
    Named(String),
}

pub(super) struct ByKind<T>(pub PhantomData<T>);

/// Implements `Deserialize` for the enum `$name`, whose variants are the listed `$kind`s. `$what` names it in errors.
macro_rules! loads {
    ($name:ident $(<$label:ident>)?, $what:literal: $($kind:ident)*) => {
        const _: () = {
            use serde::{Deserialize, Deserializer, de::{EnumAccess, Error, Visitor}};
            use $crate::any::saving::{ByKind, Kind, load};

            impl $(<$label>)? $name $(<$label>)? {
                /// The names under which the kinds are saved.
                pub(crate) const SAVED_KINDS: &'static [&'static str] = &[$(stringify!($kind)),*];
            }

            impl<'de, $($label: Label + Deserialize<'de>)?> Visitor<'de> for ByKind<$name $(<$label>)?> {
                type Value = $name $(<$label>)?;

                fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                    f.write_str($what)
                }

                fn visit_enum<A: EnumAccess<'de>>(self, saved: A) -> std::result::Result<Self::Value, A::Error> {
                    let (Kind::Named(kind), fields) = saved.variant()?;
                    match kind.as_str() {
                        $(stringify!($kind) => load(&kind, fields).map($name::$kind),)*
                        _ => Err(A::Error::custom(format_args!("`{kind}` is not {} that this release knows", $what))),
                    }
                }
            }

            impl<'de, $($label: Label + Deserialize<'de>)?> Deserialize<'de> for $name $(<$label>)? {
                fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
                    deserializer.deserialize_enum("Saved", Self::SAVED_KINDS, ByKind::<Self>(std::marker::PhantomData))
                }
            }
        };
    };
}
pub(super) use loads;
