//! The resources' statuses as Prometheus series. They are made at each scrape, so none outlives its resource.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use graff_api::bundles::{BundleRelease, BundleServer};
use graff_api::comments::CommentCluster;
use graff_api::switch::GraffSwitch;
use kube::api::{ApiResource, NotUsed, Object, ObjectMeta};
use kube::runtime::reflector::Store;
use kube::runtime::watcher;
use kube::{Client, ResourceExt};
use prometheus::core::{Collector, Desc};
use prometheus::proto::{Gauge, LabelPair, Metric, MetricFamily, MetricType};
use serde::Deserialize;

use crate::cluster::cache::{follow, scoped};

/// What the series take from the status of any kind. No value is an enum, so that every status decodes.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Status {
    conditions: Vec<Condition>,
    rollout: Option<Progress>,
    proxy: Option<Progress>,
    sync: Option<Progress>,
    devices: Option<Devices>,
    routes: Vec<Route>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Condition {
    r#type: String,
    status: String,
    reason: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Progress {
    phase: String,
    percent: Option<f64>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Devices {
    offered: f64,
    running: f64,
    failed: f64,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Route {
    mode: String,
    verdict: String,
}

type Resource = Object<Option<NotUsed>, Status>;
/// Takes one series: the values of its family's own labels, and its value.
type Emit<'a> = &'a mut dyn FnMut(&[&str], f64);

struct Family {
    name: &'static str,
    help: &'static str,
    /// After `kind`, `namespace` and `name`.
    labels: &'static [&'static str],
    series: fn(&Watched, &Status, Emit<'_>),
}

const FAMILIES: [Family; 6] = [
    Family {
        name: "graff_resource_condition",
        help: "1 for the condition that is true.",
        labels: &["condition", "reason"],
        series: |_, status, emit| {
            status.conditions.iter().for_each(|it| emit(&[&it.r#type, &it.reason], 1.0));
        },
    },
    Family {
        name: "graff_resource_rollout_phase",
        help: "1 for the phase that a rollout is in.",
        labels: &["rollout", "phase"],
        series: |watched, status, emit| {
            status.rollout.iter().for_each(|it| emit(&[watched.rolls_out, &it.phase], 1.0));
            status.proxy.iter().for_each(|it| emit(&["proxy", &it.phase], 1.0));
        },
    },
    Family {
        name: "graff_resource_routes",
        help: "A switch's routes.",
        labels: &["mode", "verdict"],
        series: |_, status, emit| {
            let mut counts = BTreeMap::new();
            for route in &status.routes {
                *counts.entry([&*route.mode, &*route.verdict]).or_default() += 1.0;
            }
            counts.into_iter().for_each(|(labels, count)| emit(&labels, count));
        },
    },
    Family {
        name: "graff_resource_sync_phase",
        help: "1 for the phase that a sync is in.",
        labels: &["phase"],
        series: |_, status, emit| status.sync.iter().for_each(|it| emit(&[&it.phase], 1.0)),
    },
    Family {
        name: "graff_resource_offered_percent",
        help: "The share of devices that are offered a release's revision.",
        labels: &[],
        series: |_, status, emit| {
            status.rollout.iter().filter_map(|it| it.percent).for_each(|it| emit(&[], it));
        },
    },
    Family {
        name: "graff_resource_devices",
        help: "Distinct devices of a release's revision.",
        labels: &["state"],
        series: |_, status, emit| {
            if let Some(Devices { offered, running, failed }) = status.devices {
                emit(&["offered"], offered);
                emit(&["running"], running);
                emit(&["failed"], failed);
            }
        },
    },
];

/// One kind in one scope.
#[derive(Clone)]
struct Watched {
    kind: String,
    /// What its `status.rollout` is of.
    rolls_out: &'static str,
    resources: Store<Resource>,
}

#[derive(Clone)]
pub struct ResourceMetrics {
    descriptions: Vec<Desc>,
    watched: Vec<Watched>,
}

impl ResourceMetrics {
    /// Follows the resources of the namespaces in `scopes`. None stands for all.
    pub fn start(client: &Client, scopes: &[Option<&str>]) -> prometheus::Result<Self> {
        let kinds = [
            (ApiResource::erase::<GraffSwitch>(&()), "workload"),
            (ApiResource::erase::<BundleRelease>(&()), "bundle"),
            (ApiResource::erase::<BundleServer>(&()), "edge"),
            (ApiResource::erase::<CommentCluster>(&()), "api"),
        ];
        let mut watched = Vec::new();
        for (kind, rolls_out) in kinds {
            for scope in scopes {
                // A page is held whole before it is trimmed.
                let pages = watcher::Config::default().page_size(100);
                let resources =
                    follow(scoped(client, *scope, &kind), pages, kind.clone(), trim, |_| ());
                watched.push(Watched { kind: kind.kind.clone(), rolls_out, resources });
            }
        }
        let describe = |family: &Family| {
            let labels = family.label_names().map(str::to_owned).collect();
            Desc::new(family.name.into(), family.help.into(), labels, HashMap::new())
        };
        let descriptions = FAMILIES.iter().map(describe).collect::<Result<_, _>>()?;
        Ok(Self { descriptions, watched })
    }
}

fn trim(resource: &mut Resource) {
    let ObjectMeta { name, namespace, .. } = std::mem::take(&mut resource.metadata);
    resource.metadata = ObjectMeta { name, namespace, ..ObjectMeta::default() };
    if let Some(status) = &mut resource.status {
        status.conditions.retain(|condition| condition.status == "True");
        status.conditions.shrink_to_fit();
    }
}

impl Family {
    fn label_names(&self) -> impl Iterator<Item = &'static str> {
        ["kind", "namespace", "name"].into_iter().chain(self.labels.iter().copied())
    }

    fn gauge(&self, labels: &[&str], value: f64) -> Metric {
        let pair = |(name, value): (&str, &&str)| {
            let mut pair = LabelPair::default();
            pair.set_name(name.to_owned());
            pair.set_value((*value).to_owned());
            pair
        };
        let (mut metric, mut gauge) = (
            Metric::from_label(self.label_names().zip(labels).map(pair).collect()),
            Gauge::default(),
        );
        gauge.set_value(value);
        metric.set_gauge(gauge);
        metric
    }

    fn collect(&self, resources: &[(&Watched, Arc<Resource>)]) -> MetricFamily {
        let mut family = MetricFamily::default();
        family.set_name(self.name.into());
        family.set_help(self.help.into());
        family.set_field_type(MetricType::GAUGE);
        for (watched, resource) in resources {
            let Some(status) = &resource.status else { continue };
            let (namespace, name) = (resource.namespace().unwrap_or_default(), resource.name_any());
            (self.series)(watched, status, &mut |own, value| {
                let labels = [&[&*watched.kind, &namespace, &name], own].concat();
                family.mut_metric().push(self.gauge(&labels, value));
            });
        }
        family
    }
}

impl Collector for ResourceMetrics {
    fn desc(&self) -> Vec<&Desc> {
        self.descriptions.iter().collect()
    }

    fn collect(&self) -> Vec<MetricFamily> {
        let resources: Vec<_> = self
            .watched
            .iter()
            .flat_map(|watched| watched.resources.state().into_iter().map(move |it| (watched, it)))
            .collect();
        FAMILIES.iter().map(|family| family.collect(&resources)).collect()
    }
}
