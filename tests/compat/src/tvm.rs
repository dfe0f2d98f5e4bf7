//! What the first release offers in `emberwire_tvm`.

use std::ffi::c_void;
use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::io;
use std::ops::{Deref, RangeInclusive};
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use emberwire_tvm::{
    Abi, Arg, Args, CallbackError, DLPACK_VERSION, DType, Device, DeviceType, Element, Error,
    FromValue, Function, Handle, Model, ModelKind, Module, ModuleError, Object, OperatorTime,
    POLITE_ENV, Params, Runtime, Tensor, TensorView, TypeCode, Value,
};

use crate::{Auto, Minimal, any};

constants! {
    (u32, u32): DLPACK_VERSION;
    [(&str, &str); 2]: POLITE_ENV;
    DType: DType::BOOL;
    DeviceType: DeviceType::CPU, DeviceType::CUDA, DeviceType::CUDA_HOST, DeviceType::OPENCL,
        DeviceType::VULKAN, DeviceType::METAL, DeviceType::VPI, DeviceType::ROCM,
        DeviceType::ROCM_HOST, DeviceType::EXT_DEV, DeviceType::CUDA_MANAGED, DeviceType::ONEAPI,
        DeviceType::WEBGPU, DeviceType::HEXAGON, DeviceType::SDACCEL, DeviceType::OPENGL;
    RangeInclusive<i32>: TypeCode::CLASSIC_EXTENSIONS, TypeCode::CLASSIC_RESERVED,
        TypeCode::CLASSIC_NNVM;
}

same_type! {
    CallbackError = Box<dyn std::error::Error>;
}

structs! {
    DType { code: u8, bits: u8, lanes: u16 };
    Device { kind: DeviceType, index: i32 };
    DeviceType(i32);
    OperatorTime { name: String, calls: u32, total: Duration, .. };
}

