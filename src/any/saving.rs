//! Loading a model or step of any kind. A saved one is an enum's variant with its type's name, so that name is read here, and
//! then played back to the type's own `Deserialize`.

use std::{fmt, marker::PhantomData};

use serde::{
    Deserialize, Deserializer,
    de::{DeserializeSeed, EnumAccess, Error, IntoDeserializer, VariantAccess, Visitor, value},
};

use super::{AnyModel, AnyStep};
use crate::labels::classes::Label;

/// A variant whose name has been read.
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

/// Never inlined, or each level of nesting would take the stack of all kinds.
#[inline(never)]
fn load<'de, T: Deserialize<'de>, V: VariantAccess<'de>>(replay: Replay<'_, V>) -> Result<Box<T>, V::Error> {
    Box::deserialize(value::EnumAccessDeserializer::new(replay))
}

/// The name of a variant, which formats give as an identifier.
#[derive(Deserialize)]
#[serde(field_identifier)]
enum Kind {
    Named(String),
}

struct ByKind<T>(PhantomData<T>);

macro_rules! loads {
    ($name:ident $(<$label:ident>)?, $what:literal, $list:ident: $($kind:ident),*) => {
        pub(crate) const $list: &[&str] = &[$(stringify!($kind)),*];

        impl<'de, $($label: Label + Deserialize<'de>)?> Visitor<'de> for ByKind<$name $(<$label>)?> {
            type Value = $name $(<$label>)?;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str($what)
            }

            fn visit_enum<A: EnumAccess<'de>>(self, saved: A) -> Result<Self::Value, A::Error> {
                let (Kind::Named(kind), fields) = saved.variant()?;
                match kind.as_str() {
                    $(stringify!($kind) => load(Replay { kind: &kind, fields }).map($name::$kind),)*
                    _ => Err(A::Error::custom(format_args!("`{kind}` is not {} that this release knows", $what))),
                }
            }
        }

        impl<'de, $($label: Label + Deserialize<'de>)?> Deserialize<'de> for $name $(<$label>)? {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                deserializer.deserialize_enum("Saved", $list, ByKind::<Self>(PhantomData))
            }
        }
    };
}

// A search is saved as its best model.
loads! {
    AnyModel<L>, "a classifier", CLASSIFIERS:
    LogisticRegression, LinearSvc, Svc, Lda, Qda, GaussianNb, MultinomialNb, BernoulliNb, Knn, Perceptron,
    Pipeline, Calibrated, Thresholded, TunedThreshold, OneVsRest, OneVsOne
}

loads! {
    AnyStep, "a step", STEPS:
    StandardScaler, MinMaxScaler, MaxAbsScaler, UnitRows, Imputer, OneHotEncoder, PolynomialFeatures,
    FeatureSelector, TfIdf, Nystroem, Lda, Columns, Then, Beside
}
