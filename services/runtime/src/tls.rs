//! TLS settings, all on one crypto provider.

use std::sync::{Arc, LazyLock};

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore, ServerConfig};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("not valid PEM: {0}")]
    Pem(#[from] rustls::pki_types::pem::Error),
    #[error("it holds no PEM certificate")]
    Empty,
    #[error(transparent)]
    Rustls(#[from] rustls::Error),
}

/// Mozilla's roots, since the image may have no others, and the system's.
static PUBLIC_ROOTS: LazyLock<Arc<RootCertStore>> = LazyLock::new(|| {
    let mut roots = RootCertStore { roots: webpki_roots::TLS_SERVER_ROOTS.to_vec() };
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    Arc::new(roots)
});

/// Trusts the certificates in `ca_pem` alone, or else the public roots.
pub fn client_config(ca_pem: Option<&str>) -> Result<ClientConfig, Error> {
    let roots = match ca_pem {
        None => PUBLIC_ROOTS.clone(),
        Some(pem) => {
            let mut roots = RootCertStore::empty();
            for certificate in certificates(pem)? {
                roots.add(certificate)?;
            }
            Arc::new(roots)
        }
    };
    trusting(roots)
}

/// Trusts the certificates in `ca_pem` beside the public roots.
pub fn wider_client_config(ca_pem: Option<&str>) -> Result<ClientConfig, Error> {
    let mut roots = RootCertStore::clone(&PUBLIC_ROOTS);
    ca_pem.map(certificates).transpose()?.into_iter().flatten().try_for_each(|it| roots.add(it))?;
    trusting(roots.into())
}

fn trusting(roots: Arc<RootCertStore>) -> Result<ClientConfig, Error> {
    let builder =
        ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
    Ok(builder.with_root_certificates(roots).with_no_client_auth())
}

pub fn server_config(certificate_pem: &str, key_pem: &str) -> Result<ServerConfig, Error> {
    let key = PrivateKeyDer::from_pem_slice(key_pem.as_bytes())?;
    let builder =
        ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
    Ok(builder.with_no_client_auth().with_single_cert(certificates(certificate_pem)?, key)?)
}

fn provider() -> Arc<rustls::crypto::CryptoProvider> {
    Arc::new(rustls::crypto::aws_lc_rs::default_provider())
}

fn certificates(pem: &str) -> Result<Vec<CertificateDer<'static>>, Error> {
    let all: Vec<_> = CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<_, _>>()?;
    if all.is_empty() { Err(Error::Empty) } else { Ok(all) }
}
