//! Values that come from the session or from waiting. They are computed once, before a statement touches a row.

use std::rc::Rc;
use std::time::Duration;

use super::admin::Scope;
use super::named_locks::LockFunction;
use super::plan::{Action, Plan};
use super::query::{Computed, Run};
use super::scalar::{Context, Scalar};
use super::session::Session;
use crate::error::{Code, Error, Result};
use crate::mysql::MAX_ALLOWED_PACKET;
use crate::runtime;
use crate::syntax::statement::Variable;
use crate::value::{Collation, Datum, Decimal, Rules, Value};

/// Longer waits are cut to this, which no clock overflows on.
const MAX_WAIT_SECONDS: f64 = 1e9;
/// Each mention of a variable is a copy, so a short statement could otherwise ask for any amount of memory.
const MAX_INPUT_BYTES: usize = 4 * MAX_ALLOWED_PACKET;

#[derive(Debug)]
pub enum Input {
    Variable(Variable),
    Database,
    User,
    /// CURRENT_USER
    Account,
    ConnectionId,
    LastInsertId,
    RowCount,
    NamedLock(LockFunction, Vec<Scalar>),
    Sleep(Vec<Scalar>),
    SourcePosWait(Vec<Scalar>),
    /// In a statement that has no rows of its own to compute it for.
    Subquery(Rc<Computed>),
}

impl Input {
    pub fn has_effect(&self) -> bool {
        use LockFunction::*;
        matches!(self, Self::Sleep(_) | Self::SourcePosWait(_) | Self::NamedLock(Get | Release | ReleaseAll, _))
    }
}

/// The scope and name of a system variable, or else the name of a user variable.
pub fn system_variable(variable: &Variable) -> Result<(Scope, &str), &str> {
    match variable {
        Variable::User(name) => Err(name),
        Variable::System(name) => Ok((Scope::Default, name)),
        Variable::Session(name) => Ok((Scope::Session, name)),
        Variable::Global(name) | Variable::Persisted(name) => Ok((Scope::Global, name)),
    }
}

