//! The list of checks.

use super::rig::{Outcome, Rig};
use super::{closing, deadlines, races, transfer};

macro_rules! checks {
    ($($(#[$doc:meta])* $name:ident => $body:path,)*) => {
        /// One thing that a conn must do.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum Check {
            $($(#[$doc])* $name,)*
        }

        impl Check {
            pub(super) const ALL: &[Self] = &[$(Self::$name,)*];

            pub(super) fn body(self) -> fn(&Rig) -> Outcome {
                match self {
                    $(Self::$name => $body,)*
                }
            }
        }
    };
}

checks! {
    /// What is written before a close arrives unchanged, and then the stream ends.
    BasicIo => transfer::basic_io,
    /// Small messages go back and forth, with none held back.
    PingPong => transfer::ping_pong,
    /// A vectored write sends all of its buffers, in order.
    VectoredWrite => transfer::vectored_write,
    /// Writes that are made at the same time are not interleaved.
    WholeWrites => races::whole_writes,
    /// Readers that race with short deadlines get only timeouts, and lose no byte.
    RacyRead => races::racy_read,
    /// Writers that race with short deadlines get only timeouts.
    RacyWrite => races::racy_write,
    /// A deadline that has passed fails every call, even with data waiting. Clearing it revives
    /// reading.
    PastDeadline => deadlines::past,
    /// Setting the deadline to now ends calls that are blocked.
    PresentDeadline => deadlines::present,
    /// A deadline ends blocked calls when it comes, and never before.
    FutureDeadline => deadlines::future,
    /// Extending or clearing a deadline keeps a blocked read waiting.
    ExtendedDeadline => deadlines::extended,
    /// The deadline of one direction leaves the other alone.
    SeparateDeadlines => deadlines::separate,
    /// A write that times out says exactly how far it got, and can be resumed from there.
    ResumedWrite => deadlines::resumed_write,
    /// A close fails blocked and later calls, and outranks a deadline.
    Close => closing::close,
    /// `close_write` is unsupported, or ends the peer's stream and lets the peer reply.
    HalfClose => closing::half_close,
    /// All methods can be called at once.
    ConcurrentMethods => races::concurrent_methods,
    /// [`Context::run`](crate::context::Context::run) ends blocked calls, and reading goes on
    /// afterwards. It runs only if it is [included](super::Suite::include).
    ContextRun => closing::context_run,
}
