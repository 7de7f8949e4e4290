//! A MessagePack decoder that is quick to compile. It reads what `rmp_serde::encode::write_named` writes.
//!
//! The code that loads each type of model is generic over the label, so it is compiled in the user's crate. A general
//! decoder can pass any kind of value to any visitor, so every method of every visitor is compiled. This decoder calls
//! only the visitor method for the kind of value that the type expects. The methods for structs and enums are `#[cold]`,
//! since a model has few of those, and cold code takes less time to optimise.

use std::fmt;

use serde::de::{self, DeserializeOwned, DeserializeSeed, Error as _, Visitor};

use super::writers::MAX_DEPTH;

const NIL: u8 = 0xc0;
/// The marker of a map with one entry. An enum variant with data is saved as such a map, from its name to the data.
const MAP_OF_ONE: u8 = 0x81;

#[derive(Debug)]
pub(super) enum DecodeError {
    TooDeep,
    Other(Box<str>),
}

type Result<T> = std::result::Result<T, DecodeError>;

impl fmt::Display for DecodeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if let Self::Other(message) = self { message } else { "it is nested too deeply" })
    }
}

impl std::error::Error for DecodeError {}

impl de::Error for DecodeError {
    #[cold]
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self::Other(message.to_string().into())
    }
}

pub(super) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    T::deserialize(&mut Decoder::new(bytes))
}

/// A complete scalar value, or the header of an array or a map with its number of items.
enum Token<'a> {
    Nil,
    Bool(bool),
    Unsigned(u64),
    Signed(i64),
    Float(f64),
    Text(&'a str),
    Bytes(&'a [u8]),
    Array(usize),
    Map(usize),
}

impl Token<'_> {
    #[cold]
    fn instead_of<T>(self, expected: &str) -> Result<T> {
        let found = match self {
            Self::Nil => "nothing",
            Self::Bool(_) => "a bool",
            Self::Unsigned(_) | Self::Signed(_) => "an integer",
            Self::Float(_) => "a float",
            Self::Text(_) => "a string",
            Self::Bytes(_) => "bytes",
            Self::Array(_) => "a tuple or a list",
            Self::Map(_) => "a struct",
        };
        Err(DecodeError::custom(format_args!("found {found}, expected {expected}")))
    }
}

pub(super) struct Decoder<'a> {
    /// The bytes that have not been read.
    pub rest: &'a [u8],
    depth: usize,
}

impl<'a> Decoder<'a> {
    pub(super) fn new(bytes: &'a [u8]) -> Self {
        Self { rest: bytes, depth: 0 }
    }

