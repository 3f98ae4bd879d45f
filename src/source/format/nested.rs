//! The columns within Arrow's structs, lists and maps. A struct's fields are the columns `actor.id`. So are those of the
//! structs in a list, each as a list, and a map is a list of structs with the fields `key` and `value`.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, LargeListArray, ListArray, StructArray};
use arrow_buffer::NullBuffer;
use arrow_cast::cast;
use arrow_schema::{ArrowError, DataType, Field, FieldRef, Fields, Schema};

/// A column, or the list that it is a field of.
pub struct Found<'a> {
    pub field: &'a Field,
    pub array: &'a ArrayRef,
    /// Those of the structs around it.
    pub nulls: Option<NullBuffer>,
    /// What is left of the name, if that goes on into the list's items.
    pub path: &'a str,
}

struct Named {
    name: String,
    is_list_of_objects: bool,
}

/// Whether a dotted path is a field, or lies within it.
pub fn is_within(path: &str, field: &str) -> bool {
    path.strip_prefix(field).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

/// Writers name the fields of a map's entries as they like.
fn entry_fields(stored: &Fields) -> Fields {
    stored.iter().zip(["key", "value"]).map(|(field, name)| field.as_ref().clone().with_name(name)).collect()
}

pub fn item_of(ty: &DataType) -> Option<FieldRef> {
    match ty {
        DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => Some(item.clone()),
        DataType::Map(entries, _) => {
            let DataType::Struct(fields) = entries.data_type() else { return None };
            Some(Field::new_struct("item", entry_fields(fields), true).into())
        }
        _ => None,
    }
}

/// For an array of a type that has an [`item_of`].
pub fn as_lists(array: &ArrayRef) -> Result<LargeListArray, ArrowError> {
    let item = item_of(array.data_type()).ok_or(ArrowError::NotYetImplemented("no list".into()))?;
    let mut lists = array.clone();
    if let Some(map) = array.as_map_opt() {
        let entries = StructArray::try_new(entry_fields(map.entries().fields()), map.entries().columns().into(), None)?;
        lists =
            Arc::new(ListArray::try_new(item.clone(), map.offsets().clone(), Arc::new(entries), map.nulls().cloned())?);
    }
    Ok(cast(&lists, &DataType::LargeList(item))?.as_list::<i64>().clone())
}

fn add_names(fields: &Fields, prefix: &str, names: &mut Vec<Named>) {
    for field in fields {
        let name = format!("{prefix}{}", field.name());
        let items = std::iter::successors(item_of(field.data_type()), |item| item_of(item.data_type()));
        let innermost = items.last().unwrap_or_else(|| field.clone());
        let inner_fields = if let DataType::Struct(inner) = innermost.data_type() { Some(inner) } else { None };
        if !matches!(field.data_type(), DataType::Struct(_)) {
            names.push(Named { name: name.clone(), is_list_of_objects: inner_fields.is_some() });
        }
        if let Some(inner) = inner_fields {
            add_names(inner, &format!("{name}."), names);
        }
    }
}

fn all_named(schema: &Schema) -> impl Iterator<Item = Named> {
    let mut names = Vec::new();
    add_names(schema.fields(), "", &mut names);
    names.into_iter()
}

pub fn names(schema: &Schema) -> Vec<String> {
    all_named(schema).map(|named| named.name).collect()
}

/// A list comes before those within it.
pub fn lists_of_objects(schema: &Schema) -> Vec<String> {
    all_named(schema).filter(|named| named.is_list_of_objects).map(|named| named.name).collect()
}

pub fn find<'a>(fields: &'a Fields, arrays: &'a [ArrayRef], name: &'a str) -> Option<Found<'a>> {
    let in_field = |(field, array): (&'a FieldRef, &'a ArrayRef)| {
        let rest = name.strip_prefix(field.name().as_str())?;
        if rest.is_empty() {
            return Some(Found { field, array, nulls: None, path: "" });
        }
        let path = rest.strip_prefix('.')?;
        match array.as_struct_opt() {
            Some(inner) => find_in(inner, path),
            None => item_of(array.data_type()).map(|_| Found { field, array, nulls: None, path }),
        }
    };
    // A column that has the very name goes before a struct of that name, and before a list that it may lie in.
    let found = fields.iter().zip(arrays).filter_map(in_field);
    found.min_by_key(|found| !found.path.is_empty() || found.array.as_struct_opt().is_some())
}

pub fn find_in<'a>(structs: &'a StructArray, name: &'a str) -> Option<Found<'a>> {
    let found = find(structs.fields(), structs.columns(), name)?;
    Some(Found { nulls: NullBuffer::union(found.nulls.as_ref(), structs.nulls()), ..found })
}
