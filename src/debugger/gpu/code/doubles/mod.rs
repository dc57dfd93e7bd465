//! What the host has under the names of the device's variables and kernels.
//!
//! A host file has a variable, with debug information, for each of the device's, and nothing ever
//! writes to it. In a host frame gdb finds that double, so its address must lead to the device. A
//! managed variable is in neither file, but wherever the runtime has put it. The host may also have
//! a stub with each kernel's name and lines, which only launches it.
//!
//! `registrations` finds the doubles in a `file`. `retyping` mends the program's debug information
//! where that has only pointers, and `shared` finds the doubles that nothing registers.

mod file;
mod registrations;
mod retyping;
mod shared;

use std::ops::Range;

use super::object::{CodeObject, LoadState, object_at};
use crate::debugger::{Result, refuse};
use crate::shadow::{CodeMap, Variable};
pub use file::HostFile;
use registrations::Double;

/// Reads a pointer from the device's memory or the host's.
pub type ReadPointer<'a> = &'a mut dyn FnMut(u64) -> Option<u64>;

/// Where the bytes really are that gdb takes to be at some other address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Storage {
    pub address: u64,
    /// How many bytes of the variable are left from there.
    pub length: u64,
    pub kind: StorageKind,
}

impl Storage {
    /// How many of so many bytes are the variable's.
    pub fn part_of(&self, length: usize) -> usize {
        length.min(self.length as usize)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StorageKind {
    Device,
    /// Memory that the host's threads use too.
    Managed,
    /// Only the value that a managed variable will start with, when the runtime has made it.
    Initializer,
}

/// A variable of a code object.
type Definition<'a> = (&'a CodeObject, &'a Variable);

fn address_of((object, variable): Definition<'_>) -> u64 {
    variable.address.wrapping_add(object.placed.bias)
}

/// What the device's own pointer to a managed variable holds, once that is set.
fn managed_address((object, variable): Definition<'_>, read: ReadPointer<'_>) -> Option<u64> {
    let pointer = variable.pointer.filter(|_| object.is_on_device())?;
    read(pointer.wrapping_add(object.placed.bias)).filter(|address| *address != 0)
}

/// The doubles in a process's files, with the code objects that have the variables themselves.
pub struct Doubles<'a> {
    pub(super) objects: &'a [CodeObject],
    pub(super) map: &'a CodeMap,
    pub(super) files: &'a [HostFile],
}

impl Doubles<'_> {
    /// Where the bytes are that the client takes to be at an address; `None` if they are there.
    pub fn storage(&self, address: u64, read: ReadPointer<'_>) -> Result<Option<Storage>> {
        let (start, whole) = if let Some((file, double)) = self.double_at(address) {
            (file.loaded(double.copy.start), self.storage_of_double(file, double, read)?)
        } else if let Some(definition) = self.variable_at(address)
            && let Some(storage) = self.storage_of_variable(definition, read)?
        {
            (address_of(definition), storage)
        } else if self.file_at(address).is_some_and(|(file, own)| file.is_copy_of_shared(own)) {
            return refuse("each block has its own copy of this variable; select a wave");
        } else {
            return Ok(None);
        };
        let offset = address.wrapping_sub(start);
        let (address, length) = (whole.address.wrapping_add(offset), whole.length - offset);
        Ok(Some(Storage { address, length, ..whole }))
    }

    fn double_at(&self, address: u64) -> Option<(&HostFile, &Double)> {
        let (file, own) = self.file_at(address)?;
        file.double_from(own).filter(|double| double.copy.contains(&own)).map(|it| (file, it))
    }

    /// The host file that has an address, and its own form of that.
    fn file_at(&self, address: u64) -> Option<(&HostFile, u64)> {
        self.files.iter().find_map(|file| Some((file, file.own(address)?)))
    }

