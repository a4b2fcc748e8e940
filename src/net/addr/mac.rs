//! Link-layer addresses.

use std::fmt;
use std::ops::Deref;
use std::str::FromStr;

use crate::net::{AddrError, Error, Result};

/// The bytes in a MAC-48 or EUI-48, an EUI-64 and an IP over InfiniBand address.
const LENGTHS: [usize; 3] = [6, 8, 20];

/// A link-layer address, which derefs to its bytes and prints as `02:42:ac:11:00:07`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HardwareAddr(Box<[u8]>);

/// Reads a link-layer address of 6, 8 or 20 bytes, in either case and any of four forms.
///
/// ```
/// for form in ["02:42:ac:11:00:07", "02-42-AC-11-00-07", "0242.ac11.0007", "0242ac110007"] {
///     assert_eq!(*gonet::net::parse_mac(form)?, [0x02, 0x42, 0xac, 0x11, 0x00, 0x07]);
/// }
/// # Ok::<(), gonet::net::Error>(())
/// ```
///
/// # Errors
///
/// An [`AddrError`] for any other length or form.
#[doc(alias = "ParseMAC")]
pub fn parse_mac(s: &str) -> Result<HardwareAddr> {
    decode(s.as_bytes())
        .filter(|bytes| LENGTHS.contains(&bytes.len()))
        .map(HardwareAddr)
        .ok_or_else(|| AddrError::new("invalid MAC address", s).into())
}

fn decode(text: &[u8]) -> Option<Box<[u8]>> {
    let (separator, group_len) = match *text {
        [_, _, separator @ (b':' | b'-'), ..] => (Some(separator), 2),
        [_, _, _, _, b'.', ..] => (Some(b'.'), 4),
        _ => (None, text.len()),
    };
    let groups = text.split(|&byte| Some(byte) == separator);
    if groups.clone().any(|group| group.len() != group_len) {
        return None;
    }
    let digit = |&byte: &u8| char::from(byte).to_digit(16);
    groups
        .flat_map(|group| group.chunks(2))
        .map(|pair| u8::try_from(digit(pair.first()?)? << 4 | digit(pair.get(1)?)?).ok())
        .collect()
}

impl FromStr for HardwareAddr {
    type Err = Error;

    fn from_str(s: &str) -> Result<Self> {
        parse_mac(s)
    }
}

impl From<&[u8]> for HardwareAddr {
    fn from(bytes: &[u8]) -> Self {
        Self(bytes.into())
    }
}

impl<const N: usize> From<[u8; N]> for HardwareAddr {
    fn from(bytes: [u8; N]) -> Self {
        Self(bytes.into())
    }
}

impl Deref for HardwareAddr {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl AsRef<[u8]> for HardwareAddr {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl fmt::Display for HardwareAddr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pairs: Vec<_> = self.iter().map(|byte| format!("{byte:02x}")).collect();
        f.pad(&pairs.join(":"))
    }
}

impl fmt::Debug for HardwareAddr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
