use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::{
    Rollover, SETTLE, is_due,
    material::{self, Material, SecretData, certificates},
    trust::{Overlap, bundle},
};

const NAME: &str = "berth.berth-system.svc";
const DAY: Duration = Duration::from_hours(24);

fn day(number: u32) -> Timestamp {
    Timestamp::from_second(1_800_000_000).unwrap() + DAY * number
}

fn secret() -> SecretData {
    material::issue(vec![NAME.to_owned(), "127.0.0.1".to_owned()], day(0), DAY * 30).unwrap()
}

fn fresh() -> Material {
    Material::read(&secret(), NAME, day(0)).unwrap()
}

#[test]
fn a_certificate_is_good_for_its_names_until_it_expires() {
    let secret = secret();
    assert_eq!(material::names(&secret), [NAME, "127.0.0.1"]);
    assert_eq!(Material::read(&secret, "127.0.0.1", day(29)).unwrap().expires, day(30));
    let problem = |name, now| Material::read(&secret, name, now).unwrap_err().to_string();
    assert!(problem(NAME, day(31)).contains("expired"));
    assert!(problem("berth.other.svc", day(1)).contains("not valid for name"));
}

#[test]
fn parts_of_two_certificates_are_not_one() {
    for (part, problem) in [("tls.key", "does not go with"), ("ca.crt", "would not accept")] {
        let mut mixed = secret();
        mixed.insert(part.to_owned(), secret()[part].clone());
        assert!(Material::read(&mixed, NAME, day(0)).unwrap_err().to_string().contains(problem));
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
    let mut next = |current: &Material, published: &[u8], minute| {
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
    let only_old = |it: &Material| it.authority == old.authority;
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
