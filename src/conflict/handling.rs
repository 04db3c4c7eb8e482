//! What an applier does with a table's changes: its rule, compiled for the server's role and the stream.

use std::sync::Arc;

use hashbrown::HashMap;

use super::function::{self, Function, Role};
use super::rule::Rule;
use crate::epoch::Epoch;
use crate::error::{Code, Error, Result};
use crate::schema::{LogFormat, TableId, TableKind, TableSchema};
use crate::store::{Judge, Operand, Operation, Program, Shape, Table};
use crate::txn::{Catalog, Engine, RuleRow};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Stream {
    /// From Epochline.
    #[default]
    Stamped,
    /// From MySQL or NDB.
    Unstamped,
    /// The data's own past, in which all has been decided.
    Replayed,
}

pub struct Handling {
    pub rule: Rule,
    pub program: Arc<Program>,
    /// The function whose conflicts this server detects.
    pub(super) detects: Option<Function>,
    pub(super) is_latest_wins: bool,
    stream: Stream,
    needs_transaction_ids: bool,
}

impl Handling {
    pub fn new(rule: Rule, role: Role, stream: Stream) -> Self {
        let call =
            rule.call.filter(|call| stream != Stream::Replayed && !(call.function.obeys_role() && role == Role::Pass));
        let detecting = call.filter(|call| !call.function.obeys_role() || role == Role::Primary);
        let is_latest_wins = rule.format.latest_wins && stream == Stream::Stamped;
        let program = match (detecting, call) {
            (Some(call), _) => call.function.compile(call.column.unwrap_or(0)),
            (None, Some(_)) => function::secondary(),
            _ if is_latest_wins => function::latest_wins(),
            _ if stream == Stream::Replayed => Program::default(),
            _ => function::unchecked(),
        };
        let needs_transaction_ids = call.is_some_and(|call| call.function.is_transactional());
        let detects = detecting.map(|call| call.function);
        Self { rule, program: program.into(), detects, is_latest_wins, stream, needs_transaction_ids }
    }

    /// Whether an applier must stop at its first row, as nobody has said which side is the primary.
    pub fn lacks_role(&self, role: Role) -> bool {
        role == Role::None
            && self.stream != Stream::Replayed
            && self.rule.call.is_some_and(|call| call.function.obeys_role())
    }

    /// Whether this server is the primary of an epoch function.
    pub fn refreshes(&self) -> bool {
        self.detects.is_some_and(Function::uses_epochs)
    }

    pub fn keeps_ghosts(&self) -> bool {
        self.is_latest_wins || self.stream == Stream::Replayed
    }

    /// Fails if the changes of an event lack what is needed to judge them.
    pub fn check_event(
        &self,
        table: &TableSchema,
        operation: Operation,
        has_id: bool,
        shape: Option<&Shape>,
    ) -> Result<()> {
        let lacks = |what: String| {
            let message =
                format!("Conflicts in table '{}' cannot be detected, as the source logs {what}", table.def.name);
            Err(Error::new(Code::REPLICA_CORRUPT_EVENT, message))
        };
        if self.needs_transaction_ids && !has_id {
            return lacks("no transaction ids. Set ndb_log_transaction_id there".into());
        }
        let Some(shape) = shape else { return Ok(()) };
        for operand in self.program.operands(operation) {
            if let (Operand::Before(column), present, _) | (Operand::After(column), _, present) =
                (operand, &shape.before, &shape.after)
                && !present[column]
            {
                return lacks(format!(
                    "images without column '{}'. Give it binlog_type 7",
                    table.def.columns[column].name
                ));
            }
        }
        Ok(())
    }
}

/// An applier's handlings. Each is compiled when its table first has rows, and kept until rules or schema change.
#[derive(Default)]
pub struct Handlings {
    rows: Arc<[RuleRow]>,
    catalog_version: u64,
    role: Role,
    stream: Stream,
    by_table: HashMap<TableId, Arc<Handling>>,
    /// Whether any table may have a function that rejects whole transactions.
    may_revert: bool,
}

impl Handlings {
    /// Before each epoch. Returns the catalog to apply it to.
    pub fn update(&mut self, engine: &Engine, role: Role, stream: Stream) -> Arc<Catalog> {
        let (catalog_version, rows) = (engine.catalog_version(), engine.rule_rows());
        if !Arc::ptr_eq(&rows, &self.rows)
            || (catalog_version, role, stream) != (self.catalog_version, self.role, self.stream)
        {
            let rejects = |text: &[u8]| {
                let function = Function::parse(&String::from_utf8_lossy(text)).map(|(function, _)| function);
                function == Ok(Function::EpochTrans) || (function == Ok(Function::Epoch2Trans) && role == Role::Primary)
            };
            let may_revert = rows.iter().filter_map(|row| row.function.as_deref()).any(rejects);
            *self = Self { rows, catalog_version, role, stream, by_table: HashMap::new(), may_revert };
        }
        engine.catalog()
    }

    pub fn of(&mut self, engine: &Engine, catalog: &Catalog, table: &Table) -> Result<Arc<Handling>> {
        if let Some(handling) = self.by_table.get(&table.schema.id) {
            return Ok(handling.clone());
        }
        let format = LogFormat { latest_wins: table.kind().is_replicated(), ..LogFormat::FULL };
        let rule = match table.kind() {
            TableKind::User if self.stream != Stream::Replayed => Rule::find(engine, catalog, &self.rows, table.def())?,
            _ => Rule { row: None, call: None, format, exceptions: None },
        };
        let handling = Arc::new(Handling::new(rule, self.role, self.stream));
        if handling.lacks_role(self.role) {
            let name = &table.def().name;
            let message =
                format!("The conflict function of table '{name}' needs ndb_applier_conflict_role, which is NONE");
            return Err(Error::new(Code::REPLICA_CONFIGURATION, message));
        }
        Ok(self.by_table.entry(table.schema.id).or_insert(handling).clone())
    }

    /// What all the judges of an epoch have in common.
    pub fn judge(&self, server_id: u32, max_replicated_epoch: Epoch) -> Judge {
        Judge { max_replicated_epoch, may_revert: self.may_revert, restamps_as: Some(server_id), ..Judge::default() }
    }
}

impl Handling {
    pub fn judge(&self, table: &Table, common: &Judge) -> Judge {
        Judge {
            program: self.program.clone(),
            reflects: self.detects.is_some_and(Function::obeys_role),
            may_revert: common.may_revert && table.kind().is_replicated(),
            ..*common
        }
    }
}
