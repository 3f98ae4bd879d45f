//! What a column's cells are, counted, and the type that follows from that.

use super::Notes;
use super::spellings::Spellings;
use super::token::Token;
use crate::resolve::Need;
use crate::spec::Declared;
use crate::time::iso::{self, Kind};
use crate::time::spelling;
use crate::value::Type;

/// A cell, by its file, its line and its text.
pub type Example = (usize, u64, String);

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
    /// Whether any cell was judged by its text, and not by a type that its file gave it.
    pub from_text: bool,
    /// The type that files gave it, where that is a string or a list.
    stored: Option<Type>,
    pub first_other: Option<Example>,
    pub first_spelled: Option<Example>,
    pub first_null_word: Option<Example>,
    pub notes: Notes,
    /// That of the rows of journals, which none of the above counts.
    journals: Option<Box<Evidence>>,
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
    pub fn note(&mut self, token: Token, text: &[u8], need: Need, example: impl Fn() -> Example) {
        match token {
            Token::Int(n) => (self.ints, self.bits) = (self.ints + 1, self.bits + u64::from(n == 0 || n == 1)),
            Token::Float(_) => self.floats += 1,
            Token::CodedInt(_) => self.coded_ints += 1,
            Token::CodedFloat(_) => self.coded_floats += 1,
            Token::Bool(_) => self.bools += 1,
            Token::ShortBool(_) => self.short_bools += 1,
            Token::Stamp(stamp) if stamp.kind == Kind::Date => self.dates += 1,
            Token::Stamp(_) => self.times += 1,
            Token::Other => {}
            Token::NullWord => {
                self.null_words += 1;
                self.first_null_word.get_or_insert_with(example);
                return;
            }
        }
        self.values += 1;
        if matches!(token, Token::Other | Token::ShortBool(_) | Token::CodedInt(_) | Token::CodedFloat(_))
            && self.first_other.is_none()
        {
            self.first_other = Some(example());
        }
        let as_time = need.has(Need::TIME) || need.has(Need::MEASURE);
        match token {
            Token::Int(_) | Token::Float(_) if need.has(Need::TIME) => {
                let is_epoch = iso::parse_epoch(text, None).is_some();
                self.times += u64::from(is_epoch);
                if !is_epoch || spelling::may_be_packed(text) {
                    self.note_spelling(text, example);
                }
            }
            Token::Other if as_time && iso::parse_zoned(text).is_some() => self.times += 1,
            Token::Other if as_time || self.unspelled == 0 => self.note_spelling(text, example),
            _ => {}
        }
    }

    fn note_spelling(&mut self, text: &[u8], example: impl Fn() -> Example) {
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
            _ => self.store(ty),
        }
        self.values += values;
    }

    fn store(&mut self, ty: &Type) {
        self.stored =
            Some(self.stored.as_ref().map_or(Some(ty.clone()), |stored| stored.unite(ty)).unwrap_or(Type::Text));
    }

    /// Adds the evidence of later rows for each of some columns.
    pub fn add_each(columns: &mut [Evidence], later: &[Evidence]) {
        columns.iter_mut().zip(later).for_each(|(own, later)| own.add(later));
    }

    /// Adds the evidence of later rows.
    pub fn add(&mut self, later: &Evidence) {
        macro_rules! sum {
            ($($count:ident),+) => { $(self.$count += later.$count;)+ };
        }
        sum!(
            values,
            ints,
            bits,
            floats,
            coded_ints,
            coded_floats,
            bools,
            short_bools,
            dates,
            times,
            spelled,
            version_like,
            unspelled,
            null_words
        );
        self.from_text |= later.from_text;
        later.stored.iter().for_each(|ty| self.store(ty));
        self.spellings.add(&later.spellings);
        self.first_other = self.first_other.take().or_else(|| later.first_other.clone());
        self.first_spelled = self.first_spelled.take().or_else(|| later.first_spelled.clone());
        self.first_null_word = self.first_null_word.take().or_else(|| later.first_null_word.clone());
        self.notes.add(later.notes);
        later.journals.iter().for_each(|theirs| self.journals.get_or_insert_default().add(theirs));
    }

    /// The same, for rows of a journal.
    pub fn journaled(self) -> Evidence {
        Evidence { journals: Some(self.into()), ..Evidence::default() }
    }

    /// With the rows of journals counted like any others.
    pub fn with_journals(&self) -> Evidence {
        let mut all = self.clone();
        all.journals.take().iter().for_each(|journals| all.add(journals));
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
        let plain = |ty| Decision::new(Declared::Plain(ty));
        let only_bits = self.numbers() == self.bits;
        let mut decision = match declared {
            Some(declared) => Decision::new(declared.clone()),
            _ if matches!(self.stored, Some(Type::List(_))) => plain(self.stored.clone().unwrap_or(Type::Text)),
            _ if need.has(Need::TIME)
                || need.has(Need::MEASURE) && self.dates + self.times + self.spelled > self.numbers() =>
            {
                self.as_times()
            }
            _ if need.has(Need::BOOL) && (only_bits || !need.has(Need::NUMBER)) => plain(Type::Bool),
            _ if need.is_strict() && only_bits && self.bools + self.short_bools > 0 => plain(Type::Bool),
            _ if need.is_strict() => plain(if self.floats + self.coded_floats > 0 { Type::Float } else { Type::Int }),
            _ if self.is_all_spelled()
                && !self.spellings.are_mixed()
                && !need.is_only_text()
                && !need.has(Need::KEY) =>
            {
                Some(self.as_times()).filter(|times| times.undecided.is_none()).unwrap_or(plain(Type::Text))
            }
            _ => plain(self.natural(need)),
        };
        decision.bare_dates = *decision.how.ty() == Type::Time
            && match &decision.how {
                Declared::Spelled(_, format) => format.has_bare_dates(),
                _ => self.dates > 0,
            };
        decision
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
        let (_, _, digits) = self.first_spelled.as_ref().filter(|_| is_ambiguous)?;
        iso::EpochUnit::by_size(digits.parse().ok()?)
    }

    /// What a column that is read as text mostly holds, if that is not text.
    pub fn mostly(&self) -> Option<&'static str> {
        let kinds = [
            (self.ints + self.floats, "numbers"),
            (self.dates + self.times + if self.may_be_versions() { 0 } else { self.spelled }, "times"),
            (self.bools, "bools"),
        ];
        let strays = self.values - (self.numbers() + self.dates + self.times + self.bools).min(self.values);
        kinds
            .into_iter()
            .find(|(count, _)| strays > 0 && 2 * count >= self.values && self.stored.is_none())
            .map(|(_, kind)| kind)
    }

    /// The `types` values that would each read most cells as times.
    pub fn time_readings(&self) -> Option<Vec<String>> {
        let times = Some(self.as_times()).filter(|_| 2 * (self.dates + self.times + self.spelled) > self.values)?;
        Some(times.undecided.unwrap_or_else(|| vec![times.how.to_string()])).filter(|readings| !readings.is_empty())
    }

    /// The `types` values that would each read every cell as a time.
    pub fn readings(&self) -> Option<Vec<String>> {
        self.is_all_spelled().then(|| self.time_readings().unwrap_or_default())
    }
}
