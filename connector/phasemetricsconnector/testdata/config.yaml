phase_metrics:
phase_metrics/bad: {interval: 1ms, max_series: 0, expiry: 0s, objectives: {ttft: 500}, dimensions: ["", phasetree_role, a.b, a_b]}
