//! Publishes a matrix to Redis, a *generation* at a time. `docs/redis.md` lists the keys.
//!
//! A generation is written under keys of its own, and then made current in one step. No lock is taken, since a killed
//! run would keep it. Each run takes the next number instead, and only the run with the last number may make its
//! generation current. So any other that is neither current nor the previous one is dead, and can be removed.

#![cfg_attr(not(feature = "stream"), allow(dead_code))]

#[cfg(feature = "stream")]
mod compare;
#[cfg(feature = "stream")]
mod connection;
#[cfg(feature = "stream")]
mod generations;
mod keys;
mod rows;
#[cfg(feature = "stream")]
mod write;

#[cfg(feature = "stream")]
pub use compare::compare;
pub use keys::Name;
pub use rows::Rows;
use serde::Serialize;
#[cfg(feature = "stream")]
pub use write::{publish, roll_back};

use crate::base::diagnostic::{Diagnostic, Result};
#[cfg(not(feature = "stream"))]
use crate::base::progress::Meter;

pub struct Destination {
    /// It may hold a password.
    url: String,
    /// For a URL that has none.
    password: Option<String>,
    /// The URL with no user and no password.
    pub address: String,
    pub name: Name,
}

impl Destination {
    pub fn new(url: &str, password: Option<String>, name: Name) -> Result<Destination> {
        let Some((scheme @ ("redis" | "rediss"), rest)) = url.split_once("://") else {
            let error = Diagnostic::new("expected the address of Redis, as redis://HOST:PORT or rediss://HOST:PORT");
            return Err(error.help("`publish` takes the matrix first, and then the address").into());
        };
        let (credentials, place) = rest.rsplit_once('@').unwrap_or(("", rest));
        if credentials.contains(['/', '?', '#']) || place.contains(['?', '#']) {
            let error = Diagnostic::new("the address of Redis has a `?` or a `#`, or a `/` in its password");
            return Err(error.help("give the password in BACKFOLD_REDIS_PASSWORD, or percent-encode it").into());
        }
        Ok(Destination { url: url.into(), password, address: format!("{scheme}://{place}"), name })
    }
}

/// What is current after a publish or a rollback.
#[derive(Serialize)]
pub struct Published {
    pub address: String,
    pub name: String,
    pub generation: String,
    /// Of its matrix.
    pub hash: String,
    pub ids: u64,
    pub previous: Option<String>,
    /// The generations that were removed.
    pub removed: Vec<String>,
}

/// The current generation, held against a matrix.
#[derive(Default, Serialize)]
pub struct Comparison {
    pub address: String,
    pub name: String,
    /// `None` if nothing is published under the name.
    pub generation: Option<String>,
    /// The one that is stored with it.
    pub hash: Option<String>,
    pub ids: u64,
    /// The ids that have no key.
    pub missing: u64,
    /// Those whose key holds anything else.
    pub different: u64,
    /// The keys that are of no id.
    pub extra: u64,
    pub examples: Vec<String>,
}

impl Comparison {
    pub fn is_of(&self, hash: &str) -> bool {
        self.hash.as_deref() == Some(hash) && self.missing + self.different + self.extra == 0
    }
}

#[cfg(not(feature = "stream"))]
fn without_redis<T>() -> Result<T> {
    Err(Diagnostic::lacks_feature("Redis", "stream").into())
}

#[cfg(not(feature = "stream"))]
pub fn publish(_: &Rows, _: &Destination, _: &dyn Meter, _: &mut Vec<Diagnostic>) -> Result<Published> {
    without_redis()
}

#[cfg(not(feature = "stream"))]
pub fn roll_back(_: &Destination) -> Result<Published> {
    without_redis()
}

#[cfg(not(feature = "stream"))]
pub fn compare(_: &Rows, _: &Destination, _: &dyn Meter) -> Result<Comparison> {
    without_redis()
}
