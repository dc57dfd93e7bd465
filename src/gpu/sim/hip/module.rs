//! Calls that load code, and that find its kernels and variables.

use std::collections::HashMap;
use std::ffi::OsString;
use std::io::Read;
use std::ops::Range;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

use object::LittleEndian;
use object::elf::{ELFMAG, FileHeader64};
use object::read::elf::FileHeader;

use super::{Call, Result, Status, require};
use crate::gpu::CodeId;
use crate::gpu::sim::code::{self, Code};
use crate::gpu::sim::memory::{Kind, ProgramMemory};
use crate::gpu::sim::streams::Work;
use crate::gpu::sim::wire::Words;
use crate::isa::amdgpu::bundle;
use crate::isa::amdgpu::metadata::Kernel;

/// The most bytes that are read as a bundle or a code object.
const MAX_IMAGE: usize = 2 << 30;

/// The origin of code that no constructor has registered.
const NO_BUNDLE: u64 = 0;

/// Why some code cannot run.
#[derive(Clone)]
struct Refusal(Status, String);

type Loaded<T = CodeId> = std::result::Result<T, Refusal>;

#[derive(Default)]
pub struct Modules {
    /// A fat binary's handle is its own address.
    all: HashMap<u64, Loaded>,
    /// The kernels, by their address in host code or by their handle.
    functions: HashMap<u64, Member>,
    variables: HashMap<u64, Member>,
    /// Code whose file was closed, or whose program is exiting. It stays until the program loads
    /// or launches something, which shows that it was the former.
    abandoned: Vec<CodeId>,
}

#[derive(Clone)]
struct Member {
    module: u64,
    name: String,
}

