//! The shadow's debug sections, which are written from front to back.
//!
//! gimli's writer keeps a tree of all entries that may refer to each other, at fifty times their
//! size. Here an entry is bytes at once, and references are filled in when their targets are known.

use std::ops::Range;

use gimli::LittleEndian;
use gimli::leb128::write::Leb128;
use gimli::write::{self, DebugLine, EndianVec, LineProgram};

use super::draft::{Draft, Id, ListId, Value};
use super::{ENCODING, indirect};
use crate::bytes::little_endian;
use crate::isa::{Error, FastMap, Result};
use crate::shadow::bytecode::Expression;

/// Starts a list, and makes its addresses count from zero.
const ZERO_BASE: Range<u64> = Range { start: u64::MAX, end: 0 };
const END_OF_LIST: Range<u64> = 0..0;
/// A list of DWARF 5 seldom grows by more.
const LIST_GROWTH: usize = 5;

type Children = Vec<(Id, Draft)>;

pub struct Output {
    info: Vec<u8>,
    abbreviations: Vec<u8>,
    lines: DebugLine<EndianVec<LittleEndian>>,
    ranges: Vec<u8>,
    locations: Vec<u8>,
    /// Where `info` has each entry, by its [`Id`], or zero until it does.
    offsets: Vec<u32>,
    /// Where `locations` has each list, by its [`ListId`]. It starts with an empty one.
    list_offsets: Vec<u32>,
    /// Where `info` has references that are yet to be filled in: see [`Draft::near`].
    near: Vec<u32>,
    far: Vec<u32>,
    lists: Vec<u32>,
    /// Lists that are yet to be made, each from that of a pointer and the path from there.
    followed: Vec<(ListId, ListId, Expression)>,
    postponed: Vec<(Id, Draft, Children)>,
    /// Where the current unit starts.
    unit: usize,
    /// The codes of the unit's abbreviations, by [`Draft::shape`].
    codes: FastMap<Vec<u16>, u64>,
}

impl Output {
    /// The first `count` of the [`Id`]s are taken. The rest are the sizes of the input's entries
    /// and lists, by which it makes room as [`super::Tables::reserve`] does.
    pub fn new(count: u32, entries: usize, ranges: usize, locations: usize) -> Self {
        let mut offsets = Vec::with_capacity(2 * count as usize);
        offsets.resize(count as usize, 0);
        let mut locations = Vec::with_capacity(LIST_GROWTH * locations);
        put_range(&mut locations, &END_OF_LIST);
        Self {
            info: Vec::with_capacity(2 * entries),
            abbreviations: Vec::new(),
            lines: DebugLine(EndianVec::new(LittleEndian)),
            ranges: Vec::with_capacity(LIST_GROWTH * ranges),
            locations,
            list_offsets: Vec::new(),
            offsets,
            near: Vec::new(),
            far: Vec::new(),
            lists: Vec::new(),
            followed: Vec::new(),
            postponed: Vec::new(),
            unit: 0,
            codes: FastMap::default(),
        }
    }

    pub fn new_id(&mut self) -> Id {
        self.offsets.push(0);
        Id(self.offsets.len() as u32 - 1)
    }

    pub fn begin_unit(&mut self, id: Id, mut root: Draft) {
        self.unit = self.info.len();
        self.info.extend([0; 4]);
        self.info.extend(ENCODING.version.to_le_bytes());
        self.info.extend((self.abbreviations.len() as u32).to_le_bytes());
        self.info.push(ENCODING.address_size);
        root.set_has_children(true);
        self.write(id, &root);
    }

    /// Ends a unit, whose `ids` are among those that [`Self::new`] took. Any that damage to the
    /// input has left unwritten becomes an unknown type, since others may refer to it.
    pub fn end_unit(&mut self, ids: Range<u32>) {
        for (id, draft, children) in std::mem::take(&mut self.postponed) {
            self.write(id, &draft);
            for (id, child) in children.iter() {
                self.write(*id, child);
            }
            if !children.is_empty() {
                self.end_children();
            }
        }
        ids.for_each(|id| self.fill_in(Id(id)));
        self.end_children();
        let length = (self.info.len() - self.unit - 4) as u32;
        self.info[self.unit..][..4].copy_from_slice(&length.to_le_bytes());
        if fits(&self.info) {
            resolve(&mut self.info, &self.near, &self.offsets, self.unit as u32);
        }
        self.near.clear();
        self.abbreviations.push(0);
        self.codes.clear();
    }

