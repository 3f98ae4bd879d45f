//! The routes, and the limits on what a client may ask of them.

use std::io::Read;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use axum::body::Body;
use axum::extract::{MatchedPath, Path, Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use serde_json::json;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::requests::Answers;
use super::{Service, Stop};
use crate::diagnostic::{Diagnostic, Error, Result};
use crate::source::posted;

const MOST_BODY_BYTES: usize = 16 << 20;
const MOST_ROWS: usize = 250_000;
/// Of all the bodies that are in hand.
const MOST_HELD_BYTES: usize = 256 << 20;
/// The calls that are being worked on, or wait for their turn.
const MOST_CALLS: usize = 128;
/// How long a client may take to send its headers, to send its body, or to take any of a reply.
pub const PATIENCE: Duration = Duration::from_secs(30);

const JSON: &str = "application/json";
const JSON_LINES: &str = "application/x-ndjson";

pub struct App {
    pub service: Service<'static>,
    /// Hashes are compared in constant time.
    token: Option<blake3::Hash>,
    bytes: Arc<Semaphore>,
    calls: Arc<Semaphore>,
    stop: Stop,
}

/// A call that is refused whole.
pub struct Refused(StatusCode, String, String);

type Reply = Result<Response, Refused>;

impl Refused {
    fn new(status: StatusCode, error: impl Into<String>, help: &str) -> Refused {
        Refused(status, error.into(), help.into())
    }

    pub fn busy(what: &str) -> Refused {
        Refused::new(
            StatusCode::SERVICE_UNAVAILABLE,
            format!("the server has too many {what}"),
            "nothing was taken: try again",
        )
    }
}

impl IntoResponse for Refused {
    fn into_response(self) -> Response {
        let Refused(status, error, help) = self;
        let mut reply = reply(status, JSON, format!("{}\n", json!({ "error": error, "help": [help] })));
        let advice = match status {
            StatusCode::SERVICE_UNAVAILABLE => Some((header::RETRY_AFTER, "1")),
            StatusCode::UNAUTHORIZED => Some((header::WWW_AUTHENTICATE, "Bearer")),
            _ => None,
        };
        reply.headers_mut().extend(advice.map(|(name, value)| (name, HeaderValue::from_static(value))));
        reply
    }
}

fn reply(status: StatusCode, kind: &'static str, body: impl Into<Body>) -> Response {
    (status, [(header::CONTENT_TYPE, kind), (header::X_CONTENT_TYPE_OPTIONS, "nosniff")], body.into()).into_response()
}

impl App {
    pub fn new(service: Service<'static>, token: Option<&str>, stop: Stop) -> Arc<App> {
        let [bytes, calls] = [MOST_HELD_BYTES, MOST_CALLS].map(|permits| Arc::new(Semaphore::new(permits)));
        Arc::new(App { service, token: token.map(|token| blake3::hash(token.as_bytes())), bytes, calls, stop })
    }

    pub fn routes(self: &Arc<App>) -> Router {
        const ROUTES: &str =
            "the routes are POST /v1/events/SOURCE, POST /v1/features, GET /v1/schema, /healthz and /metrics";
        Router::new()
            .route("/v1/events/{source}", post(events))
            .route("/v1/features", post(features))
            .route("/v1/schema", get(schema))
            .route("/metrics", get(metrics))
            .route("/healthz", get(async || reply(StatusCode::OK, "text/plain", "ok\n")))
            .fallback(async || Refused::new(StatusCode::NOT_FOUND, "there is no such route", ROUTES))
            .method_not_allowed_fallback(async || {
                Refused::new(StatusCode::METHOD_NOT_ALLOWED, "the route takes another method", ROUTES)
            })
            .layer(middleware::from_fn_with_state(self.clone(), guard))
            .with_state(self.clone())
    }

    /// Does work that may block. If it fails, the server stops: all that it acknowledged is in the journal.
    pub async fn work<T: Send + 'static>(
        self: &Arc<App>,
        work: impl FnOnce(&Service<'static>) -> Result<T> + Send + 'static,
    ) -> Result<T, Refused> {
        let app = self.clone();
        // The client may be gone before the work ends, so a failure is noted here and not by whoever waits.
        let done = tokio::task::spawn_blocking(move || {
            let done = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| work(&app.service)));
            done.map_err(|panic| app.stop.fail(Err(panic)))
                .and_then(|done| done.map_err(|error| app.stop.fail(Ok(error))))
        });
        done.await.unwrap_or(Err(())).map_err(|()| {
            let help = "its stderr tells why; post the rows again once it is back, since only some may have been taken";
            Refused::new(StatusCode::SERVICE_UNAVAILABLE, "the server has failed, and is stopping", help)
        })
    }

    /// Like [`App::work`], unless too many calls wait already.
    async fn call<T: Send + 'static>(
        self: &Arc<App>,
        work: impl FnOnce(&Service<'static>) -> Result<T> + Send + 'static,
    ) -> Result<T, Refused> {
        let permit = self.calls.clone().try_acquire_owned().map_err(|_| Refused::busy("calls in hand"))?;
        self.work(move |service| work(service).inspect(|_| drop(permit))).await
    }

    /// A body that is refused is still read, up to a point, since most clients hear nothing until they have sent it.
    async fn read(&self, request: Request) -> Result<Posted, Refused> {
        let (head, body) = request.into_parts();
        let large = || {
            Refused::new(
                StatusCode::PAYLOAD_TOO_LARGE,
                "the body is past the limit of 16 MiB",
                "send fewer rows at a time",
            )
        };
        let stated = head.headers.get(header::CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse().ok());
        let most = if head.headers.contains_key(header::EXPECT) { MOST_BODY_BYTES } else { 4 * MOST_BODY_BYTES };
        if stated.is_some_and(|stated: usize| stated > most) {
            return Err(large());
        }
        let (mut chunks, mut read, mut taken) = (body.into_data_stream(), 0, Ok((Vec::new(), Vec::new())));
        let all = async {
            while let Some(chunk) = chunks.next().await.filter(|_| read <= 4 * MOST_BODY_BYTES) {
                let chunk = chunk.map_err(|error| {
                    Refused::new(StatusCode::BAD_REQUEST, format!("cannot read the body: {error}"), "send it again")
                })?;
                read += chunk.len();
                match (&mut taken, self.bytes.clone().try_acquire_many_owned(chunk.len() as u32)) {
                    _ if read > MOST_BODY_BYTES => taken = Err(large()),
                    (Ok((bytes, permits)), Ok(permit)) => {
                        bytes.extend_from_slice(&chunk);
                        permits.push(permit);
                        permits.dedup_by(|more, all: &mut OwnedSemaphorePermit| {
                            more.split(more.num_permits()).map(|more| all.merge(more)).is_some()
                        });
                    }
                    (Ok(_), Err(_)) => taken = Err(Refused::busy("bodies in hand")),
                    (Err(_), _) => {}
                }
            }
            Ok(())
        };
        let slow = |_| {
            Refused::new(
                StatusCode::REQUEST_TIMEOUT,
                "the body took over 30 s to arrive",
                "send whole batches, not an open stream",
            )
        };
        tokio::time::timeout(PATIENCE, all).await.map_err(slow)??;
        let (bytes, held) = taken?;
        if head.headers.get(header::CONTENT_ENCODING).is_some_and(|encoding| encoding != "identity") {
            return Err(Refused::new(
                StatusCode::UNSUPPORTED_MEDIA_TYPE,
                "the body is compressed",
                "send plain JSON Lines",
            ));
        }
        Posted::new(&bytes, held)
    }
}

