//! One call of a fold: its arguments, when each event becomes known to it, and its window.

use std::rc::Rc;

use super::axis::Axis;
use super::calls::wrong_count;
use super::expression::Scope;
use super::groups::Asked;
use super::streams::Within;
use super::typing::Term;
use super::{Need, Resolver, Task};
use crate::base::diagnostic::{Diagnostic, Span};
use crate::expr::{Arithmetic, Func};
use crate::fold::{self, Entry, FamilyId, Form, Probe, Setting};
use crate::plan::{Events, Fold, Id, Op, Reach, View};
use crate::spec::sql::Call;
use crate::spec::{At, Clock, Closed, Group, Looks, Window};
use crate::time::Zone;
use crate::time::duration::Duration;
use crate::value::{Type, Value};

const LONGEST_LIST: i64 = 100_000;

/// The registry's entry for a call, chosen by the way it is written.
fn entry_for(call: &Call, span: &Span) -> Result<(FamilyId, &'static Entry), Diagnostic> {
    let name = call.name.key();
    let named = || fold::all().filter(|(_, entry)| entry.name() == name);
    let fits = |entry: &Entry| {
        entry.arity() == call.args.len() && entry.is_distinct == call.distinct && (entry.takes_star || !call.star)
    };
    let usages = || named().map(|(_, entry)| entry.usage).collect::<Vec<_>>().join(" or ");
    match named().find(|(_, entry)| fits(entry)) {
        Some((_, entry)) if call.respect_nulls && !entry.may_respect_nulls => {
            Err(Diagnostic::new(format!("`{name}` does not take RESPECT NULLS")).at(span, "only first and last do"))
        }
        Some(found) => Ok(found),
        None if call.star || call.distinct => {
            let word = if call.star { "`*`" } else { "DISTINCT" };
            Err(Diagnostic::new(format!("`{name}` does not take {word}")).at(span, format!("expected {}", usages())))
        }
        None => Err(wrong_count(&usages(), call.args.len(), span)),
    }
}

impl<'a> Resolver<'a> {
    /// A group's keys, and then its condition if it has one.
    pub fn group_events(&mut self, index: usize) -> Option<Rc<[Id]>> {
        let group = &self.spec.groups[index];
        let stream = self.stream_named(group.from.as_ref());
        let title = format!("{}.where", group.title());
        let span = group.filter.as_ref().map_or(&group.name.span, |filter| &filter.span);
        self.once(
            Task::Group(index),
            || title.clone(),
            span,
            |this| {
                let mut ids = this.key_columns(Within::all(stream), &group.key);
                let conditions = [
                    this.keep(stream),
                    group.filter.as_ref().map(|filter| this.condition(filter, Scope::over(stream, &title))),
                ];
                ids.extend(this.typer.all(conditions.into_iter().flatten(), span));
                ids
            },
        )
    }

    /// A call's arguments and setting as written, and then its filter if it has one.
    fn fold_arguments(
        &mut self,
        call: &'a Call,
        entry: &Entry,
        group: usize,
        title: String,
        span: &Span,
    ) -> Option<Rc<[Id]>> {
        let stream = self.stream_named(self.spec.groups[group].from.as_ref());
        self.once(
            Task::Fold(group, std::ptr::from_ref(call).addr()),
            || title.clone(),
            span,
            |this| {
                let scope = Scope::over(stream, &title);
                let terms = this.terms(&call.args, scope);
                let convert = |(index, term): (usize, Term<'_>)| match (entry.args.get(index), this.typer.ty(term.id)) {
                    (Some(Form::Number), Type::Bool) | (None | Some(Form::Clock), _) => term.id,
                    (Some(Form::Number), _) => this.typer.number(term),
                    (Some(Form::Bool), _) => this.typer.condition(term),
                    (Some(Form::Ordered), _) => this.typer.scalar(term),
                    (Some(Form::Hashed), _) => this.typer.key(term),
                    (Some(Form::Carried), _) if entry.returns == fold::Returns::ListOfArgument => {
                        this.typer.scalar(term)
                    }
                    (Some(Form::Carried), _) => this.typer.plain(term),
                };
                let mut ids: Vec<Id> = terms.into_iter().enumerate().map(convert).collect();
                ids.extend(call.filter.as_ref().map(|filter| this.condition(filter, scope)));
                ids
            },
        )
    }

