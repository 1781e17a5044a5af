//! Failed requests, described for people.

use std::{error::Error, fmt::Display};

/// A request to the API server that failed, with what it was for.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cannot {action}: {detail}")]
pub struct ApiError {
    action: String,
    detail: String,
    code: Option<u16>,
}

impl ApiError {
    /// Describes a failure to do `action`, such as `read Secret berth-system/tls`.
    pub fn new(action: impl Display, error: &kube::Error) -> Self {
        let (detail, code) = match error {
            kube::Error::Api(status) => (status.message.trim().to_owned(), Some(status.code)),
            other => (causes(other), None),
        };
        Self { action: action.to_string(), detail, code }
    }

    /// The API server's own message, or why it was not reached.
    pub fn detail(&self) -> &str {
        &self.detail
    }

    /// Whether someone else wrote first, so that the next attempt should start from their version.
    pub fn is_conflict(&self) -> bool {
        self.code == Some(409)
    }

    /// Whether the user lacks the permission.
    pub fn is_forbidden(&self) -> bool {
        self.code == Some(403)
    }

    /// Whether the API server was reached, and knew the user.
    pub fn is_answer(&self) -> bool {
        self.code.is_some_and(|code| code != 401)
    }

    /// Whether the API server is only busy or unwell, so that the same request may work later.
    pub fn is_passing(&self) -> bool {
        matches!(self.code, Some(429 | 500..))
    }

    /// Whether the object, or its whole kind, does not exist.
    pub fn is_not_found(&self) -> bool {
        self.code == Some(404)
    }

    /// Whether the object has changed or gone since it was read. A watch will show which.
    pub fn is_outdated(&self) -> bool {
        self.is_conflict() || self.is_not_found()
    }
}

/// Says what a request was for, should it have failed.
pub trait Attempt<T> {
    /// Turns a failure into "cannot `action`: why".
    fn to(self, action: impl Display) -> Result<T, ApiError>;
}

impl<T> Attempt<T> for Result<T, kube::Error> {
    fn to(self, action: impl Display) -> Result<T, ApiError> {
        self.map_err(|error| ApiError::new(action, &error))
    }
}

/// An error and its causes on one line. Many errors already quote their cause, so repeats are cut.
pub(crate) fn causes(error: &dyn Error) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |&cause| cause.source()) {
        let cause = cause.to_string();
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}
