//! The PTX that an unoptimized cubin carries, and the line table that ties it to the instructions.

use std::collections::HashMap;
use std::ops::Range;

use gimli::AttributeValue;
use object::{Object, ObjectSection};

use crate::isa::image::Elf;
use crate::isa::lines;

/// Numba declares a variable with this in its name for each function that it compiles.
const NUMBA_MARK: &[u8] = b"NumbaEnv";

/// The PTX of one function.
#[derive(Default)]
pub struct Ptx {
    /// The bytes of the image that have its text, from the opening brace on.
    text: Range<usize>,
    /// The rows, in address order. The first is that of the brace.
    pub rows: Vec<Row>,
    pub is_from_numba: bool,
}

/// The first of the instructions that a line of PTX has become.
#[derive(Clone, Copy)]
pub struct Row {
    /// The offset from the function's entry.
    pub offset: u32,
    /// Counted from the function's opening brace.
    pub line: u32,
}

/// How many bytes a parameter takes, and how they are aligned.
pub struct Parameter {
    pub size: usize,
    pub alignment: usize,
}

impl Parameter {
    /// Reads what follows `.param`, as in `.b32 name,` or `.align 4 .b8 name[8]`.
    fn parse(declaration: &str) -> Option<Self> {
        let mut words = declaration.split([' ', '[', ']']);
        match words.next()? {
            ".align" => {
                let alignment = words.next()?.parse().ok()?;
                Some(Self { alignment, size: words.nth(2)?.parse().ok()? })
            }
            scalar => {
                let size = scalar.get(2..)?.parse::<usize>().ok()? / 8;
                Some(Self { size, alignment: size })
            }
        }
    }
}

impl Ptx {
    /// The function's parameters, which have a line each between its name and the opening brace.
    pub fn parameters(&self, image: &[u8]) -> Option<Vec<Parameter>> {
        let header = memchr::memmem::rfind(&image[..self.text.start], b".func ")?;
        let lines = image[header..].split(|byte| *byte == 0).skip(1).filter(|it| !it.is_empty());
        let declarations = lines.map_while(|line| line.strip_prefix(b".param "));
        declarations.map(|it| Parameter::parse(str::from_utf8(it).ok()?)).collect()
    }

    /// Each change of place in the source has left an empty line, and so has the end of a block.
    pub fn lines<'a>(&self, image: &'a [u8]) -> Vec<&'a [u8]> {
        image[self.text.clone()].split(|byte| *byte == 0).collect()
    }
}

/// A section of PTX.
#[derive(Default)]
struct Module {
    /// Where each line starts in the image, and then where the last ends.
    starts: Vec<usize>,
    is_from_numba: bool,
}

impl Module {
    fn new(file: &Elf<'_>, name: &str) -> Option<Self> {
        let section = file.section_by_name(name)?;
        let (text, start) = (section.data().ok()?, section.file_range()?.0 as usize);
        let later = memchr::memchr_iter(0, text).map(|end| start + end + 1);
        Some(Self {
            starts: std::iter::once(start).chain(later).collect(),
            is_from_numba: memchr::memmem::find(text, NUMBA_MARK).is_some(),
        })
    }

    /// Takes the addresses and line indices of one sequence, and gives the function's entry too.
    fn function(&self, rows: &[(u64, usize)]) -> Option<(u64, Ptx)> {
        let &(entry, brace) = rows.first()?;
        let last = rows.iter().map(|(_, line)| *line).max()?;
        let row = |&(address, line): &(u64, usize)| {
            let offset = address.checked_sub(entry)?.try_into().ok()?;
            Some(Row { offset, line: line.checked_sub(brace)?.try_into().ok()? })
        };
        let text = *self.starts.get(brace)?..*self.starts.get(last.checked_add(1)?)?;
        let rows = rows.iter().filter_map(row).collect();
        Some((entry, Ptx { text, rows, is_from_numba: self.is_from_numba }))
    }
}

/// The PTX of each function, by its entry. `table` is `.nv_debug_line_sass`, relocated.
pub fn functions(file: &Elf<'_>, table: &[u8]) -> HashMap<u64, Ptx> {
    let (mut functions, mut modules) = (HashMap::new(), HashMap::<String, Module>::new());
    for program in lines::programs(table).flatten() {
        let name = match program.header().file(1).map(|file| file.path_name()) {
            Some(AttributeValue::String(name)) => name.to_string_lossy().into_owned(),
            _ => ".nv_debug_ptx_txt".into(),
        };
        let read = |name: &String| Module::new(file, name).unwrap_or_default();
        let module = modules.entry(name).or_insert_with_key(read);
        let (mut machine, mut rows) = (program.rows(), Vec::new());
        while let Ok(Some((_, row))) = machine.next_row() {
            if row.end_sequence() {
                functions.extend(module.function(&rows));
                rows.clear();
            } else {
                rows.push((row.address(), row.line().map_or(0, |line| line.get() as usize - 1)));
            }
        }
    }
    functions
}
