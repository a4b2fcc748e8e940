//! DNS messages by hand, so that gonet is not checked against the library that it uses.

#![cfg_attr(not(feature = "dns"), allow(dead_code))]

use std::net::{IpAddr, SocketAddr};

pub(crate) const A: u16 = 1;
pub(crate) const NS: u16 = 2;
pub(crate) const CNAME: u16 = 5;
pub(crate) const PTR: u16 = 12;
pub(crate) const MX: u16 = 15;
pub(crate) const TXT: u16 = 16;
pub(crate) const AAAA: u16 = 28;
pub(crate) const SRV: u16 = 33;

pub(crate) const RESPONSE: u16 = 0x8000;
pub(crate) const TRUNCATED: u16 = 0x0200;
pub(crate) const RECURSION_DESIRED: u16 = 0x0100;
pub(crate) const RECURSION_AVAILABLE: u16 = 0x0080;
pub(crate) const AUTHENTIC_DATA: u16 = 0x0020;
pub(crate) const FORMERR: u16 = 1;
pub(crate) const SERVFAIL: u16 = 2;
pub(crate) const NXDOMAIN: u16 = 3;
pub(crate) const NOTIMP: u16 = 4;
pub(crate) const REFUSED: u16 = 5;

const HEADER_LEN: usize = 12;
const INTERNET: u16 = 1;

#[derive(Clone, Debug)]
pub(crate) struct Query {
    pub(crate) id: u16,
    pub(crate) flags: u16,
    /// With its final dot.
    pub(crate) name: String,
    pub(crate) kind: u16,
    /// The bytes after the question.
    pub(crate) additionals: Vec<u8>,
    pub(crate) over_tcp: bool,
    pub(crate) client: SocketAddr,
}

#[derive(Clone, Debug)]
pub(crate) struct Record {
    pub(crate) owner: String,
    pub(crate) kind: u16,
    pub(crate) data: Vec<u8>,
}

impl Query {
    pub(crate) fn parse(bytes: &[u8], over_tcp: bool, client: SocketAddr) -> Self {
        let word = |at: usize| u16::from_be_bytes([bytes[at], bytes[at + 1]]);
        let (mut name, mut at) = (String::new(), HEADER_LEN);
        while bytes[at] != 0 {
            let end = at + 1 + usize::from(bytes[at]);
            name = name + str::from_utf8(&bytes[at + 1..end]).unwrap() + ".";
            at = end;
        }
        Self {
            id: word(0),
            flags: word(2),
            name,
            kind: word(at + 1),
            additionals: bytes[at + 5..].to_vec(),
            over_tcp,
            client,
        }
    }

    /// The reply of a recursive server. `flags` include the response code.
    pub(crate) fn reply(&self, flags: u16, answers: &[Record]) -> Vec<u8> {
        self.message(RESPONSE | RECURSION_AVAILABLE | flags, answers)
    }

    pub(crate) fn message(&self, flags: u16, answers: &[Record]) -> Vec<u8> {
        let mut bytes = words(&[self.id, flags, 1, answers.len() as u16, 0, 0]);
        bytes.extend(name(&self.name));
        bytes.extend(words(&[self.kind, INTERNET]));
        for Record { owner, kind, data } in answers {
            // An owner that is the question's name is compressed, as every real server does.
            if *owner == self.name {
                bytes.extend([0xc0, HEADER_LEN as u8]);
            } else {
                bytes.extend(name(owner));
            }
            bytes.extend(words(&[*kind, INTERNET, 0, 60, data.len() as u16]));
            bytes.extend(data);
        }
        bytes
    }

    /// What a recursive server that knows only `zone` would say.
    pub(crate) fn reply_from(&self, zone: &[Record]) -> Vec<u8> {
        let mut answers = Vec::new();
        let mut wanted = name(&self.name);
        loop {
            let is_owned = |record: &&Record| name(&record.owner).eq_ignore_ascii_case(&wanted);
            let owned: Vec<_> = zone.iter().filter(is_owned).cloned().collect();
            match &owned[..] {
                [] => return self.reply(NXDOMAIN, &answers),
                [alias] if alias.kind == CNAME && self.kind != CNAME => {
                    wanted = alias.data.clone();
                    answers.push(alias.clone());
                }
                _ => {
                    answers.extend(owned.into_iter().filter(|record| record.kind == self.kind));
                    return self.reply(0, &answers);
                }
            }
        }
    }
}

pub(crate) fn record(owner: &str, kind: u16, data: Vec<u8>) -> Record {
    let owner = owner.to_owned();
    Record { owner, kind, data }
}

pub(crate) fn address(owner: &str, ip: &str) -> Record {
    match ip.parse().unwrap() {
        IpAddr::V4(ip) => record(owner, A, ip.octets().into()),
        IpAddr::V6(ip) => record(owner, AAAA, ip.octets().into()),
    }
}

/// A record whose data is some numbers and then a name: CNAME, NS, PTR, MX or SRV.
pub(crate) fn pointer(owner: &str, kind: u16, numbers: &[u16], target: &str) -> Record {
    record(owner, kind, [words(numbers), name(target)].concat())
}

pub(crate) fn text(owner: &str, strings: &[&str]) -> Record {
    record(owner, TXT, counted(strings.iter().copied()))
}

/// Puts a message's length before it, as on a stream.
pub(crate) fn framed(message: &[u8]) -> Vec<u8> {
    [&words(&[message.len() as u16]), message].concat()
}

fn name(text: &str) -> Vec<u8> {
    counted(
        text.split('.')
            .filter(|label| !label.is_empty())
            .chain([""]),
    )
}

fn counted<'a>(strings: impl Iterator<Item = &'a str>) -> Vec<u8> {
    let with_len = |string: &'a str| [string.len() as u8].into_iter().chain(string.bytes());
    strings.flat_map(with_len).collect()
}

fn words(numbers: &[u16]) -> Vec<u8> {
    numbers.iter().flat_map(|n| n.to_be_bytes()).collect()
}
