"""What run.json records about the link and the hosts' TCP."""

import json

import pqlab


def test_default_run_uses_the_userspace_link_and_reports_no_overridden_sysctl(tmp_path):
    experiment = pqlab.comparison("classical", congestion_control="cubic", samples=1)
    pqlab.run(experiment, tmp_path, report=False, progress=False)
    run_metadata = json.loads((tmp_path / "run.json").read_text())
    assert run_metadata["link"] == "userspace"
    assert run_metadata["tcp"]["net.ipv4.tcp_sack"] == "1"
    assert "net.ipv4.tcp_congestion_control" not in run_metadata["tcp"]
