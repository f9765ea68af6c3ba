//! Signed certificate timestamps embedded in a leaf (RFC 6962, sections 3.2 and 3.3).

use std::time::{SystemTime, UNIX_EPOCH};

use der::{
    Decode,
    asn1::{ObjectIdentifier, OctetStringRef},
    oid::db::rfc6962,
};
use x509_cert::{ext::Extension, spki::SubjectPublicKeyInfoOwned};

use super::{
    certificate_ref::CertificateRef,
    encoding::{build_opaque_extension, build_public_key_info, encode_der},
    error::{ChainError, SctError},
    limits::{MAX_CERTIFICATE_LEN, MAX_SCTS},
    parallel::map_in_parallel,
};
use crate::{
    Digest, Hash, Kernels, SignatureAlgorithm, SigningKey,
    wire::{encode_vector, parse_list, read_uint, read_vector},
};

pub(crate) const SCT_LIST_OID: ObjectIdentifier = rfc6962::CT_PRECERT_SCTS;
/// The bytes of a list entry other than its extensions and its signature.
const SCT_OVERHEAD_BYTES: usize = 49;
const VERSION_V1: u8 = 0;
const SIGNATURE_TYPE_CERTIFICATE_TIMESTAMP: u8 = 0;
const ENTRY_TYPE_PRECERT: [u8; 2] = [0, 1];

/// A SignedCertificateTimestamp.
struct Sct<'a> {
    log_id: &'a [u8],
    timestamp_ms: u64,
    extensions: &'a [u8],
    /// The hash and signature algorithms, which TLS 1.3 reads as one SignatureScheme.
    scheme: u16,
    signature: &'a [u8],
}

impl<'a> Sct<'a> {
    fn parse(bytes: &'a [u8]) -> Option<Self> {
        let mut input = bytes.strip_prefix(&[VERSION_V1])?;
        let sct = Self {
            log_id: input.split_off(..32)?,
            timestamp_ms: u64::from_be_bytes(*input.split_off(..8)?.as_array()?),
            extensions: read_vector::<2>(&mut input)?,
            scheme: read_uint::<2>(&mut input)? as u16,
            signature: read_vector::<2>(&mut input)?,
        };
        input.is_empty().then_some(sct)
    }

    fn encode(&self) -> Vec<u8> {
        [
            &[VERSION_V1],
            self.log_id,
            &self.timestamp_ms.to_be_bytes(),
            &encode_vector::<2>(self.extensions),
            &self.scheme.to_be_bytes(),
            &encode_vector::<2>(self.signature),
        ]
        .concat()
    }
}

/// Splits the extnValue of an SCT list into serialized SCTs.
fn split_list(extension_value: &[u8]) -> Option<Vec<&[u8]>> {
    let mut input = <&OctetStringRef>::from_der(extension_value).ok()?.as_bytes();
    let entries = parse_list(read_vector::<2>(&mut input)?, read_vector::<2>)?;
    input.is_empty().then_some(entries)
}

fn to_unix_ms(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64
}

/// The log entry that each SCT of a leaf signs.
pub(super) struct Precertificate {
    issuer_key_hash: Digest,
    /// Without the SCT list.
    tbs_certificate: Vec<u8>,
}

impl Precertificate {
    /// `issuer_key_info` is the DER SubjectPublicKeyInfo of the leaf's issuer.
    pub(super) fn new(leaf: &CertificateRef, issuer_key_info: &[u8]) -> Self {
        Self {
            issuer_key_hash: Hash::Sha256.digest(issuer_key_info),
            tbs_certificate: leaf.encode_without_extension(SCT_LIST_OID),
        }
    }

    fn encode_signed_data(&self, timestamp_ms: u64, extensions: &[u8]) -> Vec<u8> {
        [
            &[VERSION_V1, SIGNATURE_TYPE_CERTIFICATE_TIMESTAMP][..],
            &timestamp_ms.to_be_bytes(),
            &ENTRY_TYPE_PRECERT,
            &self.issuer_key_hash,
            &(self.tbs_certificate.len() as u32).to_be_bytes()[1..],
            &self.tbs_certificate,
            &encode_vector::<2>(extensions),
        ]
        .concat()
    }
}

/// The parameters that determine the size and the verification cost of an SCT.
#[derive(Clone)]
pub(super) struct SctSpec {
    algorithm: &'static SignatureAlgorithm,
    signature_len: usize,
    extensions: Vec<u8>,
}

impl SctSpec {
    /// Today's logs sign with P-256, whatever the CA uses. With a post-quantum `ca_algorithm`,
    /// the log uses that.
    fn new(ca_algorithm: &'static SignatureAlgorithm) -> Self {
        let algorithm = match ca_algorithm.post_quantum {
            true => ca_algorithm,
            false => SignatureAlgorithm::from_name("ecdsa_p256").expect("it is in the table"),
        };
        Self { algorithm, signature_len: algorithm.signature_len, extensions: Vec::new() }
    }

    pub(super) fn create_list(
        count: usize,
        ca_algorithm: &'static SignatureAlgorithm,
    ) -> Result<Vec<Self>, ChainError> {
        match count {
            ..=MAX_SCTS => Ok(vec![Self::new(ca_algorithm); count]),
            _ => Err(ChainError::TooManyScts(count)),
        }
    }

