//! A simulated microcontroller: the real core with its `Window`, and a map in place of flash.

use std::collections::BTreeMap;
use std::io::Write;
use std::net::{SocketAddr, UdpSocket};
use std::time::{Duration, Instant};

use emberwire_core::delivery::{Permit, Window};
use emberwire_core::memory::Inline;
use emberwire_core::record::{Event, EventKind};
use emberwire_core::{
    Anchor, BootCounter, Clock, CompileLog, Config, Deframer, Device, Frame, Metric, Millis,
    NodeKey, Record, Role, Scan, Schema, SealedSession, Sender, SpoolId,
};
use emberwire_e2e::{DEADLINE, Pty};
use emberwire_host::append_frame;

const FRAME: usize = 128;
const SCHEMA: Schema<'static> =
    Schema { address: "fan", metrics: &[Metric::custom("speed", "rpm", 0)] };
/// How long one step listens for acknowledgements.
const LISTEN: Duration = Duration::from_millis(2);

/// The microcontroller's end of its link.
pub enum Wire {
    /// The socket is connected, so it hears only the address to which it sends.
    Udp(UdpSocket),
    Serial(Pty, Box<Deframer>),
}

impl Wire {
    pub fn udp(relay: SocketAddr) -> Self {
        let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
        socket.connect(relay).unwrap();
        socket.set_read_timeout(Some(LISTEN)).unwrap();
        Self::Udp(socket)
    }

    pub fn serial(port: Pty) -> Self {
        // A UART does not wait for a listener.
        rustix::fs::fcntl_setfl(port.far_end(), rustix::fs::OFlags::NONBLOCK).unwrap();
        Self::Serial(port, Box::default())
    }

    /// The frame is lost if nobody listens.
    pub fn send(&self, frame: &[u8]) {
        let _ = match self {
            Self::Udp(socket) => socket.send(frame),
            Self::Serial(port, _) => {
                let mut bytes = vec![0];
                append_frame(&mut bytes, frame);
                port.far_end().write(&bytes)
            }
        };
    }

    pub fn receive(&mut self) -> Vec<Vec<u8>> {
        let (mut buffer, mut frames) = ([0; 2048], Vec::new());
        match self {
            Self::Udp(socket) => {
                frames.extend(socket.recv(&mut buffer).map(|len| buffer[..len].to_vec()))
            }
            Self::Serial(port, deframer) => {
                let len = port.read(&mut buffer, LISTEN);
                let mut rest = &buffer[..len];
                while !rest.is_empty() {
                    rest = deframer.feed(rest, |scan| match scan {
                        Scan::Frame(frame) => {
                            frames.push(frame.to_vec());
                            true
                        }
                        _ => false,
                    });
                }
            }
        }
        frames
    }
}

/// What kind of firmware it runs.
#[derive(Clone)]
pub struct Firmware {
    pub key: Option<NodeKey>,
    pub is_spooled: bool,
}

struct Boots(u32);

impl BootCounter for Boots {
    type Error = ();

    fn load(&mut self) -> Result<u32, ()> {
        Ok(self.0)
    }

    fn store(&mut self, boots: u32) -> Result<(), ()> {
        self.0 = boots;
        Ok(())
    }
}

/// What a reset clears.
struct Ram {
    spool: SpoolId,
    sender: Sender<FRAME>,
    fan: Device<Schema<'static>, 1, FRAME>,
    log: Box<CompileLog<FRAME>>,
    window: Window<Inline<256, 0, 0>>,
}

impl Ram {
    fn boot(firmware: &Firmware, boots: &mut Boots) -> Self {
        let session = SealedSession::from_boot_counter(boots).unwrap();
        let spool = SpoolId { generation: 7, boot: session.boot().unwrap() };
        let origin = session.origin("mcu");
        let config = Config::new(if firmware.is_spooled { origin.spooled(spool) } else { origin });
        let mut sender = match &firmware.key {
            Some(key) => Sender::sealed(&config, key, session).unwrap(),
            None => Sender::new(&config.tagged()).unwrap(),
        };
        sender.set_anchor(Anchor { unix_at_zero: 1_780_000_000_000, clock: Clock::Synced });
        Self { spool, sender, fan: Device::new(SCHEMA), log: Box::default(), window: Window::new() }
    }
}

pub struct Mcu {
    pub wire: Wire,
    /// Every frame that it has made but floors, by number.
    pub made: BTreeMap<u64, (Role, Vec<u8>)>,
    pub unacknowledged: Vec<u64>,
    /// Every record that it has made, as [`super::records`] words it.
    pub records: Vec<String>,
    /// Which frames the link loses.
    pub loses: fn(u64, Role) -> bool,
    pub acks: usize,
    firmware: Firmware,
    boots: Boots,
    ram: Ram,
    started: Instant,
}

impl Mcu {
    /// Its counter has seen `boots` boots before this one.
    pub fn new(firmware: Firmware, boots: u32, wire: Wire) -> Self {
        let mut boots = Boots(boots);
        Self {
            wire,
            made: BTreeMap::new(),
            unacknowledged: Vec::new(),
            records: Vec::new(),
            loses: |_, _| false,
            acks: 0,
            ram: Ram::boot(&firmware, &mut boots),
            firmware,
            boots,
            started: Instant::now(),
        }
    }

