//! Keeps the catalog in step with the program's files, and with what the device loads and unloads.

use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use super::Gpu;
use super::catalog::{Entry, Source, State};
use super::doubles::{HostFile, Signature};
use super::roster::Life;
use crate::gpu::{CodeId, LoadedCode};
use crate::host::elf::Elf;
use crate::host::files::Root;
use crate::isa::Detail;
use crate::shadow::{Placed, Shadow};

/// Where code waits until it is loaded: addresses that no program or window has.
const PLACEHOLDERS: u64 = 0x0fee_0000_0000_0000;
const PLACEHOLDER_SIZE: u64 = 1 << 32;
/// In a file above this size, only kernels with debug information are listed before they load.
const LARGE_FILE: usize = 64 << 20;

impl Gpu {
    /// Takes in the GPU code of the program's files. The program itself comes last.
    pub fn scan_files(&mut self, root: &Root, files: &[Source]) {
        self.catalog.scanned.retain(|source| files.contains(source));
        self.catalog.files.retain(|file| files.contains(&file.source));
        let is_orphan = |entry: &Entry| {
            !matches!(entry.state, State::Loaded(_))
                && entry.source.as_ref().is_some_and(|source| !files.contains(source))
        };
        for entry in self.catalog.remove(is_orphan) {
            self.forget_breakpoints_in(&entry.placed);
        }
        for (index, source) in files.iter().enumerate() {
            if self.catalog.scanned.insert(source.clone())
                && let Some(file) = Elf::open(root, &source.0)
            {
                self.scan_file(&file, source, index + 1 == files.len());
                self.catalog.files.extend(HostFile::new(root, source.clone(), file, self.isa));
            }
        }
    }

    fn scan_file(&mut self, file: &Elf, source: &Source, is_program: bool) {
        let is_large = file.bytes().len() > LARGE_FILE;
        if !is_program && is_large && !file.has_debug_information() {
            return;
        }
        for bundle in self.isa.bundles(file.bytes()) {
            let text =
                |error| format!("cannot read the GPU code in {}: {error}", source.0.display());
            let Ok(bundle) = bundle.map_err(|error| self.messages.push(text(error))) else {
                continue;
            };
            let Some(index) = self.device.choose(&bundle) else { continue };
            if (!is_program || is_large) && !bundle.images[index].may_have_debug_information {
                continue;
            }
            let complain = |error| self.messages.push(format!("{}: {error}", source.0.display()));
            let Ok(image) = &bundle.images[index].bytes().map_err(complain) else { continue };
            let signature = Signature::of(self.isa, image);
            let Some(shadow) = self.make_shadow(image) else { continue };
            if let Some(index) = self.catalog.most_alike(&signature, |it| it.source.is_none()) {
                let entry = &mut self.catalog.entries[index];
                entry.source = Some(source.clone());
                if !lacks_kernels(&entry.placed.shadow, &shadow) {
                    continue;
                }
            }
            let is_empty = shadow.kernels().is_empty() && shadow.variables().is_empty();
            if (is_empty || !is_program) && shadow.debug_level().detail == Detail::None {
                continue;
            }
            let made_up = PLACEHOLDERS + self.catalog.serial * PLACEHOLDER_SIZE;
            let reserved = self.device.reserve(image);
            let state = reserved.map_or(State::Placeholder, |_| State::Reserved);
            let placed = Placed { shadow: Rc::clone(&shadow), bias: reserved.unwrap_or(made_up) };
            self.add_entry(signature, placed, state, Some(source.clone()));
        }
    }

    fn make_shadow(&mut self, image: &Arc<[u8]>) -> Option<Rc<Shadow>> {
        let shadow = Shadow::new(self.isa, Arc::clone(image));
        let complain =
            |error| self.messages.push(format!("cannot read a GPU code object: {error}"));
        shadow.map(Rc::new).map_err(complain).ok()
    }

    fn add_entry(
        &mut self,
        signature: Signature,
        placed: Placed,
        state: State,
        source: Option<Source>,
    ) {
        let origin = if let State::Loaded(id) = state { self.device.origin(id) } else { None };
        let catalog = &mut self.catalog;
        catalog.serial += 1;
        let file = source.as_ref().and_then(|(path, _)| Path::file_name(path));
        let plain = |c: char| if c.is_alphanumeric() || "+-._".contains(c) { c } else { '_' };
        let file = format!(
            "{}.{}",
            file.map_or("module".into(), |f| f.to_string_lossy()),
            placed.shadow.target()
        );
        let file: String = file.chars().map(plain).take(200).collect();
        let suffix = if state == State::Placeholder { ".not-yet-loaded" } else { "" };
        let name = format!("/wavestub/{}/{}/{file}{suffix}", self.pid, catalog.serial);
        catalog.map.insert(placed.clone());
        catalog.entries.push(Entry {
            name,
            placed,
            state,
            source,
            signature,
            origin,
            is_listed: false,
        });
    }

