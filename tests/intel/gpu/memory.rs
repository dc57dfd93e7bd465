//! The GPU's memory, and the messages by which threads reach it.

use std::collections::BTreeMap;

use regex::Regex;
use std::sync::LazyLock;
use wavestub::bytes::little_endian;

use super::assembly::{Instruction, Place};
use super::thread::{GENERAL, Thread};

/// What memory holds until it is written.
pub const UNSET: u8 = 0xee;
pub const GENERAL_BASE: u64 = 0x8001_0000_0000;
const ADDRESS_BITS: u64 = (1 << 48) - 1;

/// Takes addresses in both forms.
#[derive(Default)]
pub struct Memory {
    allocations: BTreeMap<u64, Vec<u8>>,
    next: u64,
}

impl Memory {
    /// Returns the address, which is not sign-extended. A page that is not mapped follows.
    pub fn allocate(&mut self, size: usize) -> u64 {
        let (address, size) = (GENERAL_BASE + 0x1000 + self.next, size.next_multiple_of(0x1000));
        self.next += size as u64 + 0x1000;
        self.map(address, vec![UNSET; size]);
        address
    }

    pub fn map(&mut self, address: u64, bytes: Vec<u8>) {
        self.allocations.insert(address & ADDRESS_BITS, bytes);
    }

    pub fn unmap(&mut self, address: u64) {
        self.allocations.remove(&(address & ADDRESS_BITS));
    }

    /// `None` unless all of it is in one allocation.
    pub fn at(&mut self, address: u64, size: usize) -> Option<&mut [u8]> {
        let address = [0, 0xffff].contains(&(address >> 48)).then_some(address & ADDRESS_BITS)?;
        let (start, bytes) = self.allocations.range_mut(..=address).next_back()?;
        bytes.get_mut((address - start) as usize..)?.get_mut(..size)
    }

    pub fn store(&mut self, address: u64, bytes: &[u8]) {
        self.at(address, bytes.len()).unwrap().copy_from_slice(bytes);
    }
}

/// Where the surfaces of a thread begin.
pub struct Surfaces {
    pub scratch: u64,
    pub shared: u64,
    /// The kernel's one buffer.
    pub buffer: u64,
}

/// Carries out a load or a store, or returns the address that is not mapped.
pub fn transfer(
    it: &Instruction,
    thread: &mut Thread,
    memory: &mut Memory,
    surfaces: &Surfaces,
) -> Result<(), u64> {
    static LOAD_STORE: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r"\.d(\d+)(?:u32)?(?:x(\d+))?(t?)\.a(\d+)[^\[]*(?:\[[^A][^\]]*\])?(?:\[A([-+])0x(\w+)\])?";
        Regex::new(pattern).unwrap()
    });
    let what = it.remark.rsplit("; ").next().unwrap();
    let register_size = thread.register_size;
    let register = |index: usize| match it.operands[index].place {
        Place::Register(_, number, _) => number * register_size,
        _ => 0,
    };
    let Place::Immediate(descriptor) = it.operands.last().unwrap().place else { panic!("{it:?}") };
    let is_load = it.operands[0].place != Place::Null;
    let (data, mut addresses) = (register(if is_load { 0 } else { 2 }), register(1));
    let last_number = || what.rsplit('x').next().unwrap().parse::<usize>().unwrap();
    let registers = if is_load { descriptor >> 20 & 31 } else { descriptor >> 25 & 15 } as usize;
    // The bytes in an element, how many follow each other, whether they are one block, the bytes in
    // an address, and what to add to that.
    let (size, count, is_block, address_size, offset) = match LOAD_STORE.captures(what) {
        Some(parts) => {
            let number = |index| parts.get(index).map_or(1, |it| it.as_str().parse().unwrap());
            let offset = parts.get(6).map_or(0, |it| i64::from_str_radix(it.as_str(), 16).unwrap());
            let sign = if parts.get(5).is_some_and(|it| it.as_str() == "-") { -1 } else { 1 };
            (number(1) / 8, number(2), &parts[3] == "t", number(4) / 8, sign * offset)
        }
        None if what.starts_with("oword aligned block read") => {
            addresses += 8;
            (registers * register_size, 1, true, 4, 0)
        }
        None if what.starts_with("a64 unaligned oword block") => {
            (16 * last_number(), 1, true, 8, 0)
        }
        None if what.starts_with("a64 dword") => (4, 1 << (descriptor >> 10 & 3), false, 8, 0),
        None if what.starts_with("untyped surface") && what.ends_with(" x") => (4, 1, false, 4, 0),
        None => panic!("unknown message {what}"),
    };
    let table_index = it.mnemonic.starts_with("send.dc").then_some(descriptor & 0xff);
    let (base, mask) = match table_index {
        _ if address_size == 8 => (0, u64::MAX),
        _ if what.contains(".slm.") || table_index == Some(254) => (surfaces.shared, 0xffff),
        _ if what.contains(".ss[") => (surfaces.scratch, u64::MAX),
        _ if what.contains("bti[255]") || table_index >= Some(253) => (GENERAL_BASE, u64::MAX),
        _ => (surfaces.buffer, u64::MAX),
    };
    let lanes = if is_block { vec![0] } else { thread.lanes(it) };
    let address = |lane: &usize| {
        let address =
            little_endian(thread.bytes(GENERAL, addresses + lane * address_size, address_size));
        (*lane, base.wrapping_add(address.wrapping_add_signed(offset) & mask))
    };
    let each = if what.contains("u32") { 4 } else { size };
    let row = if is_block { size } else { (it.lanes * each).next_multiple_of(register_size) };
    for (lane, address) in lanes.iter().map(address).collect::<Vec<_>>() {
        let bytes = memory.at(address, count * size).ok_or(address)?;
        for (index, element) in bytes.chunks_mut(size).enumerate() {
            let own = thread.bytes(GENERAL, data + index * row + lane * each, each);
            if is_load {
                own.fill(0);
                own[..size].copy_from_slice(element);
            } else {
                element.copy_from_slice(&own[..size]);
            }
        }
    }
    Ok(())
}
