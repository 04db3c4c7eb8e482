//! Looks up the names in a statement, and hands out the slots of its frame.
//!
//! Queries, aggregates and FROM clauses add their methods to [`Binder`] in `query`.

use std::ops::RangeInclusive;
use std::rc::Rc;
use std::sync::Arc;

use super::admin::{is_information_schema, unknown_view, view_def};
use super::call::{Call, Callee};
use super::function::{Function, wrong_count};
use super::input::Input;
use super::named_locks::LockFunction;
use super::query::{Computed, Fold, FrameSize, Item, Names, Origin, only};
use super::scalar::Scalar;
use crate::accounts::{Access, Need, Privileges};
use crate::error::{Code, Error, Result};
use crate::mysql::SERVER_VERSION;
use crate::schema::{TableDef, TableName};
use crate::store::{Table, TableKind};
use crate::syntax::statement::{ColumnName, Expr, Operator, Variable};
use crate::txn::Catalog;
use crate::value::{Rules, Value};

/// Of expressions, joins and queries within each other. Bounds every later recursion too.
const MAX_DEPTH: usize = 160;
/// Names can stand for expressions, so a short statement could otherwise take any time to plan and to evaluate.
const MAX_WEIGHT: usize = 2_000_000;

/// The part of a statement that an expression is in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Clause {
    #[default]
    Items,
    From,
    On,
    Where,
    Group,
    Having,
    Order,
    Assignment,
    Values,
}

impl Clause {
    pub fn name(self) -> &'static str {
        match self {
            Self::Items | Self::Assignment | Self::Values => "field list",
            Self::From => "from clause",
            Self::On => "on clause",
            Self::Where => "where clause",
            Self::Group => "group statement",
            Self::Having => "having clause",
            Self::Order => "order clause",
        }
    }
}

/// The names of one SELECT, or of the statement around all.
#[derive(Default)]
pub struct Scope {
    pub names: Names,
    pub clause: Clause,
    pub items: Vec<Rc<Item>>,
    /// Of GROUP BY.
    pub keys: Vec<Scalar>,
    pub aggregates: Vec<Scalar>,
    pub in_aggregate: bool,
    /// What it reads of the scopes around it.
    pub outer: Vec<Scalar>,
    /// Earlier slots belong to those.
    pub start: FrameSize,
    pub locks: bool,
}

impl Scope {
    /// The item of the select list that goes by this name.
    pub fn item(&self, name: &ColumnName) -> Result<Option<&Rc<Item>>> {
        if name.qualifier.is_empty() { only(self.items.iter(), &name.name, self.clause) } else { Ok(None) }
    }

    fn find(&self, name: &ColumnName) -> Result<Option<&Rc<Item>>> {
        let column = self.names.find(name, self.clause);
        match self.clause {
            // HAVING sees a table's columns only through GROUP BY, the select list or an aggregate.
            Clause::Having if !self.in_aggregate => match (&column, self.item(name)?) {
                (Ok(Some(found)), _) if self.keys.contains(&found.scalar) => column,
                (_, Some(item)) => Ok(Some(item)),
                _ => Ok(column?.filter(|found| self.items.iter().any(|item| item.scalar == found.scalar))),
            },
            Clause::Group | Clause::Having | Clause::Order => match column {
                Ok(Some(_)) => column,
                _ => self.item(name)?.map_or(column, |item| Ok(Some(item))),
            },
            _ => column,
        }
    }
}

pub struct Binder<'a> {
    catalog: &'a Catalog,
    access: &'a Access,
    pub database: Option<&'a str>,
    pub full_group_by: bool,
    pub gathered: Gathered,
    /// From the outermost.
    scopes: Vec<Scope>,
    /// The `?`s met so far.
    pub param_count: usize,
    /// The table that the statement changes, while no subquery may read it.
    pub target: Option<Arc<Table>>,
    pub in_derived: bool,
    /// For each column of that table, the latest assignment to it so far.
    pub assigned: Vec<Option<usize>>,
    /// Whether `VALUES(column)` is the assignment with the column's number.
    pub has_new_row: bool,
    /// The user variables that LOAD DATA sets for each line.
    pub line_variables: Vec<(String, Scalar)>,
    /// Whether the outermost scope has rows. If not, its subqueries are inputs.
    pub has_rows: bool,
    /// Whether the statement touches no rows, and so may sleep before it runs.
    pub may_wait: bool,
    depth: usize,
    weight: usize,
}

/// What a plan needs to run, beside its action.
#[derive(Default)]
pub struct Gathered {
    pub inputs: Vec<Input>,
    pub needs: Vec<Need>,
    pub tables: Vec<Arc<Table>>,
    pub views: Vec<TableName>,
    pub subqueries: Vec<Rc<Computed>>,
    pub frame_size: FrameSize,
    pub set_count: usize,
    pub held_count: usize,
    /// Whether a query in it locks rows.
    pub locks: bool,
}

