//! Where the virtual registers of PTX are kept, and for how long.
//!
//! `.nv_debug_info_reg_sass` says so, but its ranges are only a start. Some run on after a reload
//! has put another value in the register, and many end while the value is still there. Each is
//! therefore checked against the instructions.

use std::collections::HashMap;
use std::ops::Range;

use super::control::Control;
use super::effects::{self, STACK_POINTER};
use super::listing::Listing;
use crate::bytes::little_endian;
use crate::isa::Role;

/// A range that is still shrinking after this many passes is cut back to the compiler's.
const MAX_PASSES: usize = 8;

/// A PTX register's name, with the first character in the highest byte, as DWARF gives it.
pub type Name = u64;

/// A PTX register's name, unless that is too long for DWARF.
pub fn name(text: &[u8]) -> Option<Name> {
    (text.len() <= 8).then(|| text.iter().fold(0, |name, byte| name << 8 | u64::from(*byte)))
}

/// Holds 32 bits of a PTX register, or all of a narrower one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Home {
    General {
        number: u16,
        half: Option<Half>,
    },
    Uniform {
        number: u16,
        half: Option<Half>,
    },
    Predicate {
        number: u8,
        is_uniform: bool,
    },
    /// An offset from the stack pointer.
    Stack(u16),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Half {
    Low,
    High,
}

impl Home {
    /// Call frame information numbers registers in the same way.
    pub fn decode(code: u64) -> Option<Self> {
        let number = u16::try_from(code & 0xff_ffff).ok().filter(|number| *number < 512);
        let half = Some(if code.is_multiple_of(2) { Half::Low } else { Half::High });
        Some(match code >> 24 {
            2 | 9 => {
                let number = number.filter(|number| *number < 8)? as u8;
                Self::Predicate { number, is_uniform: code >> 24 == 9 }
            }
            4 => Self::General { number: number? / 2, half },
            5 => Self::General { number: number?, half: None },
            7 if code >> 16 & 0xff == u64::from(STACK_POINTER) => Self::Stack(code as u16),
            10 => Self::Uniform { number: number? / 2, half },
            11 => Self::Uniform { number: number?, half: None },
            _ => return None,
        })
    }
}

/// Cuts the section up by function. A name that comes twice with different entries has none.
pub fn index(section: &[u8]) -> HashMap<String, Range<usize>> {
    let (mut functions, mut rest) = (HashMap::new(), section);
    while let Some((name, count)) = text(&mut rest).zip(word(&mut rest)) {
        let start = section.len() - rest.len();
        if (0..count).any(|_| Entry::read(&mut rest).is_none()) {
            break;
        }
        let range = start..section.len() - rest.len();
        let known = functions.entry(String::from_utf8_lossy(name).into()).or_insert(range.clone());
        if section[known.clone()] != section[range] {
            *known = 0..0;
        }
    }
    functions
}

struct Entry<'a> {
    word: u64,
    name: &'a [u8],
    home: u64,
    /// The offset of the instruction that writes the value, or of a block that starts with it.
    start: u64,
    /// The offset of the last instruction before which the value is there.
    end: u64,
}

impl<'a> Entry<'a> {
    fn read(rest: &mut &'a [u8]) -> Option<Self> {
        Some(Self {
            word: word(rest)?,
            name: text(rest)?,
            home: word(rest)?,
            start: word(rest)?,
            end: word(rest)?,
        })
    }
}

fn word(rest: &mut &[u8]) -> Option<u64> {
    rest.split_off(..4).map(little_endian)
}

fn text<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    rest.split_off(..=memchr::memchr(0, rest)?)?.split_last().map(|(_, text)| text)
}

/// An entry in terms of instructions.
#[derive(Clone, Copy)]
struct Claim {
    home: Option<Home>,
    start: usize,
    end: usize,
    /// Whether the PTX register has 16 bits or fewer.
    is_narrow: bool,
}

/// The instructions before which a word is in one home.
#[derive(Clone, Debug)]
pub struct Stay {
    pub range: Range<usize>,
    pub home: Home,
}

/// Where the PTX registers of one function are kept.
pub struct RegisterMap {
    pub listing: Listing,
    /// The compiler's claims, by a register and the index of a word in it, in order.
    claims: HashMap<(Name, u64), Vec<Claim>>,
}

impl RegisterMap {
    pub fn new(listing: Listing, mut entries: &[u8]) -> Self {
        let mut claims = HashMap::<_, Vec<_>>::new();
        while let Some(Entry { word, name, home, start, end }) = Entry::read(&mut entries) {
            let [start, end] = [start, end].map(|offset| listing.index(listing.start + offset));
            let is_narrow = name.starts_with(b"%rs") || name.starts_with(b"%h");
            let is_inside = listing.block_of(start) < listing.blocks.len();
            let Some(name) = self::name(name).filter(|_| is_inside) else { continue };
            let claim = Claim { home: Home::decode(home), start, end, is_narrow };
            claims.entry((name, word)).or_default().push(claim);
        }
        claims.values_mut().for_each(|claims| claims.sort_by_key(|claim| claim.start));
        Self { listing, claims }
    }

