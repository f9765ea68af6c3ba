//! NewSessionTicket (RFC 8446, section 4.6.1).

use super::{HandshakeType, extension};
use crate::codec::{Reader, Writer};
use crate::error::Result;

pub(crate) struct NewSessionTicket<'a> {
    pub lifetime_s: u32,
    pub age_add: u32,
    pub nonce: &'a [u8],
    pub ticket: &'a [u8],
}

impl<'a> NewSessionTicket<'a> {
    pub fn parse(body: &'a [u8]) -> Result<Self> {
        Reader::parse_exact(body, |reader| {
            let message = Self {
                lifetime_s: reader.read_u32()?,
                age_add: reader.read_u32()?,
                nonce: reader.read_vector::<1>()?,
                ticket: reader.read_non_empty::<2>()?,
            };
            extension::for_each(reader.read_vector::<2>()?, |kind, body| match kind {
                extension::EARLY_DATA => body.read_u32().map(drop),
                _ => extension::skip_request_extension(kind, body),
            })?;
            Ok(message)
        })
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        HandshakeType::NewSessionTicket.encode(out, |out| {
            out.write_u32(self.lifetime_s);
            out.write_u32(self.age_add);
            out.write_vector::<1>(self.nonce);
            out.write_vector::<2>(self.ticket);
            out.write_vector::<2>(&[]);
        });
    }
}
