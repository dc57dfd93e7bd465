//! Intel's disassembler, opened at run time. It comes with the compiler that the driver needs.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_void};
use std::ptr::{null, null_mut};
use std::sync::{LazyLock, Mutex, PoisonError};

use libloading::Library;

use super::instruction::Instruction;
use super::product::Product;
use crate::isa::{Error, Result};

const NAMES: [&str; 3] = ["libiga64.so.2", "libiga64.so.1", "libiga64.so"];
const NUMERIC_LABELS: u32 = 1;

#[repr(C)]
struct ContextOptions {
    size: usize,
    generation: u32,
}

#[repr(C)]
struct TextOptions {
    size: u32,
    format: u32,
    unused: [u32; 3],
}

#[derive(Clone, Copy)]
#[repr(transparent)]
struct Context(*mut c_void);

// SAFETY: a context is an object on the heap that is tied to no thread.
unsafe impl Send for Context {}

struct Functions {
    name: &'static str,
    create: unsafe extern "C" fn(*const ContextOptions, *mut Context) -> u32,
    release: unsafe extern "C" fn(Context) -> u32,
    disassemble: unsafe extern "C" fn(
        Context,
        *const TextOptions,
        *const u8,
        *const c_void,
        *mut c_void,
        *mut *const c_char,
    ) -> u32,
    _library: Library,
}

static NEWEST: LazyLock<Option<Functions>> = LazyLock::new(|| NAMES.into_iter().find_map(open));

fn open(name: &'static str) -> Option<Functions> {
    // SAFETY: the library's initialisers only fill in its own tables, and the signatures are
    // those of `iga.h`. The pointers live as long as the library, which they are stored with.
    unsafe {
        let library = Library::new(name).ok()?;
        Some(Functions {
            name,
            create: *library.get(c"iga_context_create").ok()?,
            release: *library.get(c"iga_context_release").ok()?,
            disassemble: *library.get(c"iga_context_disassemble_instruction").ok()?,
            _library: library,
        })
    }
}

/// The name of the library, if there is one.
pub fn find_disassembler() -> Option<&'static str> {
    NEWEST.as_ref().map(|functions| functions.name)
}

pub struct Disassembler {
    functions: &'static Functions,
    context: Mutex<Context>,
}

impl Disassembler {
    pub fn new(product: Product) -> Result<Self> {
        let lacking = |why: String| {
            Error::Unsupported(format!("{why}; install Intel's graphics compiler (libigc)"))
        };
        let functions = NEWEST.as_ref().ok_or_else(|| lacking("there is no libiga64".into()))?;
        let options = ContextOptions {
            size: size_of::<ContextOptions>(),
            generation: product.generation as u32,
        };
        let mut context = Context(null_mut());
        // SAFETY: both pointers lead to values of the header's types.
        match unsafe { (functions.create)(&options, &mut context) } {
            0 => Ok(Self { functions, context: Mutex::new(context) }),
            _ => Err(lacking(format!("{} is too old for {}", functions.name, product.name))),
        }
    }

    /// An instruction's text, with single spaces, and distances for the targets of branches.
    pub fn text(&self, instruction: &Instruction) -> Result<String> {
        let size = size_of::<TextOptions>() as u32;
        let options = TextOptions { size, format: NUMERIC_LABELS, unused: [0; 3] };
        let (bytes, mut text) = (instruction.bytes(), null());
        let context = self.context.lock().unwrap_or_else(PoisonError::into_inner);
        // SAFETY: the context is live, and `bytes` has as many as the longest instruction. The
        // text belongs to the context until its next call, and is copied before the lock goes.
        let text = unsafe {
            let disassemble = self.functions.disassemble;
            let status =
                disassemble(*context, &options, bytes.as_ptr(), null(), null_mut(), &mut text);
            (status == 0 && !text.is_null()).then(|| CStr::from_ptr(text).to_string_lossy())
        };
        let unknown =
            || Error::Refused("Intel's disassembler does not know the instruction".into());
        Ok(text.ok_or_else(unknown)?.split_whitespace().collect::<Vec<_>>().join(" "))
    }
}

impl Drop for Disassembler {
    fn drop(&mut self) {
        let context = self.context.get_mut().unwrap_or_else(PoisonError::into_inner);
        // SAFETY: the context is live, and is not used again.
        unsafe { (self.functions.release)(*context) };
    }
}
