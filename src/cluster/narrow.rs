//! A column in as few bytes as it takes: text with its dictionary, and ints and times as their distances from the least
//! or, where they ascend, from the one before.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{ArrowPrimitiveType, UInt8Type, UInt16Type, UInt32Type};
use arrow_array::{Array, ArrayRef, PrimitiveArray};
use arrow_buffer::ArrowNativeType;
use arrow_schema::{ArrowError, DataType};
use serde::{Deserialize, Serialize};

use crate::matrix::exact;
use crate::value::{Column, Data, Type};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Packing {
    AsItIs,
    AboveLeast(i64),
    /// With the first word.
    Steps(i64),
}

pub struct Packed {
    pub array: ArrayRef,
    pub packing: Packing,
}

fn narrowed<T: ArrowPrimitiveType>(distances: &[u64], column: &Column) -> ArrayRef {
    let values = distances.iter().map(|distance| T::Native::usize_as(*distance as usize)).collect();
    Arc::new(PrimitiveArray::<T>::new(values, column.nulls.clone()))
}

fn widened<T: ArrowPrimitiveType>(array: &ArrayRef) -> Vec<i64> {
    array.as_primitive::<T>().values().iter().map(|distance| distance.as_usize() as i64).collect()
}

/// Faults become null.
pub fn pack(column: Column) -> Packed {
    pack_words(&column).unwrap_or_else(|| Packed { array: exact::to_coded_array(column), packing: Packing::AsItIs })
}

fn pack_words(column: &Column) -> Option<Packed> {
    let Data::Words(words) = &column.data else { return None };
    let least = *column.present(words).iter().min().filter(|_| column.ty != Type::Float)?;
    let has_steps = column.nulls.is_none() && words.is_sorted();
    let distances: Vec<u64> = if has_steps {
        [0].into_iter().chain(words.windows(2).map(|pair| pair[1].abs_diff(pair[0]))).collect()
    } else {
        let distance = |(row, word): (usize, &i64)| if column.is_valid(row) { word.abs_diff(least) } else { 0 };
        words.iter().enumerate().map(distance).collect()
    };
    let array = match distances.iter().max()? {
        0..0x100 => narrowed::<UInt8Type>(&distances, column),
        0x100..0x1_0000 => narrowed::<UInt16Type>(&distances, column),
        0x1_0000..0x1_0000_0000 => narrowed::<UInt32Type>(&distances, column),
        _ => return None,
    };
    Some(Packed { array, packing: if has_steps { Packing::Steps(least) } else { Packing::AboveLeast(least) } })
}

pub fn unpack(ty: &Type, Packed { array, packing }: Packed) -> Result<Column, ArrowError> {
    let (Packing::AboveLeast(mut base) | Packing::Steps(mut base)) = packing else {
        return exact::from_array(ty, &array);
    };
    let mut words = match array.data_type() {
        DataType::UInt8 => widened::<UInt8Type>(&array),
        DataType::UInt16 => widened::<UInt16Type>(&array),
        _ => widened::<UInt32Type>(&array),
    };
    for word in &mut words {
        *word += base;
        if let Packing::Steps(_) = packing {
            base = *word;
        }
    }
    Ok(Column::from_words(ty.clone(), words, array.nulls().cloned()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::value::Value;

    #[test]
    fn words_come_back_from_the_fewest_bytes_that_hold_their_distances() {
        let cases: [(&[Option<i64>], DataType); 7] = [
            (&[Some(1 << 50), None, Some((1 << 50) - 255)], DataType::UInt8),
            (&[Some(-1), Some(255), Some(0)], DataType::UInt16),
            (&[Some(i64::MAX - 400), Some(i64::MAX - 200), Some(i64::MAX)], DataType::UInt8),
            (&[Some(7), Some(0), Some(u32::MAX.into())], DataType::UInt32),
            (&[Some(i64::MIN), Some(i64::MAX)], DataType::Int64),
            (&[None], DataType::Int64),
            (&[], DataType::Int64),
        ];
        for (words, narrow_type) in cases {
            let values = Vec::from_iter(words.iter().map(|word| Value::from(word.map(Value::Int))));
            let packed = pack(Column::from_values(Type::Int, values.clone()));
            assert_eq!(*packed.array.data_type(), narrow_type);
            assert_eq!(Vec::from_iter(unpack(&Type::Int, packed).unwrap().values()), values);
        }
    }
}
