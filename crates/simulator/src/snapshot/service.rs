//! Services, as far as they bear on how a pod leaves.

use berth_core::model::{pod::TEMPLATE_HASH_LABEL, selector::Selector};
use k8s_openapi::api::core::v1::ServiceSpec;

use super::{PodInfo, Snapshot};

#[derive(Clone, Debug)]
pub(crate) struct Service {
    pub(super) selector: Selector,
    is_load_balancer: bool,
}

impl Service {
    /// Gives `None` for one that selects no pod.
    pub(super) fn new(spec: &ServiceSpec) -> Option<Self> {
        Some(Self {
            selector: Selector::from_labels(spec.selector.as_ref().filter(|it| !it.is_empty())?),
            is_load_balancer: spec.type_.as_deref() == Some("LoadBalancer"),
        })
    }
}

impl Snapshot {
    fn service_of(&self, pod: &PodInfo, is_meant: impl Fn(&Service) -> bool) -> Option<&str> {
        let (name, _) = self.services_of(pod).into_iter().find(|(_, it)| is_meant(it))?;
        Some(name)
    }

    /// A Service that selects a pod by its hash, or by a label that it got after it was created.
    pub(crate) fn service_without_replacement(&self, pod: &PodInfo) -> Option<&str> {
        self.service_of(pod, |service| {
            let mut labels = self.owner_of(pod).map_or(pod, |it| &it.template).labels().clone();
            labels.remove(TEMPLATE_HASH_LABEL);
            !service.selector.matches(&labels)
        })
    }

    /// A Service of type LoadBalancer that would go on sending requests to a pod after its SIGTERM,
    /// since no preStop hook delays that.
    pub(crate) fn undrained_load_balancer(&self, pod: &PodInfo) -> Option<&str> {
        self.service_of(pod, |it| it.is_load_balancer).filter(|_| !pod.has_pre_stop())
    }
}
