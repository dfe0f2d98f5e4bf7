//! Tensors of every dtype, and what is refused.

use std::fmt::Debug;

use emberwire_tvm::*;

use crate::{CPU, Case, assert_fails};

#[track_caller]
fn round_trip<T: Element + PartialEq + Debug>(tvm: Runtime, name: &str, low: T, high: T) {
    let elements = [low, high, T::default(), high, low, low];
    let tensor = tvm.tensor(&[2, 3], &elements, CPU).unwrap();
    assert_eq!(tensor.dtype().to_string(), name);
    assert_eq!((tensor.shape(), tensor.ndim(), tensor.device()), (&[2, 3][..], 2, CPU));
    assert_eq!(tensor.to_vec::<T>().unwrap(), elements);
}

tests!(
    fn every_element_type_is_copied_in_and_out(case: &Case) {
        let tvm = case.tvm();
        round_trip(tvm, "bool", false, true);
        round_trip(tvm, "int8", i8::MIN, i8::MAX);
        round_trip(tvm, "int16", i16::MIN, i16::MAX);
        round_trip(tvm, "int32", i32::MIN, i32::MAX);
        round_trip(tvm, "int64", i64::MIN, i64::MAX);
        round_trip(tvm, "uint8", 1, u8::MAX);
        round_trip(tvm, "uint16", 1, u16::MAX);
        round_trip(tvm, "uint32", 1, u32::MAX);
        round_trip(tvm, "uint64", 1, u64::MAX);
        round_trip(tvm, "float32", f32::MIN_POSITIVE, f32::MAX);
        round_trip(tvm, "float64", f64::MIN_POSITIVE, f64::MAX);
    }

    fn other_dtypes_are_copied_as_bytes(case: &Case) {
        let int4 = if case.abi() == Abi::Classic { 5 } else { 3 };
        let sizes = [
            ("float16", 10),
            ("bfloat16", 10),
            ("float8_e4m3fn", 5),
            ("float8_e5m2", 5),
            ("float32x4", 80),
            ("int4", int4),
        ];
        for (name, size) in sizes {
            let tensor = case.tvm().zeros(&[5], name.parse().unwrap(), CPU).unwrap();
            assert_eq!(tensor.dtype().to_string(), name);
            assert_eq!(tensor.to_bytes().unwrap(), vec![0; size], "{name}");
            let bytes: Vec<u8> = (1..=size as u8).collect();
            tensor.copy_from_bytes(&bytes).unwrap();
            assert_eq!(tensor.to_bytes().unwrap(), bytes);
        }
    }

    #[only(Classic)]
    fn a_dtype_that_classic_numbers_otherwise_is_refused(case: &Case) {
        let result = case.tvm().zeros(&[1], "float8_e3m4".parse().unwrap(), CPU);
        assert_fails(result, "classic TVM has no dtype float8_e3m4");
    }

    fn scalars_and_empty_tensors_work(case: &Case) {
        let scalar = case.tvm().tensor(&[], &[7i32], CPU).unwrap();
        assert_eq!((scalar.ndim(), scalar.to_vec::<i32>().unwrap()), (0, vec![7]));
        let empty = case.tvm().tensor::<f32>(&[4, 0], &[], CPU).unwrap();
        assert!(empty.is_empty() && empty.to_vec::<f32>().unwrap().is_empty());
    }

    fn any_byte_reads_as_a_valid_bool(case: &Case) {
        let tensor = case.tvm().zeros(&[3], DType::BOOL, CPU).unwrap();
        tensor.copy_from_bytes(&[0, 1, 0xfe]).unwrap();
        let bools = tensor.to_vec::<bool>().unwrap();
        assert_eq!(bools.into_iter().map(u8::from).collect::<Vec<_>>(), [0, 1, 1]);
    }

    fn a_wrong_dtype_or_length_is_an_error_and_changes_nothing(case: &Case) {
        let tensor = case.tvm().tensor(&[2], &[1f32, 2.0], CPU).unwrap();
        assert_fails(tensor.copy_from(&[1i32, 2]), "holds float32, not int32");
        assert_fails(tensor.to_vec::<u32>(), "holds float32, not uint32");
        assert_fails(tensor.copy_from(&[0f32; 3]), "length 2, not 3");
        assert_fails(tensor.copy_to(&mut [0f32; 1]), "length 2, not 1");
        assert_fails(tensor.copy_from_bytes(&[0; 7]), "length 8, not 7");
        assert_fails(case.tvm().tensor(&[2, 2], &[0u8; 3], CPU), "length 4, not 3");
        assert_eq!(tensor.to_vec::<f32>().unwrap(), [1.0, 2.0]);
    }

    fn an_impossible_shape_is_an_error(case: &Case) {
        let zeros = |shape| case.tvm().zeros(shape, DType::float(32), CPU);
        assert_fails(zeros(&[-1, -1]), "no tensor can be float32[-1, -1]");
        assert_fails(zeros(&[1 << 32, 1 << 32]), "no tensor can be");
        assert!(matches!(zeros(&[1 << 55]), Err(Error::Raised { .. })));
    }

    fn a_clone_shares_its_data_and_a_copy_does_not(case: &Case) {
        let tensor = case.tvm().tensor(&[1], &[1u8], CPU).unwrap();
        let (clone, copy) = (tensor.clone(), tensor.to_device(CPU).unwrap());
        tensor.copy_from(&[2u8]).unwrap();
        drop(tensor);
        assert_eq!([clone, copy].map(|tensor| tensor.to_bytes().unwrap()), [[2], [1]]);
    }

    fn a_missing_back_end_is_an_error_not_the_cpu(case: &Case) {
        let tvm = case.tvm();
        for device in [Device::opencl(0), Device::vulkan(1), Device::sdaccel(0), Device::opengl(0)]
        {
            let cause = format!("built without the {} back end", device.kind);
            assert_fails(tvm.zeros(&[1], DType::BOOL, device), &cause);
            assert_fails(Model::load(tvm, case.file("cnn.so"), device, None), &cause);
        }
        assert_fails(tvm.check_device(Device::cpu(1)), "cannot use cpu:1");
    }
);
