//! Turns a device's Sysman results into its metrics, by the rules of the Levelzero service.

use std::collections::BTreeMap;

use emberwire_levelzero::{Code, Counter, Memory, MemoryHealth, Sensor, Temperature};
use emberwire_schema::{Metric, pb};

use super::protocol::{Answer, Call};
use super::session::{NoAnswer, Outcome};
use crate::providers::rate::{Count, Counters, Formula};
use crate::providers::readings::{Missing, Provenance, Reading, Readings};

const SOURCE: Provenance = Provenance::Library("Level Zero");

/// Which device a report is about.
#[derive(Clone, Debug)]
pub struct Identity {
    /// Its PCI address, or a name like `npu1` if its driver does not tell.
    pub address: String,
    pub name: String,
    /// Its position in its driver's list.
    pub index: u32,
    pub is_intel_gpu: bool,
    pub integrated: bool,
    pub driver_version: String,
}

/// What the results alone do not say.
#[derive(Clone, Copy, Default)]
pub struct Circumstances {
    /// Which worker process made the calls.
    pub generation: u64,
    /// Whether the kernel driver is xe.
    pub is_xe: bool,
    /// Whether the kernel has declared the card wedged.
    pub is_wedged: bool,
    /// Whether the kernel says that the card is awake.
    pub is_awake: bool,
}

/// One device in one round. It always has the same metrics, each with a value or a cause.
#[derive(Clone, Debug)]
pub struct Report {
    pub identity: Identity,
    pub readings: Readings,
    /// Bytes of memory, as last known.
    pub memory_size: Option<u64>,
    is_lost: bool,
}

impl Report {
    /// A call that has no outcome was not made, and counts as unsupported.
    pub fn new(
        identity: Identity,
        outcomes: BTreeMap<Call, Outcome>,
        circumstances: Circumstances,
    ) -> Self {
        let results = Results { outcomes, circumstances };
        Self {
            identity,
            readings: results.readings(),
            memory_size: results.memory().ok().map(|memory| memory.size),
            is_lost: results.fatal() == Some(Code::DEVICE_LOST),
        }
    }

    /// What a device reports when every call about it fails with `code`.
    pub fn failed_readings(code: Code) -> Readings {
        let outcomes = Call::READINGS.map(|call| (call, Err(code.into()))).into();
        Results { outcomes, circumstances: Circumstances::default() }.readings()
    }

    /// Withdraws all readings.
    pub fn fail(&mut self, code: Code) {
        (self.readings, self.is_lost) = (Self::failed_readings(code), code == Code::DEVICE_LOST);
    }

    /// Withdraws the readings of a card that sleeps. Its memory is as large as ever.
    pub fn leave_alone(&mut self) {
        self.fail(Code::LOW_POWER);
        self.readings.left_alone = true;
        let Some(size) = self.memory_size else { return };
        for entry in &mut self.readings.entries {
            if entry.metric.name == Metric::MEMORY_SIZE.name() {
                entry.outcome = Ok(Reading::Number(size as f64));
            } else if entry.metric.name == Metric::MEMORY_ERROR.name() {
                entry.outcome = Ok(Reading::Number(0.0));
            }
        }
    }

    /// Whether the device has gone, as opposed to merely failing.
    pub fn is_lost(&self) -> bool {
        self.is_lost
    }
}

/// The outcomes of one round's calls about one device.
struct Results {
    outcomes: BTreeMap<Call, Outcome>,
    circumstances: Circumstances,
}

/// The contents of one call's answer, or the code of its failure.
macro_rules! answer {
    ($results:expr, $call:ident, $pattern:pat => $contents:expr) => {
        match $results.outcomes.get(&Call::$call) {
            Some(Ok($pattern)) => Ok($contents),
            Some(Err(why)) => Err(why.code),
            _ => Err(Code::UNSUPPORTED),
        }
    };
}

impl Results {
    fn readings(&self) -> Readings {
        let mut readings = Readings::default();
        let temperature_error = self.add_temperatures(&mut readings);
        self.add_load(&mut readings);
        let health_error = self.add_health(&mut readings);
        for (metric, code) in [
            (Metric::HEALTH_ERROR, health_error),
            (Metric::TEMPERATURE_ERROR, temperature_error),
            (Metric::MEMORY_ERROR, fault([self.memory().err()])),
        ] {
            readings.push(metric, SOURCE, Ok(number(code.map_or(0, |code| code.0))));
        }
        self.add_details(&mut readings);
        readings
    }

