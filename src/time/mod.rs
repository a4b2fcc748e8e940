//! The `time` module.
