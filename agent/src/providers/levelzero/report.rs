//! Turns a device's Sysman results into its metrics, by the rules of the Levelzero service.

use std::process;

use emberwire_levelzero::{
    Clock, Code, Counter, Device, ErrorKind, Memory, MemoryHealth, PciLink, Sensor, Temperature,
};
use emberwire_schema::{Absence, Metric};
use serde::{Deserialize, Serialize};

use crate::providers::readings::{Origin, Reading, Readings};

/// Which device a report is about.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Identity {
    /// Its BDF address, or a name like `npu1` if its driver does not tell.
    pub address: String,
    pub name: String,
    /// Its position in its driver's list.
    pub index: u32,
    pub device_id: u32,
    pub is_intel_gpu: bool,
    pub integrated: bool,
    pub driver_version: String,
}

/// One device in one round. It always has the same metrics, each with a value or a cause.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Report {
    pub identity: Identity,
    pub readings: Readings,
}

impl Report {
    /// Reads everything. Only for the worker: this calls the driver.
    pub(super) fn read(identity: Identity, device: &Device) -> Self {
        let results = Results {
            needs_reset: device.needs_reset(),
            link: device.pci_link(),
            temperatures: device.temperatures(),
            // An integrated GPU's memory is the host's, and is reported there.
            memory: if identity.integrated { Err(Code::UNSUPPORTED) } else { device.memory() },
            energy: device.energy(),
            activity: device.activity(),
            clock: device.clock(),
            correctable: device.errors(ErrorKind::Correctable),
            uncorrectable: device.errors(ErrorKind::Uncorrectable),
        };
        Self { identity, readings: results.into_readings() }
    }

    /// What a device reports when every call about it fails with `code`.
    pub fn failed_readings(code: Code) -> Readings {
        let results = Results {
            needs_reset: Err(code),
            link: Err(code),
            temperatures: Err(code),
            memory: Err(code),
            energy: Err(code),
            activity: Err(code),
            clock: Err(code),
            correctable: Err(code),
            uncorrectable: Err(code),
        };
        results.into_readings()
    }

    pub(super) fn fail(&mut self, code: Code) {
        self.readings = Self::failed_readings(code);
    }

    /// Whether the device has gone, as opposed to merely failing.
    pub fn is_lost(&self) -> bool {
        self.readings.get(Metric::HEALTH_ERROR) == Some(Code::DEVICE_LOST.0.into())
    }
}

struct Results {
    needs_reset: Result<bool, Code>,
    link: Result<PciLink, Code>,
    temperatures: Result<Vec<Temperature>, Code>,
    memory: Result<Memory, Code>,
    energy: Result<Vec<Counter>, Code>,
    activity: Result<Vec<Counter>, Code>,
    clock: Result<Clock, Code>,
    correctable: Result<u64, Code>,
    uncorrectable: Result<u64, Code>,
}

impl Results {
    fn into_readings(self) -> Readings {
        let [global, gpu, memory] =
            [Sensor::Global, Sensor::Gpu, Sensor::Memory].map(|sensor| self.temperature(sensor));
        let temperature_error = match self.temperatures {
            Err(code) => fault([Some(code)]),
            // On a device with other sensors, one that is missing is an error.
            Ok(_) => {
                let errors = [global.err(), gpu.err(), memory.err()];
                fault(errors).or(errors.iter().any(Option::is_some).then_some(Code::NOT_AVAILABLE))
            }
        };
        let fatal = self.fatal();
        let health_error = fatal.or(fault([self.memory.err(), self.link.err()]));
        let soc_ok = match (fatal, self.needs_reset) {
            (Some(_), _) => Ok(false),
            (None, Err(code)) if health_error == Some(code) => Err(code),
            // The state call is optional. A device that answers the others has not been lost.
            (None, _) => Ok(true),
        };

        let error = |code: Option<Code>| Ok(Reading::count(code.map_or(0, |code| code.0)));
        let known = |reading: Option<Reading>| reading.unwrap_or(Absence::Unknown.into());
        let counted = |counters| Reading::Counters { counters, range: None };
        let sound = |memory: Memory| Reading::count(memory.health < MemoryHealth::Critical);
        let all = [
            (Metric::TEMPERATURE_GLOBAL, global.map(Reading::exact)),
            (Metric::TEMPERATURE_GPU, gpu.map(Reading::exact)),
            (Metric::TEMPERATURE_MEMORY, memory.map(Reading::exact)),
            (Metric::POWER, self.energy.map(counted)),
            (Metric::UTILIZATION, self.activity.map(counted)),
            (Metric::FREQUENCY, self.clock.map(|clock| known(clock.mhz.map(Reading::exact)))),
            (Metric::MEMORY_USED, self.memory.map(|memory| Reading::mebibytes(memory.used))),
            (Metric::MEMORY_SIZE, self.memory.map(|memory| Reading::count(memory.size))),
            (Metric::MEMORY_OK, self.memory.map(sound)),
            (Metric::BUS_OK, self.link.map(|link| Reading::count(!link.slowed))),
            (Metric::SOC_OK, soc_ok.map(Reading::count)),
            (Metric::HEALTH_ERROR, error(health_error)),
            (Metric::TEMPERATURE_ERROR, error(temperature_error)),
            (Metric::MEMORY_ERROR, error(fault([self.memory.err()]))),
            (
                Metric::THROTTLE_REASONS,
                self.clock.map(|clock| Reading::count(clock.throttle_reasons)),
            ),
            (Metric::ERRORS_CORRECTABLE, self.correctable.map(Reading::count)),
            (Metric::ERRORS_UNCORRECTABLE, self.uncorrectable.map(Reading::count)),
            (
                Metric::PCIE_GENERATION,
                self.link.map(|link| known(link.generation.map(Reading::count))),
            ),
            (Metric::PCIE_WIDTH, self.link.map(|link| known(link.width.map(Reading::count)))),
        ];
        let (mut readings, origin) = (Readings::default(), Origin::LevelZero(process::id()));
        for (metric, result) in all {
            readings.fill(metric, origin, || Some(result.unwrap_or_else(Reading::from)));
        }
        readings
    }

    /// The hottest sensor of one kind, over all tiles.
    fn temperature(&self, sensor: Sensor) -> Result<f64, Code> {
        let sensors = self.temperatures.as_ref().map_err(|code| *code)?;
        let readings = sensors.iter().filter(|each| each.sensor == sensor).map(|each| each.celsius);
        readings.reduce(|hottest, next| Ok(hottest?.max(next?))).unwrap_or(Err(Code::UNSUPPORTED))
    }

    /// Whether any call at all says that the device is lost, or needs a reset.
    fn fatal(&self) -> Option<Code> {
        let sensors = self.temperatures.iter().flatten().map(|sensor| sensor.celsius.err());
        let codes = [
            self.needs_reset.map_or_else(Some, |needed| needed.then_some(Code::REQUIRES_RESET)),
            self.link.err(),
            self.temperatures.as_ref().err().copied(),
            self.memory.err(),
            self.energy.as_ref().err().copied(),
            self.activity.as_ref().err().copied(),
            self.clock.err(),
            self.correctable.err(),
            self.uncorrectable.err(),
        ];
        let codes: Vec<_> = codes.into_iter().chain(sensors).flatten().collect();
        [Code::DEVICE_LOST, Code::REQUIRES_RESET].into_iter().find(|fatal| codes.contains(fatal))
    }
}

/// The first real failure. That a device lacks something is none.
fn fault(codes: impl IntoIterator<Item = Option<Code>>) -> Option<Code> {
    codes.into_iter().flatten().find(|&code| code != Code::UNSUPPORTED)
}
