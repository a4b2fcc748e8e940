//! What a socket sends and receives besides plain bytes: control messages, which are Go's `oob`
//! bytes with types, and the datagrams of a batch.

use std::net::{IpAddr, SocketAddr};
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::{io, iter};

use libc::{IP_PKTINFO, IPV6_PKTINFO, SCM_CREDENTIALS, SCM_RIGHTS, SOL_IP, SOL_IPV6, SOL_SOCKET};
use socket2::Domain;

use super::{Error, Result};

/// Something that is sent or received beside the data of a message.
///
/// Those of one write may take up to 4,096 bytes, as counted by [`space`](Self::space).
#[doc(alias("oob", "cmsg", "SocketControlMessage", "ancillary"))]
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum ControlMessage<'a> {
    /// Up to 253 descriptors, of which the peer on a Unix socket gets duplicates. They arrive in
    /// [`Received::fds`], never as this variant.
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
        HEADER.saturating_add(data_len.div_ceil(WORD).saturating_mul(WORD))
    }

    /// The room that `count` descriptors take in a buffer. Padding can leave room for one more.
    pub const fn space_for_fds(count: usize) -> usize {
        Self::space(count.saturating_mul(size_of::<RawFd>()))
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
        // Descriptors have an owner by now. A message that was cut short is `Other`.
        records(self.control)
            .filter(|record| !matches!(record, (SOL_SOCKET, SCM_RIGHTS | SCM_PIDFD, _)))
            .map(|(level, kind, data)| {
                typed(level, kind, data).unwrap_or(ControlMessage::Other { level, kind, data })
            })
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

/// A descriptor for the sending process, which `SO_PASSPIDFD` asks for.
pub(crate) const SCM_PIDFD: i32 = 4;

const WORD: usize = size_of::<usize>();
const HEADER: usize = size_of::<libc::cmsghdr>();
/// The most that one write takes, so that encoding needs no allocation.
const LIMIT: usize = 4096;

/// The control messages of one write.
///
/// Each record is a `cmsghdr` (a word of length, a level and a type), the data, and padding up to
/// a whole word. The kernel copies the buffer, so that needs no alignment of its own.
pub(crate) struct EncodedControl {
    bytes: [u8; LIMIT],
    len: usize,
}

impl EncodedControl {
    /// The descriptor numbers in it are good only while `messages` is borrowed.
    pub(crate) fn new(messages: &[ControlMessage<'_>], domain: Domain) -> Result<Self> {
        let unix_only = |message: &ControlMessage<'_>| {
            matches!(
                message,
                ControlMessage::Rights(_) | ControlMessage::Credentials(_)
            )
        };
        if domain != Domain::UNIX && messages.iter().any(unix_only) {
            // The kernel would drop them and report success.
            return Err(Error::invalid_input(
                "descriptors and credentials need a Unix socket",
            ));
        }
        let mut encoded = Self {
            bytes: [0; LIMIT],
            len: 0,
        };
        for &message in messages {
            encoded.push(message)?;
        }
        Ok(encoded)
    }

    pub(crate) fn as_bytes(&self) -> &[u8] {
        &self.bytes[..self.len]
    }

    fn push(&mut self, message: ControlMessage<'_>) -> Result<()> {
        match message {
            ControlMessage::Rights([]) => Ok(()),
            ControlMessage::Rights(fds) => {
                let numbers = fds.iter().map(|fd| fd.as_raw_fd().to_ne_bytes());
                self.record(SOL_SOCKET, SCM_RIGHTS, numbers)
            }
            ControlMessage::Credentials(Credentials { pid, uid, gid }) => self.record(
                SOL_SOCKET,
                SCM_CREDENTIALS,
                [pid, uid, gid].map(u32::to_ne_bytes),
            ),
            ControlMessage::PacketInfo(PacketInfo { ip, interface }) => {
                let interface = interface.to_ne_bytes();
                match ip.to_canonical() {
                    IpAddr::V4(ip) => {
                        self.record(SOL_IP, IP_PKTINFO, [interface, ip.octets(), [0; 4]])
                    }
                    IpAddr::V6(ip) => {
                        self.record(SOL_IPV6, IPV6_PKTINFO, [&ip.octets()[..], &interface])
                    }
                }
            }
            ControlMessage::Other {
                level: SOL_SOCKET,
                kind: SCM_RIGHTS,
                ..
            } => Err(Error::invalid_input(
                "descriptors must be sent as ControlMessage::Rights",
            )),
            ControlMessage::Other { level, kind, data } => self.record(level, kind, [data]),
        }
    }

    fn record(
        &mut self,
        level: i32,
        kind: i32,
        fields: impl IntoIterator<Item: AsRef<[u8]>> + Clone,
    ) -> Result<()> {
        let data_len = fields
            .clone()
            .into_iter()
            .map(|field| field.as_ref().len())
            .sum();
        let mut room = self.bytes[self.len..]
            .get_mut(..ControlMessage::space(data_len))
            .ok_or_else(|| Error::invalid_input("control messages take more than 4096 bytes"))?;
        self.len += room.len();
        let mut put = |bytes: &[u8]| io::Write::write_all(&mut room, bytes);
        put(&(HEADER + data_len).to_ne_bytes())?;
        put(&level.to_ne_bytes())?;
        put(&kind.to_ne_bytes())?;
        for field in fields {
            put(field.as_ref())?;
        }
        Ok(())
    }
}

/// The level, type and data of each record in what the kernel wrote.
pub(crate) fn records(mut bytes: &[u8]) -> impl Iterator<Item = (i32, i32, &[u8])> {
    iter::from_fn(move || {
        let mut rest = bytes;
        let data_len = usize::from_ne_bytes(take(&mut rest)?).checked_sub(HEADER)?;
        let level = i32::from_ne_bytes(take(&mut rest)?);
        let kind = i32::from_ne_bytes(take(&mut rest)?);
        bytes = bytes
            .get(ControlMessage::space(data_len)..)
            .unwrap_or_default();
        Some((level, kind, rest.get(..data_len)?))
    })
}

fn typed(level: i32, kind: i32, mut data: &[u8]) -> Option<ControlMessage<'static>> {
    let data = &mut data;
    Some(match (level, kind) {
        (SOL_SOCKET, SCM_CREDENTIALS) => ControlMessage::Credentials(Credentials {
            pid: u32::from_ne_bytes(take(data)?),
            uid: u32::from_ne_bytes(take(data)?),
            gid: u32::from_ne_bytes(take(data)?),
        }),
        (SOL_IP, IP_PKTINFO) => {
            let interface = u32::from_ne_bytes(take(data)?);
            let (_route, destination) = (take::<4>(data)?, take::<4>(data)?);
            ControlMessage::PacketInfo(PacketInfo {
                ip: destination.into(),
                interface,
            })
        }
        (SOL_IPV6, IPV6_PKTINFO) => ControlMessage::PacketInfo(PacketInfo {
            ip: IpAddr::from(take::<16>(data)?).to_canonical(),
            interface: u32::from_ne_bytes(take(data)?),
        }),
        _ => return None,
    })
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    bytes.split_off(..N)?.try_into().ok()
}

