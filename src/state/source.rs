//! Makes the log of a source from its saved state and its arrivals, and saves the two as its next state.
//!
//! The log has only the rows that a run must replay. Its counts, rejects and warnings are those of all its files.

use std::sync::Arc;

use hashbrown::HashMap;

use super::Setback;
use super::arrivals::Arrivals;
use super::files::{SavedFile, SavedRejects};
use super::folder::{Blob, Folder};
use super::ids;
use super::index::SavedSource;
use super::tail::JoinedRows;
use crate::base::diagnostic::{Doing, Result};
use crate::source::files::Outline;
use crate::source::rejects::Rejects;
use crate::source::{KeySpellings, KnownSpan, Log, Reader};

/// A source whose log is made.
pub struct UnsavedSource {
    arrivals: Arrivals,
    rows: JoinedRows,
    known_before_tail: Option<KnownSpan>,
    /// Only if they have changed.
    spellings: Option<KeySpellings>,
    new_rows: u64,
}

impl UnsavedSource {
    /// The log holds at least the rows from the time `from` on.
    pub fn new(
        mut arrivals: Arrivals,
        reader: &Reader<'_>,
        from: i64,
        folder: &Folder,
    ) -> Result<(UnsavedSource, Log), Setback> {
        let mut log = std::mem::take(&mut arrivals.added.log);
        add_old_files(&mut log, &arrivals, reader, folder)?;
        log.warnings.extend(reader.copied_files(&log.inputs));
        let old_spellings: KeySpellings =
            arrivals.saved.spellings.as_ref().map(|blob| folder.read_value(blob)).transpose()?.unwrap_or_default();
        let mut spellings = old_spellings.clone();
        log.warnings.extend(reader.respelled_with(&arrivals.added.rows, &mut spellings));

        let new_rows = arrivals.added.rows.count as u64;
        let mut joined = JoinedRows::new(&mut arrivals, from, folder)?;
        for (input, repeats) in log.inputs.iter_mut().zip(&joined.old_repeats) {
            input.counts.repeated -= repeats;
        }
        let files = reader.catalog.places();
        let mut rows = joined.as_read(files.clone());
        let repeats = reader.dedup(&mut rows, &log.schema)?;
        repeats.count_in(&mut log);
        joined.settle(reader, repeats.stays, &reader.compile(&log.schema)?.plan.id_fields);
        reader.put_in_order(&mut log, &mut rows);
        arrivals.saved.has_ties = reader.ties(&rows).is_some();

        let known_before_tail: Option<KnownSpan> =
            arrivals.saved.known_before_tail.as_ref().map(|blob| folder.read_value(blob)).transpose()?;
        let spans = [known_before_tail.clone(), joined.unloaded_span(&files), rows.known_span()];
        let span = spans.into_iter().flatten().reduce(KnownSpan::with);
        arrivals.saved.latest_known = span.as_ref().map(KnownSpan::latest);
        reader.note_known_span(&mut log, span.filter(|_| reader.source.complete_until().is_none()));
        let spellings = (spellings != old_spellings).then_some(spellings);
        Ok((UnsavedSource { arrivals, rows: joined, known_before_tail, spellings, new_rows }, log.with_rows(rows)))
    }

    pub fn latest_known(&self) -> Option<i64> {
        self.arrivals.saved.latest_known
    }

    pub fn save(self, reader: &Reader<'_>, log: &Log, horizon: i64, folder: &Folder) -> Result<SavedSource, Setback> {
        let UnsavedSource { mut arrivals, rows, known_before_tail, spellings, new_rows } = self;
        let expired = rows.save(&mut arrivals, horizon, &reader.catalog.places(), folder)?;
        let Arrivals { added, mut saved, files, reading, records, .. } = arrivals;
        if let Some(expired) = expired {
            let span = known_before_tail.into_iter().rfold(expired, |later, earlier| earlier.with(later));
            saved.known_before_tail = Some(folder.write_value(&span)?);
        }
        if let Some(spellings) = spellings {
            saved.spellings = Some(folder.write_value(&spellings)?);
        }
        if let Some(records) = records {
            saved.ids = ids::with_records(folder, &saved.ids, records)?;
        }
        saved.evidence = added.evidence;
        saved.evidence.iter_mut().for_each(|evidence| evidence.renumber_files(&|place| files[place].number as usize));

        let mut outlines: HashMap<Arc<Outline>, usize> = HashMap::new();
        saved.outlines.clear();
        saved.files.clear();
        for (place, (file, new_rejects)) in files.into_iter().zip(added.rejects).enumerate() {
            let opened = &reader.catalog.files[place];
            let outline = opened.file.outline.clone().or_else(|| opened.outline().map(Arc::new)).map(|outline| {
                *outlines.entry(outline).or_insert_with_key(|outline| {
                    saved.outlines.push(outline.clone());
                    saved.outlines.len() - 1
                })
            });
            let old_rejects = file.saved.and_then(|old| old.rejects);
            saved.files.push(SavedFile {
                number: file.number,
                path: file.path,
                partitions: opened.file.partitions.clone(),
                bytes: opened.file.stat.bytes,
                signature: file.signature,
                digest: log.inputs[place].digest.clone(),
                counts: log.inputs[place].counts,
                outline,
                rejects: with_rejects(old_rejects, new_rejects, opened.file.name(), log, folder)?,
                read_to: file.read_to,
            });
        }
        Ok(SavedSource { reading, rows: saved.rows + new_rows, ..saved })
    }
}

/// Gives the log the digests, counts and rejects of what was not read again, and the rejects of what was.
fn add_old_files(log: &mut Log, arrivals: &Arrivals, reader: &Reader<'_>, folder: &Folder) -> Result<(), Setback> {
    for (place, file) in arrivals.files.iter().enumerate() {
        if let Some(old) = &file.saved {
            let input = &mut log.inputs[place];
            input.counts.add(&old.counts);
            if !file.portion.is_read() && !reader.catalog.files[place].is_growing {
                input.digest.clone_from(&old.digest);
            }
            if let Some(SavedRejects { summary, texts, .. }) = &old.rejects {
                let mut rejects = summary.clone();
                for blob in texts {
                    let restored = rejects.restore(&folder.read(blob)?, &log.spool);
                    restored.doing(|| "write rejected rows to the temporary folder".into())?;
                }
                log.rejects.add(rejects);
            }
        }
        log.rejects.add(arrivals.added.rejects[place].clone());
    }
    Ok(())
}

fn with_rejects(
    old: Option<SavedRejects>,
    new: Rejects,
    name: String,
    log: &Log,
    folder: &Folder,
) -> Result<Option<SavedRejects>> {
    if new.count == 0 {
        return Ok(old);
    }
    let mut all = old.unwrap_or(SavedRejects { name, summary: Rejects::default(), texts: Vec::new() });
    let mut writer = folder.new_piece()?;
    let write = |text: std::io::Result<String>| writer.append(text.doing(|| "read the rejects".into())?.as_bytes());
    all.texts.extend(log.spool.texts(&new).map(write).collect::<Result<Vec<Blob>>>()?);
    all.summary.add(new.without_texts());
    Ok(Some(all))
}
