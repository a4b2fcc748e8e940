//! Sharing the time that a dial has among its addresses.

use std::time::{Duration, Instant};

/// No attempt gets less while there is this much left, even if later ones then get none.
const LEAST_SHARE: Duration = Duration::from_secs(2);

/// The earlier of two deadlines, where `None` is never.
pub(super) fn earlier(a: Option<Instant>, b: Option<Instant>) -> Option<Instant> {
    a.into_iter().chain(b).min()
}

/// When an attempt that starts `now`, as the first of `addresses`, must make way for the others.
/// `None` if it may run until `deadline`.
#[doc(alias = "partialDeadline")]
pub(super) fn end_of_share(now: Instant, deadline: Instant, addresses: usize) -> Option<Instant> {
    let left = deadline.saturating_duration_since(now);
    let share = left
        .checked_div(addresses.try_into().unwrap_or(u32::MAX))?
        .max(LEAST_SHARE);
    (share < left).then(|| now + share)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn share(millis_left: u64, addresses: usize) -> Option<u128> {
        let now = Instant::now();
        let end = end_of_share(now, now + Duration::from_millis(millis_left), addresses)?;
        Some((end - now).as_millis())
    }

    #[test]
    fn addresses_get_equal_shares_of_what_is_left() {
        assert_eq!(share(12_000, 2), Some(6_000));
        assert_eq!(share(12_000, 3), Some(4_000));
    }

    #[test]
    fn a_share_is_at_least_two_seconds() {
        assert_eq!(share(12_000, 100), Some(2_000));
        assert_eq!(share(2_001, usize::MAX), Some(2_000));
    }

    #[test]
    fn the_last_address_and_a_short_budget_run_to_the_deadline() {
        assert_eq!(share(12_000, 1), None);
        assert_eq!(share(2_000, 5), None);
        assert_eq!(share(0, 5), None);
    }
}
