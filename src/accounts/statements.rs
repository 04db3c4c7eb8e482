//! The statements that change accounts. Each holds for all the accounts that it names, or for none.

use std::sync::Arc;

use super::grants::Grants;
use super::roster::Roster;
use super::{Access, Account, Privileges, host};
use crate::error::{Code, Error, Result};
use crate::mysql::{self, AuthPlugin, Secret};
use crate::syntax::{AccountName, GivenSecret, Level, UserOptions, UserSpec, Who};

/// Every change writes the whole file, and a check may go through all of an account's patterns.
const MAX_ACCOUNTS: usize = 4096;
const MAX_GRANTS: usize = 1024;

fn failed(statement: &str, name: &AccountName) -> Error {
    Error::new(Code::USER_OPERATION_FAILED, format!("Operation {statement} failed for {name}"))
}

pub(super) fn no_such_grant(AccountName { user, host }: &AccountName, level: &Level) -> Error {
    let message = format!("There is no such grant defined for user '{user}' on host '{host}'");
    match level {
        Level::Table(name) => Error::new(Code::NO_SUCH_TABLE_GRANT, format!("{message} on table '{}'", name.table)),
        _ => Error::new(Code::NO_SUCH_GRANT, message),
    }
}

fn check_new_name(name: &AccountName) -> Result<()> {
    if name.user.is_empty() || name.user.contains('\0') {
        return Err(Error::unsupported("anonymous accounts, and zero bytes in user names"));
    }
    if !host::is_usable(&name.host) {
        return Err(Error::unsupported("host names in accounts; write an address, a network, a pattern or localhost"));
    }
    Ok(())
}

async fn make_secret(spec: &UserSpec, otherwise: AuthPlugin) -> Result<Arc<Secret>> {
    let plugin = spec.plugin.unwrap_or(otherwise);
    Ok(Arc::new(match spec.secret.clone() {
        Some(GivenSecret::Password(password)) => {
            mysql::hash_slowly(move || Secret::new(plugin, password.0.as_bytes())).await??
        }
        Some(GivenSecret::Hash(hash)) => Secret::from_text(plugin, &hash.0)?,
        None => Secret::new(plugin, b"")?,
    }))
}

impl Account {
    fn apply(&mut self, options: UserOptions) {
        self.transport = options.transport.unwrap_or(self.transport);
        self.locked = options.locked.unwrap_or(self.locked);
    }
}

impl Access {
    pub(super) fn resolve(&self, who: &Who) -> AccountName {
        who.clone().unwrap_or_else(|| self.name())
    }

