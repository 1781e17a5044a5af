//! `berth crds`

use crate::{Failure, Outcome, output};

pub(crate) fn run() -> Result<Outcome, Failure> {
    let documents =
        berth_api::crds().iter().map(berth_manifests::to_yaml).collect::<Result<Vec<_>, _>>()?;
    output::emit(&documents.join("---\n"))?;
    Ok(Outcome::Clean)
}
