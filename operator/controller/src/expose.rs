//! Publishes a resource's Service under a host name, by an Ingress or an HTTPRoute.

use graff_api::expose::Expose;
use kube::api::DynamicObject;
use serde_json::json;

use crate::children::{Child, Kind, Owner, Slot};
use crate::health::Health;

pub const INGRESS: Slot = Slot { kind: Kind::Ingress, part: "" };
pub const HTTP_ROUTE: Slot = Slot { kind: Kind::HttpRoute, part: "" };

pub fn child(owner: &Owner, expose: &Expose) -> Child {
    let metadata = json!({"annotations": expose.annotations});
    let Some(gateway) = &expose.gateway else {
        let backend = json!({"service": {"name": owner.name, "port": {"number": 80}}});
        let paths = json!([{"path": "/", "pathType": "Prefix", "backend": backend}]);
        let tls: Vec<_> = expose
            .tls
            .iter()
            .map(|tls| json!({"hosts": [expose.host], "secretName": tls.secret_name}))
            .collect();
        let spec = json!({
            "ingressClassName": expose.ingress_class_name,
            "rules": [{"host": expose.host, "http": {"paths": paths}}],
            "tls": tls,
        });
        return owner.child(INGRESS, json!({"metadata": metadata, "spec": spec}));
    };
    let mut parent = json!(gateway);
    parent["group"] = "gateway.networking.k8s.io".into();
    parent["kind"] = "Gateway".into();
    let rule = json!({
        "matches": [{"path": {"type": "PathPrefix", "value": "/"}}],
        "backendRefs": [{"group": "", "kind": "Service", "name": owner.name, "port": 80, "weight": 1}],
    });
    let spec = json!({"parentRefs": [parent], "hostnames": [expose.host], "rules": [rule]});
    owner.child(HTTP_ROUTE, json!({"metadata": metadata, "spec": spec}))
}

/// Why the Gateway turned an HTTPRoute down, if it did.
pub fn refusal(route: &DynamicObject) -> Option<Health> {
    let parents = route.data["status"]["parents"].as_array()?.iter();
    let mut conditions =
        parents.flat_map(|parent| parent["conditions"].as_array().into_iter().flatten());
    let refused = conditions
        .find(|condition| condition["type"] == "Accepted" && condition["status"] == "False")?;
    let [reason, message] =
        ["reason", "message"].map(|field| refused[field].as_str().unwrap_or_default());
    Some(Health::reconciling(
        "RouteNotAccepted",
        format!("spec.expose.gateway: {reason}: {message}"),
    ))
}

/// The slot of an HTTPRoute, and whether one is wanted.
pub fn route_slot(expose: Option<&Expose>) -> (Slot, bool) {
    (HTTP_ROUTE, expose.is_some_and(|expose| expose.gateway.is_some()))
}

/// None for a wildcard.
pub fn url(expose: &Expose) -> Option<String> {
    let scheme = if expose.tls.is_some() || expose.gateway.is_some() { "https" } else { "http" };
    (!expose.host.starts_with('*')).then(|| format!("{scheme}://{}", expose.host))
}

/// Of the resource's Service.
pub fn inner_url(owner: &Owner) -> String {
    format!("http://{}.{}.svc", owner.name, owner.namespace)
}

pub fn trusted_proxies(networks: &[String]) -> Result<Vec<ipnet::IpNet>, Health> {
    let network = |text: &String| {
        let invalid = |_| {
            Health::stalled(
                "InvalidSpec",
                format!("spec.trustedProxies: {text:?} is not a network such as 203.0.113.0/24"),
            )
        };
        text.parse().or_else(|_| text.parse::<std::net::IpAddr>().map(Into::into)).map_err(invalid)
    };
    networks.iter().map(network).collect()
}
