//! The laws that every fold in the registry obeys, compared bit for bit.
//!
//! - Its state for some events presents what its definition gives for them.
//! - A monoid: the identity changes nothing, and neither does the grouping of `combine`.
//! - A group: nor does the order, and `subtract` undoes `combine`.
//! - A choice: `combine` gives one of its states, in either order.
//! - A tally: the order in which events come and go changes nothing.
//! - An accumulator: nor does that, or which events are permanent.

use proptest::prelude::*;

use super::live::{Item, SortKey};
use super::{
    Arg, Call, Cell, Choose, Encoded, Entry, FamilyId, Fold, Form, Input, Probe, Runner, Seen, Setting, Subtract,
    Tally, all,
};
use crate::testing::{floats, seeded};
use crate::value::{Column, Type, Value};

#[derive(Clone, Debug)]
struct Event {
    floats: [f64; 2],
    ints: [i64; 2],
    /// Decides where runs are cut, and in what order events come.
    dice: usize,
}

struct Laws<'a> {
    events: &'a [Event],
    call: Call,
    probe: i64,
    /// Checks a cell against the definition over the given events.
    check: &'a dyn Fn(Cell, &[usize]),
}

fn shuffled(events: &[Event]) -> Vec<usize> {
    let mut order: Vec<usize> = (0..events.len()).collect();
    order.sort_by_key(|event| events[*event].dice);
    order
}

impl Laws<'_> {
    /// Combines the events in a tree of random shape, with identities among them.
    fn tree<F: Fold>(&self, fold: &F, events: &[usize]) -> F::State {
        match events {
            [] => fold.combine(&fold.identity(), &fold.identity()),
            [event] => fold.combine(&fold.identity(), &fold.combine(&fold.prepare(*event), &fold.identity())),
            _ => {
                let (earlier, later) = events.split_at(1 + self.events[events[0]].dice % (events.len() - 1));
                fold.combine(&self.tree(fold, earlier), &self.tree(fold, later))
            }
        }
    }

    fn associates(&self, fold: &impl Fold) {
        let events: Vec<usize> = (0..self.events.len()).collect();
        let in_order = events.iter().fold(fold.identity(), |state, event| fold.combine(&state, &fold.prepare(*event)));
        for state in [in_order, self.tree(fold, &events), fold.run_of(0..events.len(), |_| true)] {
            (self.check)(fold.present(&state, &self.call, self.probe), &events);
        }
    }
}

impl Runner for Laws<'_> {
    fn monoid(self, fold: impl Fold) {
        self.associates(&fold);
    }

    fn choice(self, fold: impl Choose) {
        self.associates(&fold);
        let states = || (0..self.events.len()).map(|event| fold.prepare(event));
        for (a, b) in states().flat_map(|a| states().map(move |b| (a, b))) {
            assert!([a, b].contains(&fold.combine(&a, &b)) && fold.combine(&a, &b) == fold.combine(&b, &a));
        }
    }

    fn group(self, fold: impl Subtract) {
        self.associates(&fold);
        let events = shuffled(self.events);
        let (part, rest) = events.split_at(events.len() / 2);
        let state = fold.subtract(&self.tree(&fold, &events), &self.tree(&fold, part));
        (self.check)(fold.present(&state, &self.call, self.probe), rest);
    }

    fn tally<T: Tally>(self, empty: impl Fn() -> T + Sync) {
        let mut tally = empty();
        let mut held = Vec::new();
        for event in shuffled(self.events).into_iter().chain(0..self.events.len()) {
            if held.contains(&event) {
                held.retain(|other| *other != event);
                tally.remove(event);
            } else {
                held.push(event);
                tally.add(event);
            }
            (self.check)(tally.present(&self.call, self.probe), &held);
        }
    }
}

/// An argument of the given type, unless its form needs another.
fn argument(events: &[Event], place: usize, form: Form, ty: &Type) -> Column {
    let ty = match (form, ty) {
        (Form::Clock, _) => Type::Time,
        (Form::Bool, _) | (Form::Number, Type::Text) => Type::Bool,
        _ => ty.clone(),
    };
    let value = |(number, event): (i64, &Event)| match ty {
        Type::Time => Value::Time(number * 700 + (event.dice % 700) as i64),
        Type::Bool => Value::Bool(event.ints[place] % 2 == 0),
        Type::Int => Value::Int(event.ints[place]),
        Type::Float => Value::float(event.floats[place]),
        _ => Value::text(&format!("k{}", event.ints[place] % 5)),
    };
    Column::from_values(ty.clone(), (0..).zip(events).map(value))
}