    pub fn reset(&mut self) {
        self.ram = Ram::boot(&self.firmware, &mut self.boots);
    }

    pub fn sample(&mut self) {
        let value = self.records.len() as i32;
        self.records.push(format!("sample {value}"));
        self.make(|ram, now, sink| ram.sender.sample(&mut ram.fan, now, &[value.into()], sink));
    }

    /// An event that takes three frames.
    pub fn event(&mut self) {
        self.event_of(EventKind::NOTICE);
    }

    pub fn event_of(&mut self, kind: EventKind) {
        let name = self.records.len().to_string();
        self.records.push(format!("event {name}"));
        let message = "long ".repeat(50);
        let event = Record::Event(Event::new(kind, &name, &message));
        self.make(|ram, now, sink| ram.sender.record(now, now, &event, sink));
    }

    /// A compile entry of several frames, which can be decoded only with all before it in this boot.
    pub fn compile(&mut self) {
        let count = self.records.len() as u64;
        let name = format!("pass-{count}");
        self.records.push(format!("compile {name}"));
        self.make(|ram, now, sink| {
            ram.sender.compilation(&mut ram.log, now, Some(now), sink, |entry| {
                (0..50).for_each(|n| entry.pass(1, &name, (count + n).pow(5) % 999_999_937));
            })?;
            ram.sender.flush_log(&mut ram.log, now, sink)
        });
    }

    pub fn close(&mut self) {
        self.make(|ram, now, sink| {
            ram.sender.retire(&mut ram.fan, now, sink)?;
            ram.sender.close(now, sink)
        });
    }

    /// Takes acknowledgements, and sends again what the window permits.
    pub fn step(&mut self) {
        let now = self.now();
        for frame in self.wire.receive() {
            if let Some(ack) = self.ram.sender.read_ack(&frame) {
                self.acks += 1;
                self.ram.window.handle_ack(&ack, now);
                self.unacknowledged.retain(|&number| !ack.contains(number));
            }
        }
        self.ram.window.handle_timeout(now);
        while let Some(&number) =
            self.unacknowledged.iter().find(|&&number| !self.ram.window.is_in_flight(number))
        {
            match self.ram.window.permit(now) {
                Permit::Wait => break,
                Permit::Probe => {
                    self.announce_floor();
                    self.send_context(number);
                }
                Permit::Frame => {}
            }
            self.transmit(number);
        }
    }

    /// Steps until `condition` holds.
    #[track_caller]
    pub fn run_until(&mut self, what: &str, mut condition: impl FnMut(&Self) -> bool) {
        let began = Instant::now();
        while !condition(self) {
            assert!(began.elapsed() < DEADLINE, "waited for {what}: {:x?}", self.unacknowledged);
            self.step();
        }
    }

    #[track_caller]
    pub fn drain(&mut self) {
        self.run_until("the last acknowledgement", |mcu| mcu.unacknowledged.is_empty());
    }

    /// Sends the catalog, and says that nothing below its oldest frame will come.
    pub fn announce_floor(&mut self) {
        self.make(|ram, now, sink| ram.sender.announce(now, sink));
        let floor = self.unacknowledged[0];
        self.make(|ram, now, sink| ram.sender.floor(now, floor, sink));
    }

    /// Sends every frame that it has ever made, as someone who has recorded them could.
    pub fn replay(&self) {
        self.made.values().for_each(|(_, bytes)| self.wire.send(bytes));
    }

    fn now(&self) -> Millis {
        Millis(self.started.elapsed().as_millis() as i64)
    }

    fn make(
        &mut self,
        call: impl FnOnce(
            &mut Ram,
            Millis,
            &mut dyn emberwire_core::FrameSink,
        ) -> Result<(), emberwire_core::Error>,
    ) {
        let (now, spool, mut frames) = (self.now(), self.ram.spool, Vec::new());
        let mut sink = |frame: Frame<'_>| {
            frames.push((spool.number(frame.counter), frame.role, frame.bytes.to_vec()))
        };
        call(&mut self.ram, now, &mut sink).unwrap();
        for (number, role, bytes) in frames {
            if let Role::Floor(_) = role {
                self.wire.send(&bytes);
            } else {
                self.made.insert(number, (role, bytes));
                self.unacknowledged.push(number);
                self.transmit(number);
            }
        }
    }

    fn transmit(&mut self, number: u64) {
        let (role, bytes) = &self.made[&number];
        if !(self.loses)(number, *role) {
            self.wire.send(bytes);
        }
        self.ram.window.sent(number, self.now());
    }

    /// Sends the catalog and the keyframe that a frame needs, but never its compile segment.
    fn send_context(&self, number: u64) {
        let mut earlier = self.made.range(number >> 32 << 32..number);
        let catalog = earlier.next();
        let keyframe = earlier.filter(|(_, (role, _))| match (*role, self.made[&number].0) {
            (Role::Keyframe { epoch, .. }, Role::Samples { epoch: needed }) => epoch == needed,
            _ => false,
        });
        for (&number, (role, bytes)) in catalog.into_iter().chain(keyframe) {
            if !(self.loses)(number, *role) {
                self.wire.send(bytes);
            }
        }
    }
}
