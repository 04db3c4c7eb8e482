//! Queries, changes of rows and session statements, as parsed. Names are not yet looked up.

use super::TableReference;
pub use super::operator::{Arithmetic, Cast, Comparison, Operator};
use crate::value::{Charset, Collation, Value};

#[derive(Debug)]
pub enum Statement {
    Select(Select),
    Insert(Insert),
    Update { target: Target, assignments: Vec<(ColumnName, Expr)>, filter: Option<Expr> },
    Delete { target: Target, filter: Option<Expr> },
    Set(Vec<Setting<Expr>>),
    Control(Control),
}

#[derive(Clone, Debug)]
pub enum Control {
    Begin { read_only: bool },
    Commit,
    Rollback,
    Use(String),
}

#[derive(Debug)]
pub struct Select {
    pub distinct: bool,
    pub items: Vec<SelectItem>,
    pub target: Option<Target>,
    pub filter: Option<Expr>,
    pub order: Vec<Order<Expr>>,
    pub limit: Option<Expr>,
    pub offset: Option<Expr>,
    pub for_update: bool,
    /// The user variables that take the result's one row.
    pub into: Vec<String>,
}

#[derive(Debug)]
pub enum SelectItem {
    /// `*`, with the names before it.
    All(Vec<String>),
    Expr {
        expr: Expr,
        name: String,
    },
}

#[derive(Debug)]
pub struct Order<E> {
    pub expr: E,
    pub descending: bool,
}

#[derive(Debug)]
pub struct Insert {
    pub target: Target,
    /// Empty if the statement lists none.
    pub columns: Vec<ColumnName>,
    pub rows: Vec<Vec<Expr>>,
    pub ignore: bool,
}

#[derive(Debug)]
pub struct Target {
    pub table: TableReference,
    pub alias: Option<String>,
}

#[derive(Debug)]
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
}
