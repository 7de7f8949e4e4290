//! The crate's own model file: a signature, a format version, the payload's length, the MessagePack payload, and a
//! CRC-32.

mod contents;
mod decoder;
mod writers;

use std::{
    io::{self, BufWriter, Read, Write},
    path::Path,
};

use serde::{Serialize, de::DeserializeOwned};

pub use self::contents::ModelFile;
use self::{
    decoder::decode,
    writers::{Checksummed, MAX_DEPTH, Outline},
};
use crate::{
    error::{Error, Result},
    util::{
        atomic_file::{read_error, read_file, write_error, write_file},
        memory::require_memory,
    },
};

const SIGNATURE: &[u8; 9] = b"maxmargin";
const VERSION: u32 = 1;
const HEADER_BYTES: usize = SIGNATURE.len() + 4 + 8;
/// The size of the write buffer, which batches the encoder's many small writes.
const BUFFER_BYTES: usize = 1 << 16;

fn error(reason: impl Into<String>, hint: &'static str) -> Error {
    Error::ModelFile { reason: reason.into(), cure: hint.into() }
}

fn too_deep() -> Error {
    error(
        format!("the model is nested more than {MAX_DEPTH} levels deep"),
        "use fewer wrappers, or give one step several columns",
    )
}

/// Saves a model, wrapper or pipeline to `path`, with its settings and fitted parameters. A progress callback is not
/// saved.
///
/// Every later release can load the file. To store other data with the model, such as a CSV schema, save a tuple of
/// serialisable values.
///
/// ```
/// use maxmargin::{datasets, io, prelude::*};
///
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("iris.model");
/// let ((x, y), mut model) = (datasets::iris(), Pipeline::new(StandardScaler::new(), Svc::new()));
/// model.fit(&x, &y)?;
/// io::save_model(&model, &path)?;
/// let loaded: Pipeline<StandardScaler, Svc<String>> = io::load_model(&path)?;
/// assert_eq!(loaded.decision_function(&x)?, model.decision_function(&x)?);
/// # Ok::<(), maxmargin::Error>(())
/// ```
///
/// # Errors
/// - [`Error::ModelFile`] for a custom kernel, an unfitted search, or wrappers that are nested too deeply to be loaded.
/// - [`Error::Unsupported`] if the file name ends in `.bz2`, `.xz`, `.zst` or `.zip`.
/// - [`Error::Io`] if the file cannot be written.
#[doc(alias = "dump", alias = "joblib", alias = "pickle", alias = "saveRDS")]
pub fn save_model<M: Serialize + ?Sized>(model: &M, path: impl AsRef<Path>) -> Result<()> {
    write_file(path.as_ref(), |out| write_model(model, out))
}

/// Loads a file that [`save_model`] wrote.
///
/// `M` is the type that was saved, except that `&str` labels load as `String`, and a search loads as the type of its
/// candidates. Any classifier also loads as an [`AnyModel`](crate::AnyModel). A pair of a model and a text, such as a
/// note, also loads as the model alone. To find out what a file holds, use [`ModelFile`].
///
/// ```
/// use maxmargin::{io, prelude::*};
///
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("file");
/// io::save_model(&Svc::<&str>::new().with_nu(0.25), &path)?;
/// assert_eq!(io::load_model::<Svc<String>>(&path)?.nu(), Some(0.25));
/// # Ok::<(), maxmargin::Error>(())
/// ```
///
/// # Errors
/// - [`Error::ModelFile`] if the data is not a model file, is truncated or damaged, has a newer format version, or
///   holds a different model type or label type.
/// - [`Error::Io`] if the file cannot be read.
/// - [`Error::OutOfMemory`] if the system refuses the memory.
#[doc(alias = "joblib", alias = "pickle", alias = "readRDS")]
pub fn load_model<M: DeserializeOwned>(path: impl AsRef<Path>) -> Result<M> {
    read_file(path.as_ref(), read_model)
}

/// Writes a model, wrapper or pipeline to `out`, in the same format as [`save_model`].
///
/// # Errors
/// - [`Error::ModelFile`] for a custom kernel, an unfitted search, or wrappers that are nested too deeply to be loaded.
/// - [`Error::Io`] if writing to `out` fails.
pub fn write_model<M: Serialize + ?Sized>(model: &M, mut out: impl Write) -> Result<()> {
    write_stream(&mut out, &|mut sink| rmp_serde::encode::write_named(&mut sink, model))
}

