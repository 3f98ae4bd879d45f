//! A source's own expressions, which are evaluated as its files are read, and its columns as the plan sees them.

use super::Resolver;
use super::axis::Axis;
use super::expression::Scope;
use super::streams::{Stream, Within};
use super::typing::Term;
use crate::diagnostic::{Diagnostic, Span};
use crate::expr::{Arithmetic, Func};
use crate::plan::{Field, Id, Op};
use crate::spec::Timing;
use crate::spec::sql::{Expr, Name};
use crate::value::{Type, Value};

pub struct SourcePlan {
    pub filter: Option<Id>,
    pub checks: Vec<Id>,
    pub id: Vec<Id>,
    /// The columns that are late, by their names in folded case.
    pub late: Vec<String>,
    pub timing: Option<TimingPlan>,
}

pub struct TimingPlan {
    pub time: Id,
    pub stands: Id,
    pub known: Id,
    pub known_at: Option<Id>,
    pub order: Option<Id>,
    pub deleted: Option<Id>,
    /// For each `known_later` line, its column and its time.
    pub later: Vec<(String, Id)>,
    /// `None` until the types are known.
    dated: Option<bool>,
}

pub const EVENT_TIME: &str = "event_time";

impl<'a> Resolver<'a> {
    pub fn source_rows(&mut self, source: usize) -> Id {
        self.typer.graph.add(Op::Source(source), Type::Null, None, &self.spec.sources[source].name.span)
    }

    pub fn scan(&mut self, source: usize, field: Field, ty: Type, span: &Span) -> Id {
        let rows = self.source_rows(source);
        self.typer.graph.add(Op::Scan(field), ty, Some(rows), span)
    }

    /// A column of the files. `key` is its name in folded case.
    pub fn file_column(&mut self, source: usize, key: &str, span: &Span) -> Option<Id> {
        let schema = &self.schemas[source];
        let ty = schema.get(key).map(|column| column.ty.clone()).or(schema.unreadable.then_some(Type::Unknown))?;
        Some(self.scan(source, Field::Column(key.into()), ty, span))
    }

    pub fn raw_column(&mut self, source: usize, name: &Name, time: Option<Id>, ceiling: bool) -> Id {
        let key = name.key();
        if let Some(time) = time.filter(|_| key == EVENT_TIME) {
            return time;
        }
        if ceiling && self.schemas[source].get(&key).is_some_and(|column| column.bare_dates) {
            return self.scan(source, Field::Ceiling(key), Type::Time, &name.span);
        }
        self.file_column(source, &key, &name.span).unwrap_or_else(|| {
            self.unknown_column(name, Within::all(Stream::Source(source)));
            self.typer.broken(&name.span)
        })
    }

    pub fn source_plan(&mut self, source: usize) -> SourcePlan {
        let written = &self.spec.sources[source];
        let timing = written.timing.as_ref().map(|timing| self.timing_plan(source, timing));
        let scope = Scope::Raw { source, time: timing.as_ref().map(|timing| timing.time), ceiling: false };
        let key = |name: &Name| {
            let id = self.raw_column(source, name, None, false);
            self.typer.key(Term { id, span: &name.span })
        };
        let id = written.id.iter().map(key).collect();
        if let Some(timing) = &written.timing {
            self.refuse_late_reads(source, timing);
        }
        SourcePlan {
            filter: written.filter.as_ref().map(|filter| self.condition(filter, scope)),
            checks: written.checks.iter().map(|check| self.condition(check, scope)).collect(),
            id,
            late: self.lateness.columns[source].keys().cloned().collect(),
            timing,
        }
    }

    /// An expression that says when something became known, so that a date in it means that day's end.
    fn knowing(&mut self, source: usize, expr: &'a Expr, time: Option<Id>) -> Id {
        self.typer.dates_end = true;
        let term = self.term(expr, Scope::Raw { source, time, ceiling: true });
        self.typer.dates_end = false;
        let moment = self.typer.moment(term);
        self.typer.day_end(moment, &expr.span)
    }