impl<'a> Binder<'a> {
    pub fn new(catalog: &'a Catalog, access: &'a Access, database: Option<&'a str>, full_group_by: bool) -> Self {
        Self {
            catalog,
            access,
            database,
            full_group_by,
            gathered: Gathered::default(),
            scopes: vec![Scope::default()],
            param_count: 0,
            target: None,
            in_derived: false,
            assigned: Vec::new(),
            has_new_row: false,
            line_variables: Vec::new(),
            has_rows: false,
            may_wait: false,
            depth: 0,
            weight: 0,
        }
    }

    pub fn scope(&mut self) -> &mut Scope {
        self.scopes.last_mut().expect("the outermost scope is never left")
    }

    /// Whether no SELECT is being bound.
    pub fn is_outermost(&self) -> bool {
        self.scopes.len() == 1
    }

    pub fn enter(&mut self, scope: Scope) {
        self.may_wait &= self.scopes.len() == 1;
        self.scopes.push(scope);
    }

    pub fn leave(&mut self) -> Scope {
        self.scopes.pop().expect("it was entered")
    }

    pub fn nested<T>(&mut self, bind: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth == MAX_DEPTH {
            return Err(too_deep());
        }
        self.depth += 1;
        bind(self).inspect(|_| self.depth -= 1)
    }

    /// Privileges are checked first, so that an error tells a stranger nothing about which tables exist.
    pub fn find_table(&mut self, name: &TableName, privileges: Privileges, writes: bool) -> Result<Arc<Table>> {
        self.access.check_table(privileges, name)?;
        self.gathered.needs.push(Need { privileges, table: name.clone() });
        if is_information_schema(&name.database) {
            return Err(view_def(name).map_or_else(|| unknown_view(&name.table), |_| views_are_read_only()));
        } else if name.database.eq_ignore_ascii_case("performance_schema") {
            return Err(Error::unsupported(name));
        }
        self.catalog.find_database(&name.database)?;
        let table = self.catalog.table(name)?;
        match table.kind() {
            TableKind::Internal => Err(Error::new(Code::UNKNOWN_TABLE, format!("Table '{name}' doesn't exist"))),
            TableKind::BinlogIndex if writes => {
                Err(Error::new(Code::READ_ONLY_TABLE, format!("Table '{}' is read only", name.table)))
            }
            _ => Ok(table.clone()),
        }
    }

    pub fn check_not_target(&self, table: &Arc<Table>) -> Result<()> {
        if self.in_derived || !self.target.as_ref().is_some_and(|target| Arc::ptr_eq(target, table)) {
            return Ok(());
        }
        let message = format!("You can't specify target table '{}' for update in FROM clause", table.def().name.table);
        Err(Error::new(Code::TARGET_IN_FROM, message))
    }

    pub fn new_held(&mut self) -> usize {
        self.gathered.held_count += 1;
        self.gathered.held_count - 1
    }

    pub fn computed(&mut self, origin: Origin, outer_joined: bool) -> Scalar {
        self.gathered.frame_size.values += 1;
        Computed::scalar(self.gathered.frame_size.values - 1, origin, outer_joined)
    }

    /// A value that is computed when a row needs it.
    pub fn on_demand(&mut self, origin: Origin) -> Result<Scalar> {
        let scalar = self.computed(origin, false);
        let Scalar::Computed(computed) = &scalar else { return Ok(scalar) };
        if let Origin::Subquery(_) = computed.origin {
            self.gathered.subqueries.push(computed.clone());
        }
        if self.scopes.len() > 1 || self.has_rows {
            return Ok(scalar);
        }
        if !computed.prerequisites().unwrap_or_default().iter().all(Scalar::is_constant) {
            return Err(Error::unsupported("a subquery that reads the row that is being inserted"));
        }
        Ok(self.input(Input::Subquery(computed.clone())))
    }

    /// Notes that a name was replaced by `scalar`.
    pub fn count_use(&mut self, scalar: &Scalar) -> Result<()> {
        let (weight, height) = scalar.size();
        self.weight += weight;
        if self.weight > MAX_WEIGHT || self.depth + height > 2 * MAX_DEPTH { Err(too_deep()) } else { Ok(()) }
    }

    pub fn bind(&mut self, expr: Expr, clause: Clause) -> Result<Scalar> {
        self.scope().clause = clause;
        self.scalar(expr)
    }

    pub fn bind_optional(&mut self, expr: Option<Expr>, clause: Clause) -> Result<Option<Scalar>> {
        expr.map(|expr| self.bind(expr, clause)).transpose()
    }

