//! The live view's layout: topology, a row for each server, the plots, and the problems.

use indicatif::HumanCount;
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout};
use ratatui::style::{Color, Stylize};
use ratatui::symbols::Marker;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Axis, Block, Chart, Dataset, GraphType, Paragraph, Row, Table, Wrap};

use super::history::{History, Point};
use super::model::{Server, Usage};
use super::text;
use super::topology::{self, End};
use crate::inert;

/// One for each server in turn. Red and green are kept for states.
const COLORS: [Color; 6] =
    [Color::Cyan, Color::Yellow, Color::Magenta, Color::LightBlue, Color::LightCyan, Color::LightMagenta];
const BORDER_LINES: usize = 2;
const LEAST_PLOT_LINES: usize = 10;
/// Enough for one problem, which matters more than the plots.
const LEAST_PROBLEM_LINES: usize = 5;

#[derive(Default)]
pub struct Screen {
    pub servers: Vec<Server>,
    /// In the same order.
    pub histories: Vec<History>,
    pub now_s: f64,
    pub window_s: f64,
    /// How many problems are scrolled out of sight.
    pub first_problem: usize,
}

/// For all text that a server or a user had a say in.
fn span(text: &str) -> Span<'static> {
    Span::raw(inert::text(text).into_owned())
}

fn panel(title: &str) -> Block<'static> {
    Block::bordered().title(format!(" {title} "))
}

fn height(lines: usize) -> Constraint {
    Constraint::Length((lines + BORDER_LINES).try_into().unwrap_or(u16::MAX))
}

/// Short enough for an axis.
fn amount(value: f64) -> String {
    match value {
        ..9_999.5 => format!("{value:.0}"),
        ..999_500.0 => format!("{:.0}k", value / 1e3),
        _ => format!("{:.1}M", value / 1e6),
    }
}

/// The least of 2, 4, 10, 20, 40, … that is not below `value`, so that an axis keeps still and halves evenly.
fn round_up(value: f64) -> f64 {
    let power = 10f64.powf(value.max(1.0).log10().floor());
    [2.0, 4.0].map(|step| step * power).into_iter().find(|&top| top >= value).unwrap_or(10.0 * power)
}

impl Screen {
    pub fn draw(&mut self, frame: &mut Frame) {
        let count: usize = self.servers.iter().map(|server| server.problems.len()).sum();
        self.first_problem = self.first_problem.min(count.saturating_sub(1));
        let (topology, problems) = (self.topology(), self.problems());
        // Words wrap early, so a line may take more than its width suggests.
        let width = usize::from(frame.area().width).saturating_sub(10).max(1);
        let wrapped: usize = problems.iter().map(|line| line.width().div_ceil(width)).sum();
        let taken = topology.len() + self.servers.len() + 3 * BORDER_LINES + 2;
        let free = usize::from(frame.area().height).saturating_sub(taken);
        let problem_lines = wrapped.min(free.saturating_sub(LEAST_PLOT_LINES).max(LEAST_PROBLEM_LINES));
        let of_problems = if count == 0 { Constraint::Length(0) } else { height(problem_lines) };
        let heights =
            [height(topology.len()), height(self.servers.len() + 1), Constraint::Fill(1), of_problems, 1.into()];
        let [top, figures, plots, bottom, footer] = Layout::vertical(heights).areas(frame.area());
        frame.render_widget(Paragraph::new(topology).block(panel("Topology")), top);
        frame.render_widget(self.figures(), figures);

        let [left, right] = Layout::horizontal([Constraint::Fill(1); 2]).areas(plots);
        let (rates, lags) = (self.curves(|point| point.rows_per_s), self.curves(|point| point.lag_ms));
        frame.render_widget(self.plot("Rows/s", &rates, amount), left);
        frame.render_widget(self.plot("Lag", &lags, |ms| text::span(Some(ms as u64))), right);

        let title = format!("Problem {} of {count}", self.first_problem + 1);
        frame.render_widget(Paragraph::new(problems).wrap(Wrap { trim: false }).block(panel(&title)), bottom);
        let is_asking = self.histories.iter().any(|history| history.points.is_empty());
        let summary = match count {
            0 if is_asking => Span::raw("Asking…"),
            0 => text::summary(&self.servers).green(),
            _ => text::summary(&self.servers).red().bold(),
        };
        let keys = if count > 1 { "  ↑↓ problems  q quit" } else { "  q quit" };
        frame.render_widget(Line::from_iter([" ".into(), summary, keys.dim()]), footer);
    }

