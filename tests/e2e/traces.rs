//! Traces over OTLP, and the logs that name them.

use std::net::{IpAddr, Ipv4Addr};
use std::process::Command;

use graff_tests::bundles::app::{App, Device, Protocol};
use graff_tests::bundles::server::{Server, Stack};
use graff_tests::client::request;
use graff_tests::comments::receiver::{Call, Receiver};
use graff_tests::comments::{Database, Site, from_secret};
use graff_tests::local::{Local, signal, url};
use graff_tests::messaging::raw::Raw;
use graff_tests::run::Run;
use graff_tests::service::Service;
use graff_tests::wait::until;
use graff_tests::{binary, free_address, merged};
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::{KeyValue, any_value};
use prost::Message;
use serde_json::{Map, Value, json};

const LOOPBACK: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);
const CALLER: &str = "00000000000000c1";

fn trace_id(number: u8) -> String {
    format!("{number:032x}")
}

fn sampled(number: u8) -> String {
    format!("00-{}-{CALLER}-01", trace_id(number))
}

/// A service that answers every call alike.
async fn service(tls: bool, answer: &'static str) -> Receiver {
    Receiver::start(LOOPBACK, tls, move |_| Some((200, answer.into()))).await
}

/// `graff`, with these variables after `OTEL_`, and no others of them.
fn graff(settings: &[(&str, &str)]) -> Command {
    let mut command = Command::new(binary("graff"));
    std::env::vars()
        .filter(|it| it.0.starts_with("OTEL_"))
        .for_each(|it| _ = command.env_remove(it.0));
    command.envs(settings.iter().map(|(name, value)| (format!("OTEL_{name}"), value)));
    command
}

fn sending_to(collector: &Receiver, settings: &[(&str, &str)]) -> Command {
    let endpoint = format!("http://{}", collector.address);
    let usual = [("EXPORTER_OTLP_ENDPOINT", &*endpoint), ("BSP_SCHEDULE_DELAY", "50")];
    graff(&[&usual, settings].concat())
}

fn attributes(pairs: &[KeyValue]) -> Map<String, Value> {
    let value = |pair: &KeyValue| match pair.value.clone().unwrap().value.unwrap() {
        any_value::Value::StringValue(text) => json!(text),
        any_value::Value::IntValue(number) => json!(number),
        any_value::Value::BoolValue(flag) => json!(flag),
        other => panic!("{other:?}"),
    };
    pairs.iter().map(|pair| (pair.key.clone(), value(pair))).collect()
}

/// Each with its attributes and its resource's.
#[derive(Debug)]
struct Spans(Vec<Value>);

impl std::fmt::Display for Spans {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.iter().try_for_each(|span| writeln!(out, "{span}"))
    }
}

impl Spans {
    fn at(collector: &Receiver) -> Self {
        let hex = |id: &[u8]| id.iter().map(|byte| format!("{byte:02x}")).collect::<String>();
        let mut all = Vec::new();
        for call in collector.calls("/v1/traces") {
            assert_eq!(call.header("content-type"), "application/x-protobuf");
            for of in ExportTraceServiceRequest::decode(call.body).unwrap().resource_spans {
                let resource = Value::from(attributes(&of.resource.unwrap().attributes));
                for span in of.scope_spans.iter().flat_map(|it| &it.spans) {
                    let fields = json!({
                        "name": span.name, "kind": span.kind().as_str_name(), "state": span.trace_state,
                        "trace": hex(&span.trace_id), "id": hex(&span.span_id), "parent": hex(&span.parent_span_id),
                    });
                    let known = merged(resource.clone(), attributes(&span.attributes).into());
                    all.push(merged(known, fields));
                }
            }
        }
        Self(all)
    }

    fn named(&self, trace: u8, name: &str) -> Vec<&Value> {
        self.0.iter().filter(|it| it["trace"] == trace_id(trace) && it["name"] == name).collect()
    }

    /// The names from the caller's span down to `span`. It starts with `?` while one is missing.
    fn chain(&self, span: &Value) -> String {
        let parent =
            self.0.iter().find(|it| it["id"] == span["parent"] && it["trace"] == span["trace"]);
        let above = match parent {
            Some(parent) => self.chain(parent),
            None if span["parent"] == CALLER => "caller".into(),
            None => "?".into(),
        };
        format!("{above} > {}", span["name"].as_str().unwrap().replace("dev.graff.", ""))
    }

