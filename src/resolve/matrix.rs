//! The matrix: its rows, its columns, the maturity of its labels, and its splits.

use std::rc::Rc;

use hashbrown::HashMap;

use super::Resolver;
use super::axis::{Axis, Part};
use super::expression::Scope;
use super::lateness::Delay;
use super::refusals::Use;
use super::sources::EVENT_TIME;
use super::streams::{Stream, Within};
use super::typing::Term;
use crate::base::diagnostic::{Diagnostic, Span};
use crate::expr::{Arithmetic, Comparison, Func};
use crate::plan::{Id, Input, Op, Output, Passage, Role, Settling};
use crate::spec::sql::Name;
use crate::spec::{At, Matrix, Split};
use crate::time::calendar::Period;
use crate::time::duration::Duration;
use crate::value::{Type, Value};

impl<'a> Resolver<'a> {
    pub fn matrix(&mut self, matrix: &'a Matrix) -> Vec<Output> {
        let span = &matrix.from.as_ref().map_or_else(|| Span::whole("", ""), |from| from.span.clone());
        let mut inputs = self.matrix_rows(matrix, span);
        let axis = self.axis(Stream::Matrix);
        let mut columns = vec![(Name { text: EVENT_TIME.into(), span: span.clone() }, Role::Time, axis.time)];
        for name in &matrix.ids {
            let term = self.named_column(Within { stream: Stream::Matrix, entries: 0 }, name);
            self.typer.want(term.id, super::Need::KEY);
            self.refuse_late(&Use { id: term.id, title: "matrix.ids".into(), span: name.span.clone() });
            columns.push((name.clone(), Role::Id, self.cell(term)));
        }
        let mut labels = Vec::new();
        let first_entry = columns.len();
        for (index, entry) in self.entries[&Stream::Matrix].clone().list.iter().enumerate() {
            let id = self.entry(Stream::Matrix, index);
            let id = self.cell(Term { id, span: entry.span });
            let (list, role, uses) = if entry.is_label {
                ("labels", Role::Label, &mut labels)
            } else {
                ("select", Role::Feature, &mut inputs)
            };
            uses.push(Use { id, title: format!("matrix.{list}.{}", entry.name.text), span: entry.span.clone() });
            columns.push((entry.name.clone(), role, id));
        }
        inputs.iter().for_each(|used| self.refuse_late(used));
        self.refuse_shared_columns(&labels, &inputs);
        self.refuse_shared_events(&labels, &inputs);

        let earliest = matrix.mature_after.as_ref().map(|after| self.after(&axis, Some(after), axis.time, &after.span));
        let mut delays: Vec<Delay> =
            labels.iter().flat_map(|label| self.label_delays(label.id, earliest, span)).collect();
        delays.sort();
        delays.dedup();
        let all_labels = self.latest_delay(&delays, span);
        let settled = all_labels.as_ref().map_or(axis.time, |delay| delay.known);
        let split = matrix.split.as_ref().map(|split| (split, self.split(split, &axis, settled)));
        columns.extend(
            split.map(|(split, id)| (Name { text: "split".into(), span: split.span.clone() }, Role::Split, id)),
        );
        if let Some(delay) = &all_labels {
            self.settling = self.settling(delay, &axis, split, span);
        }
        self.refuse_repeats(&columns);
        let mut outputs: Vec<Output> =
            columns.into_iter().map(|(name, role, id)| self.output(name, role, id, earliest)).collect();
        let entries = self.entries[&Stream::Matrix].clone();
        outputs[first_entry..]
            .iter_mut()
            .zip(&entries.list)
            .for_each(|(output, entry)| output.span = entry.span.clone());
        let mut is_mature = all_labels.filter(|_| matrix.drop_immature).map(|delay| delay.mature);
        if let Some(sample) = &matrix.sample {
            self.sample(sample, &mut outputs, &mut is_mature);
        }
        if is_mature.is_some() {
            let rows = self.kept_rows(outputs[0].node, is_mature, span);
            outputs.iter_mut().for_each(|output| output.node = self.project_to(rows, vec![output.node], span));
        }
        outputs
    }

    /// The rows, of a column of times, in which a condition holds.
    pub fn kept_rows(&mut self, time: Id, keep: Option<Id>, span: &Span) -> Id {
        self.typer.graph.add(Op::Merge(vec![Input { time, keep, passage: Passage::Once }]), Type::Null, None, span)
    }

