//! The interrupts that have been sent to a session's GPUs, and not yet answered.

use super::abi;
use super::loader::AttachedGpu;
use crate::gpu::Result;

/// Where one GPU stands with its interrupt.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Interrupt {
    #[default]
    None,
    Sent,
    /// Threads have been resumed since the interrupt was sent.
    Outdated,
    /// The interrupt is outdated, and another is to follow its answer.
    Repeat,
}

impl Interrupt {
    /// Has all of a GPU's threads stopped, now or after the answer to an outdated interrupt.
    /// Returns whether an interrupt has gone out just now.
    pub fn request(&mut self, gpu: &AttachedGpu) -> Result<bool> {
        *self = match self {
            Self::Sent | Self::Repeat => return Ok(false),
            Self::Outdated => Self::Repeat,
            Self::None => match gpu.interrupt_all() {
                Ok(()) => Self::Sent,
                Err(failure) => match failure.status {
                    abi::RESULT_NOT_READY => Self::Repeat,
                    // Every slot has a thread that has stopped.
                    abi::RESULT_ERROR_NOT_AVAILABLE => Self::None,
                    _ => return Err(failure.into()),
                },
            },
        };
        Ok(*self == Self::Sent)
    }

    /// Whether the driver has yet to answer, whether the answer is still wanted or not.
    pub fn is_pending(self) -> bool {
        self != Self::None
    }

    /// Whether the session waits for the answer.
    pub fn is_awaited(self) -> bool {
        matches!(self, Self::Sent | Self::Repeat)
    }

    /// Takes in that threads are being resumed.
    pub fn outdate(&mut self) {
        if self.is_pending() {
            *self = Self::Outdated;
        }
    }

    /// Makes the answer to a pending interrupt wanted again, with no other interrupt to follow.
    pub fn await_last(&mut self) {
        if self.is_pending() {
            *self = Self::Sent;
        }
    }
}
