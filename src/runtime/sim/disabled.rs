//! Takes the place of this module without the `sim` feature. All of it compiles to nothing.

use std::io;

pub(crate) use super::off_worker as outside;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Origin;

impl Origin {
    pub(crate) const ANYWHERE: Self = Self;

    #[inline(always)]
    pub(crate) fn here() -> Self {
        Self
    }

    #[inline(always)]
    pub(crate) fn check(self, _object: &str) {}
}

pub(crate) struct Descriptor;

impl Descriptor {
    #[inline(always)]
    pub(crate) fn total() -> usize {
        0
    }
}

#[inline(always)]
pub(crate) fn is_active() -> bool {
    false
}

#[inline(always)]
pub(crate) fn slice_is_over() -> bool {
    false
}

#[inline(always)]
pub(crate) fn check_for_panic<T>(_: &std::thread::Result<T>) {}

#[inline(always)]
pub(crate) fn refuse(_what: &str) -> io::Result<()> {
    Ok(())
}
