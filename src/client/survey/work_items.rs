//! Evaluates an expression in each resident work-item of a launch, block by block.

use std::fmt::Write;

use super::statistics::Statistics;
use super::table::{self, NO_VALUE};
use super::{Progress, Purpose, Request, Scope};
use crate::client::monitor::plural;
use crate::debugger::{Debugger, Question, Result, refuse};
use crate::host::Pid;
use crate::isa::{Dim3, Lane, WaveInfo};
use crate::shadow::expression::Value;

/// A table takes in no more blocks once it has so many lines.
const MAX_LINES: usize = 1000;

/// A work-item: its wave's index in the survey, and its lane.
type Place = (usize, Lane);

pub struct WorkItemSurvey {
    pid: Pid,
    question: Question,
    request: Request,
    /// In the order of the grid.
    waves: Vec<WaveInfo>,
    /// How many of those have been asked.
    done: usize,
    statistics: Statistics<Place>,
    /// How many work-items have no value.
    lacking: u64,
    /// The rows of a table, each with the first and the last of the blocks that all have those.
    table: Vec<(Dim3, Dim3, String)>,
}

impl WorkItemSurvey {
    pub fn new(
        debugger: &mut Debugger,
        pid: Pid,
        question: Question,
        request: Request,
    ) -> Result<Self> {
        let Some(gpu) = debugger.gpu_mut(pid) else { return refuse("the process has no GPU") };
        let (mut waves, own) = (gpu.control.refresh_waves(&mut gpu.inspector), question.asked_in);
        waves.retain(|info| match request.purpose {
            Purpose::Table(Scope::Wave, _) => info.id == own.id,
            Purpose::Table(Scope::Block, _) => info.shares_block_with(&own),
            _ => info.launch == own.launch,
        });
        waves.sort_by_key(|info| (info.grid_dim.index(info.block), info.index));
        let statistics = Statistics::new();
        Ok(Self {
            pid,
            question,
            request,
            waves,
            done: 0,
            statistics,
            lacking: 0,
            table: Vec::new(),
        })
    }

    /// Asks the next block.
    pub fn step(&mut self, debugger: &mut Debugger) -> Result<Progress> {
        let Some(&first) = self.waves.get(self.done).filter(|_| !self.is_table_full()) else {
            return Ok(Progress::Done(self.conclusion(debugger)));
        };
        let mut answers = Vec::new();
        while let Some(info) = self.waves.get(self.done).filter(|it| it.shares_block_with(&first)) {
            let values = debugger.ask_wave(self.pid, &mut self.question, info)?;
            answers.extend(
                info.lanes.iter().zip(values).map(|(lane, value)| ((self.done, lane), value)),
            );
            self.done += 1;
        }
        answers.sort_by_key(|(place, _)| first.block_dim.index(self.thread(*place)));
        for &(place, value) in &answers {
            match value {
                Some(value) if self.request.purpose == Purpose::Find && value.is_true() => {
                    return Ok(Progress::Done(self.found(debugger, place)));
                }
                Some(value) => self.statistics.add(value, place),
                None => self.lacking += 1,
            }
        }
        self.add_to_table(first.block, &answers);
        Ok(Progress::Partly(self.done as u64, self.waves.len() as u64))
    }

    fn thread(&self, (wave, lane): Place) -> Dim3 {
        let info = &self.waves[wave];
        if info.is_placed() { info.thread(lane) } else { Dim3::new(lane.0.into(), 0, 0) }
    }

    fn name(&self, place @ (wave, lane): Place) -> String {
        match &self.waves[wave] {
            info if info.is_placed() => {
                format!("block {} thread {}", info.block, self.thread(place))
            }
            _ => format!("lane {lane}"),
        }
    }

    fn is_table_full(&self) -> bool {
        self.table.iter().map(|(.., rows)| rows.lines().count() + 1).sum::<usize>() >= MAX_LINES
    }

    fn add_to_table(&mut self, block: Dim3, answers: &[(Place, Option<Value>)]) {
        let Purpose::Table(_, format) = self.request.purpose else { return };
        let cell = |value: Option<Value>| {
            value.map_or(NO_VALUE.into(), |it| format.show(self.question.number, it))
        };
        let rows = table::rows(&Vec::from_iter(
            answers.iter().map(|(place, it)| (self.thread(*place), cell(*it))),
        ));
        let grid = self.question.asked_in.grid_dim;
        match self.table.last_mut() {
            Some((_, last, same))
                if *same == rows && grid.index(*last) + 1 == grid.index(block) =>
            {
                *last = block
            }
            _ => self.table.push((block, block, rows)),
        }
    }

    /// Lists a work-item's wave as a thread, and says so.
    fn found(&self, debugger: &mut Debugger, place @ (wave, lane): Place) -> String {
        let Some(gpu) = debugger.gpu_mut(self.pid) else { return String::new() };
        gpu.control.track(&mut gpu.inspector, self.waves[wave]);
        let thread = gpu.inspector.code.wave_name(&self.waves[wave]);
        format!("It first holds in {}: lane {lane} of the thread \"{thread}\".\n", self.name(place))
    }

    fn conclusion(&self, debugger: &Debugger) -> String {
        let (own, count) = (self.question.asked_in, plural(self.statistics.count(), "work-item"));
        let kernel = debugger.gpu(self.pid).map(|gpu| gpu.inspector.code.kernel_name(own.entry));
        let kernel = kernel.unwrap_or_default();
        let mut text = match self.request.purpose {
            Purpose::Find => format!("It holds in none of {count} of {kernel}.\n"),
            Purpose::Table(..) => self
                .table
                .iter()
                .map(|(first, last, rows)| match first == last {
                    true => format!("block {first}\n{rows}"),
                    false => format!("blocks {first} to {last}, each\n{rows}"),
                })
                .collect(),
            _ => {
                let figures =
                    self.statistics.describe(self.question.number, |place| self.name(place));
                format!("{} in {count} of {kernel}:\n{figures}", self.request.expression)
            }
        };
        let blocks =
            |waves: &[WaveInfo]| waves.chunk_by(WaveInfo::shares_block_with).count() as u64;
        if self.done < self.waves.len() {
            let rest = plural(blocks(&self.waves[self.done..]), "more block");
            let _ =
                writeln!(text, "The table leaves out {rest}; `stats` and `focus if` take in all.");
        }
        if self.lacking > 0 {
            let lacking = plural(self.lacking, "work-item");
            let _ = writeln!(
                text,
                "It has no value in {lacking}: not in its scope, ended, or unable to read it."
            );
        }
        let (resident, all) = (blocks(&self.waves), own.grid_dim.count());
        if resident < all
            && !matches!(self.request.purpose, Purpose::Table(Scope::Wave | Scope::Block, _))
        {
            let _ = writeln!(
                text,
                "The GPU has {resident} of the grid's {all} blocks; the rest have ended or not begun."
            );
        }
        text
    }
}
