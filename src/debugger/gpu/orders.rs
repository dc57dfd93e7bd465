//! Turns the goals of a few waves into orders for a whole device.

use super::Gpu;
use super::control::{Company, Others};
use super::roster::{Life, Listed};
use crate::debugger::ResumeKind;
use crate::gpu::{Resume, Step, Waves};
use crate::isa::WaveId;

impl Gpu {
    /// Gives the device its orders, if they have changed.
    pub fn set_going(&mut self) {
        if !self.control.has_new_orders() {
            return;
        }
        if self.control.non_stop {
            self.drop_lifted_breakpoints();
        }
        self.sync_breakpoints();
        self.acknowledge_code();
        if self.is_running && self.orders() != self.last_orders {
            self.hold();
        }
        self.control.has_new_orders = false;
        let Some(orders) = self.orders().filter(|_| !self.is_running) else { return };
        // gdb would keep showing the registers of a thread that it has not resumed.
        if let Waves::Only(waves) = &orders.waves {
            self.roster.retain(|listed| listed.goal.is_some() || !waves.contains(&listed.info.id));
        }
        (self.view, self.last_fault) = (None, None);
        let result = self.device.resume(&orders);
        self.is_running = self.check(result).is_some();
        self.last_orders = Some(orders);
    }

    /// Non-stop: a breakpoint is surely gone unless a stopped wave may be stepped past it.
    fn drop_lifted_breakpoints(&mut self) {
        let is_needed = |address: &u64| {
            self.roster.iter().any(|listed| {
                listed.passes_breakpoint
                    && listed.goal.is_some()
                    && self.control.passed == Some(*address)
                    || listed.offer.and_then(|offer| offer.hit).is_some_and(|hit| hit.0 == *address)
            })
        };
        self.breakpoints.lifted =
            self.breakpoints.lifted.iter().copied().filter(is_needed).collect();
    }

    fn orders(&self) -> Option<Resume> {
        if self.is_lost || self.control.is_stuck {
            return None;
        }
        let waits = |wave: WaveId| self.findings.holds(wave);
        let alive = || self.roster.iter().filter(|listed| listed.life == Life::Alive);
        let may_run = |listed: &&Listed| listed.goal.is_some() && !waits(listed.info.id);
        let only = |waves: Vec<WaveId>| (!waves.is_empty()).then_some(Waves::Only(waves));
        let waves = match &self.control.front {
            Some((wave, _)) if waits(*wave) => return None,
            Some((wave, Company::Alone)) => Waves::Only(vec![*wave]),
            Some((_, Company::Block(block))) => {
                only(block.iter().copied().filter(|w| !waits(*w)).collect())?
            }
            _ if self.control.others == Others::Held => {
                only(alive().filter(may_run).map(|l| l.info.id).collect())?
            }
            _ => {
                let stopped = alive().filter(|listed| listed.goal.is_none());
                let mut held: Vec<_> = stopped.map(|listed| listed.info.id).collect();
                if held.is_empty() && self.findings.is_empty() || self.device.can_hold_waves() {
                    held.extend(self.findings.waves());
                    held.sort_unstable();
                    held.dedup();
                    Waves::AllBut(held)
                } else {
                    only(alive().filter(may_run).map(|listed| listed.info.id).collect())?
                }
            }
        };
        let step = |listed: &Listed| match listed.goal.as_ref()? {
            ResumeKind::Continue | ResumeKind::Stop(_) => None,
            _ if listed.awaits_lane => Some((listed.info.id, Step::Rejoin(listed.lane))),
            ResumeKind::RangeStep(range) => Some((listed.info.id, Step::Leave(range.clone()))),
            ResumeKind::Step => Some((listed.info.id, Step::Instruction)),
        };
        Some(Resume { waves, steps: alive().filter(may_run).filter_map(step).collect() })
    }
}
