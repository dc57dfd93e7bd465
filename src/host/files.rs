//! Files by the names that a process uses, which in a container are not the server's.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::fcntl::{self, AT_FDCWD, OFlag, OpenHow, ResolveFlag};
use nix::sys::stat::Mode;
use nix::unistd::{UnlinkatFlags, unlinkat};

/// Files that can only be read, and are in no file system.
pub trait Archive: std::fmt::Debug {
    fn open(&self, path: &Path) -> io::Result<File>;
}

/// A view of the file system.
#[derive(Clone, Debug, Default)]
pub enum Root {
    /// The server's.
    #[default]
    Own,
    /// The root of the process with this directory in `/proc`, which sees other files than we do.
    Foreign(PathBuf),
    Archive(std::rc::Rc<dyn Archive>),
}

impl Root {
    /// The view of the process that has this directory in `/proc`.
    pub fn of(process: &Path) -> Self {
        let identity = |path: &Path| fs::metadata(path).map(|file| (file.dev(), file.ino())).ok();
        let differs = |name: &str| {
            let theirs = identity(&process.join(name));
            theirs.is_some() && theirs != identity(&Path::new("/proc/self").join(name))
        };
        if differs("ns/mnt") || differs("root") { Self::Foreign(process.into()) } else { Self::Own }
    }

    pub fn open(&self, path: &Path, flags: OFlag, mode: Mode) -> io::Result<File> {
        let flags = flags | OFlag::O_CLOEXEC;
        let mode = if flags.contains(OFlag::O_CREAT) { mode } else { Mode::empty() };
        let writes = flags.intersects(OFlag::O_WRONLY | OFlag::O_RDWR | OFlag::O_CREAT);
        let process = match self {
            Self::Own => return Ok(fcntl::open(path, flags, mode)?.into()),
            Self::Archive(_) if writes => return Err(Errno::EROFS.into()),
            Self::Archive(archive) => return archive.open(path),
            Self::Foreign(process) => process,
        };
        let path = fs::read_link(process.join("cwd")).unwrap_or_default().join(path);
        let root = File::open(process.join("root"))?;
        // An absolute symbolic link must be followed inside that root, and not in ours.
        let how = OpenHow::new().flags(flags).mode(mode).resolve(ResolveFlag::RESOLVE_IN_ROOT);
        let file = match fcntl::openat2(&root, &path, how) {
            // Linux before 5.6 lacks the call, and none follows the links in `/proc` with it.
            Err(Errno::ENOSYS | Errno::EXDEV | Errno::ELOOP) => {
                fcntl::openat(&root, path.strip_prefix("/").unwrap_or(&path), flags, mode)
            }
            other => other,
        };
        Ok(file?.into())
    }

    pub fn open_to_read(&self, path: &Path) -> io::Result<File> {
        self.open(path, OFlag::O_RDONLY | OFlag::O_NONBLOCK, Mode::empty())
    }

    pub fn metadata(&self, path: &Path, follow_link: bool) -> io::Result<fs::Metadata> {
        let follow = if follow_link { OFlag::empty() } else { OFlag::O_NOFOLLOW };
        self.open(path, OFlag::O_PATH | follow, Mode::empty())?.metadata()
    }

    pub fn read_link(&self, path: &Path) -> io::Result<OsString> {
        Ok(match self.parent(path)? {
            Some((directory, name)) => fcntl::readlinkat(directory, name),
            None => fcntl::readlinkat(AT_FDCWD, path),
        }?)
    }

    pub fn remove(&self, path: &Path) -> io::Result<()> {
        Ok(match self.parent(path)? {
            Some((directory, name)) => unlinkat(directory, name, UnlinkatFlags::NoRemoveDir),
            None => unlinkat(AT_FDCWD, path, UnlinkatFlags::NoRemoveDir),
        }?)
    }

    /// In a foreign root, the directory that holds a file, and the file's name there.
    fn parent<'a>(&self, path: &'a Path) -> io::Result<Option<(OwnedFd, &'a std::ffi::OsStr)>> {
        if matches!(self, Self::Own) {
            return Ok(None);
        }
        let (parent, name) = path.parent().zip(path.file_name()).ok_or(Errno::EINVAL)?;
        Ok(Some((self.open(&parent.join("."), OFlag::O_PATH, Mode::empty())?.into(), name)))
    }
}
