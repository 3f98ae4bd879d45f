//! Calls of named row functions, checked against the registry.

use super::typing::{Term, Typer};
use crate::base::diagnostic::{Diagnostic, Span, excerpt};
use crate::expr::Func;
use crate::expr::functions::{Check, Function, Param, Returns, Special, ZONE, part_function};
use crate::plan::Id;
use crate::value::{Type, Value};

impl Typer {
    pub fn function(&mut self, function: &'static Function, terms: &[Term<'_>], span: &Span) -> Id {
        if !function.arity().contains(&terms.len()) {
            return self.fail(wrong_count(function.usage, terms.len(), span), span);
        }
        if function.special == Some(Special::DatePart) {
            return self.date_part(function, terms, span);
        }
        let param = |index: usize| function.params[index.min(function.params.len() - 1)];
        let shared: Vec<Term<'_>> =
            (0..terms.len()).filter(|index| matches!(param(*index), Param::Shared)).map(|index| terms[index]).collect();
        if function.special == Some(Special::Extreme) {
            shared.iter().for_each(|term| self.want(term.id, super::Need::ORDER));
        }
        let (shared, mut generic) = self.unify(&shared, function.special == Some(Special::NullIf));
        let mut shared = shared.into_iter();
        let mut args = Vec::new();
        for (index, term) in terms.iter().copied().enumerate() {
            args.push(match param(index) {
                Param::Shared => shared.next().unwrap_or(term.id),
                Param::Number => {
                    let number = self.number(term);
                    generic = self.ty(number).clone();
                    number
                }
                Param::Float => self.float(term),
                Param::Int => self.int(term),
                Param::Bool => self.condition(term),
                Param::Sequence if matches!(self.ty(term.id), Type::List(_)) => term.id,
                Param::Sequence => {
                    self.want(term.id, super::Need::SEQUENCE);
                    self.text(term)
                }
                Param::Text => self.text(term),
                Param::Key => self.key(term),
                Param::Moment => self.moment(term),
                Param::Checked(check) => self.checked(term, check),
                Param::Zone => self.checked(term, ZONE),
            });
        }
        if matches!(function.params.get(terms.len()), Some(Param::Zone)) {
            args.push(self.literal(Value::text(self.zone.name()), span));
        }
        let ty = match &function.returns {
            Returns::Always(ty) => ty.clone(),
            Returns::Argument => generic,
            Returns::ListOfText => Type::list(Type::Text),
        };
        match function.special {
            Some(Special::If) => self.call(Func::If, args, ty, span),
            Some(Special::Coalesce) => self.join(&Func::Coalesce, &args, &ty, span).unwrap_or(args[0]),
            Some(Special::NullIf | Special::Extreme | Special::ParseTime | Special::DatePart) | None => {
                self.call(Func::Named(function), args, ty, span)
            }
        }
    }

    fn date_part(&mut self, function: &Function, terms: &[Term<'_>], span: &Span) -> Id {
        let part = match function.params[0] {
            Param::Checked(check) => self.checked(terms[0], check),
            _ => terms[0].id,
        };
        match self.constant(part).and_then(Value::as_str).and_then(part_function) {
            Some(named) => self.function(named, &terms[1..], span),
            // Its mistake is reported already.
            None if *self.ty(part) == Type::Unknown => part,
            None => {
                let error = Diagnostic::new("the part of a time must be a literal");
                self.fail(error.at(terms[0].span, "expected a part in quotes, such as 'month'"), span)
            }
        }
    }

    fn checked(&mut self, term: Term<'_>, check: Check) -> Id {
        let text = self.text(term);
        let Some(constant) = self.constant(text).and_then(Value::as_str) else { return text };
        match check.0(constant) {
            Ok(()) => text,
            Err(expected) => self.fail(
                Diagnostic::new(format!("{} cannot stand here", excerpt(constant))).at(term.span, expected),
                term.span,
            ),
        }
    }
}

pub fn wrong_count(usage: &str, found: usize, span: &Span) -> Diagnostic {
    let name = usage.split('(').next().unwrap_or(usage);
    let found = crate::base::diagnostic::counted(found as u64, "argument");
    Diagnostic::new(format!("`{name}` does not take {found}")).at(span, format!("expected {usage}"))
}
