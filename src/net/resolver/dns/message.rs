//! Queries and replies: as bytes, and on their way to and from a server.
//!
//! Only the records that answer the question are decoded, so damage to any other does no harm.

use std::collections::HashMap;
use std::io::{ErrorKind, Read};
use std::net::IpAddr;
use std::time::Duration;

use domain::base::iana::{Class, OptRcode, Rcode};
use domain::base::name::{Label, ToLabelIter};
use domain::base::{Message, MessageBuilder, Name, ParsedRecord, Question, Rtype};
use domain::dep::octseq::Array;
use domain::rdata;

use crate::context::Context;
use crate::net::{Cause, DialFn, DynConn, Error, Mx, Result, Srv};
use crate::runtime::prepare_timers;

/// The most that crosses any IPv6 link in one piece.
const MAX_DATAGRAM: u16 = 1232;
/// Room for a header, the longest name and an EDNS0 record.
const MAX_QUERY: usize = 512;
const MAX_NAME: usize = 255;

/// Why a query brought no answer, in Go's words.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub(super) enum Fault {
    #[error("cannot marshal DNS message")]
    Unencodable,
    #[error("cannot unmarshal DNS message")]
    Undecodable,
    #[error("invalid DNS response")]
    Mismatched,
    #[error("lame referral")]
    LameReferral,
    /// FORMERR or NOTIMP, which is what a server that predates EDNS0 says to it.
    #[error("server misbehaving")]
    NotUnderstood,
    #[error("server misbehaving")]
    Refused,
    #[error("server misbehaving")]
    ServerFailure,
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        Self::other(fault)
    }
}

pub(super) struct Request {
    id: u16,
    question: Question<Name<Array<MAX_NAME>>>,
    bytes: Vec<u8>,
}

struct Reply {
    is_truncated: bool,
    answer: std::result::Result<Answer, Fault>,
}

pub(super) enum Answer {
    /// At least one, all of the type that was asked for.
    Records(Vec<Record>),
    /// The name has no record of that type.
    NoData,
    /// NXDOMAIN: the name has no record of any type.
    NoSuchName,
}

pub(super) struct Record {
    /// The name that was asked for, or the last in its chain of aliases.
    pub(super) owner: String,
    pub(super) data: RecordData,
}

pub(super) enum RecordData {
    Address(IpAddr),
    /// The target of a CNAME, NS or PTR record.
    Name(String),
    Mx(Mx),
    Srv(Srv),
    Text(String),
}

type RawRecord<'a> = ParsedRecord<'a, [u8]>;

impl Request {
    pub(super) fn new(name: &str, kind: Rtype, edns0: bool, trust_ad: bool) -> Result<Self> {
        let name = Name::from_chars(name.chars()).map_err(|_| Fault::Unencodable)?;
        // From the kernel's generator: an id that could be predicted would let replies be forged.
        let mut id = [0; 2];
        getrandom::fill(&mut id).map_err(|error| Error::other(error.to_string()))?;
        let (id, question) = (u16::from_ne_bytes(id), Question::new_in(name, kind));

        let encode = || {
            let mut message = MessageBuilder::from_target(Array::<MAX_QUERY>::new()).ok()?;
            message.header_mut().set_id(id);
            message.header_mut().set_rd(true);
            message.header_mut().set_ad(trust_ad);
            let mut message = message.question();
            message.push(&question).ok()?;
            let mut message = message.additional();
            if edns0 {
                let added = message.opt(|opt| {
                    opt.set_udp_payload_size(MAX_DATAGRAM);
                    Ok(())
                });
                added.ok()?;
            }
            Some(message.as_slice().to_vec())
        };
        let bytes = encode().ok_or(Fault::Unencodable)?;
        Ok(Self {
            id,
            question,
            bytes,
        })
    }