/// No UDP datagram is longer.
const LONGEST_DATAGRAM: usize = u16::MAX as usize;

/// A UDP datagram and its peer, for [`read_batch`](crate::net::UdpConn::read_batch) and
/// [`write_batch`](crate::net::UdpConn::write_batch). Its buffer is used again by each read.
#[doc(alias("Message", "mmsghdr"))]
#[derive(Clone, Debug)]
pub struct Datagram {
    pub(super) data: Vec<u8>,
    /// The most that a read puts in `data`, whose own capacity a clone would not keep.
    pub(super) capacity: usize,
    pub(super) addr: Option<SocketAddr>,
    pub(super) truncated: bool,
}

impl Datagram {
    /// One to send to `addr`, or with `None` to the peer of a connected socket. A read into it
    /// takes as many bytes as `data` has.
    pub fn new(data: impl Into<Vec<u8>>, addr: impl Into<Option<SocketAddr>>) -> Self {
        let data = data.into();
        Self {
            capacity: data.len(),
            data,
            addr: addr.into(),
            truncated: false,
        }
    }

    /// An empty one, into which a read puts up to `bytes`.
    pub fn with_capacity(bytes: usize) -> Self {
        let capacity = bytes.min(LONGEST_DATAGRAM);
        Self {
            capacity,
            ..Self::new(Vec::with_capacity(capacity), None)
        }
    }

    /// What was received, or is to be sent.
    pub fn data(&self) -> &[u8] {
        &self.data
    }

    /// The data, to turn a request into its reply in place.
    pub fn data_mut(&mut self) -> &mut Vec<u8> {
        &mut self.data
    }

    /// The sender after a read, and the destination of a write.
    pub fn addr(&self) -> Option<SocketAddr> {
        self.addr
    }

    /// Sets the destination.
    pub fn set_addr(&mut self, addr: impl Into<Option<SocketAddr>>) {
        self.addr = addr.into();
    }

    /// Whether the last read lost the end of the datagram, because the buffer was too small.
    pub fn is_truncated(&self) -> bool {
        self.truncated
    }
}
