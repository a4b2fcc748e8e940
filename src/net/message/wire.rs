//! Control messages as bytes.
//!
//! Each record is a `cmsghdr` (a word of length, a level and a type), the data, and padding up to
//! a whole word. The kernel copies the buffer, so that needs no alignment of its own.

use std::io::{self, ErrorKind};
use std::iter;
use std::net::IpAddr;
use std::os::fd::AsRawFd;

use libc::{IP_PKTINFO, IPV6_PKTINFO, SCM_CREDENTIALS, SCM_RIGHTS, SOL_IP, SOL_IPV6, SOL_SOCKET};
use socket2::Domain;

use super::{ControlMessage, Credentials, PacketInfo};

/// A descriptor for the sending process, which `SO_PASSPIDFD` asks for.
pub(crate) const SCM_PIDFD: i32 = 4;

const WORD: usize = size_of::<usize>();
const HEADER: usize = size_of::<libc::cmsghdr>();
/// The most that one write takes, so that encoding needs no allocation.
const LIMIT: usize = 4096;

pub(super) const fn space(data_len: usize) -> usize {
    HEADER.saturating_add(data_len.div_ceil(WORD).saturating_mul(WORD))
}

/// The control messages of one write.
pub(crate) struct Encoded {
    bytes: [u8; LIMIT],
    len: usize,
}

impl Encoded {
    /// The descriptor numbers in it are good only while `messages` is borrowed.
    pub(crate) fn new(messages: &[ControlMessage<'_>], domain: Domain) -> io::Result<Self> {
        let unix_only = |message: &ControlMessage<'_>| {
            matches!(
                message,
                ControlMessage::Rights(_) | ControlMessage::Credentials(_)
            )
        };
        if domain != Domain::UNIX && messages.iter().any(unix_only) {
            // The kernel would drop them and report success.
            return Err(invalid("descriptors and credentials need a Unix socket"));
        }
        let mut encoded = Self {
            bytes: [0; LIMIT],
            len: 0,
        };
        messages
            .iter()
            .try_for_each(|&message| encoded.push(message))?;
        Ok(encoded)
    }

    pub(crate) fn as_bytes(&self) -> &[u8] {
        &self.bytes[..self.len]
    }

    fn push(&mut self, message: ControlMessage<'_>) -> io::Result<()> {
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
            } => Err(invalid(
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
    ) -> io::Result<()> {
        let data_len = fields
            .clone()
            .into_iter()
            .map(|field| field.as_ref().len())
            .sum();
        let mut room = self.bytes[self.len..]
            .get_mut(..space(data_len))
            .ok_or_else(|| invalid("control messages take more than 4096 bytes"))?;
        self.len += room.len();
        let mut put = |bytes: &[u8]| io::Write::write_all(&mut room, bytes);
        put(&(HEADER + data_len).to_ne_bytes())?;
        put(&level.to_ne_bytes())?;
        put(&kind.to_ne_bytes())?;
        fields.into_iter().try_for_each(|field| put(field.as_ref()))
    }
}

fn invalid(reason: &'static str) -> io::Error {
    io::Error::new(ErrorKind::InvalidInput, reason)
}

/// The level, type and data of each record in what the kernel wrote.
pub(crate) fn records(mut bytes: &[u8]) -> impl Iterator<Item = (i32, i32, &[u8])> {
    iter::from_fn(move || {
        let mut rest = bytes;
        let data_len = usize::from_ne_bytes(take(&mut rest)?).checked_sub(HEADER)?;
        let level = i32::from_ne_bytes(take(&mut rest)?);
        let kind = i32::from_ne_bytes(take(&mut rest)?);
        bytes = bytes.get(space(data_len)..).unwrap_or_default();
        Some((level, kind, rest.get(..data_len)?))
    })
}

/// Leaves out descriptors, which have an owner by now. A message that was cut short is `Other`.
pub(super) fn decode(bytes: &[u8]) -> impl Iterator<Item = ControlMessage<'_>> {
    records(bytes)
        .filter(|record| !matches!(record, (SOL_SOCKET, SCM_RIGHTS | SCM_PIDFD, _)))
        .map(|(level, kind, data)| {
            typed(level, kind, data).unwrap_or(ControlMessage::Other { level, kind, data })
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
