//! The user's commands about a GPU, and their text.

use std::collections::BTreeMap;
use std::fmt::Write;

use super::history;
use crate::debugger::{Gpu, LoadState, Result, refuse};
use crate::isa::{Dim3, Lane, WaveId, WaveInfo, shortened};
use crate::shadow::Place;

type Selected = Option<(WaveId, Option<Lane>)>;

/// How many blocks a line of `waves` names.
const EXAMPLES: usize = 3;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum GpuCommand {
    Waves,
    ShowBlock(Dim3),
    Lanes,
    Kernels,
    Launch,
    CodeObjects,
    /// From the PC, unless there is an address.
    Disassemble {
        address: Option<u64>,
        count: usize,
    },
    Device,
    /// With a new limit, or just to be shown.
    History(Option<u64>),
    WatchKernel(Option<String>),
}

/// `selected` is the selected thread's wave, with the lane that it shows unless the wave has ended.
pub fn run(gpu: &mut Gpu, command: &GpuCommand, selected: Selected) -> Result<String> {
    match *command {
        GpuCommand::Waves => describe_waves(gpu),
        GpuCommand::ShowBlock(block) => show_block(gpu, block, selected),
        GpuCommand::Lanes => describe_lanes(gpu, selected),
        GpuCommand::Kernels => describe_kernels(gpu),
        GpuCommand::Launch => {
            let (info, _) = selected_wave(gpu, selected)?;
            let (kernel, grid, block) =
                (gpu.inspector.code.kernel_name(info.entry), info.grid_dim, info.block_dim);
            Ok(format!(
                "{kernel}  grid {grid}, block {block}\n{}",
                gpu.inspector.describe_launcher(&(&info).into())
            ))
        }
        GpuCommand::CodeObjects => Ok(describe_code(gpu)),
        GpuCommand::Disassemble { address, count } => disassemble(gpu, address, count, selected),
        GpuCommand::History(limit) => history::describe(gpu, limit),
        GpuCommand::WatchKernel(ref name) => Ok(watch_kernel(gpu, name.clone())),
        GpuCommand::Device if gpu.inspector.device.is_lost() => {
            Ok(format!("{} (lost)", gpu.inspector.device.raw().name()))
        }
        GpuCommand::Device => Ok(gpu.inspector.device.raw().name()),
    }
}

fn watch_kernel(gpu: &mut Gpu, name: Option<String>) -> String {
    let is_known = |name| gpu.inspector.code.kernels().any(|(kernel, _)| kernel.is(name));
    let text = match &name {
        _ if gpu.queues().is_none() => return "This GPU needs no such help.\n".into(),
        None => "Watchpoints are exact to the launch.\n".into(),
        Some(name) if is_known(name) => format!("Watchpoints stop at the stores of {name}.\n"),
        Some(name) => format!(
            "No kernel is called {name} yet; `monitor kernels` lists them. Watchpoints will stop at \
             the stores of one that is loaded later.\n"
        ),
    };
    gpu.control.watchpoints.comparisons.set_kernel(name);
    text
}

fn describe_waves(gpu: &mut Gpu) -> Result<String> {
    let mut by_pc: BTreeMap<_, Vec<WaveInfo>> = BTreeMap::new();
    let waves = gpu.control.refresh_waves(&mut gpu.inspector);
    for info in &waves {
        by_pc.entry((info.entry, gpu.inspector.pc(info.id)?)).or_default().push(*info);
    }
    let mut kernels: BTreeMap<String, BTreeMap<Place, Vec<WaveInfo>>> = BTreeMap::new();
    for ((entry, pc), waves) in by_pc {
        let places = kernels.entry(gpu.inspector.code.full_kernel_name(entry)).or_default();
        places.entry(gpu.inspector.code.place(pc)).or_default().extend(waves);
    }
    let mut text =
        format!("{} on the {}.\n", plural(waves.len(), "wave"), gpu.inspector.device.raw().name());
    for (kernel, places) in kernels {
        let count: usize = places.values().map(Vec::len).sum();
        let _ = writeln!(text, "{}: {}", shortened(&kernel), plural(count, "wave"));
        for (place, waves) in places {
            let _ = writeln!(text, "{:>8}  {}  {}", waves.len(), describe(&place), blocks(&waves));
        }
    }
    Ok(text)
}

/// Lists a block's waves as threads. Of several launches, it prefers the selected wave's.
fn show_block(gpu: &mut Gpu, block: Dim3, selected: Selected) -> Result<String> {
    let mut waves = gpu.control.refresh_waves(&mut gpu.inspector);
    waves.retain(|info| info.is_placed() && info.block == block);
    let own = selected.and_then(|(wave, _)| gpu.control.waves().get(wave)).map(|it| it.info.launch);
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
        gpu.control.track(&mut gpu.inspector, *info);
    }
    Ok(format!("`info threads` now lists {} of block {block}.\n", plural(waves.len(), "wave")))
}

fn selected_wave(gpu: &Gpu, selected: Selected) -> Result<(WaveInfo, Lane)> {
    let Some((wave, lane)) = selected else {
        return refuse("the selected thread is not a GPU wave; pick one with `thread`");
    };
    match gpu.control.waves().get(wave).zip(lane) {
        Some((tracked, lane)) => Ok((tracked.info, lane)),
        None => refuse("the wave has ended"),
    }
}

