//! Turns the classes that wrap small floats into types that gdb takes for numbers.
//!
//! gdb has half and bfloat16, but nothing narrower. Such a number becomes a structure, so that gdb
//! refuses to compute with its bits, whose member is an enumeration with each value for a name.

use super::draft::{Draft, Id, Value};
use super::float_names::{self, Numbers};
use super::input::{Input, Key};
use super::inventory::{Inventory, Parent, Scope, ScopeKind};
use super::revisions::{Plan, named, reference};
use super::types;
use crate::isa::FastMap;
use crate::shadow::small_floats::Format;

/// gdb takes a float of two bytes for a half, unless it has this name.
pub const BFLOAT16: &str = "__bf16";
const HALF: &str = "_Float16";
/// What the libraries call the member that holds a half.
const STORAGE_NAMES: [&str; 5] = ["x", "__x", "storage", "data", "data_"];
const ELEMENT_NAMES: [&str; 4] = ["x", "y", "z", "w"];
/// The most layers that a wrapper has.
const MAX_LAYERS: usize = 8;

/// Finds the types that hold small floats. `outermost` gives the first name in the qualified name of
/// a class at the top level of its unit, if that can be known.
pub fn recognize<'a>(
    input: &Input<'a>,
    inventory: &Inventory,
    outermost: impl Fn(Key) -> Option<&'a str>,
) -> FastMap<Key, Numbers> {
    let mut found = FastMap::default();
    let has_16_bits = |key| input.number(key, gimli::DW_AT_byte_size) == Some(2);
    // The classes that a typedef may name as a half or a bfloat16.
    let mut unnamed = FastMap::default();
    for scope in inventory.classes() {
        let size = input.number(scope.key, gimli::DW_AT_byte_size);
        if size.is_some_and(|size| size > 4) {
            continue;
        }
        let Some(name) = input.text(scope.key, gimli::DW_AT_name) else {
            if storage(input, scope.key).is_some_and(|(_, storage)| has_16_bits(storage)) {
                unnamed.insert(scope.key, scope);
            }
            continue;
        };
        let Some(numbers) = float_names::meaning(name) else { continue };
        let namespace = match inventory.ancestry(scope).last().unwrap_or(scope) {
            &Scope { key, parent: Parent::Unit, .. } if key == scope.key => outermost(key),
            outer => Some(input.text(outer.key, gimli::DW_AT_name).unwrap_or_default()),
        };
        if is_borne_out(input, scope, name, namespace, numbers) {
            found.insert(scope.key, numbers);
        }
    }
    if !unnamed.is_empty() {
        found.extend(inventory.typedefs.iter().filter_map(|&key| {
            let class = unnamed.get(&input.stated_type(key)?)?;
            let name = input.text(key, gimli::DW_AT_name)?;
            let numbers = float_names::meaning(name)?;
            is_borne_out(input, class, name, Some(""), numbers).then_some((key, numbers))
        }));
    }
    for &key in &inventory.base_types {
        if is_float(input, key) && has_16_bits(key) {
            let is_bfloat16 = input.text(key, gimli::DW_AT_name) == Some(BFLOAT16);
            let format = if is_bfloat16 { Format::BFLOAT16 } else { Format::HALF };
            found.insert(key, Numbers { format, count: 1 });
        }
    }
    found
}

/// Whether a class holds the numbers that its name suggests.
fn is_borne_out(
    input: &Input<'_>,
    class: &Scope,
    name: &str,
    namespace: Option<&str>,
    numbers: Numbers,
) -> bool {
    let is_certain =
        !float_names::is_common(name) || namespace.is_some_and(float_names::is_library);
    if class.kind == ScopeKind::Declaration {
        return is_certain && !input.definitions.contains_key(&class.key);
    }
    let Some((member, storage)) = storage(input, class.key) else { return false };
    let size = |key| input.number(key, gimli::DW_AT_byte_size);
    let whole = Some(numbers.size().into());
    let fits = size(class.key) == whole && (numbers.count > 1 || size(storage) == whole);
    let is_likely = namespace.is_none() && STORAGE_NAMES.contains(&member);
    fits && (is_certain || is_likely || is_float(input, storage))
}

