//! The HTTP layer under the S3 client. It lets a transfer take any time as long as bytes move, and decides when a
//! server is given up on.
//!
//! The client's own limits cannot do that: they count from a request's start, so they also end one that is only slow.

use std::error::Error;
use std::pin::Pin;
use std::sync::{Arc, Mutex, OnceLock};
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use hyper::body::{Body, Frame, SizeHint};
use hyper::{Method, StatusCode};
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpResponseBody, HttpService,
    ReqwestConnector,
};
use tokio::sync::OnceCell;
use tokio::time::{Instant, Sleep, sleep, timeout};

use super::listing::Listing;
use super::upload;
use crate::base::parallel::locked;

#[derive(Debug)]
pub struct Connector {
    /// A request on which no byte moves for this long has stalled.
    pub stall: Duration,
}

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let client = ReqwestConnector::default().connect(&options.clone().with_read_timeout_disabled())?;
        let health = Health { stall: self.stall, failing_since: Mutex::default(), given_up: OnceLock::new() };
        Ok(HttpClient::new(Transport {
            client,
            options: options.clone(),
            uploader: OnceCell::new(),
            health: Arc::new(health),
        }))
    }
}

/// What all the requests to a server have found. It is given up on once they have only failed for two stalls' time.
#[derive(Debug)]
struct Health {
    stall: Duration,
    failing_since: Mutex<Option<Instant>>,
    /// The reason, so that no later request waits as long again.
    given_up: OnceLock<String>,
}

impl Health {
    fn succeeded(&self) {
        *locked(&self.failing_since) = None;
    }

    /// `since` is when the trouble began.
    fn failed(&self, error: HttpError, since: Instant) -> HttpError {
        let since = *locked(&self.failing_since).get_or_insert(since);
        if since.elapsed() >= self.stall.saturating_mul(2) {
            self.given_up.get_or_init(|| super::describe(&error).trim_start_matches("HTTP error: ").into());
        }
        self.check().err().unwrap_or(error)
    }

    fn stalled(&self) -> HttpError {
        let problem = format!("the transfer stalled for {:?}; AWS_READ_TIMEOUT sets that limit", self.stall);
        let since = Instant::now().checked_sub(self.stall).unwrap_or_else(Instant::now);
        self.failed(HttpError::new_boxed(HttpErrorKind::Timeout, problem.into()), since)
    }

    /// The client does not try again after an error of this kind.
    fn check(&self) -> Result<(), HttpError> {
        self.given_up.get().map_or(Ok(()), |why| Err(HttpError::new_boxed(HttpErrorKind::Unknown, why.clone().into())))
    }
}

#[derive(Debug)]
struct Transport {
    client: HttpClient,
    options: ClientOptions,
    /// Made at the first upload, since a client takes a while to load its certificates.
    uploader: OnceCell<reqwest::Client>,
    health: Arc<Health>,
}

#[async_trait::async_trait]
impl HttpService for Transport {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        self.health.check()?;
        let listing = request.extensions().get::<Listing>().cloned();
        let is_download = request.method() == Method::GET;
        let response = self.send(request).await?;
        let status = response.status();
        if status.is_server_error() || [StatusCode::TOO_MANY_REQUESTS, StatusCode::REQUEST_TIMEOUT].contains(&status) {
            let error = HttpError::new_boxed(HttpErrorKind::Request, format!("the server answered {status}").into());
            return Err(self.health.failed(error, Instant::now()));
        }
        if !is_download {
            self.health.succeeded();
        }
        let response = response.map(|body| {
            let timer = Box::pin(sleep(self.health.stall));
            HttpResponseBody::new(Download { body, timer, is_waiting: false, health: self.health.clone() })
        });
        match listing {
            Some(listing) => listing.prepare(response).await,
            None => Ok(response),
        }
    }
}

impl Transport {
    /// Waits for the head of the answer.
    async fn send(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let stall = self.health.stall;
        let response = if request.method() == Method::PUT {
            let client = self.uploader.get_or_try_init(async || upload::client(&self.options)).await;
            let client = client.map_err(|error| HttpError::new(HttpErrorKind::Unknown, error))?;
            let response = upload::send(client, request, stall).await;
            // To put the same content again does no harm, and this kind of error is always tried again.
            response.map(|sent| sent.map_err(|error| HttpError::new(HttpErrorKind::Request, error.without_url())))
        } else {
            timeout(stall, self.client.execute(request)).await.ok().map(|sent| sent.map_err(retried_if_never_sent))
        };
        response.ok_or_else(|| self.health.stalled())?.map_err(|error| self.health.failed(error, Instant::now()))
    }
}

/// A connection that is closed as soon as it is made cancels its request, which the client would not try again.
fn retried_if_never_sent(error: HttpError) -> HttpError {
    let is_canceled = std::iter::successors(error.source(), |cause| (*cause).source())
        .any(|cause| cause.downcast_ref().is_some_and(hyper::Error::is_canceled));
    if is_canceled { HttpError::new_boxed(HttpErrorKind::Request, "the connection was closed".into()) } else { error }
}

/// An answer's body, which fails if it stalls. The time that its reader spends elsewhere does not count.
struct Download {
    body: HttpResponseBody,
    timer: Pin<Box<Sleep>>,
    is_waiting: bool,
    health: Arc<Health>,
}

impl Body for Download {
    type Data = Bytes;
    type Error = HttpError;

    fn poll_frame(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, HttpError>>> {
        let Download { body, timer, is_waiting, health } = self.get_mut();
        match Pin::new(body).poll_frame(context) {
            Poll::Ready(Some(Err(error))) => Poll::Ready(Some(Err(health.failed(error, Instant::now())))),
            Poll::Ready(frame) => {
                *is_waiting = false;
                health.succeeded();
                Poll::Ready(frame)
            }
            Poll::Pending => {
                if !std::mem::replace(is_waiting, true) {
                    timer.as_mut().reset(Instant::now() + health.stall);
                }
                timer.as_mut().poll(context).map(|()| Some(Err(health.stalled())))
            }
        }
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
