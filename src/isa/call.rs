//! A call of a function in one lane, which the server interprets while the wave stays as it is.

use std::rc::Rc;

use super::shape::{ResultPart, ResultPlace, Shape};
use super::{Error, Function, Lane, Result, WaveState};

/// The most instructions that a call may execute.
pub const MAX_INSTRUCTIONS: u32 = 5_000_000;
/// The bytes of stack that a call has for itself.
pub const STACK_SIZE: u32 = 1 << 16;

pub struct Call<'a> {
    pub function: &'a Function,
    pub bias: u64,
    pub lane: Lane,
    pub arguments: &'a [Argument],
    /// `None` for `void`.
    pub result: Option<(&'a ResultPlace, &'a Shape)>,
}

pub struct Argument {
    pub shape: Rc<Shape>,
    /// As in memory, but an integer has been extended to at least a word.
    pub bytes: Vec<u8>,
}

/// All that a call sees beyond its own registers and frames. Addresses are the lane's generic ones.
pub trait Caller {
    /// The lane's wave, which is only to be read.
    fn wave(&mut self) -> &mut dyn WaveState;

    fn load(&mut self, address: u64, buffer: &mut [u8]) -> Result<()>;

    /// Fails with [`Refusal::Stores`] for all but the temporaries that the client has made.
    fn store(&mut self, address: u64, data: &[u8]) -> Result<()>;
}

/// Why a function is not interpreted to its end.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("it would store to {0:#x}, outside its own frames")]
    Stores(u64),
    #[error("it would change shared or global memory")]
    ChangesMemory,
    #[error("it waits for other lanes, or uses their values")]
    NeedsOtherLanes,
    #[error("it has not returned after {MAX_INSTRUCTIONS} instructions")]
    TakesTooLong,
    #[error("it needs more than {STACK_SIZE} bytes of stack")]
    Overflows,
    #[error("it traps, as at a failed assertion")]
    Traps,
    #[error("it calls code outside its own code object, as printf and malloc may")]
    Leaves,
    #[error("it has an instruction that the server does not interpret, at {0:#x}")]
    UnknownInstruction(u64),
    #[error("the server does not know how its arguments are passed")]
    UnknownArguments,
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal.to_string())
    }
}

/// Puts together a result of this size from the registers that have its parts.
pub fn gather(
    parts: &[ResultPart],
    size: u64,
    mut read: impl FnMut(&ResultPart) -> Result<u64>,
) -> Result<Vec<u8>> {
    let mut bytes = vec![0; size as usize];
    for part in parts {
        let room = bytes.iter_mut().take(part.bytes.end as usize).skip(part.bytes.start as usize);
        room.zip(read(part)?.to_le_bytes()).for_each(|(to, byte)| *to = byte);
    }
    Ok(bytes)
}
