//! Where a server is and how far it is trusted, from a URL as libpq reads it.

use std::collections::HashMap;
use std::error::Error as _;
use std::sync::Arc;

use percent_encoding::percent_decode_str;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, aws_lc_rs, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio_postgres::Config;
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

type Refusal = Box<dyn std::error::Error + Send + Sync>;

/// The parameters that tokio-postgres does not read, or not in full.
const TLS: [&str; 4] = ["sslmode", "sslrootcert", "sslcert", "sslkey"];

pub(crate) struct Server {
    pub(super) config: Config,
    pub(super) tls: MakeRustlsConnect,
}

impl Server {
    /// It reads the files of certificates. No error quotes the URL, any part of which may be a misplaced password.
    pub(super) fn new(url: &str) -> Result<Self, Refusal> {
        let url = url.trim();
        if !["postgres://", "postgresql://"].iter().any(|scheme| url.starts_with(scheme)) {
            return Err("the URL must begin with postgres://".into());
        }
        if url.matches('@').count() > 1 {
            return Err("the URL has more than one @; write one in a name or a password as %40".into());
        }
        let host = url.find('@').unwrap_or(0);
        let (address, query) = url[host..].find('?').map_or((url, ""), |at| (&url[..host + at], &url[host + at + 1..]));
        let pairs =
            query.split('&').filter(|pair| !pair.is_empty()).map(|pair| pair.split_once('=').unwrap_or((pair, "")));
        let (tls, others): (Vec<_>, Vec<_>) = pairs.partition(|(name, _)| TLS.contains(name));
        let tls = HashMap::<_, _>::from_iter(
            tls.into_iter().map(|(name, value)| (name, percent_decode_str(value).decode_utf8_lossy())),
        );
        let others = Vec::from_iter(others.into_iter().map(|(name, value)| format!("{name}={value}"))).join("&");
        let mut config: Config = format!("{address}?{others}").parse().map_err(|error: tokio_postgres::Error| {
            let cause = error.source().filter(|_| host > 0).map(|cause| format!(": {cause}"));
            format!("the URL cannot be read{}", cause.unwrap_or_default())
        })?;
        if config.get_application_name().is_none() {
            config.application_name("tool-runtime");
        }

        let setting = |name| tls.get(name).map(|value| &**value);
        let mode = setting("sslmode").unwrap_or(if setting("sslrootcert") == Some("system") {
            "verify-full"
        } else {
            "prefer"
        });
        config.ssl_mode(match mode {
            "disable" => SslMode::Disable,
            "allow" | "prefer" => SslMode::Prefer,
            "require" | "verify-ca" | "verify-full" => SslMode::Require,
            _ => return Err("`sslmode` must be disable, allow, prefer, require, verify-ca or verify-full".into()),
        });
        let roots = match (mode, setting("sslrootcert")) {
            ("disable", _) => None,
            ("verify-full", None | Some("system")) => Some(rustls_native_certs::load_native_certs().certs),
            // Anybody can get a certificate for some name from a public authority.
            ("verify-ca", None) | (_, Some("system")) => {
                return Err("this `sslmode` needs a file as `sslrootcert`; or use verify-full".into());
            }
            (_, file) => file.map(|file| certificates("sslrootcert", file)).transpose()?,
        };
        let provider = Arc::new(aws_lc_rs::default_provider());
        let verifier = Verifier {
            roots,
            checks_name: mode == "verify-full",
            algorithms: provider.signature_verification_algorithms,
        };
        let client = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
        let client = client.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
        let mut client = match (setting("sslcert"), setting("sslkey")) {
            (None, None) => client.with_no_client_auth(),
            (Some(chain), Some(key)) => {
                let key =
                    PrivateKeyDer::from_pem_file(key).map_err(|_| "`sslkey` is no PEM file with a private key")?;
                client.with_client_auth_cert(certificates("sslcert", chain)?, key)?
            }
            _ => return Err("`sslcert` and `sslkey` go together".into()),
        };
        client.alpn_protocols = vec![b"postgresql".to_vec()];
        Ok(Self { config, tls: MakeRustlsConnect::new(client) })
    }
}

fn certificates(setting: &str, file: &str) -> Result<Vec<CertificateDer<'static>>, String> {
    let all = CertificateDer::pem_file_iter(file).and_then(Iterator::collect);
    all.map_err(|error| format!("`{setting}` cannot be read: {error}"))
}

#[derive(Debug)]
struct Verifier {
    /// Without them the connection is encrypted, but anybody may be at its other end.
    roots: Option<Vec<CertificateDer<'static>>>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let Some(roots) = &self.roots else { return Ok(ServerCertVerified::assertion()) };
        let parsed = ParsedCertificate::try_from(own)?;
        // A certificate that has signed itself is often given as the root.
        if !roots.contains(own) {
            let mut anchors = RootCertStore::empty();
            anchors.add_parsable_certificates(roots.iter().cloned());
            verify_server_cert_signed_by_trust_anchor(&parsed, &anchors, chain, now, self.algorithms.all)?;
        }
        if self.checks_name {
            verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