    /// Waits until `count` spans of `trace` have this chain, and gives them.
    async fn until(collector: &Receiver, trace: u8, chain: &str, count: usize) -> Vec<Value> {
        let found = |spans: &Self| -> Vec<_> {
            let of_trace = spans.0.iter().filter(|it| it["trace"] == trace_id(trace));
            of_trace.filter(|it| spans.chain(it) == chain).cloned().collect()
        };
        found(&until(chain, 60, async || Self::at(collector), |it| found(it).len() == count).await)
    }
}

fn traceparent(span: &Value) -> String {
    format!("00-{}-{}-01", span["trace"].as_str().unwrap(), span["id"].as_str().unwrap())
}

/// The lines that have this message. Every line must be a flat JSON object.
fn logged(run: &Run, message: &str) -> Vec<Value> {
    let log = run.log();
    let whole = log.split_inclusive('\n').filter(|line| line.ends_with('\n'));
    let lines: Vec<Map<_, _>> = whole.map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(lines.iter().flat_map(Map::values).all(|it| !it.is_object() && !it.is_array()));
    lines.into_iter().map(Value::from).filter(|line| line["message"] == message).collect()
}

async fn until_logged(run: &Run, message: &str) -> Value {
    let first = async || logged(run, message).into_iter().next().unwrap_or_default();
    until(message, 60, first, Value::is_object).await
}

async fn stop(run: &mut Run) {
    signal(run.process.id(), "-TERM");
    let process = parking_lot::Mutex::new(&mut run.process.0);
    let status = async || format!("{:?}", process.lock().try_wait().unwrap().map(|it| it.code()));
    until("a clean exit", 30, status, |it| it == "Some(Some(0))").await;
}

fn hook(service: &Receiver, path: &str) -> Value {
    merged(from_secret("token"), json!({"url": format!("https://{}/{path}", service.address)}))
}

