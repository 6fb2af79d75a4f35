//! A report as one page that needs nothing else.

use askama::Template;
use plotters::prelude::*;

use crate::{Report, Run};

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
    /// The tables, and plots of the first seed.
    pub fn html(&self) -> String {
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
        Page { scenario: &self.scenario, tables: self.tables(), keys, figures }.to_string()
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
