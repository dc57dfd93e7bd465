//! What all threads share: the arena, the idle connections, and what a forked child must redo.

use std::cell::Cell;
use std::fs::File;
use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::imports::Loaded;
use crate::socket::Socket;
use crate::sys::{self, Sharing};
use crate::wire::{self, DEVICE_ONLY, HOST_VISIBLE, MIRROR, Request};

struct Process {
    /// The calls that registered the program's code. A forked child does not run the constructors
    /// that made them, so they are repeated for its own GPU.
    registrations: Vec<Request<'static>>,
    /// Whether this copy of the stand-in has the arena's addresses, once it has tried to take them.
    /// `dlmopen` can load a second copy.
    has_addresses: Option<bool>,
}

static PROCESS: Mutex<Process> =
    Mutex::new(Process { registrations: Vec::new(), has_addresses: None });
static HAS_SAID_HELLO: AtomicBool = AtomicBool::new(false);
/// The connections that no call uses, or zeros. Any more are closed, so that a thousand threads do not
/// cost the program a thousand descriptors.
static IDLE: [AtomicU64; 8] = [const { AtomicU64::new(0) }; 8];

type Guard = MutexGuard<'static, Process>;
/// What is held during a fork: the lock, and the arena's file.
type Held = ManuallyDrop<(Guard, Option<OwnedFd>)>;

thread_local! {
    static HELD_FOR_FORK: Cell<Option<Held>> = const { Cell::new(None) };
}

fn lock() -> Guard {
    PROCESS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Takes note of a call that is about to be made. Returns whether the server must hear of it.
pub fn note(request: &Request<'_>) -> bool {
    if request.name != "__hipUnregisterFatBinary" {
        return true;
    }
    // A fat binary's handle is its own address, so every call about it starts with the same word.
    lock().registrations.retain(|earlier| earlier.words[0] != request.words[0]);
    HAS_SAID_HELLO.load(Acquire)
}

/// Takes note of a call that has been made.
pub fn remember(request: &Request<'static>) {
    if request.name.starts_with("__hipRegister") {
        lock().registrations.push(*request);
    }
}

/// A connection for one call.
pub fn connect() -> io::Result<Socket> {
    if !HAS_SAID_HELLO.load(Acquire) {
        say_hello()?;
    }
    take_idle().map_or_else(Socket::connect, Ok)
}

fn take_idle() -> Option<Socket> {
    let taken = IDLE.iter().filter_map(|slot| Socket::from_word(slot.swap(0, AcqRel)));
    // The program may have closed all its descriptors.
    taken.into_iter().find(|socket| socket.is_open())
}

pub fn give_back(socket: Socket) {
    let is_kept =
        |slot: &AtomicU64| slot.compare_exchange(0, socket.to_word(), AcqRel, Relaxed).is_ok();
    if !IDLE.iter().any(is_kept) {
        socket.close();
    }
}

fn say_hello() -> io::Result<()> {
    let mut process = lock();
    if HAS_SAID_HELLO.load(Acquire) {
        return Ok(());
    }
    let has_addresses = *process.has_addresses.get_or_insert_with(|| {
        sys::on_fork(before_fork, after_fork_in_parent, after_fork_in_child);
        // ThreadSanitizer has closed the device's addresses already.
        sys::reserve(HOST_VISIBLE.start..MIRROR.end).is_ok()
            && (sys::reserve(DEVICE_ONLY).is_ok() || sys::has_thread_sanitizer())
    });
    let socket = Socket::connect()?;
    let memory = File::options().read(true).write(true).open("/proc/self/mem")?;
    let hello = Request::new(wire::HELLO, &[linked_hip_version(), (!has_addresses).into()]);
    socket.send(&hello.encode(), Some(memory.as_fd()))?;
    let Some(arena) = socket.receive()?.1 else {
        return Err(io::Error::other(format!(
            "its addresses from {:#x} or {:#x} on are taken, or `ulimit -v` or `ulimit -n` is too low",
            HOST_VISIBLE.start, DEVICE_ONLY.start
        )));
    };
    if has_addresses {
        // SAFETY: these ranges have been reserved for this.
        unsafe {
            sys::map(HOST_VISIBLE, arena.as_fd(), Sharing::Open)?;
            sys::map(MIRROR, arena.as_fd(), Sharing::Open)?;
            if !sys::has_thread_sanitizer() {
                sys::map(DEVICE_ONLY, arena.as_fd(), Sharing::Closed)?;
            }
        }
    }
    for request in &process.registrations {
        crate::call(socket, request)?;
    }
    give_back(socket);
    HAS_SAID_HELLO.store(true, Release);
    Ok(())
}

/// The major version of HIP that the files loaded with the stand-in were linked with, or else 6. A
/// few constants differ.
fn linked_hip_version() -> u64 {
    let (files, versions) = (Loaded::all(), [(5, c"libamdhip64.so.5"), (7, c"libamdhip64.so.7")]);
    let linked = versions.into_iter().find(|(_, name)| files.iter().any(|file| file.needs(name)));
    linked.map_or(6, |(version, _)| version)
}

fn ask_for_arena() -> io::Result<Option<OwnedFd>> {
    let socket = connect()?;
    socket.send(&Request::new(wire::ARENA_FILE, &[]).encode(), None)?;
    let (_, file) = socket.receive()?;
    give_back(socket);
    Ok(file)
}

extern "C" fn before_fork() {
    let process = lock();
    let is_shared = HAS_SAID_HELLO.load(Acquire) && process.has_addresses == Some(true);
    let arena = is_shared.then(ask_for_arena).and_then(Result::ok).flatten();
    HELD_FOR_FORK.set(Some(ManuallyDrop::new((process, arena))));
}

extern "C" fn after_fork_in_parent() {
    drop(HELD_FOR_FORK.take().map(ManuallyDrop::into_inner));
}

extern "C" fn after_fork_in_child() {
    HAS_SAID_HELLO.store(false, Release);
    crate::forget_thread_id();
    std::iter::from_fn(take_idle).for_each(Socket::close);
    if let Some((_, Some(arena))) = HELD_FOR_FORK.take().map(ManuallyDrop::into_inner) {
        // What the child writes to pinned and managed memory must not reach its parent.
        // SAFETY: the range has been reserved for this.
        let _ = unsafe { sys::map(HOST_VISIBLE, arena.as_fd(), Sharing::Copy) };
    }
}
