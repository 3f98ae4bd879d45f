//! A seeded, honest world of payments, in which a test plants one leak.

use serde_json::Value as Json;

use crate::project::Project;

pub const HOUR: i64 = 3600;
pub const DAY: i64 = 24 * HOUR;
pub const START: i64 = 1_735_689_600;

pub struct Payment {
    pub id: u64,
    pub time: i64,
    pub card: u64,
    pub amount: f64,
    pub fraud: bool,
}

impl Payment {
    /// A number from 0 to 1, which is its own for each `salt`.
    pub fn draw(&self, salt: u64) -> f64 {
        let hash = blake3::hash(&[self.id, salt].map(u64::to_le_bytes).concat());
        f64::from(u32::from_le_bytes(*hash.as_bytes().first_chunk().unwrap())) / f64::from(u32::MAX)
    }

    /// True with one chance for fraud, and another for the rest.
    pub fn chance(&self, if_fraud: f64, otherwise: f64) -> bool {
        self.draw(99) < if self.fraud { if_fraud } else { otherwise }
    }
}

/// 4,000 payments in 100 days, of which a tenth are fraud, and more of the large ones.
pub fn payments() -> Vec<Payment> {
    let payment = |id: u64| {
        let blank = Payment { id, time: 0, card: 0, amount: 0.0, fraud: false };
        let size = blank.draw(1);
        let time = START + id as i64 * 2160 + (blank.draw(2) * 2000.0) as i64;
        let card = (blank.draw(3) * 300.0) as u64;
        let amount = (1.0 + size * size * 20_000.0).round() / 100.0;
        Payment { time, card, amount, fraud: blank.draw(4) < 0.03 + 0.14 * size, ..blank }
    };
    (0..4000).map(payment).collect()
}

pub fn stamp(seconds: i64) -> String {
    chrono::DateTime::from_timestamp(seconds, 0).unwrap().format("%Y-%m-%dT%H:%M:%SZ").to_string()
}

const SPEC: &str = r#"
[sources.payments]
path = "payments.csv"
time = "at"
id = "id"
known_later.fraud = "event_time + interval '2d'"

[features.card]
from = "payments"
key = "card"
windows = ["7d"]
select = ["count(*) AS count", "avg(amount) AS mean"]
"#;

pub struct World(pub Project);

impl World {
    /// Each payment gets a column `x`. `select` is added to the honest features, and `more` to the spec.
    pub fn new(x: impl Fn(&Payment) -> String, select: &str, more: &str) -> World {
        let matrix =
            format!("[matrix]\nfrom = 'payments'\nselect = ['amount', 'card.*', {select}]\nlabels = 'fraud'\n");
        let world = World(Project::new([("spec.toml", &*format!("{SPEC}{more}\n{matrix}"))]));
        let line =
            |p: &Payment| Some(format!("{},{},c{},{},{},{}", p.id, stamp(p.time), p.card, p.amount, p.fraud, x(p)));
        world.log("payments.csv", "id,at,card,amount,fraud,x", line)
    }

    /// A second log `e.csv`, of which `select` is a feature by card.
    pub fn with_events(select: &str, keys: &str, line: impl Fn(&Payment) -> Option<String>) -> World {
        let more = format!(
            "[sources.e]\npath = 'e.csv'\ntime = 't'\n[features.e]\nfrom = 'e'\nkey = 'card'\nselect = '{select} AS x'\n{keys}"
        );
        World::new(|_| String::new(), "'e.*'", &more).log("e.csv", "card,t,more", line)
    }

    pub fn log(self, name: &str, header: &str, line: impl Fn(&Payment) -> Option<String>) -> World {
        self.0
            .write(name, format!("{header}\n{}\n", payments().iter().filter_map(line).collect::<Vec<_>>().join("\n")));
        self
    }

    /// The exit status and the report.
    pub fn audit(&self, args: &[&str]) -> (i32, Json) {
        let ran = self.0.run(&[&["audit", "--json"], args].concat());
        (ran.status.unwrap(), serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{}", ran.stderr)))
    }

    /// Each finding as `level check: columns`, with its cause if it has one.
    pub fn findings(&self, args: &[&str]) -> Vec<String> {
        let finding = |finding: &Json| {
            let [level, check, cause] =
                ["level", "check", "cause"].map(|key| finding[key].as_str().unwrap_or_default());
            let columns: Vec<&str> = finding["columns"].as_array().unwrap().iter().filter_map(Json::as_str).collect();
            format!("{level} {check}: {} {cause}", columns.join(" ")).trim().to_string()
        };
        self.audit(args).1["findings"].as_array().unwrap().iter().map(finding).collect()
    }

    #[track_caller]
    pub fn finds(&self, args: &[&str], expected: &[&str]) {
        assert_eq!(self.findings(&[&["spec.toml"], args].concat()), expected);
    }
}
