//! Private keys: generation, parsing and signing.

use std::{fmt, sync::Arc};

use aws_lc_rs::{
    encoding::{AsBigEndian, AsDer, AsRawBytes},
    rand::SystemRandom,
    signature::{self as lc, KeyPair},
};
use der::Tag;
use zeroize::Zeroizing;

use super::{
    Family, RSA_PSS_RSAE_SHA384, RSA_PSS_RSAE_SHA512, SignatureAlgorithm, SlhDsa,
    pkcs8_encoding::{
        decode_key_pair, decode_private_key, encode_private_key, encode_tagged_private_key,
        normalize_ml_dsa_key,
    },
};
use crate::{Kernels, curve25519::Ed25519Key, liboqs};

const VALID_KEY_MESSAGE: &str = "a generated or parsed key is valid";

/// A private key, parsed once. Clones share it, and it is zeroed when the last is dropped.
#[derive(Clone)]
pub struct SigningKey(Arc<KeyInner>);

struct KeyInner {
    algorithm: &'static SignatureAlgorithm,
    kernels: Kernels,
    pkcs8: Zeroizing<Vec<u8>>,
    key_pair: KeyMaterial,
}

enum KeyMaterial {
    Ed25519(Ed25519Key),
    Ecdsa(lc::EcdsaKeyPair),
    Rsa(lc::RsaKeyPair),
    MlDsa(lc::PqdsaKeyPair),
    SlhDsa { implementation: SlhDsa, private_key: Zeroizing<Vec<u8>> },
    Liboqs { implementation: oqs::sig::Sig, private_key: Zeroizing<Vec<u8>>, public_key: Vec<u8> },
}

impl SignatureAlgorithm {
    /// Generates a key that signs with `kernels`.
    pub fn generate(&'static self, kernels: Kernels) -> SigningKey {
        let pkcs8 = self.generate_pkcs8().expect("key generation takes no input");
        self.parse_key(kernels, &pkcs8).expect(VALID_KEY_MESSAGE)
    }

    fn generate_pkcs8(&self) -> Option<Zeroizing<Vec<u8>>> {
        let pkcs8 = match self.family {
            Family::Ed25519 => {
                lc::Ed25519KeyPair::generate().ok()?.to_pkcs8v1().ok()?.as_ref().to_vec()
            }
            Family::Ecdsa { signing_algorithm, .. } => {
                lc::EcdsaKeyPair::generate(signing_algorithm)
                    .ok()?
                    .to_pkcs8v1()
                    .ok()?
                    .as_ref()
                    .to_vec()
            }
            Family::Rsa(size) => {
                lc::RsaKeyPair::generate(size).ok()?.as_der().ok()?.as_ref().to_vec()
            }
            Family::MlDsa { aws_lc, .. } => {
                lc::PqdsaKeyPair::generate(aws_lc).ok()?.to_pkcs8v1().ok()?.as_ref().to_vec()
            }
            Family::SlhDsa(slh_dsa) => {
                return encode_private_key(self.oid, &(slh_dsa.generate_private_key)());
            }
            Family::Liboqs(algorithm) => {
                let (public_key, private_key) = liboqs::create_signer(algorithm).keypair().ok()?;
                let private_key = Zeroizing::new(private_key.into_vec());
                let key_bytes = Zeroizing::new([&private_key, public_key.as_ref()].concat());
                return encode_tagged_private_key(self.oid, Tag::OctetString, &key_bytes);
            }
        };
        Some(pkcs8.into())
    }

