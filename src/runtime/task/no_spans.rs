//! What `spans.rs` comes to without the feature `tracing`.

pub(crate) fn install() {}

pub(super) fn may_exist() -> bool {
    false
}

pub(super) fn without(switch: impl FnOnce()) {
    switch();
}

pub(crate) fn carry<F: FnOnce() -> T, T>(f: F) -> F {
    f
}
