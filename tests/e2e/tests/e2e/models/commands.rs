//! `emberwire-agent tvm list`, `run` and `profile`.

use std::fs;
use std::process::Command;

use emberwire_e2e::tools::Tvm;
use emberwire_e2e::{Run, agent};

use super::{RUNTIMES, other, write_truncated};

/// `emberwire-agent tvm ARGS`, in the folder of the models.
fn tvm(runtime: Tvm, args: &str) -> Command {
    let mut command = agent();
    command.current_dir(runtime.models()).args(["tvm", "--tvm-lib"]).arg(runtime.site_packages());
    command.args(args.split(' '));
    command
}

#[test]
fn without_a_runtime_the_remedy_is_named() {
    let empty = tempfile::tempdir().unwrap();
    let finished = agent().args(["tvm", "list", "--tvm-lib"]).arg(empty.path()).run();
    finished.failure(1, "no TVM runtime").failure(1, "pip install apache-tvm");
}

#[test]
fn bad_flags_are_usage_errors() {
    for (flag, cause) in
        [("--device=gpu", "opencl:0"), ("--runs=0", "from 1 to"), ("--rtol=x", "0 or")]
    {
        agent().args(["tvm", "run", "model.so", flag]).run().failure(2, cause);
    }
}

#[test]
#[ignore = "needs TVM"]
fn the_runtime_is_found_in_each_of_its_places() {
    for runtime in RUNTIMES {
        let packages = runtime.site_packages();
        let venv = packages.ancestors().nth(3).unwrap();
        let folders = ["tvm", "tvm/lib", "tvm_ffi/lib"].map(|folder| packages.join(folder));
        let expected = tvm(runtime, "list").run().success().text();
        assert!(expected.lines().count() > 200 && expected.lines().is_sorted());
        assert!(expected.lines().any(|line| line == "vm.builtin.alloc_tensor"));

        for (variable, value) in [
            ("TVM_LIBRARY_PATH", std::env::join_paths(&folders).unwrap()),
            ("LD_LIBRARY_PATH", std::env::join_paths(&folders).unwrap()),
            ("VIRTUAL_ENV", venv.into()),
            ("PATH", venv.join("bin").into()),
        ] {
            let listed = agent().args(["tvm", "list"]).env_clear().env(variable, value).run();
            assert_eq!(listed.success().text(), expected, "{runtime:?} through {variable}");
        }
    }
}

#[test]
#[ignore = "needs TVM"]
fn numpy_finds_the_written_outputs_equal_to_its_own() {
    const COMPARE: &str = "
import sys, numpy
for found, wanted in zip(sys.argv[1::2], sys.argv[2::2]):
    numpy.testing.assert_allclose(numpy.load(found), numpy.load(wanted), atol=1e-4, strict=True)
";
    for runtime in RUNTIMES {
        let mut cases = vec![
            ("cnn.so --input image.npy", &["logits.npy"][..]),
            // One input is named, and the other is big-endian and in Fortran order.
            ("pair.so -i b=b.npy -i a_columns.npy", &["difference.npy", "greater.npy"]),
            ("add_one.so --input ramp.npy", &["ramp_plus_one.npy"]),
            ("column.so --input a.npy", &["column.npy"]),
        ];
        if runtime == Tvm::Classic {
            cases.push(("graph.so -i b=b.npy -i a=a.npy", &["softmax.npy"]));
        }
        let out = tempfile::tempdir().unwrap();
        let mut numpy = runtime.python();
        numpy.current_dir(runtime.models()).args(["-c", COMPARE]);
        for (args, outputs) in cases {
            let mut run = tvm(runtime, &format!("run {args}"));
            for output in outputs {
                run.arg("--output").arg(out.path().join(output));
                numpy.arg(out.path().join(output)).arg(output);
            }
            let text = run.run().success().text();
            assert!(["device   cpu:0", "p50", "p99"].iter().all(|s| text.contains(s)), "{text}");
        }
        numpy.run().success();
    }
}

