//! Decompresses and decodes the bytes of a file to UTF-8 text.

use std::io::{self, BufRead, BufReader, Read};

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};
use flate2::bufread::MultiGzDecoder;

use crate::{
    error::{Error, Result},
    util::atomic_file::read_error,
};

/// The first bytes of a gzip file.
pub(crate) const GZIP: &[u8] = b"\x1f\x8b";
/// The first bytes of unsupported formats that often hold data, each with the text of its error message.
const NOT_TEXT: [(&[u8], &str); 5] = [
    (b"BZh91AY&SY", "compressed with bzip2; decompress it, or use gzip"),
    (b"\xfd7zXZ", "compressed with xz; decompress it, or use gzip"),
    (b"\x28\xb5\x2f\xfd", "compressed with zstd; decompress it, or use gzip"),
    (b"PK\x03\x04", "a zip archive or a workbook; unpack it, or save it as CSV"),
    (b"\xd0\xcf\x11\xe0", "a workbook; save it as CSV"),
];

#[derive(Debug)]
pub(crate) enum Bytes<R> {
    Plain(BufReader<R>),
    Gzip(Box<MultiGzDecoder<BufReader<R>>>),
}

impl<R: Read> Read for Bytes<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self {
            Self::Plain(source) => source.read(buffer),
            Self::Gzip(source) => source.read(buffer).map_err(|cause| {
                io::Error::new(
                    cause.kind(),
                    format!("{cause}; if its gzip data is damaged, restore it from a copy"),
                )
            }),
        }
    }
}

pub(crate) type Text<R> = DecodeReaderBytes<Bytes<R>, Vec<u8>>;

fn has_signature(start: &[u8], signature: &[u8]) -> bool {
    // The 9 in bzip2's signature is the block size, which varies, so it matches any byte.
    start.len() >= signature.len()
        && signature.iter().zip(start).all(|(own, byte)| own == byte || *own == b'9')
}

/// Whether a file that begins with `start` needs no decompression or transcoding, so that it can be read from any line.
pub(crate) fn is_plain(start: &[u8]) -> bool {
    let mut signatures = NOT_TEXT.iter().map(|(signature, _)| *signature).chain([GZIP]);
    !signatures.any(|signature| has_signature(start, signature))
        && Encoding::for_bom(start).is_none_or(|(encoding, _)| encoding == UTF_8)
}

/// Wraps `source` in a reader that decompresses gzip and decodes `encoding` to UTF-8. A byte order mark overrides
/// `encoding`. With neither, the bytes are passed through unvalidated.
pub(crate) fn text_of<R: Read>(source: R, encoding: Option<&'static Encoding>) -> Result<Text<R>> {
    let mut source = BufReader::new(source);
    let start = source.fill_buf().map_err(read_error)?;
    let starts_with = |signature: &[u8]| has_signature(start, signature);
    if let Some((_, what)) = NOT_TEXT.iter().find(|(signature, _)| starts_with(signature)) {
        return Err(Error::parse(1, format!("the file is {what}")));
    }
    let bytes = if starts_with(GZIP) {
        Bytes::Gzip(MultiGzDecoder::new(source).into())
    } else {
        Bytes::Plain(source)
    };
    Ok(DecodeReaderBytesBuilder::new()
        .encoding(encoding.filter(|&encoding| encoding != UTF_8))
        .bom_override(true)
        .utf8_passthru(true)
        .strip_bom(true)
        .build(bytes))
}
