//! Sparse learning changes the bytes of single-sample frames, and never their meaning.

use emberwire_core::{Config, Device, Metric, Millis, Origin, Schema, Sender, SessionId, Value};

use crate::link::{Link, decode};

const CONFIG: Config<'_> = Config::new(Origin::new("box", SessionId(1)));

fn send(config: &Config<'_>) -> Vec<Vec<u8>> {
    let (mut sender, mut link) = (Sender::<256>::new(config).unwrap(), Link::default());
    let mut device = Device::<_, 1>::new(Schema { address: "a", metrics: &[Metric::POWER] });
    for step in 0..300 {
        let values = [Value::Scaled(9_000 + step * step % 17 * 40)];
        sender.sample(&mut device, Millis(1_000 * step), &values, &mut link).unwrap();
    }
    sender.retire(&mut device, Millis(300_000), &mut link).unwrap();
    link.0
}

#[test]
fn single_samples_decode_the_same_with_sparse_learning() {
    let (usual, sparse) = (send(&CONFIG), send(&CONFIG.sparse_learning()));
    assert_ne!(usual, sparse);
    assert_eq!(decode(&sparse).samples.len(), 300);
    assert_eq!(decode(&usual), decode(&sparse));
}

#[test]
fn batches_ignore_sparse_learning() {
    assert_eq!(send(&CONFIG.batch(10)), send(&CONFIG.batch(10).sparse_learning()));
}
