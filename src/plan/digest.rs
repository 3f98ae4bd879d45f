//! Digests of definitions: two columns with the same digest are computed in the same way from the same sources.
//!
//! Manifests store them, so every word here is part of a format, and a test pins the result. A change to what an
//! existing spec gives needs a new [`ENCODING`].

use super::{Events, Field, Fold, Graph, Input, Op, Passage, Reach, Ticks};
use crate::expr::{Arithmetic, Comparison, Func};
use crate::fold::Call;
use crate::spec::Window;
use crate::time::Zone;
use crate::time::duration::{Calendar, Duration};
use crate::value::Value;

/// Digests can be compared only if they are of one encoding.
pub const ENCODING: u32 = 2;

/// How a source is read, apart from which files it has.
pub struct Reading {
    /// Its name and options, and the formats of the columns that decide its rows.
    pub rows: String,
    /// Each column that is read by a format or an epoch unit: its key, and its value in `types`.
    pub formats: Vec<(String, String)>,
}

impl Graph {
    /// For each node, a hash of its type, of what it does, and of its inputs' hashes.
    pub fn digests(&self, sources: &[Reading]) -> Vec<blake3::Hash> {
        let mut digests: Vec<blake3::Hash> = Vec::with_capacity(self.len());
        for id in self.ids() {
            let mut encoder = Encoder::default();
            encoder.word(&self[id].ty);
            encoder.op(&self[id].op, sources);
            if let Some((source, Field::Column(key))) = self.scanned(id)
                && let Some((_, format)) = sources[source].formats.iter().find(|(own, _)| own == key)
            {
                encoder.word(format);
            }
            for input in self[id].inputs() {
                encoder.word(digests[input.index()]);
            }
            digests.push(encoder.0.finalize());
        }
        digests
    }
}

/// Hashes a list of words, each after its length.
#[derive(Default)]
struct Encoder(blake3::Hasher);

impl Encoder {
    fn word(&mut self, word: impl ToString) -> &mut Encoder {
        let word = word.to_string();
        self.0.update(&(word.len() as u32).to_le_bytes()).update(word.as_bytes());
        self
    }

    fn optional(&mut self, word: Option<impl ToString>) -> &mut Encoder {
        self.word(word.is_some()).word(word.map_or(String::new(), |word| word.to_string()))
    }

    fn value(&mut self, value: &Value) -> &mut Encoder {
        self.optional(Some(value).filter(|value| !value.is_null()))
    }

    /// All of a node but its inputs, and enough to tell which input plays which part.
    fn op(&mut self, op: &Op, sources: &[Reading]) -> &mut Encoder {
        match op {
            Op::Source(source) => self.word("source").word(&sources[*source].rows),
            Op::CompleteUntil(source) => self.word("complete until").word(&sources[*source].rows),
            Op::Merge(inputs) => inputs.iter().fold(self.word("merge"), Encoder::input),
            Op::Ticks(ticks) => self.word("ticks").ticks(ticks),
            Op::Const(value) => self.word("constant").value(value),
            Op::Scan(field) => self.word("scan").field(field),
            Op::Project(_) => self.word("carry"),
            Op::Tick => self.word("tick"),
            Op::Place => self.word("place"),
            Op::Item(_) => self.word("item"),
            Op::Reduce(reduce) => {
                self.word("reduce").call(&reduce.call, reduce.args.len()).word(reduce.filter.is_some())
            }
            Op::Call(func, _) => self.word("call").func(func),
            Op::Fold(fold) => self.word("fold").fold(fold),
            Op::JoinIndex { .. } => self.word("find"),
            Op::Take { .. } => self.word("pick"),
            Op::FirstKnown { keep, fills, .. } => self.word("distinct").word(keep.is_some()).word(fills.is_some()),
        }
    }

    fn input(&mut self, input: &Input) -> &mut Encoder {
        self.word(input.keep.is_some());
        match input.passage {
            Passage::Once => self,
            Passage::Delayed(shift) => self.word("delayed").word(shift.by).calendar(shift.by, shift.calendar),
            Passage::Items(_) => self.word("items"),
            Passage::Pairs(_) => self.word("pairs"),
        }
    }

    /// Its zone, if that can matter to the duration.
    fn calendar(&mut self, duration: Duration, calendar: Calendar) -> &mut Encoder {
        self.optional(calendar.is_dated.then_some(calendar.zone));
        if duration.has_months() && !calendar.is_dated { self.word(calendar.zone) } else { self }
    }

