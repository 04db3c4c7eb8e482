//! JSON functions that yield a changed document.

use std::mem::take;

use super::json::json;
use super::{Args, Definition, define, wrong_count};
use crate::error::{Code, Error, Result};
use crate::value::json::{Leg, Path, find_key};
use crate::value::{Datum, Json, Value};

/// Each edit may move all elements of an array, and nest the document one level deeper.
const MAX_ARGUMENTS: usize = 256;

pub(super) const TABLE: &[Definition] = &[
    define("JSON_SET", 3..=MAX_ARGUMENTS, json, |args| {
        edit(args, |document, path, value| put(document, path, value, true, true))
    })
    .taking_nulls(),
    define("JSON_INSERT", 3..=MAX_ARGUMENTS, json, |args| {
        edit(args, |document, path, value| put(document, path, value, true, false))
    })
    .taking_nulls(),
    define("JSON_REPLACE", 3..=MAX_ARGUMENTS, json, |args| {
        edit(args, |document, path, value| put(document, path, value, false, true))
    })
    .taking_nulls(),
    define("JSON_ARRAY_APPEND", 3..=MAX_ARGUMENTS, json, |args| {
        edit(args, |document, path, value| {
            if let Some(target) = path.target(document) {
                *target = Json::Array(into_array(take(target)).into_iter().chain([value]).collect());
            }
            Ok(())
        })
    })
    .taking_nulls(),
    define("JSON_ARRAY_INSERT", 3..=MAX_ARGUMENTS, json, |args| edit(args, insert_cell)).taking_nulls(),
    define("JSON_REMOVE", 2..=MAX_ARGUMENTS, json, |args| {
        let mut document = args.document(0)?;
        (1..args.len()).try_for_each(|position| remove(&mut document, &args.simple_path(position)?))?;
        document.to_value()
    }),
    define("JSON_MERGE_PRESERVE", 2..=MAX_ARGUMENTS, json, |args| fold(args, 0, preserve)),
    define("JSON_MERGE_PATCH", 2..=MAX_ARGUMENTS, json, |args| {
        // Anything but an object replaces what came before it, even NULL.
        let Some(null) = args.iter().rposition(Datum::is_null) else { return fold(args, 0, patch) };
        let replaces = |&at: &usize| !matches!(args.document(at), Ok(Json::Object(_)));
        (null + 1..args.len()).find(replaces).map_or(Ok(Datum::Null), |first| fold(args, first, patch))
    })
    .taking_nulls(),
];

/// Applies each pair of a path and a value.
fn edit(args: &Args, change: fn(&mut Json, &Path, Json) -> Result<()>) -> Result<Value> {
    if args.len().is_multiple_of(2) {
        return Err(wrong_count(&args.name()));
    }
    if args[0].is_null() || args[1..].iter().step_by(2).any(Datum::is_null) {
        return Ok(Datum::Null);
    }
    let mut document = args.document(0)?;
    for position in (1..args.len()).step_by(2) {
        change(&mut document, &args.simple_path(position)?, args.element(position + 1)?)?;
    }
    document.to_value()
}

fn into_array(value: Json) -> Vec<Json> {
    if let Json::Array(elements) = value { elements } else { vec![value] }
}

fn put(document: &mut Json, path: &Path, value: Json, adds: bool, replaces: bool) -> Result<()> {
    if let Some(target) = path.target(document) {
        if replaces {
            *target = value;
        }
        return Ok(());
    }
    match path.parent(document).filter(|_| adds) {
        Some((Json::Object(members), Leg::Member(key))) => {
            members.insert(find_key(members, key).unwrap_or_else(|place| place), (key.clone(), value));
        }
        Some((parent, Leg::Cell(index))) => {
            let mut elements = into_array(take(parent));
            elements.insert(index.nearest(elements.len()), value);
            *parent = Json::Array(elements);
        }
        _ => {}
    }
    Ok(())
}

fn insert_cell(document: &mut Json, path: &Path, value: Json) -> Result<()> {
    let Some(Leg::Cell(index)) = path.0.last() else {
        return Err(Error::new(Code::JSON_PATH_NOT_CELL, "A path expression is not a path to a cell in an array."));
    };
    if let Some((Json::Array(elements), _)) = path.parent(document) {
        elements.insert(index.nearest(elements.len()), value);
    }
    Ok(())
}

fn remove(document: &mut Json, path: &Path) -> Result<()> {
    if path.0.is_empty() {
        return Err(Error::new(Code::JSON_VACUOUS_PATH, "The path expression '$' is not allowed in this context."));
    }
    match path.parent(document) {
        Some((Json::Object(members), Leg::Member(key))) => _ = find_key(members, key).map(|at| members.remove(at)),
        Some((Json::Array(elements), Leg::Cell(index))) => {
            _ = index.within(elements.len()).map(|at| elements.remove(at))
        }
        _ => {}
    }
    Ok(())
}

fn fold(args: &Args, first: usize, merge: fn(Json, Json) -> Json) -> Result<Value> {
    (first + 1..args.len())
        .try_fold(args.document(first)?, |merged, at| args.document(at).map(|next| merge(merged, next)))?
        .to_value()
}

fn preserve(left: Json, right: Json) -> Json {
    let (mut members, added) = match (left, right) {
        (Json::Object(left), Json::Object(right)) => (left, right),
        (left, right) => return Json::Array(into_array(left).into_iter().chain(into_array(right)).collect()),
    };
    let known = members.len();
    for (key, value) in added {
        match find_key(&members[..known], &key) {
            Ok(at) => members[at].1 = preserve(take(&mut members[at].1), value),
            Err(_) => members.push((key, value)),
        }
    }
    Json::object(members)
}

/// RFC 7396.
fn patch(target: Json, changes: Json) -> Json {
    let Json::Object(changes) = changes else { return changes };
    let mut members = if let Json::Object(members) = target { members } else { Vec::new() };
    let mut changed = Vec::new();
    for (key, value) in changes {
        let old = find_key(&members, &key).map_or(Json::Null, |at| take(&mut members[at].1));
        changed.push((key, patch(old, value)));
    }
    members.retain(|(key, _)| find_key(&changed, key).is_err());
    members.extend(changed.into_iter().filter(|(_, value)| *value != Json::Null));
    Json::object(members)
}
