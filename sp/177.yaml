name: r177
source: {kind: webhook}
goal: do it
agent: {repair: true}
