//! Decode, collect and explore emberwire telemetry.

mod cli;
mod compile;
mod console;
mod decode;
mod encode;
mod format;
mod input;
mod output;
mod stop;
mod table;
#[cfg(test)]
mod testing;
mod top;
mod trace;
mod units;

#[doc(hidden)]
pub use cli::run;