    fn take(&mut self, count: usize) -> Result<&'a [u8]> {
        self.rest.split_off(..count).ok_or_else(|| DecodeError::custom("it ends within a value"))
    }

    /// Reads a big-endian integer of 2^`exponent` bytes.
    fn big_endian(&mut self, exponent: u8) -> Result<u64> {
        Ok(self.take(1 << exponent)?.iter().fold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    fn length(&mut self, exponent: u8) -> Result<usize> {
        self.big_endian(exponent).map(|length| length as usize)
    }

    fn text_of(&mut self, length: usize) -> Result<Token<'a>> {
        str::from_utf8(self.take(length)?).map(Token::Text).map_err(DecodeError::custom)
    }

    fn token(&mut self) -> Result<Token<'a>> {
        let marker = self.take(1)?[0];
        Ok(match marker {
            0..=0x7f => Token::Unsigned(marker.into()),
            0x80..=0x8f => Token::Map((marker - 0x80).into()),
            0x90..=0x9f => Token::Array((marker - 0x90).into()),
            0xa0..=0xbf => self.text_of((marker - 0xa0).into())?,
            NIL => Token::Nil,
            0xc2 | 0xc3 => Token::Bool(marker == 0xc3),
            0xc4..=0xc6 => Token::Bytes(self.length(marker - 0xc4).and_then(|length| self.take(length))?),
            0xca => Token::Float(f32::from_bits(self.big_endian(2)? as u32).into()),
            0xcb => Token::Float(f64::from_bits(self.big_endian(3)?)),
            0xcc..=0xcf => Token::Unsigned(self.big_endian(marker - 0xcc)?),
            0xd0..=0xd3 => {
                let unused_bits = 64 - (8 << (marker - 0xd0));
                Token::Signed((self.big_endian(marker - 0xd0)? << unused_bits).cast_signed() >> unused_bits)
            }
            0xd9..=0xdb => self.length(marker - 0xd9).and_then(|length| self.text_of(length))?,
            0xdc | 0xdd => Token::Array(self.length(marker - 0xdb)?),
            0xde | 0xdf => Token::Map(self.length(marker - 0xdd)?),
            0xe0..=0xff => Token::Signed(marker.cast_signed().into()),
            _ => return Err(DecodeError::custom("it has a MessagePack extension")),
        })
    }

    /// Skips one value. It does not recurse, so the value may be nested to any depth.
    pub(super) fn skip(&mut self) -> Result<()> {
        let mut values_left = 1usize;
        while values_left > 0 {
            values_left = (values_left - 1).saturating_add(match self.token()? {
                Token::Array(items) => items,
                Token::Map(entries) => entries.saturating_mul(2),
                _ => 0,
            });
        }
        Ok(())
    }

    /// Skips the next byte if it is `marker`, and returns whether it did.
    fn skip_marker(&mut self, marker: u8) -> bool {
        let Some(rest) = self.rest.strip_prefix(&[marker]) else { return false };
        self.rest = rest;
        true
    }

    fn unsigned(&mut self) -> Result<u64> {
        match self.token()? {
            Token::Unsigned(number) => Ok(number),
            other => other.instead_of("an integer that is not negative"),
        }
    }

    fn signed(&mut self) -> Result<i64> {
        match self.token()? {
            Token::Unsigned(number) => number.try_into().map_err(DecodeError::custom),
            Token::Signed(number) => Ok(number),
            other => other.instead_of("an integer"),
        }
    }

    /// Reads a 128-bit integer, which the encoder writes as 16 bytes.
    fn wide(&mut self) -> Result<u128> {
        match self.token()? {
            Token::Bytes(bytes) => bytes.try_into().map(u128::from_be_bytes).map_err(DecodeError::custom),
            Token::Unsigned(number) => Ok(number.into()),
            other => other.instead_of("an integer of 128 bits"),
        }
    }

    fn signed_wide(&mut self) -> Result<i128> {
        self.wide().map(u128::cast_signed)
    }

    fn float(&mut self) -> Result<f64> {
        match self.token()? {
            Token::Float(number) => Ok(number),
            Token::Unsigned(number) => Ok(number as f64),
            Token::Signed(number) => Ok(number as f64),
            other => other.instead_of("a number"),
        }
    }

    fn boolean(&mut self) -> Result<bool> {
        match self.token()? {
            Token::Bool(value) => Ok(value),
            other => other.instead_of("a bool"),
        }
    }

    fn text(&mut self) -> Result<&'a str> {
        match self.token()? {
            Token::Text(text) => Ok(text),
            other => other.instead_of("a string"),
        }
    }

    fn array(&mut self) -> Result<Items<'_, 'a>> {
        match self.token()? {
            Token::Array(count) => self.enter(count),
            other => other.instead_of("a tuple or a list"),
        }
    }

    fn map(&mut self) -> Result<Items<'_, 'a>> {
        match self.token()? {
            Token::Map(count) => self.enter(count),
            other => other.instead_of("a struct"),
        }
    }

    fn enter(&mut self, count: usize) -> Result<Items<'_, 'a>> {
        if self.depth + 1 >= MAX_DEPTH {
            return Err(DecodeError::TooDeep);
        }
        self.depth += 1;
        Ok(Items { decoder: self, count })
    }
}

/// The items of an array, or the entries of a map, that have not been read.
struct Items<'b, 'a> {
    decoder: &'b mut Decoder<'a>,
    count: usize,
}