/// A body of JSON Lines.
struct Posted {
    text: Bytes,
    /// The lines that hold anything, each with its number.
    lines: Vec<(u64, std::ops::Range<usize>)>,
    _held: Vec<OwnedSemaphorePermit>,
}

impl Posted {
    fn new(bytes: &[u8], held: Vec<OwnedSemaphorePermit>) -> Result<Posted, Refused> {
        let mut text = Vec::with_capacity(bytes.len());
        let mut decoder =
            encoding_rs_io::DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
        decoder
            .read_to_end(&mut text)
            .map_err(|error| Refused::new(StatusCode::BAD_REQUEST, error.to_string(), "send UTF-8"))?;
        let lines = Vec::from_iter(posted::lines(&text).take(MOST_ROWS + 1));
        let first = lines.first().map_or(&[][..], |(_, range)| text[range.clone()].trim_ascii());
        if first.starts_with(b"[") || first == b"{" {
            let error = "expected one JSON object a line, found one document for the whole body";
            return Err(Refused::new(
                StatusCode::BAD_REQUEST,
                error,
                "write each row on a line of its own, with no list around them",
            ));
        }
        if lines.len() > MOST_ROWS {
            return Err(Refused::new(
                StatusCode::PAYLOAD_TOO_LARGE,
                "the body is past the limit of 250,000 rows",
                "send fewer at a time",
            ));
        }
        Ok(Posted { text: text.into(), lines, _held: held })
    }

