//! Splits a long text into pieces of whole lines, and parses them in parallel.

use std::io::Read;

use super::lines::{MAX_LINE_BYTES, too_long};
use crate::{
    error::Result,
    util::{atomic_file::read_error, memory::require_memory, parallel::InParallel},
};

/// The number of pieces per thread in each parallel batch. More than one balances the load between threads.
const PIECES_PER_THREAD: usize = 2;

/// A run of whole lines of the text.
pub(crate) struct Piece {
    pub text: Vec<u8>,
    /// The position of the piece in the text, from 0.
    pub index: usize,
    pub lines_before: usize,
}

/// Splits a text into pieces of about `piece_bytes`. The boundaries depend only on the text, so every rank gets the
/// same pieces.
pub(crate) struct Pieces<R> {
    source: R,
    pub piece_bytes: usize,
    /// Text that has been read but not yet returned in a piece.
    rest: Vec<u8>,
    is_at_end: bool,
    index: usize,
    lines: usize,
}

/// The offset just after the last complete line ending in `text`. A CR at the very end does not count, because it may
/// be the first half of a CRLF.
pub(crate) fn last_line_end(text: &[u8]) -> Option<usize> {
    memchr::memrchr2(b'\r', b'\n', text.strip_suffix(b"\r").unwrap_or(text)).map(|at| at + 1)
}

/// The number of line endings in `text`. LF, CRLF and CR each count as one.
pub(crate) fn line_count(text: &[u8]) -> usize {
    let lone_returns = memchr::memchr_iter(b'\r', text).filter(|&at| text.get(at + 1) != Some(&b'\n'));
    memchr::memchr_iter(b'\n', text).count() + lone_returns.count()
}

impl<R: Read> Pieces<R> {
    pub(crate) fn new(source: R, piece_bytes: usize) -> Self {
        Self { source, piece_bytes, rest: Vec::new(), is_at_end: false, index: 0, lines: 0 }
    }

    /// Reads until the buffer holds `bytes` bytes, or the text ends.
    fn fill(&mut self, bytes: usize) -> Result<()> {
        let wanted = bytes.saturating_sub(self.rest.len());
        // The end of the text is copied when a piece is split off.
        require_memory("a piece of the file", bytes / 4)?;
        self.rest.reserve_exact(wanted);
        let found =
            self.source.by_ref().take(wanted as u64).read_to_end(&mut self.rest).map_err(read_error)?;
        self.is_at_end |= found < wanted;
        Ok(())
    }

    /// Returns the start of the remaining text, without consuming it.
    pub(crate) fn peek(&mut self) -> Result<&[u8]> {
        self.fill(self.piece_bytes).map(|()| &self.rest[..])
    }

    /// Returns the next piece, or `None` at the end. `last_end` finds the last offset at which the buffered text may be
    /// split.
    pub(crate) fn next(&mut self, last_end: impl Fn(&[u8]) -> Option<usize>) -> Result<Option<Piece>> {
        self.fill(self.piece_bytes)?;
        let end = loop {
            if let Some(end) = if self.is_at_end { Some(self.rest.len()) } else { last_end(&self.rest) } {
                break end;
            }
            if self.rest.len() > MAX_LINE_BYTES {
                return Err(too_long(self.lines + 1));
            }
            self.fill((2 * self.rest.len()).min(MAX_LINE_BYTES + 1))?;
        };
        let rest = self.rest.split_off(end);
        let text = std::mem::replace(&mut self.rest, rest);
        let piece = Piece { index: self.index, lines_before: self.lines, text };
        self.index += 1;
        self.lines += line_count(&piece.text);
        Ok((end > 0).then_some(piece))
    }

    /// Calls `parse` in parallel on the remaining pieces whose indices are `wanted`, and passes the results to `take`
    /// in order.
    pub(crate) fn parse_all<T: Send>(
        &mut self,
        last_end: impl Fn(&[u8]) -> Option<usize>,
        wanted: impl Fn(usize) -> bool,
        parse: impl Fn(Piece) -> Result<T> + Sync,
        mut take: impl FnMut(T) -> Result<()>,
    ) -> Result<()> {
        loop {
            let pieces = std::iter::from_fn(|| self.next(&last_end).transpose());
            let own = pieces.filter(|piece| piece.as_ref().map_or(true, |piece| wanted(piece.index)));
            let batch: Vec<Piece> =
                own.take(PIECES_PER_THREAD * rayon::current_num_threads()).collect::<Result<_>>()?;
            if batch.is_empty() {
                return Ok(());
            }
            let parsed = batch.into_iter().in_parallel().with_max_len(1).map(&parse);
            parsed.into_iter().try_for_each(|parsed| take(parsed?))?;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_of_any_size_keep_every_line_whole_and_numbered() {
        let text = b"one\r\n\r\na much longer line\rtwo\n\nthree\r\nlast";
        for size in 1..50 {
            let mut pieces = Pieces::new(&text[..], size);
            let mut joined = Vec::new();
            while let Some(piece) = pieces.next(last_line_end).unwrap() {
                assert_eq!(piece.lines_before, line_count(&joined));
                assert!(!(joined.ends_with(b"\r") && piece.text.starts_with(b"\n")));
                assert!(joined.last().is_none_or(|last| b"\r\n".contains(last)));
                joined.extend(piece.text);
            }
            assert_eq!(joined, text);
        }
    }
}
