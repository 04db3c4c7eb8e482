//! What the live view remembers of one server: the last look, and the points of its plots.

use std::collections::VecDeque;

use super::model::Server;

/// How many intervals a plot spans.
pub const WINDOW_LOOKS: usize = 120;

/// What was not known at the time is `None`, and a gap in the plot.
#[derive(Clone, Copy, Default)]
pub struct Point {
    /// Since the view began.
    pub at_s: f64,
    pub statements_per_s: Option<f64>,
    /// Rows logged, or rows applied if those are more.
    pub rows_per_s: Option<f64>,
    pub lag_ms: Option<f64>,
}

#[derive(Default)]
pub struct History {
    pub points: VecDeque<Point>,
}

impl History {
    pub fn last(&self) -> Point {
        self.points.back().copied().unwrap_or_default()
    }

    pub fn add(&mut self, at_s: f64, before: &Server, now: &Server) {
        let elapsed_s = at_s - self.last().at_s;
        // A count that fell is a restart.
        let rate =
            |count: fn(&Server) -> Option<u64>| Some(count(now)?.checked_sub(count(before)?)? as f64 / elapsed_s);
        let rows = [rate(|it| it.facts.as_ref()?.rows_logged), rate(|it| it.channel()?.rows_applied)];
        let point = Point {
            at_s,
            statements_per_s: rate(|it| Some(it.facts.as_ref()?.statements)),
            rows_per_s: rows.into_iter().flatten().reduce(f64::max),
            lag_ms: now.channel().and_then(|channel| channel.lag_ms).map(|ms| ms as f64),
        };
        if self.points.len() > WINDOW_LOOKS {
            self.points.pop_front();
        }
        self.points.push_back(point);
    }
}
