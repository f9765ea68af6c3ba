//! Parses what a packet socket receives: a virtio header, then an IPv4 frame or a batch of TCP
//! segments that share one set of headers.

use std::net::Ipv4Addr;

use etherparse::{Ethernet2Header, IpNumber, Ipv4HeaderSlice, TcpHeaderSlice};

use crate::link::Traffic;
use crate::side::Side;

/// The length of `struct virtio_net_hdr`, and the offsets of its fields that describe a batch.
pub const VIRTIO_HEADER_LEN: usize = 10;
const GSO_TYPE_OFFSET: usize = 1;
const GSO_SIZE_OFFSET: usize = 4;
const CSUM_START_OFFSET: usize = 6;
const GSO_TYPE_TCPV4: u8 = 1;
const GSO_ECN_FLAG: u8 = 0x80;

const IP_OFFSET: usize = VIRTIO_HEADER_LEN + Ethernet2Header::LEN;

/// A single frame, or a batch of segments.
#[derive(Debug)]
pub struct Packet(Box<[u8]>);

#[derive(Clone, Copy)]
pub struct SegmentHeader {
    pub sequence_number: u32,
    pub ack_number: Option<u32>,
    pub payload_bytes: usize,
    pub is_syn: bool,
    pub is_pushed: bool,
}

impl SegmentHeader {
    pub fn is_pure_ack(self) -> bool {
        self.payload_bytes == 0 && !self.is_syn
    }
}

struct TcpSegment<'a> {
    ip_header: Ipv4HeaderSlice<'a>,
    tcp_header: TcpHeaderSlice<'a>,
    payload: &'a [u8],
}

impl Packet {
    /// Copies `bytes`, or returns `None` if they contain no valid IPv4 header.
    pub fn parse(bytes: &[u8]) -> Option<Packet> {
        Ipv4HeaderSlice::from_slice(bytes.get(IP_OFFSET..)?).ok()?;
        Some(Packet(bytes.into()))
    }

    /// Includes the virtio header.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    /// The server's address, which identifies the lane.
    pub fn get_server_address(&self, sender: Side) -> Ipv4Addr {
        match sender {
            Side::Client => self.parse_ip_header().destination_addr(),
            Side::Server => self.parse_ip_header().source_addr(),
        }
    }

    /// `None` unless it is TCP. A batch is one large segment.
    pub fn parse_segment_header(&self) -> Option<SegmentHeader> {
        let TcpSegment { tcp_header, payload, .. } = self.parse_tcp()?;
        Some(SegmentHeader {
            sequence_number: tcp_header.sequence_number(),
            ack_number: tcp_header.ack().then(|| tcp_header.acknowledgment_number()),
            payload_bytes: payload.len(),
            is_syn: tcp_header.syn(),
            is_pushed: tcp_header.psh(),
        })
    }

    /// On the wire, every segment has its own Ethernet, IP and TCP headers.
    pub fn count_traffic(&self) -> Traffic {
        let frame_bytes = self.0.len() - VIRTIO_HEADER_LEN;
        let (packet_count, header_bytes) = self.parse_batch().map_or((1, 0), |(batch, size)| {
            (batch.payload.len().div_ceil(size), frame_bytes - batch.payload.len())
        });
        let wire_bytes = frame_bytes + (packet_count - 1) * header_bytes;
        Traffic { packet_count: packet_count as u64, wire_bytes: wire_bytes as u64 }
    }

    /// The Ethernet frames, without their virtio headers.
    pub fn to_frames(&self) -> Vec<Vec<u8>> {
        let mut frames = Vec::new();
        self.for_each_frame(&mut Vec::new(), |frame| {
            frames.push(frame[VIRTIO_HEADER_LEN..].to_vec())
        });
        frames
    }

    /// Calls `callback` with each frame, including its virtio header. That header marks the TCP
    /// checksum as offloaded, so the receiver does not verify it.
    pub fn for_each_frame(&self, buffer: &mut Vec<u8>, mut callback: impl FnMut(&[u8])) {
        let Some((batch, segment_size)) = self.parse_batch() else {
            return callback(&self.0);
        };
        let (mut ip_header, mut tcp_header) =
            (batch.ip_header.to_header(), batch.tcp_header.to_header());
        let header_bytes = ip_header.header_len() + tcp_header.header_len();
        let mut segments = batch.payload.chunks(segment_size).peekable();
        while let Some(segment) = segments.next() {
            let is_last = segments.peek().is_none();
            tcp_header.fin = is_last && batch.tcp_header.fin();
            tcp_header.psh = is_last && batch.tcp_header.psh();
            ip_header.total_len = (header_bytes + segment.len()) as u16;
            ip_header.header_checksum = ip_header.calc_header_checksum();

            buffer.clear();
            buffer.extend_from_slice(&self.0[..IP_OFFSET]);
            buffer[GSO_TYPE_OFFSET..CSUM_START_OFFSET].fill(0);
            buffer.extend_from_slice(&ip_header.to_bytes());
            buffer.extend_from_slice(&tcp_header.to_bytes());
            buffer.extend_from_slice(segment);
            callback(buffer);

            ip_header.identification = ip_header.identification.wrapping_add(1);
            tcp_header.sequence_number =
                tcp_header.sequence_number.wrapping_add(segment_size as u32);
        }
    }

