//! Which node runs a statement, and what becomes of it if the leader dies meanwhile.

use super::Work;
use crate::error::{Error, Result};
use crate::schema::TableKind;
use crate::sql::admin::{Scope, is_process_list};
use crate::sql::cache::PlanKey;
use crate::sql::command::Unplanned;
use crate::sql::input::{Input, system_variable};
use crate::sql::plan::{Action, Plan};
use crate::sql::session::Session;
use crate::syntax::statement::{Control, Setting};
use crate::syntax::{AccountStatement, AdminStatement, Show, ShowWarnings};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    /// It is about this node or this session, and runs here.
    Local {
        sets: bool,
        commits: bool,
        needs_binlog: bool,
    },
    /// It commits nothing.
    Read {
        sets: bool,
    },
    Rollback,
    /// A write or COMMIT. A receipt tells all of its answer.
    Write,
    /// It may commit the open transaction on its way, and can be run again otherwise.
    Control {
        sets: bool,
    },
    /// Nothing tells whether it has taken effect.
    Opaque,
}

const LOCAL: Kind = Kind::Local { sets: false, commits: false, needs_binlog: false };

impl Kind {
    /// Whether it may change variables or the database.
    pub fn sets(self) -> bool {
        matches!(
            self,
            Self::Opaque | Self::Local { sets: true, .. } | Self::Read { sets: true } | Self::Control { sets: true }
        )
    }
}

fn of_plan(plan: &Plan) -> Result<Kind> {
    let is_index = |number| plan.table(number).is_ok_and(|table| table.kind() == TableKind::BinlogIndex);
    let index_count = (0..plan.table_count()).filter(|&number| is_index(number)).count();
    let needs_leader = index_count < plan.table_count()
        || !plan.views.iter().all(is_process_list)
        || plan.inputs.iter().any(|input| matches!(input, Input::NamedLock(..) | Input::SourcePosWait(_)));
    let is_for_session = |setting: &Setting<_>| match setting {
        Setting::Names(..) => true,
        // These few act on the transaction.
        Setting::Variable(variable, _) => system_variable(variable).ok().is_none_or(|(scope, name)| {
            scope != Scope::Global && !["autocommit", "transaction_isolation", "transaction_read_only"].contains(&name)
        }),
    };
    let query = |sets| match needs_leader {
        true => Kind::Read { sets },
        false => Kind::Local { sets, commits: false, needs_binlog: false },
    };
    let kind = match &plan.action {
        Action::Select(select) => query(!select.into.is_empty()),
        Action::Do(_) | Action::Explain(_) => query(false),
        Action::Set(settings) if settings.iter().all(is_for_session) => query(true),
        Action::Set(_) | Action::Control(Control::Use(_)) => Kind::Control { sets: true },
        Action::Insert(_) | Action::Change(_) | Action::Control(Control::End { commits: true, chains: false }) => {
            Kind::Write
        }
        Action::Control(Control::End { commits: false, chains: false }) => Kind::Rollback,
        Action::Control(_) => Kind::Control { sets: false },
    };
    match kind {
        Kind::Local { .. } => Ok(kind),
        _ if index_count == 0 => Ok(kind),
        _ => Err(Error::unsupported("mysql.ndb_binlog_index together with shared data, on a node that does not lead")),
    }
}

fn of_unplanned(statement: &Unplanned) -> Kind {
    use AdminStatement as Admin;
    match statement {
        Unplanned::Admin(Admin::Show(Show::BinaryLogStatus, _)) => {
            Kind::Local { sets: false, commits: false, needs_binlog: true }
        }
        Unplanned::Admin(Admin::FlushLogs | Admin::FlushEngineLogs | Admin::PurgeLogs(_)) => {
            Kind::Local { sets: false, commits: true, needs_binlog: true }
        }
        Unplanned::OnlyComments
        | Unplanned::Admin(Admin::ShowBinlogEvents(_))
        | Unplanned::Admin(Admin::Show(
            Show::BinaryLogs | Show::Replicas { .. } | Show::Variables { .. } | Show::ClusterNodes,
            _,
        ))
        | Unplanned::Account(
            AccountStatement::ShowProcesses { .. } | AccountStatement::Kill { .. } | AccountStatement::Shutdown,
        ) => LOCAL,
        Unplanned::Admin(Admin::Show(..))
        | Unplanned::Account(AccountStatement::ShowGrants(_) | AccountStatement::ShowCreateUser(_)) => {
            Kind::Read { sets: false }
        }
        _ => Kind::Opaque,
    }
}

impl Session {
    /// What cannot be planned here is the leader's to run, or to refuse.
    pub(super) fn kind_of(&mut self, work: &Work) -> Result<Kind> {
        let (mut template, full_group_by) = (std::mem::take(&mut self.template), self.has_full_group_by());
        let (sql, database, encoding, key) = match *work {
            Work::Query(sql) => {
                let is_lifted = template.lift(sql).unwrap_or(false);
                (sql, self.database.as_deref(), self.encoding(), is_lifted.then_some(&template.text[..]))
            }
            Work::Execute { sql, database, encoding, .. } => (sql, database, encoding, Some(sql)),
            Work::CloseEpoch => unreachable!("it is no statement"),
        };
        let kind = match key {
            None if ShowWarnings::parse(sql).is_some() => Ok(LOCAL),
            _ => {
                let cached = |template| self.cached_plan(PlanKey { template, database, encoding, full_group_by });
                match key.map_or_else(|| self.plan(sql, database, encoding), cached) {
                    Ok(Some(plan)) => of_plan(&plan),
                    Ok(None) => {
                        Ok(self.parse_unplanned(sql, database, encoding).map_or(Kind::Opaque, |it| of_unplanned(&it)))
                    }
                    Err(_) => Ok(Kind::Opaque),
                }
            }
        };
        template.clear();
        self.template = template;
        kind
    }
}
