//! The types that each operator takes and gives.

use super::Need;
use super::typing::{Term, Typer};
use crate::base::diagnostic::{Diagnostic, Span};
use crate::expr::functions::{CONCATENATE, ELEMENT, ILIKE, LIKE};
use crate::expr::{Arithmetic, Cast, Comparison, Func};
use crate::plan::Id;
use crate::spec::sql::Operator;
use crate::time::SECOND;
use crate::value::{Type, Value};

impl Typer {
    pub fn binary(&mut self, operator: Operator, a: Term<'_>, b: Term<'_>, span: &Span) -> Id {
        let mut on_texts = |function, ty| {
            let args = vec![self.text(a), self.text(b)];
            self.call(Func::Named(function), args, ty, span)
        };
        match operator {
            Operator::Concat => on_texts(&CONCATENATE, Type::Text),
            Operator::Like => on_texts(&LIKE, Type::Bool),
            Operator::ILike => on_texts(&ILIKE, Type::Bool),
            Operator::Add => self.sum(Arithmetic::Add, a, b, span),
            Operator::Subtract => self.sum(Arithmetic::Subtract, a, b, span),
            Operator::Multiply => self.product(a, b, span),
            Operator::Remainder => self.on_numbers(Arithmetic::Remainder, a, b, span),
            Operator::Divide => {
                let args = vec![self.float(a), self.float(b)];
                self.call(Func::Arithmetic(Arithmetic::Divide), args, Type::Float, span)
            }
            Operator::Equal => self.compare(Comparison::Equal, a, b, span),
            Operator::NotEqual => self.compare(Comparison::NotEqual, a, b, span),
            Operator::Less => self.compare(Comparison::Less, a, b, span),
            Operator::LessOrEqual => self.compare(Comparison::LessOrEqual, a, b, span),
            Operator::Greater => self.compare(Comparison::Greater, a, b, span),
            Operator::GreaterOrEqual => self.compare(Comparison::GreaterOrEqual, a, b, span),
            Operator::Distinct => {
                let differ = self.compare(Comparison::NotEqual, a, b, span);
                let nulls = vec![self.is_null(a.id, span), self.is_null(b.id, span)];
                let one_null = self.call(Func::Compare(Comparison::NotEqual), nulls, Type::Bool, span);
                self.call(Func::Coalesce, vec![differ, one_null], Type::Bool, span)
            }
            Operator::And | Operator::Or => {
                let args = vec![self.condition(a), self.condition(b)];
                self.call(if operator == Operator::And { Func::And } else { Func::Or }, args, Type::Bool, span)
            }
            Operator::Index => {
                let list = self.list(a);
                let item = self.ty(list).item().clone();
                let args = vec![list, self.int(b)];
                self.call(Func::Named(&ELEMENT), args, item, span)
            }
        }
    }

    pub fn is_null(&mut self, id: Id, span: &Span) -> Id {
        self.call(Func::IsNull, vec![id], Type::Bool, span)
    }

    pub fn compare(&mut self, comparison: Comparison, a: Term<'_>, b: Term<'_>, span: &Span) -> Id {
        let is_equality = matches!(comparison, Comparison::Equal | Comparison::NotEqual);
        if !is_equality {
            self.want(a.id, Need::ORDER);
            self.want(b.id, Need::ORDER);
        }
        let (args, _) = self.unify(&[a, b], is_equality);
        self.call(Func::Compare(comparison), args, Type::Bool, span)
    }

    fn on_numbers(&mut self, op: Arithmetic, a: Term<'_>, b: Term<'_>, span: &Span) -> Id {
        let a = self.number(a);
        let b = self.number(b);
        let ty = match (self.ty(a), self.ty(b)) {
            (Type::Float, _) | (_, Type::Float) => Type::Float,
            (Type::Int, Type::Int) => Type::Int,
            _ => Type::Unknown,
        };
        let args = vec![self.convert(a, &ty, span), self.convert(b, &ty, span)];
        self.call(Func::Arithmetic(op), args, ty, span)
    }

    fn sum(&mut self, op: Arithmetic, a: Term<'_>, b: Term<'_>, span: &Span) -> Id {
        use Type::{Date, Interval, Time, Unknown};
        match (op, self.ty(a.id), self.ty(b.id)) {
            (_, Interval, Interval) => self.call(Func::Arithmetic(op), vec![a.id, b.id], Interval, span),
            (_, _, Interval) => self.shift(op, a, b, span),
            (Arithmetic::Add, Interval, _) => self.shift(op, b, a, span),
            (Arithmetic::Subtract, Time | Date, Unknown | Time | Date | Type::Text | Type::Null)
            | (Arithmetic::Subtract, Unknown | Type::Text | Type::Null, Time | Date) => self.elapsed(a, b, span),
            (_, Time | Date, _) => {
                let error = Diagnostic::new("only an interval can be added to a time or taken from it")
                    .at(b.span, "expected an interval");
                self.fail(error.help(format!("give the unit, as in: {} * interval '1d'", b.span.as_str())), span)
            }
            (Arithmetic::Subtract, Unknown, Unknown) => {
                self.want(a.id, Need::MEASURE);
                self.want(b.id, Need::MEASURE);
                self.call(Func::Arithmetic(op), vec![a.id, b.id], Unknown, span)
            }
            _ => self.on_numbers(op, a, b, span),
        }
    }

