use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;

use super::*;
use crate::scenario::MIB;

const UNITS: Units = Units { cpu: 1000.0, memory: GIB };
const PLAIN: &str = "workload,step,cpu,memory\nweb-1,0,0.25,1.5\nweb-1,2,1.125,2\ndb,1,2,0.5\n";

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn a_missing_step_repeats_the_last() {
    let trace = Trace::parse(PLAIN.as_bytes(), UNITS).unwrap();
    let cpu: Vec<_> = trace.workloads["web-1"].steps.iter().map(|it| it.cpu as i64).collect();
    assert_eq!((cpu, trace.workloads["db"].first_step), (vec![250, 250, 1125], 1));
}

#[test]
fn a_file_is_read_however_it_was_saved() {
    let european = PLAIN.replace(',', ";").replace('.', ",");
    let forms: [Vec<u8>; 10] = [
        european.clone().into(),
        format!("sep=;\r\n{european};;;\r\n").into(),
        format!("\u{feff}{}", PLAIN.replace('\n', "\r\n")).into(),
        PLAIN.replace('\n', "\r").into(),
        format!("\n\n{}", PLAIN.replace('\n', "\n\n,,,\n")).into(),
        PLAIN.replace(',', " , ").trim_end().into(),
        format!("\u{feff}{}", PLAIN.replace(',', "\t")).encode_utf16().flat_map(u16::to_le_bytes).collect(),
        "Memory,CPU,Note,Step,\"Workload\"\n512Mi,2000m,\"a, b\",1,db\n2,1.125,,2.0,web-1\n1.5,\"0,25\",,0,web-1".into(),
        format!("{PLAIN}db,1,2,0.5,\n").into(),
        gzip(PLAIN),
    ];
    for form in forms {
        assert_eq!(Trace::parse(&form, UNITS), Trace::parse(PLAIN.as_bytes(), UNITS), "{form:?}");
    }
}

#[test]
fn an_error_names_the_line_and_the_cause() {
    let with = |row: &str| format!("{PLAIN}\n{row}\n").into_bytes();
    for (file, expected) in [
        (with("db,2,NaN,1"), "line 6: `cpu` is \"NaN\": expected a number"),
        (with("db,2,1,-1"), "line 6: `memory` is \"-1\""),
        (with("Total,3,3.375,4"), "line 6: it is a row of totals"),
        (with("db,2,1"), "line 6: `memory` is empty"),
        (with("db,2,0,5,1"), "line 6: it has 5 cells, and the header 4"),
        (with("db,2,\"1,250\",1"), "line 6: `cpu` is \"1,250\": expected a decimal point"),
        (with("db,1800000000,1,1"), "line 6: `step` is 1800000000: expected a whole number up to"),
        (with("db,1,3,0.5"), "line 6: \"db\" has other figures for step 1"),
        ([PLAIN.as_bytes(), b"caf\xe9,0,1,1"].concat(), "line 5: it is not UTF-8"),
        (b"workload,step,cpu\n".to_vec(), "line 1: there is no column `memory`"),
        (b"workload,step,cpu,memory,CPU\n".to_vec(), "line 1: the header has `cpu` twice"),
        (b"workload,step,cpu,memory\n".to_vec(), "it has no rows"),
        (gzip(PLAIN)[..30].to_vec(), "its gzip is damaged"),
    ] {
        let error = Trace::parse(&file, UNITS).unwrap_err().to_string();
        assert!(error.starts_with(expected), "{error}");
    }
}