    /// The position that `expr` names in a list of `count` items, if it is a number.
    pub fn listed(&mut self, expr: &Expr, count: usize) -> Result<Option<usize>> {
        let Expr::Constant(Value::Int(number)) = *expr else { return Ok(None) };
        let unknown =
            || unknown_column(&ColumnName { qualifier: Vec::new(), name: number.to_string() }, self.scope().clause);
        usize::try_from(number - 1).ok().filter(|&position| position < count).ok_or_else(unknown).map(Some)
    }

    pub fn scalar(&mut self, expr: Expr) -> Result<Scalar> {
        match expr {
            Expr::Constant(value) => Ok(Scalar::Constant(value)),
            Expr::Param(number) => {
                self.param_count += 1;
                Ok(Scalar::Param(number))
            }
            Expr::Column(name) => Ok(self.column(&name)?.scalar.clone()),
            Expr::Variable(variable) => self.variable(variable),
            Expr::Default => Err(Error::new(Code::SYNTAX, "You have an error in your SQL syntax near 'DEFAULT'")),
            Expr::Operator(operator @ (Operator::And | Operator::Or), args) => {
                self.branches(args).and_then(|args| self.operate(operator, args))
            }
            Expr::Operator(operator, args) => self.scalars(args).and_then(|args| self.operate(operator, args)),
            Expr::Function { name, distinct, args } => match Fold::find(&name) {
                Some(fold) => self.aggregate(fold, distinct, args),
                None if distinct => Err(Error::unsupported(format_args!("{name:.64}(DISTINCT ...)"))),
                None => self.function(&name, args),
            },
            Expr::GroupConcat(concat) => self.nested(|binder| binder.group_concat(*concat)),
            Expr::Subquery(subquery) => self.nested(|binder| binder.subquery(*subquery)),
        }
    }

    pub fn scalars(&mut self, exprs: Vec<Expr>) -> Result<Vec<Scalar>> {
        self.nested(|binder| exprs.into_iter().map(|expr| binder.scalar(expr)).collect())
    }

    /// Operands of which only the first is sure to be evaluated. Inputs always are, so none may have an effect.
    fn branches(&mut self, mut exprs: Vec<Expr>) -> Result<Vec<Scalar>> {
        let optional = exprs.split_off(exprs.len().min(1));
        let (mut scalars, sure) = (self.scalars(exprs)?, self.gathered.inputs.len());
        scalars.extend(self.scalars(optional)?);
        if self.gathered.inputs[sure..].iter().any(Input::has_effect) {
            return Err(Error::unsupported("a wait or a change of named locks in a branch that may not be taken"));
        }
        Ok(scalars)
    }

    pub fn operate(&mut self, operator: Operator, operands: Vec<Scalar>) -> Result<Scalar> {
        Call::bind(Callee::Operator(operator), operands, &mut self.gathered.set_count)
    }

    pub fn call_function(&mut self, name: &str, args: Vec<Scalar>) -> Result<Scalar> {
        let function =
            Function::find(name).ok_or_else(|| Error::unsupported(format_args!("the function {name:.64}")))?;
        Call::bind(Callee::Function(function), args, &mut self.gathered.set_count)
    }

    /// Looks from the innermost scope outwards.
    pub fn column(&mut self, name: &ColumnName) -> Result<Rc<Item>> {
        let mut found = self
            .scopes
            .iter()
            .enumerate()
            .rev()
            .map(|(depth, scope)| Ok(scope.find(name)?.map(|item| (depth, item.clone()))));
        let Some((depth, mut item)) = found.find_map(Result::transpose).transpose()? else {
            return Err(unknown_column(name, self.scope().clause));
        };
        if let (0, Scalar::Column(column, ty)) = (depth, &item.scalar) {
            match self.assigned.get(*column) {
                Some(Some(_)) if self.scopes.len() > 1 => {
                    return Err(Error::unsupported("a subquery that reads an assigned column"));
                }
                Some(&Some(assignment)) => {
                    item = Rc::new(Item::computed(String::new(), Scalar::Assigned(assignment, *ty)))
                }
                _ if self.scopes[0].clause == Clause::Values => {
                    return Err(Error::unsupported("a column among the values of an INSERT, before its own"));
                }
                _ => {}
            }
        }
        for scope in &mut self.scopes[depth + 1..] {
            scope.outer.push(item.scalar.clone());
        }
        self.count_use(&item.scalar)?;
        Ok(item)
    }

