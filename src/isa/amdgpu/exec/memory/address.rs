//! Where each lane's access goes.

use super::super::rows::{Lanes, each, map, mask, ones};
use super::super::start::{SCRATCH_BASE, SCRATCH_RESOURCE};
use super::super::wave::Wave;
use super::super::{APERTURE_SIZE, LANES, PRIVATE_BASE, SHARED_BASE, unimplemented};
use crate::isa::Space;
use crate::isa::amdgpu::decode::{Instruction, Op, Operand, Segment, scalar};
use crate::isa::amdgpu::exec::fault::Fault;

/// An active lane that is in none of the spaces is out of its buffer's range: it loads zeros and
/// stores nothing.
pub struct Places {
    /// Within each lane's space.
    pub addresses: Lanes<u64>,
    pub size: usize,
    pub global: u64,
    pub shared: u64,
    pub private: u64,
}

/// A buffer resource descriptor.
pub struct Resource {
    pub base: u64,
    pub stride: u64,
    /// Bytes, or elements if there is a stride.
    pub records: u64,
    is_swizzled: bool,
}

impl Resource {
    pub fn at(operand: Operand, wave: &Wave) -> Self {
        let first = if let Operand::Scalar { first, .. } = operand { first } else { 0 };
        let head = wave.pair(first);
        Self {
            base: head & ones(48),
            stride: head >> 48 & ones(14),
            records: wave.scalar(first + 2).into(),
            is_swizzled: head >> 63 != 0 || wave.scalar(first + 3) >> 23 & 1 != 0,
        }
    }

    fn start(&self, it: &Instruction, wave: &Wave) -> u64 {
        self.base + u64::from(wave.uniform(it.scalar_offset()) as u32)
    }
}

/// Makes an access through a real GPU's resource for private memory reach the interpreter's.
pub fn redirect_scratch(it: &Instruction, wave: &mut Wave) {
    if let (Op::Memory(Segment::Buffer, _), Operand::Scalar { first, .. }) = (it.op, it.base())
        && Resource::at(it.base(), wave).is_swizzled
    {
        (first..).zip(SCRATCH_RESOURCE).for_each(|(number, word)| wave.set_scalar(number, word));
    }
}

/// What scalars add to each lane's address, if they show the access to be to private memory.
#[inline]
pub fn stack_base(it: &Instruction, segment: Segment, wave: &Wave) -> Option<u32> {
    match segment {
        Segment::Scratch => Some(wave.uniform(it.base()) as u32),
        Segment::Buffer if !it.modifiers.memory.indexed => {
            let resource = Resource::at(it.base(), wave);
            // The scalar offset counts the bytes of all lanes together.
            (resource.is_swizzled && resource.base >= SCRATCH_BASE)
                .then(|| (resource.start(it, wave) - SCRATCH_BASE) as u32 >> wave.width().ilog2())
        }
        _ => None,
    }
}

impl Places {
    pub fn of(
        it: &Instruction,
        segment: Segment,
        offset: i32,
        size: usize,
        wave: &Wave,
    ) -> Result<Self, Fault> {
        let (exec, address) = (wave.exec().0, it.address());
        let nowhere = |addresses| Self { addresses, size, global: 0, shared: 0, private: 0 };
        let narrow = |base: u32| {
            let base = base.wrapping_add_signed(offset);
            let own = match address {
                Operand::Vector { first, .. } => wave.vectors.row(first.into()),
                _ => &[0; LANES],
            };
            nowhere(map(own, move |low| low.wrapping_add(base).into()))
        };
        let base = wave.uniform(it.base());
        Ok(match segment {
            Segment::Shared if address.is_some() => Self { shared: exec, ..narrow(0) },
            Segment::Shared => {
                let first = u64::from(wave.scalar(scalar::M0) & 0xffff) + offset as u64;
                Self { shared: exec, ..nowhere(each(|lane| first + 4 * lane as u64)) }
            }
            Segment::Global => {
                let base = base.wrapping_add_signed(offset.into());
                let used = ones(32 * u32::from(address.count()));
                let addresses = map(&wave.wide_row(address), |own| base.wrapping_add(own & used));
                Self { global: exec, ..nowhere(addresses) }
            }
            Segment::Flat => Self::generic(&wave.wide_row(address), offset, size, exec),
            _ => match (stack_base(it, segment, wave), Resource::at(it.base(), wave)) {
                (Some(base), _) => Self { private: exec, ..narrow(base) },
                (None, resource) if resource.is_swizzled => return Err(unimplemented(it)),
                (None, resource) => return Self::in_buffer(it, &resource, size, wave),
            },
        })
    }

