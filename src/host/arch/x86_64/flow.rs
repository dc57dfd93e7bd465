//! Where a piece of code can lead: to other code, and to data.

use std::collections::BTreeSet;

use std::ops::Range;

use iced_x86::{Decoder, DecoderOptions, FlowControl, Mnemonic};

use crate::host::image::Image;

/// Every way on from `pc` comes to one of these addresses before it does anything outside `code`,
/// which is at `start`. They are the first instructions outside, and those inside whose successor
/// only running them would tell.
pub fn bounds(code: &[u8], start: u64, pc: u64) -> Vec<u64> {
    let (mut bounds, mut seen, mut due) = (Vec::new(), BTreeSet::new(), vec![pc]);
    while let Some(address) = due.pop() {
        if !seen.insert(address) {
            continue;
        }
        let rest = code.get(address.wrapping_sub(start) as usize..).unwrap_or_default();
        let instruction = Decoder::with_ip(64, rest, address, DecoderOptions::NONE).decode();
        let (next, target) = (instruction.next_ip(), instruction.near_branch_target());
        match instruction.flow_control() {
            // It may set the trap flag.
            _ if matches!(instruction.mnemonic(), Mnemonic::Popf | Mnemonic::Popfq) => {
                bounds.push(address)
            }
            FlowControl::Next => due.push(next),
            FlowControl::UnconditionalBranch => due.push(target),
            FlowControl::ConditionalBranch => due.extend([next, target]),
            _ => bounds.push(address),
        }
    }
    bounds.sort_unstable();
    bounds
}

/// The addresses in `range` that a file's code or data may refer to, in order.
pub fn references_into(image: &Image<'_>, range: Range<u64>) -> Vec<u64> {
    let (start, code) = image.instructions();
    let all = addresses_named(code, start).chain(image.pointers());
    let mut found = Vec::from_iter(all.filter(|address| range.contains(address)));
    found.sort_unstable();
    found
}

/// The constants in `code`, which is at `start`, that may be addresses of data.
fn addresses_named(code: &[u8], start: u64) -> impl Iterator<Item = u64> {
    Decoder::with_ip(64, code, start, DecoderOptions::NONE).into_iter().flat_map(|instruction| {
        let immediates = (0..instruction.op_count()).map(move |it| instruction.try_immediate(it));
        immediates.flatten().chain([instruction.memory_displacement64()])
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_loop_is_bounded_by_what_follows_it() {
        // dec %eax; jnz back
        assert_eq!(bounds(&[0xff, 0xc8, 0x75, 0xfc], 0x100, 0x102), [0x104]);
    }

    #[test]
    fn calls_returns_and_jumps_out_are_bounds() {
        // jz to before; jc over; syscall; ret
        let code = [0x74, 0xf0, 0x72, 0x02, 0x0f, 0x05, 0xc3];
        assert_eq!(bounds(&code, 0x100, 0x100), [0xf2, 0x104, 0x106]);
    }

    #[test]
    fn data_is_named_relative_to_the_pc_or_outright() {
        // movl $7, 0x10(%rip); mov $0x404040, %edi
        let code = [0xc7, 0x05, 0x10, 0, 0, 0, 7, 0, 0, 0, 0xbf, 0x40, 0x40, 0x40, 0];
        let named = Vec::from_iter(addresses_named(&code, 0x100).filter(|it| *it >= 0x100));
        assert_eq!(named, [0x11a, 0x40_4040]);
    }

    #[test]
    fn an_instruction_that_is_cut_off_is_a_bound() {
        assert_eq!(bounds(&[0x90, 0xb8, 0x01], 0x100, 0x100), [0x101]);
    }
}