    /// `None` unless `der` is a key of this algorithm.
    fn parse_key(&'static self, kernels: Kernels, der: &[u8]) -> Option<SigningKey> {
        let (key_pair, pkcs8) = match self.family {
            Family::Ed25519 => {
                let key_pair = lc::Ed25519KeyPair::from_pkcs8(der).ok()?;
                let seed = key_pair.seed().ok()?.as_be_bytes().ok()?;
                (
                    KeyMaterial::Ed25519(Ed25519Key::from_seed(seed.as_ref().try_into().ok()?)),
                    der.to_vec(),
                )
            }
            Family::Ecdsa { signing_algorithm, .. } => {
                let key_pair =
                    lc::EcdsaKeyPair::from_private_key_der(signing_algorithm, der).ok()?;
                let pkcs8 = key_pair.to_pkcs8v1().ok()?;
                (KeyMaterial::Ecdsa(key_pair), pkcs8.as_ref().to_vec())
            }
            Family::Rsa(_) => {
                let key_pair = lc::RsaKeyPair::from_pkcs8(der)
                    .or_else(|_| lc::RsaKeyPair::from_der(der))
                    .ok()?;
                let pkcs8 = key_pair
                    .as_der()
                    .ok()
                    .filter(|_| self.matches_key_size(key_pair.public_key().as_ref()))?;
                (KeyMaterial::Rsa(key_pair), pkcs8.as_ref().to_vec())
            }
            Family::MlDsa { aws_lc, liboqs, .. } => {
                let implementation = liboqs::create_signer(liboqs);
                let expanded_key_len = implementation.length_secret_key();
                let pkcs8 =
                    normalize_ml_dsa_key(self.oid, der, expanded_key_len, self.public_key_len)?;
                let key_pair = lc::PqdsaKeyPair::from_pkcs8(aws_lc, &pkcs8).ok()?;
                let key_pair = match kernels {
                    Kernels::Liboqs => KeyMaterial::Liboqs {
                        implementation,
                        private_key: key_pair
                            .private_key()
                            .as_raw_bytes()
                            .ok()?
                            .as_ref()
                            .to_vec()
                            .into(),
                        public_key: key_pair.public_key().as_ref().to_vec(),
                    },
                    _ => KeyMaterial::MlDsa(key_pair),
                };
                (key_pair, pkcs8.to_vec())
            }
            Family::SlhDsa(implementation) => {
                let private_key = decode_private_key(self.oid, der)
                    .filter(|private_key| private_key.len() == 2 * self.public_key_len)?;
                let private_key = private_key.to_vec().into();
                (KeyMaterial::SlhDsa { implementation, private_key }, der.to_vec())
            }
            Family::Liboqs(algorithm) => {
                let key_bytes = decode_key_pair(decode_private_key(self.oid, der)?)?;
                let implementation = liboqs::create_signer(algorithm);
                let (private_key, public_key) =
                    key_bytes.split_at_checked(implementation.length_secret_key())?;
                (
                    KeyMaterial::Liboqs {
                        implementation,
                        private_key: private_key.to_vec().into(),
                        public_key: public_key.to_vec(),
                    },
                    der.to_vec(),
                )
            }
        };
        Some(SigningKey(Arc::new(KeyInner {
            algorithm: self,
            kernels,
            pkcs8: pkcs8.into(),
            key_pair,
        })))
    }
}

impl SigningKey {
    /// Reads PKCS #8, PKCS #1 or SEC 1. `None` unless it is a key of an algorithm in the table.
    pub fn from_der(kernels: Kernels, der: &[u8]) -> Option<Self> {
        SignatureAlgorithm::all().iter().find_map(|algorithm| algorithm.parse_key(kernels, der))
    }

    /// Returns the same key, signing with `kernels`.
    pub fn with_kernels(&self, kernels: Kernels) -> Self {
        self.0.algorithm.parse_key(kernels, self.pkcs8()).expect(VALID_KEY_MESSAGE)
    }

