//! Raw public keys against rustls, on both sides and in both roles.

use std::sync::Arc;
use std::time::SystemTime;

use pqlab_tls::crypto::{CertificateType, Identity, Kernels, SignatureAlgorithm, TrustedKeys};
use pqlab_tls::{ClientConfig, Connection, Credential, ServerConfig};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{aws_lc_rs, verify_tls13_signature_with_raw_key};
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer, ServerName, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::sign::CertifiedKey;
use rustls::{CertificateError, DigitallySignedStruct, DistinguishedName, Error, SignatureScheme};

use crate::with_rustls::ConnectionPair;

/// rustls has no verifier for raw keys, only the signature check.
#[derive(Debug)]
struct PinnedKey(CertificateDer<'static>);

impl PinnedKey {
    fn check_key(&self, key: &CertificateDer) -> Result<(), Error> {
        (*key == self.0).ok_or(CertificateError::UnknownIssuer.into())
    }
}

/// The methods that the two verifier traits have in common.
macro_rules! define_signature_methods {
    () => {
        fn verify_tls12_signature(
            &self,
            _: &[u8],
            _: &CertificateDer,
            _: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            unreachable!("the engine has only TLS 1.3")
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            key: &CertificateDer,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            let algorithms = aws_lc_rs::default_provider().signature_verification_algorithms;
            verify_tls13_signature_with_raw_key(message, &key[..].into(), signature, &algorithms)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            aws_lc_rs::default_provider().signature_verification_algorithms.supported_schemes()
        }

        fn requires_raw_public_keys(&self) -> bool {
            true
        }
    };
}

impl ServerCertVerifier for PinnedKey {
    fn verify_server_cert(
        &self,
        key: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        self.check_key(key).map(|()| ServerCertVerified::assertion())
    }

    define_signature_methods!();
}

impl ClientCertVerifier for PinnedKey {
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        key: &CertificateDer,
        _: &[CertificateDer],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        self.check_key(key).map(|()| ClientCertVerified::assertion())
    }

    define_signature_methods!();
}

/// The key as rustls loads it, with the SubjectPublicKeyInfo that rustls encodes for it.
fn load_rustls_key(identity: &Identity) -> Arc<CertifiedKey> {
    let pkcs8 = PrivatePkcs8KeyDer::from(identity.key.pkcs8().to_vec());
    let key = aws_lc_rs::sign::any_supported_type(&pkcs8.into()).unwrap();
    Arc::new(CertifiedKey::new(vec![key.public_key().unwrap().to_vec().into()], key))
}

#[test]
fn raw_keys_interoperate_on_both_sides_in_both_roles() {
    for name in ["ed25519", "ecdsa_p256", "rsa2048"] {
        let algorithm = SignatureAlgorithm::from_name(name).unwrap();
        let [engine_identity, peer_identity] =
            [(); 2].map(|()| Identity::from_raw_key(algorithm.generate(Kernels::default())));
        let peer_key = load_rustls_key(&peer_identity);
        let peer_verifier = Arc::new(PinnedKey(load_rustls_key(&engine_identity).cert[0].clone()));
        let engine_verifier = TrustedKeys(vec![peer_identity.chain[0].to_vec()]);

        let client = ClientConfig {
            credentials: vec![Credential::new(engine_identity.clone())],
            ..ClientConfig::new(engine_verifier.clone())
        };
        let server = ServerConfig {
            client_verifier: Some(Arc::new(engine_verifier)),
            ..ServerConfig::new(engine_identity)
        };
        let provider = Arc::new(aws_lc_rs::default_provider());
        let client_resolver =
            rustls::client::AlwaysResolvesClientRawPublicKeys::new(peer_key.clone());
        let rustls_client = rustls::ClientConfig::builder_with_provider(provider.clone())
            .with_safe_default_protocol_versions()
            .unwrap()
            .dangerous()
            .with_custom_certificate_verifier(peer_verifier.clone())
            .with_client_cert_resolver(Arc::new(client_resolver));
        let server_resolver = rustls::server::AlwaysResolvesServerRawPublicKeys::new(peer_key);
        let rustls_server = rustls::ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_client_cert_verifier(peer_verifier)
            .with_cert_resolver(Arc::new(server_resolver));

        let (now, server_name) = (SystemTime::now(), "localhost".try_into().unwrap());
        for mut pair in [
            ConnectionPair {
                engine: Connection::client(client.into(), "localhost", now, None).unwrap(),
                rustls_peer: rustls::ServerConnection::new(rustls_server.into()).unwrap().into(),
            },
            ConnectionPair {
                engine: Connection::server(server.into(), now),
                rustls_peer: rustls::ClientConnection::new(rustls_client.into(), server_name)
                    .unwrap()
                    .into(),
            },
        ] {
            pair.exchange_until_idle().unwrap();
            pair.assert_echoes();
            let summary = pair.engine.summary();
            let types = [summary.certificate_type, summary.client_certificate_type];
            assert_eq!(types, [Some(CertificateType::RawPublicKey); 2], "{name}");
        }
    }
}
