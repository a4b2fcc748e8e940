//! The records that lookups return, and the order in which to try them.

/// A mail server of a domain.
#[doc(alias = "MX")]
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Mx {
    /// The server's name.
    pub host: String,
    /// Servers with a lower value are preferred.
    pub pref: u16,
}

/// A name server of a domain.
#[doc(alias = "NS")]
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Ns {
    /// The server's name.
    pub host: String,
}

/// A server that offers a service.
#[doc(alias = "SRV")]
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Srv {
    /// The server's name.
    pub target: String,
    /// The port of the service.
    pub port: u16,
    /// Servers with a lower value are preferred.
    pub priority: u16,
    /// Its share of the load among servers of the same priority.
    pub weight: u16,
}

/// RFC 5321, section 5.1: by preference, and at random among equals.
pub(super) fn order_mx(records: &mut [Mx]) {
    fastrand::shuffle(records);
    records.sort_by_key(|mx| mx.pref);
}

/// RFC 2782: by priority, and among equals by drawing lots in proportion to weight.
pub(super) fn order_srv(records: &mut [Srv]) {
    records.sort_by_key(|srv| srv.priority);
    for equals in records.chunk_by_mut(|a, b| a.priority == b.priority) {
        let mut lots: u64 = equals.iter().map(|srv| u64::from(srv.weight)).sum();
        let mut placed = 0;
        while lots > 0 {
            let winner = placed + holder_of(fastrand::u64(..lots), &equals[placed..]);
            equals.swap(placed, winner);
            lots -= u64::from(equals[placed].weight);
            placed += 1;
        }
    }
}

/// Each record holds as many consecutive lots as its weight.
fn holder_of(lot: u64, records: &[Srv]) -> usize {
    let ends = records.iter().scan(0, |end, srv| {
        *end += u64::from(srv.weight);
        Some(*end)
    });
    ends.take_while(|&end| end <= lot).count()
}
