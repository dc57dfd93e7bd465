//! A device's code, and its waves with their registers and their own memory.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use super::Gpu;
use super::global::Global;
use super::store::{Need, Store};
use crate::gpu::Device;
use crate::isa::{Dim3, Lane, Register, Registers, Space, WaveId, WaveInfo, WaveState};
use crate::snapshot::archive::to_json;
use crate::snapshot::index::{self, Code, File, Focus, Region, Stack, State, Wave, Words};
use crate::snapshot::{Error, Result};

/// A size that is more than any block has of shared memory, or any launch of arguments.
const MAX_SPACE_SIZE: u64 = 1 << 20;

pub struct Waves<'a> {
    gpu: Gpu<'a>,
    index: index::Gpu,
    infos: Vec<WaveInfo>,
    /// The places of the waves that matter most, in that order.
    faulting: Vec<usize>,
    /// The uniform ones that are tried, in order.
    registers: BTreeSet<Register>,
    /// The shared memory that is stored, by launch and block, and by wave if that has no place.
    shared: HashMap<(u64, Dim3, Option<WaveId>), Option<Region>>,
    /// The argument blocks that are stored, by launch.
    constant: HashMap<u64, Option<Region>>,
    code_left_out: usize,
}

impl<'a> Waves<'a> {
    /// Stores the code that is essential too.
    pub fn list(gpu: Gpu<'a>, focus: Option<Focus>, store: &mut Store) -> Result<Self> {
        let failed = |error| Error(format!("cannot take a snapshot of the GPU: {error}"));
        let infos = gpu.device.waves().map_err(failed)?;
        let index = index::Gpu {
            isa: gpu.isa.name().into(),
            name: gpu.device.name(),
            apertures: gpu.device.apertures().map(Into::into),
            launches: gpu.device.launches().map_err(failed)?.into_iter().map(Into::into).collect(),
            waves: infos.iter().map(|info| outline(gpu.device, info)).collect(),
            listed: gpu.listed.clone(),
            launchers: gpu.launchers.clone(),
            ..Default::default()
        };
        let focus = if let Some(Focus::Wave(id)) = focus { Some(WaveId(id)) } else { None };
        let faulting = places(&infos, focus.into_iter().chain(gpu.faulting.iter().copied()));
        let registers = Registers::each().chain(gpu.registers.iter().copied());
        let registers = registers.filter(|register| !register.is_per_lane()).collect();
        let (shared, constant) = Default::default();
        let mut waves =
            Self { gpu, index, infos, faulting, registers, shared, constant, code_left_out: 0 };
        waves.store_code(store, Need::Required).map(|()| waves)
    }

    /// Stores the essential code objects if those are required, and otherwise the rest.
    pub fn store_code(&mut self, store: &mut Store, need: Need) -> Result<()> {
        for it in self.gpu.code.iter().filter(|it| it.is_essential == (need == Need::Required)) {
            let image = store.add(&it.code.image, need)?;
            self.code_left_out += usize::from(image.is_none());
            let (bias, target) = (it.code.bias, it.target.clone());
            self.index.code.extend(image.map(|image| Code { image, bias, target }));
        }
        Ok(())
    }

    pub fn device(&mut self) -> &mut dyn Device {
        self.gpu.device
    }

    /// Stores the first faulting wave, whatever the limit is.
    pub fn store_first(&mut self, store: &mut Store, memory: &mut Global) -> Result<()> {
        if let Some(&place) = self.faulting.first() {
            self.store(store, memory, place, Need::Required)?;
        }
        for address in &self.gpu.variables {
            memory.follow(*address);
        }
        Ok(())
    }

    /// Stores the waves that are threads, the block or cluster that matters most, and the other faulting waves.
    pub fn store_nearest(&mut self, store: &mut Store, memory: &mut Global) -> Result<()> {
        let listed = self.index.listed.iter().map(|listed| WaveId(listed.wave));
        let first = self.faulting.first().map(|place| self.infos[*place]);
        let block = self.infos.iter().filter(|it| first.is_some_and(|f| f.shares_cluster_with(it)));
        let nearest = places(&self.infos, listed.chain(block.map(|it| it.id)));
        self.store_all(store, memory, [nearest, self.faulting.clone()].concat())
    }

