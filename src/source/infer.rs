//! Infers the types of a source's columns, in as few passes as it can.
//!
//! A column's type comes from all of its cells, yet a log is nearly always read once: the types are guessed from its
//! first piece, and the pass that parses it also gathers the evidence. Only if that overturns a guess is it read again.

use serde::{Deserialize, Serialize};

use super::cells::{Decision, Evidence};
use super::format::journal;
use super::scan::{ScanMode, ScanOutput, scan};
use super::{Log, Reader};
use crate::base::diagnostic::{Diagnostic, Error, Result};
use crate::base::progress::{Meter, Silent};
use crate::spec::Declared;
use crate::value::Type;

/// A guess, one more for the types that `where` reads, and one for the rows that it then keeps.
const MOST_PASSES: usize = 4;

/// One reading of a source, with the types that some evidence calls for.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Pass {
    evidence: Vec<Evidence>,
    /// Whether the evidence is only from the first piece.
    is_trial: bool,
}

impl Pass {
    /// With the types that some evidence calls for, whatever the pass finds.
    pub(super) fn with_types_of(evidence: &[Evidence]) -> Pass {
        Pass { evidence: evidence.into(), is_trial: false }
    }

    /// The same again, once its types are borne out.
    pub fn with_settled_types(&self) -> Pass {
        Pass::with_types_of(&self.evidence)
    }
}

pub struct PassOutput<T> {
    /// For each column that is read.
    pub evidence: Vec<Evidence>,
    /// Whether the pass kept its rows to the end.
    pub has_rows: bool,
    pub result: T,
}

impl Reader<'_> {
    /// Like [`Reader::read`], but no row is read if the files' own types decide every column's.
    pub fn read_types(&self, meter: &dyn Meter) -> Result<Log> {
        if self.catalog.files().all(|file| !file.is_text() && file.partitions.is_empty()) {
            let evidence = self.untyped_evidence(ScanMode::StoredTypes)?;
            let decisions = self.decide(&evidence);
            let has_parsed_items = decisions.iter().any(|decision| matches!(decision.how, Declared::List(..)));
            if evidence.iter().all(|evidence| !evidence.from_text) && !has_parsed_items {
                return Ok(self.empty_log(&decisions));
            }
        }
        self.read(meter)
    }

    /// Runs passes until the evidence of one bears out its types. Gives a log of those types, and that pass's result.
    pub fn infer<T>(&self, mut run: impl FnMut(&Pass) -> Result<PassOutput<T>>) -> Result<(Log, T)> {
        self.refuse_repeated_names()?;
        let mut evidence = self.untyped_evidence(ScanMode::FirstPiece)?;
        for pass in 0..MOST_PASSES {
            let decisions = self.decide(&evidence);
            let mut log = self.empty_log(&decisions);
            log.error = self.compile(&log.schema).err();
            let output = run(&Pass { evidence, is_trial: pass == 0 })?;
            if self.decide(&output.evidence) == decisions && (output.has_rows || log.error.is_some()) {
                self.note_evidence(&mut log, &decisions, &output.evidence)?;
                return Ok((log, output.result));
            }
            evidence = output.evidence;
        }
        Err(Diagnostic::new(format!("the files of `{}` changed while they were read", self.source.title())).into())
    }

    /// Also gives a log with the pass's types.
    pub fn run_pass(&self, pass: &Pass, meter: &dyn Meter) -> Result<(Log, ScanOutput)> {
        let decisions = self.decide(&pass.evidence);
        let log = self.empty_log(&decisions);
        let compiled = self.compile(&log.schema).ok();
        let to_read = self.catalog.files().enumerate().filter(|(place, _)| self.portion(*place).is_read());
        let bytes = to_read.map(|(_, file)| file.stat.bytes).sum();
        meter.start(&format!("reading {}", self.source.name.text), bytes);
        let mode = if pass.is_trial { ScanMode::Trial(&pass.evidence) } else { ScanMode::Whole };
        Ok((log, scan(self, &decisions, compiled.as_ref(), mode, meter)?))
    }

    /// What a scan finds with the types that follow from no cell at all.
    fn untyped_evidence(&self, mode: ScanMode<'_>) -> Result<Vec<Evidence>> {
        let decisions = self.decide(&vec![Evidence::default(); self.keys.len()]);
        Ok(scan(self, &decisions, None, mode, &Silent)?.evidence)
    }

    /// A log with types and no rows yet.
    pub(super) fn empty_log(&self, decisions: &[Decision]) -> Log {
        let mut log = Log { schema: self.catalog.schema.clone(), ..Log::default() };
        for (key, decision) in self.keys.iter().zip(decisions) {
            let column = log.schema.entry(key);
            column.ty = decision.how.ty().clone();
            column.bare_dates = decision.bare_dates;
            column.period = decision.how.period();
            column.keeps_text = decision.keeps_text;
            log.types.push((column.name.clone(), decision.how.clone()));
        }
        log
    }

    /// Gives `log` the warnings that its cells call for. Fails if a column's times have no one reading.
    pub(super) fn note_evidence(&self, log: &mut Log, decisions: &[Decision], evidence: &[Evidence]) -> Result<()> {
        let mut undecided = Vec::new();
        for ((key, decision), evidence) in self.keys.iter().zip(decisions).zip(evidence) {
            let evidence = evidence.with_journals();
            undecided.extend(self.undecided(key, decision, &evidence));
            undecided.extend(self.absent_field(key, &evidence));
            if *decision.how.ty() == Type::Text
                && let Some(readings) = evidence.time_readings()
            {
                log.time_readings.insert(key.clone(), readings);
            }
            if !self.quiet || !self.needs.only_shown.contains(key) {
                log.warnings.extend(self.column_warnings(key, decision, &evidence));
            }
        }
        log.warnings.extend(journal::late_starts(&self.catalog.files));
        if undecided.is_empty() { Ok(()) } else { Err(Error(undecided)) }
    }

    pub(super) fn refuse_repeated_names(&self) -> Result<()> {
        for opened in &self.catalog.files {
            for key in &self.keys {
                let [first, second, ..] = Vec::from_iter(opened.places(key))[..] else { continue };
                let message = format!(
                    "{}: columns {} and {} are both named `{}`",
                    opened.file.name(),
                    first + 1,
                    second + 1,
                    self.name(key)
                );
                let help = "rename one; for a text file, `header` with skip_rows = 1 gives all new names";
                return Err(Diagnostic::new(message).help(help).into());
            }
        }
        Ok(())
    }
}
