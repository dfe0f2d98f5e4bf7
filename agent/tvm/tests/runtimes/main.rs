//! One suite for both real runtimes.
//!
//! A process can hold only one runtime, so each test runs itself again in a process of its own.

#![allow(unsafe_code, reason = "some tests look at the process from underneath the binding")]

/// Makes each function a test on each runtime, or only on the one in its `#[only]`.
macro_rules! tests {
    ($($(#[only($only:ident)])? fn $name:ident $parameters:tt $body:block)*) => {$(
        fn $name $parameters $body

        mod $name {
            use super::$name as body;

            tests!(@on $($only)?);
        }
    )*};
    (@on) => { tests!(@on Classic); tests!(@on Ffi); };
    (@on Classic) => { tests!(@test classic Classic); };
    (@on Ffi) => { tests!(@test ffi Ffi); };
    (@test $name:ident $tvm:ident) => {
        #[test]
        #[ignore = "needs TVM"]
        fn $name() {
            let test = concat!(module_path!(), "::", stringify!($name));
            crate::isolate(test, emberwire_e2e::tools::Tvm::$tvm, body);
        }
    };
}

mod functions;
mod leaks;
mod loading;
mod models;
mod modules;
mod tensors;

use std::env;
use std::fmt::Debug;
use std::path::PathBuf;
use std::process::Command;

use emberwire_e2e::Run;
use emberwire_e2e::tools::Tvm;
use emberwire_tvm::{Abi, Device, Error, POLITE_ENV, Runtime, Tensor};

const CPU: Device = Device::cpu(0);

/// The runtime that a test is running on.
struct Case(Tvm);

impl Case {
    fn abi(&self) -> Abi {
        if self.0 == Tvm::Classic { Abi::Classic } else { Abi::Ffi }
    }

    fn other(&self) -> Self {
        Self(if self.0 == Tvm::Classic { Tvm::Ffi } else { Tvm::Classic })
    }

    fn tvm(&self) -> Runtime {
        Runtime::load_from(self.0.site_packages()).unwrap()
    }

    /// A file that this runtime's compiler wrote.
    fn file(&self, name: &str) -> PathBuf {
        self.0.models().join(name)
    }

    /// The floats of a `.npy` file.
    fn floats(&self, name: &str) -> Vec<f32> {
        let bytes = std::fs::read(self.file(name)).unwrap();
        let data = &bytes[10 + usize::from(u16::from_le_bytes([bytes[8], bytes[9]]))..];
        data.chunks(4).map(|float| f32::from_le_bytes(float.try_into().unwrap())).collect()
    }

    fn tensor(&self, name: &str, shape: &[i64]) -> Tensor {
        self.tvm().tensor(shape, &self.floats(name), CPU).unwrap()
    }
}

fn isolate(test: &str, tvm: Tvm, body: fn(&Case)) {
    const INSIDE: &str = "EMBERWIRE_TVM_TEST";
    if env::var_os(INSIDE).is_some() {
        return body(&Case(tvm));
    }
    let (_crate, test) = test.split_once("::").unwrap();
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--exact", test, "--ignored", "--nocapture"]).env(INSIDE, "1").envs(POLITE_ENV);
    let report = command.run().success().text();
    assert!(report.contains("1 passed"), "{report}");
}

#[track_caller]
fn assert_fails<T: Debug>(result: Result<T, Error>, cause: &str) {
    let error = result.unwrap_err().to_string();
    assert!(error.contains(cause), "expected {cause:?} in: {error}");
}
