//! A source's own expressions, which are evaluated as its files are read, and its columns as the plan sees them.

use super::axis::Axis;
use super::expression::Scope;
use super::streams::{Stream, Within};
use super::typing::{Term, Typer};
use super::{Need, Resolver};
use crate::base::diagnostic::{Diagnostic, Span};
use crate::expr::{Arithmetic, Func};
use crate::plan::{Field, FillStamps, Id, Op};
use crate::spec::Timing;
use crate::spec::sql::{Expr, Name};
use crate::time::DAY;
use crate::time::calendar::Period;
use crate::value::{Type, Value};

pub struct SourcePlan {
    pub filter: Option<Id>,
    pub checks: Vec<Id>,
    pub id: Vec<Id>,
    /// The fields that hold the parts of `id`.
    pub id_fields: Vec<Field>,
    /// The columns that are also kept as they were written, by their keys.
    pub texts: Vec<String>,
    /// The columns that are late, by their keys.
    pub late: Vec<String>,
    pub timing: Option<TimingPlan>,
}

pub struct TimingPlan {
    pub time: Id,
    /// The `time` expression alone, which a deletion can do without.
    pub written_time: Id,
    pub window_time: Id,
    pub known: Id,
    pub known_at: Option<Id>,
    pub order: Option<Id>,
    pub deleted: Option<Id>,
    /// For each `known_later` line, its column and its time.
    pub later: Vec<(String, Id)>,
    /// `None` until the types are known.
    dated: Option<bool>,
    pub period: Period,
}

pub const EVENT_TIME: &str = "event_time";

/// A `where` that keeps the deletions for which it is null.
fn or_if_null(typer: &mut Typer, filter: Id, deleted: Id, span: &Span) -> Id {
    typer.call(Func::Coalesce, vec![filter, deleted], Type::Bool, span)
}

/// A check that every deletion passes.
fn unless_deleted(typer: &mut Typer, check: Id, deleted: Id, span: &Span) -> Id {
    let passes = typer.literal(Value::Bool(true), span);
    typer.call(Func::If, vec![deleted, passes, check], Type::Bool, span)
}

impl<'a> Resolver<'a> {
    pub fn source_rows(&mut self, source: usize) -> Id {
        self.typer.graph.add(Op::Source(source), Type::Null, None, &self.spec.sources[source].name.span)
    }

    pub fn scan(&mut self, source: usize, field: Field, ty: Type, span: &Span) -> Id {
        let rows = self.source_rows(source);
        self.typer.graph.add(Op::Scan(field), ty, Some(rows), span)
    }

    /// A column of the files.
    pub fn file_column(&mut self, source: usize, name: &str, span: &Span) -> Option<Id> {
        let schema = &self.schemas[source];
        let column = schema.get(name);
        let may_exist = schema.unreadable || schema.may_be_field(name);
        let ty = column.map(|column| column.ty.clone()).or(may_exist.then_some(Type::Unknown))?;
        // A field is read out of the cells of its list.
        if let Some(list) = schema.lists_around(name).next().filter(|_| schema.may_be_field(name)) {
            self.file_column(source, list, span);
        }
        let id = self.scan(source, Field::Column(schema.keys.of(name)), ty, span);
        self.typer.columns.extend(column.map(|column| (id, column.clone())));
        Some(id)
    }

    pub fn raw_column(&mut self, source: usize, name: &Name, time: Option<Id>, ceiling: bool) -> Id {
        if let Some(time) = time.filter(|_| name.key() == EVENT_TIME) {
            return time;
        }
        let Some(id) = self.file_column(source, &name.text, &name.span) else {
            self.unknown_column(name, Within::all(Stream::Source(source)));
            return self.typer.broken(&name.span);
        };
        let schema = &self.schemas[source];
        if !ceiling || !schema.get(&name.text).is_some_and(|column| column.bare_dates) {
            return id;
        }
        let ceiling = self.scan(source, Field::Ceiling(schema.keys.of(&name.text)), Type::Time, &name.span);
        let text = self.typer.as_written(id);
        self.typer.written.insert(ceiling, text);
        ceiling
    }