    fn setting(&mut self, setting: Setting, term: Term<'_>) -> i64 {
        let value = self.typer.constant(term.id);
        let (word, expected) = match (setting, value) {
            (Setting::Fraction, _) => (
                value.and_then(Value::as_f64).filter(|p| (0.0..=1.0).contains(p)).map(|p| p.to_bits() as i64),
                "a constant from 0 to 1",
            ),
            (Setting::Length, Some(Value::Int(count @ 1..=LONGEST_LIST))) => return *count,
            (Setting::Length, _) => (None, "a whole number from 1 to 100,000"),
            (Setting::HalfLife, Some(Value::Interval(micros @ 1..))) => return *micros,
            (Setting::HalfLife, _) => (None, "a half-life such as interval '7d'"),
        };
        word.unwrap_or_else(|| {
            self.error(
                Diagnostic::new(format!("expected {expected}, found `{}`", term.span.as_str()))
                    .at(term.span, format!("expected {expected}")),
            );
            1
        })
    }

    pub fn fold(&mut self, call: &'a Call, asked: &Asked, entry_index: usize, span: &Span) -> Id {
        let group = &self.spec.groups[asked.group];
        let (family, entry) = match entry_for(call, span) {
            Ok(found) => found,
            Err(error) => return self.typer.fail(error, span),
        };
        let stream = self.stream_named(group.from.as_ref());
        let title =
            format!("{}.{}", group.title(), group.select[entry_index].alias.as_ref().map_or("", |name| &name.text));
        let (Some(written), Some(shared)) =
            (self.fold_arguments(call, entry, asked.group, title, span), self.group_events(asked.group))
        else {
            return self.typer.broken(span);
        };
        let setting = entry.setting.zip(call.args.last()).map_or(0, |(setting, last)| {
            self.setting(setting, Term { id: written[call.args.len() - 1], span: &last.span })
        });

        if family.ranks_values() {
            self.typer.want(written[call.args.len() - 1], Need::ORDER);
        }

        let from = self.axis(stream);
        let read = || written.iter().chain(shared.iter()).copied();
        let late = read().find(|id| !self.delays(*id).is_empty());
        let known = self.known_with(&from, read(), span);
        let by_known = matches!(group.looks, Looks::Back { clock: Some(Clock::Known), .. });
        let (window, view, at) = self.view(group, asked, &from, span);
        self.refuse_window(group, asked.window, entry, &from, late, span);

        let clock = if by_known { known } else { from.time };
        let args: Vec<Id> = entry
            .args
            .iter()
            .enumerate()
            .map(|(index, form)| if *form == Form::Clock { clock } else { written[index] })
            .collect();
        let ty = match entry.probe {
            Probe::Reader(_) => Type::Sketch,
            _ => entry.result(args.first().map_or(&Type::Null, |arg| self.typer.ty(*arg))),
        };
        let events = Events {
            keys: shared[..group.key.len()].to_vec(),
            keep: shared.get(group.key.len()).copied(),
            window_time: if by_known { known } else { from.window_time },
            known,
            until: from.until,
        };
        let fold = Fold {
            events: self.follow_fills(events, &from, &Vec::from_iter(read()), span),
            call: fold::Call { family, entry, setting, respect_nulls: call.respect_nulls },
            args,
            filter: written.get(call.args.len()).copied(),
            view,
            window,
            at,
            lookup_keys: asked.keys.clone(),
            probe: (entry.probe == Probe::Instant).then_some(asked.axis.time),
        };
        let id = self.add_fold(fold, ty, asked.group, asked.axis.rows, span);
        if group.is_label() && entry.probe == Probe::Instant {
            // An age runs from the event to the asking instant, and a label wants the wait.
            return self.typer.negate(Term { id, span }, span);
        }
        id
    }

    fn add_fold(&mut self, fold: Fold, ty: Type, group: usize, rows: Id, span: &Span) -> Id {
        let id = self.typer.graph.add(Op::Fold(fold.into()), ty, Some(rows), span);
        self.typer.groups.entry(id).or_insert(group);
        id
    }

    /// The window, its edges, and the instant that they are counted from.
    fn view(&mut self, group: &Group, asked: &Asked, from: &Axis, span: &Span) -> (Window, View, Id) {
        let calendar = asked.calendar;
        let zone = self.spec.zone;
        let mut length = |duration: &Option<At<Duration>>| self.counted_from(calendar, duration.as_ref());
        match &group.looks {
            Looks::Back { windows, offset, .. } => {
                let view = View {
                    closed: group.closed.unwrap_or(Closed::LEFT),
                    reach: Reach::Back { offset: length(offset) },
                    zone,
                    calendar,
                };
                let Some(named) = windows.get(asked.window) else { return (Window::All, view, asked.axis.time) };
                if let Window::Duration(value) = named.window {
                    length(&Some(At { value, span: named.name.span.clone() }));
                }
                let mut window = named.window;
                if let Window::Session(gap) = &mut window {
                    let on_calendar = (calendar || from.dated == Some(true)) && gap.length.is_in_days();
                    gap.calendar = (on_calendar && zone != Zone::UTC).then_some(zone);
                }
                (window, view, asked.axis.time)
            }
            Looks::Ahead { gap, horizon, grace } => {
                let dated = asked.axis.dated == Some(true);
                let horizon = length(horizon);
                let reach = Reach::Ahead { gap: length(gap), horizon, grace: length(grace), dated };
                let closed = group.closed.unwrap_or(if asked.axis.snapshot { Closed::LEFT } else { Closed::RIGHT });
                let at = if dated { self.nudge(asked.axis.window_time, 1, span) } else { asked.axis.time };
                (Window::Duration(horizon), View { closed, reach, zone, calendar }, at)
            }
        }
    }

