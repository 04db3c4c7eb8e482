//! Statements and expressions, as parsed. Names are not yet looked up. `tree` has the parts of queries and changes.

use super::TableReference;
pub use super::operator::{Arithmetic, Cast, Comparison, Operator};
use super::tree::{Change, GroupConcat, Insert, Query, Subquery};
use crate::value::{Charset, Collation, Value};

#[derive(Debug)]
pub enum Statement {
    /// `into` has the user variables that take the result's one row.
    Select {
        query: Query,
        into: Vec<String>,
    },
    Insert(Insert),
    Change(Change),
    Explain(Box<Statement>),
    Do(Vec<Expr>),
    Set(Vec<Setting<Expr>>),
    Control(Control),
}

#[derive(Clone, Debug)]
pub enum Control {
    Begin {
        read_only: Option<bool>,
        with_snapshot: bool,
    },
    /// COMMIT or ROLLBACK, which may begin the next transaction.
    End {
        commits: bool,
        chains: bool,
    },
    /// SET TRANSACTION, for the next one only.
    Characterize(Characteristics),
    Savepoint(String),
    RollbackTo(String),
    Release(String),
    /// Each with whether it is locked for writing.
    LockTables(Vec<(TableReference, bool)>),
    UnlockTables,
    Use(String),
}

/// Of a transaction. `None` leaves it to the session's variables.
#[derive(Clone, Copy, Debug, Default)]
pub struct Characteristics {
    pub read_only: Option<bool>,
    pub repeatable_read: Option<bool>,
}

#[derive(Clone, Debug)]
pub struct ColumnName {
    /// Nothing, a table, or a database and a table.
    pub qualifier: Vec<String>,
    pub name: String,
}

#[derive(Debug)]
pub enum Setting<E> {
    /// No value means DEFAULT.
    Variable(Variable, Option<E>),
    Names(Charset, Option<Collation>),
}

/// Names are in lower case.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Variable {
    User(String),
    /// `@@name`, with no scope.
    System(String),
    Session(String),
    Global(String),
    /// A global one that is also stored.
    Persisted(String),
}

#[derive(Debug)]
pub enum Expr {
    Constant(Value),
    /// The statement's `?`s are numbered from zero.
    Param(usize),
    Column(ColumnName),
    Variable(Variable),
    Default,
    Operator(Operator, Vec<Expr>),
    /// The name is in upper case. `COUNT(*)` has the argument 1.
    Function {
        name: String,
        distinct: bool,
        args: Vec<Expr>,
    },
    GroupConcat(Box<GroupConcat>),
    Subquery(Box<Subquery>),
}
