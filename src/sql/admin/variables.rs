//! Reading and setting system variables. `variable_table` says which there are.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::variable_table::{Home, Reading, SWITCH_SETTINGS, VARIABLES, Variable};
use super::{Admin, Reader};
use crate::binlog::ReplicaGtids;
use crate::error::{Code, Error, Result};
use crate::schema::EngineName;
use crate::txn::TxnOptions;
use crate::value::{Charset, Collation, Rules, Settings, SqlMode, Value, Zone};

/// MySQL's variables that change what a session's statements do, and that Epochline lacks.
const UNSUPPORTED: &[&str] =
    &["identity", "insert_id", "last_insert_id", "rand_seed1", "rand_seed2", "regexp_stack_limit", "regexp_time_limit"];

/// `@@name`, `@@SESSION.name` or `@@GLOBAL.name`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Default,
    Session,
    Global,
}

/// A session's variables.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Variables {
    pub autocommit: bool,
    pub sql_log_bin: bool,
    /// `innodb_lock_wait_timeout`.
    pub lock_wait: Duration,
    /// `net_write_timeout`.
    pub write_timeout: Duration,
    /// `net_read_timeout`: for each piece of a file that the client sends.
    pub read_timeout: Duration,
    pub wait_timeout: Duration,
    pub interactive_timeout: Duration,
    pub client_charset: Charset,
    /// `None` sends text as it is stored.
    pub results_charset: Option<Charset>,
    pub connection_collation: Collation,
    pub sql_mode: SqlMode,
    /// At least 1, as is the offset.
    pub auto_increment_increment: u64,
    pub auto_increment_offset: u64,
    /// Of the last SET PERSIST of those two that it has taken over.
    pub numbering_version: u32,
    /// `ndb_log_exclusive_reads`.
    pub log_exclusive_reads: bool,
    /// Whether notes count as warnings.
    pub sql_notes: bool,
    /// There are no foreign keys to check.
    pub foreign_key_checks: bool,
    /// In MySQL too, switching it off only permits the engine to skip checks.
    pub unique_checks: bool,
    /// `transaction_isolation`, which is otherwise READ COMMITTED.
    pub repeatable_read: bool,
    /// `transaction_read_only`.
    pub read_only_transactions: bool,
    pub group_concat_max_len: u64,
    pub sql_select_limit: u64,
    pub time_zone: Zone,
    /// The default for new databases.
    pub server_collation: Collation,
    pub default_engine: EngineName,
    pub replica_gtids: ReplicaGtids,
    /// If the client is a MySQL replica.
    pub mysqld_version: Option<(u32, u32)>,
    pub require_primary_key: bool,
    /// `lock_wait_timeout`.
    pub ddl_wait: Duration,
    /// The variables of `Home::Hint` that were set.
    pub hints: BTreeMap<String, u64>,
    /// `timestamp`, in microseconds.
    pub clock: Option<i64>,
    /// `@name`s, in lower case.
    pub user: HashMap<String, Value>,
}

impl Default for Variables {
    fn default() -> Self {
        let TxnOptions { log_bin, lock_wait, .. } = TxnOptions::default();
        Self {
            autocommit: true,
            sql_log_bin: log_bin,
            repeatable_read: false,
            read_only_transactions: false,
            group_concat_max_len: 1024,
            sql_select_limit: u64::MAX,
            lock_wait,
            write_timeout: Duration::from_secs(60),
            read_timeout: Duration::from_secs(30),
            wait_timeout: Duration::from_hours(8),
            interactive_timeout: Duration::from_hours(8),
            client_charset: Charset::Utf8mb4,
            results_charset: Some(Charset::Utf8mb4),
            connection_collation: Collation::Utf8mb4AiCi,
            sql_mode: SqlMode::DEFAULT,
            auto_increment_increment: 1,
            auto_increment_offset: 1,
            numbering_version: 0,
            log_exclusive_reads: false,
            sql_notes: true,
            foreign_key_checks: true,
            unique_checks: true,
            time_zone: Zone::default(),
            server_collation: Collation::Utf8mb4AiCi,
            default_engine: EngineName::default(),
            replica_gtids: ReplicaGtids::default(),
            mysqld_version: None,
            require_primary_key: false,
            ddl_wait: Duration::from_hours(365 * 24),
            hints: BTreeMap::new(),
            clock: None,
            user: HashMap::new(),
        }
    }
}

