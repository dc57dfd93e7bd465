//! `DBG_TRAP`, the one ioctl of a debugger. Each operation's arguments begin at offset 8.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;

use nix::errno::Errno;
use nix::unistd::Pid;
use wavestub::host::procfs::status_field;

use super::Quirk;
use super::ioctl::{Call, Caller, Reply, exception};
use super::process::{Announcement, Process};
use super::topology::{GPU_ID, Model};
use super::wave::{Settings, Watch};

const ENABLE: u32 = 0;
const DISABLE: u32 = 1;
const SEND_RUNTIME_EVENT: u32 = 2;
const SET_EXCEPTIONS_ENABLED: u32 = 3;
const SET_WAVE_LAUNCH_OVERRIDE: u32 = 4;
const SET_WAVE_LAUNCH_MODE: u32 = 5;
const SUSPEND_QUEUES: u32 = 6;
const RESUME_QUEUES: u32 = 7;
const SET_NODE_ADDRESS_WATCH: u32 = 8;
const CLEAR_NODE_ADDRESS_WATCH: u32 = 9;
const SET_FLAGS: u32 = 10;
const QUERY_DEBUG_EVENT: u32 = 11;
const QUERY_EXCEPTION_INFO: u32 = 12;
const GET_QUEUE_SNAPSHOT: u32 = 13;
const GET_DEVICE_SNAPSHOT: u32 = 14;

const LAUNCH_MODE_HALT: u32 = 1;
/// The traps that a wave can be launched with.
const SUPPORTED_TRAPS: u32 = 0x1ff;
const QUEUE_INVALID: u32 = 1 << 31;

pub struct Debugger {
    notifier: Option<File>,
    /// The exceptions that the debugger wants to hear of.
    pub enabled: u64,
    /// The exceptions that are pending, apart from those of queues.
    pub of_process: u64,
    pub of_device: u64,
    pub settings: Settings,
}

impl Debugger {
    pub fn notify(&self, exceptions: u64) {
        if let Some(mut notifier) =
            self.notifier.as_ref().filter(|_| self.enabled & exceptions != 0)
        {
            let _ = notifier.write(b".");
        }
    }
}

pub fn perform(process: &mut Process, caller: &Caller, call: &mut Call, quirk: Quirk) -> Reply {
    let operation = call.u32(4);
    let tracer = status_field(Pid::from_raw(process.pid), "TracerPid").ok_or(Errno::ESRCH)?;
    if operation != DISABLE && tracer != call.thread.to_string() {
        return Err(Errno::EPERM);
    } else if (operation == ENABLE) == process.debugger.is_some() {
        return Err(Errno::EINVAL);
    } else if (SET_WAVE_LAUNCH_OVERRIDE..=SET_FLAGS).contains(&operation) && !process.has_runtime()
    {
        return Err(Errno::EPERM);
    }
    match operation {
        ENABLE => enable(process, caller, call, quirk),
        DISABLE => disable(process),
        SEND_RUNTIME_EVENT => send_to_runtime(process, call.u64(8), call.u32(20)),
        SUSPEND_QUEUES | RESUME_QUEUES => return Ok(move_queues(process, caller, call)),
        QUERY_DEBUG_EVENT..=GET_DEVICE_SNAPSHOT => query(process, caller, call, quirk)?,
        _ => configure(process.model, process.debugger.as_mut().unwrap(), call)?,
    }
    Ok(0)
}

fn enable(process: &mut Process, caller: &Caller, call: &mut Call, quirk: Quirk) {
    let path = format!("/proc/{}/fd/{}", caller.pid, call.u32(28));
    let notifier = File::options().write(true).custom_flags(libc::O_NONBLOCK).open(path).unwrap();
    process.debugger = Some(Debugger {
        notifier: (quirk != Quirk::Deaf).then_some(notifier),
        enabled: call.u64(8),
        of_process: 0,
        of_device: 0,
        settings: Settings::default(),
    });
    caller.memory.set_words(call.u64(16), &process.runtime);
    call.set(24, &[size_of_val(&process.runtime) as u32]);
}

fn disable(process: &mut Process) {
    process.debugger = None;
    send_to_runtime(process, exception::PROCESS_RUNTIME, 0);
    for queue in process.queues.values_mut() {
        queue.exceptions = 0;
        queue.set_suspended(&process.memory, false);
    }
}

fn send_to_runtime(process: &mut Process, exceptions: u64, queue: u32) {
    if exceptions & exception::PROCESS_RUNTIME != 0 && process.announcement == Announcement::Pending
    {
        process.announcement = Announcement::Answered;
    }
    if let others @ 1.. = exceptions & !exception::PROCESS_RUNTIME
        && let Some(queue) = process.queues.get_mut(&queue)
    {
        queue.tell_runtime(&process.memory, others);
    }
}