    fn lines(&self, from: usize, count: usize) -> Vec<(u64, &[u8])> {
        self.lines.iter().skip(from).take(count).map(|(number, range)| (*number, &self.text[range.clone()])).collect()
    }
}

/// Checks who calls, and counts the reply.
async fn guard(State(app): State<Arc<App>>, request: Request, next: Next) -> Response {
    let (route, start) = (request.extensions().get::<MatchedPath>().cloned(), Instant::now());
    let route = route.as_ref().map_or("other", MatchedPath::as_str);
    let given = request.headers().get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    let given = given
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        .map(|(_, token)| blake3::hash(token.trim().as_bytes()));
    let reply = match app.token {
        _ if route == "/healthz" => next.run(request).await,
        Some(token) if given != Some(token) => Refused::new(
            StatusCode::UNAUTHORIZED,
            "the token is missing or wrong",
            "send the header Authorization: Bearer TOKEN",
        )
        .into_response(),
        // Any web page that the user has open can have the browser post to loopback.
        None if request.headers().contains_key(header::ORIGIN) => {
            Refused::new(StatusCode::FORBIDDEN, "a call from a web page needs a token", "start the server with one")
                .into_response()
        }
        _ => next.run(request).await,
    };
    app.service.metrics.replied(route, reply.status().as_str(), start.elapsed());
    reply
}

async fn events(State(app): State<Arc<App>>, Path(source): Path<String>, request: Request) -> Reply {
    let body = app.read(request).await?;
    let unknown = |error: Diagnostic| Refused::new(StatusCode::NOT_FOUND, error.message, &error.help.concat());
    let source = app.service.source(&source).map_err(unknown)?;
    let receipt =
        app.call(move |service| Ok(json!(service.post(source, &body.lines(0, usize::MAX))?).to_string())).await?;
    Ok(reply(StatusCode::OK, JSON, receipt + "\n"))
}

/// The status waits for the first answer. The rest are computed as the client takes them.
async fn features(State(app): State<Arc<App>>, request: Request) -> Reply {
    let (body, step) = (Arc::new(app.read(request).await?), app.service.turn_rows());
    let (rows, rest) = (body.lines.len(), body.clone());
    let start = move |service: &Service<'static>| {
        let (mut all, mut next) = (Answers::default(), 0);
        while all.answered == 0 && next < rows {
            let more = service.answer(&body.lines(next, step))?;
            all = Answers { text: if next == 0 { more.text } else { all.text + &more.text }, ..more };
            next += step;
        }
        Ok((all, next))
    };
    let (first, next) = app.call(start).await?;
    let status = if first.answered == 0 && rows > 0 { StatusCode::UNPROCESSABLE_ENTITY } else { StatusCode::OK };
    if next >= rows {
        return Ok(reply(status, JSON_LINES, first.text));
    }
    let more = stream::iter((next..rows).step_by(step)).then(move |from| {
        let (app, body) = (app.clone(), rest.clone());
        async move {
            let answers = app.work(move |service| service.answer(&body.lines(from, step))).await;
            answers.map(|answers| answers.text).map_err(|refused| Error::from(Diagnostic::new(refused.1)))
        }
    });
    Ok(reply(status, JSON_LINES, Body::from_stream(stream::iter([Ok(first.text)]).chain(more))))
}

async fn schema(State(app): State<Arc<App>>) -> Response {
    reply(StatusCode::OK, JSON, format!("{:#}\n", app.service.model.schema(app.service.options)))
}

async fn metrics(State(app): State<Arc<App>>) -> Reply {
    Ok(reply(StatusCode::OK, prometheus::TEXT_FORMAT, app.work(Service::metrics).await?))
}
