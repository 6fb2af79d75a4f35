//! A plan as one page that needs nothing else.

use askama::Template;

use super::heat_map::{Drawing, ROWS};
use super::plan::Plan;
use super::spell::{cores, count, figure, gibibytes, hot_node_hours, span};
use super::steps::Step;

#[derive(Template)]
#[template(path = "plan.html")]
struct Page<'a> {
    plan: &'a Plan,
    style: &'static str,
    headline: String,
    lead: String,
    cards: [Card; 3],
    nodes_per_row: usize,
    /// The height of a row of a heat map, in pixels.
    row_height: usize,
    days: [&'a str; 2],
    learnt: String,
    judged: String,
    charts: [Chart; 2],
    steps: Vec<Step>,
}

struct Card {
    title: &'static str,
    meaning: &'static str,
    is_advised: bool,
    nodes: String,
    hot_hours: String,
    hot_unit: &'static str,
    cost: Option<String>,
    columns: usize,
    drawing: Drawing,
}

struct Chart {
    title: &'static str,
    bars: Vec<Bar>,
}

struct Bar {
    label: &'static str,
    class: &'static str,
    percent: f64,
    amount: String,
}

impl Plan {
    /// The report for people, with no script and no request to anywhere.
    pub fn html(&self) -> String {
        let most =
            self.outcomes().iter().map(|(_, outcome)| outcome.heat_map.len()).max().unwrap_or(0).max(1);
        let nodes_per_row = most.div_ceil(ROWS);
        let mut meanings =
            ["As measured", "By real load, with today's requests", "With requests set from use"].into_iter();
        let cards = self.outcomes().map(|(title, outcome)| Card {
            title,
            meaning: meanings.next().unwrap_or_default(),
            is_advised: self.advised().is_some_and(|(advised, _)| std::ptr::eq(advised, outcome)),
            nodes: count(outcome.nodes, "node"),
            hot_hours: figure(outcome.hot_node_hours),
            hot_unit: hot_node_hours(outcome.hot_node_hours),
            cost: outcome.monthly_cost.map(|cost| self.money(cost)),
            columns: outcome.heat_map.columns,
            drawing: outcome.heat_map.draw(nodes_per_row),
        });
        let mut sentences = self.conclude().into_iter();
        let page = Page {
            plan: self,
            style: plimsoll_sim::STYLE,
            headline: sentences.next().unwrap_or_default(),
            lead: sentences.collect::<Vec<_>>().join(" "),
            cards,
            nodes_per_row,
            row_height: (200 / most.div_ceil(nodes_per_row)).clamp(2, 12),
            days: [&self.history.asked.from, &self.history.asked.until]
                .map(|time| time.split('T').next().unwrap_or_default()),
            learnt: span(self.history.learnt_hours),
            judged: span(self.history.judged_hours),
            charts: [self.chart("CPU", 0, cores), self.chart("Memory", 1, gibibytes)],
            steps: self.steps(),
        };
        page.to_string()
    }

    fn chart(&self, title: &'static str, resource: usize, spell: fn(f64) -> String) -> Chart {
        let bars = [
            ("Paid for today", "paid", self.today.allocatable),
            ("Requested today", "requested", self.today.requested),
            ("Used at the peak", "used", self.used.peak),
            ("Used on average", "used", self.used.mean),
            ("Requested once sized", "requested", self.sized.requested),
            ("Paid for once sized", "paid", self.sized.allocatable),
        ];
        let bars = bars.map(|(label, class, amount)| (label, class, amount.pair()[resource]));
        let most = bars.iter().map(|(.., amount)| *amount).fold(1.0, f64::max);
        let bar = |(label, class, amount)| Bar {
            label,
            class,
            percent: 100.0 * amount / most,
            amount: spell(amount),
        };
        Chart { title, bars: bars.map(bar).into() }
    }
}
