//! GET_LOCK and its family: locks on names, which sessions hold apart from their transactions.

use std::sync::Arc;
use std::time::Duration;

use hashbrown::HashMap;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::error::{Code, Error, Result};
use crate::runtime;
use crate::value::{Datum, Value};

const MAX_NAME_CHARS: usize = 64;
const MAX_LOCKS_PER_SESSION: usize = 10_000;

#[derive(Clone, Copy, Debug)]
pub enum LockFunction {
    Get,
    Release,
    ReleaseAll,
    IsFree,
    IsUsed,
}

impl LockFunction {
    /// The function of this name, and how many arguments it takes.
    pub fn find(name: &str) -> Option<(Self, usize)> {
        Some(match name {
            "GET_LOCK" => (Self::Get, 2),
            "RELEASE_LOCK" => (Self::Release, 1),
            "RELEASE_ALL_LOCKS" => (Self::ReleaseAll, 0),
            "IS_FREE_LOCK" => (Self::IsFree, 1),
            "IS_USED_LOCK" => (Self::IsUsed, 1),
            _ => return None,
        })
    }
}

/// Of one server.
#[derive(Default)]
pub struct NamedLocks {
    state: Mutex<State>,
    released: Notify,
}

/// Sessions go by their connection ids.
#[derive(Default)]
struct State {
    owners: HashMap<String, u32>,
    awaited: HashMap<u32, String>,
}

/// A session's locks. Dropping it releases them.
pub struct HeldLocks {
    all: Arc<NamedLocks>,
    id: u32,
    /// How often each was taken.
    counts: HashMap<String, u64>,
}

/// Ends a wait, also one that is abandoned.
struct Waiting<'a>(&'a NamedLocks, u32);

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.state.lock().awaited.remove(&self.1);
    }
}

impl HeldLocks {
    pub fn new(all: Arc<NamedLocks>, id: u32) -> Self {
        Self { all, id, counts: HashMap::new() }
    }

    pub fn holds_any(&self) -> bool {
        !self.counts.is_empty()
    }

    /// `patience` is for [`LockFunction::Get`].
    pub async fn call(&mut self, function: LockFunction, name: &Datum<'_>, patience: Duration) -> Result<Value> {
        let owner = || checked_name(name).map(|name| self.all.state.lock().owners.get(&name).copied());
        Ok(match function {
            LockFunction::Get => self.get(checked_name(name)?, patience).await?.into(),
            LockFunction::IsFree => owner()?.is_none().into(),
            LockFunction::IsUsed => owner()?.map_or(Value::Null, |id| Value::Int(id.into())),
            LockFunction::ReleaseAll => Value::Int(self.release_all().into()),
            LockFunction::Release => match owner()? {
                Some(id) if id == self.id => {
                    self.release(&checked_name(name)?);
                    true.into()
                }
                Some(_) => false.into(),
                None => Value::Null,
            },
        })
    }

    async fn get(&mut self, name: String, patience: Duration) -> Result<bool> {
        if self.counts.len() == MAX_LOCKS_PER_SESSION && !self.counts.contains_key(&name) {
            return Err(Error::unsupported(format_args!("over {MAX_LOCKS_PER_SESSION} named locks in a session")));
        }
        let _waiting = Waiting(&self.all, self.id);
        let take = async {
            loop {
                let released = self.all.released.notified();
                if self.try_take(&name, !patience.is_zero())? {
                    return Ok(());
                }
                released.await;
            }
        };
        let Ok(taken) = runtime::timeout(patience, take).await else { return Ok(false) };
        taken.map(|()| *self.counts.entry(name).or_default() += 1).map(|()| true)
    }

    fn try_take(&self, name: &str, waits: bool) -> Result<bool> {
        let State { owners, awaited } = &mut *self.all.state.lock();
        let owner = *owners.entry_ref(name).or_insert(self.id);
        if owner == self.id {
            awaited.remove(&self.id);
        } else if waits {
            let blockers = std::iter::successors(Some(owner), |id| owners.get(awaited.get(id)?).copied());
            if blockers.take(awaited.len() + 1).any(|id| id == self.id) {
                let message = "Deadlock found when trying to get user-level lock; try releasing locks and restarting";
                return Err(Error::new(Code::NAMED_LOCK_DEADLOCK, message));
            }
            awaited.insert(self.id, name.into());
        }
        Ok(owner == self.id)
    }

    fn release(&mut self, name: &str) {
        match self.counts.get_mut(name) {
            Some(count @ 2..) => *count -= 1,
            _ => {
                self.counts.remove(name);
                self.all.state.lock().owners.remove(name);
                self.all.released.notify_waiters();
            }
        }
    }

    /// Returns how often locks were taken.
    pub fn release_all(&mut self) -> u64 {
        let counts = std::mem::take(&mut self.counts);
        counts.keys().for_each(|name| self.release(name));
        counts.values().sum()
    }
}

impl Drop for HeldLocks {
    fn drop(&mut self) {
        self.release_all();
    }
}

/// Names ignore case.
fn checked_name(name: &Datum) -> Result<String> {
    let text = name.to_string();
    let code = match text.chars().count() {
        1..=MAX_NAME_CHARS if !name.is_null() => return Ok(text.to_lowercase()),
        ..=MAX_NAME_CHARS => Code::WRONG_LOCK_NAME,
        _ => Code::LOCK_NAME_TOO_LONG,
    };
    Err(Error::new(
        code,
        format!("Incorrect user-level lock name '{text:.192}'. It takes 1 to {MAX_NAME_CHARS} characters."),
    ))
}
