//! The replay of what a worker recorded.

use std::fs;

use sheaf_simulate::trace;
use tempfile::TempDir;

use crate::{json, number, plots::page, save, simulate};

const HEADER: &str = "arrival_seconds,queries,k,scan_microseconds,latency_microseconds\n";
/// The second batch comes while the first is scanned, and the third after a gap.
const ROWS: &str = "0.000000,8,10,4000,4100\n0.001000,1,10,2000,5200\n0.017000,2,100,3000,3300\n";

fn flags(folder: &TempDir, rows: &str) -> String {
    let path = folder.path().join(format!("workload{}.csv", rows.len()));
    fs::write(&path, format!("{HEADER}{rows}")).unwrap();
    format!("--trace {}", path.display())
}

/// A batch every 2 ms, which takes about as long to scan.
fn steady(count: usize) -> String {
    let requests = sheaf_balance::workloads::ALL[0].trace(count, 1);
    let row = |(at, size): (usize, u64)| format!("{:.6},1,10,{size},{size}\n", at as f64 * 0.002);
    let sizes = requests.iter().map(|request| request.size / 2);
    sizes.enumerate().map(row).collect()
}

fn assert_near(row: &serde_json::Value, expected: &[(&str, f64)]) {
    for &(key, value) in expected {
        assert!((number(row, key) - value).abs() < 1e-9, "{key}: {row}");
    }
}

#[test]
fn a_batch_is_a_step_of_its_scan_time_however_the_file_was_saved() {
    for text in [
        format!("{HEADER}0.000000,8,10,4000,4100\n1234.500000,1,10,0,30\n"),
        "Ring 1\r\nScan microseconds;Arrival seconds\r\n4 000;0\r\n0;1 234,5\r\n".into(),
        "arrival_seconds,scan_microseconds\n0e0,4000.0\n\"1,234.5\",0".into(),
    ] {
        let trace = trace::parse(text.as_bytes(), None).unwrap();
        let pairs = (trace.requests.iter()).map(|request| (request.size, request.steps));
        assert_eq!(Vec::from_iter(pairs), [(4_000, 1), (1, 1)], "{text}");
        assert_eq!(trace.recording.unwrap().arrival_seconds, [0.0, 1_234.5]);
    }
}

#[test]
fn a_bad_batch_is_named() {
    for (rows, cause) in [
        ("", "it has no batches"),
        ("2,1,1,1,1\n1,1,1,1,1", "line 3: it arrives at 1 s, before"),
        ("-1,1,1,1,1", "line 2: arrival_seconds is -1, but"),
        ("NaN,1,1,1,1", "line 2: arrival_seconds is NaN, but"),
        ("1e300,1,1,1,1", "line 2: it arrives at 1e300 s"),
        ("\"1,234\",1,1,1,1", "may hold thousands or a fraction"),
        ("0,many,1,1,1", "line 2: queries is \"many\""),
        ("0,1,1,1.5,1", "line 2: scan_microseconds is 1.5"),
        ("0,1,1,1e18,1", "line 2: the scan takes"),
        (
            "0,1,1,9,9\n1,1,1,40",
            "line 3: latency_microseconds is empty",
        ),
    ] {
        let error = trace::parse(format!("{HEADER}{rows}").as_bytes(), None).unwrap_err();
        assert!(format!("{error:#}").contains(cause), "{rows}: {error:#}");
    }
}

#[test]
fn a_replay_counts_seconds_from_each_arrival() {
    let folder = tempfile::tempdir().unwrap();
    let flags = format!("{} --policy jsq --workers 1", flags(&folder, ROWS));
    // The scans end at 4, 6 and 20 ms. The ring is busy for 9 ms, and idle for 11.
    assert_near(
        &json(&flags)[0],
        &[
            ("makespanSeconds", 0.020),
            ("idleSeconds", 0.011),
            ("waitSeconds", 0.001),
            ("worstWaitSeconds", 0.003),
            ("latencySeconds", 0.004),
            ("p99LatencySeconds", 0.005),
            ("wholeRunIdleRate", 0.55),
            ("wholeRunEnergyJoules", 0.009 * 400.0 + 0.011 * 100.0),
            ("recordedLatencySeconds", 0.0042),
            ("recordedP99LatencySeconds", 0.0052),
        ],
    );
    let text = simulate(&flags).unwrap();
    assert!(text.contains("3 batches of") && text.contains(" 0.005000 "));
    // Four times as fast, they arrive at 0, 0.25 and 4.25 ms, and end at 4, 6 and 9.
    assert_near(
        &json(&format!("{flags} --speedup 4"))[0],
        &[("idleSeconds", 0.0), ("worstLatencySeconds", 0.00575)],
    );
    // Each scan takes twice as long, and 1 ms more.
    assert_near(
        &json(&format!("{flags} --speeds 0.5 --step-seconds 0.001"))[0],
        &[("makespanSeconds", 0.024), ("worstLatencySeconds", 0.013)],
    );
}