    fn name(&self, address: &str) -> Span<'static> {
        let at = self.servers.iter().position(|server| server.address == address);
        span(address).fg(at.map_or(Color::Reset, |at| COLORS[at % COLORS.len()])).bold()
    }

    fn topology(&self) -> Vec<Line<'static>> {
        let state = |is_sound| if is_sound { Color::Green } else { Color::Red };
        let line = |branch: topology::Branch| {
            let is_lost = matches!(branch.end, End::Server(Server { facts: None, .. }));
            let role = span(&format!(" {}  ", text::role(&branch))).fg(if is_lost { Color::Red } else { Color::Reset });
            let link = branch.channel.map(|channel| span(&text::link(channel)).fg(state(channel.is_sound())));
            Line::from_iter([span(&branch.stem), self.name(branch.name), role].into_iter().chain(link))
        };
        topology::branches(&self.servers).into_iter().map(line).collect()
    }

    fn figures(&self) -> Table<'static> {
        const HEADINGS: [&str; 9] =
            ["Server", "Nodes", "Logged", "Applied", "Stmts/s", "Rows/s", "Buffers", "Memory", "Conflicts"];
        let share = |usage: Usage| usage.used.saturating_mul(100) / usage.limit.max(1);
        let row = |(server, history): (&Server, &History)| {
            let (facts, point) = (server.facts.as_ref(), history.last());
            let percent =
                |usages: [Option<Usage>; 2]| Some(format!("{}%", usages.into_iter().flatten().map(share).max()?));
            let cells = [
                facts.map(|facts| facts.nodes.len().max(1).to_string()),
                facts.map(|facts| text::epoch(facts.logged_epoch)),
                server.channel().map(|channel| text::epoch(channel.applied_epoch)),
                point.statements_per_s.map(amount),
                point.rows_per_s.map(amount),
                facts.and_then(|facts| percent([facts.buffered_epochs, facts.buffered_bytes])),
                facts.and_then(|facts| percent([facts.memory_bytes, None])),
                facts.and_then(|facts| Some(HumanCount(facts.conflicts.as_ref()?.at_least()).to_string())),
            ];
            let cells = cells.map(|cell| Line::raw(cell.unwrap_or("-".into())).right_aligned());
            [self.name(&server.address).into()].into_iter().chain(cells).collect::<Vec<Line>>()
        };
        let heading = |(at, heading)| if at == 0 { Line::raw(heading) } else { Line::raw(heading).right_aligned() };
        let rows: Vec<_> = self.servers.iter().zip(&self.histories).map(row).collect();
        let width = |at: usize| rows.iter().map(|row| row[at].width()).fold(HEADINGS[at].len(), usize::max);
        let widths: Vec<_> = (0..HEADINGS.len()).map(|at| Constraint::Min(width(at).min(60) as u16)).collect();
        let header = Row::new(HEADINGS.into_iter().enumerate().map(heading)).bold();
        Table::new(rows.into_iter().map(Row::new), widths).header(header).block(panel("Servers"))
    }

    /// A curve for each run of known values.
    fn curves(&self, value: fn(&Point) -> Option<f64>) -> Vec<(Color, Vec<(f64, f64)>)> {
        let mut curves = Vec::new();
        for (history, color) in self.histories.iter().zip(COLORS.into_iter().cycle()) {
            let shown = history.points.iter().filter(|point| point.at_s >= self.now_s - self.window_s);
            let points: Vec<_> = shown.map(|point| Some((point.at_s - self.now_s, value(point)?))).collect();
            curves.extend(points.split(Option::is_none).map(|run| (color, run.iter().flatten().copied().collect())));
        }
        curves
    }

    fn plot<'a>(&self, title: &str, curves: &'a [(Color, Vec<(f64, f64)>)], label: fn(f64) -> String) -> Chart<'a> {
        let top = round_up(curves.iter().flat_map(|(_, points)| points).map(|point| point.1).fold(0.0, f64::max));
        let curve = |(color, points): &'a (Color, Vec<_>)| {
            Dataset::default().marker(Marker::Braille).graph_type(GraphType::Line).fg(*color).data(points)
        };
        let times = [format!("-{}", text::span(Some((self.window_s * 1e3) as u64))), "now".into()];
        Chart::new(curves.iter().map(curve).collect())
            .x_axis(Axis::default().bounds([-self.window_s, 0.0]).labels(times))
            .y_axis(Axis::default().bounds([0.0, top]).labels(["0".into(), label(top / 2.0), label(top)]))
            .block(panel(title))
    }

    fn problems(&self) -> Vec<Line<'static>> {
        let all = self.servers.iter().flat_map(|server| server.problems.iter().map(move |problem| (server, problem)));
        let lines = all.skip(self.first_problem).flat_map(|(server, problem)| {
            [
                Line::from_iter([self.name(&server.address), ": ".into(), problem.what.red().bold()]),
                Line::from_iter(["  Cause: ".bold(), span(&problem.cause)]),
                Line::from_iter(["  Next: ".bold(), problem.next_step.into()]),
            ]
        });
        lines.collect()
    }
}

#[cfg(test)]
mod tests {
    use ratatui::Terminal;
    use ratatui::backend::TestBackend;

    use super::super::advice;
    use super::super::model::{Channel, Facts, Receiver};
    use super::*;

    fn drawn(width: u16, height: u16) -> String {
        let (source, receiver) = ("east\x1b[2J:1".into(), Receiver::Silent);
        let channel = Channel { source, receiver, applier_running: true, lag_ms: Some(7000), ..Channel::default() };
        let facts = Facts { server_uuid: "w".into(), channel: Some(channel), ..Facts::default() };
        let problems = advice::problems(&facts);
        let server = Server { address: "west:1".into(), reachable: true, facts: Some(facts), problems };
        let mut history = History::default();
        [1.0, 2.0].into_iter().for_each(|at_s| history.add(at_s, &server, &server));
        let mut screen =
            Screen { servers: vec![server], histories: vec![history], now_s: 2.0, window_s: 10.0, first_problem: 9 };
        let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
        let frame = terminal.draw(|frame| screen.draw(frame)).unwrap();
        frame.buffer.content.iter().map(|cell| cell.symbol()).collect()
    }

    #[test]
    fn a_silent_link_shows_with_its_lag_and_the_next_step() {
        let screen = drawn(80, 24);
        for expected in [r"east\u{1b}[2J:1", "LINK SILENT, lag 7.0 s", "10.0 s", "Next: Check the source"] {
            assert!(screen.contains(expected), "{expected} is not in {screen}");
        }
    }

    #[test]
    fn any_size_is_filled() {
        for (width, height) in [(0, 0), (1, 1), (3, 40), (12, 12), (200, 3)] {
            assert_eq!(drawn(width, height).chars().count(), usize::from(width * height));
        }
    }
}
