//! Queries and changes of rows, as parsed. Names are not yet looked up.

use super::TableReference;
use super::statement::{ColumnName, Comparison, Expr};
use crate::value::Charset;

#[derive(Debug)]
pub struct Query {
    pub body: Body,
    pub order: Vec<Order<Expr>>,
    pub limit: Option<Expr>,
    pub offset: Option<Expr>,
    pub lock: Option<Lock>,
}

#[derive(Debug)]
pub enum Body {
    Select(Box<Select>),
    /// One branch alone is a query in parentheses that is ordered or limited again.
    Union {
        branches: Vec<Query>,
        distinct: bool,
    },
}

/// What FOR UPDATE does at a row that another transaction has locked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lock {
    Wait,
    NoWait,
    SkipLocked,
}

#[derive(Debug, Default)]
pub struct Select {
    pub distinct: bool,
    pub items: Vec<SelectItem>,
    pub from: Option<FromItem>,
    pub filter: Option<Expr>,
    pub group: Vec<Expr>,
    pub having: Option<Expr>,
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

#[derive(Debug, PartialEq)]
pub struct Order<E> {
    pub expr: E,
    pub descending: bool,
}

#[derive(Debug)]
pub enum FromItem {
    Table(Target),
    Derived { query: Box<Query>, alias: String, columns: Vec<String> },
    Join(Box<Join>),
}

#[derive(Debug)]
pub struct Join {
    pub left: FromItem,
    pub right: FromItem,
    pub kind: JoinKind,
    pub pairing: Pairing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JoinKind {
    Inner,
    Left,
    Right,
}

/// Which rows of a join's sides belong together.
#[derive(Debug)]
pub enum Pairing {
    All,
    On(Expr),
    Using(Vec<String>),
    Natural,
}

#[derive(Debug)]
pub struct Target {
    pub table: TableReference,
    pub alias: Option<String>,
    /// The indexes that USE, FORCE and IGNORE INDEX name.
    pub hinted: Vec<String>,
}

#[derive(Debug)]
pub struct Subquery {
    pub query: Query,
    pub usage: SubqueryUse,
}

#[derive(Debug)]
pub enum SubqueryUse {
    Scalar,
    Exists,
    /// IN is `= ANY`.
    Quantified {
        tested: Expr,
        comparison: Comparison,
        all: bool,
    },
}

#[derive(Debug)]
pub struct GroupConcat {
    pub distinct: bool,
    pub args: Vec<Expr>,
    pub order: Vec<Order<Expr>>,
    pub separator: Expr,
}

pub type Assignments = Vec<(ColumnName, Expr)>;

/// INSERT, REPLACE or LOAD DATA.
#[derive(Debug)]
pub struct Insert {
    pub target: Target,
    /// Empty if the statement lists none.
    pub columns: Vec<ColumnName>,
    pub rows: InsertRows,
    pub ignore: bool,
    pub on_duplicate: OnDuplicate,
}

#[derive(Debug)]
pub enum InsertRows {
    Values(Vec<Vec<Expr>>),
    Query(Query),
    File(Box<Load>),
}

#[derive(Debug)]
pub enum OnDuplicate {
    Fail,
    Replace,
    /// `alias` names the new row and perhaps its columns.
    Update {
        alias: Option<(String, Vec<String>)>,
        assignments: Assignments,
    },
}

#[derive(Debug)]
pub struct Load {
    pub file: Vec<u8>,
    pub charset: Option<Charset>,
    pub format: FileFormat,
    pub ignored_lines: u64,
    /// Where each field of a line goes. Empty for the table's columns in order.
    pub fields: Vec<LoadField>,
    pub assignments: Assignments,
}

#[derive(Debug)]
pub enum LoadField {
    Column(ColumnName),
    Variable(String),
}

#[derive(Clone, Debug)]
pub struct FileFormat {
    pub field_end: Vec<u8>,
    pub enclosure: Option<u8>,
    pub escape: Option<u8>,
    pub line_start: Vec<u8>,
    pub line_end: Vec<u8>,
}

/// An UPDATE or a DELETE.
#[derive(Debug)]
pub struct Change {
    pub target: Target,
    /// `None` deletes.
    pub assignments: Option<Assignments>,
    pub filter: Option<Expr>,
    pub order: Vec<Order<Expr>>,
    pub limit: Option<Expr>,
    pub ignore: bool,
}
