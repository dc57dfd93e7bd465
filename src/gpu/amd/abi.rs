//! The part of amd-dbgapi's C interface that we use. It is the same from 0.70 on, but for the
//! callbacks and [`ConvertInProcess`]. `tests/rocm` reads this file, and checks each item against AMD's header.
#![allow(unsafe_code)]

use std::ffi::{c_char, c_void};
use std::marker::PhantomData;

pub type Status = i32;

pub const STATUS_SUCCESS: Status = 0;
pub const STATUS_FATAL: Status = -2;
pub const STATUS_ERROR_NOT_AVAILABLE: Status = -4;
pub const STATUS_ERROR_RESTRICTION: Status = -10;
pub const STATUS_ERROR_ILLEGAL_INSTRUCTION: Status = -13;
pub const STATUS_ERROR_INVALID_WAVE_ID: Status = -21;
pub const STATUS_ERROR_DISPLACED_STEPPING_BUFFER_NOT_AVAILABLE: Status = -27;
pub const STATUS_ERROR_NO_WATCHPOINT_AVAILABLE: Status = -31;
pub const STATUS_ERROR_MEMORY_ACCESS: Status = -37;

pub const LOG_LEVEL_WARNING: u32 = 2;
pub const CLIENT_PROCESS_INFO_OS_PID: u32 = 1;
pub const LANE_NONE: u32 = 0xffff_ffff;
pub const ADDRESS_SPACE_GLOBAL: AddressSpaceId = AddressSpaceId(1);

pub const PROGRESS_NORMAL: u32 = 0;
pub const PROGRESS_NO_FORWARD: u32 = 1;
pub const WAVE_CREATION_NORMAL: u32 = 0;
pub const WAVE_CREATION_STOP: u32 = 1;
pub const RESUME_MODE_NORMAL: u32 = 0;
pub const RESUME_MODE_SINGLE_STEP: u32 = 1;
pub const MEMORY_PRECISION_PRECISE: u32 = 1;
pub const BREAKPOINT_ACTION_HALT: u32 = 2;

pub const AGENT_STATE_SUPPORTED: u32 = 1;
pub const RUNTIME_STATE_LOADED_SUCCESS: u32 = 1;
pub const RUNTIME_STATE_LOADED_ERROR_RESTRICTION: u32 = 3;

pub const WATCHPOINT_KIND_LOAD: u32 = 1;
pub const WATCHPOINT_KIND_STORE_AND_RMW: u32 = 2;
pub const WATCHPOINT_KIND_ALL: u32 = 4;

pub const EVENT_KIND_NONE: u32 = 0;
pub const EVENT_KIND_WAVE_STOP: u32 = 1;
pub const EVENT_KIND_WAVE_COMMAND_TERMINATED: u32 = 2;
pub const EVENT_KIND_CODE_OBJECT_LIST_UPDATED: u32 = 3;
pub const EVENT_KIND_BREAKPOINT_RESUME: u32 = 4;
pub const EVENT_KIND_RUNTIME: u32 = 5;

pub const WAVE_STOP_REASON_BREAKPOINT: u32 = 1 << 0;
pub const WAVE_STOP_REASON_WATCHPOINT: u32 = 1 << 1;
pub const WAVE_STOP_REASON_SINGLE_STEP: u32 = 1 << 2;
pub const WAVE_STOP_REASON_FP_INPUT_DENORMAL: u32 = 1 << 3;
pub const WAVE_STOP_REASON_FP_DIVIDE_BY_0: u32 = 1 << 4;
pub const WAVE_STOP_REASON_FP_OVERFLOW: u32 = 1 << 5;
pub const WAVE_STOP_REASON_FP_UNDERFLOW: u32 = 1 << 6;
pub const WAVE_STOP_REASON_FP_INEXACT: u32 = 1 << 7;
pub const WAVE_STOP_REASON_FP_INVALID_OPERATION: u32 = 1 << 8;
pub const WAVE_STOP_REASON_INT_DIVIDE_BY_0: u32 = 1 << 9;
pub const WAVE_STOP_REASON_DEBUG_TRAP: u32 = 1 << 10;
pub const WAVE_STOP_REASON_ASSERT_TRAP: u32 = 1 << 11;
pub const WAVE_STOP_REASON_TRAP: u32 = 1 << 12;
pub const WAVE_STOP_REASON_MEMORY_VIOLATION: u32 = 1 << 13;
pub const WAVE_STOP_REASON_ADDRESS_ERROR: u32 = 1 << 14;
pub const WAVE_STOP_REASON_ILLEGAL_INSTRUCTION: u32 = 1 << 15;
pub const WAVE_STOP_REASON_ECC_ERROR: u32 = 1 << 16;
pub const WAVE_STOP_REASON_FATAL_HALT: u32 = 1 << 17;

