//! When two values are the same key: by their text, once a fraction of only zeros is dropped from a whole number.

use arrow_array::Array;

use super::{Column, Data, Interner, NONE, Type, Value, WordInterner};

/// `42.00` as `42`.
pub fn trim_fraction(text: &str) -> &str {
    let Some(whole) = text.ends_with('0').then(|| text.trim_end_matches('0').strip_suffix('.')).flatten() else {
        return text;
    };
    let digits = whole.strip_prefix('-').unwrap_or(whole);
    if !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit()) { whole } else { text }
}

pub fn text(value: &Value) -> String {
    match value {
        Value::Float(x) if x.fract() == 0.0 => format!("{x:.0}"),
        Value::Text(text) => trim_fraction(text).into(),
        other => other.to_string(),
    }
}

/// Ends each part of a key that is held as bytes. No text has it.
pub const END: u8 = 0xff;

/// Adds a part to a key, and tells whether it has a value. A null is equal only to another.
pub fn append(value: &Value, key: &mut Vec<u8>) -> bool {
    match value {
        Value::Null => key.push(END - 1),
        Value::Text(text) => key.extend_from_slice(trim_fraction(text).as_bytes()),
        Value::Int(n) => key.extend_from_slice(itoa::Buffer::new().format(*n).as_bytes()),
        other => key.extend_from_slice(text(other).as_bytes()),
    }
    key.push(END);
    !value.is_null()
}

/// The 64-bit FNV-1a hash.
pub fn fnv1a(text: &str) -> u64 {
    text.bytes().fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
}

