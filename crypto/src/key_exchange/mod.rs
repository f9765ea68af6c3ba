//! Key exchange groups. A group is one component, or a hybrid of two whose shares and secrets are
//! concatenated.

pub(crate) mod ecdh;
pub(crate) mod kem;
mod ml_kem;
mod table;

use zeroize::Zeroizing;

use crate::{Kernels, Secret};
use ecdh::Curve;
use kem::Kem;

/// A TLS named group.
pub struct Group {
    pub name: &'static str,
    pub aliases: &'static [&'static str],
    /// What OpenSSL and oqs-provider 0.12.0 call it. To the latter, `frodo` means salted FrodoKEM.
    pub external_name: &'static str,
    pub code: u16,
    pub client_share_len: usize,
    pub server_share_len: usize,
    pub post_quantum: bool,
    /// Not a standard: its code point is oqs-provider's.
    pub experimental: bool,
    /// Describes the implementation. It is shown with each result of an experimental group.
    pub note: &'static str,
    pub(crate) components: &'static [Component],
}

#[derive(Clone, Copy)]
pub(crate) enum Component {
    Ecdh(Curve),
    Kem(&'static Kem),
}

impl Component {
    const fn client_share_len(self) -> usize {
        match self {
            Self::Ecdh(curve) => curve.point_len(),
            Self::Kem(kem) => kem.public_key_len,
        }
    }

    const fn server_share_len(self) -> usize {
        match self {
            Self::Ecdh(curve) => curve.point_len(),
            Self::Kem(kem) => kem.ciphertext_len,
        }
    }
}

enum PrivateComponent {
    Ecdh(ecdh::PrivateKey),
    Kem(&'static Kem, Zeroizing<Vec<u8>>),
}

/// In TLS, each of these causes an illegal_parameter alert.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum KeyShareError {
    #[error("the key share has {actual} bytes; expected {expected}")]
    Length { actual: usize, expected: usize },
    #[error("the key share is a point of low order")]
    LowOrder,
    #[error("the key share is not an uncompressed point on the curve")]
    NotOnCurve,
    #[error("the key share is not a valid encapsulation key")]
    EncapsulationKey,
    #[error("the key share is not a valid ciphertext")]
    Ciphertext,
}

fn check_share_len(share: &[u8], expected: usize) -> Result<(), KeyShareError> {
    match share.len() {
        actual if actual == expected => Ok(()),
        actual => Err(KeyShareError::Length { actual, expected }),
    }
}

impl Group {
    pub fn all() -> &'static [Self] {
        table::GROUPS
    }

    /// Finds a group by name or alias, ignoring case.
    pub fn from_name(name: &str) -> Option<&'static Self> {
        Self::all().iter().find(|group| crate::matches_name(group.name, group.aliases, name))
    }

    /// Whether `kernels` computes any component of this group.
    pub fn is_implemented_by(&self, kernels: Kernels) -> bool {
        self.components.iter().any(|component| match component {
            Component::Ecdh(curve) => curve.is_implemented_by(kernels),
            Component::Kem(kem) => kem.is_implemented_by(kernels),
        })
    }

    /// Generates the client's key share.
    pub fn start(&'static self, kernels: Kernels) -> KeyShare {
        self.start_with_ecdh_key(kernels, ecdh::PrivateKey::generate)
    }

    /// [`Self::start`] with a known X25519 key, for test vectors.
    #[doc(hidden)]
    pub fn start_with_x25519_key(&'static self, kernels: Kernels, key: [u8; 32]) -> KeyShare {
        self.start_with_ecdh_key(kernels, |curve| {
            assert_eq!(curve, Curve::X25519);
            ecdh::PrivateKey::X25519(key)
        })
    }

    fn start_with_ecdh_key(
        &'static self,
        kernels: Kernels,
        create_ecdh_key: impl Fn(Curve) -> ecdh::PrivateKey,
    ) -> KeyShare {
        let mut public_key = Vec::with_capacity(self.client_share_len);
        let mut private_keys = [None, None];
        for (component, slot) in self.components.iter().zip(&mut private_keys) {
            *slot = Some(match *component {
                Component::Ecdh(curve) => {
                    let key = create_ecdh_key(curve);
                    key.append_public_key(kernels, &mut public_key);
                    PrivateComponent::Ecdh(key)
                }
                Component::Kem(kem) => {
                    PrivateComponent::Kem(kem, kem.generate(kernels, &mut public_key))
                }
            });
        }
        KeyShare { group: self, kernels, public_key, private_keys }
    }

    /// Returns the server's share and the shared secret for `client_share`.
    pub fn respond(
        &self,
        kernels: Kernels,
        client_share: &[u8],
    ) -> Result<(Vec<u8>, Secret), KeyShareError> {
        check_share_len(client_share, self.client_share_len)?;
        let mut share = Vec::with_capacity(self.server_share_len);
        let mut secret = Secret::empty();
        let mut remaining_bytes = client_share;
        for component in self.components {
            let peer_share;
            (peer_share, remaining_bytes) = remaining_bytes.split_at(component.client_share_len());
            match *component {
                Component::Ecdh(curve) => {
                    curve.respond(kernels, peer_share, &mut share, &mut secret)?
                }
                Component::Kem(kem) => {
                    kem.encapsulate(kernels, peer_share, &mut share, &mut secret)?
                }
            }
        }
        Ok((share, secret))
    }
}

/// A client's ephemeral key, zeroed on drop.
pub struct KeyShare {
    group: &'static Group,
    kernels: Kernels,
    public_key: Vec<u8>,
    private_keys: [Option<PrivateComponent>; 2],
}

impl KeyShare {
    pub fn group(&self) -> &'static Group {
        self.group
    }

    pub fn public_key(&self) -> &[u8] {
        &self.public_key
    }

    pub fn finish(self, server_share: &[u8]) -> Result<Secret, KeyShareError> {
        self.compute_secret(server_share)
    }

    pub(crate) fn compute_secret(&self, server_share: &[u8]) -> Result<Secret, KeyShareError> {
        check_share_len(server_share, self.group.server_share_len)?;
        let mut secret = Secret::empty();
        let mut remaining_bytes = server_share;
        for (component, private_key) in
            self.group.components.iter().zip(self.private_keys.iter().flatten())
        {
            let peer_share;
            (peer_share, remaining_bytes) = remaining_bytes.split_at(component.server_share_len());
            match private_key {
                PrivateComponent::Ecdh(key) => key.derive(self.kernels, peer_share, &mut secret)?,
                PrivateComponent::Kem(kem, key) => {
                    kem.decapsulate(self.kernels, key, peer_share, &mut secret)?
                }
            }
        }
        Ok(secret)
    }
}
