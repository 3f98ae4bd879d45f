//! The rows that a source has gained since the state was saved, and how far back they make a difference.

use std::path::Path;

use super::Setback;
use super::files::{SavedFile, SegmentEnd, signature_of_opened};
use super::folder::Folder;
use super::ids::{IdRecord, SavedIds, fingerprints};
use super::index::SavedSource;
use super::table::filtered;
use crate::base::diagnostic::Result;
use crate::base::parallel::par_map;
use crate::base::progress::Meter;
use crate::log::{LINE_BITS, Origins};
use crate::plan::Field;
use crate::series::memory_pool::MemoryPool;
use crate::series::{BLOCK_ROWS, Routing, Series, runs_of};
use crate::source::{Added, Log, Portion, ReadField, Reader};
use crate::value::{Column, Type};

pub struct Arrivals {
    pub added: Added,
    /// It is empty if all files were read.
    pub saved: SavedSource,
    pub is_whole: bool,
    /// For each file of the catalog.
    pub files: Vec<MatchedFile>,
    /// As [`SavedSource::reading`].
    pub reading: String,
    /// For each row, if the source has an `id`: the columns of its [`IdRecord`].
    pub records: Option<Vec<Series>>,
    /// The earliest time of a row that has arrived, and the earliest instant at which one is known.
    pub earliest: i64,
    /// The earliest time of an old row whose fate they may change, since it has one of their ids.
    pub earliest_touched: i64,
}

/// A file as it is listed now.
pub struct MatchedFile {
    pub number: u32,
    pub path: String,
    pub signature: Option<String>,
    pub portion: Portion,
    pub saved: Option<SavedFile>,
    pub read_to: Option<SegmentEnd>,
}

/// Each of a catalog's files as a new one.
fn listed(reader: &Reader<'_>, root: &Path) -> Vec<MatchedFile> {
    par_map(reader.catalog.files.iter().enumerate(), |(place, opened)| MatchedFile {
        number: place as u32,
        path: opened.file.path_from(root),
        signature: signature_of_opened(opened),
        portion: Portion::Whole,
        saved: None,
        read_to: None,
    })
}

fn matched(reader: &Reader<'_>, root: &Path, saved: &SavedSource) -> Result<Vec<MatchedFile>, Setback> {
    let mut files = listed(reader, root);
    let mut old_files = saved.files.iter().peekable();
    let mut next_number = saved.files.len() as u32;
    for file in &mut files {
        file.saved = old_files.next_if(|old| old.path == file.path).cloned();
        file.number = file.saved.as_ref().map_or(next_number, |old| old.number);
        next_number += u32::from(file.saved.is_none());
    }
    if let Some(old) = old_files.next() {
        let is_listed = files.iter().any(|file| file.path == old.path);
        let what = if is_listed { "has another place among its files" } else { "is no longer among its files" };
        return Err(Setback::Unusable(format!("{} {what}", old.path)));
    }
    let portions = par_map(files.iter().zip(&reader.catalog.files), |(file, opened)| match &file.saved {
        Some(old) => old.portion(opened, file.signature.as_ref()),
        None => Ok(Some(Portion::Whole)),
    });
    for (file, portion) in files.iter_mut().zip(portions) {
        file.portion = portion?.ok_or_else(|| Setback::Unusable(format!("{} has changed", file.path)))?;
    }
    Ok(files)
}

/// All that decides which rows a file gives and what is kept of them, beside the spec.
fn reading_digest(reader: &Reader<'_>, log: &Log) -> Result<String> {
    let column = |key: &String| log.schema.get(key).map(|column| (column.keeps_text, column.unchecked, column.period));
    let columns = Vec::from_iter(reader.keys.iter().map(column));
    let types = Vec::from_iter(log.types.iter().map(|(_, how)| how.to_string()));
    let outputs = reader.outputs(&reader.compile(&log.schema)?.plan).into_iter().map(|output| output.field);
    // A server has this field for every source, and a tail always keeps it.
    let fields = Vec::from_iter(outputs.filter(|field| *field != ReadField::Field(Field::Known)));
    Ok(blake3::hash(format!("{:?}", (&reader.needs.columns, columns, types, fields)).as_bytes()).to_string())
}

impl Arrivals {
    /// Reads all of a source's files.
    pub fn whole(reader: &Reader<'_>, root: &Path, meter: &dyn Meter) -> Result<Arrivals> {
        let files = listed(reader, root);
        let added = reader.read_all_as_added(meter)?;
        Ok(Arrivals { is_whole: true, ..Arrivals::new(reader, added, SavedSource::default(), files)? })
    }

    /// Reads what is new. It is [`Setback::Unusable`] if anything old has changed.
    pub fn since(
        saved: &SavedSource,
        reader: &Reader<'_>,
        root: &Path,
        folder: &Folder,
        meter: &dyn Meter,
    ) -> Result<Arrivals, Setback> {
        let files = matched(reader, root, saved)?;
        let places = places_by_number(&files);
        let mut evidence = saved.evidence.clone();
        evidence.iter_mut().for_each(|evidence| evidence.renumber_files(&|number| places[number]));
        let retyped = || Setback::Unusable("other columns of it are now read, or as other types".into());
        if evidence.len() != reader.keys.len() {
            return Err(retyped());
        }
        let portions = Vec::from_iter(files.iter().map(|file| file.portion));
        let added = reader.read_added(&portions, &evidence, meter)?.ok_or_else(retyped)?;
        let mut arrivals = Arrivals::new(reader, added, saved.clone(), files)?;
        if arrivals.reading != saved.reading {
            return Err(retyped());
        }
        arrivals.meet_old_rows(reader, folder)?;
        arrivals.earliest = arrivals.earliest_of_rows(reader);
        Ok(arrivals)
    }

