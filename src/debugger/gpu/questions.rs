//! An expression that the user has given in one lane, as it is evaluated in all others.

use super::inspector::Inspector;
use super::lane_context::{LaneContext, with_context};
use super::router::Viewer;
use crate::debugger::{Result, refuse};
use crate::host::Host;
use crate::isa::{FastMap, WaveInfo};
use crate::shadow::Placed;
use crate::shadow::expression::{
    self, Array, Context, Expression, FunctionId, Meaning, Number, Rounding, Scope, Syntax, Value,
};

pub enum Subject {
    Number(Question),
    Array(LocatedArray),
}

pub struct LocatedArray {
    pub address: u64,
    pub number: Number,
    /// From the outermost dimension inwards.
    pub counts: Vec<u64>,
}

/// Another lane is asked in its innermost call of the function in which the user has asked.
pub struct Question {
    pub asked_in: WaveInfo,
    pub number: Number,
    syntax: Syntax,
    is_test: bool,
    placed: Placed,
    /// `None` in code that has no debug information.
    function: Option<FunctionId>,
    /// By a frame's address: `None` outside the function, and within that `None` out of scope.
    compiled: FastMap<u64, Option<Option<Expression>>>,
}

/// What an expression is about in a frame of a lane, or outside any. `is_test` says that only its truth matters.
pub fn subject(
    lane: Option<(&mut Inspector, Viewer)>,
    host: &dyn Host,
    frame: Option<usize>,
    syntax: Syntax,
    is_test: bool,
) -> Result<Subject> {
    if let Some((inspector, (wave, lane))) = lane {
        return with_context(inspector, host, wave, |it| {
            subject_in(it.enter_lane(lane), frame, syntax, is_test)
        })?;
    }
    match Meaning::of(&syntax, None, 0) {
        Ok(Meaning::Array(array)) => located(&array, &mut NoLane),
        _ => refuse(
            "the selected thread is not a GPU wave; pick one with `thread`, or give an array by its \
             address, as in *(float *) 0x7f0000@100",
        ),
    }
}

fn subject_in(
    context: &mut LaneContext<'_>,
    level: Option<usize>,
    syntax: Syntax,
    is_test: bool,
) -> Result<Subject> {
    let (mut to_skip, mut first_error, code) = (level.unwrap_or(0), None, context.code);
    for frame in 0.. {
        let Some((site, placed)) =
            context.site(frame).and_then(|it| Some((it, code.map().find(it)?)))
        else {
            break;
        };
        let scopes = placed.shadow.scopes(site.wrapping_sub(placed.bias))?;
        for scope in (0..scopes.len().max(1)).map(|index| scopes.get(index)) {
            if to_skip > 0 {
                to_skip -= 1;
                continue;
            }
            context.frame = frame;
            match compile(&syntax, is_test, scope, placed.bias) {
                Ok(Meaning::Array(array)) => return located(&array, context),
                Ok(Meaning::Number(expression)) => {
                    return Ok(Subject::Number(Question {
                        asked_in: context.info(),
                        number: expression.number,
                        syntax,
                        is_test,
                        placed: placed.clone(),
                        function: scope.map(Scope::function),
                        compiled: [(site, Some(Some(expression)))].into_iter().collect(),
                    }));
                }
                Err(error @ expression::Error::UnknownName(_)) if level.is_none() => {
                    first_error.get_or_insert(error);
                }
                Err(error) => return Err(error.into()),
            }
        }
    }
    first_error.map_or_else(
        || refuse("the selected lane is not in this frame; pick one that is"),
        |it| Err(it.into()),
    )
}

fn compile(
    syntax: &Syntax,
    is_test: bool,
    scope: Option<&Scope<'_>>,
    bias: u64,
) -> std::result::Result<Meaning, expression::Error> {
    if is_test {
        Expression::condition(syntax, scope, bias).map(Meaning::Number)
    } else {
        Meaning::of(syntax, scope, bias)
    }
}

fn located(array: &Array, context: &mut dyn Context) -> Result<Subject> {
    match array.locate(context) {
        Some((address, counts)) => {
            Ok(Subject::Array(LocatedArray { address, number: array.number, counts }))
        }
        None => refuse("the array's address or size cannot be read here"),
    }
}

struct NoLane;

impl Context for NoLane {
    fn register(&mut self, _: u16) -> Option<u64> {
        None
    }

    fn read(&mut self, _: u64, _: &mut [u8]) -> Option<()> {
        None
    }
}

impl Question {
    /// The value in each of a wave's lanes that has one. A wave that has ended has none.
    pub fn ask(
        &mut self,
        inspector: &mut Inspector,
        host: &dyn Host,
        info: &WaveInfo,
    ) -> Vec<Option<Value>> {
        let each = |context: &mut LaneContext<'_>| {
            info.lanes.iter().map(|lane| self.value(context.enter_lane(lane))).collect()
        };
        with_context(inspector, host, info.id, each)
            .unwrap_or_else(|_| info.lanes.iter().map(|_| None).collect())
    }

    fn value(&mut self, context: &mut LaneContext<'_>) -> Option<Value> {
        loop {
            let site = context.site(context.frame)?;
            if !self.compiled.contains_key(&site) {
                self.compiled.insert(site, self.compile_at(site));
            }
            match &self.compiled[&site] {
                Some(expression) => {
                    return expression.as_ref()?.evaluate(context, Rounding::Nearest);
                }
                None => context.frame += 1,
            }
        }
    }

    fn compile_at(&self, site: u64) -> Option<Option<Expression>> {
        let (Placed { shadow, bias }, address) =
            (&self.placed, site.wrapping_sub(self.placed.bias));
        let scopes = shadow.scopes(address).ok().filter(|_| self.placed.contains(site))?;
        let scope = scopes.iter().find(|scope| Some(scope.function()) == self.function);
        if scope.is_none() && self.function.is_some() {
            return None;
        }
        let line =
            scope.and_then(|it| it.call_line).or(shadow.place(address).line.map(|(_, line)| line));
        // A variable whose declaration the lane has yet to pass holds anything.
        let is_assigned =
            |it: &Expression| it.last_declaration.is_none_or(|last| line > Some(last));
        Some(match compile(&self.syntax, self.is_test, scope, *bias) {
            Ok(Meaning::Number(it)) if it.number == self.number && is_assigned(&it) => Some(it),
            _ => None,
        })
    }
}
