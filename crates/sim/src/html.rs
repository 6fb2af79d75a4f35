//! A report as one page that needs nothing else.

use askama::Template;
use plotters::prelude::*;

use crate::contenders::{ADAPTIVE, REQUESTS_ONLY};
use crate::{Figures, Report, Run};

/// The style sheet that all of Plimsoll's reports share.
pub const STYLE: &str = include_str!("../templates/style.css");

/// Okabe and Ito's palette, which the colour-blind can tell apart.
const COLOURS: [RGBColor; 8] = [
    RGBColor(153, 153, 153),
    RGBColor(230, 159, 0),
    RGBColor(204, 121, 167),
    RGBColor(213, 94, 0),
    RGBColor(86, 180, 233),
    RGBColor(0, 114, 178),
    RGBColor(0, 158, 115),
    RGBColor(0, 0, 0),
];

#[derive(Template)]
#[template(path = "report.html")]
struct Page<'a> {
    scenario: &'a str,
    conclusion: String,
    /// The first contender, and the one that the conclusion sets beside it.
    pair: Option<[(String, Figures); 2]>,
    /// Each with its title. The first row is the header.
    tables: Vec<(String, Vec<Vec<String>>)>,
    keys: Vec<(&'a str, RGBColor)>,
    figures: [Figure; 2],
}

struct Figure {
    title: &'static str,
    svg: Result<String, PlotError>,
}

struct Axes {
    x: &'static str,
    y: &'static str,
}

type PlotError = DrawingAreaErrorKind<std::io::Error>;
type Line = Vec<(f64, f64)>;

impl Report {
    /// A conclusion, the tables, and plots of the first seed. It is for readers who know no presets, so `requests only`
    /// is named kube-scheduler, and `adaptive` Plimsoll.
    pub fn html(&self) -> String {
        let mut report = self.clone();
        for contender in &mut report.contenders {
            contender.name = match contender.name.strip_prefix(ADAPTIVE) {
                Some(rest) if rest.is_empty() || rest.starts_with(", ") => format!("Plimsoll{rest}"),
                _ if contender.name == REQUESTS_ONLY => "kube-scheduler".into(),
                _ if contender.name == "classic" => "Plimsoll, classic".into(),
                _ => continue,
            };
        }
        report.page()
    }

    /// The first contender, and Plimsoll with sizing, or else as it is shipped, or else the last.
    fn pair(&self) -> Option<[(String, Figures); 2]> {
        let (first, others) = self.contenders.split_first()?;
        let named = ["Plimsoll, sizing", "Plimsoll"]
            .into_iter()
            .find_map(|name| others.iter().find(|it| it.name == name));
        Some([first, named.or(others.last())?].map(|it| (it.name.clone(), it.mean)))
    }

    fn conclusion(&self) -> String {
        let Some([(other, theirs), (name, ours)]) = self.pair() else {
            return "There is no second contender to compare with.".into();
        };
        let [our_heat, their_heat] = [ours, theirs].map(|it| format!("{:.3}%", 100.0 * it.overloaded));
        if (ours.mean_nodes - theirs.mean_nodes).abs() >= 0.5 {
            format!(
                "{name} needs {:.1} nodes where {other} needs {:.1}, and they are above 90% for {our_heat} of the time, against {their_heat}.",
                ours.mean_nodes, theirs.mean_nodes
            )
        } else if our_heat == their_heat && theirs.balance > 0.0 {
            format!(
                "Under {name}, the nodes' load differs {:.2} times as much as under {other}.",
                ours.balance / theirs.balance
            )
        } else {
            format!(
                "Under {name}, nodes are above 90% for {our_heat} of the time, against {their_heat} under {other}."
            )
        }
    }

    fn page(&self) -> String {
        let sorted_loads = |run: &Run| {
            let mut loads = run.loads.values().map(|(sum, count)| sum / count).collect::<Vec<_>>();
            loads.sort_by(f64::total_cmp);
            (1..).map(f64::from).zip(loads).collect()
        };
        let figures = [
            self.figure("Balance over time", &Axes { x: "Hours", y: "Balance" }, |run| run.timeline.clone()),
            self.figure(
                "Each node's mean load",
                &Axes { x: "Nodes, from the idlest to the busiest", y: "Load" },
                sorted_loads,
            ),
        ];
        let names = self.contenders.iter().map(|contender| contender.name.as_str());
        let keys = names.zip(COLOURS.into_iter().cycle()).collect();
        let (conclusion, pair) = (self.conclusion(), self.pair());
        Page { scenario: &self.scenario, conclusion, pair, tables: self.tables(), keys, figures }.to_string()
    }

    fn figure(&self, title: &'static str, axes: &Axes, line: impl Fn(&Run) -> Line) -> Figure {
        let first_runs = self.contenders.iter().map(|contender| contender.runs.first());
        let lines: Vec<_> = first_runs.map(|run| run.map(&line).unwrap_or_default()).collect();
        let mut svg = String::new();
        Figure { title, svg: plot(&mut svg, axes, &lines).map(|()| svg) }
    }
}

fn plot(svg: &mut String, axes: &Axes, lines: &[Line]) -> Result<(), PlotError> {
    let (width, height) =
        lines.iter().flatten().fold((1.0, 1.0), |(x, y), point| (point.0.max(x), point.1.max(y)));
    let area = SVGBackend::with_string(svg, (920, 360)).into_drawing_area();
    let mut chart = ChartBuilder::on(&area)
        .margin(12)
        .x_label_area_size(45)
        .y_label_area_size(55)
        .build_cartesian_2d(0.0..width, 0.0..height * 1.05)?;
    let mut mesh = chart.configure_mesh();
    mesh.max_light_lines(0).bold_line_style(BLACK.mix(0.08)).label_style(("sans-serif", 16));
    mesh.x_desc(axes.x).y_desc(axes.y).draw()?;
    for (line, colour) in lines.iter().zip(COLOURS.iter().cycle()) {
        chart.draw_series(LineSeries::new(line.iter().copied(), colour.stroke_width(2)))?;
    }
    area.present()
}