/// Returns how many queues were found. One that the debugger has yet to see cannot be suspended.
fn move_queues(process: &mut Process, caller: &Caller, call: &Call) -> u32 {
    let suspends = call.u32(4) == SUSPEND_QUEUES;
    let (cleared, list) = if suspends { (call.u64(8), 16) } else { (0, 8) };
    let mut ids = caller.memory.words(call.u64(list), call.u32(list + 8) as usize);
    for id in &mut ids {
        match process.queues.get_mut(id) {
            Some(queue) if !suspends || queue.exceptions & exception::QUEUE_NEW == 0 => {
                queue.set_suspended(&process.memory, suspends);
                queue.exceptions &= !cleared;
            }
            _ => *id |= QUEUE_INVALID,
        }
    }
    caller.memory.set_words(call.u64(list), &ids);
    ids.iter().filter(|id| **id & QUEUE_INVALID == 0).count() as u32
}

fn configure(model: Model, debugger: &mut Debugger, call: &mut Call) -> Result<(), Errno> {
    let Settings { traps, halts_launches, watches } = &mut debugger.settings;
    match call.u32(4) {
        SET_EXCEPTIONS_ENABLED => debugger.enabled = call.u64(8),
        SET_WAVE_LAUNCH_OVERRIDE => {
            let (wanted, changed) = (call.u32(12), call.u32(16));
            if changed & !SUPPORTED_TRAPS != 0 {
                return Err(Errno::EACCES);
            }
            call.set(12, &[*traps, SUPPORTED_TRAPS]);
            *traps = *traps & !changed | wanted & changed;
        }
        SET_WAVE_LAUNCH_MODE => *halts_launches = call.u32(8) == LAUNCH_MODE_HALT,
        SET_NODE_ADDRESS_WATCH => {
            let id = watches.iter().position(Option::is_none).ok_or(Errno::ENOMEM)?;
            let mask = (u64::MAX << 32 | u64::from(call.u32(20))) & u64::MAX << model.watch_shift();
            watches[id] = Some(Watch { address: call.u64(8), mask, mode: call.u32(16) });
            call.set(28, &[id as u32]);
        }
        CLEAR_NODE_ADDRESS_WATCH => {
            watches.get_mut(call.u32(12) as usize).and_then(Option::take).ok_or(Errno::EINVAL)?;
        }
        // Every access is precise here.
        SET_FLAGS => {}
        _ => return Err(Errno::EINVAL),
    }
    Ok(())
}

fn query(
    process: &mut Process,
    caller: &Caller,
    call: &mut Call,
    quirk: Quirk,
) -> Result<(), Errno> {
    let Debugger { enabled, of_process, of_device, .. } = process.debugger.as_mut().unwrap();
    let cleared = call.u64(8);
    let give = |call: &mut Call, entries: &[Vec<u32>]| {
        let (room, size) = (call.u32(24) as usize, call.u32(28) as usize);
        for (index, entry) in entries.iter().enumerate().take(room) {
            let place = call.u64(16) + (index * size) as u64;
            caller.memory.set_words(place, &entry[..entry.len().min(size / 4)]);
        }
        call.set(24, &[entries.len() as u32]);
        room
    };
    match call.u32(4) {
        QUERY_DEBUG_EVENT => {
            let queues =
                process.queues.iter_mut().map(|(id, it)| (&mut it.exceptions, [GPU_ID, *id]));
            let mut all = queues.chain([(of_device, [GPU_ID, 0]), (of_process, [0, 0])]);
            let (pending, source) =
                all.find(|(it, _)| **it & *enabled != 0).ok_or(Errno::EAGAIN)?;
            call.set_u64(8, *pending);
            call.set(16, &source);
            *pending &= !cleared;
        }
        QUERY_EXCEPTION_INFO => {
            if *of_process & 1 << (call.u32(24) - 1) == 0 {
                return Err(Errno::ENODATA);
            }
            caller.memory.set_words(call.u64(8), &process.runtime);
            call.set(16, &[size_of_val(&process.runtime) as u32]);
            if call.u32(28) != 0 {
                *of_process = 0;
            }
        }
        GET_QUEUE_SNAPSHOT => {
            let room =
                give(call, &Vec::from_iter(process.queues.iter().map(|(id, it)| it.snapshot(*id))));
            process.queues.values_mut().take(room).for_each(|queue| queue.exceptions &= !cleared);
        }
        _ => {
            let unknown = (quirk == Quirk::UnknownGpu).then(|| process.model.snapshot_of_unknown());
            let all =
                Vec::from_iter([process.model.snapshot(*of_device)].into_iter().chain(unknown));
            if give(call, &all) > 0 {
                *of_device &= !cleared;
            }
        }
    }
    Ok(())
}
