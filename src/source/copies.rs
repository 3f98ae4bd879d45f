//! Warnings of what is there twice: a file beside its copy, and a key in two spellings.

use std::collections::{BTreeMap, BTreeSet};

use arrow_array::Array;
use hashbrown::HashMap;

use super::files::Compression;
use super::{InputFile, Reader, SourceRows};
use crate::base::diagnostic::{Diagnostic, counted, excerpt};
use crate::base::lists::group_by;
use crate::plan::Field;
use crate::resolve::Need;
use crate::value::Dictionary;
use crate::value::key::trim_fraction;

impl Reader<'_> {
    /// Files with the same bytes, and a file beside a compressed one of its name and rows. With an `id` their rows
    /// count once anyway, and a Delta table lists its own files.
    pub fn copied_files(&self, inputs: &[InputFile]) -> Option<Diagnostic> {
        if !self.source.id.is_empty() || self.catalog.version.is_some() {
            return None;
        }
        let read = || inputs.iter().filter(|input| input.counts.kept() > 0 && !input.digest.is_empty());
        let unpacked_path = |input: &InputFile| match input.file.compression {
            Compression::None => input.file.path.clone(),
            Compression::Gzip | Compression::Zstd => input.file.path.with_extension(""),
        };
        let by_bytes = group_by(read(), |input| (input.digest.clone(), input.file.partitions.clone()));
        let by_name = group_by(read(), |input| (unpacked_path(input), input.counts.rows));
        let copies: Vec<_> = by_bytes.into_iter().chain(by_name).filter(|files| files.len() > 1).collect();
        let (first, others) = copies.split_first()?;
        let title = self.source.title();
        let mut warning = Diagnostic::new(format!(
            "`{title}` reads {} and {}, which look like copies, so their rows count twice",
            first[0].file.name(),
            first[1].file.name()
        ));
        if !others.is_empty() {
            warning = warning.note(format!("there is a copy of {} too", counted(others.len() as u64, "other file")));
        }
        Some(warning.help(format!("remove one, or narrow `path`, or give [{title}] an `id`")))
    }

    pub fn respelled_keys(&self, rows: &SourceRows) -> Vec<Diagnostic> {
        let warning = |(key, dictionary): (&String, _)| self.respelled(key, texts_of(dictionary));
        self.key_dictionaries(rows).filter_map(warning).collect()
    }

    /// The same for rows that follow others, whose `spellings` they are added to.
    pub fn respelled_with(&self, rows: &SourceRows, spellings: &mut KeySpellings) -> Vec<Diagnostic> {
        for (key, dictionary) in self.key_dictionaries(rows) {
            spellings.entry(key.clone()).or_default().extend(whole_numbers(dictionary).map(String::from));
        }
        self.respelled_among(spellings)
    }

    pub fn respelled_among(&self, spellings: &KeySpellings) -> Vec<Diagnostic> {
        spellings.iter().filter_map(|(key, texts)| self.respelled(key, texts.iter().map(String::as_str))).collect()
    }

    /// For a part of a source's rows: any two spellings of one key, and the spellings that come first, to hold against
    /// those of the other parts.
    pub fn first_spellings(&self, rows: &SourceRows) -> KeySpellings {
        const MOST_SPELLINGS: usize = 1000;
        let first_of = |(key, dictionary): (&String, &Dictionary)| {
            let mut texts = Vec::from_iter(whole_numbers(dictionary));
            if texts.len() > MOST_SPELLINGS {
                texts.select_nth_unstable(MOST_SPELLINGS);
                texts.truncate(MOST_SPELLINGS);
            }
            texts.extend(two_spellings(texts_of(dictionary)).into_iter().flatten());
            (key.clone(), texts.into_iter().map(String::from).collect())
        };
        self.key_dictionaries(rows).map(first_of).collect()
    }

    /// A column with too many keys to share one dictionary is an id, and is not looked at.
    fn key_dictionaries<'r>(&'r self, rows: &'r SourceRows) -> impl Iterator<Item = (&'r String, &'r Dictionary)> {
        let keys = self.keys.iter().filter(|key| self.needs.columns[*key].has(Need::KEY));
        keys.filter_map(|key| Some((key, rows.field(&Field::Column(key.clone()))?.dictionary()?)))
    }

    fn respelled<'t>(&self, key: &str, texts: impl Iterator<Item = &'t str> + Clone) -> Option<Diagnostic> {
        let [one, other] = two_spellings(texts)?.map(excerpt);
        let title = format!("{}.{}", self.source.name.text, self.name(key));
        let message = format!("the key `{title}` has both {one} and {other}, which count as one key");
        let help = "if they are two codes, key by an entry that keeps them apart, such as concat('#', code)";
        Some(Diagnostic::new(message).help(help))
    }
}

/// For each column of keys, those of its texts that are whole numbers. Only these can have a second spelling.
pub type KeySpellings = BTreeMap<String, BTreeSet<String>>;

fn texts_of(dictionary: &Dictionary) -> impl Iterator<Item = &str> + Clone {
    (0..dictionary.len()).map(|code| dictionary.value(code))
}

fn whole_numbers(dictionary: &Dictionary) -> impl Iterator<Item = &str> {
    let is_number = |text: &&str| trim_fraction(text).trim_start_matches('-').bytes().all(|byte| byte.is_ascii_digit());
    texts_of(dictionary).filter(is_number)
}

/// The first two spellings of the first key that has several, in the order of text.
fn two_spellings<'t>(texts: impl Iterator<Item = &'t str> + Clone) -> Option<[&'t str; 2]> {
    let with_zeros = texts.clone().filter(|text| trim_fraction(text).len() < text.len());
    let mut counts: HashMap<&str, u32> = with_zeros.map(|text| (trim_fraction(text), 0)).collect();
    if counts.is_empty() {
        return None;
    }
    for text in texts.clone() {
        counts.entry(trim_fraction(text)).and_modify(|count| *count += 1);
    }
    let key = counts.into_iter().filter(|(_, count)| *count > 1).map(|(key, _)| key).min()?;
    let mut spellings: Vec<&str> = texts.filter(|text| trim_fraction(text) == key).collect();
    spellings.sort_unstable();
    Some([spellings[0], spellings[1]])
}