    fn timing_plan(&mut self, source: usize, timing: &'a Timing) -> TimingPlan {
        let span = &timing.time.span;
        let written = self.term(&timing.time, Scope::Raw { source, time: None, ceiling: false });
        let moment = self.typer.moment(written);
        let dated = Some(self.typer.ty(moment)).filter(|ty| **ty != Type::Unknown).map(|ty| *ty == Type::Date);
        let time = match dated {
            Some(_) => self.typer.convert(moment, &Type::Time, span),
            None => self.typer.call(Func::Latest, vec![moment], Type::Time, span),
        };
        let stands = if dated == Some(true) { self.typer.day_end(moment, span) } else { time };
        let earliest = if dated == Some(false) { self.knowing(source, &timing.time, None) } else { stands };
        let known_at = timing.known_at.as_ref().map(|expr| self.knowing(source, expr, Some(time)));
        let mut bounds = vec![stands, earliest];
        bounds.dedup();
        bounds.extend(known_at);
        bounds.extend(self.schemas[source].stamped.then(|| self.scan(source, Field::Stamp, Type::Time, span)));
        let known = self.typer.join(&Func::Latest, &bounds, &Type::Time, span).unwrap_or(stands);

        let scope = Scope::Raw { source, time: Some(time), ceiling: false };
        for name in timing.known_later.iter().map(|(name, _)| name).chain(&timing.known_now) {
            if self.schemas[source].get(&name.key()).is_none() && !self.schemas[source].unreadable {
                self.unknown_column(name, Within::all(Stream::Source(source)));
            }
        }
        let line = |(name, expr): &'a (Name, Expr)| {
            let microsecond = self.typer.literal(Value::Interval(1), span);
            let just_after =
                self.typer.call(Func::Arithmetic(Arithmetic::Add), vec![time, microsecond], Type::Time, span);
            let bounds = [self.knowing(source, expr, Some(time)), known, just_after];
            (name.key(), self.typer.join(&Func::Latest, &bounds, &Type::Time, span).unwrap_or(known))
        };
        let later = timing.known_later.iter().map(line).collect();
        let order = timing.order.as_ref().map(|order| self.term(order, scope)).map(|term| self.typer.scalar(term));
        let deleted = timing.deleted.as_ref().map(|deleted| self.condition(deleted, scope));
        TimingPlan { time, stands, known, known_at, order, deleted, later, dated }
    }

    fn refuse_late_reads(&mut self, source: usize, timing: &Timing) {
        let written = &self.spec.sources[source];
        let names = |expr: Option<&Expr>| expr.map(Expr::names).unwrap_or_default();
        for (key, names) in [
            ("where", names(written.filter.as_ref())),
            ("time", timing.time.names()),
            ("known_at", names(timing.known_at.as_ref())),
            ("order", names(timing.order.as_ref())),
            ("id", written.id.clone()),
        ] {
            for name in names {
                if let Some(lines) = self.lateness.columns[source].get(&name.key()) {
                    let error = Diagnostic::new(format!(
                        "`{}.{key}` reads `{}`, which is known only later",
                        written.title(),
                        name.text
                    ));
                    let error = error
                        .at(&name.span, "read when the row arrives")
                        .at(&timing.known_later[lines[0]].0.span, "late by this line");
                    self.error(error.help("a late column can be read in folds and labels; if it comes with its row, list it in `known_now`"));
                }
            }
        }
    }

    pub fn source_axis(&mut self, source: usize, timing: &'a Timing) -> Axis {
        let (plan, span) = (self.timing_plan(source, timing), &timing.time.span);
        let time = self.scan(source, Field::Time, Type::Time, span);
        let stands = if plan.stands == plan.time { time } else { self.scan(source, Field::Stands, Type::Time, span) };
        let has_fills = self.schemas[source].has_fills(&self.spec.sources[source]);
        Axis {
            rows: self.source_rows(source),
            time,
            stands,
            known: if plan.known == plan.stands { stands } else { self.scan(source, Field::Known, Type::Time, span) },
            until: timing.versions.then(|| self.scan(source, Field::Until, Type::Time, span)),
            first: (timing.versions || has_fills).then(|| self.scan(source, Field::First, Type::Bool, span)),
            fills: has_fills
                .then(|| [Field::Filled, Field::Refilled].map(|field| self.scan(source, field, Type::Time, span))),
            dated: plan.dated,
            snapshot: false,
            sources: vec![source],
        }
    }
}
