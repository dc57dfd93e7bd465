//! The host's dead copies of `__device__` variables.
//!
//! The host file has a variable, with debug information, for each of the device's, and nothing
//! ever writes to it. In a host frame gdb finds that one, so its address must lead to the device.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use crate::host::elf::Elf;
use crate::isa::image::demangle;
use crate::shadow::Shadow;

#[derive(Clone, Debug)]
pub struct Twin {
    pub host: Range<u64>,
    /// The variable's symbol on the device, unless several host variables could be its twin.
    pub symbol: Option<String>,
}

/// Those of one code object, in address order.
#[derive(Clone, Debug, Default)]
pub struct Twins(Vec<Twin>);

impl Twins {
    pub fn find(file: &Elf, bias: u64, shadow: &Shadow) -> Self {
        if shadow.variables().is_empty() {
            return Self::default();
        }
        let mut on_host: HashMap<_, Vec<u64>> = HashMap::new();
        let mut by_name: HashMap<_, Vec<u64>> = HashMap::new();
        let sizes: HashSet<_> = shadow.variables().iter().map(|variable| variable.size).collect();
        for symbol in file.bss_symbols().into_iter().filter(|symbol| sizes.contains(&symbol.size)) {
            on_host.entry((symbol.name, symbol.size)).or_default().push(symbol.address);
            by_name.entry((demangle(symbol.name), symbol.size)).or_default().push(symbol.address);
        }
        let mut twins = Vec::new();
        for variable in shadow.variables() {
            // A static variable that the host refers to gets a suffix on the device, and some
            // compilers make every twin static.
            let symbol = variable.symbol.split('.').next().unwrap_or_default();
            let candidates = on_host.get(&(symbol, variable.size));
            let candidates = candidates.or(by_name.get(&(variable.name.clone(), variable.size)));
            let candidates = candidates.map_or(&[][..], Vec::as_slice);
            twins.extend(candidates.iter().map(|address| {
                let start = address.wrapping_add(bias);
                let symbol = (candidates.len() == 1).then(|| variable.symbol.clone());
                Twin { host: start..start.saturating_add(variable.size), symbol }
            }));
        }
        twins.sort_by_key(|twin| twin.host.start);
        Self(twins)
    }

    /// The first that ends after this address.
    pub fn from(&self, address: u64) -> Option<&Twin> {
        self.0.get(self.0.partition_point(|twin| twin.host.end <= address))
    }
}
