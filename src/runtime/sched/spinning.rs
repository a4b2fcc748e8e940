//! Whether a worker with nothing to do should spin before it sleeps.
//!
//! Waking a sleeper costs both sides more than a short spin does. But a spin is worse than useless
//! if the thread that would end it is waiting for the same core, and then the work comes just after
//! each spin has been given up. So spins that fail are tried less and less often.

use std::time::Duration;

/// The longest spin.
pub(super) const SPIN: Duration = Duration::from_micros(50);
/// The most chances to spin that are passed up after one that failed.
const MAX_BACKOFF: u32 = 64;

#[derive(Debug, Default)]
pub(super) struct Spinning {
    /// Whether another thread ended the last idle spell, and soon.
    expects_remote_work: bool,
    backoff: u32,
    to_pass_up: u32,
}

impl Spinning {
    /// Asked once for each idle spell.
    pub(super) fn is_worth_trying(&mut self) -> bool {
        if self.expects_remote_work && self.to_pass_up > 0 {
            self.to_pass_up -= 1;
            return false;
        }
        self.expects_remote_work
    }

    pub(super) fn found_work(&mut self, from_another_thread: bool) {
        self.expects_remote_work = from_another_thread;
        self.backoff /= 2;
    }

    pub(super) fn gave_up(&mut self) {
        self.to_pass_up = self.backoff;
        self.backoff = (2 * self.backoff).clamp(1, MAX_BACKOFF);
    }

    pub(super) fn woke_up(&mut self, from_another_thread: bool, idle_for: Duration) {
        self.expects_remote_work = from_another_thread && idle_for < 2 * SPIN;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of 1,000 brief idle spells begin with a spin.
    fn spins(spinning: &mut Spinning, succeed: bool) -> usize {
        let spell = |_: &u32| {
            let spins = spinning.is_worth_trying();
            if spins && succeed {
                spinning.found_work(true);
                return true;
            }
            if spins {
                spinning.gave_up();
            }
            spinning.woke_up(true, SPIN);
            spins
        };
        (0..1000).filter(spell).count()
    }

    #[test]
    fn spins_that_fail_become_rare_and_resume_once_one_succeeds() {
        let mut spinning = Spinning::default();
        assert!((10..30).contains(&spins(&mut spinning, false)));
        assert!(spins(&mut spinning, true) >= 1000 - MAX_BACKOFF as usize);
    }
}
