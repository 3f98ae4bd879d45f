//! What a column's cells are, counted, and the type that follows from that.

use super::Notes;
use super::spellings::Spellings;
use super::token::CellToken;
use crate::resolve::Need;
use crate::spec::Declared;
use crate::time::iso::{self, Kind};
use crate::time::spelling;
use crate::value::Type;

/// A cell to show in a message. It travels between a cluster's processes as a list.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
#[serde(from = "(usize, u64, String)", into = "(usize, u64, String)")]
pub struct CellExample {
    /// By its place in the catalog.
    pub file: usize,
    pub line: u64,
    pub text: String,
}

impl From<(usize, u64, String)> for CellExample {
    fn from((file, line, text): (usize, u64, String)) -> CellExample {
        CellExample { file, line, text }
    }
}

impl From<CellExample> for (usize, u64, String) {
    fn from(example: CellExample) -> (usize, u64, String) {
        (example.file, example.line, example.text)
    }
}

#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Evidence {
    /// Cells that are not empty and no word for null. The next counts are among these.
    pub values: u64,
    ints: u64,
    /// The ints that are 0 or 1.
    bits: u64,
    floats: u64,
    coded_ints: u64,
    coded_floats: u64,
    bools: u64,
    short_bools: u64,
    dates: u64,
    times: u64,
    /// Times in a common spelling.
    spelled: u64,
    spellings: Spellings,
    /// Those of them that could as well be versions, such as `4.12.10`.
    version_like: u64,
    /// Cells that fit no spelling.
    unspelled: u64,
    pub null_words: u64,
    /// Those that look like JSON arrays.
    pub arrays: u64,
    /// For a list, all of the above count its innermost items, and this the objects among them.
    objects: u64,
    /// For a field of a list's items.
    pub field: FieldEvidence,
    /// Whether any cell was typed by its text, and not by a type that its file gave it.
    pub from_text: bool,
    /// The type that files gave it, where that is a string or a list.
    stored: Option<Type>,
    pub first_other: Option<CellExample>,
    pub first_spelled: Option<CellExample>,
    pub first_null_word: Option<CellExample>,
    pub notes: Notes,
    /// That of the rows of journals, which none of the above counts.
    journals: Option<Box<Evidence>>,
}

/// Whether the objects in a list have a field.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct FieldEvidence {
    pub is_found: bool,
    /// The fields of the first object that lacks it, if one does.
    pub others: Option<Vec<String>>,
}

/// How a column is read.
#[derive(Clone, Debug, PartialEq)]
pub struct Decision {
    pub how: Declared,
    pub bare_dates: bool,
    /// Whether its cells are also kept as they were written, for text functions.
    pub keeps_text: bool,
    /// Where its times can be read in several ways, or in no one way: the `types` values to choose from.
    pub undecided: Option<Vec<String>>,
}

impl Decision {
    pub fn new(how: Declared) -> Decision {
        Decision { how, bare_dates: false, keeps_text: false, undecided: None }
    }

    /// Makes room for rows that no evidence is from. With `is_unknown`, none is from any row.
    pub fn widen(&mut self, is_unknown: bool) {
        match self.how {
            Declared::Plain(Type::Null) => self.how = Declared::Plain(Type::Text),
            Declared::Plain(Type::Int) if is_unknown => self.how = Declared::Plain(Type::Float),
            Declared::Plain(Type::Time) => self.bare_dates = true,
            _ => {}
        }
    }
}

impl Evidence {
    /// `example` gives the cell's place.
    #[inline]
    pub fn note(&mut self, token: CellToken, text: &[u8], need: Need, example: impl Fn() -> CellExample) {
        match token {
            CellToken::Int(n) => {
                self.ints += 1;
                self.bits += u64::from(n == 0 || n == 1);
            }
            CellToken::Float(_) => self.floats += 1,
            CellToken::CodedInt(_) => self.coded_ints += 1,
            CellToken::CodedFloat(_) => self.coded_floats += 1,
            CellToken::Bool(_) => self.bools += 1,
            CellToken::ShortBool(_) => self.short_bools += 1,
            CellToken::Stamp(stamp) if stamp.kind == Kind::Date => self.dates += 1,
            CellToken::Stamp(_) => self.times += 1,
            CellToken::Other => self.arrays += u64::from(matches!(text, [b'[', .., b']'])),
            CellToken::NullWord => {
                self.null_words += 1;
                self.first_null_word.get_or_insert_with(example);
                return;
            }
        }
        self.values += 1;
        if matches!(
            token,
            CellToken::Other | CellToken::ShortBool(_) | CellToken::CodedInt(_) | CellToken::CodedFloat(_)
        ) && self.first_other.is_none()
        {
            self.first_other = Some(example());
        }
        let as_time = need.has(Need::TIME) || need.has(Need::MEASURE);
        match token {
            CellToken::Int(_) | CellToken::Float(_) if need.has(Need::TIME) => {
                let is_epoch = iso::parse_epoch(text, None).is_some();
                self.times += u64::from(is_epoch);
                // pandas writes ints so, in a column that has a null.
                let digits = text.strip_suffix(b".0").unwrap_or(text);
                if !is_epoch {
                    self.note_spelling(text, example);
                } else if spelling::may_be_packed(digits) {
                    self.note_spelling(digits, example);
                }
            }
            CellToken::Other if as_time && iso::parse_zoned(text).is_some() => self.times += 1,
            CellToken::Other if as_time || self.unspelled == 0 => self.note_spelling(text, example),
            _ => {}
        }
    }

