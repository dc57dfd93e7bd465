//! What all threads share: the arena, the open sockets, and what a forked child must redo.

use std::cell::Cell;
use std::fs::File;
use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::socket::Socket;
use crate::sys;
use crate::wire::{self, ARENA, DEVICE_ONLY, HOST_VISIBLE, MIRROR, Request};

/// A thread's connection to the server.
#[derive(Clone, Copy)]
pub struct Connection {
    pub socket: Socket,
    generation: u32,
}

impl Connection {
    /// Whether this process opened the connection, and not a parent that has forked since.
    pub fn is_ours(&self) -> bool {
        self.generation == GENERATION.load(Ordering::Relaxed)
    }
}

struct Process {
    /// The open sockets. There are none until this process has said hello.
    sockets: Vec<Socket>,
    /// The calls that registered the program's code. A forked child does not run the constructors
    /// that made them, so they are repeated for its own GPU.
    registrations: Vec<Request<'static>>,
    /// Made along with the other set-up that a forked child inherits.
    thread_key: Option<sys::ThreadKey>,
}

static PROCESS: Mutex<Process> =
    Mutex::new(Process { sockets: Vec::new(), registrations: Vec::new(), thread_key: None });
/// How many forks lie behind this process.
static GENERATION: AtomicU32 = AtomicU32::new(0);

type Guard = MutexGuard<'static, Process>;

thread_local! {
    static HELD_FOR_FORK: Cell<Option<ManuallyDrop<Guard>>> = const { Cell::new(None) };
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
    let mut process = lock();
    process.registrations.retain(|earlier| earlier.words[0] != request.words[0]);
    !process.sockets.is_empty()
}

/// Takes note of a call that has been made.
pub fn remember(request: &Request<'static>) {
    if request.name.starts_with("__hipRegister") {
        lock().registrations.push(*request);
    }
}

/// Opens a connection for this thread.
pub fn connect() -> io::Result<Connection> {
    let mut process = lock();
    let key = match process.thread_key {
        Some(key) => key,
        None => *process.thread_key.insert(set_up()?),
    };
    key.arm();
    let is_new = process.sockets.is_empty();
    if is_new {
        process.sockets.push(say_hello()?);
    }
    let socket = Socket::connect()?;
    process.sockets.push(socket);
    if let Some(id) = thread_id() {
        socket.send(&Request::simple(wire::THREAD, id).encode(), None)?;
    }
    if is_new {
        for request in &process.registrations {
            crate::call(socket, request)?;
        }
    }
    Ok(Connection { socket, generation: GENERATION.load(Ordering::Relaxed) })
}

/// The calling thread's id. Older C libraries have no `gettid`.
fn thread_id() -> Option<u64> {
    std::fs::read_link("/proc/thread-self").ok()?.file_name()?.to_str()?.parse().ok()
}

pub fn close(connection: Connection) {
    if connection.is_ours() {
        let mut process = lock();
        process.sockets.retain(|socket| *socket != connection.socket);
        connection.socket.close();
    }
}

fn set_up() -> io::Result<sys::ThreadKey> {
    sys::reserve(ARENA.start..MIRROR.end).map_err(|error| {
        io::Error::other(format!(
            "its addresses {:#x}-{:#x} are taken, or `ulimit -v` is too low ({error})",
            ARENA.start, MIRROR.end
        ))
    })?;
    sys::on_fork(before_fork, after_fork_in_parent, after_fork_in_child);
    sys::ThreadKey::new(crate::thread_ended)
}

fn say_hello() -> io::Result<Socket> {
    let socket = Socket::connect()?;
    let memory = File::options().read(true).write(true).open("/proc/self/mem")?;
    let hello = Request::simple(wire::HELLO, sys::linked_hip_version());
    socket.send(&hello.encode(), Some(memory.as_fd()))?;
    let arena: OwnedFd = socket.receive()?.1.ok_or(io::ErrorKind::InvalidData)?;
    // SAFETY: `set_up` reserved these ranges for this.
    unsafe {
        sys::map(HOST_VISIBLE, arena.as_fd(), HOST_VISIBLE.start - ARENA.start, true)?;
        sys::map(MIRROR, arena.as_fd(), DEVICE_ONLY.start - ARENA.start, true)?;
        sys::map(DEVICE_ONLY, arena.as_fd(), DEVICE_ONLY.start - ARENA.start, false)?;
    }
    Ok(socket)
}

extern "C" fn before_fork() {
    HELD_FOR_FORK.set(Some(ManuallyDrop::new(lock())));
}

extern "C" fn after_fork_in_parent() {
    drop(HELD_FOR_FORK.take().map(ManuallyDrop::into_inner));
}

extern "C" fn after_fork_in_child() {
    GENERATION.fetch_add(1, Ordering::Relaxed);
    if let Some(mut process) = HELD_FOR_FORK.take().map(ManuallyDrop::into_inner) {
        process.sockets.drain(..).for_each(Socket::close);
    }
}
