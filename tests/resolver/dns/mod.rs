//! gonet's own DNS client.

mod dialing;
mod faults;
mod files;
mod records;
mod search;
mod setup;
