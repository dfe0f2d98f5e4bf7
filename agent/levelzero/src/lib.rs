//! Safe Level Zero Sysman binding, loaded at run time.
