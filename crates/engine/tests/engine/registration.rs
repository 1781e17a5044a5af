//! Which pods the API server is told to send.

use berth_api::profile::FailurePolicy;
use berth_engine::{
    Catalog,
    catalog::{NAMESPACE_NAME_LABEL, Namespace},
    merge::Binding,
    registration::{Condition, Exclusions, Hook, MAX_REGIONS, Registration, register},
    selector::Labels,
};
use proptest::{collection::vec, option, prelude::*, sample::select};
use serde_json::{Value, json};

use crate::{catalog, generate, pod, profile_of, profiles};

fn registered(catalog: &Catalog) -> Registration {
    register(catalog, &Exclusions::new("berth-system", &["network".to_owned()]))
}

/// The hooks that the API server would call for a pod that is not a DaemonSet's.
fn called<'a>(
    hooks: &'a [Hook],
    namespace: &Labels,
    pod: &Labels,
    named: Option<&str>,
) -> Vec<&'a Hook> {
    let is_called = |hook: &&Hook| {
        let holds = match &hook.condition {
            Condition::Required | Condition::Always => true,

            Condition::RequiredByName(strict) => {
                strict.iter().any(|name| Some(name.as_str()) == named)
            }
            Condition::EitherAnnotation | Condition::BerthAnnotation => named.is_some(),
            _ => false,
        };
        holds && hook.region.namespaces.matches(namespace) && hook.region.pods.matches(pod)
    };
    hooks.iter().filter(is_called).collect()
}

fn specs() -> impl Strategy<Value = Vec<Value>> {
    let spec = (
        generate::label_selector(),
        option::weighted(0.8, generate::label_selector()),
        any::<bool>(),
    );
    let spec = spec.prop_map(|(namespaces, pods, strict)| {
        let policy =
            if strict && namespaces.get("matchExpressions").is_some() { "Fail" } else { "Ignore" };
        json!({"namespaceSelector": namespaces, "podSelector": pods, "failurePolicy": policy})
    });
    vec(spec, 0..=3)
}

#[test]
fn a_pod_costs_one_call_if_a_profile_could_touch_it_and_none_otherwise() {
    let names = select(&["shop", "shop", "shop", "kube-system", "berth-system", "network"][..]);
    let pods = vec(
        (
            names,
            generate::labels(3),
            generate::labels(3),
            option::of(select(&["a", "b", "absent"][..])),
        ),
        40,
    );
    let outcome = generate::runner(400).run(&(specs(), pods), |(specs, pods)| {
        let catalog = catalog(profiles(specs));
        let hooks = registered(&catalog).hooks;
        for (name, mut namespace, labels, named) in pods {
            namespace[NAMESPACE_NAME_LABEL] = name.into();
            let namespace: Labels = serde_json::from_value(namespace).unwrap();
            let pod = pod(&json!({"metadata": {"labels": labels, "annotations": {"berth.dev/profile": named}}}));
            let applied = catalog.select(&pod, Namespace { name, labels: Some(&namespace) }, Binding::Scheduled).profiles;
            let called = called(&hooks, &namespace, pod.labels(), named);

            let is_open = name == "shop";
            let must_fail = is_open && applied.iter().any(|it| it.failure_policy() == FailurePolicy::Fail);
            prop_assert_eq!(called.iter().any(|it| it.condition.failure_policy() == FailurePolicy::Fail), must_fail);
            // Selectors cannot rule out an annotation, so a Fail profile by name may add a call.
            let by_name = called.iter().filter(|it| matches!(it.condition, Condition::RequiredByName(_))).count();
            prop_assert_eq!(called.len() - by_name, usize::from(is_open && (named.is_some() || !applied.is_empty())));
        }
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
}

#[test]
fn without_profiles_only_the_annotation_causes_a_call() {
    let hooks = registered(&Catalog::default()).hooks;
    assert_eq!(
        hooks.iter().map(|hook| &hook.condition).collect::<Vec<_>>(),
        [&Condition::BerthAnnotation]
    );
}

fn many(count: usize, spec: impl Fn(usize) -> Value) -> Registration {
    registered(&catalog((0..count).map(|n| profile_of(&format!("p{n}"), spec(n)))))
}

#[test]
fn profiles_that_differ_in_one_value_share_a_hook() {
    let hooks =
        many(1000, |n| json!({"podSelector": {"matchLabels": {"app": format!("a{n}")}}})).hooks;
    assert_eq!(hooks.iter().filter(|hook| hook.condition == Condition::Always).count(), 1);
    let calls = |app: &str| {
        called(&hooks, &Labels::new(), &[("app".to_owned(), app.to_owned())].into(), None).len()
    };
    assert_eq!((calls("a999"), calls("a1000")), (1, 0));
}

#[test]
fn the_configuration_stays_small_and_never_fails_closed_more_widely_than_asked() {
    let Registration { hooks, failing_open, .. } = many(200, |n| {
        let own = json!({"matchLabels": {format!("key-{n}"): "x"}});
        json!({"namespaceSelector": own, "podSelector": own, "failurePolicy": "Fail"})
    });
    assert!(hooks.len() <= 5 * MAX_REGIONS, "{}", hooks.len());
    assert!(!failing_open.is_empty());
    for n in 0..200 {
        let labels = [(format!("key-{n}"), "x".to_owned())].into();
        let called = called(&hooks, &labels, &labels, None);
        let fails = called.iter().any(|hook| hook.condition == Condition::Required);
        assert!(!called.is_empty() && (fails || failing_open.contains(&format!("p{n}"))));
    }
    let unrelated = called(&hooks, &Labels::new(), &Labels::new(), None);
    assert!(unrelated.iter().all(|hook| hook.condition.failure_policy() == FailurePolicy::Ignore));
}
