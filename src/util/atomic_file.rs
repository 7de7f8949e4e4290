//! Opening files, and replacing them whole or not at all.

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

/// The links that are followed in a row, as on Linux.
const MAX_LINKS: usize = 40;
/// A file with such a name must be compressed.
const COMPRESSED_EXTENSIONS: [&str; 5] = ["gz", "bz2", "xz", "zst", "zip"];
/// Where Linux lists the open files of this process, and the permissions of a new file before the umask.
#[cfg(target_os = "linux")]
const OWN_FILES: &str = "/proc/self/fd";
#[cfg(target_os = "linux")]
const NEW_FILE_MODE: u32 = 0o666;
/// Linux's limit on the value of an extended attribute, and on the list of their names.
#[cfg(target_os = "linux")]
const MAX_ATTRIBUTE_BYTES: usize = 1 << 16;
/// The extended attribute that holds a file's access control list.
#[cfg(target_os = "linux")]
const ACCESS_LIST: &[u8] = b"system.posix_acl_access";
/// The permissions of a draft that cannot have the old file's owner, so that nobody reads it who could not read that.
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

/// Where `path` leads, whether or not a file is there yet.
fn behind_links(path: &Path) -> io::Result<PathBuf> {
    let mut path = std::path::absolute(path)?;
    for _ in 0..MAX_LINKS {
        let Ok(target) = fs::read_link(&path) else { return Ok(path) };
        path.pop();
        // Such a link, as /dev/stdout is, stands for a stream that others write to as well.
        if cfg!(target_os = "linux") && path.canonicalize()?.starts_with("/proc") {
            return Err(io::Error::other("it is an open stream; use the call that takes a writer"));
        }
        path.push(target);
    }
    Err(io::Error::other("its links form a circle; remove one"))
}

/// The file that is to be replaced, if there is one. Renaming would replace anything.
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

/// Gives the `draft` the extended attributes of the `old` file. It is `false` if the access control list could not be kept.
#[cfg(target_os = "linux")]
fn copy_attributes(old: &Path, draft: &File) -> bool {
    // The draft may have inherited a list from its folder.
    _ = rustix::fs::fremovexattr(draft, ACCESS_LIST);
    let [mut names, mut value] = [(); 2].map(|()| vec![0; MAX_ATTRIBUTE_BYTES]);
    let length = rustix::fs::listxattr(old, &mut names[..]).unwrap_or(0);
    names[..length].split(|&byte| byte == 0).filter(|name| !name.is_empty()).all(|name| {
        let copied = rustix::fs::getxattr(old, name, &mut value[..])
            .and_then(|length| rustix::fs::fsetxattr(draft, name, &value[..length], XattrFlags::empty()));
        copied.is_ok() || name != ACCESS_LIST
    })
}

/// A new file in the folder of the one that it is to replace.
enum Draft {
    /// It gets a name only when it is whole, so a process that is killed leaves nothing behind.
    #[cfg(target_os = "linux")]
    Nameless(File),
    Named(NamedTempFile),
}

impl Draft {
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

    /// Gives the draft the owner, the group and the permissions of the `old` file at `path`. It is `false` if this user may not do that.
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

    /// Flushes the draft to the disk, and gives it a temporary name in the `folder`.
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

/// Overwrites the bytes of `target`, which so keeps its owner. Until that has succeeded, the whole new file stands beside it, with `.new`
/// and some letters added to its name.
fn copy_into(draft: TempPath, target: &Path) -> io::Result<()> {
    let mut out = File::options().write(true).open(target)?;
    let mut prefix = target.file_name().unwrap_or_default().to_owned();
    prefix.push(".new");
    let folder = target.parent().unwrap_or(target);
    let whole = tempfile::Builder::new().prefix(&prefix).make_in(folder, |name| fs::rename(&draft, name))?;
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

/// Runs `write` on `out`, through the compression that one of the file's `names` stands for. It has two if it is reached through a link.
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

/// Writes beside `path` and then renames, so that a failure leaves an existing file as it was. A link keeps pointing at the file, and the
/// file keeps its owner, group and permissions. If only the old file itself can keep its owner, the finished draft is copied into it.
pub(crate) fn write_file(path: &Path, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let prepare = || {
        let (old, target) = (old_file(path)?, behind_links(path)?);
        let draft = Draft::new(target.parent().unwrap_or(&target))?;
        let can_replace = old.map_or(Ok(true), |old| draft.inherit(&target, &old))?;
        Ok((draft, target, can_replace))
    };
    let replace = || {
        let (draft, target, can_replace) = prepare().map_err(write_error)?;
        write_as_named([path, &target], draft.file(), write)?;
        let draft = draft.finish(target.parent().unwrap_or(&target)).map_err(write_error)?;
        if can_replace {
            draft.persist(&target).map_err(|failure| failure.error)
        } else {
            copy_into(draft, &target)
        }
        .map_err(write_error)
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
