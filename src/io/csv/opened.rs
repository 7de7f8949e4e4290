//! A CSV file that is read a piece at a time. The first piece shows the delimiter, the header and the columns.

use std::{io::Read, path::Path};

use super::{
    plan::{Piece, Plan},
    reader::CsvReader,
    sheet::{Sheet, find_dialect, sample_bytes},
    text::{decoded, utf8},
};
use crate::{
    error::Result,
    io::input::{
        pieces::{self, Pieces},
        source::Text,
    },
    records::frame::TextSource,
};

/// The size of the first piece, which should have some dozen rows of even a very wide table.
const FIRST_PIECE_BYTES: usize = 4 << 20;
/// The minimum size of a later piece. Its columns then stay in the CPU's cache while they are filled.
const MIN_PIECE_BYTES: usize = 1 << 20;
/// The maximum size of a later piece, which bounds the memory of each thread.
const MAX_PIECE_BYTES: usize = 32 << 20;
/// A later piece has this many bytes for each column, so that its rows outweigh the fixed cost of a column.
const BYTES_PER_COLUMN: usize = 4096;

pub(super) struct Opened<R> {
    pub plan: Plan,
    pub first: Piece,
    pub rest: Rest<R>,
}

/// The text after the first piece.
pub(super) struct Rest<R> {
    pieces: Pieces<Text<R>>,
    encoding: Option<String>,
}

impl<R: Read> Opened<R> {
    /// Reads the first piece of `source`, which is the file at `path` if it has one.
    pub(super) fn new(options: &CsvReader, source: R, path: Option<&Path>) -> Result<Self> {
        let encoding = options.encoding.clone();
        let mut pieces = Pieces::new(decoded(source, encoding.as_deref())?, FIRST_PIECE_BYTES);
        let start = pieces.peek()?;
        let dialect =
            find_dialect(options, &String::from_utf8_lossy(&start[..sample_bytes(options, start)]))?;
        let first = pieces.next(|text| dialect.last_record_end(text))?;
        let first = utf8(first.map(|piece| piece.text).unwrap_or_default(), encoding.as_deref())?;
        let sheet = Sheet::new(options, dialect, &first)?;
        pieces.piece_bytes = (BYTES_PER_COLUMN * sheet.width()).clamp(MIN_PIECE_BYTES, MAX_PIECE_BYTES);
        let of_schema = || options.schema.as_ref()?.missing_words.clone();
        let source = TextSource {
            path: path.map(Into::into),
            header_line: sheet.first_line,
            missing_words: options.missing_words.clone().or_else(of_schema),
        };
        let (plan, first) = Plan::new(options, sheet, source, &first)?;
        Ok(Self { first: plan.drop_rows(first)?, plan, rest: Rest { pieces, encoding } })
    }
}

impl<R: Read> Rest<R> {
    /// Parses each piece whose index is `wanted` and calls `convert` on it, in parallel. Passes the results to `take`
    /// in order.
    pub(super) fn parse_all<T: Send>(
        mut self,
        plan: &Plan,
        wanted: impl Fn(usize) -> bool,
        convert: impl Fn(Piece) -> Result<T> + Sync,
        take: impl FnMut(T) -> Result<()>,
    ) -> Result<()> {
        let encoding = self.encoding.as_deref();
        let parse = |pieces::Piece { text, lines_before, .. }| {
            let text = utf8(text, encoding).map_err(|error| error.after_lines(lines_before))?;
            convert(plan.drop_rows(plan.parse(&text, 0, lines_before)?)?)
        };
        self.pieces.parse_all(|text| plan.sheet.dialect.last_record_end(text), wanted, parse, take)
    }
}
