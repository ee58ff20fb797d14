waterfall:
waterfall/bad: {wait: 0s, max_per_second: 0}
