//! Gives each member the name that its schema knows, so that it is checked as what it is.
//!
//! A parameter may come under the alias that providers were shown. A field may come under one of serde's,
//! which no schema shows. Those are found by experiment, on the one thing that every derived
//! `Deserialize` does: it refuses a field that is given twice, under whichever names.

use std::collections::{HashMap, HashSet};

use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};
use serde_json::Value;

use super::keywords::address;
use super::path::Path;
use super::place::{Place, members};
use super::schema::Schema;
use crate::wording::quote;

/// How many unknown keys may turn out to matter to a type without being an alias. Each costs a few parses.
const MAX_UNEXPLAINED: usize = 16;

/// Undoes the aliases of the parameters. Returns whether there were any.
pub(super) fn restore_parameters(schema: &Schema, arguments: &mut Value) -> Result<bool, String> {
    let mut changed = false;
    for (name, alias) in schema.aliases() {
        changed |= rename(arguments, alias, name)?;
    }
    Ok(changed)
}

fn rename(object: &mut Value, alias: &str, name: &str) -> Result<bool, String> {
    let Some(members) = object.as_object_mut() else { return Ok(false) };
    let Some(value) = members.remove(alias) else { return Ok(false) };
    match members.insert(name.to_owned(), value) {
        None => Ok(true),
        Some(_) => Err(format!("- {} and {} are one field; send it once", quote(alias), quote(name))),
    }
}

/// The objects that one schema describes, which are of one type, and a key that it does not list.
type Stray = (usize, String);

/// Renames the members that the type would take for a listed field. Returns whether there were any.
///
/// `parses` says whether the type reads a text, in which a key may be repeated.
pub(super) fn restore_fields(
    root: &Place<'_>,
    arguments: &mut Value,
    parses: impl Fn(&str) -> bool,
) -> Result<bool, String> {
    let (mut seen, mut changed, mut unexplained) = (HashSet::new(), false, 0);
    // Each round sees further into the members that the last one has renamed.
    loop {
        // One example of each stray: the address of its object, and the fields that this lacks.
        let mut examples = Vec::new();
        visit(root, arguments, &mut |here, site, object| {
            let listed = || here.parts.iter().flat_map(|part| members(part, "properties")).map(|(name, _)| name);
            let is_listed = |key: &str| here.parts.iter().any(|part| part["properties"].get(key).is_some());
            let keys = object.as_object().into_iter().flat_map(|members| members.keys());
            let new =
                Vec::from_iter(keys.filter(|key| !is_listed(key) && seen.insert((site, (*key).clone()))).cloned());
            if !new.is_empty() {
                let lacks = std::rc::Rc::<[_]>::from_iter(listed().filter(|name| object.get(name).is_none()));
                examples.extend(new.into_iter().map(|key| Example {
                    stray: (site, key),
                    object: address(object),
                    lacks: lacks.clone(),
                }));
            }
        });
        let reads = |edits: Edits<'_>| {
            parses(&serde_json::to_string(&Edited(arguments, &edits)).expect("each key is a string"))
        };
        // Arguments that the type refuses as they are never run, whatever their keys mean.
        if examples.is_empty() || !reads(Edits::new()) {
            return Ok(changed);
        }
        let mut names = HashMap::new();
        let mut suspects = vec![&examples[..]];
        while let Some(group) = suspects.pop() {
            match group {
                _ if reads(group.iter().map(|one| one.written_as(one.key(), Some(one.key()))).collect()) => {}
                [one] => {
                    let fits = |name: &&&String| {
                        reads([one.written_as(name, None)].into())
                            && !reads([one.written_as(name, Some(one.key()))].into())
                    };
                    match Vec::from_iter(one.lacks.iter().filter(fits))[..] {
                        [&name] => drop(names.insert(one.stray.clone(), name)),
                        [] if unexplained < MAX_UNEXPLAINED => unexplained += 1,
                        _ => {
                            return Err(format!(
                                "- unknown field {}; send the fields that the schema lists",
                                quote(one.key())
                            ));
                        }
                    }
                }
                _ => suspects.extend(<[_; 2]>::from(group.split_at(group.len() / 2))),
            }
        }
        if names.is_empty() {
            return Ok(changed);
        }
        let mut renamed = Ok(false);
        visit(root, arguments, &mut |_, site, object| {
            for ((_, alias), name) in names.iter().filter(|((own, _), _)| *own == site) {
                renamed = renamed.clone().and(rename(object, alias, name));
            }
        });
        renamed?;
        // An alias that this round could not see stands for the same field, and must be found again.
        seen.retain(|stray| !names.contains_key(stray));
        changed = true;
    }
}

struct Example<'s> {
    stray: Stray,
    object: usize,
    lacks: std::rc::Rc<[&'s String]>,
}

impl Example<'_> {
    fn key(&self) -> &str {
        &self.stray.1
    }

    fn written_as<'a>(
        &'a self,
        name: &'a str,
        again: Option<&'a str>,
    ) -> ((usize, &'a str), (&'a str, Option<&'a str>)) {
        ((self.object, self.key()), (name, again))
    }
}

/// Visits each object whose schema lists properties, with its place and the address of that schema.
fn visit<'s>(place: &Place<'s>, value: &mut Value, each: &mut impl FnMut(&Place<'s>, usize, &mut Value)) {
    place.children_mut(value, &Path::Root, |place, child, _| visit(place, child, each));
    if value.is_object() {
        let here = place.applying(value);
        if let Some(site) = here.parts.iter().rfind(|part| members(part, "properties").next().is_some()) {
            each(&here, address(site), value);
        }
    }
}

/// By the address of an object and a key of it, the one or two names under which that member is written.
type Edits<'a> = HashMap<(usize, &'a str), (&'a str, Option<&'a str>)>;

struct Edited<'a>(&'a Value, &'a Edits<'a>);

impl Serialize for Edited<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(value, edits) = *self;
        match value {
            Value::Array(items) => serializer.collect_seq(items.iter().map(|item| Self(item, edits))),
            Value::Object(members) => {
                let mut map = serializer.serialize_map(None)?;
                for (key, member) in members {
                    let (name, again) = edits.get(&(address(value), key.as_str())).copied().unwrap_or((key, None));
                    [name]
                        .into_iter()
                        .chain(again)
                        .try_for_each(|name| map.serialize_entry(name, &Self(member, edits)))?;
                }
                map.end()
            }
            other => other.serialize(serializer),
        }
    }
}
