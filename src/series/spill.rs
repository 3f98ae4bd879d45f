//! Columns on disk.
//!
//! A column's Arrow buffers are written as they are, with no framing, so that any run of its rows is one read. The
//! files have no names: each goes with its last column, or with the process.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use arrow_array::{Array, StringViewArray};
use arrow_buffer::{ArrowNativeType, BooleanBuffer, MutableBuffer, NullBuffer, ScalarBuffer, ToByteSlice};

use super::Series;
use crate::diagnostic::{Diagnostic, Span};
use crate::lists::place_of;
use crate::value::{Column, Data, Dictionary, Fault, Type, Value};

/// Files are this long, so that their space comes back soon after their columns are done with.
const FILE_BYTES: u64 = 256 << 20;

pub struct Spill {
    folder: PathBuf,
    /// Where each of a few lanes writes next. Writes to one file would wait for each other.
    lanes: [Mutex<Option<Extent>>; 4],
}

struct Extent {
    file: Arc<File>,
    start: u64,
}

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

/// No step can go on without its data, so a failure unwinds to the command line, which reports it as any error.
fn or_stop<T>(result: io::Result<T>, what: impl FnOnce() -> String) -> T {
    result.unwrap_or_else(|error| {
        let error = Diagnostic::new(format!("cannot {}: {error}", what()));
        std::panic::resume_unwind(Box::new(
            error.help("name a folder with more room with --temp-dir, or raise --memory"),
        ))
    })
}

#[cfg(unix)]
use std::os::unix::fs::FileExt;

#[cfg(windows)]
trait FileExt: std::os::windows::fs::FileExt {
    fn read_exact_at(&self, bytes: &mut [u8], start: u64) -> io::Result<()> {
        (self.seek_read(bytes, start)? == bytes.len()).then_some(()).ok_or(io::ErrorKind::UnexpectedEof.into())
    }

    fn write_all_at(&self, bytes: &[u8], start: u64) -> io::Result<()> {
        (self.seek_write(bytes, start)? == bytes.len()).then_some(()).ok_or(io::ErrorKind::WriteZero.into())
    }
}

#[cfg(windows)]
impl FileExt for File {}

impl Spill {
    pub fn new(folder: Option<PathBuf>) -> Spill {
        Spill { folder: folder.unwrap_or_else(std::env::temp_dir), lanes: Default::default() }
    }

    pub fn file(&self) -> io::Result<File> {
        tempfile::tempfile_in(&self.folder)
    }

    fn append(&self, bytes: &[u8]) -> Extent {
        let write = || {
            let lane = &self.lanes[rayon::current_thread_index().unwrap_or(0) % self.lanes.len()];
            let mut lane = lane.lock().unwrap_or_else(PoisonError::into_inner);
            let Extent { file, start } = match lane.take().filter(|next| next.start < FILE_BYTES) {
                Some(next) => next,
                None => Extent { file: self.file()?.into(), start: 0 },
            };
            *lane = Some(Extent { file: file.clone(), start: start + bytes.len() as u64 });
            drop(lane);
            file.write_all_at(bytes, start).map(|()| Extent { file, start })
        };
        or_stop(write(), || format!("spill to {}", self.folder.display()))
    }

    fn write_faults(&self, column: &Column) -> Faults {
        let (mut messages, mut places, mut spans) =
            (vec![Value::Null; column.len()], vec![0; column.len()], Vec::new());
        for (row, fault) in &*column.faults {
            messages[*row as usize] = Value::text(&fault.message);
            places[*row as usize] = place_of(&mut spans, fault.span.clone()) as u32;
        }
        let messages = self.write(&Column::from_values(Type::Text, messages));
        Faults { messages, places: self.append(places.to_byte_slice()), spans }
    }

    pub fn write(&self, column: &Column) -> Spilled {
        let ends = |lengths: &mut dyn Iterator<Item = usize>| {
            let ends =
                lengths.scan(0, |end, length| Some(std::mem::replace(end, *end + length as u64) + length as u64));
            self.append(Vec::from_iter([0].into_iter().chain(ends)).to_byte_slice())
        };
        let (values, data, rest) = match &column.data {
            Data::Bits(bits) => (self.append(&bits.sliced()), Data::Bits(BooleanBuffer::new_unset(0)), Rest::Nothing),
            Data::Words(words) => (self.append(words.inner()), Data::Words(Vec::new().into()), Rest::Nothing),
            Data::Rows(rows) => (self.append(rows.inner()), Data::Rows(Vec::new().into()), Rest::Nothing),
            Data::Text(codes, shared) if shared.is_shared() => {
                (self.append(codes.inner()), Data::Text(Vec::new().into(), shared.clone()), Rest::Nothing)
            }
            Data::Text(codes, own) => {
                let entries = || (0..own.len()).map(|code| own.value(code));
                let rest = Rest::Entries(
                    own.len(),
                    ends(&mut entries().map(str::len)),
                    self.append(entries().collect::<String>().as_bytes()),
                );
                (self.append(codes.inner()), Data::Rows(Vec::new().into()), rest)
            }
            Data::Lists(lists) => {
                let lists = || lists.iter().map(|list| if let Value::List(items) = list { &items[..] } else { &[] });
                let item = if let Type::List(item) = &column.ty { (**item).clone() } else { Type::Null };
                let items = Rest::Items(Column::from_values(item, lists().flatten().cloned()).into());
                (ends(&mut lists().map(<[Value]>::len)), Data::Lists(Arc::default()), items)
            }
        };
        let valid = column.nulls.as_ref().map(|nulls| self.append(&nulls.inner().sliced()));
        Spilled {
            husk: Column { ty: column.ty.clone(), data, nulls: None, faults: Arc::default() },
            faults: (!column.faults.is_empty()).then(|| self.write_faults(column).into()),
            values,
            valid,
            rest,
        }
    }
}

impl Extent {
    fn read<T: ArrowNativeType>(&self, items: Range<usize>) -> ScalarBuffer<T> {
        let mut buffer = MutableBuffer::from(vec![T::default(); items.len()]);
        let start = self.start + (items.start * size_of::<T>()) as u64;
        or_stop(self.file.read_exact_at(buffer.as_slice_mut(), start), || "read a spill file".into());
        buffer.into()
    }

    fn bits(&self, rows: &Range<usize>) -> BooleanBuffer {
        BooleanBuffer::new(
            self.read::<u8>(rows.start / 8..rows.end.div_ceil(8)).into_inner(),
            rows.start % 8,
            rows.len(),
        )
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
