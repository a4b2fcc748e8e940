//! `Received`: everything that one `read_msg` took from a socket.

use std::os::fd::OwnedFd;

use super::{ControlMessage, PacketInfo, wire};

/// What a `read_msg` got. `A` is the socket's kind of address, and `'a` borrows the control buffer.
///
/// It owns the descriptors that came, so those that nobody takes are closed with it.
#[derive(Debug)]
#[non_exhaustive]
pub struct Received<'a, A> {
    /// How many bytes were put in the data buffer.
    pub len: usize,
    /// The sender.
    pub from: A,
    /// The descriptors that were passed, in order. Each is close-on-exec.
    #[doc(alias = "ParseUnixRights")]
    pub fds: Vec<OwnedFd>,
    /// A descriptor for the sending process, if the socket has `SO_PASSPIDFD` set.
    pub pidfd: Option<OwnedFd>,
    /// Whether data was lost because it did not fit.
    #[doc(alias = "MSG_TRUNC")]
    pub truncated: bool,
    /// Whether control messages were lost, because they did not fit or the process had no
    /// descriptors to spare. The descriptors among them have been closed.
    #[doc(alias = "MSG_CTRUNC")]
    pub control_truncated: bool,
    pub(crate) control: &'a [u8],
}

impl<'a, A> Received<'a, A> {
    /// The control messages other than descriptors.
    #[doc(alias = "ParseSocketControlMessage")]
    pub fn control_messages(&self) -> impl Iterator<Item = ControlMessage<'a>> + use<'a, A> {
        wire::decode(self.control)
    }

    /// Where the datagram was sent to, if the socket had
    /// [`set_receive_packet_info`](crate::net::UdpConn::set_receive_packet_info) on and the control
    /// buffer had room.
    pub fn packet_info(&self) -> Option<PacketInfo> {
        self.control_messages().find_map(|message| match message {
            ControlMessage::PacketInfo(info) => Some(info),
            _ => None,
        })
    }

    /// How many bytes of the control buffer were used.
    #[doc(alias = "oobn")]
    pub fn control_len(&self) -> usize {
        self.control.len()
    }
}
