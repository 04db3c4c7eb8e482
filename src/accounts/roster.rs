//! The list of accounts. Its serde form is a file format.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::grants::Grants;
use super::{Privileges, ROOT};
use crate::mysql::Secret;
use crate::syntax::{AccountName, Transport};

#[derive(Clone, Serialize, Deserialize)]
pub struct Account {
    /// Survives a change of name, and is never reused: a session does not pass to a namesake of its account.
    pub(super) id: u64,
    pub name: AccountName,
    pub secret: Arc<Secret>,
    pub transport: Transport,
    pub locked: bool,
    pub(super) grants: Grants,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Roster {
    last_id: u64,
    #[serde(serialize_with = "as_list", deserialize_with = "from_list")]
    accounts: ByName,
}

type ByName = BTreeMap<AccountName, Arc<Account>>;

fn as_list<S: serde::Serializer>(accounts: &ByName, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(accounts.values())
}

fn from_list<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<ByName, D::Error> {
    Ok(Vec::<Arc<Account>>::deserialize(deserializer)?.into_iter().map(|it| (it.name.clone(), it)).collect())
}

pub(super) fn root_name() -> AccountName {
    AccountName { user: ROOT.into(), host: "%".into() }
}

impl Roster {
    pub fn with_root(mut self, secret: Secret) -> Self {
        self.create(root_name(), Arc::new(secret)).grants.global = Privileges::ALL;
        self
    }

    /// Replaces an account of the same name.
    pub fn create(&mut self, name: AccountName, secret: Arc<Secret>) -> &mut Account {
        self.last_id += 1;
        let (id, grants) = (self.last_id, Grants::default());
        self.put(Account { id, name, secret, transport: Transport::Plain, locked: false, grants })
    }

    pub fn put(&mut self, account: Account) -> &mut Account {
        Arc::make_mut(self.accounts.entry(account.name.clone()).insert_entry(Arc::new(account)).into_mut())
    }

    /// A secret that has been proved once is quick to check, which its stored form is not.
    pub fn keep_secrets_of(&mut self, old: &Self) {
        let stored = |secret: &Secret| serde_json::to_vec(secret).ok();
        for (name, account) in &mut self.accounts {
            let was = old.get(name).filter(|was| !Arc::ptr_eq(&was.secret, &account.secret));
            if let Some(was) = was.filter(|was| stored(&was.secret) == stored(&account.secret)) {
                Arc::make_mut(account).secret = was.secret.clone();
            }
        }
    }

    pub fn remove(&mut self, name: &AccountName) -> Option<Account> {
        self.accounts.remove(name).map(Arc::unwrap_or_clone)
    }

    pub fn get(&self, name: &AccountName) -> Option<&Arc<Account>> {
        self.accounts.get(name)
    }

    pub fn get_mut(&mut self, name: &AccountName) -> Option<&mut Account> {
        self.accounts.get_mut(name).map(Arc::make_mut)
    }

    /// The same account as it is now, whatever its name.
    pub fn successor(&self, old: &Account) -> Option<&Arc<Account>> {
        self.get(&old.name).into_iter().chain(self.iter()).find(|account| account.id == old.id)
    }

    pub fn of_user(&self, user: &str) -> impl Iterator<Item = &Arc<Account>> {
        let from = self.accounts.range(AccountName { user: user.into(), host: String::new() }..);
        from.map(|(_, account)| account).take_while(move |account| account.name.user == user)
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Arc<Account>> {
        self.accounts.values()
    }
}
