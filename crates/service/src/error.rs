//! The errors that the API returns.

use std::fmt::Display;

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use donegate_control::ControlError;
use donegate_runtime::runs::RunError;
use donegate_runtime::settings::{ErrorKind, SettingsError};
use donegate_store::StoreError;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error, Serialize, Deserialize, JsonSchema)]
#[error("{message}")]
pub struct Error {
    pub kind: Kind,
    /// The cause, then what to do.
    #[serde(rename = "error")]
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Malformed,
    Unauthenticated,
    Forbidden,
    NotFound,
    WrongMethod,
    TooSlow,
    /// The request conflicts with the current state.
    Conflict,
    /// A gate or a rollout rule does not allow it.
    Refused,
    TooLarge,
    Invalid,
    RateLimited,
    /// The queue, the streams or the evals are at their limit.
    Full,
    Unavailable,
}

impl Kind {
    pub fn error(self, message: impl Display) -> Error {
        Error { kind: self, message: message.to_string() }
    }

    pub(crate) fn status(self) -> StatusCode {
        match self {
            Self::Malformed => StatusCode::BAD_REQUEST,
            Self::Unauthenticated => StatusCode::UNAUTHORIZED,
            Self::Forbidden => StatusCode::FORBIDDEN,
            Self::NotFound => StatusCode::NOT_FOUND,
            Self::WrongMethod => StatusCode::METHOD_NOT_ALLOWED,
            Self::TooSlow => StatusCode::REQUEST_TIMEOUT,
            Self::Conflict | Self::Refused => StatusCode::CONFLICT,
            Self::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Self::Invalid => StatusCode::UNPROCESSABLE_ENTITY,
            Self::RateLimited | Self::Full => StatusCode::TOO_MANY_REQUESTS,
            Self::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
        }
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let advice = match self.kind {
            Kind::Unauthenticated => Some((header::WWW_AUTHENTICATE, "Bearer")),
            Kind::RateLimited => Some((header::RETRY_AFTER, "1")),
            Kind::Full | Kind::Unavailable => Some((header::RETRY_AFTER, "5")),
            _ => None,
        };
        if self.kind == Kind::Unavailable {
            tracing::error!(cause = self.message, "a call failed");
        }
        let mut response = (self.kind.status(), Json(self)).into_response();
        let advice = advice.map(|(name, value)| (name, HeaderValue::from_static(value)));
        response.headers_mut().extend(advice);
        response
    }
}

impl From<RunError> for Error {
    fn from(error: RunError) -> Self {
        let kind = match &error {
            RunError::Settings(error) => match error.kind {
                ErrorKind::Untrusted => Kind::Forbidden,
                ErrorKind::Unwritable => Kind::Unavailable,
                _ => Kind::Invalid,
            },
            RunError::Store(StoreError::UnknownRun(_)) => Kind::NotFound,
            RunError::NotAccepted(_) => Kind::Refused,
            RunError::Refused(_) | RunError::Store(StoreError::Owned(_)) => Kind::Conflict,
            _ if error.is_wrong_call() => Kind::Invalid,
            _ => Kind::Unavailable,
        };
        kind.error(error)
    }
}

impl From<ControlError> for Error {
    fn from(error: ControlError) -> Self {
        match error {
            ControlError::Run(error) => error.into(),
            ControlError::WrongCall(_) => Kind::Invalid.error(error),
            ControlError::Refused(_) | ControlError::Raced(_) => Kind::Refused.error(error),
            _ => Kind::Unavailable.error(error),
        }
    }
}

impl From<SettingsError> for Error {
    fn from(error: SettingsError) -> Self {
        RunError::from(error).into()
    }
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        RunError::from(error).into()
    }
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        Kind::Unavailable.error(format!("cannot use the service's tables: {error}. Try again"))
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Kind::Unavailable.error(format!("a record is damaged: {error}. Restore it from a backup"))
    }
}
