//! One pass over a source's files, with every thread taking the next piece in turn.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use super::Reader;
use super::cells::{Decision, Evidence};
use super::format::Piece;
use super::intern::Words;
use super::judge::{Batch, Judge, Origin};
use super::rejects::Spool;
use crate::base::diagnostic::{Doing, Result};
use crate::base::parallel::par_map;
use crate::base::progress::Meter;
use crate::plan::Graph;
use crate::resolve::SourcePlan;
use crate::series::Series;
use crate::series::memory_pool::MemoryPool;

#[derive(Clone, Copy)]
pub enum Extent<'a> {
    /// Only evidence, from the first piece.
    FirstPiece,
    /// Only evidence, from the types that columnar files store.
    StoredTypes,
    /// Everything, until evidence that is added to this overturns the types; from then on only evidence.
    Trial(&'a [Evidence]),
    Whole,
}

pub struct Scanned {
    /// In reading order, each with its file.
    pub batches: Vec<(usize, Batch)>,
    pub evidence: Vec<Evidence>,
    pub digests: Vec<String>,
    pub spool: Spool,
    /// Whether `batches` holds the rows, and not just evidence.
    pub complete: bool,
}

enum Task {
    Digest,
    Piece(Piece),
}

enum Done {
    Digest(usize, String),
    /// Each with its file.
    Batches(Vec<(usize, Batch)>),
}

struct Scan<'a> {
    reader: &'a Reader<'a>,
    decisions: &'a [Decision],
    plan: Option<&'a (Graph, SourcePlan)>,
    extent: Extent<'a>,
    keeps_rows: AtomicBool,
    spool: Spool,
    /// For each column of a batch.
    words: Vec<Words>,
    room_for_words: AtomicUsize,
}

pub fn scan(
    reader: &Reader<'_>,
    decisions: &[Decision],
    plan: Option<&(Graph, SourcePlan)>,
    extent: Extent<'_>,
    meter: &dyn Meter,
) -> Result<Scanned> {
    let whole = matches!(extent, Extent::Trial(_) | Extent::Whole);
    let scan = Scan {
        reader,
        decisions,
        plan,
        extent,
        keeps_rows: AtomicBool::new(whole && plan.is_some()),
        spool: Spool::default(),
        words: plan.iter().flat_map(|(_, plan)| reader.slots(plan)).map(|_| Words::default()).collect(),
        room_for_words: MemoryPool::current().for_interning().into(),
    };
    let files =
        reader.catalog.files.iter().enumerate().take(if matches!(extent, Extent::FirstPiece) { 1 } else { usize::MAX });
    let tasks = files.filter(|(_, opened)| !opened.share.is_empty()).flat_map(|(file, opened)| {
        let types_only = matches!(extent, Extent::StoredTypes) || !whole && !opened.file.is_text();
        let pieces = opened
            .pieces(&reader.source.reading, types_only)
            .unwrap_or_else(|error| Box::new([Err(error)].into_iter()));
        let pieces = pieces
            .take(if whole { opened.share.end } else { 1 })
            .skip(opened.share.start)
            .map(|piece| piece.map(Task::Piece));
        (whole && opened.share.start == 0 && !opened.is_served)
            .then_some(Ok(Task::Digest))
            .into_iter()
            .chain(pieces)
            .map(move |task| (file, task))
    });
    let failed = AtomicBool::new(false);
    let work = |(file, task): (usize, Result<Task>)| {
        task.and_then(|task| scan.run(task, file, meter)).inspect_err(|_| failed.store(true, Relaxed))
    };
    let (mut batches, mut digests) = (Vec::new(), vec![String::new(); reader.catalog.files.len()]);
    // Tasks start in order and all that start finish, so the first error is the same for any number of threads.
    for done in par_map(tasks.take_while(|_| !failed.load(Relaxed)), work) {
        match done? {
            Done::Digest(file, digest) => digests[file] = digest,
            Done::Batches(more) => batches.extend(more),
        }
    }
    scan.words.into_iter().for_each(Words::finish);
    let mut evidence = vec![Evidence::default(); decisions.len()];
    batches.iter().for_each(|(_, batch)| Evidence::add_each(&mut evidence, &batch.evidence));
    Ok(Scanned { batches, evidence, digests, complete: scan.keeps_rows.into_inner(), spool: scan.spool })
}

impl Scan<'_> {
    fn run(&self, task: Task, file: usize, meter: &dyn Meter) -> Result<Done> {
        let opened = &self.reader.catalog.files[file];
        let Task::Piece(piece) = task else {
            return opened.file.digest().map(|digest| Done::Digest(file, digest));
        };
        let (weight, judge) = (
            opened.weight(&piece),
            Judge { reader: self.reader, decisions: self.decisions, plan: self.plan, origin: Origin::File(file) },
        );
        let mut batches = Vec::new();
        opened.decode(piece, &self.reader.keys, &self.reader.source.reading, |raw| {
            let mut batch =
                judge.judge(&raw, self.keeps_rows.load(Relaxed), |evidence| self.still_keeps_rows(evidence))?;
            batch.rejects.flush(&self.spool).doing(|| "write rejected rows to the temporary folder".into())?;
            let kept = |((_, column), words): ((_, _), &Words)| Series::from(words.share(column, &self.room_for_words));
            batch.series = batch.columns.drain(..).zip(&self.words).map(kept).collect();
            batch.lines.pack();
            batches.push((file, batch));
            Ok(())
        })?;
        meter.advance(weight);
        Ok(Done::Batches(batches))
    }

    fn still_keeps_rows(&self, evidence: &[Evidence]) -> bool {
        if let Extent::Trial(earlier) = self.extent {
            let mut both = earlier.to_vec();
            Evidence::add_each(&mut both, evidence);
            self.keeps_rows.fetch_and(self.reader.decide(&both) == self.decisions, Relaxed);
        }
        self.keeps_rows.load(Relaxed)
    }
}
