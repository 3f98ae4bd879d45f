//! Makes the dictionary of a chunk of strings, and its pages' indices into that.

use std::ops::RangeInclusive;

use arrow_array::Array;
use hashbrown::HashMap;
use hashbrown::hash_map::Entry;
use parquet::file::statistics::Statistics;

use super::Values;
use crate::base::vectors;
use crate::value::{Column, Data, Dictionary, NONE};

/// The most bytes in a dictionary.
const MOST_BYTES: usize = 8 << 20;
/// A longer string is no use as a bound.
const LONGEST_BOUND: usize = 64;

/// The different strings of a chunk, in the order in which they first come, and the bytes of their dictionary page.
#[derive(Default)]
struct Entries<'a> {
    count: usize,
    bytes: Vec<u8>,
    bounds: Option<RangeInclusive<&'a str>>,
    longest: usize,
}

impl<'a> Entries<'a> {
    /// Gives a new string's place, or gives up once the dictionary is too large.
    #[inline]
    fn push(&mut self, text: &'a str) -> Option<u32> {
        self.bytes.extend((text.len() as u32).to_le_bytes());
        self.bytes.extend_from_slice(text.as_bytes());
        self.bounds = Some(self.bounds.take().map_or(text..=text, |bounds| vectors::union(bounds, text..=text)));
        self.longest = self.longest.max(text.len());
        self.count += 1;
        (self.bytes.len() <= MOST_BYTES).then_some(self.count as u32 - 1)
    }

    /// For pages that share a dictionary, in which no string stands twice. So no string is hashed.
    fn indices_by_code(&mut self, pages: &[&Column], dictionary: &'a Dictionary) -> Option<Vec<Vec<u32>>> {
        let ranked = RankedCodes::new(pages, dictionary);
        dictionary.fetch(&ranked.used).try_for_each(|text| self.push(text).map(drop))?;
        Some(ranked.ranks)
    }

    /// For any pages. Unless a dictionary is far larger than its pages are, each of its codes is looked up once.
    fn indices_by_text(&mut self, pages: &[&'a Column]) -> Option<Vec<Vec<u32>>> {
        let mut places: HashMap<&str, u32> = HashMap::new();
        let mut places_of = |codes: &[u32], dictionary: &'a Dictionary| {
            let place_of = |text: &'a str| match places.entry(text) {
                Entry::Occupied(place) => Some(*place.get()),
                Entry::Vacant(place) => Some(*place.insert(self.push(text)?)),
            };
            dictionary.fetch(codes).map(place_of).collect::<Option<Vec<u32>>>()
        };
        let mut indices = Vec::with_capacity(pages.len());
        for alike in pages.chunk_by(|first, second| dictionary_of(first).is(dictionary_of(second))) {
            let dictionary = dictionary_of(alike[0]);
            if RankedCodes::pays(alike, dictionary) {
                let ranked = RankedCodes::new(alike, dictionary);
                let places = places_of(&ranked.used, dictionary)?;
                let page = |ranks: Vec<u32>| ranks.into_iter().map(|rank| places[rank as usize]).collect();
                indices.extend(ranked.ranks.into_iter().map(page));
                continue;
            }
            for page in alike {
                indices.push(places_of(page.numbers(), dictionary)?);
            }
        }
        Some(indices)
    }
}

/// The codes of some pages that have one dictionary, numbered in the order in which they first come.
struct RankedCodes {
    /// For each page and row.
    ranks: Vec<Vec<u32>>,
    /// By their ranks.
    used: Vec<u32>,
}

impl RankedCodes {
    /// It takes a table as long as the dictionary.
    fn pays(pages: &[&Column], dictionary: &Dictionary) -> bool {
        dictionary.len() <= 16 * pages.iter().map(|page| page.len()).sum::<usize>()
    }

    fn new(pages: &[&Column], dictionary: &Dictionary) -> RankedCodes {
        let mut rank_by_code = vec![NONE; dictionary.len()];
        // Each code is written, and the next one overwrites it unless it is new. That spares a mispredicted branch.
        let mut used = vec![0; dictionary.len() + 1];
        let mut count = 0;
        let mut rank_of = |code: &u32| {
            let rank = &mut rank_by_code[*code as usize];
            let known = *rank;
            *rank = known.min(count);
            used[count as usize] = *code;
            count += u32::from(known == NONE);
            *rank
        };
        let ranks = pages.iter().map(|page| page.numbers().iter().map(&mut rank_of).collect()).collect();
        used.truncate(count as usize);
        RankedCodes { ranks, used }
    }
}

fn dictionary_of(page: &Column) -> &Dictionary {
    let Data::Text(_, dictionary) = &page.data else { unreachable!("strings have a dictionary") };
    dictionary
}

/// For pages with no null. `None` if they have no string, or too many.
pub(super) fn strings(pages: &[&Column], nulls: Option<u64>) -> Option<(Values, Statistics)> {
    pages.iter().all(|page| matches!(page.data, Data::Text(..))).then_some(())?;
    let first = dictionary_of(pages[0]);
    let is_shared = first.is_shared() && pages.iter().all(|page| dictionary_of(page).is(first));
    let mut entries = Entries::default();
    let indices = match is_shared && RankedCodes::pays(pages, first) {
        true => entries.indices_by_code(pages, first)?,
        false => entries.indices_by_text(pages)?,
    };
    let bounds = entries.bounds?;
    let [low, high] =
        [*bounds.start(), *bounds.end()].map(|bound| (entries.longest <= LONGEST_BOUND).then(|| bound.into()));
    let statistics = Statistics::byte_array(low, high, None, nulls, false);
    Some((Values::Indexed(entries.count, entries.bytes, indices), statistics))
}
