//! Real databases, RabbitMQ, Redis, S3, Keycloak, an OCI registry and Prometheus, through `tests/lab/service`.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;
use tempfile::TempDir;
use tokio::sync::OnceCell;

use crate::cluster::run;
use crate::wait::until;
use crate::{free_address, repository};

/// Ends the service when its standard input closes, as it does however this process ends.
const KEEPER: &str = r#""$0" run "$@" >"$2.log" 2>&1 & read -r word; kill -9 $!; wait; [ "$word" = keep ] || rm -rf "${2%/*}""#;

pub struct Service {
    name: &'static str,
    pub address: SocketAddr,
    keeper: Option<Child>,
    folder: TempDir,
}

async fn script(args: &[&str]) -> Result<String, String> {
    run(repository("tests/lab/service").to_str().unwrap(), args, "").await
}

impl Service {
    /// `files` are put into its folder first.
    pub async fn start(name: &'static str, host: IpAddr, files: &[(&str, &str)]) -> Self {
        let folder = TempDir::new().unwrap();
        std::fs::create_dir(folder.path().join(name)).unwrap();
        files.iter().for_each(|(file, text)| {
            std::fs::write(folder.path().join(name).join(file), text).unwrap()
        });
        let mut service = Self { name, address: free_address(host), keeper: None, folder };
        script(&["install", name]).await.unwrap();
        service.resume().await;
        service
    }

    /// One that speaks TLS as `host`, and its certificate, which no public CA has signed.
    pub async fn with_tls(name: &'static str, host: IpAddr) -> (Self, String) {
        let made = rcgen::generate_simple_self_signed([host.to_string()]).unwrap();
        let (certificate, key) = (made.cert.pem(), made.signing_key.serialize_pem());
        (
            Self::start(name, host, &[("tls.crt", &certificate), ("tls.key", &key)]).await,
            certificate,
        )
    }

    /// The address of the one on loopback that all tests of this process share.
    pub async fn shared(name: &'static str) -> SocketAddr {
        type Slot = Arc<OnceCell<Service>>;
        static ALL: LazyLock<Mutex<HashMap<&str, Slot>>> = LazyLock::new(Mutex::default);
        let one = ALL.lock().entry(name).or_default().clone();
        one.get_or_init(|| Self::start(name, Ipv4Addr::LOCALHOST.into(), &[])).await.address
    }

    /// `kill -9`. Its data stays.
    pub fn kill(&mut self) {
        if let Some(mut keeper) = self.keeper.take() {
            std::io::Write::write_all(keeper.stdin.as_mut().unwrap(), b"keep\n").unwrap();
            keeper.wait().unwrap();
        }
    }

    pub async fn resume(&mut self) {
        let (data, host, port) = (
            self.folder.path().join(self.name),
            self.address.ip().to_string(),
            self.address.port().to_string(),
        );
        let args = [self.name, data.to_str().unwrap(), &host, &port];
        let mut keeper = Command::new("sh");
        keeper.args(["-c", KEEPER]).arg(repository("tests/lab/service")).args(args);
        self.keeper = Some(
            keeper
                .stdin(Stdio::piped())
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()
                .unwrap(),
        );
        let log = || std::fs::read_to_string(data.with_extension("log")).unwrap_or_default();
        let trouble = async || {
            script(&[&["ready"], &args[..]].concat())
                .await
                .err()
                .map_or(String::new(), |cause| format!("{cause}:{}", log()))
        };
        until(self.name, 120, trouble, String::is_empty).await;
    }

    pub async fn url(&self) -> String {
        url(self.name, self.address).await
    }

    /// As the manual spells it for a checked certificate. A database's names the file `ca`.
    pub async fn tls_url(&self, ca: &str) -> String {
        let url = self.url().await;
        match self.name {
            "postgres" => format!("{url}?sslmode=verify-full&sslrootcert={ca}"),
            "mysql" => format!("{url}?ssl-mode=VERIFY_IDENTITY&ssl-ca={ca}"),
            "mongodb" => format!("{url}?tls=true&tlsCAFile={ca}"),
            "neo4j" => url.replacen("://", "+s://", 1),
            "s3" => url.replace("http://", "https://"),
            _ => url.replacen("://", "s://", 1),
        }
    }
}

/// With its credentials, for a service that is reached at `address`.
pub async fn url(name: &str, address: SocketAddr) -> String {
    script(&["url", name, &address.ip().to_string(), &address.port().to_string()])
        .await
        .unwrap()
        .trim()
        .into()
}

impl Drop for Service {
    fn drop(&mut self) {
        self.kill();
    }
}
