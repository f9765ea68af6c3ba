//! Every signature algorithm. SLH-DSA's names and code points are draft-reddy-tls-slhdsa's. The
//! other experimental names, code points and OIDs are those that oqs-provider 0.9.0, the release for
//! liboqs 0.13, enables.

use aws_lc_rs::{rsa::KeySize, signature as lc};
use oqs::sig::Algorithm::*;
use slh_dsa::{
    ParameterSet, Sha2_128f, Sha2_128s, Sha2_192f, Sha2_192s, Sha2_256f, Sha2_256s, Shake128f,
    Shake128s, Shake192f, Shake192s, Shake256f, Shake256s,
};
use x509_cert::der::{asn1::ObjectIdentifier, oid::db::rfc5912};

use super::{
    Family::{self, Ed25519, Liboqs, Rsa},
    SignatureAlgorithm, SlhDsa,
};

const P256: Family = Family::Ecdsa {
    curve: rfc5912::SECP_256_R_1,
    signing_algorithm: &lc::ECDSA_P256_SHA256_ASN1_SIGNING,
};
const P384: Family = Family::Ecdsa {
    curve: rfc5912::SECP_384_R_1,
    signing_algorithm: &lc::ECDSA_P384_SHA384_ASN1_SIGNING,
};
const P521: Family = Family::Ecdsa {
    curve: rfc5912::SECP_521_R_1,
    signing_algorithm: &lc::ECDSA_P521_SHA512_ASN1_SIGNING,
};
const ML_DSA_44: Family = Family::MlDsa {
    aws_lc: &lc::ML_DSA_44_SIGNING,
    verification_algorithm: &lc::ML_DSA_44,
    liboqs: MlDsa44,
};
const ML_DSA_65: Family = Family::MlDsa {
    aws_lc: &lc::ML_DSA_65_SIGNING,
    verification_algorithm: &lc::ML_DSA_65,
    liboqs: MlDsa65,
};
const ML_DSA_87: Family = Family::MlDsa {
    aws_lc: &lc::ML_DSA_87_SIGNING,
    verification_algorithm: &lc::ML_DSA_87,
    liboqs: MlDsa87,
};

const RSA_NOTE: &str =
    "RSA keys sign with PSS in the handshake, and with PKCS #1 v1.5 in certificates";
const SLH_DSA_NOTE: &str = "RustCrypto slh-dsa 0.2's SLH-DSA is FIPS 205 with a draft's TLS code points; it computes one hash at a time, and multi-lane SIMD code can be faster";
const FALCON_NOTE: &str =
    "liboqs 0.13's Falcon is the NIST round 3 submission, not the FN-DSA standard";
const SPHINCS_NOTE: &str =
    "liboqs 0.13's SPHINCS+ is the NIST round 3 submission, which the SLH-DSA standard supersedes";
const MAYO_NOTE: &str = "liboqs 0.13's MAYO is the round 2 submission to NIST's additional signatures process, not a standard; oqs-provider 0.12.0 gives these names to round 3";

