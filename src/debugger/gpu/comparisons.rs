//! Watched memory on a device that has no watchpoints: the values to compare with, and who may have
//! changed them.
//!
//! `api_calls::submissions` has them compared after each piece of work that it follows. Some it cannot
//! follow, such as what was queued before the first watchpoint. Until that is over, the values are
//! also compared at the start of each kernel, by a breakpoint there.

use std::collections::HashSet;
use std::ops::Range;
use std::time::{Duration, Instant};

use super::inspector::Inspector;
use crate::bytes::overlap;
use crate::debugger::Watchpoint;
use crate::gpu::{Launch, WorkKind};
use crate::host::Host;
use crate::isa::WaveInfo;

/// A client that lets threads run may still take a watchpoint out, to put it back at once.
const GRACE: Duration = Duration::from_millis(200);

/// A launch, copy or fill that a host thread has been seen to issue.
#[derive(Clone, Debug)]
pub struct Work {
    pub kind: WorkKind,
    /// The tag of the thread's stack in the log of launches.
    pub stack: Option<usize>,
    /// The kernel's symbol.
    pub kernel: Option<String>,
}

#[derive(Debug)]
struct Entry {
    watchpoint: Watchpoint,
    /// `None` for a variable that is not loaded yet.
    range: Option<Range<u64>>,
    value: Option<Vec<u8>>,
    /// When the client took the watchpoint out, as it does at each stop.
    removed: Option<Instant>,
    /// The client hears of the value's change in another way.
    is_told: bool,
}

/// What is known of the work that is not followed.
#[derive(Debug, Default)]
struct Unfollowed {
    /// The launches that ran at the last comparison.
    launches: Vec<Launch>,
    /// What has been issued since, without its end being seen.
    work: Option<Work>,
    has_new_launch: bool,
}

#[derive(Debug, Default)]
pub struct Comparisons {
    entries: Vec<Entry>,
    unfollowed: Option<Unfollowed>,
    /// The starts of the kernels, while there is unfollowed work.
    starts: HashSet<u64>,
    /// The kernel whose stores have breakpoints.
    kernel: Option<String>,
    has_explained: bool,
    /// What breakpoints are needed for has changed.
    is_altered: bool,
}

impl Comparisons {
    pub fn is_active(&self) -> bool {
        !self.entries.is_empty()
    }

    pub fn has_unfollowed_work(&self) -> bool {
        self.unfollowed.is_some()
    }

    /// Whether the device must stand still until the next [`Self::compare`].
    pub fn is_due(&self) -> bool {
        self.entries.iter().any(|entry| entry.is_told)
            || self.unfollowed.as_ref().is_some_and(|it| it.has_new_launch)
    }

    pub fn kernel(&self) -> Option<&str> {
        self.kernel.as_deref().filter(|_| self.is_active())
    }

    pub fn set_kernel(&mut self, name: Option<String>) {
        (self.kernel, self.is_altered) = (name, true);
    }

    pub fn note_new_code(&mut self) {
        self.is_altered |= self.is_active();
    }

    /// Returns the starts of kernels at which breakpoints are needed now.
    pub fn choose_starts(&mut self, inspector: &Inspector) -> &HashSet<u64> {
        self.starts =
            self.unfollowed.as_ref().map(|_| inspector.kernel_starts()).unwrap_or_default();
        &self.starts
    }

    /// Takes in the launches that have passed their starts before those had breakpoints.
    pub fn note_running(&mut self, inspector: &mut Inspector) {
        if let Some(unfollowed) = self.unfollowed.as_mut().filter(|it| it.launches.is_empty()) {
            unfollowed.launches = Launch::of(&inspector.device.waves());
        }
    }

    pub fn take_alteration(&mut self) -> bool {
        std::mem::take(&mut self.is_altered)
    }

    pub fn ranges(&self) -> impl Iterator<Item = (Watchpoint, Range<u64>)> {
        let inserted = self.entries.iter().filter(|entry| entry.removed.is_none());
        inserted.filter_map(|entry| Some((entry.watchpoint, entry.range.clone()?)))
    }

