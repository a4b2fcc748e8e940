//! The properties that the suite `parsers` checks, for `cargo fuzz`. From the crate's root:
//!
//! ```text
//! mkdir -p fuzz/corpus/url
//! cargo fuzz run --dev -s none url fuzz/corpus/url tests/data/parsers/url -- -max_total_time=600
//! ```
//!
//! Once a failure is fixed, add its input to that target's folder in `tests/data/parsers`.

#[path = "../../tests/parsers/properties.rs"]
mod properties;

pub use properties::*;
