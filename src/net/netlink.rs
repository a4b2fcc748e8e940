//! Asking the kernel's routing socket a question, in the format of rtnetlink(7).
//!
//! The kernel writes each part of an answer during the call that asks for or reads it, so nothing
//! here waits, and the socket needs no poller.

use std::io::{self, Read};
use std::iter;

use socket2::{Domain, Protocol, Socket, Type};

/// Messages and attributes start at multiples of this.
const ALIGN: usize = 4;
const MESSAGE_HEADER_LEN: usize = size_of::<libc::nlmsghdr>();
const ATTRIBUTE_HEADER_LEN: usize = 4;
/// Twice the most that the kernel puts in one datagram.
const DATAGRAM_LEN: usize = 64 << 10;
/// How often a table is read before one that changed meanwhile is accepted.
const DUMP_TRIES: usize = 5;

/// The payloads of the messages that answer a request.
#[derive(Default)]
struct NetlinkReply {
    records: Vec<Vec<u8>>,
    /// The table changed while it was read, so records may be missing or repeated.
    torn: bool,
}

/// Every record of the table that `kind` asks for. Each starts with `header_len` fixed bytes.
pub(super) fn dump(kind: u16, header_len: usize) -> io::Result<Vec<Vec<u8>>> {
    let read = || ask(kind, libc::NLM_F_DUMP, &vec![0; header_len]);
    let mut answer = read()?;
    for _ in 1..DUMP_TRIES {
        if !answer.torn {
            break;
        }
        answer = read()?;
    }
    Ok(answer.records)
}

/// The record that `query` picks from the table that `kind` asks for.
pub(super) fn get(kind: u16, query: &[u8]) -> io::Result<Option<Vec<u8>>> {
    match ask(kind, 0, query) {
        Ok(mut answer) => Ok(answer.records.pop()),
        Err(error) if error.raw_os_error() == Some(libc::ENODEV) => Ok(None),
        Err(error) => Err(error),
    }
}

fn ask(kind: u16, flags: i32, payload: &[u8]) -> io::Result<NetlinkReply> {
    crate::runtime::sim::refuse("network interfaces")?;
    let route = Protocol::from(libc::NETLINK_ROUTE);
    let mut socket = Socket::new(Domain::from(libc::AF_NETLINK), Type::RAW, Some(route))?;
    socket.send(&request(kind, flags, payload))?;

    let mut answer = NetlinkReply::default();
    let mut datagram = vec![0; DATAGRAM_LEN];
    loop {
        let len = match socket.read(&mut datagram) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            result => result?,
        };
        for (kind, flags, payload) in messages(&datagram[..len]) {
            answer.torn |= flags & libc::NLM_F_DUMP_INTR != 0;
            if matches!(kind, libc::NLMSG_DONE | libc::NLMSG_ERROR) {
                return match field(payload, 0).map_or(0, i32::from_ne_bytes) {
                    0 => Ok(answer),
                    negated => Err(io::Error::from_raw_os_error(-negated)),
                };
            }
            answer.records.push(payload.to_vec());
            if flags & libc::NLM_F_MULTI == 0 {
                return Ok(answer);
            }
        }
    }
}

fn request(kind: u16, flags: i32, payload: &[u8]) -> Vec<u8> {
    let len = (MESSAGE_HEADER_LEN + payload.len()) as u32;
    let flags = (libc::NLM_F_REQUEST | flags) as u16;
    // A socket that asks once has no use for a sequence number or a port id.
    let ids = [0; 8];
    [
        &len.to_ne_bytes()[..],
        &kind.to_ne_bytes(),
        &flags.to_ne_bytes(),
        &ids,
        payload,
    ]
    .concat()
}

/// The kind, flags and payload of each message in `datagram`.
fn messages(mut datagram: &[u8]) -> impl Iterator<Item = (i32, i32, &[u8])> {
    iter::from_fn(move || {
        let len = u32::from_ne_bytes(field(datagram, 0)?) as usize;
        let kind = u16::from_ne_bytes(field(datagram, 4)?);
        let flags = u16::from_ne_bytes(field(datagram, 6)?);
        let payload = take(&mut datagram, MESSAGE_HEADER_LEN, len)?;
        Some((kind.into(), flags.into(), payload))
    })
}

/// The value of the attribute `wanted` among `attributes`.
pub(super) fn attribute(mut attributes: &[u8], wanted: u16) -> Option<&[u8]> {
    loop {
        let len = u16::from_ne_bytes(field(attributes, 0)?);
        let kind = u16::from_ne_bytes(field(attributes, 2)?);
        let value = take(&mut attributes, ATTRIBUTE_HEADER_LEN, len.into())?;
        if kind == wanted {
            return Some(value);
        }
    }
}

/// Adds an attribute with a short value to `query`.
pub(super) fn push_attribute(query: &mut Vec<u8>, kind: u16, value: &[u8]) {
    query.extend(((ATTRIBUTE_HEADER_LEN + value.len()) as u16).to_ne_bytes());
    query.extend(kind.to_ne_bytes());
    query.extend(value);
    query.resize(query.len().next_multiple_of(ALIGN), 0);
}

/// The `N` bytes at `offset`.
pub(super) fn field<const N: usize>(bytes: &[u8], offset: usize) -> Option<[u8; N]> {
    bytes.get(offset..)?.first_chunk().copied()
}

/// Moves `bytes` past an item of `len` bytes, and returns what follows the item's header.
fn take<'a>(bytes: &mut &'a [u8], header_len: usize, len: usize) -> Option<&'a [u8]> {
    let body = bytes.get(header_len..len)?;
    *bytes = bytes.get(len.next_multiple_of(ALIGN)..).unwrap_or_default();
    Some(body)
}
