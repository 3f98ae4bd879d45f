//! Matches the rows of two tables by key, and among rows of one key by order of occurrence.
//!
//! Keys are joined as 64-bit fingerprints. Two keys that share one are taken for repeats of each other, and if that
//! pairs the wrong rows, the key columns show up as changed.

use arrow_array::Array;
use hashbrown::HashMap;
use rayon::prelude::*;

use super::frames;
use crate::expr::Cast;
use crate::time::Zone;
use crate::value::{BLOCK_ROWS, Column, Data, NONE, Series, Type, key};

pub struct Pairing {
    /// For each row on the left, its row on the right or [`NONE`].
    pub partners: Vec<u32>,
    /// The rows on the right that have no partner.
    pub spare: Vec<u32>,
}

/// For each row of a block, a hash of its values in all the columns. `as_words` tells the columns whose type is the
/// same wherever they are compared. The others go by their key text.
pub fn fingerprints(columns: &[(&Series, bool)], block: usize) -> Vec<u64> {
    let rows = columns.first().map_or(0, |(first, _)| (first.len() - block * BLOCK_ROWS).min(BLOCK_ROWS));
    let mut prints = vec![0; rows];
    for (series, as_words) in columns {
        let column: Column = series.block(block);
        let hash = |row: usize| match &column.data {
            _ if !column.is_valid(row) => 0x6e75_6c6c_6e75_6c6c,
            Data::Words(words) if *as_words => words[row] as u64,
            Data::Text(codes, dictionary) if !dictionary.is_empty() => {
                key::fnv1a(key::trim_fraction(dictionary.value(codes[row] as usize)))
            }
            _ => key::fnv1a(&key::text(&column.get(row))),
        };
        prints
            .iter_mut()
            .enumerate()
            .for_each(|(row, print)| *print = key::mix(key::mix(*print) ^ hash(row)).wrapping_add(1));
    }
    prints
}

/// One side's keys from row `skipped` on, each made unique by the count of its earlier repeats.
fn numbered(prints: &[u64], skipped: usize) -> (Vec<u64>, Vec<u32>) {
    let mut seen: HashMap<u64, u32> = HashMap::with_capacity(prints.len() - skipped);
    let unique = |print: &u64| {
        let repeats = seen.entry(*print).and_modify(|repeats| *repeats += 1).or_insert(0);
        print ^ key::mix((*repeats).into())
    };
    (prints[skipped..].iter().map(unique).collect(), (skipped as u32..prints.len() as u32).collect())
}

impl Series {
    /// The column as another table's times or dates, if it holds those in another form. Else it is as it was.
    pub fn like(&self, ty: &Type, zone: Zone) -> Series {
        let timely = matches!((&self.ty, ty), (Type::Date | Type::Text, Type::Time) | (Type::Text, Type::Date));
        Some(self.as_type(if timely { ty } else { &self.ty }, zone))
            .filter(|cast| !timely || cast.null_count() == self.null_count())
            .unwrap_or_else(|| self.clone())
    }

    /// Null where a value cannot be cast.
    pub fn as_type(&self, ty: &Type, zone: Zone) -> Series {
        if self.ty == *ty {
            return self.clone();
        }
        let cast = |value| Cast { zone, or_null: true }.apply(&value, ty);
        Series::from_fn(ty, self.len(), |block| Column::from_values(ty.clone(), self.block(block).values().map(cast)))
    }
}

impl Pairing {
    /// Each key is a column on the left and one on the right. With none, rows match by position.
    pub fn new(keys: &[(&Series, &Series)], rows: [usize; 2]) -> Pairing {
        let side = |side: usize| -> Vec<u64> {
            let columns: Vec<_> =
                keys.iter().map(|(left, right)| ([*left, *right][side], left.ty == right.ty)).collect();
            match columns.first() {
                Some((first, _)) => (0..first.block_count())
                    .into_par_iter()
                    .flat_map_iter(|block| fingerprints(&columns, block))
                    .collect(),
                None => vec![0; rows[side]],
            }
        };
        let (left, right) = rayon::join(|| side(0), || side(1));
        // Two builds mostly start with the same rows, and those need no join.
        let same = left.iter().zip(&right).take_while(|(left, right)| left == right).count();
        let mut partners: Vec<u32> = (0..same as u32).chain(std::iter::repeat(NONE)).take(rows[0]).collect();
        let mut taken = vec![false; rows[1] - same];
        if same < rows[0].min(rows[1]) {
            let (left, right) = rayon::join(|| numbered(&left, same), || numbered(&right, same));
            for (left, right) in frames::join(left, right) {
                (partners[left as usize], taken[right as usize - same]) = (right, true);
            }
        }
        Pairing {
            partners,
            spare: (same as u32..).zip(taken).filter(|(_, taken)| !taken).map(|(row, _)| row).collect(),
        }
    }

    /// Whether each row on the left has the row of its own number.
    pub fn keeps_places(&self) -> bool {
        self.partners.iter().copied().eq(0..self.partners.len() as u32)
    }

    /// The rows on the left that have no partner.
    pub fn unmatched(&self) -> impl Iterator<Item = u32> + Clone {
        (0..).zip(&self.partners).filter(|(_, partner)| **partner == NONE).map(|(row, _)| row)
    }

    /// A column on the right, in the order of the rows on the left. It is null where those have no partner.
    pub fn align(&self, right: &Series) -> Series {
        right.take(&self.partners)
    }

    /// The partners of one block of the rows on the left.
    pub fn block(&self, block: usize) -> &[u32] {
        &self.partners[block * BLOCK_ROWS..self.partners.len().min((block + 1) * BLOCK_ROWS)]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::value::{Type, Value};

    #[test]
    fn repeats_match_in_order_and_an_inserted_row_moves_no_other() {
        let ints: Series = Column::from_values(Type::Int, [7, 1, 2, 1, 3].map(Value::Int)).into();
        let texts: Series = Column::from_values(Type::Text, ["7", "9", "1.0", "2", "1", "1"].map(Value::text)).into();
        let pairing = Pairing::new(&[(&ints, &texts)], [5, 6]);
        assert_eq!((pairing.partners, pairing.spare), (vec![0, 2, 3, 4, NONE], vec![1, 5]));
    }
}
