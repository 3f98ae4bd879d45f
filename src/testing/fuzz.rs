//! What the targets in `fuzz` run. Each takes any bytes, and panics only on a bug. The tests run them on their seeds.

use std::path::Path;
use std::{fs, io};

use crate::base::diagnostic::{Result, Span};
use crate::base::progress::Silent;
use crate::engine::Settings;
use crate::job::build::{Built, Destination};
use crate::job::init;
use crate::report;
use crate::spec::document::{self, Base, Content};
use crate::time::duration::{Calendar, Duration};
use crate::time::strftime::Format;
use crate::time::{self, Zone, iso, spelling};
use crate::workflow::{Job, Request};

const LOG: &str = "\
t,known,id,k,x,n,b,d
2025-03-30T00:30:00Z,2025-03-30T02:00:00Z,1,a,1.5,9223372036854775807,true,2025-01-31
2025-03-30T01:00:00Z,2025-03-30T01:00:00Z,2,é,-inf,-3,false,0001-01-01
2025-03-31T01:00:00Z,2025-04-02T00:00:00Z,3,a,,0,,9999-12-31
";

/// Builds a spec whose every source reads one file, whatever its `path` says, and renders all that it has to say.
fn build(spec: &str, file: &Path) -> Result<Built> {
    let mut warnings = Vec::new();
    let mut run = || {
        let mut tree = document::parse(&Span::whole("spec.toml", spec), &Base::WorkingDirectory)?;
        let kinds = tree.entries().iter_mut().filter(|kind| kind.key == "sources" || kind.key == "tables");
        let keys = kinds.flat_map(|kind| kind.node.entries()).flat_map(|source| source.node.entries());
        keys.filter(|key| key.key == "path")
            .for_each(|key| key.node.content = Content::Text(file.display().to_string()));
        let request = Request { settings: Settings { most_rows: 1000, ..Settings::default() }, ..Request::default() };
        Job::new(tree, Vec::new(), &request)?.build(
            None,
            Destination::Stream(&mut io::sink()),
            false,
            &Silent,
            &mut warnings,
        )
    };
    let built = run().inspect_err(|error| drop(report::diagnostic::errors(&error.0)));
    report::diagnostic::warnings(&warnings);
    built
}

fn with_file(name: &str, content: &[u8], run: impl FnOnce(&Path)) {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join(name), content).unwrap();
    run(&folder.path().join(name));
}

pub fn spec(bytes: &[u8]) {
    with_file("e.csv", LOG.as_bytes(), |file| drop(build(&String::from_utf8_lossy(bytes), file)));
}

/// The text stands once over a row and once around folds.
pub fn expression(bytes: &[u8]) {
    let entry = serde_json::Value::from(format!("{} AS y", String::from_utf8_lossy(bytes)));
    let start = "timezone = 'Europe/Oslo'\nsources.e = { path = '', time = 't' }\nfeatures.f = { from = 'e', key = 'k'";
    spec(format!("{start}, select = 'last(x) AS v' }}\nmatrix = {{ from = 'e', select = {entry} }}").as_bytes());
    spec(format!("{start}, select = {entry} }}\nmatrix = {{ from = 'e', select = 'f.*' }}").as_bytes());
}

pub fn duration(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    assert!(Duration::parse_interval(&text).ok().is_none_or(|micros| micros >= 0));
    let Ok(duration) = Duration::parse(&text) else { return };
    assert_eq!(Duration::parse(&duration.to_string()), Ok(duration));
    for instant in [*time::RANGE.start(), 0, *time::RANGE.end()] {
        for calendar in [false, true].map(|is_dated| Calendar { zone: Zone::named("Pacific/Apia"), is_dated }) {
            assert!(duration.before(instant, calendar) <= instant && instant <= duration.after(instant, calendar));
        }
    }
}

pub fn time(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let stated = text.split_once('\n').and_then(|(format, text)| Format::new(format).ok()?.parse(text, Zone::UTC));
    let spelled = spelling::COMMON.iter().map(|format| format.parse(&text, Zone::UTC));
    let formatted = spelled.chain([stated]).map(|written| written.map(|written| written.stamp));
    for stamp in [iso::parse(bytes), iso::parse_epoch(bytes, None)].into_iter().chain(formatted).flatten() {
        let instant = stamp.instant(Zone::UTC);
        assert_eq!(iso::parse(time::show(instant).as_bytes()).map(|stamp| stamp.micros), Some(instant));
        stamp.locate(Zone::named("America/Sao_Paulo"));
    }
}

/// Whatever `init` drafts for a file must build, and account for every row.
fn log(name: &str, bytes: &[u8]) {
    with_file(name, bytes, |file| {
        let logs = vec![file.display().to_string()];
        let options = init::Options { logs, settings: Vec::new(), wanted: init::Wanted::Features, output: None };
        let Ok(draft) = init::draft(&options, &Silent, &mut Vec::new()) else { return };
        let built = build(&draft, file).unwrap_or_else(|error| panic!("{error}\n{draft}"));
        assert_eq!(built.manifest.inputs[0].kept, built.manifest.rows);
    });
}

pub fn csv(bytes: &[u8]) {
    log("e.csv", bytes);
}

pub fn jsonl(bytes: &[u8]) {
    log("e.jsonl", bytes);
}

#[test]
fn every_seed_runs() {
    let targets = [
        ("spec", spec as fn(&[u8])),
        ("expression", expression),
        ("duration", duration),
        ("time", time),
        ("csv", csv),
        ("jsonl", jsonl),
    ];
    for (name, target) in targets {
        let seeds = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("fuzz/seeds").join(name)).unwrap();
        assert!(seeds.map(|seed| target(&fs::read(seed.unwrap().path()).unwrap())).count() > 0, "{name}");
    }
}
