//! Finds the array or the type that an access goes through, by its source and the code's shadow.

use std::rc::Rc;

use super::accesses::{self, Base};
use super::sources::{Frame, Sources, code_at};
use crate::gpu::{LoadedCode, NamedArray, SourceReader, Subscript, SubscriptQuery};
use crate::isa::{Space, WaveState, memory};
use crate::shadow::expression::{Context, Indexed};
use crate::shadow::{CodeMap, LaneView, Naming, Placed, Shadow};

#[derive(Default)]
pub struct Subscripts {
    sources: Sources,
    code: CodeMap,
    /// The biases of the code objects that a shadow has been made of, or tried.
    tried: Vec<u64>,
}

impl Subscripts {
    fn add_code_at(&mut self, query: &SubscriptQuery<'_>, address: u64) {
        if let Some(LoadedCode { image, bias, .. }) =
            code_at(query.code, address).filter(|it| !self.tried.contains(&it.bias))
        {
            self.tried.push(*bias);
            if let Ok(shadow) = Shadow::new(query.isa, image.clone()) {
                self.code.insert(Placed { shadow: Rc::new(shadow), bias: *bias });
            }
        }
    }
}

impl SourceReader for Subscripts {
    fn subscript(
        &mut self,
        query: &SubscriptQuery<'_>,
        wave: &mut dyn WaveState,
    ) -> Option<Subscript> {
        let SubscriptQuery { code, call_stack, act, space, lane, .. } = *query;
        let (depth, frames, inlined) = call_stack.iter().enumerate().find_map(|(depth, at)| {
            let frames = self.sources.frames(code, *at);
            frames.iter().position(Frame::is_users).map(|inlined| (depth, frames, inlined))
        })?;
        // A header's function has its own variables in private memory.
        if space == Space::Private && (depth, inlined) != (0, 0) {
            return None;
        }
        let (line, column) = self.sources.text_of(&frames[inlined])?;
        let name = match accesses::base(&line, column, act)? {
            Base::Cast(name) => {
                return Some(Subscript { array: None, alignment: accesses::alignment_of(name) });
            }
            Base::Variable(name) => name,
        };
        self.add_code_at(query, call_stack[depth]);
        let Placed { shadow, bias } = self.code.find(call_stack[depth])?;
        let scopes =
            shadow.scopes(call_stack[depth] - bias).ok().filter(|it| it.len() == frames.len())?;
        match Indexed::of(name, &scopes[inlined], *bias)? {
            Indexed::Pointer { alignment } => {
                Some(Subscript { array: None, alignment: Some(alignment) })
            }
            Indexed::Array(array) => {
                let view = LaneView::new(lane, Naming::Relative);
                let mut context = LaneFrame { view, code: &self.code, wave, depth };
                let (address, counts) = array.locate(&mut context)?;
                let (space, start) = memory::resolve(wave, address).ok()?;
                let range = start..start.checked_add(counts[0])?;
                Some(Subscript {
                    array: Some(NamedArray { name: name.into(), space, range }),
                    alignment: None,
                })
            }
        }
    }
}

struct LaneFrame<'a> {
    view: LaneView,
    code: &'a CodeMap,
    wave: &'a mut dyn WaveState,
    depth: usize,
}

impl Context for LaneFrame<'_> {
    fn register(&mut self, number: u16) -> Option<u64> {
        self.view.register_in(self.code, self.wave, self.depth, number)
    }

    fn read(&mut self, address: u64, buffer: &mut [u8]) -> Option<()> {
        match self.view.read(self.code, self.wave, address, buffer) {
            Some(count) => (count.ok()? == buffer.len()).then_some(()),
            None => self.wave.read(Space::Global, self.view.lane(), address, buffer).ok(),
        }
    }
}
