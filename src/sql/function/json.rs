//! JSON functions that read or build documents.

use std::collections::HashSet;
use std::fmt::Display;
use std::mem::discriminant;

use super::string::matches;
use super::{Args, Definition, MANY, define, int, integer, truth};
use crate::error::{Code, Error, Result};
use crate::mysql::MAX_ALLOWED_PACKET;
use crate::sql::call::Typing;
use crate::sql::scalar::{Context, Scalar};
use crate::sql::shape::Shape;
use crate::value::json::{Leg, Path, binary_charset, find_key, quote};
use crate::value::{Collation, ColumnType, Datum, Json, Value};

pub(super) const TABLE: &[Definition] = &[
    define("JSON_EXTRACT", 2..=MANY, json, |args| extract(args)?.map_or(Ok(Datum::Null), |found| found.to_value())),
    define(
        "JSON_VALUE",
        2..=2,
        |_| text_shape(512),
        |args| {
            let text = extract(args)?.filter(|found| *found != Json::Null).map(unquoted);
            text.filter(|text| text.chars().count() <= 512).map_or(Ok(Datum::Null), text_value)
        },
    ),
    define(
        "JSON_UNQUOTE",
        1..=1,
        |it| text_shape(it.shapes[0].chars),
        |args| match (&args[0], &*args[0].collation().map(|_| args[0].bytes()).unwrap_or_default()) {
            (Datum::Json(_), _) | (_, [b'"', .., b'"']) => text_value(unquoted(args.document(0)?)),
            (value, _) if value.collation().is_none() => Err(wrong_type(1, "json_unquote")),
            (value, _) => text_value(value.to_string()),
        },
    ),
    define(
        "JSON_QUOTE",
        1..=1,
        |it| text_shape(it.shapes[0].chars.saturating_mul(6).saturating_add(2)),
        |args| {
            args[0]
                .collation()
                .map_or_else(|| Err(wrong_type(1, "json_quote")), |_| text_value(quote(&args[0].to_string())))
        },
    ),
    define("JSON_PRETTY", 1..=1, |_| text_shape(u32::MAX), |args| text_value(format!("{:#}", args.document(0)?))),
    define("JSON_ARRAY", 0..=MANY, json, |args| {
        Json::Array((0..args.len()).map(|at| args.element(at)).collect::<Result<_>>()?).to_value()
    })
    .taking_nulls(),
    define("JSON_OBJECT", 0..=MANY, json, |args| {
        args.len().is_multiple_of(2).then_some(()).ok_or_else(|| super::wrong_count("json_object"))?;
        let member = |at: usize| Ok((member_name(&args[at])?, args.element(at + 1)?));
        Json::object((0..args.len()).step_by(2).map(member).collect::<Result<_>>()?).to_value()
    })
    .taking_nulls(),
    define("JSON_VALID", 1..=1, truth, |args| match args.document(0) {
        Err(error) if error.code() == Code::JSON_TOO_DEEP => Err(error),
        parsed => Ok(parsed.is_ok().into()),
    })
    .test(),
    define("JSON_TYPE", 1..=1, |_| text_shape(17), |args| text_value(args.document(0)?.type_name().into())),
    define("JSON_DEPTH", 1..=1, integer, |args| int(args.document(0)?.depth())),
    define("JSON_STORAGE_SIZE", 1..=1, integer, |args| int(args.document(0)?.to_value()?.byte_count())),
    define(
        "JSON_LENGTH",
        1..=2,
        |_| Shape::SIGNED.or_null(),
        |args| match if args.len() == 1 { Some(args.document(0)?) } else { extract(args)? } {
            Some(Json::Object(members)) => int(members.len()),
            found => found.map_or(Ok(Datum::Null), |found| int(found.as_array().len())),
        },
    ),
    define("JSON_KEYS", 1..=2, json, |args| match selected(args, 1)? {
        Some(Json::Object(members)) => {
            Json::Array(members.into_iter().map(|(key, _)| Json::String(key)).collect()).to_value()
        }
        _ => Ok(Datum::Null),
    }),
    define(
        "JSON_CONTAINS",
        2..=3,
        |_| Shape::SIGNED.or_null(),
        |args| {
            let (target, candidate) = (selected(args, 2)?, args.document(1)?);
            Ok(target.map_or(Datum::Null, |target| contains(&target, &candidate).into()))
        },
    )
    .test(),
    define("JSON_CONTAINS_PATH", 3..=MANY, integer, |args| {
        let (document, needs_all) = (args.document(0)?, wants_all(args)?);
        let found =
            (2..args.len()).map(|at| Ok(!args.path(at)?.find(&document).is_empty())).collect::<Result<Vec<_>>>()?;
        Ok(if needs_all { !found.contains(&false) } else { found.contains(&true) }.into())
    })
    .test(),
    define("JSON_OVERLAPS", 2..=2, truth, |args| {
        let parts = |document: Json| match document {
            Json::Object(members) => {
                (true, members.into_iter().map(|member| Json::Object(vec![member]).key()).collect())
            }
            other => (false, keys(other.as_array())),
        };
        let documents = [args.document(0)?, args.document(1)?];
        let has_array = documents.iter().any(|document| matches!(document, Json::Array(_)));
        let [left, right] =
            documents.map(|document| if has_array { (false, keys(document.as_array())) } else { parts(document) });
        Ok((left.0 == right.0 && !left.1.is_disjoint(&right.1)).into())
    })
    .test(),
    define("JSON_SEARCH", 3..=MANY, json, search).taking_nulls(),
    define("MEMBER OF", 2..=2, truth, |args| {
        Ok(keys(args.document(1)?.as_array()).contains(&args.element(0)?.key()).into())
    })
    .test(),
];