impl<'a> Items<'_, 'a> {
    fn visit_as_array<V: Visitor<'a>>(mut self, visitor: V) -> Result<V::Value> {
        let value = visitor.visit_seq(&mut self)?;
        if self.count > 0 {
            return Err(DecodeError::custom("a tuple has more parts"));
        }
        Ok(value)
    }
}

impl Drop for Items<'_, '_> {
    fn drop(&mut self) {
        self.decoder.depth -= 1;
    }
}

impl<'a> de::SeqAccess<'a> for Items<'_, 'a> {
    type Error = DecodeError;

    fn next_element_seed<T: DeserializeSeed<'a>>(&mut self, seed: T) -> Result<Option<T::Value>> {
        if self.count == 0 {
            return Ok(None);
        }
        self.count -= 1;
        seed.deserialize(&mut *self.decoder).map(Some)
    }

    fn size_hint(&self) -> Option<usize> {
        Some(self.count.min(self.decoder.rest.len()))
    }
}

impl<'a> de::MapAccess<'a> for Items<'_, 'a> {
    type Error = DecodeError;

    fn next_key_seed<T: DeserializeSeed<'a>>(&mut self, seed: T) -> Result<Option<T::Value>> {
        de::SeqAccess::next_element_seed(self, seed)
    }

    fn next_value_seed<T: DeserializeSeed<'a>>(&mut self, seed: T) -> Result<T::Value> {
        seed.deserialize(&mut *self.decoder)
    }
}

/// For an enum, `count` is 1 if the variant has data, and otherwise 0.
impl<'a> de::EnumAccess<'a> for Items<'_, 'a> {
    type Error = DecodeError;
    type Variant = Self;

    fn variant_seed<T: DeserializeSeed<'a>>(self, seed: T) -> Result<(T::Value, Self)> {
        Ok((seed.deserialize(&mut *self.decoder)?, self))
    }
}

impl<'a> de::VariantAccess<'a> for Items<'_, 'a> {
    type Error = DecodeError;

    fn unit_variant(self) -> Result<()> {
        if self.count > 0 { self.decoder.skip() } else { Ok(()) }
    }

    fn newtype_variant_seed<T: DeserializeSeed<'a>>(self, seed: T) -> Result<T::Value> {
        seed.deserialize(&mut *self.decoder)
    }

    fn tuple_variant<V: Visitor<'a>>(self, _: usize, visitor: V) -> Result<V::Value> {
        self.decoder.array()?.visit_as_array(visitor)
    }

    #[cold]
    fn struct_variant<V: Visitor<'a>>(self, _: &'static [&'static str], visitor: V) -> Result<V::Value> {
        visitor.visit_map(self.decoder.map()?)
    }
}

/// Generates `Deserializer` methods that each read one value with `$read` and pass it to the visitor's `$visit`.
macro_rules! plain_values {
    ($($read:ident, $visit:ident: $($method:ident)+;)+) => {$($(
        fn $method<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
            visitor.$visit(self.$read()?)
        }
    )+)+};
}