    /// Writes an entry. If it has children, they are the entries from here to
    /// [`Self::end_children`].
    pub fn write(&mut self, id: Id, draft: &Draft) {
        let code = self.codes.get(&draft.shape).copied();
        let code = code.unwrap_or_else(|| self.abbreviate(&draft.shape));
        self.offsets[id.0 as usize] = self.info.len() as u32;
        put_number(&mut self.info, code);
        let start = self.info.len();
        for at in &draft.near {
            self.near.push((start + at) as u32);
        }
        for at in &draft.far {
            self.far.push((start + at) as u32);
        }
        self.lists.extend(draft.list.map(|at| (start + at) as u32));
        self.info.extend_from_slice(&draft.values);
    }

    /// Writes an unknown type with this number, unless some entry has it.
    pub fn fill_in(&mut self, id: Id) {
        if self.offsets[id.0 as usize] == 0 {
            self.write(id, &Draft::new(gimli::DW_TAG_unspecified_type, []));
        }
    }

    /// Writes an entry that nothing has referred to so far.
    pub fn add(&mut self, draft: &Draft) -> Id {
        let id = self.new_id();
        self.write(id, draft);
        id
    }

    /// Writes an entry at the top level, when the unit ends.
    pub fn postpone(&mut self, id: Id, draft: Draft) {
        self.postpone_family(id, draft, Vec::new());
    }

    /// Postpones an entry that has children.
    pub fn postpone_family(&mut self, id: Id, mut draft: Draft, children: Children) {
        draft.set_has_children(!children.is_empty());
        self.postponed.push((id, draft, children));
    }

    pub fn end_children(&mut self) {
        self.info.push(0);
    }

    /// Writes a line program, and returns its offset.
    pub fn line_program(&mut self, program: &LineProgram) -> write::Result<usize> {
        let (mut line_strings, mut strings) = Default::default();
        Ok(program.write(&mut self.lines, ENCODING, &mut line_strings, &mut strings)?.0)
    }

    pub fn range_list(&mut self, ranges: &[Range<u64>]) -> Value<'static> {
        let offset = self.ranges.len();
        let ranges = ranges.iter().filter(|range| !range.is_empty());
        for range in [&ZERO_BASE].into_iter().chain(ranges).chain([&END_OF_LIST]) {
            put_range(&mut self.ranges, range);
        }
        Value::Offset(offset)
    }

    /// Makes a location list, which is empty until [`Self::location_list`] gives it entries.
    pub fn new_list(&mut self) -> ListId {
        self.list_offsets.push(0);
        ListId(self.list_offsets.len() as u32 - 1)
    }

    pub fn location_list(&mut self, id: ListId) -> LocationList<'_> {
        LocationList { section: &mut self.locations, offset: &mut self.list_offsets[id.0 as usize] }
    }

    /// The location that `path` computes from the value of the pointer which is at `location`.
    pub fn follow(&mut self, location: &Value<'_>, path: &Expression) -> Option<Value<'static>> {
        match location {
            Value::Expression(pointer) => {
                indirect::followed(&pointer.0, path).map(Value::Expression)
            }
            Value::List(list) => Some(Value::List(self.followed_list(*list, path.clone()))),
            _ => None,
        }
    }

    /// A list for what `path` makes of the pointer that has this one: see [`Self::follow`].
    fn followed_list(&mut self, pointer: ListId, path: Expression) -> ListId {
        let id = self.new_list();
        self.followed.push((id, pointer, path));
        id
    }

    fn write_followed_lists(&mut self) {
        for (id, pointer, path) in std::mem::take(&mut self.followed) {
            let start = self.list_offsets[pointer.0 as usize] as usize;
            let entries = list_entries(&self.locations[start..]);
            let follow = |(range, bytes)| Some((range, indirect::followed(bytes, &path)?));
            let entries: Vec<_> = entries.filter_map(follow).collect();
            let mut list = self.location_list(id);
            for (range, expression) in entries.iter() {
                list.add(range, expression);
            }
            list.end();
        }
    }

    /// The sections by name, with `strings` for `.debug_str`.
    pub fn finish(mut self, strings: &[u8]) -> Result<Vec<(&'static str, Vec<u8>)>> {
        if fits(&self.locations) {
            self.write_followed_lists();
        }
        if fits(&self.info) {
            resolve(&mut self.info, &self.far, &self.offsets, 0);
            resolve(&mut self.info, &self.lists, &self.list_offsets, 0);
        }
        let mut sections = vec![
            (".debug_abbrev", self.abbreviations),
            (".debug_str", strings.to_vec()),
            (".debug_line", self.lines.0.into_vec()),
            (".debug_ranges", self.ranges),
            (".debug_loc", self.locations),
            (".debug_info", self.info),
        ];
        sections.retain(|(_, bytes)| !bytes.is_empty());
        for (_, bytes) in sections.iter_mut() {
            bytes.shrink_to_fit();
        }
        match sections.iter().find(|(_, bytes)| !fits(bytes)) {
            Some((name, _)) => Err(Error::Unsupported(format!(
                "{name} would exceed 4 GB; build fewer files with debug information"
            ))),
            None => Ok(sections),
        }
    }

    fn abbreviate(&mut self, shape: &[u16]) -> u64 {
        let code = self.codes.len() as u64 + 1;
        self.codes.insert(shape.to_vec(), code);
        let numbers = shape.iter().map(|number| u64::from(*number));
        for number in [code].into_iter().chain(numbers).chain([0, 0]) {
            put_number(&mut self.abbreviations, number);
        }
        code
    }
}

