//! A CSV file that is read a piece at a time. The first piece shows the delimiter, the header and the decimal mark.

use std::io::Read;

use super::{
    plan::Plan,
    reader::CsvReader,
    records::{after_lines, decoded, last_record_end, utf8},
    sheet::{Sheet, find_delimiter},
};
use crate::{
    error::Result,
    io::input::{
        pieces::{Piece, Pieces},
        source::Text,
    },
};

/// The first piece should have some dozen rows of even a very wide table.
const PIECE_BYTES: usize = 4 << 20;

pub(super) struct Opened<R> {
    /// With the delimiter and, if it is certain, the decimal mark.
    options: CsvReader,
    first: String,
    pieces: Pieces<Text<R>>,
}

impl<R: Read> Opened<R> {
    pub(super) fn new(options: &CsvReader, source: R) -> Result<Self> {
        let text = decoded(source, options.encoding.as_deref())?;
        let mut pieces = Pieces::new(text, PIECE_BYTES);
        let start = String::from_utf8_lossy(pieces.peek()?);
        let found = || find_delimiter(&start, after_lines(&start, options.skipped_lines.unwrap_or(0)));
        let delimiter = options.delimiter.unwrap_or_else(found);
        let first = pieces.next(|text| last_record_end(text, delimiter))?;
        let first = utf8(first.map(|piece| piece.text).unwrap_or_default())?;

        let mut options = options.clone().with_delimiter(delimiter);
        let certain = Plan::new(&options, &Sheet::new(&options, &first)?)?.certain_mark();
        options.decimal_comma = options.decimal_comma.or(certain.map(|mark| mark.is_comma));
        Ok(Self { options, first, pieces })
    }

    /// Gives `read` the plan of the first piece, and whether its decimal mark is a comma.
    pub(super) fn read_first<T>(&self, read: impl FnOnce(&Plan<'_>, bool) -> Result<T>) -> Result<T> {
        read_sheet(&self.options, &Sheet::new(&self.options, &self.first)?, read)
    }

    /// Does the same for each piece that is `wanted`, on all threads, and hands the results to `take` in their order.
    pub(super) fn read_all<T: Send>(
        mut self,
        wanted: impl Fn(usize) -> bool,
        read: impl Fn(&Plan<'_>, bool) -> Result<T> + Sync,
        mut take: impl FnMut(T) -> Result<()>,
    ) -> Result<()> {
        let options = &self.options;
        let first = Sheet::new(options, &self.first)?;
        if wanted(0) {
            take(read_sheet(options, &first, &read)?)?;
        }
        let parse = |Piece { text, lines_before, .. }| {
            let text = utf8(text).map_err(|error| error.after_lines(lines_before))?;
            read_sheet(options, &first.continued(&text, lines_before), &read)
        };
        self.pieces.parse_all(|text| last_record_end(text, first.delimiter), wanted, parse, take)
    }

    /// The same for one piece after the other, on this thread.
    pub(super) fn visit_all(mut self, mut visit: impl FnMut(&Plan<'_>, bool) -> Result<()>) -> Result<()> {
        let first = Sheet::new(&self.options, &self.first)?;
        read_sheet(&self.options, &first, &mut visit)?;
        while let Some(piece) = self.pieces.next(|text| last_record_end(text, first.delimiter))? {
            let text = utf8(piece.text).map_err(|error| error.after_lines(piece.lines_before))?;
            read_sheet(&self.options, &first.continued(&text, piece.lines_before), &mut visit)?;
        }
        Ok(())
    }
}

fn read_sheet<T>(
    options: &CsvReader,
    sheet: &Sheet<'_>,
    read: impl FnOnce(&Plan<'_>, bool) -> Result<T>,
) -> Result<T> {
    let plan = Plan::new(options, sheet)?;
    if let Some(decimal_comma) = options.decimal_comma {
        return read(&plan, decimal_comma);
    }
    let had_comma = options.schema.as_ref().is_some_and(|schema| schema.decimal_comma);
    let decimal_comma = plan.has_decimal_comma(had_comma)?;
    if decimal_comma != had_comma {
        plan.refuse_late_mark()?;
    }
    read(&plan, decimal_comma)
}
