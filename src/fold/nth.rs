//! The value at a given place in the window, counted from its start or its end.
//!
//! The state is the set of the window's events, with a cursor for each call. An event moves a place by at most one, so a
//! cursor catches up in O(1) steps an event.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::live::{Accumulator, Item, SortKey};
use super::top_n::{Candidate, top_n};
use super::{Call, Cell, Condensed, Docs, Entry, Family, Form, Input, Probe, Returns, Runner, Setting, Tally};
use crate::base::bit_tree::BitTree;
use crate::value::{Type, Value};

pub type NthFirst = Nth<false>;
pub type NthLast = Nth<true>;

pub struct Nth<const LAST: bool>;

const fn entry(name: &'static str, usage: &'static str, docs: Docs) -> Entry {
    Entry::new(name, usage, &[Form::Carried], Returns::Argument, docs)
        .with_setting(Setting::Length)
        .with_respect_nulls()
}

/// The furthest place that any of the calls reads.
fn furthest(calls: &[Call]) -> usize {
    calls.iter().map(|call| call.setting as usize).max().unwrap_or(0)
}

fn evaluate<O>(leading: &mut dyn Iterator<Item = &Candidate<O>>, call: &Call, _: &Value) -> Value {
    leading.nth(call.setting as usize - 1).map(|event| event.value.clone()).into()
}

impl<const LAST: bool> Family for Nth<LAST> {
    const ENTRIES: &'static [Entry] = if LAST {
        &[entry(
            "nth_last",
            "nth_last(x, n)",
            Docs::new(
                "The `n`th latest value, from 1. With `RESPECT NULLS` it is SQL's `lag`.",
                "nth_last(amount, 2)",
                "30",
            ),
        )]
    } else {
        &[entry(
            "nth_first",
            "nth_first(x, n)",
            Docs::new("The `n`th earliest value, from 1. It takes `RESPECT NULLS`.", "nth_first(shop, 3)", "bar"),
        )]
    };

    fn run(input: &Input<'_>, runner: impl Runner) {
        runner.tally(|| {
            Held::new(input, |setting, _, held| if LAST { held.checked_sub(setting) } else { Some(setting - 1) })
        });
    }

    fn condense(input: &Input<'_>) -> Condensed {
        let kept = furthest(&input.calls).min(input.events);
        let start = if LAST { input.events - kept } else { 0 };
        Condensed::Events((start as u32..(start + kept) as u32).collect())
    }

    fn accumulator(calls: &[Call], _: &Type) -> Box<dyn Accumulator> {
        if LAST {
            top_n(furthest(calls), |item| Candidate::new(Reverse(item.sort_key.clone()), item), evaluate)
        } else {
            top_n(furthest(calls), |item| Candidate::new(item.sort_key.clone(), item), evaluate)
        }
    }

    #[cfg(test)]
    fn define(call: &Call, seen: &super::Seen<'_>) -> Value {
        let place = call.setting as usize - 1;
        let mut values = seen.args[0].iter().cloned();
        if LAST { values.nth_back(place) } else { values.nth(place) }.into()
    }
}

/// The value of the event whose place in the window, from 1, the lookup brings. No spec can call it: it is how a fold
/// with `current` gets each event of its window.
pub struct Member;

impl Member {
    pub const ENTRY: &'static Entry =
        &Entry::new("member", "member(x)", &[Form::Carried], Returns::Argument, Docs::new("", "", ""))
            .with_probe(Probe::Place);
}

impl Family for Member {
    const ENTRIES: &'static [Entry] = &[];

    fn run(input: &Input<'_>, runner: impl Runner) {
        runner.tally(|| Held::new(input, |_, probe, _| usize::try_from(probe - 1).ok()));
    }

    fn accumulator(_: &[Call], _: &Type) -> Box<dyn Accumulator> {
        Box::new(MemberAccumulator::default())
    }

    #[cfg(test)]
    fn define(_: &Call, seen: &super::Seen<'_>) -> Value {
        seen.probe.word().and_then(|place| seen.args[0].get(place as usize - 1)).cloned().into()
    }
}

/// Where one call's event was when it was last read.
struct Cursor {
    setting: i64,
    event: usize,
    /// How many of the held events are before it.
    before: usize,
}

struct Held<'a, F> {
    words: &'a [i64],
    events: BitTree,
    count: usize,
    cursors: Vec<Cursor>,
    /// From a call's setting, its probe and the count, how many events are before the one that it reads.
    place: F,
}

impl<'a, F: Fn(usize, i64, usize) -> Option<usize>> Held<'a, F> {
    fn new(input: &Input<'a>, place: F) -> Self {
        let mut settings = Vec::from_iter(input.calls.iter().map(|call| call.setting));
        settings.sort_unstable();
        settings.dedup();
        let cursors = settings.into_iter().map(|setting| Cursor { setting, event: 0, before: 0 }).collect();
        Held { words: input.args[0].words, events: BitTree::new(input.events), count: 0, cursors, place }
    }

    fn seek(&mut self, call: &Call, probe: i64) -> Option<usize> {
        let place = (self.place)(call.setting as usize, probe, self.count).filter(|place| *place < self.count)?;
        let cursor = self.cursors.iter_mut().find(|cursor| cursor.setting == call.setting)?;
        if place == 0 {
            cursor.event = 0;
            cursor.before = 0;
        }
        while cursor.before > place {
            cursor.event = self.events.previous(cursor.event)?;
            cursor.before -= 1;
        }
        cursor.event = self.events.next(cursor.event)?;
        while cursor.before < place {
            cursor.event = self.events.next(cursor.event + 1)?;
            cursor.before += 1;
        }
        Some(cursor.event)
    }
}

impl<F: Fn(usize, i64, usize) -> Option<usize>> Tally for Held<'_, F> {
    fn add(&mut self, event: usize) {
        self.events.flip(event);
        self.count += 1;
        for cursor in &mut self.cursors {
            cursor.before += usize::from(event < cursor.event);
        }
    }

    fn remove(&mut self, event: usize) {
        self.events.flip(event);
        self.count -= 1;
        for cursor in &mut self.cursors {
            cursor.before -= usize::from(event < cursor.event);
        }
    }

    fn present(&mut self, call: &Call, probe: i64) -> Cell {
        self.seek(call, probe).map(|event| self.words[event]).into()
    }
}

/// A row asks for its places in turn, so each is found from the one before.
#[derive(Default)]
struct MemberAccumulator {
    values: BTreeMap<SortKey, Value>,
    last_read: Option<LastRead>,
}

struct LastRead {
    place: i64,
    event: SortKey,
}

impl Accumulator for MemberAccumulator {
    fn update(&mut self, item: Item<'_>) {
        self.values.insert(item.sort_key.clone(), item.args[0].clone());
        self.last_read = None;
    }

    fn retract(&mut self, item: Item<'_>) {
        self.values.remove(item.sort_key);
        self.last_read = None;
    }

    fn evaluate(&mut self, _: &Call, probe: &Value) -> Value {
        let place = probe.word().unwrap_or(1);
        let found = match self.last_read.take().filter(|last| last.place <= place) {
            Some(last) => self.values.range(last.event..).nth((place - last.place) as usize),
            None => self.values.iter().nth(place as usize - 1),
        };
        self.last_read = found.map(|(event, _)| LastRead { place, event: event.clone() });
        found.map(|(_, value)| value.clone()).into()
    }
}
