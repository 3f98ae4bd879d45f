//! A source's recent rows as they were before repeats were dropped. A run joins their end with the rows that have
//! arrived, and makes a log of both as if it had read them from the files.
//!
//! The rows are in the order of their *anchors*. That is a row's time, or for versions the latest time of any with its
//! id. So the rows from some anchor on include all from that time on, and all the rows of their ids.

use hashbrown::HashMap;

use super::Setback;
use super::arrivals::{Arrivals, places_by_number};
use super::folder::Folder;
use super::table::{Pick, end_to_end, filtered};
use crate::base::diagnostic::Result;
use crate::log::{LINE_BITS, Origins};
use crate::plan::Field;
use crate::series::{Series, reorder, shuffle};
use crate::source::{KnownSpan, ReadField, Reader, SourceRows};
use crate::value::{Column, Type, key};

/// The places of a tail's first columns. The source's own follow.
const ANCHOR: usize = 0;
const KNOWN: usize = 1;
/// Whether the row is no repeat.
const STAYS: usize = 2;
/// The number of its file and its line, as [`Origins::places`] has them.
const PLACE: usize = 3;
/// How many rows of the source were read before it.
const SERIAL: usize = 4;
const OWN: usize = 5;

/// The rows of a tail from some anchor on, and those that have arrived.
pub struct JoinedRows {
    /// In reading order, with the columns of a tail. Their files are named by their places in the catalog.
    columns: Vec<Series>,
    fields: Vec<ReadField>,
    has_known_field: bool,
    /// The first anchor that was loaded.
    from: i64,
    /// For each file, how many of the loaded rows were repeats.
    pub old_repeats: Vec<u64>,
    /// For the tail's rows before `from`, [`KNOWN`], [`STAYS`] and [`PLACE`], with files as in `columns`.
    unloaded: Vec<Series>,
}

fn with_files(places: &Series, file: impl Fn(usize) -> usize + Sync + Send) -> Series {
    let line_mask = (1 << LINE_BITS) - 1;
    places.map_words(&Type::Int, |place| (file(place as usize >> LINE_BITS) as i64) << LINE_BITS | place & line_mask)
}

/// Of the rows that stay, given their [`KNOWN`], [`STAYS`] and [`PLACE`].
fn known_span(columns: &[Series], files: &[String]) -> Option<KnownSpan> {
    let [known, stays, places] = columns else { unreachable!("a span takes three columns") };
    let describe = |row: usize| Origins::of_places(files.into(), places.filter(stays)).describe(row);
    KnownSpan::of(&known.filter(stays), describe)
}

/// For each row, the latest time of its id.
fn latest_times(id: Vec<Series>, times: &Series) -> Series {
    let keys = id.len();
    let latest = shuffle::by_key([id, vec![times.clone()]].concat(), keys, &[Type::Time], |partition| {
        let columns = Vec::from_iter(partition.columns.iter().map(Series::load));
        let ids = key::number_alone(&columns[..keys], partition.rows, true);
        let mut latest = vec![i64::MIN; ids.count as usize];
        for (id, time) in ids.own.iter().zip(columns[keys].words()) {
            latest[*id as usize] = latest[*id as usize].max(*time);
        }
        vec![Column::from_words(Type::Time, ids.own.iter().map(|id| latest[*id as usize]).collect(), None).into()]
    });
    latest[0].clone()
}

impl JoinedRows {
    /// Takes the rows of `arrivals`, and loads the tail from an anchor on.
    pub fn new(arrivals: &mut Arrivals, from: i64, folder: &Folder) -> Result<JoinedRows, Setback> {
        let known = arrivals.known().clone();
        let rows = &mut arrivals.added.rows;
        let mut own = Vec::from_iter(rows.columns.drain());
        own.sort_by_cached_key(|(field, _)| format!("{field:?}"));
        let has_known_field = own.iter().any(|(field, _)| *field == ReadField::Field(Field::Known));
        own.retain(|(field, _)| *field != ReadField::Field(Field::Known));
        let (fields, own): (Vec<ReadField>, Vec<Series>) = own.into_iter().unzip();
        let first_serial = arrivals.saved.rows as i64;
        let serials = Series::numbers(rows.count).widened().map_words(&Type::Int, |row| first_serial + row);
        let stays = Series::from(Column::from_bits(vec![true].into())).broadcast(rows.count);
        // The anchors are found later, once all the versions of an id are together.
        let new = [vec![known.clone(), known, stays, rows.origins.places(), serials], own].concat();

        let picks = Pick::all(new.iter().map(|series| series.ty.clone()));
        let tail = &arrivals.saved.tail;
        let mut old = tail.load(folder, &picks, from..i64::MAX)?;
        let mut unloaded = tail.load(folder, &picks[KNOWN..=PLACE], i64::MIN..from)?;
        let places = places_by_number(&arrivals.files);
        old[PLACE] = with_files(&old[PLACE], |number| places[number]);
        unloaded[PLACE - KNOWN] = with_files(&unloaded[PLACE - KNOWN], |number| places[number]);
        let mut old_repeats = vec![0; places.len()];
        for block in old[PLACE].filter(&old[STAYS].negated()).blocks() {
            block.words().iter().for_each(|place| old_repeats[*place as usize >> LINE_BITS] += 1);
        }
        let columns = if old[ANCHOR].len() == 0 { new } else { in_reading_order(end_to_end(&old, &new)) };
        Ok(JoinedRows { columns, fields, has_known_field, from, old_repeats, unloaded })
    }

