//! Every group. The experimental names and code points are those of oqs-provider 0.9.0, the
//! release for liboqs 0.13.

use oqs::kem::Algorithm::*;

use super::{
    Component, Curve, Group, Kem,
    ml_kem::{AWS_LC_512, AWS_LC_768, AWS_LC_1024},
};

const X25519: Component = Component::Ecdh(Curve::X25519);
const P256: Component = Component::Ecdh(Curve::P256);
const P384: Component = Component::Ecdh(Curve::P384);
const P521: Component = Component::Ecdh(Curve::P521);
const ML_KEM_512: Component =
    Component::Kem(&Kem::new(MlKem512, 800, 768).with_aws_lc(&AWS_LC_512));
const ML_KEM_768: Component =
    Component::Kem(&Kem::new(MlKem768, 1184, 1088).with_aws_lc(&AWS_LC_768));
const ML_KEM_1024: Component =
    Component::Kem(&Kem::new(MlKem1024, 1568, 1568).with_aws_lc(&AWS_LC_1024));
const FRODO_640_AES: Component = Component::Kem(&Kem::new(FrodoKem640Aes, 9616, 9720));
const FRODO_640_SHAKE: Component = Component::Kem(&Kem::new(FrodoKem640Shake, 9616, 9720));
const FRODO_976_AES: Component = Component::Kem(&Kem::new(FrodoKem976Aes, 15632, 15744));
const FRODO_976_SHAKE: Component = Component::Kem(&Kem::new(FrodoKem976Shake, 15632, 15744));
const FRODO_1344_AES: Component = Component::Kem(&Kem::new(FrodoKem1344Aes, 21520, 21632));
const FRODO_1344_SHAKE: Component = Component::Kem(&Kem::new(FrodoKem1344Shake, 21520, 21632));
const HQC_128: Component = Component::Kem(&Kem::new(Hqc128, 2249, 4433));
const HQC_192: Component = Component::Kem(&Kem::new(Hqc192, 4522, 8978));
const HQC_256: Component = Component::Kem(&Kem::new(Hqc256, 7245, 14421));

const OQS_HYBRID_NOTE: &str = "this hybrid of a NIST curve and ML-KEM is not a standard; its code point is that of oqs-provider 0.9.0 to 0.12.0";
const FRODO_NOTE: &str =
    "liboqs 0.13's FrodoKEM is the unsalted NIST round 3 variant, now called eFrodoKEM";
const HQC_NOTE: &str = "liboqs 0.13's HQC is the obsolete, unoptimised 2023 code, which has a known security flaw; its CPU time does not represent current HQC";

#[rustfmt::skip]
pub(super) static GROUPS: &[Group] = &[
    define_group("X25519",               0x001d, &[X25519],            &[]),
    define_group("secp256r1",            0x0017, &[P256],              &["P-256", "P256", "prime256v1"]),
    define_group("secp384r1",            0x0018, &[P384],              &["P-384", "P384"]),
    define_group("secp521r1",            0x0019, &[P521],              &["P-521", "P521"]),
    define_group("X25519MLKEM768",       0x11ec, &[ML_KEM_768, X25519], &[]),
    define_group("SecP256r1MLKEM768",    0x11eb, &[P256, ML_KEM_768],  &[]),
    define_group("SecP384r1MLKEM1024",   0x11ed, &[P384, ML_KEM_1024], &[]),
    define_group("MLKEM512",             0x0200, &[ML_KEM_512],        &["ML-KEM-512"]),
    define_group("MLKEM768",             0x0201, &[ML_KEM_768],        &["ML-KEM-768"]),
    define_group("MLKEM1024",            0x0202, &[ML_KEM_1024],       &["ML-KEM-1024"]),
    define_group("p384_mlkem768",        0x2f4c, &[P384, ML_KEM_768],  &[]).mark_experimental(OQS_HYBRID_NOTE),
    define_group("p521_mlkem1024",       0x2f4d, &[P521, ML_KEM_1024], &[]).mark_experimental(OQS_HYBRID_NOTE),
    define_group("frodo640aes",          0xfe00, &[FRODO_640_AES],     &["FrodoKEM-640-AES", "efrodo640aes"]).mark_ephemeral_frodo("efrodo640aes"),
    define_group("p256_frodo640aes",     0xfe01, &[P256, FRODO_640_AES], &["p256_efrodo640aes"]).mark_ephemeral_frodo("p256_efrodo640aes"),
    define_group("x25519_frodo640aes",   0xfe02, &[X25519, FRODO_640_AES], &["x25519_efrodo640aes"]).mark_ephemeral_frodo("x25519_efrodo640aes"),
    define_group("frodo640shake",        0xfe03, &[FRODO_640_SHAKE],   &["FrodoKEM-640-SHAKE", "efrodo640shake"]).mark_ephemeral_frodo("efrodo640shake"),
    define_group("x25519_frodo640shake", 0xfe05, &[X25519, FRODO_640_SHAKE], &["x25519_efrodo640shake"]).mark_ephemeral_frodo("x25519_efrodo640shake"),
    define_group("frodo976aes",          0xfe06, &[FRODO_976_AES],     &["FrodoKEM-976-AES", "efrodo976aes"]).mark_ephemeral_frodo("efrodo976aes"),
    define_group("frodo976shake",        0xfe09, &[FRODO_976_SHAKE],   &["FrodoKEM-976-SHAKE", "efrodo976shake"]).mark_ephemeral_frodo("efrodo976shake"),
    define_group("frodo1344aes",         0xfe0c, &[FRODO_1344_AES],    &["FrodoKEM-1344-AES", "efrodo1344aes"]).mark_ephemeral_frodo("efrodo1344aes"),
    define_group("frodo1344shake",       0xfe0e, &[FRODO_1344_SHAKE],  &["FrodoKEM-1344-SHAKE", "efrodo1344shake"]).mark_ephemeral_frodo("efrodo1344shake"),
    define_group("hqc128",               0xfe18, &[HQC_128],           &["HQC-128"]).mark_experimental(HQC_NOTE),
    define_group("x25519_hqc128",        0xfe1a, &[X25519, HQC_128],   &[]).mark_experimental(HQC_NOTE),
    define_group("hqc192",               0xfe1b, &[HQC_192],           &["HQC-192"]).mark_experimental(HQC_NOTE),
    define_group("hqc256",               0xfe1e, &[HQC_256],           &["HQC-256"]).mark_experimental(HQC_NOTE),
];

/// `components` are in the order of the share and of the secret.
const fn define_group(
    name: &'static str,
    code: u16,
    components: &'static [Component],
    aliases: &'static [&'static str],
) -> Group {
    let (client_share_len, server_share_len) = match components {
        [component] => (component.client_share_len(), component.server_share_len()),
        [first_component, second_component] => (
            first_component.client_share_len() + second_component.client_share_len(),
            first_component.server_share_len() + second_component.server_share_len(),
        ),
        _ => panic!("a group has one component or two"),
    };
    let post_quantum = matches!(components, [Component::Kem(_), ..] | [_, Component::Kem(_)]);
    Group {
        name,
        aliases,
        external_name: name,
        code,
        client_share_len,
        server_share_len,
        post_quantum,
        experimental: false,
        note: "",
        components,
    }
}

impl Group {
    const fn mark_ephemeral_frodo(self, external_name: &'static str) -> Self {
        Self { external_name, ..self.mark_experimental(FRODO_NOTE) }
    }

    const fn mark_experimental(self, note: &'static str) -> Self {
        Self { experimental: true, note, ..self }
    }
}
