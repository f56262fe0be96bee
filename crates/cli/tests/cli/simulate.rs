//! `sheaf simulate` as a program. Its own crate tests the rest.

use std::{
    io::Write,
    process::{Command, Stdio},
};

use serde_json::Value;

#[test]
fn it_prints_the_reference_run_as_json() {
    let output = Command::new(env!("CARGO_BIN_EXE_sheaf"))
        .args(["simulate", "--policy", "jsq", "--output", "json"])
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    let rows: Value = serde_json::from_slice(&output.stdout).unwrap();
    let imbalance = rows[0]["imbalance"].as_f64().unwrap();
    assert_eq!(format!("{imbalance:.1}"), "102172.1");
}

#[test]
fn it_replays_a_recording_from_a_pipe() {
    let mut child = Command::new(env!("CARGO_BIN_EXE_sheaf"))
        .args(["simulate", "--trace", "-", "--output", "json"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let recording = "arrival_seconds,queries,k,scan_microseconds,latency_microseconds\n\
                     0.000000,1,10,250000,260000\n2.000000,1,10,250000,260000\n";
    (child.stdin.take().unwrap().write_all(recording.as_bytes())).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let rows: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(rows[0]["trace"], "standard input");
    assert_eq!(rows[0]["makespanSeconds"], 2.25);
}