impl Variables {
    pub fn takes_gtids(&self) -> bool {
        self.mysqld_version.is_some_and(|version| self.replica_gtids.are_for(version))
    }

    pub fn settings(&self) -> Settings {
        let Self { sql_mode: mode, connection_collation: collation, sql_notes: keeps_notes, clock, .. } = *self;
        Settings { zone: self.time_zone.clone(), mode, collation, keeps_notes, clock }
    }
}

impl Admin {
    pub fn session_variables(&self) -> Variables {
        self.defaults.lock().clone()
    }

    pub fn get(&self, session: &Variables, scope: Scope, name: &str) -> Result<Value> {
        let wrong_scope =
            |kind| Err(Error::new(Code::WRONG_VARIABLE_SCOPE, format!("Variable '{name}' is a {kind} variable")));
        let Some(variable) = find(name) else {
            let value = self.setting(name)?;
            return if scope == Scope::Session { wrong_scope("GLOBAL") } else { Ok(value.clone()) };
        };
        match (scope, variable.scope) {
            (Scope::Session, Scope::Global) => wrong_scope("GLOBAL"),
            (Scope::Global, Scope::Session) => wrong_scope("SESSION"),
            _ if variable.name == "gtid_mode" && session.takes_gtids() => Ok(Value::text("ON")),
            (Scope::Global, _) => Ok(self.read(variable, &self.defaults.lock())?.into_value()),
            _ => Ok(self.read(variable, session)?.into_value()),
        }
    }

    /// A `value` of `None` is DEFAULT.
    pub fn set(&self, session: &mut Variables, scope: Scope, name: &str, value: Option<Value>) -> Result<()> {
        let refuse = |code, reason| Err(Error::new(code, format!("Variable '{name}' is a {reason}")));
        let read_only = || refuse(Code::WRONG_VARIABLE_SCOPE, "read only variable");
        if value.is_none() && name.eq_ignore_ascii_case("collation_database") {
            return Ok(());
        }
        let Some(variable) = find(name) else { return self.setting(name).and_then(|_| read_only()) };
        self.refresh_numbering(session);
        let global = scope == Scope::Global;
        let given = |value| Assignment { name: variable.name, value };
        match &variable.home {
            Home::ReadOnly(_) => read_only(),
            _ if global && variable.scope == Scope::Session => {
                refuse(Code::SESSION_VARIABLE, "SESSION variable and can't be used with SET GLOBAL")
            }
            _ if !global && variable.scope == Scope::Global => {
                refuse(Code::GLOBAL_VARIABLE, "GLOBAL variable and should be set with SET GLOBAL")
            }
            Home::Fixed(fixed) => value.map_or(Ok(()), |value| given(value).must_equal(fixed)),
            &Home::Hint(default) => {
                let mut defaults = self.defaults.lock();
                let inherited = defaults.hints.get(variable.name).copied().filter(|_| !global).unwrap_or(default);
                let number = value.map_or(Ok(inherited), |value| given(value).number(0, u64::MAX))?;
                if global { &mut defaults.hints } else { &mut session.hints }.insert(variable.name.into(), number);
                Ok(())
            }
            Home::Session { get, set } if global => {
                set(&mut self.defaults.lock(), &given(value.unwrap_or_else(|| get(&Variables::default()).into_value())))
            }
            Home::Session { get, set } => {
                set(session, &given(value.unwrap_or_else(|| get(&self.defaults.lock()).into_value())))
            }
            &Home::Binlog { default, range: (min, max), cell } => {
                let number = value.map_or(Ok(default), |value| given(value).number(min, max))?;
                cell(&self.binlog()?.tuning).store(number, Relaxed);
                Ok(())
            }
            Home::Server { set, .. } => set(self, value.map_or(Ok(false), |value| given(value).switch())?),
            Home::ConflictRole => self.change_conflict_role(&value.map_or("NONE".into(), |value| value.to_string())),
            Home::Note(cell) => {
                *cell(self).lock() = value.map_or(Ok(String::new()), |value| given(value).text())?;
                Ok(())
            }
            Home::Replica { default, set, .. } => {
                set(&self.replica()?.tuning, &given(value.unwrap_or_else(|| default.clone().into_value())))
            }
        }
    }

