//! Turns sqlparser's SELECT, INSERT, UPDATE and DELETE into ours.
//!
//! Each node is taken apart without `..`, so a clause that sqlparser learns cannot be dropped unnoticed.

use sqlparser::ast;

use super::TableReference;
use super::expression::{column_name, identifier, misplaced, names, refuse};
use super::statement::{ColumnName, Expr, Insert, Order, Select, SelectItem, Statement, Target};
use super::tokens::Leaves;
use crate::error::{Error, Result};
use crate::value::{Charset, Value};

const OTHER_DIALECT: &str = "a clause from another SQL dialect";
const MAX_LABEL_BYTES: usize = 255;

/// The parts of a query that are supported.
struct Query {
    body: ast::SetExpr,
    order_by: Option<ast::OrderBy>,
    limit_clause: Option<ast::LimitClause>,
    locks: Vec<ast::LockClause>,
}

impl Query {
    fn new(query: ast::Query) -> Result<Self> {
        let ast::Query {
            with,
            body,
            order_by,
            limit_clause,
            fetch,
            locks,
            for_clause,
            settings,
            format_clause,
            pipe_operators,
        } = query;
        let foreign = fetch.is_some() || for_clause.is_some() || settings.is_some() || format_clause.is_some();
        refuse(&[(with.is_some(), "WITH"), (foreign || !pipe_operators.is_empty(), OTHER_DIALECT)])?;
        Ok(Self { body: *body, order_by, limit_clause, locks })
    }
}

impl Leaves {
    pub fn statement(&mut self, statement: ast::Statement, sql: &[u8], charset: Charset) -> Result<Statement> {
        match statement {
            ast::Statement::Query(query) => self.select(Query::new(*query)?, sql, charset).map(Statement::Select),
            ast::Statement::Insert(insert) => self.insert(insert).map(Statement::Insert),
            ast::Statement::Update(update) => self.update(update),
            ast::Statement::Delete(delete) => self.delete(delete),
            _ => Err(Error::unsupported("this kind of statement")),
        }
    }

    fn select(&mut self, query: Query, sql: &[u8], charset: Charset) -> Result<Select> {
        let ast::SetExpr::Select(select) = query.body else { return Err(Error::unsupported("this kind of query")) };
        let ast::Select {
            select_token: _,
            optimizer_hints,
            distinct,
            select_modifiers,
            top,
            top_before_distinct: _,
            projection,
            exclude,
            into,
            from,
            lateral_views,
            prewhere,
            selection,
            connect_by,
            group_by,
            cluster_by,
            distribute_by,
            sort_by,
            having,
            named_window,
            qualify,
            window_before_qualify: _,
            value_table_mode,
            flavor,
        } = *select;
        refuse(&[
            (group_by != ast::GroupByExpr::Expressions(Vec::new(), Vec::new()), "GROUP BY"),
            (having.is_some(), "HAVING"),
            (into.is_some(), "SELECT ... INTO"),
            (!named_window.is_empty(), "WINDOW"),
            (select_modifiers.is_some() || !optimizer_hints.is_empty(), "SELECT modifiers and hints"),
            (top.is_some() || exclude.is_some() || prewhere.is_some() || qualify.is_some(), OTHER_DIALECT),
            (!lateral_views.is_empty() || !connect_by.is_empty() || !cluster_by.is_empty(), OTHER_DIALECT),
            (!distribute_by.is_empty() || !sort_by.is_empty() || value_table_mode.is_some(), OTHER_DIALECT),
            (flavor != ast::SelectFlavor::Standard || matches!(distinct, Some(ast::Distinct::On(_))), OTHER_DIALECT),
        ])?;
        let spans = std::mem::take(&mut self.item_spans);
        if spans.len() != projection.len() {
            return Err(misplaced(","));
        }
        let items = projection.into_iter().zip(spans).map(|(item, span)| self.select_item(item, &sql[span], charset));
        let items = items.collect::<Result<_>>()?;
        let (limit, offset) = match query.limit_clause {
            None => (None, None),
            Some(ast::LimitClause::OffsetCommaLimit { offset, limit }) => (Some(limit), Some(offset)),
            Some(ast::LimitClause::LimitOffset { limit, offset, limit_by }) => {
                let rows = offset.as_ref().is_some_and(|offset| offset.rows != ast::OffsetRows::None);
                refuse(&[(limit.is_none() || rows || !limit_by.is_empty(), OTHER_DIALECT)])?;
                (limit, offset.map(|offset| offset.value))
            }
        };
        for ast::LockClause { lock_type, of, nonblock } in &query.locks {
            refuse(&[
                (*lock_type != ast::LockType::Update, "FOR SHARE"),
                (of.is_some(), "FOR UPDATE OF"),
                (nonblock.is_some(), "NOWAIT and SKIP LOCKED"),
            ])?;
        }
        Ok(Select {
            distinct: distinct == Some(ast::Distinct::Distinct),
            items,
            target: if from.is_empty() || is_dual(&from) { None } else { Some(target(from)?) },
            filter: self.optional(selection)?,
            order: query.order_by.map_or(Ok(Vec::new()), |order_by| self.order(order_by))?,
            limit: self.row_count(limit)?,
            offset: self.row_count(offset)?,
            for_update: !query.locks.is_empty(),
            into: Vec::new(),
        })
    }

