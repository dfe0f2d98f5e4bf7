//! The program that the tests hold to the budgets.
//!
//! It sends single-sample frames on the first UART, and with the `compile` feature compile entries
//! too. With `measure` it then reports on the second: samples, ticks spent on them, and peak RAM,
//! each as a `u32`.
#![no_std]
#![no_main]

use core::hint::black_box;

use emberwire_core::{Config, Device, Error, Millis, Origin, Sender, SessionId, StreamWriter};
use emberwire_firmware::board::{self, Board, Uart};
#[cfg(feature = "measure")]
use emberwire_firmware::measure::{Stopwatch, peak_ram};
use emberwire_firmware::workload::{Sensors, Workload};

const SAMPLES: u32 = 1000;
const FRAME: usize = 64;

#[cortex_m_rt::entry]
fn main() -> ! {
    let Some(board) = Board::take() else { board::exit(false) };
    #[cfg(not(feature = "measure"))]
    board::exit(run(board.uart0, |send| send()).is_ok());
    #[cfg(feature = "measure")]
    {
        let Board { uart0, mut uart1, timer } = board;
        let (stopwatch, mut ticks) = (Stopwatch::new(timer), 0);
        let sent = run(uart0, |send| stopwatch.time(&mut ticks, send));
        for figure in [SAMPLES, ticks, peak_ram()] {
            uart1.send(&figure.to_le_bytes());
        }
        board::exit(sent.is_ok())
    }
}

type Sent = Result<(), Error>;

/// Sends the workload. Each sample is sent from within `timed`.
fn run(uart: Uart, mut timed: impl FnMut(&mut dyn FnMut() -> Sent) -> Sent) -> Sent {
    let link = &mut StreamWriter::new(uart);
    let config = Config::new(Origin::new("mps2", SessionId(black_box(1)))).sparse_learning();
    let Ok(mut sender) = Sender::<FRAME>::new(&config) else { board::exit(false) };
    let device = &mut Device::<_, 6, FRAME>::new(Sensors);
    let (mut workload, mut now) = (Workload::START, Millis(0));
    for _ in 0..SAMPLES {
        let values = workload.read();
        // Hidden from the optimiser, so that the code for every kind of value is linked.
        let values = black_box(&values);
        timed(&mut || sender.sample(device, now, values, link))?;
        now = black_box(now.after(1000));
    }
    #[cfg(feature = "compile")]
    compile(&mut sender, &mut workload, now, link)?;
    sender.retire(device, now, link)?;
    sender.close(now, link)
}

/// Sends an entry pass by pass, and one that is already protobuf and needs every model.
#[cfg(feature = "compile")]
fn compile(
    sender: &mut Sender<FRAME>,
    workload: &mut Workload,
    now: Millis,
    link: &mut StreamWriter<Uart>,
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

/// Calls a function that does not exist, so the program links only if it has no way to panic.
#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    unsafe extern "C" {
        safe fn a_panic_path_is_linked() -> !;
    }
    a_panic_path_is_linked()
}
