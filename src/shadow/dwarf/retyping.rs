//! Decides how the shadow's types are to differ from the compiler's.

use super::input::{Input, Key};
use super::lowered::{self, Classes};
use super::revisions::Plan;
use super::survey::Survey;
use super::tables::Tables;
use super::{callable, declarations, dynamic_shared, numbers};

/// Tells the input what its types are, and gives the survey its revisions.
pub fn plan<'a>(input: &mut Input<'a>, survey: &mut Survey<'a>, stamp: u32, tables: &mut Tables) {
    let inventory = std::mem::take(&mut survey.inventory);
    let is_lowered = |unit: usize| survey.units[unit].is_lowered;
    input.definitions = declarations::definitions(input, &inventory);
    let classes = Classes::new(input, &inventory, is_lowered);
    let outermost = |key: Key| if is_lowered(key.unit) { classes.outermost(key) } else { Some("") };
    input.numbers = numbers::recognize(input, &inventory, outermost);

    let id_of = |key| survey.id(key);
    let mut plan = Plan::new(input, &id_of, survey.count);
    lowered::plan(&mut plan, &inventory, &classes);
    numbers::plan(&mut plan, &inventory);
    tables.lacks_classes = declarations::plan(&mut plan, &inventory);
    callable::plan(&mut plan, &inventory, is_lowered);
    dynamic_shared::plan(&mut plan, survey, &inventory, stamp);
    plan.repoint(&inventory.methods);
    (survey.revisions, survey.count) = plan.finish();
}
