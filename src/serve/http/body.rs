//! A call's body, within its limits.

use std::io::Read;
use std::ops::Range;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::Request;
use axum::http::{HeaderMap, StatusCode, header};
use encoding_rs_io::DecodeReaderBytesBuilder;
use futures_util::StreamExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::CLIENT_TIMEOUT;
use super::reply::Refused;
use crate::serve::posted;

const MOST_BYTES: usize = 16 << 20;
const MOST_ROWS: usize = 250_000;
/// A body that is refused is still read this far, since most clients hear nothing until they have sent it.
const MOST_READ: usize = 4 * MOST_BYTES;

/// A body that has arrived whole.
pub struct JsonLines {
    text: Vec<u8>,
    /// The lines that hold anything, each with its number.
    lines: Vec<(u64, Range<usize>)>,
    _room: OwnedSemaphorePermit,
}

/// Bytes, with a permit for each.
struct Received {
    bytes: Vec<u8>,
    room: OwnedSemaphorePermit,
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

fn too_slow() -> Refused {
    Refused::new(
        StatusCode::REQUEST_TIMEOUT,
        "the body took over 30 s to arrive",
        "send whole batches, not an open stream",
    )
}

fn reserve(room: &Arc<Semaphore>, bytes: usize) -> Result<OwnedSemaphorePermit, Refused> {
    room.clone().try_acquire_many_owned(bytes as u32).map_err(|_| Refused::busy("bodies in hand"))
}

impl Received {
    fn empty(room: &Arc<Semaphore>) -> Result<Received, Refused> {
        Ok(Received { bytes: Vec::new(), room: reserve(room, 0)? })
    }

    fn with(mut self, chunk: &[u8], room: &Arc<Semaphore>) -> Result<Received, Refused> {
        self.room.merge(reserve(room, chunk.len())?);
        self.bytes.extend_from_slice(chunk);
        Ok(self)
    }
}

/// Once the body is refused its bytes are dropped, and the rest is only read, up to [`MOST_READ`].
async fn receive(body: Body, room: &Arc<Semaphore>) -> Result<Received, Refused> {
    let mut chunks = body.into_data_stream();
    let mut read = 0;
    let mut received = Received::empty(room);
    while let Some(chunk) = chunks.next().await {
        if read > MOST_READ {
            break;
        }
        let chunk = chunk.map_err(unreadable)?;
        read += chunk.len();
        received = if read > MOST_BYTES {
            Err(too_large("16 MiB"))
        } else {
            received.and_then(|received| received.with(&chunk, room))
        };
    }
    received
}

/// Refuses at once a body that would not be read to its end, or that its client waits for leave to send.
fn check_stated_length(headers: &HeaderMap) -> Result<(), Refused> {
    let stated = headers.get(header::CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse::<usize>().ok());
    let most = if headers.contains_key(header::EXPECT) { MOST_BYTES } else { MOST_READ };
    if stated.is_some_and(|stated| stated > most) { Err(too_large("16 MiB")) } else { Ok(()) }
}

/// Goes by a byte order mark, if there is one, and drops it.
fn to_utf8(bytes: &[u8]) -> Result<Vec<u8>, Refused> {
    let mut decoder = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
    let mut text = Vec::with_capacity(bytes.len());
    decoder.read_to_end(&mut text).map_err(unreadable)?;
    Ok(text)
}

impl JsonLines {
    /// It holds a permit of `room` for each byte that it was sent.
    pub async fn read(request: Request, room: &Arc<Semaphore>) -> Result<JsonLines, Refused> {
        let (head, body) = request.into_parts();
        check_stated_length(&head.headers)?;
        let received = tokio::time::timeout(CLIENT_TIMEOUT, receive(body, room)).await.map_err(|_| too_slow())??;
        if head.headers.get(header::CONTENT_ENCODING).is_some_and(|encoding| encoding != "identity") {
            let status = StatusCode::UNSUPPORTED_MEDIA_TYPE;
            return Err(Refused::new(status, "the body is compressed", "send plain JSON Lines"));
        }
        let text = to_utf8(&received.bytes)?;
        let lines = Vec::from_iter(posted::lines(&text).take(MOST_ROWS + 1));
        if lines.first().is_some_and(|(_, first)| posted::opens_a_document(&text[first.clone()])) {
            let error = "expected one JSON object a line, found one document for the whole body";
            let help = "write each row on a line of its own, with no list around them";
            return Err(Refused::new(StatusCode::BAD_REQUEST, error, help));
        }
        if lines.len() > MOST_ROWS {
            return Err(too_large("250,000 rows"));
        }
        Ok(JsonLines { text, lines, _room: received.room })
    }

    pub fn rows(&self) -> usize {
        self.lines.len()
    }

    /// Up to `count` rows from the one at `from`, each with the number of its line.
    pub fn lines(&self, from: usize, count: usize) -> Vec<(u64, &[u8])> {
        self.lines[from..].iter().take(count).map(|(number, range)| (*number, &self.text[range.clone()])).collect()
    }
}
