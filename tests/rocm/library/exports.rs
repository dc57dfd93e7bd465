//! The C functions. Each pointer is as AMD's header describes it.

use std::ffi::{c_char, c_void};
use std::os::fd::AsRawFd;

use nix::unistd::Pid;
use wavestub::gpu::amd::abi::{self, *};
use wavestub::isa::amdgpu::decode;
use wavestub::isa::amdgpu::target::{Generation, Target};

use crate::memory::{self, Transfer};
use crate::process::{OWNER_SHIFT, Process};
use crate::{OPTIONS, Outcome, State, broken, call_back, registers, require, state};

const STATUS_ERROR_ALREADY_INITIALIZED: Status = -8;
const STATUS_ERROR_INVALID_ELF_AMDGPU_MACHINE: Status = -15;

const LOG_LEVEL_FATAL_ERROR: u32 = 1;

impl State {
    fn callbacks(&self) -> Callbacks {
        let (callbacks, thread) =
            self.client.unwrap_or_else(|| broken("the library is not initialized"));
        require(
            thread == std::thread::current().id(),
            "every call must come from the tracing thread",
        );
        callbacks
    }

    fn owner(&mut self, handle: u64) -> &mut Process {
        let process = self.processes.get_mut(&(handle >> OWNER_SHIFT << OWNER_SHIFT));
        process.unwrap_or_else(|| broken("the handle belongs to no attached process"))
    }

    /// A copy in memory from the client's allocator.
    fn give<T: Copy>(&self, items: &[T]) -> *mut T {
        let room = call_back!(self.callbacks(), allocate_memory(size_of_val(items))).cast::<T>();
        // SAFETY: the room has that size.
        unsafe { room.copy_from(items.as_ptr(), items.len()) };
        room
    }

    fn give_text(&self, text: &str) -> *mut u8 {
        self.give(format!("{text}\0").as_bytes())
    }

    fn give_list(&self, items: &[u64], count: *mut usize, list: *mut *mut u64) -> Outcome {
        put(count, items.len()).and(put(list, self.give(items)))
    }
}

fn put<T>(place: *mut T, value: T) -> Outcome {
    require(!place.is_null(), "a result needs room");
    // SAFETY: the client has given room for it.
    unsafe { place.write_unaligned(value) };
    Ok(())
}

fn get<T>(place: *const T) -> T {
    // SAFETY: the client has put one there.
    unsafe { place.read_unaligned() }
}

fn bytes<'a>(start: *const c_void, size: u64) -> &'a mut [u8] {
    // SAFETY: the client has given a buffer of this size, which is written only if it is to be.
    unsafe { std::slice::from_raw_parts_mut(start.cast_mut().cast(), size as usize) }
}

macro_rules! exports {
    ($(fn $name:ident($state:ident $(, $argument:ident: $kind:ty)*) $body:block)*) => {$(
        #[unsafe(export_name = concat!("amd_dbgapi_", stringify!($name)))]
        extern "C" fn $name($($argument: $kind),*) -> Status {
            let $state = &mut *state();
            $state.callbacks();
            require(!$state.is_dead, "after a fatal error only finalize may be called");
            let call = |#[allow(unused_variables)] $state: &mut State| -> Outcome { $body };
            let status = call($state).err().unwrap_or(STATUS_SUCCESS);
            if $state.processes.values().any(|process| process.has_progress && !process.is_running) {
                $state.wake();
            }
            status
        }
    )*};
}

/// Defines an `X_get_info`. The size of each answer is checked against the client's.
macro_rules! queries {
    ($($name:ident($state:ident, $of:ident) { $($query:ident => $answer:expr,)* })*) => {
        exports! {$(fn $name($state, $of: u64, query: u32, size: usize, value: *mut c_void) {
            $(if query == abi::$query.number() {
                let answer = $answer;
                require(size == size_of_val(&answer), concat!("wrong size for ", stringify!($query)));
                return put(value.cast(), answer);
            })*
            broken(concat!("the test library does not know this query of ", stringify!($name)))
        })*}
    };
}

#[unsafe(no_mangle)]
extern "C" fn amd_dbgapi_get_version(major: &mut u32, minor: &mut u32, patch: &mut u32) {
    [*major, *minor, *patch] = OPTIONS.version;
}

#[unsafe(no_mangle)]
extern "C" fn amd_dbgapi_set_log_level(_: u32) {}

