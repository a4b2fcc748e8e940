//! The state and abilities of an interface.

use std::fmt;
use std::ops::BitOr;

/// The flags of an [`Interface`](super::Interface), which prints as `up|loopback|running`.
///
/// ```
/// use gonet::net::Flags;
///
/// let flags = Flags::UP | Flags::MULTICAST;
/// assert!(flags.contains(Flags::UP));
/// assert_eq!(flags.to_string(), "up|multicast");
/// ```
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Flags(u32);

const NAMES: [(Flags, &str); 6] = [
    (Flags::UP, "up"),
    (Flags::BROADCAST, "broadcast"),
    (Flags::LOOPBACK, "loopback"),
    (Flags::POINT_TO_POINT, "pointtopoint"),
    (Flags::MULTICAST, "multicast"),
    (Flags::RUNNING, "running"),
];

impl Flags {
    /// It is administratively up.
    #[doc(alias = "FlagUp")]
    pub const UP: Self = Self(libc::IFF_UP.cast_unsigned());
    /// It can broadcast.
    #[doc(alias = "FlagBroadcast")]
    pub const BROADCAST: Self = Self(libc::IFF_BROADCAST.cast_unsigned());
    /// It is a loopback interface.
    #[doc(alias = "FlagLoopback")]
    pub const LOOPBACK: Self = Self(libc::IFF_LOOPBACK.cast_unsigned());
    /// Its link has exactly one other end.
    #[doc(alias = "FlagPointToPoint")]
    pub const POINT_TO_POINT: Self = Self(libc::IFF_POINTOPOINT.cast_unsigned());
    /// It can multicast.
    #[doc(alias = "FlagMulticast")]
    pub const MULTICAST: Self = Self(libc::IFF_MULTICAST.cast_unsigned());
    /// Its link is able to carry packets.
    #[doc(alias = "FlagRunning")]
    pub const RUNNING: Self = Self(libc::IFF_RUNNING.cast_unsigned());

    /// Whether every one of `flags` is set.
    pub const fn contains(self, flags: Self) -> bool {
        self.0 & flags.0 == flags.0
    }

    /// Those of the kernel's `IFF_` bits that have a name here.
    pub(super) fn from_kernel(bits: u32) -> Self {
        Self(NAMES.iter().map(|(flag, _)| flag.0 & bits).sum())
    }
}

impl BitOr for Flags {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl fmt::Display for Flags {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let set = NAMES.iter().filter(|(flag, _)| self.contains(*flag));
        match set.map(|(_, name)| *name).collect::<Vec<_>>()[..] {
            [] => f.pad("0"),
            ref names => f.pad(&names.join("|")),
        }
    }
}

impl fmt::Debug for Flags {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
