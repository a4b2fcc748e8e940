//! The history of one direction's deadline, against which every call's outcome is judged.

use std::ops::Range;
use std::sync::Mutex;
use std::time::Instant;

/// One caller changes the deadline. A change takes effect at some unknown time during its call.
#[derive(Debug, Default)]
pub(crate) struct History(Mutex<Vec<Change>>);

#[derive(Debug)]
struct Change {
    deadline: Option<Instant>,
    began: Instant,
    returned: Option<Instant>,
}

impl History {
    /// Notes that `set` makes `deadline` the deadline.
    pub(crate) fn record(&self, deadline: Option<Instant>, set: impl FnOnce()) {
        let mut changes = self.0.lock().unwrap();
        changes.push(Change {
            deadline,
            began: Instant::now(),
            returned: None,
        });
        drop(changes);
        set();
        self.0.lock().unwrap().last_mut().unwrap().returned = Some(Instant::now());
    }

    /// Whether at some time during `call` a deadline that had passed can have been in force.
    pub(crate) fn allows_timeout(&self, call: &Range<Instant>) -> bool {
        self.any(|change, next| {
            let replaced = next.and_then(|next| next.returned);
            let last_chance = replaced.map_or(call.end, |replaced| replaced.min(call.end));
            let passed = change.deadline.map(|deadline| deadline.max(change.began));
            passed.is_some_and(|passed| passed.max(call.start) <= last_chance)
        })
    }

    /// Whether a deadline that had passed was certainly in force for all of `call`.
    pub(crate) fn demands_timeout(&self, call: &Range<Instant>) -> bool {
        let before_the_call = |time: Option<Instant>| time.is_some_and(|time| time < call.start);
        self.any(|change, next| {
            before_the_call(change.deadline)
                && before_the_call(change.returned)
                && next.is_none_or(|next| next.began > call.end)
        })
    }

    fn any(&self, holds: impl Fn(&Change, Option<&Change>) -> bool) -> bool {
        let changes = self.0.lock().unwrap();
        (0..changes.len()).any(|index| holds(&changes[index], changes.get(index + 1)))
    }
}
