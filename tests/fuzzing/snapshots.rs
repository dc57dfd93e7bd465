//! Snapshots whose checksums are right, and whose index or contents are not.

use std::sync::LazyLock;

use serde_json::Value;
use wavestub::bytes::little_endian;

use super::sample::{self, Sample};
use super::session::{self, hex};
use super::{Target, no_parts};

pub const TARGET: Target =
    Target { name: "snapshots", run, seeds, parts: no_parts, quick_runs: 16 };

static SAMPLES: LazyLock<[Sample; 3]> =
    LazyLock::new(|| [sample::AMD, sample::NVIDIA, sample::HOST].map(Sample::new));

/// What to do, a blob, six turns on the way into some JSON, and a value.
type Edit = [u8; 16];

/// The turn that leads to all of a list's items.
const EVERY: u8 = 0x80;

/// The input names a sample, and then has edits.
fn run(input: &[u8]) {
    let Some((which, edits)) = input.split_first() else { return };
    let (mut sample, mut trailer) = (SAMPLES[usize::from(*which) % 3].clone(), [0; 2]);
    for edit in edits.as_chunks().0.iter().take(8) {
        apply(edit, &mut sample, &mut trailer);
    }
    let file = sample.finish(|words| *words = [words[0] ^ trailer[0], words[1] ^ trailer[1]]);
    let Ok(session) = &mut session::open(&file) else { return };
    session::tour(session);
    for command in ["waves", "lanes", "kernels", "code-objects", "show block 0"] {
        session::ask(session, &format!("qRcmd,{}", hex(command.as_bytes())));
    }
}

fn apply(edit: &Edit, sample: &mut Sample, trailer: &mut [u64; 2]) -> Option<()> {
    let (kind, turns, value) = (edit[0], &edit[2..8], &edit[8..]);
    let id = usize::from(edit[1]);
    let blob = match kind / 8 {
        0..28 => return change(&mut sample.index, kind, turns, little_endian(value)),
        28 => {
            let mut state = serde_json::from_slice(&sample.blob(id)?).ok()?;
            change(&mut state, kind, turns, little_endian(value))?;
            sample.add_blob(state.to_string().as_bytes())
        }
        29 => {
            let bytes = wounded(sample.blob(id)?, turns, &value[..=usize::from(kind % 8)])?;
            sample.add_blob(&bytes)
        }
        30 => {
            let bytes = sample.blob(id)?;
            let packed = wounded(lz4_flex::block::compress(&bytes), turns, value)?;
            serde_json::json!({"size": bytes.len(), "chunks": [sample.add_chunk(&packed)]})
        }
        _ => {
            trailer[id % 2] = little_endian(value);
            return Some(());
        }
    };
    sample.index["blobs"][id] = blob;
    Some(())
}

fn wounded(mut bytes: Vec<u8>, place: &[u8], wound: &[u8]) -> Option<Vec<u8>> {
    let at = (little_endian(place) as usize).checked_rem(bytes.len())?;
    bytes[at..].iter_mut().zip(wound).for_each(|(old, new)| *old = *new);
    Some(bytes)
}

fn child(json: &mut Value, turn: u8) -> Option<&mut Value> {
    let pick = |count: usize| usize::from(turn).checked_rem(count);
    match json {
        Value::Array(list) => pick(list.len()).map(|index| &mut list[index]),
        Value::Object(map) => pick(map.len()).and_then(|index| map.values_mut().nth(index)),
        _ => None,
    }
}

/// Most kinds keep to the types that the format has, since the parser refuses the rest at once.
fn change(json: &mut Value, kind: u8, turns: &[u8], value: u64) -> Option<()> {
    match (kind % 8, &mut *json, turns) {
        (5, Value::Array(list), [0xf0..=0xff, ..]) => list.truncate(value as usize % 4),
        (6, Value::Array(list), [0xf0..=0xff, ..]) => list.push(list.first()?.clone()),
        (7, _, [0xf0..=0xff, ..]) => *json = Value::Null,
        (_, Value::Array(list), [EVERY, rest @ ..]) => {
            list.iter_mut().for_each(|item| _ = change(item, kind, rest, value));
        }
        (_, Value::Array(_) | Value::Object(_), [turn, rest @ ..]) => {
            change(child(json, *turn)?, kind, rest, value)?;
        }
        (_, Value::String(text), _) => *text = String::from_utf8_lossy(&value.to_le_bytes()).into(),
        (0, ..) => *json = json.as_u64()?.wrapping_add(value as i8 as u64).into(),
        (1, ..) => *json = (value as u8).into(),
        (2, ..) => *json = (value as u32).into(),
        _ => *json = value.into(),
    }
    Some(())
}

/// For each field of each sample's index, edits that make it zero and as large as it can be.
fn seeds(_: &[Vec<u8>]) -> Vec<Vec<u8>> {
    fn fields(json: &Value, turns: &[u8], found: &mut Vec<Edit>) {
        let children: Vec<_> = match json {
            Value::Array(list) => list.iter().take(1).collect(),
            Value::Object(map) if map.len() > 20 => map.values().take(1).collect(),
            Value::Object(map) => map.values().collect(),
            _ => Vec::new(),
        };
        if children.is_empty() {
            for (kind, byte) in [(3, 0), (2, 0xff), (3, 0xff)] {
                let mut edit = [kind, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0];
                edit[2..8].iter_mut().zip(turns).for_each(|(place, turn)| *place = *turn);
                edit[8..].fill(byte);
                found.push(edit);
            }
        }
        for (child, turn) in children.into_iter().zip(if json.is_array() { EVERY } else { 0 }..) {
            fields(child, &[turns, &[turn]].concat(), found);
        }
    }
    let mut seeds = Vec::new();
    for (sample, which) in SAMPLES.iter().zip(0..) {
        let mut edits = Vec::new();
        fields(&sample.index, &[], &mut edits);
        let blobs = 0..sample.index["blobs"].as_array().unwrap().len().min(12) as u8;
        for (id, kind) in blobs.flat_map(|id| [(id, 226), (id, 232)]) {
            edits.push([kind, id, 0, 0, 3, 0, 0, 0, !0, !0, !0, !0, 0, 0, 0, 0]);
        }
        seeds.extend(edits.iter().map(|edit| [&[which], &edit[..]].concat()));
    }
    seeds
}