impl<'a> de::Deserializer<'a> for &mut Decoder<'a> {
    type Error = DecodeError;

    fn is_human_readable(&self) -> bool {
        false
    }

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        match self.token()? {
            Token::Nil => visitor.visit_unit(),
            Token::Bool(value) => visitor.visit_bool(value),
            Token::Unsigned(number) => visitor.visit_u64(number),
            Token::Signed(number) => visitor.visit_i64(number),
            Token::Float(number) => visitor.visit_f64(number),
            Token::Text(text) => visitor.visit_borrowed_str(text),
            Token::Bytes(bytes) => visitor.visit_borrowed_bytes(bytes),
            Token::Array(count) => self.enter(count)?.visit_as_array(visitor),
            Token::Map(count) => visitor.visit_map(self.enter(count)?),
        }
    }

    plain_values! {
        unsigned, visit_u64: deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64;
        signed, visit_i64: deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64;
        wide, visit_u128: deserialize_u128;
        signed_wide, visit_i128: deserialize_i128;
        float, visit_f64: deserialize_f32 deserialize_f64;
        boolean, visit_bool: deserialize_bool;
        text, visit_borrowed_str: deserialize_char deserialize_str deserialize_string deserialize_identifier;
    }

    serde::forward_to_deserialize_any! { <V: Visitor<'a>> bytes byte_buf unit }

    fn deserialize_unit_struct<V: Visitor<'a>>(self, _: &'static str, visitor: V) -> Result<V::Value> {
        match self.token()? {
            Token::Nil | Token::Array(0) => visitor.visit_unit(),
            other => other.instead_of("a struct without fields"),
        }
    }

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        if self.skip_marker(NIL) { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'a>>(self, _: &'static str, visitor: V) -> Result<V::Value> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        self.array()?.visit_as_array(visitor)
    }

    fn deserialize_tuple<V: Visitor<'a>>(self, _: usize, visitor: V) -> Result<V::Value> {
        self.deserialize_seq(visitor)
    }

    fn deserialize_tuple_struct<V: Visitor<'a>>(
        self,
        _: &'static str,
        _: usize,
        visitor: V,
    ) -> Result<V::Value> {
        self.deserialize_seq(visitor)
    }

    #[cold]
    fn deserialize_map<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_map(self.map()?)
    }

    fn deserialize_struct<V: Visitor<'a>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        self.deserialize_map(visitor)
    }

    #[cold]
    fn deserialize_enum<V: Visitor<'a>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        let has_data = self.skip_marker(MAP_OF_ONE);
        visitor.visit_enum(self.enter(has_data.into())?)
    }

    fn deserialize_ignored_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        self.skip()?;
        visitor.visit_unit()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use serde::{Deserialize, Serialize};

    use super::*;

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Unit;

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    enum Variants {
        Unit,
        One(i8),
        Two(f32, char),
        Named { inner: Option<Box<Variants>> },
    }

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    #[serde(tag = "kind")]
    enum Tagged {
        Flat {
            #[serde(flatten)]
            rest: BTreeMap<String, Variants>,
        },
    }

    fn assert_round_trip<T: Serialize + DeserializeOwned + PartialEq + fmt::Debug>(value: T) {
        let bytes = rmp_serde::to_vec_named(&value).unwrap();
        assert_eq!(decode::<T>(&bytes).unwrap(), value);
        let mut decoder = Decoder::new(&bytes);
        decoder.skip().unwrap();
        assert!(decoder.rest.is_empty());
        assert!((0..bytes.len().min(500)).all(|length| decode::<T>(&bytes[..length]).is_err()));
    }

    #[test]
    fn it_reads_every_shape_of_value_that_the_encoder_writes() {
        assert_round_trip(Vec::from_iter((0..64).flat_map(|bit| [i64::MIN >> bit, i64::MAX >> bit])));
        assert_round_trip((u64::MAX, i128::MIN, u128::MAX, 5u128, (), Unit, true, f64::MIN_POSITIVE));
        assert_round_trip([0, 31, 32, 256, 70_000].map(|length| ("é".repeat(length), vec![1u8; length])));
        assert_round_trip(
            [15, 16, 70_000].map(|length| BTreeMap::from_iter((0..length).map(|key| (key, ())))),
        );
        assert_round_trip((std::ffi::CString::from(c"bytes"), std::net::Ipv4Addr::LOCALHOST));
        let nested = Variants::Named { inner: Some(Box::new(Variants::Two(0.1, 'ß'))) };
        assert_round_trip([Variants::Unit, Variants::One(-100), nested]);
        assert_round_trip(Tagged::Flat {
            rest: [("a".into(), Variants::Unit), ("b".into(), Variants::One(1))].into(),
        });
    }

    #[test]
    fn a_tuple_is_not_read_as_a_shorter_one() {
        assert!(decode::<(u8, u8)>(&rmp_serde::to_vec_named(&(1, 2, 3)).unwrap()).is_err());
    }
}
