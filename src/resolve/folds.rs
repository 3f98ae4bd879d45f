//! One call of a fold: its arguments, when each event becomes known to it, and its window.

use std::rc::Rc;

use super::axis::Axis;
use super::calls::wrong_count;
use super::current::Pairing;
use super::expression::{Place, Scope};
use super::groups::Asked;
use super::names;
use super::streams::{Stream, Within};
use super::typing::Term;
use super::{Need, Resolver, Task};
use crate::base::diagnostic::{Diagnostic, Span};
use crate::expr::{Arithmetic, Func};
use crate::fold::{self, Entry, FamilyId, Form, Probe, Setting};
use crate::plan::{Events, Fold, Id, Op, Reach, Reduce, View};
use crate::spec::sql::Call;
use crate::spec::{At, Clock, Closed, Group, Looks, NamedWindow, Window};
use crate::time::Zone;
use crate::time::duration::Duration;
use crate::value::{Type, Value};

const LONGEST_LIST: i64 = 100_000;

/// The registry's entry for a call, chosen by the way it is written.
fn entry_for(call: &Call, span: &Span) -> Result<(FamilyId, &'static Entry), Diagnostic> {
    let name = names::called(call);
    let named = || fold::all().filter(|(_, entry)| entry.name() == name);
    let fits = |entry: &Entry| {
        entry.arity() == call.args.len() && entry.is_distinct == call.distinct && (entry.takes_star || !call.star)
    };
    let usages = || named().map(|(_, entry)| entry.usage).collect::<Vec<_>>().join(" or ");
    match named().find(|(_, entry)| fits(entry)) {
        Some((_, entry)) if call.respect_nulls && !entry.may_respect_nulls => {
            Err(Diagnostic::new(format!("`{name}` does not take RESPECT NULLS"))
                .at(span, "only first, last, nth_first, nth_last and last_k do"))
        }
        Some(found) => Ok(found),
        None if call.star || call.distinct => {
            let word = if call.star { "`*`" } else { "DISTINCT" };
            Err(Diagnostic::new(format!("`{name}` does not take {word}")).at(span, format!("expected {}", usages())))
        }
        None => Err(wrong_count(&usages(), call.args.len(), span)),
    }
}

/// The mistake, if a window means nothing over its group's stream.
fn unfit_window(group: &Group, named: &NamedWindow, from: &Axis) -> Option<Diagnostic> {
    let error = |needs: &str| Diagnostic::new(format!("the window `{}` needs {needs}", named.name.text));
    let span = &named.name.span;
    match named.window {
        Window::Instant if from.dated == Some(true) => Some(
            error("a stream of times").at(span, "a date is known only at its day's end").help("`this_day` holds a day"),
        ),
        Window::Next(_) if !from.planned && !from.sources.is_empty() => Some(
            error("a planned source")
                .at(span, "holds what is known before it happens")
                .help("if its rows are plans, add to the source: planned = true, and their `known_at`")
                .help("what happens after the asking instant is a label: see [labels]"),
        ),
        Window::Next(_) if group.is_on_known_clock() => Some(
            error("the event clock").at(span, "nothing is known after the asking instant").help("leave out `clock`"),
        ),
        _ => None,
    }
}

/// A call of a fold, and where it stands.
struct WrittenFold<'a> {
    call: &'a Call,
    entry: &'static Entry,
    group: usize,
    stream: Stream,
    /// That of its entry in the group.
    title: String,
    span: Span,
}

impl WrittenFold<'_> {
    fn scope_of<'s>(&'s self, pairing: &'s Pairing) -> Scope<'s> {
        Scope::Events(Within::all(self.stream), Place { pairing: Some(pairing), ..Place::new(&self.title) })
    }
}

