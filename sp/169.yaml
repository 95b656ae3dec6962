name: r169
source: {kind: webhook}
goal: do it
agent: {sandbox: false}
