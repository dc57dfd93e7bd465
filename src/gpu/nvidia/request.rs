//! A call of the CUDA Debugger API as plain data.

use std::os::fd::BorrowedFd;

use serde::{Deserialize, Serialize};

use crate::gpu::Result;

/// Functions by their place in the API's table. A name may move to a new place in a later driver,
/// but a place never changes its meaning.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Function {
    Initialize = 0,
    Finalize = 1,
    SuspendDevice = 2,
    ResumeDevice = 3,
    ReadBrokenWarps = 10,
    ReadValidWarps = 11,
    ReadCodeMemory = 14,
    ReadParamMemory = 17,
    ReadSharedMemory = 18,
    ReadLocalMemory = 19,
    ReadRegister = 20,
    WriteParamMemory = 25,
    WriteSharedMemory = 26,
    WriteLocalMemory = 27,
    WriteRegister = 28,
    GetSmType = 34,
    GetNumSms = 36,
    SetBreakpoint = 60,
    UnsetBreakpoint = 61,
    ReadCallDepth = 67,
    ReadVirtualReturnAddress = 69,
    SetNotifyCallback = 73,
    ReadSyscallCallDepth = 74,
    ClearAttachState = 76,
    AcknowledgeSyncEvents = 79,
    SetKernelLaunchNotificationMode = 89,
    GetNextEvent = 94,
    GetElfImageByHandle = 95,
    ResumeWarpsUntilPc = 96,
    ReadRegisterRange = 98,
    ReadGenericMemory = 99,
    ReadGlobalMemory = 101,
    WriteGlobalMemory = 102,
    RequestCleanupOnDetach = 105,
    ReadPredicates = 106,
    WritePredicates = 107,
    SingleStepWarp65 = 112,
    ReadDeviceExceptionState = 113,
    GetNumUniformRegisters = 114,
    ReadUniformRegisterRange = 115,
    WriteUniformRegister = 116,
    ReadUniformPredicates = 118,
    WriteUniformPredicates = 119,
    GetGridInfo120 = 121,
    GetClusterDim = 122,
    ReadWarpState = 123,
    GetDeviceInfoSizes = 129,
    GetDeviceInfo = 130,
    GetConstBankAddress = 131,
    SingleStepWarp = 132,
    ReadAllVirtualReturnAddresses = 133,
    ReadSmException = 135,
    GetGridInfo = 137,
    ReadWarpResources = 141,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Argument {
    Value(u64),
    /// A pointer to these bytes.
    In(Vec<u8>),
    /// A pointer to so many bytes, which the call fills.
    Out(usize),
    /// The function that tells the server of new events.
    Callback,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Request {
    pub function: Function,
    pub arguments: Vec<Argument>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Answer {
    pub status: u32,
    /// The bytes of each [`Argument::Out`].
    pub outputs: Vec<Vec<u8>>,
}

impl Answer {
    /// Without the zeros at the end of each output, which may be megabytes.
    pub fn trimmed(mut self) -> Self {
        for bytes in &mut self.outputs {
            bytes.truncate(bytes.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1));
        }
        self
    }

    /// With outputs of the sizes that were asked for.
    pub fn padded(self, request: &Request) -> Self {
        let mut outputs = self.outputs.into_iter();
        let pad = |argument: &Argument| {
            let Argument::Out(size) = argument else { return None };
            let mut bytes = outputs.next().unwrap_or_default();
            bytes.resize(*size, 0);
            Some(bytes)
        };
        Self { status: self.status, outputs: request.arguments.iter().filter_map(pad).collect() }
    }
}

pub mod status {
    pub const OK: u32 = 0;
    #[cfg(any(test, debug_assertions))]
    pub const BAD_ACCESS: u32 = 8;
    pub const ALREADY_SUSPENDED: u32 = 0xf;
    pub const ALREADY_RUNNING: u32 = 0x10;
    pub const NO_EVENT: u32 = 0x16;
    pub const INVALID_CONTEXT: u32 = 0x1d;
    pub const ATTACH_NOT_POSSIBLE: u32 = 0x28;
    pub const WARP_RESUME_NOT_POSSIBLE: u32 = 0x29;
    pub const NOT_SUPPORTED: u32 = 0x2e;

    /// Whether the driver is of no more use after this.
    pub fn is_fatal(status: u32) -> bool {
        matches!(status, 0xa | 0x1c)
    }

    pub fn meaning(status: u32) -> String {
        let text = match status {
            4 => "bad arguments",
            5 => "not initialized",
            7 | 8 | 0x12 | 0x1e => "no such memory",
            0xa => "internal error",
            0xd => "no such warp",
            0xe => "no such lane",
            0x10 => "the device is running",
            0x13 | 0x20 => "incompatible driver",
            0x14 => "initialization failed",
            0x17 | 0x18 => "the GPU drives a display, which forbids stopping it",
            0x1c => "lost contact with the program",
            0x27 => "no GPU is available",
            0x28 => "attaching is not possible now, or the program is a client of MPS",
            NOT_SUPPORTED => "not supported",
            _ => "error",
        };
        format!("{text} ({status:#x})")
    }
}

/// What answers requests.
pub trait Driver {
    /// Makes one call. An error means that there will be no more answers.
    fn call(&mut self, request: Request) -> Result<Answer>;

    /// Makes the calls in order, at less cost than one by one if it can.
    fn call_all(&mut self, requests: Vec<Request>) -> Result<Vec<Answer>> {
        requests.into_iter().map(|request| self.call(request)).collect()
    }

    /// A descriptor that becomes readable when there may be an event.
    fn notifier(&self) -> Option<BorrowedFd<'_>>;

    /// Whether there may be a new event. Asking clears the notifier.
    fn take_notification(&mut self) -> bool;

    /// Whether there is an event that the notifier will not tell of.
    fn is_ready(&self) -> bool {
        false
    }
}

#[cfg(test)]
pub mod fake {
    use super::*;

    /// Answers with a function, and has no events.
    pub struct Fake(pub fn(Request) -> Answer);

    impl Driver for Fake {
        fn call(&mut self, request: Request) -> Result<Answer> {
            Ok(self.0(request))
        }

        fn notifier(&self) -> Option<BorrowedFd<'_>> {
            None
        }

        fn take_notification(&mut self) -> bool {
            false
        }
    }
}
