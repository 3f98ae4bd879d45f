//! What a user should know about how a source was read, and the errors for what could not be decided.

use serde::{Deserialize, Serialize};

use super::cells::{CellExample, Decision, Evidence, advice};
use super::format::Opened;
use super::{Reader, RowCounts, SourceRows, place_in};
use crate::base::diagnostic::{Diagnostic, counted, excerpt, part_of};
use crate::plan::Field;
use crate::resolve::Need;
use crate::series::{Marks, Series};
use crate::spec::Format;
use crate::spec::sql::quote;
use crate::time;
use crate::value::Type;

/// A column as it was read. Each method gives one kind of warning, if the column calls for it.
struct ColumnReview<'a> {
    reader: &'a Reader<'a>,
    key: &'a str,
    /// With the name of its source.
    title: String,
    ty: &'a Type,
    need: Need,
    is_declared: bool,
    evidence: &'a Evidence,
}

impl ColumnReview<'_> {
    fn types_line(&self, value: &str) -> String {
        self.reader.types_line(self.key, value)
    }

    fn is_inferred_text(&self) -> bool {
        *self.ty == Type::Text && !self.is_declared
    }

    fn has_no_value(&self) -> Option<Diagnostic> {
        if !self.reader.catalog.is_unbounded || self.evidence.values > 0 || self.is_declared {
            return None;
        }
        let message =
            format!("`{}` has no value to tell its type by, and is served as {}", self.title, self.ty.with_article());
        let help = format!("for another type, or to say so, {}", self.types_line(&self.ty.to_string()));
        Some(Diagnostic::new(message).help(help))
    }

    fn is_missing_from_files(&self) -> Option<Diagnostic> {
        let lacks_it = |opened: &&Opened| {
            let has_header =
                !matches!(opened.file.format, Format::JsonLines | Format::Json | Format::Xml | Format::Journal)
                    && !opened.names.is_empty();
            let in_folder = opened.file.partitions.iter().any(|(name, _)| opened.keys.of(name) == self.key);
            has_header && !in_folder && opened.places(self.key).next().is_none()
        };
        if self.evidence.field.is_found {
            return None;
        }
        let mut lacking = self.reader.catalog.files.iter().filter(lacks_it);
        let first = lacking.next()?;
        let others = match lacking.count() {
            0 => String::new(),
            files => format!(" and {}", counted(files as u64, "other file")),
        };
        let message = format!("`{}` is missing from {}{others}, and is null there", self.title, first.file.name());
        let mut warning = Diagnostic::new(message);
        warning.help.extend(first.hints.iter().map(|hint| hint.text.clone()));
        Some(warning)
    }

    /// For a column that is read as text although it looks like something else.
    fn looks_like_no_text(&self) -> Option<Diagnostic> {
        let example = self.evidence.first_other.as_ref()?;
        if !self.is_inferred_text() || self.need.is_only_text() || self.need.has(Need::KEY) {
            return None;
        }
        let place = self.reader.place(example);
        let text = excerpt(&example.text);
        let warning = |why: String| Diagnostic::new(format!("`{}` is read as text: {why}", self.title));
        if let Some(readings) = self.evidence.readings() {
            let fault = if readings.len() == 1 { "have bare dates among them" } else { "have no one reading" };
            let mut warning = warning(format!("its times, such as {text} at {place}, {fault}"));
            warning.help.extend(readings.iter().map(|reading| self.types_line(reading)));
            return Some(warning);
        }
        if self.need.has(Need::TEXT) && !self.need.has(Need::ORDER) {
            return None;
        }
        let keep = format!("to keep it as text, {}", self.types_line("string"));
        let is_code = example.text.chars().all(|c| c.is_ascii_digit() || c == '+');
        if let Some(advice) = advice(&example.text).filter(|_| !is_code) {
            return Some(warning(format!("{text} at {place} is not a plain number")).help(advice).help(keep));
        }
        let warning = warning(format!("it mostly holds {}, but {place} has {text}", self.evidence.mostly()?));
        Some(warning.help("if such cells mean null, list them in `nulls`").help(keep))
    }

    fn compares_numbers_as_text(&self) -> Option<Diagnostic> {
        if !(self.is_inferred_text() && self.need.has(Need::ORDER) && self.evidence.is_all_decimals()) {
            return None;
        }
        let message = format!("`{}` is read as text, so its numbers compare as text, with 9.5 above 10.5", self.title);
        let warning = Diagnostic::new(message)
            .note("a key is text unless it is whole, and so is a column with a leading zero")
            .help(format!("for numbers, {}", self.types_line("float")));
        Some(warning)
    }

    fn measures_arrays_as_text(&self) -> Option<Diagnostic> {
        let is_all_arrays = self.evidence.arrays > 0 && self.evidence.arrays == self.evidence.values;
        (self.is_inferred_text() && self.need.has(Need::SEQUENCE) && is_all_arrays).then(|| {
            let message = format!("`{}` holds JSON arrays, which `length` and `contains` take as text", self.title);
            Diagnostic::new(message).help(format!("for its items, {}", self.types_line("list")))
        })
    }

    fn rounds_keys(&self) -> Option<Diagnostic> {
        if self.evidence.notes.rounded == 0 {
            return None;
        }
        let cells = counted(self.evidence.notes.rounded, "cell");
        let message =
            format!("the key `{}` is read as a float, so {cells} lose digits, and keys may merge", self.title);
        Some(Diagnostic::new(message).help(self.types_line("string") + ", and CAST it where a number is needed"))
    }

    fn has_null_words_as_keys(&self) -> Option<Diagnostic> {
        let example = self.evidence.first_null_word.as_ref().filter(|_| self.need.has(Need::KEY))?;
        let title = &self.title;
        let cells = counted(self.evidence.null_words, "cell");
        let place = self.reader.place(example);
        let text = excerpt(&example.text);
        if *self.ty != Type::Text {
            return Some(Diagnostic::new(format!(
                "the key `{title}` has {cells} with a word for null, such as {text} at {place}: those rows have no key"
            )));
        }
        let message =
            format!("the key `{title}` is text, so {text} is a key like any other ({cells}, first at {place})");
        let help = format!("if it means null, set nulls = [\"{}\"]", example.text.replace('\\', "\\\\"));
        Some(Diagnostic::new(message).help(help))
    }

    fn adjusts_times(&self, count: u64, how: &str) -> Option<Diagnostic> {
        (count > 0).then(|| Diagnostic::new(format!("`{}` has {} {how}", self.title, counted(count, "time"))))
    }
}

