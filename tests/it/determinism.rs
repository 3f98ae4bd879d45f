//! One matrix has one hash, however its logs are stored and however it is built.

use std::fmt::Write as _;
use std::io::Write as _;

use crate::project::Project;

const HEADER: &str = "ts,card,note,amount\n";

const SPEC: &str = r#"
sources.e = { path = "e.csv", time = "ts" }
features.card = { from = "e", key = "card", windows = ["1h", "last3"], select = ["stddev(amount) AS s", "last(note) AS n"] }
features.all = { from = "e", windows = "1d", select = ["sum(amount) AS total"] }
matrix = { from = "e", ids = "card", select = ["card.*", "all.*"] }
"#;

/// More rows than a block of the hash and more bytes than a block of the reader, with line breaks in quoted cells.
fn records() -> Vec<String> {
    let record = |row: u64| {
        let noise = row.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 20;
        let mut record = format!("{},c{},", 1_735_689_600 + row / 2 * 7, noise % 997 % (1 + noise % 31 * 30));
        write!(record, "\"line {}\nand, \"\"more\"\"\",{}.{:02}\n", noise % 13, noise % 5000, noise % 100).unwrap();
        record
    };
    (0..70_000).map(record).collect()
}

#[test]
fn threads_formats_and_the_cut_into_files_change_no_bit() {
    let records = records();
    let whole = format!("{HEADER}{}", records.concat());
    let project = Project::new([("spec.toml", SPEC), ("e.csv", &*whole)]);
    for (number, part) in records.chunks(records.len().div_ceil(12)).enumerate() {
        project.write(format!("parts/{number}.csv"), format!("{HEADER}{}", part.concat()));
    }
    let mut zipped = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    zipped.write_all(whole.as_bytes()).unwrap();
    project.write("e.csv.gz", zipped.finish().unwrap());
    project.write("e.csv.zst", zstd::encode_all(whole.as_bytes(), 1).unwrap());

    let hash = project.hash("one.csv", &["--threads", "1"]);
    assert_eq!(project.json("one.csv.manifest.json")["rows"], 70_000);
    for (out, threads, path) in [("a.parquet", "2", "parts"), ("b.arrow", "7", "e.csv.gz"), ("c.csv", "7", "e.csv.zst")]
    {
        assert_eq!(
            project.hash(out, &["--threads", threads, "--set", &format!("sources.e.path={path}")]),
            hash,
            "{path}"
        );
    }
    assert!(project.read("one.csv") == project.read("c.csv"));
}

#[test]
fn two_builds_in_two_places_write_the_same_bytes() {
    let build = |threads| {
        let project = Project::with_fixtures();
        let spec = project.path("fixtures/payments/spec.toml");
        project.run(&["build", spec.to_str().unwrap(), "-o", "m.parquet", "--threads", threads]).succeeded();
        ["m.parquet", "m.parquet.manifest.json"].map(|name| std::fs::read(project.path(name)).unwrap())
    };
    assert!(build("1") == build("7"));
}

#[test]
fn a_matrix_read_back_as_a_log_keeps_its_hash() {
    let spec = "sources.e = { path = 'e.csv', time = 'event_time' }\nmatrix = { from = 'e', select = ['n', 'x', 's', 'b', 'd'] }";
    let log = "event_time,n,x,s,b,d\n2025-01-01T00:00:00.000001Z,-9223372036854775808,5e-324,é,true,0001-01-01\n2025-01-02T00:00Z,,-inf,,,\n";
    let project = Project::new([("spec.toml", spec), ("e.csv", log)]);
    for out in ["m.csv", "m.parquet", "m.arrow"] {
        assert_eq!(
            project.hash(out, &[]),
            project.hash("again.csv", &["--set", &format!("sources.e.path={out}")]),
            "{out}"
        );
    }
}