    pub fn store_others(&mut self, store: &mut Store, memory: &mut Global) -> Result<()> {
        self.store_all(store, memory, (0..self.infos.len()).collect())
    }

    fn store_all(&mut self, store: &mut Store, memory: &mut Global, all: Vec<usize>) -> Result<()> {
        for place in all {
            // The next would not fit either, and reading one takes long.
            if store.is_full() || !self.store(store, memory, place, Need::Wanted)? {
                break;
            }
        }
        Ok(())
    }

    /// Stores a wave, and says whether it has fitted.
    fn store(
        &mut self,
        store: &mut Store,
        memory: &mut Global,
        place: usize,
        need: Need,
    ) -> Result<bool> {
        let wave = &mut self.index.waves[place];
        let live = wave.state.is_none().then(|| self.gpu.device.wave(WaveId(wave.id)).ok());
        let Some(mut live) = live.flatten() else { return Ok(true) };
        let state = state(live.as_mut(), &self.registers);
        wave.state = store.add(&to_json(&state), need)?;
        if wave.state.is_none() {
            return Ok(false);
        }
        let mut whole_space = |space| {
            let address = if space == Space::Constant { live.first_constant() } else { 0 };
            let bytes = readable(live.as_mut(), space, Lane(0), address..MAX_SPACE_SIZE);
            // A kernel reaches all its memory through its arguments.
            let words = bytes.as_chunks().0.iter().filter(|_| space == Space::Constant);
            words.for_each(|word| memory.follow(u64::from_le_bytes(*word)));
            memory.scan(0, &bytes);
            let size = bytes.len() as u64;
            let blob = if size == 0 { None } else { store.add(&bytes, need)? };
            Ok::<_, Error>(blob.and(Some(Region { address, size, blob, offset: 0 })))
        };
        // Nothing says which of the waves that have no place are in one block.
        let info = self.infos[place];
        let block = (info.launch, info.block, (!info.is_placed()).then_some(info.id));
        wave.constant = match self.constant.get(&info.launch) {
            Some(region) => *region,
            None => whole_space(Space::Constant)?,
        };
        wave.shared = match self.shared.get(&block) {
            Some(region) => *region,
            None => whole_space(Space::Shared)?,
        };
        self.constant.insert(info.launch, wave.constant);
        self.shared.insert(block, wave.shared);
        if let Some(pc) = wave.pc {
            memory.follow(pc);
        }
        for stack in &state.private {
            memory.scan(0, &stack.bytes);
        }
        // Among the registers of thousands of waves, too many pairs look like addresses.
        for pair in state.registers.iter().flat_map(|words| words.values.windows(2)) {
            let word = u64::from(pair[0]) | u64::from(pair[1]) << 32;
            if need == Need::Required {
                memory.follow(word)
            } else {
                memory.scan(0, &word.to_le_bytes())
            }
        }
        Ok(true)
    }

    /// What has been left out of the waves, in words for the user.
    pub fn left_out(&self) -> impl Iterator<Item = String> {
        let (count, code) =
            (self.index.waves.iter().filter(|it| it.state.is_none()).count(), self.code_left_out);
        let waves =
            (count > 0).then(|| format!("the variables of {count} of {} waves", self.infos.len()));
        waves
            .into_iter()
            .chain((code > 0).then(|| format!("{code} code objects that no wave is in")))
    }

    pub fn finish(self) -> index::Gpu {
        self.index
    }
}

fn places(infos: &[WaveInfo], ids: impl Iterator<Item = WaveId>) -> Vec<usize> {
    let places: HashMap<_, _> = infos.iter().map(|info| info.id).zip(0..).collect();
    ids.filter_map(|id| places.get(&id).copied()).collect()
}

fn lanes(info: &WaveInfo) -> impl Iterator<Item = Lane> + use<> {
    (0..info.width).map(Lane)
}