    /// The address of one of the watched values, and what it was at the last comparison.
    pub fn value(&self, index: usize) -> Option<(u64, &[u8])> {
        let mut loaded = self.entries.iter().filter_map(|it| Some((it.range.as_ref()?, &it.value)));
        loaded.nth(index).map(|(range, value)| (range.start, value.as_deref().unwrap_or_default()))
    }

    /// A watchpoint that comes back keeps its value, so a change just before a stop is not lost.
    pub fn insert(
        &mut self,
        inspector: &mut Inspector,
        host: &dyn Host,
        watchpoint: Watchpoint,
        range: Option<Range<u64>>,
    ) {
        if !std::mem::replace(&mut self.has_explained, true) {
            inspector.device.add_message(
                "this GPU has no watchpoints, so its memory is compared after each launch, copy and \
                 fill: a stop is exact to the launch, and a change that the same launch undoes is missed"
                    .into(),
            );
        }
        if !self.is_active() {
            (self.unfollowed, self.is_altered) = (Some(Unfollowed::default()), true);
        }
        let is_same = |entry: &&mut Entry| (entry.watchpoint, &entry.range) == (watchpoint, &range);
        if let Some(entry) = self.entries.iter_mut().find(is_same) {
            return entry.removed = None;
        }
        self.entries.retain(|entry| entry.watchpoint != watchpoint);
        let value = range.clone().and_then(|range| read(inspector, host, range));
        self.entries.push(Entry { watchpoint, range, value, removed: None, is_told: false });
    }

    /// Takes in where a watched variable has been loaded. No kernel has had a chance to change it.
    pub fn place(&mut self, watchpoint: Watchpoint, range: Range<u64>) {
        for entry in self.entries.iter_mut().filter(|entry| entry.watchpoint == watchpoint) {
            (entry.range, entry.is_told) = (Some(range.clone()), true);
        }
    }

    pub fn remove(&mut self, watchpoint: Watchpoint) {
        for entry in self.entries.iter_mut().filter(|entry| entry.watchpoint == watchpoint) {
            entry.removed = Some(Instant::now());
        }
    }

    pub fn confirm_removals(&mut self, is_non_stop: bool) {
        let was_active = self.is_active();
        self.entries.retain(|it| it.removed.is_none_or(|at| is_non_stop && at.elapsed() < GRACE));
        if was_active && !self.is_active() {
            (self.unfollowed, self.is_altered) = (None, true);
        }
    }

    /// Takes in a write that the client knows of. The addresses are the client's or the device's.
    pub fn note_known_write(&mut self, written: &Range<u64>) {
        for entry in &mut self.entries {
            let places = [Some(entry.watchpoint.range()), entry.range.clone()];
            entry.is_told |= places.iter().flatten().any(|place| overlap(place, written));
        }
    }

    /// Takes in that a wave has met a breakpoint, which may be at the start of its kernel.
    pub fn note_breakpoint(&mut self, address: u64, wave: &WaveInfo) {
        let is_at_start = self.starts.contains(&address);
        let Some(unfollowed) = self.unfollowed.as_mut().filter(|_| is_at_start) else { return };
        // A graph's kernel keeps its launch's number.
        let is_first = wave.is_placed() && wave.grid_dim.index(wave.block) == 0 && wave.index == 0;
        unfollowed.has_new_launch |=
            is_first || unfollowed.launches.iter().all(|launch| launch.id != wave.launch);
    }

    /// Takes in work whose end will not be seen.
    pub fn note_unfollowed(&mut self, work: Work) {
        self.is_altered |= self.unfollowed.is_none();
        self.unfollowed.get_or_insert_default().work = Some(work);
    }

    /// Takes in that the work which was not followed is over.
    pub fn settle(&mut self) {
        self.is_altered |= self.unfollowed.take().is_some();
    }

