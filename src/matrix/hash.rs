//! The hash of a matrix's logical content. `docs/formats.md` defines the encoding, which never changes within a format.

use std::ops::Range;
use std::sync::OnceLock;

use arrow_buffer::BooleanBuffer;
use blake3::{Hash, Hasher};

use super::Matrix;
use crate::base::parallel::par_map;
use crate::series::Series;
use crate::value::bits::{bitmap_bytes, unpack_bits};
use crate::value::{Column, Data, Type, Value};

pub const BLOCK_ROWS: usize = 1 << 16;
const PIECE_BYTES: usize = 64 << 10;

/// The hash of a block.
pub type Digest = [u8; 32];

pub struct Hashes {
    pub matrix: Hash,
    /// Without the names, so that a renamed column can be recognised.
    pub columns: Vec<Hash>,
}

/// A matrix's hash, as it is computed. A writer that has a block in hand hashes it then, and the rest is done at the end.
pub struct Hashing<'a> {
    pub(super) matrix: &'a Matrix,
    /// By column and then by block.
    digests: Vec<Vec<OnceLock<Digest>>>,
}

impl Matrix {
    pub fn hashing(&self) -> Hashing<'_> {
        Hashing {
            matrix: self,
            digests: vec![vec![OnceLock::new(); self.rows().div_ceil(BLOCK_ROWS)]; self.columns.len()],
        }
    }

    pub fn hashes(&self) -> Hashes {
        self.hashing().hashes()
    }
}

impl Hashing<'_> {
    fn rows_of(&self, block: usize) -> Range<usize> {
        block * BLOCK_ROWS..self.matrix.rows().min((block + 1) * BLOCK_ROWS)
    }

    /// Hashes some rows of a column, if they are a block. `values` are those of them that are `valid`.
    pub(super) fn offer(&self, column: usize, rows: &Range<usize>, valid: &BooleanBuffer, values: &Column) {
        let block = rows.start / BLOCK_ROWS;
        if *rows == self.rows_of(block) {
            self.digests[column][block].get_or_init(|| digest(valid, [values.clone()]));
        }
    }

    /// For each column.
    pub fn block_hashes(&self) -> Vec<Vec<Digest>> {
        let blocks = self.matrix.rows().div_ceil(BLOCK_ROWS);
        let all = (0..self.digests.len()).flat_map(|column| (0..blocks).map(move |block| (column, block)));
        par_map(all.filter(|(column, block)| self.digests[*column][*block].get().is_none()), |(column, block)| {
            let digest = digest_in_runs(&self.matrix.columns[column], self.rows_of(block));
            self.digests[column][block].get_or_init(|| digest);
        });
        self.digests.iter().map(|column| column.iter().filter_map(OnceLock::get).copied().collect()).collect()
    }

    pub fn hashes(&self) -> Hashes {
        let types = self.matrix.columns.iter().map(|column| &column.ty);
        Hashes::new(self.matrix.names.iter().zip(types), self.matrix.rows() as u64, &self.block_hashes())
    }
}

impl Hashes {
    /// From each column's name, type and blocks.
    pub fn new<'a>(heads: impl Iterator<Item = (&'a String, &'a Type)>, rows: u64, blocks: &[Vec<Digest>]) -> Hashes {
        let column = |((name, ty), blocks): ((&'a String, &Type), &Vec<Digest>)| {
            let mut bytes = Vec::new();
            put_text(&mut bytes, &ty.to_string());
            bytes.extend(rows.to_le_bytes());
            bytes.extend(blocks.as_flattened());
            (name, blake3::hash(&bytes))
        };
        let (names, columns): (Vec<&String>, Vec<Hash>) = heads.zip(blocks).map(column).unzip();
        let mut bytes = Vec::new();
        put_text(&mut bytes, "backfold matrix 1");
        for (name, hash) in names.into_iter().zip(&columns) {
            put_text(&mut bytes, name);
            bytes.extend(hash.as_bytes());
        }
        Hashes { matrix: blake3::hash(&bytes), columns }
    }
}

/// A block that is too large to load is read twice: for its nulls, and for its values.
fn digest_in_runs(series: &Series, rows: Range<usize>) -> Digest {
    let runs = series.runs_within(rows.clone());
    if runs.len() == 1 {
        let column = series.slice(rows);
        return digest(&column.valid(), [column]);
    }
    digest(&series.valid(rows), runs.into_iter().map(|run| series.slice(run)))
}

