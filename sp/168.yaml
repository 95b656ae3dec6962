name: r168
source: {kind: webhook}
goal: do it
agent: {sandbox: off}
