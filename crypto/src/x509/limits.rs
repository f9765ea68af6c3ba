//! Limits on certificates, chains and PEM files.

/// The largest certificate that webpki parses, in bytes.
pub(crate) const MAX_CERTIFICATE_LEN: usize = 65_535;
/// The most intermediates in a path that webpki builds.
pub const MAX_INTERMEDIATES: usize = 6;
/// The largest chain, in DER bytes.
pub const MAX_CHAIN_LEN: usize = (1 + MAX_INTERMEDIATES) * MAX_CERTIFICATE_LEN;
/// The most SCTs that can be requested for a leaf. Browsers require two or three.
pub const MAX_SCTS: usize = 8;
/// The largest PEM file, in bytes. It is many times the largest chain or a system's root bundle.
pub const MAX_PEM_FILE_LEN: u64 = 8 << 20;
