//! What holds for every pod and every list of profiles.

use std::{cell::Cell, sync::LazyLock};

use berth_core::{
    admission::merge::{Context, SidecarSupport},
    model::{placement_mode::PlacementMode, quantity::Amount},
    policy::profile::Profile,
};
use proptest::{collection::vec, prelude::*};
use serde_json::{Value, json};

use crate::{
    Applied, apply,
    generate::{self, KEYS, REQUIRED, VALUES},
    pod, profiles,
};

const CASES: u32 = 150;

fn context(raw: &Value) -> Context<'static> {
    static SUPPORT: LazyLock<SidecarSupport> = LazyLock::new(|| crate::sidecar::support("berth"));
    Context {
        placement_mode: PlacementMode::of_new(&pod(raw)),
        sidecar: Ok(&SUPPORT),
        ..Context::default()
    }
}

/// Checks a property of every admitted pod, and that most pods were admitted.
fn for_every_merge(property: impl Fn(&Value, &[Value], &[Profile], &Applied)) {
    let admitted = Cell::new(0);
    let cases = (generate::pod(), vec(generate::settings(), 1..=3));
    let outcome = generate::runner(CASES).run(&cases, |(raw, specs)| {
        let profiles = profiles(specs.clone());
        if let Ok(applied) = apply(&raw, &profiles, context(&raw)) {
            admitted.set(admitted.get() + 1);
            property(&raw, &specs, &profiles, &applied);
        }
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
    assert!(admitted.get() > CASES * 3 / 4, "only {} pods were admitted", admitted.get());
}

#[test]
fn merging_twice_changes_nothing() {
    for_every_merge(|_, _, profiles, once| {
        let twice = apply(&once.pod, profiles, context(&once.pod)).unwrap();
        assert_eq!(twice.patch.0, []);
    });
}

#[test]
fn a_patch_leads_from_any_pod_to_any_other_in_as_few_steps_as_a_difference_of_trees() {
    let pairs = (generate::pod(), generate::pod());
    let outcome = generate::runner(CASES).run(&pairs, |(before, after)| {
        let (before, after) = (pod(&before), pod(&after));
        let (patch, mut tree) = (before.patch_to(&after).unwrap(), json!(before));
        prop_assert_eq!(patch.len(), json_patch::diff(&tree, &json!(after)).len());
        json_patch::patch(&mut tree, &patch).unwrap();
        prop_assert_eq!(tree, json!(after));
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
}

#[test]
fn a_profile_is_said_to_change_a_pod_exactly_when_one_does() {
    for_every_merge(|raw, _, profiles, applied| {
        let profiles: Vec<_> = profiles.iter().collect();
        let changed_by = |raw| {
            berth_core::admission::merge::merge(&pod(raw), &profiles, context(raw))
                .unwrap()
                .changed_by
        };
        assert_eq!(changed_by(raw).is_empty(), raw["spec"] == applied.pod["spec"]);
        assert_eq!(changed_by(&applied.pod), [].into());
    });
}

/// The scheduler's rule, written apart from the one in this crate.
pub(crate) fn fits(spec: &Value, name: &str, labels: &Value) -> bool {
    let items = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let holds = |each: &Value, actual: &Value| {
        let number = |value: &Value| value.as_str()?.parse::<i64>().ok();
        let order = number(actual).zip(number(&each["values"][0]));
        match each["operator"].as_str().unwrap() {
            "In" => items(&each["values"]).contains(actual),
            "NotIn" => !items(&each["values"]).contains(actual),
            "Exists" => !actual.is_null(),
            "DoesNotExist" => actual.is_null(),
            "Gt" => order.is_some_and(|(actual, bound)| actual > bound),
            _ => order.is_some_and(|(actual, bound)| actual < bound),
        }
    };
    let term = |term: &Value| {
        items(&term["matchExpressions"])
            .iter()
            .all(|it| holds(it, &labels[it["key"].as_str().unwrap()]))
            && items(&term["matchFields"]).iter().all(|it| holds(it, &name.into()))
    };
    let terms = spec["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"].as_array();
    spec["nodeSelector"].as_object().into_iter().flatten().all(|(key, value)| labels[key] == *value)
        && terms.is_none_or(|terms| terms.iter().any(term))
}

/// A node for every way that the generated rules could tell nodes apart.
pub(crate) fn nodes() -> Vec<(&'static str, Value)> {
    let values: Vec<_> =
        VALUES.into_iter().chain(["0", "3"]).map(Value::from).chain([Value::Null]).collect();
    let mut all = vec![json!({})];
    for key in KEYS {
        let with = |(mut labels, value): (Value, Value)| {
            labels[key] = value;
            labels
        };
        all = all
            .iter()
            .flat_map(|it| values.iter().map(|value| (it.clone(), value.clone())))
            .map(with)
            .collect();
    }
    ["n1", "n2"].into_iter().flat_map(|name| all.iter().map(move |it| (name, it.clone()))).collect()
}

#[test]
fn the_eligible_nodes_are_the_intersection() {
    let nodes = nodes();
    let (narrowed, emptied) = (Cell::new(0), Cell::new(0));
    for_every_merge(|raw, specs, _, applied| {
        // A pinned pod is not narrowed, and an overriding profile may replace a key.
        if !raw["spec"]["nodeName"].is_null()
            || specs.iter().any(|spec| spec["precedence"] == "Profile")
        {
            return;
        }
        let (mut before, mut after) = (0, 0);
        for (name, labels) in &nodes {
            let own = fits(&raw["spec"], name, labels);
            let expected = own && specs.iter().all(|spec| fits(spec, name, labels));
            assert_eq!(fits(&applied.pod["spec"], name, labels), expected, "{name} {labels}");
            before += u32::from(own);
            after += u32::from(expected);
        }
        narrowed.set(narrowed.get() + u32::from(0 < after && after < before));
        if applied.warnings.iter().any(|warning| warning.contains("no node can match")) {
            emptied.set(emptied.get() + 1);
            assert_eq!(after, 0);
        }
    });
    assert!(
        narrowed.get() > 10 * generate::rounds() && emptied.get() > 0,
        "{narrowed:?} {emptied:?}"
    );
}

#[test]
fn a_pinned_pod_is_never_narrowed() {
    for_every_merge(|raw, _, _, applied| {
        if !raw["spec"]["nodeName"].is_null() {
            for field in
                ["nodeSelector", "affinity", "topologySpreadConstraints", "runtimeClassName"]
            {
                assert_eq!(applied.pod["spec"][field], raw["spec"][field]);
            }
        }
    });
}

#[test]
fn no_request_ends_above_its_limit_and_no_grace_period_falls() {
    for_every_merge(|raw, _, _, applied| {
        let grace =
            |pod: &Value| pod["spec"]["terminationGracePeriodSeconds"].as_i64().unwrap_or(30);
        assert!(grace(&applied.pod) >= grace(raw));
        for container in applied.pod["spec"]["containers"].as_array().unwrap() {
            let amount = |side, name: &str| {
                container["resources"][side][name].as_str().map(|it| it.parse::<Amount>().unwrap())
            };
            for name in ["cpu", "memory", "example.com/gpu"] {
                if let (Some(request), Some(limit)) =
                    (amount("requests", name), amount("limits", name))
                {
                    assert!(
                        request == limit || request < limit && !name.contains('/'),
                        "{container}"
                    );
                }
            }
        }
    });
}

/// The JSON pointers of the objects in a pod that a future Kubernetes could add a field to.
fn structs(value: &Value, at: &str, found: &mut Vec<String>) {
    let maps = ["/labels", "/nodeSelector", "/matchLabels", "/requests", "/limits"];
    match value {
        Value::Object(members) if !maps.iter().any(|map| at.ends_with(map)) => {
            found.push(at.to_owned());
            members.iter().for_each(|(key, member)| structs(member, &format!("{at}/{key}"), found));
        }
        Value::Array(items) => {
            items
                .iter()
                .enumerate()
                .for_each(|(index, item)| structs(item, &format!("{at}/{index}"), found));
        }
        _ => {}
    }
}

#[test]
fn invented_fields_survive_at_any_depth() {
    for_every_merge(|raw, _, profiles, plain| {
        let (mut places, mut invented) = (Vec::new(), raw.clone());
        structs(raw, "", &mut places);
        for place in &places {
            invented.pointer_mut(place).unwrap()["invented"] =
                json!({"at": place, "deeper": [{"still": null}]});
        }
        let after = apply(&invented, profiles, context(raw)).unwrap().pod;
        for place in places.iter().filter(|place| plain.pod.pointer(place).is_some()) {
            let field = format!("{place}/invented");
            assert_eq!(after.pointer(&field), invented.pointer(&field), "{field}");
        }
    });
}

#[test]
fn no_text_upsets_the_parsers() {
    let text = "[-+0-9.eEhmsuµnKMGi ]{0,48}".prop_union("\\PC{0,12}");
    let outcome = generate::runner(2000).run(&text, |text| {
        if let Ok(duration) = text.parse::<berth_api::Duration>() {
            prop_assert_eq!(duration.to_string().parse(), Ok(duration));
        }
        if let Ok(amount) = text.parse::<Amount>() {
            prop_assert_eq!(format!("+0{}", text.trim_start_matches('+')).parse(), Ok(amount));
        }
        Ok(())
    });
    outcome.unwrap();
}
