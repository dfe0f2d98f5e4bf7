//! Sends samples, a compile entry and defmt logs over one UART, and then ends the emulation.
#![no_std]
#![no_main]

use emberwire_core::record::Event;
use emberwire_core::{
    CompileLog, Config, Device, Error, FrameSink, Millis, Origin, Record, Sender, SessionId,
    StreamWriter,
};
use emberwire_firmware::board::{self, Board, Uart};
use emberwire_firmware::logs;
use emberwire_firmware::workload::{METRICS, Sensors, Workload};

const SAMPLES: u32 = 100;
const PASSES: usize = 40;
/// A real board counts its boots in flash, or asks its random number generator.
const SESSION: SessionId = SessionId(1);
const GRAPH_PASSES: u8 = 2;

#[cortex_m_rt::entry]
fn main() -> ! {
    static mut LOG: CompileLog = CompileLog::new();
    board::exit(Board::take().is_some_and(|board| run(board.uart0, LOG).is_ok()))
}

fn run(mut uart: Uart, log: &mut CompileLog) -> Result<(), Error> {
    uart.send(b"emberwire demo: booting\r\n");
    let link = &mut StreamWriter::new(uart);
    let mut sender = Sender::new(&Config::new(Origin::new("mps2", SESSION)).batch(10))?;
    let mut device = Device::<_, 6>::new(Sensors);
    let (mut workload, mut now) = (Workload::START, Millis(0));
    defmt::info!("sampling {=usize} metrics of {=str}", METRICS.len(), "board");

    for _ in 0..SAMPLES {
        sender.sample(&mut device, now, &workload.read(), link)?;
        send_logs(&mut sender, now, link)?;
        // The emulation does not wait for its clock. A real board sleeps until here.
        now = now.after(1000);
    }

    let mut total = 0;
    sender.compilation(log, now, Some(now), link, |entry| {
        entry.stage(GRAPH_PASSES);
        for index in 0..PASSES {
            let (name, nanos) = workload.pass(index);
            entry.pass(1, name, nanos);
            total += nanos;
        }
        entry.duration(total);
    })?;
    defmt::warn!("compiled {=usize} passes in {=u64} us", PASSES, total / 1000);
    send_logs(&mut sender, now, link)?;

    sender.flush_log(log, now, link)?;
    sender.retire(&mut device, now, link)?;
    sender.close(now, link)
}

fn send_logs(sender: &mut Sender, now: Millis, link: &mut dyn FrameSink) -> Result<(), Error> {
    core::iter::from_fn(logs::next)
        .try_for_each(|line| sender.record(now, now, &Record::Event(Event::log(&line)), link))
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    board::exit(false)
}
