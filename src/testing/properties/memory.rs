//! Random specs over random shapes of log keep to the memory budget, by a count of their allocations, and give the
//! hash that they give with memory to spare.

use std::fs::File;
use std::path::Path;

use proptest::prelude::*;
use proptest::sample::{select, subsequence};

use crate::base::progress::Silent;
use crate::job::build::Destination;
use crate::matrix::{Format, Matrix, arrow};
use crate::series::memory_pool::MemoryPool;
use crate::testing::allocations::Account;
use crate::testing::{open, seeded};
use crate::time::{DAY, SECOND};
use crate::value::key::mix;
use crate::value::{Column, Type, Value};
use crate::workflow::Request;

const BUDGET: usize = 8 << 20;
/// For what does not shrink with the budget: blocks of text and of narrow columns, and the buffers of files.
const ALLOWANCE: usize = 16 << 20;
/// About what a log's strings take.
const LOG_BYTES: usize = 36 << 20;

const FOLDS: [&str; 7] = [
    "last(s) AS a",
    "first(s) AS b",
    "max(s) AS c",
    "last_k(word, 40) AS d",
    "stddev(x) AS e",
    "last_k(s, 2) AS f",
    "count(DISTINCT word) AS g",
];
const FUNCTIONS: [&str; 4] = ["s", "lpad(word, 1000, '-') AS padded", "length(s || s) AS size", "x / 2 AS half"];

#[derive(Clone, Copy, Debug)]
enum Times {
    InOrder,
    Shuffled,
    ThreeDays,
    Corrected,
}

#[derive(Clone, Copy, Debug)]
enum Storage {
    Csv,
    /// With so many rows in a group.
    Parquet(usize),
}

#[derive(Clone, Debug)]
struct Case {
    text_bytes: usize,
    /// Only so many tenths of the rows, all together, have the long strings. Theirs are the longer for it.
    tenths_with_text: usize,
    keys: u64,
    times: Times,
    storage: Storage,
    stream: &'static str,
    window: &'static str,
    folds: Vec<&'static str>,
    functions: Vec<&'static str>,
    output: &'static str,
}

fn cases() -> impl Strategy<Value = Case> {
    let times = select(&[Times::InOrder, Times::Shuffled, Times::ThreeDays, Times::Corrected][..]);
    let storage = select(&[Storage::Csv, Storage::Parquet(100), Storage::Parquet(5000)][..]);
    let log = (select(&[600, 4000, 20_000][..]), select(&[1, 10, 10][..]), select(&[1, 3, 500][..]), times, storage);
    let stream = select(&["", "", ", where = 'x < 900'", ", distinct = ['k', 'x']"][..]);
    let window = select(&["all", "1d", "last5"][..]);
    let entries = (subsequence(&FOLDS[..], 1..=2), subsequence(&FUNCTIONS[..], 0..=1));
    (log, stream, window, entries, select(&["m.parquet", "m.csv", "m.arrow"][..])).prop_map(
        |((text_bytes, tenths_with_text, keys, times, storage), stream, window, (folds, functions), output)| Case {
            text_bytes,
            tenths_with_text,
            keys,
            times,
            storage,
            stream,
            window,
            folds,
            functions,
            output,
        },
    )
}