#[test]
#[ignore = "needs TVM"]
fn profile_reports_percentiles_and_every_operator() {
    for runtime in RUNTIMES {
        let args = "profile cnn.so -i image.npy --expected logits.npy --format json";
        let report = &tvm(runtime, args).run().success().json_lines()[0];
        assert!(report["device"] == "cpu:0" && report["verdict"] == "match", "{report}");
        assert_eq!(report["runs"], 100);
        let latency = ["min_ns", "p50_ns", "p90_ns", "p99_ns", "max_ns"];
        let latency = latency.map(|key| report["latency"][key].as_u64().unwrap());
        assert!(latency[0] > 0 && latency.is_sorted(), "{latency:?}");

        let operators = report["operators"].as_array().unwrap();
        assert!(operators.iter().rev().is_sorted_by_key(|op| op["total_ns"].as_u64().unwrap()));
        let mut names: Vec<_> = operators.iter().map(|op| op["name"].as_str().unwrap()).collect();
        names.sort_unstable();
        assert_eq!(names, ["conv2d", "matmul", "relu", "reshape"]);
    }
}

#[test]
#[ignore = "needs TVM"]
fn a_wrong_output_fails_unless_the_tolerance_allows_it() {
    let args = "run add_two.so -i ramp.npy --expected ramp_plus_one.npy";
    let finished = tvm(Tvm::Ffi, args).run().failure(1, "output 0 has 2.000000e0 at element 0");
    assert!(finished.text().contains("mismatch, largest error 1.0e0"), "{}", finished.text());
    tvm(Tvm::Ffi, args).args(["--atol", "1"]).run().success();
}

#[test]
#[ignore = "needs TVM"]
fn no_run_disturbs_the_next() {
    for runtime in RUNTIMES {
        for args in [
            "run in_place.so -i ramp.npy -i ramp.npy --expected ramp_flipped.npy --atol 0",
            "run anchors.so -i a.npy --expected greater.npy --expected b.npy",
        ] {
            let text = tvm(runtime, args).run().success().text();
            assert!(text.contains("output   match"), "{text}");
        }
    }
}

#[test]
#[ignore = "needs TVM"]
fn each_failure_names_its_cause_and_leaves_the_output_file_alone() {
    for runtime in RUNTIMES {
        let dir = tempfile::tempdir().unwrap();
        let (truncated, output) = (dir.path().join("cut.so"), dir.path().join("out.npy"));
        write_truncated(runtime, &truncated);
        fs::write(&output, "earlier").unwrap();
        let foreign = other(runtime).models().join("cnn.so");

        for (model, flags, cause) in [
            (truncated, "", "cut.so: it is truncated"),
            (foreign, "", "ABI, but the runtime has"),
            ("absent.so".into(), "", "absent.so: No such file"),
            ("image.npy".into(), "", "not a shared library"),
            ("crash.so".into(), "-i ramp.npy", "crash.so: the TVM worker died of SIGSEGV"),
            ("hang.so".into(), "--timeout 1s", "gave no answer within 1s"),
            ("cnn.so".into(), "--device opencl:0", "without the opencl back end"),
            ("cnn.so".into(), "--device vulkan:1", "cannot use vulkan:1"),
            ("cnn.so".into(), "-i absent.npy", "cannot read absent.npy"),
            ("cnn.so".into(), "-i cnn.so", "not a .npy file"),
            ("cnn.so".into(), "-i a.npy", "must be float32[1, 3, 16, 16], not float32[3, 4]"),
            ("cnn.so".into(), "-o /dev/null", "the model has only 1"),
            ("pair.so".into(), "-i a.npy", "takes 2 inputs"),
        ] {
            let mut run = tvm(runtime, "run");
            run.arg(model).args(flags.split_whitespace()).arg("--output").arg(&output);
            run.run().failure(1, cause);
            assert_eq!(fs::read(&output).unwrap(), b"earlier");
        }
    }
}

#[test]
#[ignore = "needs TVM"]
fn a_wrong_input_name_is_not_ignored_as_the_graph_executor_would() {
    let finished = tvm(Tvm::Classic, "run graph.so -i a=a.npy -i bb=b.npy").run();
    finished.failure(1, "no input `bb`, only a, b");
}

#[test]
#[ignore = "needs TVM"]
fn checking_one_output_of_two_says_so() {
    for runtime in RUNTIMES {
        let first = "run pair.so -i a.npy -i b.npy --expected difference.npy";
        let text = tvm(runtime, first).run().success().text();
        assert!(text.contains("(only 1 of 2 outputs is checked)"), "{text}");
        let json = &tvm(runtime, first).args(["--format", "json"]).run().success().json_lines()[0];
        assert!(json["outputs"] == 2 && json["outputs_checked"] == 1, "{json}");

        let text = tvm(runtime, first).args(["--expected", "greater.npy"]).run().success().text();
        assert!(text.contains("output   match") && !text.contains("only"), "{text}");
    }
}
