//! A call of the CUDA Debugger API as plain data.

use std::os::fd::BorrowedFd;

use crate::gpu::Result;

/// Functions by their place in the API's table. A name may move to a new place in a later driver,
/// but a place never changes its meaning.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Function {
    Initialize = 0,
    Finalize = 1,
    SuspendDevice = 2,
    ResumeDevice = 3,
    ReadCodeMemory = 14,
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
    SetNotifyCallback = 73,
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
    ReadDeviceExceptionState = 113,
    ReadUniformRegisterRange = 115,
    WriteUniformRegister = 116,
    ReadUniformPredicates = 118,
    WriteUniformPredicates = 119,
    GetDeviceInfoSizes = 129,
    GetDeviceInfo = 130,
    GetConstBankAddress = 131,
    SingleStepWarp = 132,
    ReadAllVirtualReturnAddresses = 133,
    ReadSmException = 135,
    GetGridInfo = 137,
    ReadWarpResources = 141,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Argument {
    Value(u64),
    /// A pointer to these bytes.
    In(Vec<u8>),
    /// A pointer to so many bytes, which the call fills.
    Out(usize),
    /// The function that tells the server of new events.
    Callback,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Request {
    pub function: Function,
    pub arguments: Vec<Argument>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Answer {
    pub status: u32,
    /// The bytes of each [`Argument::Out`].
    pub outputs: Vec<Vec<u8>>,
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
            0x28 => "attaching is not possible now",
            0x2e => "not supported",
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
