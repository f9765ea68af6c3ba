//! A packet socket on one device of the link's namespace.
//!
//! It receives through a shared ring, so polling needs no system call, and its capacity does
//! not depend on `rmem_max`, which an unprivileged user cannot raise.

use std::num::NonZeroUsize;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, SystemTime};
use std::{io, mem, slice};

use libc::{c_int, c_void, tpacket2_hdr};
use nix::errno::Errno;
use nix::net::if_::if_nametoindex;
use nix::sys::mman::{MapFlags, ProtFlags, mmap, munmap};
use nix::sys::socket::{AddressFamily, MsgFlags, SockFlag, SockType, send, socket};

use super::packet::{Packet, VIRTIO_HEADER_LEN};

const BLOCK_SIZE: usize = 1 << 20;
/// Space for the ring's slot header and the frame's link-layer headers.
const SLOT_OVERHEAD: usize = 128;

pub struct PacketSocket {
    socket: OwnedFd,
    ring: NonNull<c_void>,
    block_count: usize,
    slot_size: usize,
    slots_per_block: usize,
    next_slot_index: usize,
    drop_count: u64,
    segment_buffer: Vec<u8>,
}

// SAFETY: the mapping belongs to this value alone, and no pointer into it outlives a method call.
unsafe impl Send for PacketSocket {}

impl PacketSocket {
    /// Opens `device`, in the calling thread's namespace, with a ring for `slot_count` IP packets
    /// of up to `max_packet_bytes`.
    pub fn open(
        device: &str,
        max_packet_bytes: usize,
        slot_count: usize,
    ) -> io::Result<PacketSocket> {
        let flags = SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK;
        let socket = socket(AddressFamily::Packet, SockType::Raw, flags, None)?;
        let slot_size = (max_packet_bytes + SLOT_OVERHEAD).next_multiple_of(64);
        let slots_per_block = BLOCK_SIZE / slot_size;
        let block_count = slot_count.div_ceil(slots_per_block);
        let layout = libc::tpacket_req {
            tp_block_size: BLOCK_SIZE as u32,
            tp_block_nr: block_count as u32,
            tp_frame_size: slot_size as u32,
            tp_frame_nr: (block_count * slots_per_block) as u32,
        };
        set_option(&socket, libc::PACKET_VERSION, &(libc::tpacket_versions::TPACKET_V2 as c_int))?;
        set_option::<c_int>(&socket, libc::PACKET_VNET_HDR, &1)?;
        set_option::<c_int>(&socket, libc::PACKET_QDISC_BYPASS, &1)?;
        set_option(&socket, libc::PACKET_RX_RING, &layout)?;
        bind_to_ipv4(&socket, if_nametoindex(device)?)?;
        let length = NonZeroUsize::new(block_count * BLOCK_SIZE).ok_or(Errno::EINVAL)?;
        let protection = ProtFlags::PROT_READ | ProtFlags::PROT_WRITE;
        // SAFETY: a new mapping at an address of the kernel's choice aliases nothing.
        let ring = unsafe { mmap(None, length, protection, MapFlags::MAP_SHARED, &socket, 0)? };
        Ok(PacketSocket {
            socket,
            ring,
            block_count,
            slot_size,
            slots_per_block,
            next_slot_index: 0,
            drop_count: 0,
            segment_buffer: Vec::new(),
        })
    }

