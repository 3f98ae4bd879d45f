//! Input at a limit is taken, and input past it is refused with the limit's name.

use crate::project::Project;

const SOURCE: &str = "sources.e = { path = 'e.csv', time = 't' }\n";
const LOG: &str = "t,x\n2025-01-01T00:00Z,1\n2025-01-02T00:00Z,2\n";

fn build(rest: &str) -> crate::project::Ran {
    Project::new([("spec.toml", &*format!("{SOURCE}{rest}")), ("e.csv", LOG)]).run(&["build", "spec.toml", "-o", "-"])
}

fn selecting(entry: &str) -> String {
    format!("matrix = {{ from = 'e', select = '{entry} AS y' }}")
}

#[test]
fn the_size_of_a_spec() {
    build(&format!("{}\n#{}", selecting("x"), "-".repeat(16 << 20))).refused(&["16 MiB"]);
}

#[test]
fn the_number_of_columns() {
    let windows: Vec<String> = (1..=201).map(|days| format!("{days}d")).collect();
    let select: Vec<String> = (0..100).map(|number| format!("sum(x + {number}) AS s{number}")).collect();
    let group = format!("features.f = {{ from = 'e', windows = {windows:?}, select = {select:?} }}");
    build(&format!("{group}\nmatrix = {{ from = 'e', select = 'f.*' }}")).refused(&["20,000"]);
}

#[test]
fn the_nesting_of_an_expression() {
    let nested = |depth| selecting(&format!("{}x{}", "abs(".repeat(depth), ")".repeat(depth)));
    assert!(build(&nested(120)).succeeded().stdout.ends_with(",2\n"));
    build(&nested(100_000)).refused(&["128"]);
    build(&selecting(&format!("{}x", "- ".repeat(100_000)))).refused(&["128"]);
}

#[test]
fn the_length_of_a_chain() {
    let chain = |depth: usize| {
        let link = |level| format!("features.f{level} = {{ from = 'e', select = 'count(f{}.n) AS n' }}\n", level - 1);
        let links: String = (1..depth).map(link).collect();
        format!(
            "features.f0 = {{ from = 'e', select = 'count(*) AS n' }}\n{links}{}",
            selecting(&format!("f{}.n", depth - 1))
        )
    };
    assert!(build(&chain(512)).succeeded().stdout.ends_with(",1\n"));
    build(&chain(513)).refused(&["512"]);
    build(&chain(5000)).refused(&["512"]);
}

#[test]
fn the_size_and_depth_of_a_record() {
    let project = Project::new([("spec.toml", &*format!("{SOURCE}{}", selecting("x")))]);
    let long = "7".repeat(17 << 20);
    for record in [format!("2025-01-03T00:00Z,{long}\n"), format!("2025-01-03T00:00Z,\"{long}\"\n")] {
        project.write("e.csv", format!("{LOG}{record}"));
        project.run(&["build", "spec.toml", "-o", "-"]).refused(&["line 4", "16 MiB"]);
    }
    let deep = format!("{}1{}", "{\"a\":".repeat(100_000), "}".repeat(100_000));
    project
        .write("e.jsonl", format!("{{\"t\":\"2025-01-01\",\"x\":1}}\n{{\"t\":\"2025-01-01\",\"x\":1,\"a\":{deep}}}\n"));
    project.run(&["build", "spec.toml", "-o", "-", "--set", "sources.e.path=e.jsonl"]).refused(&["line 2", "64"]);
}

#[test]
fn the_rows_of_a_snapshot_stream() {
    let keys: String = (0..20_000).map(|key| format!("2025-01-01T00:00Z,{key}\n")).collect();
    let ticks = "snapshots.s = { from = 'e', key = 'x', every = 'hour', start = '2025-01-01', end = '2125-01-01' }";
    let spec = format!("{SOURCE}{ticks}\nmatrix = {{ from = 's', ids = 'x' }}");
    let project = Project::new([("spec.toml", &*spec), ("e.csv", &*format!("t,x\n{keys}"))]);
    project.run(&["build", "spec.toml", "-o", "-"]).refused(&["1,000,000,000", "--max-rows"]);
}

#[test]
fn the_ticks_of_a_snapshot_are_counted_before_any_is_made() {
    let ticks = "snapshots.s = { from = 'e', key = 'x', every = 'hour', start = '2025-01-01', end = '9999-01-01' }";
    let project =
        Project::new([("spec.toml", &*format!("{SOURCE}{ticks}\nmatrix = {{ from = 's' }}")), ("e.csv", LOG)]);
    project.run(&["build", "spec.toml", "-o", "-", "--max-rows", "1000"]).refused(&["139,797,240 rows", "1,000"]);
}

#[test]
fn the_keys_of_a_map_in_json_are_read_only_by_name() {
    let line = |row: u32| format!("{{\"t\":\"2025-01-01T00:00Z\",\"x\":1,\"seen\":{{\"page{row}\":{row}}}}}\n");
    let log: String = (0..400).map(line).collect();
    let spec = format!("{}{}", SOURCE.replace("csv", "jsonl"), selecting("seen.page399"));
    let project = Project::new([("spec.toml", &*spec), ("e.jsonl", &*log)]);
    assert!(project.run(&["build", "spec.toml", "-o", "-"]).succeeded().stdout.ends_with(",399\n"));
    let peeked = project.run(&["peek", "spec.toml", "e"]).succeeded();
    assert!(peeked.stderr.contains("that few records have") && !peeked.stdout.contains("page7"));
}
