//! Edits of recorded messages that keep their length prefixes consistent.

use super::wire::*;

pub type Extensions = Vec<(u16, Vec<u8>)>;

/// The offset of the length prefix of a message's extension block.
fn find_extensions_offset(message: &[u8]) -> usize {
    let skip_vector =
        |start: usize, width: usize| start + width + decode_uint(&message[start..start + width]);
    match message[0] {
        CLIENT_HELLO => skip_vector(skip_vector(skip_vector(38, 1), 2), 1),
        SERVER_HELLO => skip_vector(38, 1) + 3,
        ENCRYPTED_EXTENSIONS => 4,
        CERTIFICATE_REQUEST => skip_vector(4, 1),
        NEW_SESSION_TICKET => skip_vector(skip_vector(12, 1), 2),
        kind => panic!("message {kind} does not end in extensions"),
    }
}

pub fn parse_extensions(message: &[u8]) -> Extensions {
    let mut block = &message[find_extensions_offset(message) + 2..];
    let parse_next_extension = || {
        let encoded_extension = block.split_off(..4 + decode_uint(block.get(2..4)?))?;
        Some((decode_uint(&encoded_extension[..2]) as u16, encoded_extension[4..].to_vec()))
    };
    std::iter::from_fn(parse_next_extension).collect()
}

pub fn find_extension(message: &[u8], kind: u16) -> Option<Vec<u8>> {
    parse_extensions(message)
        .into_iter()
        .find_map(|(extension_type, body)| (extension_type == kind).then_some(body))
}

pub fn edit_extensions(
    original_message: &[u8],
    apply_edit: impl FnOnce(&mut Extensions),
) -> Vec<u8> {
    let mut extensions = parse_extensions(original_message);
    apply_edit(&mut extensions);
    let encode_extension =
        |(kind, body): &(u16, Vec<u8>)| [&kind.to_be_bytes()[..], &encode_vector(2, body)].concat();
    let block: Vec<u8> = extensions.iter().flat_map(encode_extension).collect();
    encode_message(
        original_message[0],
        &[
            &original_message[4..find_extensions_offset(original_message)],
            &encode_vector(2, &block),
        ]
        .concat(),
    )
}

pub fn remove_extension(original_message: &[u8], kind: u16) -> Vec<u8> {
    edit_extensions(original_message, |extensions| {
        extensions.retain(|(extension_type, _)| *extension_type != kind)
    })
}

/// Replaces the extension, or inserts it first if it is absent.
pub fn set_extension(original_message: &[u8], kind: u16, body: &[u8]) -> Vec<u8> {
    edit_extensions(original_message, |extensions| {
        match extensions.iter_mut().find(|(extension_type, _)| *extension_type == kind) {
            Some(extension) => extension.1 = body.to_vec(),
            None => extensions.insert(0, (kind, body.to_vec())),
        }
    })
}

pub fn overwrite_bytes(original_message: &[u8], offset: usize, bytes: &[u8]) -> Vec<u8> {
    let mut modified_bytes = original_message.to_vec();
    modified_bytes[offset..][..bytes.len()].copy_from_slice(bytes);
    modified_bytes
}
