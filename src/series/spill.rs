//! Columns on disk.
//!
//! A column's Arrow buffers are written as they are, with no framing, so that any run of its rows is one read.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::{Array, StringViewArray};
use arrow_buffer::{BooleanBuffer, NullBuffer, ToByteSlice};

use super::Series;
use super::scratch::{Extent, Scratch, or_stop};
use crate::base::diagnostic::Span;
use crate::base::lists::place_of;
use crate::value::{Column, Data, Dictionary, Fault, Type, Value};

pub struct Spilled {
    /// The column with no rows, but with any shared dictionary.
    husk: Column,
    values: Extent,
    valid: Option<Extent>,
    rest: Rest,
    faults: Option<Box<Faults>>,
}

/// For each row its fault's message or null, and the place in `spans` of that fault's own.
struct Faults {
    messages: Spilled,
    places: Extent,
    spans: Vec<Option<Span>>,
}

enum Rest {
    Nothing,
    /// A dictionary of its own: the count of entries, where each ends, and their bytes.
    Entries(usize, Extent, Extent),
    /// The items of lists. `values` holds where each list starts, and where the last ends.
    Items(Series),
}

impl Scratch {
    fn spill_faults(&self, column: &Column) -> Faults {
        let (mut messages, mut places, mut spans) =
            (vec![Value::Null; column.len()], vec![0; column.len()], Vec::new());
        for (row, fault) in &*column.faults {
            messages[*row as usize] = Value::text(&fault.message);
            places[*row as usize] = place_of(&mut spans, fault.span.clone()) as u32;
        }
        let messages = self.spill(&Column::from_values(Type::Text, messages));
        Faults { messages, places: self.write(places.to_byte_slice()), spans }
    }

    pub fn spill(&self, column: &Column) -> Spilled {
        let ends = |lengths: &mut dyn Iterator<Item = usize>| {
            let ends =
                lengths.scan(0, |end, length| Some(std::mem::replace(end, *end + length as u64) + length as u64));
            self.write(Vec::from_iter([0].into_iter().chain(ends)).to_byte_slice())
        };
        let (values, data, rest) = match &column.data {
            Data::Bits(bits) => (self.write(&bits.sliced()), Data::Bits(BooleanBuffer::new_unset(0)), Rest::Nothing),
            Data::Words(words) => (self.write(words.inner()), Data::Words(Vec::new().into()), Rest::Nothing),
            Data::Rows(rows) => (self.write(rows.inner()), Data::Rows(Vec::new().into()), Rest::Nothing),
            Data::Text(codes, shared) if shared.is_shared() => {
                (self.write(codes.inner()), Data::Text(Vec::new().into(), shared.clone()), Rest::Nothing)
            }
            Data::Text(codes, own) => {
                let entries = || (0..own.len()).map(|code| own.value(code));
                let rest = Rest::Entries(
                    own.len(),
                    ends(&mut entries().map(str::len)),
                    self.write(entries().collect::<String>().as_bytes()),
                );
                (self.write(codes.inner()), Data::Rows(Vec::new().into()), rest)
            }
            Data::Lists(lists) => {
                let lists = || lists.iter().map(|list| if let Value::List(items) = list { &items[..] } else { &[] });
                let item = if let Type::List(item) = &column.ty { (**item).clone() } else { Type::Null };
                let items = Rest::Items(Column::from_values(item, lists().flatten().cloned()).into());
                (ends(&mut lists().map(<[Value]>::len)), Data::Lists(Arc::default()), items)
            }
        };
        let valid = column.nulls.as_ref().map(|nulls| self.write(&nulls.inner().sliced()));
        Spilled {
            husk: Column { ty: column.ty.clone(), data, nulls: None, faults: Arc::default() },
            faults: (!column.faults.is_empty()).then(|| self.spill_faults(column).into()),
            values,
            valid,
            rest,
        }
    }
}

impl Faults {
    fn read(&self, rows: Range<usize>) -> Arc<[(u32, Arc<Fault>)]> {
        let (messages, places) = (self.messages.read(rows.clone()), self.places.read::<u32>(rows));
        let fault = |row: usize| Fault {
            message: messages.get(row).to_string(),
            span: self.spans[places[row] as usize].clone(),
        };
        messages.valid().set_indices().map(|row| (row as u32, fault(row).into())).collect()
    }
}

impl Spilled {
    pub fn read(&self, rows: Range<usize>) -> Column {
        let data = match (&self.husk.data, &self.rest) {
            (_, Rest::Entries(count, ends, bytes)) => {
                // Only the entries between the least and the greatest code are read.
                let codes = self.values.read::<u32>(rows.clone());
                let (low, high) =
                    codes.iter().fold((*count as u32 - 1, 0), |(low, high), code| (low.min(*code), high.max(*code)));
                let ends = ends.read::<u64>(low as usize..high.max(low) as usize + 2);
                let bytes = bytes.read::<u8>(ends[0] as usize..ends[ends.len() - 1] as usize);
                let text = or_stop(str::from_utf8(&bytes).map_err(io::Error::other), || "read a spill file".into());
                let entries =
                    ends.windows(2).map(|entry| &text[(entry[0] - ends[0]) as usize..(entry[1] - ends[0]) as usize]);
                Data::Text(
                    codes.iter().map(|code| code - low).collect(),
                    Dictionary::from(StringViewArray::from_iter_values(entries)),
                )
            }
            (_, Rest::Items(items)) => {
                let ends = self.values.read::<u64>(rows.start..rows.end + 1);
                let items = items.slice(ends[0] as usize..ends[rows.len()] as usize);
                let list = |list: &[u64]| {
                    Value::List((list[0]..list[1]).map(|item| items.get((item - ends[0]) as usize)).collect())
                };
                Data::Lists(ends.windows(2).map(list).collect())
            }
            (Data::Bits(_), _) => Data::Bits(self.values.bits(&rows)),
            (Data::Rows(_), _) => Data::Rows(self.values.read(rows.clone())),
            (Data::Text(_, shared), _) => Data::Text(self.values.read(rows.clone()), shared.clone()),
            _ => Data::Words(self.values.read(rows.clone())),
        };
        let nulls = self.valid.as_ref().map(|valid| NullBuffer::new(valid.bits(&rows)));
        let faults = self.faults.as_ref().map(|faults| faults.read(rows)).unwrap_or_default();
        Column { faults, ..Column::new(self.husk.ty.clone(), data, nulls) }
    }
}