    /// Returns the error of the service's reply.
    fn add_temperatures(&self, readings: &mut Readings) -> Option<Code> {
        let sensors = self.temperatures();
        let errors = [
            (Metric::TEMPERATURE_GLOBAL, Sensor::Global),
            (Metric::TEMPERATURE_GPU, Sensor::Gpu),
            (Metric::TEMPERATURE_MEMORY, Sensor::Memory),
        ]
        .map(|(metric, kind)| {
            // A device with several tiles has several sensors of a kind.
            let tiles = sensors.unwrap_or_default().iter().filter(|sensor| sensor.sensor == kind);
            let mut celsius: Vec<_> = tiles.clone().map(|sensor| sensor.celsius).collect();
            celsius.sort_by(|a, b| b.unwrap_or(f64::MIN).total_cmp(&a.unwrap_or(f64::MIN)));
            if celsius.is_empty() {
                celsius.push(Err(sensors.err().unwrap_or(Code::UNSUPPORTED)));
            }
            for &celsius in &celsius {
                let outcome = self.explain(Call::Temperatures, celsius.map(Reading::Number));
                let limit = tiles.clone().filter_map(|sensor| sensor.limit).reduce(f64::min);
                readings.push(metric, SOURCE, outcome).limit = limit;
            }
            celsius[0].err()
        });
        match sensors {
            Err(code) => fault([Some(code)]),
            // On a device with other sensors, one that is missing is an error.
            Ok(_) => {
                fault(errors).or(errors.iter().any(Option::is_some).then_some(Code::NOT_AVAILABLE))
            }
        }
    }

    fn add_load(&self, readings: &mut Readings) {
        let energy = answer!(self, Energy, Answer::Energy { counters, limit_watts } => {
            Counters { must_advance: true, ..self.counters(Formula::watts(*limit_watts), counters) }
        });
        let busy = answer!(self, Activity, Answer::Activity(all) => self.counters(Formula::BusyPercent, all));
        let mhz =
            self.explain(Call::Clock, answer!(self, Clock, Answer::Clock(clock) => clock.mhz));
        let memory = self.explain(Call::Memory, self.memory());
        // A card's own firmware and page tables always take some of its memory.
        let used = memory.clone().and_then(|memory| match memory.used {
            0 => Err(Missing::denied("grant CAP_PERFMON")),
            used => Ok(Reading::mebibytes(used)),
        });
        for (metric, outcome) in [
            (Metric::POWER, self.explain(Call::Energy, energy.map(Reading::Counters))),
            (Metric::UTILIZATION, self.explain(Call::Activity, busy.map(Reading::Counters))),
            (Metric::FREQUENCY, mhz.and_then(told).map(Reading::Number)),
            (Metric::MEMORY_USED, used),
            (Metric::MEMORY_SIZE, memory.map(|memory| Reading::Number(memory.size as f64))),
        ] {
            readings.push(metric, SOURCE, outcome);
        }
    }

    /// A flag is true only if the driver has looked, and found nothing wrong. Returns the error of
    /// the service's reply.
    fn add_health(&self, readings: &mut Readings) -> Option<Code> {
        let memory_ok = self.memory().and_then(|memory| match memory.health {
            MemoryHealth::Unknown => Err(Code::UNSUPPORTED),
            health => Ok(health < MemoryHealth::Critical),
        });
        let link = answer!(self, Link, Answer::Link(link) => *link);
        let bus_ok = link.and_then(|link| match link.assessed || link.slowed {
            true => Ok(!link.slowed),
            false => Err(Code::UNSUPPORTED),
        });
        let (soc_ok, evidence) = match self.fatal() {
            Some(_) => (Ok(false), Call::State),
            // On xe the state never says "wedged", but a wedged card fails the memory's query.
            None if self.circumstances.is_xe => (self.memory().map(|_| true), Call::Memory),
            None => (self.needs_reset().map(|_| true), Call::State),
        };
        readings.push(
            Metric::MEMORY_OK,
            SOURCE,
            self.explain(Call::Memory, memory_ok.map(Reading::flag)),
        );
        readings.push(Metric::BUS_OK, SOURCE, self.explain(Call::Link, bus_ok.map(Reading::flag)));
        let soc = readings.push(
            Metric::SOC_OK,
            SOURCE,
            self.explain(evidence, soc_ok.map(Reading::flag)),
        );
        soc.essential = soc.has_failed();
        self.fatal().or(fault([self.memory().err(), link.err()]))
    }

