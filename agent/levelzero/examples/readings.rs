//! Prints one reading of everything that Sysman tells about each device.

use emberwire_levelzero::{ErrorKind, Loader};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let sysman = Loader::load()?.sysman()?;
    println!("loader {:?}", sysman.loader_version());
    for device in sysman.devices()? {
        println!("{:?} {:?}", device.address(), device.properties());
        println!("  needs reset {:?}\n  {:?}", device.needs_reset(), device.pci_link());
        println!("  {:?}\n  {:?}\n  {:?}", device.temperatures(), device.memory(), device.clock());
        println!("  energy {:?}\n  activity {:?}", device.energy(), device.activity());
        println!("  uncorrectable errors {:?}", device.errors(ErrorKind::Uncorrectable));
    }
    Ok(())
}
