//! Runs gdb's agent bytecode, in which it hands over conditions and `dprintf` commands.

mod printf;
mod references;

use references::Operand;

/// A loop can only come from a hand-written DWARF expression; gdb's own code runs straight.
const MAX_STEPS: usize = 100_000;
const MAX_DEPTH: usize = 1024;

/// The thread or lane that an expression is about.
pub trait Context {
    /// The low 64 bits of the register with this number in the target description.
    fn register(&mut self, number: usize) -> Option<u64>;

    fn read(&mut self, address: u64, buffer: &mut [u8]) -> Option<()>;

    /// Whether a read since the last call was of something that only another kind of thread has.
    fn was_misaddressed(&mut self) -> bool {
        false
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Expression(pub Box<[u8]>);

mod op {
    pub const ADD: u8 = 0x02;
    pub const SUB: u8 = 0x03;
    pub const MUL: u8 = 0x04;
    pub const DIV_SIGNED: u8 = 0x05;
    pub const DIV_UNSIGNED: u8 = 0x06;
    pub const REM_SIGNED: u8 = 0x07;
    pub const REM_UNSIGNED: u8 = 0x08;
    pub const SHIFT_LEFT: u8 = 0x09;
    pub const SHIFT_RIGHT_SIGNED: u8 = 0x0a;
    pub const SHIFT_RIGHT_UNSIGNED: u8 = 0x0b;
    pub const LOGICAL_NOT: u8 = 0x0e;
    pub const AND: u8 = 0x0f;
    pub const OR: u8 = 0x10;
    pub const XOR: u8 = 0x11;
    pub const NOT: u8 = 0x12;
    pub const EQUAL: u8 = 0x13;
    pub const LESS_SIGNED: u8 = 0x14;
    pub const LESS_UNSIGNED: u8 = 0x15;
    pub const SIGN_EXTEND: u8 = 0x16;
    pub const LOAD_8: u8 = 0x17;
    pub const LOAD_64: u8 = 0x1a;
    pub const IF_GOTO: u8 = 0x20;
    pub const GOTO: u8 = 0x21;
    pub const CONST_8: u8 = 0x22;
    pub const CONST_64: u8 = 0x25;
    pub const REGISTER: u8 = 0x26;
    pub const END: u8 = 0x27;
    pub const DUPLICATE: u8 = 0x28;
    pub const POP: u8 = 0x29;
    pub const ZERO_EXTEND: u8 = 0x2a;
    pub const SWAP: u8 = 0x2b;
    pub const PICK: u8 = 0x32;
    pub const ROTATE: u8 = 0x33;
    pub const PRINTF: u8 = 0x34;
}

impl Expression {
    /// Every number of 64 bits that may be a constant in the expression.
    pub fn constants(&self) -> impl Iterator<Item = u64> {
        let operand = |bytes: &[u8]| bytes.strip_prefix(&[op::CONST_64])?.try_into().ok();
        self.0.windows(1 + size_of::<u64>()).filter_map(operand).map(u64::from_be_bytes)
    }
    /// The value left on the stack, or zero if there is none. `None` if the expression is
    /// malformed, divides by zero, needs what cannot be read or misuses a reference. What it
    /// prints goes to `output`.
    pub fn evaluate(&self, context: &mut dyn Context, output: &mut Vec<u8>) -> Option<u64> {
        let mut code = Code { bytes: &self.0, at: 0 };
        let mut stack: Vec<Operand> = Vec::with_capacity(16);
        // gdb makes an expression of each `printf`, and one in a loop could fill all memory.
        let mut has_printed = false;
        let mut kind = op::END;
        for _ in 0..MAX_STEPS {
            let previous = std::mem::replace(&mut kind, code.number(1)? as u8);
            let value = match kind {
                op::END => return stack.pop().map_or(Some(0), |top| top.trusted(context)),
                op::CONST_8..=op::CONST_64 => {
                    Operand::constant(code.number(1 << (kind - op::CONST_8))?)
                }
                op::REGISTER => Operand::place(context.register(code.number(2)? as usize)?),
                op::LOAD_8..=op::LOAD_64 => {
                    let (address, size) = (stack.pop()?, 1 << (kind - op::LOAD_8));
                    let mut bytes = [0; 8];
                    context.read(address.value, &mut bytes[..size])?;
                    address.loaded(u64::from_le_bytes(bytes), size)
                }
                op::LOGICAL_NOT => Operand::number((stack.pop()?.trusted(context)? == 0).into()),
                op::NOT => Operand::number(!stack.pop()?.trusted(context)?),
                op::SIGN_EXTEND | op::ZERO_EXTEND => {
                    stack.pop()?.extended(kind, code.number(1)?, previous, context)?
                }
                // A shadow's location tests in this way the address that it has fetched.
                op::DUPLICATE if previous == op::LOAD_64 => {
                    let top = stack.last_mut()?;
                    *top = Operand::place(top.value);
                    *top
                }
                op::DUPLICATE => *stack.last()?,
                op::PICK => *stack.iter().rev().nth(code.number(1)? as usize)?,
                op::SWAP => {
                    let top = stack.pop()?;
                    std::mem::replace(stack.last_mut()?, top)
                }
                op::ROTATE => {
                    stack.last_chunk_mut::<3>()?.rotate_right(1);
                    continue;
                }
                op::POP => {
                    stack.pop()?;
                    continue;
                }
                op::GOTO | op::IF_GOTO => {
                    let target = code.number(2)? as usize;
                    if kind == op::GOTO || stack.pop()?.trusted(context)? != 0 {
                        code.at = target;
                    }
                    continue;
                }
                op::PRINTF if has_printed => return None,
                op::PRINTF => {
                    has_printed = true;
                    let (count, length) = (code.number(1)? as usize, code.number(2)? as usize);
                    // The arguments lie under a function and a channel, which we have no use for.
                    let values = stack.split_off(stack.len().checked_sub(count + 2)?);
                    let arguments = values.into_iter().rev().skip(2);
                    let arguments: Vec<_> =
                        arguments.map(|one| one.printable(context)).collect::<Option<_>>()?;
                    printf::print(code.take(length)?, arguments.into_iter(), context, output)?;
                    continue;
                }
                _ => {
                    let (right, left) = (stack.pop()?, stack.pop()?);
                    left.combined(kind, right, combine(kind, left.value, right.value)?, context)?
                }
            };
            if stack.len() == MAX_DEPTH {
                return None;
            }
            stack.push(value);
        }
        None
    }
}

fn combine(kind: u8, left: u64, right: u64) -> Option<u64> {
    let (signed_left, signed_right) = (left as i64, right as i64);
    let shift = right.min(64) as u32;
    Some(match kind {
        op::ADD => left.wrapping_add(right),
        op::SUB => left.wrapping_sub(right),
        op::MUL => left.wrapping_mul(right),
        op::DIV_SIGNED => signed_left.checked_div(signed_right)? as u64,
        op::DIV_UNSIGNED => left.checked_div(right)?,
        op::REM_SIGNED => signed_left.checked_rem(signed_right)? as u64,
        op::REM_UNSIGNED => left.checked_rem(right)?,
        op::SHIFT_LEFT => left.unbounded_shl(shift),
        op::SHIFT_RIGHT_SIGNED => signed_left.unbounded_shr(shift) as u64,
        op::SHIFT_RIGHT_UNSIGNED => left.unbounded_shr(shift),
        op::AND => left & right,
        op::OR => left | right,
        op::XOR => left ^ right,
        op::EQUAL => u64::from(left == right),
        op::LESS_SIGNED => u64::from(signed_left < signed_right),
        op::LESS_UNSIGNED => u64::from(left < right),
        _ => return None,
    })
}

struct Code<'a> {
    bytes: &'a [u8],
    at: usize,
}

impl<'a> Code<'a> {
    fn take(&mut self, length: usize) -> Option<&'a [u8]> {
        let bytes = self.bytes.get(self.at..self.at + length)?;
        self.at += length;
        Some(bytes)
    }