pub const EXCEPTION_WAVE_ABORT: i32 = 1 << 0;
pub const EXCEPTION_WAVE_TRAP: i32 = 1 << 1;
pub const EXCEPTION_WAVE_MATH_ERROR: i32 = 1 << 2;
pub const EXCEPTION_WAVE_ILLEGAL_INSTRUCTION: i32 = 1 << 3;
pub const EXCEPTION_WAVE_MEMORY_VIOLATION: i32 = 1 << 4;
pub const EXCEPTION_WAVE_ADDRESS_ERROR: i32 = 1 << 5;

/// A question about an `Of`, whose answer is a `T`. Any bytes make a valid `T`.
pub struct Query<Of, T>(u32, PhantomData<(Of, T)>);

impl<Of, T> Query<Of, T> {
    pub const fn number(&self) -> u32 {
        self.0
    }
}

const fn query<Of, T>(number: u32) -> Query<Of, T> {
    Query(number, PhantomData)
}

pub const ARCHITECTURE_INFO_BREAKPOINT_INSTRUCTION_SIZE: Query<ArchitectureId, u64> = query(5);
pub const ARCHITECTURE_INFO_BREAKPOINT_INSTRUCTION: Query<ArchitectureId, Given<u8>> = query(6);
pub const ARCHITECTURE_INFO_BREAKPOINT_INSTRUCTION_PC_ADJUST: Query<ArchitectureId, u64> = query(7);
pub const ARCHITECTURE_INFO_PC_REGISTER: Query<ArchitectureId, RegisterId> = query(8);
pub const ARCHITECTURE_INFO_ELF_AMDGPU_MACHINE: Query<ArchitectureId, u32> = query(2);
pub const ARCHITECTURE_INFO_LARGEST_INSTRUCTION_SIZE: Query<ArchitectureId, u64> = query(3);
pub const PROCESS_INFO_NOTIFIER: Query<ProcessId, i32> = query(1);
pub const PROCESS_INFO_WATCHPOINT_COUNT: Query<ProcessId, usize> = query(2);
pub const PROCESS_INFO_PRECISE_MEMORY_SUPPORTED: Query<ProcessId, u32> = query(4);
pub const AGENT_INFO_NAME: Query<AgentId, Given<c_char>> = query(2);
pub const AGENT_INFO_ARCHITECTURE: Query<AgentId, ArchitectureId> = query(3);
pub const AGENT_INFO_STATE: Query<AgentId, u32> = query(4);
pub const CODE_OBJECT_INFO_URI_NAME: Query<CodeObjectId, Given<c_char>> = query(2);
pub const CODE_OBJECT_INFO_LOAD_ADDRESS: Query<CodeObjectId, isize> = query(3);
pub const DISPATCH_INFO_WORKGROUP_SIZES: Query<DispatchId, [u16; 3]> = query(10);
pub const DISPATCH_INFO_GRID_SIZES: Query<DispatchId, [u32; 3]> = query(11);
pub const DISPATCH_INFO_GROUP_SEGMENT_SIZE: Query<DispatchId, u64> = query(13);
pub const DISPATCH_INFO_KERNEL_ARGUMENT_SEGMENT_ADDRESS: Query<DispatchId, u64> = query(14);
pub const DISPATCH_INFO_KERNEL_DESCRIPTOR_ADDRESS: Query<DispatchId, u64> = query(15);
pub const DISPATCH_INFO_KERNEL_CODE_ENTRY_ADDRESS: Query<DispatchId, u64> = query(16);
pub const WAVE_INFO_STOP_REASON: Query<WaveId, u32> = query(2);
pub const WAVE_INFO_WATCHPOINTS: Query<WaveId, WatchpointList> = query(3);
pub const WAVE_INFO_DISPATCH: Query<WaveId, DispatchId> = query(5);
pub const WAVE_INFO_ARCHITECTURE: Query<WaveId, ArchitectureId> = query(9);
pub const WAVE_INFO_PC: Query<WaveId, u64> = query(10);
pub const WAVE_INFO_EXEC_MASK: Query<WaveId, u64> = query(11);
pub const WAVE_INFO_WORKGROUP_COORD: Query<WaveId, [u32; 3]> = query(12);
pub const WAVE_INFO_WAVE_NUMBER_IN_WORKGROUP: Query<WaveId, u32> = query(13);
pub const WAVE_INFO_LANE_COUNT: Query<WaveId, usize> = query(14);
pub const WATCHPOINT_INFO_ADDRESS: Query<WatchpointId, u64> = query(2);
pub const WATCHPOINT_INFO_SIZE: Query<WatchpointId, u64> = query(3);
pub const REGISTER_INFO_NAME: Query<RegisterId, Given<c_char>> = query(2);
pub const REGISTER_INFO_SIZE: Query<RegisterId, u64> = query(3);
pub const EVENT_INFO_WAVE: Query<EventId, WaveId> = query(3);
pub const EVENT_INFO_RUNTIME_STATE: Query<EventId, u32> = query(6);

