//! Table options, as CREATE TABLE and ALTER TABLE spell them.

use super::cursor::Cursor;
use super::ddl_key;
use super::ddl_type::CollationChoice;
use crate::error::{Code, Error, Result};
use crate::schema::{EngineName, TableDef};
use crate::value::SqlMode;

const MAX_COMMENT_CHARS: usize = 2048;
/// They tune the files and statistics of MySQL's engines, and no statement's answer depends on them.
const HINTS: &[&str] = &[
    "MAX_ROWS",
    "MIN_ROWS",
    "AVG_ROW_LENGTH",
    "PACK_KEYS",
    "CHECKSUM",
    "DELAY_KEY_WRITE",
    "STATS_PERSISTENT",
    "STATS_AUTO_RECALC",
    "STATS_SAMPLE_PAGES",
];
const ROW_FORMATS: &[&str] = &["DYNAMIC", "COMPACT", "COMPRESSED", "REDUNDANT", "FIXED"];
pub(super) const STORAGES: &[&str] = &["DISK", "MEMORY"];
/// They have no transactions.
const OTHER_ENGINES: &str = "MyISAM MEMORY HEAP CSV ARCHIVE";
/// They keep their rows elsewhere or nowhere, so no other engine can stand in.
const ROWLESS_ENGINES: &str = "BLACKHOLE MERGE MRG_MYISAM FEDERATED";
/// What NDB reads in a comment after NDB_TABLE= or NDB_COLUMN=. They say where and how rows are kept, not which.
const NDB_SETTINGS: &str =
    "NOLOGGING READ_BACKUP FULLY_REPLICATED PARTITION_BALANCE MAX_BLOB_PART_SIZE BLOB_INLINE_SIZE";

#[derive(Default)]
pub(super) struct TableOptions {
    pub collation: CollationChoice,
    pub auto_increment: Option<u64>,
    engine: Option<EngineName>,
    is_substituted: bool,
    comment: Option<String>,
    row_format: Option<Option<String>>,
    storage: Option<String>,
}

impl TableOptions {
    /// Takes one option, if one comes next.
    pub fn accept(&mut self, cursor: &mut Cursor, mode: SqlMode) -> Result<bool> {
        let mut option = |names: &[&str]| {
            let found = cursor.accept_any(names);
            if found {
                cursor.accept("=");
            }
            found
        };
        if option(&["ENGINE"]) {
            let name = cursor.word_or_string()?;
            match find_engine(&name) {
                Ok(engine) => self.engine = Some(engine),
                Err(error) if mode.has(SqlMode::NO_ENGINE_SUBSTITUTION) || is_any(ROWLESS_ENGINES, &name) => {
                    return Err(error);
                }
                Err(_) => self.is_substituted = true,
            }
        } else if option(&["AUTO_INCREMENT"]) {
            self.auto_increment = Some(cursor.number::<u64>()?.max(1));
        } else if option(&["COMMENT"]) {
            self.comment = Some(ddl_key::comment(cursor, MAX_COMMENT_CHARS, Code::TABLE_COMMENT_TOO_LONG)?);
        } else if option(&["ROW_FORMAT"]) {
            let format = label(cursor, ROW_FORMATS)?;
            if format.as_ref().is_some_and(|format| format != "DYNAMIC") {
                cursor.log_last_as("DEFAULT");
            }
            self.row_format = Some(format);
        } else if option(&["KEY_BLOCK_SIZE"]) {
            cursor.number::<u64>()?;
            cursor.log_last_as("0");
        } else if option(HINTS) {
            if !cursor.accept("DEFAULT") {
                cursor.number::<u64>()?;
            }
        } else if option(&["ENCRYPTION"]) {
            no_encryption(cursor)?;
        } else if cursor.accept("STORAGE") {
            if cursor.sees("DEFAULT") {
                return Err(cursor.syntax_error());
            }
            self.storage = label(cursor, STORAGES)?;
        } else if cursor.accept("DEFAULT") {
            return self.collation.accept_option(cursor)?.then_some(true).ok_or_else(|| cursor.syntax_error());
        } else {
            let elsewhere = ["TABLESPACE", "DATA DIRECTORY", "INDEX DIRECTORY", "COMPRESSION", "UNION"];
            cursor.refuse("the table option", &elsewhere)?;
            return self.collation.accept_option(cursor);
        }
        Ok(true)
    }

    pub fn apply(&self, def: &mut TableDef) -> Result<()> {
        def.collation = self.collation.resolve(def.collation)?;
        def.first_auto_increment = self.auto_increment.unwrap_or(def.first_auto_increment);
        let is_named = self.is_substituted && def.labels.engine == EngineName::Unnamed;
        def.labels.engine = self.engine.unwrap_or(if is_named { EngineName::InnoDb } else { def.labels.engine });
        def.labels.storage = self.storage.clone().or(def.labels.storage.take());
        self.comment.iter().for_each(|comment| def.labels.comment.clone_from(comment));
        self.row_format.iter().for_each(|format| def.labels.row_format.clone_from(format));
        Ok(())
    }
}

/// One of `words`, or `None` for DEFAULT.
pub(super) fn label(cursor: &mut Cursor, words: &[&str]) -> Result<Option<String>> {
    match words.iter().find(|word| cursor.accept(word)) {
        Some(&word) => Ok(Some(word.into())),
        None => cursor.expect("DEFAULT").map(|()| None),
    }
}

fn is_any(names: &str, name: &str) -> bool {
    names.split(' ').any(|known| known.eq_ignore_ascii_case(name))
}

/// Refuses the settings in a comment that may change what a table holds, such as RonDB's TTL.
pub(super) fn check_ndb_settings(comment: &str) -> Result<()> {
    let lists = ["NDB_TABLE=", "NDB_COLUMN="].into_iter().filter_map(|lead| Some((lead, comment.split_once(lead)?.1)));
    for (lead, rest) in lists {
        let settings = rest.split(char::is_whitespace).next().unwrap_or_default().split_terminator(',');
        let mut names = settings.map(|setting| setting.split_once('=').map_or(setting, |(name, _)| name));
        if let Some(name) = names.find(|name| !is_any(NDB_SETTINGS, name)) {
            return Err(Error::unsupported(format_args!("{lead}{name:.64} in a comment")));
        }
    }
    Ok(())
}

pub fn find_engine(name: &str) -> Result<EngineName> {
    let is_any = |names: &str| is_any(names, name);
    if is_any("InnoDB") {
        Ok(EngineName::InnoDb)
    } else if is_any("NDB NDBCLUSTER") {
        Ok(EngineName::Ndb)
    } else if is_any(OTHER_ENGINES) || is_any(ROWLESS_ENGINES) {
        Err(Error::unsupported(format_args!("ENGINE={name}")))
    } else {
        Err(Error::new(Code::UNKNOWN_ENGINE, format!("Unknown storage engine '{name:.64}'")))
    }
}

/// The string after ENCRYPTION.
pub(super) fn no_encryption(cursor: &mut Cursor) -> Result<()> {
    cursor.string()?.eq_ignore_ascii_case("N").then_some(()).ok_or_else(|| Error::unsupported("ENCRYPTION"))
}