#[tokio::test]
async fn one_trace_runs_from_a_reply_through_the_broker_to_each_delivery() {
    let (broker, redis, database, collector, devices) = tokio::join!(
        Service::start("rabbitmq", LOOPBACK, &[]),
        Service::start("redis", LOOPBACK, &[]),
        Database::new("postgres"),
        service(false, ""),
        service(true, ""),
    );
    let stores =
        json!({"database": database.url, "bus": broker.url().await, "redis": redis.url().await});
    let spec = json!({"caBundle": devices.pem, "push": {"hosts": [devices.address], "relay": hook(&devices, "relay")}});
    let mut pods = Vec::new();
    for name in ["k8s.pod.name=a", "k8s.pod.name=b"] {
        let settings =
            [("RESOURCE_ATTRIBUTES", name), ("EXPORTER_OTLP_HEADERS", "x-scope-orgid=news")];
        pods.push(
            Site::spawn(stores.clone(), spec.clone(), sending_to(&collector, &settings)).await,
        );
        pods[pods.len() - 1].until_health("Ready", "Serving").await;
    }
    let (ann, bob) = (pods[0].person("ann"), pods[0].person("bob-the-replier"));
    // The generator of P-256 is a public key.
    let keys = json!({"p256dh": "BGsX0fLhLEJH-Lzm5WOkQPJ3A32BLeszoPShOUXYmMKWT-NC4v4af5uO5-tKfA-eFivOM1drMV7Oy7ZAaDe_UfU", "auth": "A".repeat(22)});
    let browser = json!({"endpoint": format!("https://{}/browser", devices.address), "keys": keys});
    for device in [browser, json!({"token": "her-phone"})] {
        ann.call("POST", "/user/devices", device).await.id();
    }
    let root = ann.comment(&ann.open().await, "a").await;
    let streams = [ann.notifications().await, pods[1].person("ann").notifications().await];
    let bob = bob.with("traceparent", sampled(1)).with("tracestate", "shop=7, app=x");
    let reply = bob.reply(&root, "words of his own").await;
    for mut stream in streams {
        assert_eq!(stream.within(30.0).await.unwrap()["comment_id"], reply);
    }

    let posted = "caller > POST /api/v1/comments/{id}/replies";
    let published = format!("{posted} > create comment.published");
    let notified = format!("{published} > process comment.published");
    let pushed = format!("{notified} > create notification.deliver > process notification.deliver");
    let find = async |chain: String, count| Spans::until(&collector, 1, &chain, count).await;
    let server = &find(posted.into(), 1).await[0];
    assert_eq!(
        ["kind", "http.response.status_code", "service.name", "k8s.pod.name"]
            .map(|key| &server[key]),
        [&json!("SPAN_KIND_SERVER"), &json!(201), &json!("graff"), &json!("a")]
    );
    let sent = find(format!("{published} > send comment.published"), 1).await;
    assert_eq!(sent[0]["messaging.system"], "rabbitmq");
    // The pod that did not notify has heard of the trace through Redis.
    let streamed = find(format!("{notified} > stream notification"), 2).await;
    assert_ne!(streamed[0]["k8s.pod.name"], streamed[1]["k8s.pod.name"]);
    let relayed = find(format!("{pushed} > POST relay"), 1).await;
    find(format!("{pushed} > POST push service"), 1).await;
    let (relay, browser) = (&devices.calls("/relay")[0], &devices.calls("/browser")[0]);
    assert_eq!(relay.header("traceparent"), traceparent(&relayed[0]));
    assert_eq!(relay.header("tracestate"), "shop=7,app=x");
    assert!(browser.headers.keys().all(|name| !name.as_str().starts_with("trace")));
    let all = Spans::at(&collector).to_string();
    for value in [&root, &reply, "bob-the-replier", "words of his own", "her-phone"] {
        assert!(!all.contains(value), "{value}");
    }
    assert_eq!(collector.calls("/v1/traces")[0].header("x-scope-orgid"), "news");

    let unknown = json!({"specversion": "1.0", "id": "1", "source": "shop", "type": "unknown", "destination": "push", "traceparent": sampled(2)});
    let (raw, queue) = (Raw::open(broker.address).await, "graff.default.site.push.queue");
    assert!(raw.publish("", queue, &[], unknown.to_string().as_bytes()).await);
    let dead = &Spans::until(&collector, 2, "caller > process unknown", 1).await[0];
    let lines: Vec<_> =
        pods.iter().flat_map(|it| logged(it, "a message is a dead letter")).collect();
    assert_eq!(dead["error.type"], "dead letter");
    assert_eq!([&lines[0]["trace_id"], &lines[0]["span_id"]], [&dead["trace"], &dead["id"]]);
}

