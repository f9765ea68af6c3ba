//! The forms that a Certificate message can take.

use serde::{Serialize, Serializer};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum CertificateType {
    /// A chain of directly signed certificates.
    #[default]
    X509,
    /// A Merkle Tree Certificate with cosignatures.
    MtcStandalone,
    /// A Merkle Tree Certificate in a subtree that the verifier already trusts.
    MtcLandmark,
    /// A SubjectPublicKeyInfo that the verifier already trusts (RFC 7250).
    RawPublicKey,
}

impl CertificateType {
    pub const ALL: [Self; 4] =
        [Self::X509, Self::MtcStandalone, Self::MtcLandmark, Self::RawPublicKey];

    pub fn name(self) -> &'static str {
        match self {
            Self::X509 => "x509",
            Self::MtcStandalone => "mtc-standalone",
            Self::MtcLandmark => "mtc-landmark",
            Self::RawPublicKey => "raw-public-key",
        }
    }

    /// Finds a type by name, ignoring case.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.name().eq_ignore_ascii_case(name))
    }

    pub fn is_mtc(self) -> bool {
        matches!(self, Self::MtcStandalone | Self::MtcLandmark)
    }
}

impl Serialize for CertificateType {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}
