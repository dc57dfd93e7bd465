//! Gives variables their locations in the shadow, and the server the slots that those refer to.

use std::ops::Range;

use super::arguments::Arguments;
use super::draft;
use super::input::{Entry, Input, Value};
use super::output::Output;
use super::tables::{FramePointers, Slot, Tables};
use super::translation::{self, Site, Translation, Translator};
use super::validation::{Answers, Question};
use crate::isa::Result;
use crate::isa::expression::Subject;
use crate::parallel::Pipeline;
use crate::shadow::bytecode::Expression;
use crate::shadow::window::MAX_SLOTS;
use crate::shadow::x86;

const EVERYWHERE: Range<u64> = 0..u64::MAX;
const LEFT_OUT: &str = "some locations are left out";
/// A batch ends with the function in which it reaches this many questions.
const BATCH_SIZE: usize = 256;

pub struct Locations<'l, 'p, 'a> {
    input: &'l Input<'a>,
    pub arguments: Arguments<'l, 'a>,
    translator: Translator<'l, 'a>,
    validation: &'l mut Pipeline<'p, Vec<Question<'a>>, Answers>,
    batch: Vec<Question<'a>>,
    /// The code of the function that the last question was about.
    function: Option<Range<u64>>,
}

impl<'l, 'p, 'a> Locations<'l, 'p, 'a> {
    pub fn new(
        input: &'l Input<'a>,
        validation: &'l mut Pipeline<'p, Vec<Question<'a>>, Answers>,
    ) -> Self {
        Self {
            input,
            arguments: Arguments::new(input),
            translator: Translator::new(input),
            validation,
            batch: Vec::new(),
            function: None,
        }
    }

    /// The value for `DW_AT_location`, or `None` if the variable is nowhere to be found. A list is
    /// written later, and may turn out empty.
    pub fn variable(
        &mut self,
        site: Site,
        value: Value<'a>,
        output: &mut Output,
        tables: &mut Tables,
    ) -> Option<draft::Value<'static>> {
        let (input, unit) = (self.input, site.key.unit);
        let code = site.function.clone().unwrap_or(EVERYWHERE);
        let mut stated = reported(input.locations(unit, value, code), tables)?;
        let launched = self.arguments.find(site.key).cloned();
        let launched =
            launched.filter(|it| site.variable.size == Some(it.size()) && site.narrow.is_none());
        if let Some(launched) = &launched {
            stated.retain(|(range, bytes)| range.end > launched.code.end && !bytes.is_empty());
        } else if value.exprloc_value().is_some() || stated.is_empty() {
            let (_, first) = *stated.first()?;
            let ops = input.meaning(unit, first, &Subject::Variable(site.variable));
            let ops = reported(ops, tables)?;
            if site.function.is_none() || !input.code.must_correct(&ops) {
                let translation = self.translator.translate(&site, ops)?;
                return self.throughout(&site, translation, output, tables);
            }
        }
        let (id, function) = (output.new_list(), site.function.clone());
        self.ask(
            Question::List { id, site: Box::new(site), stated, launched },
            function,
            output,
            tables,
        );
        Some(draft::Value::List(id))
    }

    /// The attribute for a location that comes without a range. It does not hold in the prologue,
    /// which moves values into place.
    fn throughout(
        &mut self,
        site: &Site,
        translation: Translation,
        output: &mut Output,
        tables: &mut Tables,
    ) -> Option<draft::Value<'static>> {
        let body = site.variable.body.zip(site.function.as_ref());
        let body = body.map_or(EVERYWHERE, |(start, code)| start..code.end);
        let (slot, start, mut expression) = (tables.slots.len(), body.start, Expression::default());
        encode(&mut expression, body, translation, tables)?;
        if let Some(formula) = tables.slots.get(slot).map(|slot| slot.formula.clone()) {
            let question = Question::Start { slot, start, formula };
            self.ask(question, site.function.clone(), output, tables);
        }
        Some(draft::Value::Expression(expression))
    }

    fn ask(
        &mut self,
        question: Question<'a>,
        function: Option<Range<u64>>,
        output: &mut Output,
        tables: &mut Tables,
    ) {
        if self.batch.len() >= BATCH_SIZE && function != self.function {
            self.submit(output, tables);
        }
        self.function = function;
        self.batch.push(question);
    }

    fn submit(&mut self, output: &mut Output, tables: &mut Tables) {
        if let Some(answers) = self.validation.submit(std::mem::take(&mut self.batch)) {
            record(answers, output, tables);
        }
    }

    /// Writes the lists that are still due.
    pub fn finish(mut self, output: &mut Output, tables: &mut Tables) {
        self.submit(output, tables);
        while let Some(answers) = self.validation.take() {
            record(answers, output, tables);
        }
    }
}

/// Notes where a function with this code has its frame.
pub fn record_frame_base<'a>(
    input: &Input<'a>,
    unit: usize,
    function: &Entry<'a>,
    code: Range<u64>,
    tables: &mut Tables,
) {
    let Some(value) = function.attr_value(gimli::DW_AT_frame_base) else {
        let ops = input.code.default_frame_base(code.start);
        return tables.frame_bases.extend(ops.map(|ops| (code, ops)));
    };
    for (range, bytes) in reported(input.locations(unit, value, code), tables).unwrap_or_default() {
        let ops = reported(input.meaning(unit, bytes, &Subject::FrameBase), tables);
        tables.frame_bases.extend(ops.map(|ops| (range, ops)));
    }
}

/// The register that the frame base is made from, for the last function that was noted.
pub fn frame_register(code: &Range<u64>, tables: &Tables) -> Option<u64> {
    let (range, ops) = tables.frame_bases.last()?;
    ops.first()?.register().filter(|_| range == code)
}

fn record(answers: Answers, output: &mut Output, tables: &mut Tables) {
    for error in &answers.errors {
        tables.report(LEFT_OUT, error);
    }
    for (slot, start) in answers.starts {
        tables.slots[slot].range.start = start;
    }
    let (mut entries, mut expression) = (answers.entries.into_iter(), Expression::default());
    for (id, count) in answers.lists {
        let mut list = output.location_list(id);
        for (range, translation) in entries.by_ref().take(count) {
            expression.0.clear();
            if encode(&mut expression, range.clone(), translation, tables).is_some() {
                list.add(&range, &expression);
            }
        }
        list.end();
    }
}

/// Writes a location that holds in `range` to an empty expression, and gives it a slot if need be.
fn encode(
    expression: &mut Expression,
    range: Range<u64>,
    translation: Translation,
    tables: &mut Tables,
) -> Option<()> {
    match translation {
        Translation::Direct(direct) => *expression = direct,
        Translation::InFrame { offset, pointers } => {
            expression.register(x86::FRAME_BASE, offset);
            if let Some(pointers) = pointers {
                tables.frame_pointers.push(FramePointers { range, start: offset, pointers });
            }
        }
        Translation::Indirect(_) if tables.slots.len() == MAX_SLOTS => {
            let why = format_args!("there are over {MAX_SLOTS}; build fewer files with -g");
            tables.report(LEFT_OUT, why);
            return None;
        }
        Translation::Indirect(formula) => {
            translation::refer_to_slot(expression, tables.slots.len(), &formula);
            tables.slots.push(Slot { range, formula });
        }
    }
    Some(())
}

fn reported<T>(result: Result<T>, tables: &mut Tables) -> Option<T> {
    result.map_err(|error| tables.report(LEFT_OUT, error)).ok()
}