enums! {
    Abi { Classic = 0, Ffi = 1, .. };
    Arg['a] { Null, Int(i64), Float(f64), Bool(bool), Str(&'a str), Bytes(&'a [u8]),
        Handle(Handle), DType(DType), Device(Device), Function(&'a Function), Module(&'a Module),
        Tensor(&'a Tensor), TensorView(&'a TensorView), Object(&'a Object), .. };
    Error { NotFound { searched: String }, Runtime { path: PathBuf, reason: String },
        AlreadyLoaded(PathBuf), Module { path: PathBuf, problem: ModuleError }, NoFunction(String),
        NoDevice { device: Device, reason: String }, Raised { kind: String, message: String },
        Type { expected: TypeCode, found: TypeCode }, DType { tensor: DType, elements: DType },
        Length { expected: usize, found: usize }, Invalid(String), .. };
    ModelKind { RelaxVm = 0, GraphExecutor = 1, Kernel = 2, .. };
    ModuleError { Io(io::Error), NotALibrary, Truncated { length: u64 }, OtherProcessor,
        OtherAbi { module: Abi, runtime: Abi }, Overwritten,
        Refused { runtime: String, reason: String }, NoModel, .. };
    TypeCode { Null = 0, Int = 1, Float = 2, Bool = 3, Str = 4, Bytes = 5, Handle = 6, DType = 7,
        Device = 8, Function = 9, Module = 10, Tensor = 11, TensorView = 12, Object = 13, .. };
    Value { Null, Int(i64), Float(f64), Bool(bool), Str(String), Bytes(Vec<u8>), Handle(Handle),
        DType(DType), Device(Device), Function(Function), Module(Module), Tensor(Tensor),
        Object(Object), .. };
}

implements! {
    impl Abi: [Auto + Copy + Debug + Display + Eq];
    for['a] impl Arg<'a>: [Copy + Debug + From<&'a Function> + From<&'a Module> + From<&'a Object>
        + From<&'a TensorView> + From<&'a Tensor> + From<&'a Value> + From<&'a [u8]>
        + From<&'a str> + From<()> + From<DType> + From<Device> + From<Handle> + From<bool>
        + From<f32> + From<f64> + From<i16> + From<i32> + From<i64> + From<i8> + From<u16>
        + From<u32> + From<u8> + RefUnwindSafe + Unpin + UnwindSafe];
    impl DType: [Auto + Copy + Debug + Display + Eq + FromStr<Err = Error> + FromValue + Hash
        + TryFrom<Value, Error = Error>];
    impl Device: [Auto + Copy + Debug + Display + Eq + FromStr<Err = Error> + FromValue + Hash
        + TryFrom<Value, Error = Error>];
    impl DeviceType: [Auto + Copy + Debug + Display + Eq + Hash];
    impl bool: [Element + FromValue + TryFrom<Value, Error = Error>];
    impl i8: [Element];
    impl i16: [Element];
    impl i32: [Element];
    impl i64: [Element + FromValue + TryFrom<Value, Error = Error>];
    impl u8: [Element];
    impl u16: [Element];
    impl u32: [Element];
    impl u64: [Element];
    impl f32: [Element];
    impl f64: [Element + FromValue + TryFrom<Value, Error = Error>];
    impl Error: [Debug + Display + Send + Sync + Unpin + std::error::Error];
    impl (): [FromValue];
    for[T] impl Option<T> where [T: FromValue]: [FromValue];
    impl String: [FromValue + TryFrom<Value, Error = Error>];
    impl Vec<u8>: [FromValue + TryFrom<Value, Error = Error>];
    impl Function: [Clone + Debug + FromValue + PartialEq + RefUnwindSafe
        + TryFrom<Value, Error = Error> + Unpin + UnwindSafe];
    impl Handle: [Copy + Debug + Eq + FromValue + RefUnwindSafe + TryFrom<Value, Error = Error>
        + Unpin + UnwindSafe];
    impl Model: [Debug + Unpin];
    impl ModelKind: [Auto + Copy + Debug + Display + Eq];
    impl Module: [Clone + Debug + FromValue + PartialEq + RefUnwindSafe
        + TryFrom<Value, Error = Error> + Unpin + UnwindSafe];
    impl ModuleError: [Debug + Display + From<io::Error> + Send + Sync + Unpin + std::error::Error];
    impl Object: [Clone + Debug + Eq + FromValue + RefUnwindSafe + TryFrom<Value, Error = Error>
        + Unpin + UnwindSafe];
    impl OperatorTime: [Auto + Clone + Debug + Eq];
    for['a] impl Params<'a>: [Copy + RefUnwindSafe + Unpin + UnwindSafe];
    impl Runtime: [Auto + Copy + Debug + Display];
    impl Tensor: [Clone + Debug + Deref<Target = TensorView> + FromValue + PartialEq
        + RefUnwindSafe + TryFrom<Value, Error = Error> + Unpin + UnwindSafe];
    impl TensorView: [Debug + Display + RefUnwindSafe + Unpin + UnwindSafe];
    impl TypeCode: [Auto + Copy + Debug + Eq + Hash];
    for['a] impl Value: [From<&'a [u8]> + From<&'a str> + From<DType> + From<Device>
        + From<Function> + From<Handle> + From<Module> + From<Object> + From<String> + From<Tensor>
        + From<Vec<u8>> + From<bool> + From<f32> + From<f64> + From<i16> + From<i32> + From<i64>
        + From<i8> + From<u16> + From<u32> + From<u8>];
    impl Value: [Clone + Debug + From<()> + FromValue + PartialEq + RefUnwindSafe + Unpin
        + UnwindSafe];
}

methods! {
    impl DType {
        const fn int(bits: u8) -> Self;
        const fn uint(bits: u8) -> Self;
        const fn float(bits: u8) -> Self;
        const fn bfloat(bits: u8) -> Self;
    }
    impl Device {
        const fn cpu(index: i32) -> Self;
        const fn cuda(index: i32) -> Self;
        const fn cuda_host(index: i32) -> Self;
        const fn opencl(index: i32) -> Self;
        const fn vulkan(index: i32) -> Self;
        const fn metal(index: i32) -> Self;
        const fn vpi(index: i32) -> Self;
        const fn rocm(index: i32) -> Self;
        const fn rocm_host(index: i32) -> Self;
        const fn ext_dev(index: i32) -> Self;
        const fn cuda_managed(index: i32) -> Self;
        const fn oneapi(index: i32) -> Self;
        const fn webgpu(index: i32) -> Self;
        const fn hexagon(index: i32) -> Self;
        const fn sdaccel(index: i32) -> Self;
        const fn opengl(index: i32) -> Self;
    }
    impl Function {
        fn call[T](&self, args: impl Args) -> Result<T, Error> where [T: FromValue];
    }
    impl Handle {
        const unsafe fn new(pointer: *mut c_void) -> Self;
        const fn as_ptr(self) -> *mut c_void;
    }
    impl Model {
        fn load(runtime: Runtime, path: impl AsRef<Path>, device: Device, function: Option<&str>)
            -> Result<Self, Error>;
        fn kind(&self) -> ModelKind;
        fn input_names(&self) -> Vec<String>;
        fn set_inputs(&mut self, inputs: &[Tensor]) -> Result<(), Error>;
        fn set_zero_inputs(&mut self) -> Result<(), Error>;
        fn run(&mut self) -> Result<(), Error>;
        fn outputs(&self) -> Result<Vec<Tensor>, Error>;
        fn profile(&mut self) -> Result<Vec<OperatorTime>, Error>;
    }
    impl Module {
        fn function(&self, name: &str) -> Result<Function, Error>;
        fn find(&self, name: &str, imports: bool) -> Result<Option<Function>, Error>;
        fn entry(&self) -> Result<Function, Error>;
    }
    impl Object {
        fn items(&self) -> Result<Vec<Value>, Error>;
    }
    for['a] impl Params<'a> {
        fn len(&self) -> usize;
        fn is_empty(&self) -> bool;
        fn get[T](&self, index: usize) -> Result<T, Error> where [T: FromValue];
        fn tensor(&self, index: usize) -> Result<&'a TensorView, Error>;
        fn to_vec(&self) -> Result<Vec<Value>, Error>;
    }
    impl Runtime {
        fn load() -> Result<Self, Error>;
        fn load_from(path: impl AsRef<Path>) -> Result<Self, Error>;
        fn path(self) -> &'static Path;
        fn abi(self) -> Abi;
        fn version(self) -> Option<String>;
        fn ffi_version(self) -> Option<String>;
        fn global_names(self) -> Result<Vec<String>, Error>;
        fn global(self, name: &str) -> Result<Function, Error>;
        fn function[R](self, closure: impl Fn(Params<'_>) -> Result<R, CallbackError> + 'static)
            -> Result<Function, Error> where [R: Into<Value>];
        fn register[R](self, name: &str, closure: impl Fn(Params<'_>) -> Result<R, CallbackError>
            + Send + Sync + 'static) -> Result<(), Error> where [R: Into<Value>];
        fn unregister(self, name: &str) -> Result<(), Error>;
        fn load_module(self, path: impl AsRef<Path>) -> Result<Module, Error>;
        fn tensor[T](self, shape: &[i64], elements: &[T], on: Device) -> Result<Tensor, Error>
            where [T: Element];
        fn zeros(self, shape: &[i64], dtype: DType, on: Device) -> Result<Tensor, Error>;
        fn check_device(self, device: Device) -> Result<(), Error>;
        fn synchronize(self, device: Device) -> Result<(), Error>;
    }
    impl TensorView {
        fn shape(&self) -> &[i64];
        fn ndim(&self) -> usize;
        fn dtype(&self) -> DType;
        fn device(&self) -> Device;
        fn len(&self) -> usize;
        fn is_empty(&self) -> bool;
        fn byte_len(&self) -> usize;
        fn copy_from[T](&self, elements: &[T]) -> Result<(), Error> where [T: Element];
        fn copy_to[T](&self, elements: &mut [T]) -> Result<(), Error> where [T: Element];
        fn to_vec[T](&self) -> Result<Vec<T>, Error> where [T: Element];
        fn copy_from_bytes(&self, bytes: &[u8]) -> Result<(), Error>;
        fn to_bytes(&self) -> Result<Vec<u8>, Error>;
        fn to_device(&self, device: Device) -> Result<Tensor, Error>;
    }
    impl TypeCode {
        const fn number(self, abi: Abi) -> i32;
    }
    impl Value {
        fn type_code(&self) -> TypeCode;
    }
}

impl FromValue for Minimal {
    fn from_value(_: Value) -> Result<Self, Error> {
        any()
    }
}

// `Args` and `Element` are sealed, so users can only pass what implements them.
implements! {
    for[T] impl T where [T: Element]: [Copy + Default];
    for['a] impl &'a [Arg<'a>]: [Args];
    for['a] impl &'a [Value]: [Args];
    impl (): [Args];
    for['a, T] impl (T,) where [T: Into<Arg<'a>>]: [Args];
    impl (i64, f64): [Args];
    impl (i64, f64, bool): [Args];
    impl (i64, f64, bool, u8): [Args];
    impl (i64, f64, bool, u8, i8): [Args];
    impl (i64, f64, bool, u8, i8, u16): [Args];
    impl (i64, f64, bool, u8, i8, u16, i16): [Args];
    impl (i64, f64, bool, u8, i8, u16, i16, u32): [Args];
}

constants! {
    DType: <f32 as Element>::DTYPE;
}
