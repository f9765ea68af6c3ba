//! The algorithm tables in serializable form, for listing and validation outside this crate.

use std::ffi::CStr;

use serde::Serialize;

use crate::{CipherSuite, Group, Kernels, SignatureAlgorithm, liboqs};

#[derive(Debug, Serialize)]
pub struct Catalog {
    groups: Vec<AlgorithmEntry>,
    signatures: Vec<AlgorithmEntry>,
    ciphers: Vec<CipherEntry>,
    kernels: Vec<KernelsEntry>,
    versions: LibraryVersions,
}

#[derive(Debug, Serialize)]
struct AlgorithmEntry {
    name: &'static str,
    aliases: &'static [&'static str],
    code: u16,
    #[serde(flatten)]
    sizes: WireSizes,
    post_quantum: bool,
    experimental: bool,
    note: &'static str,
    /// The paths that compute it, or a component of it, on this CPU.
    kernels: Vec<Kernels>,
}

#[derive(Debug, Serialize)]
#[serde(untagged)]
enum WireSizes {
    Group { client_share_bytes: usize, server_share_bytes: usize },
    Signature { public_key_bytes: usize, signature_bytes: usize },
}

#[derive(Debug, Serialize)]
struct CipherEntry {
    name: &'static str,
    aliases: &'static [&'static str],
}

#[derive(Debug, Serialize)]
struct KernelsEntry {
    name: Kernels,
    description: &'static str,
    available: bool,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "kebab-case")]
struct LibraryVersions {
    aws_lc: &'static str,
    liboqs: &'static str,
}

pub fn build_catalog() -> Catalog {
    macro_rules! build_entry {
        ($row:ident, $code:ident, $sizes:expr) => {
            AlgorithmEntry {
                name: $row.name,
                aliases: $row.aliases,
                code: $row.$code,
                sizes: $sizes,
                post_quantum: $row.post_quantum,
                experimental: $row.experimental,
                note: $row.note,
                kernels: Kernels::list_available()
                    .filter(|kernels| $row.is_implemented_by(*kernels))
                    .collect(),
            }
        };
    }
    let groups = Group::all().iter().map(|row| {
        let sizes = WireSizes::Group {
            client_share_bytes: row.client_share_len,
            server_share_bytes: row.server_share_len,
        };
        build_entry!(row, code, sizes)
    });
    let signatures = SignatureAlgorithm::all().iter().map(|row| {
        let sizes = WireSizes::Signature {
            public_key_bytes: row.public_key_len,
            signature_bytes: row.signature_len,
        };
        build_entry!(row, scheme, sizes)
    });
    let ciphers =
        CipherSuite::all().iter().map(|row| CipherEntry { name: row.name, aliases: row.aliases });
    let kernels = Kernels::ALL.map(|name| KernelsEntry {
        name,
        description: name.description(),
        available: name.is_available(),
    });
    let aws_lc = CStr::from_bytes_with_nul(aws_lc_sys::AWSLC_VERSION_NUMBER_STRING)
        .ok()
        .and_then(|text| text.to_str().ok());
    Catalog {
        groups: groups.collect(),
        signatures: signatures.collect(),
        ciphers: ciphers.collect(),
        kernels: kernels.into(),
        versions: LibraryVersions {
            aws_lc: aws_lc.expect("a version is ASCII"),
            liboqs: liboqs::get_version(),
        },
    }
}