fn is_float(input: &Input<'_>, key: Key) -> bool {
    input.number(key, gimli::DW_AT_encoding) == Some(gimli::DW_ATE_float.0.into())
}

/// The name and the type of the first scalar in a class.
fn storage<'a>(input: &Input<'a>, mut key: Key) -> Option<(&'a str, Key)> {
    let mut name = "";
    for _ in 0..MAX_LAYERS {
        key = input.unqualified(key);
        let part = match input.tag(key)? {
            gimli::DW_TAG_base_type => return Some((name, key)),
            gimli::DW_TAG_array_type => key,
            _ => input.children(key).find(|child| is_data(input, *child))?,
        };
        name = input.text(part, gimli::DW_AT_name).unwrap_or(name);
        key = input.type_of(part)?;
    }
    None
}

fn is_data(input: &Input<'_>, key: Key) -> bool {
    matches!(input.tag(key), Some(gimli::DW_TAG_member | gimli::DW_TAG_inheritance))
        && input.attribute(key, gimli::DW_AT_declaration).is_none()
}

/// What a type holds, through its typedefs and qualifiers.
pub fn held_by(input: &Input<'_>, key: Key) -> Option<Numbers> {
    if input.numbers.is_empty() {
        return None;
    }
    input.aliases(key).find_map(|key| {
        let key = input.definitions.get(&key).unwrap_or(&key);
        input.numbers.get(key).copied()
    })
}

/// Whether a type is a small float or has one among its parts. The type must have a shape, which
/// bounds the search.
pub fn are_within(input: &Input<'_>, key: Key) -> bool {
    if input.numbers.is_empty() {
        return false;
    }
    if held_by(input, key).is_some() {
        return true;
    }
    let Some((key, entry)) = types::underlying(input, key) else { return false };
    let has_any = |part| input.type_of(part).is_some_and(|of| are_within(input, of));
    match entry.tag() {
        gimli::DW_TAG_array_type => has_any(key),
        tag if types::is_record(tag) => {
            input.text(key, gimli::DW_AT_name).and_then(float_names::packed_elements).is_some()
                || input.children(key).filter(|child| is_data(input, *child)).any(has_any)
        }
        _ => false,
    }
}

/// The format of a variable of this type, if it is to be shown as the `float` of the same value.
/// gdb could not compute with a narrower one rightly: it drops the sign of each half that it makes.
pub fn widened(input: &Input<'_>, key: Key) -> Option<Format> {
    held_by(input, key).filter(|numbers| numbers.count == 1).map(|numbers| numbers.format)
}

/// The type that such a variable is shown with.
pub fn widened_type(input: &Input<'_>, variable: Key) -> Draft {
    let mut stated = input.stated_type(variable).into_iter().flat_map(|key| input.aliases(key));
    let name = stated.find_map(|key| input.text(key, gimli::DW_AT_name)).unwrap_or("number");
    // gdb may make a function's name from its parameters' types, and then has to parse it.
    Draft::base_type(&format!("as_float<{name}>"), gimli::DW_ATE_float, 4)
}

/// Whether a function's symbol names the language's bfloat16. gdb 13 cannot demangle that, and
/// would then know the function by no other name.
pub fn is_bfloat16_in_symbol(input: &Input<'_>, function: Key) -> bool {
    !input.numbers.is_empty() && input.symbol(function).is_some_and(|it| it.contains("DF16b"))
}

/// Whether gdb sees floats in a type that holds these numbers, and not integers.
pub fn are_native(numbers: Numbers) -> bool {
    numbers.format.bits() == 16
}

