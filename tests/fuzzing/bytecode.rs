//! Conditions and `dprintf` commands, in gdb's agent bytecode.

use wavestub::debugger::{Context, Expression};

use super::{Target, no_parts};

pub const TARGET: Target =
    Target { name: "bytecode", run, seeds, parts: no_parts, quick_runs: 2000 };

/// Half the registers are there. Memory is the code itself, and from 2^32 on an endless string.
struct Thread<'a>(&'a [u8]);

impl Context for Thread<'_> {
    fn register(&mut self, number: usize) -> Option<u64> {
        number.is_multiple_of(2).then(|| (number as u64).rotate_right(2))
    }

    fn read(&mut self, address: u64, buffer: &mut [u8]) -> Option<()> {
        match address >> 32 {
            0 => buffer.copy_from_slice(self.0.get(address as usize..)?.get(..buffer.len())?),
            _ => buffer.fill(b'x'),
        }
        Some(())
    }
}

fn run(input: &[u8]) {
    let mut output = Vec::new();
    Expression(input.into()).evaluate(&mut Thread(input), &mut output);
    assert!(output.len() <= 2 << 20, "it printed {} bytes", output.len());
}

/// Prints `count` times the address of the endless string.
pub fn printf(format: &[u8], count: u8) -> Vec<u8> {
    let arguments = b"\x25\0\0\0\x01\0\0\0\0".repeat(count.into());
    let length = (format.len() as u16).to_be_bytes();
    [&arguments[..], b"\x22\0\x22\0\x34", &[count], &length, format].concat()
}

fn seeds(_: &[Vec<u8>]) -> Vec<Vec<u8>> {
    vec![
        b"\x26\x00\x00\x19\x16\x20\x22\xfe\x16\x08\x13\x27".into(),
        b"\x22\x09\x22\x01\x03\x28\x20\x00\x02\x23\x01\x02\x28\x32\x01\x33\x2b\x05\x07\x27".into(),
        [&printf(br"%+05d %#lx %-4.2s %c %hhu %p %o%%\n", 7)[..], b"\x27"].concat(),
    ]
}
