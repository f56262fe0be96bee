//! The reader of the simulator's traces.

use sheaf_simulate::trace::parse;

use crate::{Target, owned};

pub const TRACE: Target = Target {
    name: "trace",
    run: trace,
    samples: || {
        owned(&[
            "input_tokens,output_tokens\n1434,27\n\"3 638\",104\n",
            "Timestamp;Request tokens;Response tokens\r\n5;472;18\r\n45;1087;0\r\n",
            "{\"input_tokens\": 12, \"output_tokens\": 3}\n{\"input_tokens\": 1, \"output_tokens\": 9}",
            r#"{"name": "a", "data": [{"input_length": 12, "output_length": 3}]}"#,
            r#"[{"conversations": [{"from": "human", "value": "Hi"}, {"from": "gpt", "value": "Hello"}]}]"#,
            "arrival_seconds,queries,k,scan_microseconds,latency_microseconds\n\
             0.000000,8,10,4000,4100\n0.001250,1,100,0,35\n",
            "scan_microseconds;arrival_seconds\r\n4 000;0,5\r\n17;1 200,25\r\n",
        ])
    },
};

/// Every request lasts a step, each of a recording arrives in order, and a limit gives the first
/// of the same requests.
fn trace(bytes: &[u8]) -> bool {
    let Ok(whole) = parse(bytes, None) else {
        return false;
    };
    assert!(whole.requests.iter().all(|request| request.steps > 0));
    if let Some(recording) = &whole.recording {
        let arrivals = &recording.arrival_seconds;
        assert_eq!(arrivals.len(), whole.requests.len());
        assert!(arrivals.is_sorted() && arrivals.iter().all(|seconds| seconds.is_finite()));
    }
    let first = parse(bytes, Some(1)).expect("a part of a good trace is good");
    assert_eq!(first.requests, whole.requests[..1]);
    true
}