pub type Getter<Of> = unsafe extern "C" fn(Of, u32, usize, *mut c_void) -> Status;

/// A kind of handle that a [`Query`] can be about.
pub trait Subject: Copy {
    fn getter(functions: &Functions) -> Getter<Self>;
}

macro_rules! handles {
    ($($name:ident $(by $getter:ident)?,)*) => {$(
        #[repr(C)]
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub u64);

        $(impl Subject for $name {
            fn getter(functions: &Functions) -> Getter<Self> {
                functions.$getter
            }
        })?
    )*};
}

handles! {
    AddressSpaceId,
    AgentId by agent_get_info,
    ArchitectureId by architecture_get_info,
    BreakpointId,
    CodeObjectId by code_object_get_info,
    DispatchId by dispatch_get_info,
    DisplacedSteppingId,
    EventId by event_get_info,
    ProcessId by process_get_info,
    RegisterId by register_get_info,
    WatchpointId by watchpoint_get_info,
    WaveId by wave_get_info,
}

/// Memory that the library has taken from [`Callbacks::allocate_memory`], and that is now ours.
#[repr(transparent)]
#[derive(Default)]
pub struct Given<T>(pub *mut T);

#[repr(C)]
#[derive(Default)]
pub struct WatchpointList {
    pub count: usize,
    pub watchpoint_ids: Given<WatchpointId>,
}

pub type ClientProcessId = *mut c_void;
pub type ClientThreadId = *mut c_void;
pub type SymbolizerId = *mut c_void;
pub type Symbolizer = Option<unsafe extern "C" fn(SymbolizerId, u64, *mut *mut c_char) -> Status>;

/// The client's callbacks, from version 0.76.
#[repr(C)]
#[derive(Clone, Copy)]
#[rustfmt::skip]
pub struct Callbacks {
    pub allocate_memory: unsafe extern "C" fn(usize) -> *mut c_void,
    pub deallocate_memory: unsafe extern "C" fn(*mut c_void),
    pub client_process_get_info: unsafe extern "C" fn(ClientProcessId, u32, usize, *mut c_void) -> Status,
    pub insert_breakpoint: unsafe extern "C" fn(ClientProcessId, u64, BreakpointId) -> Status,
    pub remove_breakpoint: unsafe extern "C" fn(ClientProcessId, BreakpointId) -> Status,
    pub xfer_global_memory: unsafe extern "C" fn(ClientProcessId, u64, *mut u64, *mut c_void, *const c_void) -> Status,
    pub log_message: unsafe extern "C" fn(u32, *const c_char),
}

/// The client's callbacks, up to version 0.71.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct OldCallbacks {
    pub allocate_memory: unsafe extern "C" fn(usize) -> *mut c_void,
    pub deallocate_memory: unsafe extern "C" fn(*mut c_void),
    pub get_os_pid: unsafe extern "C" fn(ClientProcessId, *mut i32) -> Status,
    pub insert_breakpoint: unsafe extern "C" fn(ClientProcessId, u64, BreakpointId) -> Status,
    pub remove_breakpoint: unsafe extern "C" fn(ClientProcessId, BreakpointId) -> Status,
    pub log_message: unsafe extern "C" fn(u32, *const c_char),
}

/// `amd_dbgapi_get_version`, the only function that every version has alike.
pub type GetVersion = unsafe extern "C" fn(*mut u32, *mut u32, *mut u32);

