//! Every metric that is exported. Most hardware names follow OpenTelemetry's conventions.

/// The series that share a metric name.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Family {
    pub name: &'static str,
    pub kind: FamilyKind,
    pub help: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum FamilyKind {
    Gauge,
    Counter,
}

macro_rules! families {
    ($($constant:ident $kind:ident $name:literal $help:literal;)*) => {
        $(pub(crate) const $constant: &Family =
            &Family { name: $name, kind: FamilyKind::$kind, help: $help };)*

        #[cfg(test)]
        const ALL: &[&Family] = &[$($constant),*];
    };
}

families! {
    TEMPERATURE Gauge "hw_temperature_celsius" "Temperature of one sensor.";
    POWER Gauge "hw_power_watts" "Mean power since the sample before.";
    FREQUENCY Gauge "hw_frequency_hertz" "Actual clock frequency. Zero means idle.";
    GPU_UTILIZATION Gauge "hw_gpu_utilization_ratio" "Share of time that the device was busy.";
    CPU_UTILIZATION Gauge "system_cpu_utilization_ratio" "Share of time that the box's CPUs were busy.";
    MEMORY_USAGE Gauge "hw_memory_usage_bytes" "Memory in use.";
    MEMORY_SIZE Gauge "hw_memory_size_bytes" "Memory installed.";
    STATUS Gauge "hw_status" "1 while this part of the device is healthy, else 0.";
    ERRORS Counter "hw_errors_total" "Hardware errors.";
    RAIL_POWER Gauge "hw_rail_power_watts" "Power of one supply rail.";
    POWER_CAP Gauge "hw_power_limit_watts" "The power to which the device is limited.";
    UNDERVOLTAGE Gauge "hw_undervoltage" "1 while the supply voltage is too low, else 0.";
    SUPPLY_EVENTS Counter "hw_supply_events_total" "Troubles of the power supply since the boot.";
    MEMORY_FREQUENCY Gauge "hw_memory_frequency_hertz" "Clock frequency of the memory.";
    FAN_SPEED Gauge "hw_fan_speed_rpm" "Speed of one fan, or of the device's fastest.";
    FAN_DUTY Gauge "hw_fan_speed_ratio" "How hard the fan is driven.";
    GTT_USAGE Gauge "hw_gtt_usage_bytes" "Main memory that the GPU has mapped.";
    GTT_SIZE Gauge "hw_gtt_size_bytes" "Main memory that the GPU may map.";
    MEMORY_AVAILABLE Gauge "system_memory_available_bytes" "Memory that programs could have without swapping.";
    PRESSURE Gauge "system_pressure_ratio" "Share of time in which some task waited for the resource.";
    OOM_KILLS Counter "system_oom_kills_total" "Processes killed for lack of memory since the boot.";
    FILESYSTEM_SIZE Gauge "system_filesystem_size_bytes" "Size of the file system.";
    FILESYSTEM_AVAILABLE Gauge "system_filesystem_available_bytes" "Space that users other than root can still use.";
    FILESYSTEM_USED Gauge "system_filesystem_utilization_ratio" "Share of the space that is in use.";
    FILESYSTEM_INODES Gauge "system_filesystem_inode_utilization_ratio" "Share of the inodes that is in use.";
    FILESYSTEM_READ_ONLY Gauge "system_filesystem_read_only" "1 if the file system cannot be written, else 0.";
    EMMC_WEAR Gauge "hw_emmc_wear_ratio" "Share of the rated life that is used, at most.";
    EMMC_END_OF_LIFE Gauge "hw_emmc_end_of_life" "State of the reserved blocks: 1 normal, 2 warning, 3 urgent.";
    NETWORK_RECEIVED Counter "system_network_received_bytes_total" "Bytes received on the interface.";
    NETWORK_SENT Counter "system_network_sent_bytes_total" "Bytes sent on the interface.";
    NETWORK_RECEIVE_ERRORS Counter "system_network_receive_errors_total" "Errors in receiving.";
    NETWORK_SEND_ERRORS Counter "system_network_send_errors_total" "Errors in sending.";
    PROCESS_BUSY Gauge "emberwire_process_utilization_ratio" "Share of a GPU, or on the host of one core, that the processes use.";
    PROCESS_MEMORY Gauge "emberwire_process_gpu_memory_bytes" "GPU memory that the processes hold.";
    FAULTS Counter "hw_faults_total" "Faults since the boot, by their kind and by who is to blame.";
    BOOT_TIME Gauge "system_boot_time_seconds" "When the box booted, with how the boot before ended.";
    READING Gauge "emberwire_reading" "Any other metric of a device, such as a sender's own.";
    LATENCY Gauge "emberwire_inference_latency_seconds" "Duration of one run in a model's latest round.";
    OUTPUT_OK Gauge "emberwire_inference_output_ok" "1 if the model's output was the expected one, else 0.";
    COMPILE_DURATION Gauge "emberwire_compile_duration_seconds" "Duration of one stage of the latest compile.";
    ALERT Gauge "emberwire_alert_active" "1 while the node has this alert raised, else 0.";
    ALERT_COUNT Gauge "emberwire_node_alerts" "How many alerts the node says that it has.";

    NODE_STATE Gauge "emberwire_node_state" "1 for the state that the node is in, as top shows it.";
    DEVICE_INFO Gauge "emberwire_device_info" "The name of a device.";
    LAST_SEEN Gauge "emberwire_node_last_seen_timestamp_seconds" "When the collector last heard the node.";
    RECORDS Counter "emberwire_records_total" "Records received from the node.";
    LOST Counter "emberwire_lost_records_total" "Records of the node that are known to be missing.";
    WORKER_FAILURES Counter "emberwire_worker_failures_total" "Crashes and hangs of the node's workers.";
    COMPILES Counter "emberwire_compile_stages_total" "Compile stages that have ended.";
    COMPILE_TIME Counter "emberwire_compile_seconds_total" "Time spent in compile stages.";
    UNTRACKED Counter "emberwire_untracked_records_total" "Records left out here because a limit was reached.";

    LINK_BYTES Counter "emberwire_link_received_bytes_total" "Bytes received on the link.";
    LINK_FRAMES Counter "emberwire_link_frames_total" "Frames received on the link, by what became of them.";
    LINK_ACKS Counter "emberwire_link_acknowledgements_total" "Acknowledgements sent on the link.";
    STORED Counter "emberwire_stored_frames_total" "Frames that are synced to the store.";
    DROPPED Counter "emberwire_dropped_frames_total" "Frames that the collector has not stored, by cause.";
    STORE_OK Gauge "emberwire_store_ok" "0 if the last write to the store failed, else 1.";

    SENT Counter "emberwire_remote_write_samples_total" "Samples that the server has accepted.";
    RETRIES Counter "emberwire_remote_write_retries_total" "Requests that failed and were tried again.";
    HELD Gauge "emberwire_remote_write_held_records" "Records that wait for a time that can be trusted.";
    SKIPPED Counter "emberwire_remote_write_skipped_records_total" "Records that the server will never get.";
    PROBE Gauge "emberwire_remote_write_probe" "Written to learn how old a sample the server takes.";
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_manual_lists_every_metric() {
        let manual = std::fs::read_to_string("../docs/metrics.md").unwrap();
        for family in super::ALL {
            assert!(manual.contains(&format!("`{}`", family.name)), "{}", family.name);
        }
    }
}
