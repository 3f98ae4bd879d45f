//! Errors and warnings, with a caret under their place in the spec.

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

use crate::base::diagnostic::{Diagnostic, Span, counted};
use crate::base::printable::{escape, is_unsafe};

/// A spec with more mistakes than this was most likely generated, and has one mistake many times.
const MOST_SHOWN: usize = 200;

pub fn errors(errors: &[Diagnostic]) -> String {
    let mut text: Vec<String> = errors.iter().take(MOST_SHOWN).map(|error| render(Level::ERROR, error)).collect();
    if errors.len() > 1 {
        let shown = if errors.len() > MOST_SHOWN {
            format!(", of which the first {MOST_SHOWN} are shown")
        } else {
            String::new()
        };
        text.push(format!("{}{shown}\n", counted(errors.len() as u64, "error")));
    }
    text.join("\n")
}

pub fn warnings(warnings: &[Diagnostic]) -> String {
    warnings.iter().map(|warning| render(Level::WARNING, warning)).collect()
}

fn render(level: Level<'_>, diagnostic: &Diagnostic) -> String {
    let mut group = Group::with_title(level.primary_title(escape(&diagnostic.message)));
    let places: Vec<_> =
        diagnostic.places.iter().enumerate().filter(|(_, (span, _))| !span.text.content.is_empty()).collect();
    for places in places.chunk_by(|(_, a), (_, b)| std::sync::Arc::ptr_eq(&a.0.text, &b.0.text)) {
        let (first_line, start, source) = lines_around(places.iter().map(|(_, (span, _))| span));
        let annotations = places.iter().map(|(number, (span, label))| {
            let kind = if *number == 0 { AnnotationKind::Primary } else { AnnotationKind::Context };
            let [from, to] = [span.range.start, span.range.end].map(|at| source.floor_char_boundary(at - start));
            kind.span(from..to.max(from)).label(Some(escape(label)).filter(|label| !label.is_empty()))
        });
        let annotations: Vec<_> = annotations.collect();
        group = group.element(
            Snippet::source(source)
                .line_start(first_line)
                .path(escape(&places[0].1.0.text.name))
                .annotations(annotations),
        );
    }
    let notes = diagnostic.notes.iter().map(|note| Level::NOTE.message(escape(note)));
    let help = diagnostic.help.iter().map(|help| Level::HELP.message(escape(help)));
    format!("{}\n", Renderer::styled().render(&[group.elements(notes.chain(help))]))
}

/// The whole lines that hold some spans of one text: the first one's number, their start, and their text.
fn lines_around<'s>(spans: impl Iterator<Item = &'s Span> + Clone) -> (usize, usize, String) {
    let text = spans.clone().next().map_or("", |span| &span.text.content);
    let from = text.floor_char_boundary(spans.clone().map(|span| span.range.start).min().unwrap_or(0));
    let to = text.ceil_char_boundary(spans.map(|span| span.range.end).max().unwrap_or(0)).max(from);
    let start = text[..from].rfind('\n').map_or(0, |at| at + 1);
    let end = text[to..].find('\n').map_or(text.len(), |at| to + at);
    // The renderer draws ASCII's control characters as pictures. The others give way to as many bytes, so spans hold.
    let safe = |c: char| if is_unsafe(c) && !c.is_ascii() { "?".repeat(c.len_utf8()) } else { c.to_string() };
    (
        1 + memchr::memchr_iter(b'\n', &text.as_bytes()[..start]).count(),
        start,
        text[start..end].chars().map(safe).collect(),
    )
}