/// `amd_dbgapi_convert_address_space`, from version 0.81.
#[rustfmt::skip]
pub type ConvertInProcess = unsafe extern "C" fn(ProcessId, WaveId, u32, AddressSpaceId, u64, AddressSpaceId, *mut u64, *mut u64) -> Status;

macro_rules! functions {
    ($(fn $name:ident($($argument:ty),*) $(-> $result:ty)?;)*) => {
        pub struct Functions {
            $(pub $name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*
        }

        impl Functions {
            /// Looks the functions up. Fails with the name of one that is missing.
            ///
            /// # Safety
            /// The library must be a version of amd-dbgapi that this file describes.
            pub unsafe fn find(library: &'static libloading::Library) -> Result<Self, &'static str> {
                Ok(Self {$($name: {
                    let name = concat!("amd_dbgapi_", stringify!($name));
                    // SAFETY: the caller vouches for the type, and the library stays loaded.
                    *unsafe { library.get(name) }.map_err(|_| name)?
                },)*})
            }
        }
    };
}

functions! {
    fn initialize(*mut Callbacks) -> Status;
    fn finalize() -> Status;
    fn set_log_level(u32);
    fn get_status_string(Status, *mut *const c_char) -> Status;
    fn get_architecture(u32, *mut ArchitectureId) -> Status;
    fn disassemble_instruction(ArchitectureId, u64, *mut u64, *const c_void, *mut *mut c_char, SymbolizerId, Symbolizer) -> Status;
    fn dwarf_address_space_to_address_space(ArchitectureId, u64, *mut AddressSpaceId) -> Status;
    fn process_attach(ClientProcessId, *mut ProcessId) -> Status;
    fn process_detach(ProcessId) -> Status;
    fn process_set_progress(ProcessId, u32) -> Status;
    fn process_set_wave_creation(ProcessId, u32) -> Status;
    fn set_memory_precision(ProcessId, u32) -> Status;
    fn process_next_pending_event(ProcessId, *mut EventId, *mut u32) -> Status;
    fn event_processed(EventId) -> Status;
    fn report_breakpoint_hit(BreakpointId, ClientThreadId, *mut u32) -> Status;
    fn process_agent_list(ProcessId, *mut usize, *mut *mut AgentId, *mut u32) -> Status;
    fn process_code_object_list(ProcessId, *mut usize, *mut *mut CodeObjectId, *mut u32) -> Status;
    fn process_wave_list(ProcessId, *mut usize, *mut *mut WaveId, *mut u32) -> Status;
    fn wave_register_list(WaveId, *mut usize, *mut *mut RegisterId) -> Status;
    fn wave_stop(WaveId) -> Status;
    fn wave_resume(WaveId, u32, i32) -> Status;
    fn displaced_stepping_start(WaveId, *const c_void, *mut DisplacedSteppingId) -> Status;
    fn displaced_stepping_complete(WaveId, DisplacedSteppingId) -> Status;
    fn read_register(WaveId, RegisterId, u64, u64, *mut c_void) -> Status;
    fn write_register(WaveId, RegisterId, u64, u64, *const c_void) -> Status;
    fn read_memory(ProcessId, WaveId, u32, AddressSpaceId, u64, *mut u64, *mut c_void) -> Status;
    fn write_memory(ProcessId, WaveId, u32, AddressSpaceId, u64, *mut u64, *const c_void) -> Status;
    fn convert_address_space(WaveId, u32, AddressSpaceId, u64, AddressSpaceId, *mut u64, *mut u64) -> Status;
    fn set_watchpoint(ProcessId, u64, u64, u32, *mut WatchpointId) -> Status;
    fn remove_watchpoint(WatchpointId) -> Status;
    fn agent_get_info(AgentId, u32, usize, *mut c_void) -> Status;
    fn architecture_get_info(ArchitectureId, u32, usize, *mut c_void) -> Status;
    fn code_object_get_info(CodeObjectId, u32, usize, *mut c_void) -> Status;
    fn dispatch_get_info(DispatchId, u32, usize, *mut c_void) -> Status;
    fn event_get_info(EventId, u32, usize, *mut c_void) -> Status;
    fn process_get_info(ProcessId, u32, usize, *mut c_void) -> Status;
    fn register_get_info(RegisterId, u32, usize, *mut c_void) -> Status;
    fn watchpoint_get_info(WatchpointId, u32, usize, *mut c_void) -> Status;
    fn wave_get_info(WaveId, u32, usize, *mut c_void) -> Status;
}
