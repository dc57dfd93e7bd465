//! What passes between the stand-in library and the server. Both compile this file.
//!
//! Each call has a packet socket to itself while it lasts. Its thread sends a [`Request`], which is a
//! HIP call's name and raw arguments, and gets one reply: a list of [`Action`]s to carry out. If
//! these do not end in [`Action::Return`], it sends [`CONTINUE`] and gets more.

use std::ffi::CStr;
use std::ops::Range;
use std::sync::atomic::{AtomicU32, AtomicU64};

/// A process's first request. It carries the process's `/proc/self/mem`. Its arguments are the major
/// version of HIP that the program was linked with, and whether the arena's addresses were taken, as
/// by another copy of the stand-in. The reply carries the arena's file, unless it is a refusal.
pub const HELLO: &str = "hello";
/// Asks for the arena's file again.
pub const ARENA_FILE: &str = "arena";
/// The last reply has been carried out.
pub const CONTINUE: &str = "continue";
/// The callback thread's one call, which never returns.
pub const AWAIT_CALLBACKS: &str = "await callbacks";

/// Asks whether the process is to run on AMD's own HIP, and if so returns 1. Its arguments are the
/// name by which the program opens HIP, or null, and room for [`MAX_TEXT`] bytes of that HIP's path.
pub const CHOOSE_HIP: &str = "choose";

/// What AMD's own runtime asks of the driver. A result that is an error is its number, negated.
pub mod kfd {
    /// Reads a file of the driver's: its path, and room for [`MAX_TEXT`](super::MAX_TEXT) bytes.
    /// Returns the size.
    pub const READ_FILE: &str = "kfd:read";
    /// The request, the address of its arguments, and a [`Purpose`].
    pub const IOCTL: &str = "kfd:ioctl";
    /// Asks for addresses in the arena: how many, nothing, and a [`Purpose`].
    pub const RESERVE: &str = "kfd:reserve";
    /// A thread is about to wait for work that it may just have queued.
    pub const DOORBELL: &str = "kfd:doorbell";
    /// Code has been added to the list that starts from the `r_debug` at this address.
    pub const CODE_LOADED: &str = "kfd:code";
    /// A run-time compiler is about to delete the file at this path.
    pub const SOURCE_DELETED: &str = "kfd:source";

    /// Where an `amd_signal_t` has the address of its event's slot, or zero.
    pub const SIGNAL_SLOT: u64 = 16;
    /// The directory with an entry for the CPU and one for the GPU.
    pub const NODES: &str = "/sys/devices/virtual/kfd/kfd/topology/nodes";

    /// How the name of a directory begins in which the run-time compiler works.
    pub const COMPILER_DIRECTORY: &[u8] = b"comgr-";

    /// What the program has asked of the runtime, which the driver's interface does not tell: one of
    /// the kinds below or zero, the exact size, and for `REGISTERED` the address.
    pub type Purpose = [u64; 3];
    pub const DEVICE: u64 = 1;
    pub const PINNED: u64 = 2;
    pub const REGISTERED: u64 = 3;
}

/// The most bytes in a path or a file of the driver's.
pub const MAX_TEXT: usize = 4096;
/// What the device calls itself.
pub const NAME: &CStr = c"wavestub software GPU";
/// A wave's clocks count its instructions, and this is the order of their rate.
pub const CLOCK_KHZ: u64 = 10_000;

/// The size of the arena, a file that holds all memory that the runtime hands out. An address's place
/// in it is the remainder by this.
pub const ARENA_SIZE: u64 = 64 << 30;
/// The part of the arena that host code cannot touch. It lies clear of where Linux puts things.
pub const DEVICE_ONLY: Range<u64> = 0x6800_0000_0000..0x6808_0000_0000;
/// The part that holds pinned and managed memory. It lies just below where Linux puts a program,
/// since ThreadSanitizer lets that use no other free addresses.
pub const HOST_VISIBLE: Range<u64> = 0x5508_0000_0000..0x5510_0000_0000;
/// Where the program has [`DEVICE_ONLY`] mapped after all, for [`Action::Copy`] alone.
pub const MIRROR: Range<u64> = HOST_VISIBLE.end..0x5518_0000_0000;

#[inline]
pub fn is_in_arena(address: u64) -> bool {
    DEVICE_ONLY.contains(&address) || HOST_VISIBLE.contains(&address)
}

/// The most bytes in a packet.
pub const MAX_PACKET: usize = 32 << 10;
/// How many of a call's arguments come in registers.
pub const REGISTER_WORDS: usize = 6;
/// How many words of the caller's stack follow them. No HIP call has more.
pub const STACK_WORDS: usize = 10;

pub type Words = [u64; REGISTER_WORDS + STACK_WORDS];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Request<'a> {
    pub name: &'a str,
    pub words: Words,
    /// The calling thread's id, and a number that no other thread has had.
    pub caller: [u64; 2],
    /// The PC, the stack pointer and the frame pointer of the function that waits for the reply.
    pub place: [u64; 3],
}

impl<'a> Request<'a> {
    pub fn new(name: &'a str, arguments: &[u64]) -> Self {
        let mut words = Words::default();
        words[..arguments.len()].copy_from_slice(arguments);
        Self { name, words, caller: [0; 2], place: [0; 3] }
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut packet = Vec::new();
        put(&mut packet, &self.words, self.name.as_bytes());
        packet.extend(self.caller.iter().chain(&self.place).flat_map(|word| word.to_le_bytes()));
        packet
    }