#[test]
fn workloads_and_nodes_have_files_of_their_own() {
    let mut trace = Trace::parse(PLAIN.as_bytes(), UNITS).unwrap();
    trace.describe(b"Workload;Job;CPU request;arrival\ndb;store;0,5;3").unwrap();
    let expected = Facts {
        application: Some("store".into()),
        cpu_request: Some(500.0),
        arrival: Some(3),
        ..Facts::default()
    };
    assert_eq!(trace.workloads["db"].facts, expected);
    assert!(trace.describe(b"workload,arrival\ndb,4").unwrap_err().to_string().contains("differ"));
    assert!(trace.describe(b"workload\nbd").unwrap_err().to_string().contains("no workload \"bd\""));

    let nodes = parse_nodes(b"node,cpu,memory,count\nsmall,2,4,2\nlarge,16,64Gi,").unwrap();
    let nodes: Vec<_> =
        nodes.iter().map(|it| (it.name.as_str(), (it.capacity.memory / GIB) as i64)).collect();
    assert_eq!(nodes, [("large", 64), ("small-0", 4), ("small-1", 4)]);
    assert_eq!(parse_nodes(b"cpu,memory,Zone\n2,4, east").unwrap()[0].zone.as_deref(), Some("east"));
    assert_eq!(
        parse_nodes(b"cpu,memory\n0,4").unwrap_err().to_string(),
        "line 2: a node's CPU, memory and disk must be above 0"
    );
}

/// The CPU in millicores and the memory in MiB of a trace's first step.
fn first_use(text: &str, units: Units) -> Result<(i64, i64), String> {
    let trace = Trace::parse(text.as_bytes(), units).map_err(|error| error.to_string())?;
    let used = trace.workloads.values().next().unwrap().steps[0];
    Ok((used.cpu.round() as i64, (used.memory / MIB).round() as i64))
}

#[test]
fn titles_comments_and_rules_are_passed_over() {
    let (header, rows) = PLAIN.split_once('\n').unwrap();
    for form in [
        format!("Use of CPU, by \"workload\",,,\n\n{PLAIN}"),
        format!("Workload\n{}", PLAIN.replace(',', "\t")),
        format!("# Exported: today\n# {header}\n{PLAIN}#db,2,9,9\n# The end; or not"),
        format!("# {PLAIN}"),
        format!("```csv\n{header}\n-,-,-,-\n{rows}```"),
        format!("{PLAIN}\u{feff}{PLAIN}"),
    ] {
        assert_eq!(Trace::parse(form.as_bytes(), UNITS), Trace::parse(PLAIN.as_bytes(), UNITS), "{form}");
    }
    let error = |text: String| Trace::parse(text.as_bytes(), UNITS).unwrap_err().to_string();
    assert!(error(format!("Title\n# a\n{PLAIN}# b\ndb,2,1,")).starts_with("line 8: `memory` is empty"));
    assert!(error("Title\nworkload,step,cpu\n".into()).starts_with("line 2: there is no column `memory`"));
}

#[test]
fn a_unit_may_stand_in_the_cell_or_in_the_header() {
    let percent = Units { cpu: 20.0, memory: 10.0 * MIB };
    for (header, cells, expected) in [
        ("cpu,memory", "20,20", Ok((400, 200))),
        ("cpu,memory", "20%,20 %", Ok((400, 200))),
        ("CPU %,Memory (%)", "20,20%", Ok((400, 200))),
        ("CPU (cores),Memory [GiB]", "2,64", Ok((2000, 65_536))),
        ("\"CPU\n(m)\",memory in MB", "250,1000", Ok((250, 954))),
        ("cpu_milli,memory_mib", "250,2Gi", Ok((250, 2048))),
        ("cpu,memory", "2 cores,64GiB", Ok((2000, 65_536))),
        ("cpu,memory", "250000000n,64 Gi", Ok((250, 65_536))),
        ("cpu,memory", "1e3m,1GB", Ok((1000, 954))),
        ("cpu,memory,cpu (%)", "1,1,50", Ok((20, 10))),
        ("cpu,memory", "500M,1", Err("`cpu` is \"500M\"")),
        ("cpu,memory", "1Gi,1", Err("`cpu` is \"1Gi\"")),
        ("cpu,memory", "1,512m", Err("`memory` is \"512m\"")),
        ("cpu (cores),memory", "20%,1", Err("`cpu` is \"20%\"")),
        ("cpu (MHz),memory", "1,1", Err("the unit of \"cpu (MHz)\" is not known")),
        ("cpu (m),cpu (cores),memory", "1,1,1", Err("the header has `cpu` twice")),
        ("cpu (cores),memory,cpu_request", "1,1,2", Err("`cpu_request` is \"2\": expected its unit")),
    ] {
        match (first_use(&format!("workload,step,{header}\na,0,{cells}"), percent), expected) {
            (Err(error), Err(cause)) => assert!(error.contains(cause), "{error}"),
            (read, _) => assert_eq!(read, expected.map_err(String::from), "{header}: {cells}"),
        }
    }
    let error = first_use("workload,step,cpu,memory\na,0,20%,1", UNITS).unwrap_err();
    assert!(error.contains("what this is a percentage of"), "{error}");
}

