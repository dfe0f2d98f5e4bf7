//! Times the same C++ functions through this binding and through the official crate.
//!
//! The arguments are the runtime's folder and `libtvm_ffi_testing.so`, which has the functions.

use std::error::Error;
use std::hint::black_box;
use std::time::Instant;

use emberwire_tvm::{Runtime, Value};
use tvm_ffi::{AnyView, Function};

const CALLS: i64 = 100_000;
const ROUNDS: usize = 300;

/// Nanoseconds per call in one round.
#[inline(never)]
fn time(call: impl Fn(i64) -> i64) -> f64 {
    let start = Instant::now();
    let sum: i64 = (0..CALLS).map(|n| call(black_box(n))).sum();
    let elapsed = start.elapsed();
    assert_eq!(sum, CALLS * (CALLS + 1) / 2);
    elapsed.as_secs_f64() * 1e9 / CALLS as f64
}

/// Prints the best round of each contender. They take turns, so that all see the same load.
fn compare(name: &str, contenders: [&dyn Fn() -> f64; 4]) {
    let mut best = [f64::INFINITY; 4];
    for _ in 0..ROUNDS {
        for (best, contender) in best.iter_mut().zip(contenders) {
            *best = best.min(contender());
        }
    }
    let [ours, untyped, tuple, packed] = best;
    let [ratio, untyped_ratio] = [ours, untyped].map(|time| time / tuple.min(packed));
    println!(
        "{name:<24}{ours:>9.2}{untyped:>9.2}{tuple:>12.2}{packed:>13.2}\
         {ratio:>9.2}{untyped_ratio:>9.2}   at most 1"
    );
}

fn main() -> Result<(), Box<dyn Error>> {
    let [_, runtime, testing] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("expected the runtime's folder and the testing library".into());
    };
    let tvm = Runtime::load_from(runtime)?;
    tvm.load_module(testing)?;
    let both = |name| (tvm.global(name).unwrap(), Function::get_global(name).unwrap());
    println!("{:27}{:<17}{:<27}ours / their best", "", "ours", "the tvm-ffi crate");
    println!(
        "{:<24}{:>9}{:>9}{:>12}{:>13}{:>9}{:>9}   target",
        "ns per call", "typed", "dynamic", "call_tuple", "call_packed", "typed", "dynamic"
    );

    let (ours, theirs) = both("testing.add_one");
    let int = |result: tvm_ffi::Result<tvm_ffi::Any>| i64::try_from(result.unwrap()).unwrap();
    compare(
        "add_one(int) -> int",
        [
            &|| time(|n| ours.call((n,)).unwrap()),
            &|| time(|n| ours.call::<Value>((n,)).unwrap().try_into().unwrap()),
            &|| time(|n| int(theirs.call_tuple((n,)))),
            &|| time(|n| int(theirs.call_packed(&[AnyView::from(&n)]))),
        ],
    );

    let (ours, theirs) = both("testing.nop");
    let packed = |n: i64| theirs.call_packed(&[(&n).into(), (&0.5).into(), (&true).into()]);
    compare(
        "nop(int, float, bool)",
        [
            &|| time(|n| ours.call((n, 0.5, true)).map(|()| n + 1).unwrap()),
            &|| time(|n| ours.call::<Value>((n, 0.5, true)).map(|_| n + 1).unwrap()),
            &|| time(|n| theirs.call_tuple((n, 0.5, true)).map(|_| n + 1).unwrap()),
            &|| time(|n| packed(n).map(|_| n + 1).unwrap()),
        ],
    );
    Ok(())
}