    pub fn decode(mut packet: &'a [u8]) -> Option<Self> {
        let words = take_words(&mut packet)?;
        let name = std::str::from_utf8(take_bytes(&mut packet)?).ok()?;
        let caller = take_words(&mut packet).unwrap_or_default();
        Some(Self { words, name, caller, place: take_words(&mut packet).unwrap_or_default() })
    }
}

/// Where the server asks a thread of the program for an atomic operation. It lies in the arena.
#[repr(C)]
pub struct Mailbox {
    pub state: AtomicU32,
    /// The thread's id, once it is there.
    pub thread: AtomicU32,
    pub address: AtomicU64,
    pub size: AtomicU64,
    /// Whether the operand is added. Otherwise it is stored if `old` is there.
    pub is_sum: AtomicU64,
    /// Afterwards, the value that was there.
    pub old: AtomicU64,
    pub operand: AtomicU64,
}

impl Mailbox {
    pub const IDLE: u32 = 0;
    pub const ASKED: u32 = 1;
    pub const BUSY: u32 = 2;
}

/// A size in bytes, rows and slices.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extent {
    pub width: u64,
    pub height: u64,
    pub depth: u64,
}

/// Where the rows of an [`Extent`] lie.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rows {
    pub start: u64,
    pub row_pitch: u64,
    pub slice_pitch: u64,
}

impl Rows {
    /// The address of a row, counting through all slices.
    pub fn row(&self, extent: Extent, index: u64) -> u64 {
        let (slice, row) = (index / extent.height, index % extent.height);
        self.start + slice * self.slice_pitch + row * self.row_pitch
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Output {
    Stdout,
    Stderr,
}

/// Something for the calling thread to do. The program's memory is written this way, and not by
/// the server, so that the user's watchpoints see it and a bad pointer faults at its call.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    Store { address: u64, bytes: Vec<u8> },
    Copy { to: Rows, from: Rows, extent: Extent },
    Print { output: Output, text: Vec<u8> },
    Call { function: u64, arguments: [u64; 3] },
    StartCallbackThread,
    StartAtomicsThread { mailbox: u64 },
    Abort,
    Return(u64),
}

pub fn encode_reply(actions: &[Action]) -> Vec<u8> {
    let mut packet = Vec::new();
    for action in actions {
        let out = &mut packet;
        match action {
            Action::Store { address, bytes } => put(out, &[0, *address], bytes),
            Action::Copy { to, from, extent } => {
                let sides = [to, from].map(|rows| [rows.start, rows.row_pitch, rows.slice_pitch]);
                let extent = [extent.width, extent.height, extent.depth];
                put(out, &[&[1], sides.as_flattened(), &extent].concat(), &[]);
            }
            Action::Print { output, text } => put(out, &[2, *output as u64], text),
            Action::Call { function, arguments: [a, b, c] } => {
                put(out, &[3, *function, *a, *b, *c], &[]);
            }
            Action::StartCallbackThread => put(out, &[4], &[]),
            Action::Abort => put(out, &[5], &[]),
            Action::Return(value) => put(out, &[6, *value], &[]),
            Action::StartAtomicsThread { mailbox } => put(out, &[7, *mailbox], &[]),
        }
    }
    packet
}

pub fn decode_reply(mut packet: &[u8]) -> Option<Vec<Action>> {
    let mut actions = Vec::new();
    while !packet.is_empty() {
        actions.push(take_action(&mut packet)?);
    }
    Some(actions)
}

fn take_action(packet: &mut &[u8]) -> Option<Action> {
    let word = |packet: &mut &[u8]| take_words(packet).map(|[word]| word);
    let rows = |[start, row_pitch, slice_pitch]: [u64; 3]| Rows { start, row_pitch, slice_pitch };
    let mut action = match word(packet)? {
        0 => Action::Store { address: word(packet)?, bytes: Vec::new() },
        1 => {
            let (to, from) = (rows(take_words(packet)?), rows(take_words(packet)?));
            let [width, height, depth] = take_words(packet)?;
            Action::Copy { to, from, extent: Extent { width, height, depth } }
        }
        2 => {
            let output = *[Output::Stdout, Output::Stderr].get(word(packet)? as usize)?;
            Action::Print { output, text: Vec::new() }
        }
        3 => Action::Call { function: word(packet)?, arguments: take_words(packet)? },
        4 => Action::StartCallbackThread,
        5 => Action::Abort,
        6 => Action::Return(word(packet)?),
        7 => Action::StartAtomicsThread { mailbox: word(packet)? },
        _ => return None,
    };
    let tail = take_bytes(packet)?;
    if let Action::Store { bytes, .. } | Action::Print { text: bytes, .. } = &mut action {
        bytes.extend_from_slice(tail);
    }
    Some(action)
}

/// Appends a record: some words, then counted bytes.
fn put(packet: &mut Vec<u8>, words: &[u64], bytes: &[u8]) {
    packet.extend(words.iter().flat_map(|word| word.to_le_bytes()));
    packet.extend((bytes.len() as u64).to_le_bytes());
    packet.extend_from_slice(bytes);
}

fn take_words<const N: usize>(packet: &mut &[u8]) -> Option<[u64; N]> {
    let mut words = [0; N];
    for word in &mut words {
        *word = u64::from_le_bytes(packet.split_off(..8)?.try_into().ok()?);
    }
    Some(words)
}

fn take_bytes<'a>(packet: &mut &'a [u8]) -> Option<&'a [u8]> {
    let [size] = take_words(packet)?;
    packet.split_off(..size as usize)
}