#[test]
fn a_number_that_could_be_two_is_read_only_if_the_file_shows_which() {
    let units = Units { cpu: 1000.0, memory: MIB };
    for (delimiter, cpu, memory, expected) in [
        ("\t", "1,200", "1", None),
        ("\t", "1,200", "1.5", Some(1_200_000)),
        ("\t", "1,200", "1,5", Some(1200)),
        ("\t", "1.200", "1", Some(1200)),
        (";", "1,200", "1", Some(1200)),
        (";", "1.200", "1", None),
        (";", "1.200", "0,5", Some(1_200_000)),
        (";", "1.200", "0.5", Some(1200)),
        (";", "1.200,5", "1", Some(1_200_500)),
        (";", "1\u{a0}200,5", "1", Some(1_200_500)),
        (",", "\"1,200.5\"", "1", Some(1_200_500)),
        (",", "\"1,200,000\"", "1", Some(1_200_000_000)),
        (",", "1 20", "1", None),
        (",", "1.2.3", "1", None),
    ] {
        let text =
            [["workload", "step", "cpu", "memory"], ["a", "0", cpu, memory]].map(|row| row.join(delimiter));
        assert_eq!(first_use(&text.join("\n"), units).ok().map(|(cpu, _)| cpu), expected, "{text:?}");
    }
}

#[test]
fn a_column_is_read_or_named() {
    let (mut trace, mut notes) = (Trace::parse(PLAIN.as_bytes(), UNITS).unwrap(), Vec::new());
    trace
        .describe_noting(b"workload,cpu_requests,replicas,pool,zone\ndb,2,3,batch,east", |it| notes.push(it))
        .unwrap();
    assert_eq!(trace.workloads["db"].facts.cpu_request, Some(2000.0));
    assert!(notes[0].starts_with("the column `replicas` is not read"), "{notes:?}");

    let text = b"CPU (cores),RAM,disk (GiB),replicas,Pool,Zone\n8,64GiB,500,2,batch,east";
    let nodes = parse_nodes_noting(text, |note| panic!("{note}")).unwrap();
    let sizes = [nodes[0].capacity.memory, nodes[0].capacity.disk].map(|size| (size / GIB) as i64);
    assert_eq!((nodes.len(), sizes), (2, [64, 500]));
    assert_eq!(trace.without_nodes(&nodes).count(), 0);
    assert_eq!(
        trace.without_nodes(&parse_nodes(b"cpu,memory,pool\n8,32,batch").unwrap()).collect::<Vec<_>>(),
        ["db"]
    );

    parse_nodes_noting(b"cpu,memory\n8,32768", |it| notes.push(it)).unwrap();
    assert!(notes[1].contains("32768 for its GiB"), "{notes:?}");
}

#[test]
fn input_that_explodes_is_refused() {
    let far_apart =
        (0..100).map(|pod| format!("{pod},0,1,1\n{pod},100000,1,1")).collect::<Vec<_>>().join("\n");
    for (file, expected) in [
        (format!("workload,step,cpu,memory{}", ",x".repeat(200_000)).into_bytes(), "it has 200004 columns"),
        (format!("workload,step,cpu,memory\n{far_apart}").into(), "its 200 rows span 10000100 steps"),
        (gzip(&"\n".repeat(1 << 20)).repeat(40), "more than 100 times its size"),
    ] {
        let error = Trace::parse(&file, UNITS).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}
