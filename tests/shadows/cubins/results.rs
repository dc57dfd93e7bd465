//! Reads functions' results as gdb's `finish` would, in a lane that runs real code.

use std::rc::Rc;

use gimli::X86_64;
use wavestub::shadow::{Callees, CodeMap, LaneView, Naming, Placed};

use super::machine::{LANE, Machine};
use super::{cubin, need_nvdisasm, shadow};
use crate::support::trial::Outcome;

/// The kernel's argument is 3.
pub fn check() -> Outcome {
    need_nvdisasm()?;
    let shadow = Rc::new(shadow(&cubin("cubins/results.cu", "sm_90", "-O0")?));
    let (placed, mut code) = (Placed { shadow, bias: 0x7ff0 << 32 }, CodeMap::default());
    code.insert(placed.clone());
    let (mut machine, mut callees) = (Machine::new(placed, "results"), Callees::default());
    let mut finish = |machine: &mut Machine| {
        while !machine.text().starts_with("RET") {
            assert!(machine.step());
        }
        LaneView::new(LANE, Naming::Relative).track_calls(&code, machine, &mut callees);
        machine.step();
        let mut view = LaneView::new(LANE, Naming::Relative);
        view.track_calls(&code, machine, &mut callees);
        [X86_64::RAX, X86_64::XMM0].map(|name| view.register(&code, machine, name.0).unwrap_or(0))
    };
    let [part, whole] = [1.5f32, 2.0].map(|float| u64::from(float.to_bits()));
    assert_eq!(finish(&mut machine)[0], part << 32 | 3);
    assert_eq!(finish(&mut machine), [3, whole << 32 | part]);
    for count in [12, 13] {
        let ([address, _], mut bytes) = (finish(&mut machine), vec![0; 4 * count as usize]);
        let read =
            LaneView::new(LANE, Naming::Relative).read(&code, &mut machine, address, &mut bytes);
        assert_eq!(read.unwrap().unwrap(), bytes.len());
        let items =
            (0..count).map(|at: u32| if at.is_multiple_of(count - 1) { at + 3 } else { at });
        assert_eq!(bytes, Vec::from_iter(items.flat_map(u32::to_le_bytes)));
    }
    Ok(())
}
