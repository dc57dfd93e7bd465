//! A snapshot's GPU: its code, its waves and its memory.

use std::collections::HashMap;
use std::rc::Rc;

use super::{Contents, FROZEN};
use crate::gpu::{CodeId, Error, Launch, Launcher, LoadedCode, Result, StoredDevice};
use crate::isa::{
    self, Apertures, Isa, Lane, LaneMask, Register, Space, WaveId, WaveInfo, WaveState,
};
use crate::snapshot;
use crate::snapshot::index::{File, Gpu, Region, State, Wave};

pub struct Stored {
    contents: Rc<Contents>,
    isa: &'static dyn Isa,
    infos: Vec<WaveInfo>,
    places: HashMap<WaveId, usize>,
    code: Vec<LoadedCode>,
    /// The state of the wave last looked at.
    state: Option<(WaveId, Rc<State>)>,
}

impl Stored {
    pub(super) fn new(contents: &Rc<Contents>) -> snapshot::Result<Option<Self>> {
        let (Some(gpu), reader) = (&contents.index.gpu, &contents.reader) else { return Ok(None) };
        let isa = isa::named(&gpu.isa).ok_or_else(|| {
            let name = gpu.isa.escape_default();
            snapshot::Error(format!("this wavestub knows no {name} GPUs; use a later release"))
        })?;
        let infos: Option<Vec<_>> = gpu.waves.iter().map(Wave::info).collect();
        let infos = infos.ok_or_else(|| reader.damaged("it has a wave that cannot be"))?;
        let sizes = gpu.code.iter().map(|code| contents.blob(code.image).map_or(0, |it| it.size));
        reader.admit(sizes.fold(0, u64::saturating_add))?;
        let mut code = Vec::new();
        for (id, stored) in (0..).map(CodeId).zip(&gpu.code) {
            let image = reader.whole(contents.blob(stored.image)?)?.into();
            code.push(LoadedCode { id, image, bias: stored.bias });
        }
        let places = infos.iter().map(|info| info.id).zip(0..).collect();
        Ok(Some(Self { contents: Rc::clone(contents), isa, infos, places, code, state: None }))
    }

    fn gpu(&self) -> &Gpu {
        self.contents.index.gpu.as_ref().expect("`new` has seen that there is one")
    }
}

impl StoredDevice for Stored {
    fn isa(&self) -> &'static dyn Isa {
        self.isa
    }

    fn name(&self) -> String {
        format!("snapshot of {}", self.gpu().name)
    }

    fn apertures(&self) -> Option<Apertures> {
        self.gpu().apertures.clone().map(Into::into)
    }

    fn targets(&self) -> Vec<String> {
        self.gpu().code.iter().map(|code| code.target.clone()).collect()
    }

    fn take_code(&mut self) -> Vec<LoadedCode> {
        std::mem::take(&mut self.code)
    }

    fn waves(&self) -> Vec<WaveInfo> {
        self.infos.clone()
    }

    fn wave(&mut self, id: WaveId) -> Option<Box<dyn WaveState + '_>> {
        let place = *self.places.get(&id)?;
        Some(Box::new(StoredWave { device: self, place }))
    }

    fn launches(&self) -> Vec<Launch> {
        self.gpu().launches.iter().copied().map(Into::into).collect()
    }

    fn launcher(&self, launch: u64) -> Launcher {
        self.gpu().launchers.get(&launch).cloned().map_or(Launcher::Host, Launcher::Described)
    }

    fn read(&self, address: u64, buffer: &mut [u8]) -> Result<usize> {
        let count = self.contents.read(&self.gpu().memory, address, buffer);
        count.map_err(|error| Error::Request(error.to_string()))
    }
}

struct StoredWave<'a> {
    device: &'a mut Stored,
    place: usize,
}

fn missing(what: &str) -> isa::Error {
    isa::Error::Refused(format!("the snapshot does not have {what}"))
}

fn damaged(error: snapshot::Error) -> isa::Error {
    isa::Error::Malformed(error.to_string())
}

