//! The debugger as gdbstub sees it: one thread, which is whichever the client has selected.

use std::convert::Infallible;
use std::num::NonZeroUsize;

use gdbstub::arch::{Arch, RegId};
use gdbstub::target::ext::base::BaseOps;
use gdbstub::target::ext::base::single_register_access::{
    SingleRegisterAccess, SingleRegisterAccessOps,
};
use gdbstub::target::ext::base::singlethread::SingleThreadBase;
use gdbstub::target::ext::breakpoints::{
    Breakpoints, BreakpointsOps, HwWatchpoint, HwWatchpointOps, WatchKind,
};
use gdbstub::target::ext::catch_syscalls::{CatchSyscalls, CatchSyscallsOps, SyscallNumbers};
use gdbstub::target::ext::{
    auxv, exec_file, host_io, libraries, memory_map, target_description_xml_override as description,
};
use gdbstub::target::{TargetError, TargetResult};

use super::files::Files;
use crate::client::Client;
use crate::debugger::{self, Debugger, Syscalls, Watchpoint};
use crate::gpu::Access;
use crate::host::ThreadId;

/// The debugger and the present client's view of it.
pub struct Target {
    pub debugger: Debugger,
    pub client: Client,
    pub files: Files,
    /// The `qXfer` object that is being read.
    pub object: Vec<u8>,
    pub object_name: String,
    /// Why the last request failed, which gdbstub cannot pass on.
    pub(super) error: Option<debugger::Error>,
    /// The size of the register last asked for, if it has no value.
    pub(super) unavailable: Option<usize>,
}

/// Sizes come from each process's description, so gdbstub handles registers as plain bytes.
pub enum AnyArch {}

impl Arch for AnyArch {
    type Usize = u64;
    type Registers = Registers;
    type BreakpointKind = usize;
    type RegId = Number;
}

/// The bytes of a `g` or `G` packet, with `None` in a register that has no value.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Registers(Vec<Option<u8>>);

impl gdbstub::arch::Registers for Registers {
    type ProgramCounter = u64;

    /// gdbstub needs this only to resume, which it never does here.
    fn pc(&self) -> u64 {
        0
    }

    fn gdb_serialize(&self, write_byte: impl FnMut(Option<u8>)) {
        self.0.iter().copied().for_each(write_byte);
    }

    fn gdb_deserialize(&mut self, bytes: &[u8]) -> Result<(), ()> {
        self.0 = bytes.iter().copied().map(Some).collect();
        Ok(())
    }
}

#[derive(Debug)]
pub struct Number(usize);

impl RegId for Number {
    fn from_raw_id(id: usize) -> Option<(Self, Option<NonZeroUsize>)> {
        Some((Self(id), None))
    }
}

impl Target {
    pub fn new(mut debugger: Debugger, lists_lanes: bool) -> Self {
        Self {
            client: Client::new(lists_lanes),
            files: Files::new(&mut debugger),
            debugger,
            object: Vec::new(),
            object_name: String::new(),
            error: None,
            unavailable: None,
        }
    }

    /// The thread that the client has selected.
    pub fn selected(&mut self) -> debugger::Result<ThreadId> {
        self.client.selected(&self.debugger)
    }

    fn with_thread<T>(
        &mut self,
        work: impl FnOnce(&mut Client, &mut Debugger, ThreadId) -> debugger::Result<T>,
    ) -> TargetResult<T, Self> {
        let result =
            self.selected().and_then(|thread| work(&mut self.client, &mut self.debugger, thread));
        result.map_err(|error| {
            self.error = Some(error);
            TargetError::NonFatal
        })
    }

    pub fn piece(&self, offset: u64, length: usize) -> &[u8] {
        let rest = self.object.get(offset as usize..).unwrap_or_default();
        &rest[..length.min(rest.len())]
    }

    fn copy_piece(
        &self,
        offset: u64,
        length: usize,
        buffer: &mut [u8],
    ) -> TargetResult<usize, Self> {
        let piece = self.piece(offset, length);
        buffer.get_mut(..piece.len()).ok_or(TargetError::NonFatal)?.copy_from_slice(piece);
        Ok(piece.len())
    }
}

