//! Decode, collect and explore emberwire telemetry.
