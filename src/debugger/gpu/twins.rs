//! What the host file has under the names of the device's variables and kernels.
//!
//! The host file has a variable, with debug information, for each of the device's, and nothing
//! ever writes to it. In a host frame gdb finds that one, so its address must lead to the device.
//! It may also have a stub with each kernel's name and lines, which only launches it.

use std::cell::OnceCell;
use std::collections::HashMap;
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

/// Where the variables with a name and a size are.
type Addresses = HashMap<(String, u64), Vec<u64>>;

/// The symbols of a host file, which are read once for all its code objects.
pub struct HostSymbols<'a> {
    file: &'a Elf,
    bias: u64,
    functions: OnceCell<HashMap<&'a str, Vec<Range<u64>>>>,
    /// By their symbols, and by their names in the source.
    variables: OnceCell<[Addresses; 2]>,
}

impl<'a> HostSymbols<'a> {
    pub fn new(file: &'a Elf, bias: u64) -> Self {
        Self { file, bias, functions: OnceCell::new(), variables: OnceCell::new() }
    }

    fn functions(&self, symbol: &str) -> impl Iterator<Item = Range<u64>> {
        let all = self.functions.get_or_init(|| {
            let mut all: HashMap<_, Vec<_>> = HashMap::new();
            for (symbol, range) in self.file.functions() {
                all.entry(symbol).or_default().push(range);
            }
            all
        });
        let ranges = all.get(symbol).map_or(&[][..], Vec::as_slice).iter();
        ranges.map(|range| range.start.wrapping_add(self.bias)..range.end.wrapping_add(self.bias))
    }

    /// The loaded addresses of those that have this symbol, or else this name.
    fn variables(&self, symbol: &str, name: &str, size: u64) -> &[u64] {
        let [by_symbol, by_name] = self.variables.get_or_init(|| {
            let symbols = self.file.bss_symbols();
            [str::to_owned, demangle].map(|key| {
                let mut all: HashMap<_, Vec<_>> = HashMap::new();
                for symbol in &symbols {
                    let address = symbol.address.wrapping_add(self.bias);
                    all.entry((key(symbol.name), symbol.size)).or_default().push(address);
                }
                all
            })
        });
        let found = by_symbol.get(&(symbol.into(), size));
        found.or_else(|| by_name.get(&(name.into(), size))).map_or(&[], Vec::as_slice)
    }
}

impl Twins {
    pub fn find(host: &HostSymbols<'_>, shadow: &Shadow) -> Self {
        let stubs = shadow.kernels().iter().flat_map(|kernel| {
            host.functions(&kernel.symbol).map(|range| (range, kernel.name.to_string()))
        });
        Self { stubs: stubs.collect(), variables: Self::variables(host, shadow) }
    }

    /// Where the host has its copies of the variables.
    pub fn ranges(&self) -> impl Iterator<Item = Range<u64>> {
        self.variables.iter().map(|twin| twin.host.clone())
    }

    /// The kernel that the host's code at this address launches.
    pub fn kernel_of_stub(&self, address: u64) -> Option<&str> {
        self.stubs.iter().find(|(range, _)| range.contains(&address)).map(|(_, name)| name.as_str())
    }

    fn variables(host: &HostSymbols<'_>, shadow: &Shadow) -> Vec<Twin> {
        let mut twins = Vec::new();
        for variable in shadow.variables() {
            // A static variable that the host refers to gets a suffix on the device, and some
            // compilers make every twin static.
            let symbol = variable.symbol.split('.').next().unwrap_or_default();
            let candidates = host.variables(symbol, &variable.name, variable.size);
            twins.extend(candidates.iter().map(|&start| {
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
