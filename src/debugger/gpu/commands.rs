//! The user's commands about a GPU, and their text.

use std::collections::BTreeMap;
use std::fmt::Write;

use super::Gpu;
use super::catalog::State;
use super::roster::{Life, is_wave};
use crate::debugger::{Result, refuse};
use crate::host::ThreadId;
use crate::isa::{Dim3, Lane, WaveInfo};
use crate::shadow::Place;

/// How many blocks a line of `waves` names.
const EXAMPLES: usize = 3;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Command {
    Waves,
    ShowBlock(Dim3),
    Lanes,
    Kernels,
    CodeObjects,
    /// From the PC, unless there is an address.
    Disassemble {
        address: Option<u64>,
        count: usize,
    },
    Device,
}

impl Gpu {
    pub fn command(&mut self, command: &Command, thread: ThreadId) -> Result<String> {
        match *command {
            Command::Waves => self.describe_waves(),
            Command::ShowBlock(block) => self.show_block(block, thread),
            Command::Lanes => self.describe_lanes(thread),
            Command::Kernels => self.describe_kernels(),
            Command::CodeObjects => Ok(self.describe_code()),
            Command::Disassemble { address, count } => self.disassemble(address, count, thread),
            Command::Device if self.is_lost => Ok(format!("{} (lost)", self.device.name())),
            Command::Device => Ok(self.device.name()),
        }
    }

    fn describe_waves(&mut self) -> Result<String> {
        let mut by_pc: BTreeMap<_, Vec<WaveInfo>> = BTreeMap::new();
        let waves = self.survey();
        for info in &waves {
            by_pc.entry((info.entry, self.pc(info.id)?)).or_default().push(*info);
        }
        let mut kernels: BTreeMap<String, BTreeMap<Place, Vec<WaveInfo>>> = BTreeMap::new();
        for ((entry, pc), waves) in by_pc {
            let places = kernels.entry(self.kernel_name(entry)).or_default();
            places.entry(self.catalog.place(pc)).or_default().extend(waves);
        }
        let mut text = format!("{} on the {}.\n", plural(waves.len(), "wave"), self.device.name());
        for (kernel, places) in kernels {
            let count = places.values().map(Vec::len).sum();
            let _ = writeln!(text, "{kernel}: {}", plural(count, "wave"));
            for (place, waves) in places {
                let _ =
                    writeln!(text, "{:>8}  {}  {}", waves.len(), describe(&place), blocks(&waves));
            }
        }
        Ok(text)
    }

    /// A block of the selected wave's launch goes before those of other launches.
    fn show_block(&mut self, block: Dim3, thread: ThreadId) -> Result<String> {
        let mut waves = self.survey();
        waves.retain(|info| info.is_placed() && info.block == block);
        let own = self.roster.find(thread).ok().map(|listed| listed.info.launch);
        if waves.iter().any(|info| Some(info.launch) == own) {
            waves.retain(|info| Some(info.launch) == own);
        }
        if waves.is_empty() {
            return refuse(format!(
                "block {block} has no waves on the GPU: it has ended, has not started or is \
                 outside the grid; `monitor waves` shows those that are there"
            ));
        }
        for info in &waves {
            self.enlist_quietly(*info);
        }
        Ok(format!("`info threads` now lists {} of block {block}.\n", plural(waves.len(), "wave")))
    }

    fn selected_wave(&mut self, thread: ThreadId) -> Result<(WaveInfo, Lane)> {
        if !is_wave(thread) {
            return refuse("the selected thread is not a GPU wave; pick one with `thread`");
        }
        self.hold();
        match self.roster.find(thread)? {
            listed if listed.life == Life::Alive => Ok((listed.info, listed.lane_of(thread))),
            _ => refuse("the wave has ended"),
        }
    }

    fn describe_lanes(&mut self, thread: ThreadId) -> Result<String> {
        let (info, focus) = self.selected_wave(thread)?;
        let active = self.active_lanes(info.id)?;
        let mut text =
            format!("{}\n  Lane  threadIdx     State     Place\n", self.wave_name(&info));
        for lane in info.lanes.iter() {
            let pc = self.look(info.id, lane, |view, code, wave| view.own_pc(code, wave))?;
            let place = pc.map(|pc| describe(&self.catalog.place(pc))).unwrap_or_default();
            let mark = if lane == focus { '*' } else { ' ' };
            let state = if active.contains(lane) { "active" } else { "inactive" };
            let line = format!(
                "{mark} {:<5} {:<13} {state:<9} {place}",
                lane.0,
                if info.is_placed() { info.thread(lane).to_string() } else { "unknown".into() }
            );
            let _ = writeln!(text, "{}", line.trim_end());
        }
        Ok(text)
    }

