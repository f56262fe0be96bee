//! What models compute.

use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::json;
use sheaf_core::Error;
use sheaf_gnn::{Graph, Pass, Processor};
use sheaf_kernels::Cpu;

use crate::{
    Edge, State,
    fixture::{self, DIMENSIONS, MODELS, assert_close},
    forward, load,
    reference::Drawn,
    save,
};

#[test]
fn outputs_are_those_of_pytorch_geometric_on_any_number_of_workers() {
    let (x, edges) = (fixture::rows("x"), fixture::edges());
    for name in MODELS {
        let (json, weights) = fixture::model(name);
        let model = load(&json, &weights, DIMENSIONS).unwrap();
        // With 50, some have no rows.
        for ranks in [1, 2, 5, 50] {
            let found = forward(&model, &x, DIMENSIONS, &edges, ranks).unwrap();
            assert_close(&found, &fixture::rows(name), &format!("{name} on {ranks}"));
        }
    }
}

#[test]
fn random_models_over_random_graphs_agree_with_the_reference() {
    for seed in 0..40 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let (points, dimensions) = (rng.random_range(1..50), rng.random_range(1..30));
        let x = Vec::from_iter((0..points * dimensions).map(|_| rng.random_range(-1.0f32..1.0)));
        let edges = (0..[0, points, 400][seed as usize % 3]).map(|at| {
            let [source, target] = [(); 2].map(|()| rng.random_range(0..points));
            (source, if at < 100 { target } else { 0 }, f32::NAN)
        });
        let (edges, state): (Vec<Edge>, _) = (edges.collect(), &mut State::new());
        let wide = |row: &[f32]| row.iter().map(|&it| f64::from(it)).collect();
        let (mut rows, mut layers) = (x.chunks(dimensions).map(wide).collect(), Vec::new());
        for at in 0..=seed % 4 {
            let json = json!({"name": format!("conv{at}")});
            let mut layer = Drawn { rng, state, json };
            rows = layer.run(&rows, &edges);
            layers.push(layer.json);
        }
        let expected = Vec::from_iter(rows.iter().flatten().map(|&it| it as f32));
        let json = json!({"layers": layers});
        let model = load(&json, &save(state), dimensions).unwrap();
        for ranks in [1, 3] {
            let found = forward(&model, &x, dimensions, &edges, ranks).unwrap();
            assert_close(&found, &expected, &format!("{json} on {ranks}"));
        }
    }
}

#[test]
fn work_that_is_cut_into_pieces_gives_what_whole_work_does() {
    // One worker passes 2^31 products and 2^28 numbers along edges, and each of two does not.
    let (points, inputs, width, rng) = (1_100, 1_024, 2_048, &mut StdRng::seed_from_u64(1));
    let mut random = |shape: &[usize]| {
        let values = (0..shape.iter().product()).map(|at: usize| (at * at % 1_009) as f32);
        let size = rng.random_range(0.1..0.2);
        (
            shape.to_vec(),
            Vec::from_iter(values.map(|it| size * (it / 504.0 - 1.0))),
        )
    };
    let (x, weights) = (random(&[points, inputs]).1, random(&[width, inputs]));
    let gcn = State::from([("lin.weight".into(), weights)]);
    let mut gat = gcn.clone();
    gat.extend(["att_src", "att_dst"].map(|key| (key.into(), random(&[1, 2, width / 2]))));
    let edge = |at: usize| (at * at % 1_097, at % points, 1.0 + (at % 7) as f32);
    let edges = Vec::from_iter((0..140_000).map(edge));
    for (mut layer, state) in [
        (
            json!({"type": "gcn", "out_channels": width, "edge_weight": true}),
            gcn,
        ),
        (
            json!({"type": "gat", "out_channels": width / 2, "heads": 2}),
            gat,
        ),
    ] {
        (layer["name"], layer["bias"]) = (json!(""), json!(false));
        let model = load(&json!({"layers": [layer]}), &save(&state), inputs).unwrap();
        let [cut, whole] = [1, 2].map(|ranks| forward(&model, &x, inputs, &edges, ranks).unwrap());
        assert_close(&cut, &whole, &layer.to_string());
    }
}

/// One layer of one channel, whose only weight is `weight`.
fn tiny(mut layer: serde_json::Value, key: &str, weight: f32) -> std::sync::Arc<sheaf_gnn::Model> {
    (layer["name"], layer["out_channels"], layer["bias"]) = (json!("c"), json!(1), json!(false));
    let state = State::from([(format!("c.{key}.weight"), (vec![1, 1], vec![weight]))]);
    load(&json!({"layers": [layer]}), &save(&state), 1).unwrap()
}

#[test]
fn the_mean_of_a_hub_of_a_million_edges_does_not_drift() {
    let model = tiny(json!({"type": "sage", "root_weight": false}), "lin_l", 1.0);
    let found = forward(&model, &[0.0, 0.9], 1, &vec![(1, 0, 1.0); 1_000_000], 1).unwrap();
    assert_close(&found, &[0.9, 0.0], "the hub");
}

#[test]
fn an_overflow_and_a_negative_degree_name_their_layer() {
    let model = tiny(json!({"type": "gcn", "activation": "relu"}), "lin", -1e30);
    let error = forward(&model, &[1e30], 1, &[], 1).unwrap_err();
    assert_eq!(error.message, "layer 1 (`c`) overflows 32-bit numbers");
    let model = tiny(json!({"type": "gcn", "edge_weight": true}), "lin", 1.0);
    let error = forward(&model, &[1.0, 1.0], 1, &[(0, 1, -2.0)], 1).unwrap_err();
    assert!(
        error.message.starts_with("layer 1 (`c`): the scores"),
        "{error}"
    );
}

#[test]
fn a_pass_stops_when_it_is_told_to() {
    let model = tiny(json!({"type": "gcn"}), "lin", 1.0);
    let mut pass = Pass::new(model, Graph::new(0, 1, 1), vec![1.0]).unwrap();
    let processor = Processor {
        device: &Cpu::new(),
        go_on: &|| Err(Error::unavailable("enough")),
    };
    assert!(
        pass.begin(processor)
            .unwrap_err()
            .message
            .ends_with("enough")
    );
}
