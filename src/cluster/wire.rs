//! Letters as bytes. A frame has the task that it is for, its bag and its length, as u32s, and then its body. The body
//! of a letter is an Arrow IPC stream, which the scheduler never looks into.

use std::io::{self, BufRead, Write};
use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Array, ArrayRef, RecordBatch};
use arrow_ipc::CompressionType;
use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::{IpcWriteOptions, StreamWriter};
use arrow_schema::{ArrowError, DataType};
use serde::{Deserialize, Serialize};

use crate::base::diagnostic::Span;
use crate::cluster::exchange::{Channel, Exchange, Message};
use crate::matrix::arrow::array;
use crate::series::{BLOCK_ROWS, Series};
use crate::value::{Column, Data, Fault, Type, Value};

/// A letter is cut into frames of about this size.
const FRAME_BYTES: usize = 4 << 20;
const HEAD: &str = "backfold";

#[derive(Serialize, Deserialize)]
struct Head {
    tag: String,
    /// The sender, and the frame's place among its frames.
    from: (usize, usize),
    types: Vec<Type>,
    /// For each column.
    faults: Vec<Vec<SentFault>>,
}

/// Its row, its message and its place in the spec.
type SentFault = (u32, String, Option<Range<usize>>);

pub fn write_frame(out: &mut impl Write, to: usize, channel: Channel, body: &[u8]) -> io::Result<()> {
    let length = u32::try_from(body.len()).map_err(io::Error::other)?;
    out.write_all([to as u32, channel as u32, length].map(u32::to_le_bytes).as_flattened())?;
    out.write_all(body)
}

/// The task that a frame is for, and its body.
pub fn read_frame(input: &mut impl BufRead) -> io::Result<Option<(usize, Vec<u8>)>> {
    if input.fill_buf()?.is_empty() {
        return Ok(None);
    }
    let mut head = [[0; 4]; 3];
    input.read_exact(head.as_flattened_mut())?;
    let [to, _, length] = head.map(|word| u32::from_le_bytes(word) as usize);
    let mut body = vec![0; length];
    input.read_exact(&mut body).map(|()| Some((to, body)))
}

/// Whatever is held in words travels as ints, so that no bit of it is interpreted.
fn plain(ty: &Type) -> Type {
    match ty {
        Type::Bool | Type::Text => ty.clone(),
        Type::List(item) => Type::list(plain(item)),
        _ => Type::Int,
    }
}

fn decode(ty: &Type, array: &ArrayRef) -> Result<Column, ArrowError> {
    let nulls = array.nulls().cloned();
    Ok(match ty {
        Type::Bool => Column::new(Type::Bool, Data::Bits(array.as_boolean().values().clone()), nulls),
        Type::Text => {
            let texts = arrow_cast::cast(array, &DataType::Utf8View)?.as_string_view().gc();
            Column::from_codes((0..array.len() as u32).collect(), texts, nulls)
        }
        Type::List(item) => {
            let (lists, items) = (array.as_list::<i32>(), decode(item, array.as_list::<i32>().values())?);
            let list = |ends: &[i32]| Value::List((ends[0]..ends[1]).map(|item| items.get(item as usize)).collect());
            Column::new(ty.clone(), Data::Lists(lists.offsets().windows(2).map(list).collect()), nulls)
        }
        // A copy lets the frame go, which a buffer that did not shrink would otherwise keep.
        _ => Column::from_words(ty.clone(), array.as_primitive::<Int64Type>().values().to_vec(), nulls),
    })
}

fn encode(tag: &str, from: (usize, usize), columns: Vec<Column>, spec: &Span) -> Result<Vec<u8>, ArrowError> {
    let place = |fault: &Fault| {
        fault.span.as_ref().filter(|span| Arc::ptr_eq(&span.text, &spec.text)).map(|span| span.range.clone())
    };
    let faults = |column: &Column| {
        column.faults.iter().map(|(row, fault)| (*row, fault.message.clone(), place(fault))).collect()
    };
    let types = columns.iter().map(|column| column.ty.clone()).collect();
    let head = serde_json::json!(Head { tag: tag.into(), from, types, faults: columns.iter().map(faults).collect() });
    let batch = RecordBatch::try_from_iter(
        columns.into_iter().map(|column| ("", array(&Column { ty: plain(&column.ty), ..column }))),
    )?;
    let schema = batch.schema().as_ref().clone().with_metadata([(HEAD.to_string(), head.to_string())]);
    // A scheduler copies each frame many times.
    let options = IpcWriteOptions::default().try_with_compression(Some(CompressionType::ZSTD))?;
    let mut writer = StreamWriter::try_new_with_options(Vec::new(), &schema, options)?;
    writer.write(&batch)?;
    writer.into_inner()
}

/// `spec` is the text that faults point into, which all tasks have alike.
pub fn write_mail(exchange: Exchange, spec: &Span, out: &mut impl Write) -> io::Result<()> {
    let mut sent = 0;
    for Message { channel, to, tag, columns, rows } in exchange.outbox {
        let row_bytes: usize = columns.iter().map(|series| series.bytes() / series.len().max(1) + 8).sum();
        let step = (FRAME_BYTES / row_bytes).clamp(1, BLOCK_ROWS);
        for start in (rows.start..rows.end.max(rows.start + 1)).step_by(step) {
            let some = columns.iter().map(|series| series.slice(start..rows.end.min(start + step))).collect();
            write_frame(out, to, channel, &encode(&tag, (exchange.task, sent), some, spec).map_err(io::Error::other)?)?;
            sent += 1;
        }
    }
    Ok(())
}

pub fn read_mail(input: &mut impl BufRead, spec: &Span, exchange: &mut Exchange) -> io::Result<()> {
    while let Some((_, body)) = read_frame(input)? {
        let mut batches = StreamReader::try_new(&body[..], None).map_err(io::Error::other)?;
        let head: Head = serde_json::from_str(batches.schema().metadata().get(HEAD).map_or("", String::as_str))?;
        let batch = batches.next().ok_or(io::ErrorKind::UnexpectedEof)?.map_err(io::Error::other)?;
        let column = |((ty, faults), array): ((&Type, Vec<SentFault>), &ArrayRef)| {
            let fault = |(row, message, place): SentFault| {
                (row, Fault { message, span: place.map(|range| spec.at(range)) }.into())
            };
            Ok(Series::from(Column { faults: faults.into_iter().map(fault).collect(), ..decode(ty, array)? }))
        };
        let columns =
            head.types.iter().zip(head.faults).zip(batch.columns()).map(column).collect::<Result<_, ArrowError>>();
        exchange.inbox.entry(head.tag).or_default().insert(head.from, columns.map_err(io::Error::other)?);
    }
    Ok(())
}
