//! The kinds of control message.

use std::net::IpAddr;
use std::os::fd::{BorrowedFd, RawFd};

use super::wire;

/// Something that is sent or received beside the data of a message.
///
/// Those of one write may take up to 4,096 bytes, as counted by [`space`](Self::space).
#[doc(alias("oob", "cmsg", "SocketControlMessage", "ancillary"))]
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum ControlMessage<'a> {
    /// Up to 253 descriptors, of which the peer on a Unix socket gets duplicates. They arrive in
    /// [`Received::fds`](super::Received::fds), never as this variant.
    #[doc(alias("UnixRights", "SCM_RIGHTS"))]
    Rights(&'a [BorrowedFd<'a>]),
    /// Who sent a message on a Unix socket. It arrives after
    /// [`set_receive_credentials`](crate::net::UnixConn::set_receive_credentials). Only a
    /// privileged process can send any but its own.
    #[doc(alias("UnixCredentials", "SCM_CREDENTIALS"))]
    Credentials(Credentials),
    /// The local end of a datagram. It arrives after
    /// [`set_receive_packet_info`](crate::net::UdpConn::set_receive_packet_info).
    #[doc(alias("IP_PKTINFO", "IPV6_PKTINFO"))]
    PacketInfo(PacketInfo),
    /// Any other, in the kernel's format. A write refuses `SCM_RIGHTS` in this form, since a
    /// number does not show that the descriptor is owned by the caller.
    ///
    /// A message that arrives in this form may get a variant of its own in a later release.
    Other {
        /// The protocol, such as `SOL_UDP`.
        level: i32,
        /// The type within that protocol, such as `UDP_SEGMENT`.
        kind: i32,
        /// What follows the header.
        data: &'a [u8],
    },
}

impl ControlMessage<'_> {
    /// The room that a control message with `data_len` bytes of data takes in a buffer. For
    /// several, add theirs up.
    #[doc(alias("CmsgSpace", "CMSG_SPACE"))]
    pub const fn space(data_len: usize) -> usize {
        wire::space(data_len)
    }

    /// The room that `count` descriptors take in a buffer. Padding can leave room for one more.
    pub const fn space_for_fds(count: usize) -> usize {
        wire::space(count.saturating_mul(size_of::<RawFd>()))
    }
}

/// A process and its owner, as verified by the kernel.
#[doc(alias("Ucred", "ucred"))]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Credentials {
    /// The process id, or 0 for a process outside this one's PID namespace.
    pub pid: u32,
    /// The user id.
    pub uid: u32,
    /// The group id.
    pub gid: u32,
}

/// The local end of a datagram, which a socket that is bound to the wildcard cannot otherwise tell.
///
/// To reply from the address that the request was sent to, pass the request's to
/// [`UdpConn::write_reply`](crate::net::UdpConn::write_reply). Sending it back as it is forces the
/// reply out of the interface that the request came in by, which may not lead to the client.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PacketInfo {
    /// The destination of a datagram that was received, or the source of one to send.
    pub ip: IpAddr,
    /// The index of the interface that it came in by or is to leave by. To send, 0 means any.
    pub interface: u32,
}
