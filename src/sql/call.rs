//! Operators and functions applied to scalars: what binding settles about them, and their types.

use std::fmt;
use std::rc::Rc;

use smallvec::SmallVec;

use super::function::Function;
use super::member_set::MemberSet;
use super::scalar::{Context, Scalar};
use super::shape::{Shape, Standing, Strength, mix};
use super::{arithmetic, cast, row_comparison};
use crate::error::{Code, Error, Result};
use crate::syntax::statement::{Cast, Comparison, Operator};
use crate::value::{Collation, ColumnType, Datum};

#[derive(Debug, PartialEq)]
pub struct Call {
    pub callee: Callee,
    pub args: Vec<Scalar>,
    /// The collation that columns or COLLATE give it to work in, which outranks that of literals.
    pub collation: Option<Collation>,
    /// Whether integer results are BIGINT UNSIGNED.
    pub unsigned: bool,
    /// Whether it is the same for all rows.
    pub constant: bool,
    /// For a long constant IN list, its place in [`Context::sets`].
    pub set: Option<usize>,
    /// As far as it is known without the statement's values.
    shape: Shape,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Callee {
    Operator(Operator),
    Function(Function),
}

/// What a call's type is worked out from.
pub struct Typing<'a> {
    pub call: &'a Call,
    pub context: &'a Context<'a>,
    /// Of the arguments.
    pub shapes: SmallVec<[Shape; 4]>,
}

impl fmt::Display for Callee {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Operator(operator) => write!(f, "{operator:?}"),
            Self::Function(function) => f.write_str(&function.name()),
        }
    }
}

impl Callee {
    /// Whether this argument has a say in the collation.
    pub fn collates(self, position: usize, count: usize) -> bool {
        match self {
            Self::Function(function) => function.collates(position, count),
            Self::Operator(Operator::Like) => position < 2,
            Self::Operator(_) => self.compares(),
        }
    }

    fn compares(self) -> bool {
        matches!(self, Self::Operator(Operator::Compare(_) | Operator::Same | Operator::Between | Operator::In))
    }
}

impl Call {
    /// `set_count` counts the statement's places in [`Context::sets`].
    pub fn bind(callee: Callee, args: Vec<Scalar>, set_count: &mut usize) -> Result<Scalar> {
        if callee != Callee::Operator(Operator::Row) && args.iter().any(|arg| row_comparison::parts(arg).is_some()) {
            return row_comparison::expand(callee, &args, set_count);
        }
        let is_volatile = match callee {
            Callee::Function(function) => function.check_arguments(args.len()).map(|()| function.is_volatile())?,
            Callee::Operator(_) => false,
        };
        let is_long_list = callee == Callee::Operator(Operator::In) && args.len() > MemberSet::LEAST_MEMBERS;
        let set = (is_long_list && args[1..].iter().all(Scalar::is_constant)).then_some(*set_count);
        *set_count += usize::from(set.is_some());
        let constant = !is_volatile && args.iter().all(Scalar::is_constant);
        let mut call = Self { callee, args, collation: None, unsigned: false, constant, set, shape: Shape::NULL };
        let (collation, shape) = {
            let context = Context::default();
            let typing = Typing::new(&call, &context);
            (typing.fixed_collation()?, typing.shape())
        };
        (call.collation, call.shape) = (collation, shape);
        call.unsigned = match callee {
            Callee::Operator(Operator::Arithmetic(operation)) => arithmetic::is_unsigned(operation, &call.args),
            _ => shape.is_unsigned(),
        };
        if callee.compares() || callee == Callee::Operator(Operator::Like) {
            call.prepare_columns()?;
            call.prepare_truths()?;
        }
        Ok(Scalar::Call(Rc::new(call)))
    }

    /// Hides each column that is not compared in the order of its index.
    fn prepare_columns(&mut self) -> Result<()> {
        let tests_equality = matches!(
            self.callee,
            Callee::Operator(
                Operator::Compare(Comparison::Equal | Comparison::NotEqual) | Operator::Same | Operator::In
            )
        );
        for arg in &mut self.args {
            let Scalar::Column(_, ty) = *arg else { continue };
            let has_members = matches!(ty, ColumnType::Enum { .. } | ColumnType::Set { .. });
            if ty.collation().is_some_and(|own| Some(own) != self.collation) || (has_members && !tests_equality) {
                *arg = Self::bind(Callee::Operator(Operator::Opaque), vec![arg.clone()], &mut 0)?;
            }
        }
        Ok(())
    }

    /// Beside JSON, a test is true or false and not a number.
    fn prepare_truths(&mut self) -> Result<()> {
        if self.callee.compares()
            && self.args.iter().any(|arg| arg.shape(&Context::default()).ty == Some(ColumnType::Json))
        {
            for arg in self.args.iter_mut().filter(|arg| matches!(arg, Scalar::Call(call) if call.is_test())) {
                *arg = Self::bind(
                    Callee::Operator(Operator::Cast(Cast::Typed(ColumnType::Json))),
                    vec![arg.clone()],
                    &mut 0,
                )?;
            }
        }
        Ok(())
    }