    /// Returns the parameters of each SCT in another issuer's list, or `None` if the list is
    /// malformed. An SCT of an unknown version or algorithm gets the defaults for `ca_algorithm`.
    pub(super) fn parse_list(
        extension_value: &[u8],
        ca_algorithm: &'static SignatureAlgorithm,
    ) -> Option<Vec<Self>> {
        let parse_entry = |entry| {
            let sct = Sct::parse(entry)?;
            let len = sct.signature.len();
            let algorithm = SignatureAlgorithm::from_issuer_scheme(sct.scheme, len)?;
            let signature_len = algorithm.clamp_signature_len(len);
            Some(Self { algorithm, signature_len, extensions: sct.extensions.to_vec() })
        };
        let specs = split_list(extension_value)?.into_iter().map(parse_entry);
        Some(specs.map(|spec| spec.unwrap_or_else(|| Self::new(ca_algorithm))).collect())
    }
}

/// A log that is generated to sign one SCT.
#[derive(Clone)]
pub(super) struct Log {
    pub(super) key: SigningKey,
    spec: SctSpec,
}

impl Log {
    fn encode_sct(&self, timestamp_ms: u64, signature: &[u8]) -> Vec<u8> {
        Sct {
            log_id: &compute_log_id(&build_public_key_info(&self.key)),
            timestamp_ms,
            extensions: &self.spec.extensions,
            scheme: self.spec.algorithm.issuer_scheme(),
            signature,
        }
        .encode()
    }
}

fn compute_log_id(key_info: &SubjectPublicKeyInfoOwned) -> Digest {
    Hash::Sha256.digest(&encode_der(key_info))
}

pub(super) fn generate_logs(specs: Vec<SctSpec>) -> Result<Vec<Log>, ChainError> {
    let get_entry_len =
        |spec: &SctSpec| SCT_OVERHEAD_BYTES + spec.extensions.len() + spec.signature_len;
    let list_len = specs.iter().map(get_entry_len).sum();
    if list_len > MAX_CERTIFICATE_LEN {
        return Err(ChainError::SctsTooLarge(list_len));
    }
    Ok(map_in_parallel(specs, |spec| Log {
        key: spec.algorithm.generate(Kernels::default()),
        spec,
    }))
}

fn build_list_extension(scts: Vec<Vec<u8>>) -> Extension {
    let entries: Vec<u8> = scts.iter().flat_map(|sct| encode_vector::<2>(sct)).collect();
    build_opaque_extension(SCT_LIST_OID, encode_vector::<2>(&entries))
}

/// Builds an extension of the same length as [`sign_list`]'s, with zeros for the signatures.
pub(super) fn build_placeholder_list(logs: &[Log]) -> Extension {
    let scts = logs.iter().map(|log| log.encode_sct(0, &vec![0; log.spec.signature_len]));
    build_list_extension(scts.collect())
}

/// Builds the extension that holds an SCT from each of `logs`.
pub(super) fn sign_list(logs: &[Log], entry: &Precertificate, time: SystemTime) -> Extension {
    let timestamp_ms = to_unix_ms(time);
    build_list_extension(map_in_parallel(logs, |log| {
        let signed_data = entry.encode_signed_data(timestamp_ms, &log.spec.extensions);
        log.encode_sct(timestamp_ms, &log.key.sign_as_issuer(&signed_data, log.spec.signature_len))
    }))
}

/// The public key of a trusted log.
#[derive(Debug)]
pub(super) struct LogKey {
    id: Vec<u8>,
    algorithm: &'static SignatureAlgorithm,
    public_key: Vec<u8>,
}

impl LogKey {
    /// Returns `None` if the key's algorithm is unsupported.
    pub(super) fn new(key_info: &SubjectPublicKeyInfoOwned) -> Option<Self> {
        Some(Self {
            id: compute_log_id(key_info).to_vec(),
            algorithm: SignatureAlgorithm::from_public_key(key_info)?,
            public_key: key_info.subject_public_key.raw_bytes().to_vec(),
        })
    }
}

/// Requires an SCT list in `leaf`, and a valid signature by one of `log_keys` on each entry.
pub(super) fn verify_list(
    kernels: Kernels,
    log_keys: &[LogKey],
    leaf: &CertificateRef,
    issuer_key_info: &[u8],
    now: SystemTime,
) -> Result<(), SctError> {
    let entries = leaf.find_extension(SCT_LIST_OID).and_then(split_list);
    let entries = entries.filter(|entries| !entries.is_empty()).ok_or(SctError::Malformed)?;
    let precertificate = Precertificate::new(leaf, issuer_key_info);
    for (number, entry) in (1..).zip(entries) {
        let sct = Sct::parse(entry).ok_or(SctError::Malformed)?;
        let log_key = log_keys.iter().find(|log_key| log_key.id == sct.log_id);
        let LogKey { algorithm, public_key, .. } = log_key.ok_or(SctError::UnknownLog(number))?;
        // RFC 6962, section 5.2.
        if sct.timestamp_ms > to_unix_ms(now) {
            return Err(SctError::FutureTimestamp(number));
        }
        let signed_data = precertificate.encode_signed_data(sct.timestamp_ms, sct.extensions);
        if sct.scheme != algorithm.issuer_scheme()
            || !algorithm.verify_as_issuer(kernels, public_key, &signed_data, sct.signature)
        {
            return Err(SctError::BadSignature(number));
        }
    }
    Ok(())
}