/// The last steps of SplitMix64.
#[inline]
pub fn mix(hash: u64) -> u64 {
    let hash = (hash ^ hash >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let hash = (hash ^ hash >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    hash ^ hash >> 31
}

/// The hash of the sketches and of partitions: FNV-1a of the key text, mixed so that every bit is usable.
pub fn hash(key_text: &str) -> u64 {
    mix(fnv1a(key_text))
}

/// For each row, a hash of its values in all the columns. The flag tells a column whose type is the same wherever it
/// is compared. The others go by their key text.
pub fn fingerprints(columns: &[(Column, bool)], rows: usize) -> Vec<u64> {
    let of_column = |(column, as_words): &(Column, bool)| {
        let mut prints: Vec<u64> = match &column.data {
            Data::Words(words) if *as_words => {
                words.iter().map(|word| mix(*word as u64 ^ 0x9e37_79b9_7f4a_7c15)).collect()
            }
            Data::Text(codes, dictionary) if dictionary.is_shared() || dictionary.len() <= rows => {
                let hashes = dictionary.hashes();
                codes.iter().map(|code| hashes[*code as usize]).collect()
            }
            Data::Text(codes, dictionary) => {
                codes.iter().map(|code| hash(trim_fraction(dictionary.value(*code as usize)))).collect()
            }
            _ => column.values().map(|value| hash(&text(&value))).collect(),
        };
        column
            .nulls
            .iter()
            .for_each(|nulls| (!nulls.inner()).set_indices().for_each(|row| prints[row] = 0x6e75_6c6c_6e75_6c6c));
        prints
    };
    let join = |mut prints: Vec<u64>, more: Vec<u64>| {
        prints.iter_mut().zip(more).for_each(|(print, more)| *print = mix(print.wrapping_add(1)) ^ more);
        prints
    };
    columns.iter().map(of_column).reduce(join).unwrap_or_else(|| vec![0; rows])
}

/// Dense numbers for the keys of one set of rows, and the same numbers for the keys of the rows that look them up.
pub struct Numbered {
    /// [`NONE`] where any part of the key is null.
    pub own: Vec<u32>,
    /// Likewise, and `count` where the key is none of `own`.
    pub lookup_keys: Vec<u32>,
    pub count: u32,
}

/// Numbers keys of any count of columns. With none, every row has the one key.
pub fn number(own: &[Column], own_rows: usize, lookup_keys: &[Column], sought_rows: usize) -> Numbered {
    let columns = own.iter().zip(lookup_keys).map(|(own, lookup_keys)| number_column(own, lookup_keys));
    let global = || Numbered { own: vec![0; own_rows], lookup_keys: vec![0; sought_rows], count: 1 };
    columns.reduce(number_pairs).unwrap_or_else(global)
}

/// Numbers the keys of one set of rows. With `nulls_match`, null is a value like any other.
pub fn number_alone(columns: &[Column], rows: usize, nulls_match: bool) -> Numbered {
    let numbered = columns.iter().map(|column| {
        let mut numbered = number_column(column, &column.slice(0..0));
        if nulls_match {
            numbered.own.iter_mut().for_each(|id| *id = (*id).min(numbered.count));
            numbered.count += 1;
        }
        numbered
    });
    numbered.reduce(number_pairs).unwrap_or_else(|| number(&[], rows, &[], 0))
}

fn number_column(own: &Column, lookup_keys: &Column) -> Numbered {
    if let (Data::Words(own_words), Data::Words(sought_words), true) =
        (&own.data, &lookup_keys.data, own.ty == lookup_keys.ty)
    {
        return number_words(own_words, |row| own.is_valid(row), sought_words, |row| lookup_keys.is_valid(row));
    }
    // Only the dictionaries are hashed; the rows follow through their codes.
    let mut interner = Interner::default();
    let own = through_dictionary(own, |text| interner.intern(text));
    let count = interner.len() as u32;
    Numbered { own, lookup_keys: through_dictionary(lookup_keys, |text| interner.find(text).unwrap_or(count)), count }
}

fn through_dictionary(column: &Column, mut id: impl FnMut(&str) -> u32) -> Vec<u32> {
    let Data::Text(codes, dictionary) = &column.data else {
        let texts = column.values().map(|value| if value.is_null() { value } else { Value::text(&text(&value)) });
        return through_dictionary(&Column::from_values(Type::Text, texts), id);
    };
    let mut ids: Vec<u32> = if dictionary.len() <= codes.len() / 64 {
        let ids: Vec<u32> = (0..dictionary.len()).map(|code| id(trim_fraction(dictionary.value(code)))).collect();
        codes.iter().map(|code| ids[*code as usize]).collect()
    } else {
        // A partition's rows use few of a shared dictionary's entries, and each of those many times. They are listed
        // first, so that their strings can be fetched together.
        let mut recent = vec![(NONE, 0); (2 * codes.len()).next_power_of_two().min(1 << 13)];
        let mut used = Vec::new();
        let mask = recent.len() - 1;
        let place = |code: &u32| {
            let mut at = *code as usize & mask;
            for _ in 0..8 {
                if recent[at].0 == *code || recent[at].0 == NONE {
                    break;
                }
                at = (at + 1) & mask;
            }
            if recent[at].0 != *code {
                recent[at] = (*code, used.len() as u32);
                used.push(*code);
            }
            recent[at].1
        };
        let places: Vec<u32> = codes.iter().map(place).collect();
        let ids: Vec<u32> = dictionary.fetch(&used).map(trim_fraction).map(id).collect();
        places.into_iter().map(|place| ids[place as usize]).collect()
    };
    column.nulls.iter().for_each(|nulls| (!nulls.inner()).set_indices().for_each(|row| ids[row] = NONE));
    ids
}

fn number_words(
    own: &[i64],
    own_is_valid: impl Fn(usize) -> bool,
    sought: &[i64],
    sought_is_valid: impl Fn(usize) -> bool,
) -> Numbered {
    let mut interner = WordInterner::expecting(own.len() / 8);
    let own = interner.intern_all(own, own_is_valid);
    let count = interner.words().len() as u32;
    let find =
        |(row, word): (usize, &i64)| if sought_is_valid(row) { interner.find(*word).unwrap_or(count) } else { NONE };
    Numbered { own, lookup_keys: sought.iter().enumerate().map(find).collect(), count }
}

fn number_pairs(a: Numbered, b: Numbered) -> Numbered {
    let pairs =
        |a: &[u32], b: &[u32]| Vec::from_iter(a.iter().zip(b).map(|(a, b)| i64::from(*a) << 32 | i64::from(*b)));
    number_words(
        &pairs(&a.own, &b.own),
        |row| a.own[row] != NONE && b.own[row] != NONE,
        &pairs(&a.lookup_keys, &b.lookup_keys),
        |row| a.lookup_keys[row] != NONE && b.lookup_keys[row] != NONE,
    )
}

/// Rows in the order of their keys, and in their own order within a key. Rows with a null key are left out.
pub struct Grouped {
    pub rows: Vec<u32>,
    /// Key `k` has `rows[starts[k]..starts[k + 1]]`.
    pub starts: Vec<u32>,
}

impl Grouped {
    /// A counting sort of ids below `keys`.
    pub fn new(ids: &[u32], keys: usize) -> Grouped {
        let mut starts = vec![0; keys + 2];
        ids.iter().filter(|id| **id != NONE).for_each(|id| starts[*id as usize + 2] += 1);
        (2..starts.len()).for_each(|key| starts[key] += starts[key - 1]);
        let mut rows = vec![0; starts[keys + 1] as usize];
        // Each key's cursor sits one place after its start, and ends as the start of the next key.
        for (row, id) in (0..).zip(ids).filter(|(_, id)| **id != NONE) {
            let cursor = &mut starts[*id as usize + 1];
            rows[*cursor as usize] = row;
            *cursor += 1;
        }
        starts.pop();
        Grouped { rows, starts }
    }

    /// For each of so many rows, its place in `rows`, or [`NONE`].
    pub fn places(&self, rows: usize) -> Vec<u32> {
        let mut places = vec![NONE; rows];
        (0..).zip(&self.rows).for_each(|(place, row)| places[*row as usize] = place);
        places
    }

    pub fn keys(&self) -> usize {
        self.starts.len() - 1
    }

    pub fn of(&self, key: usize) -> &[u32] {
        &self.rows[self.starts[key] as usize..self.starts[key + 1] as usize]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_number_loses_its_fraction() {
        for (written, key) in [
            ("42.00", "42"),
            ("-7.0", "-7"),
            ("042.0", "042"),
            ("42.50", "42.50"),
            ("v1.0", "v1.0"),
            (".0", ".0"),
            ("100", "100"),
        ] {
            assert_eq!(trim_fraction(written), key);
        }
        assert_eq!(text(&Value::Float(1e18)), "1000000000000000000");
    }

    #[test]
    fn keys_match_across_types() {
        let own =
            Column::from_values(Type::Text, [Value::text("7.0"), Value::Null, Value::text("07"), Value::text("7")]);
        let lookup_keys = Column::from_values(Type::Int, [Value::Int(7), Value::Int(8), Value::Null]);
        let numbered = number(&[own], 4, &[lookup_keys], 3);
        assert_eq!((numbered.own[1], numbered.own[3]), (NONE, numbered.own[0]));
        assert_ne!(numbered.own[2], numbered.own[0]);
        assert_eq!(numbered.lookup_keys, [numbered.own[0], numbered.count, NONE]);
    }
}
