//! Turns NVML's answers about one GPU into its metrics.

use std::collections::BTreeMap;
use std::time::Instant;

use emberwire_schema::descriptor::hardware::{FAN_DUTY, MEMORY_FREQUENCY, POWER_CAP};
use emberwire_schema::descriptor::throttle;
use emberwire_schema::{Absence, Metric};
use nvml_wrapper_sys::bindings as sys;

use super::protocol::{Answer, Call, Code};
use crate::providers::readings::{Missing, Provenance, Reading, Readings};
use crate::providers::sysfs::BOARD_GPU;

pub const SOURCE: Provenance = Provenance::Library("NVML");
/// One of these is in the name of a Jetson's GPU.
const INTEGRATED: [&str; 5] = ["Orin", "Thor", "Xavier", "Tegra", "nvgpu"];

/// A GPU that NVML has named.
pub struct Card {
    pub name: String,
    /// A Jetson's is `gpu`, under which devfreq and the thermal zones know it too.
    pub address: String,
    pub pci_address: Option<String>,
    /// The last answer to each call.
    answers: BTreeMap<Call, Result<Answer, Missing>>,
    pub slow_calls_at: Option<Instant>,
    /// What its last calls have said about the card as a whole.
    pub trouble: Option<Code>,
    has_shown_load: bool,
}

impl Card {
    pub fn new(position: usize, name: String, pci_address: Option<String>) -> Self {
        let address = match &pci_address {
            _ if INTEGRATED.iter().any(|word| name.contains(word)) => BOARD_GPU.into(),
            Some(address) => address.clone(),
            None if position == 0 => BOARD_GPU.into(),
            None => format!("{BOARD_GPU}{position}"),
        };
        let answers = BTreeMap::new();
        let (slow_calls_at, trouble, has_shown_load) = (None, None, false);
        Self { name, address, pci_address, answers, slow_calls_at, trouble, has_shown_load }
    }

    pub fn note(&mut self, call: Call, answer: Result<Answer, Missing>) {
        self.has_shown_load |= call == Call::Load && matches!(answer, Ok(Answer::Number(1..)));
        self.answers.insert(call, answer);
    }

    /// Makes every call fail in this way, except those that the card is known to lack.
    pub fn fail(&mut self, missing: &Missing) {
        for call in Call::READINGS {
            let is_lacking =
                matches!(self.answers.get(&call), Some(Err(it)) if *it == Missing::unsupported());
            if !is_lacking {
                self.answers.insert(call, Err(missing.clone()));
            }
        }
    }

    /// Whether the call failed when it was last made. It is then made again without a wait.
    pub fn has_failed(&self, call: Call) -> bool {
        let answer = self.answers.get(&call).and_then(|answer| answer.as_ref().err());
        answer.is_some_and(|missing| missing.absence == Absence::DriverError)
    }

    fn answer(&self, call: Call) -> Result<&Answer, Missing> {
        self.answers.get(&call).ok_or_else(Missing::unsupported)?.as_ref().map_err(Clone::clone)
    }

    fn number(&self, call: Call) -> Result<i64, Missing> {
        match self.answer(call)? {
            Answer::Number(number) => Ok(*number),
            _ => Err(Missing::unsupported()),
        }
    }

