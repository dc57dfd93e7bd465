//! Finds system calls in a file's code, and redirects them.
//!
//! One instruction shortly before the `syscall` is replaced by a jump to a thunk, which repeats the
//! instructions up to there and jumps on. Nothing else changes, so a thread may be anywhere in them.

use std::ops::Range;

use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic};

use super::SYSCALL;

/// The size of the jump that is written over the program's code.
pub const JUMP_SIZE: usize = 5;
/// How far that jump reaches, less some room for the thunks.
pub const JUMP_REACH: u64 = (1 << 31) - (1 << 22);

const MOVE_TO_EAX: u8 = 0xb8;
const JUMP: u8 = 0xe9;
/// `lea rcx, [rip + ...]`.
const ADDRESS_TO_RCX: [u8; 3] = [0x48, 0x8d, 0x0d];
/// A compiler puts no more than so many instructions between a call's number and the call.
const MAX_LEAD: usize = 12;
/// And no more than so many between the start of the C library's `syscall` and its call.
const MAX_PROLOGUE: usize = 64;
/// Decoding that begins in the middle of an instruction has found its way after so many bytes.
const RESYNCHRONIZATION: usize = 128;

/// A place at which a system call can be redirected.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Site {
    /// The file's address of the bytes that are replaced.
    pub address: u64,
    pub original: [u8; JUMP_SIZE],
    /// What the thunk runs in their place.
    lead: Vec<u8>,
    /// Whether the program's own `syscall` follows as many bytes as `lead` has.
    returns: bool,
}

impl Site {
    fn new(start: u64, code: &[u8], lead: Range<usize>) -> Option<Self> {
        let (address, original) = (start + lead.start as u64, *code[lead.start..].first_chunk()?);
        Some(Self { address, original, lead: code[lead].into(), returns: true })
    }

    /// The sites of one call in code that begins at `start`.
    pub fn of_call(start: u64, code: &[u8], number: i64) -> Vec<Self> {
        let load = load_number(number);
        let is_instruction = |offset: &usize| {
            let from = offset.saturating_sub(RESYNCHRONIZATION);
            let mut starts = decode(code, from).map(|instruction| instruction.ip() as usize);
            starts.find(|at| at >= offset) == Some(*offset)
        };
        let site = |offset| Self::new(start, code, offset..next_call(code, offset)?);
        memchr::memmem::find_iter(code, &load).filter(is_instruction).filter_map(site).collect()
    }

    /// The site in a function that makes whichever call it is given.
    pub fn of_function(start: u64, code: &[u8]) -> Option<Self> {
        let is_call = |instruction: &Instruction| instruction.mnemonic() == Mnemonic::Syscall;
        let head = Vec::from_iter(decode(code, 0).take(MAX_PROLOGUE));
        let before = &head[..head.iter().position(is_call)?];
        let offset =
            before.iter().rfind(|instruction| instruction.len() >= JUMP_SIZE)?.ip() as usize;
        Self::new(start, code, offset..next_call(code, offset)?)
    }

    /// The site that replaces all of a function whose one call never returns.
    pub fn in_place_of_function(address: u64, code: &[u8], number: i64) -> Option<Self> {
        let (original, lead) = (*code.first_chunk()?, load_number(number).into());
        Some(Self { address, original, lead, returns: false })
    }

    /// The jump for a file that is loaded at `bias`, and the thunk at `place` that leads on to `target`.
    /// That gets the address of a `syscall` instruction in `rcx`.
    pub fn redirect(
        &self,
        bias: u64,
        place: u64,
        target: u64,
    ) -> Option<([u8; JUMP_SIZE], Vec<u8>)> {
        let address = self.address.wrapping_add(bias);
        let distance = |end: u64, to: u64| i32::try_from(to.wrapping_sub(end) as i64).ok();
        let jump = |end, to| {
            distance(end, to).map(i32::to_le_bytes).map(|[a, b, c, d]| [JUMP, a, b, c, d])
        };
        let after_address = place + (self.lead.len() + ADDRESS_TO_RCX.len() + 4) as u64;
        let after_jump = after_address + JUMP_SIZE as u64;
        let call = if self.returns { address + self.lead.len() as u64 } else { after_jump };
        let (to_call, onward) = (distance(after_address, call)?, jump(after_jump, target)?);
        let thunk = [&self.lead[..], &ADDRESS_TO_RCX, &to_call.to_le_bytes(), &onward, &SYSCALL];
        Some((jump(address + JUMP_SIZE as u64, place)?, thunk.concat()))
    }
}

fn load_number(number: i64) -> [u8; JUMP_SIZE] {
    let [a, b, c, d] = (number as u32).to_le_bytes();
    [MOVE_TO_EAX, a, b, c, d]
}

/// The instructions from an offset on, with their offsets for addresses.
fn decode(code: &[u8], offset: usize) -> impl Iterator<Item = Instruction> {
    Decoder::with_ip(64, &code[offset..], offset as u64, DecoderOptions::NONE).into_iter()
}

/// The offset of the next `syscall`, if the instructions up to there can run anywhere.
fn next_call(code: &[u8], offset: usize) -> Option<usize> {
    let is_movable =
        |it: &Instruction| it.flow_control() == FlowControl::Next && !it.is_ip_rel_memory_operand();
    let last = decode(code, offset).take(MAX_LEAD).find(|instruction| !is_movable(instruction))?;
    (last.mnemonic() == Mnemonic::Syscall).then_some(last.ip() as usize)
}

#[cfg(test)]
mod tests {
    use super::*;

    const LOAD: [u8; 5] = [MOVE_TO_EAX, 13, 0, 0, 0];

    fn addresses(pieces: &[&[u8]]) -> Vec<u64> {
        Site::of_call(0x100, &pieces.concat(), 13).iter().map(|site| site.address).collect()
    }

    #[test]
    fn only_a_number_that_leads_straight_to_a_call_is_a_site() {
        let (nop, ret, move_rcx_to_r10) = ([0x90], [0xc3], [0x49, 0x89, 0xca]);
        assert_eq!(addresses(&[&nop, &LOAD, &SYSCALL]), [0x101]);
        assert_eq!(addresses(&[&LOAD, &move_rcx_to_r10, &SYSCALL]), [0x100]);
        assert_eq!(addresses(&[&LOAD, &ret, &SYSCALL]), [0; 0]);
        assert_eq!(addresses(&[&LOAD, &ADDRESS_TO_RCX, &[0; 4], &SYSCALL]), [0; 0]);
        // The same bytes as the constant of a `movabs`.
        assert_eq!(addresses(&[&[0x48, 0xb9], &LOAD, &SYSCALL, &nop]), [0; 0]);
    }

    #[test]
    fn a_thunk_comes_back_to_the_programs_own_instruction() {
        let site = Site::of_call(0x100, &[&LOAD[..], &SYSCALL].concat(), 13).remove(0);
        let (jump, thunk) = site.redirect(0x7000, 0x2000, 0x3000).unwrap();
        let first = |code: &[u8], at| Decoder::with_ip(64, code, at, DecoderOptions::NONE).decode();
        assert_eq!(first(&jump, 0x7100).near_branch64(), 0x2000);
        assert_eq!(first(&thunk[5..], 0x2005).ip_rel_memory_address(), 0x7105);
        assert_eq!(first(&thunk[12..], 0x200c).near_branch64(), 0x3000);
        assert_eq!(site.redirect(1 << 40, 0x2000, 0x3000), None);
    }
}
