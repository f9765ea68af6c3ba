//! Selecting a credential for the peer's request: by certificate type (RFC 7250), signature scheme
//! and `trust_anchors` (draft-ietf-tls-trust-anchor-ids, section 5).

use pqlab_crypto::mtc::TrustAnchorId;

use crate::Credential;
use crate::codec::Codes;

/// The requirements of a ClientHello or a CertificateRequest.
pub(super) struct CredentialRequest<'a> {
    /// The negotiated certificate type's code point.
    pub type_code: u8,
    pub schemes: Codes<'a>,
    /// `None` if the peer did not send the extension.
    pub trust_anchors: Option<&'a [&'a [u8]]>,
}

#[derive(Clone, Copy)]
pub(super) struct SelectedCredential {
    pub index: usize,
    pub scheme: u16,
    /// Whether it matches the peer's `trust_anchors`, and is not a fallback.
    pub is_matched: bool,
}

impl CredentialRequest<'_> {
    /// The first credential that matches a requested ID, or else the first that needs no match.
    pub fn select_credential(&self, credentials: &[Credential]) -> Option<SelectedCredential> {
        let requested_ids = self.trust_anchors.unwrap_or_default();
        [true, false].into_iter().find_map(|is_matched| {
            let (index, _, scheme) =
                self.list_candidates(credentials).find(|(_, credential, _)| match is_matched {
                    true => requested_ids.iter().any(|id| credential.properties().matches(id)),
                    false => !credential.requires_match(),
                })?;
            Some(SelectedCredential { index, scheme, is_matched })
        })
    }

    /// The IDs for EncryptedExtensions, with which a client can retry after a mismatch.
    pub fn list_available_ids(&self, credentials: &[Credential]) -> Vec<TrustAnchorId> {
        if self.trust_anchors.is_none() {
            return Vec::new();
        }
        self.list_candidates(credentials)
            .filter_map(|(_, credential, _)| credential.properties().trust_anchor_id.clone())
            .collect()
    }

    /// The index of each usable credential, itself, and its most preferred scheme.
    fn list_candidates<'a>(
        &self,
        credentials: &'a [Credential],
    ) -> impl Iterator<Item = (usize, &'a Credential, u16)> {
        credentials.iter().enumerate().filter_map(|(index, credential)| {
            let schemes = credential.identity().key.algorithm().signing_schemes();
            let scheme = schemes.iter().copied().find(|scheme| self.schemes.contains(*scheme))?;
            (credential.type_code() == self.type_code).then_some((index, credential, scheme))
        })
    }
}
