//! Tries each name of the search list, on each server, until there is an answer.

use std::panic;

use domain::base::Rtype;

use super::DnsConfig;
use super::exchange::Exchange;
use super::message::{Answer, Fault, Record, Request};
use super::resolv_conf::ResolvConf;
use crate::context::Context;
use crate::net::resolver::partial::RESOLUTION_DELAY;
use crate::net::resolver::runner::goroutine;
use crate::net::{Addr, DnsError, Error};
use crate::runtime::scope;
use crate::time;

/// The records of one query, which are at least one.
type Outcome = Result<Vec<Record>, Failure>;

pub(super) type OnRecords<'a> = &'a (dyn Fn(&[Record]) + Sync);

struct Failure {
    error: DnsError,
    /// The server said that the name has no record of any type.
    is_no_such_name: bool,
}

impl From<DnsError> for Failure {
    fn from(error: DnsError) -> Self {
        Self {
            error,
            is_no_such_name: false,
        }
    }
}

/// One lookup in DNS.
pub(super) struct Search<'a> {
    pub(super) config: &'a DnsConfig,
    pub(super) file: &'a ResolvConf,
    /// As the caller spelled it, which is also how errors do.
    pub(super) name: &'a str,
    /// For a caller that cannot wait for every query: it is given the records of each as they come.
    pub(super) on_records: Option<OnRecords<'a>>,
}

impl Search<'_> {
    /// The records of the first of `candidates` that has any of `kinds`, in that order.
    pub(super) fn run(
        &self,
        ctx: &Context,
        candidates: &[String],
        kinds: &[Rtype],
    ) -> Result<Vec<Record>, DnsError> {
        let mut reported = None;
        for (index, candidate) in candidates.iter().enumerate() {
            let may_move_on = self.on_records.is_some() && index + 1 < candidates.len();
            let (mut records, mut errors) = (Vec::new(), Vec::new());
            for outcome in self.ask_each(ctx, candidate, kinds, may_move_on) {
                match outcome.map_err(|failure| failure.error) {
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
            if ctx.err().is_some() {
                break;
            }
        }
        Err(reported.unwrap_or_else(|| DnsError::no_such_host(self.name)))
    }

    /// With `may_move_on`, NXDOMAIN for the first of `kinds` soon ends the wait for the others.
    /// Otherwise a server that drops AAAA queries would cost its timeouts for every candidate.
    fn ask_each(
        &self,
        ctx: &Context,
        name: &str,
        kinds: &[Rtype],
        may_move_on: bool,
    ) -> Vec<Outcome> {
        let Some((&first, others)) = kinds.split_first() else {
            return Vec::new();
        };
        let settles_all = |outcome: &Outcome| {
            may_move_on
                && outcome
                    .as_ref()
                    .is_err_and(|failure| failure.is_no_such_name)
        };
        if self.file.single_request || others.is_empty() {
            let mut outcomes = vec![self.ask_servers(ctx, name, first)];
            if !settles_all(&outcomes[0]) {
                outcomes.extend(others.iter().map(|&kind| self.ask_servers(ctx, name, kind)));
            }
            return outcomes;
        }
        let (others_ctx, cancel) = &ctx.with_cancel();
        scopeguard::defer!(cancel.cancel());
        scope(|scope| {
            let start = |&kind| {
                goroutine().go_scoped(scope, move || self.ask_servers(others_ctx, name, kind))
            };
            let others: Vec<_> = others.iter().map(start).collect();
            let mut outcomes = vec![self.ask_servers(ctx, name, first)];
            let cutoff = settles_all(&outcomes[0]).then(|| {
                let cancel = cancel.clone();
                time::after_func(RESOLUTION_DELAY, move || cancel.cancel())
            });
            let others = others.into_iter().map(|started| match started {
                Ok(query) => query.join().unwrap_or_else(|p| panic::resume_unwind(p)),
                Err(error) => Err(DnsError::new(self.name, error).into()),
            });
            outcomes.extend(others.filter(|outcome| outcome.is_ok() || cutoff.is_none()));
            if let Some(timer) = cutoff {
                timer.stop();
            }
            outcomes
        })
    }

    fn ask_servers(&self, ctx: &Context, name: &str, kind: Rtype) -> Outcome {
        let chosen = self.config.name_servers.iter();
        let chosen: Vec<_> = chosen.map(|&addr| Addr::Udp(addr).to_string()).collect();
        let servers = match &chosen[..] {
            [] => &self.file.servers,
            chosen => chosen,
        };
        let offset = self.file.next_offset() % servers.len();
        let mut tries = 0;
        loop {
            let outcome = self.ask(ctx, &servers[(offset + tries) % servers.len()], name, kind);
            tries += 1;
            if let (Ok(records), Some(report)) = (&outcome, self.on_records) {
                report(records);
            }
            // A server's word that there is no such record is as final as a record.
            let is_settled = outcome
                .as_ref()
                .err()
                .is_none_or(|f| f.error.is_not_found());
            let is_last = tries / servers.len() == self.file.attempts as usize;
            if is_settled || is_last || ctx.err().is_some() {
                return outcome;
            }
        }
    }

    fn ask(&self, ctx: &Context, server: &str, name: &str, kind: Rtype) -> Outcome {
        let exchange = Exchange {
            dial: &self.config.dial,
            server,
            timeout: self.config.timeout.unwrap_or(self.file.timeout),
            use_tcp: self.file.use_tcp,
        };
        let request = |edns0| {
            let request = Request::new(name, kind, edns0, self.file.trust_ad);
            request.map_err(|error| DnsError::new(self.name, error))
        };
        let mut answer = exchange.ask(ctx, &request(self.config.edns0)?);
        // RFC 6891, section 7: the server may not know EDNS0.
        if self.config.edns0 && answer.as_ref().is_err_and(is_not_understood) {
            answer = exchange.ask(ctx, &request(false)?);
        }
        let is_no_such_name = matches!(answer, Ok(Answer::NoSuchName));
        let error = match answer {
            Ok(Answer::Records(records)) => return Ok(records),
            Ok(Answer::NoData | Answer::NoSuchName) => DnsError::no_such_host(self.name),
            Err(error) if may_pass(&error) => DnsError::new(self.name, error).temporary(),
            Err(error) => DnsError::new(self.name, error),
        };
        Err(Failure {
            error: error.with_server(server),
            is_no_such_name,
        })
    }
}

fn is_not_understood(error: &Error) -> bool {
    matches!(error.downcast_ref(), Some(Fault::NotUnderstood))
}

/// SERVFAIL, or the failure of an operation on a socket.
fn may_pass(error: &Error) -> bool {
    error.op().is_some() || matches!(error.downcast_ref(), Some(Fault::ServerFailure))
}
