//! A serving certificate with its key and CA: making one, reading one, and checking one.

use std::{collections::BTreeMap, net::IpAddr, sync::Arc, time::Duration};

use berth_client::webhooks::expiry;
use jiff::Timestamp;
use k8s_openapi::ByteString;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType,
    ExtendedKeyUsagePurpose, IsCa, KeyPair, KeyUsagePurpose, PKCS_ECDSA_P256_SHA256,
};
use rustls::{
    RootCertStore,
    client::{verify_server_cert_signed_by_trust_anchor, verify_server_name},
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
    sign::CertifiedKey,
};
use time::OffsetDateTime;
use x509_parser::{extensions::GeneralName, parse_x509_certificate};

/// The Secret's keys, which are also the ones that cert-manager writes.
const CA: &str = "ca.crt";
const CERTIFICATE: &str = "tls.crt";
const KEY: &str = "tls.key";

/// How far behind the API server's clock may be.
const BACKDATE: Duration = Duration::from_hours(1);

#[allow(deprecated, reason = "kube's client uses ring, and one provider keeps the binary small")]
pub(crate) fn provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

pub(super) type SecretData = BTreeMap<String, ByteString>;

#[derive(Debug, thiserror::Error)]
pub(super) enum Unusable {
    #[error("it has no {0}")]
    Missing(&'static str),
    #[error("its {0} is not PEM")]
    NotPem(&'static str),
    #[error("its tls.key does not go with its tls.crt: {0}")]
    Key(rustls::Error),
    #[error("the API server would not accept its tls.crt: {0}")]
    Rejected(rustls::Error),
}

#[derive(Clone, Debug)]
pub(super) struct KeyPairWithCa {
    pub(super) key: Arc<CertifiedKey>,
    /// The PEM certificates to trust it by.
    pub(super) authority: Vec<u8>,
    pub(super) expires: Timestamp,
}

impl KeyPairWithCa {
    /// Reads a Secret, and checks that its certificate is good for `name` now.
    pub(super) fn read(data: &SecretData, name: &str, now: Timestamp) -> Result<Self, Unusable> {
        let field = |key| {
            let value = data.get(key).map(|it| &it.0[..]);
            value.filter(|it| !it.is_empty()).ok_or(Unusable::Missing(key))
        };
        let chain = certificates(field(CERTIFICATE)?);
        let expires =
            chain.first().and_then(|der| expiry(der)).ok_or(Unusable::NotPem(CERTIFICATE))?;
        let key = PrivateKeyDer::from_pem_slice(field(KEY)?).map_err(|_| Unusable::NotPem(KEY))?;
        let key = CertifiedKey::from_der(chain, key, &provider()).map_err(Unusable::Key)?;
        let material = Self { key: Arc::new(key), authority: field(CA)?.to_vec(), expires };
        material.verify(&material.authority, name, now).map_err(Unusable::Rejected)?;
        Ok(material)
    }

    /// Makes the checks that a client with this CA bundle would.
    pub(super) fn verify(
        &self,
        bundle: &[u8],
        name: &str,
        now: Timestamp,
    ) -> Result<(), rustls::Error> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates(bundle));
        let (leaf, intermediates) =
            self.key.cert.split_first().ok_or(rustls::Error::NoCertificatesPresented)?;
        let leaf = ParsedCertificate::try_from(leaf)?;
        let now = UnixTime::since_unix_epoch(now.as_duration().unsigned_abs());
        let algorithms = provider().signature_verification_algorithms.all;
        verify_server_cert_signed_by_trust_anchor(&leaf, &roots, intermediates, now, algorithms)?;
        let name = ServerName::try_from(name).map_err(|_| rustls::Error::UnsupportedNameType)?;
        verify_server_name(&leaf, &name)
    }
}

/// Makes a CA and one certificate from it. The CA's key is then dropped, so nothing else can ever
/// be signed with it.
pub(super) fn issue(
    names: Vec<String>,
    now: Timestamp,
    lifetime: Duration,
) -> Result<SecretData, rcgen::Error> {
    let start =
        OffsetDateTime::from_unix_timestamp(now.as_second()).map_err(|_| rcgen::Error::Time)?;
    let end =
        lifetime.try_into().ok().and_then(|it| start.checked_add(it)).ok_or(rcgen::Error::Time)?;
    let describe = |names, common_name: String| {
        let mut params = CertificateParams::new(names)?;
        (params.not_before, params.not_after) = (start - BACKDATE, end);
        params.distinguished_name = DistinguishedName::new();
        params.distinguished_name.push(DnType::CommonName, common_name);
        Ok::<_, rcgen::Error>(params)
    };

    // The API server verifies these at each handshake, and P-384, rcgen's default, is slow in Go.
    let new_key = || KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256);
    let mut authority = describe(Vec::new(), format!("berth-ca@{}", now.as_millisecond()))?;
    authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    authority.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    let authority = CertifiedIssuer::self_signed(authority, new_key()?)?;

    let mut server = describe(names, "berth".to_owned())?;
    server.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    server.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    server.use_authority_key_identifier_extension = true;
    let key = new_key()?;
    let server = server.signed_by(&key, &authority)?;

    let fields = [(CA, authority.pem()), (CERTIFICATE, server.pem()), (KEY, key.serialize_pem())];
    Ok(fields.map(|(name, pem)| (name.to_owned(), ByteString(pem.into_bytes()))).into())
}

/// The DNS names and addresses in a Secret's certificate.
pub(super) fn names(data: &SecretData) -> Vec<String> {
    let chain = data.get(CERTIFICATE).map(|pem| certificates(&pem.0)).unwrap_or_default();
    let Some((_, leaf)) = chain.first().and_then(|der| parse_x509_certificate(der).ok()) else {
        return Vec::new();
    };
    let alternatives = leaf.subject_alternative_name().ok().flatten();
    let name = |name: &GeneralName| match *name {
        GeneralName::DNSName(name) => name.is_ascii().then(|| name.to_owned()),
        GeneralName::IPAddress(bytes) => {
            let v4 = <[u8; 4]>::try_from(bytes).map(IpAddr::from);
            let v6 = <[u8; 16]>::try_from(bytes).map(IpAddr::from);
            Some(v4.or(v6).ok()?.to_string())
        }
        _ => None,
    };
    alternatives.iter().flat_map(|it| &it.value.general_names).filter_map(name).collect()
}

pub(super) fn certificates(pem: &[u8]) -> Vec<CertificateDer<'static>> {
    CertificateDer::pem_slice_iter(pem).map_while(Result::ok).collect()
}
