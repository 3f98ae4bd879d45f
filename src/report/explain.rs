//! The events behind a row's cells.

use super::table;
use crate::audit::explain::{Event, Lookup, Read, Row};
use crate::base::diagnostic::counted;
use crate::base::printable::escape;
use crate::value::Value;

fn joined(values: &[Value]) -> String {
    values.iter().map(Value::shown).collect::<Vec<_>>().join(", ")
}

fn line(indent: &str, text: &str) -> String {
    format!("{indent}{}\n", escape(text))
}

pub fn text(row: &Row) -> String {
    let mut text = line("", &format!("Row {} is {}, and asks at {}.", row.row, row.place, row.event_time));
    for cell in &row.columns {
        let why = if cell.immature { " (immature: the log does not yet settle it)" } else { "" };
        text += &format!("\n{}", line("", &format!("{} = {}{why}", cell.name, cell.value.shown())));
        if cell.reads.len() != 1 {
            text += &line("  ", &cell.definition);
        }
        text += &reads("  ", &cell.reads);
    }
    text
}

fn reads(indent: &str, reads: &[Read]) -> String {
    let read = |read: &Read| match read {
        Read::Column { name, value } => line(indent, &format!("{name} is {}", value.shown())),
        Read::Table { name, key, value, place } => {
            let place = place.as_ref().map_or("it has no such row".into(), |place| format!("from {place}"));
            line(indent, &format!("{name} for {} is {}: {place}", joined(key), value.shown()))
        }
        Read::Fold(found) => lookup(indent, found),
    };
    reads.iter().map(read).collect()
}

fn lookup(indent: &str, lookup: &Lookup) -> String {
    let Lookup { group, fold, window, key, value, start, end, known_by, count, events, left_out } = lookup;
    let of_key = if key.is_empty() { String::new() } else { format!(" for {}", joined(key)) };
    let mut text = line(indent, &format!("{fold} over {window} in {group}{of_key} is {}", value.shown()));
    let indent = format!("{indent}  ");
    if key.iter().any(Value::is_null) {
        return text + &line(&indent, "a null key finds nothing");
    }
    let less = |closed: bool| if closed { "<=" } else { "<" };
    let to = if end.0.is_null() { String::new() } else { format!(" {} {}", less(end.1), end.0) };
    let from = if start.0.is_null() { String::new() } else { format!("{} {} ", start.0, less(start.1)) };
    text += &line(&indent, &format!("window: {from}time{to}, known {} {}", less(known_by.1), known_by.0));
    let part = if events.len() < *count { format!(", of which the last {}", events.len()) } else { String::new() };
    text += &line(
        &indent,
        &format!("{}{part}{}", counted(*count as u64, "event"), if events.is_empty() { "" } else { ":" }),
    );
    text += &listing(&indent, events);
    if !left_out.is_empty() {
        text += &line(&indent, "nearest left out:");
    }
    text + &listing(&indent, left_out)
}

fn listing(indent: &str, events: &[Event]) -> String {
    let any_late = events.iter().any(|event| event.known != event.time);
    let cells = |event: &Event| {
        let known = if event.known.is_null() { "never known".into() } else { format!("known {}", event.known) };
        let values = (!event.values.is_empty()).then(|| joined(&event.values));
        let cells = [
            Some(event.place.clone()),
            Some(event.time.to_string()),
            any_late.then_some(known),
            values,
            event.reason.map(|reason| reason.words().into()),
        ];
        cells.into_iter().flatten().collect()
    };
    let lines = table(&format!("{indent}  "), &events.iter().map(cells).collect::<Vec<_>>());
    lines
        .lines()
        .zip(events)
        .map(|(line, event)| format!("{line}\n{}", reads(&format!("{indent}    "), &event.reads)))
        .collect()
}
