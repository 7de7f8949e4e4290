//! Opening files, and replacing them whole or not at all.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::Path,
};

use crate::error::{Error, Result};

#[cfg(feature = "io")]
pub(crate) fn read_error(cause: io::Error) -> Error {
    Error::Io { action: "read", path: None, cause }
}

pub(crate) fn write_error(cause: io::Error) -> Error {
    Error::Io { action: "write", path: None, cause }
}

fn at(path: &Path, error: Error) -> Error {
    match error {
        Error::Io { action, path: None, cause } => Error::Io { action, path: Some(path.into()), cause },
        other => other,
    }
}

#[cfg(feature = "io")]
pub(crate) fn read_file<T>(path: &Path, read: impl FnOnce(File) -> Result<T>) -> Result<T> {
    File::open(path).map_err(read_error).and_then(read).map_err(|error| at(path, error))
}

/// Writes beside `path` and then renames, so that a failure leaves an existing file as it was.
pub(crate) fn write_file(path: &Path, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let replace = || {
        // A link keeps pointing at the file, and the file keeps its permissions.
        let target = fs::canonicalize(path).or_else(|_| std::path::absolute(path)).map_err(write_error)?;
        let create = |path: &Path| File::create_new(path);
        let file = tempfile::Builder::new()
            .make_in(target.parent().unwrap_or(&target), create)
            .map_err(write_error)?;
        if let Ok(old) = fs::metadata(&target) {
            file.as_file().set_permissions(old.permissions()).map_err(write_error)?;
        }
        write(&mut file.as_file())?;
        file.as_file().sync_all().map_err(write_error)?;
        file.persist(&target).map(drop).map_err(|failure| write_error(failure.error))
    };
    replace().map_err(|error| at(path, error))
}

/// Runs a writer of many small pieces.
#[cfg(feature = "io")]
pub(crate) fn write_buffered(
    out: impl Write,
    write: impl FnOnce(&mut dyn Write) -> std::io::Result<()>,
) -> Result<()> {
    let mut out = io::BufWriter::new(out);
    write(&mut out).and_then(|()| out.flush()).map_err(write_error)
}
