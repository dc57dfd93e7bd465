//! What a handler answers to a packet, and how a failure is sent.

use crate::debugger;
use crate::logging::printable;

/// Why a packet was not carried out.
#[derive(Debug)]
pub enum Failure {
    /// The server does not know the packet.
    Unknown,
    Malformed,
    Debugger(debugger::Error),
}

impl<T: Into<debugger::Error>> From<T> for Failure {
    fn from(error: T) -> Self {
        Self::Debugger(error.into())
    }
}

pub fn refusal(text: impl Into<String>) -> Failure {
    Failure::Debugger(debugger::Error::Refused(text.into()))
}

/// The body of the reply to a packet. `None` is no reply, or none yet.
pub type Reply = Result<Option<Vec<u8>>, Failure>;

pub fn say(text: impl Into<Vec<u8>>) -> Reply {
    Ok(Some(text.into()))
}

pub fn ok() -> Reply {
    say("OK")
}

/// Turns a field that could not be read into [`Failure::Malformed`].
pub trait Required<T> {
    fn required(self) -> Result<T, Failure>;
}

impl<T> Required<T> for Option<T> {
    fn required(self) -> Result<T, Failure> {
        self.ok_or(Failure::Malformed)
    }
}

/// The body to send for a reply, if any. An error comes with its text if the client `takes_text`.
pub fn encode(reply: Reply, takes_text: bool) -> Option<Vec<u8>> {
    match reply {
        Ok(body) => body,
        Err(Failure::Unknown) => Some(Vec::new()),
        Err(Failure::Debugger(error)) if takes_text => {
            let text = printable(&error.to_string()).replace(['$', '#', '*', '}'], "?");
            Some(format!("E.{text}").into())
        }
        Err(_) => Some("E01".into()),
    }
}
