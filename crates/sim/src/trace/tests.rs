use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;

use super::*;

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
