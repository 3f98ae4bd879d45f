//! The routes, who may call them, and how many at once.

use std::iter::StepBy;
use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::time::Instant;

use axum::Router;
use axum::body::Body;
use axum::extract::{MatchedPath, Path, Request, State};
use axum::http::{StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use futures_util::{StreamExt, stream};
use serde_json::json;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::body::Posted;
use super::reply::{JSON, JSON_LINES, Refused, Reply, reply};
use super::requests::abridged;
use super::{Quota, Receipt, Service, Stop};
use crate::base::diagnostic::{Diagnostic, Result};

/// Of all the bodies that are in hand.
const MOST_HELD_BYTES: usize = 256 << 20;
/// The calls that are being worked on, or wait for their turn.
const MOST_CALLS: usize = 128;

pub struct App {
    pub service: Service<'static>,
    /// Hashes are compared in constant time.
    token: Option<blake3::Hash>,
    bytes: Arc<Semaphore>,
    calls: Arc<Semaphore>,
    stop: Stop,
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
            .route("/healthz", get(health))
            .fallback(async || Refused::new(StatusCode::NOT_FOUND, "there is no such route", ROUTES))
            .method_not_allowed_fallback(async || {
                Refused::new(StatusCode::METHOD_NOT_ALLOWED, "the route takes another method", ROUTES)
            })
            .layer(middleware::from_fn_with_state(self.clone(), guard))
            .with_state(self.clone())
    }

    /// If the work fails, the server stops: all that it acknowledged is in the journal.
    pub fn work<T>(&self, work: impl FnOnce(&Service<'static>) -> Result<T>) -> Result<T, Refused> {
        let failure = match panic::catch_unwind(AssertUnwindSafe(|| work(&self.service))) {
            Ok(Ok(done)) => return Ok(done),
            Ok(Err(error)) => Ok(error),
            Err(panic) => Err(panic),
        };
        self.stop.fail(failure);
        Err(Refused::stopping())
    }

    pub async fn sync(self: &Arc<App>) -> Result<(), Refused> {
        let app = self.clone();
        let synced = tokio::task::spawn_blocking(move || app.work(|service| service.journal.sync()));
        synced.await.unwrap_or_else(|_| Err(Refused::stopping()))
    }

    /// Does the turn of a body that starts at some row. The other calls have theirs before each but the first.
    async fn turn<T>(
        &self,
        body: &Posted,
        from: usize,
        work: impl FnOnce(&Service<'static>, &[(u64, &[u8])]) -> Result<T>,
    ) -> Result<T, Refused> {
        if from > 0 {
            tokio::task::yield_now().await;
        }
        self.work(|service| work(service, &body.lines(from, service.turn_rows())))
    }

    fn turns(&self, body: &Posted) -> StepBy<Range<usize>> {
        (0..body.rows()).step_by(self.service.turn_rows())
    }

    fn admit(&self) -> Result<OwnedSemaphorePermit, Refused> {
        self.calls.clone().try_acquire_owned().map_err(|_| Refused::busy("calls in hand"))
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
    let body = Posted::read(request, &app.bytes).await?;
    let unknown = |error: Diagnostic| Refused::new(StatusCode::NOT_FOUND, error.message, &error.help.concat());
    let source = app.service.source(&source).map_err(unknown)?;
    let _permit = app.admit()?;
    let mut receipt = Receipt::default();
    let mut quota = Quota::default();
    for from in app.turns(&body) {
        receipt.add(app.turn(&body, from, |service, lines| service.post(source, lines)).await?, &mut quota);
    }
    app.sync().await?;
    Ok(reply(StatusCode::OK, JSON, format!("{}\n", json!(receipt))))
}

/// A call for features whose first answers are sent.
struct Answering {
    app: Arc<App>,
    body: Posted,
    turns: StepBy<Range<usize>>,
    quota: Quota,
    _permit: OwnedSemaphorePermit,
}

/// The status waits for the first answer. The rest are computed as the client takes them.
async fn features(State(app): State<Arc<App>>, request: Request) -> Reply {
    let (body, permit) = (Posted::read(request, &app.bytes).await?, app.admit()?);
    let (mut turns, mut text, mut status) = (app.turns(&body), String::new(), StatusCode::OK);
    let mut quota = Quota::default();
    for from in turns.by_ref() {
        let answers = app.turn(&body, from, |service, lines| service.answer(lines, &mut quota)).await?;
        text += &answers.text;
        status = if answers.answered == 0 { StatusCode::UNPROCESSABLE_ENTITY } else { StatusCode::OK };
        if status == StatusCode::OK {
            break;
        }
    }
    if status != StatusCode::OK {
        return Ok(reply(status, JSON_LINES, abridged(text, &quota)));
    }
    if turns.len() == 0 {
        return Ok(reply(status, JSON_LINES, text));
    }
    let more = stream::unfold(Answering { app, body, turns, quota, _permit: permit }, async |mut call| {
        let from = call.turns.next()?;
        let answers = call.app.turn(&call.body, from, |service, lines| service.answer(lines, &mut call.quota)).await;
        Some((answers.map(|answers| answers.text).map_err(|refused| refused.error), call))
    });
    Ok(reply(status, JSON_LINES, Body::from_stream(stream::iter([Ok(text)]).chain(more))))
}

async fn health(State(app): State<Arc<App>>) -> Reply {
    const HELP: &str = "if this machine's clock is right, wait for it, raise --max-delay, or start a new journal";
    match app.work(Service::ailment)? {
        None => Ok(reply(StatusCode::OK, "text/plain", "ok\n")),
        Some(ailment) => Err(Refused::new(StatusCode::SERVICE_UNAVAILABLE, ailment, HELP)),
    }
}

async fn schema(State(app): State<Arc<App>>) -> Response {
    reply(StatusCode::OK, JSON, format!("{:#}\n", app.service.model.schema(app.service.options)))
}

async fn metrics(State(app): State<Arc<App>>) -> Reply {
    Ok(reply(StatusCode::OK, prometheus::TEXT_FORMAT, app.work(Service::metrics)?))
}
