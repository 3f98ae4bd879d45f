//! Walks an expression, and gives each name its meaning in the place where the expression stands.

use super::current::{ASKED_AT, Pairing};
use super::groups::Asked;
use super::names::{self, CURRENT, SHARE_BELOW};
use super::streams::{Stream, Within};
use super::typing::Term;
use super::{Resolver, Target};
use crate::base::diagnostic::{Diagnostic, Span};
use crate::expr::{Comparison, Func, functions};
use crate::fold::{self, Probe};
use crate::plan::{Id, Output};
use crate::spec::sql::{Call, Expr, Kind, Name, Operator, joined};
use crate::value::Type;

/// Counting through the entries that an expression reads. It bounds the stack.
const DEEPEST: usize = 20_000;

#[derive(Clone, Copy)]
pub enum Scope<'s> {
    /// A source's own expressions, over the columns of its files. With `ceiling`, bare dates stand at their day's end.
    Raw { source: usize, time: Option<Id>, ceiling: bool },
    /// Over a stream's events.
    Events(Within, Place<'s>),
    /// Around the folds of a group's entry.
    Around { asked: &'s Asked, entry: usize },
    /// Over the matrix's own columns.
    Outputs(&'s [Output]),
}

/// Where in the spec an expression over events stands.
#[derive(Clone, Copy)]
pub struct Place<'s> {
    pub title: &'s str,
    pub sees_labels: bool,
    /// Only in a fold that has `current` or `asked_at`.
    pub pairing: Option<&'s Pairing>,
    /// Whether it is inside `current`.
    pub is_current: bool,
}

impl<'s> Place<'s> {
    pub fn new(title: &'s str) -> Place<'s> {
        Place { title, sees_labels: false, pairing: None, is_current: false }
    }
}

impl<'s> Scope<'s> {
    /// Over all of a stream's columns, where no label may be read.
    pub fn over(stream: Stream, title: &'s str) -> Scope<'s> {
        Scope::Events(Within::all(stream), Place::new(title))
    }
}

impl<'a> Resolver<'a> {
    pub fn term(&mut self, expr: &'a Expr, scope: Scope<'_>) -> Term<'a> {
        self.depth += 1;
        let id = if self.depth > DEEPEST {
            self.chain_too_long(&expr.span);
            self.typer.broken(&expr.span)
        } else {
            self.node(expr, scope)
        };
        self.depth -= 1;
        Term { id, span: &expr.span }
    }

    pub fn terms(&mut self, exprs: impl IntoIterator<Item = &'a Expr>, scope: Scope<'_>) -> Vec<Term<'a>> {
        exprs.into_iter().map(|expr| self.term(expr, scope)).collect()
    }

    pub fn condition(&mut self, expr: &'a Expr, scope: Scope<'_>) -> Id {
        let term = self.term(expr, scope);
        self.typer.condition(term)
    }

    fn node(&mut self, expr: &'a Expr, scope: Scope<'_>) -> Id {
        let span = &expr.span;
        if let Scope::Events(within, place @ Place { pairing: Some(pairing), .. }) = scope
            && self.is_of_the_event(expr, within, place)
        {
            let of_event = self.node(expr, Scope::Events(within, Place::new(place.title)));
            return self.paired(of_event, pairing, span);
        }
        match &expr.kind {
            Kind::Broken => self.typer.broken(span),
            Kind::Literal(value) => self.typer.literal(value.clone(), span),
            Kind::Path(parts) => self.path(parts, scope),
            Kind::Lookup { group, keys, output } => self.lookup(group, Some(keys), output, scope, span),
            Kind::Call(call) => self.call(call, scope, span),
            Kind::Case { subject, branches, otherwise } => {
                self.case(subject.as_deref(), branches, otherwise.as_deref(), scope, span)
            }
            _ => {
                let operands = self.terms(expr.children(), scope);
                self.operator(&expr.kind, &operands, span)
            }
        }
    }

    fn operator(&mut self, kind: &Kind, operands: &[Term<'_>], span: &Span) -> Id {
        let typer = &mut self.typer;
        let first = operands[0];
        match kind {
            Kind::Binary(operator, _) => typer.binary(*operator, first, operands[1], span),
            Kind::Negate(_) => typer.negate(first, span),
            Kind::Not(_) => {
                let args = vec![typer.condition(first)];
                typer.call(Func::Not, args, Type::Bool, span)
            }
            Kind::IsNull(_) => {
                let value = typer.plain(first);
                typer.is_null(value, span)
            }
            Kind::In(..) => typer.among(operands, span),
            Kind::Cast { to, or_null, .. } => typer.cast(first, to, *or_null, span),
            Kind::Between(_) => {
                let from = typer.compare(Comparison::GreaterOrEqual, first, operands[1], span);
                let to = typer.compare(Comparison::LessOrEqual, first, operands[2], span);
                typer.call(Func::And, vec![from, to], Type::Bool, span)
            }
            _ => unreachable!("not an operator"),
        }
    }

    fn case(
        &mut self,
        subject: Option<&'a Expr>,
        branches: &'a [(Expr, Expr)],
        otherwise: Option<&'a Expr>,
        scope: Scope<'_>,
        span: &Span,
    ) -> Id {
        let subject = subject.map(|subject| self.term(subject, scope));
        let whens = self.terms(branches.iter().map(|(when, _)| when), scope);
        let condition = |when: Term<'_>| match subject {
            Some(subject) => self.typer.binary(Operator::Equal, subject, when, when.span),
            None => self.typer.condition(when),
        };
        let conditions: Vec<Id> = whens.into_iter().map(condition).collect();
        let values = self.terms(branches.iter().map(|(_, then)| then).chain(otherwise), scope);
        self.typer.case(&conditions, &values, span)
    }

    /// Whether a path is a lookup rather than a column.
    pub fn is_lookup(&self, parts: &[Name], within: Within) -> bool {
        parts.len() == 2 && self.targets.contains_key(&parts[0].key()) && !self.has_column(within, &joined(parts).text)
    }

    fn path(&mut self, parts: &'a [Name], scope: Scope<'_>) -> Id {
        let name = joined(parts);
        let target = self.targets.get(&parts[0].key()).copied().filter(|_| parts.len() == 2);
        match (scope, target) {
            (Scope::Raw { source, time, ceiling }, _)
                if target.is_none() || self.schemas[source].get(&name.text).is_some() =>
            {
                self.raw_column(source, &name, time, ceiling)
            }
            (Scope::Around { asked, entry }, None) => self.earlier_entry(asked, entry, &name),
            (Scope::Outputs(outputs), _) => self.output_named(outputs, &name),
            (Scope::Events(within, place), _) if self.is_asked_at(parts, within) => match place.pairing {
                Some(pairing) => pairing.axis.time,
                None => self.refuse_asker(ASKED_AT, &name.span),
            },
            (Scope::Events(within, _), _) if !self.is_lookup(parts, within) => {
                if target.is_some_and(|target: Target| self.has_output(target, &parts[1].text)) {
                    let error = Diagnostic::new(format!("`{}` could be a nested field or a lookup", name.text))
                        .at(&name.span, "both exist");
                    let keyed = format!("{}(key).{}", parts[0].text, parts[1].text);
                    return self.typer.fail(
                        error.help(format!(
                            "write \"{}\" in double quotes for the field, or {keyed} for the lookup",
                            name.text
                        )),
                        &name.span,
                    );
                }
                self.column(within, &name.text, &name.span).unwrap_or_else(|| self.unknown_path(parts, within))
            }
            _ => self.lookup(&parts[0], None, &parts[1], scope, &name.span),
        }
    }

    fn unknown_path(&mut self, parts: &[Name], within: Within) -> Id {
        let name = joined(parts);
        let nested = self.column_names(within).iter().any(|column| column.contains('.'));
        if parts.len() == 2 && !nested {
            self.unknown_group(&parts[0]);
        } else {
            self.unknown_column(&name, within);
        }
        self.typer.broken(&name.span)
    }

    fn call(&mut self, call: &'a Call, scope: Scope<'_>, span: &Span) -> Id {
        let name = names::called(call);
        let written = names::written(call);
        if fold::all().any(|(_, entry)| entry.name() == name) {
            if let Scope::Around { asked, entry } = scope {
                return self.fold(call, asked, entry, span);
            }
            let error = Diagnostic::new(format!("the fold `{}` cannot stand here", written.text))
                .at(span, "expected a value of this one row");
            let help = "a fold stands in the `select` of a [features] or [labels] group, outside other folds; elsewhere, look it up as `group.name`";
            return self.typer.fail(error.help(help), span);
        }
        let reader = if name == SHARE_BELOW { "count_below" } else { &name };
        let sketch = fold::all().find(|(_, entry)| matches!(entry.probe, Probe::Reader(own) if own == reader));
        let error = match (functions::find(&name), sketch) {
            (None, None) if name != CURRENT => {
                let error = Diagnostic::new(format!("unknown function `{}`", written.text))
                    .at(&written.span, "expected a function or a fold");
                error.help(match self.targets.contains_key(&name) {
                    true => format!("a lookup names an output: {}(key).name", written.text),
                    false => super::unknown::advice(&name, &Vec::from_iter(names::callable())),
                })
            }
            _ if call.star || call.distinct || call.respect_nulls || call.filter.is_some() => {
                Diagnostic::new(format!("`{}` is not a fold", written.text))
                    .at(span, "only a fold takes `*`, DISTINCT, FILTER or RESPECT NULLS")
            }
            (Some(function), _) => {
                let terms = self.terms(&call.args, scope);
                return self.typer.function(function, &terms, span);
            }
            (_, Some((_, entry))) => {
                let terms = self.terms(&call.args, scope);
                return self.read_sketch(&name, entry, &terms, span);
            }
            (None, None) => return self.current(call, scope, span),
        };
        // Around folds it may have been meant as one, and then its bare columns are no second mistake.
        if !matches!(scope, Scope::Around { .. }) {
            self.terms(&call.args, scope);
        }
        self.typer.fail(error, span)
    }
}
