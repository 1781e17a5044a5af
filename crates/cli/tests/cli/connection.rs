//! Which cluster a command talks to, and how.

use std::{net::TcpListener, sync::Arc, thread};

use base64::{Engine, engine::general_purpose::STANDARD};
use rcgen::{BasicConstraints, CertificateParams, IsCa, KeyPair};
use rustls::{
    ServerConfig, ServerConnection,
    crypto::ring::sign::any_supported_type,
    pki_types::PrivatePkcs8KeyDer,
    sign::{CertifiedKey, SingleCertAndKey},
};
use serde_json::{Value, json};

use crate::{
    api_server::{ApiServer, kubeconfig},
    run::berth_with,
};

/// Nothing listens there.
const CLOSED: &str = "127.0.0.1:1";

#[test]
fn a_kubeconfig_is_read_as_kubectl_reads_it() {
    let server = ApiServer::start(|_| None);
    let at = |server: String| kubeconfig(&json!({"server": server}), &json!({"token": "secret"}));
    let (good, bare) = (at(format!("http://{}", server.address)), at(server.address.to_string()));
    let files: [(&str, &[u8]); 4] = [
        ("good", good.as_bytes()),
        ("bare", bare.as_bytes()),
        ("unset", b"current-context: ''"),
        ("empty", b""),
    ];
    for env in [
        &[("KUBECONFIG", "absent:good")][..],
        &[("KUBECONFIG", "unset:empty::good")],
        &[("KUBECONFIG", "bare")],
        &[
            ("KUBECONFIG", "good"),
            ("HTTPS_PROXY", CLOSED),
            ("HTTP_PROXY", CLOSED),
            ("NO_PROXY", "example.com,"),
        ],
        &[
            ("KUBECONFIG", "absent:good"),
            ("KUBERNETES_SERVICE_HOST", "127.0.0.1"),
            ("KUBERNETES_SERVICE_PORT", "1"),
        ],
    ] {
        let ran = berth_with(env, "audit", &files);
        assert_eq!((ran.code, &*ran.stderr), (1, ""), "{env:?}");
    }
    assert!(
        server.requests.lock().unwrap().iter().all(|it| !it.contains("secret")),
        "no token goes over plain HTTP"
    );
}

#[test]
fn in_a_pod_a_kubeconfig_with_a_mistake_is_an_error_and_only_none_at_all_means_its_own_cluster() {
    let in_pod = [
        ("KUBECONFIG", "config"),
        ("KUBERNETES_SERVICE_HOST", "127.0.0.1"),
        ("KUBERNETES_SERVICE_PORT", "1"),
    ];
    let at = |server: &str| kubeconfig(&json!({"server": server}), &json!({}));
    for (args, config, expected) in [
        ("audit", "{token: hunter2".to_owned(), "cannot read the kubeconfig config: unclosed"),
        ("audit", "current-context: gone".to_owned(), "has no context gone"),
        ("audit --context gone", at(CLOSED), "has no context gone"),
        ("audit --kubeconfig absent", at(CLOSED), "there is no kubeconfig at absent"),
        ("audit", at(""), "has no server for cluster c"),
        ("audit", at("ftp://127.0.0.1"), "is not a URL"),
        ("audit", at("https://"), "is not a URL"),
    ] {
        let errors = berth_with(&in_pod, args, &[("config", config.as_bytes())]).errors(2);
        assert!(errors.contains(expected) && !errors.contains("hunter2"), "{errors}");
    }
    let says_none =
        |env| berth_with(env, "audit", &[]).errors(2).contains("there is no kubeconfig at config");
    assert!(says_none(&in_pod[..1]) && !says_none(&in_pod));
}

#[test]
fn a_server_that_is_out_of_reach_is_named_without_its_password() {
    let config = kubeconfig(&json!({"server": format!("http://me:hunter2@{CLOSED}")}), &json!({}));
    let errors = berth_with(&[("KUBECONFIG", "config")], "audit", &[("config", config.as_bytes())])
        .errors(2);
    let expected = "no connection to 127.0.0.1:1: tcp connect error: Connection refused";
    assert!(errors.contains(expected) && !errors.contains("hunter2"), "{errors}");
}

/// A self-signed certificate, as DER, and its key.
fn certificate(is_ca: IsCa) -> (Vec<u8>, KeyPair) {
    let key = KeyPair::generate().unwrap();
    let mut params = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
    params.is_ca = is_ca;
    (params.self_signed(&key).unwrap().der().to_vec(), key)
}

/// Takes the version out, as version 1 has none. The signature no longer holds, but is not reached.
fn as_version_1(der: &[u8]) -> Vec<u8> {
    let sequence = |content: &[u8]| match u8::try_from(content.len()) {
        Ok(length) => [&[0x30, 0x81, length], content].concat(),
        Err(_) => {
            [&[0x30, 0x82], &u16::try_from(content.len()).unwrap().to_be_bytes()[..], content]
                .concat()
        }
    };
    let inside = |der: &'_ [u8]| {
        let start = 2 + usize::from(der[1] & 0x7f);
        (start, start + der[2..start].iter().fold(0, |sum, byte| sum * 256 + usize::from(*byte)))
    };
    let parts = &der[inside(der).0..];
    let (start, end) = inside(parts);
    let signed = parts[start..end].strip_prefix(&[0xa0, 3, 2, 1, 2]).unwrap();
    sequence(&[&sequence(signed), &parts[end..]].concat())
}

fn as_data(certificate: &[u8]) -> String {
    STANDARD.encode(pem::encode(&pem::Pem::new("CERTIFICATE", certificate)))
}

/// A server that goes no further than the handshake.
fn serving(certificate: Vec<u8>, key: &KeyPair) -> String {
    let key = any_supported_type(&PrivatePkcs8KeyDer::from(key.serialize_der()).into()).unwrap();
    let certified = SingleCertAndKey::from(CertifiedKey::new(vec![certificate.into()], key));
    #[expect(deprecated, reason = "the workspace has one provider, which is ring")]
    let config = Arc::new(
        ServerConfig::builder().with_no_client_auth().with_cert_resolver(Arc::new(certified)),
    );
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("https://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for mut connection in listener.incoming().flatten() {
            ServerConnection::new(config.clone())
                .unwrap()
                .complete_io(&mut connection)
                .unwrap_err();
        }
    });
    url
}

#[test]
fn a_certificate_that_the_tls_library_cannot_take_is_named_as_the_cause() {
    let (authority, authority_key) = certificate(IsCa::Ca(BasicConstraints::Unconstrained));
    let (leaf, key) = certificate(IsCa::NoCa);
    let old = as_version_1(&leaf);
    let old_client = json!({"client-certificate-data": as_data(&old), "client-key-data": STANDARD.encode(key.serialize_pem())});
    let nobody = Value::Object(serde_json::Map::new());
    for (server, user, expected) in [
        (
            serving(authority.clone(), &authority_key),
            &nobody,
            "the API server's certificate is a CA certificate",
        ),
        (serving(old, &key), &nobody, "the API server's certificate is X.509 version 1"),
        (
            format!("https://{CLOSED}"),
            &old_client,
            "the kubeconfig's client certificate is X.509 version 1",
        ),
    ] {
        let config = kubeconfig(
            &json!({"server": server, "certificate-authority-data": as_data(&authority)}),
            user,
        );
        let errors =
            berth_with(&[("KUBECONFIG", "config")], "audit", &[("config", config.as_bytes())])
                .errors(2);
        assert!(errors.contains(expected), "{errors}");
    }
}