/// Writes a complete model file to `out`. `encode` is called twice, so that the encoded model is never held in memory:
/// first to measure its length, which the header needs, and then to write it.
fn write_stream(
    out: &mut dyn Write,
    encode: &dyn Fn(&mut dyn Write) -> Result<(), rmp_serde::encode::Error>,
) -> Result<()> {
    let mut outline = Outline::default();
    encode(&mut outline)
        .map_err(|cause| error(format!("the model cannot be saved: {cause}"), "nothing was written"))?;
    if outline.max_depth() >= MAX_DEPTH {
        return Err(too_deep());
    }
    let mut checked = Checksummed::new(out);
    let mut write_all = || {
        let mut buffered = BufWriter::with_capacity(BUFFER_BYTES, &mut checked);
        buffered
            .write_all(&[&SIGNATURE[..], &VERSION.to_le_bytes(), &outline.bytes().to_le_bytes()].concat())?;
        encode(&mut buffered).map_err(|cause| match cause {
            rmp_serde::encode::Error::InvalidValueWrite(cause) => cause.into(),
            other => io::Error::other(other),
        })?;
        buffered.flush()
    };
    write_all().map_err(write_error)?;
    if checked.bytes() != HEADER_BYTES as u64 + outline.bytes() {
        return Err(error("the value changed while it was being saved", "save it again"));
    }
    checked.finish().map_err(write_error)
}

/// Reads a saved model from `source`, such as the bytes of `include_bytes!`. [`load_model`] reads from a path, and says
/// which types `M` can be.
///
/// ```
/// use maxmargin::{io, prelude::*};
///
/// let mut bytes = Vec::new();
/// io::write_model(&Svc::<&str>::new().with_nu(0.25), &mut bytes)?;
/// assert_eq!(io::read_model::<Svc<String>>(&bytes[..])?.nu(), Some(0.25));
/// # Ok::<(), maxmargin::Error>(())
/// ```
///
/// # Errors
/// - [`Error::ModelFile`] if the data is not a model file, is truncated or damaged, has a newer format version, or
///   holds a different model type or label type.
/// - [`Error::Io`] if reading from `source` fails.
/// - [`Error::OutOfMemory`] if the system refuses the memory.
pub fn read_model<M: DeserializeOwned>(mut source: impl Read) -> Result<M> {
    let bytes = payload(&mut source)?;
    decode(&bytes).or_else(|cause| {
        let file = ModelFile::of(bytes);
        file.without_note().ok_or_else(|| file.mismatch(&cause))
    })
}

/// Appends up to `count` bytes of `source` to `bytes`, and returns how many were read. The buffer grows only as bytes
/// arrive, so a damaged length in a header cannot cause a huge allocation.
fn fill(source: &mut dyn Read, bytes: &mut Vec<u8>, count: u64) -> Result<u64> {
    source.take(count).read_to_end(bytes).map(|read| read as u64).map_err(read_error)
}

/// Reads and validates a model file, which may be compressed with gzip, and returns its MessagePack payload.
fn payload(source: &mut dyn Read) -> Result<Vec<u8>> {
    let mut header = Vec::new();
    fill(source, &mut header, HEADER_BYTES as u64)?;
    #[cfg(feature = "io")]
    if header.starts_with(crate::io::input::source::GZIP) {
        let (source, mut header) = (&mut flate2::read::MultiGzDecoder::new(header.chain(source)), Vec::new());
        fill(source, &mut header, HEADER_BYTES as u64)?;
        return after_header(header, source);
    }
    after_header(header, source)
}

/// Reads the rest of a model file whose header is in `bytes`. Checks the signature, length, checksum and version, and
/// that there is enough memory to decode it. Returns the MessagePack payload.
fn after_header(mut bytes: Vec<u8>, source: &mut dyn Read) -> Result<Vec<u8>> {
    const RESTORE: &str = "restore it from a copy, or save the model again";
    if bytes.iter().zip(SIGNATURE).any(|(found, expected)| found != expected) {
        return Err(error(
            "this is not a maxmargin model file",
            if cfg!(feature = "io") {
                "for LIBSVM's or LIBLINEAR's, use `load_libsvm_model` or `load_liblinear_model`"
            } else {
                "if it is compressed with gzip, use the feature `io`"
            },
        ));
    }
    let cut_short = || error("the model file is cut short, or its length is damaged", RESTORE);
    let (version, length) =
        bytes.get(SIGNATURE.len()..).and_then(<[u8]>::split_first_chunk::<4>).ok_or_else(cut_short)?;
    let (version, length) =
        (u32::from_le_bytes(*version), u64::from_le_bytes(length.try_into().map_err(|_| cut_short())?));
    if fill(source, &mut bytes, length.saturating_add(4))? != length.saturating_add(4) {
        return Err(cut_short());
    }
    let (checked, checksum) = bytes.split_at(bytes.len() - 4);
    if crc32fast::hash(checked).to_le_bytes() != checksum {
        return Err(error("the model file is damaged: its checksum does not match", RESTORE));
    }
    if version > VERSION {
        return Err(error(
            format!("the model file has format version {version}, and this release reads up to {VERSION}"),
            "upgrade maxmargin",
        ));
    }
    bytes.truncate(checked.len());
    bytes.drain(..HEADER_BYTES);
    let mut outline = Outline::default();
    outline.write_all(&bytes).map_err(read_error)?;
    require_memory("the loaded model", outline.decoded_words())?;
    Ok(bytes)
}
