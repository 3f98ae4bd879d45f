//! What a user should know about how a source was read, and the errors for what could not be decided.

use serde::{Deserialize, Serialize};

use super::cells::{Decision, Evidence, Example, advice};
use super::settle::Rows;
use super::{Reader, Slot, place_in};
use crate::base::diagnostic::{Diagnostic, counted, excerpt};
use crate::plan::Field;
use crate::resolve::Need;
use crate::series::{Marks, Series};
use crate::spec::Format;
use crate::spec::sql::quote;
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
            let in_folder = opened.file.partitions.iter().any(|(name, _)| opened.keys.of(name) == key);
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
        if is_text
            && self.declared(key).is_none()
            && self.needs.columns[key].has(Need::ORDER)
            && evidence.is_all_decimals()
        {
            let warning = Diagnostic::new(format!(
                "`{title}` is read as text, so its numbers compare as text, with 9.5 above 10.5"
            ))
            .note("a key is text unless it is whole, and so is a column with a leading zero")
            .help(format!("for numbers, {}", self.types_line(name, "float")));
            warnings.push(warning);
        }
        if evidence.notes.rounded > 0 {
            let cells = counted(evidence.notes.rounded, "cell");
            let warning = Diagnostic::new(format!(
                "the key `{title}` is read as a float, so {cells} lose digits, and keys may merge"
            ));
            warnings.push(warning.help(self.types_line(name, "string") + ", and CAST it where a number is needed"));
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
            _ if need.is_only_text() || need.has(Need::KEY) => None,
            (Some(readings), ..) => {
                let fault = if readings.len() == 1 { "have bare dates among them" } else { "have no one reading" };
                let mut warning = warning(format!("its times, such as {text} at {place}, {fault}"));
                warning.help.extend(readings.iter().map(|reading| self.types_line(name, reading)));
                Some(warning)
            }
            _ if need.has(Need::TEXT) && !need.has(Need::ORDER) => None,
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
