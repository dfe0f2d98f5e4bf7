//! Which page is open, what the keys do, and the lines above and below the page.

use std::sync::Arc;

use ratatui::Frame;
use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::layout::{Constraint, Layout};
use ratatui::style::Stylize;
use ratatui::text::Line;

use super::fleet::Fleet;
use super::{detail, overview};
use crate::status::health::Health;
use crate::units;

#[derive(Debug, Default)]
pub(super) struct View {
    /// Follows the node as the rows move. Until a key is pressed, the top row is selected.
    selected: Option<Arc<str>>,
    /// Whether the selected node's page is shown in place of the table.
    open: bool,
    tab_presses: usize,
    /// How many rows of the table fit on the screen.
    rows: usize,
}

impl View {
    /// Returns whether to go on.
    pub fn press(&mut self, key: KeyEvent, fleet: &Fleet) -> bool {
        let page = self.rows as isize;
        match key.code {
            KeyCode::Char('c') if key.modifiers.contains(KeyModifiers::CONTROL) => return false,
            KeyCode::Char('q') => return false,
            KeyCode::Up | KeyCode::Char('k') => self.step(fleet, -1),
            KeyCode::Down | KeyCode::Char('j') => self.step(fleet, 1),
            KeyCode::PageUp => self.step(fleet, -page),
            KeyCode::PageDown => self.step(fleet, page),
            KeyCode::Home | KeyCode::Char('g') => self.step(fleet, isize::MIN),
            KeyCode::End | KeyCode::Char('G') => self.step(fleet, isize::MAX),
            KeyCode::Enter | KeyCode::Right | KeyCode::Char('l') => {
                self.step(fleet, 0);
                self.open = self.selected.is_some();
            }
            KeyCode::Esc | KeyCode::Left | KeyCode::Backspace | KeyCode::Char('h') => {
                self.open = false
            }
            KeyCode::Tab => self.tab_presses += 1,
            _ => {}
        }
        true
    }

    fn step(&mut self, fleet: &Fleet, rows: isize) {
        let ranked = fleet.ranked();
        let from = ranked.iter().position(|(name, _)| Some(*name) == self.selected.as_ref());
        let to = from.unwrap_or(0).saturating_add_signed(rows).min(ranked.len().saturating_sub(1));
        self.selected = ranked.get(to).map(|(name, _)| Arc::clone(name));
        self.tab_presses = 0;
    }

    /// `status` is the latest message about the source.
    pub fn draw(&mut self, frame: &mut Frame<'_>, fleet: &Fleet, status: &str) {
        let rows = [Constraint::Length(1), Constraint::Fill(1), Constraint::Length(1)];
        let [top, page, bottom] = Layout::vertical(rows).areas(frame.area());
        self.rows = page.height.saturating_sub(1).into();

        let mut title = Line::from(vec![
            "emberwire  ".bold(),
            units::count(fleet.nodes.len() as u64, "node").into(),
        ]);
        let states: Vec<_> = fleet.nodes.values().map(|node| fleet.state(node)).collect();
        for state in [Health::Failed, Health::Alert, Health::Blind, Health::Stale, Health::Unknown]
        {
            if let count @ 1.. = states.iter().filter(|other| **other == state).count() {
                title.push_span(format!("  {count} {}", state.name()).fg(state.color()));
            }
        }
        frame.render_widget(Line::from(detail::clock(fleet.now, "%F %T UTC")).right_aligned(), top);
        frame.render_widget(title, top);

        let keys = match self.selected.as_deref() {
            Some(name) if self.open => {
                detail::draw(frame, page, fleet, name, self.tab_presses);
                "↑↓ node  Tab device  Esc back  q quit  "
            }
            selected => {
                overview::draw(frame, page, fleet, selected);
                "↑↓ select  Enter open  q quit  "
            }
        };
        let status =
            if status.is_empty() && fleet.nodes.is_empty() { "no records yet" } else { status };
        frame.render_widget(Line::from(vec![keys.dim(), status.into()]), bottom);
    }
}
