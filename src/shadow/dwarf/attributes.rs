//! Copies the attributes that mean the same in a shadow.

use gimli::{Abbreviation, AttributeValue as In, DwAt};

use super::draft::{Draft, Value};
use super::input::{Attribute, Entries, Entry, Input, Key};
use super::survey::Survey;
use crate::shadow::bytecode::Expression;

/// DWARF's number for the language, and AMD's earlier one. gdb would not take them for C++.
const HIP: [u16; 2] = [0x30, 0x8100];

/// Serves one unit.
pub struct Attributes<'c, 'a> {
    pub input: &'c Input<'a>,
    pub survey: &'c Survey<'a>,
    pub unit: usize,
    /// The numbers of the unit's files in the shadow, by those in the input.
    pub files: &'c [Option<u64>],
}

impl<'a> Attributes<'_, 'a> {
    /// Adds those of an entry's attributes that are not `replaced`.
    pub fn copy(&self, entry: &Entry<'a>, replaced: &[DwAt], draft: &mut Draft) {
        for attribute in entry.attrs() {
            if !replaced.contains(&attribute.name()) {
                self.add(attribute, draft);
            }
        }
    }

    /// Copies attributes straight from the input, for an entry whose abbreviation has just been
    /// read.
    pub fn pass(
        &self,
        kind: &Abbreviation,
        reader: &mut Entries<'_, 'a>,
        draft: &mut Draft,
    ) -> gimli::Result<()> {
        for attribute in kind.attributes() {
            self.add(&reader.read_attribute_inline(*attribute)?, draft);
        }
        Ok(())
    }

    /// A reference to an entry, unless that entry is left out.
    pub fn reference(&self, key: Key) -> Option<Value<'static>> {
        let id = self.survey.id(key)?;
        Some(if key.unit == self.unit { Value::Near(id) } else { Value::Far(id) })
    }

    #[inline(always)]
    fn add(&self, attribute: &Attribute<'a>, draft: &mut Draft) {
        if !is_dropped(attribute.name())
            && let Some(value) = self.value(attribute)
        {
            draft.add(attribute.name(), value);
        }
    }

    #[inline(always)]
    fn value(&self, attribute: &Attribute<'a>) -> Option<Value<'a>> {
        let number = || attribute.udata_value();
        Some(match (attribute.name(), attribute.raw_value()) {
            (gimli::DW_AT_decl_file | gimli::DW_AT_call_file, _) => {
                Value::Unsigned((*self.files.get(number()? as usize)?)?)
            }
            (gimli::DW_AT_language, _) => Value::Data2(language(number()?.try_into().ok()?)),
            (_, In::Data1(value)) => Value::Data1(value),
            (_, In::Data2(value)) => Value::Data2(value),
            (_, In::Data4(value)) => Value::Data4(value),
            (_, In::Data8(value)) => Value::Data8(value),
            (_, In::Data16(value)) => Value::Data16(value),
            (_, In::Sdata(value)) => Value::Signed(value),
            (_, In::Udata(value)) => Value::Unsigned(value),
            (_, In::Flag(true)) => Value::True,
            (gimli::DW_AT_data_member_location | gimli::DW_AT_vtable_elem_location, _) => {
                Value::Expression(Expression(attribute.exprloc_value()?.0.to_vec()))
            }
            // Before DWARF 4, an expression has the form of a block.
            (_, In::Block(bytes)) if matches!(attribute.value(), In::Block(_)) => {
                Value::Block(bytes.slice())
            }
            (_, value @ (In::UnitRef(_) | In::DebugInfoRef(_) | In::DebugTypesRef(_))) => {
                self.reference(self.input.follow(self.unit, value)?)?
            }
            (_, In::DebugStrRef(offset)) => self.text_at(offset.0)?,
            (_, In::DebugStrOffsetsIndex(index)) => {
                self.text_at(self.input.unit(self.unit).string_offset(index).ok()?.0)?
            }
            (_, value) => Value::Text(self.input.unit(self.unit).attr_string(value).ok()?.slice()),
        })
    }

    fn text_at(&self, offset: usize) -> Option<Value<'static>> {
        (offset < self.input.strings.len()).then_some(Value::TextAt(offset))
    }
}

/// Whether an attribute is always replaced, or would mislead gdb.
fn is_dropped(name: DwAt) -> bool {
    matches!(
        name,
        gimli::DW_AT_location
            | gimli::DW_AT_frame_base
            | gimli::DW_AT_low_pc
            | gimli::DW_AT_high_pc
            | gimli::DW_AT_ranges
            | gimli::DW_AT_entry_pc
            | gimli::DW_AT_stmt_list
            | gimli::DW_AT_sibling
            | gimli::DW_AT_producer
            | gimli::DW_AT_address_class
            | gimli::DW_AT_call_all_calls
            | gimli::DW_AT_GNU_all_call_sites
            | gimli::DW_AT_GNU_pubnames
            | gimli::DW_AT_dwo_name
    )
}

fn language(stated: u16) -> u16 {
    match gimli::DwLang(stated) {
        _ if HIP.contains(&stated) => gimli::DW_LANG_C_plus_plus_14.0,
        // gdb's OpenCL gets `&&` wrong, and cannot hand a condition to the server.
        gimli::DW_LANG_OpenCL => gimli::DW_LANG_C99.0,
        _ => stated,
    }
}