impl Args<'_, '_> {
    pub(super) fn document(&self, position: usize) -> Result<Json> {
        document(&self[position], position + 1, self.call.callee)
    }

    pub(super) fn element(&self, position: usize) -> Result<Json> {
        element(&self.call.args[position], &self[position])
    }

    fn path(&self, position: usize) -> Result<Path> {
        Path::parse(&self[position].text_collation().charset().decode_lossy(&self[position].bytes()))
    }

    /// A path that must lead to at most one value.
    pub(super) fn simple_path(&self, position: usize) -> Result<Path> {
        let message = "In this situation, path expressions may not contain the * and ** tokens or an array range.";
        Some(self.path(position)?)
            .filter(|path| !path.has_wildcard())
            .ok_or_else(|| Error::new(Code::JSON_PATH_WILDCARD, message))
    }
}

pub(super) fn json(_: &Typing) -> Shape {
    Shape::computed(ColumnType::Json).or_null()
}

fn text_shape(chars: u32) -> Shape {
    Shape::text(chars, Collation::Utf8mb4Bin).or_null()
}

fn text_value(text: String) -> Result<Value> {
    Ok(Json::String(text).into_datum())
}

fn wrong_type(number: usize, function: &str) -> Error {
    Error::new(Code::INCORRECT_TYPE, format!("Incorrect type for argument {number} in function {function}."))
}

fn unquoted(json: Json) -> String {
    if let Json::String(text) = json { text } else { json.to_string().trim_matches('"').into() }
}

pub fn member_name(value: &Datum) -> Result<String> {
    match value {
        Datum::Null => Err(Error::new(Code::JSON_NULL_KEY, "JSON documents may not contain NULL member names.")),
        _ if value.collation() == Some(Collation::Binary) => Err(binary_charset()),
        _ => Ok(value.to_string()),
    }
}

/// What the paths from the second argument on lead to: an array, if that can be several values.
fn extract(args: &Args) -> Result<Option<Json>> {
    let parsed = if let Datum::Json(_) = args[0] { None } else { Some(args.document(0)?) };
    let (mut found, mut can_be_several, mut size) = (Vec::new(), args.len() > 2, 0);
    for position in 1..args.len() {
        let path = args.path(position)?;
        can_be_several |= path.has_wildcard();
        // Each path may copy the document, and `**` may do so once for each level.
        size += args[0].byte_count() * if path.0.contains(&Leg::Descendants) { 16 } else { 1 };
        if size > 2 * MAX_ALLOWED_PACKET {
            return super::too_long(args.rules).map(|_| None);
        }
        match (&parsed, &args[0]) {
            (_, Datum::Json(bytes)) => found.append(&mut path.extract(bytes)?),
            (parsed, _) => found.extend(parsed.iter().flat_map(|document| path.find(document)).cloned()),
        }
    }
    Ok(if can_be_several && !found.is_empty() { Some(Json::Array(found)) } else { found.pop() })
}

/// The first argument, or the part of it that the path at `position` leads to.
fn selected(args: &Args, position: usize) -> Result<Option<Json>> {
    let mut document = args.document(0)?;
    Ok(if position < args.len() {
        args.simple_path(position)?.target(&mut document).map(std::mem::take)
    } else {
        Some(document)
    })
}

