//! Certificates and kubeconfigs for a local cluster.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::Result;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType, IsCa, KeyPair,
    PKCS_ECDSA_P256_SHA256,
};
use serde_json::json;

/// A CA whose files are kept in a folder.
pub struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    folder: PathBuf,
    /// The CA's certificate.
    pub certificate: PathBuf,
}

/// The files of a certificate and its key.
pub struct Issued {
    /// The certificate.
    pub certificate: PathBuf,
    /// Its key.
    pub key: PathBuf,
}

impl Authority {
    /// Makes a CA, and writes `NAME.crt`.
    pub fn new(folder: &Path, name: &str) -> Result<Self> {
        let mut params = subject(name, None, &[])?;
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let issuer = CertifiedIssuer::self_signed(params, new_key()?)?;
        let certificate = folder.join(format!("{name}.crt"));
        fs::write(&certificate, issuer.pem())?;
        Ok(Self { issuer, folder: folder.to_owned(), certificate })
    }

    /// Issues a certificate for a server with these names, as `FILE.crt` and `FILE.key`.
    pub fn server(&self, file: &str, names: &[&str]) -> Result<Issued> {
        self.issue(file, &subject(file, None, names)?)
    }

    /// Issues a certificate with these parameters, as `FILE.crt` and `FILE.key`.
    pub fn issue(&self, file: &str, params: &CertificateParams) -> Result<Issued> {
        let key = new_key()?;
        let path = |extension| self.folder.join(format!("{file}.{extension}"));
        let issued = Issued { certificate: path("crt"), key: path("key") };
        fs::write(&issued.certificate, params.signed_by(&key, &self.issuer)?.pem())?;
        fs::write(&issued.key, key.serialize_pem())?;
        Ok(issued)
    }

    /// Writes `FILE.kubeconfig` for a user of the API server at `server`.
    pub(super) fn kubeconfig(
        &self,
        file: &str,
        server: &str,
        user: &str,
        group: Option<&str>,
    ) -> Result<()> {
        let issued = self.issue(file, &subject(user, group, &[])?)?;
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "berth",
            "contexts": [{"name": "berth", "context": {"cluster": "berth", "user": file}}],
            "clusters": [{"name": "berth", "cluster": {"server": server, "certificate-authority": self.certificate}}],
            "users": [{"name": file, "user": {"client-certificate": issued.certificate, "client-key": issued.key}}],
        });
        Ok(fs::write(self.folder.join(format!("{file}.kubeconfig")), config.to_string())?)
    }
}

/// The API server verifies a client's certificate at every request. With P-384, which is rcgen's
/// default, that is a sixth of its work.
fn new_key() -> Result<KeyPair> {
    Ok(KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?)
}

fn subject(name: &str, group: Option<&str>, alternatives: &[&str]) -> Result<CertificateParams> {
    let mut params = CertificateParams::new(
        alternatives.iter().map(|&name| name.to_owned()).collect::<Vec<_>>(),
    )?;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    if let Some(group) = group {
        params.distinguished_name.push(DnType::OrganizationName, group);
    }
    Ok(params)
}