impl Call<'_> {
    pub(super) fn module_call(&mut self, [a, b, c, d, e, ..]: Words) -> Option<Result> {
        Some(match self.name {
            "__hipRegisterFunction" => self.member(a, d).map(|member| {
                self.runtime.modules.functions.insert(b, member);
            }),
            "__hipRegisterVar" => self.member(a, d).map(|member| {
                self.runtime.modules.variables.insert(b, member);
            }),
            "__hipRegisterManagedVar" => self.member(a, d).and_then(|m| self.manage(&m, b, c, e)),
            // Declaring these is harmless; the calls that would use them are refused.
            "__hipRegisterTexture" | "__hipRegisterSurface" => Ok(()),
            "__hipUnregisterFatBinary" => {
                self.wait_for_device();
                self.forget(a).map(|code| self.runtime.modules.abandoned.extend(code))
            }
            "hipModuleLoad" => {
                self.read_file(b).and_then(|bytes| self.load_module(a, unwrap(bytes)))
            }
            "hipModuleLoadData" | "hipModuleLoadDataEx" => require(b != 0, Status::InvalidValue)
                .and_then(|()| self.load_module(a, read_image(&self.machine.memory.program, b))),
            "hipModuleUnload" => self.unload_module(a),
            "hipModuleGetFunction" => self.get_function(a, b, c),
            "hipGetFuncBySymbol" => self.kernel(b).map(drop).and_then(|()| self.store64(a, b)),
            "hipModuleGetGlobal" => self.get_global(a, b, c, d),
            "hipGetSymbolAddress" => self.symbol(b).and_then(|found| self.store64(a, found.start)),
            "hipGetSymbolSize" => self.symbol(b).and_then(|at| self.store64(a, at.end - at.start)),
            _ => return None,
        })
    }

    /// A failure is kept for when the code is used, since many programs link code that they never
    /// run. Returns the handle.
    pub(super) fn register_fat_binary(&mut self, wrapper: u64) -> u64 {
        let [_magic, address] = self.load(wrapper).unwrap_or_default();
        let loaded = self.load_image(read_image(&self.machine.memory.program, address));
        if let Err(Refusal(_, why)) = &loaded
            && !self.runtime.modules.all.values().any(|m| m.as_ref().is_err_and(|r| r.1 == *why))
        {
            self.machine.tell_debugger(why.clone());
        }
        if let Ok(code) = loaded {
            self.machine.code.set_origin(code, address);
        }
        self.runtime.modules.all.insert(wrapper, loaded);
        wrapper
    }

    fn load_image(&mut self, image: Loaded<Arc<[u8]>>) -> Loaded {
        self.unload_abandoned();
        self.answer.awaits_debugger = true;
        self.machine.load(&image?).map_err(invalid_image)
    }

    pub(super) fn unload_abandoned(&mut self) {
        for code in std::mem::take(&mut self.runtime.modules.abandoned) {
            self.machine.unload(code);
        }
    }

    fn load_module(&mut self, out: u64, image: Loaded<Arc<[u8]>>) -> Result {
        require(out != 0, Status::InvalidValue)?;
        let code =
            self.load_image(image).map_err(|Refusal(status, why)| self.refuse(status, why))?;
        self.machine.code.set_origin(code, NO_BUNDLE);
        let handle = self.new_handle();
        self.runtime.modules.all.insert(handle, Ok(code));
        self.store64(out, handle)
    }

    fn unload_module(&mut self, handle: u64) -> Result {
        if let Some(code) = self.forget(handle)? {
            self.after_all_streams(Work::Unload(code));
            self.answer.awaits_debugger = true;
        }
        Ok(())
    }

    fn forget(&mut self, handle: u64) -> Result<Option<CodeId>> {
        let modules = &mut self.runtime.modules;
        let loaded = modules.all.remove(&handle).ok_or(Status::InvalidHandle)?;
        modules.functions.retain(|_, member| member.module != handle);
        modules.variables.retain(|_, member| member.module != handle);
        Ok(loaded.ok())
    }

    /// Reads a file as the program would find it.
    fn read_file(&self, name: u64) -> Result<Vec<u8>> {
        let name = self.machine.memory.program.string(name).ok_or(Status::InvalidValue)?;
        let (pid, _) = self.runtime.program.ok_or(Status::NotInitialized)?;
        let base = if name.starts_with(b"/") { "root" } else { "cwd/" };
        let path = [format!("/proc/{pid}/{base}").into_bytes(), name].concat();
        let mut options = std::fs::File::options();
        let file = options.read(true).custom_flags(libc::O_NONBLOCK);
        let file =
            file.open(PathBuf::from(OsString::from_vec(path))).or(Err(Status::FileNotFound))?;
        let size = file.metadata().map_or(0, |metadata| metadata.len());
        let mut bytes = Vec::new();
        file.take(size.min(MAX_IMAGE as u64))
            .read_to_end(&mut bytes)
            .or(Err(Status::FileNotFound))?;
        Ok(bytes)
    }

    fn member(&self, module: u64, name: u64) -> Result<Member> {
        Ok(Member { module, name: self.load_name(name)? })
    }

    fn code(&mut self, module: u64) -> Result<&Code> {
        let loaded = self.runtime.modules.all.get(&module).ok_or(Status::InvalidHandle)?.clone();
        let id = loaded.map_err(|Refusal(status, why)| self.refuse(status, why))?;
        self.machine.code.get(id).ok_or(Status::InvalidHandle)
    }

    /// Takes a kernel's address in host code, or a `hipFunction_t`.
    pub(super) fn kernel(&mut self, function: u64) -> Result<(&Code, Rc<Kernel>)> {
        let member = self.runtime.modules.functions.get(&function);
        let member = member.ok_or(Status::InvalidDeviceFunction)?.clone();
        let code = self.code(member.module)?;
        Ok((code, code.kernels.get(&member.name).cloned().ok_or(Status::InvalidDeviceFunction)?))
    }

    fn get_function(&mut self, out: u64, module: u64, name: u64) -> Result {
        let member = self.member(module, name)?;
        let code = self.code(module)?;
        let kernel = code.kernels.get(&member.name).ok_or(Status::NotFound)?;
        let handle = code.bias.wrapping_add(kernel.descriptor_address);
        self.runtime.modules.functions.insert(handle, member);
        self.store64(out, handle)
    }

    fn variable(&mut self, member: &Member) -> Result<Range<u64>> {
        self.code(member.module)?.variables.get(&member.name).cloned().ok_or(Status::NotFound)
    }

    fn get_global(&mut self, start_out: u64, size_out: u64, module: u64, name: u64) -> Result {
        let variable = self.variable(&self.member(module, name)?)?;
        self.offer64(start_out, variable.start);
        self.offer64(size_out, variable.end - variable.start);
        Ok(())
    }

    /// The device's copy of the variable that has this address in host code.
    pub(super) fn symbol(&mut self, symbol: u64) -> Result<Range<u64>> {
        if let Some(member) = self.runtime.modules.variables.get(&symbol).cloned() {
            return self.variable(&member).map_err(|error| match error {
                Status::NotFound => Status::InvalidSymbol,
                other => other,
            });
        }
        let managed = self.allocation(symbol).ok().filter(|found| found.kind == Kind::Static);
        managed.map(|found| symbol..found.end()).ok_or(Status::InvalidSymbol)
    }

    /// Host and device code both reach a `__managed__` variable through a pointer of their own.
    fn manage(&mut self, member: &Member, pointer: u64, initial: u64, size: u64) -> Result {
        let code = self.runtime.modules.all.get(&member.module).and_then(|it| it.as_ref().ok());
        let made = code.and_then(|code| self.machine.code.get(*code)?.managed.get(&member.name));
        let made = made.copied().filter(|made| made.size == size);
        let memory = &mut self.machine.memory;
        let start = made.map(|made| made.start).or_else(|| memory.allocate(Kind::Static, size, 0));
        let start = start.ok_or(Status::OutOfMemory)?;
        let value = memory.program.read_some(initial, size as usize);
        let is_known = made.is_some_and(|made| {
            let mut first = vec![0; value.len()];
            memory.read(made.first_value, &mut first);
            first == value
        });
        // What a debugger has put there meanwhile stays.
        if !is_known {
            memory.write(start, &value);
        }
        if let Ok(device_pointer) = self.variable(member) {
            self.machine.memory.write(device_pointer.start, &start.to_le_bytes());
        }
        self.store64(pointer, start)
    }
}

