//! Partial JSON updates, which log edits in place of a document.
//!
//! ```text
//! edit = operation u8 | path, length-encoded | but for a removal, the binary value, length-encoded
//! ```

use crate::error::{Code, Error, Result};
use crate::mysql::Reader;
use crate::value::Json;
use crate::value::json::{Leg, Path, find_key};

const REPLACE: u8 = 0;
const INSERT: u8 = 1;
const REMOVE: u8 = 2;

/// Both documents are in the binary form.
pub(super) fn edit(document: Option<&[u8]>, edits: &[u8]) -> Result<Vec<u8>> {
    let edited = || {
        let (mut document, mut edits, mut out) = (Json::decode(document?).ok()?, Reader(edits), Vec::new());
        while !edits.is_empty() {
            edit_once(&mut document, &mut edits)?;
        }
        document.encode(&mut out).ok().map(|()| out)
    };
    edited().ok_or_else(|| Error::new(Code::JSON_DIFF_FAILED, "Could not apply JSON diff: the document here differs"))
}

fn edit_once(document: &mut Json, edits: &mut Reader) -> Option<()> {
    /// MySQL's limit. Checked for each edit, so that many cannot nest a document deeper than the stack allows.
    const MAX_DEPTH: usize = 100;
    let operation = edits.u8().ok()?;
    let path = Path::parse(str::from_utf8(edits.counted().ok()?).ok()?).ok().filter(|path| !path.has_wildcard())?;
    let value = if operation == REMOVE { Json::Null } else { Json::decode(edits.counted().ok()?).ok()? };
    if path.0.len() + value.depth() > MAX_DEPTH {
        return None;
    }
    if operation == REPLACE {
        *path.target(document)? = value;
        return Some(());
    }
    match (operation, path.parent(document)?) {
        (INSERT, (Json::Object(members), Leg::Member(key))) => {
            members.insert(find_key(members, key).err()?, (key.clone(), value));
        }
        (INSERT, (Json::Array(elements), Leg::Cell(index))) => elements.insert(index.nearest(elements.len()), value),
        (REMOVE, (Json::Object(members), Leg::Member(key))) => drop(members.remove(find_key(members, key).ok()?)),
        (REMOVE, (Json::Array(elements), Leg::Cell(index))) => drop(elements.remove(index.within(elements.len())?)),
        _ => return None,
    }
    Some(())
}
