//! Statements about accounts and connections: users, grants, KILL, SHOW PROCESSLIST and SHUTDOWN.
//!
//! No error quotes a statement that may hold a password.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::cursor::Cursor;
use super::lexer::Lexer;
use super::{Privileges, choose_database};
use crate::error::{Code, Error, Result};
use crate::mysql::{AuthPlugin, Password, quote_string};
use crate::schema::TableName;

const MAX_USER_CHARS: usize = 32;
const MAX_HOST_CHARS: usize = 255;
/// Each may cost a slow hash.
const MAX_USERS: usize = 100;

/// The first eight change accounts.
const OPENINGS: &[&str] = &[
    "CREATE USER",
    "ALTER USER",
    "DROP USER",
    "RENAME USER",
    "SET PASSWORD",
    "GRANT",
    "REVOKE",
    "FLUSH PRIVILEGES",
    "SHOW GRANTS",
    "SHOW CREATE USER",
    "SHOW PROCESSLIST",
    "SHOW FULL PROCESSLIST",
    "KILL",
    "SHUTDOWN",
];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct AccountName {
    pub user: String,
    /// In lower case.
    pub host: String,
}

impl fmt::Display for AccountName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}", quote_string(&self.user), quote_string(&self.host))
    }
}

/// `None` is CURRENT_USER.
pub type Who = Option<AccountName>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum AccountStatement {
    Create {
        users: Vec<UserSpec>,
        options: UserOptions,
        if_not_exists: bool,
    },
    Alter {
        users: Vec<UserSpec>,
        options: UserOptions,
        if_exists: bool,
    },
    Drop {
        users: Vec<Who>,
        if_exists: bool,
    },
    Rename(Vec<(Who, Who)>),
    Grant {
        privileges: Privileges,
        level: Level,
        users: Vec<Who>,
    },
    /// Without a level: all privileges at all levels.
    Revoke {
        privileges: Privileges,
        level: Option<Level>,
        users: Vec<Who>,
        if_exists: bool,
        ignore_unknown: bool,
    },
    ShowGrants(Who),
    ShowCreateUser(Who),
    FlushPrivileges,
    ShowProcesses {
        full: bool,
    },
    Kill {
        id: u64,
        only_query: bool,
    },
    Shutdown,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UserSpec {
    pub who: Who,
    pub plugin: Option<AuthPlugin>,
    pub secret: Option<GivenSecret>,
    /// `REPLACE 'current password'`.
    pub current: Option<Password>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum GivenSecret {
    Password(Password),
    /// As SHOW CREATE USER gives it.
    Hash(Password),
}

/// `None` leaves a setting as it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct UserOptions {
    pub transport: Option<Transport>,
    pub locked: Option<bool>,
}

/// REQUIRE NONE, SSL or X509.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Transport {
    #[default]
    Plain,
    Tls,
    Certified,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Level {
    Global,
    /// A LIKE pattern.
    Database(String),
    Table(TableName),
}

impl Level {
    /// What can be granted at this level.
    pub fn privileges(&self) -> Privileges {
        match self {
            Self::Global => Privileges::ALL,
            Self::Database(_) => Privileges::OF_DATABASES,
            Self::Table(_) => Privileges::OF_TABLES,
        }
    }
}

/// `None` if `sql` is none of these statements.
pub fn parse_account(sql: &str, database: Option<&str>) -> Result<Option<AccountStatement>> {
    let Some(mut cursor) = Cursor::open(sql, OPENINGS)? else { return Ok(None) };
    cursor.keep_secret();
    let statement = statement(&mut cursor, database)?;
    cursor.expect_end()?;
    Ok(Some(statement))
}

/// Whether a replicated statement is about the source's accounts or roles, in any of MySQL's forms.
pub fn changes_accounts(sql: &[u8]) -> bool {
    let roles = ["CREATE ROLE", "DROP ROLE", "SET DEFAULT ROLE"];
    OPENINGS[..8].iter().chain(&roles).any(|opening| Lexer::new(sql).accept(opening))
}

/// Whether a statement's text must not be shown. It errs on the safe side, as the text may be misspelt.
pub fn may_hold_password(sql: &[u8]) -> bool {
    let about_rows = ["SELECT", "INSERT", "UPDATE", "DELETE", "REPLACE", "CREATE TABLE", "ALTER TABLE"];
    let mentions = |word: &[u8]| sql.windows(word.len()).any(|window| window.eq_ignore_ascii_case(word));
    let is_about_rows = about_rows.iter().any(|verb| Lexer::new(sql).accept(verb));
    // A statement about rows may have a column of such a name, or be followed by another statement.
    let telling: &[&str] = match is_about_rows {
        true => &["IDENTIFIED", "SOURCE_PASS", "MASTER_PASS", "; SET PASS", ";SET PASS", "\nSET PASS"],
        false => &["IDENT", "PAS", " USER "],
    };
    telling.iter().any(|word| mentions(word.as_bytes()))
}

fn statement(cursor: &mut Cursor, database: Option<&str>) -> Result<AccountStatement> {
    Ok(if cursor.accept("CREATE USER") {
        let if_not_exists = cursor.accept("IF NOT EXISTS");
        AccountStatement::Create { users: users(cursor, user_spec)?, options: user_options(cursor)?, if_not_exists }
    } else if cursor.accept("ALTER USER") {
        let if_exists = cursor.accept("IF EXISTS");
        AccountStatement::Alter { users: users(cursor, user_spec)?, options: user_options(cursor)?, if_exists }
    } else if cursor.accept("DROP USER") {
        let if_exists = cursor.accept("IF EXISTS");
        AccountStatement::Drop { users: users(cursor, who)?, if_exists }
    } else if cursor.accept("RENAME USER") {
        let pair = |cursor: &mut Cursor| Ok((who(cursor)?, cursor.expect("TO").and_then(|()| who(cursor))?));
        AccountStatement::Rename(users(cursor, pair)?)
    } else if cursor.accept("SET PASSWORD") {
        let who = if cursor.accept("FOR") { who(cursor)? } else { None };
        cursor.refuse("SET PASSWORD", &["TO RANDOM"])?;
        cursor.expect("=")?;
        let secret = Some(GivenSecret::Password(Password(cursor.string()?)));
        let users = vec![UserSpec { who, plugin: None, secret, current: current_password(cursor)? }];
        AccountStatement::Alter { users, options: UserOptions::default(), if_exists: false }
    } else if cursor.accept("GRANT") {
        let (privileges, level) = privileges_on(cursor, database)?;
        cursor.expect("TO")?;
        let users = users(cursor, who)?;
        let option = if cursor.accept("WITH GRANT OPTION") { Privileges::GRANT_OPTION } else { Privileges::NONE };
        cursor.refuse("GRANT ...", &["AS"])?;
        AccountStatement::Grant { privileges: privileges | option, level, users }
    } else if cursor.accept("REVOKE") {
        let if_exists = cursor.accept("IF EXISTS");
        let (privileges, level) = if cursor.accept_any(&["ALL , GRANT OPTION", "ALL PRIVILEGES , GRANT OPTION"]) {
            (Privileges::ALL, None)
        } else {
            privileges_on(cursor, database).map(|(privileges, level)| (privileges, Some(level)))?
        };
        cursor.expect("FROM")?;
        let (users, ignore_unknown) = (users(cursor, who)?, cursor.accept("IGNORE UNKNOWN USER"));
        AccountStatement::Revoke { privileges, level, users, if_exists, ignore_unknown }
    } else if cursor.accept("SHOW GRANTS") {
        let who = if cursor.accept("FOR") { who(cursor)? } else { None };
        cursor.refuse("SHOW GRANTS ...", &["USING"])?;
        AccountStatement::ShowGrants(who)
    } else if cursor.accept("SHOW CREATE USER") {
        AccountStatement::ShowCreateUser(who(cursor)?)
    } else if cursor.accept("FLUSH PRIVILEGES") {
        AccountStatement::FlushPrivileges
    } else if cursor.accept("KILL") {
        let only_query = !cursor.accept("CONNECTION") && cursor.accept("QUERY");
        let not_a_number = |_| Error::unsupported("KILL with anything but a number");
        AccountStatement::Kill { id: cursor.number().map_err(not_a_number)?, only_query }
    } else if cursor.accept("SHUTDOWN") {
        AccountStatement::Shutdown
    } else {
        cursor.expect("SHOW")?;
        let full = cursor.accept("FULL");
        cursor.expect("PROCESSLIST")?;
        AccountStatement::ShowProcesses { full }
    })
}

fn users<'a, T>(cursor: &mut Cursor<'a>, item: impl FnMut(&mut Cursor<'a>) -> Result<T>) -> Result<Vec<T>> {
    let too_many = || Error::unsupported(format_args!("over {MAX_USERS} accounts in one statement"));
    Some(cursor.list(item)?).filter(|users| users.len() <= MAX_USERS).ok_or_else(too_many)
}

fn who(cursor: &mut Cursor) -> Result<Who> {
    if cursor.accept_any(&["CURRENT_USER ( )", "CURRENT_USER", "USER ( )"]) {
        return Ok(None);
    }
    let user = cursor.word_or_string()?;
    let host = cursor.accept_at_name()?.map_or("%".into(), |host| host.to_lowercase());
    for (text, what, limit) in [(&user, "user name", MAX_USER_CHARS), (&host, "host name", MAX_HOST_CHARS)] {
        if text.chars().count() > limit {
            let message = format!("String '{text:.70}' is too long for {what} (should be no longer than {limit})");
            return Err(Error::new(Code::STRING_TOO_LONG, message));
        }
    }
    Ok(Some(AccountName { user, host: if host.is_empty() { "%".into() } else { host } }))
}

fn user_spec(cursor: &mut Cursor) -> Result<UserSpec> {
    let mut spec = UserSpec { who: who(cursor)?, plugin: None, secret: None, current: None };
    if cursor.accept("IDENTIFIED") {
        if cursor.accept("WITH") {
            let name = cursor.word_or_string()?;
            // The name is not repeated: WITH 'password' is a common slip.
            let unknown =
                || Error::new(Code::UNKNOWN_PLUGIN, "The plugin is not loaded; see the manual for those that are");
            spec.plugin = Some(AuthPlugin::named(name.as_bytes()).ok_or_else(unknown)?);
        }
        cursor.refuse("IDENTIFIED", &["BY RANDOM PASSWORD"])?;
        if spec.plugin.is_some() && cursor.accept("AS") {
            spec.secret = Some(GivenSecret::Hash(Password(cursor.string()?)));
        } else if spec.plugin.is_none() || cursor.sees("BY") {
            cursor.expect("BY")?;
            spec.secret = Some(GivenSecret::Password(Password(cursor.string()?)));
            spec.current = current_password(cursor)?;
        }
    }
    cursor.refuse("", &["DISCARD OLD PASSWORD", "AND IDENTIFIED", "DEFAULT ROLE"])?;
    Ok(spec)
}

fn current_password(cursor: &mut Cursor) -> Result<Option<Password>> {
    let current = cursor.accept("REPLACE").then(|| cursor.string().map(Password)).transpose()?;
    cursor.refuse("", &["RETAIN CURRENT PASSWORD"])?;
    Ok(current)
}

fn user_options(cursor: &mut Cursor) -> Result<UserOptions> {
    // These ask for what holds anyway.
    let defaults = [
        "PASSWORD EXPIRE DEFAULT",
        "PASSWORD EXPIRE NEVER",
        "PASSWORD HISTORY DEFAULT",
        "PASSWORD REUSE INTERVAL DEFAULT",
        "PASSWORD REQUIRE CURRENT DEFAULT",
        "PASSWORD REQUIRE CURRENT OPTIONAL",
    ];
    let transports = [("NONE", Transport::Plain), ("SSL", Transport::Tls), ("X509", Transport::Certified)];
    let mut options = UserOptions::default();
    if cursor.accept("REQUIRE") {
        cursor.refuse("REQUIRE", &["SUBJECT", "ISSUER", "CIPHER"])?;
        let found = transports.into_iter().find(|(word, _)| cursor.accept(word));
        options.transport = Some(found.ok_or_else(|| cursor.syntax_error())?.1);
    }
    loop {
        if cursor.accept("ACCOUNT LOCK") {
            options.locked = Some(true);
        } else if cursor.accept("ACCOUNT UNLOCK") {
            options.locked = Some(false);
        } else if !cursor.accept_any(&defaults) {
            break;
        }
    }
    if cursor.sees("WITH") {
        return Err(Error::unsupported("resource limits for accounts"));
    }
    cursor.refuse("", &["PASSWORD EXPIRE", "PASSWORD HISTORY", "PASSWORD REUSE", "PASSWORD REQUIRE"])?;
    cursor.refuse("", &["FAILED_LOGIN_ATTEMPTS", "PASSWORD_LOCK_TIME", "COMMENT", "ATTRIBUTE"])?;
    Ok(options)
}

/// `privilege, ... ON level`.
fn privileges_on(cursor: &mut Cursor, database: Option<&str>) -> Result<(Privileges, Level)> {
    cursor.refuse("GRANT", &["PROXY"])?;
    let listed = match cursor.accept_any(&["ALL PRIVILEGES", "ALL"]) {
        true => None,
        false => Some(cursor.list(privilege)?.into_iter().fold(Privileges::NONE, |all, one| all | one)),
    };
    cursor.expect("ON")?;
    let level = level(cursor, database)?;
    let privileges = listed.unwrap_or(level.privileges() - Privileges::GRANT_OPTION);
    let misplaced = privileges - level.privileges();
    let (code, message) = match level {
        _ if misplaced.is_empty() => return Ok((privileges, level)),
        _ if !Privileges::STATIC.contains(misplaced) => {
            (Code::WRONG_PRIVILEGE_LEVEL, format!("Illegal privilege level specified for {misplaced}"))
        }
        Level::Table(_) => (Code::WRONG_TABLE_GRANT, format!("Illegal GRANT/REVOKE command: {misplaced} on a table")),
        _ => (Code::WRONG_USAGE, "Incorrect usage of DB GRANT and GLOBAL PRIVILEGES".into()),
    };
    Err(Error::new(code, message))
}

fn privilege(cursor: &mut Cursor) -> Result<Privileges> {
    let named = Privileges::ALL.names().filter(|name| cursor.sees(name)).max_by_key(|name| name.len());
    match named.filter(|name| cursor.accept(name)).and_then(Privileges::named) {
        Some(_) if cursor.sees("(") => Err(Error::unsupported("privileges on columns")),
        Some(privilege) => Ok(privilege),
        None if cursor.accept("USAGE") => Ok(Privileges::NONE),
        None => match cursor.word_or_string()? {
            _ if cursor.sees("ON") || cursor.sees(",") => Err(cursor.syntax_error()),
            _ => Err(Error::unsupported("roles")),
        },
    }
}

fn level(cursor: &mut Cursor, current: Option<&str>) -> Result<Level> {
    cursor.refuse("GRANT ... ON", &["FUNCTION", "PROCEDURE"])?;
    cursor.accept("TABLE");
    if cursor.accept("* . *") {
        return Ok(Level::Global);
    }
    if cursor.accept("*") {
        return Ok(Level::Database(choose_database(None, current)?.into()));
    }
    let first = cursor.database_name()?;
    Ok(if cursor.accept(". *") {
        Level::Database(first)
    } else if cursor.accept(".") {
        Level::Table(TableName::new(first, cursor.word_or_string()?))
    } else {
        Level::Table(TableName::new(choose_database(None, current)?, first))
    })
}
