//! Goes through an array in the program's memory, piece by piece.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

use tempfile::NamedTempFile;

use super::heat_map::{self, HeatMap};
use super::statistics::Statistics;
use super::{Progress, Purpose, Request, npy};
use crate::bytes::little_endian;
use crate::client::monitor::plural;
use crate::debugger::{Debugger, Error, LocatedArray, Result, Viewer, refuse};
use crate::diagnosis::describe;
use crate::host::Pid;

/// How many elements are read at once.
const PIECE: u64 = 1 << 18;
/// No GPU has memory for more.
const MAX_ELEMENTS: u64 = 1 << 40;

pub struct ArraySurvey {
    pid: Pid,
    viewer: Option<Viewer>,
    array: LocatedArray,
    request: Request,
    count: u64,
    /// How many elements have been read.
    done: u64,
    statistics: Statistics<u64>,
    heat_map: Option<HeatMap>,
    /// The file that is being written, which gets its name once it is whole.
    file: Option<NamedTempFile>,
}

impl ArraySurvey {
    pub fn new(
        pid: Pid,
        viewer: Option<Viewer>,
        array: LocatedArray,
        request: Request,
    ) -> Result<Self> {
        let count = array.counts.iter().try_fold(1, |all: u64, count| all.checked_mul(*count));
        let Some(count) = count.filter(|count| (1..=MAX_ELEMENTS).contains(count)) else {
            return refuse(format!("an array must have from 1 to {MAX_ELEMENTS} elements"));
        };
        let statistics = Statistics::new();
        let mut survey = Self {
            pid,
            viewer,
            array,
            request,
            count,
            done: 0,
            statistics,
            heat_map: None,
            file: None,
        };
        match &survey.request.purpose {
            Purpose::HeatMap => {
                survey.heat_map = Some(HeatMap::new(survey.size(), heat_map::IN_TERMINAL))
            }
            Purpose::Save(path) if path.extension().is_some_and(|it| it == "png") => {
                survey.file = Some(create(path, heat_map::PNG_MAGIC)?);
                survey.heat_map = Some(HeatMap::new(survey.size(), heat_map::IN_PICTURE));
            }
            Purpose::Save(path) => {
                let header = npy::header(
                    survey.array.number,
                    &survey.shape(),
                    survey.request.is_column_major,
                );
                let mut file = create(path, npy::MAGIC)?;
                file.write_all(&header).map_err(|error| cannot_write(path, &error))?;
                survey.file = Some(file);
            }
            _ => {}
        }
        Ok(survey)
    }

    /// The dimensions in the order of the indices.
    fn shape(&self) -> Vec<u64> {
        let mut shape = self.array.counts.clone();
        if self.request.is_column_major {
            shape.reverse();
        }
        shape
    }

    /// How many elements follow each other along a line of the heat map. One dimension is folded into a square.
    fn line_length(&self) -> u64 {
        match self.array.counts[..] {
            [_, .., innermost] => innermost,
            _ => {
                self.count.isqrt().next_power_of_two().max(heat_map::IN_TERMINAL[1]).min(self.count)
            }
        }
    }

    /// The rows and columns of the heat map.
    fn size(&self) -> [u64; 2] {
        self.oriented([self.count.div_ceil(self.line_length()), self.line_length()])
    }

    fn oriented(&self, [outer, inner]: [u64; 2]) -> [u64; 2] {
        if self.request.is_column_major && self.array.counts.len() > 1 {
            [inner, outer]
        } else {
            [outer, inner]
        }
    }

    /// An element's indices, as in `[2][5]`.
    fn name(&self, mut index: u64) -> String {
        let mut parts = Vec::new();
        for count in self.array.counts.iter().rev() {
            parts.push(format!("[{}]", index % count));
            index /= count;
        }
        if !self.request.is_column_major {
            parts.reverse();
        }
        parts.concat()
    }

    /// Reads the next piece.
    pub fn step(&mut self, debugger: &mut Debugger) -> Result<Progress> {
        if self.done == self.count {
            return self.conclusion().map(Progress::Done);
        }
        let (number, size) = (self.array.number, self.array.number.size());
        let mut bytes = vec![0; PIECE.min(self.count - self.done) as usize * size];
        let address = self.array.address.wrapping_add(self.done * size as u64);
        let read = debugger.read_memory(self.pid, self.viewer, address, &mut bytes).unwrap_or(0);
        if read < bytes.len() {
            let (element, at) =
                (self.name(self.done + (read / size) as u64), address.wrapping_add(read as u64));
            return refuse(format!(
                "cannot read element {element}, at {at:#x}; check the array's size"
            ));
        }
        let values = || bytes.chunks_exact(size).map(|it| number.decode(little_endian(it)));
        (self.done..).zip(values()).for_each(|(index, value)| self.statistics.add(value, index));
        if let Some(mut heat_map) = self.heat_map.take() {
            let length = self.line_length();
            for (index, value) in (self.done..).zip(values()) {
                heat_map.add(self.oriented([index / length, index % length]), value.real());
            }
            self.heat_map = Some(heat_map);
        } else if let (Some(file), Purpose::Save(path)) = (&mut self.file, &self.request.purpose) {
            let widened = || values().flat_map(|it| (it.real() as f32).to_le_bytes()).collect();
            let converted: Option<Vec<_>> = (npy::stored_as(number) != number).then(widened);
            file.write_all(converted.as_ref().unwrap_or(&bytes))
                .map_err(|error| cannot_write(path, &error))?;
        }
        self.done += (bytes.len() / size) as u64;
        Ok(Progress::Partly(self.done, self.count))
    }

    fn conclusion(&mut self) -> Result<String> {
        let figures = self.statistics.describe(self.array.number, |index| self.name(index));
        let summary = format!("{}:\n{figures}", plural(self.count, "element"));
        let (Purpose::Save(path), Some(mut file)) = (&self.request.purpose, self.file.take())
        else {
            return Ok(self.heat_map.as_ref().map(HeatMap::text).unwrap_or_default() + &summary);
        };
        let written = self.heat_map.as_ref().map_or(Ok(()), |it| it.write_png(&mut file));
        written
            .and_then(|()| Ok(file.persist(path)?))
            .map_err(|error| cannot_write(path, &error))?;
        let legend = self.heat_map.as_ref().map(|it| it.legend(["Blue", "yellow", "red", "white"]));
        Ok(format!("Wrote {}.\n{}{summary}", path.display(), legend.unwrap_or_default()))
    }
}

/// A new file beside `path`, unless something is there that does not start with `magic`.
fn create(path: &Path, magic: &[u8]) -> Result<NamedTempFile> {
    let is_ours = || {
        let mut head = Vec::new();
        File::open(path)?.take(magic.len() as u64).read_to_end(&mut head)?;
        io::Result::Ok(head.is_empty() || head == magic)
    };
    if path.symlink_metadata().is_ok_and(|old| !old.is_file() || !is_ours().unwrap_or(false)) {
        return refuse(format!("another kind of file is at {}; name a new one", path.display()));
    }
    NamedTempFile::new_in(path.parent().unwrap_or(path)).map_err(|error| cannot_write(path, &error))
}

fn cannot_write(path: &Path, error: &io::Error) -> Error {
    Error::Refused(format!("cannot write {}: {}", path.display(), describe(error)))
}
