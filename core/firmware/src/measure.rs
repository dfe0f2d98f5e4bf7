//! Measuring time and RAM from inside a program.

use cortex_m::peripheral::{SYST, syst::SystClkSource};

/// Counts the processor's clock.
pub struct Stopwatch(());

/// SysTick counts down through 24 bits.
const TICKS: u32 = 0xFF_FFFF;

impl Stopwatch {
    /// Starts the timer.
    pub fn new(mut timer: SYST) -> Self {
        timer.set_clock_source(SystClkSource::Core);
        timer.set_reload(TICKS);
        timer.clear_current();
        timer.enable_counter();
        Self(())
    }

    /// Runs a job of less than 0.6 s, and adds the ticks of 40 ns that it took.
    pub fn time<T>(&self, ticks: &mut u32, job: impl FnOnce() -> T) -> T {
        let start = SYST::get_current();
        let result = job();
        *ticks += start.wrapping_sub(SYST::get_current()) & TICKS;
        result
    }
}

/// The most bytes of RAM in use so far: all but the stack that still has its paint from reset.
pub fn peak_ram() -> u32 {
    unsafe extern "C" {
        static _ram_start: u32;
        static _stack_end: u32;
        static _stack_start: u32;
    }
    let (bottom, top) = (&raw const _stack_end, &raw const _stack_start);
    let mut word = bottom;
    // SAFETY: the linker script puts RAM from `bottom` to `top`. Our own frame ends the loop.
    while unsafe { word.read_volatile() } == cortex_m_rt::STACK_PAINT_VALUE {
        word = word.wrapping_add(1);
    }
    (top.addr() - word.addr() + bottom.addr() - (&raw const _ram_start).addr()) as u32
}
