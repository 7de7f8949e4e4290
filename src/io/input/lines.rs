//! Reads lines of bounded length, and parses the words on them.

use std::io::{BufRead, BufReader, Read};

use super::source::{Text, text_of};
use crate::{
    error::{Error, Result},
    labels::classes::Label,
    util::{atomic_file::read_error, print::quoted},
};

/// The maximum length of a line in a text file: 64 MiB. It keeps a file without line ends from exhausting the memory.
pub(crate) const MAX_LINE_BYTES: usize = 64 << 20;

/// A line is read in pieces of this size, so that the memory for each piece can be requested first.
const READ_BYTES: usize = 1 << 12;

/// Reads the non-blank lines of a text, which may be compressed with gzip.
#[derive(Debug)]
pub(crate) struct Lines<R> {
    source: BufReader<Text<R>>,
    line: Vec<u8>,
    /// The number of the current line, from 1.
    pub number: usize,
}

impl<R: Read> Lines<R> {
    pub(crate) fn new(source: R) -> Result<Self> {
        Ok(Self {
            source: BufReader::with_capacity(1 << 16, text_of(source, None)?),
            line: Vec::new(),
            number: 0,
        })
    }

    /// Moves to the next line that is not blank, and returns whether there is one.
    pub(crate) fn advance(&mut self) -> Result<bool> {
        loop {
            self.line.clear();
            self.read_line()?;
            if self.line.is_empty() {
                return Ok(false);
            }
            self.number += 1;
            if self.line.len() > MAX_LINE_BYTES {
                return Err(too_long(self.number));
            }
            if memchr::memchr2(b'\r', 0, self.text()).is_some() {
                return Err(
                    self.error("it has a NUL or a lone carriage return; save it as UTF-8 with LF or CRLF")
                );
            }
            if !self.text().is_empty() {
                return Ok(true);
            }
        }
    }

    /// Appends to `line` up to the next newline, or until it is too long. The buffer grows by requests that can fail.
    fn read_line(&mut self) -> Result<()> {
        while !self.ends_in_newline() && self.line.len() <= MAX_LINE_BYTES {
            self.line.try_reserve(READ_BYTES).map_err(|_| self.out_of_memory())?;
            let mut bounded = self.source.by_ref().take(READ_BYTES as u64);
            if bounded.read_until(b'\n', &mut self.line).map_err(read_error)? == 0 {
                break;
            }
        }
        Ok(())
    }

    pub(crate) fn ends_in_newline(&self) -> bool {
        self.line.ends_with(b"\n")
    }

    /// The current line, trimmed.
    pub(crate) fn text(&self) -> &[u8] {
        self.line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.line).trim_ascii()
    }

    pub(crate) fn out_of_memory(&self) -> Error {
        self.error("the system has no memory for more rows; read less at a time")
    }

    pub(crate) fn error(&self, reason: impl Into<String>) -> Error {
        Error::parse(self.number, reason)
    }
}

pub(crate) fn too_long(line: usize) -> Error {
    Error::parse(line, "it is longer than the limit of 64 MiB; check that this is a text file")
}

pub(crate) fn words(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty())
}

/// Parses `word` as a finite number. The error is a message that says why it is not one.
#[inline]
pub(crate) fn number(word: &[u8]) -> Result<f64, String> {
    let value = fast_float2::parse::<f64, _>(word).ok().filter(|value| value.is_finite());
    value.ok_or_else(|| format!("{} is not a finite number; write numbers like -1.5 or 2e-3", quoted(word)))
}

/// The value of `label` if it is a finite number or a string that parses as one, for formats whose labels are numeric.
pub(crate) fn label_number(label: &impl Label) -> Option<f64> {
    format!("{label:?}").trim_matches('"').parse().ok().filter(|value: &f64| value.is_finite())
}
