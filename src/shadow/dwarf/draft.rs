//! One entry of the shadow, encoded as its attributes are added.

use gimli::leb128::write::Leb128;
use gimli::{DwAt, DwAte, DwForm, DwTag};

use crate::shadow::bytecode::Expression;

/// Names an entry of the shadow, be it written yet or not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Id(pub u32);

/// Names a location list, which may not have been written yet.
#[derive(Clone, Copy)]
pub struct ListId(pub u32);

pub enum Value<'a> {
    Data1(u8),
    Data2(u16),
    Data4(u32),
    Data8(u64),
    Data16(u128),
    Signed(i64),
    Unsigned(u64),
    True,
    Address(u64),
    Block(&'a [u8]),
    Expression(Expression),
    /// Has no zero byte.
    Text(&'a [u8]),
    /// The text at this offset in `.debug_str`.
    TextAt(usize),
    /// The offset of a line program or a list of ranges, in its section.
    Offset(usize),
    List(ListId),
    /// An entry in the same unit.
    Near(Id),
    /// An entry in any unit.
    Far(Id),
}

#[derive(Clone, Default)]
pub struct Draft {
    /// What the entry's abbreviation has to say: the tag, whether it has children, and then the
    /// name and the form of each attribute.
    pub shape: Vec<u16>,
    pub values: Vec<u8>,
    /// Where `values` have an [`Id`] in place of an offset: for [`Value::Near`], and for `Far`.
    pub near: Vec<usize>,
    pub far: Vec<usize>,
    /// Where `values` have the entry's [`ListId`], if it has one.
    pub list: Option<usize>,
}

impl Draft {
    pub fn new<'a>(tag: DwTag, attributes: impl IntoIterator<Item = (DwAt, Value<'a>)>) -> Self {
        let mut draft = Self::default();
        draft.restart(tag);
        for (name, value) in attributes {
            draft.add(name, value);
        }
        draft
    }

    pub fn base_type(name: &str, encoding: DwAte, size: u8) -> Self {
        let attributes = [
            (gimli::DW_AT_name, Value::Text(name.as_bytes())),
            (gimli::DW_AT_encoding, Value::Data1(encoding.0)),
            (gimli::DW_AT_byte_size, Value::Data1(size)),
        ];
        Self::new(gimli::DW_TAG_base_type, attributes)
    }

    /// Makes the draft an entry with no attributes or children, and keeps its memory.
    pub fn restart(&mut self, tag: DwTag) {
        self.shape.clear();
        self.shape.extend([tag.0, 0]);
        self.values.clear();
        self.near.clear();
        self.far.clear();
        self.list = None;
    }

    /// The names of the entry's attributes.
    pub fn names(&self) -> impl Iterator<Item = DwAt> {
        self.shape.iter().step_by(2).skip(1).map(|name| DwAt(*name))
    }

    pub fn set_has_children(&mut self, has_children: bool) {
        self.shape[1] = has_children.into();
    }

    #[inline(always)]
    pub fn add(&mut self, name: DwAt, value: Value<'_>) {
        let form = match value {
            Value::Data1(value) => self.put(gimli::DW_FORM_data1, [value]),
            Value::Data2(value) => self.put(gimli::DW_FORM_data2, value.to_le_bytes()),
            Value::Data4(value) => self.put(gimli::DW_FORM_data4, value.to_le_bytes()),
            Value::Data8(value) => self.put(gimli::DW_FORM_data8, value.to_le_bytes()),
            Value::Data16(value) => self.put_counted(gimli::DW_FORM_block, &value.to_le_bytes()),
            Value::Signed(value) => self.put(gimli::DW_FORM_sdata, Leb128::signed(value).bytes()),
            Value::Unsigned(value) => {
                self.put(gimli::DW_FORM_udata, Leb128::unsigned(value).bytes())
            }
            Value::True => gimli::DW_FORM_flag_present,
            Value::Address(address) => self.put(gimli::DW_FORM_addr, address.to_le_bytes()),
            Value::Block(bytes) => self.put_counted(gimli::DW_FORM_block, bytes),
            Value::Expression(bytes) => self.put_counted(gimli::DW_FORM_exprloc, &bytes.0),
            Value::Text(text) => {
                self.values.extend(text);
                self.put(gimli::DW_FORM_string, [0])
            }
            Value::TextAt(at) => self.put(gimli::DW_FORM_strp, (at as u32).to_le_bytes()),
            Value::Offset(at) => self.put(gimli::DW_FORM_sec_offset, (at as u32).to_le_bytes()),
            Value::List(id) => {
                self.list = Some(self.values.len());
                self.put(gimli::DW_FORM_sec_offset, id.0.to_le_bytes())
            }
            Value::Near(id) => {
                self.near.push(self.values.len());
                self.put(gimli::DW_FORM_ref4, id.0.to_le_bytes())
            }
            Value::Far(id) => {
                self.far.push(self.values.len());
                self.put(gimli::DW_FORM_ref_addr, id.0.to_le_bytes())
            }
        };
        self.shape.extend([name.0, form.0]);
    }

    #[inline(always)]
    fn put(&mut self, form: DwForm, bytes: impl AsRef<[u8]>) -> DwForm {
        self.values.extend_from_slice(bytes.as_ref());
        form
    }

    fn put_counted(&mut self, form: DwForm, bytes: &[u8]) -> DwForm {
        self.values.extend(Leb128::unsigned(bytes.len() as u64).bytes());
        self.put(form, bytes)
    }
}
