//! Opening files, and replacing them whole or not at all.

use std::{
    fs::{self, File, Permissions},
    io::{self, Write},
    path::{Path, PathBuf},
};

use crate::error::{Error, Result};

/// The links that are followed in a row, as on Linux.
const MAX_LINKS: usize = 40;

#[cfg(feature = "model-files")]
pub(crate) fn read_error(cause: io::Error) -> Error {
    Error::Io { action: "read", path: None, cause }
}

pub(crate) fn write_error(cause: io::Error) -> Error {
    Error::Io { action: "write", path: None, cause }
}

#[cfg(feature = "model-files")]
pub(crate) fn read_file<T>(path: &Path, read: impl FnOnce(File) -> Result<T>) -> Result<T> {
    File::open(path).map_err(read_error).and_then(read).map_err(|error| error.in_file(path))
}

/// Where `path` leads, whether or not a file is there yet.
fn behind_links(path: &Path) -> io::Result<PathBuf> {
    let mut path = std::path::absolute(path)?;
    for _ in 0..MAX_LINKS {
        let Ok(target) = fs::read_link(&path) else { return Ok(path) };
        path.pop();
        path.push(target);
    }
    Err(io::Error::other("its links form a circle; remove one"))
}

/// The permissions of the file that is to be replaced, if there is one. Renaming would replace anything.
fn old_permissions(path: &Path) -> io::Result<Option<Permissions>> {
    match fs::metadata(path) {
        Err(_) => Ok(None),
        Ok(old) if !old.is_file() => Err(io::Error::other(
            "it is a folder, a pipe or a device; name a plain file, or use the call that takes a writer",
        )),
        Ok(old) if old.permissions().readonly() => Err(io::Error::new(
            io::ErrorKind::PermissionDenied,
            "it is read-only; allow writing, or name another file",
        )),
        Ok(old) => Ok(Some(old.permissions())),
    }
}

/// Writes beside `path` and then renames, so that a failure leaves an existing file as it was. A link keeps
/// pointing at the file, and the file keeps its permissions.
pub(crate) fn write_file(path: &Path, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let replace = || {
        let permissions = old_permissions(path).map_err(write_error)?;
        let target = behind_links(path).map_err(write_error)?;
        let create = |path: &Path| File::create_new(path);
        let file = tempfile::Builder::new()
            .make_in(target.parent().unwrap_or(&target), create)
            .map_err(write_error)?;
        if let Some(permissions) = permissions {
            file.as_file().set_permissions(permissions).map_err(write_error)?;
        }
        write(&mut file.as_file())?;
        file.as_file().sync_all().map_err(write_error)?;
        file.persist(&target).map(drop).map_err(|failure| write_error(failure.error))
    };
    replace().map_err(|error| error.in_file(path))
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