/// The attributes of bfloat16 in a shadow, and what takes their place for a client that would read
/// it as a half. gdb refuses whatever it is asked of a decimal float of that size.
pub fn bfloat16_and_refusal() -> [Vec<u8>; 2] {
    [gimli::DW_ATE_float, gimli::DW_ATE_decimal_float]
        .map(|encoding| Draft::base_type(BFLOAT16, encoding, 2).values)
}

pub fn plan(plan: &mut Plan<'_, '_>, inventory: &Inventory) {
    let input = plan.input;
    let mut types = Vec::from_iter(input.numbers.iter().map(|(key, numbers)| (*key, *numbers)));
    types.sort_unstable_by_key(|(key, _)| *key);
    let mut elements = Elements::default();
    for (key, numbers) in types {
        let Some((name, tag)) = input.text(key, gimli::DW_AT_name).zip(input.tag(key)) else {
            continue;
        };
        let is_as_it_should_be = tag == gimli::DW_TAG_base_type && numbers.format == Format::HALF;
        if is_as_it_should_be || numbers.format == Format::TFLOAT32 {
            continue;
        }
        let element = elements.get(plan, key.unit, numbers.format);
        let target = if numbers.count == 1 && are_native(numbers) {
            element
        } else {
            let member = storage(input, key).map_or("value", |(name, _)| name);
            add_structure(plan, key.unit, name, numbers, element, member)
        };
        if tag == gimli::DW_TAG_typedef {
            plan.amend(key, tag, [(gimli::DW_AT_type, Value::Near(target))]);
            continue;
        }
        let own = plan.substitute(key, name, (key.unit, target));
        if tag == gimli::DW_TAG_base_type {
            // Nothing refers to it any more, and its name must not be found.
            plan.amend(key, gimli::DW_TAG_const_type, []);
            plan.remove_name(key);
        } else if input.attribute(key, gimli::DW_AT_declaration).is_none() {
            plan.set_object(key, (key.unit, own));
        } else {
            let stub = Draft::new(tag, [(gimli::DW_AT_byte_size, Value::Data1(numbers.size()))]);
            let stub = plan.add(key.unit, stub, Vec::new());
            plan.set_object(key, (key.unit, stub));
        }
    }
    if !input.numbers.is_empty() {
        for key in &inventory.inheritances {
            _ = disinherit(plan, *key);
        }
    }
    if !elements.0.is_empty() {
        inventory.classes().for_each(|class| _ = unpack(plan, &mut elements, class.key));
    }
}

/// The type of one number, by its unit and its format.
#[derive(Default)]
struct Elements(FastMap<(usize, Format), Id>);

impl Elements {
    fn get(&mut self, plan: &mut Plan<'_, '_>, unit: usize, format: Format) -> Id {
        *self.0.entry((unit, format)).or_insert_with(|| add_element(plan, unit, format))
    }
}

/// Shows each word of an array class as the small floats that are packed in it.
fn unpack(plan: &mut Plan<'_, '_>, elements: &mut Elements, class: Key) -> Option<()> {
    let input = plan.input;
    let format = float_names::packed_elements(input.text(class, gimli::DW_AT_name)?)?;
    let member = input.children(class).find(|child| is_data(input, *child))?;
    let (name, word) = storage(input, class)?;
    let size = |key| input.number(key, gimli::DW_AT_byte_size);
    let (whole, word) = (size(class)?, size(word).filter(|size| matches!(size, 2 | 4))?);
    let numbers = Numbers { format, count: word as u8 / format.size() };
    if name != "storage" || input.tag(member)? != gimli::DW_TAG_member || numbers.count == 1 {
        return None;
    }
    let element = elements.get(plan, class.unit, format);
    let of_type = |id| [(gimli::DW_AT_type, Value::Near(id))];
    let packed = add_structure(plan, class.unit, "word", numbers, element, name);
    let count = [(gimli::DW_AT_count, Value::Unsigned(whole / word))];
    let bounds = vec![Draft::new(gimli::DW_TAG_subrange_type, count)];
    let array = plan.add(class.unit, Draft::new(gimli::DW_TAG_array_type, of_type(packed)), bounds);
    plan.amend(member, gimli::DW_TAG_member, of_type(array));
    Some(())
}

