//! The conditions and ignore counts that gdb keeps to itself, as the script or the user has told them.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::rc::Rc;

use crate::debugger::{Debugger, Filter, Gpu, IgnoreCount, Result};
use crate::shadow::expression::Syntax;

/// One of gdb's breakpoints, as the script describes it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Described {
    pub number: u64,
    /// How many hits the server may ignore.
    pub ignore_count: u64,
    /// Empty if every hit counts.
    pub condition: String,
    /// Those of its addresses at which gdb has none but described breakpoints.
    pub addresses: Vec<u64>,
}

/// Where the user wants a condition tested.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Location {
    Address(u64),
    /// The end of a file's path, and a line.
    Line(String, u32),
}

impl Location {
    fn has(&self, gpu: &Gpu, address: u64) -> bool {
        match self {
            Self::Address(own) => *own == address,
            Self::Line(end, line) => (gpu.inspector.code.place(address).line)
                .is_some_and(|(file, other)| other == *line && Path::new(&file).ends_with(end)),
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Address(address) => write!(f, "*{address:#x}"),
            Self::Line(file, line) => write!(f, "{file}:{line}"),
        }
    }
}

#[derive(Debug)]
struct Known {
    described: Described,
    /// `None` if there is no condition, or none that the server understands.
    syntax: Option<Rc<Syntax>>,
    ignore_count: Rc<IgnoreCount>,
}

#[derive(Debug, Default)]
pub struct Conditions {
    from_script: Vec<Known>,
    from_user: BTreeMap<Location, (String, Rc<Syntax>)>,
}

impl Conditions {
    /// Replaces all that the script has said.
    pub fn describe(&mut self, debugger: &mut Debugger, breakpoints: Vec<Described>) {
        let known = |described: Described| Known {
            syntax: Syntax::parse(&described.condition).ok().map(Rc::new),
            ignore_count: Rc::new(IgnoreCount {
                left: Cell::new(described.ignore_count),
                ..IgnoreCount::default()
            }),
            described,
        };
        self.from_script = breakpoints.into_iter().map(known).collect();
        self.apply_all(debugger);
    }

    /// By a breakpoint's number, the hits that the server has ignored since the last call.
    pub fn take_ignored(&self) -> impl Iterator<Item = (u64, u64)> {
        self.from_script.iter().map(|it| (it.described.number, it.ignore_count.passed.take()))
    }

    /// Sets the user's condition at a location, or with no text removes it.
    pub fn set(&mut self, debugger: &mut Debugger, at: Location, text: &str) -> Result<String> {
        let answer = if text.is_empty() {
            self.from_user.remove(&at);
            format!("The server has no condition at {at}.\n")
        } else {
            self.from_user.insert(at.clone(), (text.into(), Syntax::parse(text)?.into()));
            format!(
                "The server passes over the lanes at {at} in which this is false. \
                 Give the breakpoint the same condition.\n"
            )
        };
        self.apply_all(debugger);
        Ok(answer)
    }

    /// The user's conditions, one on each line.
    pub fn list(&self) -> String {
        if self.from_user.is_empty() {
            return "The server has been given no condition with this command.\n".into();
        }
        self.from_user.iter().map(|(at, (text, _))| format!("{at} if {text}\n")).collect()
    }

    fn apply_all(&self, debugger: &mut Debugger) {
        for gpu in debugger.gpus_mut() {
            for address in gpu.control.breakpoints.addresses_with_removed() {
                self.apply(gpu, address);
            }
        }
    }

    /// Gives the breakpoint at an address its filter.
    pub fn apply(&self, gpu: &mut Gpu, address: u64) {
        let from_user = self.from_user.iter().filter(|(location, _)| location.has(gpu, address));
        let from_user = Vec::from_iter(from_user.map(|(_, (_, syntax))| Rc::clone(syntax)));
        let filter = match from_user.is_empty() {
            true => self.filter_from_script(address),
            false => Some(Filter::new(address, from_user, None)),
        };
        gpu.control.breakpoints.set_filter(address, filter);
    }

    fn filter_from_script(&self, address: u64) -> Option<Filter> {
        let here = self.from_script.iter().filter(|it| it.described.addresses.contains(&address));
        let here = Vec::from_iter(here);
        let conditions = here.iter().map(|known| known.syntax.clone()).collect::<Option<_>>();
        let (conditions, ignore_count) = match here[..] {
            [] => return None,
            [only] if only.described.condition.is_empty() => {
                (Vec::new(), Some(Rc::clone(&only.ignore_count)))
            }
            [only] => (conditions?, Some(Rc::clone(&only.ignore_count))),
            _ => (conditions?, None),
        };
        Some(Filter::new(address, conditions, ignore_count))
    }
}
