//! Finds the lanes of one store that overwrite each other.

use super::defect::{Defect, Part};
use super::races::Access;
use crate::gpu::{Act, Check};
use crate::isa::Lane;

pub struct LaneRace {
    pub address: u64,
    is_update: bool,
    parts: [Part; 2],
}

impl LaneRace {
    /// `place` names an address.
    pub fn into_defect(self, place: impl FnOnce(u64) -> String) -> Defect {
        let what = match self.is_update {
            true => "update it together, so that all updates but one are lost",
            false => "store different values",
        };
        let text = format!("race on {}, where lanes of one wave {what}", place(self.address));
        Defect::new(Check::Races, text, self.parts.into())
    }
}

/// The first two lanes that store different values to one address, or that both update it.
pub fn find(access: &Access<'_>) -> Option<LaneRace> {
    let Access { data, actor, site, sites, known, .. } = *access;
    if data.is_ascending() || known.has_single(Check::Races, sites.call_stack(site)) {
        return None;
    }
    let mut lanes: Vec<(u64, Lane)> = data.iter().map(|(lane, address)| (address, lane)).collect();
    lanes.sort_unstable();
    let is_update = sites.is_update(site);
    let differ = |one: Lane, other: Lane| access.stored(one) != access.stored(other);
    let clash = |pair: &&[(u64, Lane)]| {
        pair[0].0 == pair[1].0 && (is_update || differ(pair[0].1, pair[1].1))
    };
    let &[(address, first), (_, second)] = lanes.windows(2).find(clash)? else { return None };
    let parts = [second, first].map(|lane| actor.part(Act::Write, lane));
    Some(LaneRace { address, is_update, parts })
}