/// A location list that is being written.
pub struct LocationList<'o> {
    section: &'o mut Vec<u8>,
    /// The list's offset in its section; zero until it has an entry.
    offset: &'o mut u32,
}

impl LocationList<'_> {
    /// Leaves out what the format cannot hold.
    pub fn add(&mut self, range: &Range<u64>, Expression(bytes): &Expression) {
        let (Ok(length), false) = (u16::try_from(bytes.len()), range.is_empty()) else { return };
        if *self.offset == 0 {
            *self.offset = self.section.len() as u32;
            put_range(self.section, &ZERO_BASE);
        }
        put_range(self.section, range);
        self.section.extend(length.to_le_bytes());
        self.section.extend_from_slice(bytes);
    }

    pub fn end(self) {
        if *self.offset != 0 {
            put_range(self.section, &END_OF_LIST);
        }
    }
}

/// Reads back the location list that these bytes begin with.
fn list_entries(mut bytes: &[u8]) -> impl Iterator<Item = (Range<u64>, &[u8])> {
    std::iter::from_fn(move || {
        let mut range = ZERO_BASE;
        while range == ZERO_BASE {
            let (start, end) = bytes.split_off(..16)?.split_at(8);
            range = little_endian(start)..little_endian(end);
        }
        if range == END_OF_LIST {
            return None;
        }
        let length = little_endian(bytes.split_off(..2)?);
        Some((range, bytes.split_off(..length as usize)?))
    })
}

/// Whether offsets of 32 bits reach all of a section.
fn fits(section: &[u8]) -> bool {
    section.len() < 0xffff_fff0
}

/// Replaces the [`Id`] or [`ListId`] at each of these places with its offset's distance from `base`.
fn resolve(info: &mut [u8], places: &[u32], offsets: &[u32], base: u32) {
    for &place in places {
        let word = info[place as usize..].first_chunk_mut().expect("a reference was written here");
        *word = (offsets[u32::from_le_bytes(*word) as usize] - base).to_le_bytes();
    }
}

fn put_number(section: &mut Vec<u8>, number: u64) {
    match number {
        ..0x80 => section.push(number as u8),
        _ => section.extend(Leb128::unsigned(number).bytes()),
    }
}

fn put_range(section: &mut Vec<u8>, range: &Range<u64>) {
    section.extend([range.start, range.end].map(u64::to_le_bytes).as_flattened());
}
