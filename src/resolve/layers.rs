//! The steps by which an `[events]` section makes rows of its own: it merges its inputs, unnests a list, and delays the
//! rows, each if it says so. Its `select`, `where` and `distinct` come after those.

use std::rc::Rc;

use super::axis::{Axis, Part};
use super::streams::{Stream, Within};
use super::typing::Term;
use super::{Need, Resolver};
use crate::base::diagnostic::{Diagnostic, Span};
use crate::expr::Func;
use crate::plan::{FillStamps, Id, Op, Passage};
use crate::spec::sql::{Name, fold_case};
use crate::spec::{At, Events};
use crate::time::duration::{Duration, Shift};
use crate::value::{Type, Value};

/// The row set of each step that a section has.
#[derive(Clone, Copy, Default)]
pub struct Layers {
    pub merged: Option<Id>,
    unnested: Option<Id>,
    delayed: Option<Id>,
    /// They hold only kept rows. A condition that is late comes along, always true, to say when that became known.
    pub keep: Option<Id>,
}

/// The name of the column that numbers a list's items.
pub fn index_name(list: &Name) -> String {
    format!("{}_index", list.text)
}

impl<'a> Resolver<'a> {
    /// The list that a stream unnests itself.
    pub fn unnested(&self, stream: Stream) -> Option<&'a Name> {
        if let Stream::Events(events) = stream { self.spec.events[events].unnest.as_ref() } else { None }
    }

    /// Whether a section has the very rows of its input.
    pub fn shares_rows(&self, stream: Stream, events: &Events) -> bool {
        self.inputs_of(stream).len() == 1 && events.unnest.is_none() && events.delay.is_none()
    }

    pub fn layers(&mut self, stream: Stream) -> Layers {
        if !self.layers.contains_key(&stream) {
            self.axis(stream);
        }
        self.layers.get(&stream).copied().unwrap_or_default()
    }

    /// For a section that has rows of its own.
    pub fn layered_axis(&mut self, stream: Stream, events: &'a Events) -> Axis {
        let span = &events.name.span;
        let inputs = self.inputs_of(stream).to_vec();
        let mut parts = Vec::from_iter(inputs.iter().map(|input| Part::new(self.axis(*input), self.keep(*input))));
        let mut layers = Layers::default();
        if parts.len() > 1 {
            self.refuse_unlike(&events.from, &parts);
            parts = vec![self.layer(&parts, span)];
            layers.merged = Some(parts[0].axis.rows);
        }
        let mut part = parts.remove(0);
        if let Some(name) = &events.unnest {
            part = self.unnest(stream, layers, part, name);
            layers.unnested = Some(part.axis.rows);
        }
        if let Some(delay) = &events.delay {
            part = self.delay_rows(part, delay);
            layers.delayed = Some(part.axis.rows);
        }
        self.layers.insert(stream, Layers { keep: part.keep, ..layers });
        (*part.axis).clone()
    }

    fn layer(&mut self, parts: &[Part], span: &Span) -> Part {
        let axis = self.merge(parts, span);
        let is_late = parts.iter().filter_map(|part| part.keep).any(|keep| !self.delays(keep).is_empty());
        let always = self.typer.literal(Value::Bool(true), span);
        let conditions = parts.iter().map(|part| part.keep.unwrap_or(always)).collect();
        let keep = is_late.then(|| self.project_to(axis.rows, conditions, span));
        Part::new(Rc::new(axis), keep)
    }

    fn unnest(&mut self, stream: Stream, layers: Layers, part: Part, name: &Name) -> Part {
        let span = &name.span;
        let list = self.input_column(stream, layers.merged, &name.text, span).unwrap_or_else(|| {
            self.unknown_column(name, Within { stream, entries: 0 });
            self.typer.broken(span)
        });
        let list = self.typer.list(Term { id: list, span });
        let count = self.typer.call(Func::Length, vec![list], Type::Int, span);
        // The rows are as late as the list, as if it had filtered them.
        let is_there = (!self.delays(list).is_empty()).then(|| {
            let is_null = self.typer.is_null(count, span);
            self.typer.call(Func::Not, vec![is_null], Type::Bool, span)
        });
        let keep = self.typer.all(part.keep.into_iter().chain(is_there), span);
        self.layer(&[Part { keep, passage: Passage::Items(count), ..part }], span)
    }

    fn delay_rows(&mut self, part: Part, delay: &At<Duration>) -> Part {
        let span = &delay.span;
        let from = &part.axis;
        if from.dated == Some(true) && !delay.value.is_in_days() {
            let error = Diagnostic::new("the `delay` of a dated stream is in days or weeks");
            self.error(error.at(span, "its rows have no time of day").help("write a duration such as `1d`"));
        }
        let calendar = crate::time::duration::Calendar { zone: self.spec.zone, is_dated: from.dated == Some(true) };
        let shift = Shift { by: delay.value, calendar };
        let time =
            self.typer.call(Func::Shift { by: shift.by, back: false, calendar }, vec![from.time], Type::Time, span);
        let mut moved = |known: Id| self.delayed_end(known, shift, span);
        let axis = Axis {
            time,
            window_time: moved(from.window_time),
            known: moved(from.known),
            until: from.until.map(&mut moved),
            fills: from.fills.map(|fills| FillStamps { filled: moved(fills.filled), refilled: moved(fills.refilled) }),
            ..(**from).clone()
        };
        let in_time = self.before_as_of(axis.known, span);
        let keep = self.typer.all(part.keep.into_iter().chain(in_time), span);
        self.layer(&[Part { axis: Rc::new(axis), keep, passage: Passage::Delayed(shift) }], span)
    }

    /// A known time or a window time, after a delay.
    pub fn delayed_end(&mut self, time: Id, shift: Shift, span: &Span) -> Id {
        let Shift { by, calendar } = shift;
        let func = if calendar.is_dated { Func::ShiftEnd(shift) } else { Func::Shift { by, back: false, calendar } };
        self.typer.call(func, vec![time], Type::Time, span)
    }

    /// A column that a section has before its own `select`.
    pub fn layered_column(&mut self, stream: Stream, name: &str, span: &Span) -> Option<Id> {
        let layers = self.layers(stream);
        let mut id = match self.unnested(stream).zip(layers.unnested) {
            Some((list, rows)) if fold_case(name) == fold_case(&index_name(list)) => {
                self.typer.graph.add(Op::Place, Type::Int, Some(rows), span)
            }
            Some((list, rows)) => {
                let column = self.input_column(stream, layers.merged, name, span)?;
                self.unnested_column(column, name, list, rows, span)
            }
            None => self.input_column(stream, layers.merged, name, span)?,
        };
        if let Some(rows) = layers.delayed {
            id = self.project_to(rows, vec![id], span);
        }
        Some(id)
    }

    /// The list itself and its fields give an item each. Any other column is repeated.
    fn unnested_column(&mut self, column: Id, name: &str, list: &Name, rows: Id, span: &Span) -> Id {
        let key = fold_case(name);
        let is_of_items = key.strip_prefix(&list.key()).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'));
        if !is_of_items || !matches!(self.typer.ty(column), Type::List(_) | Type::Unknown) {
            return self.project_to(rows, vec![column], span);
        }
        self.typer.want(column, Need::LIST);
        let ty = self.typer.ty(column).item().clone();
        self.typer.graph.add(Op::Item(column), ty, Some(rows), span)
    }
}
