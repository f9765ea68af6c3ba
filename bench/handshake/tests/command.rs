//! The command's output has every row, and its values are consistent. Speed is not asserted.

use std::process::{Command, Output};

use serde_json::Value;

fn run_bench(arguments: &[&str]) -> Output {
    Command::new(env!("CARGO_BIN_EXE_pqlab-bench")).args(arguments).output().unwrap()
}

#[test]
fn every_variant_has_consistent_total_and_component_times() {
    let output = run_bench(&["--json", "--seconds", "0.01", "--peers"]);
    assert!(output.status.success(), "{output:?}");
    let json_values = serde_json::Deserializer::from_slice(&output.stdout).into_iter();
    let rows: Vec<Value> = json_values.map(Result::unwrap).collect();
    let find_row = |expected_values: &[&str]| {
        let contains_value = |row: &Value, expected_value| {
            row.as_object().unwrap().values().any(|value| value == expected_value)
        };
        rows.iter()
            .find(|row| {
                expected_values.iter().all(|expected_value| contains_value(row, *expected_value))
            })
            .unwrap()
    };
    let get_number = |row: &Value, key: &str| row[key].as_f64().unwrap();

    assert!(get_number(find_row(&["run"]), "round_count") >= 9.0);
    for variant in ["classical", "hybrid", "pq"] {
        assert_eq!(find_row(&["handshake", variant, "rustls"])["speed_ratio"], 1.0);
        assert!(get_number(find_row(&["handshake", variant, "floor"]), "total_us") > 0.0);
        for side in ["server", "client"] {
            let total_us =
                get_number(find_row(&["handshake", variant, "pqlab"]), &format!("{side}_us"));
            let split_row = find_row(&["split", variant, "pqlab", side]);
            let component_times_us =
                ["key_exchange_us", "signatures_us", "certificates_us", "remainder_us"]
                    .map(|key| get_number(split_row, key));
            assert!(
                component_times_us[0] > 0.0
                    && component_times_us[1] > 0.0
                    && (component_times_us.iter().sum::<f64>() - total_us).abs() < 1e-6
            );
        }
    }
    for stack in ["pqlab", "rustls", "floor"] {
        assert!(get_number(find_row(&["bulk", stack]), "receive_gb_per_s") > 0.0);
    }
}

#[test]
fn missing_peer_error_includes_path() {
    for peer in ["openssl", "go"] {
        let output = run_bench(&["--peers", peer, &format!("--{peer}"), "/absent"]);
        assert!(
            !output.status.success() && String::from_utf8_lossy(&output.stderr).contains("/absent")
        );
    }
}