    /// The space goes by the address before the offset is added.
    fn generic(pointers: &Lanes<u64>, offset: i32, size: usize, exec: u64) -> Self {
        let is_in = |base: u64, pointer: u64| pointer / APERTURE_SIZE == base / APERTURE_SIZE;
        let shared = exec & mask(|lane| is_in(SHARED_BASE, pointers[lane]));
        let private = exec & mask(|lane| is_in(PRIVATE_BASE, pointers[lane]));
        let addresses = map(pointers, |pointer| {
            let is_local = is_in(SHARED_BASE, pointer) | is_in(PRIVATE_BASE, pointer);
            let address = pointer.wrapping_add_signed(offset.into());
            if is_local { address % APERTURE_SIZE } else { address }
        });
        Self { addresses, size, global: exec & !shared & !private, shared, private }
    }

    fn in_buffer(
        it: &Instruction,
        resource: &Resource,
        size: usize,
        wave: &Wave,
    ) -> Result<Self, Fault> {
        let (flags, exec) = (it.modifiers.memory, wave.exec().0);
        let start = resource.start(it, wave);
        let row = |is_used, word| if is_used { wave.row(it.address(), word) } else { [0; LANES] };
        let indexes = map(&row(flags.indexed, 0), u64::from);
        let offsets = map(&row(flags.offset, flags.indexed.into()), |offset| {
            u64::from(offset.wrapping_add_signed(it.immediate))
        });
        let in_range = |bytes: u64| {
            exec & mask(|lane| match flags.indexed && resource.stride != 0 {
                true => indexes[lane] < resource.records,
                false => start - resource.base + offsets[lane] + bytes <= resource.records,
            })
        };
        let global = in_range(size as u64);
        // An access that straddles the buffer's end would be done in part.
        if size > 4 && global != in_range(4) {
            return Err(unimplemented(it));
        }
        let addresses = each(|lane| start + indexes[lane] * resource.stride + offsets[lane]);
        Ok(Self { addresses, size, global, shared: 0, private: 0 })
    }

    pub fn spaces(&self) -> [(Space, u64); 3] {
        [(Space::Global, self.global), (Space::Shared, self.shared), (Space::Private, self.private)]
    }

    /// The address of these lanes, if they all have the same.
    #[inline]
    pub fn common_address(&self, lanes: u64) -> Option<u64> {
        let first = *self.addresses.get(lanes.trailing_zeros() as usize)?;
        (lanes & mask(|lane| self.addresses[lane] != first) == 0).then_some(first)
    }

    /// Splits the global lanes into runs of neighbours whose accesses adjoin.
    pub fn runs(&self) -> impl Iterator<Item = std::ops::Range<usize>> + use<> {
        let (addresses, mut left) = (&self.addresses, self.global);
        let step = |lane: usize| addresses[(lane + 1) % LANES].wrapping_sub(addresses[lane]);
        let joined =
            if left == 0 { 0 } else { left >> 1 & mask(|lane| step(lane) == self.size as u64) };
        std::iter::from_fn(move || {
            let first = Some(left.trailing_zeros()).filter(|_| left != 0)?;
            let end = first + (joined >> first).trailing_ones() + 1;
            left &= !ones(end);
            Some(first as usize..end as usize)
        })
    }
}
