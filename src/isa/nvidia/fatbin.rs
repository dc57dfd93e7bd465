//! Fat binaries: the containers that carry cubins and PTX in a CUDA program.

use std::sync::Arc;

use crate::isa::packing::{self, Method};
use crate::isa::{Bundle, Bundles, Embedding, Error, Image, Result, bundle};

const MAGIC: &[u8] = &0xba55_ed50u32.to_le_bytes();
const KIND_PTX: u64 = 1;
const KIND_CUBIN: u64 = 2;
const HAS_DEBUG_INFORMATION: u64 = 0x2;
const LZ4: u64 = 0x2000;
const ZSTD: u64 = 0x8000;
const FOR_THIS_GPU_ONLY: u64 = 0x10_0000;
const FOR_THIS_FAMILY: u64 = 0x20_0000;

pub const EMBEDDING: Embedding = Embedding {
    section: ".nv_fatbin",
    parse,
    wrapper_magic: 0x4662_43b1,
    managed_pointers: Some("__nv_managed_data__"),
};

/// The fat binaries in a host executable or library, in file order. Only headers are read.
pub fn embedded(host_elf: &[u8]) -> Bundles<'_> {
    bundle::in_section(host_elf, EMBEDDING.section, &[MAGIC], parse)
}

/// Reads the fat binary that `bytes` start with, and returns what follows it too.
pub fn parse(bytes: &[u8]) -> Result<(Bundle<'_>, &[u8])> {
    if !bytes.starts_with(MAGIC) {
        return Err(damaged("bad magic"));
    }
    let (_, rest) = split(bytes, number(bytes, 6, 2)?.max(16))?;
    let (mut entries, after) = split(rest, number(bytes, 8, 8)?)?;
    let mut bundle = Bundle::default();
    while !entries.is_empty() {
        let (header, rest) = split(entries, number(entries, 4, 4)?)?;
        let (payload, rest) = split(rest, number(header, 8, 8)?)?;
        match number(header, 0, 2)? {
            KIND_CUBIN => bundle.images.push(cubin(header, payload)?),
            KIND_PTX => bundle.portable.push(format!("compute_{}", number(header, 28, 4)?)),
            _ => {}
        }
        entries = rest;
    }
    Ok((bundle, after))
}

fn cubin<'a>(header: &'a [u8], payload: &'a [u8]) -> Result<Image<'a>> {
    let flags = number(header, 40, 8)?;
    let suffix = match flags & (FOR_THIS_GPU_ONLY | FOR_THIS_FAMILY) {
        0 => "",
        FOR_THIS_FAMILY => "f",
        _ => "a",
    };
    let target = format!("sm_{}{suffix}", number(header, 28, 4)?);
    let image = Image::packed(target, move || unpack(header, payload, flags));
    // `-lineinfo` sets no flag, but makes nvcc record the source file's name.
    let is_bare = flags & HAS_DEBUG_INFORMATION == 0 && number(header, 36, 4)? == 0;
    Ok(if is_bare { image.without_debug_information() } else { image })
}

fn unpack(header: &[u8], payload: &[u8], flags: u64) -> Result<Arc<[u8]>> {
    if flags & (LZ4 | ZSTD) == 0 {
        return Ok(payload.into());
    }
    let (mut packed, _) = split(payload, number(header, 16, 4)?)?;
    let method = if flags & LZ4 != 0 { Method::Lz4 } else { Method::Zstd };
    packing::unpack(method, &mut packed, number(header, 56, 8)?).map(Arc::from).map_err(damaged)
}

fn split(bytes: &[u8], size: u64) -> Result<(&[u8], &[u8])> {
    bytes.split_at_checked(size as usize).ok_or_else(|| damaged("it is cut short"))
}

fn number(bytes: &[u8], offset: u64, size: u64) -> Result<u64> {
    let (field, _) = split(split(bytes, offset)?.1, size)?;
    Ok(crate::bytes::little_endian(field))
}

fn damaged(why: impl std::fmt::Display) -> Error {
    Error::Malformed(format!("a CUDA fat binary is damaged: {why}"))
}