impl Case {
    fn log(&self) -> Matrix {
        let rows = LOG_BYTES / self.text_bytes;
        let column = |ty: Type, value: &dyn Fn(usize, u64) -> Value| {
            Column::from_values(ty, (0..rows).map(|row| value(row, mix(row as u64 + 1)))).into()
        };
        let time = |row: usize, random: u64| match self.times {
            Times::InOrder => row as i64 * 100 * SECOND,
            Times::Shuffled => (random >> 40) as i64 * SECOND,
            Times::ThreeDays => (3 * row / rows) as i64 * DAY,
            Times::Corrected => row as i64 / 2 * 100 * SECOND,
        };
        let text = |row: usize, random: u64| {
            let bytes =
                if 10 * row / rows < self.tenths_with_text { self.text_bytes * 10 / self.tenths_with_text } else { 0 };
            Value::text(&format!("{random}{}", "x".repeat(bytes)))
        };
        let known = |row, random: u64| time(row, random) + (random >> 42) as i64 * SECOND;
        let columns = vec![
            column(Type::Time, &|row, random| Value::Time(time(row, random))),
            column(Type::Time, &|row, random| Value::Time(known(row, random))),
            column(Type::Int, &|row, _| Value::Int(row as i64 / 2)),
            column(Type::Int, &|_, random| Value::Int((random % self.keys) as i64)),
            column(Type::Int, &|_, random| Value::Int((random >> 8) as i64 % 1000)),
            column(Type::Text, &|_, random| Value::text(&format!("w{}", (random >> 20) % 50))),
            column(Type::Text, &text),
        ];
        Matrix { names: ["t", "got", "id", "k", "x", "word", "s"].map(String::from).into(), columns }
    }

    fn write_log(&self, path: &Path) {
        let log = self.log();
        let file = File::create(path).unwrap();
        let Storage::Parquet(group_rows) = self.storage else {
            log.hashing().write(Format::Csv { verbatim: true }, file, &Silent).unwrap();
            return;
        };
        let properties = parquet::file::properties::WriterProperties::builder().set_write_batch_size(4).build();
        let schema = std::sync::Arc::new(arrow::schema(&log));
        let mut writer = parquet::arrow::ArrowWriter::try_new(file, schema.clone(), Some(properties)).unwrap();
        for start in (0..log.rows()).step_by(group_rows) {
            let arrays =
                log.columns.iter().map(|series| arrow::array(&series.slice(start..log.rows().min(start + group_rows))));
            writer.write(&arrow_array::RecordBatch::try_new(schema.clone(), arrays.collect()).unwrap()).unwrap();
            writer.flush().unwrap();
        }
        writer.close().unwrap();
    }

    fn spec(&self, path: &str) -> String {
        let is_corrected = matches!(self.times, Times::Corrected);
        let timing = if is_corrected { ", known_at = 'got', id = 'id', versions = true" } else { "" };
        let stream = if is_corrected && self.stream.contains("distinct") { "" } else { self.stream };
        let select = [&["f.*"], &self.functions[..]].concat();
        format!(
            "sources.e = {{ path = '{path}', time = 't'{timing} }}
            events.some = {{ from = 'e'{stream} }}
            features.f = {{ from = 'e', key = 'k', windows = '{}', select = {:?} }}
            matrix = {{ from = 'some', select = {select:?} }}",
            self.window, self.folds
        )
    }
}

proptest! {
    #![proptest_config(ProptestConfig { max_shrink_iters: 0, ..seeded(10) })]

    #[test]
    fn a_build_keeps_to_its_budget_on_any_shape_of_log(case in cases()) {
        let folder = tempfile::tempdir().unwrap();
        let log = if let Storage::Csv = case.storage { "e.csv" } else { "e.parquet" };
        case.write_log(&folder.path().join(log));
        let job = open(folder.path(), &case.spec(log), &[], Request::default());

        let account = Account::open();
        let pool = MemoryPool::new(BUDGET, None).without_floor().pool_with(2, || account.join());
        let built = pool.build().unwrap().install(|| {
            let to = Destination::File { path: &folder.path().join(case.output), force: true };
            job.build(None, to, false, &Silent, &mut Vec::new())
        });
        prop_assert!(account.peak() <= BUDGET + ALLOWANCE, "it took {} MiB", account.peak() >> 20);

        let mut logs = job.read(|reader| reader.read(&Silent), &mut Vec::new());
        let with_memory_to_spare = job.fold(&job.plan(&logs).unwrap(), &mut logs, &Silent).unwrap();
        prop_assert_eq!(built.unwrap().manifest.hash, with_memory_to_spare.matrix.hashes().matrix.to_string());
    }
}