/// Posts a comment that goes to an outside check, and gives the check's call.
async fn checked(command: Command) -> (Site, Call) {
    let check = service(true, r#"{"verdict": "approve"}"#).await;
    let settings = merged(hook(&check, "check"), json!({"timeout": "10s"}));
    let site = Site::spawn(
        json!({}),
        json!({"caBundle": check.pem, "moderation": {"check": settings}, "hotCache": {"threshold": 0}}),
        command,
    )
    .await;
    site.until_health("Ready", "Serving").await;
    let story = site.person("mod").with("traceparent", "00-1-1-01").open().await;
    let comment = site.person("ann").with("traceparent", sampled(1)).comment(&story, "a").await;
    site.until_flow(&comment, "saga check a comment completed").await;
    (site, check.calls("/check").remove(0))
}

#[tokio::test]
async fn a_saga_is_traced_step_by_step() {
    let collector = service(false, "").await;
    let (site, call) = checked(sending_to(&collector, &[])).await;
    let asked = "caller > POST /api/v1/discussions/{id}/comments > create comment.check > process comment.check \
        > create comment.ask > process comment.ask";
    let check = Spans::until(&collector, 1, &format!("{asked} > POST check"), 1).await;
    assert_eq!(call.header("traceparent"), traceparent(&check[0]));
    let settled = format!(
        "{asked} > create comment.ask.reply > process comment.ask.reply > create comment.settle > process comment.settle"
    );
    let step = &Spans::until(&collector, 1, &settled, 1).await[0];
    assert_eq!([&step["graff.saga.name"], &step["graff.saga.step"]], ["check a comment", "settle"]);
    let spans = Spans::at(&collector);
    let opened = spans.0.iter().find(|it| it["name"] == "POST /api/v1/discussions").unwrap();
    assert_eq!(opened["parent"], "", "its traceparent was malformed");

    let page = format!("/discussions/{}/comments", site.person("mod").open().await);
    let (reader, mut reads) = (site.reader().with("traceparent", sampled(2)), 0);
    while site.metric("cache_hits").await < 3.0 {
        assert!(reads < 90, "no page came from memory");
        reader.get(&page).await;
        reads += 1;
    }
    Spans::until(&collector, 2, "caller > GET /api/v1/discussions/{id}/comments", reads).await;
}

#[tokio::test]
async fn without_a_collector_the_callers_trace_passes_through_messages_unchanged() {
    assert_eq!(checked(graff(&[])).await.1.header("traceparent"), sampled(1));
}

/// A switch that compares, with its legacy and its candidate.
async fn switch(command: Command) -> (Local, [Receiver; 2]) {
    let sides = [service(false, "same").await, service(false, "same").await];
    let routes = json!([{"name": "user", "match": {"path": "/users/{id}"}}]);
    let spec = json!({"legacy": url(sides[0].address), "candidate": url(sides[1].address), "mode": "Compare", "routes": routes, "compare": {"deadline": "20s"}});
    (Local::start_with(spec, command).await, sides)
}

/// Sends requests that are not recorded, and checks that both sides get their headers as they were.
async fn passes_unchanged(run: &Run, sides: &[Receiver; 2], traceparents: &[Option<&str>]) {
    for (number, given) in traceparents.iter().enumerate() {
        let path = format!("/unchanged/{number}");
        let head = request("GET", &path).header("tracestate", "No State ,");
        let head = given.iter().fold(head, |head, it| head.header("traceparent", *it));
        assert_eq!(run.client().send(head, "").await.status, 200);
        for side in sides {
            let call = &side.until(&path, 1, 30).await[0];
            let got = call.headers.get("traceparent").map(|it| it.to_str().unwrap());
            assert_eq!((got, call.header("tracestate")), (*given, "No State ,"));
        }
    }
}

#[tokio::test]
async fn without_a_collector_the_proxy_leaves_trace_headers_alone() {
    let (local, sides) = switch(graff(&[])).await;
    passes_unchanged(&local, &sides, &[None, Some(&sampled(1)), Some("nonsense")]).await;
}

#[tokio::test]
async fn the_proxy_is_the_parent_of_both_sides_and_sends_its_spans_when_it_stops() {
    let collector = service(false, "").await;
    let settings = [
        ("TRACES_SAMPLER", "parentbased_traceidratio"),
        ("TRACES_SAMPLER_ARG", "0"),
        ("BSP_SCHEDULE_DELAY", "3600000"),
        ("SERVICE_NAME", "front"),
    ];
    let (mut local, sides) = switch(sending_to(&collector, &settings)).await;
    let unsampled = format!("00-{}-{CALLER}-00", trace_id(9));
    passes_unchanged(&local, &sides, &[None, Some(&unsampled), Some("nonsense")]).await;
    for (trace, method, path) in [(1, "GET", "/users/ann?key=secret"), (2, "POST", "/secret")] {
        let head = request(method, path).header("traceparent", sampled(trace));
        assert_eq!(local.client().send(head, "").await.status, 200);
    }
    assert!(collector.calls("/v1/traces").is_empty());
    stop(&mut local).await;

    let spans = Spans::at(&collector);
    let mut chains: Vec<_> = spans.0.iter().map(|it| spans.chain(it)).collect();
    chains.sort();
    let read = "caller > GET /users/{id}";
    let (copied, asked) = (format!("{read} > GET candidate"), format!("{read} > GET legacy"));
    assert_eq!(chains, [read, &copied, &asked, "caller > POST", "caller > POST > POST legacy"]);
    for (side, path, trace, name) in [
        (0, "/users/ann", 1, "GET legacy"),
        (1, "/users/ann", 1, "GET candidate"),
        (0, "/secret", 2, "POST legacy"),
    ] {
        let given = traceparent(spans.named(trace, name)[0]);
        assert_eq!(sides[side].calls(path)[0].header("traceparent"), given);
    }
    assert!(spans.0.iter().all(|it| it["service.name"] == "front"));
    assert!(!spans.to_string().contains("secret"));
}

#[tokio::test]
async fn a_failed_request_has_a_log_line_that_names_its_span() {
    let (collector, nobody) = (service(false, "").await, url(free_address(LOOPBACK)));
    let spec = json!({"legacy": nobody, "candidate": nobody});
    let local = Local::start_with(spec, sending_to(&collector, &[])).await;
    let head = request("GET", "/").header("traceparent", sampled(1));
    assert_eq!(local.client().send(head, "").await.status, 502);
    let call = Spans::until(&collector, 1, "caller > GET > GET legacy", 1).await.remove(0);
    let line = until_logged(&local, "no answer from upstream").await;
    assert_eq!([&line["trace_id"], &line["span_id"]], [&call["trace"], &call["parent"]]);
    assert_eq!(call["error.type"], "no answer");
    assert_eq!(until_logged(&local, "serving").await.get("trace_id"), None);
}

#[tokio::test]
async fn a_collector_that_hangs_or_is_gone_holds_up_nothing_and_is_reported_once() {
    let hanging = Receiver::start(LOOPBACK, false, |_| None).await;
    let gone = format!("http://{}", free_address(LOOPBACK));
    for (settings, warnings) in [
        ([("EXPORTER_OTLP_TIMEOUT", "3600000"), ("SERVICE_NAME", "a")], 0),
        ([("EXPORTER_OTLP_TIMEOUT", "10"), ("EXPORTER_OTLP_ENDPOINT", &gone)], 1),
    ] {
        let settings = [&settings[..], &[("BSP_MAX_QUEUE_SIZE", "8")]].concat();
        let (mut local, _sides) = switch(sending_to(&hanging, &settings)).await;
        let mut client = local.client();
        for _ in 0..300 {
            assert_eq!(client.get("/").await.status, 200);
        }
        stop(&mut local).await;
        assert_eq!(logged(&local, "the collector does not take spans").len(), warnings);
    }
    assert_eq!(hanging.calls("/v1/traces").len(), 1);
}

#[tokio::test]
async fn a_wrong_setting_is_named_and_stops_only_the_tracing() {
    let collector = service(false, "").await;
    for setting in [
        ("EXPORTER_OTLP_ENDPOINT", "tempo:4318"),
        ("EXPORTER_OTLP_PROTOCOL", "grpc"),
        ("EXPORTER_OTLP_CERTIFICATE", "missing.pem"),
        ("TRACES_SAMPLER", "some"),
        ("TRACES_SAMPLER_ARG", "10%"),
    ] {
        let (local, sides) = switch(sending_to(&collector, &[setting])).await;
        let error = until_logged(&local, "tracing is off").await["error"].to_string();
        assert!(error.contains(&format!("OTEL_{}", setting.0)), "{error}");
        passes_unchanged(&local, &sides, &[Some(&sampled(1))]).await;
    }
}

#[tokio::test]
async fn an_edge_names_the_callers_trace_with_a_collector_and_without() {
    let collector = service(false, "").await;
    for command in [graff(&[]), sending_to(&collector, &[])] {
        let mut server = Server::start_with(Stack::Files, command, &[]).await;
        let app =
            App { protocol: Protocol::CodePush, namespace: "default".into(), name: "shop".into() };
        server.publish(&app, "one", json!({})).await;
        let blob: http::Uri =
            server.check(&app, &Device::number(1)).await.unwrap().url.parse().unwrap();
        let hash = &blob.path()["/blobs/".len()..][..64];
        let found =
            Command::new("find").arg(server.run.path("state")).args(["-name", hash]).output();
        std::fs::write(String::from_utf8(found.unwrap().stdout).unwrap().trim(), "damaged")
            .unwrap();
        let head = request("GET", blob.path()).header("traceparent", sampled(1));
        assert_eq!(server.run.client().send(head, "").await.status, 503);
        let line = until_logged(&server.run, "cannot fetch a blob").await;
        assert_eq!(line["trace_id"], trace_id(1));
        stop(&mut server.run).await;
    }
    let spans = Spans::at(&collector);
    assert_eq!(spans.named(1, "GET /blobs/{hash}")[0]["error.type"], "503");
    assert!(spans.0.iter().any(|it| it["name"] == "GET /{*prefix}/update_check"), "{spans}");
}
