//! Matches the rows of two tables by key, and among rows of one key by order of occurrence.
//!
//! Keys are joined as 64-bit fingerprints, a partition at a time. Two keys that share one are taken for repeats of
//! each other, and if that pairs the wrong rows, the key columns show up as changed.

use hashbrown::HashMap;

use super::frames;
use crate::base::parallel::par_map;
use crate::expr::Cast;
use crate::series::memory_pool::MemoryPool;
use crate::series::reorder::Gather;
use crate::series::{self, MOST_PARTS, Marks, Series};
use crate::time::Zone;
use crate::value::{Column, NONE, Type, key};

pub struct Pairing {
    /// For each row on the left, its row on the right or [`NONE`].
    partners: Gather,
    /// For each row on the right, whether it has no partner.
    pub spare: Series,
    pub paired: usize,
    /// Whether each row on the left has the row of its own number.
    pub keeps_places: bool,
}

/// See [`key::fingerprints`].
pub fn fingerprints(columns: &[(&Series, bool)], block: usize) -> Vec<u64> {
    let columns: Vec<(Column, bool)> =
        columns.iter().map(|(series, as_words)| (series.block(block), *as_words)).collect();
    key::fingerprints(&columns, columns.first().map_or(0, |(first, _)| first.len()))
}

/// One side's keys, each made unique by the count of its earlier repeats, and their places.
fn numbered(prints: &Column) -> (Vec<u64>, Vec<u32>) {
    let mut seen: HashMap<i64, u32> = HashMap::with_capacity(prints.len());
    let unique = |print: &i64| {
        *print as u64 ^ key::mix((*seen.entry(*print).and_modify(|repeats| *repeats += 1).or_insert(0)).into())
    };
    (prints.words().iter().map(unique).collect(), (0..prints.len() as u32).collect())
}

impl Series {
    /// The column as another table's times or dates, if it holds those in another form. Else it is as it was.
    pub fn like(&self, ty: &Type, zone: Zone) -> Series {
        let timely = matches!((&self.ty, ty), (Type::Date | Type::Text, Type::Time) | (Type::Text, Type::Date));
        timely
            .then(|| self.as_type(ty, zone))
            .filter(|cast| cast.null_count() == self.null_count())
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

/// The partners and the spare rows, from each side's fingerprints.
fn join(prints: [Series; 2]) -> (Series, Series) {
    let parts = (prints[0].len() + prints[1].len()).div_ceil(MemoryPool::current().sized(1 << 17)).clamp(1, MOST_PARTS);
    let [(left, left_way), (right, right_way)] = prints.map(|prints| {
        let route = |_, prints: Vec<Column>| {
            prints[0].words().iter().map(|print| (*print as u64 % parts as u64) as u32).collect()
        };
        let partitioner = series::Partitioner { partitions: parts, keys: 1, assign: &route };
        series::scatter_with_routing(vec![prints.clone(), Series::numbers(prints.len())], partitioner)
    });
    let part = |(left, right): (series::Scattered, series::Scattered)| {
        let mut partners = vec![NONE; left.rows];
        let mut spare = vec![true; right.rows];
        let numbers = right.columns[1].load();
        for (left, right) in frames::join(numbered(&left.columns[0].load()), numbered(&right.columns[0].load())) {
            (partners[left as usize], spare[right as usize]) = (numbers.numbers()[right as usize], false);
        }
        (Column::from_rows(partners).into(), Column::from_bits(spare.into()).into())
    };
    let (partners, spare) = par_map(left.into_iter().zip(right), part).into_iter().unzip();
    (left_way.gather(&Type::Int, partners), right_way.gather(&Type::Bool, spare))
}

impl Pairing {
    /// Each key is a column on the left and one on the right. With none, rows match by position.
    pub fn new(keys: &[(&Series, &Series)], rows: [usize; 2]) -> Pairing {
        let side = |side: usize| {
            let columns: Vec<_> =
                keys.iter().map(|(left, right)| ([*left, *right][side], left.ty == right.ty)).collect();
            let block = |block| {
                Column::from_words(
                    Type::Int,
                    fingerprints(&columns, block).into_iter().map(|print| print as i64).collect(),
                    None,
                )
            };
            Series::from_fn(&Type::Int, if keys.is_empty() { 0 } else { rows[side] }, block)
        };
        let prints = [side(0), side(1)];
        let shared = rows[0].min(rows[1]);
        // Where one table is the start of the other, no join is needed.
        let alike = prints[0]
            .blocks()
            .zip(prints[1].blocks())
            .all(|(a, b)| a.words().iter().zip(b.words()).all(|(a, b)| a == b));
        let (partners, spare) = match alike {
            true => (
                Series::from_fn(&Type::Int, rows[0], |block| {
                    Column::from_rows(
                        Series::span(block, rows[0]).map(|row| if row < shared { row as u32 } else { NONE }).collect(),
                    )
                }),
                Series::from_fn(&Type::Bool, rows[1], |block| {
                    Column::from_bits(Series::span(block, rows[1]).map(|row| row >= shared).collect())
                }),
            ),
            false => join(prints),
        };
        let in_place = |block: usize| {
            partners.block(block).numbers().iter().map(|row| *row as usize).eq(Series::span(block, rows[0]))
        };
        let paired = rows[1] - Marks::where_true(&spare).count;
        let keeps_places = (0..partners.block_count()).all(in_place);
        Pairing { partners: Gather::new(partners, rows[1]), spare, paired, keeps_places }
    }

    /// For each row on the left, its row on the right.
    pub fn partners(&self) -> impl Iterator<Item = Option<u32>> {
        self.partners
            .picks
            .blocks()
            .flat_map(|block| Vec::from_iter(block.numbers().iter().map(|row| Some(*row).filter(|row| *row != NONE))))
    }

    pub fn partner(&self, row: usize) -> Option<usize> {
        self.partners.picks.value(row).word().map(|row| row as usize)
    }

    /// The rows on the left that have no partner.
    pub fn unmatched(&self) -> impl Iterator<Item = u32> {
        (0..).zip(self.partners()).filter(|(_, partner)| partner.is_none()).map(|(row, _)| row)
    }

    /// Which rows of one block on the left have a partner.
    pub fn matched(&self, block: usize) -> arrow_buffer::BooleanBuffer {
        let partners = self.partners.picks.block(block);
        let partners = partners.numbers();
        arrow_buffer::BooleanBuffer::collect_bool(partners.len(), |row| partners[row] != NONE)
    }

    /// A column on the right, in the order of the rows on the left. It is null where those have no partner.
    pub fn align(&self, right: &Series) -> Series {
        if self.keeps_places && self.paired == right.len() { right.clone() } else { self.partners.apply(right) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::value::Value;

    #[test]
    fn repeats_match_in_order_and_an_inserted_row_moves_no_other() {
        for grain in [None, Some(2)] {
            MemoryPool::new(0, None).with_grain(grain).pool(1).build().unwrap().install(|| {
                let ints: Series = Column::from_values(Type::Int, [7, 1, 2, 1, 3].map(Value::Int)).into();
                let texts: Series =
                    Column::from_values(Type::Text, ["7", "9", "1.0", "2", "1", "1"].map(Value::text)).into();
                let pairing = Pairing::new(&[(&ints, &texts)], [5, 6]);
                assert!(
                    pairing.partners().eq([Some(0), Some(2), Some(3), Some(4), None])
                        && pairing.spare.true_rows().eq([1, 5])
                );
            });
        }
    }
}
