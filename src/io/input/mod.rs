//! What the readers of text files share: decompression, decoding, lines, and the division of files among threads and ranks.

pub(crate) mod lines;
pub(crate) mod pieces;
pub(crate) mod portions;
pub(crate) mod source;
