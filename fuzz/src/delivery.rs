//! A spooling sender and a collector, on a perfect link under virtual time.

use std::sync::LazyLock;

use emberwire_core::Millis;
use emberwire_io::collector::Options;
use emberwire_io::store::Reader;
use emberwire_io::uplink::{NodeId, SpoolOptions, Transmit, Uplink};
use emberwire_io::{Collector, Error, Now};
use emberwire_schema::pb::v1;
use emberwire_schema::{Body, Record, UnixMillis};

use crate::{ANCHOR, Folder, ORIGIN, Wrapping};

/// A spool in which two boots have left all the records of [`Wrapping::session`].
pub fn spool() -> &'static Folder {
    static SPOOL: LazyLock<Folder> = LazyLock::new(|| {
        let (folder, bodies) = (Folder::default(), &Wrapping::Tagged.session().bodies);
        for boot in [0..20, 20..bodies.len()] {
            let mut agent = Agent::boot(folder.clone()).expect("the spool is sound");
            for n in boot {
                agent.now = Millis(n as i64);
                agent.write(&bodies[n]);
            }
            agent.uplink.close(agent.now);
            agent.uplink.compact().expect("memory never fails");
        }
        folder
    });
    &SPOOL
}

/// A collector with small segments.
pub fn collector(store: &Folder, wrapping: Wrapping) -> Result<Collector<Folder, ()>, Error> {
    let mut options = Options::default();
    (options.keys, options.segment_bytes) = (wrapping.keys(), 500);
    Collector::open(store.clone(), options, Now::default())
}

/// What a store holds, as far as it can be read.
pub fn stored(store: &Folder, wrapping: Wrapping) -> Vec<Record> {
    Reader::open(store.clone(), wrapping.keys())
        .into_iter()
        .flatten()
        .map_while(Result::ok)
        .collect()
}

/// One boot of a node with a spool and one link.
pub struct Agent {
    /// Its sending side.
    pub uplink: Uplink<Folder>,
    /// Its clock, which starts after every record in [`spool`].
    pub now: Millis,
    node: NodeId,
}

impl Agent {
    /// Opens a spool.
    pub fn boot(spool: Folder) -> Result<Self, Error> {
        // An uplink opens no socket.
        let mut uplink = Uplink::new(&["udp://127.0.0.1:7355".parse().expect("a valid link")]);
        let mut small = SpoolOptions::default();
        small.limit = 40 << 10;
        let options = Wrapping::Tagged.options(4, 0, 128);
        let node = uplink.add_node(ORIGIN.node, &options, Some((spool, small)), UnixMillis(0))?;
        uplink.set_anchor(node, ANCHOR);
        Ok(Self { uplink, now: Millis(1000), node })
    }

    /// Encodes a record.
    pub fn write(&mut self, body: &Body) {
        self.uplink.write(self.node, self.now, self.now, body);
    }

    /// Lets time pass, and returns the frames that go out then.
    pub fn transmit(&mut self, millis: u32) -> Vec<Vec<u8>> {
        self.now = self.now.after(millis);
        self.uplink.handle_timeout(self.now);
        let next = || match self.uplink.poll_transmit(0, self.now) {
            Transmit::Frame(frame) => Some(frame.to_vec()),
            Transmit::Wait(_) => None,
        };
        std::iter::from_fn(next).collect()
    }

    /// Sends one more event, and talks to a new collector until the spool is empty or an hour is
    /// over. Returns the other records that were stored, if the spool is empty and that event is.
    pub fn drain(mut self) -> Option<Vec<Record>> {
        let event = v1::Event { name: "last".into(), ..Default::default() };
        let (last, store) = (Body::Event { device: String::new(), event }, Folder::default());
        let mut collector = collector(&store, Wrapping::Tagged).expect("the store is new");
        self.write(&last);
        for _ in 0..720 {
            let frames = self.transmit(5000);
            let now = Now { elapsed: self.now, ..Now::default() };
            frames.iter().for_each(|frame| _ = collector.handle_frame(Some(()), frame, now));
            collector.flush(now);
            while let Some(((), ack)) = collector.poll_ack() {
                self.uplink.handle_reply(0, &ack, self.now);
            }
            if self.uplink.is_acknowledged() {
                let mut records = stored(&store, Wrapping::Tagged);
                records.remove(records.iter().position(|record| record.body == last)?);
                return Some(records);
            }
        }
        None
    }
}
