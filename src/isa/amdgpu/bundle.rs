//! Clang's offload bundles: the containers that carry code objects in a HIP or OpenMP program.

use std::ops::Deref;
use std::rc::Rc;

use object::LittleEndian as LE;
use object::elf::EM_AMDGPU;

use super::target::Target;
use crate::isa::packing::{self, Method};
use crate::isa::{Bundle, Bundles, Embedding, Error, Image, Result, bundle, image};

const PLAIN_MAGIC: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
const COMPRESSED_MAGIC: &[u8] = b"CCOB";
const OPENMP_SECTION: &str = ".llvm.offloading";
const OPENMP_MAGIC: &[u8] = b"\x10\xff\x10\xad";
/// What comes before the GPU's name in an entry's id, such as `hipv4-amdgcn-amd-amdhsa--gfx90a`.
const TRIPLE: &str = "-amdgcn-amd-amdhsa-";
/// A bundle has an entry for each GPU, with each choice of its features.
const MAX_ENTRIES: u64 = 1024;

pub const EMBEDDING: Embedding =
    Embedding { section: ".hip_fatbin", parse, wrapper_magic: 0x4849_5046, managed_pointers: None };

/// The bundles in a host executable or library, in file order: one for each translation unit
/// that has device code, or one in all after `-fgpu-rdc`. OpenMP's code is one more.
pub fn embedded(host_elf: &[u8]) -> Bundles<'_> {
    let of_hip =
        bundle::in_section(host_elf, EMBEDDING.section, &[PLAIN_MAGIC, COMPRESSED_MAGIC], parse);
    Box::new(of_hip.chain(for_openmp(host_elf).map(Ok)))
}

/// The code of a host file's OpenMP target regions, if it has any for these GPUs.
pub fn for_openmp(host_elf: &[u8]) -> Option<Bundle<'_>> {
    // What cannot be read there may be for another GPU, or from a newer compiler.
    let binaries = bundle::in_section(host_elf, OPENMP_SECTION, &[OPENMP_MAGIC], parse_openmp);
    let images = Vec::from_iter(binaries.flatten().flat_map(|bundle| bundle.images));
    (!images.is_empty()).then_some(Bundle { images, portable: Vec::new() })
}

/// Reads the offload binary that `bytes` start with, which holds one image.
fn parse_openmp(bytes: &[u8]) -> Result<(Bundle<'_>, &[u8])> {
    let mut header = Header(bytes.strip_prefix(OPENMP_MAGIC).ok_or_else(|| damaged("bad magic"))?);
    let (_version, size, entry_offset) = (header.number(4)?, header.number(8)?, header.number(8)?);
    let mut rest = Header(bytes);
    let whole = rest.take(size.max(1))?;
    let from = |offset: u64| Header(whole.get(offset as usize..).unwrap_or_default());
    let mut entry = from(entry_offset);
    let (_kinds_and_strings, offset, size) = (entry.take(24)?, entry.number(8)?, entry.number(8)?);
    let image = from(offset).take(size)?;
    let flags = image::parse(image)
        .ok()
        .map(|it| *it.elf_header())
        .filter(|it| it.e_machine.get(LE) == EM_AMDGPU);
    let target = flags.and_then(|header| Target::from_elf_flags(header.e_flags.get(LE).0).ok());
    let images = target.map(|it| Image::packed(it.name().into(), move || Ok(image.into())));
    Ok((Bundle { images: images.into_iter().collect(), portable: Vec::new() }, rest.0))
}

pub fn is_bundle(bytes: &[u8]) -> bool {
    bytes.starts_with(PLAIN_MAGIC) || bytes.starts_with(COMPRESSED_MAGIC)
}

/// Reads the bundle that `bytes` start with, and returns what follows it too.
pub fn parse(bytes: &[u8]) -> Result<(Bundle<'_>, &[u8])> {
    let (bundle, size) = if bytes.starts_with(COMPRESSED_MAGIC) {
        let (plain, size) = unpack(bytes)?;
        (parse_plain(Rc::new(plain))?.0, size)
    } else {
        parse_plain(Rc::new(bytes))?
    };
    Ok((bundle, &bytes[size..]))
}

/// Parses an uncompressed bundle, and tells how many of the bytes it takes.
fn parse_plain<'a>(bytes: Rc<impl Deref<Target = [u8]> + 'a>) -> Result<(Bundle<'a>, usize)> {
    let mut header = Header(bytes.strip_prefix(PLAIN_MAGIC).ok_or_else(|| damaged("bad magic"))?);
    let (mut images, mut end) = (Vec::new(), 0);
    let count = header.number(8)?;
    if count > MAX_ENTRIES {
        return Err(damaged(format!("it has {count} entries, and the limit is {MAX_ENTRIES}")));
    }
    for _ in 0..count {
        let (offset, size, id_size) = (header.number(8)?, header.number(8)?, header.number(8)?);
        let id = String::from_utf8_lossy(header.take(id_size)?);
        let range = offset as usize..offset.saturating_add(size) as usize;
        end = end.max(range.end.min(bytes.len()));
        let Some(target) = target_of(&id).filter(|_| size > 0) else { continue };
        if range.end > bytes.len() {
            return Err(damaged("it is cut short"));
        }
        let bytes = Rc::clone(&bytes);
        images.push(Image::packed(target.to_owned(), move || Ok(bytes[range.clone()].into())));
    }
    Ok((Bundle { images, portable: Vec::new() }, end.max(bytes.len() - header.0.len())))
}

