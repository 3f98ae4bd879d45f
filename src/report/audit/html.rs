//! The audit's report as one page, with no script and nothing to fetch.

use minijinja::value::Serde;
use minijinja::{Environment, context};

use super::{charts, diagram};
use crate::base::diagnostic::{Doing, Result, part_of};
use crate::base::printable::escape_but;
use crate::job::audit::Audited;

pub fn page(Audited { report, plan }: &Audited, subject: &str) -> Result<String> {
    let trends = &report.trends;
    let rates = charts::lines("Label rate", &trends.label_rates, true);
    let medians = trends
        .label_medians
        .iter()
        .take(2)
        .map(|curve| charts::lines("Label median", std::slice::from_ref(curve), false));
    let lines: Vec<_> = [rates]
        .into_iter()
        .chain(medians)
        .chain([charts::lines("Fill rate", &trends.fill_rates, true)])
        .flatten()
        .collect();
    let impact = report.impact.iter().flatten().filter(|impact| impact.cells > 0);
    let context = context! {
        subject,
        version => env!("CARGO_PKG_VERSION"),
        report => Serde(report),
        summary => super::summary(report),
        sampling => super::sampling(report),
        examples => Serde(report.findings.iter().map(|finding| super::examples(&finding.examples)).collect::<Vec<_>>()),
        impact => Serde(impact.map(|impact| (&impact.column, part_of(impact.cells, report.rows, "cell"))).collect::<Vec<_>>()),
        flagged => Serde(report.findings.iter().filter(|finding| finding.check != "coverage").flat_map(|finding| &finding.columns).collect::<Vec<_>>()),
        lines => Serde(lines),
        lags => Serde(charts::lags(&trends.lags)),
        splits => Serde(charts::splits(&trends.splits)),
        diagram => Serde(plan.as_ref().map(|(job, plan)| diagram::new(&job.spec, plan))),
    };
    // The name's ending turns escaping on.
    let page = Environment::new().render_named_str("audit.html", include_str!("audit.html"), context);
    page.map(|page| format!("{}\n", escape_but(&page, &['\n']))).doing(|| "draw the report".into())
}
