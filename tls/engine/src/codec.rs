//! The presentation language of RFC 8446, section 3: integers and length-prefixed vectors.
//!
//! A vector's const parameter is the width of its length prefix in bytes.

use crate::error::{Error, Result};

/// A bounds-checked cursor. Every result borrows from the input.
#[derive(Clone, Copy, Default)]
pub(crate) struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    /// Runs `parse` on `bytes`, and fails unless it consumes all of them.
    pub fn parse_exact<T>(
        bytes: &'a [u8],
        parse: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let mut reader = Self(bytes);
        let value = parse(&mut reader)?;
        if !reader.is_empty() {
            return Err(Error::Malformed("trailing bytes follow the last field"));
        }
        Ok(value)
    }

    pub fn new(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn take(&mut self, len: usize) -> Result<&'a [u8]> {
        match self.0.split_off(..len) {
            Some(field_bytes) => Ok(field_bytes),
            None => Err(Error::Malformed("a field is truncated")),
        }
    }

    pub fn read_remaining(&mut self) -> &'a [u8] {
        std::mem::take(&mut self.0)
    }

    pub fn read_array<const N: usize>(&mut self) -> Result<&'a [u8; N]> {
        Ok(self.take(N)?.try_into().expect("N bytes were taken"))
    }

    pub fn read_uint<const WIDTH: usize>(&mut self) -> Result<usize> {
        let bytes = self.read_array::<WIDTH>()?;
        Ok(bytes.iter().fold(0, |n, &byte| n << 8 | usize::from(byte)))
    }

    pub fn read_u8(&mut self) -> Result<u8> {
        Ok(self.read_array::<1>()?[0])
    }

    pub fn read_u16(&mut self) -> Result<u16> {
        Ok(u16::from_be_bytes(*self.read_array()?))
    }

    pub fn read_u32(&mut self) -> Result<u32> {
        Ok(u32::from_be_bytes(*self.read_array()?))
    }

    pub fn read_vector<const WIDTH: usize>(&mut self) -> Result<&'a [u8]> {
        let len = self.read_uint::<WIDTH>()?;
        self.take(len)
    }

    pub fn read_non_empty<const WIDTH: usize>(&mut self) -> Result<&'a [u8]> {
        match self.read_vector::<WIDTH>()? {
            [] => Err(Error::Malformed("a vector is empty; expected at least 1 byte")),
            content => Ok(content),
        }
    }

    pub fn read_codes<const WIDTH: usize>(&mut self) -> Result<Codes<'a>> {
        match self.read_non_empty::<WIDTH>()?.as_chunks() {
            (codes, []) => Ok(Codes(codes)),
            _ => Err(Error::Malformed("a list of 16-bit codes has an odd length")),
        }
    }

    /// Reads a non-empty vector, and validates each item with `parse`.
    pub fn read_list<const WIDTH: usize, T>(
        &mut self,
        parse: fn(&mut Self) -> Result<T>,
    ) -> Result<List<'a, T>> {
        List::new(self.read_non_empty::<WIDTH>()?, parse)
    }
}

/// A list of 16-bit code points, in wire format.
#[derive(Clone, Copy, Default)]
pub(crate) struct Codes<'a>(&'a [[u8; 2]]);

impl Codes<'_> {
    pub fn contains(self, code: u16) -> bool {
        self.0.contains(&code.to_be_bytes())
    }

    /// Quadratic in the length, so it is only for lists with an 8-bit length prefix.
    pub fn has_duplicates(self) -> bool {
        self.0.iter().enumerate().any(|(index, code)| self.0[..index].contains(code))
    }
}

/// A list of validated variable-length items, in wire format.
#[derive(Clone, Copy)]
pub(crate) struct List<'a, T> {
    items: Reader<'a>,
    parse: fn(&mut Reader<'a>) -> Result<T>,
}

impl<'a, T> List<'a, T> {
    pub fn new(bytes: &'a [u8], parse: fn(&mut Reader<'a>) -> Result<T>) -> Result<Self> {
        let items = Reader(bytes);
        let mut validation_reader = items;
        while !validation_reader.is_empty() {
            parse(&mut validation_reader)?;
        }
        Ok(Self { items, parse })
    }

    pub fn iter(&self) -> impl Iterator<Item = T> + use<'a, T> {
        let Self { mut items, parse } = *self;
        std::iter::from_fn(move || parse(&mut items).ok())
    }

    pub fn wire_len(&self) -> usize {
        self.items.0.len()
    }
}

/// Encoding. Length prefixes are filled in by scope, so encoders mirror the RFC's structures.
pub(crate) trait Writer {
    fn write_u16(&mut self, value: u16);
    fn write_u32(&mut self, value: u32);
    /// Panics if the length of `content` does not fit in `WIDTH` bytes. Callers must bound it.
    fn write_nested<const WIDTH: usize>(&mut self, content: impl FnOnce(&mut Self));
    fn write_vector<const WIDTH: usize>(&mut self, content: &[u8]);
    fn write_codes<const WIDTH: usize>(&mut self, codes: impl IntoIterator<Item = u16>);
}

impl Writer for Vec<u8> {
    fn write_u16(&mut self, value: u16) {
        self.extend_from_slice(&value.to_be_bytes());
    }

    fn write_u32(&mut self, value: u32) {
        self.extend_from_slice(&value.to_be_bytes());
    }

    fn write_nested<const WIDTH: usize>(&mut self, content: impl FnOnce(&mut Self)) {
        self.extend_from_slice(&[0; WIDTH]);
        let start = self.len();
        content(self);
        let len = (self.len() - start) as u64;
        assert!(len >> (8 * WIDTH) == 0, "vector length {len} does not fit in {WIDTH} bytes");
        self[start - WIDTH..start].copy_from_slice(&len.to_be_bytes()[8 - WIDTH..]);
    }

    fn write_vector<const WIDTH: usize>(&mut self, content: &[u8]) {
        self.write_nested::<WIDTH>(|out| out.extend_from_slice(content));
    }

    fn write_codes<const WIDTH: usize>(&mut self, codes: impl IntoIterator<Item = u16>) {
        self.write_nested::<WIDTH>(|out| codes.into_iter().for_each(|code| out.write_u16(code)));
    }
}
