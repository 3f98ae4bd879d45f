//! What a column's cells are, counted, and the type that follows from that.

use super::Notes;
use super::token::Token;
use crate::resolve::Need;
use crate::spec::Declared;
use crate::time::iso::{self, Kind};
use crate::time::spelling::{self, COMMON};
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
    /// Times in a common spelling, and the spellings that fit them all.
    spelled: u64,
    spellings: Option<Vec<usize>>,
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
    /// Where its times can be read in several ways, or in no one way: the `types` values to choose from.
    pub undecided: Option<Vec<String>>,
}

impl Decision {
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
                // Twelve digits can be milliseconds in the 1970s, or a date with hours and minutes.
                if !is_epoch || text.len() == 12 {
                    self.note_spelling(text, example);
                }
            }
            Token::Other if as_time || self.unspelled == 0 => self.note_spelling(text, example),
            _ => {}
        }
    }

    fn note_spelling(&mut self, text: &[u8], example: impl Fn() -> Example) {
        /// Trying every spelling is slow, so a batch of cells gives up after this many that fit none.
        const PATIENCE: u64 = 100;
        let text = str::from_utf8(text).unwrap_or_default();
        let fits = |index: &usize| spelling::fits(*index, text).is_some();
        let mut still: Vec<usize> = self.spellings.iter().flatten().copied().filter(fits).collect();
        if still.is_empty() {
            let worth_trying =
                self.unspelled < PATIENCE && text.len() < 64 && text.bytes().any(|byte| byte.is_ascii_digit());
            let any: Vec<usize> = (0..if worth_trying { COMMON.len() } else { 0 }).filter(fits).collect();
            if any.is_empty() {
                self.unspelled += 1;
                return;
            }
            still = if self.spellings.is_none() { any } else { still };
        }
        self.spellings = Some(still);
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
            unspelled,
            null_words
        );
        self.from_text |= later.from_text;
        later.stored.iter().for_each(|ty| self.store(ty));
        if let Some(theirs) = &later.spellings {
            self.spellings.get_or_insert_with(|| theirs.clone()).retain(|index| theirs.contains(index));
        }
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

    fn numbers(&self) -> u64 {
        self.ints + self.floats + self.coded_ints + self.coded_floats
    }

    pub fn decide(&self, need: Need, declared: Option<&Declared>) -> Decision {
        let plain = |ty| Decision { how: Declared::Plain(ty), bare_dates: false, undecided: None };
        let only_bits = self.numbers() == self.bits;
        let mut decision = match declared {
            Some(declared) => Decision { how: declared.clone(), ..plain(Type::Null) },
            _ if matches!(self.stored, Some(Type::List(_))) => plain(self.stored.clone().unwrap_or(Type::Text)),
            _ if need.has(Need::TIME)
                || need.has(Need::MEASURE) && self.dates + self.times + self.spelled > self.numbers() =>
            {
                self.as_times()
            }
            _ if need.has(Need::BOOL) && (only_bits || !need.has(Need::NUMBER)) => plain(Type::Bool),
            _ if need.is_strict() && only_bits && self.bools + self.short_bools > 0 => plain(Type::Bool),
            _ if need.is_strict() => plain(if self.floats + self.coded_floats > 0 { Type::Float } else { Type::Int }),
            _ if self.spelled > 0 && self.spelled == self.values && !need.has(Need::TEXT) && !need.has(Need::KEY) => {
                Some(self.as_times()).filter(|times| times.undecided.is_none()).unwrap_or(plain(Type::Text))
            }
            _ => plain(self.natural(need)),
        };
        decision.bare_dates = *decision.how.ty() == Type::Time
            && match &decision.how {
                Declared::Spelled(_, spelling) => !spelling.has_clock(),
                _ => self.dates > 0,
            };
        decision
    }

    /// The type of a column that nothing needs as a number, time or bool.
    fn natural(&self, need: Need) -> Type {
        // Where the text itself is wanted, only the types that give it back unchanged will do.
        let verbatim = self.from_text && need.has(Need::TEXT);
        match self.values {
            _ if self.stored.is_some() => Type::Text,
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
        let declared = |index: &usize| {
            Declared::Spelled(if COMMON[*index].has_clock() { Type::Time } else { Type::Date }, COMMON[*index].clone())
        };
        let mut readings: Vec<Declared> = self.spellings.iter().flatten().map(declared).collect();
        let unpadded_iso =
            matches!(&readings[..], [Declared::Spelled(_, spelling)] if spelling.format.starts_with("%Y-"));
        if self.spelled == 0 || standard > self.spelled && !unpadded_iso {
            readings = vec![Declared::Plain(if self.dates > 0 && self.times == 0 { Type::Date } else { Type::Time })];
        } else if self.times == self.values {
            readings.push(Declared::Epoch(iso::EpochUnit::MILLISECONDS));
        }
        let undecided = (readings.len() != 1).then(|| readings.iter().map(ToString::to_string).collect());
        Decision {
            how: readings.into_iter().next().unwrap_or(Declared::Plain(Type::Time)),
            bare_dates: false,
            undecided,
        }
    }

    /// What a column that is read as text mostly holds, if that is not text.
    pub fn mostly(&self) -> Option<&'static str> {
        let kinds = [
            (self.ints + self.floats, "numbers"),
            (self.dates + self.times + self.spelled, "times"),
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
        self.as_times().undecided.filter(|_| self.spelled == self.values)
    }
}
