//! A SELECT as a statement: what it reads from, and where its rows go.

use std::pin::pin;

use super::HangUp;
use super::columns::Describer;
use super::command::stored_value;
use super::input::Input;
use super::lookup::Pacer;
use super::plain::Plain;
use super::plan::Plan;
use super::query::{Block, Frame, Item, Output, Reads, RowList, Run, Unpacker, different_widths};
use super::scalar::{Context, Row};
use super::session::Session;
use super::shape::send;
use super::transactions::Moment;
use crate::error::{Code, Error, Result};
use crate::mysql::{Cell, ColumnInfo, MAX_ALLOWED_PACKET, Outcome, ResultSink};
use crate::store::RowRef;
use crate::txn::{Transaction, table_changed};
use crate::value::{Charset, Datum};

const MAX_ROW_BYTES: usize = 4 * MAX_ALLOWED_PACKET;

pub struct SelectPlan {
    pub block: Block,
    /// The user variables that take the result's one row.
    pub into: Vec<String>,
    /// Whether it reads a row of one table by its primary key, and only evaluates scalars on that.
    is_point: bool,
    /// The result's columns in one character set, unless their types follow from parameters or inputs.
    columns: Option<(Option<Charset>, Vec<ColumnInfo>)>,
}

impl SelectPlan {
    pub fn new(block: Block, into: Vec<String>, results_charset: Option<Charset>) -> Result<Self> {
        if !into.is_empty() && into.len() != block.items.len() {
            return Err(different_widths());
        }
        let is_point = block.sole_table().is_some_and(|(direct, _)| direct.hidden.is_empty() && direct.is_point());
        let context = &Context::default();
        let describe =
            || (results_charset, Describer { items: &block.items, inputs: &[], context, results_charset }.columns());
        let columns = block.items.iter().all(|item| !item.scalar.type_varies()).then(describe);
        Ok(Self { is_point: is_point && into.is_empty() && block.join.lock.is_none(), block, into, columns })
    }

    pub fn describe(&self, inputs: &[Input], context: &Context, results_charset: Option<Charset>) -> Vec<ColumnInfo> {
        Describer { items: &self.block.items, inputs, context, results_charset }.columns()
    }
}

/// Sends a result's columns and rows.
struct Sender<'a, S> {
    sink: &'a mut S,
    hang_up: &'a HangUp,
    results_charset: Option<Charset>,
}

impl<'a, S: ResultSink> Sender<'a, S> {
    #[inline]
    fn begin(
        sink: &'a mut S,
        (plan, select): (&Plan, &SelectPlan),
        context: &Context,
        results_charset: Option<Charset>,
        hang_up: &'a HangUp,
    ) -> Self {
        match &select.columns {
            Some((charset, columns)) if *charset == results_charset => sink.columns(columns),
            _ => sink.columns(&select.describe(&plan.inputs, context, results_charset)),
        }
        Self { sink, hang_up, results_charset }
    }
}

impl<S: ResultSink> Sender<'_, S> {
    /// `row_bytes` counts the size of the row so far.
    fn value(&mut self, value: &Datum, row_bytes: &mut usize) -> Result<()> {
        count_bytes(value.byte_count(), row_bytes)?;
        send(value, self.results_charset, self.sink);
        Ok(())
    }
}

#[inline]
fn count_bytes(bytes: usize, row_bytes: &mut usize) -> Result<()> {
    *row_bytes += bytes;
    if *row_bytes > MAX_ROW_BYTES {
        return Err(Error::new(Code::PACKET_TOO_LARGE, "A row of the result is over 256 MB"));
    }
    Ok(())
}

impl<S: ResultSink> Output for Sender<'_, S> {
    #[inline]
    fn row<'v>(&mut self, mut values: impl Iterator<Item = Result<Datum<'v>>>, _: &Context) -> Result<()> {
        let mut row_bytes = 0;
        values.try_for_each(|value| self.value(&value?, &mut row_bytes))
    }

    fn items<'v>(&mut self, items: &'v [Item], context: &'v Context, row: &Row<'v>) -> Result<()> {
        let mut row_bytes = 0;
        for Item { scalar, .. } in items {
            match scalar.plain(context, row) {
                Plain::Int(number) => self.sink.cell(Cell::Int(number)),
                Plain::Text(text, collation) if self.results_charset.is_none_or(|to| to == collation.charset()) => {
                    count_bytes(text.len(), &mut row_bytes)?;
                    self.sink.cell(Cell::Bytes(text));
                }
                _ => self.value(&scalar.eval(context, row)?, &mut row_bytes)?,
            }
        }
        Ok(())
    }

    fn packed(&mut self, mut values: Unpacker, _: &Context) -> Result<()> {
        let mut row_bytes = 0;
        loop {
            while let Some(number) = values.small_int() {
                self.sink.cell(Cell::Int(number.into()));
            }
            let Some(value) = values.next() else { return Ok(()) };
            self.value(&value, &mut row_bytes)?;
        }
    }

    #[inline]
    fn is_full(&self) -> bool {
        self.sink.is_full()
    }

    async fn drain(&mut self) -> Result<()> {
        Box::pin(self.hang_up.shield(self.sink.flush())).await.and_then(|()| self.hang_up.check())
    }
}

