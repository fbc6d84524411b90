//! A real Prometheus, configured from the chart as the Prometheus operator would.

use graff_tests::service::Service;

use super::*;

pub struct Prometheus {
    service: Service,
    started: i64,
}

fn job(monitor: &Value) -> Value {
    let (spec, endpoint) = (&monitor["spec"], &monitor["spec"]["podMetricsEndpoints"][0]);
    let copy = |from: &str, to| json!({"source_labels": [format!("__meta_kubernetes_{from}")], "target_label": to});
    let mut steps = vec![
        json!({"action": "keep", "source_labels": ["__meta_kubernetes_pod_container_port_name"], "regex": endpoint["port"]}),
        copy("namespace", "namespace"),
        copy("pod_container_name", "container"),
        copy("pod_name", "pod"),
        copy(&format!("pod_label_{}", text(&spec["jobLabel"]).replace(['.', '/'], "_")), "job"),
        json!({"target_label": "endpoint", "replacement": endpoint["port"]}),
    ];
    steps.extend(items(&endpoint["relabelings"]).map(|step| {
        let step = step.to_string().replace("sourceLabels", "source_labels");
        serde_json::from_str::<Value>(&step.replace("targetLabel", "target_label")).unwrap()
    }));
    json!({
        "job_name": monitor["metadata"]["name"],
        "scrape_interval": endpoint["interval"],
        "honor_labels": endpoint["honorLabels"] == true,
        "relabel_configs": steps,
        "kubernetes_sd_configs": [{
            "role": "pod",
            "kubeconfig_file": std::env::var("KUBECONFIG").unwrap(),
            "namespaces": {"names": spec["namespaceSelector"]["matchNames"]},
            "selectors": [{"role": "pod", "label": selector(&spec["selector"])}],
        }],
    })
}

impl Prometheus {
    pub async fn start(chart: &[Value]) -> Self {
        let jobs: Vec<_> = of_kind(chart, "PodMonitor").map(job).collect();
        let config = json!({"global": {"evaluation_interval": "2s"}, "rule_files": ["rules.yml"], "scrape_configs": jobs});
        let files = [
            ("prometheus.yml", &*config.to_string()),
            ("rules.yml", &rule_file(chart).to_string()),
        ];
        let started = jiff::Timestamp::now().as_second();
        Self { service: Service::start("prometheus", NODE, &files).await, started }
    }

    /// The data of an answer, which must be a success.
    pub async fn get(&self, path: &str, parameters: &[(&str, &str)]) -> Value {
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        let request = client.get(format!("http://{}/api/v1/{path}", self.service.address));
        let mut answer: Value =
            request.query(parameters).send().await.unwrap().json().await.unwrap();
        assert_eq!(answer["status"], "success", "{parameters:?}: {answer}");
        answer["data"].take()
    }

    /// Waits until `query` has a result, and gives that.
    pub async fn until(&self, query: &str) -> Value {
        let result = async || self.get("query", &[("query", query)]).await["result"].take();
        until(query, 150, result, |result| !result[0].is_null()).await
    }

    /// The results of `query` over all its time.
    pub async fn history(&self, query: &str) -> Value {
        let [start, end] =
            [self.started, jiff::Timestamp::now().as_second() + 1].map(|it| it.to_string());
        let range = [("query", query), ("start", &start), ("end", &end), ("step", "1")];
        self.get("query_range", &range).await["result"].take()
    }

    /// The names of the labels of all series that `selector` has ever matched.
    pub async fn labels(&self, selector: &str) -> BTreeSet<String> {
        items(&self.get("labels", &[("match[]", selector)]).await)
            .map(|it| text(it).into())
            .collect()
    }
}
