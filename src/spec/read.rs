//! From the TOML tree to the sections of a [`Spec`].

use std::cell::RefCell;

use super::document::Node;
use super::section::Section;
use super::sql::Name;
use super::{
    Clock, Closed, Events, Gap, Group, Looks, Matrix, NamedWindow, Snapshots, Source, Spec, Split, Waiver, Window,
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
    let logs = top.named("sources").into_iter().map(|(name, section)| Source::log(name, &section, zone));
    let tables = top.named("tables").into_iter().map(|(name, section)| Source::table(name, &section, zone));
    let features = top.named("features").into_iter().map(|(name, section)| features(name, &section));
    let labels = top.named("labels").into_iter().map(|(name, section)| labels(name, &section));
    let spec = Spec {
        zone,
        sources: logs.chain(tables).collect(),
        events: top.named("events").into_iter().map(|(name, section)| events(name, &section)).collect(),
        snapshots: top.named("snapshots").into_iter().map(|(name, section)| snapshots(name, &section, zone)).collect(),
        groups: features.chain(labels).collect(),
        matrix: top.child("matrix").map(|section| matrix(&section, zone)),
        waivers: waivers(&top),
    };
    top.finish();
    errors.extend(found.take());
    spec
}

const FROM: &str = "\"payments\"";

fn events(name: Name, section: &Section<'_>) -> Events {
    let events = Events {
        name,
        from: section.require("from", FROM).names("from"),
        select: section.items("select"),
        filter: section.expr("where"),
        distinct: section.names("distinct"),
    };
    if let Some(node) = section.get("from").filter(|node| node.items().is_empty()) {
        section.error(Diagnostic::new("`from` is empty").at(&node.span, "expected at least one stream"));
    }
    section.finish();
    events
}

fn snapshots(name: Name, section: &Section<'_>, zone: Zone) -> Snapshots {
    let start = section.require("start", "\"2025-01-01\"").when("start");
    let end = section.require("end", "\"2025-12-31\"").when("end");
    let span = match (start, end) {
        (Some(start), Some(end)) if start.value.start(zone) > end.value.start(zone) => {
            section.error(
                Diagnostic::new("`end` is before `start`").at(&end.span, "expected a later time").at(&start.span, ""),
            );
            (0, 0)
        }
        (Some(start), Some(end)) => (start.value.start(zone), end.value.start(zone)),
        _ => (0, 0),
    };
    let snapshots = Snapshots {
        name,
        from: section.require("from", FROM).name("from"),
        key: section.names("key"),
        every: section.require("every", "\"day\"").choice("every", &Period::ALL[..4]).unwrap_or(Period::Day),
        span,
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
    let group = group(name, section, Looks::Back { windows, offset: section.duration("offset"), clock });
    Group { sound: group.sound && all_read, ..group }
}

fn window(text: &str) -> Result<Window, String> {
    let period = |name| Period::named(name).ok_or("expected hour, day, week, month or year after the `_`");
    if text == "all" {
        Ok(Window::All)
    } else if let Some(name) = text.strip_prefix("this_") {
        Ok(Window::This(period(name)?))
    } else if let Some(name) = text.strip_prefix("prev_") {
        Ok(Window::Previous(period(name)?))
    } else if let Some(count) = text.strip_prefix("last") {
        let count = count.parse().ok().filter(|n| *n > 0 && !count.starts_with('+'));
        Ok(Window::Last(count.ok_or("expected a count of events from 1 up, as in `last5`")?))
    } else if let Some(gap) = text.strip_prefix("session") {
        let gap = Some(Duration::parse(gap)?).filter(|gap| !gap.needs_calendar());
        let length = gap.ok_or("a session's gap has a fixed length: give it in days")?;
        Ok(Window::Session(Gap { length, calendar: None }))
    } else if text.starts_with(char::is_alphabetic) {
        Err("expected a duration such as `7d`, or `all`, `last5`, `this_day`, `prev_month` or `session30min`".into())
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
    };
    section.finish();
    matrix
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