    /// Fails unless `bytes` are a reply to this very request.
    fn accept(&self, bytes: &[u8]) -> std::result::Result<Reply, Fault> {
        let message = Message::from_slice(bytes).map_err(|_| Fault::Undecodable)?;
        let header = message.header();
        let repeats_question = match message.first_question() {
            Some(question) => message.header_counts().qdcount() == 1 && question == self.question,
            // A server that turns a query down may send only a header, which can forge no record.
            None if !matches!(header.rcode(), Rcode::NOERROR | Rcode::NXDOMAIN) => true,
            None => return Err(Fault::Undecodable),
        };
        if !(header.qr() && header.id() == self.id && repeats_question) {
            return Err(Fault::Mismatched);
        }
        Ok(Reply {
            is_truncated: header.tc(),
            answer: self.read_answer(message),
        })
    }

    /// Damage after the answer section is tolerated, since home routers are known to cause it.
    fn read_answer(&self, message: &Message<[u8]>) -> std::result::Result<Answer, Fault> {
        match message.opt_rcode() {
            OptRcode::NOERROR => {}
            OptRcode::NXDOMAIN => return Ok(Answer::NoSuchName),
            OptRcode::FORMERR | OptRcode::NOTIMP => return Err(Fault::NotUnderstood),
            OptRcode::SERVFAIL => return Err(Fault::ServerFailure),
            _ => return Err(Fault::Refused),
        }
        let (header, counts) = (message.header(), message.header_counts());
        if counts.ancount() == 0 && counts.arcount() == 0 && !(header.aa() || header.ra()) {
            return Err(Fault::LameReferral);
        }
        let section = message.answer().and_then(Iterator::collect);
        let mut section: Vec<RawRecord<'_>> = section.map_err(|_| Fault::Undecodable)?;
        section.retain(|record| record.class() == Class::IN);

        let (name, kind) = (to_text(self.question.qname()), self.question.qtype());
        let owner = match kind {
            Rtype::CNAME => name,
            _ => follow_aliases(name, &section)?,
        };
        section.retain(|r| r.rtype() == kind && to_text(&r.owner()).eq_ignore_ascii_case(&owner));
        let records: Vec<_> = section.iter().filter_map(decode).collect();
        match (&section[..], &records[..]) {
            ([], _) => Ok(Answer::NoData),
            (_, []) => Err(Fault::Undecodable),
            _ => Ok(Answer::Records(records)),
        }
    }
}

/// The end of the chain of aliases that starts at `name`, in whatever order they are listed.
fn follow_aliases(
    mut name: String,
    section: &[RawRecord<'_>],
) -> std::result::Result<String, Fault> {
    let aliases = section.iter().filter(|r| r.rtype() == Rtype::CNAME);
    let mut aliases: HashMap<_, _> = aliases
        .map(|alias| (to_text(&alias.owner()).to_ascii_lowercase(), alias))
        .collect();
    // Each is used once, so a loop of aliases ends.
    while let Some(alias) = aliases.remove(&name.to_ascii_lowercase()) {
        match decode(alias).map(|record| record.data) {
            Some(RecordData::Name(target)) => name = target,
            _ => return Err(Fault::Undecodable),
        }
    }
    Ok(name)
}

/// `None` if the data is malformed.
fn decode(record: &RawRecord<'_>) -> Option<Record> {
    macro_rules! parse {
        ($data:ty) => {
            record.to_record::<$data>().ok()??.into_data()
        };
    }
    let data = match record.rtype() {
        Rtype::A => RecordData::Address(parse!(rdata::A).addr().into()),
        Rtype::AAAA => RecordData::Address(parse!(rdata::Aaaa).addr().into()),
        Rtype::CNAME => RecordData::Name(to_text(parse!(rdata::Cname<_>).cname())),
        Rtype::NS => RecordData::Name(to_text(parse!(rdata::Ns<_>).nsdname())),
        Rtype::PTR => RecordData::Name(to_text(parse!(rdata::Ptr<_>).ptrdname())),
        Rtype::MX => {
            let mx = parse!(rdata::Mx<_>);
            RecordData::Mx(Mx {
                host: to_text(mx.exchange()),
                pref: mx.preference(),
            })
        }
        Rtype::SRV => {
            let srv = parse!(rdata::Srv<_>);
            RecordData::Srv(Srv {
                target: to_text(srv.target()),
                port: srv.port(),
                priority: srv.priority(),
                weight: srv.weight(),
            })
        }
        Rtype::TXT => {
            let bytes: Vec<_> = parse!(rdata::Txt<_>).iter().flatten().copied().collect();
            RecordData::Text(String::from_utf8_lossy(&bytes).into_owned())
        }
        _ => return None,
    };
    let owner = to_text(&record.owner());
    Some(Record { owner, data })
}

/// With the final dot. A dot or an unprintable byte inside a label is escaped.
fn to_text(name: &impl ToLabelIter) -> String {
    let labels = name.iter_labels().filter(|label| !label.is_root());
    labels.map(Label::to_string).collect::<Vec<_>>().join(".") + "."
}

/// The name that has the PTR records of `ip`.
pub(super) fn reverse_name(ip: IpAddr) -> String {
    let name = Name::<Array<MAX_NAME>>::reverse_from_addr(ip);
    to_text(&name.expect("the longest has 74 bytes"))
}

/// One question to one server.
pub(super) struct Exchange<'a> {
    pub(super) dial: &'a DialFn,
    pub(super) server: &'a str,
    /// For UDP and for TCP, each.
    pub(super) timeout: Duration,
    pub(super) use_tcp: bool,
}

