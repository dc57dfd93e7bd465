//! Handles the signals that would end the process for a mistake, and hides that from the program.
//!
//! Wherever the program has the default action for such a signal, the kernel has [`on_crash`]. Rust,
//! the JVM, Python and the sanitizers all ask what is there before they install or chain their own,
//! and are told what they have set.

use core::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use crate::arch::{number, system_call};
use crate::wire::{Reason, STACK_SIZE};
use crate::{SETTINGS, entry, is_owner, is_set, process_id, server};

/// SIGILL, SIGTRAP, SIGABRT, SIGBUS, SIGFPE, SIGSEGV and SIGSYS.
const CRASHES: [u64; 7] = [4, 5, 6, 7, 8, 11, 31];
/// The bits of SIGKILL and SIGSTOP, which the kernel takes out of a mask.
const UNBLOCKABLE: u64 = 1 << 8 | 1 << 18;
const MASK_SIZE: u64 = 8;

const SIGTRAP: u64 = 5;
/// The place of `si_code` in a `siginfo_t`, and the code of a trap instruction.
const CODE_OFFSET: u64 = 8;
const SI_KERNEL: i32 = 0x80;

const SIG_DFL: u64 = 0;
const SIG_IGN: u64 = 1;
const SA_SIGINFO: u64 = 4;
const SA_RESTORER: u64 = 0x400_0000;
const SA_ONSTACK: u64 = 0x800_0000;
const SA_RESTART: u64 = 0x1000_0000;
const SA_RESETHAND: u64 = 0x8000_0000;
const SS_DISABLE: u64 = 2;

/// The kernel's `struct sigaction`: the handler, the flags, the restorer and the mask.
type Action = [u64; 4];
/// `stack_t`: the start, the flags and the size.
type Stack = [u64; 3];
const NO_STACK: Stack = [0, SS_DISABLE, 0];

/// For each of [`CRASHES`], the action that the program has set.
static BELIEVED: [[AtomicU64; 4]; CRASHES.len()] =
    [const { [const { AtomicU64::new(0) }; 4] }; CRASHES.len()];

/// A thread is on its way to ending the process by a signal.
static IS_CRASHING: AtomicBool = AtomicBool::new(false);

fn believed(signal: u64) -> Option<&'static [AtomicU64; 4]> {
    BELIEVED.get(CRASHES.iter().position(|crash| *crash == signal)?)
}

fn load(action: &[AtomicU64; 4]) -> Action {
    action.each_ref().map(|word| word.load(Relaxed))
}

fn is_ours([handler, ..]: Action) -> bool {
    [on_crash as *const () as u64, entry::relay()].contains(&handler)
}

/// Gives the kernel an action, if there is one, and returns the one that it had.
fn exchange(signal: u64, new: Option<&Action>) -> Result<Action, i64> {
    let (new, mut old) = (new.map_or(0, |new| new.as_ptr() as u64), Action::default());
    // SAFETY: the kernel reads and writes one action each.
    let result = unsafe {
        system_call(number::RT_SIGACTION, [signal, new, &raw mut old as u64, MASK_SIZE, 0, 0])
    };
    if result == 0 { Ok(old) } else { Err(result) }
}

/// Records the program's action, and returns the one to give to the kernel.
fn disguise(record: &[AtomicU64; 4], action: Action) -> Action {
    let [handler, flags, restorer, mask] = action;
    for (word, value) in record.iter().zip([handler, flags, restorer, mask & !UNBLOCKABLE]) {
        word.store(value, Relaxed);
    }
    let own_flags = SA_SIGINFO | SA_RESTORER | SA_ONSTACK | SA_RESTART;
    match handler {
        SIG_DFL => [on_crash as *const () as u64, own_flags, entry::restorer(), u64::MAX],
        SIG_IGN => action,
        _ if flags & SA_RESETHAND != 0 => [entry::relay(), flags, restorer, mask],
        _ => action,
    }
}

fn wants_stack([handler, flags, ..]: Action) -> bool {
    handler > SIG_IGN && flags & SA_ONSTACK != 0
}

pub fn catch_crashes() {
    IS_CRASHING.store(false, Relaxed);
    for (signal, record) in CRASHES.into_iter().zip(&BELIEVED) {
        if let Some(action) = exchange(signal, None).ok().filter(|action| !is_ours(*action)) {
            let _ = exchange(signal, Some(&disguise(record, action)));
        }
    }
    // A stack that has overflowed has no room for a handler. Only the main thread is given another,
    // and only while no handler of the program's would run there.
    let would_share = |signal: u64| {
        SETTINGS.handled_signals.load(Relaxed) >> (signal - 1) & 1 != 0
            && exchange(signal, None).is_ok_and(|it| wants_stack(it) && !is_ours(it))
    };
    // SAFETY: the call takes nothing.
    let is_main = unsafe { system_call(number::GETTID, [0; 6]) } == process_id();
    if is_main && exchange_stack(None) == NO_STACK && !(1..=64).any(would_share) {
        exchange_stack(Some(&[SETTINGS.stack.load(Relaxed), 0, STACK_SIZE]));
    }
}

/// Gives the kernel the actions that the program believes it to have.
pub fn restore() {
    for (signal, record) in CRASHES.into_iter().zip(&BELIEVED) {
        if exchange(signal, None).is_ok_and(is_ours) {
            let _ = exchange(signal, Some(&load(record)));
        }
    }
    remove_stack();
}

