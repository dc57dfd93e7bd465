//! Takes the sample snapshots apart, and puts them together again with right checksums.

use serde_json::{Value, json};
use wavestub::bytes::little_endian;

pub const AMD: &[u8] = include_bytes!("../snapshots/v1-gfx90a.wavesnap");
pub const NVIDIA: &[u8] = include_bytes!("../snapshots/v1-sm_90.wavesnap");
pub const HOST: &[u8] = include_bytes!("../snapshots/v1-host.wavesnap");

pub const CHUNK: usize = 1 << 18;
const TRAILER: usize = 28;

#[derive(Clone)]
pub struct Sample {
    /// The file up to its index.
    chunks: Vec<u8>,
    pub index: Value,
}

impl Sample {
    pub fn new(file: &[u8]) -> Self {
        let trailer = &file[file.len() - TRAILER..];
        let start = little_endian(trailer) as usize;
        let index = serde_json::from_slice(&chunk(&file[start..]).unwrap()).unwrap();
        Self { chunks: file[..start].into(), index }
    }

    /// The first chunk of a blob.
    pub fn blob(&self, id: usize) -> Option<Vec<u8>> {
        let offset = self.index["blobs"][id]["chunks"][0].as_u64()?;
        chunk(self.chunks.get(offset as usize..)?)
    }

    pub fn code_object(&self) -> Vec<u8> {
        self.blob(self.index["gpu"]["code"][0]["image"].as_u64().unwrap() as usize).unwrap()
    }

    /// Returns the index's entry for it.
    pub fn add_blob(&mut self, bytes: &[u8]) -> Value {
        let packed = bytes.chunks(CHUNK).map(lz4_flex::block::compress);
        let chunks: Vec<_> = packed.map(|packed| self.add_chunk(&packed)).collect();
        json!({"size": bytes.len(), "chunks": chunks})
    }

    /// Returns its offset.
    pub fn add_chunk(&mut self, packed: &[u8]) -> usize {
        let (offset, length) = (self.chunks.len(), (packed.len() as u32).to_le_bytes());
        self.chunks.extend([&length, &checksum(packed), packed].concat());
        offset
    }

    /// `change` gets the trailer's words: where the index starts, and its size.
    pub fn finish(mut self, change: impl FnOnce(&mut [u64; 2])) -> Vec<u8> {
        let text = serde_json::to_vec(&self.index).unwrap();
        let mut place = [self.chunks.len() as u64, text.len() as u64];
        self.add_blob(&text);
        change(&mut place);
        let place = place.map(u64::to_le_bytes).concat();
        [&self.chunks[..], &place, &checksum(&place), b"WAVESNAP"].concat()
    }
}

fn chunk(file: &[u8]) -> Option<Vec<u8>> {
    let length = little_endian(file.get(..4)?) as usize;
    lz4_flex::block::decompress(file.get(8..8 + length)?, CHUNK).ok()
}

fn checksum(bytes: &[u8]) -> [u8; 4] {
    let mut crc = flate2::Crc::new();
    crc.update(bytes);
    crc.sum().to_le_bytes()
}
