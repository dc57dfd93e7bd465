//! Turns the members that stand for base classes back into inheritance.

use super::{Base, Classes, mangling};
use crate::isa::{FastSet, Lowered, image};
use crate::shadow::bytecode::Expression;
use crate::shadow::dwarf::draft::Value;
use crate::shadow::dwarf::input::{Input, Key};
use crate::shadow::dwarf::numbers;
use crate::shadow::dwarf::revisions::{Plan, named, reference};
use crate::shadow::dwarf::types::Types;

const WORD: u64 = 8;
/// How many empty virtual bases may come before each other one. They have no member.
const MAX_EMPTY_BASES: usize = 3;
/// Each one lengthens the expressions of those after it.
const MAX_VIRTUAL_BASES: usize = 16;
/// A template can have thousands of instances, and a part serves without its twin.
const MAX_NAMESAKES: usize = 64;

pub fn plan<'a>(plan: &mut Plan<'_, 'a>, classes: &Classes<'a>) {
    let input = plan.input;
    let name = |base: &Base<'a>| source_name(base.mangled);
    let derived_from: FastSet<_> =
        classes.bases.iter().map(|base| mangling::stem(&name(base)).to_owned()).collect();
    let (mut types, mut renamed) = (Types::new(input), FastSet::default());
    for siblings in classes.bases.chunk_by(|a, b| a.class == b.class) {
        let class = input.text(siblings[0].class, gimli::DW_AT_name).unwrap_or_default();
        let is_derived_from = derived_from.contains(mangling::stem(class));
        for base in siblings {
            let target = whole(input, classes, base.part, base.mangled);
            if is_part(input, target) && renamed.insert(target) {
                // With the name of the class, it needs its size too.
                let twin = twin(input, classes, target, base.mangled);
                let layout = types.layout(twin.unwrap_or(target));
                let size = layout.and_then(|it| it.size.checked_next_multiple_of(it.alignment));
                let size = size.map(|size| (gimli::DW_AT_byte_size, Value::Unsigned(size)));
                let name = twin.and_then(|twin| input.text(twin, gimli::DW_AT_name));
                let name = name.map_or_else(|| source_name(base.mangled), str::to_owned);
                let attributes = [named(&name)].into_iter().chain(size);
                plan.amend(target, gimli::DW_TAG_structure_type, attributes);
            }
            if let Some(place) = plan.place(target) {
                let of_type = (gimli::DW_AT_type, reference(base.member.unit, place));
                if numbers::held_by(input, target).is_some() {
                    plan.amend(base.member, gimli::DW_TAG_member, [named(&name(base)), of_type]);
                } else if !base.is_virtual || !is_derived_from || !has_data(input, target) {
                    plan.amend(base.member, gimli::DW_TAG_inheritance, [of_type]);
                    plan.remove_name(base.member);
                } else if let Some(index) = vtable_index(input, siblings, base) {
                    let location = Value::Expression(virtual_base(index));
                    let location = (gimli::DW_AT_data_member_location, location);
                    let virtuality = Value::Data1(gimli::DW_VIRTUALITY_virtual.0);
                    let attributes = [of_type, location, (gimli::DW_AT_virtuality, virtuality)];
                    plan.amend(base.member, gimli::DW_TAG_inheritance, attributes);
                    plan.remove_name(base.member);
                } else {
                    // Its offset holds only if the object is no part of another.
                    plan.amend(base.member, gimli::DW_TAG_typedef, [of_type]);
                }
            }
        }
    }
}

/// The name of a class without its scopes.
fn source_name(mangled: &str) -> String {
    image::unqualified(&image::demangle(&format!("_Z{mangled}"))).to_owned()
}

fn role<'a>(input: &Input<'a>, key: Key) -> Option<Lowered<'a>> {
    input.code.lowered_name(input.text(key, gimli::DW_AT_name)?)
}

fn is_part(input: &Input<'_>, class: Key) -> bool {
    role(input, class) == Some(Lowered::Part)
}

fn is_virtual_base(input: &Input<'_>, member: Key) -> bool {
    matches!(role(input, member), Some(Lowered::Base { is_virtual: true, .. }))
}

