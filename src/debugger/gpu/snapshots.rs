//! What a snapshot needs to know of a GPU.

use super::code::LoadState;
use super::inspector::Inspector;
use super::router::Viewer;
use super::run_control::RunControl;
use super::waves::Life;
use crate::debugger::description::InWave;
use crate::gpu::{CodeId, LoadedCode};
use crate::host::Host;
use crate::isa::Detail;
use crate::snapshot::{self, Listed};

/// A framework has loaded hundreds of megabytes of code, in objects that are larger than this.
const MAX_SMALL_CODE: usize = 64 << 10;

/// Suspends the device. `None` if it is lost. The wave of `focus` is stored with that lane in focus.
pub fn describe<'a>(
    inspector: &'a mut Inspector,
    control: &mut RunControl,
    host: &dyn Host,
    focus: Option<Viewer>,
) -> Option<snapshot::Gpu<'a>> {
    let mut places = Vec::from_iter(control.refresh_waves(inspector).iter().map(|wave| wave.entry));
    places.extend(control.faulting_waves().into_iter().filter_map(|wave| inspector.pc(wave).ok()));
    places.dedup();
    let launches = inspector.device.raw_mut().launches().unwrap_or_default();
    let launchers = launches.iter().map(|it| (it.id, inspector.describe_launcher(it))).collect();
    let (on_host, managed): (Vec<_>, Vec<_>) = (inspector.managed_variables(host).into_iter())
        .partition(|variable| inspector.device.raw_mut().read(variable.start, &mut [0]) == Ok(0));
    let objects = || inspector.code.all().iter().filter(|it| it.state != LoadState::Placeholder);
    let code = objects().zip(0..).map(|(object, id)| {
        let (shadow, bias) = (&object.placed.shadow, object.placed.bias);
        let code = LoadedCode { id: CodeId(id), image: shadow.image(), bias };
        let has_wave = places.iter().any(|place| shadow.is_code(place.wrapping_sub(bias)));
        let is_essential = has_wave
            || code.image.len() <= MAX_SMALL_CODE
            || shadow.debug_level().detail > Detail::Lines;
        snapshot::CodeObject { code, target: shadow.target().into(), is_essential }
    });
    let variables = objects().filter(|object| object.is_on_device()).flat_map(|object| {
        let variables = object.placed.shadow.variables().iter();
        variables.map(|variable| variable.address.wrapping_add(object.placed.bias))
    });
    let registers = inspector.description.registers.iter().filter_map(|it| match it.in_wave {
        InWave::Words(file, first) => Some((first..).take(it.size / 4).map(file)),
        _ => None,
    });
    let mut tracked = Vec::from_iter(control.waves().iter().filter(|it| it.life == Life::Alive));
    tracked.sort_by_key(|tracked| tracked.serial);
    let listed = tracked.iter().map(|tracked| {
        let own = (tracked.info.id, tracked.lane);
        let (wave, lane) = focus.filter(|(wave, _)| *wave == own.0).unwrap_or(own);
        Listed { wave: wave.0, lane: lane.0 }
    });
    (!inspector.device.is_lost()).then_some(snapshot::Gpu {
        isa: inspector.code.isa(),
        code: code.collect(),
        variables: variables.chain(managed.iter().map(|it| it.start)).collect(),
        managed_on_host: on_host,
        doubles: inspector.code.doubles().copies(),
        registers: registers.flatten().collect(),
        faulting: control.faulting_waves(),
        listed: listed.collect(),
        launchers,
        device: inspector.device.raw_mut(),
    })
}