fn obeys(family: FamilyId, entry: &'static Entry, events: &[Event], ty: &Type) {
    let setting = match entry.setting {
        Some(Setting::Fraction) => ((events.len() % 5) as f64 / 4.0 * 0.9).to_bits() as i64,
        Some(Setting::Length) => 3,
        Some(Setting::HalfLife) => [1, 30, 5000][events.len() % 3],
        None => 0,
    };
    let call = Call { family, entry, setting, respect_nulls: false };
    let encoded: Vec<Encoded> = entry
        .args
        .iter()
        .enumerate()
        .map(|(place, form)| Encoded::new(argument(events, place, *form, ty), *form))
        .collect();
    let words: Vec<Vec<i64>> =
        encoded.iter().map(|encoded| encoded.gather(&(0..events.len() as u32).collect::<Vec<_>>())).collect();
    let (probe, probe_word) = match entry.probe {
        Probe::Reader(_) if !events.is_empty() => (encoded[0].column.get(0), words[0][0]),
        Probe::Reader(_) => (Value::Int(0), 0),
        _ => (Value::Time(10_000), 10_000),
    };
    let first_type = encoded.first().map_or(Type::Null, |first| first.column.ty.clone());
    let holds = |got: Value, held: &[usize]| {
        let held = || (0..events.len()).filter(|event| held.contains(event));
        let args: Vec<Vec<Value>> =
            encoded.iter().map(|encoded| held().map(|event| encoded.column.get(event)).collect()).collect();
        let want = family.define(&call, &Seen { args: &args, count: held().count(), ty: &first_type, probe: &probe });
        assert_eq!(got, want, "{} of {args:?}", entry.usage);
    };
    check_accumulator(&call, events, &encoded, &first_type, &probe, &holds);
    let check = |cell: Cell, held: &[usize]| holds(call.decode(cell, encoded.first()), held);
    let args = encoded.iter().zip(&words).map(|(encoded, words)| Arg { words, floats: encoded.floats() }).collect();
    family.run(
        &Input { events: events.len(), args, calls: vec![call], partials: &[], summaries: super::Summaries::NONE },
        Laws { events, call, probe: probe_word, check: &check },
    );
}

/// Events enter in a random order, some of them for good, and the rest then leave in their own.
fn check_accumulator(
    call: &Call,
    events: &[Event],
    args: &[Encoded],
    first_type: &Type,
    probe: &Value,
    check: &dyn Fn(Value, &[usize]),
) {
    let mut accumulator = call.family.accumulator(&[*call], first_type);
    let mut held = Vec::new();
    let mut permanent = Vec::new();
    for (turn, event) in shuffled(events).into_iter().chain(0..events.len()).enumerate() {
        let values = [0, 1].map(|arg| Value::from(args.get(arg).map(|arg| arg.column.get(event))));
        let item = Item { sort_key: &SortKey::numbered(event as u64), args: values.each_ref() };
        if turn < events.len() && events[event].dice.is_multiple_of(3) {
            accumulator.update_permanent(item);
            permanent.push(event);
        } else if held.contains(&event) {
            accumulator.retract(item);
            held.retain(|other| *other != event);
        } else if !permanent.contains(&event) {
            accumulator.update(item);
            held.push(event);
        }
        check(accumulator.evaluate(call, probe), &[&held[..], &permanent].concat());
    }
}

fn events(wild: bool) -> impl Strategy<Value = Vec<Event>> {
    let int = || {
        if wild {
            prop_oneof![-3..4_i64, any::<i64>(), Just(i64::MIN), Just(i64::MAX)].boxed()
        } else {
            (-3..9_i64).boxed()
        }
    };
    let event = ([floats(wild), floats(wild)], [int(), int()], 0..10_000_usize)
        .prop_map(|(floats, ints, dice)| Event { floats, ints, dice });
    prop::collection::vec(event, 0..12)
}

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn every_fold_obeys_the_laws(events in any::<bool>().prop_flat_map(events)) {
        for (family, entry) in all() {
            for ty in [Type::Float, Type::Int, Type::Text] {
                obeys(family, entry, &events, &ty);
            }
        }
    }
}
