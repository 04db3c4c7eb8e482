//! The grammar of INSERT, REPLACE, LOAD DATA, UPDATE and DELETE.

use super::find_charset;
use super::lexer::Kind;
use super::parser::Parser;
use super::statement::{Expr, Statement};
use super::tree::*;
use crate::error::{Code, Error, Result};
use crate::value::Value;

/// They matter only where whole tables are locked.
const PRIORITIES: &[&str] = &["LOW_PRIORITY", "HIGH_PRIORITY", "CONCURRENT"];
const JOINS: &[&str] = &[",", "JOIN", "INNER", "LEFT", "RIGHT", "CROSS", "NATURAL", "STRAIGHT_JOIN", "USING"];

impl Parser<'_> {
    pub fn statement(&mut self) -> Result<Statement> {
        if self.accept_any(&["EXPLAIN", "DESCRIBE", "DESC"]) {
            self.accept("FORMAT = TRADITIONAL");
            if ["FORMAT", "ANALYZE", "FOR", "INTO"].iter().any(|word| self.sees(word)) {
                return Err(Error::unsupported("EXPLAIN in another form than a table"));
            }
            return Ok(Statement::Explain(Box::new(self.explainable()?)));
        }
        if self.accept("LOAD") {
            return self.load().map(Statement::Insert);
        }
        if self.accept("DO") { self.list(Self::expr).map(Statement::Do) } else { self.explainable() }
    }

    fn explainable(&mut self) -> Result<Statement> {
        let replaces = self.sees("REPLACE");
        if self.accept_any(&["INSERT", "REPLACE"]) {
            self.insert(replaces).map(Statement::Insert)
        } else if self.sees("UPDATE") || self.sees("DELETE") {
            self.change().map(Statement::Change)
        } else {
            self.outermost_query().map(|(query, into)| Statement::Select { query, into })
        }
    }

    fn change(&mut self) -> Result<Change> {
        let deletes = !self.accept("UPDATE") && self.accept("DELETE");
        self.accept_any(PRIORITIES);
        self.accept_any(if deletes { &["QUICK"] } else { &[] });
        let ignore = self.accept("IGNORE");
        let has_several = (deletes && !self.accept("FROM") && self.sees_identifier()) || self.sees("(");
        let target =
            (!has_several).then(|| self.target()).transpose()?.filter(|_| !JOINS.iter().any(|word| self.sees(word)));
        let target = target.ok_or_else(|| Error::unsupported("UPDATE and DELETE with several tables"))?;
        let assignments = (!deletes).then(|| self.expect("SET").and_then(|()| self.assignments())).transpose()?;
        Ok(Change {
            target,
            assignments,
            filter: self.clause("WHERE")?,
            order: self.order()?,
            limit: self.row_count("LIMIT")?,
            ignore,
        })
    }

    fn assignments(&mut self) -> Result<Assignments> {
        self.list(|parser| {
            let column = parser.column_name()?;
            if parser.accept_any(&["=", ":="]) { Ok((column, parser.expr()?)) } else { Err(parser.syntax_error()) }
        })
    }

    fn insert(&mut self, replaces: bool) -> Result<Insert> {
        self.refuse(&["DELAYED"])?;
        self.accept_any(PRIORITIES);
        let ignore = !replaces && self.accept("IGNORE");
        self.accept("INTO");
        let target = Target { table: self.table_reference()?, alias: None, hinted: Vec::new() };
        let (columns, rows) = if self.accept("SET") {
            let (columns, row) = self.assignments()?.into_iter().unzip();
            (columns, InsertRows::Values(vec![row]))
        } else {
            let columns =
                if self.sees("(") && !self.sees_query() { self.tuple(Self::column_name)? } else { Vec::new() };
            (columns, self.insert_rows()?)
        };
        let has_alias = !replaces && matches!(rows, InsertRows::Values(_)) && self.accept("AS");
        let alias = has_alias
            .then(|| Ok((self.identifier()?, if self.sees("(") { self.tuple(Self::identifier)? } else { Vec::new() })));
        let alias = alias.transpose()?;
        let on_duplicate = match replaces {
            true => OnDuplicate::Replace,
            false if self.accept("ON DUPLICATE KEY UPDATE") => {
                OnDuplicate::Update { alias, assignments: self.assignments()? }
            }
            false => OnDuplicate::Fail,
        };
        Ok(Insert { target, columns, rows, ignore, on_duplicate })
    }

    fn insert_rows(&mut self) -> Result<InsertRows> {
        if !self.accept_any(&["VALUES", "VALUE"]) {
            return self.inner_query().map(InsertRows::Query);
        }
        let row = |parser: &mut Self| {
            parser.accept("ROW");
            parser.tuple(Self::expr)
        };
        self.list(row).map(InsertRows::Values)
    }

    fn load(&mut self) -> Result<Insert> {
        if !self.accept("DATA") {
            return Err(Error::unsupported("LOAD XML and LOAD INDEX"));
        }
        self.accept_any(PRIORITIES);
        if self.sees("INFILE") {
            return Err(Error::unsupported("LOAD DATA without LOCAL"));
        }
        self.expect("LOCAL INFILE")?;
        let file = self.string()?.bytes().into_owned();
        let replaces = !self.accept("IGNORE") && self.accept("REPLACE");
        self.expect("INTO TABLE")?;
        let target = Target { table: self.table_reference()?, alias: None, hinted: Vec::new() };
        let charset =
            self.accept_any(&["CHARACTER SET", "CHARSET"]).then(|| find_charset(&self.word()?)).transpose()?;
        let format = self.file_format()?;
        let ignored_lines = match self.row_count("IGNORE")? {
            None => 0,
            Some(Expr::Constant(Value::Int(count))) if self.accept_any(&["LINES", "ROWS"]) => count as u64,
            Some(_) => return Err(self.syntax_error()),
        };
        let field = |parser: &mut Self| match parser.peek() {
            Some(token) if token.kind == Kind::Variable => parser.user_variable().map(LoadField::Variable),
            _ => parser.column_name().map(LoadField::Column),
        };
        let fields = if self.sees("(") { self.tuple(field)? } else { Vec::new() };
        let assignments = if self.accept("SET") { self.assignments()? } else { Vec::new() };
        let rows = InsertRows::File(Box::new(Load { file, charset, format, ignored_lines, fields, assignments }));
        // The server cannot stop a client's file halfway, so MySQL treats LOCAL as IGNORE.
        let on_duplicate = if replaces { OnDuplicate::Replace } else { OnDuplicate::Fail };
        Ok(Insert { target, columns: Vec::new(), rows, ignore: !replaces, on_duplicate })
    }

    fn file_format(&mut self) -> Result<FileFormat> {
        let mut format = FileFormat {
            field_end: b"\t".into(),
            enclosure: None,
            escape: Some(b'\\'),
            line_start: Vec::new(),
            line_end: b"\n".into(),
        };
        let has_fields = self.accept_any(&["FIELDS", "COLUMNS"]);
        while has_fields && ["TERMINATED", "OPTIONALLY", "ENCLOSED", "ESCAPED"].iter().any(|word| self.sees(word)) {
            if self.accept("TERMINATED BY") {
                format.field_end = self.separator()?;
            } else if self.accept("ESCAPED BY") {
                format.escape = self.separating_byte()?;
            } else {
                self.accept("OPTIONALLY");
                format.enclosure = self.expect("ENCLOSED BY").and_then(|()| self.separating_byte())?;
            }
        }
        let has_lines = self.accept("LINES");
        while has_lines && (self.sees("STARTING") || self.sees("TERMINATED")) {
            if self.accept("STARTING BY") {
                format.line_start = self.separator()?;
            } else {
                format.line_end = self.expect("TERMINATED BY").and_then(|()| self.separator())?;
            }
        }
        if format.field_end.is_empty() || format.line_end.is_empty() || format.field_end == format.line_end {
            return Err(Error::unsupported("LOAD DATA without distinct ends of fields and lines"));
        }
        Ok(format)
    }

    fn separator(&mut self) -> Result<Vec<u8>> {
        const MAX_BYTES: usize = 255;
        let token = self
            .peek()
            .filter(|token| matches!(token.kind, Kind::String(_) | Kind::Hex(_)))
            .ok_or_else(|| self.syntax_error())?;
        self.position += 1;
        let bytes = token.value(self.sql, self.encoding)?.bytes().into_owned();
        if bytes.len() > MAX_BYTES { Err(wrong_separator()) } else { Ok(bytes) }
    }

    fn separating_byte(&mut self) -> Result<Option<u8>> {
        let bytes = self.separator()?;
        if bytes.len() > 1 { Err(wrong_separator()) } else { Ok(bytes.first().copied()) }
    }
}

fn wrong_separator() -> Error {
    Error::new(Code::WRONG_SEPARATOR, "Field separator argument is not what is expected; check the manual")
}
