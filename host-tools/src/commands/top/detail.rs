//! A node's page: four plots on one time axis, with its events, processes and compiles below.

use std::collections::VecDeque;

use emberwire_schema::descriptor::{HOST, Quantity};
use emberwire_schema::text::printable;
use emberwire_schema::{Metric, UnixMillis};
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Color, Stylize};
use ratatui::symbols::Marker;
use ratatui::text::{Line, Span};
use ratatui::widgets::canvas::{self, Canvas};
use ratatui::widgets::{Block, Borders, Paragraph};

use super::facts;
use super::fleet::Fleet;
use super::history::History;
use super::node::{Node, RecentLine};
use super::overview::{age, problems};
use crate::units;

/// Columns for a plot's title and scale.
const GUTTER: u16 = 21;
/// Points this many times further apart than usual are not joined.
const GAP: f64 = 8.0;

struct Plot {
    title: &'static str,
    latest: Option<String>,
    detail: String,
    color: Color,
    points: Vec<(f64, f64)>,
}

/// Draws the page. `tab_presses` counts how often the user has asked for the next device and model.
pub(super) fn draw(
    frame: &mut Frame<'_>,
    area: Rect,
    fleet: &Fleet,
    name: &str,
    tab_presses: usize,
) {
    let Some(node) = fleet.nodes.get(name) else { return };
    let main = node.main_device().and_then(|(main, _)| node.devices.keys().position(|a| a == main));
    let device =
        node.devices.iter().nth((main.unwrap_or(0) + tab_presses) % node.devices.len().max(1));
    let model = node.models.iter().nth(tab_presses % node.models.len().max(1));

    let shown =
        device.map(|(address, device)| format!("{address} {}", device.name)).unwrap_or_default();
    let mut heading = heading(fleet, name, node, &shown);
    let of_device = device.map(|(_, device)| facts::of_device(device)).unwrap_or_default();
    let of_box = facts::of_box(node, device.is_some_and(|(address, _)| address == HOST));
    for (title, text) in [("Device: ", of_device), ("Box: ", of_box)] {
        if !text.is_empty() {
            heading.push(Line::from(vec![title.dim(), printable(&text).into_owned().into()]));
        }
    }

    let lists = (area.height / 4).clamp(3, 12);
    let rows = [
        Constraint::Length(heading.len() as u16),
        Constraint::Fill(1),
        Constraint::Length(1),
        Constraint::Length(lists),
    ];
    let [title, charts, axis, lists] = Layout::vertical(rows).areas(area);
    frame.render_widget(Paragraph::new(heading), title);

    let device = device.map(|(_, device)| device);
    let plot = |title, latest, color, series: Option<&History>| Plot {
        title,
        latest,
        detail: String::new(),
        color,
        points: series.map(|series| series.points()).unwrap_or_default(),
    };
    let get = |quantity| device?.get(quantity);
    let celsius = device.and_then(|device| device.celsius()).map(|c| format!("{c:.1} °C"));
    let supply = device.map(|device| node.power_source(device));
    let watts = supply.and_then(|it| it.get(Quantity::Power)).map(|watts| format!("{watts:.1} W"));
    let clock = get(Quantity::Frequency).map(|megahertz| format!("{megahertz:.0} MHz"));
    let p50 = model.and_then(|(_, model)| model.p50_ns()).map(|nanos| units::nanos(nanos as f64));
    let mut plots = [
        plot("Temperature", celsius, Color::Red, device.map(|device| &device.temperature)),
        plot("Power", watts, Color::Yellow, supply.map(|device| &device.power)),
        plot("Frequency", clock, Color::Cyan, device.map(|device| &device.frequency)),
        plot("Inference, ms", p50, Color::Green, model.map(|(_, model)| &model.latency)),
    ];
    if supply.zip(device).is_some_and(|(supply, device)| !std::ptr::eq(supply, device)) {
        plots[1].detail = "whole box".into();
    }
    if device.is_some_and(|device| device.is_set(Metric::THROTTLE_REASONS)) {
        plots[2].detail = "throttled".into();
    }
    plots[3].detail = model.map(|(name, _)| printable(name).into()).unwrap_or_default();

    let times = bounds(plots.iter().flat_map(|plot| &plot.points).map(|(time, _)| *time));
    let areas: [Rect; 4] = Layout::vertical([Constraint::Fill(1); 4]).areas(charts);
    for (plot, area) in plots.iter().zip(areas) {
        draw_plot(frame, area, plot, times.unwrap_or_default());
    }
    if let Some(times) = times {
        draw_axis(frame, axis, times);
    }
    draw_lists(frame, lists, node);
}

/// A box that lists processes gets a place for its compiles only once it has one.
fn draw_lists(frame: &mut Frame<'_>, area: Rect, node: &Node) {
    let mut lists = vec![(list("Alerts and events ", &node.events), 3)];
    let processes = facts::processes(node);
    if !processes.is_empty() {
        let lines = processes.iter().map(|line| printable(line).into_owned().into());
        lists.push((titled("Processes ", lines.collect()), 2));
    }
    if processes.is_empty() || !node.compiles.is_empty() {
        lists.push((list("Compiles ", &node.compiles), 2));
    }
    let shares = lists.iter().map(|(_, share)| Constraint::Fill(*share));
    for (area, (list, _)) in Layout::horizontal(shares).spacing(1).split(area).iter().zip(lists) {
        frame.render_widget(list, *area);
    }
}