    pub fn shape(&self, context: &Context) -> Shape {
        if self.shape.varies { Typing::new(self, context).shape() } else { self.shape }
    }

    /// Whether it yields true or false rather than a number.
    pub fn is_test(&self) -> bool {
        use Operator::*;
        match self.callee {
            Callee::Operator(And | Or | Not | IsNull | IsTrue | IsFalse | Like) => true,
            Callee::Function(function) => function.is_test(),
            callee => callee.compares(),
        }
    }
}

impl<'a> Typing<'a> {
    fn new(call: &'a Call, context: &'a Context<'a>) -> Self {
        Self { call, context, shapes: call.args.iter().map(|arg| arg.shape(context)).collect() }
    }

    fn collating(&self) -> impl Iterator<Item = Strength> {
        let collates = |&(position, _): &(usize, &Shape)| self.call.callee.collates(position, self.shapes.len());
        self.shapes.iter().enumerate().filter(collates).map(|(_, shape)| shape.strength())
    }

    /// The collation, if literals and parameters have no say in it.
    fn fixed_collation(&self) -> Result<Option<Collation>> {
        if let Callee::Operator(Operator::Collate(collation)) = self.call.callee {
            let charset = self.shapes[0].collation().filter(|_| !self.shapes[0].varies).map(Collation::charset);
            cast::check_collation(collation, charset)?;
        }
        let compares = self.call.is_test();
        let (collation, standing) = match self.collating().try_fold((None, Standing::Null), mix) {
            Err(error) if compares => return Err(error),
            mixed => mixed.unwrap_or_else(|_| self.strength()),
        };
        if compares && standing == Standing::Undecided && self.shapes.iter().all(|shape| shape.is_string()) {
            return Err(Error::new(Code::MIXED_COLLATIONS, "Illegal mix of collations"));
        }
        Ok(collation.filter(|_| standing < Standing::Literal))
    }

    fn strength(&self) -> Strength {
        self.collating().fold((None, Standing::Null), |left, right| {
            mix(left, right).unwrap_or((left.0.map(|it| it.charset().binary_collation()), Standing::Undecided))
        })
    }

    /// A string of up to this many characters, in the collation of the arguments.
    pub fn text(&self, chars: u64) -> Shape {
        let (collation, standing) = self.strength();
        let shape = Shape::text(chars.min(u32::MAX.into()) as u32, collation.unwrap_or(self.context.rules.collation()));
        Shape { standing: standing.min(Standing::Literal), ..shape.or_null() }
    }

    pub fn chars(&self, position: usize) -> u64 {
        self.shapes[position].chars.into()
    }

    /// An argument's value, if it follows from literals and from parameters that have theirs.
    pub fn known(&self, position: usize) -> Option<Datum<'static>> {
        let context = Context { params: self.context.params, inputs: self.context.inputs, ..Context::default() };
        let arg = self.call.args.get(position).filter(|arg| is_known(arg, &context))?;
        arg.eval_constant(&context).ok().map(Datum::into_owned)
    }

    pub fn known_integer(&self, position: usize) -> Option<i128> {
        self.known(position)?.to_integer(Default::default()).ok()
    }

    /// An argument's type as an operand of arithmetic.
    pub fn number(&self, position: usize) -> Shape {
        if let Scalar::Constant(Datum::Hex(_)) = self.call.args[position] {
            Shape::UNSIGNED
        } else {
            self.shapes[position]
        }
    }

    pub fn any_nullable(&self) -> bool {
        self.shapes.iter().any(|shape| shape.nullable)
    }

    fn shape(&self) -> Shape {
        let nullable = self.any_nullable();
        let shape = match self.call.callee {
            Callee::Function(function) => function.shape(self),
            Callee::Operator(Operator::Opaque) => self.shapes[0],
            Callee::Operator(Operator::Negate) => arithmetic::negation_shape(self).with_nullable(nullable),
            Callee::Operator(Operator::Arithmetic(operation)) => arithmetic::shape(operation, self),
            Callee::Operator(Operator::Cast(target)) => cast::shape(target, self.shapes[0]),
            Callee::Operator(Operator::Collate(collation)) => {
                Shape { standing: Standing::Explicit, nullable, ..Shape::text(self.shapes[0].chars, collation) }
            }
            Callee::Operator(Operator::Same | Operator::IsNull | Operator::IsTrue | Operator::IsFalse) => Shape::TRUTH,
            Callee::Operator(_) => Shape::TRUTH.with_nullable(nullable),
        };
        Shape { varies: shape.varies || self.shapes.iter().any(|shape| shape.varies), ..shape }
    }
}

/// A call whose type varies would work it out again while it is evaluated, and so on down: only a sign may.
fn is_known(scalar: &Scalar, context: &Context) -> bool {
    match scalar {
        Scalar::Constant(_) => true,
        Scalar::Param(number) => *number < context.params.len(),
        Scalar::Input(number) => *number < context.inputs.len(),
        Scalar::Call(call) if call.shape.varies && call.callee != Callee::Operator(Operator::Negate) => false,
        Scalar::Call(call) => call.constant && call.args.iter().all(|arg| is_known(arg, context)),
        _ => false,
    }
}
