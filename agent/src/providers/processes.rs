//! The provider for the few processes that use most of the CPUs, of a GPU, or of its memory.
//!
//! A process is known by its name and its unit or container. Its command line may hold secrets,
//! and is never opened.

mod cpu;
mod drm;
mod identity;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use emberwire_schema::descriptor::HOST;
use emberwire_schema::descriptor::table::{Table, TableKind};

use self::cpu::CpuTimes;
use self::drm::DrmClients;
use self::identity::Identity;
use super::Environment;
use super::files::Files;
use super::gpu_users::{GpuUser, GpuUsers};
use super::provider::Provider;
use super::readings::TableReading;

/// How many are listed for each of the CPUs, the GPUs' load and the GPUs' memory.
const FEW: usize = 5;
/// Below this share of one core, a process is not even named.
const IDLE_PERCENT: f64 = 0.5;
/// The least use that is listed: of one core, of a GPU, and of its memory in MiB.
const LEAST_CPU_PERCENT: u64 = 5;
const LEAST_GPU_PERCENT: u64 = 1;
const LEAST_MIB: u64 = 16;

pub fn provider(environment: &Environment) -> Box<dyn Provider> {
    let (files, root) = (environment.sysfs.files().private(), environment.proc_root.clone());
    Box::new(Processes {
        cpu: CpuTimes::new(files.clone(), &root),
        drm: DrmClients::new(&environment.sysfs, &root),
        gpu_users: environment.gpu_users.clone(),
        files,
        root,
    })
}

struct Processes {
    files: Files,
    root: PathBuf,
    cpu: CpuTimes,
    drm: DrmClients,
    gpu_users: Arc<GpuUsers>,
}

/// What all processes of one identity use of one device.
#[derive(Default)]
struct Usage {
    percent: Option<f64>,
    bytes: Option<u64>,
}

type Usages = BTreeMap<(String, Identity), Usage>;

impl Provider for Processes {
    fn name(&self) -> &'static str {
        "processes"
    }

    fn is_slow(&self) -> bool {
        true
    }

    fn tables(&mut self) -> Vec<TableReading> {
        let mut reading = TableReading::new(TableKind::Processes);
        let scan = self.cpu.scan(&mut reading);
        let busy = scan.iter().filter(|process| process.percent >= IDLE_PERCENT);
        let of_cpus =
            busy.map(|it| GpuUser { pid: it.pid, percent: Some(it.percent), bytes: None });
        let of_gpus = self.drm.read(&scan, &mut reading);

        let mut usages = Usages::new();
        for (device, user) in of_cpus.map(|user| (HOST.into(), user)).chain(of_gpus) {
            if let Some(identity) = Identity::of(&self.files, &self.root, user.pid) {
                add(&mut usages, device, identity, user);
            }
        }
        let told = self.gpu_users.all();
        // Drivers give the host's ids. In a container's own procfs, those are other processes.
        let sees_host = !told.is_empty() && identity::is_hosts_procfs(&self.files, &self.root);
        for (device, user) in told {
            let identity = match sees_host {
                true => Identity::of(&self.files, &self.root, user.pid),
                false => Some(Identity::unknown(user.pid)),
            };
            identity.into_iter().for_each(|it| add(&mut usages, device.clone(), it, user));
        }
        list_the_few(&usages, &mut reading.table);
        vec![reading]
    }
}

fn add(usages: &mut Usages, device: String, identity: Identity, user: GpuUser) {
    let Usage { percent, bytes } = usages.entry((device, identity)).or_default();
    *percent = user.percent.into_iter().chain(*percent).reduce(|a, b| a + b);
    *bytes = user.bytes.into_iter().chain(*bytes).reduce(u64::saturating_add);
}

fn list_the_few(usages: &Usages, table: &mut Table) {
    let whole = |((device, identity), usage): (&'_ (String, Identity), &Usage)| {
        let most = if device == HOST { f64::MAX } else { 100.0 };
        let percent = usage.percent.map(|percent| percent.min(most).round() as u64);
        let mebibytes = usage.bytes.map(|bytes| bytes.saturating_add(1 << 19) >> 20);
        ([device.clone(), identity.name.clone(), identity.unit.clone()], [percent, mebibytes])
    };
    let rows: Vec<_> = usages.iter().map(whole).collect();
    let mut listed = BTreeSet::new();
    let rankings =
        [(true, 0, LEAST_CPU_PERCENT), (false, 0, LEAST_GPU_PERCENT), (false, 1, LEAST_MIB)];
    for (is_host, column, least) in rankings {
        let candidates = rows.iter().enumerate().filter(|(_, (labels, values))| {
            (labels[0] == HOST) == is_host && values[column] >= Some(least)
        });
        let ranked: BTreeSet<_> =
            candidates.map(|(at, row)| (Reverse(row.1[column]), at)).collect();
        listed.extend(ranked.into_iter().take(FEW).map(|(_, at)| at));
    }
    for (labels, values) in listed.into_iter().map(|at| &rows[at]) {
        table.push(&labels.each_ref().map(String::as_str), values);
    }
}
