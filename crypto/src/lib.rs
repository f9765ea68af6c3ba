//! Key exchanges, signatures, AEADs, hashes and certificate chains, on AWS-LC, liboqs and
//! RustCrypto's SLH-DSA.
//!
//! An algorithm is one `&'static` row of a table: a [`Group`], a [`SignatureAlgorithm`] or a
//! [`CipherSuite`]. [`Kernels`] chooses the code that computes the asymmetric operations.
//! [`ChainSpec`] and [`CloneSpec`] issue certificates, and [`verify_peer`] verifies them.
//! [`mtc`] does both for Merkle Tree Certificates, and [`TrustedKeys`] verifies raw public keys.

mod aead;
pub mod benchmark;
mod catalog;
mod certificate_type;
mod credential_files;
mod curve25519;
mod hash;
mod internal_symbols;
mod kernel_validation;
mod kernels;
mod key_exchange;
mod leaf_template;
mod liboqs;
pub mod mtc;
mod raw_public_key;
mod secret;
mod signature;
mod wire;
mod x509;

pub use aead::{AeadError, AeadKey, CipherSuite, NONCE_LEN, TAG_LEN};
pub use catalog::{Catalog, build_catalog};
pub use certificate_type::CertificateType;
pub use credential_files::{IssuedCredentials, TrustStore, read_credentials};
pub use hash::{Digest, Hash, HashContext, HmacKey};
pub use kernels::{Kernels, KernelsError};
pub use key_exchange::{Group, KeyShare, KeyShareError};
pub use leaf_template::LeafTemplate;
pub use raw_public_key::TrustedKeys;
pub use rustls_pki_types::CertificateDer;
pub use secret::{Secret, constant_time_eq, fill_random};
pub use signature::{
    SignatureAlgorithm, SigningKey, get_verification_count, list_signature_schemes,
};
pub use x509::{
    CertificateError, ChainError, ChainSpec, CloneSpec, FileError, FileErrorKind, Identity,
    IssuedChain, MAX_CHAIN_LEN, MAX_INTERMEDIATES, MAX_PEM_FILE_LEN, MAX_SCTS, OcspError,
    PossessionProof, Presentation, Purpose, Roots, SctError, TemplateError, VerifyError,
    read_certificates, verify_peer, verify_peer_with_ocsp,
};

/// Runs the lazy initialisation that would otherwise delay this thread's first handshake. Seeding
/// AWS-LC's random generator takes tens of milliseconds.
pub fn warm_up() {
    fill_random(&mut [0; 32]);
    liboqs::init();
    list_signature_schemes();
    pqlab_ifma::Backend::avx512();
}

/// Whether `query` equals `name` or one of `aliases`, ignoring case.
fn matches_name(name: &str, aliases: &[&str], query: &str) -> bool {
    name.eq_ignore_ascii_case(query)
        || aliases.iter().any(|alias| alias.eq_ignore_ascii_case(query))
}

/// Implements `Eq` and `Debug` by the `name` field.
macro_rules! impl_traits_by_name {
    ($($type:ty),*) => {$(
        impl PartialEq for $type {
            fn eq(&self, other: &Self) -> bool {
                self.name == other.name
            }
        }
        impl Eq for $type {}
        impl std::fmt::Debug for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(self.name)
            }
        }
    )*};
}
impl_traits_by_name!(Group, SignatureAlgorithm, CipherSuite);