    fn field(&self, field: &Field) -> &Series {
        let place = self.fields.iter().position(|own| *own == ReadField::Field(field.clone()));
        &self.columns[OWN + place.unwrap_or_else(|| unreachable!("the source was read without {field:?}"))]
    }

    /// `files` names each file as an error does.
    pub fn as_read(&self, files: Vec<String>) -> SourceRows {
        let mut columns: HashMap<ReadField, Series> =
            self.fields.iter().cloned().zip(self.columns[OWN..].iter().cloned()).collect();
        if self.has_known_field {
            columns.insert(ReadField::Field(Field::Known), self.columns[KNOWN].clone());
        }
        let origins = Origins::of_places(files, self.columns[PLACE].clone());
        SourceRows { count: self.columns[PLACE].len(), columns, origins }
    }

    /// `stays` is as the dropping of repeats gives it, and `id` the fields of the source's `id`.
    pub fn settle(&mut self, reader: &Reader<'_>, stays: Option<Series>, id: &[Field]) {
        let times = self.field(&Field::Time).clone();
        self.columns[ANCHOR] = match reader.has_versions() {
            true => latest_times(id.iter().map(|field| self.field(field).clone()).collect(), &times),
            false => times,
        };
        if let Some(stays) = stays {
            self.columns[STAYS] = stays;
        }
    }

    /// Of the tail's rows that were not loaded.
    pub fn unloaded_span(&self, files: &[String]) -> Option<KnownSpan> {
        known_span(&self.unloaded, files)
    }

    /// Writes the rows from the horizon on to the tail of `arrivals`, and gives the span of those that leave it.
    pub fn save(
        self,
        arrivals: &mut Arrivals,
        horizon: i64,
        files: &[String],
        folder: &Folder,
    ) -> Result<Option<KnownSpan>, Setback> {
        let is_recent = self.columns[ANCHOR].test_words(|anchor| anchor >= horizon);
        let expired = known_span(&filtered(&self.columns[KNOWN..=PLACE], &is_recent.negated()), files);
        let mut recent = filtered(&self.columns, &is_recent);
        if !recent[ANCHOR].ascends() {
            recent = reorder::sort(recent, 1);
        }
        recent[PLACE] = with_files(&recent[PLACE], |place| arrivals.files[place].number as usize);
        // A piece that holds any loaded row is rewritten, and so is never dropped here.
        let tail = &mut arrivals.saved.tail;
        let dropped = tail.drop_pieces_before(horizon.min(self.from));
        *tail = tail.replaced_from(folder, self.from, &recent)?;
        let dropped = Vec::from_iter(self.unloaded.iter().map(|series| series.part(0..dropped)));
        Ok(known_span(&dropped, files).into_iter().chain(expired).reduce(KnownSpan::with))
    }
}

/// By file, and within each as they were read.
fn in_reading_order(columns: Vec<Series>) -> Vec<Series> {
    let turns = Series::from_fn(&Type::Int, columns[PLACE].len(), |block| {
        let [places, serials] = [PLACE, SERIAL].map(|column| columns[column].block(block));
        let turn = |(place, serial): (&i64, &i64)| place >> LINE_BITS << LINE_BITS | serial;
        Column::from_words(Type::Int, places.words().iter().zip(serials.words()).map(turn).collect(), None)
    });
    if turns.ascends() { columns } else { reorder::sort([vec![turns], columns].concat(), 1).split_off(1) }
}
