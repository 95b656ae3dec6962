name: r170
source: {kind: webhook}
goal: do it
agent: {env: [GH_TOKEN]}
