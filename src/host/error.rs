//! How a request to a host fails.

use std::io;

use nix::errno::Errno;

pub type Result<T> = std::result::Result<T, Error>;

/// What a failure costs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// Only the request has failed, and the process can still be debugged.
    Request,
    /// The process has ended, or could not be started or traced at all.
    Process,
}

/// A failure, with a message for the user.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    message: String,
    scope: Scope,
    errno: Option<Errno>,
}

impl Error {
    /// A failure of one request.
    pub fn request(message: impl Into<String>) -> Self {
        Self { message: message.into(), scope: Scope::Request, errno: None }
    }

    /// A failure of a whole process.
    pub fn process(message: impl Into<String>) -> Self {
        Self::request(message).for_process()
    }

    /// The same message and errno, as a failure of the whole process.
    pub fn for_process(self) -> Self {
        Self { scope: Scope::Process, ..self }
    }

    pub fn with_errno(self, errno: Errno) -> Self {
        Self { errno: Some(errno), ..self }
    }

    /// Takes the errno of an I/O error, if that has one.
    pub fn caused_by(self, cause: &io::Error) -> Self {
        Self { errno: cause.raw_os_error().map(Errno::from_raw), ..self }
    }

    pub fn scope(&self) -> Scope {
        self.scope
    }

    /// What the kernel answered, if the failure came from there.
    pub fn errno(&self) -> Option<Errno> {
        self.errno
    }
}
