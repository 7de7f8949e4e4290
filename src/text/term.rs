//! A term as the key of a hash table.

use std::{
    borrow::Borrow,
    hash::{Hash, Hasher},
};

/// The maximum length in bytes of a term that is stored inline. With the length and the enum's tag, this fills the 24
/// bytes that a boxed term needs anyway.
const SHORT_BYTES: usize = 22;

/// The UTF-8 bytes of a term. Nearly all terms are short and are stored inline in the hash table, which saves an
/// allocation for each term and a cache miss for each look-up.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Term {
    Short { length: u8, bytes: [u8; SHORT_BYTES] },
    Long(Box<[u8]>),
}

impl Term {
    pub(super) fn new(text: &str) -> Self {
        if text.len() > SHORT_BYTES {
            return Self::Long(text.as_bytes().into());
        }
        let mut bytes = [0; SHORT_BYTES];
        bytes[..text.len()].copy_from_slice(text.as_bytes());
        Self::Short { length: text.len() as u8, bytes }
    }

    #[inline]
    pub(super) fn bytes(&self) -> &[u8] {
        match self {
            Self::Short { length, bytes } => &bytes[..usize::from(*length)],
            Self::Long(bytes) => bytes,
        }
    }

    pub(super) fn text(&self) -> String {
        // Nothing is lost, as the bytes are those of a whole `str`.
        String::from_utf8_lossy(self.bytes()).into_owned()
    }
}

impl Borrow<[u8]> for Term {
    #[inline]
    fn borrow(&self) -> &[u8] {
        self.bytes()
    }
}

/// A term hashes like its bytes, so that it can be looked up by a `&[u8]`.
impl Hash for Term {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.bytes().hash(state);
    }
}
