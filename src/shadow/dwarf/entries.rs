//! The second pass over the input: puts the copy of each entry in its place in the tree.

use super::attributes::Attributes;
use super::draft::{Draft, Id};
use super::drafter::{Drafter, Scope};
use super::input::{Entry, Input, Key};
use super::locations::Locations;
use super::methods::{self, Methods};
use super::output::Output;
use super::results::Results;
use super::shared::Shared;
use super::survey::{self, Survey};
use super::tables::Tables;
use super::types::Types;
use super::{builtins, lines, pointers, units, validation};
use crate::isa::{Error, FastMap};
use crate::parallel;

/// `lines` is the copy of each unit's line table.
pub fn copy<'a>(
    input: &Input<'a>,
    survey: &Survey<'a>,
    shared: &Shared,
    lines: &[lines::Copied],
    output: &mut Output,
    tables: &mut Tables,
) {
    parallel::pipeline(
        |questions| validation::answer(input, questions),
        |validation| {
            let (mut types, mut locations) = (Types::new(input), Locations::new(input, validation));
            let (mut methods, mut results) = (Methods::default(), Results::new(input));
            for (unit, lines) in lines.iter().enumerate() {
                let mut drafter = Drafter {
                    input,
                    survey,
                    shared,
                    unit,
                    attributes: Attributes { input, survey, unit, files: &lines.files },
                    types: &mut types,
                    locations: &mut locations,
                    methods: &mut methods,
                    results: &mut results,
                    output,
                    tables,
                    draft: Draft::default(),
                    replaced: Vec::new(),
                    ranges: Vec::new(),
                    parameters: Vec::new(),
                };
                copy_unit(&mut drafter, lines);
            }
            locations.finish(output, tables);
        },
    );
}

/// An entry whose children are being copied.
struct Parent {
    scope: Scope,
    /// The entry, unless its children go to the parent before it.
    key: Option<Key>,
}

fn copy_unit(drafter: &mut Drafter<'_, '_, '_, '_>, lines: &lines::Copied) {
    let Drafter { input, survey, shared, unit, .. } = *drafter;
    let root = input.root(unit);
    let mut draft = Draft::new(gimli::DW_TAG_compile_unit, []);
    if let Some(entry) = input.entry(root) {
        drafter.attributes.copy(&entry, &[], &mut draft);
    }
    let id = survey.id(root).unwrap_or_else(|| drafter.output.new_id());
    units::begin(id, draft, survey.units[unit].producer, lines, drafter.output);

    let mut parents = vec![Parent { scope: Scope::top_level(), key: None }];
    if let Err(error) = copy_descendants(drafter, &mut parents) {
        drafter.tables.report(survey::END_LEFT_OUT, Error::from(error));
    }
    leave(drafter, &mut parents, 0);
    survey.revisions.end_unit(unit, drafter.output);
    builtins::declare(drafter.output, shared.dynamic_pointer(), false);
    methods::declare_keywords(drafter.output);
    drafter.output.end_unit(survey.units[unit].ids.clone());
}