/// Gathers up to `most` rows of a block. With a transaction, it locks those that its queries ask for.
///
/// Rows are found in a snapshot but locked as they are now. If another transaction came in between, they
/// may show only half of it, so the block runs again. The locks stay, so each pass has fewer rows that
/// can change under it.
pub async fn gather(
    (plan, block): (&Plan, &Block),
    most: usize,
    context: &Context<'_>,
    reads: &mut Reads,
    frame: &mut Frame,
    mut transaction: Option<&mut Transaction>,
) -> Result<RowList> {
    loop {
        let mut rows = RowList::default();
        Run::new(plan, context, reads, frame, transaction.as_deref_mut()).block(block, most, &mut rows).await?;
        match &mut transaction {
            Some(transaction) if reads.is_overtaken(transaction) => reads.renew(transaction).await,
            _ => return Ok(rows),
        }
    }
}

impl Session {
    /// Answers a plain query for one primary key, without a snapshot of its own or a wait. False for any other.
    #[inline]
    pub(super) fn try_point(
        &mut self,
        plan: &Plan,
        select: &SelectPlan,
        context: &Context,
        sink: &mut impl ResultSink,
    ) -> Result<bool> {
        let Some((direct, filter)) = select.block.sole_table().filter(|_| select.is_point) else { return Ok(false) };
        self.touch_tables();
        let (table, key) = (plan.table(direct.table)?, &mut self.buffers.key);
        if self.transaction_state.repeats_reads || !direct.point_key(&table, context, &Row::default(), key)? {
            return Ok(false);
        }
        let shown = select.block.window(context)?.contains(&0) && self.variables.sql_select_limit > 0;
        let mut sender = Sender::begin(sink, (plan, select), context, self.variables.results_charset, &self.hang_up);
        let send = |row: Option<RowRef>| match row.map(|row| Row::new(table.layout(), row)) {
            Some(row) if shown && filter.accepts(context, &row)? => sender.items(&select.block.items, context, &row),
            _ => Ok(()),
        };
        self.services.engine.read(&table, key, self.transaction.as_ref(), send)?;
        Ok(true)
    }

    pub(super) async fn select(
        &mut self,
        plan: &Plan,
        select: &SelectPlan,
        context: &Context<'_>,
        sink: &mut impl ResultSink,
    ) -> Result<Outcome> {
        let (block, hang_up, results_charset) = (&select.block, self.hang_up.clone(), self.variables.results_charset);
        let most = match block.limit {
            _ if !select.into.is_empty() => 2,
            Some(_) => usize::MAX,
            None => self.variables.sql_select_limit as usize,
        };
        if !plan.locks && select.into.is_empty() {
            let (reads, mut sender) =
                (self.reads(plan, false)?, Sender::begin(sink, (plan, select), context, results_charset, &hang_up));
            let mut run = Run::new(plan, context, &reads, &mut self.buffers.frame, None);
            hang_up.watch(pin!(run.stream(block, most, &mut sender))).await?;
            return Ok(Outcome::default());
        }
        let savepoint = plan.locks.then(|| self.begin_writing()).transpose()?;
        let gathered = async {
            let mut reads = self.reads(plan, plan.locks)?;
            let transaction = self.transaction.as_mut().filter(|_| plan.locks);
            gather((plan, block), most, context, &mut reads, &mut self.buffers.frame, transaction).await
        };
        let mut rows = hang_up.watch(pin!(gathered)).await;
        if let Some(savepoint) = savepoint {
            rows = self.end_statement(rows, savepoint).await;
        }
        let rows = rows?;
        if !select.into.is_empty() {
            return self.assign(&select.into, &rows, context);
        }
        let (mut sender, mut pacer) =
            (Sender::begin(sink, (plan, select), context, results_charset, &hang_up), Pacer::default());
        for values in rows.iter() {
            sender.packed(values, context)?;
            if sender.is_full() {
                sender.drain().await?;
            }
            pacer.step().await;
        }
        Ok(Outcome::default())
    }

    fn assign(&mut self, variables: &[String], rows: &RowList, context: &Context) -> Result<Outcome> {
        match rows.iter().next() {
            Some(values) => self.variables.user.extend(variables.iter().cloned().zip(values.map(stored_value))),
            None => {
                context.rules.warn(Error::new(Code::NO_DATA, "No data - zero rows fetched, selected, or processed"))
            }
        }
        if rows.len() > 1 {
            return Err(Error::new(Code::TOO_MANY_ROWS, "Result consisted of more than one row"));
        }
        Ok(Outcome { affected_rows: rows.len() as u64, ..Outcome::default() })
    }

    /// What a plan's queries read: the `latest` commits, or else what the transaction's isolation shows.
    pub(super) fn reads(&mut self, plan: &Plan, latest: bool) -> Result<Reads> {
        let tables = (0..plan.table_count()).map(|number| plan.table(number)).collect::<Result<_>>()?;
        let views = plan
            .views
            .iter()
            .map(|view| match super::admin::is_process_list(view) {
                true => Ok(self.process_rows.clone()),
                false => self.services.admin.view_rows(view, &self.login.access, &self.variables),
            })
            .collect::<Result<_>>()?;
        let max_concat_bytes = (self.variables.group_concat_max_len as usize).min(MAX_ALLOWED_PACKET);
        let mut reads = Reads { tables, views, snapshot: None, max_concat_bytes };
        if reads.tables.is_empty() {
            return Ok(reads);
        }
        self.touch_tables();
        let (engine, own) = (&self.services.engine, self.transaction.as_ref());
        reads.snapshot = Some(if self.transaction_state.repeats_reads && !latest {
            let moment = self.transaction_state.moment.get_or_insert_with(|| Moment::now(engine));
            moment.view(&reads.tables, own).ok_or_else(table_changed)?
        } else {
            engine.snapshot(own)
        });
        Ok(reads)
    }
}