    fn select_item(&mut self, item: ast::SelectItem, text: &[u8], charset: Charset) -> Result<SelectItem> {
        let all = |qualifier, options: ast::WildcardAdditionalOptions| {
            refuse(&[(options != ast::WildcardAdditionalOptions::default(), OTHER_DIALECT)])?;
            Ok(SelectItem::All(qualifier))
        };
        match item {
            ast::SelectItem::Wildcard(options) => all(Vec::new(), options),
            ast::SelectItem::QualifiedWildcard(ast::SelectItemQualifiedWildcardKind::ObjectName(name), options) => {
                all(names(name)?, options)
            }
            ast::SelectItem::ExprWithAlias { expr, alias } => {
                Ok(SelectItem::Expr { expr: self.expr(expr)?, name: identifier(alias)? })
            }
            ast::SelectItem::UnnamedExpr(expr) => {
                let expr = self.expr(expr)?;
                let mut name = match &expr {
                    Expr::Column(column) => column.name.clone(),
                    Expr::Constant(value @ Value::Text(..)) => value.to_string().trim_start().into(),
                    _ => charset.decode_lossy(text).into(),
                };
                name.truncate(name.floor_char_boundary(MAX_LABEL_BYTES));
                Ok(SelectItem::Expr { expr, name })
            }
            _ => Err(Error::unsupported(OTHER_DIALECT)),
        }
    }

    fn order(&mut self, ast::OrderBy { kind, interpolate }: ast::OrderBy) -> Result<Vec<Order<Expr>>> {
        let (ast::OrderByKind::Expressions(items), None) = (kind, interpolate) else {
            return Err(Error::unsupported(OTHER_DIALECT));
        };
        let item = |ast::OrderByExpr { expr, options: ast::OrderByOptions { sort, nulls_first }, with_fill }| {
            let using = matches!(sort, Some(ast::OrderBySort::Using(_)));
            refuse(&[(using || nulls_first.is_some() || with_fill.is_some(), OTHER_DIALECT)])?;
            Ok(Order { expr: self.expr(expr)?, descending: sort == Some(ast::OrderBySort::Desc) })
        };
        items.into_iter().map(item).collect()
    }

    fn row_count(&mut self, count: Option<ast::Expr>) -> Result<Option<Expr>> {
        match self.optional(count)? {
            count @ (None | Some(Expr::Param(_) | Expr::Constant(Value::Int(_)))) => Ok(count),
            _ => Err(misplaced("LIMIT")),
        }
    }

    fn insert(&mut self, insert: ast::Insert) -> Result<Insert> {
        let ast::Insert {
            insert_token: _,
            optimizer_hints,
            or,
            ignore,
            into: _,
            table,
            table_alias,
            columns,
            by_name,
            overwrite,
            source,
            assignments,
            partitioned,
            after_columns,
            overriding,
            has_table_keyword,
            on,
            returning,
            output,
            replace_into,
            priority,
            insert_alias,
            settings,
            format_clause,
            multi_table_insert_type,
            multi_table_into_clauses,
            multi_table_when_clauses,
            multi_table_else_clause,
        } = insert;
        refuse(&[
            (replace_into, "REPLACE"),
            (on.is_some() || insert_alias.is_some(), "ON DUPLICATE KEY UPDATE"),
            (partitioned.is_some() || !after_columns.is_empty(), "PARTITION"),
            (priority.is_some() || !optimizer_hints.is_empty(), "INSERT modifiers and hints"),
            (or.is_some() || table_alias.is_some() || by_name || overwrite || has_table_keyword, OTHER_DIALECT),
            (overriding.is_some() || returning.is_some() || output.is_some() || settings.is_some(), OTHER_DIALECT),
            (format_clause.is_some() || multi_table_insert_type.is_some(), OTHER_DIALECT),
            (!multi_table_into_clauses.is_empty() || !multi_table_when_clauses.is_empty(), OTHER_DIALECT),
            (multi_table_else_clause.is_some(), OTHER_DIALECT),
        ])?;
        let ast::TableObject::TableName(table) = table else { return Err(Error::unsupported(OTHER_DIALECT)) };
        let target = Target { table: table_reference(table)?, alias: None };
        let Some(source) = source else {
            if !columns.is_empty() {
                return Err(misplaced("SET"));
            }
            let (columns, row) = self.assignments(assignments)?.into_iter().unzip();
            return Ok(Insert { target, columns, rows: vec![row], ignore });
        };
        let Query { body: ast::SetExpr::Values(values), order_by: None, limit_clause: None, locks } =
            Query::new(*source)?
        else {
            return Err(Error::unsupported("INSERT from a query"));
        };
        let ast::Values { explicit_row, value_keyword: _, rows } = values;
        refuse(&[(explicit_row, "VALUES ROW"), (!locks.is_empty() || !assignments.is_empty(), OTHER_DIALECT)])?;
        let rows = rows.into_iter().map(|row| row.content.into_iter().map(|value| self.expr(value)).collect());
        let columns = columns.into_iter().map(|column| column_name(names(column)?));
        Ok(Insert { target, columns: columns.collect::<Result<_>>()?, rows: rows.collect::<Result<_>>()?, ignore })
    }

