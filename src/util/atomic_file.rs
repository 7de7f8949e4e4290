//! Opening files, and replacing them atomically.

#[cfg(target_os = "linux")]
use std::os::fd::AsRawFd;
#[cfg(unix)]
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::{
    fs::{self, File, Metadata},
    io::{self, Write},
    path::{Path, PathBuf},
};

#[cfg(target_os = "linux")]
use rustix::fs::{AtFlags, CWD, Mode, OFlags, XattrFlags};
use tempfile::{NamedTempFile, TempPath};

use crate::error::{Error, Result};

/// The maximum length of a chain of symbolic links, as on Linux. A longer one is treated as a loop.
const MAX_LINKS: usize = 40;
/// The extensions that promise a compressed file. Writing plain bytes under such a name is refused.
const COMPRESSED_EXTENSIONS: [&str; 5] = ["gz", "bz2", "xz", "zst", "zip"];
/// The folder in which Linux lists the open files of this process.
#[cfg(target_os = "linux")]
const OWN_FILES: &str = "/proc/self/fd";
/// The permissions of a new file, before the umask is applied.
#[cfg(target_os = "linux")]
const NEW_FILE_MODE: u32 = 0o666;
/// Linux's limit on the value of an extended attribute, and on the list of their names.
#[cfg(target_os = "linux")]
const MAX_ATTRIBUTE_BYTES: usize = 1 << 16;
/// The extended attribute that holds a file's access control list.
#[cfg(target_os = "linux")]
const ACCESS_LIST: &[u8] = b"system.posix_acl_access";
/// The permissions of a temporary file until it has the old file's owner, so that nobody can read it who could not read
/// the old file.
#[cfg(unix)]
const OWNER_ONLY_MODE: u32 = 0o600;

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

/// Follows the symbolic links at `path`, whether or not their target exists.
fn resolve_links(path: &Path) -> io::Result<PathBuf> {
    let mut path = std::path::absolute(path)?;
    for _ in 0..MAX_LINKS {
        let Ok(target) = fs::read_link(&path) else { return Ok(path) };
        path.pop();
        // A link under /proc, which /dev/stdout leads to, stands for a stream that other code writes to as well.
        if cfg!(target_os = "linux") && path.canonicalize()?.starts_with("/proc") {
            return Err(io::Error::other("it is an open stream; use the call that takes a writer"));
        }
        path.push(target);
    }
    Err(io::Error::other("its symbolic links form a circle; remove one"))
}

/// The metadata of the file at `path`, if there is one. Anything but a writable regular file is an error, because a
/// rename would replace it regardless.
fn old_file(path: &Path) -> io::Result<Option<Metadata>> {
    match fs::metadata(path) {
        Err(_) => Ok(None),
        Ok(old) if !old.is_file() => Err(io::Error::other(
            "it is a folder, a pipe or a device; name a plain file, or use the call that takes a writer",
        )),
        Ok(old) if old.permissions().readonly() => Err(io::Error::new(
            io::ErrorKind::PermissionDenied,
            "it is read-only; allow writing, or name another file",
        )),
        Ok(old) => Ok(Some(old)),
    }
}

/// Copies the extended attributes of the `old` file to `temp_file`. Returns `false` if the access control list could
/// not be copied.
#[cfg(target_os = "linux")]
fn copy_attributes(old: &Path, temp_file: &File) -> bool {
    // The temporary file may have inherited an access control list from its folder.
    _ = rustix::fs::fremovexattr(temp_file, ACCESS_LIST);
    let [mut names, mut value] = [(); 2].map(|()| vec![0; MAX_ATTRIBUTE_BYTES]);
    let length = rustix::fs::listxattr(old, &mut names[..]).unwrap_or(0);
    names[..length].split(|&byte| byte == 0).filter(|name| !name.is_empty()).all(|name| {
        let copied = rustix::fs::getxattr(old, name, &mut value[..])
            .and_then(|length| rustix::fs::fsetxattr(temp_file, name, &value[..length], XattrFlags::empty()));
        copied.is_ok() || name != ACCESS_LIST
    })
}

/// A temporary file in the same folder as the file that it will replace.
enum TempFile {
    /// A file that gets a name only when it is complete, so that a killed process leaves nothing behind.
    #[cfg(target_os = "linux")]
    Nameless(File),
    Named(NamedTempFile),
}

impl TempFile {
    fn new(folder: &Path) -> io::Result<Self> {
        // Not every file system has nameless files, and they can be given a name only through /proc.
        #[cfg(target_os = "linux")]
        if let Ok(file) = rustix::fs::open(
            folder,
            OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC,
            Mode::from(NEW_FILE_MODE),
        ) && Path::new(OWN_FILES).is_dir()
        {
            return Ok(Self::Nameless(file.into()));
        }
        tempfile::Builder::new().make_in(folder, |path| File::create_new(path)).map(Self::Named)
    }

    fn file(&self) -> &File {
        match self {
            #[cfg(target_os = "linux")]
            Self::Nameless(file) => file,
            Self::Named(file) => file.as_file(),
        }
    }