    fn call(&mut self, call: &Call, args: usize) -> &mut Encoder {
        self.word(call.entry.name()).word(call.is_distinct()).word(args).word(call.setting).word(call.respect_nulls)
    }

    fn events(&mut self, events: &Events) -> &mut Encoder {
        self.word(events.keys.len()).word(events.keep.is_some()).word(events.until.is_some())
    }

    fn ticks(&mut self, ticks: &Ticks) -> &mut Encoder {
        let (first, last) = ticks.span;
        self.events(&ticks.events)
            .word(ticks.every.name())
            .word(first)
            .word(last)
            .optional(ticks.within)
            .word(ticks.zone)
    }

    fn field(&mut self, field: &Field) -> &mut Encoder {
        match field {
            Field::Column(key) => self.word("column").word(key),
            Field::Text(key) => self.word("text").word(key),
            Field::Id(part) => self.word("id").word(part),
            Field::Ceiling(key) => self.word("ceiling").word(key),
            Field::Later(name) => self.word("later").word(name),
            Field::Time => self.word("time"),
            Field::WindowTime => self.word("window time"),
            Field::Known => self.word("known"),
            Field::Until => self.word("until"),
            Field::Exists => self.word("exists"),
            Field::First => self.word("first"),
            Field::Order => self.word("order"),
            Field::Stamp => self.word("stamp"),
            Field::Filled => self.word("filled"),
            Field::Refilled => self.word("refilled"),
            Field::Written => self.word("written"),
            Field::Turn => self.word("turn"),
        }
    }

    fn func(&mut self, func: &Func) -> &mut Encoder {
        match func {
            Func::Arithmetic(arithmetic) => self.word(match arithmetic {
                Arithmetic::Add => "+",
                Arithmetic::Subtract => "-",
                Arithmetic::Multiply => "*",
                Arithmetic::Divide => "/",
                Arithmetic::Remainder => "%",
            }),
            Func::Compare(comparison) => self.word(match comparison {
                Comparison::Equal => "=",
                Comparison::NotEqual => "<>",
                Comparison::Less => "<",
                Comparison::LessOrEqual => "<=",
                Comparison::Greater => ">",
                Comparison::GreaterOrEqual => ">=",
            }),
            Func::Scale => self.word("scale"),
            Func::And => self.word("and"),
            Func::Or => self.word("or"),
            Func::Not => self.word("not"),
            Func::IsNull => self.word("is null"),
            Func::NoKey => self.word("no key"),
            Func::If => self.word("if"),
            Func::Coalesce => self.word("coalesce"),
            Func::Among(values) => values.iter().fold(self.word("in"), Encoder::value),
            Func::Latest => self.word("latest"),
            Func::Cast(cast) => self.word("cast").word(cast.zone).word(cast.or_null),
            Func::DayEnd(zone) => self.word("day end").word(zone),
            Func::PeriodEnd(period, zone) => self.word("period end").word(period.name()).word(zone),
            Func::AsWritten => self.word("as written"),
            Func::Shift { by, back, calendar } => self.word("shift").word(by).word(back).calendar(*by, *calendar),
            Func::ShiftEnd(shift) => self.word("shift end").word(shift.by).calendar(shift.by, shift.calendar),
            Func::Length => self.word("length"),
            Func::Drawn(share) => self.word("drawn").word(share),
            Func::KeyText => self.word("key text"),
            Func::Named(function) => self.word("function").word(function.name()),
        }
    }

    fn fold(&mut self, fold: &Fold) -> &mut Encoder {
        self.call(&fold.call, fold.args.len());
        self.events(&fold.events).word(fold.filter.is_some()).window(fold.window);
        let view = &fold.view;
        self.word(view.closed.left).word(view.closed.right).word(view.calendar.zone).word(view.calendar.is_dated);
        match view.reach {
            Reach::Back { offset } => self.word("back").word(offset),
            Reach::Ahead { gap, horizon, grace, dated } => {
                self.word("ahead").word(gap).word(horizon).word(grace).word(dated)
            }
        }
    }

    fn window(&mut self, window: Window) -> &mut Encoder {
        match window {
            Window::Duration(length) => self.word(length),
            Window::All => self.word("all"),
            Window::Last(count) => self.word("last").word(count),
            Window::This(period) => self.word("this").word(period.name()),
            Window::Previous(period) => self.word("previous").word(period.name()),
            Window::Session(gap) => self.word("session").word(gap.length).optional(gap.calendar.map(Zone::name)),
            Window::Range { near, far } => self.word("range").word(near).word(far),
            Window::Instant => self.word("instant"),
            Window::Next(length) => self.word("next").optional(length),
        }
    }
}
