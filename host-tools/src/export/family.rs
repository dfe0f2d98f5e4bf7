//! Every metric that is exported. Hardware names follow OpenTelemetry's conventions.

/// The series that share a metric name.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Family {
    pub name: &'static str,
    pub help: &'static str,
}

impl Family {
    pub fn kind(&self) -> &'static str {
        if self.name.ends_with("_total") { "counter" } else { "gauge" }
    }
}

macro_rules! families {
    ($($constant:ident $name:literal $help:literal;)*) => {
        $(pub(crate) const $constant: &Family = &Family { name: $name, help: $help };)*

        #[cfg(test)]
        const ALL: &[&Family] = &[$($constant),*];
    };
}

families! {
    TEMPERATURE "hw_temperature_celsius" "Temperature of one sensor.";
    POWER "hw_power_watts" "Mean power since the sample before.";
    FREQUENCY "hw_frequency_hertz" "Actual clock frequency. Zero means idle.";
    GPU_UTILIZATION "hw_gpu_utilization_ratio" "Share of time that the device was busy.";
    CPU_UTILIZATION "system_cpu_utilization_ratio" "Share of time that the box's CPUs were busy.";
    MEMORY_USAGE "hw_memory_usage_bytes" "Memory in use.";
    MEMORY_SIZE "hw_memory_size_bytes" "Memory installed.";
    STATUS "hw_status" "1 while this part of the device is healthy, else 0.";
    ERRORS "hw_errors_total" "Hardware errors.";
    READING "emberwire_reading" "Any other metric of a device, such as a sender's own.";
    LATENCY "emberwire_inference_latency_seconds" "Duration of one run in a model's latest round.";
    OUTPUT_OK "emberwire_inference_output_ok" "1 if the model's output was the expected one, else 0.";
    COMPILE_DURATION "emberwire_compile_duration_seconds" "Duration of one stage of the latest compile.";
    ALERT "emberwire_alert_active" "1 while the node has this alert raised, else 0.";

    DEVICE_INFO "emberwire_device_info" "The name of a device.";
    LAST_SEEN "emberwire_node_last_seen_timestamp_seconds" "When the collector last heard the node.";
    RECORDS "emberwire_records_total" "Records received from the node.";
    LOST "emberwire_lost_records_total" "Records of the node that are known to be missing.";
    WORKER_FAILURES "emberwire_worker_failures_total" "Crashes and hangs of the node's workers.";
    COMPILES "emberwire_compile_stages_total" "Compile stages that have ended.";
    COMPILE_TIME "emberwire_compile_seconds_total" "Time spent in compile stages.";
    UNTRACKED "emberwire_untracked_records_total" "Records left out here because a limit was reached.";

    LINK_BYTES "emberwire_link_received_bytes_total" "Bytes received on the link.";
    LINK_FRAMES "emberwire_link_frames_total" "Frames received on the link, by what became of them.";
    LINK_ACKS "emberwire_link_acknowledgements_total" "Acknowledgements sent on the link.";
    STORED "emberwire_stored_frames_total" "Frames that are synced to the store.";
    DROPPED "emberwire_dropped_frames_total" "Frames that the collector has not stored, by cause.";
    STORE_OK "emberwire_store_ok" "0 if the last write to the store failed, else 1.";

    SENT "emberwire_remote_write_samples_total" "Samples that the server has accepted.";
    RETRIES "emberwire_remote_write_retries_total" "Requests that failed and were tried again.";
    HELD "emberwire_remote_write_held_records" "Records that wait for a time that can be trusted.";
    SKIPPED "emberwire_remote_write_skipped_records_total" "Records that the server will never get.";
    PROBE "emberwire_remote_write_probe" "Written to learn how old a sample the server takes.";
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