/// A fold with its arguments, whatever rows those are of.
struct Applied {
    call: fold::Call,
    args: Vec<Id>,
    filter: Option<Id>,
    ty: Type,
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
    fn fold_arguments(&mut self, call: &'a Call, entry: &Entry, scope: Scope<'_>) -> Vec<Id> {
        let terms = self.terms(&call.args, scope);
        let convert = |(index, term): (usize, Term<'_>)| match (entry.args.get(index), self.typer.ty(term.id)) {
            (Some(Form::Number), Type::Bool) | (None | Some(Form::Clock), _) => term.id,
            (Some(Form::Number), _) => self.typer.number(term),
            (Some(Form::Bool), _) => self.typer.condition(term),
            (Some(Form::Ordered), _) => self.typer.scalar(term),
            (Some(Form::Hashed), _) => self.typer.key(term),
            (Some(Form::Carried), _) if entry.returns == fold::Returns::ListOfArgument => self.typer.scalar(term),
            (Some(Form::Carried), _) => self.typer.plain(term),
        };
        let mut ids: Vec<Id> = terms.into_iter().enumerate().map(convert).collect();
        ids.extend(call.filter.as_ref().map(|filter| self.condition(filter, scope)));
        ids
    }

    /// The columns that a call reads of its events. Unless it `has_pairs`, those are its [`Self::fold_arguments`].
    fn fold_reads(&mut self, written: &WrittenFold<'a>, has_pairs: bool) -> Option<Rc<[Id]>> {
        let WrittenFold { call, entry, group, stream, title, span } = written;
        let task = Task::Fold(*group, std::ptr::from_ref(*call).addr());
        let resolve = |this: &mut Self| {
            if !has_pairs {
                return this.fold_arguments(call, entry, Scope::over(*stream, title));
            }
            let pairing = Pairing::noting(this.axis(*stream));
            this.fold_arguments(call, entry, written.scope_of(&pairing));
            pairing.into_noted()
        };
        self.once(task, || title.clone(), span, resolve)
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
        let name = group.select[entry_index].alias.as_ref();
        let title = format!("{}.{}", group.title(), name.map_or("", |name| &name.text));
        let asker = call.args.iter().chain(&call.filter).find_map(|expr| self.find_asker(expr, Within::all(stream)));
        if let Some(error) = asker.and_then(|asker| Self::unfit_for_pairs(group, entry, asker)) {
            return self.typer.fail(error, span);
        }
        let written = WrittenFold { call, entry, group: asked.group, stream, title, span: span.clone() };
        let (Some(reads), Some(shared)) = (self.fold_reads(&written, asker.is_some()), self.group_events(asked.group))
        else {
            return self.typer.broken(span);
        };
        let from = self.axis(stream);
        let count = self.counting_fold(&written, asked, &from, &shared, &reads);
        let clock = if group.is_on_known_clock() { count.events.window_time } else { from.time };
        let probe = (entry.probe == Probe::Instant).then_some(asked.axis.time);
        let id = if asker.is_none() {
            let Applied { call, args, filter, ty } = self.apply(&written, family, &reads, clock);
            self.add_fold(Fold { call, args, filter, probe, ..count }, ty, asked.group, asked.axis.rows, span)
        } else if self.typer.errors.is_empty() {
            let counts = self.add_fold(count.clone(), Type::Int, asked.group, asked.axis.rows, span);
            let pairing = self.pairing(&count, counts, asked, name.map_or(span, |name| &name.span));
            let arguments = self.fold_arguments(call, entry, written.scope_of(&pairing));
            let clock = self.paired(clock, &pairing, span);
            let Applied { call, args, filter, ty } = self.apply(&written, family, &arguments, clock);
            let reduce = Reduce { pairs: pairing.axis.rows, count: counts, call, args, filter, probe };
            self.add_reduce(reduce, ty, asked, span)
        } else {
            // Its own mistakes are reported, and one of them may be a cycle, along which pairs would have pairs for ever.
            return self.typer.broken(span);
        };
        let looks_ahead = group.is_label() || group.window(asked.window).is_some_and(|named| named.window.is_next());
        if looks_ahead && entry.probe == Probe::Instant {
            // An age runs from the event to the asking instant, and a window that looks ahead wants the wait.
            return self.typer.negate(Term { id, span }, span);
        }
        id
    }

