//! A simulated GPU driver for the real Level Zero loader.
