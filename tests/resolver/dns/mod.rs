//! gonet's own DNS client.

mod answers;
mod dialing;
mod faults;
mod files;
mod records;
mod search;
mod setup;
mod slow_family;