    /// Returns the watchpoints whose values have changed since the last time.
    pub fn compare(&mut self, inspector: &mut Inspector, host: &dyn Host) -> Option<Change> {
        let mut watchpoints = Vec::new();
        for entry in self.entries.iter_mut().filter(|it| it.removed.is_none() || it.is_told) {
            let is_told = std::mem::take(&mut entry.is_told);
            // Memory that has been freed keeps its last value.
            let Some(value) = entry.range.clone().and_then(|it| read(inspector, host, it)) else {
                continue;
            };
            if entry.value.as_ref().is_some_and(|old| *old != value) && !is_told {
                watchpoints.push(entry.watchpoint);
            }
            entry.value = Some(value);
        }
        let mut change = Change { watchpoints, launches: Vec::new(), work: Vec::new() };
        if let Some(unfollowed) = &mut self.unfollowed {
            change.launches.clone_from(&unfollowed.launches);
            change.work.extend(unfollowed.work.clone());
            if unfollowed.has_new_launch {
                let launches = Launch::of(&inspector.device.waves());
                *unfollowed = Unfollowed { launches, ..Unfollowed::default() };
            }
        }
        (!change.watchpoints.is_empty()).then_some(change)
    }
}

/// A change of watched memory, and all that may have made it.
#[derive(Debug)]
pub struct Change {
    pub watchpoints: Vec<Watchpoint>,
    /// Those that were seen only on the device.
    pub launches: Vec<Launch>,
    pub work: Vec<Work>,
}

impl Change {
    pub fn describe(&self, inspector: &Inspector) -> String {
        let (mut suspects, mut kernels) = (Vec::new(), Vec::new());
        let mut add = |name: String, verb: &str, place: Option<String>| {
            let text = place.map_or(name.clone(), |place| format!("{name}, {verb} from {place}"));
            suspects.extend(Some(text).filter(|text| !suspects.contains(text)));
        };
        for Work { kind, stack, kernel } in &self.work {
            let kernel = kernel.as_deref().map(|symbol| inspector.code.name_of_kernel(symbol));
            let (name, verb) = match kind {
                WorkKind::Launch => (kernel.clone().unwrap_or("a kernel".into()), "launched"),
                WorkKind::Batch(name) => (format!("a {name}"), "launched"),
                WorkKind::Copy => ("a copy".into(), "issued"),
                WorkKind::Fill => ("a fill".into(), "issued"),
                WorkKind::Earlier => continue,
            };
            let origins = stack.and_then(|tag| inspector.launch_log.tagged(inspector.pid, tag));
            add(name, verb, origins.and_then(|it| it.places()));
            kernels.extend(kernel);
        }
        for launch in &self.launches {
            let kernel = inspector.code.kernel_name(launch.entry);
            add(kernel.clone(), "launched", inspector.origins(launch).and_then(|it| it.places()));
            kernels.push(kernel);
        }
        if suspects.is_empty() {
            suspects.push("work that was not seen to be issued".into());
        } else if !self.launches.is_empty() {
            suspects.push("a copy or fill that was queued behind".into());
        } else if self.work.iter().any(|work| work.kind == WorkKind::Earlier) {
            suspects.push("work that was queued before the watchpoint".into());
        }
        let mut text = format!("the watched memory was changed by {}", suspects.join(", or by "));
        if let Some(kernel) = kernels.first() {
            text += &format!("\n  `monitor watch-kernel {kernel}` stops at the line and the lane");
        }
        text
    }
}

fn read(inspector: &mut Inspector, host: &dyn Host, range: Range<u64>) -> Option<Vec<u8>> {
    let (mut value, mut done) = (vec![0; (range.end - range.start) as usize], 0);
    while done < value.len() {
        let (address, rest) = (range.start + done as u64, &mut value[done..]);
        done += match inspector.device.read(address, rest).ok()? {
            0 if host.can_access(inspector.pid, address) => {
                host.read(inspector.pid, address, rest).ok().filter(|count| *count > 0)?
            }
            0 => return None,
            count => count,
        };
    }
    Some(value)
}
