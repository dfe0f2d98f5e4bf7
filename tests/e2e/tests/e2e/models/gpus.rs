//! Models for a GPU, on the real TVM runtime with the simulated hardware of `fixtures/gpu`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use emberwire_e2e::tools::Tvm;
use emberwire_e2e::{Run, agent, emberwire, root};
use tempfile::{TempDir, tempdir};

fn fixture(name: &str) -> PathBuf {
    root().join("tests/e2e/fixtures/gpu").join(name)
}

/// A folder with the simulated CUDA libraries and the models for them.
fn cuda_models() -> TempDir {
    let dir = tempdir().unwrap();
    Tvm::Ffi.python().current_dir(&dir).arg(fixture("cuda_models.py")).run().success();
    dir
}

/// A folder with the real runtime, and the simulated OpenCL and Vulkan back ends beside it.
fn runtime_with_back_ends() -> TempDir {
    let (dir, packages) = (tempdir().unwrap(), Tvm::Ffi.site_packages());
    for library in ["tvm/lib/libtvm_runtime.so", "tvm_ffi/lib/libtvm_ffi.so"].map(Path::new) {
        fs::copy(packages.join(library), dir.path().join(library.file_name().unwrap())).unwrap();
    }
    for name in ["libtvm_runtime_opencl.so", "libtvm_runtime_vulkan.so"] {
        let mut cc = Command::new("cc");
        cc.current_dir(&dir).args(["-shared", "-fPIC", "-o", name]);
        cc.arg("-I").arg(packages.join("tvm_ffi/include")).arg(fixture("simulated_back_ends.c"));
        cc.run().success();
    }
    dir
}

/// `emberwire-agent ARGS`, working in `dir` and finding libraries there.
fn agent_in(dir: &TempDir, tvm_lib: &Path, args: &str) -> Command {
    let mut command = agent();
    command.current_dir(dir).env("LD_LIBRARY_PATH", dir.path());
    command.args(args.split(' ')).arg("--tvm-lib").arg(tvm_lib);
    command
}

#[test]
#[ignore = "needs TVM"]
fn a_cuda_model_that_cannot_load_is_told_its_own_remedy() {
    let dir = cuda_models();
    let run = |args| agent_in(&dir, &Tvm::Ffi.site_packages(), args).run();
    let source = run("tvm run source.so --device cuda:0").failure(1, "it holds CUDA source");
    assert!(!source.stderr.contains("Import"), "{}", source.stderr);
    run("tvm run compiled.so").failure(1, "it holds cuda kernels, so it needs a device such as");
    let text = run("tvm run compiled.so --device cuda:0").success().text();
    assert!(text.contains(", on Simulated GPU)"), "{text}");
}

#[test]
#[ignore = "needs TVM"]
fn weights_are_put_on_the_gpu_only_once() {
    let dir = cuda_models();
    for args in [
        "tvm profile compiled.so --device cuda:0",
        "run --model compiled.so --device cuda:0 --count 3 --interval 0s --to /dev/null",
    ] {
        let stderr = agent_in(&dir, &Tvm::Ffi.site_packages(), args).run().success().stderr;
        assert_eq!(stderr.matches("cudaMalloc 4194304").count(), 1, "{stderr}");
        assert!(!stderr.contains("no operator times"), "{stderr}");
    }
}

#[test]
#[ignore = "needs TVM"]
fn a_cpu_in_place_of_the_gpu_is_refused_unless_it_is_allowed() {
    let dir = runtime_with_back_ends();
    for device in ["opencl:0", "vulkan:0"] {
        let run = || agent_in(&dir, dir.path(), &format!("tvm run absent.so --device {device}"));
        run().run().failure(1, &format!("cannot use {device}: it is the CPU (Simulated CPU)"));
        // The model is looked for only once the device has been accepted.
        run().arg("--allow-cpu").run().failure(1, "absent.so: No such file");
        run().env("SIMULATED_GPU", "1").run().failure(1, "absent.so: No such file");
    }
}

#[test]
#[ignore = "needs TVM"]
fn the_canary_of_a_missing_gpu_reports_a_failure_and_no_verdict() {
    let dir = runtime_with_back_ends();
    let mut run = agent_in(&dir, dir.path(), "run --to - --count 1 --device opencl:0");
    let frames = run.arg("--model").arg(Tvm::Ffi.models().join("cnn.so")).run().success().stdout;
    let decoded = emberwire().args(["decode", "-", "--format", "json"]).run_with_input(&frames);
    let records = decoded.success().json_lines();
    let failure = records.iter().find(|record| record["event"]["name"] == "tvm/cnn").unwrap();
    assert_eq!(failure["event"]["kind"], "KIND_WORKER_FAILED");
    assert!(failure["event"]["message"].as_str().unwrap().contains("it is the CPU"), "{failure}");
    assert!(records.iter().all(|record| record.get("inference").is_none()));
}
