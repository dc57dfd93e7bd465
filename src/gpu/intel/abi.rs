//! The types and numbers of Level Zero that the back end uses. A test compares them with the headers.

use std::ffi::c_void;

pub type Handle = *mut c_void;
pub type Status = u32;

pub const RESULT_NOT_READY: Status = 1;
pub const RESULT_ERROR_DEVICE_LOST: Status = 0x7000_0001;
pub const RESULT_ERROR_INSUFFICIENT_PERMISSIONS: Status = 0x7001_0000;
pub const RESULT_ERROR_NOT_AVAILABLE: Status = 0x7001_0001;
pub const RESULT_ERROR_UNINITIALIZED: Status = 0x7800_0001;
pub const RESULT_ERROR_UNSUPPORTED_FEATURE: Status = 0x7800_0003;
pub const RESULT_ERROR_INVALID_ARGUMENT: Status = 0x7800_0004;

pub const INIT_FLAG_GPU_ONLY: u32 = 1;
pub const DEVICE_TYPE_GPU: u32 = 1;
pub const DEVICE_DEBUG_PROPERTY_FLAG_ATTACH: u32 = 1;
pub const DEBUG_REGSET_FLAG_READABLE: u32 = 1;
pub const DEBUG_REGSET_FLAG_WRITEABLE: u32 = 2;

pub const STRUCTURE_TYPE_DEVICE_PROPERTIES: u32 = 3;
pub const STRUCTURE_TYPE_DEVICE_DEBUG_PROPERTIES: u32 = 6;
pub const STRUCTURE_TYPE_DEBUG_MEMORY_SPACE_DESC: u32 = 7;
pub const STRUCTURE_TYPE_DEBUG_REGSET_PROPERTIES: u32 = 8;

pub const DEBUG_MEMORY_SPACE_TYPE_DEFAULT: u32 = 0;
pub const DEBUG_MEMORY_SPACE_TYPE_SLM: u32 = 1;

pub const DEBUG_EVENT_FLAG_NEED_ACK: u32 = 1;
pub const DEBUG_EVENT_TYPE_DETACHED: u32 = 1;
pub const DEBUG_EVENT_TYPE_PROCESS_EXIT: u32 = 3;
pub const DEBUG_EVENT_TYPE_MODULE_LOAD: u32 = 4;
pub const DEBUG_EVENT_TYPE_MODULE_UNLOAD: u32 = 5;
pub const DEBUG_EVENT_TYPE_THREAD_STOPPED: u32 = 6;
pub const DEBUG_EVENT_TYPE_THREAD_UNAVAILABLE: u32 = 7;
pub const DEBUG_EVENT_TYPE_PAGE_FAULT: u32 = 8;

/// A place for one thread, which successive threads take.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(C)]
pub struct Slot {
    pub slice: u32,
    pub subslice: u32,
    pub eu: u32,
    pub thread: u32,
}

impl Slot {
    pub const ALL: Self =
        Self { slice: u32::MAX, subslice: u32::MAX, eu: u32::MAX, thread: u32::MAX };
}

/// What every structure begins with. The second field is a pointer, which is left null.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Head(pub u32, pub usize);

#[repr(C)]
pub struct DeviceProperties {
    pub head: Head,
    pub kind: u32,
    pub vendor: u32,
    pub before: [u32; 8],
    pub threads: u32,
    pub simd_width: u32,
    pub eus: u32,
    pub subslices: u32,
    pub slices: u32,
    pub after: [u64; 4],
    pub name: [u8; 256],
}

#[derive(Default)]
#[repr(C)]
pub struct DebugProperties {
    pub head: Head,
    pub flags: u32,
}

#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct RegisterSet {
    pub head: Head,
    pub kind: u32,
    pub version: u32,
    pub flags: u32,
    pub device_flags: u32,
    pub count: u32,
    pub bits: u32,
    pub bytes: u32,
}

#[repr(C)]
pub struct MemorySpace {
    pub head: Head,
    pub kind: u32,
    pub address: u64,
}

#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Event {
    pub kind: u32,
    pub flags: u32,
    /// A union. For a module: its format, the two ends of its file, and its lowest address. For a
    /// page fault: the address, a mask and the reason.
    pub info: [u64; 4],
}

impl Event {
    pub fn slot(&self) -> Slot {
        let [[slice, subslice], [eu, thread]] =
            [self.info[0], self.info[1]].map(|word| [word as u32, (word >> 32) as u32]);
        Slot { slice, subslice, eu, thread }
    }
}

pub type List<T> = unsafe extern "C" fn(Handle, *mut u32, *mut T) -> Status;
pub type ForSlot = unsafe extern "C" fn(Handle, Slot) -> Status;

pub struct Functions {
    pub init: unsafe extern "C" fn(u32) -> Status,
    pub drivers: unsafe extern "C" fn(*mut u32, *mut Handle) -> Status,
    pub devices: List<Handle>,
    pub tiles: List<Handle>,
    pub properties: unsafe extern "C" fn(Handle, *mut DeviceProperties) -> Status,
    pub debug_properties: unsafe extern "C" fn(Handle, *mut DebugProperties) -> Status,
    pub register_sets: List<RegisterSet>,
    /// Loaders before 1.9 lack this function.
    pub thread_register_sets:
        Option<unsafe extern "C" fn(Handle, Slot, *mut u32, *mut RegisterSet) -> Status>,
    pub attach: unsafe extern "C" fn(Handle, *const u32, *mut Handle) -> Status,
    pub detach: unsafe extern "C" fn(Handle) -> Status,
    pub read_event: unsafe extern "C" fn(Handle, u64, *mut Event) -> Status,
    pub acknowledge: unsafe extern "C" fn(Handle, *const Event) -> Status,
    pub interrupt: ForSlot,
    pub resume: ForSlot,
    pub read_memory:
        unsafe extern "C" fn(Handle, Slot, *const MemorySpace, usize, *mut u8) -> Status,
    pub write_memory:
        unsafe extern "C" fn(Handle, Slot, *const MemorySpace, usize, *const u8) -> Status,
    pub read_registers: unsafe extern "C" fn(Handle, Slot, u32, u32, u32, *mut u8) -> Status,
    pub write_registers: unsafe extern "C" fn(Handle, Slot, u32, u32, u32, *const u8) -> Status,
}
