//! Tells the NaNs and infinities that matter from the inner steps of division and of the maths library.
//!
//! The wave is run on in a sandbox, once as it is and once with a finite number in the value's place.

use std::collections::HashMap;

use super::defect::{Actor, CallStack, Defect};
use super::sandbox::Sandbox;
use crate::gpu::{Act, Check, Proviso};
use crate::isa::amdgpu::exec::{self, AccessKind, Flow, NonFinite, Stored, Wave};

/// How many instructions may lie between such a value and a sign of it.
const REACH: usize = 1 << 16;
/// A place is looked into so many times in a row, and then at ever longer intervals.
const FREE_LOOKS: u64 = 16;

/// How often each place has made one.
#[derive(Default)]
pub struct Nans(HashMap<CallStack, u64>);

#[derive(PartialEq, Eq)]
struct Outcome {
    /// The address and the bytes of each of the lane's stores and atomics.
    stores: Vec<(u64, Vec<u8>)>,
    /// Where the wave has ended, if it has.
    end: Option<(u64, u64)>,
}

impl Nans {
    pub fn judge(
        &mut self,
        found: &NonFinite,
        actor: Actor<'_>,
        sandbox: &mut Sandbox<'_>,
    ) -> Option<Defect> {
        let count = self.0.entry(actor.wave.call_stack().collect()).or_default();
        *count += 1;
        if *count > FREE_LOOKS && !count.is_multiple_of(1 << (count.ilog2() - 2)) {
            return None;
        }
        let [real, finite] =
            [false, true].map(|replaces| outcome(found, replaces, actor.wave, sandbox));
        let is_new = |(index, store): (usize, &(u64, Vec<u8>))| {
            NonFinite::is_in(&store.1) && finite.stores.get(index) != Some(store)
        };
        let proviso = match (real.stores.iter().enumerate().any(is_new), &found.formula) {
            (true, Some(_)) => Proviso::None,
            (true, None) => Proviso::InMathsLibrary,
            (false, Some(_)) if real != finite || real.end.is_none() => Proviso::InOwnCode,
            (false, _) => return None,
        };
        let what =
            if found.value.is_nan() { "NaN".into() } else { format!("{}inity", found.value) };
        let how = found.formula.as_deref().unwrap_or("a maths function of finite numbers");
        let parts = vec![actor.part(Act::Arithmetic, found.lane)];
        Some(Defect { proviso, ..Defect::new(Check::Nans, format!("{what} from {how}"), parts) })
    }
}

fn outcome(found: &NonFinite, replaces: bool, wave: &Wave, sandbox: &mut Sandbox<'_>) -> Outcome {
    let (mut wave, mut stores) = (wave.clone(), Vec::new());
    sandbox.reset();
    sandbox.step(&mut wave, |_, _| {});
    if replaces {
        found.replace(&mut wave);
    }
    let mut flows = (0..REACH).map(|_| {
        sandbox.step(&mut wave, |it, wave| {
            let mut visits = 0;
            exec::preview_accesses(it, wave, |access| {
                visits += 1;
                let (lane, address) = access.iter().find(|(lane, _)| *lane == found.lane)?;
                let bytes = Stored::by(it, wave, visits - 1).bytes(lane, access.size);
                let store = (address, bytes[..access.size.min(16)].into());
                stores.extend((access.kind != AccessKind::Read).then_some(store));
                None::<()>
            });
        })
    });
    let has_ended = flows.any(|flow| !matches!(flow, Some(Flow::Next | Flow::Barrier)));
    Outcome { stores, end: has_ended.then(|| (wave.pc(), wave.executed())) }
}
