//! What a user should know about how a source was read, and the errors for what could not be decided.

use serde::{Deserialize, Serialize};

use super::cells::{Decision, Evidence, Example, advice};
use super::settle::Rows;
use super::{Log, Slot};
use super::{Reader, place_in};
use crate::diagnostic::{Diagnostic, counted, excerpt, grouped};
use crate::parallel::in_turn;
use crate::plan::Field;
use crate::resolve::Need;
use crate::series::{Marks, Series};
use crate::spec::Format;
use crate::spec::sql::{fold_case, quote};
use crate::time;
use crate::value::Type;

impl Reader<'_> {
    fn place(&self, (file, line, _): &Example) -> String {
        format!("{} {line}", place_in(&self.catalog.files[*file].file))
    }

    fn types_line(&self, name: &str, value: &str) -> String {
        format!("add to [{}]: types.{} = \"{value}\"", self.source.title(), quote(name))
    }

    /// The error for a column whose times have several readings, or no one reading.
    pub fn undecided(&self, key: &str, decision: &Decision, evidence: &Evidence) -> Option<Diagnostic> {
        let (readings, example, name) =
            (decision.undecided.as_ref()?, evidence.first_spelled.as_ref()?, self.name(key));
        let (place, text) = (self.place(example), excerpt(&example.2));
        let mut error = match readings.len() {
            0 => Diagnostic::new(format!(
                "{place}: the times in `{name}`, such as {text}, are not all spelled in one way"
            ))
            .help(
                self.types_line(name, "time:%d/%m/%Y %H:%M")
                    + ", or whichever format is right; cells that do not fit it are rejected",
            ),
            ways => {
                Diagnostic::new(format!("{place}: the times in `{name}`, such as {text}, can be read in {ways} ways"))
            }
        };
        error.help.extend(readings.iter().enumerate().map(|(index, reading)| {
            format!("{} {}", if index == 0 { "either" } else { "or" }, self.types_line(name, reading))
        }));
        Some(error.at(&self.source.name.span, ""))
    }

    pub fn column_warnings(&self, key: &str, decision: &Decision, evidence: &Evidence) -> Vec<Diagnostic> {
        let (name, mut warnings) = (self.name(key), Vec::new());
        let title = format!("{}.{name}", self.source.name.text);
        if self.catalog.is_served && evidence.values == 0 && self.declared(key).is_none() {
            let ty = decision.how.ty();
            let warning = Diagnostic::new(format!(
                "`{title}` has no value to tell its type by, and is served as {}",
                ty.with_article()
            ));
            warnings.push(
                warning.help(format!("for another type, or to say so, {}", self.types_line(name, &ty.to_string()))),
            );
        }
        let lacking = self.catalog.files.iter().filter(|opened| {
            let in_folder = opened.file.partitions.iter().any(|(name, _)| fold_case(name) == key);
            !matches!(opened.file.format, Format::JsonLines | Format::Journal)
                && !opened.names.is_empty()
                && !in_folder
                && opened.places(key).next().is_none()
        });
        if let [first, rest @ ..] = &lacking.collect::<Vec<_>>()[..] {
            let others = if rest.is_empty() {
                String::new()
            } else {
                format!(" and {}", counted(rest.len() as u64, "other file"))
            };
            let mut warning =
                Diagnostic::new(format!("`{title}` is missing from {}{others}, and is null there", first.file.name()));
            warning.help.extend(first.hints.iter().map(|hint| hint.text.clone()));
            warnings.push(warning);
        }
        let is_text = *decision.how.ty() == Type::Text;
        if let Some(example) = evidence.first_other.as_ref().filter(|_| is_text && self.declared(key).is_none()) {
            warnings.extend(self.text_warning(name, &title, example, evidence, self.needs.columns[key]));
        }
        if let Some(example) = evidence.first_null_word.as_ref().filter(|_| self.needs.columns[key].has(Need::KEY)) {
            let (cells, place, text) = (counted(evidence.null_words, "cell"), self.place(example), excerpt(&example.2));
            warnings.push(match is_text {
                true => Diagnostic::new(format!("the key `{title}` is text, so {text} is a key like any other ({cells}, first at {place})"))
                    .help(format!("if it means null, set nulls = [\"{}\"]", example.2.replace('\\', "\\\\"))),
                false => Diagnostic::new(format!("the key `{title}` has {cells} with a word for null, such as {text} at {place}: those rows have no key")),
            });
        }
        let (notes, zone) = (evidence.notes, self.source.reading.zone);
        for (count, what) in [
            (notes.floored, "with digits finer than a microsecond, which are dropped".to_string()),
            (notes.repeated, format!("that the clocks of {zone} show twice, read as the earlier")),
            (notes.skipped, format!("that the clocks of {zone} skip, moved forward by the gap")),
        ] {
            warnings.extend(
                (count > 0).then(|| Diagnostic::new(format!("`{title}` has {} {what}", counted(count, "time")))),
            );
        }
        warnings
    }

    /// The warning for a column that is read as text although it looks like something else.
    fn text_warning(
        &self,
        name: &str,
        title: &str,
        example: &Example,
        evidence: &Evidence,
        need: Need,
    ) -> Option<Diagnostic> {
        let (place, text) = (self.place(example), excerpt(&example.2));
        let warning = |why: String| Diagnostic::new(format!("`{title}` is read as text: {why}"));
        let keep = format!("to keep it as text, {}", self.types_line(name, "string"));
        match (evidence.readings(), advice(&example.2), evidence.mostly()) {
            _ if need.has(Need::TEXT) || need.has(Need::KEY) => None,
            (Some(readings), ..) => {
                let mut warning = warning(format!("its times, such as {text} at {place}, have no one reading"));
                warning.help.extend(readings.iter().map(|reading| self.types_line(name, reading)));
                Some(warning)
            }
            (_, Some(advice), _) if example.2.contains(|c: char| !c.is_ascii_digit() && c != '+') => {
                Some(warning(format!("{text} at {place} is not a plain number")).help(advice).help(keep))
            }
            (.., Some(kind)) => Some(
                warning(format!("it mostly holds {kind}, but {place} has {text}"))
                    .help("if such cells mean null, list them in `nulls`")
                    .help(keep),
            ),
            _ => None,
        }
    }

    /// Files keep the order of the rows that share an instant. A Delta table has no order, and compaction moves them.
    pub(super) fn ties(&self, rows: &Rows) -> Option<Ties> {
        let unordered = self.catalog.version.and(self.source.timing.as_ref())?.order.is_none();
        let times = rows.columns.get(&Slot::Field(Field::Time)).filter(|_| unordered)?;
        let ties = Marks::find(times, |block| {
            let span = Series::span(block, times.len());
            let times = times.slice(span.start..times.len().min(span.end + 1));
            times.words().windows(2).map(|pair| pair[0] == pair[1]).collect()
        });
        Some(Ties { rows: ties.count as u64, first: times.value(*ties.first.first()?).word()? })
    }

    pub fn unordered(&self, ties: Ties) -> Diagnostic {
        let (title, rows) = (self.source.title(), counted(ties.rows, "row"));
        Diagnostic::new(format!(
            "`{title}` is a Delta table with no `order`, and has {rows} at the same time as another"
        ))
        .note(format!("the first are at {}", time::show(ties.first)))
        .note("compaction can reorder such rows, which changes the matrix's hash and folds such as last(x)")
        .help(format!("add to [{title}]: order = \"COLUMN\", with a column that tells them apart"))
    }

    /// `None` if there are no rows, or the spec says how far the source is complete.
    pub(super) fn latest(&self, rows: &Rows) -> Option<Latest> {
        let known = rows
            .known()
            .filter(|_| self.source.timing.as_ref().is_some_and(|timing| timing.complete_until.is_none()))?;
        let block = |block: usize| {
            let times = known.block(block);
            let (earliest, latest) =
                times.words().iter().fold((i64::MAX, i64::MIN), |(a, b), time| (a.min(*time), b.max(*time)));
            let others = times.words().iter().filter(|time| **time < latest);
            let (count, before) = others.fold((0, i64::MIN), |(count, before), time| (count + 1, before.max(*time)));
            Latest { earliest, before, latest, rows: times.len() as u64, others: count, place: String::new(), block }
        };
        let all = in_turn(0..known.block_count(), block).into_iter().reduce(Latest::with)?;
        let row = known.block(all.block).words().iter().position(|time| *time == all.latest)?;
        Some(Latest { place: rows.origins.describe(Series::span(all.block, rows.count).start + row), ..all })
    }

    /// Sets `complete_until`, with a doubt if the latest row lies further from the rest than they span.
    pub(super) fn note_latest(&self, log: &mut Log, latest: Option<Latest>) {
        let stated = self.source.timing.as_ref().and_then(|timing| timing.complete_until);
        let until = stated.or(latest.as_ref().map(|latest| latest.latest));
        log.complete_until = until.map(|until| until.min(self.as_of.map_or(i64::MAX, |as_of| as_of - 1)));
        let Some(Latest { earliest, before, latest, others, place, .. }) = latest else { return };
        if before > earliest && latest - before > before - earliest {
            let (title, until) = (self.source.title(), time::show(latest));
            log.completeness.push(
                Diagnostic::new(format!("`{title}` counts as complete until {until}, for the sake of {place}"))
                    .note(format!("the {} others end at {}", grouped(others), time::show(before)))
                    .help("if that time is wrong, unsettled labels pass as mature: set `complete_until`"),
            );
        }
    }
}

/// The rows that have the time of the row before them, and the first such time.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Ties {
    rows: u64,
    first: i64,
}

impl Ties {
    pub fn with(self, later: Ties) -> Ties {
        Ties { rows: self.rows + later.rows, ..self }
    }
}

/// The earliest and the latest known time of some rows, and the latest before that.
#[derive(Clone, Serialize, Deserialize)]
pub struct Latest {
    earliest: i64,
    before: i64,
    latest: i64,
    rows: u64,
    /// The rows that are known before the latest time.
    others: u64,
    /// Where the first row with that time is from, and its block.
    place: String,
    block: usize,
}

impl Latest {
    pub fn with(self, more: Latest) -> Latest {
        let (late, early) = if more.latest > self.latest { (more, self) } else { (self, more) };
        let (before, others) =
            if early.latest == late.latest { (early.before, early.others) } else { (early.latest, early.rows) };
        Latest {
            earliest: late.earliest.min(early.earliest),
            before: late.before.max(before),
            rows: late.rows + early.rows,
            others: late.others + others,
            ..late
        }
    }
}