    /// Sets the axes of [`Stream::Asking`] and [`Stream::Matrix`], and gives the filters that choose the rows.
    fn matrix_rows(&mut self, matrix: &'a Matrix, span: &Span) -> Vec<Use> {
        let from = self.inputs_of(Stream::Asking)[0];
        let mut asking = (*self.axis(from)).clone();
        if self.cut.at.is_some() {
            self.refuse_at(&asking, span);
        }
        if let Some(lead) = &matrix.lead {
            self.apply_lead(&mut asking, lead);
        }
        let mut states = Vec::from_iter(asking.first);
        if asking.planned {
            states = self.stands(&asking, span);
            // That a plan stands is known at the instant at which it asks.
            asking.known = asking.time;
        }
        let asking = Rc::new(asking);
        self.axes.insert(Stream::Asking, asking.clone());
        let mut filters: Vec<Use> =
            self.keep(from).map(|id| Use { id, title: "matrix.from".into(), span: span.clone() }).into_iter().collect();
        if let Some(filter) = &matrix.filter {
            let id = self.condition(filter, Scope::over(Stream::Asking, "matrix.where"));
            filters.push(Use { id, title: "matrix.where".into(), span: filter.span.clone() });
        }
        let mut conditions: Vec<Id> = filters.iter().map(|filter| filter.id).chain(states).collect();
        conditions.extend(self.between_cuts(asking.time, span));
        let keep = self.typer.all(conditions, span);
        let kept = self.merge(&[Part::new(asking, keep)], span);
        // Filters behind a merge are in no condition here, but they chose these rows all the same.
        filters.push(Use { id: kept.rows, title: "matrix.from".into(), span: span.clone() });
        self.axes.insert(Stream::Matrix, Rc::new(kept));
        filters
    }

    fn refuse_at(&mut self, asking: &Axis, span: &Span) {
        let is_delayed = self.typer.graph.roots(asking.rows).values().any(|lag| lag.most > 0);
        if !asking.snapshot || is_delayed {
            let found = if asking.snapshot { "its ticks are delayed" } else { "its rows are events" };
            let error = Diagnostic::new("--at needs a matrix of snapshots").at(span, found);
            self.error(error.help("for the rows from some time on, with no labels, give --no-labels --since TIME"));
        }
    }

    pub fn refuse_lead(&mut self, lead: &At<Duration>) {
        for stream in self.streams_behind(self.inputs_of(Stream::Asking)[0]) {
            let own = self.compile_stream(stream);
            let graph = &self.typer.graph;
            let lookup = graph
                .closure(own, |_| true)
                .into_iter()
                .find(|id| matches!(graph[*id].op, Op::Fold(_) | Op::JoinIndex { .. }));
            let (what, cause, help) = match (stream, lookup) {
                (Stream::Snapshots(snapshots), _) => {
                    ("snapshots", &self.spec.snapshots[snapshots].name.span, "give the label a `gap` instead")
                }
                (_, Some(lookup)) => {
                    ("a stream that holds lookups", &graph[lookup].span, "move the lookup to matrix.select")
                }
                _ => continue,
            };
            let error =
                Diagnostic::new(format!("`lead` cannot be used over {what}")).at(&lead.span, "asks before each event");
            self.error(error.at(cause, "is settled at the event's own time").help(help));
            break;
        }
    }

    fn apply_lead(&mut self, axis: &mut Axis, lead: &At<Duration>) {
        let span = &lead.span;
        let back = Func::Shift { by: lead.value, back: true, calendar: axis.calendar(self.spec.zone) };
        axis.time = self.typer.call(back.clone(), vec![axis.time], Type::Time, span);
        axis.window_time = if axis.dated == Some(true) && axis.period == Period::Day && lead.value.has_months() {
            // Months differ in length, so the midnights around a day do not stay a day apart.
            self.typer.call(Func::PeriodEnd(Period::Day, self.spec.zone), vec![axis.time], Type::Time, span)
        } else if axis.dated == Some(true) {
            let next_midnight = self.nudge(axis.window_time, 1, span);
            let moved = self.typer.call(back, vec![next_midnight], Type::Time, span);
            self.nudge(moved, -1, span)
        } else {
            axis.time
        };
    }

    /// The conditions that `--since`, `--until` and `--at` put on a time.
    pub fn between_cuts(&mut self, time: Id, span: &Span) -> Vec<Id> {
        let end = self.cut.at.map(|at| at + 1).or(self.cut.until);
        let edges = [(Comparison::GreaterOrEqual, self.cut.start()), (Comparison::Less, end)];
        edges.into_iter().filter_map(|(comparison, edge)| Some(self.against(time, comparison, edge?, span))).collect()
    }

    /// The condition that `--as-of` puts on a time that no source has.
    pub fn before_as_of(&mut self, time: Id, span: &Span) -> Option<Id> {
        self.cut.as_of.map(|as_of| self.against(time, Comparison::Less, as_of, span))
    }

    fn against(&mut self, time: Id, comparison: Comparison, instant: i64, span: &Span) -> Id {
        let instant = self.typer.literal(Value::Time(instant), span);
        self.typer.call(Func::Compare(comparison), vec![time, instant], Type::Bool, span)
    }

    /// A value as a column of the matrix. One that is only ever null is written as a string.
    fn cell(&mut self, term: Term<'_>) -> Id {
        let id = self.typer.plain(term);
        match self.typer.ty(id) {
            ty if ty.is_nested() => {
                let what = format!("`{}` is {}", term.span.as_str(), ty.with_article());
                let error = Diagnostic::new("an object or a list of lists cannot be a column of the matrix");
                let help = "select a field, as in `items.sku`, or give each item a row with `unnest`";
                self.typer.fail(error.at(term.span, what).help(help), term.span)
            }
            Type::Null => self.typer.convert(id, &Type::Text, term.span),
            Type::List(item) if **item == Type::Null => self.typer.convert(id, &Type::list(Type::Text), term.span),
            _ => id,
        }
    }