    pub fn readings(&self) -> Readings {
        let mut readings = Readings::default();
        self.fill_temperatures(&mut readings);
        let whole = |call| self.number(call).map(Reading::whole);
        let cap = self.number(Call::PowerCap);
        let watts = cap.clone().ok().map(|milliwatts| milliwatts as f64 / 1000.0);
        let power = self.number(Call::Power).and_then(|it| Reading::milliwatts(it, watts));
        let memory = self.answer(Call::Memory).and_then(|answer| match *answer {
            Answer::Memory { size, used } => Ok((size, used)),
            _ => Err(Missing::unsupported()),
        });
        let reasons = self.number(Call::ClockReasons).map(|bits| throttle_reasons(bits as u32));
        let uncorrected = self.number(Call::UncorrectedErrors);
        // A fan that is asked for more than its rated speed is at its most.
        let fan = self.number(Call::Fan).map(|percent| Reading::whole(percent.min(100)));
        for (metric, outcome) in [
            (Metric::POWER, power),
            (Metric::UTILIZATION, self.load()),
            (Metric::FREQUENCY, whole(Call::Clock)),
            (Metric::MEMORY_USED, memory.clone().map(|(_, used)| Reading::mebibytes(used))),
            (Metric::MEMORY_SIZE, memory.map(|(size, _)| Reading::Number(size as f64))),
            (Metric::THROTTLE_REASONS, reasons.map(|bits| Reading::whole(bits.into()))),
            (Metric::SOC_OK, self.health()),
            (Metric::MEMORY_OK, uncorrected.map(|errors| Reading::flag(errors == 0))),
            (Metric::ERRORS_CORRECTABLE, whole(Call::CorrectedErrors)),
            (Metric::ERRORS_UNCORRECTABLE, whole(Call::UncorrectedErrors)),
            (Metric::PCIE_GENERATION, whole(Call::LinkGeneration)),
            (Metric::PCIE_WIDTH, whole(Call::LinkWidth)),
        ] {
            readings.push(metric, SOURCE, outcome);
        }
        // These travel under their names, so a card that lacks one does not pay for it.
        let cap = cap.map(Reading::thousandths);
        for (metric, outcome) in
            [(MEMORY_FREQUENCY, whole(Call::MemoryClock)), (POWER_CAP, cap), (FAN_DUTY, fan)]
        {
            if !matches!(&outcome, Err(missing) if *missing == Missing::unsupported()) {
                readings.push(metric, SOURCE, outcome);
            }
        }
        readings
    }

    fn fill_temperatures(&self, readings: &mut Readings) {
        let limit = self.number(Call::SlowdownTemperature).ok().map(|degrees| degrees as f64);
        let die = (Metric::TEMPERATURE_GPU, self.number(Call::Temperature), limit);
        let memory = (Metric::TEMPERATURE_MEMORY, self.number(Call::MemoryTemperature), None);
        let is_memory_hotter = memory.1.clone().ok() > die.1.clone().ok();
        let hottest_first = if is_memory_hotter { [&memory, &die] } else { [&die, &memory] };
        let global = hottest_first
            .map(|(_, degrees, limit)| (Metric::TEMPERATURE_GLOBAL, degrees.clone(), *limit));
        for (metric, degrees, limit) in global.into_iter().chain([die, memory]) {
            let entry = readings.push(metric, SOURCE, degrees.map(Reading::whole));
            // A Jetson's thermal zone has its temperature anyway.
            entry.essential = metric == Metric::TEMPERATURE_GPU && self.address != BOARD_GPU;
            entry.limit = limit;
        }
    }

    /// Thor's driver has been seen to answer with a constant zero, so there it takes proof.
    fn load(&self) -> Result<Reading, Missing> {
        match self.number(Call::Load)? {
            0 if self.address == BOARD_GPU && !self.has_shown_load => {
                Err(Missing::unknown("this driver has only ever answered zero"))
            }
            percent => Ok(Reading::whole(percent)),
        }
    }

    /// Nothing asks the driver for that, but a card in trouble fails each call with its reason.
    fn health(&self) -> Result<Reading, Missing> {
        match self.trouble {
            Some(_) => Ok(Reading::flag(false)),
            None => self.answer(Call::Temperature).map(|_| Reading::flag(true)),
        }
    }
}

/// NVML's reasons for a lowered clock, as the standard metric's. That the GPU is idle is none.
fn throttle_reasons(reasons: u32) -> u32 {
    let heat = sys::nvmlClocksEventReasonSwThermalSlowdown
        | sys::nvmlClocksThrottleReasonHwThermalSlowdown;
    let brake = sys::nvmlClocksThrottleReasonHwPowerBrakeSlowdown;
    let has_cause = reasons & (sys::nvmlClocksThrottleReasonHwThermalSlowdown | brake) != 0;
    // The hardware's slowdown has one cause that lacks a bit of its own: a draw that is too high.
    let draw = if has_cause { 0 } else { sys::nvmlClocksThrottleReasonHwSlowdown };
    let all = [
        (sys::nvmlClocksEventReasonApplicationsClocksSetting, throttle::SOFTWARE_RANGE),
        (sys::nvmlClocksEventReasonSwPowerCap, throttle::POWER_CAP),
        (heat, throttle::THERMAL),
        (brake, throttle::POWER_SUPPLY),
        (draw, throttle::CURRENT),
    ];
    all.iter().filter(|(theirs, _)| reasons & theirs != 0).map(|(_, ours)| ours).sum()
}