    /// `count(*)` of the events that a call sees. `shared` are its [`Self::group_events`], and it `reads` the rest.
    fn counting_fold(
        &mut self,
        written: &WrittenFold<'_>,
        asked: &Asked,
        from: &Axis,
        shared: &[Id],
        reads: &[Id],
    ) -> Fold {
        let group = &self.spec.groups[asked.group];
        let span = &written.span;
        let reads = [reads, shared].concat();
        let late = reads.iter().copied().find(|id| !self.delays(*id).is_empty());
        let known = self.known_with(from, reads.iter().copied(), span);
        let (window, view, at) = self.view(group, asked, from, span);
        self.refuse_window(group, asked.window, written.entry, from, late, span);
        let mut events = Events {
            keys: shared[..group.key.len()].to_vec(),
            keep: shared.get(group.key.len()).copied(),
            window_time: if group.is_on_known_clock() { known } else { from.window_time },
            known,
            until: from.until,
        };
        if from.planned && (window.is_next() || group.is_on_known_clock()) {
            self.refuse_lookups_of_plans(&written.title, &reads, from, span);
        } else {
            events = self.once_happened(events, from, span);
        }
        Fold {
            events: self.follow_fills(events, from, &reads, span),
            call: fold::Call::COUNT,
            args: Vec::new(),
            filter: None,
            view,
            window,
            at,
            lookup_keys: asked.keys.clone(),
            probe: None,
            summary: None,
        }
    }

    /// `arguments` are the call's [`Self::fold_arguments`], and `clock` the events' times on the group's clock.
    fn apply(&mut self, written: &WrittenFold<'_>, family: FamilyId, arguments: &[Id], clock: Id) -> Applied {
        let WrittenFold { call, entry, .. } = *written;
        let last = call.args.last().map(|last| Term { id: arguments[call.args.len() - 1], span: &last.span });
        let setting = entry.setting.zip(last).map_or(0, |(setting, last)| self.setting(setting, last));
        if let Some(last) = last.filter(|_| family.ranks_values()) {
            self.typer.want(last.id, Need::ORDER);
        }
        let arg = |(index, form): (usize, &Form)| if *form == Form::Clock { clock } else { arguments[index] };
        let args = Vec::from_iter(entry.args.iter().enumerate().map(arg));
        let ty = match entry.probe {
            Probe::Reader(_) => Type::Sketch,
            _ => entry.result(args.first().map_or(&Type::Null, |arg| self.typer.ty(*arg))),
        };
        let filter = arguments.get(call.args.len()).copied();
        Applied { call: fold::Call { family, entry, setting, respect_nulls: call.respect_nulls }, args, filter, ty }
    }

    pub fn add_fold(&mut self, fold: Fold, ty: Type, group: usize, rows: Id, span: &Span) -> Id {
        let id = self.typer.graph.add(Op::Fold(fold.into()), ty, Some(rows), span);
        self.typer.groups.entry(id).or_insert(group);
        id
    }

    /// The window, its edges, and the instant that they are counted from.
    fn view(&mut self, group: &Group, asked: &Asked, from: &Axis, span: &Span) -> (Window, View, Id) {
        let zone = self.spec.zone;
        let calendar = asked.axis.calendar(zone);
        let length = |duration: &Option<At<Duration>>| duration.as_ref().map_or(Duration::default(), |at| at.value);
        match &group.looks {
            Looks::Back { offset, .. } => {
                let mut window = group.window(asked.window).map_or(Window::All, |named| named.window);
                if let Window::Session(gap) = &mut window {
                    let on_calendar = (calendar.is_dated || from.dated == Some(true)) && gap.length.is_in_days();
                    gap.calendar = (on_calendar && zone != Zone::UTC).then_some(zone);
                }
                let closed =
                    if window == Window::Instant { Closed::BOTH } else { group.closed.unwrap_or(Closed::LEFT) };
                (window, View { closed, reach: Reach::Back { offset: length(offset) }, calendar }, asked.axis.time)
            }
            Looks::Ahead { gap, horizon, grace } => {
                let dated = asked.axis.dated == Some(true);
                let horizon = length(horizon);
                let reach = Reach::Ahead { gap: length(gap), horizon, grace: length(grace), dated };
                let closed = group.closed.unwrap_or(if asked.axis.snapshot { Closed::LEFT } else { Closed::RIGHT });
                let at = if dated { self.nudge(asked.axis.window_time, 1, span) } else { asked.axis.time };
                (Window::Duration(horizon), View { closed, reach, calendar }, at)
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
        let named = group.window(window).filter(|named| named.window != Window::All);
        self.typer.errors.extend(named.and_then(|named| unfit_window(group, named, from)));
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
}
