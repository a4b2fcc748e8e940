//! [`Signal`]: a signal's number.

use std::fmt;

/// A signal of the operating system. It prints as in Go, such as `interrupt` or `terminated`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Signal(i32);

macro_rules! signals {
    ($($(#[$doc:meta])* $name:ident = $number:ident, $text:literal;)*) => {
        impl Signal {
            $($(#[$doc])* pub const $name: Self = Self(libc::$number);)*
        }

        impl fmt::Display for Signal {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                match *self {
                    $(Self::$name => f.write_str($text),)*
                    Self(number) => write!(f, "signal {number}"),
                }
            }
        }
    };
}

signals! {
    /// `SIGINT`, which Ctrl-C sends.
    #[doc(alias("SIGINT", "Interrupt"))]
    INTERRUPT = SIGINT, "interrupt";
    /// `SIGTERM`, which service managers and `kill` send.
    #[doc(alias = "SIGTERM")]
    TERMINATE = SIGTERM, "terminated";
    /// `SIGHUP`, which by custom asks a server to reload its settings.
    #[doc(alias = "SIGHUP")]
    HANGUP = SIGHUP, "hangup";
    /// `SIGQUIT`, which Ctrl-\ sends.
    #[doc(alias = "SIGQUIT")]
    QUIT = SIGQUIT, "quit";
    /// `SIGUSR1`.
    #[doc(alias = "SIGUSR1")]
    USER1 = SIGUSR1, "user defined signal 1";
    /// `SIGUSR2`.
    #[doc(alias = "SIGUSR2")]
    USER2 = SIGUSR2, "user defined signal 2";
    /// `SIGCHLD`: a child process has ended or stopped.
    #[doc(alias = "SIGCHLD")]
    CHILD = SIGCHLD, "child exited";
    /// `SIGWINCH`: the terminal has changed its size.
    #[doc(alias = "SIGWINCH")]
    WINDOW_CHANGE = SIGWINCH, "window changed";
}

impl Signal {
    /// The signal that has this number.
    #[must_use]
    pub const fn from_raw(number: i32) -> Self {
        Self(number)
    }

    /// Its number.
    #[must_use]
    pub const fn as_raw(self) -> i32 {
        self.0
    }
}
