//! Code objects as a host file carries them.

use std::fmt;
use std::sync::Arc;

use super::Result;

/// The same code built for several GPUs, of which a device loads one.
#[derive(Debug, Default)]
pub struct Bundle<'a> {
    pub images: Vec<Image<'a>>,
    /// The targets of the code in it that a driver compiles as it loads it.
    pub portable: Vec<String>,
}

/// One code object, as a compiler made it for one GPU.
pub struct Image<'a> {
    /// The GPU that it was built for, without feature flags: `gfx90a`, `sm_90`, `sm_90a`.
    pub target: String,
    /// False if its container says that it has none.
    pub may_have_debug_information: bool,
    unpack: Box<dyn Fn() -> Result<Arc<[u8]>> + 'a>,
}

impl<'a> Image<'a> {
    pub fn new(target: String, bytes: Arc<[u8]>) -> Self {
        Self::packed(target, move || Ok(bytes.clone()))
    }

    /// An image that costs nothing until its bytes are wanted.
    pub fn packed(target: String, unpack: impl Fn() -> Result<Arc<[u8]>> + 'a) -> Self {
        Self { target, may_have_debug_information: true, unpack: Box::new(unpack) }
    }

    pub fn without_debug_information(self) -> Self {
        Self { may_have_debug_information: false, ..self }
    }

    /// The ELF file.
    pub fn bytes(&self) -> Result<Arc<[u8]>> {
        (self.unpack)()
    }
}

impl fmt::Debug for Image<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Image").field("target", &self.target).finish_non_exhaustive()
    }
}
