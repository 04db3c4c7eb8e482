//! The grammar of SELECT, INSERT, UPDATE and DELETE.

use super::TableReference;
use super::lexer::Kind;
use super::parser::Parser;
use super::statement::{ColumnName, Comparison, Expr, Insert, Order, Select, SelectItem, Statement, Target, Variable};
use crate::error::{Error, Result};
use crate::value::Value;

const MAX_LABEL_BYTES: usize = 255;
const LATER_CLAUSES: &[&str] = &[
    "GROUP BY",
    "HAVING",
    "WINDOW",
    "UNION",
    "EXCEPT",
    "INTERSECT",
    "JOIN",
    "INNER",
    "LEFT",
    "RIGHT",
    "CROSS",
    "NATURAL",
    "STRAIGHT_JOIN",
    ",",
    "USE",
    "FORCE",
    "IGNORE",
    "PARTITION",
    "USING",
    "ORDER BY",
    "LIMIT",
    "ON DUPLICATE KEY UPDATE",
    "AS",
    "FOR",
    "LOCK",
    "NOWAIT",
    "SKIP LOCKED",
    "OF",
];

/// What an expression does with a subquery's rows.
#[expect(dead_code, reason = "subqueries are refused")]
pub(super) enum SubqueryUse {
    Scalar,
    Exists,
    Quantified { tested: Expr, comparison: Comparison, all: bool },
}

impl Parser<'_> {
    pub fn statement(&mut self) -> Result<Statement> {
        let statement = if self.accept("SELECT") {
            Statement::Select(self.select()?)
        } else if self.accept("INSERT") {
            Statement::Insert(self.insert()?)
        } else if self.accept("UPDATE") {
            let target = self.target()?;
            self.refuse(LATER_CLAUSES)?;
            self.expect("SET")?;
            Statement::Update { target, assignments: self.assignments()?, filter: self.clause("WHERE")? }
        } else {
            self.expect("DELETE FROM").map_err(|_| Error::unsupported("DELETE from several tables"))?;
            Statement::Delete { target: self.target()?, filter: self.clause("WHERE")? }
        };
        self.refuse(LATER_CLAUSES).map(|()| statement)
    }

    pub fn subquery(&mut self, _: SubqueryUse) -> Result<Expr> {
        Err(Error::unsupported("subqueries"))
    }

    pub fn group_concat(&mut self) -> Result<Expr> {
        Err(Error::unsupported("GROUP_CONCAT"))
    }

    fn clause(&mut self, keyword: &str) -> Result<Option<Expr>> {
        self.accept(keyword).then(|| self.expr()).transpose()
    }

    fn select(&mut self) -> Result<Select> {
        let distinct = !self.accept("ALL") && self.accept("DISTINCT");
        let (items, mut into) = (self.list(Self::select_item)?, self.variables()?);
        let target = (self.accept("FROM") && !self.accept("DUAL")).then(|| self.target()).transpose()?;
        let filter = self.clause("WHERE")?;
        let item = |parser: &mut Self| {
            Ok(Order { expr: parser.expr()?, descending: !parser.accept("ASC") && parser.accept("DESC") })
        };
        let order = if self.accept("ORDER BY") { self.list(item)? } else { Vec::new() };
        let (mut limit, mut offset) = (self.row_count("LIMIT")?, None);
        if limit.is_some() {
            offset = if self.sees(",") {
                std::mem::replace(&mut limit, self.row_count(",")?)
            } else {
                self.row_count("OFFSET")?
            };
        }
        into.extend(self.variables()?);
        let for_update = self.accept("FOR UPDATE");
        into.extend(self.variables()?);
        Ok(Select { distinct, items, target, filter, order, limit, offset, for_update, into })
    }

    fn variables(&mut self) -> Result<Vec<String>> {
        if !self.accept("INTO") {
            return Ok(Vec::new());
        }
        self.refuse(&["OUTFILE", "DUMPFILE"])?;
        self.list(|parser| match parser.expr()? {
            Expr::Variable(Variable::User(name)) => Ok(name),
            _ => Err(parser.error()),
        })
    }

    fn row_count(&mut self, keyword: &str) -> Result<Option<Expr>> {
        match self.clause(keyword)? {
            count @ (None | Some(Expr::Param(_) | Expr::Constant(Value::Int(_)))) => Ok(count),
            _ => Err(self.error()),
        }
    }

    fn select_item(&mut self) -> Result<SelectItem> {
        if let Some(parts) =
            (0..3).find(|&n| self.sees_at(2 * n, "*") && (0..n).all(|at| self.sees_at(2 * at + 1, ".")))
        {
            let qualifier = (0..parts).map(|_| self.word().inspect(|_| self.position += 1)).collect::<Result<_>>()?;
            self.position += 1;
            return Ok(SelectItem::All(qualifier));
        }
        let (start, expr) = (self.position, self.expr()?);
        let text = &self.sql[self.tokens[start].start as usize..self.tokens[self.position - 1].end as usize];
        let mut name = match (self.alias()?, &expr) {
            (Some(alias), _) => return Ok(SelectItem::Expr { expr, name: alias }),
            (_, Expr::Column(column)) => column.name.clone(),
            (_, Expr::Constant(value @ Value::Text(..))) => value.to_string().trim_start().into(),
            _ => self.encoding.client.decode_lossy(text).into(),
        };
        name.truncate(name.floor_char_boundary(MAX_LABEL_BYTES));
        Ok(SelectItem::Expr { expr, name })
    }

    fn alias(&mut self) -> Result<Option<String>> {
        let announced = self.accept("AS");
        if self.sees_identifier() || self.peek().is_some_and(|token| token.kind == Kind::String(None)) {
            return self.word().map(Some);
        }
        if announced { Err(self.error()) } else { Ok(None) }
    }

    fn table_reference(&mut self) -> Result<TableReference> {
        self.refuse(&["("])?;
        let ColumnName { mut qualifier, name } = self.column_name()?;
        let database = qualifier.pop();
        if qualifier.is_empty() { Ok(TableReference { database, table: name }) } else { Err(self.error()) }
    }

    fn target(&mut self) -> Result<Target> {
        Ok(Target { table: self.table_reference()?, alias: self.alias()? })
    }

    fn assignments(&mut self) -> Result<Vec<(ColumnName, Expr)>> {
        self.list(|parser| Ok((parser.column_name()?, parser.expect("=").and_then(|()| parser.expr())?)))
    }

    fn tuple<T>(&mut self, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.expect("(")?;
        let items = if self.sees(")") { Vec::new() } else { self.list(item)? };
        self.expect(")").map(|()| items)
    }

    fn insert(&mut self) -> Result<Insert> {
        let ignore = self.accept("IGNORE");
        self.accept("INTO");
        let target = Target { table: self.table_reference()?, alias: None };
        if self.accept("SET") {
            let (columns, row) = self.assignments()?.into_iter().unzip();
            return Ok(Insert { target, columns, rows: vec![row], ignore });
        }
        let columns = if self.sees("(") { self.tuple(Self::column_name)? } else { Vec::new() };
        self.refuse(&["SELECT", "VALUES ROW", "PARTITION"])?;
        if !self.accept("VALUE") {
            self.expect("VALUES")?;
        }
        Ok(Insert { target, columns, rows: self.list(|parser| parser.tuple(Self::expr))?, ignore })
    }
}