    /// The next packet, with the time at which the kernel received it.
    pub fn receive(&mut self) -> Option<(Packet, SystemTime)> {
        loop {
            let offset = self.next_slot_index / self.slots_per_block * BLOCK_SIZE
                + self.next_slot_index % self.slots_per_block * self.slot_size;
            // SAFETY: `next_slot_index` is a slot of the mapping, and a slot starts with an aligned
            // status word that both the kernel and this code access atomically.
            let (slot, status) = unsafe {
                let slot = self.ring.cast::<u8>().add(offset);
                (slot, AtomicU32::from_ptr(slot.cast().as_ptr()))
            };
            if status.load(Ordering::Acquire) & libc::TP_STATUS_USER == 0 {
                return None;
            }
            // SAFETY: the kernel has filled the slot, and does not write it until the status is
            // reset.
            let (header, bytes) = unsafe {
                (
                    slot.cast::<tpacket2_hdr>().read(),
                    slice::from_raw_parts(slot.as_ptr(), self.slot_size),
                )
            };
            let start = usize::from(header.tp_mac);
            let packet = bytes
                .get(start - VIRTIO_HEADER_LEN..start + header.tp_len as usize)
                .and_then(Packet::parse);
            status.store(libc::TP_STATUS_KERNEL, Ordering::Release);
            self.next_slot_index =
                (self.next_slot_index + 1) % (self.block_count * self.slots_per_block);
            match packet {
                Some(packet) => {
                    let timestamp = Duration::new(header.tp_sec.into(), header.tp_nsec);
                    return Some((packet, SystemTime::UNIX_EPOCH + timestamp));
                }
                None => self.drop_count += 1,
            }
        }
    }

    /// Sends `packet` to the host on this device, whose TCP processes it before this returns.
    /// With `has_offload` a batch arrives whole, as after GRO, and otherwise as separate frames.
    pub fn send(&mut self, packet: &Packet, has_offload: bool) {
        let mut send_frame = |frame: &[u8]| {
            self.drop_count +=
                u64::from(send(self.socket.as_raw_fd(), frame, MsgFlags::empty()).is_err());
        };
        match has_offload {
            true => send_frame(packet.as_bytes()),
            false => packet.for_each_frame(&mut self.segment_buffer, send_frame),
        }
    }

    /// The cumulative count of packets that overflowed the ring, or could not be parsed or sent.
    pub fn read_drop_count(&mut self) -> io::Result<u64> {
        let mut stats = libc::tpacket_stats { tp_packets: 0, tp_drops: 0 };
        let mut length = size_of_val(&stats) as libc::socklen_t;
        // SAFETY: the pointer and the length describe `stats`.
        Errno::result(unsafe {
            libc::getsockopt(
                self.socket.as_raw_fd(),
                libc::SOL_PACKET,
                libc::PACKET_STATISTICS,
                (&raw mut stats).cast(),
                &mut length,
            )
        })?;
        self.drop_count += u64::from(stats.tp_drops);
        Ok(self.drop_count)
    }
}

impl AsFd for PacketSocket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

impl Drop for PacketSocket {
    fn drop(&mut self) {
        // SAFETY: this is the mapping that `open` made, and nothing points into it any more.
        let _ = unsafe { munmap(self.ring, self.block_count * BLOCK_SIZE) };
    }
}

fn set_option<T>(socket: &OwnedFd, name: c_int, value: &T) -> nix::Result<()> {
    let length = size_of::<T>() as libc::socklen_t;
    // SAFETY: the pointer and the length describe `value`.
    let return_code = unsafe {
        libc::setsockopt(
            socket.as_raw_fd(),
            libc::SOL_PACKET,
            name,
            (&raw const *value).cast(),
            length,
        )
    };
    Errno::result(return_code).map(drop)
}

/// Bound to one protocol, a packet socket does not see the frames that it sends itself.
fn bind_to_ipv4(socket: &OwnedFd, device_index: u32) -> nix::Result<()> {
    // SAFETY: `sockaddr_ll` is plain integers, and the pointer and the length describe it.
    let return_code = unsafe {
        let mut address: libc::sockaddr_ll = mem::zeroed();
        address.sll_family = libc::AF_PACKET as u16;
        address.sll_protocol = (libc::ETH_P_IP as u16).to_be();
        address.sll_ifindex = device_index as c_int;
        libc::bind(
            socket.as_raw_fd(),
            (&raw const address).cast(),
            size_of_val(&address) as libc::socklen_t,
        )
    };
    Errno::result(return_code).map(drop)
}
