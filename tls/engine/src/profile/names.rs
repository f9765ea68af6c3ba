//! Parsing of algorithm names. An error names the key, and lists the valid values.

use pqlab_crypto::{
    CertificateType, CipherSuite, Group, Kernels, KernelsError, SignatureAlgorithm,
};

use super::error::{ProfileError, Result};
use crate::Compression;

/// Parses a list of the form "A:B" or "A,B". `key` is the option that an error names.
pub fn parse_groups(key: &'static str, names: &str) -> Result<Vec<&'static Group>> {
    let mut groups = Vec::new();
    for name in names.split([':', ',']) {
        let group = parse_group(key, name.trim())?;
        if groups.contains(&group) {
            return Err(ProfileError::new(key, format!("{} is listed twice", group.name)));
        }
        groups.push(group);
    }
    Ok(groups)
}

fn build_unknown_name_error<'a>(
    key: &'static str,
    name: &str,
    valid_names: impl Iterator<Item = &'a str>,
) -> ProfileError {
    let valid_names = valid_names.collect::<Vec<_>>().join(", ");
    ProfileError::new(key, format!("{name:?} is not one of {valid_names}"))
}

pub(super) fn parse_group(key: &'static str, name: &str) -> Result<&'static Group> {
    let valid_names = Group::all().iter().map(|group| group.name);
    Group::from_name(name).ok_or_else(|| build_unknown_name_error(key, name, valid_names))
}

pub(super) fn parse_signature(
    key: &'static str,
    name: Option<&str>,
) -> Result<Option<&'static SignatureAlgorithm>> {
    let valid_names = SignatureAlgorithm::all().iter().map(|algorithm| algorithm.name);
    let find_algorithm = |name| {
        SignatureAlgorithm::from_name(name)
            .ok_or_else(|| build_unknown_name_error(key, name, valid_names))
    };
    name.map(find_algorithm).transpose()
}

pub(super) fn parse_certificate_type(name: &str) -> Result<CertificateType> {
    let valid_names = CertificateType::ALL.into_iter().map(CertificateType::name);
    CertificateType::from_name(name)
        .ok_or_else(|| build_unknown_name_error("certificate_type", name, valid_names))
}

pub(super) fn parse_cipher(name: &str) -> Result<&'static CipherSuite> {
    let valid_names = CipherSuite::all().iter().map(|suite| suite.name);
    CipherSuite::from_name(name)
        .ok_or_else(|| build_unknown_name_error("cipher", name, valid_names))
}

pub(super) fn parse_compression(name: &str) -> Result<Compression> {
    let valid_names = Compression::ALL.into_iter().map(Compression::name);
    Compression::from_name(name)
        .ok_or_else(|| build_unknown_name_error("compression", name, valid_names))
}

/// Rejects a path that this CPU cannot run, since keys are generated with it before it can be
/// validated against the chain's algorithms.
pub(super) fn parse_kernels(name: &str) -> Result<Kernels> {
    name.parse::<Kernels>()
        .and_then(|kernels| {
            kernels.is_available().then_some(kernels).ok_or(KernelsError::Unavailable(kernels))
        })
        .map_err(|error| ProfileError::new("kernels", error))
}
