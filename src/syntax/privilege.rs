//! Privileges: their names, and the levels at which each can be granted.

use std::fmt;
use std::ops::{BitAnd, BitOr, Sub};

use serde::{Deserialize, Serialize};

/// A set of privileges. It is stored by name, so the bits may be reordered.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "Vec<&str>", try_from = "Vec<String>")]
pub struct Privileges(u64);

/// The narrowest level at which a privilege can be granted.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Reach {
    Table,
    Database,
    Global,
    /// Global too. SHOW GRANTS gives these a row of their own.
    Dynamic,
}

macro_rules! privileges {
    ($($constant:ident $name:literal $reach:ident,)*) => {
        const KNOWN: &[(&str, Reach)] = &[$(($name, Reach::$reach),)*];

        #[allow(non_camel_case_types, clippy::upper_case_acronyms, reason = "these only number the constants")]
        enum Bit { $($constant,)* }

        impl Privileges {
            $(pub const $constant: Self = Self(1 << Bit::$constant as u32);)*
        }
    };
}

// In the order of SHOW GRANTS. Those for features that Epochline lacks can be held, so that scripts run.
privileges! {
    SELECT "SELECT" Table,
    INSERT "INSERT" Table,
    UPDATE "UPDATE" Table,
    DELETE "DELETE" Table,
    CREATE "CREATE" Table,
    DROP "DROP" Table,
    RELOAD "RELOAD" Global,
    SHUTDOWN "SHUTDOWN" Global,
    PROCESS "PROCESS" Global,
    FILE "FILE" Global,
    GRANT_OPTION "GRANT OPTION" Table,
    REFERENCES "REFERENCES" Table,
    INDEX "INDEX" Table,
    ALTER "ALTER" Table,
    SHOW_DATABASES "SHOW DATABASES" Global,
    SUPER "SUPER" Global,
    CREATE_TEMPORARY_TABLES "CREATE TEMPORARY TABLES" Database,
    LOCK_TABLES "LOCK TABLES" Database,
    EXECUTE "EXECUTE" Database,
    REPLICATION_SLAVE "REPLICATION SLAVE" Global,
    REPLICATION_CLIENT "REPLICATION CLIENT" Global,
    CREATE_VIEW "CREATE VIEW" Table,
    SHOW_VIEW "SHOW VIEW" Table,
    CREATE_ROUTINE "CREATE ROUTINE" Database,
    ALTER_ROUTINE "ALTER ROUTINE" Database,
    CREATE_USER "CREATE USER" Global,
    EVENT "EVENT" Database,
    TRIGGER "TRIGGER" Table,
    CREATE_TABLESPACE "CREATE TABLESPACE" Global,
    CREATE_ROLE "CREATE ROLE" Global,
    DROP_ROLE "DROP ROLE" Global,
    BACKUP_ADMIN "BACKUP_ADMIN" Dynamic,
    BINLOG_ADMIN "BINLOG_ADMIN" Dynamic,
    CONNECTION_ADMIN "CONNECTION_ADMIN" Dynamic,
    FLUSH_TABLES "FLUSH_TABLES" Dynamic,
    REPLICATION_SLAVE_ADMIN "REPLICATION_SLAVE_ADMIN" Dynamic,
    SESSION_VARIABLES_ADMIN "SESSION_VARIABLES_ADMIN" Dynamic,
    SYSTEM_USER "SYSTEM_USER" Dynamic,
    SYSTEM_VARIABLES_ADMIN "SYSTEM_VARIABLES_ADMIN" Dynamic,
}

impl Privileges {
    pub const NONE: Self = Self(0);
    pub const OF_TABLES: Self = Self::up_to(Reach::Table);
    pub const OF_DATABASES: Self = Self::up_to(Reach::Database);
    pub const STATIC: Self = Self::up_to(Reach::Global);
    pub const ALL: Self = Self::up_to(Reach::Dynamic);

    const fn up_to(reach: Reach) -> Self {
        let (mut bits, mut bit) = (0, 0);
        while bit < KNOWN.len() {
            bits |= ((KNOWN[bit].1 as u8 <= reach as u8) as u64) << bit;
            bit += 1;
        }
        Self(bits)
    }

    pub fn named(name: &str) -> Option<Self> {
        KNOWN.iter().position(|(known, _)| *known == name).map(|bit| Self(1 << bit))
    }

    pub fn names(self) -> impl Iterator<Item = &'static str> {
        KNOWN.iter().enumerate().filter(move |(bit, _)| self.0 >> bit & 1 != 0).map(|(_, (name, _))| *name)
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    #[inline]
    pub fn contains(self, other: Self) -> bool {
        (other - self).is_empty()
    }

    #[inline]
    pub fn intersects(self, other: Self) -> bool {
        !(self & other).is_empty()
    }
}

impl BitOr for Privileges {
    type Output = Self;

    #[inline]
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitAnd for Privileges {
    type Output = Self;

    #[inline]
    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl Sub for Privileges {
    type Output = Self;

    #[inline]
    fn sub(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}

impl fmt::Display for Privileges {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Vec::from(*self).join(", "))
    }
}

impl From<Privileges> for Vec<&'static str> {
    fn from(privileges: Privileges) -> Self {
        privileges.names().collect()
    }
}

impl TryFrom<Vec<String>> for Privileges {
    type Error = String;

    fn try_from(names: Vec<String>) -> Result<Self, String> {
        let add = |all, name: &String| Ok(all | Self::named(name).ok_or_else(|| format!("unknown privilege {name}"))?);
        names.iter().try_fold(Self::NONE, add)
    }
}