    /// The account to change, if there is one. An account with SYSTEM_USER is only for its like to change.
    fn target<'a>(&self, roster: &'a mut Roster, name: &AccountName) -> Result<Option<&'a mut Account>> {
        let account = roster.get_mut(name);
        if account.as_ref().is_some_and(|account| account.grants.global.contains(Privileges::SYSTEM_USER)) {
            self.check_any(Privileges::SYSTEM_USER)?;
        }
        Ok(account)
    }

    pub async fn create_users(&self, users: &[UserSpec], options: UserOptions, if_not_exists: bool) -> Result<()> {
        self.check_any(Privileges::CREATE_USER)?;
        let mut made = Vec::new();
        for spec in users {
            let name = self.resolve(&spec.who);
            check_new_name(&name)?;
            made.push((name, make_secret(spec, AuthPlugin::default()).await?));
        }
        let edit = |mut roster: Roster| {
            for (name, secret) in made {
                match roster.get(&name) {
                    Some(_) if if_not_exists => {}
                    Some(_) => return Err(failed("CREATE USER", &name)),
                    None if roster.iter().len() >= MAX_ACCOUNTS => {
                        return Err(Error::unsupported(format_args!("over {MAX_ACCOUNTS} accounts")));
                    }
                    None => roster.create(name, secret).apply(options),
                }
            }
            Ok(roster)
        };
        self.accounts.change(edit).await
    }

    pub async fn alter_users(&self, users: &[UserSpec], options: UserOptions, if_exists: bool) -> Result<()> {
        let mut changes = Vec::new();
        for spec in users {
            let name = self.resolve(&spec.who);
            let old = self.accounts.roster().get(&name).cloned();
            let is_own = old.as_ref().is_some_and(|old| old.id == self.account().id);
            if !(is_own && spec.plugin.is_none() && options == UserOptions::default()) {
                self.check_any(Privileges::CREATE_USER)?;
            }
            let Some(old) = old else { if if_exists { continue } else { return Err(failed("ALTER USER", &name)) } };
            if let Some(current) = spec.current.clone() {
                let secret = old.secret.clone();
                if !is_own || !mysql::hash_slowly(move || secret.matches(current.0.as_bytes())).await? {
                    let message = "Incorrect current password, or it is not your own account's";
                    return Err(Error::new(Code::WRONG_CURRENT_PASSWORD, message));
                }
            }
            let has_secret = spec.plugin.is_some() || spec.secret.is_some();
            let secret = if has_secret { Some(make_secret(spec, old.secret.plugin()).await?) } else { None };
            changes.push((old, secret));
        }
        let edit = |mut roster: Roster| {
            for (old, secret) in changes {
                let account = self.target(&mut roster, &old.name)?.filter(|account| account.id == old.id);
                let account = account.ok_or_else(|| failed("ALTER USER", &old.name))?;
                account.secret = secret.unwrap_or_else(|| account.secret.clone());
                account.apply(options);
            }
            Ok(roster)
        };
        self.accounts.change(edit).await
    }

    pub async fn drop_users(&self, users: &[Who], if_exists: bool) -> Result<()> {
        self.check_any(Privileges::CREATE_USER)?;
        let edit = |mut roster: Roster| {
            for name in users.iter().map(|who| self.resolve(who)) {
                self.target(&mut roster, &name)?;
                if roster.remove(&name).is_none() && !if_exists {
                    return Err(failed("DROP USER", &name));
                }
            }
            Ok(roster)
        };
        self.accounts.change(edit).await
    }

    pub async fn rename_users(&self, pairs: &[(Who, Who)]) -> Result<()> {
        self.check_any(Privileges::CREATE_USER)?;
        let edit = |mut roster: Roster| {
            for (old, name) in pairs.iter().map(|(old, new)| (self.resolve(old), self.resolve(new))) {
                check_new_name(&name)?;
                self.target(&mut roster, &old)?;
                let is_free = roster.get(&name).is_none();
                let account = roster.remove(&old).filter(|_| is_free).ok_or_else(|| failed("RENAME USER", &old))?;
                roster.put(Account { name, ..account });
            }
            Ok(roster)
        };
        self.accounts.change(edit).await
    }

    /// Privileges are given and taken only by one who holds them with GRANT OPTION.
    pub fn check_passes_on(&self, privileges: Privileges, level: &Level) -> Result<()> {
        let missing = (privileges | Privileges::GRANT_OPTION) - self.account().grants.over(level);
        Err(match level {
            _ if missing.is_empty() => return Ok(()),
            Level::Global => Error::new(Code::ACCESS_DENIED, format!("Access denied for user {}", self.name())),
            Level::Database(name) => self.database_denied(name),
            Level::Table(name) => self.table_denied(missing, name),
        })
    }

    pub async fn grant(&self, privileges: Privileges, level: &Level, users: &[Who]) -> Result<()> {
        let edit = |mut roster: Roster| {
            self.check_passes_on(privileges, level)?;
            for who in users {
                let unknown = || Error::new(Code::GRANT_TO_NOBODY, "You are not allowed to create a user with GRANT");
                let grants = &mut self.target(&mut roster, &self.resolve(who))?.ok_or_else(unknown)?.grants;
                grants.set(level, grants.at(level) | privileges);
                if grants.below_global().count() > MAX_GRANTS {
                    return Err(Error::unsupported(format_args!("over {MAX_GRANTS} grants to one account")));
                }
            }
            Ok(roster)
        };
        self.accounts.change(edit).await
    }

    /// Without a level, takes everything.
    pub async fn revoke(
        &self,
        privileges: Privileges,
        level: Option<&Level>,
        users: &[Who],
        (if_exists, ignore_unknown): (bool, bool),
    ) -> Result<()> {
        let edit = |mut roster: Roster| {
            match level {
                Some(level) => self.check_passes_on(privileges, level)?,
                None => self.check_any(Privileges::CREATE_USER)?,
            }
            for name in users.iter().map(|who| self.resolve(who)) {
                match (self.target(&mut roster, &name)?.map(|account| &mut account.grants), level) {
                    (None, _) if ignore_unknown => {}
                    (None, None) => return Err(Error::new(Code::REVOKE_ALL_FAILED, format!("{name} does not exist"))),
                    (None, Some(level)) => return Err(no_such_grant(&name, level)),
                    (Some(grants), None) => *grants = Grants::default(),
                    (Some(grants), Some(level)) => {
                        if grants.at(level).is_empty() && *level != Level::Global && !if_exists {
                            return Err(no_such_grant(&name, level));
                        }
                        grants.set(level, grants.at(level) - privileges);
                    }
                }
            }
            Ok(roster)
        };
        self.accounts.change(edit).await
    }
}
