//! A collector, a disk that can fail, and nodes whose frames a test delivers as it likes.

use std::cell::{RefCell, RefMut};
use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::rc::Rc;
use std::sync::Arc;

use emberwire_collector::Collector;
use emberwire_collector::collector::Options;
use emberwire_collector::store::Reader;
use emberwire_core::{Anchor, Clock, Frame, Millis, Origin, Role, SessionId, Sink, SpoolId};
use emberwire_host::{Disk, EncodeOptions, Encoder, Item, Keys, Now, Stats};
use emberwire_schema::{Body, Layout, Metric, Record, Sample, UnixMillis, Value};

/// The wall clock at the start of each test.
pub const START: i64 = 1_780_000_000_000;
/// The address from which frames come, unless a test says otherwise.
pub const HOME: u8 = 1;

#[derive(Clone, Default)]
pub struct Files {
    /// Each file's bytes, and how many of them are synced.
    pub all: BTreeMap<String, (Vec<u8>, usize)>,
    /// Bytes that can still be written, if that is limited.
    pub room: Option<usize>,
    pub sync_fails: bool,
    /// How many reads, listings and syncs succeed before one fails with this error number.
    pub refusal: Option<(usize, i32)>,
}

#[derive(Clone, Default)]
pub struct Memory(Rc<RefCell<Files>>);

impl Memory {
    pub fn files(&self) -> RefMut<'_, Files> {
        self.0.borrow_mut()
    }

    /// Fails if it is this operation's turn to be refused.
    fn refuse(&self) -> io::Result<()> {
        let mut files = self.files();
        let Some((left, errno)) = files.refusal.take() else { return Ok(()) };
        files.refusal =
            Some((left.checked_sub(1).ok_or(io::Error::from_raw_os_error(errno))?, errno));
        Ok(())
    }

    /// Another disk, with what a power cut would leave of this one.
    pub fn after_power_cut(&self) -> Self {
        let mut all = self.files().all.clone();
        all.values_mut().for_each(|(bytes, synced)| bytes.truncate(*synced));
        Self(Rc::new(RefCell::new(Files { all, ..Files::default() })))
    }

    pub fn segments(&self) -> Vec<String> {
        self.files().all.keys().filter(|name| name.ends_with(".ew")).cloned().collect()
    }

    pub fn size(&self) -> usize {
        self.files().all.values().map(|(bytes, _)| bytes.len()).sum()
    }

    pub fn edit(&self, name: &str, edit: impl FnOnce(&mut Vec<u8>)) {
        let mut files = self.files();
        let (bytes, synced) = files.all.get_mut(name).unwrap();
        edit(bytes);
        *synced = bytes.len();
    }

    pub fn read_store(&self, keys: Option<&Keys>) -> (Vec<Record>, Stats) {
        let mut reader = Reader::open(self.clone(), keys.cloned()).unwrap();
        (reader.by_ref().map(Result::unwrap).collect(), reader.stats())
    }

    /// The number of each sample in the store, in order of storing.
    pub fn samples(&self, keys: Option<&Keys>) -> Vec<i64> {
        self.read_store(keys).0.iter().filter_map(number).collect()
    }

    /// The numbers of the unsealed samples in the store, in rising order.
    pub fn sorted_samples(&self) -> Vec<i64> {
        let mut samples = self.samples(None);
        samples.sort_unstable();
        samples
    }
}

/// A sample's only value, which counts the samples of its node.
pub fn number(record: &Record) -> Option<i64> {
    let Body::Sample(sample) = &record.body else { return None };
    if let [Value::Scaled(number)] = sample.values[..] { Some(number) } else { None }
}

impl Disk for Memory {
    fn list(&self) -> io::Result<Vec<(String, u64)>> {
        self.refuse()?;
        Ok(self
            .files()
            .all
            .iter()
            .map(|(name, file)| (name.clone(), file.0.len() as u64))
            .collect())
    }

    fn read(&self, name: &str, offset: u64, len: usize) -> io::Result<Vec<u8>> {
        self.refuse()?;
        let files = self.files();
        let rest = files.all.get(name).ok_or(ErrorKind::NotFound)?.0.get(offset as usize..);
        Ok(rest.map_or(Vec::new(), |rest| rest[..len.min(rest.len())].into()))
    }

    fn append(&mut self, name: &str, bytes: &[u8]) -> io::Result<()> {
        let mut files = self.files();
        let fits = bytes.len().min(files.room.unwrap_or(usize::MAX));
        files.room = files.room.map(|room| room - fits);
        files.all.entry(name.into()).or_default().0.extend(&bytes[..fits]);
        if fits == bytes.len() { Ok(()) } else { Err(ErrorKind::StorageFull.into()) }
    }

    fn sync(&mut self, name: &str) -> io::Result<()> {
        self.refuse()?;
        if self.files().sync_fails {
            return Err(io::Error::other("the drive failed"));
        }
        self.edit(name, |_| {});
        Ok(())
    }

    fn replace(&mut self, name: &str, bytes: &[u8]) -> io::Result<()> {
        let mut files = self.files();
        if files.sync_fails || files.room.is_some_and(|room| room < bytes.len()) {
            return Err(ErrorKind::StorageFull.into());
        }
        files.all.insert(name.into(), (bytes.into(), bytes.len()));
        Ok(())
    }

    fn remove(&mut self, name: &str) -> io::Result<()> {
        self.files().all.remove(name).map(drop).ok_or(ErrorKind::NotFound.into())
    }
}

#[derive(Clone)]
pub struct Sent {
    pub bytes: Vec<u8>,
    /// Its number in the spool.
    pub number: u64,
    pub role: Role,
}

/// One session, which samples once a second.
pub struct Node {
    pub encoder: Encoder,
    boot: u32,
    /// The next sample's number, which is also its time in seconds.
    pub next: i64,
}