    fn variable_at(&self, address: u64) -> Option<Definition<'_>> {
        let object = object_at(self.objects, self.map, address)?;
        let variable = object.placed.shadow.variable_at(address.wrapping_sub(object.placed.bias));
        variable.map(|variable| (object, variable))
    }

    fn storage_of_double(
        &self,
        file: &HostFile,
        double: &Double,
        read: ReadPointer<'_>,
    ) -> Result<Storage> {
        let (definition, length) = (self.definition(file, double), double.size);
        if let Some(pointer) = double.pointer {
            let own = definition.as_ref().ok().and_then(|it| managed_address(*it, read));
            match own.or_else(|| read(file.loaded(pointer))) {
                Some(0) => {}
                Some(address) => {
                    return Ok(Storage { address, length, kind: StorageKind::Managed });
                }
                None => return refuse("the address of this managed variable cannot be read"),
            }
        }
        let definition = definition?;
        let is_managed = definition.1.pointer.is_some();
        let kind = if is_managed { StorageKind::Initializer } else { StorageKind::Device };
        Ok(Storage { address: address_of(definition), length, kind })
    }

    /// `None` if the variable is where its code object has it.
    fn storage_of_variable(
        &self,
        definition @ (object, variable): Definition<'_>,
        read: ReadPointer<'_>,
    ) -> Result<Option<Storage>> {
        let length = variable.size;
        if let Some(address) = managed_address(definition, read) {
            return Ok(Some(Storage { address, length, kind: StorageKind::Managed }));
        }
        let is_waiting = object.state == LoadState::Placeholder;
        let may_be_elsewhere = |double: &Double| is_waiting || double.pointer.is_some();
        if let [(file, double)] = self.doubles_of(definition)[..]
            && may_be_elsewhere(double)
        {
            return self.storage_of_double(file, double, read).map(Some);
        }
        let (address, kind) = (address_of(definition), StorageKind::Initializer);
        Ok(variable.pointer.map(|_| Storage { address, length, kind }))
    }

    /// The doubles that are most likely a variable's. With more than one, there is no telling.
    fn doubles_of(&self, (object, variable): Definition<'_>) -> Vec<(&HostFile, &Double)> {
        let is_loaded = matches!(object.state, LoadState::Loaded(_) | LoadState::Unloaded);
        let files = self.files.iter();
        let files = files.filter(|file| is_loaded || object.source.as_ref() == Some(&file.source));
        let doubles = files.flat_map(|file| file.doubles().iter().map(move |it| (file, it)));
        let mut namesakes: Vec<_> = doubles
            .filter(|(_, double)| double.size == variable.size && double.symbol == variable.symbol)
            .filter_map(|(file, double)| {
                Some((file.likeness(double.bundle, object)?, file, double))
            })
            .collect();
        let best = namesakes.iter().map(|(likeness, ..)| *likeness).max();
        namesakes.retain(|(likeness, ..)| Some(*likeness) == best);
        // Each file of a linked bundle may register a template's variable.
        namesakes.sort_by_key(|(_, file, double)| file.loaded(double.bundle));
        namesakes.dedup_by_key(|(_, file, double)| file.loaded(double.bundle));
        namesakes.into_iter().map(|(_, file, double)| (file, double)).collect()
    }

    /// The variable that a double stands for: the device's, or else the one that waits to be loaded.
    fn definition(&self, file: &HostFile, double: &Double) -> Result<Definition<'_>> {
        let bundle = file.loaded(double.bundle);
        let is_ours = |(file, double): &(&HostFile, &Double)| file.loaded(double.bundle) == bundle;
        let (mut loaded, mut unloaded, mut waiting) = (Vec::new(), false, None);
        for object in self.objects {
            let Some(variable) = object.placed.shadow.variable(&double.symbol) else { continue };
            let doubles = self.doubles_of((object, variable));
            match object.state {
                _ if !doubles.iter().any(is_ours) => {}
                LoadState::Unloaded => unloaded = true,
                LoadState::Placeholder | LoadState::Reserved => waiting = Some((object, variable)),
                LoadState::Loaded(_) if doubles.len() > 1 => {
                    return refuse(
                        "the program has this GPU code twice, and the device does not say which \
                         it has loaded; look at the variable from a wave",
                    );
                }
                LoadState::Loaded(_) => loaded.push((object, variable)),
            }
        }
        match (&loaded[..], waiting) {
            ([definition], _) => Ok(*definition),
            ([], Some(definition)) if !unloaded => Ok(definition),
            ([], _) => refuse("the device does not have this variable at present"),
            _ => refuse("each GPU or context has its own copy of this variable; select a wave"),
        }
    }

    /// How many of these bytes come before the next double, given that the first is in none.
    pub fn host_extent(&self, address: u64, length: usize) -> usize {
        let gap = self.file_at(address).and_then(|(file, own)| {
            file.double_from(own)?.copy.start.checked_sub(own).filter(|gap| *gap > 0)
        });
        gap.map_or(length, |gap| length.min(gap as usize))
    }

    /// Whether gdb shows the pointer at this address under the name of a managed variable.
    pub fn is_managed_pointer(&self, address: u64) -> bool {
        self.file_at(address).is_some_and(|(file, own)| file.bare_pointers().any(|it| it == own))
    }

    /// The addresses of the host's copies of all variables.
    pub fn copies(&self) -> Vec<Range<u64>> {
        let copies = self.files.iter().flat_map(|file| {
            file.doubles().iter().map(|it| file.loaded(it.copy.start)..file.loaded(it.copy.end))
        });
        copies.filter(|copy| !copy.is_empty()).collect()
    }

    /// The addresses of the managed variables that the runtime has made.
    pub fn managed_variables(&self, read: ReadPointer<'_>) -> Vec<Range<u64>> {
        let mut found = Vec::new();
        for file in self.files {
            for double in file.doubles().iter().filter(|double| double.pointer.is_some()) {
                if let Ok(Storage { address, length, kind: StorageKind::Managed }) =
                    self.storage_of_double(file, double, read)
                {
                    found.push(address..address.saturating_add(length));
                }
            }
        }
        found
    }

    /// The name of the kernel that the host's code at this address launches.
    pub fn kernel_of_stub(&self, address: u64) -> Option<&str> {
        let (file, own) = self.file_at(address)?;
        let symbol = file.kernel_of_stub(own)?;
        let mut kernels = self.objects.iter().flat_map(|object| object.placed.shadow.kernels());
        kernels.find(|kernel| kernel.symbol == symbol).map(|kernel| kernel.name.as_str())
    }
}