    /// A database's default collation, or else the server's.
    pub fn database_collation(&self, database: Option<&str>, session: &Variables) -> Collation {
        let catalog = self.engine.catalog();
        database.and_then(|name| catalog.database(name)).map_or(session.server_collation, |it| it.collation)
    }

    /// The rows of SHOW VARIABLES, by name.
    pub(super) fn list_variables(&self, reader: Reader, global: bool) -> BTreeMap<&'static str, String> {
        let defaults = self.session_variables();
        let session = if global { &defaults } else { reader.variables };
        let collation = self.database_collation(reader.database.filter(|_| !global), session);
        let of_database =
            [("collation_database", collation.name()), ("character_set_database", collation.charset().name())];
        let settings = self.settings.iter().map(|(name, value)| match value {
            Value::Int(on) if SWITCH_SETTINGS.contains(name) => (*name, Reading::Switch(*on != 0).shown()),
            Value::Null => (*name, Reading::Null.shown()),
            _ => (*name, value.to_string()),
        });
        let listed = VARIABLES.iter().filter(|variable| !global || variable.scope != Scope::Session);
        settings
            .chain(of_database.map(|(name, value)| (name, value.into())))
            .chain(listed.filter_map(|it| Some((it.name, self.read(it, session).ok()?.shown()))))
            .collect()
    }

    fn read(&self, variable: &Variable, session: &Variables) -> Result<Reading> {
        Ok(match variable.home {
            Home::ReadOnly(get) => get(self),
            // Change-capture tools ask this before they rely on whole rows.
            Home::Fixed(_) if variable.name == "binlog_row_image" && !self.engine.log.format.has_full_images() => {
                Reading::Text("MINIMAL")
            }
            Home::Fixed(ref fixed) => fixed.clone(),
            Home::Session { get, .. } => get(session),
            Home::Hint(default) => Reading::Number(session.hints.get(variable.name).copied().unwrap_or(default)),
            Home::Binlog { cell, .. } => {
                self.binlog.as_ref().map_or(Reading::Null, |binlog| Reading::Number(cell(&binlog.tuning).load(Relaxed)))
            }
            Home::Server { get, .. } => Reading::Switch(get(self)),
            Home::ConflictRole => Reading::Text(self.conflict_role().name()),
            Home::Note(cell) => Reading::Owned(cell(self).lock().clone()),
            Home::Replica { get, .. } => get(&self.replica()?.tuning),
        })
    }

    fn setting(&self, name: &str) -> Result<&Value> {
        let found = self.settings.iter().find(|(setting, _)| setting.eq_ignore_ascii_case(name));
        let unknown = || match UNSUPPORTED.iter().find(|known| known.eq_ignore_ascii_case(name)) {
            Some(known) => Error::unsupported(format_args!("the variable {known}")),
            None => Error::new(Code::UNKNOWN_VARIABLE, format!("Unknown system variable '{name:.64}'")),
        };
        found.map(|(_, value)| value).ok_or_else(unknown)
    }
}

