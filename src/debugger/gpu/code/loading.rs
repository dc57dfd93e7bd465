//! Keeps the code objects in step with the program's files, and with what the device loads.

use std::cmp::Reverse;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use super::CodeObjects;
use super::doubles::HostFile;
use super::likeness::Signature;
use super::object::{CodeObject, LoadState, Source};
use crate::debugger::gpu::device_control::DeviceControl;
use crate::gpu::{CodeId, LoadedCode};
use crate::host::elf::Elf;
use crate::host::files::Root;
use crate::isa::Detail;
use crate::shadow::{CodeMap, Placed, Shadow, address_map};

/// In a file above this size, only kernels with debug information are listed before they load.
const LARGE_FILE: usize = 64 << 20;
const PLACEHOLDER_ALIGNMENT: u64 = 1 << 24;

/// What a load or an unload has done to the list of code objects.
#[derive(Default)]
pub struct Changes {
    /// Whether an object has come or gone.
    pub alters_list: bool,
    /// The name of an object that has been loaded where it was promised.
    pub confirmed: Option<String>,
    /// The code that the device no longer has, or that is listed elsewhere now.
    pub vacated: Vec<Placed>,
}

impl CodeObjects {
    /// Takes in the GPU code of the program's files, of which the program itself comes last.
    /// Returns the code of the files that are gone.
    pub fn scan_files(
        &mut self,
        device: &mut DeviceControl,
        root: &Root,
        files: &[Source],
    ) -> Vec<Placed> {
        self.scanned.retain(|source| files.contains(source));
        self.files.retain(|file| files.contains(&file.source));
        let orphans = self.remove(|object| {
            !matches!(object.state, LoadState::Loaded(_))
                && object.source.as_ref().is_some_and(|source| !files.contains(source))
        });
        for (index, source) in files.iter().enumerate() {
            if self.scanned.insert(source.clone())
                && let Some(file) = Elf::open(root, &source.0)
            {
                self.scan_file(device, &file, source, index + 1 == files.len());
                self.files.extend(HostFile::new(root, source.clone(), file, self.isa));
            }
        }
        orphans
    }

    fn scan_file(
        &mut self,
        device: &mut DeviceControl,
        file: &Elf,
        source: &Source,
        is_program: bool,
    ) {
        let is_large = file.bytes().len() > LARGE_FILE;
        if !is_program && is_large && !file.has_debug_information() {
            return;
        }
        let path = source.0.display();
        for bundle in self.isa.bundles(file.bytes()) {
            let bundle = match bundle {
                Ok(bundle) => bundle,
                Err(error) => {
                    device.add_message(format!("cannot read the GPU code in {path}: {error}"));
                    continue;
                }
            };
            let Some(index) = device.raw().choose(&bundle) else { continue };
            if (!is_program || is_large) && !bundle.images[index].may_have_debug_information {
                continue;
            }
            match bundle.images[index].bytes() {
                Ok(image) => self.add_unloaded(device, &image, source, is_program),
                Err(error) => device.add_message(format!("{path}: {error}")),
            }
        }
    }

    /// Lists an image of a host file, unless the device has all of it already.
    fn add_unloaded(
        &mut self,
        device: &mut DeviceControl,
        image: &Arc<[u8]>,
        source: &Source,
        is_program: bool,
    ) {
        let signature = Signature::of(self.isa, image);
        let Some(shadow) = self.make_shadow(device, image) else { return };
        if let Some(index) = self.most_alike(&signature, |object| object.source.is_none()) {
            let object = &mut self.objects[index];
            object.source = Some(source.clone());
            if !lacks_kernels(&object.placed.shadow, &shadow) {
                return;
            }
        }
        let is_empty = shadow.kernels().is_empty() && shadow.variables().is_empty();
        if (is_empty || !is_program) && shadow.debug_level().detail == Detail::None {
            return;
        }
        let (state, bias) = match device.raw_mut().reserve(image) {
            Some(bias) => (LoadState::Reserved, Some(bias)),
            None => (LoadState::Placeholder, self.placeholder_bias(&shadow)),
        };
        if let Some(bias) = bias {
            self.add(device, signature, Placed { shadow, bias }, state, Some(source.clone()));
        }
    }

    /// `None` if a damaged object claims more room than there is.
    fn placeholder_bias(&mut self, shadow: &Shadow) -> Option<u64> {
        let size = shadow.ranges().last()?.end.checked_next_multiple_of(PLACEHOLDER_ALIGNMENT)?;
        let end = self.next_placeholder.checked_add(size);
        let end = end.filter(|end| *end <= address_map::PLACEHOLDERS.end)?;
        Some(std::mem::replace(&mut self.next_placeholder, end))
    }

    fn make_shadow(&self, device: &mut DeviceControl, image: &Arc<[u8]>) -> Option<Rc<Shadow>> {
        let complain =
            |error| device.add_message(format!("cannot read a GPU code object: {error}"));
        Shadow::new(self.isa, Arc::clone(image)).map(Rc::new).map_err(complain).ok()
    }

