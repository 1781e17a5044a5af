//! Failed requests, described for people.

use std::{error::Error, fmt::Display, io};

use rustls::CertificateError;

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
            kube::Error::Api(status) if status.message.trim().is_empty() => {
                (format!("the API server answered {}", status.code), Some(status.code))
            }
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

    /// Whether the API server is out of reach, unwell or too busy, or does not know the user. Any
    /// other request would then fail too.
    pub fn is_outage(&self) -> bool {
        matches!(self.code, None | Some(401 | 429 | 500..))
    }

    /// Whether the version that a list was being read at is no longer kept.
    pub fn is_expired(&self) -> bool {
        self.code == Some(410)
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
pub(crate) fn causes(error: &(dyn Error + 'static)) -> String {
    if let Some(flaw) = sources(error).find_map(certificate_flaw) {
        let whose = match error.downcast_ref() {
            Some(kube::Error::RustlsTls(_)) => "the kubeconfig's client",
            _ => "the API server's",
        };
        return format!("{whose} certificate {flaw}");
    }
    let mut text = String::new();
    // These add only their own names.
    let is_wrapper = |it: &&(dyn Error + 'static)| {
        matches!(it.downcast_ref(), Some(kube::Error::Service(_))) || is_connect_wrapper(*it)
    };
    for cause in sources(error).filter(|it| !is_wrapper(it)).map(ToString::to_string) {
        if text.is_empty() {
            text = cause;
        } else if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}

/// Whether this is what hyper puts around any failure to make a connection.
pub(crate) fn is_connect_wrapper(error: &(dyn Error + 'static)) -> bool {
    error.downcast_ref().is_some_and(hyper_util::client::legacy::Error::is_connect)
}

/// An error and all that led to it, including what `io::Error` wraps and does not call its source.
pub(crate) fn sources<'a>(
    error: &'a (dyn Error + 'static),
) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| match error.downcast_ref::<io::Error>() {
        Some(wrapper) => wrapper.get_ref().map(|inner| inner as _),
        None => error.source(),
    })
}

/// What is wrong with a certificate that kubectl takes and rustls does not.
fn certificate_flaw(error: &(dyn Error + 'static)) -> Option<&'static str> {
    let rustls::Error::InvalidCertificate(CertificateError::Other(other)) = error.downcast_ref()?
    else {
        return None;
    };
    match other.0.downcast_ref()? {
        webpki::Error::UnsupportedCertVersion => Some(
            "is X.509 version 1, which Berth's TLS library cannot use, though kubectl can; issue it \
             again as version 3, or connect through kubectl proxy",
        ),
        webpki::Error::CaUsedAsEndEntity => Some(
            "is a CA certificate, as a self-signed one often is. Berth's TLS library cannot accept \
             that from a server, though kubectl can; issue one with CA:FALSE, or connect through \
             kubectl proxy",
        ),
        _ => None,
    }
}
