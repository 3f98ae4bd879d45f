//! Sends an object's content, and watches it go out.
//!
//! The S3 client's own connection gives no sign of an upload's progress, so uploads have one of their own.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream;
use hyper::body::Body;
use object_store::client::{HttpRequest, HttpRequestBody, HttpResponse};
use object_store::{ClientConfigKey, ClientOptions};
use reqwest::{Certificate, Client, NoProxy, Proxy};
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

/// Progress is seen in steps of this size.
const CHUNK_BYTES: usize = 64 << 10;
/// About the most that a socket takes in before it has sent any of it.
const SOCKET_MEBIBYTES: usize = 4;

/// A client that reaches the server by the same way as the S3 client's own.
pub fn client(options: &ClientOptions) -> reqwest::Result<Client> {
    let setting = |key| options.get_config_value(&key);
    let mut builder = Client::builder().http1_only().user_agent("backfold");
    if let Some(url) = setting(ClientConfigKey::ProxyUrl) {
        let excluded = setting(ClientConfigKey::ProxyExcludes).and_then(|hosts| NoProxy::from_string(&hosts));
        builder = builder.proxy(Proxy::all(url)?.no_proxy(excluded));
        if let Some(pem) = setting(ClientConfigKey::ProxyCaCertificate) {
            builder = builder.tls_certs_merge([Certificate::from_pem(pem.as_bytes())?]);
        }
    }
    let trusts_any = setting(ClientConfigKey::AllowInvalidCertificates).is_some_and(|text| super::is_true(&text));
    builder.danger_accept_invalid_certs(trusts_any).build()
}

/// How much of the content the connection has taken, and when it last took any.
struct Progress {
    bytes: usize,
    at: Instant,
}

impl Progress {
    /// What the socket holds drains unseen, so each mebibyte that it may hold is given time of its own.
    fn deadline(&self, stall: Duration) -> Instant {
        let unseen = (self.bytes >> 20).min(SOCKET_MEBIBYTES);
        self.at + stall * (1 + unseen as u32)
    }
}

/// Waits for the answer for as long as the content keeps going out. `None` if it stalls.
pub async fn send(client: &Client, request: HttpRequest, stall: Duration) -> Option<reqwest::Result<HttpResponse>> {
    let (head, body) = request.into_parts();
    let (taken, progress) = watch::channel(Progress { bytes: 0, at: Instant::now() });
    let chunks = chunks(body).await.into_iter().map(move |chunk| {
        taken.send_modify(|so_far| *so_far = Progress { bytes: so_far.bytes + chunk.len(), at: Instant::now() });
        Ok::<_, std::convert::Infallible>(chunk)
    });
    let request = client.request(head.method, head.uri.to_string()).headers(head.headers);
    let mut response = pin!(answer(request.body(reqwest::Body::wrap_stream(stream::iter(chunks)))));
    let deadline = || progress.borrow().deadline(stall);
    while Instant::now() < deadline() {
        if let Ok(response) = timeout_at(deadline(), &mut response).await {
            return Some(response);
        }
    }
    None
}

/// The body is in memory, so reading it cannot fail.
async fn chunks(mut body: HttpRequestBody) -> Vec<Bytes> {
    let mut chunks = Vec::new();
    while let Some(Ok(frame)) = poll_fn(|context| Pin::new(&mut body).poll_frame(context)).await {
        let bytes = frame.into_data().unwrap_or_default();
        chunks.extend(bytes.chunks(CHUNK_BYTES).map(|chunk| bytes.slice_ref(chunk)));
    }
    chunks
}

async fn answer(request: reqwest::RequestBuilder) -> reqwest::Result<HttpResponse> {
    let (head, body) = hyper::Response::from(request.send().await?).into_parts();
    let body = reqwest::Response::from(hyper::Response::new(body)).bytes().await?;
    Ok(HttpResponse::from_parts(head, body.into()))
}
