//! The list of checks.

use super::listening::{self, Server};
use super::rig::{Outcome, Rig};
use super::{closing, deadlines, races, transfer};

macro_rules! checks {
    (
        conns { $($(#[$doc:meta])* $name:ident => $body:path,)* }
        listeners { $($(#[$l_doc:meta])* $l_name:ident => $l_body:path,)* }
    ) => {
        /// One thing that a conn must do, or a listener if its name begins with `Listener`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum Check {
            $($(#[$doc])* $name,)*
            $($(#[$l_doc])* $l_name,)*
        }

        impl Check {
            pub(super) const ALL: &[Self] = &[$(Self::$name,)* $(Self::$l_name,)*];

            pub(super) fn of_conn(self) -> Option<fn(&Rig) -> Outcome> {
                match self {
                    $(Self::$name => Some($body),)*
                    _ => None,
                }
            }

            pub(super) fn of_listener(self) -> Option<fn(&Rig<Server>) -> Outcome> {
                match self {
                    $(Self::$l_name => Some($l_body),)*
                    _ => None,
                }
            }
        }
    };
}

checks! {
    conns {
        /// What is written before a close arrives unchanged, and then the stream ends.
        BasicIo => transfer::basic_io,
        /// Small messages go back and forth, with none left in a buffer.
        PingPong => transfer::ping_pong,
        /// A vectored write sends all of its buffers, in order.
        VectoredWrite => transfer::vectored_write,
        /// Writes that are made at the same time are not interleaved.
        WholeWrites => races::whole_writes,
        /// Readers that race with short deadlines get only timeouts, and lose no byte.
        RacyRead => races::racy_read,
        /// Writers that race with short deadlines get only timeouts.
        RacyWrite => races::racy_write,
        /// A deadline that has passed fails every call, even with data waiting. Clearing it lets
        /// reads succeed again.
        PastDeadline => deadlines::past,
        /// Setting the deadline to now ends calls that are blocked.
        PresentDeadline => deadlines::present,
        /// A deadline ends blocked calls when it comes, and never before.
        FutureDeadline => deadlines::future,
        /// Extending or clearing a deadline keeps a blocked read waiting.
        ExtendedDeadline => deadlines::extended,
        /// The deadline of one direction does not affect the other.
        SeparateDeadlines => deadlines::separate,
        /// A write that times out says exactly how far it got, and can be resumed from there.
        ResumedWrite => deadlines::resumed_write,
        /// A close fails blocked and later calls, and is reported in place of a passed deadline.
        Close => closing::close,
        /// `close_write` is unsupported, or ends the peer's stream and lets the peer reply.
        HalfClose => closing::half_close,
        /// All methods can be called at once.
        ConcurrentMethods => races::concurrent_methods,
        /// [`Context::run`](crate::context::Context::run) ends blocked calls, and reading goes on
        /// afterwards. It runs only if it is [included](super::Suite::include).
        ContextRun => closing::context_run,
        /// A read that fails has read nothing: data comes first, and the error with a later call.
        FailedRead => transfer::failed_read,
        /// An abort fails blocked and later calls, as a close does.
        Abort => closing::abort,
    }
    listeners {
        /// Clients are accepted one after another, each on a conn that is connected to it.
        ListenerAccept => listening::accept,
        /// With many accepts and dials at once, each client is accepted exactly once.
        ListenerConcurrentAccepts => listening::concurrent_accepts,
        /// A close fails all blocked and later accepts with an error that
        /// [`is_closed`](crate::net::Error::is_closed), even after the deadline.
        ListenerClose => listening::close,
        /// Conns that were accepted stay open after the listener's close.
        ListenerAcceptedConns => listening::accepted_conns,
        /// A close ends the wait of a client that has not been accepted.
        ListenerQueuedClients => listening::queued_clients,
        /// `set_deadline` is unsupported, or ends blocked and later accepts, never early, and loses
        /// no client.
        ListenerDeadline => listening::deadline,
        /// [`Context::run`](crate::context::Context::run) ends a blocked accept, and accepting goes on
        /// afterwards. It runs only if it is [included](super::Suite::include).
        ListenerContextRun => listening::context_run,
    }
}
