//! Reading from files and sockets.

use std::fs;
use std::net::UdpSocket;
use std::time::Duration;

use emberwire_core::{Form, MAX_FRAME, Millis, Role};
use emberwire_e2e::{free_udp_addr, wait_for};
use emberwire_host::{Error, Item, Link, LinkReader, SourceOptions};
use emberwire_schema::Record;

use crate::support::{Setup, stream, traffic};

fn read(bytes: &[u8]) -> Result<Vec<Record>, Error> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    LinkReader::open(&Link::from(file.path().to_owned()), &SourceOptions::default())?.collect()
}

#[test]
fn a_file_without_a_readable_frame_is_an_error_that_names_the_cause() {
    let records = traffic::mixed(10);
    let mut newer = Setup::BARE.send(&records);
    for catalog in newer.iter_mut().filter(|frame| frame.role == Role::Catalog) {
        *catalog = catalog.forged(|bytes| bytes[1] = 7);
    }
    let mut noise = vec![0; 1 << 20];
    fastrand::Rng::with_seed(5).fill(&mut noise);
    let cases = [
        (stream(&newer), "format version 7"),
        (stream(&Setup::of(Form::Sealed).send(&records)), "give a --key-file"),
        (noise, "no emberwire frames in its 1048576 bytes"),
    ];
    for (bytes, cause) in cases {
        let message = read(&bytes).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
    assert_eq!(read(&[]).unwrap(), []);
}

#[test]
fn a_file_that_is_cut_at_any_byte_gives_its_whole_frames_and_says_that_it_did_not_close() {
    let frames = Setup::BARE.send(&traffic::samples(1, 5));
    let bytes = stream(&frames);
    for len in stream(&frames[..1]).len()..bytes.len() {
        let whole = bytes[..len].iter().filter(|&&byte| byte == 0).count();
        let samples = frames[..whole].iter().filter(|frame| frame.is_samples()).count();
        let records = read(&bytes[..len]).unwrap();
        assert_eq!(records.len(), samples + 1, "cut at {len}");
        assert!(format!("{:?}", records.last()).contains("any records after this"));
    }
}

#[test]
fn an_oversized_datagram_is_counted_and_never_cut_to_fit() {
    let address = free_udp_addr();
    let link: Link = format!("udp://{address}").parse().unwrap();
    let mut source = LinkReader::open(&link, &SourceOptions::default()).unwrap();
    let records = ["first", "second"].map(|message| (Millis(0), traffic::event(message)));
    let frames = Setup::of(Form::Tagged).send(&records);
    // Its first 1,400 bytes would pass their check.
    let mut oversized = frames[1].forged(|bytes| bytes.resize(MAX_FRAME - 4, 0)).bytes;
    oversized.resize(2000, 0);
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    for datagram in [&frames[0].bytes, &oversized, &frames[2].bytes] {
        socket.send_to(datagram, address).unwrap();
    }
    let record = wait_for("a record", || match source.poll(Duration::from_millis(100)).unwrap() {
        Item::Record(record) => Some(record),
        _ => None,
    });
    assert_eq!((&record.body, source.stats().damaged), (&records[1].1, 1));
}