    fn note_spelling(&mut self, text: &[u8], example: impl Fn() -> CellExample) {
        /// Trying every spelling is slow, so a batch of cells gives up after this many that fit none.
        const PATIENCE: u64 = 100;
        let text = str::from_utf8(text).unwrap_or_default();
        if !self.spellings.note(text, self.unspelled < PATIENCE) {
            self.unspelled += 1;
            return;
        }
        self.version_like += u64::from(spelling::is_like_a_version(text));
        self.spelled += 1;
        self.first_spelled.get_or_insert_with(example);
    }

    pub(super) fn note_objects(&mut self, objects: u64) {
        self.objects += objects;
    }

    /// The type of a column that files hold as a list.
    pub fn stored_list(&self) -> Option<&Type> {
        self.stored.as_ref().filter(|ty| ty.depth() > 0)
    }

    /// For a list that is read by its text, whatever type its files give it.
    pub fn of_items(&self) -> Evidence {
        Evidence { stored: None, ..self.clone() }
    }

    /// Notes a column that its file gives a type. That counts even if it holds no value.
    pub fn note_stored(&mut self, ty: &Type, values: u64) {
        let values = values.max(1);
        match ty {
            Type::Null => return,
            Type::Int => self.ints += values,
            Type::Float => self.floats += values,
            Type::Bool => self.bools += values,
            Type::Date => self.dates += values,
            Type::Time => self.times += values,
            _ => self.unite_stored(ty),
        }
        self.values += values;
    }

    pub(super) fn unite_stored(&mut self, ty: &Type) {
        self.stored = Some(match &self.stored {
            None => ty.clone(),
            Some(stored) => stored.unite(ty).unwrap_or(Type::Text),
        });
    }

    /// Adds the evidence of later rows for each of some columns.
    pub fn add_each(columns: &mut [Evidence], later: &[Evidence]) {
        for (own, later) in columns.iter_mut().zip(later) {
            own.add(later);
        }
    }

    /// Adds the evidence of later rows.
    pub fn add(&mut self, later: &Evidence) {
        self.values += later.values;
        self.ints += later.ints;
        self.bits += later.bits;
        self.floats += later.floats;
        self.coded_ints += later.coded_ints;
        self.coded_floats += later.coded_floats;
        self.bools += later.bools;
        self.short_bools += later.short_bools;
        self.dates += later.dates;
        self.times += later.times;
        self.spelled += later.spelled;
        self.version_like += later.version_like;
        self.unspelled += later.unspelled;
        self.null_words += later.null_words;
        self.arrays += later.arrays;
        self.objects += later.objects;
        self.field.is_found |= later.field.is_found;
        self.field.others = self.field.others.take().or_else(|| later.field.others.clone());
        self.from_text |= later.from_text;
        if let Some(ty) = &later.stored {
            self.unite_stored(ty);
        }
        self.spellings.add(&later.spellings);
        self.first_other = self.first_other.take().or_else(|| later.first_other.clone());
        self.first_spelled = self.first_spelled.take().or_else(|| later.first_spelled.clone());
        self.first_null_word = self.first_null_word.take().or_else(|| later.first_null_word.clone());
        self.notes.add(later.notes);
        if let Some(theirs) = &later.journals {
            self.journals.get_or_insert_default().add(theirs);
        }
    }

    /// For when the files of its examples have other places.
    pub fn renumber_files(&mut self, new_place: &dyn Fn(usize) -> usize) {
        for example in [&mut self.first_other, &mut self.first_spelled, &mut self.first_null_word].into_iter().flatten()
        {
            example.file = new_place(example.file);
        }
        if let Some(journals) = &mut self.journals {
            journals.renumber_files(new_place);
        }
    }

    /// The same, for rows of a journal.
    pub fn journaled(self) -> Evidence {
        Evidence { journals: Some(self.into()), ..Evidence::default() }
    }

    /// With the rows of journals counted like any others.
    pub fn with_journals(&self) -> Evidence {
        let mut all = self.clone();
        if let Some(journals) = all.journals.take() {
            all.add(&journals);
        }
        all
    }

    pub fn may_be_versions(&self) -> bool {
        self.version_like > 0
    }

    /// Whether every cell is a time in a common spelling, and none looks like something else.
    fn is_all_spelled(&self) -> bool {
        self.spelled > 0 && self.spelled == self.values && !self.may_be_versions()
    }

    /// Whether every cell is a number, and not all are whole.
    pub fn is_all_decimals(&self) -> bool {
        self.floats > 0 && self.numbers() == self.values
    }

