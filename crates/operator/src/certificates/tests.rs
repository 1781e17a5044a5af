use std::time::Duration;

use berth_client::webhooks::{Phase, ca_bundle};
use jiff::Timestamp;
use serde_json::json;
use tokio::{task::JoinSet, time::Instant};

use super::{
    Certificates, Rollover, SETTLE, is_due,
    material::{self, KeyPairWithCa, SecretData, certificates},
    trust::{Overlap, bundle},
};
use crate::{
    clock,
    context::Shared,
    controllers,
    fake::{ApiServer, CERTIFICATE_LIFETIME, Fault, gaps, until_ms},
};

const NAME: &str = "berth.berth-system.svc";
const DAY: Duration = Duration::from_hours(24);

fn day(number: u32) -> Timestamp {
    Timestamp::from_second(1_800_000_000).unwrap() + DAY * number
}

fn secret() -> SecretData {
    material::issue(vec![NAME.to_owned(), "127.0.0.1".to_owned()], day(0), DAY * 30).unwrap()
}

fn fresh() -> KeyPairWithCa {
    KeyPairWithCa::read(&secret(), NAME, day(0)).unwrap()
}

#[test]
fn a_certificate_is_good_for_its_names_until_it_expires() {
    let secret = secret();
    assert_eq!(material::names(&secret), [NAME, "127.0.0.1"]);
    assert_eq!(KeyPairWithCa::read(&secret, "127.0.0.1", day(29)).unwrap().expires, day(30));
    let problem = |name, now| KeyPairWithCa::read(&secret, name, now).unwrap_err().to_string();
    assert!(problem(NAME, day(31)).contains("expired"));
    assert!(problem("berth.other.svc", day(1)).contains("not valid for name"));
}

#[test]
fn the_secret_of_the_first_release_is_still_served() {
    // Its key was made for this file, and protects nothing.
    let stored = include_str!("../../../e2e/tests/stored/certificate-secret-1.json");
    let secret: k8s_openapi::api::core::v1::Secret = serde_json::from_str(stored).unwrap();
    let issued = secret.metadata.creation_timestamp.unwrap().0;
    assert_eq!(secret.metadata.annotations.unwrap()[super::FORMAT.0], super::FORMAT.1);
    let read = KeyPairWithCa::read(&secret.data.unwrap(), NAME, issued + DAY).unwrap();
    assert!(read.expires > issued + DAY * 364);
}

#[test]
fn parts_of_two_certificates_are_not_one() {
    for (part, problem) in [("tls.key", "does not go with"), ("ca.crt", "would not accept")] {
        let mut mixed = secret();
        mixed.insert(part.to_owned(), secret()[part].clone());
        assert!(
            KeyPairWithCa::read(&mixed, NAME, day(0)).unwrap_err().to_string().contains(problem)
        );
    }
}

#[test]
fn renewal_is_due_with_a_third_of_the_lifetime_left() {
    assert!(!is_due(&fresh(), DAY * 30, day(19)));
    assert!(is_due(&fresh(), DAY * 30, day(21)));
}

#[test]
fn the_old_ca_stays_trusted_for_a_while_and_no_longer() {
    let (old, new) = (fresh(), fresh());
    let (mut overlap, start) = (Overlap::default(), Instant::now());
    let mut next = |current: &KeyPairWithCa, published: &[u8], minute| {
        let is_on =
            overlap.is_on(&current.authority, published, start + Duration::from_mins(minute));
        bundle(&current.authority, is_on, published, day(1))
    };
    let trusted = |bundle: &[u8]| [&old, &new].map(|it| it.verify(bundle, NAME, day(1)).is_ok());

    let at_rest = next(&old, &old.authority, 0);
    let during = next(&new, &at_rest, 60);
    assert_eq!(trusted(&during), [true, true]);
    assert_eq!(
        [next(&new, &during, 60), next(&new, &during, 64)],
        [during.clone(), during.clone()]
    );
    let after = next(&new, &during, 65);
    assert_eq!(trusted(&after), [false, true]);

    // A replica with another Secret has added its own CA.
    next(&new, &after, 65);
    assert_eq!(trusted(&next(&new, &during, 120)), [true, true]);
}

#[test]
fn the_bundle_stays_small_however_often_the_ca_changes() {
    let published = (0..10).fold(Vec::new(), |it, _| bundle(&fresh().authority, true, &it, day(1)));
    assert_eq!(certificates(&published).len(), 3);
    assert_eq!(bundle(&published, true, &published.repeat(2), day(1)), published);
}

#[test]
fn a_new_certificate_is_served_only_once_it_has_been_trusted_for_a_moment() {
    let (old, new, start) = (fresh(), fresh(), Instant::now());
    let only_old = |it: &KeyPairWithCa| it.authority == old.authority;
    let mut rollover = Rollover::default();
    assert!(rollover.advance(&old, start, |_| false), "the first is served at once");
    assert!(!rollover.advance(&new, start + SETTLE, only_old));
    assert!(!rollover.advance(&new, start + SETTLE * 2, |_| true));
    assert!(rollover.advance(&new, start + SETTLE * 3, |_| true));
    assert!(!rollover.advance(&new, start + SETTLE * 4, |_| true));
}