    /// Copies the owner, group and permissions of the `old` file at `path` to this file. Returns `false` if this user
    /// may not do that.
    #[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
    fn inherit(&self, path: &Path, old: &Metadata) -> io::Result<bool> {
        #[cfg(unix)]
        {
            self.file().set_permissions(fs::Permissions::from_mode(OWNER_ONLY_MODE))?;
            let own = self.file().metadata()?;
            let has_other_owner = (own.uid(), own.gid()) != (old.uid(), old.gid());
            if has_other_owner
                && std::os::unix::fs::fchown(self.file(), Some(old.uid()), Some(old.gid())).is_err()
            {
                return Ok(false);
            }
        }
        #[cfg(target_os = "linux")]
        if !copy_attributes(path, self.file()) {
            return Ok(false);
        }
        self.file().set_permissions(old.permissions()).map(|()| true)
    }

    /// Flushes the file to disk, and gives it a temporary name in `folder`.
    #[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
    fn finish(self, folder: &Path) -> io::Result<TempPath> {
        self.file().sync_all()?;
        match self {
            #[cfg(target_os = "linux")]
            Self::Nameless(file) => {
                let own = format!("{OWN_FILES}/{}", file.as_raw_fd());
                let link =
                    |name: &Path| Ok(rustix::fs::linkat(CWD, &own, CWD, name, AtFlags::SYMLINK_FOLLOW)?);
                Ok(tempfile::Builder::new().make_in(folder, link)?.into_temp_path())
            }
            Self::Named(file) => Ok(file.into_temp_path()),
        }
    }
}

/// Overwrites the contents of `target` with `temp_file`, so that `target` keeps its owner. Until the copy has
/// succeeded, the complete new file is kept beside it, with `.new` and some random letters added to its name.
fn copy_into(temp_file: TempPath, target: &Path) -> io::Result<()> {
    let mut out = File::options().write(true).open(target)?;
    let mut prefix = target.file_name().unwrap_or_default().to_owned();
    prefix.push(".new");
    let folder = target.parent().unwrap_or(target);
    let whole =
        tempfile::Builder::new().prefix(&prefix).make_in(folder, |name| fs::rename(&temp_file, name))?;
    let whole = whole.into_temp_path().keep()?;
    let copied = File::open(&whole)
        .and_then(|mut whole| io::copy(&mut whole, &mut out))
        .and_then(|length| out.set_len(length))
        .and_then(|()| out.sync_all());
    match copied {
        Ok(()) => fs::remove_file(whole),
        Err(cause) => Err(io::Error::new(
            cause.kind(),
            format!("{cause}; the whole new file is at {}", whole.display()),
        )),
    }
}

/// Runs `write` on `out`, with the compression that the extension of one of `names` implies. The two names differ if
/// the file is reached through a link.
fn write_as_named(
    names: [&Path; 2],
    mut out: &File,
    write: impl FnOnce(&mut dyn Write) -> Result<()>,
) -> Result<()> {
    let mut extensions =
        names.iter().filter_map(|name| Some(name.extension()?.to_str()?.to_ascii_lowercase()));
    match extensions.find(|extension| COMPRESSED_EXTENSIONS.contains(&extension.as_str())).as_deref() {
        #[cfg(feature = "io")]
        Some("gz") => {
            let mut compressed = flate2::write::GzEncoder::new(out, flate2::Compression::default());
            write(&mut compressed).and_then(|()| compressed.try_finish().map_err(write_error))
        }
        Some(extension) => Err(Error::unsupported(
            format!("the name ends in .{extension}, but the file would not be compressed"),
            "use a plain name, or .gz with the feature `io`, or give a compressor to the call that takes a writer",
        )),
        None => write(&mut out),
    }
}

/// Replaces the file at `path` with the output of `write`. It writes a temporary file and then renames it, so that a
/// failure leaves an existing file unchanged.
///
/// Symbolic links still point at the file afterwards, and it keeps its owner, group and permissions. If those cannot be
/// given to the temporary file, the finished contents are copied into the old file instead.
pub(crate) fn write_file(path: &Path, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let prepare = || {
        let (old, target) = (old_file(path)?, resolve_links(path)?);
        let temp_file = TempFile::new(target.parent().unwrap_or(&target))?;
        let can_replace = old.map_or(Ok(true), |old| temp_file.inherit(&target, &old))?;
        Ok((temp_file, target, can_replace))
    };
    let replace = || {
        let (temp_file, target, can_replace) = prepare().map_err(write_error)?;
        write_as_named([path, &target], temp_file.file(), write)?;
        let temp_file = temp_file.finish(target.parent().unwrap_or(&target)).map_err(write_error)?;
        if can_replace {
            temp_file.persist(&target).map_err(|failure| failure.error)
        } else {
            copy_into(temp_file, &target)
        }
        .map_err(write_error)
    };
    replace().map_err(|error| error.in_file(path))
}

/// Runs `write` on a buffered wrapper around `out`, and flushes it.
#[cfg(feature = "io")]
pub(crate) fn write_buffered(
    out: impl Write,
    write: impl FnOnce(&mut dyn Write) -> std::io::Result<()>,
) -> Result<()> {
    let mut out = io::BufWriter::new(out);
    write(&mut out).and_then(|()| out.flush()).map_err(write_error)
}