impl Reader<'_> {
    fn place(&self, example: &CellExample) -> String {
        format!("{} {}", place_in(&self.catalog.files[example.file].file), example.line)
    }

    fn types_line(&self, key: &str, value: &str) -> String {
        format!("add to [{}]: types.{} = \"{value}\"", self.source.title(), quote(self.name(key)))
    }

    /// The error for a column whose times have several readings, or no one reading.
    pub(super) fn undecided(&self, key: &str, decision: &Decision, evidence: &Evidence) -> Option<Diagnostic> {
        let readings = decision.undecided.as_ref()?;
        let example = evidence.first_spelled.as_ref()?;
        let times =
            format!("{}: the times in `{}`, such as {}", self.place(example), self.name(key), excerpt(&example.text));
        let mut error = match readings.len() {
            0 => {
                let line = self.types_line(key, "time:%d/%m/%Y %H:%M");
                Diagnostic::new(format!("{times}, are not all spelled in one way"))
                    .help(format!("{line}, or whichever format is right; cells that do not fit it are rejected"))
            }
            ways => Diagnostic::new(format!("{times}, can be read in {ways} ways")),
        };
        for (index, reading) in readings.iter().enumerate() {
            let conjunction = if index == 0 { "either" } else { "or" };
            error.help.push(format!("{conjunction} {}", self.types_line(key, reading)));
        }
        Some(error.at(&self.source.name.span, ""))
    }

    /// The error for a field that no item of its list has.
    pub(super) fn absent_field(&self, key: &str, evidence: &Evidence) -> Option<Diagnostic> {
        let others = evidence.field.others.as_ref().filter(|_| !evidence.field.is_found)?;
        let list = &self.keys[self.lists_around(key).next().filter(|_| self.declared(key).is_none())?];
        let path = crate::resolve::field_path(key, list)?;
        let error =
            Diagnostic::new(format!("no item of `{}.{}` has a field `{path}`", self.source.name.text, self.name(list)));
        let stored = self.catalog.schema.fields_of(list);
        let stored = stored.iter().filter_map(|field| crate::resolve::field_path(field, list));
        let error = error.suggest(path.rsplit('.').next()?, others.iter().map(String::as_str).chain(stored));
        Some(error.help(format!("if it is only absent so far, {}", self.types_line(key, "string"))))
    }

    /// For a source whose `known_at` is mostly raised to its `time`.
    pub fn looks_planned(&self, counts: RowCounts) -> Option<Diagnostic> {
        let valid = counts.kept() + counts.repeated;
        (!self.source.is_planned() && 2 * counts.known_ahead > valid).then(|| {
            let title = self.source.title();
            let rows = part_of(counts.known_ahead as usize, valid as usize, "row");
            Diagnostic::new(format!("in `{title}`, `known_at` is over an hour before `time` in {rows}"))
                .note("such a row counts as known at its time, and no earlier")
                .help(format!("if the rows are plans, add to [{title}]: planned = true; if not, check its time zone"))
        })
    }

    pub(super) fn column_warnings(&self, key: &str, decision: &Decision, evidence: &Evidence) -> Vec<Diagnostic> {
        let column = ColumnReview {
            reader: self,
            key,
            title: format!("{}.{}", self.source.name.text, self.name(key)),
            ty: decision.how.ty(),
            need: self.needs.columns[key],
            is_declared: self.declared(key).is_some(),
            evidence,
        };
        let notes = evidence.notes;
        let zone = self.source.reading.zone;
        let warnings = [
            column.has_no_value(),
            column.is_missing_from_files(),
            column.looks_like_no_text(),
            column.compares_numbers_as_text(),
            column.measures_arrays_as_text(),
            column.rounds_keys(),
            column.has_null_words_as_keys(),
            column.adjusts_times(notes.floored, "with digits finer than a microsecond, which are dropped"),
            column.adjusts_times(notes.repeated, &format!("that the clocks of {zone} show twice, read as the earlier")),
            column.adjusts_times(notes.skipped, &format!("that the clocks of {zone} skip, moved forward by the gap")),
        ];
        warnings.into_iter().flatten().collect()
    }

    /// Files keep the order of the rows that share an instant. A Delta table has no order, and compaction moves them.
    pub fn ties(&self, rows: &SourceRows) -> Option<Ties> {
        self.ties_among(rows.field(&Field::Time)?)
    }

    pub fn ties_among(&self, times: &Series) -> Option<Ties> {
        let is_delta_table = self.catalog.version.is_some();
        if !is_delta_table || self.source.timing.as_ref()?.order.is_some() {
            return None;
        }
        let ties = Marks::find(times, |block| {
            let span = Series::span(block, times.len());
            let times = times.slice(span.start..times.len().min(span.end + 1));
            times.words().windows(2).map(|pair| pair[0] == pair[1]).collect()
        });
        Some(Ties { rows: ties.count as u64, first: times.value(*ties.first.first()?).word()? })
    }

    pub fn unordered(&self, ties: Ties) -> Diagnostic {
        let title = self.source.title();
        let rows = counted(ties.rows, "row");
        Diagnostic::new(format!(
            "`{title}` is a Delta table with no `order`, and has {rows} at the same time as another"
        ))
        .note(format!("the first are at {}", time::show(ties.first)))
        .note("compaction can reorder such rows, which changes the matrix's hash and folds such as last(x)")
        .help(format!("add to [{title}]: order = \"COLUMN\", with a column that tells them apart"))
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