/// The GPU that an entry's id names, without feature flags.
fn target_of(id: &str) -> Option<&str> {
    id.split_once(TRIPLE)?.1.trim_start_matches('-').split(':').next()
}

/// Undoes `--offload-compress`. Returns the plain bundle and the packed size.
fn unpack(bytes: &[u8]) -> Result<(Vec<u8>, usize)> {
    let mut fields = Header(&bytes[COMPRESSED_MAGIC.len()..]);
    let (version, method) = (fields.number(2)?, fields.number(2)?);
    let (total, size) = match version {
        1 => (None, fields.number(4)?),
        2 => (Some(fields.number(4)?), fields.number(4)?),
        3 => (Some(fields.number(8)?), fields.number(8)?),
        _ => return Err(unsupported(format!("version {version}"))),
    };
    let _hash = fields.take(8)?;
    let method = match method {
        0 => Method::Zlib,
        1 => Method::Zstd,
        _ => return Err(unsupported(format!("method {method}"))),
    };
    let header = (bytes.len() - fields.0.len()) as u64;
    let mut stream = total.map_or(Ok(fields.0), |total| fields.take(total.wrapping_sub(header)))?;
    let plain = packing::unpack(method, &mut stream, size).map_err(damaged)?;
    Ok((plain, total.map_or(bytes.len() - stream.len(), |total| total as usize)))
}

/// Little-endian fields, read from the front.
struct Header<'a>(&'a [u8]);

impl<'a> Header<'a> {
    fn take(&mut self, size: u64) -> Result<&'a [u8]> {
        let size = usize::try_from(size).map_err(damaged)?;
        self.0.split_off(..size).ok_or_else(|| damaged("it is cut short"))
    }

    fn number(&mut self, size: u64) -> Result<u64> {
        self.take(size).map(crate::bytes::little_endian)
    }
}

fn damaged(why: impl std::fmt::Display) -> Error {
    Error::Malformed(format!("a bundle of GPU code is damaged: {why}"))
}

fn unsupported(what: String) -> Error {
    Error::Unsupported(format!(
        "a bundle of GPU code is compressed with unknown {what}; build without --offload-compress"
    ))
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use ruzstd::encoding::{CompressionLevel, compress_to_vec};

    use super::*;

    fn plain() -> Vec<u8> {
        let entries: [(&str, &[u8]); 3] = [
            ("host-x86_64-unknown-linux--", b""),
            ("hipv4-amdgcn-amd-amdhsa--gfx90a:xnack+", b"first"),
            ("hip-amdgcn-amd-amdhsa-gfx906", b"second"),
        ];
        let mut bytes = [PLAIN_MAGIC, &3u64.to_le_bytes()].concat();
        let mut payloads = Vec::new();
        for (id, payload) in entries {
            for number in [256 + payloads.len(), payload.len(), id.len()] {
                bytes.extend(number.to_le_bytes());
            }
            bytes.extend(id.bytes());
            payloads.extend(payload);
        }
        bytes.resize(256, 0);
        [bytes, payloads].concat()
    }

    fn packed(version: u8, method: u8) -> Vec<u8> {
        let plain = plain();
        let data = if method == 0 {
            let mut encoder = flate2::write::ZlibEncoder::new(Vec::new(), Default::default());
            encoder.write_all(&plain).unwrap();
            encoder.finish().unwrap()
        } else {
            compress_to_vec(plain.as_slice(), CompressionLevel::Fastest)
        };
        let width = if version == 3 { 8 } else { 4 };
        let mut bytes = [COMPRESSED_MAGIC, &[version, 0, method, 0]].concat();
        if version > 1 {
            bytes.extend(&(16 + 2 * width + data.len()).to_le_bytes()[..width]);
        }
        bytes.extend(&plain.len().to_le_bytes()[..width]);
        [bytes, vec![0; 8], data].concat()
    }

    fn every_form() -> Vec<Vec<u8>> {
        let packed = (1..=3).flat_map(|version| [packed(version, 0), packed(version, 1)]);
        packed.chain([plain()]).collect()
    }

    #[test]
    fn every_form_gives_its_images_and_its_own_size() {
        for bytes in every_form() {
            let bytes = [&bytes[..], b"what follows"].concat();
            let (bundle, rest) = parse(&bytes).unwrap();
            let contents: Vec<_> = bundle.images.iter().map(|i| i.bytes().unwrap()).collect();
            let images: Vec<_> = bundle
                .images
                .iter()
                .zip(&contents)
                .map(|(i, bytes)| (&*i.target, &**bytes))
                .collect();
            assert_eq!(images, [("gfx90a", &b"first"[..]), ("gfx906", b"second")]);
            assert_eq!(rest, b"what follows");
        }
    }

    #[test]
    fn a_bundle_that_is_cut_short_is_an_error() {
        for bytes in every_form() {
            assert!((0..bytes.len() - 4).all(|size| parse(&bytes[..size]).is_err()));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn damage_never_takes_more_than_there_is(form in 0..7usize, at: usize, byte: u8) {
            let mut bytes = every_form().swap_remove(form);
            let at = at % bytes.len();
            bytes[at] = byte;
            if let Ok((_, rest)) = parse(&bytes) {
                prop_assert!(rest.len() < bytes.len());
            }
        }
    }
}