    fn update(&mut self, update: ast::Update) -> Result<Statement> {
        let ast::Update {
            update_token: _,
            optimizer_hints,
            table,
            on_cluster,
            assignments,
            from,
            selection,
            returning,
            output,
            or,
            order_by,
            limit,
            settings,
        } = update;
        refuse(&[
            (!order_by.is_empty() || limit.is_some(), "UPDATE with ORDER BY or LIMIT"),
            (!optimizer_hints.is_empty(), "optimizer hints"),
            (on_cluster.is_some() || from.is_some() || returning.is_some(), OTHER_DIALECT),
            (output.is_some() || or.is_some() || settings.is_some(), OTHER_DIALECT),
        ])?;
        let (target, assignments) = (target(vec![table])?, self.assignments(assignments)?);
        Ok(Statement::Update { target, assignments, filter: self.optional(selection)? })
    }

    fn delete(&mut self, delete: ast::Delete) -> Result<Statement> {
        let ast::Delete {
            delete_token: _,
            optimizer_hints,
            tables,
            from,
            on_cluster,
            using,
            selection,
            returning,
            output,
            order_by,
            limit,
            settings,
        } = delete;
        refuse(&[
            (!order_by.is_empty() || limit.is_some(), "DELETE with ORDER BY or LIMIT"),
            (!tables.is_empty() || using.is_some(), "DELETE with modifiers or from several tables"),
            (!optimizer_hints.is_empty(), "optimizer hints"),
            (on_cluster.is_some() || returning.is_some() || output.is_some() || settings.is_some(), OTHER_DIALECT),
        ])?;
        let ast::FromTable::WithFromKeyword(from) = from else { return Err(misplaced("DELETE")) };
        Ok(Statement::Delete { target: target(from)?, filter: self.optional(selection)? })
    }

    fn assignments(&mut self, assignments: Vec<ast::Assignment>) -> Result<Vec<(ColumnName, Expr)>> {
        let assignment = |ast::Assignment { target, value }| match target {
            ast::AssignmentTarget::ColumnName(name) => Ok((column_name(names(name)?)?, self.expr(value)?)),
            ast::AssignmentTarget::Tuple(_) => Err(misplaced(target)),
        };
        assignments.into_iter().map(assignment).collect()
    }
}

fn is_dual(from: &[ast::TableWithJoins]) -> bool {
    matches!(from, [table] if table.to_string().eq_ignore_ascii_case("DUAL"))
}

fn target(mut from: Vec<ast::TableWithJoins>) -> Result<Target> {
    let only = from.pop().filter(|last| from.is_empty() && last.joins.is_empty());
    let relation = only.ok_or_else(|| Error::unsupported("JOIN"))?.relation;
    let ast::TableFactor::Table {
        name,
        alias,
        args,
        with_hints,
        version,
        with_ordinality,
        partitions,
        json_path,
        sample,
        index_directives,
        inheritance,
    } = relation
    else {
        return Err(Error::unsupported("derived tables"));
    };
    refuse(&[
        (!index_directives.is_empty(), "index hints"),
        (!partitions.is_empty(), "PARTITION"),
        (args.is_some(), "table functions"),
        (!with_hints.is_empty() || version.is_some() || with_ordinality, OTHER_DIALECT),
        (json_path.is_some() || sample.is_some() || inheritance.is_some(), OTHER_DIALECT),
    ])?;
    let alias = alias.map(|ast::TableAlias { explicit: _, name, columns, at }| {
        refuse(&[(!columns.is_empty() || at.is_some(), OTHER_DIALECT)])?;
        identifier(name)
    });
    Ok(Target { table: table_reference(name)?, alias: alias.transpose()? })
}

fn table_reference(name: ast::ObjectName) -> Result<TableReference> {
    let mut parts = names(name)?;
    match (parts.pop(), parts.pop()) {
        (Some(table), database) if parts.is_empty() => Ok(TableReference { database, table }),
        _ => Err(misplaced(".")),
    }
}
