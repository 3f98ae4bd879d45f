//! Reads a source for saved state: only what was added to its files since an earlier run, or else all of them.

use super::cells::Evidence;
use super::rejects::Rejects;
use super::scan::ScanOutput;
use super::{Log, Pass, Reader, SourceRows};
use crate::base::diagnostic::Result;
use crate::base::progress::Meter;
use crate::journal::LinePlace;

/// How much of a file is read.
#[derive(Clone, Copy)]
pub enum Portion {
    Whole,
    Nothing,
    /// The rest of a segment that has grown.
    From(LinePlace),
}

impl Portion {
    pub fn is_read(self) -> bool {
        !matches!(self, Portion::Nothing)
    }
}

/// The valid rows that were read, in the order of their files, with every repeat and version.
pub struct Added {
    /// It has the types and the warnings of all rows, the counts of these, and no rejects.
    pub log: Log,
    pub rows: SourceRows,
    /// For each column that is read, of all rows.
    pub evidence: Vec<Evidence>,
    /// For each file. They are in the log's spool.
    pub rejects: Vec<Rejects>,
}

impl Reader<'_> {
    pub(super) fn portion(&self, file: usize) -> Portion {
        self.portions.get(file).copied().unwrap_or(Portion::Whole)
    }

    pub fn read_all_as_added(&self, meter: &dyn Meter) -> Result<Added> {
        let (log, scanned) = self.scan_typed(meter)?;
        let evidence = scanned.evidence.clone();
        self.added(log, scanned, evidence)
    }

    /// `earlier` is the evidence of all that `portions` leave out. `None` if the added cells call for other types.
    pub fn read_added(&self, portions: &[Portion], earlier: &[Evidence], meter: &dyn Meter) -> Result<Option<Added>> {
        self.refuse_repeated_names()?;
        let reader = Reader { portions, ..Reader::new(self.spec, self.index, self.catalog, self.needs, self.as_of) };
        let (mut log, scanned) = reader.run_pass(&Pass::with_types_of(earlier), meter)?;
        let mut evidence = earlier.to_vec();
        Evidence::add_each(&mut evidence, &scanned.evidence);
        let decisions = self.decide(&evidence);
        if decisions != self.decide(earlier) || !scanned.has_rows {
            return Ok(None);
        }
        self.note_evidence(&mut log, &decisions, &evidence)?;
        self.added(log, scanned, evidence).map(Some)
    }

    fn added(&self, mut log: Log, mut scanned: ScanOutput, evidence: Vec<Evidence>) -> Result<Added> {
        if let Some(error) = log.error {
            return Err(error);
        }
        let mut rejects = Vec::from_iter(self.catalog.files().map(|_| Rejects::default()));
        for batch in &mut scanned.batches {
            rejects[batch.file].add(std::mem::take(&mut batch.rejects));
        }
        let rows = self.join_batches(&mut log, scanned)?;
        Ok(Added { log, rows, evidence, rejects })
    }
}
