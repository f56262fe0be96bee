use std::{collections::BTreeSet, fs};

use crate::{save, simulate};

pub fn page(flags: &str) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    simulate(&format!("{flags} --html {}", file.path().display())).unwrap();
    fs::read_to_string(file).unwrap()
}

/// The last chart of that title.
fn chart<'a>(page: &'a str, title: &str) -> &'a str {
    let (_, rest) = page.rsplit_once(&format!("<title>{title}")).unwrap();
    rest.split_once("</svg>").unwrap().0
}

/// The numbers along one axis of a chart, by how its labels are anchored.
fn marks(chart: &str, anchor: &str) -> Vec<f64> {
    let start = format!("text-anchor=\"{anchor}\">");
    let labels = chart
        .split(&start)
        .filter_map(|rest| rest.split('<').next());
    labels.filter_map(|label| label.parse().ok()).collect()
}

#[test]
fn the_page_has_every_plot_and_escapes_a_files_name() {
    let folder = tempfile::tempdir().unwrap();
    let trace = folder.path().join("<b>.csv");
    fs::rename(save(&folder, 300, 1), &trace).unwrap();
    let flags = "--policy jsq,bf-io --workers 20 --slots 1 --sweep noise=0 --sweep slots=2,4";
    let page = page(&format!("{flags} --trace {}", trace.display()));
    // Six side by side and for each sweep, the loads under each policy, and the power.
    assert_eq!(page.matches("</svg>").count(), 3 * 6 + 2 + 1);
    assert_eq!(page.matches("<polyline").count(), 2 * 6 * 2 + 2 * 16 + 2);
    assert!(page.contains("&lt;b&gt;.csv") && !page.contains("NaN"));
}

#[test]
fn axes_suit_whole_numbers_and_small_constants() {
    let flat = "--step-seconds 0.0001 --load-seconds 0";
    let page = page(&format!(
        "--policy jsq --requests 1 {flat} --sweep workers=1,3"
    ));
    let makespan = chart(&page, "Makespan");
    assert_eq!(marks(makespan, "middle"), [1.0, 2.0, 3.0]);
    // The one request has 27 steps.
    assert_eq!(marks(makespan, "end").last(), Some(&0.003));
}

#[test]
fn values_far_apart_get_a_logarithmic_axis() {
    // One slot runs 197,292 steps of a microsecond, and 4,096 run under 300.
    let flags = "--policy jsq --slots 1 --step-seconds 1e-6 --load-seconds 0";
    let page = page(&format!("{flags} --sweep workers=1,4096"));
    let makespan = chart(&page, "Makespan in seconds (log)");
    assert_eq!(marks(makespan, "end"), [0.0001, 0.001, 0.01, 0.1, 1.0]);
}

#[test]
fn no_two_policies_are_drawn_alike() {
    let page = page("--requests 20 --horizon 0,1,2,3");
    let lines = chart(&page, "Watts").split("fill=\"none\"").skip(1);
    let strokes = BTreeSet::from_iter(lines.filter_map(|line| line.split("stroke-width").next()));
    assert_eq!(strokes.len(), sheaf_balance::policies::ALL.len() + 3);
}
