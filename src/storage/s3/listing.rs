//! Lists keys as S3 has them.
//!
//! The client takes a key for a path: it drops the `/` that ends a folder's marker, and fails a whole page over one
//! key with `//`. So the keys in the server's answer are percent-encoded before it sees them, and decoded after.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};

use object_store::aws::AmazonS3;
use object_store::client::{HttpError, HttpResponse};
use object_store::list::{PaginatedListOptions, PaginatedListStore};
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use regex::{Captures, Regex};

use crate::storage::Stat;

/// The most keys that S3 gives in one answer.
const PAGE_KEYS: usize = 1000;

/// One listing. Its requests carry it to the transport, which hands it their answers.
#[derive(Clone, Default)]
pub struct Listing {
    is_denied: Arc<AtomicBool>,
}

pub struct Entry {
    pub key: String,
    pub stat: Stat,
}

impl Listing {
    /// Up to `most` of the keys that start with `prefix`.
    pub async fn run(&self, store: &AmazonS3, prefix: Option<&str>, most: usize) -> object_store::Result<Vec<Entry>> {
        let mut options = PaginatedListOptions { max_keys: (most < PAGE_KEYS).then_some(most), ..Default::default() };
        options.extensions.insert(self.clone());
        let mut entries = Vec::new();
        loop {
            let page = store.list_paginated(prefix, options.clone()).await?;
            for object in page.result.objects {
                let key = percent_decode_str(object.location.as_ref()).decode_utf8_lossy().into_owned();
                entries.push(Entry { key, stat: object.into() });
            }
            options.page_token = page.page_token;
            if options.page_token.is_none() || entries.len() >= most {
                entries.truncate(most);
                return Ok(entries);
            }
        }
    }

    /// Whether the server refused it. The client's error for a listing does not tell.
    pub fn is_denied(&self) -> bool {
        self.is_denied.load(Ordering::Relaxed)
    }

    /// Makes an answer fit for the client.
    pub async fn prepare(&self, response: HttpResponse) -> Result<HttpResponse, HttpError> {
        self.is_denied.store(response.status() == hyper::StatusCode::FORBIDDEN, Ordering::Relaxed);
        let (head, body) = response.into_parts();
        let page = with_encoded_keys(&String::from_utf8_lossy(&body.bytes().await?));
        Ok(HttpResponse::from_parts(head, page.into()))
    }
}

fn with_encoded_keys(page: &str) -> String {
    static KEY: LazyLock<Regex> = LazyLock::new(|| Regex::new("<Key>([^<]*)</Key>").expect("it is a pattern"));
    let encode = |found: &Captures<'_>| {
        format!("<Key>{}</Key>", utf8_percent_encode(&without_references(&found[1]), NON_ALPHANUMERIC))
    };
    KEY.replace_all(page, encode).into_owned()
}

/// The text that XML writes with references such as `&amp;` and `&#13;`.
fn without_references(xml: &str) -> String {
    let character = |name: &str| match name {
        "amp" => Some('&'),
        "lt" => Some('<'),
        "gt" => Some('>'),
        "quot" => Some('"'),
        "apos" => Some('\''),
        _ => char::from_u32(match name.strip_prefix("#x") {
            Some(digits) => u32::from_str_radix(digits, 16).ok()?,
            None => name.strip_prefix('#')?.parse().ok()?,
        }),
    };
    let mut pieces = xml.split('&');
    let mut text = pieces.next().unwrap_or_default().to_string();
    for piece in pieces {
        let reference = piece.split_once(';').and_then(|(name, rest)| Some((character(name)?, rest)));
        let (character, rest) = reference.unwrap_or(('&', piece));
        text.push(character);
        text.push_str(rest);
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_keys_are_encoded_and_each_character_once() {
        assert_eq!(
            with_encoded_keys("<Prefix>a/</Prefix><Key>a//%&amp;lt;&#13;&#x1;é/</Key>"),
            "<Prefix>a/</Prefix><Key>a%2F%2F%25%26lt%3B%0D%01%C3%A9%2F</Key>"
        );
    }
}
