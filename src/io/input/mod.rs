//! Code shared by the text readers: decompression, decoding, line splitting, and dividing files among threads and
//! ranks.

pub(crate) mod lines;
pub(crate) mod pieces;
pub(crate) mod portions;
pub(crate) mod source;