/// The variables that can be given as options, unless an option of the same name comes first.
pub fn startup_variables() -> impl Iterator<Item = &'static str> {
    let fits = |it: &&Variable| it.scope != Scope::Session && matches!(it.home, Home::Fixed(_) | Home::Session { .. });
    VARIABLES.iter().filter(fits).map(|variable| variable.name)
}

/// Whether SET GLOBAL would take the value as it is, asked before there is a server.
pub fn check_startup_value(name: &'static str, value: &Value) -> Result<()> {
    let (given, mut variables) = (Assignment { name, value: value.clone() }, Variables::default());
    match find(name).map(|variable| &variable.home) {
        Some(Home::Fixed(fixed)) => given.must_equal(fixed),
        Some(Home::Session { get, set }) => match set(&mut variables, &given).map(|()| get(&variables))? {
            Reading::Number(taken) if *value != Value::Int(taken.into()) => {
                Err(Error::new(Code::WRONG_VARIABLE_VALUE, format!("{value} is out of range; the nearest is {taken}")))
            }
            _ => Ok(()),
        },
        _ => Err(given.wrong_value()),
    }
}

fn find(name: &str) -> Option<&'static Variable> {
    VARIABLES.iter().find(|variable| variable.name.eq_ignore_ascii_case(name))
}

/// The right-hand side of a SET, with the checks that MySQL makes for each type of variable.
pub(super) struct Assignment {
    name: &'static str,
    value: Value,
}

impl Assignment {
    pub fn is_null(&self) -> bool {
        self.value.is_null()
    }

    pub fn switch(&self) -> Result<bool> {
        if let Value::Int(number @ (0 | 1)) = self.value {
            return Ok(number == 1);
        }
        match self.text()?.to_ascii_uppercase().as_str() {
            "ON" | "TRUE" => Ok(true),
            "OFF" | "FALSE" => Ok(false),
            _ => Err(self.wrong_value()),
        }
    }

    /// As in MySQL, a number outside the range becomes the nearest one inside.
    pub fn number(&self, min: u64, max: u64) -> Result<u64> {
        match self.value {
            Value::Int(number) => Ok(number.clamp(min.into(), max.into()) as u64),
            _ => Err(self.wrong_type()),
        }
    }

    /// Microseconds since 1970, given in seconds. Zero is none.
    pub fn moment(&self) -> Result<Option<i64>> {
        self.value.is_number().then_some(()).ok_or_else(|| self.wrong_type())?;
        match self.value.to_micros(Rules::LENIENT)?.0 {
            0 => Ok(None),
            micros @ 1_000_000..=32_536_771_199_999_999 => Ok(Some(micros as i64)),
            _ => Err(self.wrong_value()),
        }
    }

    pub fn text(&self) -> Result<String> {
        match self.value {
            Value::Text(..) => Ok(self.value.to_string()),
            Value::Int(number) => {
                u64::try_from(number).ok().and_then(|it| self.name_of(it)).ok_or_else(|| self.wrong_value())
            }
            Value::Null => Err(self.wrong_value()),
            _ => Err(self.wrong_type()),
        }
    }

    /// Some variables also take their values by number.
    fn name_of(&self, number: u64) -> Option<String> {
        let id = u16::try_from(number).ok();
        Some(match (self.name, number) {
            ("sql_mode", _) => Some(SqlMode(number).to_string())
                .filter(|names| SqlMode::parse(names).is_ok_and(|mode| mode.0 == number))?,
            ("lc_time_names", 0) => "en_US".into(),
            ("completion_type", 0) => "NO_CHAIN".into(),
            ("completion_type", 1) => "CHAIN".into(),
            ("completion_type", 2) => "RELEASE".into(),
            (name, _) if name.starts_with("character_set_") => Charset::from_collation_id(id?)?.name().into(),
            // As with SET NAMES, a collation that Epochline lacks gives way to the usual one of its character set.
            ("collation_connection", _) => Collation::from_id(id?)
                .or(Charset::from_collation_id(id?).map(Charset::literal_collation))?
                .name()
                .into(),
            (name, _) if name.contains("collation") => Collation::from_id(id?)?.name().into(),
            _ => return None,
        })
    }