fn wants_all(args: &Args) -> Result<bool> {
    let message = format!("The oneOrAll argument to {} may take these values: 'one' or 'all'.", args.name());
    match args[1].to_string().to_lowercase().as_str() {
        word @ ("one" | "all") => Ok(word == "all"),
        _ => Err(Error::new(Code::JSON_ONE_OR_ALL, message)),
    }
}

/// The paths of the strings that are LIKE a pattern.
fn search<'a>(args: &Args<'a, '_>) -> Result<Datum<'a>> {
    if args.iter().enumerate().any(|(position, value)| value.is_null() && position != 3) {
        return Ok(Datum::Null);
    }
    let (document, needs_all, pattern) = (args.document(0)?, wants_all(args)?, args[2].to_string());
    let escape = args.get(3).filter(|escape| !escape.is_null()).map_or("\\".into(), Datum::to_string);
    let mut roots = HashSet::<*const Json>::new();
    for position in 4..args.len() {
        roots.extend(args.path(position)?.find(&document).into_iter().map(std::ptr::from_ref));
    }
    let (mut found, mut size, mut pending) = (Vec::new(), 0, vec![(&document, String::from("$"), args.len() <= 4)]);
    while let Some((value, path, is_inside)) = pending.pop().filter(|_| needs_all || found.is_empty()) {
        let is_inside = is_inside || roots.contains(&std::ptr::from_ref(value));
        size += path.len() * (1 + value.children().count());
        match value {
            _ if size > 2 * MAX_ALLOWED_PACKET => return super::too_long(args.rules),
            Json::String(text)
                if is_inside
                    && matches(Collation::Utf8mb4Bin, text.as_bytes(), pattern.as_bytes(), escape.as_bytes())? =>
            {
                found.push(Json::String(path));
            }
            Json::Array(elements) => pending
                .extend(elements.iter().enumerate().rev().map(|(at, it)| (it, format!("{path}[{at}]"), is_inside))),
            Json::Object(members) => {
                pending.extend(members.iter().rev().map(|(key, it)| (it, Path::member_text(&path, key), is_inside)))
            }
            _ => {}
        }
    }
    if found.len() > 1 {
        Json::Array(found).to_value()
    } else {
        found.pop().map_or(Ok(Datum::Null), |only| only.to_value())
    }
}

fn keys(values: &[Json]) -> HashSet<Vec<u8>> {
    values.iter().map(Json::key).collect()
}

fn contains(target: &Json, candidate: &Json) -> bool {
    let is_container = |value: &&Json| matches!(value, Json::Array(_) | Json::Object(_));
    match (target, candidate) {
        (Json::Object(members), Json::Object(wanted)) => {
            wanted.iter().all(|(key, value)| find_key(members, key).is_ok_and(|at| contains(&members[at].1, value)))
        }
        (Json::Array(elements), _) => {
            let (whole, containers) = (keys(elements), elements.iter().filter(is_container).collect::<Vec<_>>());
            let is_inside =
                |wanted| containers.iter().any(|it| discriminant(*it) == discriminant(wanted) && contains(it, wanted));
            candidate
                .as_array()
                .iter()
                .all(|wanted| whole.contains(&wanted.key()) || (is_container(&wanted) && is_inside(wanted)))
        }
        _ => target.key() == candidate.key(),
    }
}

/// A value where argument `number` of `function` must be a document: JSON, or a string that is parsed.
pub fn document(value: &Datum, number: usize, function: impl Display) -> Result<Json> {
    match (value, value.collation()) {
        (Datum::Json(bytes), _) => Json::decode(bytes),
        (_, Some(Collation::Binary)) => Err(binary_charset()),
        (_, Some(collation)) => Json::parse(&collation.charset().decode(&value.bytes())?).map_err(|malformed| {
            let message = |reason| format!("Invalid JSON text in argument {number} to function {function}: {reason}.");
            malformed.into_error(Code::INVALID_JSON_ARGUMENT, message)
        }),
        (_, None) => {
            let message = format!(
                "Invalid data type for JSON data in argument {number} to function {function}; a JSON string or JSON type is required."
            );
            Err(Error::new(Code::INVALID_JSON_TYPE, message))
        }
    }
}

/// A value as a part of a document, where a string stays a string.
pub fn element(source: &Scalar, value: &Datum) -> Result<Json> {
    match (source, value) {
        (Scalar::Call(call), Datum::Int(number)) if call.is_test() => Ok(Json::Bool(*number != 0)),
        (_, Datum::Int(number)) if source.shape(&Context::default()).is_unsigned() => Ok(Json::UInt(*number as u64)),
        _ => Json::from_datum(value),
    }
}
