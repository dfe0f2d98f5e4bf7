//! The options that say how to read a sample CSV.

use clap::ValueEnum;
use emberwire_schema::csv;
use emberwire_schema::time::DateOrder;
use jiff::tz::TimeZone;

/// How to read times that state no zone or date order.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "CSV input")]
pub(crate) struct CsvArgs {
    /// The zone of times that name none, such as Europe/Berlin [default: UTC]
    #[arg(long, value_name = "ZONE", value_parser = TimeZone::get)]
    time_zone: Option<TimeZone>,
    /// How to read dates such as 01/02/2026
    #[arg(long, value_name = "ORDER")]
    date_order: Option<Order>,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Order {
    Dmy,
    Mdy,
}

impl CsvArgs {
    pub fn options(&self) -> csv::Options {
        let mut options = csv::Options::default();
        options.times.zone.clone_from(&self.time_zone);
        options.times.date_order = self.date_order.map(|order| match order {
            Order::Dmy => DateOrder::DayFirst,
            Order::Mdy => DateOrder::MonthFirst,
        });
        options
    }
}
