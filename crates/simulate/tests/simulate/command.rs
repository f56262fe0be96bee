use std::fs;

use crate::{json, number, save, simulate};

#[test]
fn json_counts_as_the_reference_table_does_from_a_file_or_the_workload() {
    let folder = tempfile::tempdir().unwrap();
    let file = format!("--trace {} --requests 2000", save(&folder, 2_100, 42));
    for source in ["", &file] {
        let rows = json(&format!(
            "--policy fcfs --policy jsq --workers 8 --slots 16 {source}"
        ));
        assert_eq!([&rows[0]["policy"], &rows[1]["policy"]], ["fcfs", "jsq"]);
        let digits = |key, decimals| format!("{:.decimals$}", number(&rows[0], key));
        assert_eq!(
            [
                digits("imbalance", 1),
                digits("throughput", 1),
                digits("energyJoules", 0),
                digits("makespanSeconds", 3)
            ],
            ["107031.3", "11841.5", "46310", "17.171"]
        );
        assert!(number(&rows[0], "wholeRunEnergyJoules") > number(&rows[0], "energyJoules"));
    }
}

#[test]
fn the_constants_reach_the_model() {
    let flat = "--step-seconds 2 --load-seconds 0 --idle-watts 7 --peak-watts 7";
    let row = &json(&format!("--policy jsq --requests 50 --speeds 1,2,3 {flat}"))[0];
    assert_eq!(
        number(row, "makespanSeconds"),
        2.0 * number(row, "wholeRunSteps")
    );
    assert_eq!(number(row, "powerWatts"), 3.0 * 7.0);
    let with = |flags| {
        json(&format!(
            "--policy bf-io --horizon 9 --requests 300 {flags}"
        ))
        .remove(0)
    };
    for flags in [
        "--speeds 1,2 --workers 8",
        "--power-exponent 2",
        "--penalty 0.2",
        "--discount 1",
        "--age-limit 3",
        "--noise-lower 0.9",
        "--noise-upper 9",
        "--workload chat",
    ] {
        assert_ne!(
            with(flags)["energyJoules"],
            with("")["energyJoules"],
            "{flags}"
        );
    }
}

#[test]
fn repeats_give_the_mean_and_deviation_of_the_next_seeds() {
    let with = |flags: &str| json(&format!("--policy jsq --requests 200 {flags}")).remove(0);
    let [a, b] = ["--seed 5", "--seed 6"].map(|seed| number(&with(seed), "imbalance"));
    let both = with("--seed 5 --repeats 2");
    assert_eq!(number(&both, "imbalance"), (a + b) / 2.0);
    assert!((number(&both, "imbalanceDeviation") - (a - b).abs() / 2f64.sqrt()).abs() < 1e-6);

    let folder = tempfile::tempdir().unwrap();
    let shuffled = with(&format!("--repeats 2 --trace {}", save(&folder, 200, 1)));
    assert!(number(&shuffled, "imbalanceDeviation") > 0.0);
}

#[test]
fn text_csv_and_steps_agree_with_json() {
    let folder = tempfile::tempdir().unwrap();
    let (flags, path) = (
        "--policy bf-io --workers 2 --requests 90",
        folder.path().join("steps.csv"),
    );
    let row = &json(&format!("{flags} --steps {}", path.display()))[0];
    assert!(
        simulate(flags)
            .unwrap()
            .contains(&format!(" {:.1} ", number(row, "imbalance")))
    );

    let column = |text: &str, name: &str| -> Vec<f64> {
        let mut csv = csv::Reader::from_reader(text.as_bytes());
        let at = csv
            .headers()
            .unwrap()
            .iter()
            .position(|cell| cell == name)
            .unwrap();
        csv.records()
            .map(|record| record.unwrap()[at].parse().unwrap())
            .collect()
    };
    let csv = simulate(&format!("{flags} --output csv")).unwrap();
    assert_eq!(
        column(&csv, "wholeRunIdleRate"),
        [number(row, "wholeRunIdleRate")]
    );
    let steps = fs::read_to_string(path).unwrap();
    let loads = column(&steps, "load0")
        .into_iter()
        .zip(column(&steps, "load1"));
    let gaps = Vec::from_iter(loads.map(|(a, b)| (a - b).abs()));
    assert_eq!(gaps, column(&steps, "imbalance"));
    assert_eq!(
        gaps.iter().sum::<f64>() / gaps.len() as f64,
        number(row, "wholeRunImbalance")
    );
}

