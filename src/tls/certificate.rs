//! The fields of a certificate that webpki does not give out.
//!
//! No other field is parsed. So a certificate that bends RFC 5280 where Go allows it, as with a
//! long serial number, can be used here too.

use std::time::Duration;

use rustls::pki_types::{SubjectPublicKeyInfoDer, UnixTime};
use x509_cert::der::oid::ObjectIdentifier;
use x509_cert::der::oid::db::rfc5280::{
    ANY_EXTENDED_KEY_USAGE, ID_CE_BASIC_CONSTRAINTS, ID_CE_EXT_KEY_USAGE, ID_CE_KEY_USAGE,
};
use x509_cert::der::{self, AnyRef, Decode, Encode, Reader, Tag, TagNumber, Tagged};
use x509_cert::ext::pkix::KeyUsage;
use x509_cert::time::Time;

/// A certificate's key, and the limits on its use.
pub(super) struct Certificate {
    pub(super) public_key: SubjectPublicKeyInfoDer<'static>,
    pub(super) not_before: UnixTime,
    pub(super) not_after: UnixTime,
    /// Its extended key usage.
    pub(super) purposes: Vec<ObjectIdentifier>,
    /// It is an authority's, and its key usage allows it to sign other certificates.
    pub(super) can_sign: bool,
    /// How many authorities may come between it and a peer.
    pub(super) max_intermediates: u64,
}

impl Certificate {
    pub(super) fn parse(der: &[u8]) -> der::Result<Self> {
        let [signed, _algorithm, _signature] = exactly(Vec::from_der(der)?)?;
        let fields: Vec<AnyRef<'_>> = signed.decode_as()?;
        // The version and the extensions are optional, and have tags of their own.
        let is_optional = |field: &AnyRef<'_>| field.tag().is_context_specific();
        let (optional, required): (Vec<_>, Vec<_>) = fields.into_iter().partition(is_optional);
        let [_serial, _algorithm, _issuer, validity, _subject, key] = exactly(required)?;
        let extensions = optional.iter().find(|it| it.tag().number() == TagNumber(3));
        let extensions = match extensions {
            Some(field) => Vec::from_der(field.value())?,
            None => Vec::new(),
        };

        let (is_authority, path_len) = match extension(&extensions, ID_CE_BASIC_CONSTRAINTS) {
            Some(value) => AnyRef::from_der(value)?.sequence(|it| {
                der::Result::Ok((it.decode::<Option<bool>>()? == Some(true), it.decode()?))
            })?,
            // Version 1 has no extensions to say so with.
            None => (optional.is_empty(), None),
        };
        let allows_signing = match extension(&extensions, ID_CE_KEY_USAGE) {
            Some(value) => KeyUsage::from_der(value)?.key_cert_sign(),
            None => true,
        };
        let purposes = match extension(&extensions, ID_CE_EXT_KEY_USAGE) {
            Some(value) => {
                // An id that is too long for `ObjectIdentifier` is none that matters here.
                let ids = Vec::<AnyRef<'_>>::from_der(value)?;
                ids.into_iter()
                    .flat_map(AnyRef::decode_as::<ObjectIdentifier>)
                    .collect()
            }
            None => vec![ANY_EXTENDED_KEY_USAGE],
        };
        let [not_before, not_after] = exactly(validity.decode_as()?)?;
        Ok(Self {
            public_key: key.to_der()?.into(),
            not_before: unix_time(not_before),
            not_after: unix_time(not_after),
            purposes,
            can_sign: is_authority && allows_signing,
            max_intermediates: path_len.unwrap_or(u64::MAX),
        })
    }
}

fn exactly<const N: usize>(fields: Vec<AnyRef<'_>>) -> der::Result<[AnyRef<'_>; N]> {
    Ok(fields.try_into().map_err(|_| Tag::Sequence.value_error())?)
}

/// The value of an extension. Each is a list of its id, an optional flag and its value.
fn extension<'a>(extensions: &[Vec<AnyRef<'a>>], wanted: ObjectIdentifier) -> Option<&'a [u8]> {
    extensions.iter().find_map(|fields| match fields[..] {
        [id, .., value] if id.value() == wanted.as_bytes() => Some(value.value()),
        _ => None,
    })
}

/// `Time` refuses the years before 1970, such as the year 1 that Go writes for a zero time. They
/// count as the start of 1970.
fn unix_time(field: AnyRef<'_>) -> UnixTime {
    let time = field.to_der().and_then(|der| Time::from_der(&der));
    UnixTime::since_unix_epoch(time.map_or(Duration::ZERO, Time::to_unix_duration))
}
