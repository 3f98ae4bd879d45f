//! From the TOML tree to the sections of a [`Spec`].

use std::cell::RefCell;

use super::document::{Content, Node};
use super::section::Section;
use super::sql::Name;
use super::{
    Clock, Closed, Description, Events, Gap, Group, Looks, Matrix, NamedWindow, Sample, Snapshots, Source, Spec, Split,
    Waiver, Window,
};
use crate::base::diagnostic::Diagnostic;
use crate::time::Zone;
use crate::time::calendar::Period;
use crate::time::duration::Duration;

/// Reads as much as can be read, and adds every mistake to `errors`.
pub fn read(document: &Node, needs_matrix: bool, errors: &mut Vec<Diagnostic>) -> Spec {
    let found = RefCell::new(Vec::new());
    let top = Section::new(String::new(), &document.span, document, &found);
    let zone = top.zone().unwrap_or(Zone::UTC);
    top.get("include");
    if needs_matrix {
        top.require("matrix", "{ from = \"payments\", select = [\"amount\"] }");
    }
    let descriptions = RefCell::new(Vec::new());
    let describe = |section: &Section<'_>| {
        let text = section.get("description").and_then(|node| section.text_of(node));
        let description = text.map(|text| Description { section: section.title.clone(), description: text.into() });
        descriptions.borrow_mut().extend(description);
    };
    let named = |kind| top.named(kind).into_iter().inspect(|(_, section)| describe(section));
    let logs = named("sources").map(|(name, section)| Source::log(name, &section, zone));
    let tables = named("tables").map(|(name, section)| Source::table(name, &section, zone));
    let features = named("features").map(|(name, section)| features(name, &section));
    let labels = named("labels").map(|(name, section)| labels(name, &section));
    let mut spec = Spec {
        zone,
        sources: logs.chain(tables).collect(),
        events: named("events").map(|(name, section)| events(name, &section)).collect(),
        snapshots: named("snapshots").map(|(name, section)| snapshots(name, &section, zone)).collect(),
        groups: features.chain(labels).collect(),
        matrix: top.child("matrix").inspect(describe).map(|section| matrix(&section, zone)),
        waivers: waivers(&top),
        descriptions: descriptions.take(),
    };
    for source in &mut spec.sources {
        source.reading.unnested = spec.events.iter().filter_map(|events| events.unnest.clone()).collect();
    }
    top.finish();
    errors.extend(found.take());
    spec
}

const FROM: &str = "\"payments\"";

fn events(name: Name, section: &Section<'_>) -> Events {
    let events = Events {
        name,
        from: section.require("from", FROM).names("from"),
        unnest: section.name("unnest"),
        delay: section.duration("delay").filter(|delay| !delay.value.is_zero()),
        select: section.items("select"),
        filter: section.expr("where"),
        distinct: section.names("distinct"),
    };
    if let Some(delay) = events.delay.as_ref().filter(|delay| delay.value.has_months()) {
        let error = Diagnostic::new("a `delay` has no months or years").at(&delay.span, "expected a fixed length");
        section.error(error.help("give it in days, such as `30d`"));
    }
    if let Some(node) = section.get("from").filter(|node| node.items().is_empty()) {
        section.error(Diagnostic::new("`from` is empty").at(&node.span, "expected at least one stream"));
    }
    section.finish();
    events
}

fn snapshots(name: Name, section: &Section<'_>, zone: Zone) -> Snapshots {
    let start = section.require("start", "\"2025-01-01\"").when("start");
    let end = section.when("end");
    if let (Some(start), Some(end)) = (&start, &end)
        && start.value.start(zone) > end.value.start(zone)
    {
        let error = Diagnostic::new("`end` is before `start`").at(&end.span, "expected a later time");
        section.error(error.at(&start.span, ""));
    }
    let snapshots = Snapshots {
        name,
        from: section.require("from", FROM).name("from"),
        key: section.names("key"),
        every: section.require("every", "\"day\"").choice("every", &Period::ALL[..4]).unwrap_or(Period::Day),
        start: start.map_or(0, |start| start.value.start(zone)),
        end: end.map(|end| end.value.start(zone)),
        active_within: section.duration("active_within"),
    };
    section.finish();
    snapshots
}

fn features(name: Name, section: &Section<'_>) -> Group {
    let written = section.list("windows");
    let mut windows: Vec<NamedWindow> = Vec::new();
    for node in written {
        let Some(window) = section.parse(node, "a window", window).map(|at| at.value) else { continue };
        let Some(name) = section.name_of(node) else {
            continue;
        };
        match windows.iter().find(|earlier| earlier.name.text == name.text) {
            Some(earlier) => section.error(
                Diagnostic::new(format!("the window `{}` is listed twice", name.text))
                    .at(&name.span, "again here")
                    .at(&earlier.name.span, ""),
            ),
            None => windows.push(NamedWindow { name, window }),
        }
    }
    let all_read = windows.len() == written.len();
    let clock = section.choice("clock", &[("event", Clock::Event), ("known", Clock::Known)]);
    let clock = clock.or(section.get("clock").map(|_| Clock::Known));
    let offset = section.duration("offset");
    let is_anchored =
        |named: &&NamedWindow| matches!(named.window, Window::Range { .. } | Window::Instant | Window::Next(_));
    if let Some(offset) = offset.as_ref().filter(|offset| !offset.value.is_zero())
        && let Some(named) = windows.iter().find(is_anchored)
    {
        let error = Diagnostic::new(format!("the window `{}` takes no `offset`", named.name.text))
            .at(&named.name.span, "counts from the asking instant")
            .at(&offset.span, "would move it");
        section.error(error.help("put it in a group of its own; a range such as `1d..8d` has its offset in it"));
    }
    let group = group(name, section, Looks::Back { windows, offset, clock });
    Group { sound: group.sound && all_read, ..group }
}

