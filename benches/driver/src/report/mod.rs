//! Showing results: on the terminal, and as the manual's table and chart.

mod chart;
mod page;
mod terminal;
mod text;

pub use page::publish;
pub use terminal::{list, print};
pub use text::tally;