    /// Whether this instruction gives a register a value or a new home.
    pub fn is_written(&self, name: Name, index: usize) -> bool {
        let claims = self.claims(name, 0);
        let claims = &claims[claims.partition_point(|claim| claim.start < index)..];
        claims.first().is_some_and(|claim| claim.start == index && !self.is_inherited(claim))
    }

    /// Where a word of a register is kept, in the order of the stays' starts. Where they overlap,
    /// the later has the newer value.
    pub fn stays(&self, name: Name, word: u64) -> Vec<Stay> {
        let claims = self.claims(name, word);
        let stay = |claim: &Claim| {
            let later = &claims[claims.partition_point(|other| other.start <= claim.start)..];
            self.stay(claim, later.first().map_or(usize::MAX, |next| next.start))
        };
        claims.iter().filter_map(stay).collect()
    }

    fn claims(&self, name: Name, word: u64) -> &[Claim] {
        self.claims.get(&(name, word)).map_or(&[], Vec::as_slice)
    }

    /// Whether the value is there already when the claim's first instruction starts a block.
    fn is_inherited(&self, claim: &Claim) -> bool {
        self.listing.blocks[self.listing.block_of(claim.start)].range.start == claim.start
            && claim.home.is_some_and(|home| !self.may_write(claim.start, home))
    }

    /// `next` is the start of the word's next claim, after which this home may be out of date.
    fn stay(&self, claim: &Claim, next: usize) -> Option<Stay> {
        let home = claim.home?;
        let first = claim.start + usize::from(!self.is_inherited(claim));
        let last_instruction = self.listing.len() - 1;
        let mut last = claim.end.min(last_instruction);
        if let Some(cut) = (first..last).find(|index| self.overwrites(*index, home, claim)) {
            last = cut;
        } else if matches!(home, Home::General { .. }) && first <= last {
            let claimed = last;
            while last < next.min(last_instruction) && self.spares(last, home) {
                last += 1;
            }
            last = self.last_without_side_entrance(first, claimed, last);
        }
        (first <= last).then_some(Stay { range: first..last + 1, home })
    }

    /// Where a stay ends. Beyond what the compiler claims, a value is there only if every way comes
    /// past it.
    fn last_without_side_entrance(&self, first: usize, claimed: usize, mut last: usize) -> usize {
        let blocks = &self.listing.blocks;
        for _ in 0..MAX_PASSES {
            let is_inside =
                |block: &usize| (first..=last).contains(&(blocks[*block].range.end - 1));
            let later = blocks[self.listing.block_of(claimed) + 1..].iter();
            let mut later = later.take_while(|block| block.range.start <= last);
            match later.find(|block| !block.predecessors.iter().all(is_inside)) {
                Some(block) => last = block.range.start - 1,
                None => return last,
            }
        }
        claimed
    }

    fn spares(&self, index: usize, home: Home) -> bool {
        effects::is_idle_move(&self.listing.instructions[index]) || !self.may_write(index, home)
    }

    fn may_write(&self, index: usize, home: Home) -> bool {
        let instruction = &self.listing.instructions[index];
        match home {
            Home::General { number, .. } => {
                self.call_overwrites(index, number)
                    || effects::writes(self.listing.sm, instruction).perhaps.contains(&number)
            }
            Home::Stack(offset) => self.stores_to(index, offset),
            _ => self.listing.role(index) == Role::Effect && !effects::is_copy(instruction),
        }
    }

    fn overwrites(&self, index: usize, home: Home, claim: &Claim) -> bool {
        let instruction = &self.listing.instructions[index];
        match home {
            _ if effects::is_idle_move(instruction) => false,
            _ if claim.is_narrow && effects::is_partial_write(instruction) => false,
            Home::General { number, .. } => {
                self.call_overwrites(index, number)
                    || effects::writes(self.listing.sm, instruction).surely.contains(&number)
            }
            Home::Stack(offset) => self.stores_to(index, offset),
            _ => false,
        }
    }

    fn call_overwrites(&self, index: usize, register: u16) -> bool {
        matches!(self.listing.controls[index], Control::Call { .. } | Control::Unknown)
            && !effects::is_callee_saved(register)
    }

    fn stores_to(&self, index: usize, offset: u16) -> bool {
        let stored = effects::stack_store(&self.listing.instructions[index]);
        stored.is_some_and(|bytes| bytes.contains(&offset.into()))
    }
}
