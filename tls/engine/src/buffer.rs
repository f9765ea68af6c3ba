//! Buffers that free their allocation when empty, to minimize the memory of an idle connection.

use std::borrow::Cow;

use crate::error::Result;

/// A FIFO of bytes that the caller has yet to consume.
#[derive(Default)]
pub(crate) struct ByteQueue {
    bytes: Vec<u8>,
    consumed_len: usize,
}

impl ByteQueue {
    pub fn pending_bytes(&self) -> &[u8] {
        &self.bytes[self.consumed_len..]
    }

    pub fn consume(&mut self, len: usize) {
        assert!(len <= self.pending_bytes().len(), "len {len} exceeds the pending bytes");
        self.consumed_len += len;
        if self.consumed_len == self.bytes.len() {
            *self = Self::default();
        }
    }

    /// Returns the vector to append to, with capacity for `additional_len` bytes.
    pub fn reserve_tail(&mut self, additional_len: usize) -> &mut Vec<u8> {
        if self.consumed_len > self.bytes.len() / 2 {
            self.bytes.drain(..self.consumed_len);
            self.consumed_len = 0;
        }
        self.bytes.reserve(additional_len);
        &mut self.bytes
    }

    /// Removes and returns the last `len` bytes.
    pub fn pop(&mut self, len: usize) -> Vec<u8> {
        match self.bytes.len() - len {
            0 => std::mem::take(&mut self.bytes),
            offset => self.bytes.split_off(offset),
        }
    }
}

/// Splits a stream into length-prefixed frames: records, or handshake messages.
#[derive(Default)]
pub(crate) struct Deframer<const HEADER_LEN: usize> {
    partial_frame: Vec<u8>,
}

impl<const HEADER_LEN: usize> Deframer<HEADER_LEN> {
    /// The limit on what a header alone allocates. The buffer grows as the body arrives.
    const MAX_INITIAL_CAPACITY: usize = 20 << 10;

    pub fn has_partial_frame(&self) -> bool {
        !self.partial_frame.is_empty()
    }

    /// Returns the next frame of `input`, borrowed if it is contiguous there. `get_body_len` is
    /// called before any of the body is buffered, and may reject the header.
    pub fn next_frame<'a>(
        &mut self,
        input: &mut &'a [u8],
        get_body_len: impl Fn(&[u8; HEADER_LEN]) -> Result<usize>,
    ) -> Result<Option<Cow<'a, [u8]>>> {
        if self.partial_frame.is_empty()
            && let Some(header) = input.first_chunk()
            && let Some(frame) = input.split_off(..HEADER_LEN + get_body_len(header)?)
        {
            return Ok(Some(Cow::Borrowed(frame)));
        }
        self.fill_to(HEADER_LEN, input);
        let Some(header) = self.partial_frame.first_chunk() else {
            return Ok(None);
        };
        let len = HEADER_LEN + get_body_len(header)?;
        let capacity = len.min(Self::MAX_INITIAL_CAPACITY);
        self.partial_frame.reserve(capacity.saturating_sub(self.partial_frame.len()));
        self.fill_to(len, input);
        Ok((self.partial_frame.len() == len)
            .then(|| std::mem::take(&mut self.partial_frame).into()))
    }

    fn fill_to(&mut self, len: usize, input: &mut &[u8]) {
        let missing_len = len.saturating_sub(self.partial_frame.len());
        let (consumed_bytes, remaining_input) = input.split_at(missing_len.min(input.len()));
        self.partial_frame.extend_from_slice(consumed_bytes);
        *input = remaining_input;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn queue_capacity_is_bounded_and_freed_when_drained() {
        let mut queue = ByteQueue::default();
        queue.reserve_tail(1).push(0);
        for _ in 0..1000 {
            queue.reserve_tail(1000).extend([7; 1000]);
            queue.consume(1000);
        }
        assert!(queue.pending_bytes() == [7] && queue.bytes.capacity() < 4000);
        queue.consume(1);
        assert_eq!(queue.bytes.capacity(), 0);
    }

    #[test]
    fn deframer_bounds_initial_capacity_and_frees_it_after_frame() {
        let (mut deframer, body) = (Deframer::<1>::default(), vec![0; 500_000]);
        let get_body_len = |_: &[u8; 1]| Ok(body.len());
        assert_eq!(deframer.next_frame(&mut &[0][..], get_body_len), Ok(None));
        assert!(deframer.partial_frame.capacity() <= 20 << 10);
        let frame = deframer.next_frame(&mut &body[..], get_body_len).unwrap().unwrap();
        assert_eq!((frame.len(), deframer.partial_frame.capacity()), (500_001, 0));
    }
}