/// Makes a member of a base class that has become a number, as gdb would crash on it.
fn disinherit(plan: &mut Plan<'_, '_>, inheritance: Key) -> Option<()> {
    let input = plan.input;
    let base = input.stated_type(inheritance)?;
    held_by(input, base)?;
    let name = input.text(base, gimli::DW_AT_name).unwrap_or("value");
    let base = reference(inheritance.unit, plan.place(base)?);
    // The place of a virtual base is no offset, so it cannot be a member.
    let is_virtual = input.attribute(inheritance, gimli::DW_AT_virtuality).is_some();
    let tag = if is_virtual { gimli::DW_TAG_typedef } else { gimli::DW_TAG_member };
    plan.amend(inheritance, tag, [named(name), (gimli::DW_AT_type, base)]);
    Some(())
}

/// Adds the type of one number.
fn add_element(plan: &mut Plan<'_, '_>, unit: usize, format: Format) -> Id {
    let float = |name| Draft::base_type(name, gimli::DW_ATE_float, 2);
    match format {
        Format::HALF => plan.add(unit, float(HALF), Vec::new()),
        Format::BFLOAT16 => plan.add(unit, float(BFLOAT16), Vec::new()),
        _ => {
            let enumerators = (0..=u8::MAX).map(|code| {
                let name = spell(format.decode(code.into()));
                let value = (gimli::DW_AT_const_value, Value::Unsigned(code.into()));
                Draft::new(gimli::DW_TAG_enumerator, [named(&name), value])
            });
            let size = [(gimli::DW_AT_byte_size, Value::Data1(1))];
            plan.add(unit, Draft::new(gimli::DW_TAG_enumeration_type, size), enumerators.collect())
        }
    }
}

/// Writes a number much as gdb does, but never as an identifier, which would hide the program's.
fn spell(value: f32) -> String {
    match value.abs() {
        _ if value.is_nan() => "+nan".into(),
        f32::INFINITY => format!("{value:+}"),
        0.0 | 1e-4..1e9 => format!("{}", f64::from(value)),
        _ => format!("{value:e}"),
    }
}

/// Adds a structure of elements for the type of this name. If there is only one, it is called `member`.
fn add_structure(
    plan: &mut Plan<'_, '_>,
    unit: usize,
    name: &str,
    numbers: Numbers,
    element: Id,
    member: &str,
) -> Id {
    let names = if numbers.count == 1 { &[member] } else { &ELEMENT_NAMES[..numbers.count.into()] };
    let bits = numbers.size() * 8 / numbers.count;
    let members = names.iter().zip(0..).map(|(name, index)| {
        let attributes = [named(name), (gimli::DW_AT_type, Value::Near(element))];
        let mut member = Draft::new(gimli::DW_TAG_member, attributes);
        if bits < 8 {
            member.add(gimli::DW_AT_bit_size, Value::Data1(bits));
            member.add(gimli::DW_AT_data_bit_offset, Value::Data1(index * bits));
        } else {
            member.add(gimli::DW_AT_data_member_location, Value::Data1(index * bits / 8));
        }
        member
    });
    // libstdc++'s script for gdb fails on a structure with no name.
    let name = format!("{name} as numbers");
    let attributes = [named(&name), (gimli::DW_AT_byte_size, Value::Data1(numbers.size()))];
    plan.add(unit, Draft::new(gimli::DW_TAG_structure_type, attributes), members.collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_spelled_as_numbers() {
        let values = [0.75, -0.0, 57344.0, 0.001953125, 1.5258789e-5, f32::INFINITY, f32::NAN];
        let expected = ["0.75", "-0", "57344", "0.001953125", "1.5258789e-5", "+inf", "+nan"];
        assert_eq!(values.map(spell), expected);
    }
}
