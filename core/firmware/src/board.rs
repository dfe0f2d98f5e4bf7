//! The MPS2 AN385 board, as QEMU emulates it.

use core::convert::Infallible;

use cortex_m::peripheral::SYST;
use cortex_m_semihosting::debug;

/// The board's devices.
pub struct Board {
    /// The first serial port.
    pub uart0: Uart,
    /// The second serial port.
    pub uart1: Uart,
    /// The system timer.
    pub timer: SYST,
}

impl Board {
    /// Starts the devices. Returns `None` if they were taken before.
    pub fn take() -> Option<Self> {
        let timer = cortex_m::Peripherals::take()?.SYST;
        // SAFETY: the AN385 has its first two UARTs there, and only one call gets this far.
        let (uart0, uart1) = unsafe { (Uart::new(0x4000_4000), Uart::new(0x4000_5000)) };
        Some(Self { uart0, uart1, timer })
    }
}

/// Ends the emulation, with exit status 0 or 1.
pub fn exit(success: bool) -> ! {
    loop {
        debug::exit(if success { debug::EXIT_SUCCESS } else { debug::EXIT_FAILURE });
    }
}

/// The sending half of a CMSDK UART.
pub struct Uart(*mut Registers);

#[repr(C)]
struct Registers {
    data: u32,
    state: u32,
    control: u32,
    interrupts: u32,
    divider: u32,
}

const STATE_TX_FULL: u32 = 1;
const CONTROL_TX_ENABLE: u32 = 1;
/// 115,200 baud from the board's 25 MHz.
const DIVIDER: u32 = 217;

impl Uart {
    /// # Safety
    ///
    /// `address` must be that of a CMSDK UART which nothing else uses.
    unsafe fn new(address: usize) -> Self {
        let registers = address as *mut Registers;
        // SAFETY: the caller vouches for the registers.
        unsafe {
            (&raw mut (*registers).divider).write_volatile(DIVIDER);
            (&raw mut (*registers).control).write_volatile(CONTROL_TX_ENABLE);
        }
        Self(registers)
    }

    /// Sends bytes, and waits while the port is busy.
    pub fn send(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            self.wait();
            // SAFETY: `new` was promised that these registers are ours.
            unsafe { (&raw mut (*self.0).data).write_volatile(byte.into()) };
        }
    }

    fn wait(&self) {
        // SAFETY: `new` was promised that these registers are ours.
        while unsafe { (&raw const (*self.0).state).read_volatile() } & STATE_TX_FULL != 0 {}
    }
}

impl embedded_io::ErrorType for Uart {
    type Error = Infallible;
}

impl embedded_io::Write for Uart {
    fn write(&mut self, bytes: &[u8]) -> Result<usize, Infallible> {
        self.send(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> Result<(), Infallible> {
        self.wait();
        Ok(())
    }
}

/// The board's part of the vector table: one entry, since these programs enable no interrupt.
// SAFETY: cortex-m-rt asks the board for this symbol, and nothing else defines it.
#[unsafe(no_mangle)]
#[unsafe(link_section = ".vector_table.interrupts")]
static __INTERRUPTS: [usize; 1] = [0];
