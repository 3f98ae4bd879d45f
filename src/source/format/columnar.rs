//! From Arrow's many types to the language's few, for Parquet and Arrow IPC alike.

use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int32Type, Int64Type, UInt64Type};
use arrow_array::{Array, ArrayRef, RecordBatch, StringViewArray, new_null_array};
use arrow_buffer::{NullBuffer, ScalarBuffer};
use arrow_cast::cast;
use arrow_schema::extension::EXTENSION_TYPE_NAME_KEY;
use arrow_schema::{ArrowError, DataType, Field, TimeUnit};

use super::nested::{self, Found};
use super::{Raw, RawCells};
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::vectors::bounds;
use crate::log::Lines;
use crate::source::cells::{Decimals, Notes};
use crate::source::files::DataFile;
use crate::time::iso::{EpochUnit, Kind};
use crate::time::{self, DAY, Zone};
use crate::value::{Column, Data, Lists, Type, Value, canonical};

/// Runs a decoder. Damage in a file can make one panic, which is an error like any other here.
pub fn decoding<T, E: Display>(file: &DataFile, decode: impl FnOnce() -> Result<T, E>) -> Result<T> {
    let problem = match catch_unwind(AssertUnwindSafe(decode)) {
        Ok(Ok(value)) => return Ok(value),
        Ok(Err(error)) => error.to_string(),
        Err(_) => "its pages do not hold what its metadata says".into(),
    };
    let error = Diagnostic::new(format!("cannot read {}: {problem}", file.name()));
    Err(error.help("the file is cut short or damaged, or is of another format than its name or `format` says").into())
}

const UUID: &str = "arrow.uuid";

/// Whether a field holds UUIDs, or lists of them. Only this mark tells them from 16 bytes of text.
pub fn is_uuid(field: &Field) -> bool {
    field.extension_type_name() == Some(UUID)
}

pub fn as_uuid(mut field: Field) -> Field {
    field.metadata_mut().insert(EXTENSION_TYPE_NAME_KEY, UUID);
    field
}

