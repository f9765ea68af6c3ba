//! The code paths that can compute the asymmetric operations.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

/// Which code computes the asymmetric operations. An algorithm that a path does not implement
/// runs on the default. Using a path that is not [`available`](Self::is_available) panics, so
/// validate user input with [`validate`](Self::validate) first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "&str", try_from = "String")]
pub enum Kernels {
    #[default]
    AwsLc,
    Portable,
    S2nBignumMulx,
    S2nBignumNoMulx,
    S2nBignumSlowMultiplier,
    S2nBignumFastMultiplier,
    Liboqs,
    Ifma,
    RustCrypto,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum KernelsError {
    #[error("{0:?} is not a code path; this CPU runs {list}", list = format_available_names())]
    Unknown(String),
    #[error("this CPU cannot run {0} ({description}); it runs {list}", description = .0.description(), list = format_available_names())]
    Unavailable(Kernels),
    #[error("{0} ({description}) computes none of {1}", description = .0.description())]
    Unused(Kernels, String),
}

fn format_available_names() -> String {
    Kernels::list_available().map(Kernels::name).collect::<Vec<_>>().join(", ")
}

impl Kernels {
    pub const ALL: [Self; 9] = [
        Self::AwsLc,
        Self::Portable,
        Self::S2nBignumMulx,
        Self::S2nBignumNoMulx,
        Self::S2nBignumSlowMultiplier,
        Self::S2nBignumFastMultiplier,
        Self::Liboqs,
        Self::Ifma,
        Self::RustCrypto,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::AwsLc => "aws-lc",
            Self::Portable => "portable",
            Self::S2nBignumMulx => "s2n-bignum-mulx",
            Self::S2nBignumNoMulx => "s2n-bignum-no-mulx",
            Self::S2nBignumSlowMultiplier => "s2n-bignum-slow-multiplier",
            Self::S2nBignumFastMultiplier => "s2n-bignum-fast-multiplier",
            Self::Liboqs => "liboqs",
            Self::Ifma => "ifma",
            Self::RustCrypto => "rustcrypto",
        }
    }

    pub fn description(self) -> &'static str {
        match self {
            Self::AwsLc => "what AWS-LC picks for this CPU",
            Self::Portable => "AWS-LC's C code for X25519 and Ed25519",
            Self::S2nBignumMulx => "s2n-bignum's X25519 and Ed25519 for x86-64 with MULX and ADX",
            Self::S2nBignumNoMulx => "s2n-bignum's X25519 and Ed25519 for any x86-64",
            Self::S2nBignumSlowMultiplier => {
                "s2n-bignum's X25519 and Ed25519 for Arm cores like Graviton 2"
            }
            Self::S2nBignumFastMultiplier => {
                "s2n-bignum's X25519 and Ed25519 for Arm cores like Graviton 3"
            }
            Self::Liboqs => "liboqs's ML-KEM, ML-DSA, FrodoKEM, HQC, Falcon, SPHINCS+ and MAYO",
            Self::Ifma => "pqlab's X25519 and Ed25519 for x86-64 with AVX-512 IFMA",
            Self::RustCrypto => "RustCrypto's SLH-DSA",
        }
    }

    /// Whether this CPU can run the path.
    pub fn is_available(self) -> bool {
        match self {
            Self::AwsLc | Self::Portable | Self::Liboqs | Self::RustCrypto => true,
            Self::S2nBignumMulx => has_mulx_and_adx(),
            Self::S2nBignumNoMulx => cfg!(target_arch = "x86_64"),
            Self::S2nBignumSlowMultiplier | Self::S2nBignumFastMultiplier => {
                cfg!(target_arch = "aarch64")
            }
            Self::Ifma => pqlab_ifma::is_available(),
        }
    }

    /// The paths that this CPU can run.
    pub fn list_available() -> impl Iterator<Item = Self> + Clone {
        Self::ALL.into_iter().filter(|kernels| kernels.is_available())
    }
}

fn has_mulx_and_adx() -> bool {
    #[cfg(target_arch = "x86_64")]
    return is_x86_feature_detected!("bmi2") && is_x86_feature_detected!("adx");
    #[cfg(not(target_arch = "x86_64"))]
    false
}

impl FromStr for Kernels {
    type Err = KernelsError;

    fn from_str(name: &str) -> Result<Self, KernelsError> {
        let kernels =
            Self::ALL.into_iter().find(|kernels| kernels.name().eq_ignore_ascii_case(name));
        kernels.ok_or_else(|| KernelsError::Unknown(name.to_owned()))
    }
}

impl TryFrom<String> for Kernels {
    type Error = KernelsError;

    fn try_from(name: String) -> Result<Self, KernelsError> {
        name.parse()
    }
}

impl From<Kernels> for &str {
    fn from(kernels: Kernels) -> Self {
        kernels.name()
    }
}

impl fmt::Display for Kernels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
