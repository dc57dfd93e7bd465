//! Has the ISA hold locations against the code. That is half of a large shadow's work, so it is
//! done in batches, on other cores, while the entries are being copied.

use std::ops::Range;
use std::sync::Arc;

use super::arguments::Launched;
use super::draft::ListId;
use super::input::{Input, Stated};
use super::tables::Formula;
use super::translation::{Site, Translation, Translator};
use crate::isa::Error;
use crate::isa::expression::{List, Subject};

pub enum Question<'a> {
    /// What a variable's location list is to say.
    List { id: ListId, site: Box<Site>, stated: Vec<Stated<'a>>, launched: Option<Launched> },
    /// Where a slot begins to hold that is given for all of a function's body, from `start` on.
    Start { slot: usize, start: u64, formula: Arc<Formula> },
}

#[derive(Default)]
pub struct Answers {
    /// The lists, each with the number of its `entries`.
    pub lists: Vec<(ListId, usize)>,
    pub entries: Vec<(Range<u64>, Translation)>,
    /// Where each slot begins to hold.
    pub starts: Vec<(usize, u64)>,
    /// Why some entries are missing.
    pub errors: Vec<Error>,
}

/// The questions about one function should come together, so that it is decoded once.
pub fn answer<'a>(input: &Input<'a>, questions: Vec<Question<'a>>) -> Answers {
    let (mut validator, mut translator) = (input.code.validator(), Translator::new(input));
    let mut answers = Answers::default();
    for question in questions {
        match question {
            Question::List { id, site, stated, launched } => {
                let list = understand(input, &site, stated, &mut answers.errors);
                let list = with_launch_value(validator.correct(list, &site.variable), launched);
                let translate = |(range, ops)| Some((range, translator.translate(&site, ops)?));
                let before = answers.entries.len();
                answers.entries.extend(list.into_iter().filter_map(translate));
                answers.lists.push((id, answers.entries.len() - before));
            }
            Question::Start { slot, start, formula } => {
                answers.starts.push((slot, validator.holds_from(start, &formula.ops)));
            }
        }
    }
    answers.errors.dedup();
    answers
}

/// The argument block has an argument whole, and before any register does.
fn with_launch_value(mut list: List, launched: Option<Launched>) -> List {
    let Some(launched) = launched else { return list };
    for (range, _) in &mut list {
        range.start = range.start.max(launched.code.end);
    }
    list.insert(0, (launched.code.clone(), launched.location()));
    list.retain(|(range, _)| !range.is_empty());
    list
}

fn understand<'a>(
    input: &Input<'a>,
    site: &Site,
    stated: Vec<Stated<'a>>,
    errors: &mut Vec<Error>,
) -> List {
    let (subject, mut list) = (Subject::Variable(site.variable), List::with_capacity(stated.len()));
    for (range, bytes) in stated {
        match input.meaning(site.key.unit, bytes, &subject) {
            Ok(ops) => list.push((range, ops)),
            Err(error) => errors.push(error),
        }
    }
    list
}
