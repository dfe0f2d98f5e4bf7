//! The program that `cargo xtask test firmware` holds to the budgets.
//!
//! It sends single-sample frames on the first UART, and with the `compile` feature compile entries
//! too. Then it reports on the second: samples, ticks spent on them, and peak RAM, each as a `u32`.
#![no_std]
#![no_main]

use core::hint::black_box;

use emberwire_core::{Config, Device, Error, Millis, Origin, Sender, SessionId, Stream};
use emberwire_firmware::board::{self, Board, Stopwatch, Uart};
use emberwire_firmware::workload::{SCHEMA, Workload};

const SAMPLES: u32 = 1000;
const FRAME: usize = 64;

#[cortex_m_rt::entry]
fn main() -> ! {
    let Some(Board { uart0, mut uart1, stopwatch }) = Board::take() else { board::exit(false) };
    let Ok(ticks) = run(uart0, &stopwatch) else { board::exit(false) };
    for figure in [SAMPLES, ticks, board::peak_ram()] {
        uart1.send(&figure.to_le_bytes());
    }
    board::exit(true)
}

#[inline(never)]
fn run(uart: Uart, stopwatch: &Stopwatch) -> Result<u32, Error> {
    let link = &mut Stream::new(uart);
    let config = Config::new(Origin::new("mps2", SessionId(black_box(1))));
    let mut sender = Sender::<FRAME>::new(&config)?;
    let mut device: Device<_, 6, FRAME> = sender.device(SCHEMA)?;
    let (mut workload, mut now, mut ticks) = (Workload::START, Millis(0), 0);
    for _ in 0..SAMPLES {
        let values = workload.read();
        // Hidden from the optimiser, so that the code for every kind of value is linked.
        let values = black_box(&values);
        let (sent, took) = stopwatch.time(|| sender.sample(&mut device, now, values, link));
        sent?;
        ticks += took;
        now = black_box(now.after(1000));
    }
    #[cfg(feature = "compile")]
    compile(&mut sender, &mut workload, now, link)?;
    sender.retire(&mut device, now, link)?;
    sender.close(now, link).map(|()| ticks)
}

/// Sends an entry pass by pass, and one that is already protobuf and needs every model.
#[cfg(feature = "compile")]
fn compile(
    sender: &mut Sender<FRAME>,
    workload: &mut Workload,
    now: Millis,
    link: &mut Stream<Uart>,
) -> Result<(), Error> {
    use emberwire_core::CompileLog;
    /// A pass `dce` with the metric `depth` = 1, and the module name `net`.
    const ENCODED: &[u8] = b"\x2A\x10\x12\x03dce\x2A\x09\x0A\x05depth\x10\x01\x42\x03net";
    static mut LOG: CompileLog<FRAME> = CompileLog::new();
    // SAFETY: this function runs once, and nothing else can name the static.
    let log = unsafe { (&raw mut LOG).as_mut().unwrap_unchecked() };

    sender.compilation(log, now, Some(now), link, |entry| {
        for index in 0..1000 {
            let (name, nanos) = black_box(workload.pass(index));
            entry.pass(1, name, nanos);
        }
    })?;
    sender.compilation(log, now, Some(now), link, |entry| entry.fields(black_box(ENCODED)))?;
    sender.flush_log(log, now, link)
}

/// Calls a function that does not exist. So the program links only if it has no way to panic.
#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    unsafe extern "C" {
        safe fn a_panic_path_is_linked() -> !;
    }
    a_panic_path_is_linked()
}