/// Reads the bundle or code object at an address. Only its own headers tell its size.
fn read_image(program: &ProgramMemory, address: u64) -> Loaded<Arc<[u8]>> {
    let mut size = 256 << 10;
    loop {
        let bytes = program.read_some(address, size);
        let may_be_cut = bytes.len() == size && size < MAX_IMAGE;
        let is_image = bundle::is_bundle(&bytes) || bytes.starts_with(&ELFMAG);
        match unwrap(bytes) {
            Err(Refusal(Status::InvalidImage, _)) if may_be_cut && is_image => size *= 2,
            result => return result,
        }
    }
}

/// The code object to run, out of bytes that start with a bundle or a code object.
fn unwrap(bytes: Vec<u8>) -> Loaded<Arc<[u8]>> {
    if !bundle::is_bundle(&bytes) {
        let image = elf_size(&bytes).and_then(|size| bytes.get(..size));
        let why = "the GPU code to be loaded is neither an offload bundle nor a whole code object";
        return image.map(Arc::from).ok_or_else(|| invalid_image(why));
    }
    let (bundle, _) = bundle::parse(&bytes).map_err(invalid_image)?;
    if let Some(index) = code::choose(&bundle) {
        return bundle.images[index].bytes().map_err(invalid_image);
    }
    let targets: Vec<_> = bundle.images.iter().map(|image| image.target.as_str()).collect();
    let targets = if targets.is_empty() { "no AMD GPU".into() } else { targets.join(", ") };
    Err(Refusal(Status::NoBinaryForGpu, code::refusal(targets)))
}

/// A linker puts the section headers last.
fn elf_size(bytes: &[u8]) -> Option<usize> {
    let header = FileHeader64::<LittleEndian>::parse(bytes).ok()?;
    let table = usize::from(header.e_shentsize(LittleEndian))
        * usize::from(header.e_shnum.get(LittleEndian));
    (header.e_shoff(LittleEndian) as usize).checked_add(table)
}

fn invalid_image(why: impl ToString) -> Refusal {
    Refusal(Status::InvalidImage, why.to_string())
}
