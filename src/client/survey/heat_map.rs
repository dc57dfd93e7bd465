//! Draws an array, with a cell for each rectangle of its elements.

use std::io::Write;

use crate::shadow::expression::{Number, Value};

pub const PNG_MAGIC: &[u8] = b"\x89PNG";
/// The most rows and columns of cells.
pub const IN_TERMINAL: [u64; 2] = [32, 64];
pub const IN_PICTURE: [u64; 2] = [1024, 1024];
/// A smaller picture is enlarged towards this many pixels.
const PICTURE_SIZE: usize = 512;
const SHADES: &[u8] = b".:-=+*#%@";
/// From dark blue through green to yellow, which leaves red and white for what is not finite.
const GRADIENT: [[f64; 3]; 4] =
    [[20.0, 20.0, 90.0], [30.0, 110.0, 160.0], [60.0, 190.0, 110.0], [245.0, 230.0, 40.0]];
const RED: [u8; 3] = [255, 0, 0];
const WHITE: [u8; 3] = [255; 3];
const BLACK: [u8; 3] = [0; 3];

#[derive(Clone, Copy, Default)]
struct Cell {
    /// The mean of the finite elements.
    mean: f64,
    finite: u32,
    has_nan: bool,
    has_infinity: bool,
}

enum Look {
    Nan,
    Infinite,
    /// From 0 for the least mean to 1 for the greatest.
    Level(f64),
    Empty,
}

pub struct HeatMap {
    /// The rows and columns of elements, and of those that one cell has.
    size: [u64; 2],
    cell_size: [u64; 2],
    columns: usize,
    cells: Vec<Cell>,
}

impl HeatMap {
    pub fn new(size: [u64; 2], most: [u64; 2]) -> Self {
        let cell_size = [0, 1].map(|axis| size[axis].div_ceil(most[axis]));
        let [rows, columns] = [0, 1].map(|axis| size[axis].div_ceil(cell_size[axis]) as usize);
        Self { size, cell_size, columns, cells: vec![Cell::default(); rows * columns] }
    }

    #[inline]
    pub fn add(&mut self, [row, column]: [u64; 2], value: f64) {
        let index = (row / self.cell_size[0]) as usize * self.columns
            + (column / self.cell_size[1]) as usize;
        let cell = &mut self.cells[index];
        cell.has_nan |= value.is_nan();
        cell.has_infinity |= value.is_infinite();
        if value.is_finite() {
            cell.finite += 1;
            cell.mean += value / f64::from(cell.finite) - cell.mean / f64::from(cell.finite);
        }
    }

    /// The least and the greatest mean of a cell.
    fn range(&self) -> Option<[f64; 2]> {
        let means = || self.cells.iter().filter(|cell| cell.finite > 0).map(|cell| cell.mean);
        Some([means().reduce(f64::min)?, means().reduce(f64::max)?])
    }

    fn rows(&self) -> impl Iterator<Item = impl Iterator<Item = Look>> {
        let [least, greatest] = self.range().unwrap_or_default().map(|end| end / 2.0);
        let look = move |cell: &Cell| match cell {
            Cell { has_nan: true, .. } => Look::Nan,
            Cell { has_infinity: true, .. } => Look::Infinite,
            Cell { finite: 0, .. } => Look::Empty,
            _ if least == greatest => Look::Level(0.0),
            Cell { mean, .. } => Look::Level((mean / 2.0 - least) / (greatest - least)),
        };
        self.cells.chunks(self.columns).map(move |row| row.iter().map(look))
    }

    /// Says what a cell is, and what the lowest and the highest level, a NaN and an infinity look like.
    pub fn legend(&self, [low, high, nan, infinite]: [&str; 4]) -> String {
        let ([rows, columns], [height, width]) = (self.size, self.cell_size);
        let cell = if height * width == 1 {
            String::new()
        } else {
            format!(", in cells of {height} by {width}")
        };
        let [least, greatest] =
            self.range().unwrap_or_default().map(|it| Number::Float.show(Value::Real(it)));
        format!(
            "{rows} rows of {columns}{cell}. {low} is {least} and {high} is {greatest}; {nan} has a NaN and {infinite} an infinity.\n"
        )
    }

    pub fn text(&self) -> String {
        let character = |look| match look {
            Look::Nan => 'N',
            Look::Infinite => 'I',
            Look::Level(level) => {
                SHADES[(level * (SHADES.len() - 1) as f64).round() as usize].into()
            }
            Look::Empty => ' ',
        };
        let line =
            |(index, row): (u64, String)| format!("{:>8} |{row}|\n", index * self.cell_size[0]);
        let lines: String =
            (0..).zip(self.rows().map(|row| row.map(character).collect())).map(line).collect();
        lines + &self.legend([".", "@", "N", "I"])
    }

    pub fn write_png(&self, file: impl Write) -> std::io::Result<()> {
        let colour = |look| match look {
            Look::Nan => RED,
            Look::Infinite => WHITE,
            Look::Level(level) => shade(level),
            Look::Empty => BLACK,
        };
        let rows = self.cells.len() / self.columns;
        let zoom = (PICTURE_SIZE / rows.max(self.columns)).max(1);
        let pixels = self.rows().flat_map(|row| {
            Vec::from_iter(row.flat_map(|it| colour(it).repeat(zoom))).repeat(zoom)
        });
        let mut encoder =
            png::Encoder::new(file, (self.columns * zoom) as u32, (rows * zoom) as u32);
        encoder.set_color(png::ColorType::Rgb);
        let mut writer = encoder.write_header()?;
        writer.write_image_data(&Vec::from_iter(pixels))?;
        Ok(writer.finish()?)
    }
}

fn shade(level: f64) -> [u8; 3] {
    let place = level * (GRADIENT.len() - 1) as f64;
    let below = (place as usize).min(GRADIENT.len() - 2);
    let (from, to, part) = (GRADIENT[below], GRADIENT[below + 1], place - below as f64);
    [0, 1, 2].map(|channel| (from[channel] + (to[channel] - from[channel]) * part) as u8)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_nan_marks_its_whole_cell() {
        let mut map = HeatMap::new([2, 8], [1, 4]);
        for (row, column) in (0..2).flat_map(|row| (0..8).map(move |column| (row, column))) {
            map.add(
                [row, column],
                if (row, column) == (1, 2) { f64::NAN } else { (column / 2) as f64 },
            );
        }
        let expected = "       0 |.N*@|\n2 rows of 8, in cells of 2 by 2. . is 0 and @ is 3; N has a NaN and I an infinity.\n";
        assert_eq!(map.text(), expected);
    }
}
