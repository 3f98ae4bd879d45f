//! Columns on disk.
//!
//! A column's Arrow buffers are written as they are, with no framing, so that any run of its rows is one read.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::builder::StringViewBuilder;
use arrow_buffer::{NullBuffer, ToByteSlice};

use super::Series;
use super::scratch::{Extent, Scratch, or_stop};
use crate::base::diagnostic::Span;
use crate::base::lists::place_of;
use crate::value::{Column, Data, Dictionary, Fault, FaultKind, Lists, Type, Value};

pub struct Spilled {
    ty: Type,
    data: SpilledData,
    valid: Option<Extent>,
    faults: Option<Box<SpilledFaults>>,
}

enum SpilledData {
    Bits(Extent),
    Words(Extent),
    Rows(Extent),
    /// The dictionary stays in memory.
    SharedText {
        codes: Extent,
        dictionary: Dictionary,
    },
    /// Each row's string, so that a run of rows is a run of bytes.
    OwnText {
        offsets: Extent,
        bytes: Extent,
    },
    Lists {
        offsets: Extent,
        items: Series,
    },
}

struct SpilledFaults {
    /// For each row, its fault's message or null.
    messages: Spilled,
    /// For each row, the place of its fault's site in `sites`.
    site_places: Extent,
    sites: Vec<FaultSite>,
}

/// What many faults share.
#[derive(PartialEq)]
struct FaultSite {
    span: Option<Span>,
    kind: FaultKind,
}

/// Writes where each of some runs starts, and where the last ends.
fn write_offsets(scratch: &Scratch, lengths: impl Iterator<Item = usize>) -> Extent {
    let mut offsets = Vec::with_capacity(lengths.size_hint().0 + 1);
    let mut end = 0_u64;
    offsets.push(end);
    for length in lengths {
        end += length as u64;
        offsets.push(end);
    }
    scratch.write(offsets.to_byte_slice())
}

impl Spilled {
    pub fn write(scratch: &Scratch, column: &Column) -> Spilled {
        let data = SpilledData::write(scratch, column);
        let valid = column.nulls.as_ref().map(|nulls| scratch.write(&nulls.inner().sliced()));
        let faults = (!column.faults.is_empty()).then(|| SpilledFaults::write(scratch, column).into());
        Spilled { ty: column.ty.clone(), data, valid, faults }
    }

    pub fn read(&self, rows: Range<usize>) -> Column {
        let data = self.data.read(rows.clone());
        let nulls = self.valid.as_ref().map(|valid| NullBuffer::new(valid.bits(&rows)));
        let faults = self.faults.as_ref().map(|faults| faults.read(rows)).unwrap_or_default();
        Column { faults, ..Column::new(self.ty.clone(), data, nulls) }
    }
}

impl SpilledData {
    fn write(scratch: &Scratch, column: &Column) -> SpilledData {
        match &column.data {
            Data::Bits(bits) => SpilledData::Bits(scratch.write(&bits.sliced())),
            Data::Words(words) => SpilledData::Words(scratch.write(words.inner())),
            Data::Rows(rows) => SpilledData::Rows(scratch.write(rows.inner())),
            Data::Text(codes, dictionary) if dictionary.is_shared() => {
                SpilledData::SharedText { codes: scratch.write(codes.inner()), dictionary: dictionary.clone() }
            }
            Data::Text(codes, dictionary) => {
                let text = |(row, code): (usize, &u32)| {
                    if column.is_valid(row) { dictionary.value(*code as usize) } else { "" }
                };
                let texts = Vec::from_iter(codes.iter().enumerate().map(text));
                let offsets = write_offsets(scratch, texts.iter().map(|text| text.len()));
                SpilledData::OwnText { offsets, bytes: scratch.write(texts.concat().as_bytes()) }
            }
            Data::Lists(lists) => {
                SpilledData::Lists { offsets: write_offsets(scratch, lists.lengths()), items: lists.items().into() }
            }
        }
    }

    fn read(&self, rows: Range<usize>) -> Data {
        match self {
            SpilledData::Bits(bits) => Data::Bits(bits.bits(&rows)),
            SpilledData::Words(words) => Data::Words(words.read(rows)),
            SpilledData::Rows(numbers) => Data::Rows(numbers.read(rows)),
            SpilledData::SharedText { codes, dictionary } => Data::Text(codes.read(rows), dictionary.clone()),
            SpilledData::OwnText { offsets, bytes } => read_text(&offsets.read(rows.start..rows.end + 1), bytes),
            SpilledData::Lists { offsets, items } => {
                let offsets = offsets.read::<u64>(rows.start..rows.end + 1);
                let first = offsets[0];
                let items = items.slice(first as usize..offsets[rows.len()] as usize);
                Data::Lists(Lists::new(offsets.iter().map(|offset| offset - first).collect(), items))
            }
        }
    }
}

/// The strings between some offsets, as views of the bytes that are read.
fn read_text(offsets: &[u64], bytes: &Extent) -> Data {
    let first = offsets[0];
    let mut entries = StringViewBuilder::with_capacity(offsets.len() - 1);
    let block =
        entries.append_block(bytes.read::<u8>(first as usize..offsets[offsets.len() - 1] as usize).into_inner());
    for ends in offsets.windows(2) {
        let appended = entries.try_append_view(block, (ends[0] - first) as u32, (ends[1] - ends[0]) as u32);
        or_stop(appended.map_err(io::Error::other), || "read a spill file".into());
    }
    Data::Text((0..offsets.len() as u32 - 1).collect(), entries.finish().into())
}

impl SpilledFaults {
    fn write(scratch: &Scratch, column: &Column) -> SpilledFaults {
        let mut messages = vec![Value::Null; column.len()];
        let mut site_places = vec![0; column.len()];
        let mut sites = Vec::new();
        for (row, fault) in &*column.faults {
            messages[*row as usize] = Value::text(&fault.message);
            site_places[*row as usize] =
                place_of(&mut sites, FaultSite { span: fault.span.clone(), kind: fault.kind }) as u32;
        }
        let messages = Spilled::write(scratch, &Column::from_values(Type::Text, messages));
        SpilledFaults { messages, site_places: scratch.write(site_places.to_byte_slice()), sites }
    }

    fn read(&self, rows: Range<usize>) -> Arc<[(u32, Arc<Fault>)]> {
        let messages = self.messages.read(rows.clone());
        let site_places = self.site_places.read::<u32>(rows);
        let fault = |row: usize| {
            let site = &self.sites[site_places[row] as usize];
            Fault { message: messages.get(row).to_string(), span: site.span.clone(), kind: site.kind }
        };
        messages.valid().set_indices().map(|row| (row as u32, fault(row).into())).collect()
    }
}