    fn number(&mut self, length: usize) -> Option<u64> {
        Some(self.take(length)?.iter().fold(0, |number, byte| number << 8 | u64::from(*byte)))
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    /// Register N holds N, and memory starts at address zero.
    pub struct Fixed<'a>(pub &'a [u8]);

    impl Context for Fixed<'_> {
        fn register(&mut self, number: usize) -> Option<u64> {
            Some(number as u64)
        }

        fn read(&mut self, address: u64, buffer: &mut [u8]) -> Option<()> {
            buffer.copy_from_slice(self.0.get(address as usize..)?.get(..buffer.len())?);
            Some(())
        }
    }

    fn run(code: &[u8]) -> Option<u64> {
        Expression(code.into())
            .evaluate(&mut Fixed(&[0, 0, 0xfe, 0xff, 0xff, 0xff]), &mut Vec::new())
    }

    #[test]
    fn loads_and_compares_a_signed_variable() {
        // *(int *)$register2 == -2
        assert_eq!(run(b"\x26\x00\x02\x19\x16\x20\x22\xfe\x16\x08\x13\x27"), Some(1));
    }

    #[test]
    fn what_has_no_value_is_refused() {
        assert_eq!(run(b"\x22\x01\x22\x00\x05\x27"), None, "division by zero");
        assert_eq!(run(b"\x22\x40\x17\x27"), None, "unreadable memory");
        assert_eq!(run(b"\x21\x00\x00"), None, "an endless loop");
        assert_eq!(run(b"\x22\x01\x21\x00\x00"), None, "an endless stack");
    }
}
