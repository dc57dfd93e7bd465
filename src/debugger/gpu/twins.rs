//! What the host file has under the names of the device's variables and kernels.
//!
//! The host file has a variable, with debug information, for each of the device's, and nothing
//! ever writes to it. In a host frame gdb finds that one, so its address must lead to the device.
//! It may also have a stub with each kernel's name and lines, which only launches it.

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

/// Those of one code object.
#[derive(Clone, Debug, Default)]
pub struct Twins {
    /// In address order.
    variables: Vec<Twin>,
    /// With the name of each one's kernel.
    stubs: Vec<(Range<u64>, String)>,
}

impl Twins {
    pub fn find(file: &Elf, bias: u64, shadow: &Shadow) -> Self {
        let kernels: HashMap<_, _> =
            shadow.kernels().iter().map(|k| (k.symbol.as_str(), &k.name)).collect();
        let stubs = file.functions().into_iter().filter_map(|(symbol, range)| {
            let name = kernels.get(symbol)?;
            Some((range.start.wrapping_add(bias)..range.end.wrapping_add(bias), name.to_string()))
        });
        Self { stubs: stubs.collect(), variables: Self::variables(file, bias, shadow) }
    }

    /// Where the host has its copies of the variables.
    pub fn ranges(&self) -> impl Iterator<Item = Range<u64>> {
        self.variables.iter().map(|twin| twin.host.clone())
    }

    /// The kernel that the host's code at this address launches.
    pub fn kernel_of_stub(&self, address: u64) -> Option<&str> {
        self.stubs.iter().find(|(range, _)| range.contains(&address)).map(|(_, name)| name.as_str())
    }

    fn variables(file: &Elf, bias: u64, shadow: &Shadow) -> Vec<Twin> {
        if shadow.variables().is_empty() {
            return Vec::new();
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
        twins
    }

    /// The first that ends after this address.
    pub fn from(&self, address: u64) -> Option<&Twin> {
        self.variables.get(self.variables.partition_point(|twin| twin.host.end <= address))
    }
}
