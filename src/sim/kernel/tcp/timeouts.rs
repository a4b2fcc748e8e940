//! How an end finds out that its peer is gone, and when a connection can be forgotten.
//!
//! Keep-alive probes that would be answered are not sent. They would change nothing, and their
//! timers would hide a deadlock.

use std::time::Duration;

use super::segments::Segment;
use super::{CLIENT, Connection, End, EndId, Owner, SERVER, TcpState};
use crate::runtime::Nanos;
use crate::sim::kernel::{Event, Kernel};

/// What Linux's default for `net.ipv4.tcp_syn_retries` comes to.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(127);
/// The same for `net.ipv4.tcp_retries2`.
const RETRANSMISSION_TIMEOUT: Duration = Duration::from_millis(924_600);

impl End {
    fn user_timeout(&self) -> Option<Duration> {
        (self.options.user_timeout).filter(|timeout| !timeout.is_zero())
    }

    /// For how long it retransmits a segment.
    pub(super) fn patience(&self) -> Duration {
        self.user_timeout().unwrap_or(RETRANSMISSION_TIMEOUT)
    }

    /// The first keep-alive probe that is due at `time` or later.
    fn probe_from(&self, time: Nanos) -> Option<Nanos> {
        let idle = self.options.keep_alive_idle;
        let silence = time.since(self.heard_at).as_nanos();
        let periods = u32::try_from(silence.div_ceil(idle.as_nanos()).max(1)).ok()?;
        (self.options.keep_alive).then(|| self.heard_at + idle * periods)
    }

    /// When it gives up on a link that has been cut since `cut_since`.
    fn gives_up_at(&self, cut_since: Nanos) -> Option<Nanos> {
        if let Some(since) = self.stalled_since {
            return Some(since + self.patience());
        }
        let options = &self.options;
        let (idle, interval) = (options.keep_alive_idle, options.keep_alive_interval);
        let patience = match self.user_timeout() {
            Some(timeout) => timeout.saturating_sub(idle).max(interval),
            None => interval * options.keep_alive_count,
        };
        Some(self.probe_from(cut_since)? + patience)
    }
}

impl Connection {
    #[inline]
    fn timer_due(&self, side: usize) -> Option<Nanos> {
        let (end, peer) = (&self.ends[side], &self.ends[1 - side]);
        match (end.state, self.cut_since) {
            (TcpState::Handshake, _) if side == CLIENT => {
                Some(end.heard_at + end.user_timeout().unwrap_or(CONNECT_TIMEOUT))
            }
            (TcpState::Open, _) if end.is_over() => None,
            (TcpState::Open, _) if end.retries_end.is_some() => end.retries_end,
            (TcpState::Open, Some(cut_since)) => end.gives_up_at(cut_since),
            // The peer has timed out or crashed, so only a probe will bring its reset.
            (TcpState::Open, None) if peer.state == TcpState::Failed && self.is_quiet() => {
                end.probe_from(Nanos::now())
            }
            _ => None,
        }
    }

    fn is_quiet(&self) -> bool {
        self.ends.iter().all(|end| end.wire.is_empty())
    }

    fn is_abandoned(&self) -> bool {
        let [client, server] = &self.ends;
        let may_be_accepted = server.state == TcpState::Handshake && !client.wire.is_empty();
        client.owner == Owner::Nobody && server.owner == Owner::Nobody && !may_be_accepted
    }
}

impl Kernel {
    /// Follows any change to a connection: sets its timers, or removes it.
    pub(super) fn review(&mut self, key: usize) {
        let connection = &mut self.connections[key];
        let (a, b) = (connection.ends[CLIENT].host, connection.ends[SERVER].host);
        let is_cut = self.topology.is_cut_for_tcp((a, b)) || self.topology.is_cut_for_tcp((b, a));
        let since = |earlier: Option<Nanos>| earlier.unwrap_or_else(Nanos::now);
        connection.cut_since = is_cut.then(|| since(connection.cut_since));
        for end in &mut connection.ends {
            end.stalled_since = (is_cut && end.outstanding() > 0).then(|| since(end.stalled_since));
        }
        let is_abandoned = connection.is_abandoned();
        for side in [CLIENT, SERVER] {
            let due = self.connections[key].timer_due(side);
            let id = EndId {
                connection: key,
                side,
            };
            self.set_timer(id, due.filter(|_| !is_abandoned));
        }
        if is_abandoned {
            self.connections.remove(key);
        }
    }

    #[inline]
    fn set_timer(&mut self, id: EndId, due: Option<Nanos>) {
        let old = self.end(id).timer;
        if old.map(|(due, _)| due) != due {
            old.map(|key| self.events.remove(&key));
            self.end(id).timer = due.map(|due| self.schedule(due, Event::TcpTimer(id)));
        }
    }

    pub(crate) fn tcp_timer_fired(&mut self, id: EndId) {
        let is_cut = self.connections[id.connection].cut_since.is_some();
        let end = self.end(id);
        end.timer = None;
        if is_cut || end.retries_end.is_some() || end.state == TcpState::Handshake {
            self.trace_connection(id, "timed out");
            self.fall_silent(id, libc::ETIMEDOUT);
        } else {
            self.send(id, Segment::KeepAlive);
        }
        self.review(id.connection);
    }
}
