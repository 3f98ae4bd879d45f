//! S3, through `object_store` and the `AWS_` variables. Every call waits for its answer.

mod listing;
mod transport;
mod upload;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use listing::{Entry, Listing};
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey};
use object_store::path::Path as Key;
use object_store::{
    BackoffConfig, ClientConfigKey, ClientOptions, GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt, RetryConfig,
    WriteMultipart,
};
use tokio::runtime::Runtime;

use super::{Object, Remote, Stat, paths};

/// A request on which no byte moves for this long is tried again.
const STALL: Duration = Duration::from_secs(30);
const LONGEST_PAUSE: Duration = Duration::from_secs(4);
/// An upload has at most 10,000 parts, and these many under way.
const PART_BYTES: u64 = 8 << 20;
const PARTS_AT_ONCE: usize = 4;

const DENIED: &str =
    "access is denied; check AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, AWS_REGION and the bucket's policy";
const UNSIGNED: &str = "to read a public bucket, set AWS_SKIP_SIGNATURE=true";

pub struct S3;

struct Bucket {
    name: String,
    store: Arc<AmazonS3>,
    /// Whether the variables hold a key, or say that none is needed.
    has_key: bool,
}

pub fn runtime() -> io::Result<&'static Runtime> {
    static RUNTIME: LazyLock<io::Result<Runtime>> = LazyLock::new(|| {
        tokio::runtime::Builder::new_multi_thread().worker_threads(rayon::current_num_threads()).enable_all().build()
    });
    RUNTIME.as_ref().map_err(|error| io::Error::other(format!("cannot start threads: {error}")))
}

/// An error's text, with no credentials. A server's answer can quote the signed request, so only its code is kept.
#[expect(clippy::disallowed_methods, reason = "the variables only change what a message hides")]
pub fn describe(error: &dyn std::error::Error) -> String {
    let cause = std::iter::successors(error.source(), |error| error.source()).last().map(ToString::to_string);
    let mut text = error.to_string();
    text.extend(cause.filter(|cause| !text.contains(cause)).map(|cause| format!(": {cause}")));
    if let Some((before, answer)) = text.split_once("<?xml").or(text.split_once("<Error>")) {
        let code = answer.split_once("<Code>").and_then(|(_, rest)| rest.split('<').next());
        text = format!("{before}{}", code.unwrap_or_default());
    }
    for name in ["AWS_SESSION_TOKEN", "AWS_SECRET_ACCESS_KEY", "AWS_ACCESS_KEY_ID"] {
        if let Some(secret) = std::env::var(name).ok().filter(|secret| !secret.is_empty()) {
            text = text.replace(&secret, &format!("${name}"));
        }
    }
    paths::without_passwords(text.trim_end_matches([':', ' '])).into()
}

fn locate(path: &Path) -> io::Result<(Arc<Bucket>, Key)> {
    static BUCKETS: Mutex<BTreeMap<String, Arc<Bucket>>> = Mutex::new(BTreeMap::new());
    let path = paths::absolute(path);
    let address = paths::split(&path).map_or("", |(_, rest)| rest);
    let (name, key) = address.split_once('/').unwrap_or((address, ""));
    if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte)) {
        return Err(io::Error::other(
            "expected s3://BUCKET/KEY; credentials go in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and a host in AWS_ENDPOINT_URL",
        ));
    }
    let mut buckets = BUCKETS.lock().unwrap_or_else(PoisonError::into_inner);
    if !buckets.contains_key(name) {
        buckets.insert(name.into(), Bucket::new(name)?.into());
    }
    Ok((buckets[name].clone(), Key::parse(key).map_err(io::Error::other)?))
}

/// The client of an address's bucket.
pub fn store(path: &Path) -> io::Result<Arc<dyn ObjectStore>> {
    Ok(locate(path)?.0.store.clone())
}

/// `AWS_READ_TIMEOUT`, or the default.
fn stall_limit(builder: &AmazonS3Builder) -> io::Result<Duration> {
    const A_DAY: Duration = Duration::from_secs(24 * 60 * 60);
    let Some(text) = builder.get_config_value(&AmazonS3ConfigKey::Client(ClientConfigKey::ReadTimeout)) else {
        return Ok(STALL);
    };
    match crate::time::duration::Duration::parse(&text).map(|limit| limit.micros()) {
        Ok(micros) if micros > 0 => Ok(Duration::from_micros(micros as u64).min(A_DAY)),
        _ => Err(io::Error::other(format!(
            "expected a duration such as 30s or 2min in AWS_READ_TIMEOUT, found `{text}`"
        ))),
    }
}

/// The settings of the `AWS_` variables. The client's limit on a whole request's time is off.
fn settings() -> AmazonS3Builder {
    let mut builder = AmazonS3Builder::new().with_client_options(ClientOptions::new().with_timeout_disabled());
    for (name, value) in std::env::vars_os() {
        let name = name.to_str().filter(|name| name.starts_with("AWS_"));
        if let Some(key) = name.and_then(|name| name.to_ascii_lowercase().parse().ok())
            && let Some(value) = value.to_str()
        {
            builder = builder.with_config(key, value);
        }
    }
    builder
}