fn uuid_text(bytes: &[u8]) -> Value {
    let Ok(bytes) = bytes.try_into() else { return Value::fault("a UUID has 16 bytes") };
    let hex = format!("{:032x}", u128::from_be_bytes(bytes));
    Value::text(&[&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-"))
}

/// `names` has each wanted column, unless the file lacks it.
pub fn raw(batch: &RecordBatch, lines: Lines, names: &[Option<&str>], file: &DataFile, zone: Zone) -> Result<Raw> {
    let mut columns = Vec::with_capacity(names.len());
    for name in names {
        columns.push(match name {
            Some(name) => cells(batch, name, zone).map_err(|error| unfit_column(error, name, file))?,
            None => RawCells::Missing,
        });
    }
    Ok(Raw { columns, ..Raw::of_lines(lines) })
}

fn unfit_column(error: ArrowError, name: &str, file: &DataFile) -> Diagnostic {
    let problem = match error {
        ArrowError::NotYetImplemented(what) => format!("it holds {what}"),
        error => error.to_string(),
    };
    Diagnostic::new(format!("cannot read the column `{name}` of {}: {problem}", file.name()))
        .help("leave it out of the spec, or convert it first")
}

fn cells(batch: &RecordBatch, name: &str, zone: Zone) -> Result<RawCells, ArrowError> {
    let mut notes = Notes::default();
    let found = nested::find(batch.schema_ref().fields(), batch.columns(), name);
    // Outside a list, a struct is no column.
    let Some(found) = found.filter(|found| found.array.as_struct_opt().is_none()) else { return Ok(RawCells::Missing) };
    let Some(column) = found_column(&found, false, zone, &mut notes)? else { return Ok(RawCells::Missing) };
    let array = found.array;
    if column.ty == Type::Float
        && array.data_type().is_decimal()
        && let Ok(digits) = cast(array, &DataType::Utf8View)
    {
        let digits = Column::from_codes((0..array.len() as u32).collect(), digits.as_string_view().clone(), None);
        return Ok(RawCells::Decimals(Decimals { nearest: column, digits }));
    }
    Ok(RawCells::Typed(column, notes))
}

/// `None` if the items of a list lack the field.
fn found_column(found: &Found<'_>, uuids: bool, zone: Zone, notes: &mut Notes) -> Result<Option<Column>, ArrowError> {
    let uuids = uuids || is_uuid(found.field);
    let column = match found.path {
        "" => Some(column(found.array, uuids, zone, notes)?),
        path => lists(found.array, path, uuids, zone, notes)?,
    };
    Ok(column.map(|column| column.masked(found.nulls.as_ref())))
}

/// The lists of an array, or with a `path` those of a field of their items. A bad item makes its list bad.
fn lists(
    array: &ArrayRef,
    path: &str,
    uuids: bool,
    zone: Zone,
    notes: &mut Notes,
) -> Result<Option<Column>, ArrowError> {
    let lists = nested::as_lists(array)?;
    let item = nested::item_of(lists.data_type()).unwrap_or_else(|| unreachable!("it is a list"));
    let found = match lists.values().as_struct_opt().filter(|_| !path.is_empty()) {
        Some(objects) => nested::find_in(objects, path),
        None => Some(Found { field: &item, array: lists.values(), nulls: None, path }),
    };
    let Some(found) = found else { return Ok(None) };
    let Some(items) = found_column(&found, uuids, zone, notes)? else { return Ok(None) };
    let ty = Type::list(items.ty.clone());
    let offsets = lists.offsets();
    if items.faults.is_empty() {
        let data = Data::Lists(Lists::new(offsets.iter().map(|offset| *offset as u64).collect(), items));
        return Ok(Some(Column::new(ty, data, lists.logical_nulls())));
    }
    let list = |row: usize| {
        let list: Vec<Value> = (offsets[row]..offsets[row + 1]).map(|item| items.get(item as usize)).collect();
        list.iter().find(|item| matches!(item, Value::Fault(_))).cloned().unwrap_or_else(|| Value::List(list.into()))
    };
    let values = (0..lists.len()).map(|row| if lists.is_valid(row) { list(row) } else { Value::Null });
    Ok(Some(Column::from_values(ty, values)))
}

fn column(array: &ArrayRef, uuids: bool, zone: Zone, notes: &mut Notes) -> Result<Column, ArrowError> {
    let nulls = array.logical_nulls();
    let by_row = |ty, value: &mut dyn FnMut(usize) -> Value| {
        let valid = |row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
        Column::from_values(ty, (0..array.len()).map(|row| if valid(row) { value(row) } else { Value::Null }))
    };
    let ints = || Ok::<_, ArrowError>(cast(array, &DataType::Int64)?.as_primitive::<Int64Type>().values().clone());
    let out_of_range = || Value::fault("the time is outside the years 1 to 9999");
    Ok(match array.data_type() {
        DataType::Null => Column::all_null(Type::Null, array.len()),
        DataType::Boolean => Column::new(Type::Bool, Data::Bits(array.as_boolean().values().clone()), nulls),
        DataType::UInt64 => {
            let words = array.as_primitive::<UInt64Type>();
            // Like digits in a text file that are too long for an int, these make their column text.
            match words.iter().flatten().any(|word| i64::try_from(word).is_err()) {
                true => by_row(Type::Text, &mut |row| Value::text(&words.value(row).to_string())),
                false => Column::new(Type::Int, Data::Words(ints()?), nulls),
            }
        }
        ty if ty.is_integer() => Column::new(Type::Int, Data::Words(ints()?), nulls),
        ty if ty.is_floating() => {
            floats(cast(array, &DataType::Float64)?.as_primitive::<Float64Type>().values(), nulls, notes)
        }
        DataType::Decimal32(_, scale)
        | DataType::Decimal64(_, scale)
        | DataType::Decimal128(_, scale)
        | DataType::Decimal256(_, scale) => {
            // By way of text, a decimal becomes the float nearest to it.
            let texts = texts(array)?;
            match *scale {
                0 if texts.iter().flatten().all(|text| text.parse::<i64>().is_ok()) => {
                    by_row(Type::Int, &mut |row| texts.value(row).parse().ok().map(Value::Int).into())
                }
                0 => by_row(Type::Text, &mut |row| Value::text(texts.value(row))),
                _ => by_row(Type::Float, &mut |row| texts.value(row).parse().ok().map(Value::float).into()),
            }
        }
        DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View | DataType::Time32(_) | DataType::Time64(_) => {
            Column::from_codes((0..array.len() as u32).collect(), texts(array)?, nulls)
        }
        DataType::Binary | DataType::LargeBinary | DataType::BinaryView | DataType::FixedSizeBinary(_) => {
            let bytes = cast(array, &DataType::LargeBinary)?;
            let text =
                |bytes| str::from_utf8(bytes).map_or_else(|_| Value::fault("its bytes are not text"), Value::text);
            by_row(Type::Text, &mut |row| {
                let bytes = bytes.as_binary::<i64>().value(row);
                if uuids { uuid_text(bytes) } else { text(bytes) }
            })
        }
        DataType::Date32 | DataType::Date64 => {
            let counts = ints()?;
            let per_day = if *array.data_type() == DataType::Date32 { 1 } else { DAY / 1000 };
            let date = |row: usize| {
                Some(counts[row].div_euclid(per_day)).filter(|date| time::RANGE.contains(&date.saturating_mul(DAY)))
            };
            by_row(Type::Date, &mut |row| date(row).map_or_else(out_of_range, Value::Date))
        }
        DataType::Timestamp(unit, stored_zone) => {
            let counts = ints()?;
            let kind = if stored_zone.is_some() || zone == Zone::UTC { Kind::Instant } else { Kind::WallClock };
            let (_, unit) = EpochUnit::ALL[thousands(*unit) as usize];
            if unit == EpochUnit::MICROSECONDS
                && kind == Kind::Instant
                && bounds(&counts)
                    .is_none_or(|all| time::RANGE.contains(all.start()) && time::RANGE.contains(all.end()))
            {
                return Ok(Column::new(Type::Time, Data::Words(counts), nulls));
            }
            by_row(Type::Time, &mut |row| {
                unit.stamp(counts[row], kind).map_or_else(out_of_range, |stamp| Value::Time(notes.locate(stamp, zone)))
            })
        }
        DataType::Duration(unit) => {
            // By way of microseconds, so that the unit changes no bit.
            let counts = ints()?;
            let per_second = 1000_i128.pow(thousands(*unit));
            by_row(Type::Float, &mut |row| {
                Value::float((i128::from(counts[row]) * 1_000_000).div_euclid(per_second) as f64 / 1e6)
            })
        }
        DataType::Dictionary(_, values) if array.as_any_dictionary().values().is_empty() => {
            column(&new_null_array(values, array.len()), uuids, zone, notes)?
        }
        DataType::Dictionary(_, values) if values.is_string() => {
            let dictionary = array.as_any_dictionary();
            let entries = texts(dictionary.values())?;
            // A null row's key can be any number.
            let last = entries.len() as u32 - 1;
            let codes = match dictionary.keys().as_primitive_opt::<Int32Type>() {
                Some(keys) => keys.values().iter().map(|key| last.min(*key as u32)).collect(),
                None => dictionary.normalized_keys().into_iter().map(|key| key as u32).collect(),
            };
            Column::from_codes(codes, entries, nulls)
        }
        DataType::Dictionary(_, values) => column(&cast(array, values)?, uuids, zone, notes)?,
        DataType::RunEndEncoded(_, values) => {
            column(&cast(array, values.data_type())?, uuids || is_uuid(values), zone, notes)?
        }
        DataType::Struct(_) => Column::from_words(Type::Object, vec![1; array.len()], nulls),
        ty if nested::item_of(ty).is_some() => {
            lists(array, "", uuids, zone, notes)?.unwrap_or_else(|| Column::all_null(Type::Null, array.len()))
        }
        other => return Err(ArrowError::NotYetImplemented(format!("values of the type {other}"))),
    })
}

fn texts(array: &ArrayRef) -> Result<StringViewArray, ArrowError> {
    // The casts are compiled with little optimisation, and each row group's dictionary comes as plain strings.
    match array.as_string_opt::<i32>() {
        Some(strings) => Ok(strings.into()),
        None => Ok(cast(array, &DataType::Utf8View)?.as_string_view().clone()),
    }
}

/// A second is 1,000 to this power of a unit.
fn thousands(unit: TimeUnit) -> u32 {
    match unit {
        TimeUnit::Second => 0,
        TimeUnit::Millisecond => 1,
        TimeUnit::Microsecond => 2,
        TimeUnit::Nanosecond => 3,
    }
}

fn floats(values: &ScalarBuffer<f64>, nulls: Option<NullBuffer>, notes: &mut Notes) -> Column {
    let is_odd = |x: &f64| x.is_nan() | (x.to_bits() == (-0.0_f64).to_bits());
    if !values.iter().fold(false, |any, x| any | is_odd(x)) {
        return Column::new(
            Type::Float,
            Data::Words(ScalarBuffer::new(values.inner().clone(), 0, values.len())),
            nulls,
        );
    }
    let is_valid = |row: usize| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
    notes.recast += (0..values.len()).filter(|row| is_odd(&values[*row]) && is_valid(*row)).count() as u64;
    let numbers = NullBuffer::from_iter(values.iter().map(|x| !x.is_nan()));
    let words = values.iter().map(|x| canonical(*x).unwrap_or_default().to_bits() as i64).collect();
    Column::from_words(Type::Float, words, nulls).masked(Some(&numbers))
}
