//! Tries each name of the search list, on each server, until there is an answer.

use std::net::SocketAddr;
use std::panic;
use std::sync::Arc;

use hickory_proto::rr::{Record, RecordType};

use super::DnsConfig;
use super::exchange::Exchange;
use super::message::{Fault, Request};
use super::resolv_conf::ResolvConf;
use crate::context::Context;
use crate::net::resolver::runner::goroutine;
use crate::net::{Addr, DnsError, Error};
use crate::runtime::scope;

type Outcome = Result<Vec<Record>, DnsError>;

/// One lookup in DNS.
pub(super) struct Search<'a> {
    pub(super) ctx: &'a Context,
    pub(super) config: &'a DnsConfig,
    pub(super) file: Arc<ResolvConf>,
    /// As the caller spelled it, which is also how errors do.
    pub(super) name: &'a str,
}

impl Search<'_> {
    /// The answers for the first full name that has records of any of `kinds`, in that order.
    pub(super) fn run(&self, kinds: &[RecordType]) -> Outcome {
        let mut reported = None;
        for candidate in self.file.candidates(self.name) {
            let (mut records, mut errors) = (Vec::new(), Vec::new());
            for outcome in self.ask_each(&candidate, kinds) {
                match outcome {
                    Ok(answers) => records.extend(answers),
                    Err(error) if self.config.strict_errors && error.is_temporary() => {
                        return Err(error);
                    }
                    Err(error) => errors.push(error),
                }
            }
            if !records.is_empty() {
                return Ok(records);
            }
            // What happened to the name as it was given says more than what happened to a guess,
            // and it is known not to exist only if every query said so.
            if reported.is_none() || candidate.strip_suffix('.') == Some(self.name) {
                reported = errors.into_iter().min_by_key(DnsError::is_not_found);
            }
            if self.ctx.err().is_some() {
                break;
            }
        }
        Err(reported.unwrap_or_else(|| DnsError::no_such_host(self.name)))
    }

    fn ask_each(&self, name: &str, kinds: &[RecordType]) -> Vec<Outcome> {
        let ask = |kind| self.ask_servers(name, kind);
        let (&first, others) = match kinds.split_first() {
            Some(split) if !self.file.single_request => split,
            _ => return kinds.iter().copied().map(ask).collect(),
        };
        scope(|scope| {
            let start = |&kind| goroutine().go_scoped(scope, move || ask(kind));
            let others: Vec<_> = others.iter().map(start).collect();
            let mut outcomes = vec![ask(first)];
            outcomes.extend(others.into_iter().map(|started| match started {
                Ok(query) => query.join().unwrap_or_else(|p| panic::resume_unwind(p)),
                Err(error) => Err(DnsError::new(self.name, error)),
            }));
            outcomes
        })
    }

    fn ask_servers(&self, name: &str, kind: RecordType) -> Outcome {
        let servers = match &self.config.name_servers[..] {
            [] => &self.file.servers,
            chosen => chosen,
        };
        let offset = self.file.next_offset() % servers.len();
        let mut tries = 0;
        loop {
            let outcome = self.ask(servers[(offset + tries) % servers.len()], name, kind);
            tries += 1;
            // A server's word that there is no such record is as final as a record.
            let is_settled = outcome.as_ref().err().is_none_or(DnsError::is_not_found);
            let is_last = tries / servers.len() == self.file.attempts as usize;
            if is_settled || is_last || self.ctx.err().is_some() {
                return outcome;
            }
        }
    }

    fn ask(&self, server: SocketAddr, name: &str, kind: RecordType) -> Outcome {
        let server = &Addr::Udp(server).to_string();
        let exchange = Exchange {
            dial: &self.config.dial,
            server,
            timeout: self.config.timeout.unwrap_or(self.file.timeout),
            use_tcp: self.file.use_tcp,
        };
        let request = Request::new(name, kind, self.config.edns0, self.file.trust_ad)
            .map_err(|error| DnsError::new(self.name, error))?;
        let error = match exchange.ask(self.ctx, &request) {
            Ok(answers) if answers.iter().any(|r| r.record_type() == kind) => return Ok(answers),
            Ok(_) => DnsError::no_such_host(self.name),
            Err(error) if may_pass(&error) => DnsError::new(self.name, error).temporary(),
            Err(error) => DnsError::new(self.name, error),
        };
        Err(error.with_server(server))
    }
}

/// SERVFAIL, or the failure of an operation on a socket.
fn may_pass(error: &Error) -> bool {
    error.op().is_some() || matches!(error.downcast_ref(), Some(Fault::ServerFailure))
}