fn heading(fleet: &Fleet, name: &str, node: &Node, device: &str) -> Vec<Line<'static>> {
    let state = fleet.state(node);
    let share = node.loss_percent().map(|loss| format!(" ({loss:.1}%)")).unwrap_or_default();
    let (silence, lost) = (age(fleet.silence(node)), units::count(node.lost, "record"));
    let link = format!("seen {silence} ago, lost {lost}{share}  ");
    let safe = |text: &str| Span::from(printable(text).into_owned());
    let status = safe(&format!("  {} {}", state.label(), problems(fleet, node))).fg(state.color());
    vec![Line::from(vec![safe(name).bold(), status]), Line::from(vec![link.dim(), safe(device)])]
}

fn bounds(values: impl Iterator<Item = f64>) -> Option<[f64; 2]> {
    values.map(|value| [value; 2]).reduce(|a, b| [a[0].min(b[0]), a[1].max(b[1])])
}

fn draw_plot(frame: &mut Frame<'_>, area: Rect, plot: &Plot, times: [f64; 2]) {
    let columns = [Constraint::Length(GUTTER - 7), Constraint::Length(6), Constraint::Fill(1)];
    let [title, scale, chart] = Layout::horizontal(columns).areas(area);
    let latest =
        plot.latest.as_deref().map_or("no reading".dim(), |text| text.fg(plot.color).bold());
    let lines = vec![Line::from(plot.title), latest.into(), plot.detail.as_str().dim().into()];
    frame.render_widget(Paragraph::new(lines), title);
    let block = Block::new().borders(Borders::LEFT).border_style(plot.color);
    let Some([low, high]) = bounds(plot.points.iter().map(|(_, value)| *value)) else {
        return frame.render_widget(block, chart);
    };
    // Without a least range, the noise of a steady reading would fill the plot.
    let margin = ((high.abs() * 0.05).max(0.01) - (high - low)).max(0.0) / 2.0;
    let values = [if low < 0.0 { low - margin } else { (low - margin).max(0.0) }, high + margin];
    let label = |value: f64| {
        let decimals = usize::from(value.abs() < 100.0) + usize::from(value.abs() < 10.0);
        Line::from(format!("{value:.decimals$}")).right_aligned().fg(plot.color).dim()
    };
    let mut labels = vec![Line::default(); area.height.into()];
    labels.last_mut().into_iter().for_each(|line| *line = label(values[0]));
    labels.first_mut().into_iter().for_each(|line| *line = label(values[1]));
    frame.render_widget(Paragraph::new(labels), scale);

    let mut steps: Vec<_> = plot.points.windows(2).map(|pair| pair[1].0 - pair[0].0).collect();
    steps.sort_by(f64::total_cmp);
    let longest = steps.get(steps.len() / 2).map_or(0.0, |usual| usual * GAP);
    let canvas = Canvas::default().marker(Marker::Braille).block(block).y_bounds(values);
    let canvas = canvas.x_bounds([times[0].min(times[1] - 1.0), times[1]]).paint(|context| {
        context.draw(&canvas::Points { coords: &plot.points, color: plot.color });
        for pair in plot.points.windows(2).filter(|pair| pair[1].0 - pair[0].0 <= longest) {
            context
                .draw(&canvas::Line::new(pair[0].0, pair[0].1, pair[1].0, pair[1].1, plot.color));
        }
    });
    frame.render_widget(canvas, chart);
}

fn draw_axis(frame: &mut Frame<'_>, area: Rect, [start, end]: [f64; 2]) {
    let [_, area] =
        Layout::horizontal([Constraint::Length(GUTTER), Constraint::Fill(1)]).areas(area);
    let format = if end - start < 86_400e3 { "%T" } else { "%F %R" };
    let label = |millis: f64| Line::from(clock(UnixMillis(millis as i64), format)).dim();
    frame.render_widget(label(start), area);
    frame.render_widget(label(start.midpoint(end)).centered(), area);
    frame.render_widget(label(end).right_aligned(), area);
}

/// A time in UTC.
pub(super) fn clock(time: UnixMillis, format: &str) -> String {
    jiff::Timestamp::from_millisecond(time.0)
        .map_or("?".into(), |time| time.strftime(format).to_string())
}

fn list(title: &'static str, lines: &VecDeque<RecentLine>) -> Paragraph<'static> {
    let line = |line: &RecentLine| {
        let text = Span::from(printable(&line.text).into_owned());
        Line::from(vec![clock(line.time, "%T ").dim(), if line.bad { text.red() } else { text }])
    };
    titled(title, lines.iter().map(line).collect())
}

fn titled(title: &'static str, lines: Vec<Line<'static>>) -> Paragraph<'static> {
    Paragraph::new(lines).block(Block::new().borders(Borders::TOP).title(title.bold()))
}