    fn shift(&mut self, op: Arithmetic, time: Term<'_>, interval: Term<'_>, span: &Span) -> Id {
        let moment = self.moment(time);
        let args = vec![self.convert(moment, &Type::Time, span), interval.id];
        self.call(Func::Arithmetic(op), args, Type::Time, span)
    }

    /// Days between dates, and seconds between times.
    fn elapsed(&mut self, a: Term<'_>, b: Term<'_>, span: &Span) -> Id {
        let subtract = Func::Arithmetic(Arithmetic::Subtract);
        let a = self.moment(a);
        let b = self.moment(b);
        match (self.ty(a), self.ty(b)) {
            (Type::Date, Type::Date) => self.call(subtract, vec![a, b], Type::Int, span),
            (Type::Time, _) | (_, Type::Time) => {
                let times = vec![self.convert(a, &Type::Time, span), self.convert(b, &Type::Time, span)];
                let micros = self.call(subtract, times, Type::Int, span);
                let args =
                    vec![self.convert(micros, &Type::Float, span), self.literal(Value::Float(SECOND as f64), span)];
                self.call(Func::Arithmetic(Arithmetic::Divide), args, Type::Float, span)
            }
            _ => self.call(subtract, vec![a, b], Type::Unknown, span),
        }
    }

    fn product(&mut self, a: Term<'_>, b: Term<'_>, span: &Span) -> Id {
        let (interval, factor) = match (self.ty(a.id), self.ty(b.id)) {
            (Type::Interval, _) => (a.id, self.number(b)),
            (_, Type::Interval) => (b.id, self.number(a)),
            _ => return self.on_numbers(Arithmetic::Multiply, a, b, span),
        };
        let func = if *self.ty(factor) == Type::Float { Func::Scale } else { Func::Arithmetic(Arithmetic::Multiply) };
        self.call(func, vec![interval, factor], Type::Interval, span)
    }

    pub fn negate(&mut self, value: Term<'_>, span: &Span) -> Id {
        let minus_one = Term { id: self.literal(Value::Int(-1), span), span };
        self.product(value, minus_one, span)
    }

    /// `terms[0] IN (terms[1], …)`. The constants are looked up at once, however many they are.
    pub fn among(&mut self, terms: &[Term<'_>], span: &Span) -> Id {
        let (ids, _) = self.unify(terms, true);
        let mut constants = Vec::new();
        let mut tests = Vec::new();
        for id in &ids[1..] {
            match self.constant(*id).filter(|value| !value.is_null()) {
                Some(value) => constants.push(value.clone()),
                None => tests.push(self.call(Func::Compare(Comparison::Equal), vec![ids[0], *id], Type::Bool, span)),
            }
        }
        constants.sort();
        let among = self.call(Func::Among(constants.into()), vec![ids[0]], Type::Bool, span);
        tests.push(among);
        self.join(&Func::Or, &tests, &Type::Bool, span).unwrap_or(among)
    }

    /// The first of `values` whose condition is true, or else the one after those, or else null.
    pub fn case(&mut self, conditions: &[Id], values: &[Term<'_>], span: &Span) -> Id {
        let (values, ty) = self.unify(values, false);
        let otherwise = values.get(conditions.len()).copied().unwrap_or_else(|| self.null(ty.clone(), span));
        let branches = conditions.iter().zip(values).rev();
        branches.fold(otherwise, |otherwise, (condition, then)| {
            self.call(Func::If, vec![*condition, then, otherwise], ty.clone(), span)
        })
    }

    pub fn cast(&mut self, value: Term<'_>, to: &Type, or_null: bool, span: &Span) -> Id {
        match self.ty(value.id) {
            from if from == to => value.id,
            from if Cast::exists(from, to) => {
                self.call(Func::Cast(Cast { zone: self.zone, or_null }), vec![value.id], to.clone(), span)
            }
            from => {
                let error = Diagnostic::new(format!("there is no CAST from {from} to {to}"))
                    .at(value.span, format!("this is {}", from.with_article()));
                self.fail(
                    error
                        .help("epoch(x) turns a time into seconds, and `types.x = \"time:s\"` reads seconds as a time"),
                    span,
                )
            }
        }
    }
}