#[test]
fn a_report_names_the_whole_cluster() {
    let flags = "--policy jsq --requests 20 --workers 7 --speeds 1,1,0.5 --age-limit 9 --noise 0.1";
    let row = &json(&format!("{flags} --load-seconds 0.25"))[0];
    assert_eq!(row["speeds"], "1,1,0.5");
    assert_eq!(number(row, "loadSeconds"), 0.25);
    let cluster = "7 workers x 16 slots, speeds 1,1,0.5, noise -0.1 to +0.1, age limit 9, ";
    for study in ["", "--sweep horizon=1"] {
        let text = simulate(&format!("{flags} {study}")).unwrap();
        assert!(text.contains(cluster), "{text}");
    }
}

#[test]
fn a_flag_that_no_policy_heeds_is_noted() {
    for (flags, noted) in [
        ("--policy jsq --horizon 5", Some("--horizon")),
        ("--policy bf-io --sweep noise=0,0.5", Some("--sweep noise")),
        ("--policy jsq --age-limit 1", Some("--age-limit")),
        ("--policy jsq --age-limit 1 --slots 1", None),
        ("--policy jsq,bf-io --horizon 5 --noise 0.5", None),
        ("--policy bf-io --sweep horizon=0,5 --noise 0.5", None),
    ] {
        let text = simulate(&format!("--requests 20 {flags}")).unwrap();
        let note = text.split_once("Note: ").map(|(_, note)| note);
        let flag = note.and_then(|note| Some(note.split_once(" changed nothing")?.0));
        assert_eq!(flag, noted, "{flags}");
    }
}

#[test]
fn too_few_requests_for_the_slots_are_noted() {
    let text = |flags| simulate(&format!("--policy jsq --slots 1 {flags}")).unwrap();
    assert!(!text("--requests 16").contains("Note"));
    assert!(text("--requests 16 --sweep workers=8,9").contains("do not fill 9 slots twice"));
    assert!(text("--requests 1 --workers 1").starts_with("1 worker x 1 slot, 1 request of"));
}

#[test]
fn a_saved_file_is_replaced_only_by_a_command_that_gets_so_far() {
    let folder = tempfile::tempdir().unwrap();
    let (path, old) = (folder.path().join("steps.csv"), "old\n".repeat(10_000));
    fs::write(&path, &old).unwrap();
    let flags = format!("--policy jsq --requests 1 --steps {}", path.display());
    simulate(&format!("{flags} --html no/such/page.html")).unwrap_err();
    assert_eq!(fs::read_to_string(&path).unwrap(), old);
    simulate(&flags).unwrap();
    assert_eq!(fs::read_to_string(&path).unwrap().lines().count(), 1 + 27);
}

#[test]
fn mistakes_are_named() {
    let folder = tempfile::tempdir().unwrap();
    let trace = save(&folder, 9, 1);
    let sizeless = folder.path().join("sizeless.csv");
    fs::write(&sizeless, "input_tokens,output_tokens\n0,1\n").unwrap();
    for (flags, cause) in [
        ("--policy bfio", "bf-io"),
        ("--workers 0", "a whole number from 1 to 4096"),
        ("--slots -1", "a whole number from 1 to 4096"),
        ("--noise NaN", "a number from 0 to 1"),
        ("--speeds 1,0", "a number from 0.001"),
        ("--speeds 1,1,1 --workers 2", "--speeds lists 3 workers"),
        ("--idle-watts 500", "above --peak-watts"),
        (
            "--step-seconds 0 --load-seconds 0",
            "a step would take no time",
        ),
        ("--sweep speed=1", "slots=8,16,32"),
        ("--sweep slots=4,x", "\"x\" is no value for slots"),
        ("--sweep slots=4 --sweep slots=8", "names slots twice"),
        ("--trace chat", "use --workload chat"),
        ("--trace a.csv --workload chat", "cannot be used with"),
        ("--trace no-such.csv", "no-such.csv: No such file"),
        (
            "--html no/such/page.html",
            "cannot create no/such/page.html",
        ),
        ("--tune --policy jsq", "jsq has no parameters"),
        (
            "--gap --policy jsq --workers 99 --requests 99",
            "small enough to solve",
        ),
        (
            &format!("--trace {} --step-seconds 0", sizeless.display()),
            "took no time",
        ),
        (
            &format!("--trace {trace} --steps {trace}"),
            "would be overwritten",
        ),
        (
            &format!("--tune --trace {trace} --held-out {trace}"),
            "the same as those to tune on",
        ),
    ] {
        let error = simulate(flags).unwrap_err();
        assert!(error.contains(cause), "{flags}: {error}");
    }
}
