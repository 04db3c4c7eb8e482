//! UPDATE and DELETE.
//!
//! Unless the keys are given, a query finds them first, so no row is met twice. That query also computes
//! the statement's subqueries, which therefore see none of its changes.

use std::rc::Rc;

use super::assignments::Update;
use super::{Buffers, Writer, info};
use crate::accounts::Privileges;
use crate::error::{Code, Result};
use crate::mysql::Outcome;
use crate::sql::bind::{Binder, Clause, check_index_hints};
use crate::sql::lookup::{Pacer, Places};
use crate::sql::query::{Block, Filter, FrameSize, Hidden, Item, RowList, Slot, Unplanned};
use crate::sql::scalar::{Context, Row, Scalar};
use crate::sql::select::gather;
use crate::store::{Edit, RowRef};
use crate::syntax::statement::Expr;
use crate::syntax::tree::{Change, Lock, Order};

pub struct ChangePlan {
    /// Yields each row's key, and then the values for `slots`.
    pub block: Block,
    slots: Vec<Slot>,
    /// The conditions that are tested again on a row's latest version.
    filter: Filter,
    /// Whether those are all, and nothing else needs the query.
    is_simple: bool,
    /// `None` deletes.
    pub update: Option<Update>,
    pub ignore: bool,
}

/// Whether some assignments take the privilege to read.
pub(super) fn reads_columns(assignments: &crate::syntax::tree::Assignments) -> bool {
    !assignments.iter().all(|(_, expr)| matches!(expr, Expr::Constant(_) | Expr::Param(_) | Expr::Default))
}

impl ChangePlan {
    pub fn new(
        Change { target, assignments, filter, order, limit, ignore }: Change,
        binder: &mut Binder,
    ) -> Result<Self> {
        let reads = filter.is_some() || !order.is_empty() || assignments.as_ref().is_some_and(reads_columns);
        let writes = if assignments.is_some() { Privileges::UPDATE } else { Privileges::DELETE };
        let name = target.table.qualify(binder.database)?;
        let table = binder.find_table(&name, if reads { writes | Privileges::SELECT } else { writes }, true)?;
        check_index_hints(&target.hinted, table.def())?;
        let (mut sources, names) = binder.stored(table.clone(), target.alias, false);
        let in_key = |&column: &usize| names.columns[column].scalar.clone();
        let (mut key_parts, key) = (
            Vec::from_iter(table.def().primary_key.iter().map(in_key)),
            Hidden::Key.scalar(FrameSize::default(), false),
        );
        (binder.scope().names, binder.target, binder.has_rows) = (names, Some(table.clone()), true);

        let update = assignments.map(|assignments| Update::new(assignments, 0, table.def(), binder)).transpose()?;
        binder.bind_optional(filter, Clause::Where)?.inspect(|filter| sources.add_condition(filter));
        let (mut order, limit) = (binder.order(order)?, binder.bind_optional(limit, Clause::Items)?);

        let mut computed: Vec<Rc<_>> = Vec::new();
        for value in update.iter().flat_map(|update| &update.list).filter_map(|(_, value)| value.as_ref()) {
            value.add_computed(&mut computed);
        }
        let is_on_row = |condition: &&Scalar| {
            !condition.is_volatile() && !condition.any_part(&mut |part| matches!(part, Scalar::Computed(_)))
        };
        let filter = Filter::new(sources.conditions.iter().filter(is_on_row).cloned());
        let is_simple = filter.plain.len() == sources.conditions.len()
            && computed.is_empty()
            && order.is_empty()
            && limit.is_none();
        if order.is_empty() && limit.is_none() {
            // So that statements take their locks in one order.
            key_parts.extend(key_parts.is_empty().then(|| key.clone()));
            order = key_parts.into_iter().map(|expr| Order { expr, descending: false }).collect();
        }
        let slots = computed.iter().map(|computed| Slot::Value(computed.slot)).collect();
        let items = [key]
            .into_iter()
            .chain(computed.into_iter().map(Scalar::Computed))
            .map(|scalar| Item::computed(String::new(), scalar));
        let mut block = Unplanned::of(sources);
        (block.items, block.order, block.limit, block.lock) = (items.collect(), order, limit, Some(Lock::Wait));
        Ok(Self { block: block.plan(binder)?, slots, filter, is_simple, update, ignore })
    }
}

#[derive(Default)]
struct Counts {
    matched: u64,
    changed: u64,
}

