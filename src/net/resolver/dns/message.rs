//! Queries and replies as bytes.

use hickory_proto::op::{Edns, Header, Message, MessageType, OpCode, Query, ResponseCode};
use hickory_proto::rr::{Name, Record, RecordType};
use hickory_proto::serialize::binary::{BinDecodable, BinDecoder};

use crate::net::{Error, Result};

/// The most that crosses any IPv6 link in one piece.
pub(super) const MAX_DATAGRAM: u16 = 1232;

/// Why a query brought no records, in Go's words.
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
    question: Query,
    pub(super) bytes: Vec<u8>,
}

pub(super) struct Reply {
    pub(super) is_truncated: bool,
    /// Empty if the name does not exist.
    pub(super) answers: std::result::Result<Vec<Record>, Fault>,
}

impl Request {
    pub(super) fn new(name: &str, kind: RecordType, edns0: bool, trust_ad: bool) -> Result<Self> {
        let labels = name.split_terminator('.').filter(|_| name != ".");
        let name = Name::from_labels(labels.map(str::as_bytes)).map_err(|_| Fault::Unencodable)?;
        let question = Query::query(name, kind);

        // From the kernel's generator: an id that could be predicted would let replies be forged.
        let mut id = [0; 2];
        getrandom::fill(&mut id).map_err(|error| Error::other(error.to_string()))?;
        let id = u16::from_ne_bytes(id);

        let mut message = Message::new(id, MessageType::Query, OpCode::Query);
        message.metadata.recursion_desired = true;
        message.metadata.authentic_data = trust_ad;
        message.add_query(question.clone());
        if edns0 {
            let edns = message.edns.insert(Edns::new());
            edns.set_max_payload(MAX_DATAGRAM);
        }
        let bytes = message.to_vec().map_err(|_| Fault::Unencodable)?;
        Ok(Self {
            id,
            question,
            bytes,
        })
    }

    /// Fails unless `bytes` are a reply to this very request.
    pub(super) fn accept(&self, bytes: &[u8]) -> std::result::Result<Reply, Fault> {
        let mut decoder = BinDecoder::new(bytes);
        let header = Header::read(&mut decoder).map_err(|_| Fault::Undecodable)?;
        let question = Query::read(&mut decoder).map_err(|_| Fault::Undecodable)?;
        let is_ours = header.message_type == MessageType::Response
            && header.id == self.id
            && header.counts.queries == 1
            && question == self.question;
        if !is_ours {
            return Err(Fault::Mismatched);
        }
        Ok(Reply {
            is_truncated: header.truncation,
            answers: read_answers(&header, &mut decoder),
        })
    }
}

/// Damage after the answers is tolerated, since home routers are known to cause it.
fn read_answers(
    header: &Header,
    decoder: &mut BinDecoder<'_>,
) -> std::result::Result<Vec<Record>, Fault> {
    let counts = header.counts;
    let mut records = std::iter::from_fn(|| Record::read(decoder).ok()).fuse();
    let answers: Vec<_> = records.by_ref().take(counts.answers.into()).collect();
    let additionals = records.skip(counts.authorities.into());
    let additionals: Vec<_> = additionals.take(counts.additionals.into()).collect();

    // EDNS0 keeps the high bits of the response code in the first byte of its record's TTL.
    let opt = additionals
        .iter()
        .find(|r| r.record_type() == RecordType::OPT);
    let high_bits = opt.map_or(0, |opt| opt.ttl.to_be_bytes()[0]);
    let is_lame = answers.is_empty()
        && additionals.is_empty()
        && !(header.authoritative || header.recursion_available);
    match ResponseCode::from(high_bits, header.response_code.low()) {
        ResponseCode::NXDomain => Ok(Vec::new()),
        ResponseCode::NoError if answers.len() < counts.answers.into() => Err(Fault::Undecodable),
        ResponseCode::NoError if is_lame => Err(Fault::LameReferral),
        ResponseCode::NoError => Ok(answers),
        ResponseCode::ServFail => Err(Fault::ServerFailure),
        _ => Err(Fault::Refused),
    }
}
