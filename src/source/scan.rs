//! One pass over a source's files, with every thread taking the next piece in turn.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use rayon::prelude::*;

use super::Reader;
use super::cells::{Decision, Evidence};
use super::format::Piece;
use super::judge::{Batch, Judge};
use super::rejects::Spool;
use super::words::Words;
use crate::diagnostic::{Doing, Result};
use crate::plan::Graph;
use crate::progress::Meter;
use crate::resolve::SourcePlan;
use crate::series::Series;
use crate::series::store::Store;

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

/// What one thread has read, by the number of the task.
#[derive(Default)]
struct Share {
    batches: Vec<(usize, usize, Batch)>,
    digests: Vec<(usize, String)>,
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
        room_for_words: Store::current().for_interning().into(),
    };
    let files =
        reader.catalog.files.iter().enumerate().take(if matches!(extent, Extent::FirstPiece) { 1 } else { usize::MAX });
    let tasks = files.flat_map(|(file, opened)| {
        let types_only = matches!(extent, Extent::StoredTypes) || !whole && !opened.file.is_text();
        let pieces = opened
            .pieces(&reader.source.reading, types_only)
            .unwrap_or_else(|error| Box::new([Err(error)].into_iter()));
        let pieces = pieces.take(if whole { usize::MAX } else { 1 }).map(|piece| piece.map(Task::Piece));
        whole.then_some(Ok(Task::Digest)).into_iter().chain(pieces).map(move |task| (file, task))
    });
    let (tasks, failed) = (Mutex::new(tasks.enumerate()), AtomicBool::new(false));
    let next = || tasks.lock().ok().filter(|_| !failed.load(Relaxed))?.next();
    let work = |_| {
        let mut share = Share::default();
        while let Some((number, (file, task))) = next() {
            let done = task.and_then(|task| scan.run(task, number, file, &mut share, meter));
            done.inspect_err(|_| failed.store(true, Relaxed)).map_err(|error| (number, error))?;
        }
        Ok(share)
    };
    let shares: Vec<Result<Share, _>> =
        (0..rayon::current_num_threads()).into_par_iter().with_max_len(1).map(work).collect();
    // Tasks start in order and all that start finish, so the first error is the same for any number of threads.
    if let Some((_, error)) = shares.iter().filter_map(|share| share.as_ref().err()).min_by_key(|(number, _)| *number) {
        return Err(error.clone());
    }
    scan.words.into_iter().for_each(Words::finish);
    let (mut batches, mut digests) = (Vec::new(), Vec::new());
    for share in shares.into_iter().flatten() {
        batches.extend(share.batches);
        digests.extend(share.digests);
    }
    batches.sort_by_key(|(number, ..)| *number);
    digests.sort();
    let mut evidence = vec![Evidence::default(); decisions.len()];
    batches
        .iter()
        .for_each(|(.., batch)| evidence.iter_mut().zip(&batch.evidence).for_each(|(all, more)| all.add(more)));
    Ok(Scanned {
        batches: batches.into_iter().map(|(_, file, batch)| (file, batch)).collect(),
        evidence,
        digests: digests.into_iter().map(|(_, digest)| digest).collect(),
        complete: scan.keeps_rows.into_inner(),
        spool: scan.spool,
    })
}

impl Scan<'_> {
    fn run(&self, task: Task, number: usize, file: usize, share: &mut Share, meter: &dyn Meter) -> Result<()> {
        let opened = &self.reader.catalog.files[file];
        let Task::Piece(piece) = task else {
            share.digests.push((number, super::files::digest(&opened.file.path)?));
            return Ok(());
        };
        let (weight, judge) =
            (opened.weight(&piece), Judge { reader: self.reader, decisions: self.decisions, plan: self.plan, file });
        opened.decode(piece, &self.reader.keys, &self.reader.source.reading, |raw| {
            let mut batch =
                judge.judge(&raw, self.keeps_rows.load(Relaxed), |evidence| self.still_keeps_rows(evidence))?;
            batch.rejects.flush(&self.spool).doing(|| "write rejected rows to the temporary folder".into())?;
            let kept = |((_, column), words): ((_, _), &Words)| Series::from(words.share(column, &self.room_for_words));
            batch.series = batch.columns.drain(..).zip(&self.words).map(kept).collect();
            batch.lines.pack();
            share.batches.push((number, file, batch));
            Ok(())
        })?;
        meter.advance(weight);
        Ok(())
    }

    fn still_keeps_rows(&self, evidence: &[Evidence]) -> bool {
        if let Extent::Trial(earlier) = self.extent {
            let mut both = earlier.to_vec();
            both.iter_mut().zip(evidence).for_each(|(both, more)| both.add(more));
            self.keeps_rows.fetch_and(self.reader.decide(&both) == self.decisions, Relaxed);
        }
        self.keeps_rows.load(Relaxed)
    }
}
