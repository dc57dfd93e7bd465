//! Fat binaries: the containers that carry cubins and PTX in a CUDA program.

use std::io::Read;
use std::sync::Arc;

use object::{Object, ObjectSection};

use crate::isa::{Bundle, Error, Image, Result};

const MAGIC: u64 = 0xba55_ed50;
const KIND_PTX: u64 = 1;
const KIND_CUBIN: u64 = 2;
const HAS_DEBUG_INFORMATION: u64 = 0x2;
const LZ4: u64 = 0x2000;
const ZSTD: u64 = 0x8000;
const FOR_THIS_GPU_ONLY: u64 = 0x10_0000;
const FOR_THIS_FAMILY: u64 = 0x20_0000;
/// The most that one cubin may grow to when it is unpacked.
const MAX_UNPACKED: u64 = 4 << 30;
/// LZ4 cannot do better.
const MAX_LZ4_RATIO: u64 = 255;

/// The fat binaries in a host executable or library, in file order. Only headers are read.
pub fn embedded(host_elf: &[u8]) -> Result<Vec<Bundle<'_>>> {
    let not_elf = |error| Error::Malformed(format!("cannot look for GPU code: {error}"));
    let file = object::File::parse(host_elf).map_err(not_elf)?;
    let Some(section) = file.section_by_name(".nv_fatbin") else { return Ok(Vec::new()) };
    let mut rest = section.data().map_err(not_elf)?;
    let mut bundles = Vec::new();
    while let Some(start) = rest.iter().position(|&byte| byte != 0) {
        let (bundle, after) = parse(&rest[start..])?;
        bundles.push(bundle);
        rest = after;
    }
    Ok(bundles)
}

/// Reads the fat binary that `bytes` start with, and returns what follows it too.
pub fn parse(bytes: &[u8]) -> Result<(Bundle<'_>, &[u8])> {
    if number(bytes, 0, 4)? != MAGIC {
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
    let (packed, _) = split(payload, number(header, 16, 4)?)?;
    let size = number(header, 56, 8)?;
    if size > MAX_UNPACKED || flags & LZ4 != 0 && size > packed.len() as u64 * MAX_LZ4_RATIO {
        return Err(damaged("a cubin's size is absurd"));
    }
    let mut plain = Vec::new();
    if flags & LZ4 != 0 {
        plain = lz4_flex::block::decompress(packed, size as usize).map_err(damaged)?;
    } else {
        let decoder = ruzstd::decoding::StreamingDecoder::new(packed).map_err(damaged)?;
        decoder.take(size).read_to_end(&mut plain).map_err(damaged)?;
    }
    if plain.len() as u64 == size { Ok(plain.into()) } else { Err(damaged("it is cut short")) }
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