impl Writer<'_> {
    pub async fn change(&mut self, plan: &ChangePlan, context: &Context<'_>) -> Result<Outcome> {
        let (mut counts, key) = (Counts::default(), &mut self.session.buffers.key);
        match plan.block.first_table() {
            Some(direct) if plan.is_simple && direct.point_key(self.table, context, &Row::default(), key)? => {
                self.change_row(plan, context, &mut counts).await?
            }
            _ => Box::pin(self.change_rows(plan, context, &mut counts)).await?,
        }
        let Counts { matched, changed } = counts;
        let counts = [("Rows matched", matched), ("Changed", changed), ("Warnings", context.rules.warning_count())];
        let info = if plan.update.is_some() { info(&counts) } else { String::new() };
        Ok(Outcome {
            affected_rows: if self.session.login.found_rows { matched } else { changed },
            last_insert_id: 0,
            info,
        })
    }

    /// Rows are found in a snapshot but changed as they are now. If another transaction came in between,
    /// the statement may have met only half of it, so it starts again, and this time locks all rows first.
    async fn change_rows(&mut self, plan: &ChangePlan, context: &Context<'_>, counts: &mut Counts) -> Result<()> {
        let (mut reads, statement) = (self.session.reads(self.plan, true)?, (self.plan, &plan.block));
        let savepoint = self.parts().0.savepoint();
        if !self.plan.locks {
            let has_all_there_are = match self.change_listed(plan, context, counts).await? {
                Some(all_matched) => all_matched,
                None => {
                    let rows =
                        gather(statement, usize::MAX, context, &mut reads, &mut self.parts().1.frame, None).await?;
                    self.change_found(&rows, plan, context, counts).await.map(|()| false)?
                }
            };
            let transaction = self.parts().0;
            if has_all_there_are || !reads.is_overtaken(transaction) {
                return Ok(());
            }
            transaction.rollback_to(&savepoint);
            reads.renew(transaction).await;
            *counts = Counts::default();
        }
        let (transaction, buffers) = self.parts();
        let rows = gather(statement, usize::MAX, context, &mut reads, &mut buffers.frame, Some(transaction)).await?;
        drop(reads);
        self.change_found(&rows, plan, context, counts).await
    }

    /// If the statement lists its primary keys, changes their rows and says whether all matched.
    async fn change_listed(
        &mut self,
        plan: &ChangePlan,
        context: &Context<'_>,
        counts: &mut Counts,
    ) -> Result<Option<bool>> {
        // A row could move to a listed key that is still to come.
        let moves_rows = plan.update.as_ref().is_some_and(|update| update.sets_primary_key);
        let path = plan.block.first_table().and_then(|direct| direct.path.as_ref());
        let Some(path) = path.filter(|path| plan.is_simple && !moves_rows && path.lists_keys()) else {
            return Ok(None);
        };
        let Places::Keys(keys) = path.lookup(self.table, context, &Row::default(), &[])?.places else {
            return Ok(None);
        };
        let mut pacer = Pacer::default();
        for key in keys.iter() {
            key.clone_into(&mut self.session.buffers.key);
            self.change_row(plan, context, counts).await?;
            pacer.step().await;
        }
        Ok(Some(counts.matched == keys.iter().count() as u64))
    }

    async fn change_found(
        &mut self,
        rows: &RowList,
        plan: &ChangePlan,
        context: &Context<'_>,
        counts: &mut Counts,
    ) -> Result<()> {
        let mut pacer = Pacer::default();
        for mut values in rows.iter() {
            let Buffers { key, frame, .. } = &mut self.session.buffers;
            (*values.next().unwrap_or_default().bytes()).clone_into(key);
            values.restore(&plan.slots, frame);
            self.change_row(plan, context, counts).await?;
            pacer.step().await;
        }
        Ok(())
    }

    /// Changes the row with the key in the buffers, if its latest version satisfies the WHERE clause.
    async fn change_row(&mut self, plan: &ChangePlan, context: &Context<'_>, counts: &mut Counts) -> Result<()> {
        let (table, (transaction, Buffers { key, assigned, frame, .. })) = (self.table, self.parts());
        let (mut matched, mut changed) = (false, false);
        let edit = |row: RowRef, image: &mut Vec<u8>| {
            matched = plan.filter.accepts(context, &Row::new(table.layout(), row))?;
            let edit = match &plan.update {
                _ if !matched => Edit::Skip,
                None => Edit::Delete,
                Some(update) => {
                    update.apply((table, row), counts.matched + 1, (context, &frame.values), assigned, image)?
                }
            };
            changed = matches!(edit, Edit::Update | Edit::Delete);
            Ok(edit)
        };
        match transaction.modify(table, key, edit).await {
            Ok(false) => return Ok(()),
            Ok(true) if changed => {
                counts.changed += 1;
                plan.update.iter().for_each(|update| update.note_assigned(table, key));
            }
            Ok(true) => {}
            Err(error) if plan.ignore && error.code() == Code::DUPLICATE_ENTRY => context.rules.warn(error),
            Err(error) => return Err(error),
        }
        counts.matched += u64::from(matched);
        Ok(())
    }
}