fn has_data(input: &Input<'_>, class: Key) -> bool {
    input.children(class).any(|member| role(input, member) != Some(Lowered::VtablePointer))
}

/// The class to inherit from, for a member of the type `part`. The virtual bases of a base are
/// members of the derived class, so a part that lacks some stays as it is.
pub fn whole(input: &Input<'_>, classes: &Classes<'_>, part: Key, mangled: &str) -> Key {
    let twin = is_part(input, part).then(|| twin(input, classes, part, mangled)).flatten();
    twin.filter(|twin| !input.children(*twin).any(|it| is_virtual_base(input, it))).unwrap_or(part)
}

/// The class that has the name and the members of a part, if the unit describes it.
fn twin(input: &Input<'_>, classes: &Classes<'_>, part: Key, mangled: &str) -> Option<Key> {
    let members = |class| {
        input.children(class).filter(|member| !is_virtual_base(input, *member)).map(|member| {
            let offset = input.attribute(member, gimli::DW_AT_data_member_location);
            let offset = offset.and_then(|offset| offset.exprloc_value());
            (input.text(member, gimli::DW_AT_name), input.stated_type(member), offset)
        })
    };
    let name = source_name(mangled);
    let namesakes = |name| {
        classes.by_name.get(&(part.unit, name)).into_iter().flatten().copied().take(MAX_NAMESAKES)
    };
    // The compiler does not always spell a template's arguments as demangling does.
    let mut candidates = namesakes(&name).chain(namesakes(mangling::stem(&name)));
    candidates.find(|class| members(*class).eq(members(part)))
}

/// How many virtual bases with members precede this one in the class's vtable, if that is known.
/// The order is that of the members, unless the class shares its vtable with a base.
fn vtable_index(input: &Input<'_>, siblings: &[Base<'_>], base: &Base<'_>) -> Option<usize> {
    let virtuals = Vec::from_iter(siblings.iter().filter(|sibling| sibling.is_virtual));
    let has_own_vtable =
        role(input, input.children(base.class).next()?) == Some(Lowered::VtablePointer);
    let is_known = (has_own_vtable || virtuals.len() == 1)
        && virtuals.len() <= MAX_VIRTUAL_BASES
        && virtuals.iter().all(|sibling| has_data(input, sibling.part));
    virtuals.iter().position(|sibling| sibling.member == base.member).filter(|_| is_known)
}

/// Computes the address of a virtual base from that of the object.
///
/// In the Itanium ABI, the vtable pointer leads to just after the offset of the complete object and
/// the type information. Before those come the offsets of the virtual bases, from last to first.
/// An empty base is where the complete object is, by which its offset is known and skipped.
fn virtual_base(index: usize) -> Expression {
    let mut expression = Expression::default();
    let step_back = |expression: &mut Expression, words: u64| {
        expression.constant(words * WORD);
        expression.op(gimli::DW_OP_minus);
    };
    let ops = |expression: &mut Expression, ops: &[gimli::DwOp]| {
        for op in ops.iter() {
            expression.op(*op);
        }
    };
    ops(&mut expression, &[gimli::DW_OP_dup, gimli::DW_OP_deref]);
    step_back(&mut expression, 2);
    // From here the stack has the object, the complete object's offset, and a place in the vtable.
    ops(&mut expression, &[gimli::DW_OP_dup, gimli::DW_OP_deref, gimli::DW_OP_swap]);
    for _ in 0..=index {
        step_back(&mut expression, 1);
        for _ in 0..MAX_EMPTY_BASES {
            ops(&mut expression, &[gimli::DW_OP_over, gimli::DW_OP_over]);
            ops(&mut expression, &[gimli::DW_OP_deref, gimli::DW_OP_ne]);
            expression.if_zero(|expression| step_back(expression, 1));
        }
    }
    let last = [gimli::DW_OP_deref, gimli::DW_OP_swap, gimli::DW_OP_drop, gimli::DW_OP_plus];
    ops(&mut expression, &last);
    expression
}