fn outline(device: &mut dyn Device, info: &WaveInfo) -> Wave {
    let mut wave = Wave::new(info);
    if let Ok(mut live) = device.wave(info.id) {
        wave.pc = live.pc().ok();
        wave.exec = live.exec().ok().map(|mask| mask.0);
        wave.shared_size = live.shared_size();
        wave.apertures = live.apertures().ok().map(Into::into);
        wave.lane_pcs = lanes(info).map(|lane| live.lane_pc(lane).ok().flatten()).collect();
        if wave.lane_pcs.iter().all(Option::is_none) {
            wave.lane_pcs.clear();
        }
    }
    wave
}

fn state(wave: &mut dyn WaveState, uniform: &BTreeSet<Register>) -> State {
    let (info, mut state) = (wave.info(), State::default());
    wave.expect_all_registers();
    // A status word may differ by lane, as predicates do.
    let mut by_lane = Vec::new();
    for &register in uniform {
        let is_status = matches!(register, Register::Special(_));
        let asked = lanes(&info).take(if is_status { usize::MAX } else { 1 });
        let values: Vec<_> = asked.map(|lane| wave.register(register, lane).ok()).collect();
        if values.iter().all(|value| *value == values[0]) {
            note(&mut state.registers, register, None, values[0]);
        } else {
            by_lane.push((register, values));
        }
    }
    for lane in lanes(&info) {
        for (register, values) in &by_lane {
            note(&mut state.registers, *register, Some(lane.0), values[usize::from(lane.0)]);
        }
        for file in [Register::Vector, Register::Accumulator] {
            for register in (0..=u8::MAX).map(|number| file(number.into())) {
                let Ok(value) = wave.register(register, lane) else { break };
                note(&mut state.registers, register, Some(lane.0), Some(value));
            }
        }
    }
    let is_common = wave.has_one_stack();
    let mut end = None;
    for lane in lanes(&info).take(if is_common { 1 } else { usize::MAX }) {
        let Range { start, end: most } = wave.stack(lane);
        // All of a wave's stacks end alike.
        let bytes = readable(wave, Space::Private, lane, start..end.unwrap_or(most));
        if !bytes.is_empty() {
            end.get_or_insert(start + bytes.len() as u64);
            state.private.push(Stack { lane: (!is_common).then_some(lane.0), start, bytes });
        }
    }
    let callers: Vec<_> = lanes(&info).map(|lane| wave.return_addresses(lane)).collect();
    if !callers.contains(&Ok(None)) {
        state.return_addresses = Some(callers.into_iter().map(|it| it.ok().flatten()).collect());
    }
    state
}

fn note(rows: &mut Vec<Words>, register: Register, lane: Option<u8>, value: Option<u32>) {
    let ((file, first), Some(value)) = (File::of(register), value) else { return };
    let goes_on = |row: &&mut Words| {
        (row.file, row.lane) == (file, lane)
            && usize::from(row.first) + row.values.len() == usize::from(first)
    };
    match rows.last_mut().filter(goes_on) {
        Some(row) => row.values.push(value),
        None => rows.push(Words { file, lane, first, values: vec![value] }),
    }
}

/// Reads as many leading bytes of a range as can be read.
fn readable(wave: &mut dyn WaveState, space: Space, lane: Lane, range: Range<u64>) -> Vec<u8> {
    // No device tells where a space ends, and single bytes are the cheapest to try.
    let mut has = |address: u64| wave.read(space, lane, address, &mut [0]).is_ok();
    if range.is_empty() || !has(range.start) {
        return Vec::new();
    }
    let (mut last, mut beyond) = (range.start, range.end);
    let mut probe = beyond - 1;
    while last + 1 < beyond {
        *(if has(probe) { &mut last } else { &mut beyond }) = probe;
        probe = last.midpoint(beyond);
    }
    let mut bytes = vec![0; (beyond - range.start) as usize];
    wave.read(space, lane, range.start, &mut bytes).map(|()| bytes).unwrap_or_default()
}