    /// A time, so many microseconds on.
    pub fn nudge(&mut self, time: Id, micros: i64, span: &Span) -> Id {
        let interval = self.typer.literal(Value::Interval(micros), span);
        if micros == 0 {
            time
        } else {
            self.typer.call(Func::Arithmetic(Arithmetic::Add), vec![time, interval], Type::Time, span)
        }
    }

    /// `late` is one of the nodes that the fold reads, if any of them is late.
    fn refuse_window(
        &mut self,
        group: &Group,
        window: usize,
        entry: &Entry,
        from: &Axis,
        late: Option<Id>,
        span: &Span,
    ) {
        let title = group.title();
        let known_at =
            from.sources.iter().find_map(|source| self.spec.sources[*source].timing.as_ref()?.known_at.as_ref());
        let cause = match (late, known_at) {
            (Some(late), _) => Some(self.late_cause(late)),
            (_, Some(known_at)) if !from.snapshot || group.is_label() => {
                Some((known_at.span.clone(), "rows can arrive late".into()))
            }
            _ => None,
        };
        let named = if let Looks::Back { windows, .. } = &group.looks {
            windows.get(window).filter(|named| named.window != Window::All)
        } else {
            None
        };
        if entry.setting == Some(Setting::HalfLife) && (named.is_some() || group.is_label() || from.until.is_some()) {
            let over = if named.is_some() || group.is_label() { "a window" } else { "versions" };
            let error = Diagnostic::new(format!("`{}` cannot be taken over {over}", entry.name()))
                .at(span, "it weighs all history");
            self.error(error.help("put it in a feature group with no `windows`, over a source with no `versions`"));
        }
        let Some((cause, why)) = cause else { return };
        let error = match (&group.looks, named) {
            (Looks::Ahead { grace: None, .. }, _) => Diagnostic::new(format!("`{title}` must state its `grace`"))
                .at(&group.name.span, "its events can become known after its horizon")
                .help("say how long to wait for them, as in: grace = \"7d\""),
            (Looks::Back { clock: None | Some(Clock::Event), .. }, Some(named))
                if matches!(named.window, Window::Session(_)) =>
            {
                Diagnostic::new(format!("`{title}` needs clock = \"known\" for its session window"))
                    .at(&named.name.span, "a late event could join two sessions that were already read")
            }
            (Looks::Back { clock: None, .. }, Some(_)) if late.is_some() => {
                Diagnostic::new(format!("`{title}` must state its `clock`"))
                    .at(&group.name.span, "it folds a late column over a window")
                    .help("clock = \"known\" holds the values that became known in the window")
                    .help("clock = \"event\" holds the events that happened in it, if their values are known by then")
            }
            _ => return,
        };
        self.error(error.at(&cause, why));
    }

    /// `might_contain(sketch, x)` and its like: the fold of the sketch, asked about `x`.
    pub fn read_sketch(&mut self, reader: &str, entry: &'static Entry, terms: &[Term<'_>], span: &Span) -> Id {
        let [sketch, value] = terms else {
            return self.typer.fail(wrong_count(&format!("{reader}(sketch, x)"), terms.len(), span), span);
        };
        let node = self.typer.graph[sketch.id].clone();
        self.typer.want(value.id, Need::KEY);
        if let (Op::Fold(fold), Some(rows)) = (&node.op, node.rows)
            && node.ty == Type::Sketch
            && fold.call.entry.usage == entry.usage
        {
            let fold = Fold { probe: Some(self.typer.scalar(*value)), ..(**fold).clone() };
            return self.add_fold(fold, entry.result(&Type::Null), self.typer.groups[&sketch.id], rows, span);
        }
        // Its mistake is reported already.
        if node.ty == Type::Unknown && self.typer.graph.constant_value(sketch.id).is_some() {
            return sketch.id;
        }
        let error = Diagnostic::new(format!("`{reader}` reads a `{}` sketch", entry.name()));
        self.typer.fail(error.at(sketch.span, format!("expected a lookup of {}", entry.usage)), span)
    }
}
