//! What the end-to-end tests, the benchmarks and the demo share. A helper that fails panics.

pub mod attempts;
pub mod bundles;
pub mod client;
pub mod cluster;
pub mod comments;
pub mod console;
pub mod load;
pub mod local;
pub mod messaging;
pub mod relay;
pub mod run;
pub mod sample;
pub mod service;
pub mod shop;
pub mod sync;
pub mod wait;

use std::path::PathBuf;

/// A binary of this workspace, built beside the running one.
pub fn binary(name: &str) -> PathBuf {
    let running = std::env::current_exe().unwrap();
    let found = running
        .ancestors()
        .skip(1)
        .take(2)
        .map(|folder| folder.join(name))
        .find(|path| path.is_file());
    found.unwrap_or_else(|| panic!("{name} is not built; run `cargo build --workspace`"))
}

/// A path from the top of the repository.
pub fn repository(path: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

/// A program from conda-forge, which is killed when its handle is dropped. The lab has no route out,
/// so `tests/run` must have installed it.
pub fn tool(package: &str, program: &str) -> tokio::process::Command {
    let mut command = tokio::process::Command::new(repository("tests/lab/tool"));
    command.args([package, program]).kill_on_drop(true);
    command
}

/// Plays a script of `tests/devices` in Chromium, and gives what it prints.
pub async fn in_browser(script: &str, settings: serde_json::Value) -> String {
    let played = cluster::run(
        repository("tests/devices/run").to_str().unwrap(),
        &[script, &settings.to_string()],
        "",
    )
    .await;
    played.unwrap_or_else(|error| panic!("{error}"))
}

/// An address on `host` that nothing listens on. Its port is below those of outgoing connections.
pub fn free_address(host: std::net::IpAddr) -> std::net::SocketAddr {
    let mut tries = std::iter::repeat_with(|| {
        std::net::TcpListener::bind((host, fastrand::u16(10_000..32_768)))
    });
    tries.find_map(Result::ok).unwrap().local_addr().unwrap()
}

/// `quick`, or `full` under `make test-full`.
pub fn count<T>(quick: T, full: T) -> T {
    if std::env::var_os("GRAFF_TEST_FULL").is_some() { full } else { quick }
}

/// Applies an RFC 7386 merge patch.
pub fn merged(mut value: serde_json::Value, patch: serde_json::Value) -> serde_json::Value {
    let serde_json::Value::Object(patch) = patch else { return patch };
    if !value.is_object() {
        value = serde_json::json!({});
    }
    let fields = value.as_object_mut().unwrap();
    for (key, change) in patch {
        let old = fields.remove(&key).unwrap_or_default();
        if !change.is_null() {
            fields.insert(key, merged(old, change));
        }
    }
    value
}