    pub fn source_plan(&mut self, source: usize) -> SourcePlan {
        let written = &self.spec.sources[source];
        let timing = written.timing.as_ref().map(|timing| self.timing_plan(source, timing));
        let scope = Scope::Raw { source, time: timing.as_ref().map(|timing| timing.time), ceiling: false };
        let part = |(part, name): (usize, &Name)| {
            let id = match self.schemas[source].id_expression(written, part) {
                Some(expr) => self.term(expr, scope).id,
                None => self.raw_column(source, name, None, false),
            };
            self.typer.key(Term { id, span: &name.span })
        };
        let id = written.id.iter().enumerate().map(part).collect();
        if let Some(timing) = &written.timing {
            self.refuse_late_reads(source, timing);
        }
        for name in &written.reading.as_written {
            self.refuse_unknown(source, name);
        }
        let schema = &self.schemas[source];
        // A deletion may carry nothing but its id, or placeholders. To leave it out would keep the event alive.
        let deleted = timing.as_ref().and_then(|timing| timing.deleted);
        let mut condition = |expr: &'a Expr, with_deletion: fn(&mut Typer, Id, Id, &Span) -> Id| {
            let own = self.condition(expr, scope);
            deleted.map_or(own, |deleted| with_deletion(&mut self.typer, own, deleted, &expr.span))
        };
        SourcePlan {
            filter: written.filter.as_ref().map(|filter| condition(filter, or_if_null)),
            checks: written.checks.iter().map(|check| condition(check, unless_deleted)).collect(),
            id,
            id_fields: schema.id_fields(written),
            texts: schema
                .columns
                .iter()
                .filter(|column| column.keeps_text)
                .map(|column| schema.keys.of(&column.name))
                .collect(),
            late: self.lateness.columns[source].keys().cloned().collect(),
            timing,
        }
    }

    fn refuse_unknown(&mut self, source: usize, name: &Name) {
        let schema = &self.schemas[source];
        if !schema.has(&name.text) && !schema.unreadable {
            self.unknown_column(name, Within::all(Stream::Source(source)));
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

    /// A time or date to stand in for one that a deletion lacks, such that the deletion is known at its `known_at`.
    fn time_of_deletion(&mut self, moment: Id, known_at: Id, deleted: Id, span: &Span) -> Id {
        let ty = self.typer.ty(moment).clone();
        let mut stand_in = known_at;
        if ty == Type::Date {
            // A date is known only once its period is over.
            let days = match self.typer.period_of(moment) {
                Period::Hour | Period::Day => 2,
                Period::Week | Period::Month | Period::Year => 400,
            };
            let earlier = self.nudge(known_at, -days * DAY, span);
            stand_in = self.typer.convert(earlier, &Type::Date, span);
        }
        let null = self.typer.null(ty.clone(), span);
        let if_deleted = self.typer.call(Func::If, vec![deleted, stand_in, null], ty.clone(), span);
        self.typer.call(Func::Coalesce, vec![moment, if_deleted], ty, span)
    }

    /// A time as it is, and a date as its midnight.
    fn instant(&mut self, moment: Id, span: &Span) -> Id {
        match self.typer.ty(moment) {
            Type::Unknown => self.typer.call(Func::Latest, vec![moment], Type::Time, span),
            _ => self.typer.convert(moment, &Type::Time, span),
        }
    }

    fn timing_plan(&mut self, source: usize, timing: &'a Timing) -> TimingPlan {
        let span = &timing.time.span;
        let written = self.term(&timing.time, Scope::Raw { source, time: None, ceiling: false });
        let mut moment = self.typer.moment(written);
        let dated = Some(self.typer.ty(moment)).filter(|ty| **ty != Type::Unknown).map(|ty| *ty == Type::Date);
        let period = if dated == Some(true) { self.typer.period_of(moment) } else { Period::Day };
        let written_time = self.instant(moment, span);
        let known_at = timing.known_at.as_ref().map(|expr| self.knowing(source, expr, Some(written_time)));
        let scope = Scope::Raw { source, time: Some(written_time), ceiling: false };
        let deleted = timing.deleted.as_ref().map(|deleted| self.condition(deleted, scope));
        if let (Some(known_at), Some(deleted)) = (known_at, deleted) {
            moment = self.time_of_deletion(moment, known_at, deleted, span);
        }
        let time = self.instant(moment, span);
        let window_time = if dated == Some(true) { self.typer.day_end(moment, span) } else { time };
        let earliest = match (dated == Some(false)).then(|| self.knowing(source, &timing.time, None)) {
            Some(end) if end != written_time => self.typer.call(Func::Coalesce, vec![end, time], Type::Time, span),
            _ => window_time,
        };
        let mut bounds = if timing.planned { Vec::new() } else { vec![window_time, earliest] };
        bounds.dedup();
        bounds.extend(known_at);
        bounds.extend(self.schemas[source].stamped.then(|| self.scan(source, Field::Stamp, Type::Time, span)));
        let known = self.typer.join(&Func::Latest, &bounds, &Type::Time, span).unwrap_or(window_time);

        for name in timing.known_later.iter().map(|(name, _)| name).chain(&timing.known_now) {
            self.refuse_unknown(source, name);
        }
        let line = |(name, expr): &'a (Name, Expr)| {
            let microsecond = self.typer.literal(Value::Interval(1), span);
            let just_after =
                self.typer.call(Func::Arithmetic(Arithmetic::Add), vec![time, microsecond], Type::Time, span);
            let bounds = [self.knowing(source, expr, Some(time)), known, just_after];
            (name.text.clone(), self.typer.join(&Func::Latest, &bounds, &Type::Time, span).unwrap_or(known))
        };
        let later = timing.known_later.iter().map(line).collect();
        let order = timing.order.as_ref().map(|order| self.term(order, scope)).map(|term| self.typer.scalar(term));
        order.into_iter().for_each(|order| self.typer.want(order, Need::ORDER));
        TimingPlan { time, written_time, window_time, known, known_at, order, deleted, later, dated, period }
    }

    fn refuse_late_reads(&mut self, source: usize, timing: &Timing) {
        let written = &self.spec.sources[source];
        let names = |expr: Option<&Expr>| expr.map(Expr::names).unwrap_or_default();
        let schema = &self.schemas[source];
        let id_names =
            |(part, name): (usize, &Name)| schema.id_expression(written, part).map_or(vec![name.clone()], Expr::names);
        for (key, names) in [
            ("where", names(written.filter.as_ref())),
            ("time", timing.time.names()),
            ("known_at", names(timing.known_at.as_ref())),
            ("order", names(timing.order.as_ref())),
            ("id", written.id.iter().enumerate().flat_map(id_names).collect()),
        ] {
            for name in names {
                if let Some(lines) = self.lateness.columns[source].get(&schema.keys.of(&name.text)) {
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
        let plan = self.timing_plan(source, timing);
        let span = &timing.time.span;
        let time = self.scan(source, Field::Time, Type::Time, span);
        let window_time =
            if plan.window_time == plan.time { time } else { self.scan(source, Field::WindowTime, Type::Time, span) };
        let has_fills = self.schemas[source].has_fills(&self.spec.sources[source]);
        Axis {
            rows: self.source_rows(source),
            time,
            window_time,
            known: if plan.known == plan.window_time && !timing.planned {
                window_time
            } else {
                self.scan(source, Field::Known, Type::Time, span)
            },
            until: timing.versions.then(|| self.scan(source, Field::Until, Type::Time, span)),
            first: (timing.versions || has_fills).then(|| self.scan(source, Field::First, Type::Bool, span)),
            fills: has_fills.then(|| FillStamps {
                filled: self.scan(source, Field::Filled, Type::Time, span),
                refilled: self.scan(source, Field::Refilled, Type::Time, span),
            }),
            dated: plan.dated,
            period: plan.period,
            snapshot: false,
            planned: timing.planned,
            sources: vec![source],
        }
    }
}
