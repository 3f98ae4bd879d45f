//! The hash of a matrix's logical content. `docs/formats.md` defines the encoding, which never changes within a format.

use blake3::{Hash, Hasher};

use super::Matrix;
use crate::base::parallel::par_map;
use crate::value::{Column, Data, Type, Value};

pub const BLOCK_ROWS: usize = 1 << 16;

/// The hash of a block.
pub type Digest = [u8; 32];

pub struct Hashes {
    pub matrix: Hash,
    /// Without the names, so that a renamed column can be recognised.
    pub columns: Vec<Hash>,
}

impl Matrix {
    /// For each column.
    pub fn block_hashes(&self) -> Vec<Vec<Digest>> {
        let blocks = self.blocks(BLOCK_ROWS);
        par_map(&self.columns, |column| par_map(&blocks, |rows| block(&column.slice(rows.clone())).into()))
    }

    pub fn hashes(&self) -> Hashes {
        let types = self.columns.iter().map(|column| &column.ty);
        Hashes::new(self.names.iter().zip(types), self.rows() as u64, &self.block_hashes())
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

fn block(column: &Column) -> Hash {
    let rows = column.len();
    let mut hasher = Hasher::new();
    // A full block's bitmap is 8 KiB, so the values after it stay aligned with BLAKE3's chunks.
    let mut present = column
        .nulls
        .as_ref()
        .map_or_else(|| vec![0xff; rows.div_ceil(8)], |nulls| nulls.inner().sliced()[..rows.div_ceil(8)].to_vec());
    present.last_mut().into_iter().for_each(|last| *last &= 0xff >> (rows.next_multiple_of(8) - rows));
    hasher.update(&present);
    let mut bytes = Vec::new();
    match &column.data {
        Data::Words(words) if cfg!(target_endian = "little") => {
            return hasher.update(column.present(words).inner()).finalize();
        }
        Data::Bits(bits) if column.nulls.is_none() => bytes.extend(bits.iter().map(u8::from)),
        Data::Text(codes, dictionary) => {
            bytes.reserve(20 * rows);
            let codes = column.present(codes);
            codes.chunks(256).flat_map(|codes| dictionary.fetch(codes)).for_each(|text| put_text(&mut bytes, text));
        }
        _ => column.values().for_each(|value| put(&mut bytes, &value)),
    }
    hasher.update(&bytes).finalize()
}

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
