//! What a check finds, before the scheduler has made a stop of it.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::block_order::BlockTrace;
use super::host_stacks::HostStack;
use crate::gpu::{Act, Check, Deed, Fault, FaultKind, LoadedCode, Proviso, Site, Violation};
use crate::isa::amdgpu::exec::{AccessKind, Wave};
use crate::isa::{Lane, LaneMask};

/// The address of an instruction, and then one within each call that led to it. Without
/// optimization all of a kernel's barriers are one instruction, and so are its atomics.
pub type CallStack = Vec<u64>;

impl From<AccessKind> for Act {
    fn from(kind: AccessKind) -> Self {
        match kind {
            AccessKind::Read => Self::Read,
            AccessKind::Write => Self::Write,
            AccessKind::Update => Self::Atomic,
        }
    }
}

/// The wave that is about to execute an instruction.
#[derive(Clone, Copy)]
pub struct Actor<'a> {
    pub wave: &'a Wave,
    pub index: usize,
}

impl Actor<'_> {
    pub(super) fn part(self, act: Act, lane: Lane) -> Part {
        let call_stack = self.wave.call_stack().collect();
        Part { act, block: None, wave: self.index, lane, call_stack }
    }
}

/// One work-item's part in a defect.
#[derive(Clone)]
pub struct Part {
    pub act: Act,
    /// Unless it is that of the wave to stop.
    pub block: Option<Arc<BlockTrace>>,
    /// The wave's place in its block.
    pub wave: usize,
    pub lane: Lane,
    pub call_stack: CallStack,
}

pub struct Defect {
    pub check: Check,
    pub text: String,
    /// The work-items involved. The first is in the wave to stop.
    pub parts: Vec<Part>,
    /// The host's calls, apart from the launches of those.
    pub calls: Vec<(Deed, Arc<HostStack>)>,
    pub is_fatal: bool,
    pub proviso: Proviso,
}

impl Defect {
    pub fn new(check: Check, text: impl Into<String>, parts: Vec<Part>) -> Self {
        let (calls, is_fatal, proviso) = Default::default();
        Self { check, text: text.into(), parts, calls, is_fatal, proviso }
    }

    pub fn with_call(mut self, deed: Deed, stack: Option<&Arc<HostStack>>) -> Self {
        self.calls.extend(stack.map(|stack| (deed, Arc::clone(stack))));
        self
    }

    /// `own` is the block of the wave to stop, if there is one.
    pub fn into_fault(self, own: Option<&Arc<BlockTrace>>, code: Vec<LoadedCode>) -> Fault {
        let Self { check, text, parts, calls, is_fatal, proviso } = self;
        let lanes = parts.first().map(|part| LaneMask::only(part.lane)).unwrap_or_default();
        let (mut sites, mut launches) = (Vec::new(), Vec::new());
        for Part { act, block, wave, lane, call_stack } in parts {
            let Some(block) = block.as_ref().or(own) else { continue };
            sites.push(Site { act, wave: block.wave(wave), lane, call_stack });
            launches.extend(block.launch.caller.as_ref().map(|stack| stack.call(Deed::Launch)));
        }
        launches.dedup();
        let others = calls.iter().map(|(deed, stack)| stack.call(*deed));
        let calls = launches.into_iter().chain(others).collect();
        let violation = Some(Box::new(Violation { check, sites, calls, code, is_fatal, proviso }));
        let kind = if check == Check::Memory { FaultKind::BadAccess } else { FaultKind::DebugTrap };
        Fault { kind, lanes, text, violation }
    }
}

/// The places that have been reported, or found to be harmless.
#[derive(Default)]
pub struct KnownSites(BTreeSet<(Check, BTreeSet<CallStack>)>);

impl KnownSites {
    fn key(check: Check, parts: &[Part]) -> (Check, BTreeSet<CallStack>) {
        // An undefined value is reported once for where it comes from, whatever uses it.
        let skipped = if check == Check::Uninit { parts.len().saturating_sub(1) } else { 0 };
        (check, parts[skipped..].iter().map(|part| part.call_stack.clone()).collect())
    }

    pub fn add(&mut self, defect: &Defect) {
        self.0.insert(Self::key(defect.check, &defect.parts));
    }

    pub fn has(&self, check: Check, parts: &[Part]) -> bool {
        self.0.contains(&Self::key(check, parts))
    }

    pub fn has_single(&self, check: Check, call_stack: &[u64]) -> bool {
        self.0.contains(&(check, [call_stack.into()].into()))
    }

    pub fn mentions(&self, check: Check, part: &Part) -> bool {
        self.0
            .iter()
            .any(|(of, call_stacks)| *of == check && call_stacks.contains(&part.call_stack))
    }
}
