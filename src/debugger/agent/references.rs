//! Notices where gdb's bytecode takes a C++ reference's address for its value.
//!
//! gdb compiles a reference as it does a pointer, so `ref == 9` compares an address with 9, and
//! `&ref` is the address of the reference itself. The bytecode has no types, but it leaves a trace:
//! gdb extends the sign of a reference that it fetches, as of a `long`, and never that of a pointer.
//! An expression that computes with such a number, where that is also a readable address, is not
//! trusted. The hit then goes to gdb, whose own evaluator is right.

use super::{Context, op};

/// Linkers put nothing below this, so smaller numbers need no look at memory.
const LOWEST_ADDRESS: u64 = 0x20_0000;

#[derive(Clone, Copy)]
pub struct Operand {
    pub value: u64,
    origin: Origin,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Origin {
    Number,
    /// An unsigned value of 64 bits.
    Pointer,
    /// May be where a static variable is, or a reference that the compiler has bound to one.
    Constant,
    /// The same for an address that is computed, and has no type yet.
    Place,
    /// A signed value of 64 bits, which may be a reference.
    Signed,
    /// Is an offset from the possible reference with this value, or a pointer found through one.
    Derived(u64),
}

impl Operand {
    pub fn constant(value: u64) -> Self {
        Self { value, origin: Origin::Constant }
    }

    pub fn place(value: u64) -> Self {
        Self { value, origin: Origin::Place }
    }

    pub fn number(value: u64) -> Self {
        Self { value, origin: Origin::Number }
    }

    /// What was read at this address.
    pub fn loaded(self, value: u64, size: usize) -> Self {
        let origin = match self.reference() {
            _ if size < 8 => Origin::Number,
            // `*ref` stops one fetch short, if the reference is to a pointer.
            Some(_) => Origin::Derived(value),
            None => Origin::Pointer,
        };
        Self { value, origin }
    }

    /// The result of an extension from `bits` bits. `previous` is the operator before that.
    pub fn extended(
        self,
        kind: u8,
        bits: u64,
        previous: u8,
        context: &mut dyn Context,
    ) -> Option<Self> {
        let origin = match (kind, bits, self.reference()) {
            (op::SIGN_EXTEND, 64, _) if matches!(previous, op::LOAD_64 | op::REGISTER) => {
                Origin::Signed
            }
            (op::ZERO_EXTEND, 64, Some(_)) => self.origin,
            (op::ZERO_EXTEND, 64, None) => Origin::Pointer,
            _ => self.trusted(context).map(|_| Origin::Number)?,
        };
        let spare = 64u64.saturating_sub(bits) as u32;
        let high = self.value.checked_shl(spare)?;
        let is_signed = kind == op::SIGN_EXTEND;
        let value = if is_signed { (high as i64 >> spare) as u64 } else { high >> spare };
        Some(Self { value, origin })
    }

    /// `value` as the result of a binary operator on this and `right`, if that can be trusted.
    pub fn combined(
        self,
        kind: u8,
        right: Self,
        value: u64,
        context: &mut dyn Context,
    ) -> Option<Self> {
        right.trusted(context)?;
        if let (op::ADD, Some(reference)) = (kind, self.reference()) {
            return Some(Self { value, origin: Origin::Derived(reference) });
        }
        self.trusted(context)?;
        match kind {
            op::ADD | op::SUB => Some(Self::place(value)),
            op::EQUAL | op::LESS_UNSIGNED
                if self.is_bare_address(right, context) || right.is_bare_address(self, context) =>
            {
                None
            }
            _ => Some(Self::number(value)),
        }
    }

    /// The value, unless it may come from a reference.
    pub fn trusted(self, context: &mut dyn Context) -> Option<u64> {
        let is_reference = self.reference().is_some_and(|address| is_readable(address, context));
        (!is_reference).then_some(self.value)
    }

    /// The value for `printf`, which may well be given a pointer that a reference leads to.
    pub fn printable(self, context: &mut dyn Context) -> Option<u64> {
        if self.origin == Origin::Signed { self.trusted(context) } else { Some(self.value) }
    }

    fn reference(self) -> Option<u64> {
        match self.origin {
            Origin::Signed => Some(self.value),
            Origin::Derived(reference) => Some(reference),
            _ => None,
        }
    }

    /// Whether this side of a comparison may be `&ref`, or a reference that is stored nowhere.
    fn is_bare_address(self, other: Self, context: &mut dyn Context) -> bool {
        let is_bare = match self.origin {
            Origin::Place => true,
            Origin::Constant => other.origin != Origin::Pointer,
            _ => false,
        };
        is_bare && is_readable(self.value, context)
    }
}

fn is_readable(address: u64, context: &mut dyn Context) -> bool {
    (address as i64).unsigned_abs() >= LOWEST_ADDRESS && context.read(address, &mut [0]).is_some()
}

#[cfg(test)]
mod tests {
    use super::super::Expression;
    use super::*;

    const BASE: u64 = 0x1000_0000;

    /// Three words at `BASE`, where every register points: the address of the second, 9, and 2^40.
    struct Stack;

    impl Context for Stack {
        fn register(&mut self, _number: usize) -> Option<u64> {
            Some(BASE)
        }

        fn read(&mut self, address: u64, buffer: &mut [u8]) -> Option<()> {
            let words = [BASE + 8, 9, 1 << 40].map(u64::to_le_bytes);
            let rest = words.as_flattened().get(address.checked_sub(BASE)? as usize..)?;
            buffer.copy_from_slice(rest.get(..buffer.len())?);
            Some(())
        }
    }

    /// Compares with 9 what `code` makes of the address of the first word.
    fn is_nine(code: &[u8]) -> Option<u64> {
        let code = [b"\x26\x00\x06", code, b"\x22\x09\x13\x27"].concat();
        Expression(code.into()).evaluate(&mut Stack, &mut Vec::new())
    }

    #[test]
    fn what_takes_a_reference_for_its_value_is_left_to_gdb() {
        assert_eq!(is_nine(b"\x1a\x16\x40"), None, "ref");
        assert_eq!(is_nine(b"\x1a\x16\x40\x22\x7f\x02\x16\x40"), None, "ref + 1");
        assert_eq!(is_nine(b"\x1a\x16\x40\x16\x20"), None, "(int) ref");
        assert_eq!(is_nine(b"\x16\x40"), None, "ref, in a register");
        assert_eq!(is_nine(b"\x16\x40\x1a"), None, "*ref, to a pointer");
        assert_eq!(is_nine(b"\x22\x08\x02"), None, "&ref");
    }

    #[test]
    fn members_pointers_and_longs_stay_in_the_server() {
        assert_eq!(is_nine(b"\x1a\x16\x40\x19\x16\x20"), Some(1), "ref.first");
        assert_eq!(is_nine(b"\x16\x40\x1a\x16\x40\x19"), Some(1), "ref.inner_ref.first");
        assert_eq!(is_nine(b"\x1a\x16\x40\x22\x08\x02\x1a\x16\x40"), Some(0), "ref.a_long");
        assert_eq!(is_nine(b"\x1a"), Some(0), "pointer");
        assert_eq!(is_nine(b"\x22\x10\x02\x1a\x16\x40"), Some(0), "a large long");
    }
}
