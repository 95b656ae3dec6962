timezone: UTC
limits: {agents: 1}