    pub fn algorithm(&self) -> &'static SignatureAlgorithm {
        self.0.algorithm
    }

    pub fn pkcs8(&self) -> &[u8] {
        &self.0.pkcs8
    }

    /// In the encoding of a certificate's subjectPublicKey.
    pub fn public_key(&self) -> &[u8] {
        match &self.0.key_pair {
            KeyMaterial::Ed25519(key_pair) => key_pair.public_key(),
            KeyMaterial::Ecdsa(key_pair) => key_pair.public_key().as_ref(),
            KeyMaterial::Rsa(key_pair) => key_pair.public_key().as_ref(),
            KeyMaterial::MlDsa(key_pair) => key_pair.public_key().as_ref(),
            KeyMaterial::SlhDsa { private_key, .. } => &private_key[private_key.len() / 2..],
            KeyMaterial::Liboqs { public_key, .. } => public_key,
        }
    }

    /// Signs with the algorithm's TLS scheme.
    pub fn sign(&self, message: &[u8]) -> Vec<u8> {
        self.sign_with_scheme(self.0.algorithm.scheme, message)
    }

    /// Panics unless `scheme` is one of the algorithm's
    /// [`signing_schemes`](SignatureAlgorithm::signing_schemes).
    pub fn sign_with_scheme(&self, scheme: u16, message: &[u8]) -> Vec<u8> {
        let schemes = self.0.algorithm.signing_schemes();
        assert!(schemes.contains(&scheme), "{self:?} cannot sign with scheme {scheme:#06x}");
        let rsa_padding = match scheme {
            RSA_PSS_RSAE_SHA384 => &lc::RSA_PSS_SHA384,
            RSA_PSS_RSAE_SHA512 => &lc::RSA_PSS_SHA512,
            _ => &lc::RSA_PSS_SHA256,
        };
        self.sign_with_padding(rsa_padding, message)
    }

    /// Signs a certificate, an SCT or an OCSP response. If signature lengths vary, it retries until
    /// the signature has `len` bytes, so that a chain's size is exact and the same in every run.
    pub(crate) fn sign_as_issuer(&self, message: &[u8], len: usize) -> Vec<u8> {
        loop {
            let signature = self.sign_with_padding(&lc::RSA_PKCS1_SHA256, message);
            if signature.len() == len {
                return signature;
            }
            assert!(
                signature.len().abs_diff(len) < 64,
                "{:?} cannot produce a signature of {len} bytes",
                self.0.algorithm
            );
        }
    }

    fn sign_with_padding(
        &self,
        rsa_padding: &'static dyn lc::RsaEncoding,
        message: &[u8],
    ) -> Vec<u8> {
        match &self.0.key_pair {
            KeyMaterial::Ed25519(key_pair) => key_pair.sign(self.0.kernels, message).to_vec(),
            KeyMaterial::Ecdsa(key_pair) => key_pair
                .sign(&SystemRandom::new(), message)
                .expect(VALID_KEY_MESSAGE)
                .as_ref()
                .to_vec(),
            KeyMaterial::Rsa(key_pair) => {
                let mut signature = vec![0; key_pair.public_modulus_len()];
                key_pair
                    .sign(rsa_padding, &SystemRandom::new(), message, &mut signature)
                    .expect(VALID_KEY_MESSAGE);
                signature
            }
            KeyMaterial::MlDsa(key_pair) => {
                let mut signature = vec![0; self.0.algorithm.signature_len];
                key_pair.sign(message, &mut signature).expect(VALID_KEY_MESSAGE);
                signature
            }
            KeyMaterial::SlhDsa { implementation, private_key } => {
                (implementation.sign_message)(private_key, message)
            }
            KeyMaterial::Liboqs { implementation, private_key, .. } => {
                let private_key =
                    implementation.secret_key_from_bytes(private_key).expect(VALID_KEY_MESSAGE);
                // Parsing does not detect a corrupt key. Its empty signature then fails to verify.
                implementation
                    .sign(message, private_key)
                    .map(|signature| signature.into_vec())
                    .unwrap_or_default()
            }
        }
    }
}

impl fmt::Debug for SigningKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "SigningKey({:?} on {})", self.0.algorithm, self.0.kernels)
    }
}
