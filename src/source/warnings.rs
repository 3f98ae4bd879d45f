//! What a user should know about how a source was read, and the errors for what could not be decided.

use super::Slot;
use super::cells::{Decision, Evidence, Example, advice};
use super::settle::Rows;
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
        let lacking = self.catalog.files.iter().filter(|opened| {
            let in_folder = opened.file.partitions.iter().any(|(name, _)| fold_case(name) == key);
            opened.file.format != Format::JsonLines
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
    pub fn unordered_ties(&self, rows: &Rows) -> Option<Diagnostic> {
        let unordered = self.catalog.version.and(self.source.timing.as_ref())?.order.is_none();
        let times = rows.columns.get(&Slot::Field(Field::Time)).filter(|_| unordered)?;
        let ties = Marks::find(times, |block| {
            let span = Series::span(block, times.len());
            let times = times.slice(span.start..times.len().min(span.end + 1));
            times.words().windows(2).map(|pair| pair[0] == pair[1]).collect()
        });
        let (title, first) = (self.source.title(), *ties.first.first()?);
        let warning = Diagnostic::new(format!(
            "`{title}` is a Delta table with no `order`, and has {} at the same time as another",
            counted(ties.count as u64, "row")
        ));
        Some(
            warning
                .note(format!("the first are at {}", times.value(first)))
                .note("compaction can reorder such rows, which changes the matrix's hash and folds such as last(x)")
                .help(format!("add to [{title}]: order = \"COLUMN\", with a column that tells them apart")),
        )
    }

    /// The latest known time, with a warning if that row lies further from the rest than they span.
    pub fn latest_known(&self, rows: &Rows, warnings: &mut Vec<Diagnostic>) -> Option<i64> {
        let known = rows.known().filter(|known| known.len() > 0)?;
        // The earliest time, the latest but one, and the latest.
        let widen = |[earliest, before, latest]: [i64; 3], time: &i64| {
            [
                earliest.min(*time),
                if *time == latest { before } else { before.max(latest.min(*time)) },
                latest.max(*time),
            ]
        };
        let ends = |times: &[i64]| times.iter().fold([i64::MAX, i64::MIN, i64::MIN], widen);
        let mut times = in_turn(0..known.block_count(), |block| ends(known.block(block).words())).concat();
        times.retain(|time| *time != i64::MIN);
        let [earliest, before, latest] = ends(&times);
        if before > earliest && latest - before > before - earliest {
            let (title, row) = (self.source.title(), known.values().position(|time| time.word() == Some(latest))?);
            let message = format!(
                "`{title}` counts as complete until {}, for the sake of {}",
                time::show(latest),
                rows.origins.describe(row)
            );
            let rest = format!(
                "the {} others end at {}",
                grouped(known.values().filter(|time| time.word() < Some(latest)).count() as u64),
                time::show(before)
            );
            warnings.push(
                Diagnostic::new(message)
                    .note(rest)
                    .help("if that time is wrong, unsettled labels pass as mature: set `complete_until`"),
            );
        }
        Some(latest)
    }
}
