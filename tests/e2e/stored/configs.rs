//! The configs that pods mount, as an operator has put them into ConfigMaps.

use graff_runtime::admin::Credentials;
use graff_runtime::config::parse;
use graff_tests::client::Client;
use graff_tests::run::Process;

use super::*;

/// Whether `whole` has all of `part`. It may have gained fields.
fn holds(whole: &Value, part: &Value) -> bool {
    match (whole, part) {
        (_, Value::Object(fields)) => fields.iter().all(|(name, it)| holds(&whole[name], it)),
        (Value::Array(all), Value::Array(items)) => {
            all.len() == items.len() && all.iter().zip(items).all(|(whole, it)| holds(whole, it))
        }
        _ => whole == part,
    }
}

fn opens_whole<C: serde::de::DeserializeOwned + serde::Serialize>(name: &str) {
    let stored: Value = serde_json::from_slice(&fixture(name)).unwrap();
    let read = json!(parse::<C>(&fixture(name)).unwrap());
    assert!(holds(&read, &merged(stored.clone(), json!({"format": null}))), "{read}");

    let changed = |patch| parse::<C>(merged(stored.clone(), patch).to_string().as_bytes());
    assert_eq!(json!(changed(json!({"format": null, "later": 1})).unwrap()), read);
    let later = json!({"format": 2, "abandoned": [], "allowedOrigins": 1, "candidate": 1});
    let refusal = changed(later).map(drop).unwrap_err().to_string();
    assert!(refusal.starts_with(NEWER), "{refusal}");
}

#[test]
fn each_of_format_1_opens_whole_and_a_newer_one_is_refused() {
    opens_whole::<graff_switch::config::Config>("proxy-1.json");
    opens_whole::<graff_sync::config::Config>("sync-1.json");
    opens_whole::<graff_comments::config::Settings>("comments-1.json");
}

#[tokio::test]
async fn a_pod_says_that_its_config_is_newer_and_serves_nothing_by_it() {
    let folder = TempDir::new().unwrap();
    let write = |name: &str, text: &str| std::fs::write(folder.path().join(name), text).unwrap();
    Credentials::generate().entries().into_iter().for_each(|(name, text)| write(name, text));
    let stored: Value = serde_json::from_slice(&fixture("proxy-1.json")).unwrap();
    write("config.json", &merged(stored.clone(), json!({"format": 2})).to_string());
    let (address, log) =
        (graff_tests::free_address([127, 0, 0, 1].into()), folder.path().join("log"));
    let mut command = std::process::Command::new(binary("graff"));
    command.args(["serve", "switch", "--credentials", ".", "--config", "config.json", "--listen"]);
    command.arg(address.to_string()).current_dir(&folder);
    let _pod = Process(command.stderr(std::fs::File::create(&log).unwrap()).spawn().unwrap());
    let log = async || std::fs::read_to_string(&log).unwrap();
    assert!(!until("the refusal", 60, log, |it| it.contains(NEWER)).await.contains("in force"));
    let listens = async || tokio::net::TcpStream::connect(address).await.is_ok();
    until("its port", 60, listens, |it| *it).await;
    assert_eq!(Client::new(address).get("/").await.status, 503);
    write("config.json", &stored.to_string());
    until("the config", 60, log, |it| it.contains("config in force")).await;
}
