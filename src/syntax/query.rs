//! The grammar of queries.

use super::TableReference;
use super::lexer::Kind;
use super::parser::{self, Parser};
use super::statement::{ColumnName, Expr, Variable};
use super::tree::*;
use crate::error::{Code, Error, Result};
use crate::value::Value;

const MAX_LABEL_BYTES: usize = 255;
/// MySQL's limit. A set of tables fits a word.
pub const MAX_JOINED: usize = 61;
/// They advise MySQL's optimizer, and change no result.
const ADVICE: &[&str] = &[
    "ALL",
    "HIGH_PRIORITY",
    "STRAIGHT_JOIN",
    "SQL_SMALL_RESULT",
    "SQL_BIG_RESULT",
    "SQL_BUFFER_RESULT",
    "SQL_NO_CACHE",
];

pub fn too_many_tables() -> Error {
    Error::new(Code::TOO_MANY_TABLES, "Too many tables; MySQL can only use 61 tables in a join")
}

impl Query {
    fn of(body: Body) -> Self {
        Self { body, order: Vec::new(), limit: None, offset: None, lock: None }
    }
}

impl FromItem {
    fn table_count(&self) -> usize {
        if let Self::Join(join) = self { join.left.table_count() + join.right.table_count() } else { 1 }
    }

    fn joined(self, right: Self, kind: JoinKind, pairing: Pairing) -> Result<Self> {
        let joined = Self::Join(Box::new(Join { left: self, right, kind, pairing }));
        if joined.table_count() > MAX_JOINED { Err(too_many_tables()) } else { Ok(joined) }
    }
}