impl Node {
    /// With a spool and a good clock.
    pub fn new(name: &str, keys: Option<&Keys>) -> Self {
        Self::booted(name, keys, Some(0)).with_clock(START, Clock::Synced)
    }

    /// Without a clock. Only with `boot` does it have a spool.
    pub fn booted(name: &str, keys: Option<&Keys>, boot: Option<u32>) -> Self {
        Self::session(name, keys, boot, boot.map_or(u64::MAX, u64::from))
    }

    /// Like [`booted`](Self::booted), with any session id, as on a clone of the spool.
    pub fn session(name: &str, keys: Option<&Keys>, boot: Option<u32>, id: u64) -> Self {
        let mut options = EncodeOptions::default();
        (options.batch, options.tagged, options.keys) = (1, true, keys.cloned());
        options.max_delay = Some(1000);
        let origin = Origin::new(name, SessionId(id));
        let origin = boot.map_or(origin, |boot| origin.spooled(SpoolId { generation: 7, boot }));
        Self { encoder: Encoder::new(origin, &options).unwrap(), boot: boot.unwrap_or(0), next: 0 }
    }

    /// The same session, with samples that are numbered from `first`.
    pub fn counting_from(self, first: i64) -> Self {
        Self { next: first, ..self }
    }

    /// Announces that no frame below this number will be sent again.
    pub fn floor(&mut self, number: u64) -> Vec<Sent> {
        self.call(|encoder, now, sink| encoder.sender().floor(now, number, sink))
    }

    pub fn with_clock(mut self, unix_at_zero: i64, clock: Clock) -> Self {
        self.encoder.set_anchor(Anchor { unix_at_zero, clock });
        self
    }

    pub fn call(
        &mut self,
        call: impl FnOnce(&mut Encoder, Millis, &mut dyn Sink) -> Result<(), emberwire_core::Error>,
    ) -> Vec<Sent> {
        let (mut sent, base) = (Vec::new(), u64::from(self.boot) << 32);
        let mut sink = |Frame { bytes, counter, role, .. }: Frame<'_>| {
            sent.push(Sent { bytes: bytes.into(), number: base + u64::from(counter), role });
        };
        call(&mut self.encoder, Millis(self.next * 1000), &mut sink).unwrap();
        sent
    }

    pub fn write(&mut self, body: &Body) -> Vec<Sent> {
        self.call(|encoder, now, sink| encoder.write(now, Some(now), body, sink))
    }

    pub fn samples(&mut self, count: i64) -> Vec<Sent> {
        let layout = Arc::new(Layout { device: "gpu".into(), metrics: vec![Metric::POWER.into()] });
        let sample = |_| {
            let values = vec![Value::Scaled(self.next)];
            let sent = self.write(&Body::Sample(Sample { layout: layout.clone(), values }));
            self.next += 1;
            sent
        };
        (0..count).flat_map(sample).collect()
    }

    /// Whether one of the acknowledgements is for this session, and covers the frame.
    pub fn is_acknowledged(&mut self, frame: &Sent, acks: &[(u8, Vec<u8>)]) -> bool {
        let acks = acks.iter().filter_map(|(_, ack)| self.encoder.sender().read_ack(ack));
        acks.flat_map(|ack| ack.ranges()).any(|range| range.contains(&frame.number))
    }
}

pub fn options(keys: Option<&Keys>) -> Options {
    let mut options = Options::default();
    options.keys = keys.cloned();
    options
}

pub struct Rig {
    pub disk: Memory,
    pub collector: Collector<Memory, u8>,
    pub now: Now,
    options: Options,
}

impl Rig {
    pub fn new(options: Options) -> Self {
        Self::on(Memory::default(), options, START)
    }

    pub fn on(disk: Memory, options: Options, wall: i64) -> Self {
        let now = Now { elapsed: Millis(0), wall: UnixMillis(wall) };
        let collector = Collector::open(disk.clone(), options.clone(), now).unwrap();
        Self { disk, collector, now, options }
    }

    pub fn after_power_cut(&self) -> Self {
        Self::on(self.disk.after_power_cut(), self.options.clone(), self.now.wall.0)
    }

    pub fn take(&mut self, from: u8, frames: &[Sent]) {
        for frame in frames {
            self.collector.handle_frame(Some(from), &frame.bytes, self.now);
        }
    }

    /// Lets time pass, and returns the acknowledgements.
    pub fn wait(&mut self, millis: u32) -> Vec<(u8, Vec<u8>)> {
        self.now.elapsed = self.now.elapsed.after(millis);
        self.now.wall.0 += i64::from(millis);
        self.collector.handle_timeout(self.now);
        std::iter::from_fn(|| self.collector.poll_ack()).collect()
    }

    /// Takes frames from [`HOME`], and lets a second pass.
    pub fn deliver(&mut self, frames: &[Sent]) -> Vec<(u8, Vec<u8>)> {
        self.take(HOME, frames);
        self.wait(1000)
    }

    /// The notices since the last call, one to a line.
    pub fn notices(&mut self) -> String {
        let items = std::iter::from_fn(|| self.collector.pop());
        items
            .filter_map(|it| if let Item::Notice(text) = it { Some(text + "\n") } else { None })
            .collect()
    }
}

pub fn up_to(count: i64) -> Vec<i64> {
    (0..count).collect()
}

/// Bytes that look random, and are the same for the same seed.
pub fn noise(seed: u64, len: usize) -> Vec<u8> {
    let mut state = seed.wrapping_add(1).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    let byte = |_| {
        state = (state ^ state >> 29).wrapping_mul(0xBF58_476D_1CE4_E5B9).wrapping_add(1);
        (state >> 56) as u8
    };
    (0..len).map(byte).collect()
}
