//! Every reference that is taken is given back.

use std::rc::Rc;

use emberwire_tvm::*;

use crate::{CPU, Case};

/// Asserts that `work` keeps less than the smallest allocation each time, once warm.
#[track_caller]
fn assert_keeps_nothing(mut work: impl FnMut()) {
    const ROUNDS: usize = 500;
    let mut in_use_after_rounds = || {
        (0..ROUNDS).for_each(|_| work());
        // SAFETY: it only reads the allocator's counters, which TVM's allocations share.
        let heap = unsafe { libc::mallinfo2() };
        heap.uordblks + heap.hblkhd
    };
    let (before, after) = (in_use_after_rounds(), in_use_after_rounds());
    assert!(after < before + ROUNDS * 16, "{} bytes were kept", after - before);
}

tests!(
    fn tensors_are_freed_on_drop_and_after_callbacks(case: &Case) {
        let tvm = case.tvm();
        let new = move || tvm.zeros(&[16], DType::float(32), CPU);
        let echo = tvm.function(|args| Ok(args.get::<Tensor>(0)?)).unwrap();
        let make = tvm.function(move |_| Ok(new()?)).unwrap();
        let ignore = tvm.function(|_| Ok(())).unwrap();
        assert_keeps_nothing(|| {
            let tensor = new().unwrap();
            assert_eq!(echo.call::<Value>((&tensor.clone(),)).unwrap(), tensor.clone().into());
            echo.call::<Value>((&*tensor,)).unwrap();
            ignore.call::<Value>((&make.call::<Value>(()).unwrap(),)).unwrap();
        });
    }

    fn strings_functions_and_errors_are_freed(case: &Case) {
        let tvm = case.tvm();
        let module = tvm.load_module(case.file("add_one.so")).unwrap();
        assert_keeps_nothing(|| {
            let echo = tvm.function(|args| Ok(args.get::<Value>(0)?)).unwrap();
            echo.call::<Value>(("longer than seven bytes",)).unwrap();
            echo.call::<Value>((&[7u8; 100][..],)).unwrap();
            echo.call::<Value>((&module.function("add_one").unwrap(),)).unwrap();
            echo.call::<Value>((&tvm.global("runtime.NumThreads").unwrap(),)).unwrap();
            echo.call::<Value>(()).unwrap_err();
        });
    }

    fn a_closure_lives_exactly_as_long_as_its_function(case: &Case) {
        let tvm = case.tvm();
        let alive = Rc::new(());
        let captured = Rc::clone(&alive);
        let function = tvm.function(move |_| Ok(Rc::strong_count(&captured) as u32)).unwrap();
        let echo = tvm.function(|args| Ok(args.get::<Function>(0)?)).unwrap();
        let returned: Function = echo.call((&function,)).unwrap();
        drop(function);
        assert_eq!(returned.call::<Value>(()).unwrap(), Value::Int(2));
        drop(returned);
        assert_eq!(Rc::strong_count(&alive), 1);
    }

    fn running_and_profiling_a_model_keeps_nothing(case: &Case) {
        let graph = (case.abi() == Abi::Classic).then_some("graph.so");
        for name in ["pair.so", "add_one.so"].into_iter().chain(graph) {
            let mut model = Model::load(case.tvm(), case.file(name), CPU, None).unwrap();
            model.set_zero_inputs().unwrap();
            assert_keeps_nothing(|| {
                model.run().unwrap();
                model.outputs().unwrap();
                model.profile().unwrap();
            });
        }
    }
);
