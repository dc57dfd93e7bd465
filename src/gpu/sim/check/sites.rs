//! Numbers the places that access memory, and keeps what each is for.

use std::collections::{HashMap, HashSet};

use foldhash::fast::FixedState;

use super::defect::CallStack;
use super::load_purpose::Purpose;
use crate::gpu::Subscript;
use crate::isa::amdgpu::exec::{CALL_STACK_DEPTH, Wave};

/// Only recursion makes so many, and then its calls are left out.
const MAX_SITES: usize = 1 << 18;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SiteId(u32);

#[derive(Default)]
pub struct Sites {
    numbers: HashMap<CallStack, SiteId, FixedState>,
    all: Vec<(CallStack, Purpose, Option<Subscript>)>,
    /// The instructions whose accesses to private memory have no subscript, as most have not.
    pub plain: HashSet<u64, FixedState>,
    /// The stores of values that are made from what was there before.
    updates: HashSet<CallStack, FixedState>,
}

impl Sites {
    #[inline]
    pub fn find(&self, wave: &Wave) -> Option<SiteId> {
        let mut addresses = [0; CALL_STACK_DEPTH];
        let count = addresses.iter_mut().zip(wave.call_stack()).map(|(to, at)| *to = at).count();
        let without_calls = || self.numbers.get(&addresses[..1]).filter(|_| self.is_full());
        self.numbers.get(&addresses[..count]).or_else(without_calls).copied()
    }

    fn is_full(&self) -> bool {
        self.all.len() >= MAX_SITES
    }

    pub fn add(&mut self, wave: &Wave, purpose: Purpose, subscript: Option<Subscript>) {
        let depth = if self.is_full() { 1 } else { CALL_STACK_DEPTH };
        let call_stack: CallStack = wave.call_stack().take(depth).collect();
        if let Purpose::Update { store } = &purpose {
            self.updates.insert(store.clone());
        }
        self.numbers.insert(call_stack.clone(), SiteId(self.all.len() as u32));
        self.all.push((call_stack, purpose, subscript.filter(|_| depth > 1)));
    }

    pub fn call_stack(&self, site: SiteId) -> &CallStack {
        &self.all[site.0 as usize].0
    }

    pub fn purpose(&self, site: SiteId) -> &Purpose {
        &self.all[site.0 as usize].1
    }

    pub fn subscript(&self, site: SiteId) -> Option<&Subscript> {
        self.all[site.0 as usize].2.as_ref()
    }

    pub fn is_update(&self, site: SiteId) -> bool {
        self.updates.contains(self.call_stack(site))
    }
}
