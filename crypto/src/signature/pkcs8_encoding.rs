//! PKCS #8 for the post-quantum keys, whose encoding differs between libraries.

use der::{
    Decode, Encode, Tag, TagNumber,
    asn1::{AnyRef, ObjectIdentifier, OctetStringRef},
};
use pkcs8::{AlgorithmIdentifierRef, PrivateKeyInfoRef};
use zeroize::Zeroizing;

const ML_DSA_SEED_LEN: usize = 32;
const ML_DSA_SEED_TAG: Tag = Tag::ContextSpecific { constructed: false, number: TagNumber(0) };

/// Returns the content of the privateKey field, if `der` is a key of the algorithm `oid`.
pub(super) fn decode_private_key(oid: ObjectIdentifier, der: &[u8]) -> Option<&[u8]> {
    let key_info = PrivateKeyInfoRef::from_der(der).ok()?;
    (key_info.algorithm == AlgorithmIdentifierRef { oid, parameters: None })
        .then(|| key_info.private_key.as_bytes())
}

/// Returns the PKCS #8 whose privateKey field has the content `private_key`.
pub(super) fn encode_private_key(
    oid: ObjectIdentifier,
    private_key: &[u8],
) -> Option<Zeroizing<Vec<u8>>> {
    let algorithm = AlgorithmIdentifierRef { oid, parameters: None };
    let key_info = PrivateKeyInfoRef::new(algorithm, OctetStringRef::new(private_key).ok()?);
    key_info.to_der().ok().map(Zeroizing::new)
}

/// [`encode_private_key`] for a key that is itself a DER value with `tag`.
pub(super) fn encode_tagged_private_key(
    oid: ObjectIdentifier,
    tag: Tag,
    private_key: &[u8],
) -> Option<Zeroizing<Vec<u8>>> {
    encode_private_key(oid, &Zeroizing::new(AnyRef::new(tag, private_key).ok()?.to_der().ok()?))
}

/// Returns the content of the OCTET STRING `der`, in which oqs-provider writes a private key
/// followed by its public key.
pub(super) fn decode_key_pair(der: &[u8]) -> Option<&[u8]> {
    <&OctetStringRef>::from_der(der).ok().map(OctetStringRef::as_bytes)
}

/// Converts an ML-DSA key to one of the standard's three forms, which are all that AWS-LC reads.
/// OpenSSL calls the other forms `bare-seed`, `bare-priv` and `oqskeypair`. No two forms have the
/// same length.
pub(super) fn normalize_ml_dsa_key(
    oid: ObjectIdentifier,
    der: &[u8],
    expanded_key_len: usize,
    public_key_len: usize,
) -> Option<Zeroizing<Vec<u8>>> {
    let private_key = decode_private_key(oid, der)?;
    if private_key.len() == ML_DSA_SEED_LEN {
        return encode_tagged_private_key(oid, ML_DSA_SEED_TAG, private_key);
    }
    if private_key.len() == expanded_key_len {
        return encode_tagged_private_key(oid, Tag::OctetString, private_key);
    }
    match decode_key_pair(private_key) {
        Some(key_pair) if key_pair.len() == expanded_key_len + public_key_len => {
            encode_tagged_private_key(oid, Tag::OctetString, &key_pair[..expanded_key_len])
        }
        _ => encode_private_key(oid, private_key),
    }
}
