//! A report as one page that needs nothing else.

use std::fmt::Write;

use plotters::prelude::*;

use crate::{Report, Run, Standing};

const STYLE: &str = "body{font:15px/1.5 system-ui,sans-serif;max-width:60rem;margin:2rem auto;padding:0 1rem;color:#222}\
    table{border-collapse:collapse}td,th{padding:.2rem .8rem;text-align:right;border-bottom:1px solid #ddd}\
    td:first-child,th:first-child{text-align:left}svg{max-width:100%;height:auto}\
    .key{display:inline-block;margin:0 1rem .3rem 0;padding-left:.4rem;border-left:1.2rem solid}";
const METHOD: &str = "Balance is the standard deviation over nodes of 50 cpu + 40 memory + 10 disk. The ratio is to \
    the first contender. A replica is stacked by node if another of its application was there first, and by zone if \
    it would have to change zones for them to be even. crane and Koordinator are models of their published rules and \
    delays, and not the programs themselves.";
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

impl Report {
    /// The tables, and plots of the first seed.
    pub fn html(&self) -> String {
        let mut page = format!(
            "<!doctype html>\n<html lang=\"en\"><meta charset=\"utf-8\"><title>Plimsoll simulation</title>\
             <style>{STYLE}</style>\n<h1>Plimsoll simulation</h1><p>{}</p><p>{METHOD}</p>\n",
            escape(&self.scenario)
        );
        for (title, rows) in self.tables() {
            let _ = write!(page, "<h2>{}</h2><table>", escape(&title));
            for (index, row) in rows.iter().enumerate() {
                let tag = if index == 0 { "th" } else { "td" };
                page.push_str("\n<tr>");
                page.extend(row.iter().map(|cell| format!("<{tag}>{}</{tag}>", escape(cell))));
            }
            page.push_str("</table>\n");
        }
        page += &self.figure("Balance over time", ["Hours", "Balance"], |run| run.timeline.clone());
        page + &self.figure(
            "Each node's mean load",
            ["Nodes, from the idlest to the busiest", "Load"],
            |run| {
                let mut loads = run.loads.clone();
                loads.sort_by(f64::total_cmp);
                (1..).map(f64::from).zip(loads).collect()
            },
        )
    }

    fn figure(&self, title: &str, axes: [&str; 2], line: impl Fn(&Run) -> Vec<(f64, f64)>) -> String {
        let mut html = format!("<h2>{title}, for the first seed</h2>\n");
        for (Standing { name, .. }, RGBColor(red, green, blue)) in
            self.contenders.iter().zip(COLOURS.iter().cycle())
        {
            let _ = write!(
                html,
                "<span class=key style=\"border-color:rgb({red},{green},{blue})\">{}</span>",
                escape(name)
            );
        }
        let lines: Vec<_> =
            self.contenders.iter().map(|it| it.runs.first().map(&line).unwrap_or_default()).collect();
        let mut svg = String::new();
        match plot(&mut svg, axes, &lines) {
            Ok(()) => html + &svg,
            Err(error) => format!("{html}<p>It could not be drawn: {}</p>", escape(&error.to_string())),
        }
    }
}

fn plot(
    svg: &mut String,
    [x, y]: [&str; 2],
    lines: &[Vec<(f64, f64)>],
) -> Result<(), DrawingAreaErrorKind<std::io::Error>> {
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
    mesh.x_desc(x).y_desc(y).draw()?;
    for (line, colour) in lines.iter().zip(COLOURS.iter().cycle()) {
        chart.draw_series(LineSeries::new(line.iter().copied(), colour.stroke_width(2)))?;
    }
    area.present()
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
