//! What the first release offers in `emberwire_schema::time`.

use std::fmt::{Debug, Display};

use emberwire_schema::UnixMillis;
use emberwire_schema::time::{Conventions, DateOrder, Error, Parsed};
use jiff::tz::TimeZone;

use crate::Auto;

structs! {
    Conventions { zone: Option<TimeZone>, date_order: Option<DateOrder>, .. };
    Parsed { time: UnixMillis, assumed_utc: bool, truncated: bool, .. };
}

enums! {
    DateOrder { DayFirst = 0, MonthFirst = 1 };
    Error { Unreadable = 0, DateOrder = 1, SmallNumber = 2, DaylightSaving = 3, .. };
}

implements! {
    impl Conventions: [Auto + Clone + Debug + Default];
    impl DateOrder: [Auto + Copy + Debug + Eq];
    impl Error: [Auto + Clone + Debug + Display + Eq + std::error::Error];
    impl Parsed: [Auto + Copy + Debug + Eq];
}

methods! {
    impl Conventions {
        fn parse(&self, text: &str) -> Result<Parsed, Error>;
    }
}
