//! A call's body, within its limits.

use std::io::Read;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::Request;
use axum::http::{StatusCode, header};
use encoding_rs_io::DecodeReaderBytesBuilder;
use futures_util::StreamExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::posted;
use super::reply::Refused;

const MOST_BYTES: usize = 16 << 20;
const MOST_ROWS: usize = 250_000;
/// A body that is refused is still read this far, since most clients hear nothing until they have sent it.
const MOST_READ: usize = 4 * MOST_BYTES;
/// How long a client may take to send its headers, to send its body, or to take any of a reply.
pub const PATIENCE: Duration = Duration::from_secs(30);

/// JSON Lines.
pub struct Posted {
    text: Vec<u8>,
    /// The lines that hold anything, each with its number.
    lines: Vec<(u64, Range<usize>)>,
    _room: OwnedSemaphorePermit,
}

fn too_large(limit: &str) -> Refused {
    Refused::new(
        StatusCode::PAYLOAD_TOO_LARGE,
        format!("the body is past the limit of {limit}"),
        "send fewer rows at a time",
    )
}

fn unreadable(error: impl std::fmt::Display) -> Refused {
    Refused::new(StatusCode::BAD_REQUEST, format!("cannot read the body: {error}"), "send it again")
}

/// The bytes, with a permit of `room` for each.
async fn gather(body: Body, room: &Arc<Semaphore>) -> Result<(Vec<u8>, OwnedSemaphorePermit), Refused> {
    let take =
        |bytes: usize| room.clone().try_acquire_many_owned(bytes as u32).map_err(|_| Refused::busy("bodies in hand"));
    let (mut chunks, mut read, mut taken) = (body.into_data_stream(), 0, take(0).map(|held| (Vec::new(), held)));
    while let Some(chunk) = chunks.next().await.filter(|_| read <= MOST_READ) {
        let chunk = chunk.map_err(unreadable)?;
        read += chunk.len();
        taken = if read > MOST_BYTES { Err(too_large("16 MiB")) } else { taken }.and_then(|(mut bytes, mut held)| {
            held.merge(take(chunk.len())?);
            bytes.extend_from_slice(&chunk);
            Ok((bytes, held))
        });
    }
    taken
}

impl Posted {
    pub async fn read(request: Request, room: &Arc<Semaphore>) -> Result<Posted, Refused> {
        let (head, body) = request.into_parts();
        let stated = head.headers.get(header::CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse().ok());
        let most = if head.headers.contains_key(header::EXPECT) { MOST_BYTES } else { MOST_READ };
        if stated.is_some_and(|stated: usize| stated > most) {
            return Err(too_large("16 MiB"));
        }
        let slow = |_| {
            Refused::new(
                StatusCode::REQUEST_TIMEOUT,
                "the body took over 30 s to arrive",
                "send whole batches, not an open stream",
            )
        };
        let (bytes, held) = tokio::time::timeout(PATIENCE, gather(body, room)).await.map_err(slow)??;
        if head.headers.get(header::CONTENT_ENCODING).is_some_and(|encoding| encoding != "identity") {
            return Err(Refused::new(
                StatusCode::UNSUPPORTED_MEDIA_TYPE,
                "the body is compressed",
                "send plain JSON Lines",
            ));
        }
        let (mut decoder, mut text) = (
            DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(&bytes[..]),
            Vec::with_capacity(bytes.len()),
        );
        decoder.read_to_end(&mut text).map_err(unreadable)?;
        let lines = Vec::from_iter(posted::lines(&text).take(MOST_ROWS + 1));
        if lines.first().is_some_and(|(_, first)| posted::opens_a_document(&text[first.clone()])) {
            let error = "expected one JSON object a line, found one document for the whole body";
            return Err(Refused::new(
                StatusCode::BAD_REQUEST,
                error,
                "write each row on a line of its own, with no list around them",
            ));
        }
        if lines.len() > MOST_ROWS { Err(too_large("250,000 rows")) } else { Ok(Posted { text, lines, _room: held }) }
    }

    pub fn rows(&self) -> usize {
        self.lines.len()
    }

    pub fn lines(&self, from: usize, count: usize) -> Vec<(u64, &[u8])> {
        self.lines[from..].iter().take(count).map(|(number, range)| (*number, &self.text[range.clone()])).collect()
    }
}
