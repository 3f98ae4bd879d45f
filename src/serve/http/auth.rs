//! Who may call.

use axum::http::{HeaderMap, StatusCode, header};

use super::reply::Refused;

pub struct Auth {
    /// Hashes are compared in constant time.
    token: Option<blake3::Hash>,
}

impl Auth {
    pub fn new(token: Option<&str>) -> Auth {
        Auth { token: token.map(|token| blake3::hash(token.as_bytes())) }
    }

    pub fn check(&self, headers: &HeaderMap) -> Result<(), Refused> {
        match self.token {
            Some(token) if bearer_token(headers) != Some(token) => Err(Refused::new(
                StatusCode::UNAUTHORIZED,
                "the token is missing or wrong",
                "send the header Authorization: Bearer TOKEN",
            )),
            // Any web page that the user has open can have the browser post to loopback.
            None if headers.contains_key(header::ORIGIN) => Err(Refused::new(
                StatusCode::FORBIDDEN,
                "a call from a web page needs a token",
                "start the server with one",
            )),
            Some(_) | None => Ok(()),
        }
    }
}

fn bearer_token(headers: &HeaderMap) -> Option<blake3::Hash> {
    let (scheme, token) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| blake3::hash(token.trim().as_bytes()))
}