impl Drop for Target {
    /// No way out of the server, a panic included, may leave a thread in the middle of gdb's work.
    fn drop(&mut self) {
        self.client.roll_back(&mut self.debugger);
    }
}

impl gdbstub::target::Target for Target {
    type Arch = AnyArch;
    type Error = Infallible;

    fn base_ops(&mut self) -> BaseOps<'_, AnyArch, Infallible> {
        BaseOps::SingleThread(self)
    }

    /// The handlers set breakpoints, and gdbstub sees none.
    fn guard_rail_implicit_sw_breakpoints(&self) -> bool {
        true
    }

    fn use_rle(&self) -> bool {
        false
    }

    fn support_breakpoints(&mut self) -> Option<BreakpointsOps<'_, Self>> {
        Some(self)
    }

    fn support_catch_syscalls(&mut self) -> Option<CatchSyscallsOps<'_, Self>> {
        Some(self)
    }

    fn support_host_io(&mut self) -> Option<host_io::HostIoOps<'_, Self>> {
        Some(self)
    }

    fn support_target_description_xml_override(
        &mut self,
    ) -> Option<description::TargetDescriptionXmlOverrideOps<'_, Self>> {
        Some(self)
    }

    fn support_auxv(&mut self) -> Option<auxv::AuxvOps<'_, Self>> {
        Some(self)
    }

    fn support_exec_file(&mut self) -> Option<exec_file::ExecFileOps<'_, Self>> {
        Some(self)
    }

    fn support_libraries_svr4(&mut self) -> Option<libraries::LibrariesSvr4Ops<'_, Self>> {
        Some(self)
    }

    fn support_memory_map(&mut self) -> Option<memory_map::MemoryMapOps<'_, Self>> {
        Some(self)
    }
}

impl SingleThreadBase for Target {
    fn read_registers(&mut self, registers: &mut Registers) -> TargetResult<(), Self> {
        self.with_thread(|client, debugger, thread| {
            client.accept_edit(debugger, thread);
            let description = debugger.description(Some(thread.pid));
            for (number, register) in description.bulk(client.quirks.reads_xml).iter().enumerate() {
                match client.read_register(debugger, thread, number)? {
                    Some(value) => registers.0.extend(value.into_iter().map(Some)),
                    None => registers.0.extend(std::iter::repeat_n(None, register.size)),
                }
            }
            Ok(())
        })
    }

    /// Writes only the registers that have changed, so that `G` serves for a wave's lane too.
    fn write_registers(&mut self, registers: &Registers) -> TargetResult<(), Self> {
        let bytes: Vec<u8> = registers.0.iter().flatten().copied().collect();
        self.with_thread(|client, debugger, thread| {
            let mut rest = &bytes[..];
            for (number, register) in
                debugger.description(Some(thread.pid)).registers.iter().enumerate()
            {
                let Some(value) = rest.split_off(..register.size) else { break };
                if client.read_register(debugger, thread, number)?.is_some_and(|old| old != value) {
                    client.write_register(debugger, thread, number, value)?;
                }
            }
            Ok(())
        })
    }

    fn read_addrs(&mut self, address: u64, buffer: &mut [u8]) -> TargetResult<usize, Self> {
        self.with_thread(|client, debugger, _| client.read_memory(debugger, address, buffer))
    }

    fn write_addrs(&mut self, address: u64, data: &[u8]) -> TargetResult<(), Self> {
        self.with_thread(|client, debugger, _| client.write_memory(debugger, address, data))
    }

    fn support_single_register_access(&mut self) -> Option<SingleRegisterAccessOps<'_, (), Self>> {
        Some(self)
    }
}

