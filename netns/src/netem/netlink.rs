//! Traffic control requests over rtnetlink.
//!
//! `tc` cannot replace this: before iproute2 6.6 it has no `seed` option, and it reads the list of
//! all devices when it starts, which takes time proportional to the number of lanes.

use std::io;

use netlink_packet_core::{
    DefaultNla, Emitable, NLM_F_ACK, NLM_F_CREATE, NLM_F_ECHO, NLM_F_REPLACE, NLM_F_REQUEST,
    NetlinkMessage, NetlinkPayload, Nla,
};
use netlink_packet_route::RouteNetlinkMessage;
use netlink_packet_route::tc::{TcAttribute, TcHandle, TcMessage};
use netlink_sys::{Socket, SocketAddr};

use super::options::Options;

/// Filter priority 1 in the high half, and `ETH_P_ALL` in network order in the low half.
const FILTER_INFO: u32 = 1 << 16 | (libc::ETH_P_ALL as u16).to_be() as u32;

pub struct TcSocket(Socket);

impl TcSocket {
    /// Opens a socket in the calling thread's namespace.
    pub fn open() -> io::Result<TcSocket> {
        let socket = Socket::new(libc::NETLINK_ROUTE)?;
        socket.connect(&SocketAddr::new(0, 0))?;
        socket.set_cap_ack(true)?;
        Ok(TcSocket(socket))
    }

    /// `tc qdisc replace`. If `handle` differs from that of the existing qdisc, the kernel
    /// destroys that qdisc with its children and their packets.
    pub fn replace_qdisc(
        &self,
        device_index: u32,
        parent: TcHandle,
        handle: TcHandle,
        options: Options,
    ) -> io::Result<()> {
        let message = create_message(device_index, parent, handle, options);
        self.send_request(RouteNetlinkMessage::NewQdisc(message), 0).map(drop)
    }

    /// Replaces the root qdisc, and returns its `TCA_OPTIONS` as the kernel reports them.
    pub fn echo_root_qdisc(&self, device_index: u32, options: Options) -> io::Result<Vec<u8>> {
        let message = create_message(device_index, TcHandle::ROOT, TcHandle::new(1, 0), options);
        let reply = self.send_request(RouteNetlinkMessage::NewQdisc(message), NLM_F_ECHO)?;
        let Some(RouteNetlinkMessage::NewQdisc(qdisc)) = reply else {
            return Err(io::Error::other("the kernel did not echo the new qdisc"));
        };
        let reported_options = qdisc.attributes.iter().find_map(|attribute| match attribute {
            TcAttribute::Other(raw_attribute) if raw_attribute.kind() == libc::TCA_OPTIONS => {
                Some(raw_attribute.value().to_vec())
            }
            _ => None,
        });
        Ok(reported_options.unwrap_or_default())
    }

    /// `tc filter add`, for every protocol.
    pub fn add_filter(
        &self,
        device_index: u32,
        parent: TcHandle,
        options: Options,
    ) -> io::Result<()> {
        let mut message = create_message(device_index, parent, TcHandle::UNSPEC, options);
        message.header.info = FILTER_INFO;
        self.send_request(RouteNetlinkMessage::NewFilter(message), 0).map(drop)
    }

    /// Waits for the acknowledgement, and returns the last reply that preceded it.
    fn send_request(
        &self,
        message: RouteNetlinkMessage,
        extra_flags: u16,
    ) -> io::Result<Option<RouteNetlinkMessage>> {
        let (mut request, mut bytes) = (NetlinkMessage::from(message), Vec::new());
        request.header.flags =
            NLM_F_REQUEST | NLM_F_ACK | NLM_F_CREATE | NLM_F_REPLACE | extra_flags;
        request.emit(&mut bytes).map_err(io::Error::other)?;
        self.0.send(&bytes, 0)?;
        let mut reply = None;
        loop {
            let (datagram, _) = self.0.recv_from_full()?;
            match NetlinkMessage::deserialize(datagram).map_err(io::Error::other)?.payload {
                NetlinkPayload::Error(status) if status.is_ack() => return Ok(reply),
                NetlinkPayload::Error(status) => return Err(status.into()),
                NetlinkPayload::InnerMessage(message) => reply = Some(message),
                _ => {}
            }
        }
    }
}

fn create_message(
    device_index: u32,
    parent: TcHandle,
    handle: TcHandle,
    options: Options,
) -> TcMessage {
    let mut message = TcMessage::with_index(device_index as i32);
    (message.header.parent, message.header.handle) = (parent, handle);
    message.attributes = vec![
        TcAttribute::Kind(options.kind.into()),
        TcAttribute::Other(DefaultNla::new(libc::TCA_OPTIONS, options.bytes)),
    ];
    message
}
