//! Data files.

mod lines;
mod svmlight;

pub use lines::MAX_LINE_BYTES;
pub use svmlight::{SvmlightChunks, SvmlightFormat, read_svmlight};