fn digest(valid: &BooleanBuffer, runs: impl IntoIterator<Item = Column>) -> Digest {
    let mut hasher = Hasher::new();
    // A full block's bitmap is 8 KiB, so the values after it stay aligned with BLAKE3's chunks.
    hasher.update(&bitmap_bytes(valid));
    for run in runs {
        add_values(&mut hasher, &run);
    }
    hasher.finalize().into()
}

fn add_values(hasher: &mut Hasher, column: &Column) {
    let mut bytes = Vec::new();
    match &column.data {
        Data::Words(words) if cfg!(target_endian = "little") => {
            hasher.update(column.present(words).inner());
        }
        Data::Bits(bits) if column.nulls.is_none() => bytes = unpack_bits(bits).into_iter().map(u8::from).collect(),
        Data::Text(codes, dictionary) => {
            bytes.reserve(PIECE_BYTES + PIECE_BYTES / 4);
            for text in dictionary.fetch(&column.present(codes)) {
                put_text(&mut bytes, text);
                hash_whole_pieces(hasher, &mut bytes);
            }
        }
        Data::Lists(lists) if column.ty.item() == &Type::Text => {
            let items = lists.items();
            let Data::Text(codes, dictionary) = &items.data else { unreachable!("strings have a dictionary") };
            let mut end = 0;
            for (row, length) in lists.lengths().enumerate() {
                end += length;
                if !column.is_valid(row) {
                    continue;
                }
                bytes.extend((length as u32).to_le_bytes());
                for (item, code) in (end - length..).zip(&codes[end - length..end]) {
                    bytes.push(items.is_valid(item).into());
                    if items.is_valid(item) {
                        put_text(&mut bytes, dictionary.value(*code as usize));
                    }
                }
                hash_whole_pieces(hasher, &mut bytes);
            }
        }
        _ => {
            for value in column.values() {
                put(&mut bytes, &value);
                hash_whole_pieces(hasher, &mut bytes);
            }
        }
    }
    hasher.update(&bytes);
}

/// BLAKE3 is fastest on pieces of a power of two, and these stay in the cache.
#[inline]
fn hash_whole_pieces(hasher: &mut Hasher, bytes: &mut Vec<u8>) {
    if bytes.len() >= PIECE_BYTES {
        let whole = bytes.len() - (hasher.count() as usize + bytes.len()) % PIECE_BYTES;
        hasher.update(&bytes[..whole]);
        bytes.drain(..whole);
    }
}

#[inline]
fn put_text(bytes: &mut Vec<u8>, text: &str) {
    bytes.extend((text.len() as u32).to_le_bytes());
    bytes.extend_from_slice(text.as_bytes());
}

fn put(bytes: &mut Vec<u8>, value: &Value) {
    match value {
        Value::Bool(flag) => bytes.push((*flag).into()),
        Value::Text(text) => put_text(bytes, text),
        Value::List(items) => {
            bytes.extend((items.len() as u32).to_le_bytes());
            for item in &**items {
                bytes.push((!item.is_null()).into());
                put(bytes, item);
            }
        }
        _ => bytes.extend(value.word().iter().flat_map(|word| word.to_le_bytes())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::value::Type;

    fn hash(name: &str, column: Column) -> Hash {
        Matrix { names: vec![name.into()], columns: vec![column.into()] }.hashes().matrix
    }

    #[test]
    fn names_types_nulls_and_the_cuts_between_strings_all_count() {
        let texts = |a: Option<&str>, b: Option<&str>| {
            Column::from_values(Type::Text, [a, b].map(|text| text.map(Value::text).into()))
        };
        let hashes = [
            hash("x", texts(Some("ab"), Some(""))),
            hash("y", texts(Some("ab"), Some(""))),
            hash("x", texts(Some("a"), Some("b"))),
            hash("x", texts(Some("ab"), None)),
            hash("x", texts(None, Some("ab"))),
            hash("x", Column::from_words(Type::Int, vec![0], None)),
            hash("x", Column::from_words(Type::Float, vec![0], None)),
        ];
        assert!(hashes.iter().enumerate().all(|(at, hash)| !hashes[..at].contains(hash)));
    }

    #[test]
    fn what_lies_under_a_null_does_not_count() {
        let under = |word| Column::from_words(Type::Int, vec![word, 5], Some(vec![false, true].into()));
        assert_eq!(hash("x", under(0)), hash("x", under(9)));
    }
}