    fn describe_kernels(&mut self) -> Result<String> {
        let waves = self.survey();
        let launches = self.device.launches()?;
        let mut text = String::from(if launches.is_empty() {
            "No kernel is running.\n"
        } else {
            "Running:\n"
        });
        for launch in launches {
            let resident =
                plural(waves.iter().filter(|info| info.launch == launch.id).count(), "wave");
            let (name, grid, block) =
                (self.kernel_name(launch.entry), launch.grid_dim, launch.block_dim);
            let _ = writeln!(text, "  {name}  grid {grid}, block {block}, {resident} on the GPU");
        }
        text += if self.catalog.entries.is_empty() {
            "No GPU code is known yet.\n"
        } else {
            "Known:\n"
        };
        for shadow in self.catalog.entries.iter().map(|entry| &entry.placed.shadow) {
            for kernel in shadow.kernels() {
                let _ = writeln!(text, "  {}", describe(&shadow.place(kernel.entry)));
            }
        }
        Ok(text)
    }

    fn describe_code(&self) -> String {
        if self.catalog.entries.is_empty() {
            return "No GPU code is known yet.\n".into();
        }
        let mut text = String::new();
        for entry in &self.catalog.entries {
            let (shadow, extent) = (&entry.placed.shadow, entry.placed.extent());
            let source = entry.source.as_ref().map(|(path, _)| path.to_string_lossy());
            let source = source.unwrap_or("made at run time".into());
            let state = match entry.state {
                State::Loaded(_) => format!("loaded at {:#x}-{:#x}", extent.start, extent.end),
                State::Placeholder | State::Reserved => "not yet loaded".into(),
                State::Unloaded => "unloaded".into(),
            };
            let (level, kernels) = (shadow.debug_level(), plural(shadow.kernels().len(), "kernel"));
            let _ = writeln!(text, "{source} ({}), {state}\n  {kernels}; {level}", shadow.target());
            for note in
                level.advice().into_iter().chain(shadow.problems().iter().map(String::as_str))
            {
                let _ = writeln!(text, "  {note}");
            }
        }
        text
    }

    fn disassemble(
        &mut self,
        address: Option<u64>,
        count: usize,
        thread: ThreadId,
    ) -> Result<String> {
        let mut address = match address {
            Some(address) => address,
            None => self.selected_wave(thread).and_then(|(info, _)| self.pc(info.id))?,
        };
        let mut text = String::new();
        for _ in 0..count {
            let placed = self.catalog.map.find(address).map(|p| (p, address.wrapping_sub(p.bias)));
            let instruction = match placed.filter(|(placed, offset)| placed.shadow.is_code(*offset))
            {
                Some((placed, offset)) => {
                    let ours = || Ok(placed.shadow.disassemble(offset, placed.bias)?);
                    self.device.disassemble(address).map_or_else(ours, Ok)
                }
                None => {
                    let elsewhere = self
                        .device
                        .other_form(address)
                        .and_then(|_| self.device.disassemble(address));
                    elsewhere
                        .map_or_else(|| refuse(format!("there is no GPU code at {address:#x}")), Ok)
                }
            };
            match instruction {
                Ok((length, instruction)) => {
                    let _ = writeln!(text, "{address:#x} <+{length}>:\t{instruction}");
                    address = address.wrapping_add(length as u64);
                }
                Err(error) if text.is_empty() => return Err(error),
                Err(_) => break,
            }
        }
        Ok(text)
    }
}

pub fn plural(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

fn describe(place: &Place) -> String {
    let function = place.function.as_deref().unwrap_or("??");
    match &place.line {
        Some((file, line)) => format!("{function} at {file}:{line}"),
        None => function.into(),
    }
}

fn blocks(waves: &[WaveInfo]) -> String {
    let mut blocks: Vec<_> =
        waves.iter().filter(|info| info.is_placed()).map(|info| info.block).collect();
    blocks.sort_by_key(|block| (block.z, block.y, block.x));
    blocks.dedup();
    let named: Vec<_> = blocks.iter().take(EXAMPLES).map(Dim3::to_string).collect();
    match blocks.len() {
        0 => "in unknown blocks".into(),
        1 => format!("in block {}", named[0]),
        2..=EXAMPLES => format!("in blocks {}", named.join(" ")),
        count => format!("in blocks {} and {} more", named.join(" "), count - EXAMPLES),
    }
}
