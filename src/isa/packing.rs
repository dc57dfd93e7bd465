//! Compressed GPU code and debug information, and how far it may grow.

use std::borrow::Cow;
use std::io::Read;

use object::{CompressionFormat, ObjectSection};

/// Nothing grows to more than this.
const MAX_UNPACKED_SIZE: u64 = 16 << 30;
/// Anything may grow to this size, since a large array that starts out as zeros shrinks to nothing.
const ALWAYS: u64 = 256 << 20;
/// Code for a dozen GPUs that are much alike stays far below this.
const BEST_RATIO: u64 = 1000;
/// LZ4 cannot do better.
const BEST_LZ4_RATIO: u64 = 255;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    Zlib,
    Zstd,
    /// One block, which takes all of the input.
    Lz4,
}

fn admit(packed: usize, size: u64) -> Result<(), String> {
    let most = MAX_UNPACKED_SIZE.min(ALWAYS + BEST_RATIO * packed as u64);
    (size <= most).then_some(()).ok_or_else(|| {
        format!("it claims that {packed} bytes unpack to {size}, and the limit for those is {most}")
    })
}

/// Takes one stream from the front of `packed`, which must give exactly `size` bytes.
pub fn unpack(method: Method, packed: &mut &[u8], size: u64) -> Result<Vec<u8>, String> {
    admit(packed.len(), size)?;
    let (mut plain, text) = (Vec::new(), |error: &dyn std::error::Error| error.to_string());
    let no_room = |_| format!("there is no memory for the {size} bytes that it unpacks to");
    plain.try_reserve_exact(size as usize).map_err(no_room)?;
    // One byte more than is due, so that the decoder reaches the end of its stream.
    let mut read = |decoder: &mut dyn Read| decoder.take(size + 1).read_to_end(&mut plain);
    let count = match method {
        Method::Zlib => {
            read(&mut flate2::bufread::ZlibDecoder::new(packed)).map_err(|e| text(&e))?
        }
        Method::Zstd => {
            let decoder = ruzstd::decoding::StreamingDecoder::new(packed);
            read(&mut decoder.map_err(|e| text(&e))?).map_err(|e| text(&e))?
        }
        Method::Lz4 => {
            plain.resize(size.min(BEST_LZ4_RATIO * packed.len() as u64) as usize, 0);
            let block = std::mem::take(packed);
            lz4_flex::block::decompress_into(block, &mut plain).map_err(|e| text(&e))?
        }
    };
    (count as u64 == size).then_some(plain).ok_or("its size does not match its contents".into())
}

/// The contents of a section that may be compressed.
pub fn section_data<'a>(section: &impl ObjectSection<'a>) -> Result<Cow<'a, [u8]>, String> {
    let packed = section.compressed_data().map_err(|error| error.to_string())?;
    if packed.format != CompressionFormat::None {
        admit(packed.data.len(), packed.uncompressed_size)?;
    }
    packed.decompress().map_err(|error| error.to_string())
}
