//! The crate's own model file: a signature, a version, a length, MessagePack, and a CRC-32.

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
/// So many bytes are written at a time.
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

/// Saves a model, wrapper or pipeline with its settings and its fit, but not its callback. Every
/// later release can load the file. Anything else that serde can write may go with it, in a tuple.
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
/// A custom kernel, a search that is not fitted, wrappers nested too deeply to load, or a failure to write.
pub fn save_model<M: Serialize + ?Sized>(model: &M, path: impl AsRef<Path>) -> Result<()> {
    write_file(path.as_ref(), |out| write_model(model, out))
}

/// Loads what [`save_model`] saved. `M` is the same type, with `String` for `&str` labels, and with
/// the type of its candidates for a search. Any classifier loads as an [`AnyModel`](crate::AnyModel) too, and a [`ModelFile`]
/// says what a file holds.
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
/// A file that is cut short, damaged, from a newer release, or of another model or label type.
pub fn load_model<M: DeserializeOwned>(path: impl AsRef<Path>) -> Result<M> {
    read_file(path.as_ref(), read_model)
}

/// [`save_model`], to any destination.
///
/// # Errors
/// As [`save_model`].
pub fn write_model<M: Serialize + ?Sized>(model: &M, mut out: impl Write) -> Result<()> {
    write_stream(&mut out, &|mut sink| rmp_serde::encode::write_named(&mut sink, model))
}

/// Encodes the model twice, so that it is never whole in memory: once for its length, which comes first, and once for the file.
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

/// [`load_model`], from any source, such as the bytes of `include_bytes!`.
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
/// As [`load_model`].
pub fn read_model<M: DeserializeOwned>(mut source: impl Read) -> Result<M> {
    let bytes = payload(&mut source)?;
    decode(&bytes).map_err(|cause| ModelFile::of(bytes).mismatch(&cause))
}

/// Appends up to `count` bytes, and returns how many there were. The buffer grows only as bytes arrive, whatever length a header claims.
fn fill(source: &mut dyn Read, bytes: &mut Vec<u8>, count: u64) -> Result<u64> {
    source.take(count).read_to_end(bytes).map(|read| read as u64).map_err(read_error)
}

/// The MessagePack of a file, which may be compressed with gzip.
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

/// Reads the rest of a file that starts with these `bytes`, and checks all around its MessagePack.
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
