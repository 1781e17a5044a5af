//! Claims, volumes and classes, for the tables of the volume filters.

use berth_core::model::kind::Kind;
use serde_json::Value;

use super::POD;
use crate::{objects::object, yaml};

pub(crate) const DRIVER: &str = "disk.example.com";

/// An object of `defaults`, with `fields` merged over them.
fn merged(kind: Kind, name: &str, defaults: &str, fields: &str) -> Vec<Value> {
    let mut object = object(kind, name, defaults);
    json_patch::merge(&mut object, &yaml(&format!("{{{fields}}}")));
    vec![object]
}

/// A class of [`DRIVER`] that waits for the first consumer.
pub(crate) fn class(name: &str, fields: &str) -> Vec<Value> {
    let defaults = format!("provisioner: {DRIVER}, volumeBindingMode: WaitForFirstConsumer");
    merged(Kind::StorageClass, name, &defaults, fields)
}

/// An unbound claim for 10Gi of the class `standard`.
pub(crate) fn claim(name: &str, fields: &str) -> Vec<Value> {
    let defaults = "spec: {storageClassName: standard, accessModes: [ReadWriteOnce], resources: {requests: {storage: 10Gi}}}";
    merged(Kind::PersistentVolumeClaim, name, defaults, fields)
}

/// An available volume of [`DRIVER`] that suits a [`claim`].
pub(crate) fn volume(name: &str, fields: &str) -> Vec<Value> {
    let defaults = format!(
        "spec: {{storageClassName: standard, accessModes: [ReadWriteOnce], capacity: {{storage: 10Gi}}, csi: {{driver: {DRIVER}, volumeHandle: {name}}}}}, status: {{phase: Available}}"
    );
    merged(Kind::PersistentVolume, name, &defaults, fields)
}

/// A claim, and then the volume `pv-NAME` that it is bound to, which has these fields.
pub(crate) fn bound(name: &str, volume_fields: &str) -> Vec<Value> {
    let binding = format!(
        "metadata: {{annotations: {{pv.kubernetes.io/bind-completed: 'yes'}}}}, spec: {{volumeName: pv-{name}}}, status: {{phase: Bound}}"
    );
    let mut volume = volume(&format!("pv-{name}"), volume_fields);
    volume[0]["spec"]["claimRef"] = yaml(&format!("{{namespace: default, name: {name}}}"));
    volume[0]["status"]["phase"] = "Bound".into();
    [claim(name, &binding), volume].concat()
}

/// A pod's volumes, one for each claim.
pub(crate) fn uses(claims: &[&str]) -> String {
    let volume = |(index, claim): (usize, &&str)| {
        format!("{{name: v{index}, persistentVolumeClaim: {{claimName: {claim}}}}}")
    };
    format!("volumes: [{}]", claims.iter().enumerate().map(volume).collect::<Vec<_>>().join(", "))
}

/// A pod with the generic ephemeral volume `scratch`, whose template is like a [`claim`].
pub(crate) const EPHEMERAL: &str = "metadata: {uid: pod-uid}, volumes: [{name: scratch, ephemeral: {volumeClaimTemplate: {spec: {storageClassName: standard, accessModes: [ReadWriteOnce], resources: {requests: {storage: 10Gi}}}}}}]";

/// As [`bound`], for the claim that was made for the [`EPHEMERAL`] volume of the row's pod.
pub(crate) fn bound_ephemeral(volume_fields: &str) -> Vec<Value> {
    let mut objects = bound(&format!("{POD}-scratch"), volume_fields);
    objects[0]["metadata"]["ownerReferences"] = yaml(&format!(
        "[{{apiVersion: v1, kind: Pod, name: {POD}, uid: pod-uid, controller: true}}]"
    ));
    objects
}
