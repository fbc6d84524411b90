//! A site's Ingress or HTTPRoute, with its settings for APISIX.

use graff_api::comments::CommentExpose;
use serde_json::json;

use crate::children::{Child, Kind, Owner, Slot};
use crate::expose;

/// APISIX has one kind for an Ingress and another for an HTTPRoute.
pub const PLUGINS: [Slot; 2] = [
    Slot { kind: Kind::ApisixPluginConfig, part: "limit" },
    Slot { kind: Kind::PluginConfig, part: "limit" },
];

pub fn plugins_slot(wanted: &CommentExpose) -> Option<Slot> {
    wanted.apisix.as_ref().map(|_| PLUGINS[usize::from(wanted.route.gateway.is_some())])
}

pub fn children(owner: &Owner, wanted: &CommentExpose) -> Vec<Child> {
    let mut route = expose::child(owner, &wanted.route);
    let Some((apisix, slot)) = wanted.apisix.as_ref().zip(plugins_slot(wanted)) else {
        return vec![route];
    };
    // Without its own code, the plugin answers 503.
    let config = json!({"count": apisix.requests_per_minute, "time_window": 60, "key": "remote_addr", "rejected_code": 429});
    let (mut spec, name) =
        (json!({"plugins": [{"name": "limit-count", "config": config}]}), owner.name_of(slot.part));
    if wanted.route.gateway.is_some() {
        let reference = json!({"group": "apisix.apache.org", "kind": "PluginConfig", "name": name});
        route.object["spec"]["rules"][0]["filters"] =
            json!([{"type": "ExtensionRef", "extensionRef": reference}]);
    } else {
        spec["plugins"][0]["enable"] = true.into();
        wanted
            .route
            .ingress_class_name
            .iter()
            .for_each(|class| spec["ingressClassName"] = class.clone().into());
        route.object["metadata"]["annotations"]["k8s.apisix.apache.org/plugin-config-name"] =
            name.into();
    }
    vec![owner.child(slot, json!({"spec": spec})), route]
}
