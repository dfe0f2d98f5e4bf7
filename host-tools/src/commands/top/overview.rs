//! The fleet table.

use std::ops::RangeInclusive;
use std::time::Duration;

use emberwire_schema::descriptor::{ASLEEP, Quantity, UTILIZATION_ESTIMATED};
use emberwire_schema::text::printable;
use ratatui::Frame;
use ratatui::layout::{Constraint, Rect};
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::Line;
use ratatui::widgets::{Row, Table};

use super::fleet::Fleet;
use super::node::{Device, Model, Node};
use crate::status::health::Health;
use crate::units;

pub(super) struct Column {
    /// The title as [`crate::table::Table`] takes it.
    pub title: &'static str,
    /// The width, or 0 if it depends on the screen.
    width: u16,
}

pub(super) const COLUMNS: [Column; 10] = [
    Column { title: "NODE", width: 0 },
    Column { title: "STATE", width: 7 },
    Column { title: ">°C", width: 5 },
    Column { title: ">WATTS", width: 5 },
    Column { title: ">MHZ", width: 4 },
    Column { title: ">BUSY", width: 5 },
    Column { title: ">INFER", width: 7 },
    Column { title: ">LOSS", width: 5 },
    Column { title: ">SEEN", width: 4 },
    Column { title: "PROBLEMS", width: 0 },
];
const NODE_COLUMN: usize = 0;
const STATE_COLUMN: usize = 1;
/// The columns from the temperature to the inference time.
const READING_COLUMNS: RangeInclusive<usize> = 2..=6;
const PROBLEMS_COLUMN: usize = 9;

impl Health {
    pub fn label(self) -> &'static str {
        match self {
            Self::Failed => "FAILED",
            Self::Alert => "ALERT",
            Self::Blind => "BLIND",
            Self::Stale => "STALE",
            Self::Unknown => "UNKNOWN",
            Self::Ok => "ok",
        }
    }

    pub fn color(self) -> Color {
        match self {
            Self::Failed => Color::Red,
            Self::Alert => Color::Yellow,
            Self::Blind => Color::Cyan,
            Self::Stale => Color::Magenta,
            Self::Unknown => Color::Gray,
            Self::Ok => Color::Green,
        }
    }
}

pub(super) fn age(age: Duration) -> String {
    match age.as_secs() {
        seconds @ ..100 => format!("{seconds}s"),
        seconds @ ..6000 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds @ ..86_400_000 => format!("{}d", seconds / 86_400),
        seconds => format!("{}y", seconds / 31_557_600),
    }
}

/// What is wrong with a node, with its silence first.
pub(super) fn problems(fleet: &Fleet, node: &Node) -> String {
    let stale = fleet.is_stale(node) && fleet.state(node) != Health::Stale;
    let all =
        stale.then(|| "stale".into()).into_iter().chain(node.problems().map(|(_, what)| what));
    all.collect::<Vec<_>>().join(", ")
}

/// The device's load. An estimate is marked, because it is only an upper bound.
pub(super) fn busy(device: &Device) -> Option<String> {
    if device.is_set(ASLEEP) {
        return Some("sleep".into());
    }
    let percent = device.get(Quantity::GpuUtilization).or(device.get(Quantity::CpuUtilization))?;
    Some(format!("{}{percent:.0}%", if device.is_set(UTILIZATION_ESTIMATED) { "≤" } else { "" }))
}

pub(super) fn cells(fleet: &Fleet, name: &str, node: &Node) -> [String; 10] {
    let device = node.main_device().map(|(_, device)| device);
    let main = |quantity| device?.get(quantity);
    let watts = device.and_then(|device| node.power_source(device).get(Quantity::Power));
    let or_dash = |text: Option<String>| text.unwrap_or_else(|| "-".into());
    let slowest = node.models.values().filter_map(Model::p50_ns).max();
    let loss = node.loss_percent();
    [
        name.into(),
        fleet.state(node).label().into(),
        or_dash(node.celsius().map(|celsius| format!("{celsius:.1}"))),
        or_dash(watts.map(|watts| format!("{watts:.*}", usize::from(watts < 999.0)))),
        or_dash(main(Quantity::Frequency).map(|megahertz| format!("{megahertz:.0}"))),
        or_dash(device.and_then(busy)),
        or_dash(slowest.map(|nanos| units::nanos(nanos as f64))),
        or_dash(loss.map(|loss| format!("{loss:.*}%", usize::from(node.lost > 0 && loss < 99.0)))),
        age(fleet.silence(node)),
        problems(fleet, node),
    ]
}

/// Draws as many rows as fit, with the `selected` node's among them.
pub(super) fn draw(frame: &mut Frame<'_>, area: Rect, fleet: &Fleet, selected: Option<&str>) {
    let aligned = |n: usize, text: &str| {
        let line = Line::from(printable(text).into_owned());
        if COLUMNS[n].title.starts_with('>') { line.right_aligned() } else { line }
    };
    let ranked = fleet.ranked();
    let selected = ranked.iter().position(|(name, _)| Some(&***name) == selected).unwrap_or(0);
    let page = usize::from(area.height.saturating_sub(1)).max(1);
    let visible = ranked.iter().enumerate().skip(selected / page * page).take(page);
    let rows = visible.map(|(n, (name, node))| {
        let color = fleet.state(node).color();
        let cells =
            cells(fleet, name, node).into_iter().enumerate().map(|(column, text)| match column {
                STATE_COLUMN | PROBLEMS_COLUMN => aligned(column, &text).fg(color),
                _ if READING_COLUMNS.contains(&column) && fleet.is_stale(node) => {
                    aligned(column, &text).dim()
                }
                _ => aligned(column, &text),
            });
        Row::new(cells).style(if n == selected { Style::new().reversed() } else { Style::new() })
    });
    let titles = COLUMNS
        .iter()
        .enumerate()
        .map(|(n, column)| aligned(n, column.title.trim_start_matches('>')));
    let longest = ranked.iter().map(|(name, _)| name.len()).max().unwrap_or(0);
    let mut widths = COLUMNS.map(|column| Constraint::Length(column.width));
    widths[NODE_COLUMN] =
        Constraint::Length((longest as u16).min(area.width.saturating_sub(62)).max(4));
    widths[PROBLEMS_COLUMN] = Constraint::Fill(1);
    frame.render_widget(Table::new(rows, widths).header(Row::new(titles).bold()), area);
}
