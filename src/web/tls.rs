//! The server's certificate. A renewed one is picked up at the next connection.

use std::{
    fs,
    path::PathBuf,
    sync::{Arc, Mutex},
};

use anyhow::Context;
use rustls::{
    ServerConfig,
    crypto::aws_lc_rs::default_provider,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::{ClientHello, ResolvesServerCert},
    sign::CertifiedKey,
};
use tokio_rustls::TlsAcceptor;

use crate::{model::Home, policy::Tls};

/// The certificate's text and the key's.
type Pems = [Vec<u8>; 2];

struct Certificate {
    paths: [PathBuf; 2],
    /// What was last read, and the last that was sound.
    current: Mutex<(Pems, Arc<CertifiedKey>)>,
}

pub fn acceptor(home: &Home, files: &Tls) -> anyhow::Result<TlsAcceptor> {
    let paths = [&files.certificate, &files.key].map(|path| home.path().join(path));
    let loaded = read(&paths).and_then(|pems| Ok((parse(&pems)?, pems)));
    let (key, pems) = loaded.context("fumehood.yaml: tls")?;
    let config = ServerConfig::builder_with_provider(Arc::new(default_provider()))
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_cert_resolver(Arc::new(Certificate { paths, current: Mutex::new((pems, key)) }));
    Ok(Arc::new(config).into())
}

fn read([certificate, key]: &[PathBuf; 2]) -> anyhow::Result<Pems> {
    let read =
        |path: &PathBuf| fs::read(path).with_context(|| format!("can't read {}", path.display()));
    Ok([read(certificate)?, read(key)?])
}

fn parse([certificate, key]: &Pems) -> anyhow::Result<Arc<CertifiedKey>> {
    let chain = CertificateDer::pem_slice_iter(certificate).collect::<Result<Vec<_>, _>>();
    let chain = chain
        .ok()
        .filter(|chain| !chain.is_empty())
        .context("`certificate` is not a PEM certificate")?;
    let key = PrivateKeyDer::from_pem_slice(key).context("`key` is not an unencrypted PEM key")?;
    let pair = CertifiedKey::from_der(chain, key, &default_provider());
    Ok(Arc::new(pair.context("the key can't be used with that certificate")?))
}

impl ResolvesServerCert for Certificate {
    /// Halfway through a renewal the files don't match, and the old pair stays.
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let (known, key) = &mut *self.current.lock().unwrap();
        if let Ok(pems) = read(&self.paths)
            && pems != *known
        {
            match parse(&pems) {
                Ok(renewed) => *key = renewed,
                Err(error) => tracing::warn!("keeping the earlier certificate: {error:#}"),
            }
            *known = pems;
        }
        Some(key.clone())
    }
}

/// Without the key.
impl std::fmt::Debug for Certificate {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.paths.fmt(formatter)
    }
}