fn window(text: &str) -> Result<Window, String> {
    let period = |name| Period::named(name).ok_or("expected hour, day, week, month or year after the `_`");
    if text == "all" {
        Ok(Window::All)
    } else if text == "this_instant" {
        Ok(Window::Instant)
    } else if let Some((near, far)) = text.split_once("..") {
        let near = Duration::parse(near)?;
        let far = Duration::parse(far)?;
        let expected = "expected the smaller duration first, whether a month has 28 days or 31, as in `1w..2w`";
        near.is_always_below(far).then_some(Window::Range { near, far }).ok_or(expected.into())
    } else if let Some(length) = text.strip_prefix("next") {
        Ok(Window::Next(if length.is_empty() { None } else { Some(Duration::parse(length)?) }))
    } else if let Some(name) = text.strip_prefix("this_") {
        Ok(Window::This(period(name)?))
    } else if let Some(name) = text.strip_prefix("prev_") {
        Ok(Window::Previous(period(name)?))
    } else if let Some(count) = text.strip_prefix("last") {
        let count = count.parse().ok().filter(|n| *n > 0 && !count.starts_with('+'));
        Ok(Window::Last(count.ok_or("expected a count of events from 1 up, as in `last5`")?))
    } else if let Some(gap) = text.strip_prefix("session") {
        let gap = Some(Duration::parse(gap)?).filter(|gap| !gap.has_months());
        let length = gap.ok_or("a session's gap has a fixed length: give it in days")?;
        Ok(Window::Session(Gap { length, calendar: None }))
    } else if text.starts_with(char::is_alphabetic) {
        Err("expected `7d`, `1w..2w`, `all`, `last5`, `this_day`, `prev_month`, `next7d` or `session30min`".into())
    } else {
        Duration::parse(text).map(Window::Duration)
    }
}

fn labels(name: Name, section: &Section<'_>) -> Group {
    let horizon = section.require("horizon", "\"30d\"").duration("horizon");
    group(name, section, Looks::Ahead { gap: section.duration("gap"), horizon, grace: section.duration("grace") })
}

fn group(name: Name, section: &Section<'_>, looks: Looks) -> Group {
    Group {
        name,
        from: section.require("from", FROM).name("from"),
        key: section.names("key"),
        filter: section.expr("where"),
        select: section.require("select", "[\"count(*) AS count\"]").items("select"),
        closed: section.choice("closed", &Closed::ALL),
        looks,
        sound: section.finish(),
    }
}

fn matrix(section: &Section<'_>, zone: Zone) -> Matrix {
    let matrix = Matrix {
        from: section.require("from", FROM).name("from"),
        filter: section.expr("where"),
        lead: section.duration("lead"),
        ids: section.names("ids"),
        select: section.items("select"),
        labels: section.items("labels"),
        drop_immature: section.choice("immature", &[("keep", false), ("drop", true)]).unwrap_or(false),
        mature_after: section.duration("mature_after"),
        split: section.child("split").map(|split| self::split(&split, zone)),
        sample: section.child("sample").map(|sample| self::sample(&sample)),
    };
    if let Some(sample) = matrix.sample.as_ref().filter(|_| matrix.ids.is_empty()) {
        let error = Diagnostic::new("`sample` needs `ids`").at(&sample.span, "draws each row by its time and its ids");
        section.error(error.help("add to [matrix] the columns that identify a row, as in: ids = [\"payment_id\"]"));
    }
    section.finish();
    matrix
}

fn sample(section: &Section<'_>) -> Sample {
    let share = |node: &Node| {
        let number = match &node.content {
            Content::Int(number) => Some(*number as f64),
            Content::Float(text) => text.parse().ok(),
            _ => None,
        };
        let share = number.filter(|share| *share > 0.0 && *share <= 1.0);
        share.or_else(|| section.wrong(node, "a number above 0 and at most 1"))
    };
    let keep = section.require("keep", "0.01").get("keep").and_then(share).unwrap_or(1.0);
    let sample = Sample { span: section.span.clone(), filter: section.expr("where"), keep };
    section.finish();
    sample
}

pub(super) fn waivers(top: &Section<'_>) -> Vec<Waiver> {
    let Some(audit) = top.child("audit") else { return Vec::new() };
    let waiver = |section: Section<'_>| {
        let check = section.require("check", "\"proxy\"").name("check");
        let column = section.name("column");
        let stated = |text: &str| {
            if text.trim().is_empty() { Err("say why the finding is no leak".into()) } else { Ok(text.into()) }
        };
        let reason = section.require("reason", "\"Large payments are blocked by rule.\"").get("reason");
        let reason = reason.and_then(|node| section.parse(node, "a reason", stated));
        section.finish();
        Some(Waiver { check: check?, column, reason: reason?.value })
    };
    let waivers = audit.children("allow").into_iter().filter_map(waiver).collect();
    audit.finish();
    waivers
}

fn split(section: &Section<'_>, zone: Zone) -> Split {
    let valid = section.when("valid");
    let test = section.when("test");
    if let (Some(valid), Some(test)) = (&valid, &test)
        && test.value.start(zone) <= valid.value.start(zone)
    {
        section.error(
            Diagnostic::new("`test` must start after `valid`")
                .at(&test.span, "expected a later time")
                .at(&valid.span, ""),
        );
    }
    let split = Split {
        span: section.span.clone(),
        valid: valid.map(|at| at.value.start(zone)),
        test: test.map(|at| at.value.start(zone)),
        embargo: section.duration("embargo"),
    };
    section.finish();
    split
}
