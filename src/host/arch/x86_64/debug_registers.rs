//! Fits hardware breakpoints and watchpoints into the four debug address registers.

use std::mem::offset_of;

use crate::host::{Error, HardwarePoint, Result, Trigger};

const SLOTS: usize = 4;
/// The kernel refuses to watch anything above the program's half of the address space.
const USER_LIMIT: u64 = 0x7fff_ffff_f000;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DebugRegisters {
    /// The points in the address registers. Each is aligned, and 1, 2, 4 or 8 bytes long.
    slots: Vec<HardwarePoint>,
    /// How many of the slots, from the last, end a run that stands for a step.
    bounds: usize,
}

impl DebugRegisters {
    /// The offset in `struct user` of DR6, which says what fired.
    pub const STATUS: usize = user_offset(6);
    /// The offset of DR7, which turns the others on.
    pub const CONTROL: usize = user_offset(7);

    pub fn new(points: &[HardwarePoint]) -> Result<Self> {
        let mut slots = Vec::new();
        for point in points {
            let end = point.address.checked_add(point.length).filter(|end| *end <= USER_LIMIT);
            let end = end.ok_or_else(|| crate::host::unreachable_memory(point.address))?;
            let mut address = point.address;
            while address < end {
                let fits =
                    |length: &u64| address.is_multiple_of(*length) && *length <= end - address;
                let length = [8, 4, 2].into_iter().find(fits).unwrap_or(1);
                let piece = HardwarePoint { trigger: point.trigger, address, length };
                if !slots.contains(&piece) {
                    slots.push(piece);
                }
                if slots.len() > SLOTS {
                    return Err(Error::request(format!(
                        "the processor watches at most {SLOTS} aligned words; delete a watchpoint, \
                         or `set can-use-hw-watchpoints 0`"
                    )));
                }
                address += length;
            }
        }
        Ok(Self { slots, bounds: 0 })
    }

    /// A copy of the registers, with breakpoints at the given addresses if there is room for them.
    pub fn with_bounds(&self, addresses: &[u64]) -> Option<Self> {
        let mut points = self.slots.clone();
        points.extend(addresses.iter().copied().map(HardwarePoint::breakpoint));
        let slots = Self::new(&points).ok().filter(|all| all.slots.len() == points.len())?.slots;
        Some(Self { slots, bounds: addresses.len() })
    }

    pub fn is_bound(&self, point: HardwarePoint) -> bool {
        self.slots.iter().rev().take(self.bounds).any(|slot| *slot == point)
    }

    pub fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    /// The writes to `struct user` that install these registers, in order. The kernel checks each
    /// address against the control register, so that is cleared first.
    pub fn writes(&self) -> Vec<(usize, u64)> {
        let mut writes = vec![(Self::CONTROL, 0)];
        let mut control = 0;
        for (index, slot) in self.slots.iter().enumerate() {
            let trigger = match slot.trigger {
                Trigger::Execute => 0b00,
                Trigger::Write => 0b01,
                Trigger::ReadOrWrite => 0b11,
            };
            let length = match slot.length {
                1 => 0b00,
                2 => 0b01,
                8 => 0b10,
                _ => 0b11,
            };
            control |= 1 << (2 * index) | (length << 2 | trigger) << (16 + 4 * index);
            writes.push((user_offset(index), slot.address));
        }
        if control != 0 {
            writes.push((Self::CONTROL, control));
        }
        writes
    }

    /// What fired, given DR6. A watchpoint goes before a breakpoint, which will fire again.
    pub fn fired(&self, status: u64) -> Option<HardwarePoint> {
        let fired = self.slots.iter().enumerate().filter(|(index, _)| status & 1 << index != 0);
        fired.map(|(_, slot)| *slot).min_by_key(|slot| slot.trigger == Trigger::Execute)
    }
}

const fn user_offset(register: usize) -> usize {
    offset_of!(libc::user, u_debugreg) + 8 * register
}

#[cfg(test)]
mod tests {
    use super::*;

    fn watch(address: u64, length: u64) -> HardwarePoint {
        HardwarePoint { trigger: Trigger::Write, address, length }
    }

    #[test]
    fn an_unaligned_range_is_split_and_equal_pieces_are_shared() {
        let registers = DebugRegisters::new(&[watch(0x1003, 7), watch(0x1004, 4)]).unwrap();
        assert_eq!(registers.slots, [watch(0x1003, 1), watch(0x1004, 4), watch(0x1008, 2)]);
        assert_eq!(registers.fired(0b100), Some(watch(0x1008, 2)));
    }

    #[test]
    fn what_does_not_fit_is_refused() {
        assert!(DebugRegisters::new(&[watch(0x1000, 40)]).is_err());
        assert!(DebugRegisters::new(&[watch(u64::MAX, 8)]).is_err());
    }
}