impl StoredWave<'_> {
    fn outline(&self) -> &Wave {
        &self.device.gpu().waves[self.place]
    }

    fn state(&mut self) -> isa::Result<Rc<State>> {
        let id = self.info().id;
        if let Some((_, state)) = self.device.state.as_ref().filter(|(other, _)| *other == id) {
            return Ok(Rc::clone(state));
        }
        let blob = self.outline().state.ok_or_else(|| missing("this wave's variables"))?;
        let contents = &self.device.contents;
        let state = contents.blob(blob).and_then(|blob| contents.reader.parse(blob));
        Ok(Rc::clone(&self.device.state.insert((id, Rc::new(state.map_err(damaged)?))).1))
    }

    /// The shared memory that has this offset, which may be another block's, and the offset in it.
    fn shared(&mut self, offset: u64) -> (Option<Region>, u64) {
        let own = self.info();
        let owner = self.apertures().ok().and_then(|windows| own.shared_owner(&windows, offset));
        let Some((block, offset)) = owner.filter(|(block, _)| *block != own.block) else {
            return (self.outline().shared, offset);
        };
        let waves = self.device.infos.iter().zip(&self.device.gpu().waves);
        let mut mates = waves.filter(|(info, _)| (info.launch, info.block) == (own.launch, block));
        (mates.find_map(|(_, wave)| wave.shared), offset)
    }

    fn has_all(&self, regions: &[Region], address: u64, buffer: &mut [u8]) -> isa::Result<bool> {
        Ok(self.device.contents.read(regions, address, buffer).map_err(damaged)? == buffer.len())
    }
}

impl WaveState for StoredWave<'_> {
    fn info(&self) -> WaveInfo {
        self.device.infos[self.place]
    }

    fn pc(&mut self) -> isa::Result<u64> {
        self.outline().pc.ok_or_else(|| missing("this wave's place"))
    }

    fn exec(&mut self) -> isa::Result<LaneMask> {
        self.outline().exec.map(LaneMask).ok_or_else(|| missing("this wave's active lanes"))
    }

    fn lane_pc(&mut self, lane: Lane) -> isa::Result<Option<u64>> {
        Ok(self.outline().lane_pcs.get(usize::from(lane.0)).copied().flatten())
    }

    fn return_addresses(&mut self, lane: Lane) -> isa::Result<Option<Vec<u64>>> {
        let own = |all: &Vec<Option<Vec<u64>>>| {
            let own = all.get(usize::from(lane.0)).cloned().flatten();
            own.ok_or_else(|| missing("this lane's callers"))
        };
        self.state()?.return_addresses.as_ref().map(own).transpose()
    }

    fn apertures(&mut self) -> isa::Result<Apertures> {
        self.outline().apertures.clone().map(Into::into).ok_or_else(|| missing("the apertures"))
    }

    fn shared_size(&mut self) -> Option<u64> {
        self.outline().shared_size
    }

    fn register(&mut self, register: Register, lane: Lane) -> isa::Result<u32> {
        let ((file, number), state) = (File::of(register), self.state()?);
        let rows = state.registers.iter();
        let mut rows = rows.filter(|row| row.file == file && row.lane.is_none_or(|l| l == lane.0));
        let value =
            rows.find_map(|row| row.values.get(usize::from(number.checked_sub(row.first)?)));
        value.copied().ok_or_else(|| missing("this register"))
    }

    fn set_register(&mut self, _: Register, _: Lane, _: u32) -> isa::Result<()> {
        Err(isa::Error::Refused(FROZEN.into()))
    }

    fn read(&mut self, space: Space, lane: Lane, at: u64, buffer: &mut [u8]) -> isa::Result<()> {
        let is_there = match space {
            Space::Global => {
                self.has_all(&self.device.gpu().memory, at, buffer)?
                    || self.has_all(&self.device.contents.index.memory, at, buffer)?
            }
            Space::Shared => {
                let (region, at) = self.shared(at);
                self.has_all(region.as_slice(), at, buffer)?
            }
            Space::Constant => self.has_all(self.outline().constant.as_slice(), at, buffer)?,
            Space::Private => {
                let state = self.state()?;
                let stack = state.private.iter().find(|it| it.lane.is_none_or(|l| l == lane.0));
                let rest = stack.and_then(|it| it.bytes.get(at.checked_sub(it.start)? as usize..));
                let bytes = rest.and_then(|rest| rest.get(..buffer.len()));
                bytes.map(|bytes| buffer.copy_from_slice(bytes)).is_some()
            }
        };
        is_there.then_some(()).ok_or_else(|| missing(&format!("the memory at {at:#x}")))
    }

    fn write(&mut self, _: Space, _: Lane, _: u64, _: &[u8]) -> isa::Result<()> {
        Err(isa::Error::Refused(FROZEN.into()))
    }
}