impl SingleRegisterAccess<()> for Target {
    fn read_register(
        &mut self,
        (): (),
        Number(number): Number,
        buffer: &mut [u8],
    ) -> TargetResult<usize, Self> {
        let (value, size) = self.with_thread(|client, debugger, thread| {
            client.accept_edit(debugger, thread);
            let value = client.read_register(debugger, thread, number)?;
            Ok((value, debugger.description(Some(thread.pid)).registers[number].size))
        })?;
        let Some(value) = value else {
            self.unavailable = Some(size);
            return Err(TargetError::NonFatal);
        };
        buffer.get_mut(..size).ok_or(TargetError::NonFatal)?.copy_from_slice(&value);
        Ok(size)
    }

    fn write_register(
        &mut self,
        (): (),
        Number(number): Number,
        value: &[u8],
    ) -> TargetResult<(), Self> {
        self.with_thread(|client, debugger, thread| {
            client.write_register(debugger, thread, number, value)
        })
    }
}

impl Breakpoints for Target {
    fn support_hw_watchpoint(&mut self) -> Option<HwWatchpointOps<'_, Self>> {
        Some(self)
    }
}

fn watchpoint(address: u64, length: u64, kind: WatchKind) -> Watchpoint {
    let access = match kind {
        WatchKind::Write => Access::Write,
        WatchKind::Read => Access::Read,
        WatchKind::ReadWrite => Access::Any,
    };
    Watchpoint { access, address, length }
}

impl HwWatchpoint for Target {
    fn add_hw_watchpoint(
        &mut self,
        address: u64,
        length: u64,
        kind: WatchKind,
    ) -> TargetResult<bool, Self> {
        let watchpoint = watchpoint(address, length, kind);
        self.with_thread(|client, debugger, _| client.insert_watchpoint(debugger, watchpoint))?;
        Ok(true)
    }

    fn remove_hw_watchpoint(
        &mut self,
        address: u64,
        length: u64,
        kind: WatchKind,
    ) -> TargetResult<bool, Self> {
        let watchpoint = watchpoint(address, length, kind);
        self.with_thread(|client, debugger, _| client.remove_watchpoint(debugger, watchpoint))?;
        Ok(true)
    }
}

impl CatchSyscalls for Target {
    fn enable_catch_syscalls(
        &mut self,
        filter: Option<SyscallNumbers<'_, u64>>,
    ) -> TargetResult<(), Self> {
        let syscalls = filter.map_or(Syscalls::All, |numbers| Syscalls::Only(numbers.collect()));
        self.with_thread(|_, debugger, thread| debugger.catch_syscalls(thread.pid, syscalls))
    }

    fn disable_catch_syscalls(&mut self) -> TargetResult<(), Self> {
        self.with_thread(|_, debugger, thread| debugger.catch_syscalls(thread.pid, Syscalls::None))
    }
}

impl description::TargetDescriptionXmlOverride for Target {
    fn target_description_xml(
        &self,
        _annex: &[u8],
        offset: u64,
        length: usize,
        buffer: &mut [u8],
    ) -> TargetResult<usize, Self> {
        self.copy_piece(offset, length, buffer)
    }
}

impl auxv::Auxv for Target {
    fn get_auxv(&self, offset: u64, length: usize, buffer: &mut [u8]) -> TargetResult<usize, Self> {
        self.copy_piece(offset, length, buffer)
    }
}

impl exec_file::ExecFile for Target {
    fn get_exec_file(
        &self,
        _pid: Option<gdbstub::common::Pid>,
        offset: u64,
        length: usize,
        buffer: &mut [u8],
    ) -> TargetResult<usize, Self> {
        self.copy_piece(offset, length, buffer)
    }
}

impl libraries::LibrariesSvr4 for Target {
    fn get_libraries_svr4(
        &self,
        offset: u64,
        length: usize,
        buffer: &mut [u8],
    ) -> TargetResult<usize, Self> {
        self.copy_piece(offset, length, buffer)
    }
}

impl memory_map::MemoryMap for Target {
    fn memory_map_xml(
        &self,
        offset: u64,
        length: usize,
        buffer: &mut [u8],
    ) -> TargetResult<usize, Self> {
        self.copy_piece(offset, length, buffer)
    }
}
