//! Loading modules, calling their kernels, and files that must not be loaded.

use std::fs;
use std::io::Write;
use std::sync::mpsc;

use emberwire_tvm::*;

use crate::{CPU, Case, assert_fails};

/// What a kernel of 1,024 floats makes of zeros.
fn first_output(case: &Case, module: &Module) -> f32 {
    let [x, y] = [(); 2].map(|()| case.tvm().zeros(&[1024], DType::float(32), CPU).unwrap());
    module.entry().unwrap().call::<Value>((&x, &y)).unwrap();
    y.to_vec().unwrap()[0]
}

/// Loads a copy of a module after `damage`.
fn load_damaged(case: &Case, name: &str, damage: impl Fn(&mut Vec<u8>)) -> Result<Module, Error> {
    let mut bytes = fs::read(case.file(name)).unwrap();
    damage(&mut bytes);
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    case.tvm().load_module(&file)
}

tests!(
    fn a_vectorised_kernel_takes_data_of_any_alignment(case: &Case) {
        let tvm = case.tvm();
        // The module is dropped, and the function keeps its code loaded.
        let add_one =
            tvm.load_module(case.file("add_one.so")).unwrap().function("add_one").unwrap();
        let floats: Vec<f32> = (0..1040u16).map(f32::from).collect();
        for skipped in 0..16 {
            let x = tvm.tensor(&[1024], &floats[skipped..][..1024], CPU).unwrap();
            let y = tvm.zeros(&[1024], DType::float(32), CPU).unwrap();
            add_one.call::<Value>((&x, &y)).unwrap();
            assert_eq!(y.to_vec::<f32>().unwrap(), floats[skipped + 1..][..1024]);
        }
    }

    fn a_bad_argument_to_a_kernel_is_an_error_not_a_death(case: &Case) {
        let tvm = case.tvm();
        let kernel = tvm.load_module(case.file("add_one.so")).unwrap().entry().unwrap();
        let zeros = |size, dtype| tvm.zeros(&[size], dtype, CPU).unwrap();
        let right = zeros(1024, DType::float(32));
        assert_fails(kernel.call::<Value>((&zeros(1023, DType::float(32)), &right)), "shape[0]");
        assert_fails(kernel.call::<Value>((&zeros(1024, DType::int(32)), &right)), "dtype");
        assert_fails(kernel.call::<Value>((&right,)), "2");
        assert_fails(kernel.call::<Value>((1, 2)), "add_one");
    }

    fn a_missing_function_is_an_error_not_a_null(case: &Case) {
        let module = case.tvm().load_module(case.file("cnn.so")).unwrap();
        assert_fails(module.function("nothing"), "no function is named `nothing`");
        // The kernels are in a module that the executable imports.
        assert!(module.find("conv2d", true).unwrap().is_some());
        assert!(module.find("conv2d", false).unwrap().is_none());
    }

    fn compiled_code_lends_its_tensors_to_a_closure(case: &Case) {
        let tvm = case.tvm();
        let (report, seen) = mpsc::channel();
        tvm.register("test.fill", move |args| {
            let copy: Tensor = args.get(0)?;
            report.send((copy.to_string(), args.tensor(0)?.to_vec::<f32>()?))?;
            Ok(args.tensor(1)?.copy_from(&[9f32; 1024])?)
        })
        .unwrap();
        assert_eq!(first_output(case, &tvm.load_module(case.file("lender.so")).unwrap()), 9.0);
        assert_eq!(seen.try_recv().unwrap(), ("float32[1024]".into(), vec![0.0; 1024]));
    }

    fn a_panic_does_not_unwind_through_compiled_code(case: &Case) {
        let tvm = case.tvm();
        tvm.register("test.fill", |_| -> Result<(), _> { panic!("under a kernel") }).unwrap();
        let x = tvm.zeros(&[1024], DType::float(32), CPU).unwrap();
        let lender = tvm.load_module(case.file("lender.so")).unwrap().entry().unwrap();
        assert_fails(lender.call::<Value>((&x, &x)), "panicked: under a kernel");
    }

    fn a_module_of_the_other_abi_is_refused_by_name(case: &Case) {
        let cause =
            format!("for the {} ABI, but the runtime has the {}", case.other().abi(), case.abi());
        for name in ["add_one.so", "cnn.so"] {
            assert_fails(case.tvm().load_module(case.other().file(name)), &cause);
        }
    }

    fn a_module_cut_at_any_length_is_refused(case: &Case) {
        let whole = case.file("cnn.so").metadata().unwrap().len() as usize;
        for length in (0..whole).step_by(509).chain([2, whole - 1]) {
            let result = load_damaged(case, "cnn.so", |bytes| bytes.truncate(length));
            assert_fails(result, &format!("truncated after {length} bytes"));
        }
    }

    fn other_files_are_refused_with_their_cause(case: &Case) {
        let tvm = case.tvm();
        assert_fails(tvm.load_module("/nowhere/model.so"), "/nowhere/model.so: No such file");
        assert_fails(tvm.load_module(case.file("a.npy")), "not a shared library");
        assert_fails(tvm.load_module(case.file("")), "not a shared library");
        const MACHINE: usize = 18;
        assert_fails(
            load_damaged(case, "cnn.so", |bytes| bytes[MACHINE] = 21),
            "another processor",
        );
    }

    fn a_module_whose_loader_is_not_registered_names_the_mismatch(case: &Case) {
        let error = load_damaged(case, "cnn.so", |bytes| {
            let is_kind = |at: &[u8]| at == b"relax.VME" || at == b"relax.Exe";
            let kind = bytes.windows(9).position(is_kind).unwrap();
            bytes[kind..][..5].copy_from_slice(b"newer");
        });
        let error = error.unwrap_err().to_string();
        let runtime = case.tvm().to_string();
        assert!(
            [&*runtime, "another TVM version", "newer."].iter().all(|s| error.contains(s)),
            "{error}"
        );
    }

    fn a_replaced_file_runs_its_new_code(case: &Case) {
        let dir = tempfile::tempdir().unwrap();
        let (path, staged) = (dir.path().join("model.v1"), dir.path().join("staged"));
        let modules = ["add_one.so", "add_two.so", "add_one.so", "add_two.so"].map(|name| {
            fs::copy(case.file(name), &staged).unwrap();
            fs::rename(&staged, &path).unwrap();
            case.tvm().load_module(&path).unwrap()
        });
        assert_eq!(
            modules.each_ref().map(|module| first_output(case, module)),
            [1.0, 2.0, 1.0, 2.0]
        );
        assert_eq!(first_output(case, &case.tvm().load_module(&path).unwrap()), 2.0);
    }

    fn a_file_changed_in_place_is_refused(case: &Case) {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::copy(case.file("add_one.so"), &file).unwrap();
        case.tvm().load_module(&file).unwrap();
        fs::File::options().append(true).open(&file).unwrap().write_all(b"\0").unwrap();
        assert_fails(case.tvm().load_module(&file), "overwritten while loaded");
    }

    fn a_modules_code_stays_for_whatever_it_registered(case: &Case) {
        drop(case.tvm().load_module(case.file("add_two.so")).unwrap());
        assert!(fs::read_to_string("/proc/self/maps").unwrap().contains("add_two.so"));
    }
);