#[test]
fn a_certificate_that_no_longer_works_is_replaced_at_once() {
    let mut rollover = Rollover { current: Some(fresh()), next: None };
    assert!(rollover.advance(&fresh(), Instant::now(), |_| false));
}

const SECRET: &str = "secrets/berth-webhook-tls";
const WRITE_SECRET: &str = "update secrets/berth-webhook-tls";

/// A third of the lifetime is left at 10 s. The Secret is looked at a quarter past each second.
const RENEWED: u64 = 10_250;

/// The leading replica, with a certificate that is about to be due.
struct Leader {
    server: ApiServer,
    shared: Shared,
    certificates: Certificates,
    old: KeyPairWithCa,
    _tasks: JoinSet<()>,
}

impl Leader {
    async fn start() -> Self {
        let (server, mut tasks) = (ApiServer::start(), JoinSet::new());
        let issued = clock::now() - CERTIFICATE_LIFETIME * 2 / 3 + Duration::from_secs(10);
        let data = material::issue(vec![NAME.to_owned()], issued, CERTIFICATE_LIFETIME).unwrap();
        server.put(SECRET, json!({"data": data}));
        let old = KeyPairWithCa::read(&data, NAME, issued).unwrap();

        let shared = crate::fake::replica(&server, &mut tasks, "a").await;
        let mut certificates = super::start(&mut tasks, &shared);
        certificates.authority.wait_for(Option::is_some).await.unwrap();
        tasks.spawn(controllers::run(shared.clone(), certificates.authority.clone()));
        Self { server, shared, certificates, old, _tasks: tasks }
    }

    fn stored(&self) -> KeyPairWithCa {
        let data = serde_json::from_value(self.server.get(SECRET)["data"].take()).unwrap();
        KeyPairWithCa::read(&data, NAME, clock::now()).unwrap()
    }

    fn serves(&self, material: &KeyPairWithCa) -> bool {
        self.certificates.serving.borrow().key.as_ref().unwrap().cert == material.key.cert
    }

    /// Whether the validating and the mutating configuration each trust a certificate.
    fn trust(&self, material: &KeyPairWithCa) -> [bool; 2] {
        Phase::BOTH.map(|phase| {
            let configuration = self.shared.configuration(phase).unwrap();
            material.verify(ca_bundle(&configuration), NAME, clock::now()).is_ok()
        })
    }
}

#[tokio::test(start_paused = true)]
async fn a_renewed_certificate_is_trusted_then_served_and_the_old_ca_goes_five_minutes_later() {
    let leader = Leader::start().await;
    until_ms(RENEWED + 1).await;
    let (old, new) = (&leader.old, &leader.stored());
    assert_eq!(new.expires.as_second(), (clock::now() + CERTIFICATE_LIFETIME).as_second());

    // The validating configuration is written first, and the mutating one 250 ms later.
    for (after, served, trust_in_old, trust_in_new) in [
        (249, old, [true, true], [true, false]),
        (251, old, [true, true], [true, true]),
        (3249, old, [true, true], [true, true]),
        (3251, new, [true, true], [true, true]),
        (300_499, new, [true, true], [true, true]),
        (300_751, new, [false, false], [true, true]),
    ] {
        until_ms(RENEWED + after).await;
        assert!(leader.serves(served), "after {after} ms");
        let trust = [old, new].map(|it| leader.trust(it));
        assert_eq!(trust, [trust_in_old, trust_in_new], "after {after} ms");
    }
    assert_eq!(leader.server.take(WRITE_SECRET), [RENEWED]);
    assert_eq!(leader.shared.metrics.certificate_expiry.get(), new.expires.as_second());
}

#[tokio::test(start_paused = true)]
async fn the_old_certificate_is_served_for_as_long_as_the_new_ca_cannot_be_published() {
    let leader = Leader::start().await;
    until_ms(5000).await;
    leader.server.fail("patch mutatingwebhookconfigurations/berth", Fault::FORBIDDEN);
    until_ms(30_000).await;
    let new = leader.stored();
    assert!(leader.serves(&leader.old) && !leader.serves(&new));

    leader.server.recover();
    until_ms(65_000).await;
    assert!(leader.serves(&new));
}

#[tokio::test(start_paused = true)]
async fn a_secret_that_cannot_be_written_is_retried_up_to_thirty_seconds_apart() {
    let leader = Leader::start().await;
    leader.server.fail(WRITE_SECRET, Fault::FORBIDDEN);
    until_ms(100_000).await;
    assert!(leader.serves(&leader.old));

    leader.server.recover();
    until_ms(110_000).await;
    assert_eq!(
        gaps(&leader.server.take(WRITE_SECRET)),
        [250, 500, 1000, 2000, 4000, 8000, 16_000, 30_000, 30_000]
    );
    assert!(leader.serves(&leader.stored()) && !leader.serves(&leader.old));
}
