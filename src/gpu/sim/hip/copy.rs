//! Calls that copy and fill memory.
//!
//! Addresses say which way a copy goes, as on ROCm. One that must be done when its call returns
//! is made by the calling thread, and any other by the device.

use std::ops::Range;

use super::{Call, Result, Status, require};
use crate::gpu::sim::check;
use crate::gpu::sim::memory::{Source, Transfer};
use crate::gpu::sim::streams::Work;
use crate::gpu::sim::wire::{Action, DEVICE_ONLY, Extent, MIRROR, Rows, Words, is_in_arena};

/// `hipMemcpyDefault`.
const ANY_WAY: u64 = 4;

/// When a copy or fill happens, and the handle of its stream.
#[derive(Clone, Copy)]
pub enum When {
    Now(u64),
    Later(u64),
}

/// One side of a 3-D copy: a `hipArray_t`, a `hipPos` and a `hipPitchedPtr`.
type Side = [u64; 8];

impl Call<'_> {
    pub(super) fn copy_call(&mut self, words: Words) -> Option<Result> {
        let [a, b, c, d, e, f, s0, s1, s2, s3, s4, s5, s6, ..] = words;
        let name = self.name.strip_suffix("Async").unwrap_or(self.name);
        let is_async = name != self.name;
        let on = |stream| if is_async { When::Later(stream) } else { When::Now(0) };
        Some(match name {
            "hipMemcpy" => self.copy_bytes(a, b, c, d, on(e)),
            "hipMemcpyWithStream" => self.copy_bytes(a, b, c, d, When::Now(e)),
            "hipMemcpyHtoD" | "hipMemcpyDtoH" | "hipMemcpyDtoD" => {
                self.copy_bytes(a, b, c, ANY_WAY, on(d))
            }
            "hipMemcpyPeer" => super::check_device(b)
                .and(super::check_device(d))
                .and_then(|()| self.copy_bytes(a, c, e, ANY_WAY, on(f))),
            "hipMemcpyToSymbol" => {
                self.in_symbol(a, d, c).and_then(|to| self.copy_bytes(to, b, c, e, on(f)))
            }
            "hipMemcpyFromSymbol" => {
                self.in_symbol(b, d, c).and_then(|from| self.copy_bytes(a, from, c, e, on(f)))
            }
            "hipMemcpy2D" => self.copy(plane(a, b), plane(c, d), area(e, f), s0, on(s1)),
            "hipMemcpyParam2D" | "hipDrvMemcpy2DUnaligned" => self.copy_described_2d(a, on(b)),
            "hipMemcpy3D" => self.copy_3d(a, on(b)),
            "hipMemset" | "hipMemsetD8" => self.fill_elements(a, &[b as u8], c, on(d)),
            "hipMemsetD16" => self.fill_elements(a, &(b as u16).to_le_bytes(), c, on(d)),
            "hipMemsetD32" => self.fill_elements(a, &(b as u32).to_le_bytes(), c, on(d)),
            "hipMemset2D" => self.fill(plane(a, b), &[c as u8], area(d, e), on(f)),
            "hipMemset3D" => {
                let extent = Extent { width: s4, height: s5, depth: s6 };
                volume([0, 0, 0, 0, s0, s1, s2, s3])
                    .and_then(|to| self.fill(to, &[a as u8], extent, on(b)))
            }
            "hipStreamWriteValue32" => {
                self.fill_elements(b, &(c as u32).to_le_bytes(), 1, When::Later(a))
            }
            "hipStreamWriteValue64" => self.fill_elements(b, &c.to_le_bytes(), 1, When::Later(a)),
            _ => return None,
        })
    }

    /// The address of some bytes of a device variable.
    pub(super) fn in_symbol(&mut self, symbol: u64, offset: u64, size: u64) -> Result<u64> {
        let variable = self.symbol(symbol)?;
        if offset.saturating_add(size) > variable.end - variable.start {
            let start = variable.start.saturating_add(offset);
            return Err(self.reject_bytes("copy", start..start.saturating_add(size)));
        }
        Ok(variable.start + offset)
    }

    pub(super) fn copy_bytes(
        &mut self,
        to: u64,
        from: u64,
        size: u64,
        kind: u64,
        when: When,
    ) -> Result {
        self.copy(plane(to, size), plane(from, size), area(size, 1), kind, when)
    }

    /// Takes a `hip_Memcpy2D`.
    fn copy_described_2d(&mut self, description: u64, when: When) -> Result {
        let words: [u64; 16] = self.load(description)?;
        let (to, from) = (self.described_plane(&words[7..14])?, self.described_plane(&words[..7])?);
        self.copy(to, from, area(words[14], words[15]), ANY_WAY, when)
    }

    fn described_plane(&mut self, side: &[u64]) -> Result<Rows> {
        let &[x, y, kind, host, device, _array, pitch] = side else {
            return Err(Status::InvalidValue);
        };
        let (host_kind, array_kind) = if self.is_hip5() { (0, 2) } else { (1, 10) };
        if kind as u32 == array_kind {
            return Err(self.unsupported("arrays"));
        }
        volume([0, x, y, 0, if kind as u32 == host_kind { host } else { device }, pitch, 0, 0])
    }

    /// Takes a `hipMemcpy3DParms`.
    pub(super) fn copy_3d(&mut self, parameters: u64, when: When) -> Result {
        let words: [u64; 20] = self.load(parameters)?;
        let side = |first: usize| volume(std::array::from_fn(|index| words[first + index]));
        let [.., width, height, depth, kind] = words;
        self.copy(side(8)?, side(0)?, Extent { width, height, depth }, kind, when)
    }

    fn copy(&mut self, to: Rows, from: Rows, extent: Extent, kind: u64, when: When) -> Result {
        const DEVICE_TO_DEVICE_NO_CU: u32 = 1024;
        require(
            matches!(kind as u32, 0..=4 | DEVICE_TO_DEVICE_NO_CU),
            Status::InvalidMemcpyDirection,
        )?;
        if is_empty(extent) {
            return Ok(());
        }
        // Pageable memory may be gone once the call has returned.
        let can_wait = self.is_known("copy", to, extent)? & self.is_known("copy", from, extent)?;
        match when {
            When::Later(stream) if can_wait || self.is_capturing(stream) => {
                self.enqueue(stream, Work::Transfer(Transfer::new(to, Source::Rows(from), extent)))
            }
            When::Now(stream) | When::Later(stream) => {
                self.answer.issued = self.issue(None, stream, None)?;
                self.wait_for_stream(stream)?;
                self.answer.copy = Some(Transfer::made_by_host(to, from, extent, self.thread.id));
                self.answer.actions.push(Action::Copy {
                    to: mirrored(to),
                    from: mirrored(from),
                    extent,
                });
                Ok(())
            }
        }
    }

    fn fill_elements(&mut self, to: u64, element: &[u8], count: u64, when: When) -> Result {
        let size = count.checked_mul(element.len() as u64).ok_or(Status::InvalidValue)?;
        self.fill(plane(to, size), element, area(size, 1), when)
    }

    /// Fills some bytes with zeros once the device is idle.
    pub(super) fn clear_after_all_streams(&mut self, start: u64, size: u64) {
        let zeros = Transfer::new(plane(start, size), Source::Pattern(vec![0]), area(size, 1));
        self.after_all_streams(Work::Transfer(zeros));
    }

    /// Takes a `hipMemsetParams`, whose width counts elements.
    pub(super) fn fill_described(&mut self, parameters: u64, when: When) -> Result {
        let [to, size, height, pitch, value, width] = self.load(parameters)?;
        let size = size as u32 as usize;
        require(matches!(size, 1 | 2 | 4), Status::InvalidValue)?;
        let width = width.checked_mul(size as u64).ok_or(Status::InvalidValue)?;
        let rows = plane(to, if height > 1 { pitch } else { width });
        self.fill(rows, &value.to_le_bytes()[..size], area(width, height), when)
    }

    fn fill(&mut self, to: Rows, element: &[u8], extent: Extent, when: When) -> Result {
        if is_empty(extent) {
            return Ok(());
        }
        if !self.is_known("fill", to, extent)? {
            return Err(self.reject_bytes("fill", to.start..to.start.saturating_add(extent.width)));
        }
        let (When::Now(stream) | When::Later(stream)) = when;
        let transfer = Transfer::new(to, Source::Pattern(element.to_vec()), extent);
        self.enqueue(stream, Work::Transfer(transfer))?;
        match when {
            When::Now(_) => self.wait_for_stream(stream),
            When::Later(_) => Ok(()),
        }
    }

    /// Whether the rows lie in one allocation, and not in pageable memory. It is an error if they
    /// are in the arena and do not.
    fn is_known(&mut self, what: &str, rows: Rows, extent: Extent) -> Result<bool> {
        require(extent.width <= rows.row_pitch, Status::InvalidPitchValue)?;
        let slice = (extent.height - 1).saturating_mul(rows.row_pitch).saturating_add(extent.width);
        require(extent.depth == 1 || slice <= rows.slice_pitch, Status::InvalidValue)?;
        let size = (extent.depth - 1).saturating_mul(rows.slice_pitch).saturating_add(slice);
        let end = rows.start.saturating_add(size);
        let is_known = self.allocation(rows.start).is_ok_and(|found| end <= found.end());
        if rows.start == 0 || end == u64::MAX || (!is_known && is_in_arena(rows.start)) {
            return Err(self.reject_bytes(what, rows.start..end));
        }
        Ok(is_known)
    }

    fn reject_bytes(&mut self, what: &str, range: Range<u64>) -> Status {
        self.reject(&format!("{what} of {}", check::bytes(range.end - range.start)), range)
    }
}

fn area(width: u64, height: u64) -> Extent {
    Extent { width, height, depth: 1 }
}

fn is_empty(extent: Extent) -> bool {
    [extent.width, extent.height, extent.depth].contains(&0)
}

fn plane(start: u64, row_pitch: u64) -> Rows {
    Rows { start, row_pitch, slice_pitch: 0 }
}

fn volume([array, x, y, z, base, row_pitch, _, rows]: Side) -> Result<Rows> {
    require(array == 0 && base != 0, Status::InvalidValue)?;
    let slice_pitch = row_pitch.saturating_mul(rows);
    let offsets = [x, y.saturating_mul(row_pitch), z.saturating_mul(slice_pitch)];
    Ok(Rows { start: offsets.into_iter().fold(base, u64::saturating_add), row_pitch, slice_pitch })
}

/// The same rows, where the stand-in can touch them.
fn mirrored(rows: Rows) -> Rows {
    if !DEVICE_ONLY.contains(&rows.start) {
        return rows;
    }
    Rows { start: rows.start - DEVICE_ONLY.start + MIRROR.start, ..rows }
}
