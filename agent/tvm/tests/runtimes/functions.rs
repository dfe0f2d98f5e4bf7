//! Global functions, closures, and every kind of value.

use std::cell::Cell;
use std::rc::Rc;
use std::thread;

use emberwire_tvm::*;

use crate::{CPU, Case, assert_fails};

fn echo(tvm: Runtime) -> Function {
    tvm.function(|args| Ok(args.get::<Value>(0)?)).unwrap()
}

/// Something of TVM's own that holds values.
fn list(tvm: Runtime, items: &[Value]) -> Object {
    let name = if tvm.abi() == Abi::Classic { "runtime.Array" } else { "ffi.Array" };
    tvm.global(name).unwrap().call(items).unwrap()
}

tests!(
    fn every_listed_global_can_be_had(case: &Case) {
        let tvm = case.tvm();
        let names = tvm.global_names().unwrap();
        assert!(names.len() > 200 && names.is_sorted(), "{names:?}");
        assert!(names.iter().all(|name| tvm.global(name).is_ok()));
    }

    fn a_global_of_the_runtime_is_called(case: &Case) {
        let enabled = case.tvm().global("runtime.RuntimeEnabled").unwrap();
        assert_eq!(enabled.call::<Value>(("cpu",)).unwrap(), Value::Bool(true));
        assert_eq!(enabled.call::<Value>(("vulkan",)).unwrap(), Value::Bool(false));
        assert!(matches!(enabled.call::<Value>((1, 2)), Err(Error::Raised { .. })));
    }

    fn a_missing_global_is_an_error_not_a_null(case: &Case) {
        assert_fails(case.tvm().global("no.such"), "no function is named `no.such`");
    }

    fn every_kind_of_value_returns_from_a_closure(case: &Case) {
        let tvm = case.tvm();
        let echo = echo(tvm);
        let mut place = 0u8;
        // SAFETY: `echo` does nothing with the pointer.
        let handle = unsafe { Handle::new((&raw mut place).cast()) };
        let tensor = tvm.tensor(&[2], &[1, 2], CPU).unwrap();
        let mut values: Vec<Value> = vec![
            ().into(),
            i64::MIN.into(),
            i64::MAX.into(),
            0.1.into(),
            f64::INFINITY.into(),
            true.into(),
            false.into(),
            handle.into(),
            Device::vulkan(3).into(),
            echo.clone().into(),
            tvm.load_module(case.file("add_one.so")).unwrap().into(),
            list(tvm, &[tensor.clone().into()]).into(),
            tensor.into(),
        ];
        // tvm-ffi keeps up to seven bytes inside the value itself.
        for length in [0, 1, 7, 8, 100_000] {
            values.push("x".repeat(length).into());
            values.push((0..length).map(|index| index as u8).collect::<Vec<_>>().into());
        }
        values.push("températures 🔥".into());
        for value in values {
            assert_eq!(echo.call::<Value>((&value,)).unwrap(), value);
        }
        for name in ["float32", "bool", "uint8x4", "bfloat16", "float8_e4m3fn", "handle"] {
            let dtype: DType = name.parse().unwrap();
            assert_eq!(DType::try_from(echo.call::<Value>((dtype,)).unwrap()).unwrap(), dtype);
        }
    }

    fn a_nul_in_a_string_is_never_cut_off(case: &Case) {
        let result = echo(case.tvm()).call::<Value>(("before\0after",));
        match case.abi() {
            Abi::Classic => assert_fails(result, "NUL"),
            _ => assert_eq!(result.unwrap(), Value::from("before\0after")),
        }
    }

    fn a_returned_string_survives_the_next_call(case: &Case) {
        let echo = echo(case.tvm());
        let [first, second] =
            ["the first text", "the other text"].map(|s| echo.call::<Value>((s,)).unwrap());
        assert_eq!((first, second), ("the first text".into(), "the other text".into()));
    }

    fn a_list_gives_back_its_items(case: &Case) {
        let tvm = case.tvm();
        let items = ["a string object".into(), tvm.tensor(&[], &[1u8], CPU).unwrap().into()];
        assert_eq!(list(tvm, &items).items().unwrap(), items);
    }

    fn any_number_of_arguments_is_passed(case: &Case) {
        let join = case.tvm().function(|args| {
            Ok((0..args.len())
                .map(|index| args.get::<String>(index))
                .collect::<Result<String, _>>()?)
        });
        let words: Vec<_> = (0..100).map(|n| format!("argument {n};")).collect();
        for count in [0, 1, 100] {
            let args: Vec<_> = words[..count].iter().map(|word| Arg::Str(word)).collect();
            let joined = join.as_ref().unwrap().call::<Value>(&args[..]).unwrap();
            assert_eq!(joined, words[..count].concat().into());
        }
    }

    fn a_wrong_or_missing_argument_is_an_error(case: &Case) {
        let double = case.tvm().function(|args| Ok(args.get::<i64>(0)? * 2)).unwrap();
        assert_fails(
            double.call::<Value>(("two",)),
            "TypeError: expected a value of type Int, not Str",
        );
        assert_fails(double.call::<Value>(()), "argument 0 is missing");
        assert_fails(String::try_from(double.call::<Value>((2,)).unwrap()), "type Str, not Int");
    }

    fn a_registered_closure_serves_every_thread(case: &Case) {
        let tvm = case.tvm();
        tvm.register("test.add", |args| Ok(args.get::<f64>(0)? + args.get::<f64>(1)?)).unwrap();
        assert!(tvm.global_names().unwrap().contains(&"test.add".into()));
        thread::scope(|scope| {
            for n in 0..4 {
                scope.spawn(move || {
                    let sum = tvm.global("test.add").unwrap().call::<Value>((n, 0.5)).unwrap();
                    assert_eq!(sum, Value::Float(f64::from(n) + 0.5));
                });
            }
        });
    }

    fn a_taken_name_is_refused_until_it_is_freed(case: &Case) {
        let tvm = case.tvm();
        tvm.register("test.number", |_| Ok(1)).unwrap();
        assert_fails(tvm.register("test.number", |_| Ok(2)), "already registered");
        tvm.unregister("test.number").unwrap();
        tvm.register("test.number", |_| Ok(3)).unwrap();
        assert_eq!(tvm.global("test.number").unwrap().call::<Value>(()).unwrap(), Value::Int(3));
    }

    fn closures_take_and_return_functions(case: &Case) {
        let tvm = case.tvm();
        let twice = tvm.function(move |args| {
            let f: Function = args.get(0)?;
            Ok(tvm.function(move |args| {
                Ok(f.call::<Value>((&f.call::<Value>(&args.to_vec()?[..])?,))?)
            })?)
        });
        let square = tvm.function(|args| Ok(args.get::<i64>(0)?.pow(2))).unwrap();
        let fourth: Function = twice.unwrap().call((&square,)).unwrap();
        drop(square);
        assert_eq!(fourth.call::<Value>((3,)).unwrap(), Value::Int(81));
    }

    fn an_error_crosses_nested_calls_unchanged(case: &Case) {
        let tvm = case.tvm();
        let inner = tvm.function(|_| Err::<(), _>("the fan is stuck".into())).unwrap();
        let outer = tvm.function(move |_| Ok(inner.call::<Value>(())?)).unwrap();
        assert_eq!(
            outer.call::<Value>(()).unwrap_err().to_string(),
            "RuntimeError: the fan is stuck"
        );
    }

    fn a_panic_becomes_an_error(case: &Case) {
        let half = case.tvm().function(|args| Ok(100 / args.get::<i64>(0)?)).unwrap();
        assert_fails(
            half.call::<Value>((0,)),
            "a Rust callback panicked: attempt to divide by zero",
        );
        assert_eq!(half.call::<Value>((2,)).unwrap(), Value::Int(50));
    }

    fn a_panic_in_a_destructor_stays_inside(case: &Case) {
        struct Bomb;
        impl Drop for Bomb {
            fn drop(&mut self) {
                panic!("dropped");
            }
        }
        let bomb = Bomb;
        let function = case.tvm().function(move |_| -> Result<(), _> {
            let _captured = &bomb;
            std::panic::panic_any(Bomb)
        });
        assert_fails(function.unwrap().call::<Value>(()), "panicked");
    }

    fn a_local_closure_refuses_another_thread(case: &Case) {
        let tvm = case.tvm();
        let calls = Rc::new(Cell::new(0));
        let counter = Rc::clone(&calls);
        let local = tvm.function(move |_| Ok(counter.replace(counter.get() + 1))).unwrap();
        // Safe code cannot move a function to a thread, but a runtime with threads of its own can.
        struct Smuggled(Function);
        // SAFETY: TVM counts references atomically, and the binding guards the closure.
        unsafe impl Send for Smuggled {}
        let smuggled = Smuggled(local.clone());
        let elsewhere =
            move || assert_fails({ smuggled }.0.call::<Value>(()), "thread that made it");
        thread::spawn(elsewhere).join().unwrap();
        local.call::<Value>(()).unwrap();
        assert_eq!(calls.get(), 1);
    }

    fn codes_are_those_of_the_runtimes_own_headers(case: &Case) {
        use TypeCode::*;
        let (headers, names) = match case.abi() {
            Abi::Classic => (
                [
                    "tvm/include/tvm/runtime/c_runtime_api.h",
                    "tvm/3rdparty/dlpack/include/dlpack/dlpack.h",
                ],
                "kTVMNullptr kDLInt kDLFloat kTVMArgBool kTVMStr kTVMBytes kTVMOpaqueHandle \
                 kTVMDataType kDLDevice kTVMPackedFuncHandle kTVMModuleHandle kTVMNDArrayHandle \
                 kTVMDLTensorHandle kTVMObjectHandle",
            ),
            _ => (
                ["tvm_ffi/include/tvm/ffi/c_api.h", "tvm_ffi/include/dlpack/dlpack.h"],
                "kTVMFFINone kTVMFFIInt kTVMFFIFloat kTVMFFIBool kTVMFFIStr kTVMFFIBytes \
                 kTVMFFIOpaquePtr kTVMFFIDataType kTVMFFIDevice kTVMFFIFunction kTVMFFIModule \
                 kTVMFFITensor kTVMFFIDLTensorPtr kTVMFFIObject",
            ),
        };
        let read = |header| std::fs::read_to_string(case.0.site_packages().join(header)).unwrap();
        let text = headers.map(read).concat().replace("U,", ",").to_lowercase();
        let declared = |name: &str, n| text.contains(&format!(" {} = {n},", name.to_lowercase()));

        let codes = [
            Null, Int, Float, Bool, Str, Bytes, Handle, DType, Device, Function, Module, Tensor,
            TensorView, Object,
        ];
        assert_eq!(names.split_whitespace().count(), codes.len());
        for (name, code) in names.split_whitespace().zip(codes) {
            assert!(declared(name, code.number(case.abi())), "{name}");
        }
        if case.abi() == Abi::Classic {
            for (range, first, last) in [
                (TypeCode::CLASSIC_EXTENSIONS, "kTVMExtBegin", "kTVMExtEnd"),
                (TypeCode::CLASSIC_RESERVED, "kTVMExtBegin", "kTVMExtReserveEnd"),
                (TypeCode::CLASSIC_NNVM, "kTVMNNVMFirst", "kTVMNNVMLast"),
            ] {
                assert!(declared(first, *range.start()) && declared(last, *range.end()), "{last}");
            }
        }
        for kind in (1..=4).chain(7..=16).map(DeviceType) {
            assert!(declared(&format!("kDL{kind}").replace('_', ""), kind.0), "{kind}");
        }
    }
);