#[unsafe(no_mangle)]
extern "C" fn amd_dbgapi_get_status_string(_: Status, text: &mut *const c_char) -> Status {
    *text = c"an error of the test library's".as_ptr();
    STATUS_SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn amd_dbgapi_initialize(table: *const c_void) -> Status {
    let callbacks: Callbacks = get(table.cast());
    let mut state = state();
    state.wake();
    match state.client.replace((callbacks, std::thread::current().id())) {
        Some(_) => STATUS_ERROR_ALREADY_INITIALIZED,
        None => STATUS_SUCCESS,
    }
}

#[unsafe(no_mangle)]
extern "C" fn amd_dbgapi_finalize() -> Status {
    let mut state = state();
    for (_, mut process) in std::mem::take(&mut state.processes) {
        process.traps.clear();
        process.waves.clear();
        process.events.clear();
        process.detach();
    }
    (state.client, state.is_dead) = (None, false);
    state.wake();
    STATUS_SUCCESS
}

fn pid_of(client: ClientProcessId, callbacks: Callbacks) -> Pid {
    let mut pid = 0_i32;
    let room = (&raw mut pid).cast();
    let status =
        call_back!(callbacks, client_process_get_info(client, CLIENT_PROCESS_INFO_OS_PID, 4, room));
    require(status == STATUS_SUCCESS, "the client must know its process's id");
    Pid::from_raw(pid)
}

fn instruction(size: *mut u64, code: *const c_void) -> Outcome<decode::Instruction> {
    let instruction = decode::decode(OPTIONS.target, bytes(code, get(size)));
    let instruction = instruction.or(Err(STATUS_ERROR_ILLEGAL_INSTRUCTION))?;
    put(size, instruction.length.into()).map(|()| instruction)
}

fn placed<T>(answer: T) -> Outcome<T> {
    if OPTIONS.has("unplaced") { Err(STATUS_ERROR_NOT_AVAILABLE) } else { Ok(answer) }
}

exports! {
    fn get_architecture(state, machine: u32, id: *mut u64) {
        let is_known = Target::from_elf_flags(machine).is_ok() && !OPTIONS.has("ignorant");
        if is_known { put(id, machine.into()) } else { Err(STATUS_ERROR_INVALID_ELF_AMDGPU_MACHINE) }
    }

    fn disassemble_instruction(state, _of: u64, _at: u64, size: *mut u64, code: *const c_void, text: *mut *mut u8) {
        put(text, state.give_text(&instruction(size, code)?.to_string()))
    }

    fn dwarf_address_space_to_address_space(state, _of: u64, number: u64, id: *mut u64) {
        put(id, memory::FIRST_SPACE + number)
    }

    fn process_attach(state, client: ClientProcessId, id: *mut u64) {
        let callbacks = state.callbacks();
        let pid = pid_of(client, callbacks);
        if OPTIONS.has("busy") {
            return Err(STATUS_ERROR_RESTRICTION);
        }
        state.processes_seen += 1;
        let handle = state.processes_seen << OWNER_SHIFT;
        state.processes.insert(handle, Process::attach(handle, pid, client, callbacks, &mut state.sim));
        state.wake();
        put(id, handle)
    }

    fn process_detach(state, process: u64) {
        state.processes.remove(&process).unwrap_or_else(|| broken("no such process")).detach();
        state.wake();
        Ok(())
    }

    fn process_set_progress(state, process: u64, progress: u32) {
        let process = state.owner(process);
        process.has_progress = progress == PROGRESS_NORMAL;
        // Waves get somewhere between any two looks, however busy the machine is.
        if process.has_progress { process.run() } else { process.pause() }
        state.wake();
        Ok(())
    }

    fn process_set_wave_creation(state, process: u64, creation: u32) {
        let process = state.owner(process);
        process.pause();
        process.creates_waves = creation == WAVE_CREATION_NORMAL;
        Ok(())
    }

    fn set_memory_precision(state, process: u64, precision: u32) {
        require(OPTIONS.is_precise(), "precise memory would hang this GPU");
        state.owner(process).is_precise = precision == MEMORY_PRECISION_PRECISE;
        Ok(())
    }

    fn process_next_pending_event(state, process: u64, id: *mut u64, kind: *mut u32) {
        let event = state.owner(process).next_event();
        put(id, event.0).and(put(kind, event.1))
    }

    fn event_processed(state, event: u64) {
        let id = state.owner(event).id;
        state.processes.get_mut(&id).unwrap().finish_event(event, &mut state.sim)?;
        state.wake();
        Ok(())
    }

    fn report_breakpoint_hit(state, breakpoint: u64, _thread: ClientThreadId, action: *mut u32) {
        put(action, state.owner(breakpoint).hit_hook())
    }

    fn process_agent_list(state, process: u64, count: *mut usize, list: *mut *mut u64) {
        state.give_list(&[process | 1, process | 2][..1 + usize::from(OPTIONS.has("mixed"))], count, list)
    }

    fn process_code_object_list(state, process: u64, count: *mut usize, list: *mut *mut u64) {
        let handles: Vec<_> = state.owner(process).code.keys().copied().collect();
        state.give_list(&handles, count, list)
    }

    fn process_wave_list(state, process: u64, count: *mut usize, list: *mut *mut u64) {
        let process = state.owner(process);
        process.collect();
        let handles: Vec<_> = process.waves.keys().rev().copied().collect();
        if OPTIONS.has("fatal") && !handles.is_empty() && state.processes_seen == 1 {
            let text = c"queue_snapshot failed (ERROR)\nBacktrace:\n#0 in the library";
            call_back!(state.callbacks(), log_message(LOG_LEVEL_FATAL_ERROR, text.as_ptr()));
            state.is_dead = true;
            return Err(STATUS_FATAL);
        }
        state.give_list(&handles, count, list)
    }

    fn wave_register_list(state, wave: u64, count: *mut usize, list: *mut *mut u64) {
        let handles = state.owner(wave).registers(wave)?;
        state.give_list(&handles, count, list)
    }

    fn wave_stop(state, wave: u64) {
        state.owner(wave).stop(wave)
    }

    fn wave_resume(state, wave: u64, mode: u32, exceptions: i32) {
        state.owner(wave).resume(wave, mode, exceptions)
    }

    fn displaced_stepping_start(state, wave: u64, original: *const [u8; 4], id: *mut u64) {
        put(id, state.owner(wave).displace(wave, get(original))?)
    }

    fn displaced_stepping_complete(state, wave: u64, step: u64) {
        state.owner(wave).put_back(wave, step)
    }

    fn read_register(state, wave: u64, register: u64, offset: u64, size: u64, value: *mut u32) {
        require(size == 4, "the test library reads only words");
        put(value, state.owner(wave).word(wave, register, offset, None)?)
    }

    fn write_register(state, wave: u64, register: u64, offset: u64, size: u64, value: *const c_void) {
        let process = state.owner(wave);
        match (register, offset, size) {
            (registers::PC, 0, 8) => process.stopped(wave).map(|wave| wave.set_pc(get(value.cast()))),
            (_, _, 4) => {
                static FIRST: std::sync::Once = std::sync::Once::new();
                if OPTIONS.has("slow") {
                    FIRST.call_once(|| std::thread::sleep(std::time::Duration::from_secs(4)));
                }
                process.word(wave, register, offset, Some(get(value.cast()))).map(drop)
            }
            _ => broken("the test library writes only words and the PC"),
        }
    }

    fn read_memory(state, process: u64, wave: u64, lane: u32, space: u64, at: u64, size: *mut u64, value: *mut c_void) {
        let count = state.owner(process).transfer(wave, lane, space, at, Transfer::Read(bytes(value, get(size))));
        put(size, count.unwrap_or(0) as u64).and(count.map(drop))
    }

    fn write_memory(state, process: u64, wave: u64, lane: u32, space: u64, at: u64, size: *mut u64, value: *const c_void) {
        let count = state.owner(process).transfer(wave, lane, space, at, Transfer::Write(bytes(value, get(size))));
        put(size, count.unwrap_or(0) as u64).and(count.map(drop))
    }

    fn convert_address_space(state, a: u64, b: u64, c: u64, d: u64, e: u64, f: u64, g: u64, h: u64) {
        let [wave, lane, from, at, to, result, room] =
            if OPTIONS.version < [0, 81, 0] { [a, b, c, d, e, f, g] } else { [b, c, d, e, f, g, h] };
        let converted = state.owner(a).convert(wave, lane as u32, (from, at), to)?;
        put(result as *mut u64, converted).and(put(room as *mut u64, 1))
    }

    fn set_watchpoint(state, process: u64, address: u64, size: u64, kind: u32, id: *mut u64) {
        put(id, state.owner(process).watch(address, size, kind)?)
    }

    fn remove_watchpoint(state, watchpoint: u64) {
        state.owner(watchpoint).unwatch(watchpoint);
        Ok(())
    }
}

queries! {
    agent_get_info(state, agent) {
        AGENT_INFO_NAME => state.give_text("software GPU"),
        AGENT_INFO_ARCHITECTURE => if agent & 1 == 1 { u64::from(OPTIONS.target.machine()) } else { 0xfe },
        AGENT_INFO_STATE => AGENT_STATE_SUPPORTED,
    }
    architecture_get_info(state, architecture) {
        ARCHITECTURE_INFO_ELF_AMDGPU_MACHINE => architecture as u32,
        ARCHITECTURE_INFO_LARGEST_INSTRUCTION_SIZE => decode::MAX_LENGTH as u64,
        ARCHITECTURE_INFO_BREAKPOINT_INSTRUCTION_SIZE => 4u64,
        ARCHITECTURE_INFO_BREAKPOINT_INSTRUCTION => state.give(&memory::trap_instruction()),
        ARCHITECTURE_INFO_BREAKPOINT_INSTRUCTION_PC_ADJUST => 4u64,
        ARCHITECTURE_INFO_PC_REGISTER => registers::PC,
    }
    code_object_get_info(state, code) {
        CODE_OBJECT_INFO_URI_NAME => {
            let uri = state.owner(code).uri(code);
            state.give_text(&uri)
        },
        CODE_OBJECT_INFO_LOAD_ADDRESS => state.owner(code).code[&code].bias,
    }
    dispatch_get_info(state, dispatch) {
        DISPATCH_INFO_WORKGROUP_SIZES => {
            let block = state.owner(dispatch).dispatch(dispatch).block_dim;
            [block.x, block.y, block.z].map(|size| size as u16)
        },
        DISPATCH_INFO_GRID_SIZES => {
            let info = state.owner(dispatch).dispatch(dispatch);
            let (grid, block) = (info.grid_dim, info.block_dim);
            [grid.x * block.x, grid.y * block.y, grid.z * block.z]
        },
        DISPATCH_INFO_KERNEL_ARGUMENT_SEGMENT_ADDRESS => memory::arguments_address(dispatch),
        DISPATCH_INFO_KERNEL_DESCRIPTOR_ADDRESS => {
            let process = state.owner(dispatch);
            process.descriptor_address(process.dispatch(dispatch).entry)
        },
        DISPATCH_INFO_KERNEL_CODE_ENTRY_ADDRESS => state.owner(dispatch).dispatch(dispatch).entry,
    }
    event_get_info(state, event) {
        EVENT_INFO_WAVE => state.owner(event).events[&event].wave,
        EVENT_INFO_RUNTIME_STATE => state.owner(event).runtime_state(),
    }
    process_get_info(state, process) {
        PROCESS_INFO_NOTIFIER => state.owner(process).notifier.as_raw_fd(),
        PROCESS_INFO_WATCHPOINT_COUNT => memory::WATCHPOINTS,
        PROCESS_INFO_PRECISE_MEMORY_SUPPORTED => u32::from(OPTIONS.is_precise() || OPTIONS.target.generation() == Generation::Gfx11),
    }
    register_get_info(state, register) {
        REGISTER_INFO_NAME => state.give_text(&registers::describe(register).0),
        REGISTER_INFO_SIZE => 4 * registers::describe(register).1.len() as u64,
    }
    watchpoint_get_info(state, watchpoint) {
        WATCHPOINT_INFO_ADDRESS => state.owner(watchpoint).watchpoints[&watchpoint].range.start,
        WATCHPOINT_INFO_SIZE => {
            let range = &state.owner(watchpoint).watchpoints[&watchpoint].range;
            range.end - range.start
        },
    }
    wave_get_info(state, wave) {
        WAVE_INFO_STOP_REASON => state.owner(wave).stopped(wave)?.stop_reasons(),
        WAVE_INFO_WATCHPOINTS => {
            let hits = state.owner(wave).stopped(wave)?.watch_hits.clone();
            [hits.len(), state.give(&hits) as usize]
        },
        WAVE_INFO_DISPATCH => placed(state.owner(wave).id | state.owner(wave).wave(wave)?.info.launch)?,
        WAVE_INFO_ARCHITECTURE => state.owner(wave).wave(wave).map(|_| u64::from(OPTIONS.target.machine()))?,
        WAVE_INFO_PC => state.owner(wave).stopped(wave)?.shown_pc(),
        WAVE_INFO_EXEC_MASK => {
            let process = state.owner(wave);
            let id = process.stopped(wave)?.info.id;
            process.device.wave(id).unwrap().exec().unwrap().0
        },
        WAVE_INFO_WORKGROUP_COORD => {
            let block = state.owner(wave).wave(wave)?.info.block;
            placed([block.x, block.y, block.z])?
        },
        WAVE_INFO_WAVE_NUMBER_IN_WORKGROUP => placed(state.owner(wave).wave(wave)?.info.index)?,
        WAVE_INFO_LANE_COUNT => usize::from(state.owner(wave).wave(wave)?.info.width),
    }
}