/// The spellings that the client takes for a setting that is on.
fn is_true(text: &str) -> bool {
    ["1", "true", "on", "yes", "y"].iter().any(|word| text.eq_ignore_ascii_case(word))
}

impl Bucket {
    fn new(name: &str) -> io::Result<Bucket> {
        let builder = settings();
        let has_key = builder.get_config_value(&AmazonS3ConfigKey::AccessKeyId).is_some()
            || builder.get_config_value(&AmazonS3ConfigKey::SkipSignature).is_some_and(|text| is_true(&text));
        let connector = transport::Connector { stall: stall_limit(&builder)? };
        // The transport decides when to give up, since the client would count a slow transfer's time as waiting.
        let backoff = BackoffConfig { max_backoff: LONGEST_PAUSE, ..BackoffConfig::default() };
        let retry = RetryConfig { backoff, max_retries: 1000, retry_timeout: Duration::MAX };
        // Only an endpoint that is given as http:// is reached without TLS.
        let builder = builder.with_bucket_name(name).with_retry(retry).with_allow_http(true);
        let store =
            builder.with_http_connector(connector).build().map_err(|error| io::Error::other(describe(&error)))?;
        Ok(Bucket { name: name.into(), store: Arc::new(store), has_key })
    }

    fn wait<T>(&self, request: impl Future<Output = object_store::Result<T>>) -> io::Result<T> {
        use object_store::Error::{NotFound, PermissionDenied, Precondition, Unauthenticated};
        runtime()?.block_on(request).map_err(|error| match error {
            NotFound { .. } => io::Error::new(io::ErrorKind::NotFound, "there is no such bucket or object"),
            Precondition { .. } => io::Error::other("it changed while it was being read"),
            PermissionDenied { .. } | Unauthenticated { .. } => io::Error::new(io::ErrorKind::PermissionDenied, DENIED),
            _ if self.has_key => io::Error::other(describe(&error)),
            _ => io::Error::other(format!("{}; AWS_ACCESS_KEY_ID is not set, and {UNSIGNED}", describe(&error))),
        })
    }
}

impl From<ObjectMeta> for Stat {
    fn from(meta: ObjectMeta) -> Stat {
        Stat { bytes: meta.size, modified: None, tag: meta.e_tag.map(|tag| tag.trim_matches('"').into()) }
    }
}

impl Remote for S3 {
    fn stat(&self, path: &Path) -> io::Result<Stat> {
        let (bucket, key) = locate(path)?;
        (key != Key::default()).then_some(()).ok_or(io::ErrorKind::NotFound)?;
        bucket.wait(bucket.store.head(&key)).map(Stat::from)
    }

    fn list(&self, folder: &Path, most: usize) -> io::Result<Vec<Object>> {
        let (bucket, key) = locate(folder)?;
        let prefix = (key != Key::default()).then(|| format!("{key}/"));
        let listing = Listing::default();
        let entries = bucket.wait(listing.run(&bucket.store, prefix.as_deref(), most)).map_err(|error| {
            if listing.is_denied() { io::Error::new(io::ErrorKind::PermissionDenied, error) } else { error }
        })?;
        let object = |Entry { key, stat }| Object {
            path: format!("s3://{}/{key}", bucket.name).into(),
            stat,
            is_readable: Key::parse(&key).is_ok_and(|parsed| parsed.as_ref() == key),
        };
        Ok(entries.into_iter().map(object).collect())
    }

    fn get(&self, path: &Path, stat: &Stat, range: Range<u64>) -> io::Result<Bytes> {
        let (bucket, key) = locate(path)?;
        let if_match = stat.tag.as_ref().map(|tag| format!("\"{tag}\""));
        let options = GetOptions { range: Some(range.into()), if_match, ..GetOptions::default() };
        bucket.wait(async { bucket.store.get_opts(&key, options).await?.bytes().await })
    }

    fn probe(&self, path: &Path) -> io::Result<()> {
        let (bucket, key) = locate(path)?;
        bucket.wait(async {
            let _ = bucket.store.put_multipart(&key).await?.abort().await;
            Ok(())
        })
    }

    fn put(&self, path: &Path, mut content: &File) -> io::Result<()> {
        let (bucket, key) = locate(path)?;
        let size = content.metadata()?.len();
        let part_bytes = PART_BYTES.max(size.div_ceil(10_000));
        content.rewind()?;
        let next = || {
            let mut part = Vec::with_capacity(part_bytes.min(size) as usize);
            content.take(part_bytes).read_to_end(&mut part).map(|_| Bytes::from(part))
        };
        if size <= part_bytes {
            return bucket.wait(bucket.store.put(&key, next()?.into())).map(drop);
        }
        let upload = bucket.wait(bucket.store.put_multipart(&key))?;
        let mut upload = WriteMultipart::new_with_chunk_size(upload, part_bytes as usize);
        let sent = (0..size.div_ceil(part_bytes)).try_for_each(|_| {
            let part = next()?;
            bucket.wait(async { upload.wait_for_capacity(PARTS_AT_ONCE).await.map(|()| upload.put(part)) })
        });
        match sent {
            Ok(()) => bucket.wait(upload.finish()).map(drop),
            failed => failed.and(bucket.wait(upload.abort())),
        }
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        let (bucket, key) = locate(path)?;
        bucket.wait(bucket.store.delete(&key))
    }
}
