//! Messages as bytes. A frame has the task that it is for, its channel and its length, as u32s, and then its body. The
//! body of a message's frame is an Arrow IPC stream, which the scheduler never looks into.

use std::io::{self, BufRead, Write};
use std::ops::Range;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_ipc::CompressionType;
use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::{IpcWriteOptions, StreamWriter};
use arrow_schema::ArrowError;
use serde::{Deserialize, Serialize};

use super::exchange::{Channel, Exchange, FrameId, Message};
use super::narrow::{self, Packed, Packing};
use crate::base::diagnostic::Span;
use crate::series::Series;
use crate::series::memory_pool::MemoryPool;
use crate::source::intern::SharedDictionary;
use crate::value::{Column, Fault, FaultKind, Type};

/// A message is cut into frames of about this size before they are packed. Each has its own dictionaries.
const FRAME_BYTES: usize = 32 << 20;
/// Where a [`BodyHeader`] stands in the metadata of the stream's schema.
const HEADER_KEY: &str = "backfold";

/// Writes a struct as a JSON array of its fields, listed in their order. A derived `Deserialize` reads it.
macro_rules! serialize_as_array {
    ($name:ident: $($field:ident),+) => {
        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                let $name { $($field),+ } = self;
                serde::Serialize::serialize(&($($field),+), serializer)
            }
        }
    };
}
pub(super) use serialize_as_array;

pub struct TaskFrame {
    /// The task that it is for.
    pub to: usize,
    pub body: Vec<u8>,
}

/// All that a body's Arrow arrays do not say.
#[derive(Serialize, Deserialize)]
struct BodyHeader {
    tag: String,
    from: FrameId,
    columns: Vec<ColumnHeader>,
}

#[derive(Serialize, Deserialize)]
struct ColumnHeader {
    ty: Type,
    packing: Packing,
    faults: Vec<SentFault>,
}

#[derive(Deserialize)]
struct SentFault {
    row: u32,
    message: String,
    /// Its place in the spec.
    range: Option<Range<usize>>,
    kind: FaultKind,
}

serialize_as_array!(SentFault: row, message, range, kind);

impl SentFault {
    fn new(row: u32, fault: &Fault, spec: &Span) -> SentFault {
        let in_spec = fault.span.as_ref().filter(|span| Arc::ptr_eq(&span.text, &spec.text));
        SentFault {
            row,
            message: fault.message.clone(),
            range: in_spec.map(|span| span.range.clone()),
            kind: fault.kind,
        }
    }

    fn received(self, spec: &Span) -> (u32, Arc<Fault>) {
        let fault = Fault { message: self.message, span: self.range.map(|range| spec.at(range)), kind: self.kind };
        (self.row, Arc::new(fault))
    }
}

pub fn write_frame(out: &mut impl Write, to: usize, channel: Channel, body: &[u8]) -> io::Result<()> {
    let length = u32::try_from(body.len()).map_err(io::Error::other)?;
    out.write_all([to as u32, channel as u32, length].map(u32::to_le_bytes).as_flattened())?;
    out.write_all(body)
}

/// `None` at the end of the input.
pub fn read_frame(input: &mut impl BufRead) -> io::Result<Option<TaskFrame>> {
    if input.fill_buf()?.is_empty() {
        return Ok(None);
    }
    let mut head = [[0; 4]; 3];
    input.read_exact(head.as_flattened_mut())?;
    let [to, _channel, length] = head.map(|word| u32::from_le_bytes(word) as usize);
    let mut body = vec![0; length];
    input.read_exact(&mut body)?;
    Ok(Some(TaskFrame { to, body }))
}

fn encode_body(tag: &str, from: FrameId, columns: Vec<Column>, spec: &Span) -> Result<Vec<u8>, ArrowError> {
    let mut header = BodyHeader { tag: tag.into(), from, columns: Vec::new() };
    let mut arrays = Vec::new();
    for column in columns {
        let ty = column.ty.clone();
        let faults = column.faults.iter().map(|(row, fault)| SentFault::new(*row, fault, spec)).collect();
        let Packed { array, packing } = narrow::pack(column);
        header.columns.push(ColumnHeader { ty, packing, faults });
        arrays.push(("", array));
    }
    let batch = RecordBatch::try_from_iter(arrays)?;
    let metadata = [(HEADER_KEY.to_string(), serde_json::json!(header).to_string())];
    let schema = batch.schema().as_ref().clone().with_metadata(metadata);
    // A scheduler copies each frame many times.
    let options = IpcWriteOptions::default()
        .try_with_compression(Some(CompressionType::ZSTD))?
        .try_with_compression_level(Some(1))?;
    let mut writer = StreamWriter::try_new_with_options(Vec::new(), &schema, options)?;
    writer.write(&batch)?;
    writer.into_inner()
}

/// `spec` is the text that faults point into, which all tasks have alike.
pub fn write_outbox(exchange: Exchange, spec: &Span, out: &mut impl Write) -> io::Result<()> {
    let mut frame = FrameId { sender: exchange.task, sequence: 0 };
    for Message { channel, to, tag, columns, rows } in exchange.outbox {
        let row_bytes: usize = columns.iter().map(|series| series.bytes() / series.len().max(1) + 8).sum();
        let frame_rows = (FRAME_BYTES / row_bytes).min(MemoryPool::current().fitting(2 * row_bytes)).max(1);
        // A message with no rows still takes a frame, which tells its types.
        for start in (rows.start..rows.end.max(rows.start + 1)).step_by(frame_rows) {
            let slices = columns.iter().map(|series| series.slice(start..rows.end.min(start + frame_rows))).collect();
            let body = encode_body(&tag, frame, slices, spec).map_err(io::Error::other)?;
            write_frame(out, to, channel, &body)?;
            frame.sequence += 1;
        }
    }
    Ok(())
}

/// The frames' strings come to share one dictionary, so that only codes move from here on.
pub fn read_inbox(input: &mut impl BufRead, spec: &Span, exchange: &mut Exchange) -> io::Result<()> {
    let dictionary = SharedDictionary::default();
    let room = MemoryPool::current().for_interning().into();
    while let Some(TaskFrame { body, .. }) = read_frame(input)? {
        let mut batches = StreamReader::try_new(&body[..], None).map_err(io::Error::other)?;
        let header: BodyHeader =
            serde_json::from_str(batches.schema().metadata().get(HEADER_KEY).map_or("", String::as_str))?;
        let batch = batches.next().ok_or(io::ErrorKind::UnexpectedEof)?.map_err(io::Error::other)?;
        let mut columns = Vec::with_capacity(header.columns.len());
        for (ColumnHeader { ty, packing, faults }, array) in header.columns.into_iter().zip(batch.columns()) {
            let faults = faults.into_iter().map(|fault| fault.received(spec)).collect();
            let column = narrow::unpack(&ty, Packed { array: array.clone(), packing }).map_err(io::Error::other)?;
            columns.push(Series::from(dictionary.intern(Column { faults, ..column }, &room)));
        }
        exchange.inbox.entry(header.tag).or_default().insert(header.from, columns);
    }
    dictionary.finish();
    Ok(())
}