    fn variable(&mut self, variable: Variable) -> Result<Scalar> {
        match self.line_variables.iter().rfind(|(name, _)| matches!(&variable, Variable::User(own) if own == name)) {
            Some(_) if !self.is_outermost() => Err(Error::unsupported("a subquery that reads a field of LOAD DATA")),
            Some((_, scalar)) => Ok(scalar.clone()),
            None => Ok(self.input(Input::Variable(variable))),
        }
    }

    fn input(&mut self, input: Input) -> Scalar {
        self.gathered.inputs.push(input);
        Scalar::Input(self.gathered.inputs.len() - 1)
    }

    /// The position of a column of the table that the statement changes.
    pub fn target_column(&self, name: &ColumnName) -> Result<usize> {
        let table = self.scopes[0]
            .names
            .tables
            .first()
            .filter(|table| name.qualifier.is_empty() || table.is_named(&name.qualifier));
        let position = table.and_then(|table| table.columns.iter().position(|column| column.is_named(&name.name)));
        position.ok_or_else(|| unknown_column(name, Clause::Items))
    }

    /// `VALUES(column)` or `DEFAULT(column)`.
    fn of_target_column(&mut self, function: &str, args: &[Expr]) -> Result<Scalar> {
        let ([Expr::Column(name)], 1, Some(table)) = (args, self.scopes.len(), self.gathered.tables.first()) else {
            return Err(Error::unsupported(format_args!("{function}() outside an assignment")));
        };
        let position = self.target_column(name)?;
        let column = &table.def().columns[position];
        Ok(match function {
            "VALUES" if self.has_new_row => Scalar::Assigned(position, column.ty),
            "VALUES" => Scalar::Constant(Value::Null),
            _ if column.default_now => {
                return Err(Error::unsupported("DEFAULT() of a column that defaults to the time"));
            }
            _ => Scalar::Constant(
                column.default_value(Rules::LENIENT).ok_or_else(|| no_default(&column.name))?.into_owned(),
            ),
        })
    }

    fn function(&mut self, name: &str, args: Vec<Expr>) -> Result<Scalar> {
        let takes =
            |counts: RangeInclusive<usize>| counts.contains(&args.len()).then_some(()).ok_or_else(|| wrong_count(name));
        let input = match name {
            "VALUES" | "DEFAULT" => return self.of_target_column(name, &args),
            "ANY_VALUE" => {
                let value = takes(1..=1).and_then(|()| self.scalars(args))?.remove(0);
                return if self.scopes.len() > 1 { self.on_demand(Origin::AnyValue(value)) } else { Ok(value) };
            }
            "VERSION" => return takes(0..=0).map(|()| Scalar::Constant(Value::text(SERVER_VERSION))),
            "LAST_INSERT_ID" if args.is_empty() => Input::LastInsertId,
            "ROW_COUNT" => takes(0..=0).map(|()| Input::RowCount)?,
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
            _ => match LockFunction::find(name) {
                Some((function, count)) => {
                    Input::NamedLock(function, takes(count..=count).and_then(|()| self.wait_args(name, args))?)
                }
                None if Function::find(name).is_some_and(Function::is_lazy) => {
                    return self.branches(args).and_then(|args| self.call_function(name, args));
                }
                None => return self.scalars(args).and_then(|args| self.call_function(name, args)),
            },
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
}

/// Hints change no plan, but each must be the name of an index, or begin that of exactly one.
pub fn check_index_hints(hinted: &[String], def: &TableDef) -> Result<()> {
    for hint in hinted {
        let primary = def.primary_key.first().map(|_| "primary".into());
        let (start, names) = (hint.to_lowercase(), def.indexes.iter().map(|index| index.name.to_lowercase()));
        let meant = Vec::from_iter(names.chain(primary).filter(|name| name.starts_with(&start)));
        if meant.len() != 1 && !meant.contains(&start) {
            let message = format!("Key '{hint:.64}' doesn't exist in table '{}'", def.name.table);
            return Err(Error::new(Code::UNKNOWN_KEY, message));
        }
    }
    Ok(())
}

fn too_deep() -> Error {
    Error::new(Code::TOO_DEEP, "The statement is nested too deeply")
}

pub fn no_default(column: &str) -> Error {
    Error::new(Code::NO_DEFAULT, format!("Field '{column}' doesn't have a default value"))
}

fn views_are_read_only() -> Error {
    Error::new(Code::DATABASE_ACCESS_DENIED, "Access denied to database 'information_schema'")
}

pub fn unknown_column(name: &ColumnName, clause: Clause) -> Error {
    let qualifier: String = name.qualifier.iter().map(|part| format!("{part}.")).collect();
    Error::new(
        Code::UNKNOWN_COLUMN,
        format!("Unknown column '{qualifier:.130}{:.64}' in '{}'", name.name, clause.name()),
    )
}
