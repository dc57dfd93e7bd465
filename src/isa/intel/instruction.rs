//! The parts of an instruction that every generation from Xe to Xe3 encodes alike.

use crate::isa::{Flow, Outline, Role};

pub const MAX_SIZE: usize = 16;

const SYNC: u8 = 0x01;
const JMPI: u8 = 0x20;
const ELSE: u8 = 0x24;
const ENDIF: u8 = 0x25;
const HALT: u8 = 0x2a;
const CALLA: u8 = 0x2b;
const CALL: u8 = 0x2c;
const RET: u8 = 0x2d;
const GOTO: u8 = 0x2e;
const JOIN: u8 = 0x2f;
const SEND: u8 = 0x31;
const SENDC: u8 = 0x32;
const DPAS: u8 = 0x59;
const DPASW: u8 = 0x5a;
const NOP: u8 = 0x60;

const COMPACT: u32 = 29;
const NO_MASK: u32 = 31;
const CHAINED: u32 = 32;
const END_OF_THREAD: u32 = 34;
const IMMEDIATE_TARGET: u32 = 46;
const SYNC_BARRIER: u128 = 0xe;
/// The unit that sends reach for barriers.
const GATEWAY: u128 = 0x3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Instruction {
    pub address: u64,
    bits: u128,
}

impl Instruction {
    /// The instruction that the bytes begin with, or `None` if the bytes end too soon.
    pub fn new(address: u64, bytes: &[u8]) -> Option<Self> {
        let head = Self { address, bits: u64::from_le_bytes(*bytes.first_chunk()?).into() };
        let whole = || Some(Self { address, bits: u128::from_le_bytes(*bytes.first_chunk()?) });
        if head.is_compact() { Some(head) } else { whole() }
    }

    pub(super) fn all(start: u64, bytes: &[u8]) -> impl Iterator<Item = Self> {
        let at = move |address: u64| Self::new(address, bytes.get((address - start) as usize..)?);
        std::iter::successors(at(start), move |previous| at(previous.end()))
    }

    /// The instruction's bytes. Zeros follow those of a compact instruction.
    pub fn bytes(&self) -> [u8; MAX_SIZE] {
        self.bits.to_le_bytes()
    }

    pub fn length(&self) -> u8 {
        if self.is_compact() { 8 } else { 16 }
    }

    pub fn end(&self) -> u64 {
        self.address + u64::from(self.length())
    }

    /// Only an optimizing compiler makes these.
    pub(super) fn is_compact(&self) -> bool {
        self.has(COMPACT)
    }

    fn breakpoint_bit(&self) -> u32 {
        if self.is_compact() { 7 } else { 30 }
    }

    pub fn has_breakpoint(&self) -> bool {
        self.has(self.breakpoint_bit())
    }

    pub fn with_breakpoint(self, is_set: bool) -> Self {
        let bit = self.breakpoint_bit();
        Self { bits: self.bits & !(1 << bit) | u128::from(is_set) << bit, ..self }
    }

    pub fn ends_thread(&self) -> bool {
        self.is_send() && self.has(END_OF_THREAD)
    }

    pub(super) fn only_waits(&self) -> bool {
        matches!(self.opcode(), SYNC | NOP)
    }

    pub(super) fn waits_at_barrier(&self) -> bool {
        self.opcode() == SYNC && self.function() == SYNC_BARRIER
    }

    /// Whether a thread must not stop between this and the next. In a compact matrix instruction
    /// that is hidden in a table, so any may be.
    pub fn is_chained(&self) -> bool {
        match self.opcode() {
            DPAS | DPASW if self.is_compact() => true,
            JMPI..=JOIN => false,
            _ => self.has(CHAINED) && !self.is_compact() && !self.ends_thread(),
        }
    }

    /// Where a branch or a call leads, unless a register says that.
    pub(super) fn target(&self) -> Option<u64> {
        let (near, far) = ((self.bits >> 96) as i32, (self.bits >> 64) as i32);
        let distance = match self.opcode() {
            GOTO if far < 0 => far,
            JMPI..=HALT | CALL | GOTO => near,
            _ => return None,
        };
        let is_known = self.has(IMMEDIATE_TARGET) && !self.is_compact();
        is_known.then(|| self.address.wrapping_add_signed(distance.into()))
    }

    pub(super) fn flow(&self) -> Flow {
        let is_certain = self.bits >> 24 & 0xf == 0;
        match (self.opcode(), self.target()) {
            (CALL | CALLA, _) => Flow::Call,
            (RET, _) => Flow::Leave,
            (ENDIF, _) => Flow::Next,
            (JMPI, Some(target)) if is_certain => Flow::Jump(target),
            (JMPI..=GOTO, target) => Flow::Branch(target.unwrap_or(self.end())),
            _ if self.ends_thread() => Flow::Leave,
            _ => Flow::Next,
        }
    }

    /// For a return, the general register and the word in it that hold the address.
    pub(super) fn return_word(&self, register_size: u64) -> Option<(u16, u16)> {
        let byte = (self.bits >> 67) as u16 % 32 * (register_size / 32) as u16;
        (self.opcode() == RET && !self.is_compact())
            .then_some(((self.bits >> 72) as u16 % 256, byte / 4))
    }

    pub(super) fn outline(&self) -> Outline {
        let is_for_lanes = self.is_compact() || !self.has(NO_MASK);
        let role = match self.opcode() {
            CALL | CALLA => Role::Effect,
            JOIN | ENDIF | ELSE => Role::Rejoin,
            _ if self.waits_at_barrier() => Role::Effect,
            _ if self.ends_thread() => Role::Bookkeeping,
            SEND | SENDC if is_for_lanes || self.function() == GATEWAY => Role::Effect,
            SYNC | NOP | JMPI..=JOIN => Role::Bookkeeping,
            _ if is_for_lanes => Role::Work,
            _ => Role::Bookkeeping,
        };
        Outline { address: self.address, length: self.length(), flow: self.flow(), role }
    }

    pub(super) fn is_send(&self) -> bool {
        matches!(self.opcode(), SEND | SENDC) && !self.is_compact()
    }

    fn opcode(&self) -> u8 {
        self.bits as u8 & 0x7f
    }

    /// What a `sync` waits for, or which unit a `send` goes to.
    fn function(&self) -> u128 {
        self.bits >> 92 & 0xf
    }

    fn has(&self, bit: u32) -> bool {
        self.bits >> bit & 1 == 1
    }
}
