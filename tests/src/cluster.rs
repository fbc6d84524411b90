//! A `restricted` namespace in the lab cluster, where `tests/lab/install` has put the chart.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::process::Stdio;

use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams};
use kube::{Api, Client};
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::sync::{RwLock, RwLockReadGuard, RwLockWriteGuard};

use crate::local::{health, resource};
use crate::wait::until;
use crate::{binary, merged, repository};

pub const SYSTEM: &str = "graff-system";
/// Where pods reach a program that runs beside the tests.
pub const NODE: IpAddr = IpAddr::V4(Ipv4Addr::new(10, 244, 0, 1));
const PATIENCE: u64 = 150;
/// Tests that stop or reconfigure the operator take turns with all others.
static OPERATOR: RwLock<()> = RwLock::const_new(());

/// Runs a program, and gives its output, or its error output if it fails.
pub async fn run(program: &str, args: &[&str], input: &str) -> Result<String, String> {
    let mut command = tokio::process::Command::new(program);
    let mut child = command
        .args(args)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let _never_read = child.stdin.take().unwrap().write_all(input.as_bytes()).await;
    let output = child.wait_with_output().await.unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

/// Changes values of the installed chart, and waits for the operator's pods.
pub async fn helm_upgrade(values: &[&str]) {
    let chart = repository("charts/graff");
    let fixed =
        ["upgrade", "graff", chart.to_str().unwrap(), "-n", SYSTEM, "--reuse-values", "--wait"];
    run("helm", &[&fixed, values].concat(), "").await.unwrap();
}

/// The sample service's pod template. See [`crate::sample::Sample`] for `flaws`.
pub fn template(version: &str, flaws: &str) -> Value {
    json!({
        "metadata": {"labels": {"version": version}},
        "spec": {
            "securityContext": {"runAsNonRoot": true, "runAsUser": 1000, "seccompProfile": {"type": "RuntimeDefault"}},
            "containers": [{
                "name": "app",
                "image": "lab.local/graff-sample:1",
                "args": ["serve", "0.0.0.0:8080", version, flaws],
                "readinessProbe": {"httpGet": {"path": "/ready", "port": 8080}, "periodSeconds": 1, "timeoutSeconds": 5},
                "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
            }],
        },
    })
}

pub fn service(name: &str) -> Value {
    json!({"service": {"name": name, "port": 8000}})
}

/// A patch that sets the workload's template.
pub fn revision(template: Value) -> Value {
    json!({"candidate": {"workload": {"template": template}}})
}

/// A switch with two stable pods of `v1`, and gates that a few hundred requests satisfy.
pub fn release_spec(mode: &str) -> Value {
    json!({
        "legacy": service("legacy"),
        "candidate": {"workload": {"replicas": 2, "template": template("v1", "")}},
        "mode": mode,
        "compare": {"deadline": "2s"},
        "gate": {"maxMismatchRate": 0.05, "errorMargin": 0.05, "minDuration": "2s"},
    })
}

enum Turn {
    Shared { _guard: RwLockReadGuard<'static, ()> },
    Alone { _guard: RwLockWriteGuard<'static, ()> },
    Neighbours,
}

/// One namespace, and at most one resource under test. It is deleted when dropped.
pub struct Site {
    pub namespace: String,
    pub kind: &'static str,
    pub name: String,
    pub spec: Value,
    client: Client,
    turn: Turn,
}

impl Site {
    /// For a switch, with a `legacy` Service.
    pub async fn new(namespace: &str) -> Self {
        Self::of("GraffSwitch", namespace, false).await
    }

    /// The same, with the operator to itself.
    pub async fn alone(namespace: &str) -> Self {
        Self::of("GraffSwitch", namespace, true).await
    }

    pub async fn of(kind: &'static str, namespace: &str, alone: bool) -> Self {
        let turn = match alone {
            true => Turn::Alone { _guard: OPERATOR.write().await },
            false => Turn::Shared { _guard: OPERATOR.read().await },
        };
        Self::create(kind, namespace, turn).await
    }

    /// A further namespace in the same test.
    pub async fn neighbour(&self, namespace: &str) -> Self {
        self.beside(self.kind, namespace).await
    }

    async fn create(kind: &'static str, namespace: &str, turn: Turn) -> Self {
        assert!(
            std::env::var_os("LAB_INSIDE").is_some(),
            "this runs only through `tests/lab/cluster exec`"
        );
        let namespace = format!("{namespace}-{:04x}", fastrand::u16(..));
        let client = Client::try_default().await.unwrap();
        let site = Self { namespace, kind, name: "app".into(), spec: json!({}), client, turn };
        let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
        site.put(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": site.namespace, "labels": labels}})).await;
        if kind == "GraffSwitch" {
            site.deploy("legacy", "").await;
        }
        site
    }

    /// The same, for a resource of another kind.
    pub async fn beside(&self, kind: &'static str, namespace: &str) -> Self {
        Self::create(kind, namespace, Turn::Neighbours).await
    }

    /// Runs the sample service as `version`, behind a Service of that name.
    pub async fn deploy(&self, version: &str, flaws: &str) {
        let (metadata, labels) = (json!({"name": version}), json!({"version": version}));
        let deployment = json!({"selector": {"matchLabels": labels}, "template": template(version, flaws), "minReadySeconds": 2});
        let service = json!({"selector": labels, "ports": [{"port": 8000, "targetPort": 8080}]});
        self.put(json!({"apiVersion": "v1", "kind": "List", "items": [
            {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": deployment},
            {"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": service},
        ]}))
        .await;
        self.kubectl(&["rollout", "status", "deployment", version, "--timeout=120s"]).await;
    }

    pub async fn try_kubectl(&self, args: &[&str], input: &str) -> Result<String, String> {
        run("kubectl", &[&["-n", &self.namespace], args].concat(), input).await
    }

    pub async fn kubectl(&self, args: &[&str]) -> String {
        self.try_kubectl(args, "").await.unwrap()
    }

    pub async fn graff(&self, args: &[&str]) -> Result<String, String> {
        run(binary("graff").to_str().unwrap(), &[args, &["-n", &self.namespace]].concat(), "").await
    }

    pub async fn put(&self, object: Value) {
        self.try_kubectl(&["apply", "-f", "-"], &object.to_string()).await.unwrap();
    }

    /// Another project's kinds without their schemas, or its own CRDs from the folder that `variable` names.
    pub async fn install_kinds(&self, variable: &str, group: &str, versions: &[&str], kinds: &str) {
        let folder = std::env::var(variable).ok();
        if let Some(folder) = &folder {
            self.kubectl(&["apply", "--server-side", "-f", folder]).await;
        }
        for kind in kinds.split(' ').filter(|_| folder.is_none()) {
            let plural =
                ApiResource::from_gvk(&GroupVersionKind::gvk(group, versions[0], kind)).plural;
            let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
            let version = |name| json!({"name": name, "served": true, "storage": name == &versions[0], "schema": schema, "subresources": {"status": {}}});
            self.put(json!({
                "apiVersion": "apiextensions.k8s.io/v1",
                "kind": "CustomResourceDefinition",
                "metadata": {"name": format!("{plural}.{group}"), "annotations": {"api-approved.kubernetes.io": "unapproved, for a test"}},
                "spec": {
                    "group": group,
                    "names": {"kind": kind, "plural": plural},
                    "scope": if kind == "GatewayClass" { "Cluster" } else { "Namespaced" },
                    "versions": versions.iter().map(version).collect::<Vec<_>>(),
                },
            }))
            .await;
        }
        self.kubectl(&["wait", "crd", "--all", "--for=condition=Established"]).await;
    }

    /// Changes the resource's spec by a merge patch, and applies all of it.
    pub async fn apply(&mut self, patch: Value) {
        self.spec = merged(self.spec.take(), patch);
        self.put(resource(self.kind, &self.name, self.spec.clone())).await;
    }

    /// Applies, waits until Ready, and gives the address of the switch's Service.
    pub async fn serve(&mut self, patch: Value) -> SocketAddr {
        self.apply(patch).await;
        self.until_health("Ready", "Serving").await;
        self.address_of(&self.name).await
    }

    pub async fn address_of(&self, service: &str) -> SocketAddr {
        let service = self.get("Service", service).await;
        let address =
            SocketAddr::new(service["spec"]["clusterIP"].as_str().unwrap().parse().unwrap(), 80);
        // kube-proxy learns of the ready pods up to a second after the operator does.
        let connects = async || tokio::net::TcpStream::connect(address).await.is_ok();
        until("the Service's rules", 5, connects, |connects| *connects).await;
        address
    }

    pub fn api(&self, kind: &str) -> Api<DynamicObject> {
        let (group, version, namespace) = match kind {
            "GraffSwitch" | "BundleRelease" | "BundleServer" | "CommentCluster" => {
                ("graff.dev", "v1alpha1", &*self.namespace)
            }
            "Deployment" => ("apps", "v1", &*self.namespace),
            "PodDisruptionBudget" => ("policy", "v1", &*self.namespace),
            "Lease" => ("coordination.k8s.io", "v1", SYSTEM),
            _ => ("", "v1", &*self.namespace),
        };
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind));
        Api::namespaced_with(self.client.clone(), namespace, &resource)
    }

    /// Null if there is none.
    pub async fn get(&self, kind: &str, name: &str) -> Value {
        let mut found = self.api(kind).get_opt(name).await.unwrap();
        found.iter_mut().for_each(|found| found.metadata.managed_fields = None);
        json!(found)
    }

    pub async fn list(&self, kind: &str, labels: &str) -> Vec<Value> {
        let listed = self.api(kind).list(&ListParams::default().labels(labels)).await.unwrap();
        listed.into_iter().map(|object| json!(object)).collect()
    }

    /// The pods of one part of the switch that aren't being deleted.
    pub async fn pods(&self, part: &str) -> Vec<Value> {
        let mut pods = self.list("Pod", &format!("graff.dev/part={part}")).await;
        pods.retain(|pod| pod["metadata"]["deletionTimestamp"].is_null());
        pods
    }

    /// Waits until the pods of `part` are exactly these versions of the sample service.
    pub async fn until_pods(&self, part: &str, versions: &[&str]) {
        let running = async || {
            self.pods(part)
                .await
                .iter()
                .map(|pod| pod["metadata"]["labels"]["version"].clone())
                .collect()
        };
        until(&format!("{part} pods {versions:?}"), PATIENCE, running, |running: &Value| {
            *running == json!(versions)
        })
        .await;
    }

    pub async fn resource(&self) -> Value {
        self.get(self.kind, &self.name).await
    }

    pub async fn until(&self, what: &str, wanted: impl Fn(&Value) -> bool) -> Value {
        until(what, PATIENCE, async || self.resource().await, wanted).await
    }

    /// Waits until `condition` is true for `reason` at the current generation, and gives its message.
    pub async fn until_health(&self, condition: &str, reason: &str) -> String {
        let reached = |resource: &Value| matches!(health(resource), (c, r, _) if c == condition && r == reason);
        health(&self.until(&format!("{condition} for {reason}"), reached).await).2.to_owned()
    }

    /// Waits for an Event, and gives its message.
    pub async fn until_event(&self, reason: &str) -> String {
        let events = async || {
            self.list("Event", "")
                .await
                .into_iter()
                .filter(|event| event["reason"] == reason)
                .collect()
        };
        let events = until(&format!("an Event {reason}"), PATIENCE, events, |events: &Value| {
            !events[0].is_null()
        })
        .await;
        events[0]["message"].as_str().unwrap().to_owned()
    }

    /// `kill -9` of one of the ready pods of `part`, which `choice` picks.
    pub async fn kill(&self, part: &str, choice: usize) {
        let ready = async || {
            let pods = self.pods(part).await.into_iter();
            pods.filter(|it| it["status"]["containerStatuses"][0]["ready"] == true)
                .map(|it| it["metadata"]["name"].clone())
                .collect()
        };
        let ready = until(&format!("a ready {part} pod"), PATIENCE, ready, |names: &Value| {
            !names[0].is_null()
        })
        .await;
        kill_pod(
            &self.namespace,
            ready[choice % ready.as_array().unwrap().len()].as_str().unwrap(),
        )
        .await;
    }

    /// `kill -9` of the leading operator, which leaves its Lease to run out. Waits for the next one.
    pub async fn kill_leader(&self) {
        let holder = async || self.get("Lease", "graff").await["spec"]["holderIdentity"].clone();
        let killed = until("a leader", PATIENCE, holder, Value::is_string).await;
        let pod = killed.as_str().unwrap().split('_').next().unwrap();
        kill_pod(SYSTEM, pod).await;
        until("the next leader", PATIENCE, holder, |next| next.is_string() && *next != killed)
            .await;
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        let args = ["delete", "namespace", &self.namespace, "--wait=false", "--ignore-not-found"];
        let _best_effort = std::process::Command::new("kubectl").args(args).output();
    }
}

/// `kill -9` of the `graff` or `graff-sample` in `pod`.
async fn kill_pod(namespace: &str, pod: &str) {
    let is_in_pod = |pid: &&str| {
        let environment =
            std::fs::read_to_string(format!("/proc/{pid}/environ")).unwrap_or_default();
        environment.split('\0').any(|entry| entry.strip_prefix("HOSTNAME=") == Some(pod))
    };
    // Inside the lab's PID namespace, these are the lab's own processes and no others.
    let all = run("pgrep", &["-f", "^graff(-sample)? "], "").await.unwrap();
    crate::local::signal(all.lines().find(is_in_pod).unwrap().parse().unwrap(), "-KILL");
    // A new pod, so that repeated kills don't run into the kubelet's growing back-off.
    run("kubectl", &["-n", namespace, "delete", "pod", pod, "--wait=false"], "").await.unwrap();
}

/// The lab's API server, stopped. Dropping it kills that, and the lab starts a new one.
pub struct StoppedApiServer(u32);

impl StoppedApiServer {
    /// For a test that has the operator to itself.
    pub async fn new(site: &Site) -> Self {
        assert!(matches!(site.turn, Turn::Alone { .. }), "other tests need the API server");
        // A site exists only inside the lab's PID namespace, which has no other.
        let pid =
            run("pgrep", &["-x", "kube-apiserver"], "").await.unwrap().trim().parse().unwrap();
        crate::local::signal(pid, "-STOP");
        Self(pid)
    }

    /// Waits for the new one.
    pub async fn restart(self) {
        drop(self);
        let ask = async || {
            format!(
                "{:?}",
                run("kubectl", &["get", "--raw=/readyz", "--request-timeout=5s"], "").await
            )
        };
        until("the API server", PATIENCE, ask, |answer| answer.starts_with("Ok")).await;
    }
}

impl Drop for StoppedApiServer {
    fn drop(&mut self) {
        crate::local::signal(self.0, "-KILL");
    }
}

/// The address of one port of a pod.
pub fn pod_address(pod: &Value, port: u16) -> SocketAddr {
    SocketAddr::new(pod["status"]["podIP"].as_str().unwrap().parse().unwrap(), port)
}