    /// A time, moved on by a duration that counts as the matrix's own do.
    fn after(&mut self, axis: &Axis, duration: Option<&At<Duration>>, time: Id, span: &Span) -> Id {
        let by = duration.map_or(Duration::default(), |duration| duration.value);
        let shift = Func::Shift { by, back: false, calendar: axis.calendar(self.spec.zone) };
        self.typer.call(shift, vec![time], Type::Time, span)
    }

    /// What a label waits for. By `mature_after`, none counts as known before `earliest`.
    fn label_delays(&mut self, label: Id, earliest: Option<Id>, span: &Span) -> Vec<Delay> {
        let mut delays = self.delays(label).to_vec();
        if let Some(earliest) = earliest {
            let sources = match self.latest_delay(&delays, span) {
                Some(late_parts) => late_parts.sources,
                None => self.axis(Stream::Matrix).sources.clone(),
            };
            delays.push(self.delay(earliest, sources, span));
        }
        delays
    }

    /// `None` without late columns, since a label group makes every row wait alike.
    fn settling(&mut self, labels: &Delay, axis: &Axis, split: Option<(&Split, Id)>, span: &Span) -> Option<Settling> {
        labels.sources.iter().chain(&axis.sources).find(|source| !self.lateness.columns[**source].is_empty())?;
        let purged = self.typer.literal(Value::text("purged"), span);
        let is_purged = match split {
            Some((_, split)) => {
                self.typer.call(Func::Compare(Comparison::Equal), vec![split, purged], Type::Bool, span)
            }
            None => self.typer.literal(Value::Bool(false), span),
        };
        let immature = self.typer.literal(Value::Bool(true), span);
        Some(Settling {
            time: axis.time,
            wait: self.typer.call(
                Func::Arithmetic(Arithmetic::Subtract),
                vec![labels.known, axis.time],
                Type::Int,
                span,
            ),
            is_held_back: self.typer.call(Func::If, vec![labels.mature, is_purged, immature], Type::Bool, span),
            split_starts: split.iter().flat_map(|(split, _)| [split.valid, split.test]).flatten().collect(),
            has_mature_after: self.spec.matrix.as_ref().is_some_and(|matrix| matrix.mature_after.is_some()),
        })
    }

    fn output(&mut self, name: Name, role: Role, id: Id, earliest: Option<Id>) -> Output {
        let delays = if role == Role::Label { self.label_delays(id, earliest, &name.span) } else { Vec::new() };
        let Some(delay) = self.latest_delay(&delays, &name.span) else {
            return Output::new(name.text, role, id, &name.span);
        };
        let ty = self.typer.ty(id).clone();
        let args = vec![delay.mature, id, self.typer.null(ty.clone(), &name.span)];
        let node = self.typer.call(Func::If, args, ty, &name.span);
        Output {
            mature: Some(delay.mature),
            waits_for: delay.sources,
            ..Output::new(name.text, role, node, &name.span)
        }
    }

    /// `settled` is when each row's labels are all known.
    fn split(&mut self, split: &Split, axis: &Axis, settled: Id) -> Id {
        let span = &split.span;
        let released = self.after(axis, split.embargo.as_ref(), settled, span);
        let starts: Vec<(&str, i64)> = [("train", Some(i64::MIN)), ("valid", split.valid), ("test", split.test)]
            .into_iter()
            .filter_map(|(name, start)| Some((name, start?)))
            .collect();
        let purged = self.typer.literal(Value::text("purged"), span);
        let mut result = self.typer.literal(Value::text(starts[starts.len() - 1].0), span);
        for pair in starts.windows(2).rev() {
            let name = self.typer.literal(Value::text(pair[0].0), span);
            let next = pair[1].1;
            let clear = self.against(released, Comparison::Less, next, span);
            let earlier = self.against(axis.time, Comparison::Less, next, span);
            let own = self.typer.call(Func::If, vec![clear, name, purged], Type::Text, span);
            result = self.typer.call(Func::If, vec![earlier, own, result], Type::Text, span);
        }
        result
    }

    fn refuse_repeats(&mut self, columns: &[(Name, Role, Id)]) {
        let mut seen: HashMap<String, (&Name, Role)> = HashMap::new();
        for (name, role, _) in columns {
            let Some((first, first_role)) = seen.insert(name.key(), (name, *role)) else { continue };
            let error = Diagnostic::new(format!("the matrix has two columns named `{}`", name.text))
                .at(&name.span, "again here");
            self.error(match first_role {
                Role::Time => error.help("`event_time` is always the first column: leave it out, or rename it with AS"),
                _ => error.at(&first.span, "first here").help("rename one with AS"),
            });
        }
    }
}
