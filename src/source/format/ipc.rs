//! Arrow IPC, as a file (Feather) or as a stream.

use std::io::{BufReader, Read, Seek};

use arrow_array::RecordBatchReader;
use arrow_ipc::reader::{FileReader, StreamReader};
use arrow_schema::SchemaRef;

use super::columnar::decoding;
use super::{Piece, Pieces};
use crate::base::diagnostic::Result;
use crate::source::files::DataFile;

pub fn reader(file: &DataFile) -> Result<Box<dyn RecordBatchReader + Send>> {
    let mut handle = BufReader::new(file.open()?);
    let mut magic = [0; 6];
    decoding(file, || handle.read_exact(&mut magic).and_then(|()| handle.rewind()))?;
    Ok(match &magic {
        b"ARROW1" => Box::new(decoding(file, || FileReader::try_new(handle, None))?),
        _ => Box::new(decoding(file, || StreamReader::try_new(handle, None))?),
    })
}

pub fn schema(file: &DataFile) -> Result<SchemaRef> {
    Ok(reader(file)?.schema())
}

pub fn pieces(file: &DataFile) -> Result<Pieces<'_>> {
    let mut reader = reader(file)?;
    let mut next_row = 1;
    Ok(Box::new(std::iter::from_fn(move || {
        let batch = decoding(file, || reader.next().transpose()).transpose()?;
        Some(batch.map(|rows| {
            let first_row = next_row;
            next_row += rows.num_rows() as u64;
            Piece::Batch { rows, first_row }
        }))
    })))
}
