//! Lays out the values of a block's work-items in rows, of which equal ones share a line.

use std::fmt::Write;

use crate::isa::Dim3;
use crate::shadow::expression::{Number, Value};

/// Stands for a work-item in which the expression has no value.
pub const NO_VALUE: &str = "-";
const MAX_WIDTH: usize = 100;
const LABEL_WIDTH: usize = 14;

/// One of the letters of gdb's `print/FORMAT`, if any.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Format(Option<char>);

impl Format {
    pub const LETTERS: &str = "xzotduc";

    pub fn named(letter: &str) -> Option<Self> {
        let letter = letter.parse().ok()?;
        (letter == 'f')
            .then(Self::default)
            .or(Self::LETTERS.contains(letter).then_some(Self(Some(letter))))
    }

    /// A real is shown by its bits in any base but ten.
    pub fn show(self, number: Number, value: Value) -> String {
        let (bits, size) = (number.encode(value), number.size());
        let integer = |is_signed| match value {
            Value::Real(real) => Value::Integer(real as i128),
            Value::Integer(_) => Number::Integer { size: size as u8, is_signed }.decode(bits),
        };
        match self.0 {
            Some('x') => format!("{bits:#x}"),
            Some('z') => format!("0x{bits:0digits$x}", digits = 2 * size),
            Some('o') => format!("0{bits:o}"),
            Some('t') => format!("{bits:b}"),
            Some('c') => format!("'{}'", (value.real() as i64 as u8).escape_ascii()),
            Some(letter) => number.show(integer(letter == 'd')).to_string(),
            None if number == Number::Bool => value.is_true().to_string(),
            None => number.show(value).to_string(),
        }
    }
}

/// `cells` are in the order of their work-items.
pub fn rows(cells: &[(Dim3, String)]) -> String {
    let width = cells.iter().map(|(_, cell)| cell.len()).max().unwrap_or(0).max(3);
    let fits = |count: &usize| LABEL_WIDTH + count * (width + 1) <= MAX_WIDTH;
    let columns = [16, 8, 4, 2].into_iter().find(fits).unwrap_or(1);
    let is_next = |(one, _): &(Dim3, String), (next, _): &(Dim3, String)| {
        Dim3 { x: one.x + 1, ..*one } == *next
    };
    let rows = Vec::from_iter(cells.chunk_by(is_next).flat_map(|run| run.chunks(columns)));
    let is_constant = |row: &[(Dim3, String)]| row.iter().all(|(_, cell)| *cell == row[0].1);
    let mut text = String::new();
    if !rows.iter().all(|row| is_constant(row)) {
        let count = rows.iter().map(|row| row.len()).max().unwrap_or(0);
        let offsets: String =
            (0..count).map(|offset| format!(" {:>width$}", format!("+{offset}"))).collect();
        let _ = writeln!(text, "{:<LABEL_WIDTH$}{offsets}", "  threadIdx");
    }
    for run in
        rows.chunk_by(|one, next| is_constant(one) && is_constant(next) && one[0].1 == next[0].1)
    {
        let ((first, cell), last) = (&run[0][0], run.iter().flat_map(|row| row.iter()).last());
        let _ = match last.filter(|(last, _)| is_constant(run[0]) && last != first) {
            Some((last, _)) => writeln!(text, "  {first} to {last}: {cell}"),
            None => {
                let values: String =
                    run[0].iter().map(|(_, cell)| format!(" {cell:>width$}")).collect();
                writeln!(text, "{:<LABEL_WIDTH$}{values}", format!("  {first}"))
            }
        };
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_of_one_value_are_joined_and_a_gap_starts_a_new_row() {
        let places = (0..34).map(|x| Dim3::new(x, 0, 0)).chain([Dim3::new(0, 1, 0)]);
        let cells = Vec::from_iter(places.map(|it| (it, it.x.saturating_sub(31).to_string())));
        let expected =
            "  threadIdx     +0  +1  +2  +3  +4  +5  +6  +7  +8  +9 +10 +11 +12 +13 +14 +15
  (0,0,0) to (31,0,0): 0
  (32,0,0)       1   2
  (0,1,0)        0
";
        assert_eq!(rows(&cells), expected);
    }

    #[test]
    fn formats_are_those_of_print() {
        let (short, minus_two) = (Number::Integer { size: 2, is_signed: true }, Value::Integer(-2));
        let show = |letter, number, value| Format::named(letter).unwrap().show(number, value);
        assert_eq!(
            ["x", "u", "d", "o"].map(|it| show(it, short, minus_two)),
            ["0xfffe", "65534", "-2", "0177776"]
        );
        assert_eq!(
            ["x", "d", "f"].map(|it| show(it, Number::Float, Value::Real(2.5))),
            ["0x40200000", "2", "2.5"]
        );
        assert_eq!(Format::named("s"), None);
    }
}