    pub fn must_equal(&self, fixed: &Reading) -> Result<()> {
        let equal = match *fixed {
            Reading::Switch(on) => self.switch()? == on,
            Reading::Number(number) => self.number(0, u64::MAX)? == number,
            Reading::Null => self.is_null(),
            Reading::Text(_) | Reading::Owned(_) => self.text()?.eq_ignore_ascii_case(&fixed.clone().shown()),
        };
        if equal {
            Ok(())
        } else {
            Err(Error::unsupported(format_args!("{} = {:.200}", self.name, self.value.to_string())))
        }
    }

    pub fn wrong_value(&self) -> Error {
        let message =
            format!("Variable '{}' can't be set to the value of '{:.200}'", self.name, self.value.to_string());
        Error::new(Code::WRONG_VARIABLE_VALUE, message)
    }

    fn wrong_type(&self) -> Error {
        Error::new(Code::WRONG_VARIABLE_TYPE, format!("Incorrect argument type to variable '{}'", self.name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::txn::Engine;

    fn admin() -> Admin {
        Admin::new(Engine::temporary(1), None, None, vec![("server_id", Value::Int(7))])
    }

    #[test]
    fn a_global_value_reaches_new_sessions_and_default() {
        let admin = admin();
        let mut session = admin.session_variables();
        admin.set(&mut session, Scope::Global, "INNODB_lock_wait_timeout", Some(Value::Int(0))).unwrap();
        assert_eq!(session.lock_wait.as_secs(), 50);
        assert_eq!(admin.session_variables().lock_wait.as_secs(), 1);
        admin.set(&mut session, Scope::Default, "innodb_lock_wait_timeout", None).unwrap();
        assert_eq!(admin.get(&session, Scope::Session, "innodb_lock_wait_timeout"), Ok(Value::Int(1)));
    }

    #[test]
    fn every_variable_can_be_set_to_what_it_reads_or_is_read_only() {
        let admin = admin();
        let mut session = admin.session_variables();
        for variable in VARIABLES.iter().filter(|variable| {
            !matches!(variable.home, Home::Replica { .. } | Home::Binlog { .. } | Home::ConflictRole)
        }) {
            let value = admin.get(&session, variable.scope, variable.name).unwrap();
            let outcome = admin.set(&mut session, variable.scope, variable.name, Some(value));
            assert_eq!(outcome.is_err(), matches!(variable.home, Home::ReadOnly(_)), "{}", variable.name);
        }
    }

    #[test]
    fn refuses_wrong_scopes_and_values() {
        let admin = admin();
        let mut session = admin.session_variables();
        for (scope, name, value, code) in [
            (Scope::Default, "nope", Value::Int(1), 1193),
            (Scope::Global, "sql_log_bin", Value::Int(0), 1228),
            (Scope::Default, "replica_allow_batching", Value::Int(0), 1229),
            (Scope::Default, "autocommit", Value::Int(2), 1231),
            (Scope::Default, "innodb_lock_wait_timeout", Value::text("1"), 1232),
            (Scope::Default, "transaction_isolation", Value::text("SERIALIZABLE"), 1235),
            (Scope::Default, "sql_mode", Value::text("ANSI_QUOTES"), 1235),
            (Scope::Default, "character_set_client", Value::text("gbk"), 1235),
            (Scope::Global, "server_id", Value::Int(8), 1238),
        ] {
            assert_eq!(admin.set(&mut session, scope, name, Some(value)).unwrap_err().code().0, code, "{name}");
        }
        assert_eq!(admin.get(&session, Scope::Session, "version").unwrap_err().code().0, 1238);
    }
}