    fn add_details(&self, readings: &mut Readings) {
        let reasons = answer!(self, Clock, Answer::Clock(clock) => number(clock.throttle_reasons));
        readings.push(Metric::THROTTLE_REASONS, SOURCE, self.explain(Call::Clock, reasons));
        let metrics = [Metric::ERRORS_CORRECTABLE, Metric::ERRORS_UNCORRECTABLE];
        for (metric, count) in metrics.into_iter().zip(self.error_counts()) {
            let count = count.map(|count| Reading::Number(count as f64));
            readings.push(metric, SOURCE, self.explain(Call::Errors, count));
        }
        let link = self.explain(Call::Link, answer!(self, Link, Answer::Link(link) => *link));
        let generation = link.clone().and_then(|link| told(link.generation));
        readings.push(Metric::PCIE_GENERATION, SOURCE, generation.map(number));
        readings.push(
            Metric::PCIE_WIDTH,
            SOURCE,
            link.and_then(|link| told(link.width)).map(number),
        );
    }

    fn temperatures(&self) -> Result<&[Temperature], Code> {
        answer!(self, Temperatures, Answer::Temperatures(sensors) => sensors.as_slice())
    }

    fn memory(&self) -> Result<Memory, Code> {
        answer!(self, Memory, Answer::Memory(memory) => *memory)
    }

    fn needs_reset(&self) -> Result<bool, Code> {
        answer!(self, State, Answer::State { needs_reset } => *needs_reset)
    }

    /// The correctable and the uncorrectable errors.
    fn error_counts(&self) -> [Result<u64, Code>; 2] {
        answer!(self, Errors, Answer::Errors { correctable, uncorrectable } => [*correctable, *uncorrectable])
            .unwrap_or_else(|code| [Err(code); 2])
    }

    fn counters(&self, formula: Formula, counters: &[Counter]) -> Counters {
        let count = |counter: &Counter| Count { value: counter.value, clock: counter.micros };
        let counters = Counters::new(formula, counters.iter().map(count).collect());
        Counters { generation: self.circumstances.generation, ..counters }
    }

    /// Whether anything at all says that the device is lost, or needs a reset.
    fn fatal(&self) -> Option<Code> {
        let calls =
            self.outcomes.values().map(|outcome| outcome.as_ref().err().map(|why| why.code));
        let sensors =
            self.temperatures().unwrap_or_default().iter().map(|sensor| sensor.celsius.err());
        let needs_reset = self.circumstances.is_wedged || self.needs_reset() == Ok(true);
        let mut codes: Vec<_> =
            calls.chain(sensors).chain(self.error_counts().map(Result::err)).flatten().collect();
        codes.extend(needs_reset.then_some(Code::REQUIRES_RESET));
        [Code::DEVICE_LOST, Code::REQUIRES_RESET].into_iter().find(|fatal| codes.contains(fatal))
    }

    /// Gives a failure of `call` its cause and its remedy.
    fn explain<T>(&self, call: Call, result: Result<T, Code>) -> Result<T, Missing> {
        let needs_root = matches!(call, Call::Temperatures | Call::Errors | Call::Activity);
        let privileges = match call {
            Call::Activity => {
                "run as root, and on Debian's and Ubuntu's kernels grant CAP_SYS_ADMIN"
            }
            _ if needs_root => "run as root",
            _ => "join the render group",
        };
        result.map_err(|code| match (code, self.outcomes.get(&call)) {
            (_, Some(Err(NoAnswer { cause: Some(cause), .. }))) => Missing::failed(cause.clone()),
            // Intel's driver may list no sensors or engines where it should refuse them.
            (Code::UNSUPPORTED, _) if call == Call::Activity || needs_root && !is_root() => {
                Missing { remedy: privileges, ..Missing::unsupported() }
            }
            (Code::UNSUPPORTED, _) => Missing::unsupported(),
            (Code::NO_PERMISSION, _) => Missing::denied(privileges),
            (Code::LOW_POWER, _) if self.circumstances.is_awake => {
                Missing::failed("the driver says that the card sleeps, but the kernel does not")
            }
            (Code::LOW_POWER, _) => Missing::unknown("the device sleeps"),
            _ => {
                let description = pb::Error::from_code(code.0).description;
                Missing::failed(format!("the driver failed to read it: {description}"))
            }
        })
    }
}

fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

fn number(count: u32) -> Reading {
    Reading::Number(count.into())
}

fn told<T>(value: Option<T>) -> Result<T, Missing> {
    value.ok_or_else(|| Missing::unknown("the driver does not tell"))
}

/// The first real failure. That a device lacks something is none.
fn fault(codes: impl IntoIterator<Item = Option<Code>>) -> Option<Code> {
    codes.into_iter().flatten().find(|&code| code != Code::UNSUPPORTED)
}