    fn numbers(&self) -> u64 {
        self.ints + self.floats + self.coded_ints + self.coded_floats
    }

    pub fn decide(&self, need: Need, declared: Option<&Declared>) -> Decision {
        let mut decision = match declared {
            Some(declared) => Decision::new(declared.clone()),
            None => self.infer(need),
        };
        let has_bare_dates = match &decision.how {
            Declared::Spelled(_, format) => format.has_bare_dates(),
            Declared::Plain(_) | Declared::Epoch(_) | Declared::List(..) => self.dates > 0,
        };
        decision.bare_dates = *decision.how.ty() == Type::Time && has_bare_dates;
        decision
    }

    /// The first rule that applies decides.
    fn infer(&self, need: Need) -> Decision {
        let plain = |ty| Decision::new(Declared::Plain(ty));
        if self.objects > 0 && 2 * self.objects >= self.values && !need.has(Need::TEXT) {
            return plain(Type::Object);
        }
        let has_more_times = self.dates + self.times + self.spelled > self.numbers();
        if need.has(Need::TIME) || (need.has(Need::MEASURE) && has_more_times) {
            return self.as_times();
        }
        let only_bits = self.numbers() == self.bits;
        if need.has(Need::BOOL) && (only_bits || !need.has(Need::NUMBER)) {
            return plain(Type::Bool);
        }
        if need.is_strict() {
            if only_bits && self.bools + self.short_bools > 0 {
                return plain(Type::Bool);
            }
            return plain(if self.floats + self.coded_floats > 0 { Type::Float } else { Type::Int });
        }
        if self.is_all_spelled() && !self.spellings.are_mixed() && !need.is_only_text() && !need.has(Need::KEY) {
            let times = self.as_times();
            return if times.undecided.is_none() { times } else { plain(Type::Text) };
        }
        plain(self.natural(need))
    }

    /// The type of a column that nothing needs as a number, time or bool.
    fn natural(&self, need: Need) -> Type {
        // Where only the text is wanted, only the types that give it back unchanged will do.
        let verbatim = self.from_text && need.is_only_text();
        match self.values {
            _ if self.stored.is_some() || self.notes.rounded > 0 => Type::Text,
            0 if self.null_words == 0 => Type::Null,
            0 => Type::Text,
            all if all == self.ints => Type::Int,
            all if all == self.dates => Type::Date,
            _ if verbatim => Type::Text,
            all if all == self.ints + self.floats && !(self.from_text && need.has(Need::KEY)) => Type::Float,
            all if all == self.bools => Type::Bool,
            all if all == self.dates + self.times => Type::Time,
            _ => Type::Text,
        }
    }

    fn as_times(&self) -> Decision {
        let standard = self.dates + self.times;
        let mut readings = self.spellings.readings();
        let is_unpadded_iso = matches!(&readings[..], [Declared::Spelled(_, format)] if format.text.starts_with("%Y-"));
        if let Some(unit) = self.unit_if_packed() {
            readings.push(Declared::Epoch(unit));
        } else if self.spelled == 0 || standard > self.spelled && !is_unpadded_iso {
            readings = vec![Declared::Plain(if self.dates > 0 && self.times == 0 { Type::Date } else { Type::Time })];
        }
        let undecided = (readings.len() != 1).then(|| readings.iter().map(ToString::to_string).collect());
        Decision { undecided, ..Decision::new(readings.into_iter().next().unwrap_or(Declared::Plain(Type::Time))) }
    }

    /// The unit of epoch numbers, if most of them could as well be a date and a time of day with no separators.
    fn unit_if_packed(&self) -> Option<iso::EpochUnit> {
        let is_ambiguous = self.times == self.values && 2 * self.spelled > self.values;
        let example = self.first_spelled.as_ref().filter(|_| is_ambiguous)?;
        iso::EpochUnit::by_size(example.text.parse().ok()?)
    }

    /// What a column that is read as text mostly holds, if that is not text.
    pub fn mostly(&self) -> Option<&'static str> {
        let kinds = [
            (self.ints + self.floats, "numbers"),
            (self.dates + self.times + if self.may_be_versions() { 0 } else { self.spelled }, "times"),
            (self.bools, "bools"),
        ];
        let has_strays = self.numbers() + self.dates + self.times + self.bools < self.values;
        if !has_strays || self.stored.is_some() {
            return None;
        }
        kinds.into_iter().find(|(count, _)| 2 * count >= self.values).map(|(_, kind)| kind)
    }

    /// The `types` values that would each read most cells as times.
    pub fn time_readings(&self) -> Option<Vec<String>> {
        if 2 * (self.dates + self.times + self.spelled) <= self.values {
            return None;
        }
        let times = self.as_times();
        let readings = times.undecided.unwrap_or_else(|| vec![times.how.to_string()]);
        (!readings.is_empty()).then_some(readings)
    }

    /// The `types` values that would each read every cell as a time.
    pub fn readings(&self) -> Option<Vec<String>> {
        self.is_all_spelled().then(|| self.time_readings().unwrap_or_default())
    }
}
