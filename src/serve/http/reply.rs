//! Replies, and the form of a refusal.

use axum::body::Body;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::json;

pub const JSON: &str = "application/json";
pub const JSON_LINES: &str = "application/x-ndjson";

/// A call that is refused whole.
pub struct Refused {
    status: StatusCode,
    pub error: String,
    help: String,
}

pub type Reply = Result<Response, Refused>;

impl Refused {
    pub fn new(status: StatusCode, error: impl Into<String>, help: &str) -> Refused {
        Refused { status, error: error.into(), help: help.into() }
    }

    pub fn stopping() -> Refused {
        let help = "its stderr tells why; post the rows again once it is back, since only some may have been taken";
        Refused::new(StatusCode::SERVICE_UNAVAILABLE, "the server has failed, and is stopping", help)
    }

    pub fn catching_up() -> Refused {
        let help = "nothing was taken: try again once /readyz replies 200";
        Refused::new(StatusCode::SERVICE_UNAVAILABLE, "the server has not caught up with Kafka", help)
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
        let Refused { status, error, help } = self;
        let mut reply = reply(status, JSON, format!("{}\n", json!({ "error": error, "help": [help] })));
        let advice = match status {
            StatusCode::SERVICE_UNAVAILABLE => Some((header::RETRY_AFTER, "1")),
            StatusCode::UNAUTHORIZED => Some((header::WWW_AUTHENTICATE, "Bearer")),
            _ => None,
        };
        if let Some((name, value)) = advice {
            reply.headers_mut().insert(name, HeaderValue::from_static(value));
        }
        reply
    }
}

pub fn reply(status: StatusCode, kind: &'static str, body: impl Into<Body>) -> Response {
    (status, [(header::CONTENT_TYPE, kind), (header::X_CONTENT_TYPE_OPTIONS, "nosniff")], body.into()).into_response()
}
