//! A column of any type as an Arrow array from which it comes back with every bit, given that type. Faults become null.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Int64Type, UInt32Type};
use arrow_array::{Array, ArrayRef, DictionaryArray, UInt32Array};
use arrow_schema::{ArrowError, DataType};

use super::arrow::array;
use crate::value::{Column, Data, Lists, Type};

/// Whatever is held in words travels as ints, so that no bit of it is interpreted.
fn with_plain_type(column: Column) -> Column {
    match (&column.ty, &column.data) {
        (Type::Bool | Type::Text, _) => column,
        (_, Data::Lists(lists)) => {
            let lists = lists.map_items(with_plain_type);
            let item = lists.items().ty;
            Column::from_lists(lists, item, column.nulls)
        }
        _ => Column { ty: Type::Int, ..column },
    }
}

pub fn to_array(column: Column) -> ArrayRef {
    array(&with_plain_type(column))
}

/// The same, but a column of text keeps its dictionary.
pub fn to_coded_array(column: Column) -> ArrayRef {
    let column = column.compact();
    let Data::Text(codes, dictionary) = &column.data else { return to_array(column) };
    Arc::new(DictionaryArray::new(UInt32Array::new(codes.clone(), column.nulls.clone()), Arc::new(dictionary.gc())))
}

pub fn from_array(ty: &Type, array: &ArrayRef) -> Result<Column, ArrowError> {
    let nulls = array.nulls().cloned();
    Ok(match ty {
        Type::Bool => Column::new(Type::Bool, Data::Bits(array.as_boolean().values().clone()), nulls),
        Type::Text if let Some(coded) = array.as_dictionary_opt::<UInt32Type>() => {
            Column::from_codes(coded.keys().values().to_vec().into(), coded.values().as_string_view().gc(), nulls)
        }
        Type::Text => {
            let texts = arrow_cast::cast(array, &DataType::Utf8View)?.as_string_view().gc();
            Column::from_codes((0..array.len() as u32).collect(), texts, nulls)
        }
        Type::List(item) => {
            let lists = array.as_list::<i32>();
            let items = from_array(item, lists.values())?;
            let offsets = lists.offsets().iter().map(|offset| *offset as u64).collect();
            Column::from_lists(Lists::new(offsets, items), (**item).clone(), nulls)
        }
        // A copy lets the message go, which a buffer that did not shrink would otherwise keep.
        _ => Column::from_words(ty.clone(), array.as_primitive::<Int64Type>().values().to_vec(), nulls),
    })
}
