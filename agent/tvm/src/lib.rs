//! Safe TVM runtime binding for the classic C ABI and tvm-ffi, loaded at run time.
