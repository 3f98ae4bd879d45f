//! The routes. `docs/serve.md` describes them.

use std::sync::Arc;
use std::time::Instant;

use axum::Router;
use axum::body::Body;
use axum::extract::{MatchedPath, Path, Request, State};
use axum::http::StatusCode;
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use futures_util::{StreamExt, stream};
use serde_json::json;
use tokio::sync::OwnedSemaphorePermit;

use super::body::JsonLines;
use super::reply::{JSON, JSON_LINES, Refused, Reply, reply};
use super::{App, Turns};
use crate::base::diagnostic::Diagnostic;
use crate::serve::requests::{Answers, abridged};
use crate::serve::{Quota, Receipt, Service};

/// The routes that anyone may call.
const HEALTH: &str = "/healthz";
const READINESS: &str = "/readyz";

pub fn router(app: &Arc<App>) -> Router {
    const ROUTES: &str =
        "the routes are POST /v1/events/SOURCE, POST /v1/features, GET /v1/schema, /healthz, /readyz and /metrics";
    Router::new()
        .route("/v1/events/{source}", post(events))
        .route("/v1/features", post(features))
        .route("/v1/schema", get(schema))
        .route("/metrics", get(metrics))
        .route(HEALTH, get(health))
        .route(READINESS, get(readiness))
        .fallback(async || Refused::new(StatusCode::NOT_FOUND, "there is no such route", ROUTES))
        .method_not_allowed_fallback(async || {
            Refused::new(StatusCode::METHOD_NOT_ALLOWED, "the route takes another method", ROUTES)
        })
        .layer(middleware::from_fn_with_state(app.clone(), guard))
        .with_state(app.clone())
}

/// Checks who calls, and counts the reply.
async fn guard(State(app): State<Arc<App>>, request: Request, next: Next) -> Response {
    let start = Instant::now();
    let route = request.extensions().get::<MatchedPath>().cloned();
    let route = route.as_ref().map_or("other", MatchedPath::as_str);
    let allowed = if [HEALTH, READINESS].contains(&route) { Ok(()) } else { app.auth.check(request.headers()) };
    let reply = match allowed {
        Ok(()) => next.run(request).await,
        Err(refused) => refused.into_response(),
    };
    app.service.metrics.replied(route, reply.status().as_str(), start.elapsed());
    reply
}

/// The receipt waits until the journal is synced.
async fn events(State(app): State<Arc<App>>, Path(source): Path<String>, request: Request) -> Reply {
    let body = JsonLines::read(request, &app.body_bytes).await?;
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

/// A call for features, with the turns that it has left.
struct FeaturesCall {
    app: Arc<App>,
    body: JsonLines,
    turns: Turns,
    quota: Quota,
    _permit: OwnedSemaphorePermit,
}

impl FeaturesCall {
    async fn next_turn(&mut self) -> Option<Result<Answers, Refused>> {
        let from = self.turns.next()?;
        Some(self.app.turn(&self.body, from, |service, lines| service.answer(lines, &mut self.quota)).await)
    }

    /// A body that starts with `text`. The other turns are done as the client takes it.
    fn into_body(self, text: String) -> Body {
        let rest = stream::unfold(self, async |mut call| {
            let answers = call.next_turn().await?;
            Some((answers.map(|answers| answers.text).map_err(|refused| refused.error), call))
        });
        Body::from_stream(stream::iter([Ok(text)]).chain(rest))
    }
}

/// The status waits for the first answer: it is a failure only if there are rows, and none can be answered.
async fn features(State(app): State<Arc<App>>, request: Request) -> Reply {
    let body = JsonLines::read(request, &app.body_bytes).await?;
    let permit = app.admit()?;
    let turns = app.turns(&body);
    let mut call = FeaturesCall { app, body, turns, quota: Quota::default(), _permit: permit };
    let mut text = String::new();
    let mut answered = 0;
    while answered == 0
        && let Some(answers) = call.next_turn().await
    {
        let answers = answers?;
        text += &answers.text;
        answered = answers.answered;
    }
    if answered == 0 && call.body.rows() > 0 {
        return Ok(reply(StatusCode::UNPROCESSABLE_ENTITY, JSON_LINES, abridged(text, &call.quota)));
    }
    let body = if call.turns.len() == 0 { Body::from(text) } else { call.into_body(text) };
    Ok(reply(StatusCode::OK, JSON_LINES, body))
}

async fn health(State(app): State<Arc<App>>) -> Reply {
    const HELP: &str = "if this machine's clock is right, wait for it, raise --max-delay, or start a new journal";
    match app.work(Service::health_problem)? {
        None => Ok(reply(StatusCode::OK, "text/plain", "ok\n")),
        Some(problem) => Err(Refused::new(StatusCode::SERVICE_UNAVAILABLE, problem, HELP)),
    }
}

async fn readiness(app: State<Arc<App>>) -> Reply {
    if app.service.has_caught_up() { health(app).await } else { Err(Refused::catching_up()) }
}

async fn schema(State(app): State<Arc<App>>) -> Response {
    reply(StatusCode::OK, JSON, format!("{:#}\n", app.service.schema()))
}

async fn metrics(State(app): State<Arc<App>>) -> Reply {
    Ok(reply(StatusCode::OK, prometheus::TEXT_FORMAT, app.work(Service::metrics)?))
}