/// Copies all that is in the root, which is the one parent at first.
fn copy_descendants(
    drafter: &mut Drafter<'_, '_, '_, '_>,
    parents: &mut Vec<Parent>,
) -> gimli::Result<()> {
    let Drafter { input, survey, unit, .. } = *drafter;
    let root = input.root(unit).offset;
    let mut reader = input.units[unit].entries_raw(None)?;
    let (mut entry, mut plainness) = (Entry::null(), FastMap::default());
    while !reader.is_empty() {
        let (key, depth) = (Key { unit, offset: reader.next_offset() }, reader.next_depth());
        if depth <= 0 && key.offset != root {
            break;
        }
        let Some(kind) = reader.read_abbreviation()? else { continue };
        let Some(id) = survey.id(key).filter(|_| depth > 0) else {
            reader.skip_attributes(kind.attributes())?;
            continue;
        };
        leave(drafter, parents, depth as usize);
        let (outer, has_children) = (&parents[parents.len() - 1].scope, kind.has_children());
        let is_plain = *plainness.entry(kind.code()).or_insert_with(|| drafter.is_plain(kind));
        if is_plain && !survey.revisions.includes(id) && !drafter.locations.arguments.has(key) {
            drafter.draft.restart(kind.tag());
            drafter.attributes.pass(kind, &mut reader, &mut drafter.draft)?;
            write(drafter, key, id, has_children);
            if has_children {
                parents.push(Parent { scope: outer.inside(key, kind.tag()), key: Some(key) });
            }
        } else {
            reader.read_attributes(kind.attributes(), &mut entry.attrs)?;
            entry.tag = kind.tag();
            entry.has_children = has_children;
            entry.offset = key.offset;
            entry.depth = depth;
            let parent = match copy_entry(drafter, key, &entry, id, outer) {
                Some(scope) => Parent { scope, key: Some(key) },
                None => Parent { scope: outer.clone(), key: None },
            };
            if has_children {
                parents.push(parent);
            }
        }
    }
    Ok(())
}

/// Returns the scope of the entry's children, unless they go to its parent.
fn copy_entry<'a>(
    drafter: &mut Drafter<'_, '_, '_, 'a>,
    key: Key,
    entry: &Entry<'a>,
    id: Id,
    outer: &Scope,
) -> Option<Scope> {
    if let Some(space) = pointers::space(drafter.input, key.unit, entry) {
        drafter.output.postpone(id, pointers::offset_type(space));
        return None;
    }
    if drafter.shared.is_adopted(key) {
        return None;
    }
    let revision = drafter.survey.revisions.of(key);
    let id = revision.map_or(id, |revision| revision.open(id, drafter.output));
    let scope = drafter.describe(entry, outer);
    let has_children = scope.is_some() && entry.has_children();
    write(drafter, key, id, has_children);
    if let Some(revision) = revision.filter(|_| !has_children) {
        revision.close(drafter.output);
    }
    scope
}

/// Writes the draft. If children of its own are to follow, so must [`end_children`].
fn write(drafter: &mut Drafter<'_, '_, '_, '_>, key: Key, id: Id, has_children: bool) {
    let gains_members = || {
        drafter.survey.revisions.includes(id)
            && drafter.survey.revisions.of(key).is_some_and(|it| it.has_members())
    };
    let only_adopts =
        !has_children && (!drafter.shared.adopted_by(key).is_empty() || gains_members());
    drafter.draft.set_has_children(has_children || only_adopts);
    drafter.output.write(id, &drafter.draft);
    if only_adopts {
        end_children(drafter, key);
    }
}

/// Ends the children of all but the first `count` parents.
fn leave(drafter: &mut Drafter<'_, '_, '_, '_>, parents: &mut Vec<Parent>, count: usize) {
    while parents.len() > count {
        if let Some(Parent { key: Some(key), .. }) = parents.pop() {
            end_children(drafter, key);
            if let Some(revision) = drafter.survey.revisions.of(key) {
                revision.close(drafter.output);
            }
        }
    }
}

fn end_children(drafter: &mut Drafter<'_, '_, '_, '_>, parent: Key) {
    let Drafter { input, survey, shared, .. } = *drafter;
    for &key in shared.adopted_by(parent) {
        let Some((mut entry, id)) = input.entry(key).zip(survey.id(key)) else { continue };
        // An entry that is read by itself does not know whether it is at the top level.
        entry.depth = if survey.is_stray(key) { 1 } else { 2 };
        drafter.describe(&entry, &Scope::default());
        drafter.output.write(id, &drafter.draft);
    }
    if survey.id(parent).is_some_and(|id| survey.revisions.includes(id))
        && let Some(revision) = survey.revisions.of(parent)
    {
        revision.write_members(drafter.output);
    }
    drafter.methods.leave(parent, &drafter.attributes, drafter.output);
    drafter.output.end_children();
}
