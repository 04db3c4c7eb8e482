//! Looks up the names in an expression.

use std::ops::RangeInclusive;
use std::rc::Rc;

use hashbrown::HashMap;

use super::aggregate::{Aggregate, Fold};
use super::call::{Call, Callee};
use super::function::{Function, wrong_count};
use super::input::Input;
use super::scalar::Scalar;
use crate::error::{Code, Error, Result};
use crate::mysql::SERVER_VERSION;
use crate::schema::TableDef;
use crate::syntax::statement::{ColumnName, Expr};
use crate::value::Value;

/// The part of a statement that an expression is in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Clause {
    #[default]
    Items,
    Where,
    Order,
    Assignment,
    Values,
}

/// The table that a statement reads, and what the statement calls it.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    pub def: &'a TableDef,
    pub alias: Option<&'a str>,
}

impl Source<'_> {
    pub fn label(&self) -> &str {
        self.alias.unwrap_or(&self.def.name.table)
    }

    pub fn is_named(&self, qualifier: &[String]) -> bool {
        match qualifier {
            [] => true,
            [table] => table == self.label(),
            [database, table] => *database == self.def.name.database && table == self.label(),
            _ => false,
        }
    }
}

#[derive(Default)]
pub struct Binder<'a> {
    pub source: Option<Source<'a>>,
    pub inputs: Vec<Input>,
    pub aggregates: Vec<Rc<Aggregate>>,
    pub set_count: usize,
    /// The `?`s met so far.
    pub param_count: usize,
    /// The select list, which ORDER BY may refer to.
    pub items: Vec<(String, Scalar)>,
    /// For each column, the latest assignment to it so far.
    pub assigned: Vec<Option<usize>>,
    /// The first column that the select list reads outside an aggregate.
    pub bare_column: Option<String>,
    /// Whether the statement touches no rows, and so may sleep before it runs.
    pub may_wait: bool,
    /// The items by their names in lower case. `None` where different items share one.
    item_names: HashMap<String, Option<Scalar>>,
    clause: Clause,
    in_aggregate: bool,
}

impl<'a> Binder<'a> {
    pub fn new(source: Option<Source<'a>>) -> Self {
        Self { source, may_wait: source.is_none(), ..Self::default() }
    }

    pub fn bind(&mut self, expr: Expr, clause: Clause) -> Result<Scalar> {
        self.clause = clause;
        self.scalar(expr)
    }

    pub fn bind_optional(&mut self, expr: Option<Expr>, clause: Clause) -> Result<Option<Scalar>> {
        expr.map(|expr| self.bind(expr, clause)).transpose()
    }

    /// The position of a column that a statement writes.
    pub fn target_column(&self, name: &ColumnName) -> Result<usize> {
        let source = self.source.filter(|source| source.is_named(&name.qualifier));
        source.and_then(|source| source.def.column(&name.name)).ok_or_else(|| unknown_column(name, Clause::Items))
    }

    pub fn add_item(&mut self, name: String, scalar: Scalar) {
        let known = self.item_names.entry(name.to_lowercase()).or_insert_with(|| Some(scalar.clone()));
        known.take_if(|known| *known != scalar);
        self.items.push((name, scalar));
    }

    /// The item of the select list that goes by this name.
    pub fn item(&self, ColumnName { qualifier, name }: &ColumnName) -> Result<Option<Scalar>> {
        let ambiguous = || Error::new(Code::AMBIGUOUS_COLUMN, format!("Column '{name}' in order clause is ambiguous"));
        let known = self.item_names.get(&name.to_lowercase()).filter(|_| qualifier.is_empty());
        known.map(|scalar| scalar.clone().ok_or_else(ambiguous)).transpose()
    }

    fn scalar(&mut self, expr: Expr) -> Result<Scalar> {
        match expr {
            Expr::Constant(value) => Ok(Scalar::Constant(value)),
            Expr::Param(number) => {
                self.param_count += 1;
                Ok(Scalar::Param(number))
            }
            Expr::Column(name) => self.column(&name),
            Expr::Variable(variable) => Ok(self.input(Input::Variable(variable))),
            Expr::Default => Err(Error::new(Code::SYNTAX, "You have an error in your SQL syntax near 'DEFAULT'")),
            Expr::Operator(operator, args) => self.call(Callee::Operator(operator), args),
            Expr::Function { name, distinct, args } => match Fold::find(&name) {
                Some(fold) => self.aggregate(fold, distinct, args),
                None if distinct => Err(Error::unsupported(format_args!("{name:.64}(DISTINCT ...)"))),
                None => self.function(&name, args),
            },
        }
    }

    fn scalars(&mut self, exprs: Vec<Expr>) -> Result<Vec<Scalar>> {
        exprs.into_iter().map(|expr| self.scalar(expr)).collect()
    }