/// Makes the program's `rt_sigaction`, unless that can be left to it.
pub fn set_action([signal, new, old, mask_size, ..]: [u64; 6]) -> Option<i64> {
    if !is_set(&SETTINGS.catches_crashes) || mask_size != MASK_SIZE {
        return None;
    }
    // SAFETY: the C library passes its own copies of the actions.
    let (new, old) =
        unsafe { ((new as *const Action).as_ref().copied(), (old as *mut Action).as_mut()) };
    if new.is_some_and(wants_stack) {
        remove_stack();
    }
    let record = believed(signal & u64::from(u32::MAX))?;
    let before = load(record);
    let new = new.map(|new| if is_owner() { disguise(record, new) } else { new });
    Some(exchange(signal, new.as_ref()).map_or_else(
        |error| error,
        |had| {
            if let Some(old) = old {
                *old = if is_ours(had) { before } else { had };
            }
            0
        },
    ))
}

fn exchange_stack(new: Option<&Stack>) -> Stack {
    let (new, mut old) = (new.map_or(0, |new| new.as_ptr() as u64), Stack::default());
    // SAFETY: the kernel reads and writes one `stack_t` each.
    unsafe { system_call(number::SIGALTSTACK, [new, &raw mut old as u64, 0, 0, 0, 0]) };
    old
}

fn has_own_stack() -> bool {
    exchange_stack(None)[0] == SETTINGS.stack.load(Relaxed)
}

fn remove_stack() {
    if has_own_stack() {
        exchange_stack(Some(&NO_STACK));
    }
}

/// Makes the program's `sigaltstack`, if that would show the shim's.
pub fn set_stack(new: u64, old: u64) -> Option<i64> {
    if old == 0 || !has_own_stack() {
        return None;
    }
    // SAFETY: it is the program's own call, which succeeds only if `old` can be written.
    unsafe {
        let result = system_call(number::SIGALTSTACK, [new, old, 0, 0, 0, 0]);
        if result == 0 {
            (old as *mut Stack).write_unaligned(NO_STACK);
        }
        Some(result)
    }
}

/// The kernel has just reset a handler that is to run only once. Returns that handler.
pub extern "C" fn before_single_use(signal: i32) -> u64 {
    let Some(record) = believed(signal as u64) else { return SIG_DFL };
    let [handler, flags, restorer, mask] = load(record);
    if is_owner() && is_set(&SETTINGS.is_active) {
        let _ = exchange(signal as u64, Some(&disguise(record, [SIG_DFL, flags, restorer, mask])));
    }
    handler
}

/// Keeps a thread from ending the process while another's crash is being passed on. With no shim, that
/// would have ended it already. Only a debugger can make the wait run out.
pub fn yield_to_crash() {
    const MAX_MILLISECONDS: u32 = 5000;
    let millisecond = [0_u64, 1_000_000];
    for _ in (0..MAX_MILLISECONDS).take_while(|_| IS_CRASHING.load(Relaxed) && is_owner()) {
        // SAFETY: the kernel reads one `timespec`.
        unsafe { system_call(number::NANOSLEEP, [millisecond.as_ptr() as u64, 0, 0, 0, 0, 0]) };
    }
}

/// Lets the server trace the process, and then has the signal come again with nothing to handle it.
/// So a debugger or a core file sees the crash as it was.
extern "C" fn on_crash(signal: i32, info: u64, context: *mut u8) {
    let (signal, process) = (signal as u64, process_id() as u64);
    // SAFETY: these are the `siginfo_t` and the `ucontext_t` of this handler's frame. A program that has
    // got this function from the kernel, and calls it from its own handler, may pass none.
    let (code, [pc, mask]) = unsafe {
        let word = |offset| (!context.is_null()).then(|| &mut *context.add(offset).cast::<u64>());
        let code = if info == 0 { 0 } else { *((info + CODE_OFFSET) as *const i32) };
        (code, [entry::CONTEXT_PC, entry::CONTEXT_MASK].map(word))
    };
    // The kernel spares the first process of a container all signals but those of its own faults.
    let is_init = process == 1;
    if is_init && code <= 0 {
        return;
    }
    if is_set(&SETTINGS.is_active) && is_owner() {
        IS_CRASHING.store(true, Relaxed);
        server::call(Reason::Crash);
    }
    crate::deactivate();
    let _ = exchange(signal, Some(&Action::default()));
    // The signal may have been let in for one call only, as by `sigsuspend`.
    if let Some(mask) = mask {
        *mask &= !(1 << (signal - 1));
    }
    if is_init {
        // A fault comes again by itself, and a trap is made to.
        if let Some(pc) = pc.filter(|_| (signal, code) == (SIGTRAP, SI_KERNEL)) {
            *pc -= entry::TRAP_SIZE;
        }
        return;
    }
    // SAFETY: the kernel checks `info`.
    unsafe {
        let thread = system_call(number::GETTID, [0; 6]) as u64;
        if system_call(number::RT_TGSIGQUEUEINFO, [process, thread, signal, info, 0, 0]) != 0 {
            system_call(number::TGKILL, [process, thread, signal, 0, 0, 0]);
        }
    }
}
