//! Says why something is missing, and what to do about it.

use emberwire_levelzero::{Code, StartError};
use emberwire_schema::{Absence, pb};
use serde::Serialize;

use super::levelzero::outage::Outage;

/// The cause of a gap, and its remedy.
#[derive(Serialize)]
pub struct Advice {
    pub cause: String,
    pub remedy: &'static str,
}

/// About Level Zero as a whole.
pub fn for_outage(outage: &Outage) -> Advice {
    let (cause, remedy) = match outage {
        Outage::NoStart(StartError::NoLoader(cause)) => (
            format!("no loader ({cause})"),
            "for an Intel GPU, install the loader (libze1 or level-zero) and Intel's driver, \
             or put their folder on LD_LIBRARY_PATH",
        ),
        Outage::NoStart(StartError::Init(Code::NO_PERMISSION)) => {
            ("no permission to open the device".into(), "join the render group")
        }
        Outage::NoStart(StartError::Init(code)) => (
            format!("no device: no driver found one, {}", pb::Error::from_code(code.0).description),
            "if this box has an Intel GPU, check that Intel's driver (libze_intel_gpu) is \
             installed, that /dev/dri/renderD* exists, and that this user is in the render group",
        ),
        Outage::NoStart(other) => (other.to_string(), "upgrade the loader"),
        Outage::Worker(failure) => (
            format!("the driver's process {failure}"),
            "upgrade the driver, and see the kernel log; sysfs is used meanwhile",
        ),
        Outage::Silent => ("the driver has not answered yet".into(), "see the kernel log"),
    };
    Advice { cause, remedy }
}

/// About one metric of one device.
pub fn for_metric(metric: &str, why: Absence) -> Advice {
    let root_only = metric.starts_with("temperature") || metric.starts_with("errors");
    let (cause, remedy) = match why {
        Absence::NoPermission => (
            "no permission",
            match metric {
                _ if root_only => "run as root",
                "utilization_percent" => "grant CAP_SYS_ADMIN",
                "power_w" => "join the render group, or for an integrated GPU run as root",
                _ => "join the render group",
            },
        ),
        Absence::Unsupported => (
            "the device or its driver does not offer it",
            // Without root, Intel's driver may list no sensors where it should refuse them.
            if root_only && !rustix::process::geteuid().is_root() {
                "try as root, or with a newer kernel and driver"
            } else {
                "a newer kernel and driver may"
            },
        ),
        Absence::DriverError => ("the driver failed to read it", "see the kernel log"),
        Absence::Unknown => ("not known at the moment", "try again while the device is busy"),
    };
    Advice { cause: cause.into(), remedy }
}
