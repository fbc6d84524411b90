//! Sends spans to a collector, as the `OTEL_*` variables say.
//!
//! A thread takes them from a bounded queue. What doesn't fit is dropped, so nothing waits for the collector.

use std::error::Error;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use opentelemetry::trace::TracerProvider;
use opentelemetry::{Key, KeyValue};
use opentelemetry_otlp::WithHttpConfig;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{Config, SdkTracer, SdkTracerProvider, SpanData, SpanExporter};
use parking_lot::Mutex;
use tokio::runtime::Runtime;

use super::sampling::Guarded;

/// How long a process that stops waits for the collector.
const LAST_WAIT: Duration = Duration::from_secs(2);
/// Between two warnings of lost spans.
const QUIET: Duration = Duration::from_mins(1);

static TRACING: OnceLock<(SdkTracerProvider, SdkTracer)> = OnceLock::new();

/// Whether there is a collector.
#[inline]
pub fn is_on() -> bool {
    TRACING.get().is_some()
}

pub(super) fn tracer() -> Option<&'static SdkTracer> {
    TRACING.get().map(|(_, tracer)| tracer)
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|it| !it.is_empty())
}

/// A setting of the exporter, with the name of the variable that has it.
fn setting(name: &str) -> Option<(String, String)> {
    let names = ["TRACES_", ""].map(|signal| format!("OTEL_EXPORTER_OTLP_{signal}{name}"));
    names.into_iter().find_map(|name| Some((variable(&name)?, name)))
}

/// Starts tracing if a collector is set. A wrong setting is logged, and stops only the tracing.
pub fn start(service: &str) {
    let is = |name, word| variable(name).is_some_and(|it| it.eq_ignore_ascii_case(word));
    if setting("ENDPOINT").is_none()
        || is("OTEL_SDK_DISABLED", "true")
        || is("OTEL_TRACES_EXPORTER", "none")
    {
        return;
    }
    match check().map_err(Into::into).and_then(|()| Exporter::new()) {
        Ok(exporter) => {
            let provider = SdkTracerProvider::builder()
                .with_batch_exporter(exporter)
                .with_sampler(Guarded::new(Config::default().sampler))
                .with_resource(resource(service))
                .build();
            let tracer = provider.tracer("graff");
            TRACING.get_or_init(|| (provider, tracer));
        }
        Err(error) => tracing::error!(error = crate::causes(&*error), "tracing is off"),
    }
}

/// Sends the spans that wait, and ends tracing.
pub async fn flush() {
    if let Some((provider, _)) = TRACING.get() {
        let _lost = tokio::task::spawn_blocking(|| provider.shutdown_with_timeout(LAST_WAIT)).await;
    }
}

/// For each of these the SDK would fall back in silence, and might then record every request.
fn check() -> Result<(), String> {
    let require = |given: Option<(String, String)>, is_good: fn(&str) -> bool, wanted: &str| {
        let wrong = given.filter(|(value, _)| !is_good(value));
        wrong.map_or(Ok(()), |(_, name)| Err(format!("{name} must be {wanted}")))
    };
    let named = |name: &str| Some((variable(name)?, name.to_owned()));
    require(
        setting("ENDPOINT"),
        |it| {
            it.parse().is_ok_and(|it: http::Uri| matches!(it.scheme_str(), Some("http" | "https")))
        },
        "a URL such as http://tempo:4318",
    )?;
    require(setting("PROTOCOL"), |it| it == "http/protobuf", "http/protobuf")?;
    require(setting("TIMEOUT"), |it| it.parse::<u64>().is_ok(), "a number of milliseconds")?;
    require(
        named("OTEL_TRACES_SAMPLER"),
        |it| {
            let root = it.strip_prefix("parentbased_").unwrap_or(it);
            matches!(root, "always_on" | "always_off" | "traceidratio")
        },
        "always_on, always_off or traceidratio, with or without parentbased_ before it",
    )?;
    require(
        named("OTEL_TRACES_SAMPLER_ARG"),
        |it| it.parse().is_ok_and(|ratio: f64| (0.0..=1.0).contains(&ratio)),
        "from 0 to 1",
    )
}

/// What the environment says wins.
fn resource(service: &str) -> Resource {
    let given = Resource::builder().build();
    let has = |key| given.get(&Key::from_static_str(key));
    let name = has("service.name").filter(|it| !it.as_str().starts_with("unknown_service"));
    let version = has("service.version").unwrap_or(env!("CARGO_PKG_VERSION").into());
    Resource::builder()
        .with_service_name(name.unwrap_or(service.to_owned().into()))
        .with_attribute(KeyValue::new("service.version", version))
        .build()
}

#[derive(Debug)]
struct Exporter {
    otlp: opentelemetry_otlp::SpanExporter,
    /// The SDK's thread has none, and those of the services are not to be kept busy.
    runtime: Runtime,
    /// When it last warned, and the spans lost since.
    losses: Mutex<(Option<Instant>, usize)>,
}

impl Exporter {
    fn new() -> Result<Self, Box<dyn Error>> {
        let read = |(path, name)| {
            std::fs::read_to_string(path).map_err(|error| format!("{name}: {error}"))
        };
        let authority = setting("CERTIFICATE").map(read).transpose()?;
        let patience = setting("TIMEOUT").and_then(|(it, _)| it.parse().ok()).unwrap_or(10_000);
        let client = reqwest::Client::builder()
            .tls_backend_preconfigured(crate::tls::client_config(authority.as_deref())?)
            .timeout(Duration::from_millis(patience))
            .redirect(reqwest::redirect::Policy::none());
        let otlp = opentelemetry_otlp::SpanExporter::builder().with_http();
        let otlp = otlp.with_http_client(client.build()?).build()?;
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        let runtime = runtime.worker_threads(1).thread_name("otlp").enable_all().build()?;
        Ok(Self { otlp, runtime, losses: Mutex::default() })
    }
}

impl SpanExporter for Exporter {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let count = batch.len();
        self.runtime.block_on(self.otlp.export(batch)).inspect_err(|error| {
            let (warned, spans) = &mut *self.losses.lock();
            *spans += count;
            if warned.is_none_or(|at| at.elapsed() >= QUIET) {
                tracing::warn!(%error, spans = *spans, "the collector does not take spans");
                (*warned, *spans) = (Some(Instant::now()), 0);
            }
        })
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.otlp.set_resource(resource);
    }
}
