//! A key that is too large to load gives the values that it gives with memory to spare.

use crate::base::diagnostic::Result;
use crate::base::progress::Silent;
use crate::series::memory_pool::MemoryPool;
use crate::testing::open;
use crate::workflow::Request;

/// The hash of some folds over all of a log, as one key. With a grain it is too large to load.
fn hash_of_one_key(log: &str, timing: &str, windows: &str, select: &[&str], grain: Option<usize>) -> Result<String> {
    let spec = format!(
        "sources.e = {{ path = 'e.csv', time = 't', {timing} }}
        features.f = {{ from = 'e', windows = {windows}, select = {select:?} }}
        matrix = {{ from = 'e', where = 'y < 3', select = 'f.*' }}"
    );
    MemoryPool::new(0, None).with_grain(grain).pool(2).build().unwrap().install(|| {
        let folder = tempfile::tempdir().unwrap();
        let job = open(folder.path(), &spec, &[("e.csv", log)], Request::default());
        let mut logs = job.read(|reader| reader.read(&Silent), &mut Vec::new());
        Ok(job.fold(&job.plan(&logs).unwrap(), &mut logs, &Silent)?.matrix.hashes().matrix.to_string())
    })
}

/// 600 rows, of which so many share each time. Two share each `id`.
fn log_of_one_key(tied: i64) -> String {
    let line = |row: i64| {
        format!("{},{},{},{}\n", 1_735_689_600 + 60 * (row / tied), row as f64 / 7.0, row * row % 11, row / 2)
    };
    format!("t,x,y,id\n{}", (0..600).map(line).collect::<String>())
}

#[test]
fn one_key_too_large_to_load_gives_the_same_values_or_a_refusal_by_name() {
    let log = log_of_one_key(1);
    let late = "known_at = \"t + y * interval '9min'\"";
    let small =
        ["stddev(x) AS a", "median(y) AS b", "first(x) AS c", "max(x) AS d", "approx_quantile(x + 900, 0.3) AS e"];
    let hash = |grain| hash_of_one_key(&log, late, "['all', '7h', 'last20']", &small, grain).unwrap();
    assert_eq!(hash(Some(4)), hash(None));
    let refusal = hash_of_one_key(&log, late, "'all'", &["sum(x) AS a", "median(x) AS m"], Some(4));
    let refusal = refusal.unwrap_err().0.remove(0);
    assert!(refusal.message.contains("`median(x)`") && refusal.help[0].contains("approx_quantile"));
}

#[test]
fn states_that_fit_only_one_at_a_time_are_answered_so() {
    let late = "known_at = \"t + y * interval '9min'\"";
    let select = ["median(id % 50) AS a", "mode(id % 51) AS b", "count(DISTINCT id % 52) AS c", "median(id % 53) AS d"];
    let hash = |grain| hash_of_one_key(&log_of_one_key(1), late, "'all'", &select, grain).unwrap();
    assert_eq!(hash(Some(4)), hash(None));
}

#[test]
fn so_does_one_whose_rows_are_corrected_long_after_their_time() {
    let timing = "known_at = \"t + (id * 37 + y * 50) % 400 * interval '1min'\", id = 'id', versions = true";
    let select = ["sum(x) AS a", "max(x) AS b", "last(x) AS c", "mode(y) AS d"];
    let hash = |grain| hash_of_one_key(&log_of_one_key(2), timing, "['all', '3h']", &select, grain).unwrap();
    assert_eq!(hash(Some(6)), hash(None));
}

#[test]
fn more_states_than_share_a_split_each_get_their_own_answers() {
    let late = "known_at = \"t + id * 37 % 400 * interval '1min'\"";
    let select = ["max(id % k) AS a FOR k IN (5, 7, 11, 13, 17, 19, 23, 29, 31, 37)", "sum(x) AS b", "avg(x) AS c"];
    let hash = |grain| hash_of_one_key(&log_of_one_key(1), late, "'5h'", &select, grain).unwrap();
    assert_eq!(hash(Some(6)), hash(None));
}

#[test]
fn last_n_loads_only_its_own_of_the_rows_that_tie() {
    let hash = |grain| hash_of_one_key(&log_of_one_key(200), "planned = false", "'last5'", &["sum(x) AS a"], grain);
    assert_eq!(hash(Some(4)).unwrap(), hash(None).unwrap());
}
