//! The wire's promises, tested from records to frames and back, under virtual time.

mod evolution;
mod joining;
mod limits;
mod loss;
mod names;
mod round_trip;
mod running;
mod sealing;
mod senders;
mod source;
mod specification;
mod streams;
mod support;
mod times;
