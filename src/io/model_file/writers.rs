//! Writers that compute the length, the nesting depth and the checksum of a model file from the bytes written to them.

use std::io::{self, Write};

use crc32fast::Hasher;

/// The limit on MessagePack nesting in a model file, which keeps the recursive decoder from overflowing the stack. A
/// wrapper takes two or three levels.
pub(super) const MAX_DEPTH: usize = 128;

/// A writer that records the size and the nesting depth of a MessagePack value, and discards its bytes.
#[derive(Default)]
pub(super) struct Outline {
    bytes: u64,
    /// For each unfinished array or map, the number of values that remain.
    open: Vec<u64>,
    max_depth: usize,
    values: u64,
    maps: u64,
    longest_array: u64,
    state: State,
}

/// What the next byte of the MessagePack stream is part of.
#[derive(Clone, Copy, Default)]
enum State {
    #[default]
    Marker,
    /// A length prefix, of which `missing` bytes remain.
    Length { missing: u8, so_far: u64, of: Kind },
    /// A number or a string, of which this many bytes remain.
    Data(u64),
}

/// The kind of value that a length prefix belongs to.
#[derive(Clone, Copy)]
enum Kind {
    Bytes,
    /// An extension value: one type byte, followed by the counted bytes.
    Extension,
    Array,
    Map,
}

impl Outline {
    pub(super) fn bytes(&self) -> u64 {
        self.bytes
    }

    pub(super) fn max_depth(&self) -> usize {
        self.max_depth
    }

    /// An approximate upper bound on the memory that decoding needs, in 8-byte words. It counts one word for each
    /// value, extra for each struct, and extra for the longest array, which grows by doubling.
    pub(super) fn decoded_words(&self) -> usize {
        let growing = 2 * self.longest_array.min(self.values);
        (self.values + self.values.max(self.bytes / 8) / 2 + growing + 16 * self.maps)
            .try_into()
            .unwrap_or(usize::MAX)
    }

    /// Counts the value that starts with the byte `marker`, and returns the next state. The markers are those of the
    /// MessagePack specification.
    fn after_marker(&mut self, marker: u8) -> State {
        self.values += 1;
        while self.open.pop_if(|left| *left == 0).is_some() {}
        if let Some(left) = self.open.last_mut() {
            *left -= 1;
        }
        let length = |missing, of| State::Length { missing, so_far: 0, of };
        match marker {
            0x80..=0x8f => self.after_length(u64::from(marker - 0x80), Kind::Map),
            0x90..=0x9f => self.after_length(u64::from(marker - 0x90), Kind::Array),
            0xa0..=0xbf => self.after_length(u64::from(marker - 0xa0), Kind::Bytes),
            0xc4..=0xc6 => length(1 << (marker - 0xc4), Kind::Bytes),
            0xc7..=0xc9 => length(1 << (marker - 0xc7), Kind::Extension),
            0xca..=0xcb => State::Data(4 << (marker - 0xca)),
            0xcc..=0xd3 => State::Data(1 << ((marker - 0xcc) % 4)),
            0xd4..=0xd8 => self.after_length(1 << (marker - 0xd4), Kind::Extension),
            0xd9..=0xdb => length(1 << (marker - 0xd9), Kind::Bytes),
            0xdc..=0xdd => length(2 << (marker - 0xdc), Kind::Array),
            0xde..=0xdf => length(2 << (marker - 0xde), Kind::Map),
            _ => State::Marker,
        }
    }

    fn after_length(&mut self, length: u64, of: Kind) -> State {
        match of {
            Kind::Bytes if length == 0 => return State::Marker,
            Kind::Bytes => return State::Data(length),
            Kind::Extension => return State::Data(length + 1),
            // A model this deep is rejected anyway, so deeper levels need not be tracked.
            _ if self.open.len() > MAX_DEPTH => {}
            Kind::Array => self.open.push(length),
            Kind::Map => {
                self.maps += 1;
                self.open.push(2 * length)
            }
        }
        self.longest_array = self.longest_array.max(length);
        self.max_depth = self.max_depth.max(self.open.len());
        State::Marker
    }
}

impl Write for Outline {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let Some(&first) = bytes.first() else { return Ok(0) };
        let mut taken = 1;
        self.state = match self.state {
            State::Marker => self.after_marker(first),
            State::Length { missing: 1, so_far, of } => self.after_length(so_far << 8 | u64::from(first), of),
            State::Length { missing, so_far, of } => {
                State::Length { missing: missing - 1, so_far: so_far << 8 | u64::from(first), of }
            }
            State::Data(missing) => {
                taken = missing.min(bytes.len() as u64);
                self.after_length(missing - taken, Kind::Bytes)
            }
        };
        self.bytes += taken;
        Ok(taken as usize)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A writer that forwards bytes to `out`, and appends their CRC-32 in `finish`.
pub(super) struct Checksummed<'a> {
    out: &'a mut dyn Write,
    hasher: Hasher,
    bytes: u64,
}

impl<'a> Checksummed<'a> {
    pub(super) fn new(out: &'a mut dyn Write) -> Self {
        Self { out, hasher: Hasher::new(), bytes: 0 }
    }

    pub(super) fn bytes(&self) -> u64 {
        self.bytes
    }

    pub(super) fn finish(self) -> io::Result<()> {
        self.out.write_all(&self.hasher.finalize().to_le_bytes())
    }
}

impl Write for Checksummed<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.out.write(bytes)?;
        self.hasher.update(&bytes[..written]);
        self.bytes += written as u64;
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn an_outline_has_the_length_and_the_depth() {
        let long = (vec![1u64 << 40; 70_000], "é".repeat(200), [-1i16, -300], 1.5f32, u128::MAX, "");
        let value = (long, BTreeMap::from([(1, vec![vec![Some(0.5), None], vec![]])]), 7u8);
        let (mut outline, bytes) = (Outline::default(), rmp_serde::to_vec_named(&value).unwrap());
        bytes.chunks(7).for_each(|chunk| outline.write_all(chunk).unwrap());
        assert_eq!((outline.bytes(), outline.max_depth()), (bytes.len() as u64, 4));
        assert_eq!(outline.open, [0]);
    }
}