fn describe_lanes(gpu: &mut Gpu, selected: Selected) -> Result<String> {
    let (info, focus) = selected_wave(gpu, selected)?;
    let active = gpu.inspector.active_lanes(info.id)?;
    let mut text =
        format!("{}\n  Lane  threadIdx     State     Place\n", gpu.inspector.code.wave_name(&info));
    for lane in info.lanes.iter() {
        let pc =
            gpu.inspector.with_lane(info.id, lane, |view, code, wave| view.own_pc(code, wave))?;
        let place = pc.map(|pc| describe(&gpu.inspector.code.place(pc))).unwrap_or_default();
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

fn describe_kernels(gpu: &mut Gpu) -> Result<String> {
    let waves = gpu.control.refresh_waves(&mut gpu.inspector);
    let launches = gpu.inspector.device.raw_mut().launches()?;
    let mut text =
        String::from(if launches.is_empty() { "No kernel is running.\n" } else { "Running:\n" });
    for launch in launches {
        let resident = plural(waves.iter().filter(|info| info.launch == launch.id).count(), "wave");
        let (name, grid, block) =
            (gpu.inspector.code.kernel_name(launch.entry), launch.grid_dim, launch.block_dim);
        let _ = writeln!(text, "  {name}  grid {grid}, block {block}, {resident} on the GPU");
        let wave = waves.iter().find(|info| info.launch == launch.id);
        text += &wave.and_then(|info| describe_shared_memory(gpu, info)).unwrap_or_default();
    }
    text += if gpu.inspector.code.all().is_empty() {
        "No GPU code is known yet.\n"
    } else {
        "Known:\n"
    };
    for shadow in gpu.inspector.code.all().iter().map(|object| &object.placed.shadow) {
        for kernel in shadow.kernels() {
            let _ = writeln!(text, "  {}", describe_as(str::to_owned, &shadow.place(kernel.entry)));
        }
    }
    Ok(text)
}

/// A line about the shared memory of a wave's block, if it has any.
fn describe_shared_memory(gpu: &mut Gpu, info: &WaveInfo) -> Option<String> {
    let size = gpu.inspector.device.wave(info.id).ok()?.shared_size().filter(|size| *size > 0)?;
    let placed = gpu.inspector.code.map().find(info.entry);
    let start =
        placed.and_then(|it| it.shadow.dynamic_shared_start(info.entry.wrapping_sub(it.bias)));
    let dynamic =
        start.map(|start| format!(", of which {} are dynamic", size.saturating_sub(start)));
    Some(format!(
        "    {size} bytes of shared memory in each block{}\n",
        dynamic.unwrap_or_default()
    ))
}

fn describe_code(gpu: &Gpu) -> String {
    if gpu.inspector.code.all().is_empty() {
        return "No GPU code is known yet.\n".into();
    }
    let mut text = String::new();
    for object in gpu.inspector.code.all() {
        let (shadow, extent) = (&object.placed.shadow, object.placed.extent());
        let source = object.source.as_ref().map(|(path, _)| path.to_string_lossy());
        let source = source.unwrap_or("made at run time".into());
        let state = match object.state {
            LoadState::Loaded(_) => format!("loaded at {:#x}-{:#x}", extent.start, extent.end),
            LoadState::Placeholder | LoadState::Reserved => "not yet loaded".into(),
            LoadState::Unloaded => "unloaded".into(),
        };
        let (level, kernels) = (shadow.debug_level(), plural(shadow.kernels().len(), "kernel"));
        let _ = writeln!(text, "{source} ({}), {state}\n  {kernels}; {level}", shadow.target());
        for note in level.advice().into_iter().chain(shadow.problems().iter().map(String::as_str)) {
            let _ = writeln!(text, "  {note}");
        }
    }
    text
}

fn disassemble(
    gpu: &mut Gpu,
    address: Option<u64>,
    count: usize,
    selected: Selected,
) -> Result<String> {
    let mut address = match address {
        Some(address) => address,
        None => selected_wave(gpu, selected).and_then(|(info, _)| gpu.inspector.pc(info.id))?,
    };
    let mut text = String::new();
    for _ in 0..count {
        let placed =
            gpu.inspector.code.map().find(address).map(|p| (p, address.wrapping_sub(p.bias)));
        let instruction = match placed.filter(|(placed, offset)| placed.shadow.is_code(*offset)) {
            Some((placed, offset)) => {
                let ours = || Ok(placed.shadow.disassemble(offset, placed.bias)?);
                gpu.inspector.device.raw_mut().disassemble(address).map_or_else(ours, Ok)
            }
            None => {
                let elsewhere = gpu
                    .inspector
                    .device
                    .raw()
                    .other_form(address)
                    .and_then(|_| gpu.inspector.device.raw_mut().disassemble(address));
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

pub(super) fn plural(count: impl ToString, noun: &str) -> String {
    let count = count.to_string();
    format!("{count} {noun}{}", if count == "1" { "" } else { "s" })
}

fn describe(place: &Place) -> String {
    describe_as(shortened, place)
}

fn describe_as(spell: fn(&str) -> String, place: &Place) -> String {
    let function = spell(place.function.as_deref().unwrap_or("??"));
    match &place.line {
        Some((file, line)) => format!("{function} at {file}:{line}"),
        None => function,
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