impl Exchange<'_> {
    pub(super) fn ask(&self, ctx: &Context, request: &Request) -> Result<Answer> {
        if !self.use_tcp {
            let reply = self.ask_over("udp", ctx, request)?;
            if !reply.is_truncated {
                return Ok(reply.answer?);
            }
        }
        // There is no third way, so even a truncated reply has to do.
        Ok(self.ask_over("tcp", ctx, request)?.answer?)
    }

    fn ask_over(&self, network: &str, ctx: &Context, request: &Request) -> Result<Reply> {
        prepare_timers()?;
        let (ctx, cancel) = ctx.with_timeout(self.timeout);
        let reply = ctx.run(|| {
            let conn = self.dial.dial(&ctx, network, self.server)?;
            // For a user's conn that `run` cannot interrupt. It is no fault to lack deadlines.
            _ = conn.set_deadline(ctx.deadline());
            let reply = match conn.local_addr().network() {
                "udp" | "unixgram" | "unixpacket" => over_datagrams(&conn, request),
                _ => over_stream(&conn, request),
            };
            _ = conn.close();
            reply
        });
        cancel.cancel();
        reply
    }
}

fn over_datagrams(conn: &DynConn, request: &Request) -> Result<Reply> {
    conn.write(&request.bytes)?;
    // The spare byte shows that a datagram was too long.
    let mut buf = [0; MAX_DATAGRAM as usize + 1];
    loop {
        let len = conn.read(&mut buf)?;
        if len == 0 && conn.local_addr().network() == "unixpacket" {
            return Err(Cause::UnexpectedEof.into());
        }
        // Anyone can send a datagram, so one that is not the reply must not end the wait.
        if let Ok(mut reply) = request.accept(&buf[..len]) {
            reply.is_truncated |= len == buf.len();
            return Ok(reply);
        }
    }
}

fn over_stream(conn: &DynConn, request: &Request) -> Result<Reply> {
    // One write, since some servers expect the length and the message in one segment.
    let len = u16::try_from(request.bytes.len()).map_err(Error::other)?;
    conn.write(&[&len.to_be_bytes(), &request.bytes[..]].concat())?;

    let mut len = [0; 2];
    fill(conn, &mut len)?;
    let mut message = vec![0; u16::from_be_bytes(len).into()];
    fill(conn, &mut message)?;
    Ok(request.accept(&message)?)
}

fn fill(mut conn: &DynConn, buf: &mut [u8]) -> Result<()> {
    conn.read_exact(buf).map_err(|error| match error.kind() {
        ErrorKind::UnexpectedEof => Cause::UnexpectedEof.into(),
        _ => error.into(),
    })
}