    fn add(
        &mut self,
        device: &DeviceControl,
        signature: Signature,
        placed: Placed,
        state: LoadState,
        source: Option<Source>,
    ) {
        let origin = if let LoadState::Loaded(id) = state { device.raw().origin(id) } else { None };
        self.serial += 1;
        let file = source.as_ref().and_then(|(path, _)| Path::file_name(path));
        let file = file.map_or("module".into(), |name| name.to_string_lossy());
        let plain = |c: char| if c.is_alphanumeric() || "+-._".contains(c) { c } else { '_' };
        let file = format!("{file}.{}", placed.shadow.target());
        let file: String = file.chars().map(plain).take(200).collect();
        let suffix = if state == LoadState::Placeholder { ".not-yet-loaded" } else { "" };
        let name = format!("/wavestub/{}/{}/{file}{suffix}", self.pid, self.serial);
        self.map.insert(placed.clone());
        self.objects.push(CodeObject { name, placed, state, source, signature, origin });
    }

    fn remove(&mut self, is_unwanted: impl Fn(&CodeObject) -> bool) -> Vec<Placed> {
        let removed = self.objects.extract_if(.., |object| is_unwanted(object));
        let removed = Vec::from_iter(removed.map(|object| object.placed));
        if !removed.is_empty() {
            self.map = CodeMap::default();
            for object in &self.objects {
                self.map.insert(object.placed.clone());
            }
        }
        removed
    }

    /// The index of the first of the eligible objects that are most like an image.
    fn most_alike(
        &self,
        signature: &Signature,
        is_eligible: impl Fn(&CodeObject) -> bool,
    ) -> Option<usize> {
        let objects = self.objects.iter().enumerate().filter(|(_, object)| is_eligible(object));
        let alike = objects.filter_map(|(at, it)| Some((it.signature.likeness(signature)?, at)));
        alike.min_by_key(|(likeness, _)| Reverse(*likeness)).map(|(_, index)| index)
    }

    pub fn load(&mut self, device: &mut DeviceControl, code: LoadedCode) -> Changes {
        let loaded = LoadState::Loaded(code.id);
        let is_promised = |object: &&mut CodeObject| {
            object.state == LoadState::Reserved && object.placed.bias == code.bias
        };
        if let Some(object) = self.objects.iter_mut().find(is_promised) {
            object.state = loaded;
            object.origin = device.raw().origin(code.id);
            return Changes { confirmed: Some(object.name.clone()), ..Changes::default() };
        }
        let signature = Signature::of(self.isa, &code.image);
        let mut shadows = self.objects.iter().map(|object| &object.placed.shadow);
        let known = shadows.find(|shadow| shadow.is_of(&code.image)).cloned();
        let Some(shadow) = known.or_else(|| self.make_shadow(device, &code.image)) else {
            return Changes::default();
        };
        let earlier = self.objects.iter().find(|object| object.state == loaded);
        let waiting = self.most_alike(&signature, |object| !object.is_on_device());
        let old = Vec::from_iter(earlier.into_iter().chain(waiting.map(|at| &self.objects[at])));
        let source = old.first().and_then(|old| old.source.clone());
        // A placeholder stays for as long as some of its kernels have not been loaded.
        let is_needed = |old: &CodeObject| {
            old.state == LoadState::Placeholder && lacks_kernels(&shadow, &old.placed.shadow)
        };
        let spent =
            Vec::from_iter(old.iter().filter(|old| !is_needed(old)).map(|old| old.name.clone()));
        let vacated = self.remove(|object| spent.contains(&object.name));
        let placed = Placed { shadow, bias: code.bias };
        self.remove(|old| old.state == LoadState::Unloaded && old.placed.overlaps(&placed));
        self.add(device, signature, placed, loaded, source);
        Changes { alters_list: true, confirmed: None, vacated }
    }

    /// `kept` is an address in the code whose tombstone a wave may need, and which so stays listed.
    pub fn unload(&mut self, id: CodeId, kept: Option<u64>) -> Changes {
        let mut vacated = Vec::new();
        for object in self.objects.iter_mut().filter(|it| it.state == LoadState::Loaded(id)) {
            object.state = LoadState::Unloaded;
            vacated.push(object.placed.clone());
        }
        let kept = kept.and_then(|address| self.map.find(address)).cloned();
        let removed = self.remove(|object| {
            let is_kept = kept.as_ref().is_some_and(|kept| object.placed.is(kept));
            object.state == LoadState::Unloaded && object.source.is_none() && !is_kept
        });
        Changes { alters_list: !removed.is_empty(), confirmed: None, vacated }
    }

    /// A client knows only the addresses that a library has. So code that the user has named in the
    /// other form of its address is listed a second time, there. Says whether this one was.
    pub fn list_other_form(&mut self, device: &DeviceControl, address: u64) -> bool {
        let own = device.raw().other_form(address).filter(|_| self.at(address).is_none());
        let Some((own, object)) = own.and_then(|own| Some((own, self.at(own)?))) else {
            return false;
        };
        let bias = object.placed.bias.wrapping_add(address.wrapping_sub(own));
        let placed = Placed { shadow: object.placed.shadow.clone(), bias };
        self.add(device, object.signature, placed, object.state, None);
        true
    }
}

fn lacks_kernels(loaded: &Shadow, whole: &Shadow) -> bool {
    loaded.kernels().len() < whole.kernels().len()
}