    pub(super) fn code_was_loaded(&mut self, code: LoadedCode) {
        self.owe_acknowledgement();
        let is_promised =
            |entry: &&mut Entry| entry.state == State::Reserved && entry.placed.bias == code.bias;
        if let Some(entry) = self.catalog.entries.iter_mut().find(is_promised) {
            (entry.state, entry.origin) = (State::Loaded(code.id), self.device.origin(code.id));
            self.catalog.has_changed |= !entry.is_listed;
            return;
        }
        let signature = Signature::of(self.isa, &code.image);
        let mut shadows = self.catalog.entries.iter().map(|entry| &entry.placed.shadow);
        let known = shadows.find(|shadow| shadow.is_of(&code.image)).cloned();
        let Some(shadow) = known.or_else(|| self.make_shadow(&code.image)) else { return };
        let is_earlier = |entry: &&Entry| entry.state == State::Loaded(code.id);
        let waiting = self.catalog.most_alike(&signature, |entry| !entry.is_on_device());
        let entries = &self.catalog.entries;
        let old = entries.iter().find(is_earlier).into_iter();
        let old: Vec<_> = old.chain(waiting.map(|index| &entries[index])).collect();
        let source = old.first().and_then(|old| old.source.clone());
        // A placeholder stays for as long as some of its kernels have not been loaded.
        let is_needed = |old: &Entry| {
            old.state == State::Placeholder && lacks_kernels(&shadow, &old.placed.shadow)
        };
        let spent: Vec<_> =
            old.into_iter().filter(|old| !is_needed(old)).map(|old| old.name.clone()).collect();
        for old in self.catalog.remove(|entry| spent.contains(&entry.name)) {
            self.forget_breakpoints_in(&old.placed);
        }
        let placed = Placed { shadow, bias: code.bias };
        self.catalog.remove(|e| e.state == State::Unloaded && e.placed.overlaps(&placed));
        self.add_entry(signature, placed, State::Loaded(code.id), source);
        self.catalog.has_changed = true;
        self.plant_early_breakpoints();
        self.plant_early_watchpoints();
    }

    /// gdb knows only the addresses that a library has. So code that the user has named in the
    /// other form of its address is listed a second time, there.
    pub(super) fn list_other_form(&mut self, address: u64) {
        let own = self.device.other_form(address).filter(|_| self.catalog.at(address).is_none());
        let Some((own, entry)) = own.and_then(|own| Some((own, self.catalog.at(own)?))) else {
            return;
        };
        let bias = entry.placed.bias.wrapping_add(address.wrapping_sub(own));
        let placed = Placed { shadow: entry.placed.shadow.clone(), bias };
        self.add_entry(entry.signature, placed, entry.state, None);
        self.catalog.has_changed = true;
    }

    pub(super) fn code_was_unloaded(&mut self, id: CodeId) {
        self.owe_acknowledgement();
        let mut gone = Vec::new();
        for entry in self.catalog.entries.iter_mut().filter(|it| it.state == State::Loaded(id)) {
            entry.state = State::Unloaded;
            gone.push(entry.placed.clone());
        }
        // A wave whose step has ended it is shown on a tombstone, for which one shadow must stay.
        let awaited =
            self.roster.iter().find(|wave| wave.life == Life::Buried || wave.is_stepping());
        let kept = awaited.and_then(|wave| self.catalog.map.find(wave.info.entry)).cloned();
        let is_spent = |entry: &Entry| {
            let is_kept = kept.as_ref().is_some_and(|kept| entry.placed.is(kept));
            entry.state == State::Unloaded && entry.source.is_none() && !is_kept
        };
        self.catalog.has_changed |= !self.catalog.remove(is_spent).is_empty();
        gone.iter().for_each(|placed| self.forget_breakpoints_in(placed));
    }
}

fn lacks_kernels(loaded: &Shadow, whole: &Shadow) -> bool {
    loaded.kernels().len() < whole.kernels().len()
}