#[rustfmt::skip]
pub(super) static ALGORITHMS: &[SignatureAlgorithm] = &[
    // Name, scheme, OID, family, and the lengths of a public key and a signature.
    define_algorithm("ed25519",    0x0807, "1.3.101.112",             Ed25519,               32,   64),
    define_algorithm("ecdsa_p256", 0x0403, "1.2.840.10045.4.3.2",     P256,                  65,   71).with_aliases(&["P-256", "P256", "ecdsa_secp256r1_sha256"]),
    define_algorithm("ecdsa_p384", 0x0503, "1.2.840.10045.4.3.3",     P384,                  97,   103).with_aliases(&["P-384", "P384", "ecdsa_secp384r1_sha384"]),
    define_algorithm("ecdsa_p521", 0x0603, "1.2.840.10045.4.3.4",     P521,                  133,  139).with_aliases(&["P-521", "P521", "ecdsa_secp521r1_sha512"]),
    define_algorithm("rsa2048",    0x0804, "1.2.840.113549.1.1.11",   Rsa(KeySize::Rsa2048), 270,  256).with_aliases(&["RSA-2048"]).with_note(RSA_NOTE),
    define_algorithm("rsa3072",    0x0804, "1.2.840.113549.1.1.11",   Rsa(KeySize::Rsa3072), 398,  384).with_aliases(&["RSA-3072"]).with_note(RSA_NOTE),
    define_algorithm("rsa4096",    0x0804, "1.2.840.113549.1.1.11",   Rsa(KeySize::Rsa4096), 526,  512).with_aliases(&["RSA-4096"]).with_note(RSA_NOTE),
    define_algorithm("mldsa44",    0x0904, "2.16.840.1.101.3.4.3.17", ML_DSA_44,             1312, 2420).with_aliases(&["ML-DSA-44"]),
    define_algorithm("mldsa65",    0x0905, "2.16.840.1.101.3.4.3.18", ML_DSA_65,             1952, 3309).with_aliases(&["ML-DSA-65"]),
    define_algorithm("mldsa87",    0x0906, "2.16.840.1.101.3.4.3.19", ML_DSA_87,             2592, 4627).with_aliases(&["ML-DSA-87"]),
    define_slh_dsa::<Sha2_128s>("slhdsa_sha2_128s",  0x0911, 32, 7856),
    define_slh_dsa::<Sha2_128f>("slhdsa_sha2_128f",  0x0912, 32, 17088),
    define_slh_dsa::<Sha2_192s>("slhdsa_sha2_192s",  0x0913, 48, 16224).mark_slow_signing(),
    define_slh_dsa::<Sha2_192f>("slhdsa_sha2_192f",  0x0914, 48, 35664),
    define_slh_dsa::<Sha2_256s>("slhdsa_sha2_256s",  0x0915, 64, 29792).mark_slow_signing(),
    define_slh_dsa::<Sha2_256f>("slhdsa_sha2_256f",  0x0916, 64, 49856),
    define_slh_dsa::<Shake128s>("slhdsa_shake_128s", 0x0917, 32, 7856).mark_slow_signing(),
    define_slh_dsa::<Shake128f>("slhdsa_shake_128f", 0x0918, 32, 17088),
    define_slh_dsa::<Shake192s>("slhdsa_shake_192s", 0x0919, 48, 16224).mark_slow_signing(),
    define_slh_dsa::<Shake192f>("slhdsa_shake_192f", 0x091a, 48, 35664),
    define_slh_dsa::<Shake256s>("slhdsa_shake_256s", 0x091b, 64, 29792).mark_slow_signing(),
    define_slh_dsa::<Shake256f>("slhdsa_shake_256f", 0x091c, 64, 49856),
    define_algorithm("falcon512",  0xfed7, "1.3.9999.3.11",           Liboqs(Falcon512),     897,  655).with_aliases(&["Falcon-512"]).with_note(FALCON_NOTE),
    define_algorithm("falcon1024", 0xfeda, "1.3.9999.3.14",           Liboqs(Falcon1024),    1793, 1271).with_aliases(&["Falcon-1024"]).with_note(FALCON_NOTE),
    define_algorithm("sphincssha2128fsimple",  0xfeb3, "1.3.9999.6.4.13", Liboqs(SphincsSha2128fSimple),  32, 17088).with_aliases(&["SPHINCS+-SHA2-128f-simple"]).with_note(SPHINCS_NOTE),
    define_algorithm("sphincssha2128ssimple",  0xfeb6, "1.3.9999.6.4.16", Liboqs(SphincsSha2128sSimple),  32, 7856).with_aliases(&["SPHINCS+-SHA2-128s-simple"]).with_note(SPHINCS_NOTE),
    define_algorithm("sphincssha2192fsimple",  0xfeb9, "1.3.9999.6.5.10", Liboqs(SphincsSha2192fSimple),  48, 35664).with_aliases(&["SPHINCS+-SHA2-192f-simple"]).with_note(SPHINCS_NOTE),
    define_algorithm("sphincsshake128fsimple", 0xfec2, "1.3.9999.6.7.13", Liboqs(SphincsShake128fSimple), 32, 17088).with_aliases(&["SPHINCS+-SHAKE-128f-simple"]).with_note(SPHINCS_NOTE),
    define_algorithm("mayo1",      0xff32, "1.3.9999.8.1.3",          Liboqs(Mayo1),         1420, 454).with_aliases(&["MAYO-1"]).with_note(MAYO_NOTE),
    define_algorithm("mayo2",      0xff33, "1.3.9999.8.2.3",          Liboqs(Mayo2),         4912, 186).with_aliases(&["MAYO-2"]).with_note(MAYO_NOTE),
    define_algorithm("mayo3",      0xff34, "1.3.9999.8.3.3",          Liboqs(Mayo3),         2986, 681).with_aliases(&["MAYO-3"]).with_note(MAYO_NOTE),
    define_algorithm("mayo5",      0xff35, "1.3.9999.8.5.3",          Liboqs(Mayo5),         5554, 964).with_aliases(&["MAYO-5"]).with_note(MAYO_NOTE),
];

const fn define_algorithm(
    name: &'static str,
    scheme: u16,
    oid: &str,
    family: Family,
    public_key_len: usize,
    signature_len: usize,
) -> SignatureAlgorithm {
    let oid = ObjectIdentifier::new_unwrap(oid);
    define_algorithm_with_oid(name, scheme, oid, family, public_key_len, signature_len)
}

const fn define_algorithm_with_oid(
    name: &'static str,
    scheme: u16,
    oid: ObjectIdentifier,
    family: Family,
    public_key_len: usize,
    signature_len: usize,
) -> SignatureAlgorithm {
    SignatureAlgorithm {
        name,
        aliases: &[],
        scheme,
        public_key_len,
        signature_len,
        post_quantum: matches!(family, Family::MlDsa { .. } | Family::SlhDsa(_) | Liboqs(_)),
        experimental: matches!(family, Family::SlhDsa(_) | Liboqs(_)),
        has_slow_signing: false,
        note: "",
        oid,
        family,
    }
}

const fn define_slh_dsa<P: ParameterSet>(
    name: &'static str,
    scheme: u16,
    public_key_len: usize,
    signature_len: usize,
) -> SignatureAlgorithm {
    let family = Family::SlhDsa(SlhDsa::new::<P>());
    define_algorithm_with_oid(name, scheme, P::ALGORITHM_OID, family, public_key_len, signature_len)
        .with_aliases(const { &[P::NAME] })
        .with_note(SLH_DSA_NOTE)
}

impl SignatureAlgorithm {
    const fn mark_slow_signing(self) -> Self {
        Self { has_slow_signing: true, ..self }
    }

    const fn with_aliases(self, aliases: &'static [&'static str]) -> Self {
        Self { aliases, ..self }
    }

    const fn with_note(self, note: &'static str) -> Self {
        Self { note, ..self }
    }
}