impl Session {
    pub(super) async fn inputs(&mut self, plan: &Plan, params: &[Datum<'_>]) -> Result<Vec<Value>> {
        let (mut values, mut bytes, mut reads) = (Vec::with_capacity(plan.inputs.len()), 0, None);
        for input in &plan.inputs {
            let value = match input {
                Input::Sleep(args) => sleep(&args[0], &plan.context(params, &values, &self.environment)).await?,
                Input::SourcePosWait(args) => {
                    self.source_pos_wait(args, &plan.context(params, &values, &self.environment)).await?
                }
                Input::NamedLock(function, args) => {
                    let context = plan.context(params, &values, &self.environment);
                    let value = |at: usize| args.get(at).map_or(Ok(Datum::Null), |arg| arg.eval_constant(&context));
                    // A negative time has no end.
                    let patience =
                        duration(&value(1)?, "get_lock").unwrap_or(Duration::from_secs_f64(MAX_WAIT_SECONDS));
                    self.named_locks.call(*function, &value(0)?, patience).await?
                }
                Input::Subquery(_) if plan.locks => {
                    return Err(Error::unsupported("FOR UPDATE in a subquery of SET, DO or INSERT"));
                }
                Input::Subquery(subquery) => {
                    let reads = match &mut reads {
                        Some(reads) => reads,
                        unread => unread.insert(self.reads(plan, matches!(plan.action, Action::Insert(_)))?),
                    };
                    let context = plan.context(params, &values, &self.environment);
                    Box::pin(Run::new(plan, &context, reads, &mut self.buffers.frame, None).value_of(subquery)).await?
                }
                _ => self.immediate_input(input, &mut bytes)?,
            };
            values.push(value);
        }
        Ok(values)
    }

    /// NULL for an input that waits. `bytes` counts the size of the statement's inputs so far.
    pub(super) fn immediate_input(&self, input: &Input, bytes: &mut usize) -> Result<Value> {
        let value = match input {
            Input::Variable(variable) => match system_variable(variable) {
                Ok((scope, "collation_database")) => Value::text(self.database_collation(scope).name()),
                Ok((scope, "character_set_database")) => Value::text(self.database_collation(scope).charset().name()),
                Ok((_, "timestamp")) => {
                    Value::Decimal(Decimal::new(self.environment.rules(false).unix_micros().into(), 6))
                }
                Ok((_, "warning_count")) => Value::Int(self.environment.earlier_counts().0.into()),
                Ok((_, "error_count")) => Value::Int(self.environment.earlier_counts().1.into()),
                Ok((scope, name)) => {
                    let value = self.services.admin.get(&self.variables, scope, name)?;
                    self.node_variables.iter().find(|(own, _)| own == name).map_or(value, |(_, own)| own.clone())
                }
                Err(name) => self.variables.user.get(name).cloned().unwrap_or_default(),
            },
            Input::Database => self.database.as_ref().map_or(Value::Null, Value::text),
            Input::User => Value::text(format!("{}@{}", self.login.user, self.login.host)),
            Input::Account => {
                let name = self.login.access.name();
                Value::text(format!("{}@{}", name.user, name.host))
            }
            Input::ConnectionId => Value::Int(self.login.connection_id.into()),
            Input::RowCount => Value::Int(self.row_count.map_or(-1, i128::from)),
            Input::LastInsertId => Value::Int(self.last_insert_id.into()),
            Input::NamedLock(..) | Input::Sleep(_) | Input::SourcePosWait(_) | Input::Subquery(_) => Value::Null,
        };
        if let Value::Text(text, _) = &value {
            *bytes += text.len();
        }
        if *bytes > MAX_INPUT_BYTES {
            return Err(Error::new(Code::PACKET_TOO_LARGE, "The variables in the statement are over 256 MB in all"));
        }
        Ok(value)
    }

    /// The current database's default collation, or else the server's.
    pub(super) fn database_collation(&self, scope: Scope) -> Collation {
        let admin = &self.services.admin;
        match scope {
            Scope::Global => admin.database_collation(None, &admin.session_variables()),
            _ => admin.database_collation(self.database.as_deref(), &self.variables),
        }
    }

    async fn source_pos_wait(&self, args: &[Scalar], context: &Context<'_>) -> Result<Value> {
        let (file, offset) = (args[0].eval_constant(context)?, args[1].eval_constant(context)?);
        let timeout = match args.get(2) {
            Some(seconds) => duration(&seconds.eval_constant(context)?, "SOURCE_POS_WAIT")?,
            None => Duration::ZERO,
        };
        if file.is_null() {
            return Ok(Value::Null);
        }
        let offset = offset.to_integer(context.rules)?.clamp(0, u64::MAX.into()) as u64;
        let timeout = (!timeout.is_zero()).then_some(timeout);
        let events = self.services.admin.source_pos_wait(&file.to_string(), offset, timeout).await;
        Ok(events.map_or(Value::Null, |events| Value::Int(events.into())))
    }
}

async fn sleep(seconds: &Scalar, context: &Context<'_>) -> Result<Value> {
    let seconds = seconds.eval_constant(context)?;
    if seconds.is_null() {
        return Err(wrong_arguments("sleep"));
    }
    runtime::sleep(duration(&seconds, "sleep")?).await;
    Ok(Value::Int(0))
}

fn duration(seconds: &Datum, function: &str) -> Result<Duration> {
    Duration::try_from_secs_f64(seconds.to_f64(Rules::LENIENT)?.min(MAX_WAIT_SECONDS))
        .map_err(|_| wrong_arguments(function))
}

pub fn wrong_arguments(to: &str) -> Error {
    Error::new(Code::WRONG_ARGUMENTS, format!("Incorrect arguments to {to}"))
}