    fn new(reader: &Reader<'_>, mut added: Added, saved: SavedSource, mut files: Vec<MatchedFile>) -> Result<Arrivals> {
        for (file, opened) in files.iter_mut().zip(&reader.catalog.files) {
            file.read_to = match &file.saved {
                Some(old) if !file.portion.is_read() => old.read_to,
                _ => SegmentEnd::find(opened, file.portion)?,
            };
        }
        let origins = &mut added.rows.origins;
        *origins = Origins::of_places(origins.files.clone(), origins.places());
        let mut arrivals = Arrivals {
            reading: reading_digest(reader, &added.log)?,
            added,
            saved,
            is_whole: false,
            files,
            records: None,
            earliest: i64::MIN,
            earliest_touched: i64::MAX,
        };
        if !reader.source.id.is_empty() {
            arrivals.records = Some(arrivals.id_records(reader)?);
        }
        Ok(arrivals)
    }

    fn field(&self, field: &Field) -> &Series {
        &self.added.rows.columns[&ReadField::Field(field.clone())]
    }

    pub fn known(&self) -> &Series {
        self.field(&self.added.rows.known_field().unwrap_or(Field::Time))
    }

    fn id_records(&self, reader: &Reader<'_>) -> Result<Vec<Series>> {
        let schema = reader.id_schema(&reader.compile(&self.added.log.schema)?);
        let id = Vec::from_iter(schema.id.iter().map(|field| self.field(field)));
        let cells = Vec::from_iter(schema.columns.iter().map(|column| self.field(&column.field)));
        let places = self.added.rows.origins.places();
        let runs = runs_of(&[&id[..], &cells].concat(), 0..places.len(), BLOCK_ROWS, MemoryPool::current().run_bytes());
        let parts = par_map(runs, |rows| {
            let load = |columns: &[&Series]| Vec::from_iter(columns.iter().map(|series| series.slice(rows.clone())));
            let [places, known, times] =
                [&places, self.known(), self.field(&Field::Time)].map(|own| own.slice(rows.clone()));
            let record = |(row, fingerprint)| IdRecord {
                row: fingerprint,
                file: self.files[places.words()[row] as usize >> LINE_BITS].number,
                known: known.words()[row],
                time: times.words()[row],
            };
            IdRecord::columns(&Vec::from_iter(
                fingerprints(&load(&id), &load(&cells)).into_iter().enumerate().map(record),
            ))
        });
        Ok(Routing::default().gather_all(&IdRecord::TYPES, parts))
    }

    /// Drops the rows that only repeat an old one, however old. Any other row with an old id touches that id's rows.
    fn meet_old_rows(&mut self, reader: &Reader<'_>, folder: &Folder) -> Result<(), Setback> {
        let Some(records) = self.records.as_ref().filter(|records| records[0].len() > 0) else { return Ok(()) };
        let places = places_by_number(&self.files);
        let keeps_first_only = !reader.has_versions() && !reader.has_fills();
        let turn = |record: &IdRecord| (record.known, places[record.file as usize]);
        let mut ids = SavedIds::open(folder, &self.saved.ids)?;
        let mut is_new = Vec::new();
        for block in 0..records[0].block_count() {
            let rows = IdRecord::in_block(records, block);
            let mut is_new_in_block = vec![true; rows.len()];
            let mut by_id = Vec::from_iter(0..rows.len());
            by_id.sort_unstable_by_key(|row| rows[*row].row.id);
            for same_id in by_id.chunk_by(|a, b| rows[*a].row.id == rows[*b].row.id) {
                let old_rows = ids.find(rows[same_id[0]].row.id)?;
                let Some(earliest) = old_rows.iter().map(|old| old.time).min() else { continue };
                for &row in same_id {
                    let new = &rows[row];
                    let is_repeated = |old: &IdRecord| old.row.content == new.row.content && turn(old) <= turn(new);
                    if keeps_first_only && old_rows.iter().any(is_repeated) {
                        is_new_in_block[row] = false;
                        self.added.log.inputs[places[new.file as usize]].counts.repeated += 1;
                    } else {
                        self.earliest_touched = self.earliest_touched.min(earliest);
                    }
                }
            }
            is_new.push(Series::from(Column::from_bits(is_new_in_block.into())));
        }
        let is_new = Series::concat(&Type::Bool, &is_new);
        let records = filtered(records, &is_new);
        let rows = &mut self.added.rows;
        rows.columns.values_mut().for_each(|series| *series = series.filter(&is_new));
        rows.origins = rows.origins.filter(&is_new);
        rows.count = records[0].len();
        self.records = Some(records);
        Ok(())
    }

    fn earliest_of_rows(&self, reader: &Reader<'_>) -> i64 {
        // A plan's `known_at` puts it before versions that are known earlier than its stamp.
        let known_at = self.added.rows.columns.get(&ReadField::KnownAt).filter(|_| reader.source.is_planned());
        let columns = [self.field(&Field::Time), self.known()].into_iter().chain(known_at);
        columns.filter_map(Series::word_range).map(|range| *range.start()).min().unwrap_or(i64::MAX)
    }
}

/// For each file's number, its place in the catalog.
pub fn places_by_number(files: &[MatchedFile]) -> Vec<usize> {
    let mut places = vec![0; files.len()];
    for (place, file) in files.iter().enumerate() {
        places[file.number as usize] = place;
    }
    places
}
