//! C expressions over a lane's variables, evaluated in the server.
//!
//! Names and types come from a shadow's own debug information, and locations from its x86 disguise, so
//! an expression means what it does to gdb. What gdb might evaluate in another way is refused.
//! `syntax` parses, `symbols` and `types` read the shadow, `compiler` checks, and a `tree` is evaluated.

mod compiler;
mod number;
mod operator;
mod symbols;
mod syntax;
mod tree;
mod types;

pub use compiler::{Array, Expression, Indexed, Meaning};
pub use number::{Number, Value};
pub(super) use symbols::Symbols;
pub use symbols::{FunctionId, Scope};
pub use syntax::Syntax;
pub use tree::{Context, Rounding};

/// Why the server does not evaluate an expression.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("there is no variable \"{0}\" here")]
    UnknownName(String),
    #[error("{0}")]
    Other(String),
}

type Result<T> = std::result::Result<T, Error>;

fn refuse<T>(why: impl Into<String>) -> Result<T> {
    Err(Error::Other(why.into()))
}

impl From<gimli::Error> for Error {
    fn from(error: gimli::Error) -> Self {
        Self::Other(format!("the debug information cannot be read: {error}"))
    }
}