#[test]
fn a_part_of_a_recording_starts_at_its_first_row() {
    let folder = tempfile::tempdir().unwrap();
    let flags = flags(
        &folder,
        "500.0,1,1,1000,1\n500.5,1,1,1000,1\n900.0,1,1,1,1\n",
    );
    let row = &json(&format!("{flags} --requests 2"))[0];
    assert_near(row, &[("makespanSeconds", 0.501)]);
}

#[test]
fn a_slow_ring_hurts_only_a_policy_that_ignores_speed() {
    let folder = tempfile::tempdir().unwrap();
    let flags = flags(&folder, &steady(400));
    let rows = json(&format!(
        "{flags} --speeds 0.25,1 --speedup 0.5 --policy round-robin,jsq"
    ));
    let [blind, aware] = [0, 1].map(|at| number(&rows[at], "p99LatencySeconds"));
    assert!(aware < blind / 2.0, "{aware} against {blind}");
}

#[test]
fn studies_and_saved_files_work_on_a_recording() {
    let folder = tempfile::tempdir().unwrap();
    let flags = format!(
        "{} --policy bf-io --workers 2",
        flags(&folder, &steady(200))
    );
    let with = |more: &str| json(&format!("{flags} {more}"));
    let latency = |row: &serde_json::Value| number(row, "latencySeconds");

    let swept = with("--sweep speedup=1,3 --sweep workers=4");
    assert_eq!(latency(&swept[1]), latency(&with("--speedup 3")[0]));
    assert!(latency(&swept[1]) > 3.0 * latency(&swept[0]));
    assert_eq!(swept[2]["loadSeconds"], 1e-6);
    assert!(number(&with("--repeats 2")[0], "p99LatencySecondsDeviation") > 0.0);
    let gap = &with("--gap")[0];
    assert_eq!(gap["solvedRounds"], gap["rounds"]);

    // Each half lasts about 0.2 s, from its own start.
    let tuned = with("--tune");
    assert_eq!(latency(&tuned[0]), latency(&with("--requests 100")[0]));
    assert!((0.198..0.23).contains(&number(&tuned[2], "makespanSeconds")));

    let steps = folder.path().join("steps.csv");
    with(&format!("--requests 1 --steps {}", steps.display()));
    let size = sheaf_balance::workloads::ALL[0].trace(1, 1)[0].size / 2;
    assert!(
        fs::read_to_string(steps)
            .unwrap()
            .ends_with(&format!(",{size},0\n"))
    );

    let page = page(&format!("{flags} --sweep speedup=1,3"));
    assert_eq!(page.matches("<title>p99 latency").count(), 2);
    assert!(page.contains("Sweep of speedup") && !page.contains("NaN"));
}

#[test]
fn what_does_not_suit_the_requests_is_refused_by_name() {
    let folder = tempfile::tempdir().unwrap();
    let (recording, tokens) = (flags(&folder, ROWS), save(&folder, 9, 1));
    for (flag, value) in [
        ("--horizon", " 5"),
        ("--noise", " 0.1"),
        ("--noise-lower", " 0.1"),
        ("--noise-upper", " 0.1"),
        ("--sweep horizon", "=0,5"),
        ("--sweep noise", "=0.1"),
    ] {
        let error = simulate(&format!("{recording} {flag}{value}")).unwrap_err();
        assert!(error.contains(&format!("{flag} means nothing")), "{error}");
    }
    for (flags, cause) in [
        ("--speedup 2", "--speedup needs a workload that a worker"),
        ("--sweep speedup=2", "--sweep speedup needs"),
        (&format!("{recording} --speedup 0"), "a number from 0.01"),
        (
            &format!("{recording} --tune --held-out {tokens}"),
            "--held-out must be",
        ),
    ] {
        let error = simulate(flags).unwrap_err();
        assert!(error.contains(cause), "{flags}: {error}");
    }
}
