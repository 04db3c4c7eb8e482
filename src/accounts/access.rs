//! What one session may do, and the errors for what it may not.

use std::cell::{Cell, Ref, RefCell};
use std::sync::Arc;

use super::grants::Grants;
use super::{Account, Accounts, Privileges};
use crate::error::{Code, Error, Result};
use crate::mysql::{Secret, TlsFacts};
use crate::schema::TableName;
use crate::syntax::AccountName;

/// Privileges that a statement needs on a table: all of them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Need {
    pub privileges: Privileges,
    pub table: TableName,
}

/// Who has logged in, as one node tells another.
#[derive(serde::Serialize, serde::Deserialize)]
pub struct Credential {
    pub(super) id: u64,
    pub(super) name: AccountName,
    pub host: String,
    pub(super) tls: Option<TlsFacts>,
}

#[derive(Clone)]
pub struct Access {
    pub(super) accounts: Arc<Accounts>,
    /// The roster's version when `account` was taken from it.
    version: Cell<u64>,
    account: RefCell<Arc<Account>>,
    /// The client's address, for messages.
    host: String,
    pub tls: Option<TlsFacts>,
}

/// Everyone may read it; its rows show only what the reader has a privilege on.
fn is_public(database: &str) -> bool {
    database.eq_ignore_ascii_case("information_schema")
}

impl Access {
    pub fn new(accounts: Arc<Accounts>, account: Arc<Account>, host: String, tls: Option<TlsFacts>) -> Self {
        // No roster has this version, so the first check looks the account up again.
        Self { accounts, version: Cell::new(u64::MAX), account: RefCell::new(account), host, tls }
    }

    /// Root's, among accounts of its own: for tests and benchmarks.
    pub fn unrestricted() -> Self {
        let accounts = Accounts::temporary(Secret::default());
        let root = accounts.root().expect("a new roster has root");
        Self::new(accounts, root, String::new(), None)
    }

    #[inline]
    pub(super) fn account(&self) -> Ref<'_, Arc<Account>> {
        let version = self.accounts.version();
        if version != self.version.get() {
            self.refresh(version);
        }
        self.account.borrow()
    }

    /// A dropped account keeps its name and nothing else.
    #[cold]
    fn refresh(&self, version: u64) {
        let mut account = self.account.borrow_mut();
        match self.accounts.roster().successor(&account) {
            Some(current) => *account = current.clone(),
            None => Arc::make_mut(&mut account).grants = Grants::default(),
        }
        self.version.set(version);
    }

    pub fn credential(&self) -> Credential {
        Credential { id: self.account().id, name: self.name(), host: self.host.clone(), tls: self.tls.clone() }
    }

    /// CURRENT_USER.
    pub fn name(&self) -> AccountName {
        self.account().name.clone()
    }

    #[inline]
    pub fn check(&self, needs: &[Need]) -> Result<()> {
        needs.iter().try_for_each(|need| self.check_table(need.privileges, &need.table))
    }

    #[inline]
    pub fn check_table(&self, wanted: Privileges, table: &TableName) -> Result<()> {
        if self.account().grants.global.contains(wanted) {
            Ok(())
        } else {
            self.check_table_below_global(wanted, table)
        }
    }

    fn check_table_below_global(&self, wanted: Privileges, table: &TableName) -> Result<()> {
        let missing = wanted - self.account().grants.on_table(table);
        if missing.is_empty() || (missing == Privileges::SELECT && is_public(&table.database)) {
            return Ok(());
        }
        Err(self.table_denied(missing, table))
    }

    pub fn check_database(&self, wanted: Privileges, name: &str) -> Result<()> {
        let is_allowed = self.account().grants.on_database(name).contains(wanted);
        if is_allowed { Ok(()) } else { Err(self.database_denied(name)) }
    }

    /// Whether it has one of these global privileges.
    #[inline]
    pub fn has_any(&self, wanted: Privileges) -> bool {
        self.account().grants.global.intersects(wanted)
    }

    /// Error 1227 unless it has one of these global privileges.
    pub fn check_any(&self, wanted: Privileges) -> Result<()> {
        if self.has_any(wanted) {
            return Ok(());
        }
        let message = format!("Access denied; you need (at least one of) the {wanted} privilege(s) for this operation");
        Err(Error::new(Code::PRIVILEGE_NEEDED, message))
    }

    /// Whether it has some privilege on the database or on a table in it.
    fn reaches_database(&self, name: &str) -> bool {
        let grants = &self.account().grants;
        is_public(name)
            || grants.on_database(name).intersects(Privileges::OF_DATABASES - Privileges::GRANT_OPTION)
            || grants.has_tables_in(name)
    }

    /// For USE, and for SHOW statements about one database.
    pub fn check_enters(&self, database: &str) -> Result<()> {
        if self.reaches_database(database) { Ok(()) } else { Err(self.database_denied(database)) }
    }

    /// Whether lists of databases show it.
    pub fn sees_database(&self, name: &str) -> bool {
        self.has_any(Privileges::SHOW_DATABASES) || self.reaches_database(name)
    }

    /// Whether lists of tables show it.
    pub fn sees_table(&self, name: &TableName) -> bool {
        is_public(&name.database)
            || self.account().grants.on_table(name).intersects(Privileges::OF_TABLES - Privileges::GRANT_OPTION)
    }

    /// For SHOW statements about one table.
    pub fn check_sees(&self, table: &TableName) -> Result<()> {
        if self.sees_table(table) { Ok(()) } else { Err(self.table_denied(Privileges::SELECT, table)) }
    }

    #[cold]
    pub(super) fn table_denied(&self, missing: Privileges, table: &TableName) -> Error {
        let client = AccountName { host: self.host.clone(), ..self.name() };
        let message = format!("{missing} command denied to user {client} for table '{:.64}'", table.table);
        Error::new(Code::TABLE_ACCESS_DENIED, message)
    }

    pub(super) fn database_denied(&self, name: &str) -> Error {
        let message = format!("Access denied for user {} to database '{name:.64}'", self.name());
        Error::new(Code::DATABASE_ACCESS_DENIED, message)
    }
}