    fn parse_ip_header(&self) -> Ipv4HeaderSlice<'_> {
        Ipv4HeaderSlice::from_slice(&self.0[IP_OFFSET..]).expect("`parse` validated the header")
    }

    fn parse_tcp(&self) -> Option<TcpSegment<'_>> {
        let ip_header = self.parse_ip_header();
        if ip_header.protocol() != IpNumber::TCP {
            return None;
        }
        let ip_payload = &self.0[IP_OFFSET + ip_header.slice().len()..];
        let tcp_header = TcpHeaderSlice::from_slice(ip_payload).ok()?;
        let payload = &ip_payload[tcp_header.slice().len()..];
        Some(TcpSegment { ip_header, tcp_header, payload })
    }

    /// Returns a batch as one large segment, and the payload size of the segments on the wire.
    fn parse_batch(&self) -> Option<(TcpSegment<'_>, usize)> {
        if self.0[GSO_TYPE_OFFSET] & !GSO_ECN_FLAG != GSO_TYPE_TCPV4 {
            return None;
        }
        let segment_size = u16::from_ne_bytes(*self.0[GSO_SIZE_OFFSET..].first_chunk()?);
        let batch = self.parse_tcp()?;
        (segment_size > 0 && !batch.payload.is_empty()).then_some((batch, segment_size.into()))
    }
}

#[cfg(test)]
mod tests {
    use etherparse::{IpHeaders, PacketBuilder, PacketBuilderStep, TcpOptionElement};

    use super::*;

    fn create_ip_builder() -> PacketBuilderStep<IpHeaders> {
        PacketBuilder::ethernet2([1; 6], [2; 6]).ipv4([10, 0, 0, 7], [100, 64, 0, 1], 64)
    }

    #[test]
    fn batch_is_split_into_valid_segments() {
        let mut bytes = vec![0; VIRTIO_HEADER_LEN];
        bytes[GSO_TYPE_OFFSET] = GSO_TYPE_TCPV4;
        bytes[GSO_SIZE_OFFSET..CSUM_START_OFFSET].copy_from_slice(&1000u16.to_ne_bytes());
        let payload: Vec<u8> = (0..2500).map(|index| (index % 251) as u8).collect();
        let builder = create_ip_builder().tcp(443, 1, u32::MAX - 499, 100).ack(1).psh().fin();
        let builder = builder.options(&[TcpOptionElement::Timestamp(1, 2)]).unwrap();
        builder.write(&mut bytes, &payload).unwrap();
        let packet = Packet::parse(&bytes).unwrap();
        assert_eq!(packet.count_traffic(), Traffic { packet_count: 3, wire_bytes: 2500 + 3 * 66 });

        let (mut header_fields, mut reassembled_payload) = (Vec::new(), Vec::new());
        packet.for_each_frame(&mut Vec::new(), |frame| {
            let frame = Packet::parse(frame).unwrap();
            assert!(frame.parse_batch().is_none());
            let TcpSegment { ip_header, tcp_header, payload } = frame.parse_tcp().unwrap();
            // RFC 1071: the one's complement sum of a valid header is all ones.
            let words =
                ip_header.slice().as_chunks().0.iter().map(|&word| u16::from_be_bytes(word));
            assert_eq!(words.map(u32::from).sum::<u32>() % 0xffff, 0);
            let flags = [tcp_header.psh(), tcp_header.fin()];
            header_fields.push((ip_header.total_len(), tcp_header.sequence_number(), flags));
            reassembled_payload.extend_from_slice(payload);
        });
        assert_eq!(
            header_fields,
            [(1052, u32::MAX - 499, [false; 2]), (1052, 500, [false; 2]), (552, 1500, [true; 2])]
        );
        assert_eq!(reassembled_payload, payload);
    }

    #[test]
    fn only_a_tcp_segment_without_data_or_syn_is_a_pure_ack() {
        let mut buffers = [(); 4].map(|()| vec![0; VIRTIO_HEADER_LEN]);
        let [ack, data, syn, datagram] = &mut buffers;
        create_ip_builder().tcp(443, 1, 0, 100).ack(1).write(ack, &[]).unwrap();
        create_ip_builder().tcp(443, 1, 0, 100).ack(1).write(data, &[0]).unwrap();
        create_ip_builder().tcp(443, 1, 0, 100).syn().write(syn, &[]).unwrap();
        create_ip_builder().udp(443, 1).write(datagram, &[]).unwrap();
        assert!(Packet::parse(&ack[..IP_OFFSET + 19]).is_none());
        let packets = buffers.map(|bytes| Packet::parse(&bytes).unwrap());
        let is_pure_ack =
            |packet: &Packet| packet.parse_segment_header().map(SegmentHeader::is_pure_ack);
        assert_eq!(
            packets.each_ref().map(is_pure_ack),
            [Some(true), Some(false), Some(false), None]
        );
        assert_eq!(packets[0].get_server_address(Side::Server), Ipv4Addr::new(10, 0, 0, 7));
    }
}