    fn column(&mut self, name: &ColumnName) -> Result<Scalar> {
        let source = self.source.filter(|source| source.is_named(&name.qualifier));
        let found = source.and_then(|Source { def, .. }| match def.column(&name.name) {
            Some(column) => Some(match self.assigned.get(column) {
                Some(&Some(assignment)) => Scalar::Assigned(assignment, def.columns[column].ty),
                _ => Scalar::Column(column, def.columns[column].ty),
            }),
            None if name.name.eq_ignore_ascii_case("ROW_GCI64") => Some(Scalar::RowGci),
            None => name.name.eq_ignore_ascii_case("ROW_AUTHOR").then_some(Scalar::RowAuthor),
        });
        match (found, self.clause) {
            (Some(_), Clause::Values) => Err(Error::unsupported("a column among the values of an INSERT")),
            (Some(scalar), clause) => {
                if clause == Clause::Items && !self.in_aggregate {
                    self.bare_column.get_or_insert_with(|| name.name.clone());
                }
                Ok(scalar)
            }
            (None, Clause::Order) if !self.in_aggregate => {
                self.item(name)?.ok_or_else(|| unknown_column(name, Clause::Order))
            }
            (None, clause) => Err(unknown_column(name, clause)),
        }
    }

    fn input(&mut self, input: Input) -> Scalar {
        self.inputs.push(input);
        Scalar::Input(self.inputs.len() - 1)
    }

    fn aggregate(&mut self, fold: Fold, distinct: bool, args: Vec<Expr>) -> Result<Scalar> {
        if self.clause == Clause::Order && self.aggregates.is_empty() {
            return Err(Error::unsupported("an aggregate in ORDER BY alone"));
        }
        if self.in_aggregate || !matches!(self.clause, Clause::Items | Clause::Order) {
            return Err(Error::new(Code::MISPLACED_AGGREGATE, "Invalid use of group function"));
        }
        let [arg] = <[Expr; 1]>::try_from(args).map_err(|_| match (fold, distinct) {
            (Fold::Count, true) => Error::unsupported("COUNT(DISTINCT ...) of several expressions"),
            _ => Error::new(Code::SYNTAX, "You have an error in your SQL syntax: an aggregate takes one argument"),
        })?;
        self.in_aggregate = true;
        let arg = self.scalar(arg)?;
        self.in_aggregate = false;
        let aggregate = Rc::new(Aggregate { fold, arg, distinct });
        self.aggregates.push(aggregate.clone());
        Ok(Scalar::Aggregate(self.aggregates.len() - 1, aggregate))
    }

    fn function(&mut self, name: &str, args: Vec<Expr>) -> Result<Scalar> {
        let takes =
            |counts: RangeInclusive<usize>| counts.contains(&args.len()).then_some(()).ok_or_else(|| wrong_count(name));
        // Without an argument, LAST_INSERT_ID reads the session.
        if let Some(function) = Function::find(name).filter(|_| name != "LAST_INSERT_ID" || !args.is_empty()) {
            return self.call(Callee::Function(function), args);
        }
        let input = match name {
            "VERSION" => return takes(0..=0).map(|()| Scalar::Constant(Value::text(SERVER_VERSION))),
            "UNIX_TIMESTAMP" if !args.is_empty() => {
                return Err(Error::unsupported(format_args!("{name}() with an argument")));
            }
            "LAST_INSERT_ID" => Input::LastInsertId,
            "UNIX_TIMESTAMP" => Input::UnixTimestamp,
            "CONNECTION_ID" => takes(0..=0).map(|()| Input::ConnectionId)?,
            "DATABASE" | "SCHEMA" => takes(0..=0).map(|()| Input::Database)?,
            "USER" | "SESSION_USER" | "SYSTEM_USER" => takes(0..=0).map(|()| Input::User)?,
            "CURRENT_USER" => takes(0..=0).map(|()| Input::Account)?,
            "SLEEP" => {
                takes(1..=1)?;
                Input::Sleep(self.wait_args(name, args)?)
            }
            "SOURCE_POS_WAIT" | "MASTER_POS_WAIT" if args.len() == 4 => {
                return Err(Error::unsupported("replication channels"));
            }
            "SOURCE_POS_WAIT" | "MASTER_POS_WAIT" => {
                takes(2..=3)?;
                Input::SourcePosWait(self.wait_args(name, args)?)
            }
            _ => return Err(Error::unsupported(format_args!("the function {name:.64}"))),
        };
        Ok(self.input(input))
    }

    fn wait_args(&mut self, name: &str, args: Vec<Expr>) -> Result<Vec<Scalar>> {
        let args = self.scalars(args)?;
        if !self.may_wait || !args.iter().all(Scalar::is_constant) {
            return Err(Error::unsupported(format_args!("{name}() in a statement with a table or a WHERE")));
        }
        Ok(args)
    }

    fn call(&mut self, callee: Callee, args: Vec<Expr>) -> Result<Scalar> {
        let args = self.scalars(args)?;
        Call::bind(callee, args, &mut self.set_count)
    }
}

pub fn unknown_column(name: &ColumnName, clause: Clause) -> Error {
    let place = match clause {
        Clause::Where => "where clause",
        Clause::Order => "order clause",
        Clause::Items | Clause::Assignment | Clause::Values => "field list",
    };
    let qualifier: String = name.qualifier.iter().map(|part| format!("{part}.")).collect();
    Error::new(Code::UNKNOWN_COLUMN, format!("Unknown column '{qualifier:.130}{:.64}' in '{place}'", name.name))
}
