//! The CA bundle for the webhook configuration.

use std::time::Duration;

use berth_cluster::webhooks::expiry;
use jiff::Timestamp;
use pem::{EncodeConfig, LineEnding, Pem};

use super::material::certificates;

/// How long earlier CAs stay trusted, which is how long a replica has to load the new certificate.
const OVERLAP: Duration = Duration::from_mins(5);

/// Each hook repeats the bundle, so it must stay small however often the CA changes.
const MAX_EARLIER: usize = 2;

/// The current CA, followed for a while by those that the API server trusts already.
pub(crate) fn bundle(
    current: &[u8],
    current_for: Duration,
    published: &[u8],
    now: Timestamp,
) -> Vec<u8> {
    let current = certificates(current);
    let mut earlier = certificates(published);
    earlier.retain(|it| {
        current_for < OVERLAP && !current.contains(it) && expiry(it).is_some_and(|end| end > now)
    });
    earlier.truncate(MAX_EARLIER);
    let config = EncodeConfig::new().set_line_ending(LineEnding::LF);
    let encode =
        |der: &[u8]| pem::encode_config(&Pem::new("CERTIFICATE", der), config).into_bytes();
    current.iter().chain(&earlier).flat_map(|der| encode(der)).collect()
}