impl Parser<'_> {
    /// A query that is a statement, and the variables that it has INTO.
    pub fn outermost_query(&mut self) -> Result<(Query, Vec<String>)> {
        self.state.into = Some(Vec::new());
        Ok((self.query()?, self.state.into.take().unwrap_or_default()))
    }

    pub fn inner_query(&mut self) -> Result<Query> {
        let into = self.state.into.take();
        self.nested(Self::query).inspect(|_| self.state.into = into)
    }

    pub fn subquery(&mut self, usage: SubqueryUse) -> Result<Expr> {
        Ok(Expr::Subquery(Box::new(Subquery { query: self.inner_query()?, usage })))
    }

    /// Whether a query comes next, rather than an expression or a join that begins with one in parentheses.
    pub fn sees_query(&self) -> bool {
        let opened = (0..).take_while(|&ahead| self.sees_at(ahead, "(")).count();
        if !self.sees_at(opened, "SELECT") && !self.sees_at(opened, "WITH") {
            return false;
        }
        let (mut depth, mut unclosed) = (opened, opened);
        for ahead in opened..self.tokens.len() - self.position {
            if unclosed == 0 {
                break;
            }
            depth = depth + usize::from(self.sees_at(ahead, "(")) - usize::from(self.sees_at(ahead, ")"));
            if depth < unclosed {
                unclosed = depth;
                let goes_on = [")", "UNION", "EXCEPT", "INTERSECT", "ORDER", "LIMIT", "ON"]
                    .iter()
                    .any(|word| self.sees_at(ahead + 1, word));
                if !goes_on && self.peek_at(ahead + 1).is_some() {
                    return false;
                }
            }
        }
        true
    }

    fn query(&mut self) -> Result<Query> {
        self.with_common_tables(Self::union)
    }

    fn union(&mut self) -> Result<Query> {
        self.refuse(&["TABLE", "VALUES"])?;
        let (mut branches, mut distinct_count) = (vec![self.branch()?], 0);
        while self.accept("UNION") {
            if self.state.into.as_ref().is_some_and(|into| !into.is_empty()) {
                return Err(misplaced_into());
            }
            if !self.accept("ALL") {
                self.accept("DISTINCT");
                distinct_count = branches.len() + 1;
            }
            branches.push(self.branch()?);
        }
        self.refuse(&["EXCEPT", "INTERSECT"])?;
        let (order, (limit, offset)) = (self.order()?, self.limit()?);
        self.variables()?;
        if let (Some(lock), Some(last)) = (self.lock()?, branches.last_mut()) {
            last.lock = Some(lock);
        }
        self.variables()?;
        // A DISTINCT union takes in all branches to its left.
        if distinct_count > 0 {
            let left = branches.drain(..distinct_count).collect();
            branches.insert(0, Query::of(Body::Union { branches: left, distinct: true }));
        }
        let is_alone =
            |only: &Query| (order.is_empty() && limit.is_none()) || (only.order.is_empty() && only.limit.is_none());
        let query = match &branches[..] {
            [only] if is_alone(only) => branches.remove(0),
            _ => Query::of(Body::Union { branches, distinct: false }),
        };
        Ok(if order.is_empty() && limit.is_none() { query } else { Query { order, limit, offset, ..query } })
    }

    fn branch(&mut self) -> Result<Query> {
        if self.accept("(") {
            let query = self.nested(Self::query)?;
            return self.expect(")").map(|()| query);
        }
        self.expect("SELECT")?;
        let mut select = Select::default();
        loop {
            if self.accept_any(&["DISTINCT", "DISTINCTROW"]) {
                select.distinct = true;
            } else if !self.accept_any(ADVICE) {
                break;
            }
        }
        self.refuse(&["SQL_CALC_FOUND_ROWS"])?;
        select.items = self.list(Self::select_item)?;
        self.variables()?;
        select.from = (self.accept("FROM") && !self.accept("DUAL")).then(|| self.tables()).transpose()?;
        select.filter = self.clause("WHERE")?;
        if self.accept("GROUP BY") {
            select.group = self.list(Self::expr)?;
        }
        select.having = self.clause("HAVING")?;
        self.refuse(&["WITH ROLLUP", "WINDOW"])?;
        Ok(Query::of(Body::Select(Box::new(select))))
    }

    pub fn clause(&mut self, keyword: &str) -> Result<Option<Expr>> {
        self.accept(keyword).then(|| self.expr()).transpose()
    }

    pub fn order(&mut self) -> Result<Vec<Order<Expr>>> {
        let item = |parser: &mut Self| {
            Ok(Order { expr: parser.expr()?, descending: !parser.accept("ASC") && parser.accept("DESC") })
        };
        if self.accept("ORDER BY") { self.list(item) } else { Ok(Vec::new()) }
    }

    /// The limit and the offset.
    fn limit(&mut self) -> Result<(Option<Expr>, Option<Expr>)> {
        let Some(first) = self.row_count("LIMIT")? else { return Ok((None, None)) };
        Ok(if self.sees(",") { (self.row_count(",")?, Some(first)) } else { (Some(first), self.row_count("OFFSET")?) })
    }

    pub fn row_count(&mut self, keyword: &str) -> Result<Option<Expr>> {
        match self.clause(keyword)? {
            count @ (None | Some(Expr::Param(_) | Expr::Constant(Value::Int(_)))) => Ok(count),
            _ => Err(self.syntax_error()),
        }
    }

    fn lock(&mut self) -> Result<Option<Lock>> {
        if self.accept("LOCK IN SHARE MODE") {
            return Ok(Some(Lock::Wait));
        }
        if !self.accept_any(&["FOR UPDATE", "FOR SHARE"]) {
            return Ok(None);
        }
        if self.sees("OF") {
            return Err(Error::unsupported("FOR UPDATE OF"));
        }
        let options = [("NOWAIT", Lock::NoWait), ("SKIP LOCKED", Lock::SkipLocked)];
        Ok(Some(options.into_iter().find(|(words, _)| self.accept(words)).map_or(Lock::Wait, |(_, lock)| lock)))
    }

    fn variables(&mut self) -> Result<()> {
        if !self.accept("INTO") {
            return Ok(());
        }
        self.refuse(&["OUTFILE", "DUMPFILE"])?;
        let names = self.list(Self::user_variable)?;
        *self.state.into.as_mut().filter(|into| into.is_empty()).ok_or_else(misplaced_into)? = names;
        Ok(())
    }

    pub fn user_variable(&mut self) -> Result<String> {
        let token = self.peek().filter(|token| token.kind == Kind::Variable).ok_or_else(|| self.syntax_error())?;
        let Variable::User(name) = parser::variable(self.sql, token, self.encoding.client)? else {
            return Err(self.syntax_error());
        };
        self.position += 1;
        Ok(name)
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

    /// From after the opening parenthesis.
    pub fn group_concat(&mut self) -> Result<Expr> {
        let (distinct, args, order) = (self.accept("DISTINCT"), self.list(Self::expr)?, self.order()?);
        let separator = match self.accept("SEPARATOR") {
            true if self.peek().is_some_and(|token| matches!(token.kind, Kind::Hex(_))) => self.expr()?,
            true => Expr::Constant(self.string()?),
            false => Expr::Constant(Value::text(",")),
        };
        Ok(Expr::GroupConcat(Box::new(GroupConcat { distinct, args, order, separator })))
    }

    pub fn alias(&mut self) -> Result<Option<String>> {
        let announced = self.accept("AS");
        if self.sees_identifier() || self.peek().is_some_and(|token| token.kind == Kind::String(None)) {
            return self.word().map(Some);
        }
        if announced { Err(self.syntax_error()) } else { Ok(None) }
    }

    pub fn table_reference(&mut self) -> Result<TableReference> {
        let ColumnName { mut qualifier, name } = self.column_name()?;
        let database = qualifier.pop();
        self.refuse(&["PARTITION"])?;
        if qualifier.is_empty() { Ok(TableReference { database, table: name }) } else { Err(self.syntax_error()) }
    }

    pub fn target(&mut self) -> Result<Target> {
        let mut target = Target { table: self.table_reference()?, alias: self.alias()?, hinted: Vec::new() };
        while self.accept_any(&["USE INDEX", "USE KEY", "FORCE INDEX", "FORCE KEY", "IGNORE INDEX", "IGNORE KEY"]) {
            self.accept_any(&["FOR JOIN", "FOR ORDER BY", "FOR GROUP BY"]);
            target.hinted.extend(self.tuple(Self::word)?);
        }
        Ok(target)
    }

    pub fn tuple<T>(&mut self, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.expect("(")?;
        let items = if self.sees(")") { Vec::new() } else { self.list(item)? };
        self.expect(")").map(|()| items)
    }

    /// A comma joins less tightly than JOIN.
    fn tables(&mut self) -> Result<FromItem> {
        let mut tables = self.joined_tables()?;
        while self.accept(",") {
            tables = tables.joined(self.joined_tables()?, JoinKind::Inner, Pairing::All)?;
        }
        Ok(tables)
    }

    fn joined_tables(&mut self) -> Result<FromItem> {
        let mut left = self.table()?;
        loop {
            let natural = self.accept("NATURAL");
            let kind = if self.accept_any(&["JOIN", "INNER JOIN", "CROSS JOIN", "STRAIGHT_JOIN"]) {
                JoinKind::Inner
            } else if self.accept_any(&["LEFT JOIN", "LEFT OUTER JOIN"]) {
                JoinKind::Left
            } else if self.accept_any(&["RIGHT JOIN", "RIGHT OUTER JOIN"]) {
                JoinKind::Right
            } else {
                return if natural { Err(self.syntax_error()) } else { Ok(left) };
            };
            // An outer join must have a condition, so joins that come before it belong to its right side.
            let right =
                if natural || kind == JoinKind::Inner { self.table()? } else { self.nested(Self::joined_tables)? };
            let pairing = if natural {
                Pairing::Natural
            } else if !self.sees("ON DUPLICATE KEY") && self.accept("ON") {
                Pairing::On(self.expr()?)
            } else if !self.sees("USING ( )") && self.accept("USING") {
                Pairing::Using(self.tuple(Self::identifier)?)
            } else if kind == JoinKind::Inner {
                Pairing::All
            } else {
                return Err(self.syntax_error());
            };
            left = left.joined(right, kind, pairing)?;
        }
    }

    fn table(&mut self) -> Result<FromItem> {
        self.refuse(&["LATERAL", "JSON_TABLE", "{"])?;
        if !self.accept("(") {
            return self.target().and_then(|target| self.named_source(target));
        }
        if !self.sees_query() {
            let tables = self.nested(Self::tables)?;
            return self.expect(")").map(|()| tables);
        }
        let query = Box::new(self.inner_query()?);
        self.expect(")")?;
        let unnamed = || Error::new(Code::DERIVED_WITHOUT_ALIAS, "Every derived table must have its own alias");
        let alias = self.alias()?.ok_or_else(unnamed)?;
        let columns = if self.sees("(") { self.tuple(Self::identifier)? } else { Vec::new() };
        Ok(FromItem::Derived { query, alias, columns })
    }
}

fn misplaced_into() -> Error {
    let message =
        "Misplaced INTO clause, INTO is not allowed inside subqueries, and must be placed at end of UNION clauses.";
    Error::new(Code::MISPLACED_INTO, message)
}
